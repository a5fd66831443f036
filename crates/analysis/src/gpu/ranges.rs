//! GPU time by range, and the time of the ranges that give the GPU nothing to do.

use super::programs::ProgramTotals;
use framelight_capture::{Block, EventKind, Range, RangeKind, Unavailable};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

/// A program that puts the frame's number in its labels has endless paths, so only this many are kept.
const MOST_PATHS: usize = 10_000;

/// Each range of a block, with its process.
pub fn in_block(block: &Block) -> impl Iterator<Item = (u32, &Range)> {
    block.events.iter().filter_map(|event| match &event.kind {
        EventKind::Range(range) => Some((block.threads[usize::from(event.thread)].pid, &**range)),
        _ => None,
    })
}

/// The sums over those runs of one path that have a GPU time.
#[derive(Clone, Default, Serialize, ts_rs::TS)]
pub struct RangeCost {
    pub path: String,
    pub count: u64,
    pub draws: u64,
    pub gpu_total_ns: u64,
    pub gpu_worst_ns: u64,
}

/// The sums over the runs of one label, by the clock of the thread that began and ended it.
#[derive(Clone, Default, Serialize, ts_rs::TS)]
pub struct CpuRangeCost {
    pub path: String,
    pub count: u64,
    pub total_ns: u64,
    pub worst_ns: u64,
    /// Some run of it gave the GPU work.
    #[serde(skip)]
    pub has_gpu_work: bool,
}

#[derive(Default)]
pub struct RangeTotals {
    costs: BTreeMap<String, RangeCost>,
    labels: BTreeMap<String, CpuRangeCost>,
    pub count: u64,
    pub programs: ProgramTotals,
    /// How many ranges have no GPU time, by reason.
    pub unavailable: BTreeMap<Unavailable, u64>,
}

impl RangeTotals {
    pub fn add(&mut self, range: &Range) {
        self.count += 1;
        self.programs.add(range);
        if range.kind == RangeKind::Label {
            self.add_label(range);
        }
        let gpu = match range.gpu {
            Err(reason) => {
                *self.unavailable.entry(reason).or_default() += 1;
                return;
            }
            Ok(_) if range.kind == RangeKind::Frame => return,
            Ok(gpu) => gpu,
        };
        if !self.costs.contains_key(&range.path) && self.costs.len() < MOST_PATHS {
            self.costs
                .insert(range.path.clone(), RangeCost { path: range.path.clone(), ..RangeCost::default() });
        }
        if let Some(cost) = self.costs.get_mut(&range.path) {
            cost.count += 1;
            cost.draws = cost.draws.saturating_add(range.draws);
            cost.gpu_total_ns = cost.gpu_total_ns.saturating_add(gpu.duration_ns);
            cost.gpu_worst_ns = cost.gpu_worst_ns.max(gpu.duration_ns);
        }
    }

    fn add_label(&mut self, range: &Range) {
        let Some(duration_ns) = range.duration_ns else { return };
        if !self.labels.contains_key(&range.path) && self.labels.len() < MOST_PATHS {
            let cost = CpuRangeCost { path: range.path.clone(), ..CpuRangeCost::default() };
            self.labels.insert(range.path.clone(), cost);
        }
        if let Some(cost) = self.labels.get_mut(&range.path) {
            cost.count += 1;
            cost.total_ns = cost.total_ns.saturating_add(duration_ns);
            cost.worst_ns = cost.worst_ns.max(duration_ns);
            cost.has_gpu_work |= range.gpu != Err(Unavailable::NoWork);
        }
    }

    pub fn on_gpu(&self, path: &str) -> Option<&RangeCost> {
        self.costs.get(path)
    }

    pub fn on_cpu(&self, path: &str) -> Option<&CpuRangeCost> {
        self.labels.get(path)
    }

    pub fn paths(&self) -> BTreeSet<&str> {
        self.costs.keys().chain(self.labels.keys()).map(String::as_str).collect()
    }

    /// The labels that never gave the GPU work, the costliest first.
    pub fn ranked_on_cpu(&self) -> Vec<CpuRangeCost> {
        let mut costs: Vec<_> = self.labels.values().filter(|cost| !cost.has_gpu_work).cloned().collect();
        costs.sort_by_key(|cost| std::cmp::Reverse(cost.total_ns));
        costs
    }

    /// The costliest first.
    pub fn ranked(&self) -> Vec<RangeCost> {
        let mut costs: Vec<_> = self.costs.values().cloned().collect();
        costs.sort_by_key(|cost| std::cmp::Reverse(cost.gpu_total_ns));
        costs
    }
}
