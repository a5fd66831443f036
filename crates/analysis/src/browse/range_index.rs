//! Every range that has a GPU time, and every other label, by lane.

use super::timeline::Item;
use crate::gpu::ranges::Lane;
use framelight_capture::{GpuTime, Range, RangeKind};
use serde::Serialize;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

/// One range, or a run of them. The times are on the GPU, if it has any there.
#[derive(Clone, Serialize)]
pub struct RangeRun {
    start_ns: u64,
    end_ns: u64,
    count: u64,
    /// The rest is of the longest range.
    path: Arc<str>,
    dur_ns: u64,
    draws: u64,
    tid: u32,
    cpu_start_ns: u64,
    first_call: u64,
    on_gpu: bool,
}

impl Item for RangeRun {
    fn span(&self) -> std::ops::Range<u64> {
        self.start_ns..self.end_ns
    }

    fn join(&mut self, later: Self) {
        let (start_ns, end_ns, count) = (self.start_ns, later.end_ns, self.count + later.count);
        if later.dur_ns > self.dur_ns {
            *self = later;
        }
        (self.start_ns, self.end_ns, self.count) = (start_ns, end_ns, count);
    }
}

#[derive(Default)]
pub struct RangeIndex {
    pub lanes: BTreeMap<(bool, Lane), Vec<RangeRun>>,
    paths: HashSet<Arc<str>>,
}

impl RangeIndex {
    pub fn add(&mut self, pid: u32, range: &Range) {
        let on_cpu = range
            .duration_ns
            .filter(|_| range.kind == RangeKind::Label)
            .map(|duration_ns| GpuTime { start_ns: range.start_ns, duration_ns, busy_ns: 0 });
        let Some((gpu, on_gpu)) = range.gpu.ok().or(on_cpu).map(|time| (time, range.gpu.is_ok())) else {
            return;
        };
        let path = self.paths.get(range.path.as_str()).cloned().unwrap_or_else(|| range.path.as_str().into());
        self.paths.insert(path.clone());
        let lane = self.lanes.entry((on_gpu, Lane::of(pid, range))).or_default();
        // Kernels may be told of a little out of order.
        lane.insert(
            lane.partition_point(|earlier| earlier.start_ns <= gpu.start_ns),
            RangeRun {
                on_gpu,
                start_ns: gpu.start_ns,
                end_ns: gpu.start_ns + gpu.duration_ns,
                count: 1,
                path,
                dur_ns: gpu.duration_ns,
                draws: range.draws,
                tid: range.tid,
                cpu_start_ns: range.start_ns,
                first_call: range.first_call,
            },
        );
    }
}
