//! Sums up any number of frames in bounded memory.
//!
//! Each frame is start-up, loading, a hitch, or ordinary. Ordinary frames are only added to sums. Of the others, the
//! worst are kept whole so that the report can explain them.

use super::distribution::Distribution;
use super::judge::STARTUP_FRAMES;
use super::pace::{Pace, Paces};
use super::slow::slow_threshold_ns;
use super::{Frame, Phase};
use crate::cause::{Cause, Times};
use crate::threads::overlap_ns;
use framelight_capture::{CallId, FrameNumber, Pacing, ThreadId};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;

/// The most slow frames that are kept whole: the worst ones.
const MOST_KEPT: usize = 1000;
/// Fewer frames than this are not reported as a drop in the frame rate.
const FEWEST_IN_A_STRETCH: u64 = 5;
/// A slow frame is compared with so many of the latest stalls, to see whether it is part of one.
const RECENT_STALLS: usize = 16;
/// A program may start a thread for every frame.
const MOST_THREADS: usize = 1024;
const MOST_BARS: usize = 2048;
/// Windows after these are only in the chart of all frames.
const MOST_CHARTS: usize = 64;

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

/// Frame times in order, and their pace.
#[derive(Default)]
pub struct Chart {
    pub frames: u64,
    /// `1 << shift` frames share a bar.
    pub bars: Vec<Bar>,
    shift: u32,
    paces: Paces,
}

impl Chart {
    fn add(&mut self, bar: Bar, pace: Pace) {
        if self.frames >> self.shift == MOST_BARS as u64 {
            // The chart is full, so each pair of bars becomes one.
            let (pairs, _) = self.bars.as_chunks::<2>();
            self.bars = pairs.iter().map(|&[first, second]| first.worse(second)).collect();
            self.shift += 1;
        }
        match self.bars.get_mut((self.frames >> self.shift) as usize) {
            Some(shared) => *shared = shared.worse(bar),
            None => self.bars.push(bar),
        }
        self.frames += 1;
        self.paces.add(pace);
    }

    /// The pace of most of the frames.
    pub fn pace(&self) -> Pace {
        self.paces.usual().unwrap_or_default()
    }

    /// How many frames are in stretches of uneven pace, and that pace.
    pub fn uneven(&self) -> Option<(u64, Pace)> {
        self.paces.among(|pace| pace.uneven_ns.is_some())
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
        let mut span_ns = frame.active_span_ns();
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
    /// The active times of the steady frames.
    pub distribution: Distribution,
    pub chart: Chart,
    /// By process and window.
    pub window_charts: BTreeMap<(u32, u64), Chart>,
    /// What the latest of those frames asked of the display.
    pub pacing: Option<Pacing>,
    pub refreshes: Distribution,
    pub input_latency: Distribution,
    pub input_to_display: Distribution,
    pub present_to_display: Distribution,
    pub dropped: u64,
    /// How long each Vulkan layer slept inside the presenters' calls, by its name.
    pub layer_sleeps_ns: BTreeMap<Arc<str>, u64>,
    /// The time between frames in which no window had anything to draw.
    pub idle_ns: u64,
    last_present_end_ns: u64,
    pub loading_count: u64,
    pub loading_ns: u64,
    pub new_swapchains: u64,
    /// How many steady frames do not stand out. The next fields are sums over those frames.
    pub ordinary: u64,
    pub ordinary_time: Times,
    /// The part of `ordinary_time` that threads other than the presenter spent.
    pub ordinary_elsewhere: BTreeMap<ThreadId, Times>,
    pub ordinary_calls: u64,
    pub ordinary_draws: u64,
    /// The GPU times of the ordinary frames that have one. A heavy frame's is among them, since it is a later
    /// frame that waits for it.
    pub ordinary_gpu: Distribution,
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
    if kept.as_ref().is_none_or(|kept| frame.active_ns() > kept.active_ns()) {
        *kept = Some(frame.clone());
    }
}

fn keep_worst(kept: &mut Vec<Frame>, limit: usize) {
    kept.sort_by_key(|frame| std::cmp::Reverse(frame.active_ns()));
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
        if let Some(sleep) = &frame.layer_sleep {
            let total_ns = self.layer_sleeps_ns.entry(sleep.layer.clone()).or_default();
            *total_ns = total_ns.saturating_add(sleep.ns);
        }
        self.surfaces.insert((frame.pid, frame.surface));
        let Some(dur_ns) = frame.active_ns() else { return };
        // While one window pauses, another may draw, or pause too.
        let since_any_present_ns = frame.active_span_ns().start.saturating_sub(self.last_present_end_ns);
        self.idle_ns = self.idle_ns.saturating_add(frame.idle_ns().min(since_any_present_ns));
        self.last_present_end_ns = self.last_present_end_ns.max(frame.span_ns().end);
        match frame.phase {
            Phase::Startup => return self.add_startup(frame),
            Phase::Loading => return self.add_loading(&frame, dur_ns),
            Phase::Steady => {}
        }
        let cause = frame.slow.as_ref().map(|slow| slow.cause);
        self.add_to_charts(&frame, Bar { pid: frame.pid, frame: frame.number, dur_ns, cause });
        self.distribution.add(dur_ns);
        self.add_latencies(&frame);
        self.pacing = frame.pacing.or(self.pacing);
        if frame.slow.as_ref().is_none_or(|slow| slow.is_usual) {
            self.add_ordinary(&frame);
        }
        if let Some(cause) = cause {
            self.add_hitch(frame, cause);
        }
    }

    fn add_loading(&mut self, frame: &Frame, dur_ns: u64) {
        self.loading_count += 1;
        self.loading_ns = self.loading_ns.saturating_add(dur_ns);
        self.new_swapchains += u64::from(frame.pacing.is_some_and(|pacing| pacing.replaces.is_some()));
    }

    fn add_startup(&mut self, frame: Frame) {
        if frame.slow.is_some() && frame.number > FrameNumber(STARTUP_FRAMES) {
            keep_longer(&mut self.worst_new_surface, &frame);
        }
        self.startup_count += 1;
        // The first frames of a process's surfaces overlap, and that time must count only once.
        let counted_ns = self.startup_ends.entry(frame.pid).or_default();
        let Range { start, end } = frame.active_span_ns();
        self.startup_ns = self.startup_ns.saturating_add(end.saturating_sub(start.max(*counted_ns)));
        *counted_ns = end.max(*counted_ns);
        push_bounded(&mut self.kept_startup, frame);
    }

    fn add_ordinary(&mut self, frame: &Frame) {
        if frame.pause.is_none() {
            keep_longer(&mut self.worst_ordinary, frame);
        }
        self.ordinary += 1;
        self.ordinary_time += frame.time;
        self.add_time_elsewhere(frame);
        self.ordinary_calls += frame.calls;
        self.ordinary_draws += frame.draws;
        if let Some(gpu_ns) = frame.gpu_ns {
            self.ordinary_gpu.add(gpu_ns);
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
        if frame.active_ns() > total.worst.active_ns() {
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

    fn add_to_charts(&mut self, frame: &Frame, bar: Bar) {
        self.chart.add(bar, frame.pace);
        let window = (frame.pid, frame.window);
        if self.window_charts.len() < MOST_CHARTS || self.window_charts.contains_key(&window) {
            self.window_charts.entry(window).or_default().add(bar, frame.pace);
        }
    }

    /// Counts what the frame tells of the way from input to the screen.
    fn add_latencies(&mut self, frame: &Frame) {
        for input in &frame.inputs {
            if let Some(ns) = frame.latency_ns(input) {
                self.input_latency.add(ns);
            }
            if let Some(ns) = frame.display_latency_ns(input) {
                self.input_to_display.add(ns);
            }
        }
        if let Some(displayed_ns) = frame.displayed_ns {
            self.present_to_display.add(displayed_ns.saturating_sub(frame.present_ns));
        }
        if let Some(refresh_ns) = frame.refresh_ns {
            self.refreshes.add(refresh_ns);
        }
        self.dropped += u64::from(frame.is_dropped == Some(true));
    }

    /// Frames that are far slower than the whole run's median but are no hitches, because their
    /// neighbours are as slow: about how many, and the worst.
    pub fn slow_stretch(&self) -> Option<(u64, &Frame)> {
        let threshold_ns = slow_threshold_ns(self.distribution.percentile(50)?, self.chart.pace().beat_ns);
        let worst = self.worst_ordinary.as_ref().filter(|worst| worst.active_ns() >= Some(threshold_ns))?;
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

    /// The GPU time of an ordinary frame, if most of them have one.
    pub fn typical_gpu_ns(&self) -> Option<u64> {
        self.ordinary_gpu.mean_without_spikes().filter(|_| self.ordinary_gpu.count * 2 > self.ordinary)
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
