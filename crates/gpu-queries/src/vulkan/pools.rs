//! The query pools in which chosen counters are measured. A segment has the same slot in each.
//!
//! No query may count input assembly while a mesh shader draws. So a device with mesh shaders has a second pool
//! of pipeline statistics without those counts, and each segment uses one of the two.
//!
//! Invariant: the device is alive, and was made with the features that [`Queries`] needs.

use super::{Device, Place};
use crate::counter::{Gap, Value};
use alloc::vec::Vec;
use ash::DeviceFnV1_0;
use ash::vk::{
    self, Handle, PerformanceCounterStorageKHR as Storage, QueryPipelineStatisticFlags as Statistic,
    QueryType,
};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

/// These are the lowest bits, so their results come first.
const INPUT_ASSEMBLY: Statistic = Statistic::from_raw(
    Statistic::INPUT_ASSEMBLY_VERTICES.as_raw() | Statistic::INPUT_ASSEMBLY_PRIMITIVES.as_raw(),
);

pub struct Queries {
    pub statistics: Statistic,
    pub counts_samples: bool,
    /// Mesh shaders must draw in segments of their own.
    pub separates_meshes: bool,
    family: u32,
    indices: Vec<u32>,
    storages: Vec<Storage>,
}

/// Each is null if it has nothing to count.
pub struct Pools {
    statistics: vk::QueryPool,
    mesh_statistics: vk::QueryPool,
    occlusion: vk::QueryPool,
    hardware: vk::QueryPool,
    /// For each slot, whether its latest segment is one for mesh shaders.
    is_mesh: [AtomicBool; Queries::SLOTS as usize],
}

impl Queries {
    pub const SLOTS: u32 = 512;

    pub fn new(device: &Device, chosen: &[usize], has_mesh_shaders: bool) -> Self {
        let (indices, storages) = device.hardware(chosen);
        let mut queries = Self {
            statistics: Default::default(),
            counts_samples: false,
            separates_meshes: false,
            family: device.family,
            indices,
            storages,
        };
        for &place in chosen {
            match device.places[place] {
                Place::Statistic(bit) => queries.statistics |= bit,
                Place::Occlusion => queries.counts_samples = true,
                Place::Hardware(..) => {}
            }
        }
        queries.separates_meshes = has_mesh_shaders && queries.statistics.intersects(INPUT_ASSEMBLY);
        queries
    }

    pub fn uses_hardware(&self) -> bool {
        !self.indices.is_empty()
    }

    /// # Safety
    /// By the invariant.
    pub unsafe fn create(&self, f: &DeviceFnV1_0, device: vk::Device) -> Option<Pools> {
        let mut hardware = vk::QueryPoolPerformanceCreateInfoKHR::default()
            .queue_family_index(self.family)
            .counter_indices(&self.indices);
        let info = |kind| vk::QueryPoolCreateInfo::default().query_type(kind).query_count(Self::SLOTS);
        let statistics = |bits: Statistic| {
            (!bits.is_empty()).then(|| info(QueryType::PIPELINE_STATISTICS).pipeline_statistics(bits))
        };
        let mut pools = Pools {
            statistics: vk::QueryPool::null(),
            mesh_statistics: vk::QueryPool::null(),
            occlusion: vk::QueryPool::null(),
            hardware: vk::QueryPool::null(),
            is_mesh: [const { AtomicBool::new(false) }; Self::SLOTS as usize],
        };
        let wanted = [
            (&mut pools.statistics, statistics(self.statistics)),
            (
                &mut pools.mesh_statistics,
                statistics(self.statistics & !INPUT_ASSEMBLY).filter(|_| self.separates_meshes),
            ),
            (&mut pools.occlusion, self.counts_samples.then(|| info(QueryType::OCCLUSION))),
            (
                &mut pools.hardware,
                self.uses_hardware()
                    .then_some(info(QueryType::PERFORMANCE_QUERY_KHR).push_next(&mut hardware)),
            ),
        ];
        let mut has_failed = false;
        for (pool, info) in wanted {
            let Some(info) = info else { continue };
            let mut made = vk::QueryPool::null();
            // SAFETY: the caller's promise.
            match unsafe { (f.create_query_pool)(device, &info, core::ptr::null(), &mut made) } {
                vk::Result::SUCCESS => *pool = made,
                _ => has_failed = true,
            }
        }
        if has_failed {
            // SAFETY: the caller's promise, and nothing has used them.
            unsafe { pools.destroy(f, device) };
            return None;
        }
        Some(pools)
    }

    /// # Safety
    /// By the invariant. The pools are this value's, and the GPU has finished with that slot.
    pub unsafe fn read(&self, f: &DeviceFnV1_0, device: vk::Device, pools: &Pools, slot: u32) -> Vec<Value> {
        let mut values = Vec::new();
        let mut statistics = self.statistics;
        if pools.is_mesh(slot) {
            values.resize((statistics & INPUT_ASSEMBLY).as_raw().count_ones() as usize, Err(Gap::Mesh));
            statistics &= !INPUT_ASSEMBLY;
        }
        for pool in pools.used_by(slot) {
            let (count, flags) = if pool == pools.hardware {
                (self.indices.len(), vk::QueryResultFlags::empty())
            } else if pool == pools.occlusion {
                (1, vk::QueryResultFlags::TYPE_64)
            } else {
                (statistics.as_raw().count_ones() as usize, vk::QueryResultFlags::TYPE_64)
            };
            let mut words = alloc::vec![0u64; count];
            // SAFETY: the caller's promise, and there is a word for each value.
            let result = unsafe {
                (f.get_query_pool_results)(
                    device,
                    pool,
                    slot,
                    1,
                    8 * count,
                    words.as_mut_ptr().cast(),
                    8 * count as u64,
                    flags,
                )
            };
            for (place, word) in words.into_iter().enumerate() {
                values.push(match self.storages.get(place).filter(|_| pool == pools.hardware) {
                    _ if result != vk::Result::SUCCESS => Err(Gap::Failed),
                    Some(&Storage::INT32) => Ok((word as i32).into()),
                    Some(&Storage::UINT32) => Ok((word as u32).into()),
                    Some(&Storage::INT64) => Ok(word as i64 as f64),
                    Some(&Storage::FLOAT32) => Ok(f32::from_bits(word as u32).into()),
                    Some(&Storage::FLOAT64) => Ok(f64::from_bits(word)),
                    _ => Ok(word as f64),
                });
            }
        }
        values
    }
}

impl Pools {
    pub fn is_mesh(&self, slot: u32) -> bool {
        self.is_mesh[slot as usize].load(Relaxed)
    }

    /// The pools of the segment in that slot, in the order of their counters.
    fn used_by(&self, slot: u32) -> impl DoubleEndedIterator<Item = vk::QueryPool> {
        let statistics = if self.is_mesh(slot) { self.mesh_statistics } else { self.statistics };
        [statistics, self.occlusion, self.hardware].into_iter().filter(|pool| !pool.is_null())
    }

    fn all(&self) -> impl Iterator<Item = vk::QueryPool> {
        [self.statistics, self.mesh_statistics, self.occlusion, self.hardware]
            .into_iter()
            .filter(|pool| !pool.is_null())
    }

    /// `is_mesh` may be set only if the queries separate meshes.
    ///
    /// # Safety
    /// The buffer is being recorded, and may begin these queries here.
    pub unsafe fn begin(&self, f: &DeviceFnV1_0, commands: vk::CommandBuffer, slot: u32, is_mesh: bool) {
        self.is_mesh[slot as usize].store(is_mesh, Relaxed);
        for pool in self.used_by(slot) {
            let flags =
                if pool == self.occlusion { vk::QueryControlFlags::PRECISE } else { Default::default() };
            // SAFETY: the caller's promise.
            unsafe { (f.cmd_begin_query)(commands, pool, slot, flags) };
        }
    }

    /// # Safety
    /// The buffer is being recorded, and began these queries in this subpass or, like this, outside any.
    pub unsafe fn end(&self, f: &DeviceFnV1_0, commands: vk::CommandBuffer, slot: u32) {
        for pool in self.used_by(slot).rev() {
            // SAFETY: the caller's promise.
            unsafe { (f.cmd_end_query)(commands, pool, slot) };
        }
    }

    /// # Safety
    /// The buffer is being recorded, outside any pass.
    pub unsafe fn reset(&self, f: &DeviceFnV1_0, commands: vk::CommandBuffer) {
        for pool in self.all() {
            // SAFETY: the caller's promise.
            unsafe { (f.cmd_reset_query_pool)(commands, pool, 0, Queries::SLOTS) };
        }
    }

    /// # Safety
    /// By the invariant, and nothing uses them any more.
    pub unsafe fn destroy(&self, f: &DeviceFnV1_0, device: vk::Device) {
        for pool in self.all() {
            // SAFETY: the caller's promise.
            unsafe { (f.destroy_query_pool)(device, pool, core::ptr::null()) };
        }
    }
}
