//! GPU time by range.

use super::programs::ProgramTotals;
use framelight_capture::{Block, EventKind, Range, RangeKind, Unavailable};
use serde::Serialize;
use std::collections::BTreeMap;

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

#[derive(Default)]
pub struct RangeTotals {
    costs: BTreeMap<String, RangeCost>,
    pub count: u64,
    pub programs: ProgramTotals,
    /// How many ranges have no GPU time, by reason.
    pub unavailable: BTreeMap<Unavailable, u64>,
}

impl RangeTotals {
    pub fn add(&mut self, range: &Range) {
        self.count += 1;
        self.programs.add(range);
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

    /// The costliest first.
    pub fn ranked(&self) -> Vec<RangeCost> {
        let mut costs: Vec<_> = self.costs.values().cloned().collect();
        costs.sort_by_key(|cost| std::cmp::Reverse(cost.gpu_total_ns));
        costs
    }
}
