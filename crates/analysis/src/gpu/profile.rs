//! The draws of a profile, summed by shader program and by frame, and set beside another profile's.

use super::programs::{Cost, ProgramCost, ProgramTotals, program_of};
use super::ranges;
use framelight_capture::{CallId, Capture, FrameNumber, Range};
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Of frames and of draws, only this many of the most notable are kept.
const MOST_LISTED: usize = 1000;

#[derive(Serialize)]
pub struct FrameCost {
    pub frame: FrameNumber,
    #[serde(flatten)]
    pub cost: Cost,
}

/// The draws of a profile, each with its process.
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

fn keep_largest<T>(list: &mut Vec<T>, size: impl Fn(&T) -> u64) {
    list.sort_by_key(|item| Reverse(size(item)));
    list.truncate(MOST_LISTED);
}

/// Adds to a list of the largest. The list is cut down only now and then, which saves sorting.
fn push_bounded<T>(list: &mut Vec<T>, item: T, size: impl Fn(&T) -> u64) {
    if list.len() > 2 * MOST_LISTED {
        keep_largest(list, size);
    }
    list.push(item);
}

#[derive(Serialize)]
pub struct Summary {
    pub renderer: String,
    pub total: Cost,
    /// The programs and the frames both begin with the costliest.
    pub programs: Vec<ProgramCost>,
    pub frames: Vec<FrameCost>,
}

impl Summary {
    pub fn of(profile: &Capture) -> Self {
        let mut total = Cost::default();
        let mut programs = ProgramTotals::default();
        let mut frames = Vec::<FrameCost>::new();
        for (pid, draw) in draws(profile) {
            let cost = Cost::of(&draw);
            total.add(cost);
            programs.add(&draw);
            let Some(frame) = profile.presented(pid, draw.frame) else { continue };
            match frames.last_mut() {
                Some(last) if last.frame == frame => last.cost.add(cost),
                _ => push_bounded(&mut frames, FrameCost { frame, cost }, |frame| frame.cost.total_ns()),
            }
        }
        keep_largest(&mut frames, |frame| frame.cost.total_ns());
        Self { renderer: renderer(profile), total, programs: programs.ranked(), frames }
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "it is not a profile of the same capture, since its draws are not the same; make one with `framelight \
     profile -o OUT FILE`"
)]
pub struct Unrelated;

#[derive(Default, Serialize)]
pub struct Difference {
    pub program: u32,
    /// Absent for the sum of a program's draws.
    pub call: Option<CallId>,
    pub before: Cost,
    pub after: Cost,
}

impl Difference {
    fn size_ns(&self) -> u64 {
        self.before.total_ns().abs_diff(self.after.total_ns())
    }
}

/// A profile beside an earlier one of the same capture. The renderer and the total are the earlier one's.
#[derive(Default, Serialize)]
pub struct Comparison {
    pub renderer: String,
    pub total: Cost,
    /// The programs and the draws both begin with the one whose time differs most.
    pub programs: Vec<Difference>,
    pub draws: Vec<Difference>,
    /// How many draws cover another number of pixels than before, and the call of the first.
    pub changed_pixel_counts: u64,
    pub first_changed_pixel_count: Option<CallId>,
}

impl Comparison {
    pub fn of(earlier: &Capture, later: &Capture) -> Result<Self, Unrelated> {
        let mut comparison = Self { renderer: renderer(earlier), ..Self::default() };
        let mut programs = BTreeMap::new();
        let mut earlier_draws = draws(earlier);
        for (_, draw) in draws(later) {
            let (_, earlier_draw) = earlier_draws.next().ok_or(Unrelated)?;
            if earlier_draw.first_call != draw.first_call {
                return Err(Unrelated);
            }
            let program = program_of(&draw).unwrap_or(0);
            let before = Cost::of(&earlier_draw);
            let after = Cost::of(&draw);
            let sum = programs.entry(program).or_insert(Difference { program, ..Difference::default() });
            sum.before.add(before);
            sum.after.add(after);
            comparison.total.add(before);
            if before.pixels.zip(after.pixels).is_some_and(|(before, after)| before != after) {
                comparison.changed_pixel_counts += 1;
                comparison.first_changed_pixel_count.get_or_insert(draw.first_call);
            }
            let difference = Difference { program, call: Some(draw.first_call), before, after };
            push_bounded(&mut comparison.draws, difference, Difference::size_ns);
        }
        if earlier_draws.next().is_some() {
            return Err(Unrelated);
        }
        comparison.programs = programs.into_values().collect();
        keep_largest(&mut comparison.programs, Difference::size_ns);
        keep_largest(&mut comparison.draws, Difference::size_ns);
        Ok(comparison)
    }
}
