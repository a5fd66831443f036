//! A device's functions, its clock, and the queries that command buffers write stamps into.
//!
//! Invariant: the device is alive.

use super::counters::Counters;
use super::layer::SetLoaderData;
use super::slots::{POOL_SLOTS, QueryPools, Slots};
use crate::core::marks;
use ash::vk::{self, Handle};
use core::ffi::{CStr, c_void};
use core::ptr::null;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use framelight_wire::tracepoint::Detail;

pub struct Timestamps {
    pub device: vk::Device,
    pub functions: ash::DeviceFnV1_0,
    pub memory: vk::PhysicalDeviceMemoryProperties,
    pub detail: Detail,
    /// Only in a pass of a profile.
    pub counters: Option<Counters>,
    pub set_loader_data: Option<SetLoaderData>,
    pub slots: Slots,
    /// Why the device cannot be timed, if it cannot.
    pub refusal: Option<&'static str>,
    /// It has several GPUs. A query may be written by only one, and the layer does not follow device masks.
    pub is_group: bool,
    pub is_software: bool,
    /// Without it, the recorder places the stamps by the times of their submits.
    calibrate: Option<vk::PFN_vkGetCalibratedTimestampsKHR>,
    pub period_ns: f64,
    /// A stamp in a multiview pass takes several slots, so none is written in any pass.
    has_multiview: AtomicBool,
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
        let refusal = if marks::is_orphaned() {
            Some(marks::ORPHANED)
        } else if set_loader_data.is_none() {
            Some("the Vulkan loader is too old")
        } else if !period_ns.is_normal() {
            Some("the device has no timestamps")
        } else {
            None
        };
        let found = names.into_iter().filter(|_| calibrates).map(&find).find(|address| !address.is_null());
        Self {
            device: vk::Device::from_raw(device),
            functions: ash::DeviceFnV1_0::load(&find),
            memory,
            detail,
            counters: None,
            set_loader_data,
            slots: Slots::new(),
            refusal,
            is_group: false,
            is_software: properties.device_type == vk::PhysicalDeviceType::CPU,
            // SAFETY: both names have this type.
            calibrate: found.map(|address| unsafe { core::mem::transmute_copy(&address) }),
            period_ns,
            has_multiview: AtomicBool::new(false),
        }
    }

    /// # Safety
    /// The device was made with this create info.
    pub unsafe fn note_group(&mut self, info: &vk::DeviceCreateInfo) {
        let kind = vk::StructureType::DEVICE_GROUP_DEVICE_CREATE_INFO;
        // SAFETY: the caller's promise.
        self.is_group = unsafe {
            super::chained::<vk::DeviceGroupDeviceCreateInfo>(info.p_next, kind)
                .any(|group| (*group).physical_device_count > 1)
        };
        if self.is_group {
            self.refusal = Some("the device is a group of several GPUs");
        }
    }

    pub fn is_calibrated(&self) -> bool {
        self.calibrate.is_some()
    }

    pub fn note_multiview(&self, is_multiview: bool) {
        if is_multiview {
            self.has_multiview.store(true, Relaxed);
        }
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

    /// Only once the GPU has finished with all of them.
    pub fn destroy_pools(&self) {
        if let Some(counters) = &self.counters {
            counters.destroy(&self.functions, self.device);
        }
        for pool in self.slots.query_pools() {
            self.destroy(pool);
        }
    }
}

impl QueryPools for Timestamps {
    fn create(&self) -> Option<vk::QueryPool> {
        let info =
            vk::QueryPoolCreateInfo::default().query_type(vk::QueryType::TIMESTAMP).query_count(POOL_SLOTS);
        let mut pool = vk::QueryPool::null();
        // SAFETY: by the invariant.
        unsafe { (self.functions.create_query_pool)(self.device, &info, null(), &mut pool) }.result().ok()?;
        Some(pool)
    }

    fn destroy(&self, pool: vk::QueryPool) {
        // SAFETY: by the invariant, and the GPU is not using the pool.
        unsafe { (self.functions.destroy_query_pool)(self.device, pool, null()) };
    }
}
