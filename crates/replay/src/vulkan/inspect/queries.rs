//! A pool of the replay's own queries, each with one result.

use ash::prelude::VkResult;
use ash::vk;
use framelight_snapshot::vulkan::Transfers;

/// Invariant: it is dropped before its device, once the GPU is done with it.
pub struct Queries {
    device: ash::Device,
    pub pool: vk::QueryPool,
    count: usize,
}

impl Queries {
    /// They have been reset. Those of pipeline statistics count runs of the fragment shader.
    pub fn new(transfers: &Transfers, kind: vk::QueryType, count: usize) -> VkResult<Self> {
        let mut info = vk::QueryPoolCreateInfo::default().query_type(kind).query_count(count as u32);
        if kind == vk::QueryType::PIPELINE_STATISTICS {
            info.pipeline_statistics = vk::QueryPipelineStatisticFlags::FRAGMENT_SHADER_INVOCATIONS;
        }
        let device = transfers.device.clone();
        // SAFETY: the info is valid, and the pool has that many.
        unsafe {
            let pool = device.create_query_pool(&info, None)?;
            transfers
                .run(&[], |commands| device.cmd_reset_query_pool(commands, pool, 0, info.query_count))?;
            Ok(Self { device, pool, count })
        }
    }

    /// The GPU must be idle. A query that has not run has no result.
    pub fn results(&self) -> Vec<Option<u64>> {
        let read = |query| {
            let mut result = [0u64];
            // SAFETY: the pool has that query, and there is room for its result.
            let status = unsafe {
                self.device.get_query_pool_results(
                    self.pool,
                    query,
                    &mut result,
                    vk::QueryResultFlags::TYPE_64,
                )
            };
            status.ok().map(|()| result[0])
        };
        (0..self.count as u32).map(read).collect()
    }
}

impl Drop for Queries {
    fn drop(&mut self) {
        // SAFETY: by the invariant.
        unsafe { self.device.destroy_query_pool(self.pool, None) };
    }
}
