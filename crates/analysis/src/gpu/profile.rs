//! The draws of a profile, summed by shader program and by frame, and set beside another profile's.

use crate::gpu::ranges;
use framelight_capture::{Capture, Range, RangeKind};
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Of frames and of draws, only this many of the most notable are kept.
const MOST_LISTED: usize = 1000;

#[derive(Clone, Copy, Serialize)]
pub struct Cost {
    pub draws: u64,
    pub cpu_ns: u64,
    pub gpu_ns: u64,
    /// Absent if those of some draw could not be counted.
    pub pixels: Option<u64>,
}

impl Default for Cost {
    fn default() -> Self {
        Self { draws: 0, cpu_ns: 0, gpu_ns: 0, pixels: Some(0) }
    }
}

impl Cost {
    fn of(draw: &Range) -> Self {
        let (cpu_ns, gpu_ns) = (draw.duration_ns.unwrap_or(0), draw.gpu.map_or(0, |gpu| gpu.busy_ns));
        Self { draws: 1, cpu_ns, gpu_ns, pixels: draw.drawn.and_then(|drawn| drawn.pixels) }
    }

    fn add(&mut self, more: Self) {
        self.draws += more.draws;
        self.cpu_ns = self.cpu_ns.saturating_add(more.cpu_ns);
        self.gpu_ns = self.gpu_ns.saturating_add(more.gpu_ns);
        self.pixels = self.pixels.zip(more.pixels).map(|(sum, more)| sum.saturating_add(more));
    }

    pub fn total_ns(&self) -> u64 {
        self.cpu_ns.saturating_add(self.gpu_ns)
    }
}

#[derive(Clone, Serialize)]
pub struct ProgramCost {
    /// The program's own name for it. Fixed functions are program 0.
    pub program: u32,
    #[serde(flatten)]
    pub cost: Cost,
}

#[derive(Serialize)]
pub struct FrameCost {
    pub frame: u64,
    #[serde(flatten)]
    pub cost: Cost,
}

#[derive(Default)]
pub struct ProgramTotals(BTreeMap<u32, Cost>);

impl ProgramTotals {
    pub fn add(&mut self, range: &Range) {
        program_of(range)
            .into_iter()
            .for_each(|program| self.0.entry(program).or_default().add(Cost::of(range)));
    }

    /// The costliest first.
    pub fn ranked(&self) -> Vec<ProgramCost> {
        let mut costs: Vec<_> =
            self.0.iter().map(|(&program, &cost)| ProgramCost { program, cost }).collect();
        costs.sort_by_key(|program| Reverse(program.cost.total_ns()));
        costs
    }
}

/// Only a profile's draws have one.
fn program_of(range: &Range) -> Option<u32> {
    range.drawn.filter(|_| range.kind == RangeKind::Draw)?.program
}

/// Each with its process.
fn draws(capture: &Capture) -> impl Iterator<Item = (u32, Range)> {
    capture.blocks().flat_map(|block| {
        ranges::in_block(&block)
            .filter(|(_, range)| program_of(range).is_some())
            .map(|(pid, range)| (pid, range.clone()))
            .collect::<Vec<_>>()
    })
}

fn renderer(capture: &Capture) -> String {
    capture.facts().contexts.first().map(|context| context.renderer.clone()).unwrap_or_default()
}

fn keep_largest<T>(list: &mut Vec<T>, is_last_time: bool, size: impl Fn(&T) -> u64) {
    if is_last_time || list.len() > 2 * MOST_LISTED {
        list.sort_by_key(|item| Reverse(size(item)));
        list.truncate(MOST_LISTED);
    }
}

#[derive(Serialize)]
pub struct Summary {
    pub renderer: String,
    pub total: Cost,
    /// Both begin with the costliest.
    pub programs: Vec<ProgramCost>,
    pub frames: Vec<FrameCost>,
}

impl Summary {
    pub fn of(profile: &Capture) -> Self {
        let (mut total, mut programs, mut frames) =
            (Cost::default(), ProgramTotals::default(), Vec::<FrameCost>::new());
        for (pid, draw) in draws(profile) {
            total.add(Cost::of(&draw));
            programs.add(&draw);
            let Some(frame) = profile.presented(pid, draw.frame) else { continue };
            match frames.last_mut().filter(|last| last.frame == frame) {
                Some(last) => last.cost.add(Cost::of(&draw)),
                None => {
                    keep_largest(&mut frames, false, |frame| frame.cost.total_ns());
                    frames.push(FrameCost { frame, cost: Cost::of(&draw) });
                }
            }
        }
        keep_largest(&mut frames, true, |frame| frame.cost.total_ns());
        Self { renderer: renderer(profile), total, programs: programs.ranked(), frames }
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "it is not a profile of the same capture, since its draws are not the same; make one with `framelight profile -o OUT FILE`"
)]
pub struct Unrelated;

#[derive(Serialize)]
pub struct Difference {
    pub program: u32,
    /// Absent for the sum of a program's draws.
    pub call: Option<u64>,
    pub before: Cost,
    pub after: Cost,
}

impl Difference {
    fn size_ns(&self) -> u64 {
        self.before.total_ns().abs_diff(self.after.total_ns())
    }
}

#[derive(Serialize)]
pub struct Comparison {
    pub renderer: String,
    pub total: Cost,
    /// Both begin with the one whose time differs most.
    pub programs: Vec<Difference>,
    pub draws: Vec<Difference>,
    /// The draws that cover another number of pixels, and the first of their calls.
    pub changed_pixel_counts: u64,
    pub first_changed_pixel_count: Option<u64>,
}

impl Comparison {
    pub fn of(before: &Capture, after: &Capture) -> Result<Self, Unrelated> {
        let (total, programs, differences, changed_pixel_counts, first_changed_pixel_count) =
            Default::default();
        let mut found = Self {
            renderer: renderer(before),
            total,
            programs,
            draws: differences,
            changed_pixel_counts,
            first_changed_pixel_count,
        };
        let (mut earlier, mut programs) = (draws(before), BTreeMap::<u32, [Cost; 2]>::new());
        for (_, draw) in draws(after) {
            let (_, old) =
                earlier.next().filter(|(_, old)| old.first_call == draw.first_call).ok_or(Unrelated)?;
            let (program, costs @ [before, after]) =
                (program_of(&draw).unwrap_or(0), [&old, &draw].map(Cost::of));
            programs.entry(program).or_default().iter_mut().zip(costs).for_each(|(sum, cost)| sum.add(cost));
            found.total.add(before);
            if before.pixels.zip(after.pixels).is_some_and(|(before, after)| before != after) {
                found.changed_pixel_counts += 1;
                found.first_changed_pixel_count.get_or_insert(draw.first_call);
            }
            keep_largest(&mut found.draws, false, Difference::size_ns);
            found.draws.push(Difference { program, call: Some(draw.first_call), before, after });
        }
        found.programs = programs
            .into_iter()
            .map(|(program, [before, after])| Difference { program, call: None, before, after })
            .collect();
        keep_largest(&mut found.programs, true, Difference::size_ns);
        keep_largest(&mut found.draws, true, Difference::size_ns);
        earlier.next().map_or(Ok(found), |_| Err(Unrelated))
    }
}
