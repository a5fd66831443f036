//! Sums up any number of frames in bounded memory.
//!
//! Each frame is start-up, a hitch, or ordinary. Ordinary frames are only added to sums. Of the others, the
//! worst are kept whole so that the report can explain them.

use super::Frame;
use super::judge::{STARTUP_FRAMES, slow_threshold_ns};
use crate::cause::{Cause, Times};
use crate::threads::overlap_ns;
use framelight_capture::{CallId, FrameNumber, ThreadId};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

/// The most slow frames that are kept whole: the worst ones.
const MOST_KEPT: usize = 1000;
/// Fewer frames than this are not reported as a drop in the frame rate.
const FEWEST_IN_A_STRETCH: u64 = 5;
/// A slow frame is compared with so many of the latest stalls, to see whether it is part of one.
const RECENT_STALLS: usize = 16;
/// A program may start a thread for every frame.
const MOST_THREADS: usize = 1024;
const MOST_BARS: usize = 2048;
/// Frame times that agree in this many leading bits share a bucket, so percentiles are within 0.1%.
const SIGNIFICANT_BITS: u32 = 11;

/// A histogram of frame times, fine enough to give percentiles.
#[derive(Default)]
pub struct Distribution {
    /// The count and the sum of each bucket, by its lower bound.
    buckets: BTreeMap<u64, (u64, u64)>,
    pub count: u64,
    pub total_ns: u64,
    pub worst_ns: u64,
}

impl Distribution {
    pub(crate) fn add(&mut self, ns: u64) {
        let dropped = (u64::BITS - ns.leading_zeros()).saturating_sub(SIGNIFICANT_BITS);
        let (count, sum) = self.buckets.entry(ns >> dropped << dropped).or_default();
        *count += 1;
        *sum = sum.saturating_add(ns);
        self.count += 1;
        self.total_ns = self.total_ns.saturating_add(ns);
        self.worst_ns = self.worst_ns.max(ns);
    }

    /// Each distinct time and how often it occurs, the shortest first.
    pub fn values(&self) -> impl DoubleEndedIterator<Item = (u64, u64)> {
        self.buckets.values().map(|&(count, sum)| (sum / count, count))
    }

    /// Counts in bins of equal width on a logarithmic scale: frame times have a long tail.
    pub fn histogram(&self, bins: usize) -> Vec<Bin> {
        let Some((least_ns, _)) = self.values().next() else { return Vec::new() };
        let low = (least_ns.max(1) as f64 / 1.05).ln();
        let step = ((self.worst_ns.max(1) as f64 * 1.05).ln() - low) / bins as f64;
        let edge = |bin: usize| (low + step * bin as f64).exp() as u64;
        let mut histogram: Vec<_> =
            (0..bins).map(|bin| Bin { from_ns: edge(bin), to_ns: edge(bin + 1), count: 0 }).collect();
        for (ns, count) in self.values() {
            let bin = (((ns as f64).ln() - low) / step) as usize;
            histogram[bin.min(bins - 1)].count += count;
        }
        histogram
    }

    /// The percentile by the nearest-rank method.
    pub fn percentile(&self, percent: u64) -> Option<u64> {
        self.quantile(percent, 100)
    }

    pub fn quantile(&self, parts: u64, whole: u64) -> Option<u64> {
        let mut remaining = (u128::from(self.count) * u128::from(parts)).div_ceil(whole.into()) as u64;
        for (ns, count) in self.values() {
            if count >= remaining {
                return Some(ns);
            }
            remaining -= count;
        }
        None
    }

    /// The mean of the slowest hundredth.
    pub fn slowest_percent_ns(&self) -> Option<u64> {
        let wanted = self.count.div_ceil(100);
        let mut remaining = wanted;
        let mut sum_ns = 0u64;
        for (ns, count) in self.values().rev() {
            let taken = count.min(remaining);
            sum_ns = sum_ns.saturating_add(ns.saturating_mul(taken));
            remaining -= taken;
        }
        sum_ns.checked_div(wanted)
    }
}

#[derive(Serialize, ts_rs::TS)]
pub struct Bin {
    pub from_ns: u64,
    pub to_ns: u64,
    pub count: u64,
}

/// One bar of the chart of frame times: the worst of the consecutive frames that it stands for.
#[derive(Clone, Copy, Debug, Serialize, ts_rs::TS)]
pub struct Bar {
    pub pid: u32,
    pub frame: FrameNumber,
    pub dur_ns: u64,
    pub cause: Option<Cause>,
}

impl Bar {
    /// A hitch wins even over a longer frame of a heavier scene, so that it always shows in the chart.
    pub fn worse(self, other: Self) -> Self {
        std::cmp::max_by_key(self, other, |bar| (bar.cause.is_some(), bar.dur_ns))
    }
}

pub struct CauseTotal {
    pub frames: u64,
    pub excess_ns: u64,
    pub worst: Frame,
}

/// One thing that went wrong, which may have held up a frame of each of several surfaces.
struct Stall {
    cause: Cause,
    thread: ThreadId,
    span_ns: Range<u64>,
    excess_ns: u64,
    surfaces: Vec<(u32, u64)>,
    /// The present of the frame that stands for it.
    last_call: CallId,
}

impl Stall {
    fn of(frame: &Frame) -> Self {
        let cause = frame.cause();
        let mut thread = ThreadId { pid: frame.pid, tid: frame.tid };
        let mut span_ns = frame.span_ns();
        if let Some(culprit) = frame.path.as_ref().and_then(|path| path.culprit(cause)) {
            thread = culprit.thread;
            if let Some(longest) = culprit.segments.iter().max_by_key(|segment| segment.time[cause]) {
                span_ns = longest.span_ns.clone();
            }
        }
        Self {
            cause,
            thread,
            span_ns,
            excess_ns: frame.excess_ns(),
            surfaces: vec![(frame.pid, frame.surface)],
            last_call: frame.last_call,
        }
    }

    /// Whether `other` is the same stall, seen from a surface that is not counted yet.
    fn is_same_as(&self, other: &Self) -> bool {
        let shared_ns = overlap_ns(&self.span_ns, &other.span_ns);
        self.cause == other.cause
            && self.thread == other.thread
            && shared_ns > (other.span_ns.end - other.span_ns.start) / 2
            && !self.surfaces.contains(&other.surfaces[0])
    }
}

#[derive(Default)]
pub struct FrameStatistics {
    pub count: u64,
    pub surfaces: BTreeSet<(u32, u64)>,
    /// The times of the frames after start-up.
    pub distribution: Distribution,
    /// The same frames in order, `1 << bar_shift` to a bar.
    pub bars: Vec<Bar>,
    bar_shift: u32,
    /// How many frames are neither slow nor start-up. The next fields are sums over those frames.
    pub ordinary: u64,
    pub ordinary_time: Times,
    /// The part of `ordinary_time` that threads other than the presenter spent.
    pub ordinary_elsewhere: BTreeMap<ThreadId, Times>,
    pub ordinary_calls: u64,
    pub ordinary_draws: u64,
    /// How many ordinary frames have a GPU time, and the sum of those times.
    pub ordinary_gpu: (u64, u64),
    pub hitches: BTreeMap<Cause, CauseTotal>,
    /// This is less than the number of hitches if one stall held up several surfaces.
    pub stall_count: u64,
    pub startup_count: u64,
    pub startup_ns: u64,
    /// The worst slow frame that set up a surface in the middle of the run.
    pub worst_new_surface: Option<Frame>,
    /// For each process, when its latest start-up frame ended.
    startup_ends: BTreeMap<u32, u64>,
    worst_ordinary: Option<Frame>,
    recent_stalls: VecDeque<Stall>,
    /// One frame for each stall.
    kept_hitches: Vec<Frame>,
    kept_startup: Vec<Frame>,
}

fn keep_longer(kept: &mut Option<Frame>, frame: &Frame) {
    if kept.as_ref().is_none_or(|kept| frame.duration_ns > kept.duration_ns) {
        *kept = Some(frame.clone());
    }
}

fn keep_worst(kept: &mut Vec<Frame>, limit: usize) {
    kept.sort_by_key(|frame| std::cmp::Reverse(frame.duration_ns));
    kept.truncate(limit);
}

/// Adds a frame to a list of the worst. The list is cut down only now and then, which saves sorting.
fn push_bounded(kept: &mut Vec<Frame>, frame: Frame) {
    kept.push(frame);
    if kept.len() >= 2 * MOST_KEPT {
        keep_worst(kept, MOST_KEPT);
    }
}

fn worst_in_order(kept: &[Frame], limit: usize) -> Vec<Frame> {
    let mut worst = kept.to_vec();
    keep_worst(&mut worst, limit.min(MOST_KEPT));
    worst.sort_by_key(|frame| frame.last_call);
    worst
}

impl FrameStatistics {
    pub fn add(&mut self, frame: Frame) {
        self.count += 1;
        self.surfaces.insert((frame.pid, frame.surface));
        let Some(dur_ns) = frame.duration_ns else { return };
        if frame.startup {
            self.add_startup(frame);
            return;
        }
        let cause = frame.slow.as_ref().map(|slow| slow.cause);
        self.add_bar(Bar { pid: frame.pid, frame: frame.number, dur_ns, cause });
        self.distribution.add(dur_ns);
        match cause {
            Some(cause) => self.add_hitch(frame, cause),
            None => self.add_ordinary(&frame),
        }
    }

    fn add_startup(&mut self, frame: Frame) {
        if frame.slow.is_some() && frame.number > FrameNumber(STARTUP_FRAMES) {
            keep_longer(&mut self.worst_new_surface, &frame);
        }
        self.startup_count += 1;
        // The first frames of a process's surfaces overlap, and that time must count only once.
        let counted_ns = self.startup_ends.entry(frame.pid).or_default();
        let Range { start, end } = frame.span_ns();
        self.startup_ns = self.startup_ns.saturating_add(end.saturating_sub(start.max(*counted_ns)));
        *counted_ns = end.max(*counted_ns);
        push_bounded(&mut self.kept_startup, frame);
    }

    fn add_ordinary(&mut self, frame: &Frame) {
        keep_longer(&mut self.worst_ordinary, frame);
        self.ordinary += 1;
        self.ordinary_time += frame.time;
        self.add_time_elsewhere(frame);
        self.ordinary_calls += frame.calls;
        self.ordinary_draws += frame.draws;
        if let Some(gpu_ns) = frame.gpu_ns {
            let (count, sum_ns) = &mut self.ordinary_gpu;
            *count += 1;
            *sum_ns = sum_ns.saturating_add(gpu_ns);
        }
    }

    fn add_hitch(&mut self, frame: Frame, cause: Cause) {
        if self.join_stall(&frame) {
            return;
        }
        let total = self.hitches.entry(cause).or_insert_with(|| CauseTotal {
            frames: 0,
            excess_ns: 0,
            worst: frame.clone(),
        });
        total.frames += 1;
        total.excess_ns = total.excess_ns.saturating_add(frame.excess_ns());
        if frame.duration_ns > total.worst.duration_ns {
            total.worst = frame.clone();
        }
        push_bounded(&mut self.kept_hitches, frame);
    }

    fn add_time_elsewhere(&mut self, frame: &Frame) {
        let Some(path) = &frame.path else { return };
        for segment in path.segments.iter().filter(|segment| segment.link != 0) {
            let thread = path.thread_of(segment);
            if self.ordinary_elsewhere.len() < MOST_THREADS || self.ordinary_elsewhere.contains_key(&thread) {
                *self.ordinary_elsewhere.entry(thread).or_default() += segment.time;
            }
        }
    }

    /// Returns whether the hitch is part of a stall that is known. Its time has then been counted.
    fn join_stall(&mut self, frame: &Frame) -> bool {
        let stall = Stall::of(frame);
        let Some(known) = self.recent_stalls.iter_mut().rfind(|known| known.is_same_as(&stall)) else {
            if self.recent_stalls.len() == RECENT_STALLS {
                self.recent_stalls.pop_front();
            }
            self.recent_stalls.push_back(stall);
            self.stall_count += 1;
            return false;
        };
        known.surfaces.extend(stall.surfaces);
        if let Some(total) = self.hitches.get_mut(&stall.cause) {
            total.frames += 1;
            total.excess_ns = total.excess_ns.saturating_add(stall.excess_ns.saturating_sub(known.excess_ns));
        }
        known.excess_ns = known.excess_ns.max(stall.excess_ns);
        let first = self.kept_hitches.iter_mut().rfind(|kept| kept.last_call == known.last_call);
        if let Some(slow) = first.and_then(|first| first.slow.as_mut()) {
            slow.windows += 1;
        }
        true
    }

    fn add_bar(&mut self, bar: Bar) {
        if self.distribution.count >> self.bar_shift == MOST_BARS as u64 {
            // The chart is full, so each pair of bars becomes one.
            let (pairs, _) = self.bars.as_chunks::<2>();
            self.bars = pairs.iter().map(|&[first, second]| first.worse(second)).collect();
            self.bar_shift += 1;
        }
        match self.bars.get_mut((self.distribution.count >> self.bar_shift) as usize) {
            Some(shared) => *shared = shared.worse(bar),
            None => self.bars.push(bar),
        }
    }

    /// Frames that are far slower than the whole run's median but are no hitches, because their
    /// neighbours are as slow: about how many, and the worst.
    pub fn slow_stretch(&self) -> Option<(u64, &Frame)> {
        let threshold_ns = slow_threshold_ns(self.distribution.percentile(50)?);
        let worst = self.worst_ordinary.as_ref().filter(|worst| worst.duration_ns >= Some(threshold_ns))?;
        let slower: u64 =
            self.distribution.values().filter(|&(ns, _)| ns >= threshold_ns).map(|(_, count)| count).sum();
        let count = slower.saturating_sub(self.hitch_count());
        (count >= FEWEST_IN_A_STRETCH).then_some((count, worst))
    }

    /// How much of its time between calls the program was running, and not asleep or held up.
    pub fn running_share(&self) -> f64 {
        let between_calls = [Cause::AppCpu, Cause::AppBlocked, Cause::Preempted, Cause::Profiler];
        let whole_ns: f64 = between_calls.iter().map(|&cause| self.ordinary_time[cause] as f64).sum();
        self.ordinary_time[Cause::AppCpu] as f64 / whole_ns.max(1.0)
    }

    pub fn hitch_count(&self) -> u64 {
        self.hitches.values().map(|total| total.frames).sum()
    }

    /// The causes of hitches, the costliest first.
    pub fn ranked_causes(&self) -> Vec<(Cause, &CauseTotal)> {
        let mut ranked: Vec<_> = self.hitches.iter().map(|(&cause, total)| (cause, total)).collect();
        ranked.sort_by_key(|(_, total)| std::cmp::Reverse(total.excess_ns));
        ranked
    }

    /// One frame for each of the worst `limit` stalls, in order of time.
    pub fn worst_hitches(&self, limit: usize) -> Vec<Frame> {
        worst_in_order(&self.kept_hitches, limit)
    }

    pub fn worst_startup_frames(&self, limit: usize) -> Vec<Frame> {
        worst_in_order(&self.kept_startup, limit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn percentiles_are_within_a_thousandth_of_the_exact_ones(mut times in prop::collection::vec(0..50_000_000u64, 1..400)) {
            let mut distribution = Distribution::default();
            for &ns in &times {
                distribution.add(ns);
            }
            times.sort_unstable();
            let slowest = &times[times.len() - times.len().div_ceil(100)..];
            for (found, exact) in [
                (distribution.percentile(50), times[times.len().div_ceil(2) - 1]),
                (distribution.percentile(99), times[(times.len() * 99).div_ceil(100) - 1]),
                (distribution.slowest_percent_ns(), slowest.iter().sum::<u64>() / slowest.len() as u64),
            ] {
                prop_assert!(found.unwrap().abs_diff(exact) <= exact / 1000);
            }
        }
    }
}
