//! Every range that has a GPU time, by lane.

use super::timeline::Item;
use crate::ranges::Lane;
use framelight_capture::Range;
use serde::Serialize;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

/// One range, or a run of them. The times are on the GPU.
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
    pub lanes: BTreeMap<Lane, Vec<RangeRun>>,
    paths: HashSet<Arc<str>>,
}

impl RangeIndex {
    pub fn add(&mut self, pid: u32, range: &Range) {
        let Ok(gpu) = range.gpu else { return };
        let path = self.paths.get(range.path.as_str()).cloned().unwrap_or_else(|| range.path.as_str().into());
        self.paths.insert(path.clone());
        self.lanes.entry(Lane::of(pid, range)).or_default().push(RangeRun {
            start_ns: gpu.start_ns,
            end_ns: gpu.start_ns + gpu.duration_ns,
            count: 1,
            path,
            dur_ns: gpu.duration_ns,
            draws: range.draws,
            tid: range.tid,
            cpu_start_ns: range.start_ns,
            first_call: range.first_call,
        });
    }
}
