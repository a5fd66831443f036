//! The cost of a profile's draws, summed by shader program.

use framelight_capture::{Range, RangeKind};
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BTreeMap;

#[derive(Clone, Copy, Serialize, ts_rs::TS)]
pub struct Cost {
    pub draws: u64,
    pub cpu_ns: u64,
    pub gpu_ns: u64,
    /// Absent if the pixels of any of the draws could not be counted.
    pub pixels: Option<u64>,
}

impl Default for Cost {
    fn default() -> Self {
        Self { draws: 0, cpu_ns: 0, gpu_ns: 0, pixels: Some(0) }
    }
}

impl Cost {
    pub(super) fn of(draw: &Range) -> Self {
        Self {
            draws: 1,
            cpu_ns: draw.duration_ns.unwrap_or(0),
            gpu_ns: draw.gpu.map_or(0, |gpu| gpu.busy_ns),
            pixels: draw.drawn.and_then(|drawn| drawn.pixels),
        }
    }

    pub(super) fn add(&mut self, more: Self) {
        self.draws += more.draws;
        self.cpu_ns = self.cpu_ns.saturating_add(more.cpu_ns);
        self.gpu_ns = self.gpu_ns.saturating_add(more.gpu_ns);
        self.pixels = self.pixels.zip(more.pixels).map(|(sum, more)| sum.saturating_add(more));
    }

    pub fn total_ns(&self) -> u64 {
        self.cpu_ns.saturating_add(self.gpu_ns)
    }
}

#[derive(Clone, Serialize, ts_rs::TS)]
pub struct ProgramCost {
    /// The GL name of the shader program. The fixed-function pipeline is program 0.
    pub program: u32,
    #[serde(flatten)]
    pub cost: Cost,
}

#[derive(Default)]
pub struct ProgramTotals(BTreeMap<u32, Cost>);

impl ProgramTotals {
    pub fn add(&mut self, range: &Range) {
        if let Some(program) = program_of(range) {
            self.0.entry(program).or_default().add(Cost::of(range));
        }
    }

    /// The costliest first.
    pub fn ranked(&self) -> Vec<ProgramCost> {
        let mut costs: Vec<_> =
            self.0.iter().map(|(&program, &cost)| ProgramCost { program, cost }).collect();
        costs.sort_by_key(|program| Reverse(program.cost.total_ns()));
        costs
    }
}

/// The shader program that a range drew with. Only the draws of a profile have one.
pub(super) fn program_of(range: &Range) -> Option<u32> {
    if range.kind == RangeKind::Draw { range.drawn?.program } else { None }
}
