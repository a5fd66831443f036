//! A device's functions, its clock, and the query pools that command buffers write stamps into.
//!
//! Invariant: the device is alive, and a pool is reset whenever nobody holds it, unless it is fresh.

use super::counters::Counters;
use super::layer::SetLoaderData;
use crate::core::sys::Lock;
use alloc::sync::Arc;
use alloc::vec::Vec;
use ash::vk::{self, Handle};
use core::ffi::{CStr, c_void};
use core::ptr::null;
use core::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use framelight_wire::tracepoint::Detail;

pub const SLOTS: u32 = 64;
const MOST_POOLS: usize = 4096;

pub struct Pool {
    pub handle: vk::QueryPool,
    /// It has never been reset.
    pub is_fresh: AtomicBool,
    /// The stream of the queue that has yet to copy and reset it, or 0.
    pub awaited_by: AtomicU32,
}

pub struct Timestamps {
    pub device: vk::Device,
    pub functions: ash::DeviceFnV1_0,
    pub memory: vk::PhysicalDeviceMemoryProperties,
    pub detail: Detail,
    /// Only in a pass of a profile.
    pub counters: Option<Counters>,
    pub set_loader_data: Option<SetLoaderData>,
    /// Absent if the device cannot be timed.
    calibrate: Option<vk::PFN_vkGetCalibratedTimestampsKHR>,
    pub period_ns: f64,
    /// A stamp in a multiview pass takes several slots, so none is written in any pass.
    has_multiview: AtomicBool,
    pools: Lock<Vec<Arc<Pool>>>,
}

impl Timestamps {
    pub fn new(
        device: u64,
        find: impl Fn(&CStr) -> *const c_void,
        set_loader_data: Option<SetLoaderData>,
        properties: &vk::PhysicalDeviceProperties,
        memory: vk::PhysicalDeviceMemoryProperties,
        detail: Detail,
        calibrates: bool,
    ) -> Self {
        let names = [c"vkGetCalibratedTimestampsEXT", c"vkGetCalibratedTimestampsKHR"];
        let period_ns = f64::from(properties.limits.timestamp_period);
        let may_time = calibrates
            && set_loader_data.is_some()
            && period_ns.is_normal()
            && !crate::core::marks::is_orphaned();
        let found = names.into_iter().filter(|_| may_time).map(&find).find(|address| !address.is_null());
        Self {
            device: vk::Device::from_raw(device),
            functions: ash::DeviceFnV1_0::load(&find),
            memory,
            detail,
            counters: None,
            set_loader_data,
            // SAFETY: both names have this type.
            calibrate: found.map(|address| unsafe { core::mem::transmute_copy(&address) }),
            period_ns,
            has_multiview: AtomicBool::new(false),
            pools: Lock::new(Vec::new()),
        }
    }

    pub fn are_usable(&self) -> bool {
        self.calibrate.is_some()
    }

    pub fn note_multiview(&self, is_multiview: bool) {
        self.has_multiview.fetch_or(is_multiview, Relaxed);
    }

    pub fn has_multiview(&self) -> bool {
        self.has_multiview.load(Relaxed)
    }

    /// The GPU's clock, in its own ticks.
    pub fn now(&self) -> Option<u64> {
        let info = vk::CalibratedTimestampInfoKHR::default().time_domain(vk::TimeDomainKHR::DEVICE);
        let mut ticks = 0;
        // SAFETY: by the invariant, and the extension was enabled.
        unsafe { self.calibrate?(self.device, 1, &info, &mut ticks, &mut 0) }.result().ok().map(|()| ticks)
    }

    /// A pool that no recording and no unfinished submission holds.
    pub fn take_pool(&self) -> Option<Arc<Pool>> {
        self.pools.with(|pools| {
            if let Some(free) = pools.iter().find(|pool| Arc::strong_count(pool) == 1) {
                return Some(free.clone());
            }
            if pools.len() >= MOST_POOLS {
                return None;
            }
            let info =
                vk::QueryPoolCreateInfo::default().query_type(vk::QueryType::TIMESTAMP).query_count(SLOTS);
            let mut handle = vk::QueryPool::null();
            // SAFETY: by the invariant.
            unsafe { (self.functions.create_query_pool)(self.device, &info, null(), &mut handle) }
                .result()
                .ok()?;
            pools.push(Arc::new(Pool {
                handle,
                is_fresh: AtomicBool::new(true),
                awaited_by: AtomicU32::new(0),
            }));
            pools.last().cloned()
        })
    }

    /// Only once the GPU has finished with all of them.
    pub fn destroy_pools(&self) {
        if let Some(counters) = &self.counters {
            counters.destroy(&self.functions, self.device);
        }
        for pool in self.pools.with(core::mem::take) {
            // SAFETY: by the invariant and the condition above.
            unsafe { (self.functions.destroy_query_pool)(self.device, pool.handle, null()) };
        }
    }
}
