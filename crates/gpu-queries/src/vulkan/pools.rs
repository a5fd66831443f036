//! The query pools in which chosen counters are measured. A segment has the same slot in each.
//!
//! Invariant: the device is alive, and was made with the features that [`Queries`] needs.

use super::{Device, Place};
use crate::counter::{Gap, Value};
use alloc::vec::Vec;
use ash::DeviceFnV1_0;
use ash::vk::{self, PerformanceCounterStorageKHR as Storage, QueryType};

pub struct Queries {
    pub statistics: vk::QueryPipelineStatisticFlags,
    pub counts_samples: bool,
    family: u32,
    indices: Vec<u32>,
    storages: Vec<Storage>,
}

#[derive(Default)]
pub struct Pools(Vec<(QueryType, vk::QueryPool)>);

impl Queries {
    pub const SLOTS: u32 = 512;

    pub fn new(device: &Device, chosen: &[usize]) -> Self {
        let (indices, storages) = device.hardware(chosen);
        let mut queries = Self {
            statistics: Default::default(),
            counts_samples: false,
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
        let infos = [
            (!self.statistics.is_empty())
                .then(|| info(QueryType::PIPELINE_STATISTICS).pipeline_statistics(self.statistics)),
            self.counts_samples.then(|| info(QueryType::OCCLUSION)),
            self.uses_hardware().then_some(info(QueryType::PERFORMANCE_QUERY_KHR).push_next(&mut hardware)),
        ];
        let mut pools = Pools::default();
        for info in infos.into_iter().flatten() {
            let mut pool = vk::QueryPool::null();
            // SAFETY: the caller's promise.
            unsafe {
                if (f.create_query_pool)(device, &info, core::ptr::null(), &mut pool) != vk::Result::SUCCESS {
                    pools.destroy(f, device);
                    return None;
                }
            }
            pools.0.push((info.query_type, pool));
        }
        Some(pools)
    }

    /// # Safety
    /// By the invariant. The pools are this value's, and the GPU has finished with that slot.
    pub unsafe fn read(&self, f: &DeviceFnV1_0, device: vk::Device, pools: &Pools, slot: u32) -> Vec<Value> {
        let read = |&(kind, pool): &(QueryType, vk::QueryPool)| {
            let (count, flags) = match kind {
                QueryType::PIPELINE_STATISTICS => {
                    (self.statistics.as_raw().count_ones() as usize, vk::QueryResultFlags::TYPE_64)
                }
                QueryType::OCCLUSION => (1, vk::QueryResultFlags::TYPE_64),
                _ => (self.indices.len(), vk::QueryResultFlags::empty()),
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
            words.into_iter().enumerate().map(move |(place, word)| {
                match self.storages.get(place).filter(|_| flags.is_empty()) {
                    _ if result != vk::Result::SUCCESS => Err(Gap::Failed),
                    Some(&Storage::INT32) => Ok((word as i32).into()),
                    Some(&Storage::UINT32) => Ok((word as u32).into()),
                    Some(&Storage::INT64) => Ok(word as i64 as f64),
                    Some(&Storage::FLOAT32) => Ok(f32::from_bits(word as u32).into()),
                    Some(&Storage::FLOAT64) => Ok(f64::from_bits(word)),
                    _ => Ok(word as f64),
                }
            })
        };
        pools.0.iter().flat_map(read).collect()
    }
}

impl Pools {
    /// # Safety
    /// The buffer is being recorded, and may begin these queries here.
    pub unsafe fn begin(&self, f: &DeviceFnV1_0, commands: vk::CommandBuffer, slot: u32) {
        let flags = |kind| {
            if kind == QueryType::OCCLUSION { vk::QueryControlFlags::PRECISE } else { Default::default() }
        };
        for &(kind, pool) in &self.0 {
            // SAFETY: the caller's promise.
            unsafe { (f.cmd_begin_query)(commands, pool, slot, flags(kind)) };
        }
    }

    /// # Safety
    /// The buffer is being recorded, and began these queries in this subpass or, like this, outside any.
    pub unsafe fn end(&self, f: &DeviceFnV1_0, commands: vk::CommandBuffer, slot: u32) {
        for &(_, pool) in self.0.iter().rev() {
            // SAFETY: the caller's promise.
            unsafe { (f.cmd_end_query)(commands, pool, slot) };
        }
    }

    /// # Safety
    /// The buffer is being recorded, outside any pass.
    pub unsafe fn reset(&self, f: &DeviceFnV1_0, commands: vk::CommandBuffer) {
        for &(_, pool) in &self.0 {
            // SAFETY: the caller's promise.
            unsafe { (f.cmd_reset_query_pool)(commands, pool, 0, Queries::SLOTS) };
        }
    }

    /// # Safety
    /// By the invariant, and nothing uses them any more.
    pub unsafe fn destroy(&self, f: &DeviceFnV1_0, device: vk::Device) {
        for &(_, pool) in &self.0 {
            // SAFETY: the caller's promise.
            unsafe { (f.destroy_query_pool)(device, pool, core::ptr::null()) };
        }
    }
}
