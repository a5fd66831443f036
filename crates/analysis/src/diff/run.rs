//! The figures of one run that can be compared with another's. Start-up is in none of them.
//!
//! A capture is read twice. The first pass finds where start-up ends and how long the fastest frames
//! are, and the second gathers what depends on those.

use super::{Group, Key, Measure, Subject};
use crate::cause::{Cause, Times};
use crate::frames::{Distribution, Frame, FrameStatistics, Phase};
use crate::gpu::counters::Counters;
use crate::scope::Scope;
use crate::survey::{Observer, Survey};
use crate::threads::overlap_ns;
use framelight_capture::{Block, Capture, EventKind, Facts, Range, RangeKind, Status, ThreadState};
use std::collections::{BTreeMap, BTreeSet};

const MOST_PATHS: usize = 10_000;
const MOST_SAMPLED: usize = 50;

#[derive(Clone, Default)]
pub struct Run {
    /// Times and counts are those of a frame or, with no frames, of the whole run.
    pub figures: BTreeMap<Key, f64>,
    pub frames: u64,
    pub renderers: BTreeSet<String>,
    pub layers: BTreeSet<String>,
    pub apis: BTreeSet<String>,
    pub crash: Option<String>,
    /// How it failed, by a crash or otherwise, as in "exited with status 1".
    pub failure: Option<String>,
    /// It is damaged, was paused, is still being recorded, or is only a window.
    pub is_partial: bool,
    /// The flags that it was recorded with and that make a program slower.
    pub costly_flags: BTreeSet<String>,
}

/// What the first pass gathers of the frames after start-up.
#[derive(Default)]
struct FirstPass {
    span_ns: Option<std::ops::Range<u64>>,
    /// A start-up frame may lie between two others, and its calls and ranges are then in the span too.
    frames_in_span: u64,
    /// The start-up frames since the span's present end.
    trailing_startup: u64,
    own_times: Distribution,
    time: Times,
    calls: u64,
    draws: u64,
    /// How many frames were slow even without their waits for others.
    slow: BTreeMap<Cause, u64>,
}

impl Observer<()> for FirstPass {
    fn frame(&mut self, frame: &Frame) {
        let Some(duration_ns) = frame.active_ns() else { return };
        if frame.phase != Phase::Steady {
            if self.span_ns.is_some() {
                self.trailing_startup += 1;
            }
            return;
        }
        self.frames_in_span += 1 + std::mem::take(&mut self.trailing_startup);
        let span = self.span_ns.get_or_insert(frame.start_ns..0);
        span.end = span.end.max(frame.span_ns().end);
        let others_ns = frame.time[Cause::Preempted].saturating_add(frame.time[Cause::Profiler]);
        let own_ns = duration_ns.saturating_sub(others_ns);
        self.own_times.add(own_ns);
        self.time += frame.time;
        self.calls += frame.calls;
        self.draws = self.draws.saturating_add(frame.draws);
        if let Some(slow) = &frame.slow
            && !matches!(slow.cause, Cause::Preempted | Cause::Profiler)
            && own_ns >= slow.threshold_ns
        {
            *self.slow.entry(slow.cause).or_default() += 1;
        }
    }
}

/// The sums of the ranges with one path. A time that none of them has is absent.
#[derive(Default)]
struct RangeTotals {
    draws: f64,
    cpu_ns: Option<f64>,
    gpu_ns: Option<f64>,
}

#[derive(Default)]
struct SecondPass {
    ranges: BTreeMap<String, RangeTotals>,
    p10_ns: u64,
    /// How many frames were no longer than that, and their time.
    fastest_count: u64,
    fastest_time: Times,
    /// The processes and the time that `cpu_ns` covers.
    pids: BTreeSet<u32>,
    span_ns: std::ops::Range<u64>,
    /// How long all their threads ran, the driver's included.
    cpu_ns: f64,
}

impl Observer<()> for SecondPass {
    fn events(&mut self, block: Option<&Block>) {
        let Some(block) = block else { return };
        for event in &block.events {
            if let EventKind::Slice(slice) = &event.kind
                && let Some(state) = ThreadState::from_slice(slice)
                && self.pids.contains(&block.threads[usize::from(event.thread)].pid)
            {
                let length_ns = overlap_ns(&(state.start_ns..state.end_ns), &self.span_ns);
                self.cpu_ns += length_ns as f64 * f64::from(state.running_percent) / 100.0;
            }
        }
    }

    fn frame(&mut self, frame: &Frame) {
        // A percentile is known to a thousandth.
        if frame.phase == Phase::Steady && frame.active_ns().is_some_and(|ns| ns - ns / 1000 <= self.p10_ns) {
            self.fastest_count += 1;
            self.fastest_time += frame.time;
        }
    }

    fn range(&mut self, _: u32, range: &Range) {
        let has_room = self.ranges.len() < MOST_PATHS || self.ranges.contains_key(&range.path);
        if range.kind == RangeKind::Frame || !has_room {
            return;
        }
        let totals = self.ranges.entry(range.path.clone()).or_default();
        totals.draws += range.draws as f64;
        if let Some(ns) = range.duration_ns {
            *totals.cpu_ns.get_or_insert(0.0) += ns as f64;
        }
        if let Ok(gpu) = range.gpu {
            *totals.gpu_ns.get_or_insert(0.0) += gpu.duration_ns as f64;
        }
    }
}

impl Run {
    pub fn of(capture: &Capture, pid: Option<u32>) -> Self {
        let mut first = FirstPass::default();
        let whole = Survey::observed(capture, &Scope::of(pid), |_| (), &mut first);
        let p10_ns = whole.frames.distribution.percentile(10).unwrap_or(0);
        let span_ns = first.span_ns.clone().unwrap_or(0..u64::MAX);
        let after_startup = Scope { span_ns: span_ns.clone(), ..Scope::of(pid) };
        let pids = capture.pids().into_iter().filter(|&pid| after_startup.has_process(pid)).collect();
        let mut second = SecondPass { p10_ns, pids, span_ns, ..SecondPass::default() };
        let settled = Survey::observed(capture, &after_startup, |_| (), &mut second);

        let mut run = Self::without_figures(capture, &whole);
        run.frames = first.own_times.count;
        if run.frames > 0 {
            run.put_frames(&whole.frames, &first);
            run.put_causes(&first, &second);
        } else if capture.is_timed() {
            run.put(Subject::WholeRun, Measure::Time, capture.recorded_ns() as f64);
        }
        let frames_in_span = first.frames_in_span.max(1) as f64;
        // A pipeline has a figure of its own, without the time of loading plug-ins.
        if second.cpu_ns > 0.0 && whole.pipeline.is_none() {
            let subject = if run.frames > 0 { Subject::Mean } else { Subject::WholeRun };
            run.put(subject, Measure::CpuTime, second.cpu_ns / frames_in_span);
        }
        run.put_ranges(&second.ranges, frames_in_span);
        run.put_functions(&settled, frames_in_span);
        run.put_elements(&settled);
        run.put_counters(capture.facts(), &settled);
        run
    }

    /// What a run does not have is 0 if it would have been seen, and otherwise not known.
    pub(super) fn figure(&self, key: &Key) -> Option<f64> {
        if let Some(&value) = self.figures.get(key) {
            return Some(value);
        }
        if key.subject == Subject::Failures {
            return Some(if self.failure.is_some() { 100.0 } else { 0.0 });
        }
        let is_alike = |other: &Key| other.group() == key.group() && other.measure == key.measure;
        let would_be_seen = match key.group() {
            Group::Frames | Group::Run | Group::Counters => false,
            Group::SlowFrames | Group::Causes => self.frames > 0,
            _ => key.measure.unit().is_empty() || self.figures.keys().any(is_alike),
        };
        would_be_seen.then_some(0.0)
    }

    fn without_figures(capture: &Capture, whole: &Survey) -> Self {
        let facts = capture.facts();
        let mut apis: BTreeSet<_> = whole.functions.iter().map(|function| function.api.to_string()).collect();
        if whole.pipeline.is_some() {
            apis.insert("gstreamer".into());
        }
        let mut costly_flags = BTreeSet::new();
        for (flag, was_given) in [
            ("--replayable", facts.recording.replayable),
            ("--check", facts.recording.checked),
            ("--sample", whole.samples.is_some()),
        ] {
            if was_given {
                costly_flags.insert(flag.into());
            }
        }
        let renderers = facts.contexts.iter().map(|context| context.renderer.clone());
        Self {
            renderers: renderers.filter(|name| !name.is_empty()).collect(),
            layers: facts.layer_names(|_| true),
            apis,
            crash: crate::findings::crash(facts),
            failure: failure(facts),
            is_partial: capture.start_ns() > 0
                || capture.is_growing()
                || !facts.pauses.is_empty()
                || !capture.damage().is_empty(),
            costly_flags,
            ..Self::default()
        }
    }

    fn put(&mut self, subject: Subject, measure: Measure, value: f64) {
        self.figures.insert(Key::new(subject, measure), value);
    }

    /// Divides the total among the frames, if there are any.
    fn put_total(&mut self, subject: Subject, measure: Measure, total: f64) {
        self.put(subject, measure, total / self.frames.max(1) as f64);
    }

    fn put_frames(&mut self, statistics: &FrameStatistics, first: &FirstPass) {
        let times = &statistics.distribution;
        for (subject, measure, ns) in [
            (Subject::Median, Measure::Time, times.percentile(50)),
            (Subject::Median, Measure::OwnTime, first.own_times.percentile(50)),
            (Subject::P10, Measure::OwnTime, first.own_times.percentile(10)),
            (Subject::P2, Measure::Time, times.percentile(2)),
            (Subject::P99, Measure::Time, times.percentile(99)),
            (Subject::P99, Measure::OwnTime, first.own_times.percentile(99)),
        ] {
            if let Some(ns) = ns {
                self.put(subject, measure, ns as f64);
            }
        }
        self.put_total(Subject::Mean, Measure::Time, times.total_ns as f64);
        self.put_total(Subject::Mean, Measure::Calls, first.calls as f64);
        self.put_total(Subject::Mean, Measure::Draws, first.draws as f64);
        if let Some(gpu_ns) = statistics.typical_gpu_ns() {
            self.put(Subject::Mean, Measure::GpuTime, gpu_ns as f64);
        }
        let slow: u64 = first.slow.values().sum();
        self.put_total(Subject::SlowFrames, Measure::PerThousandFrames, 1000.0 * slow as f64);
    }

    fn put_causes(&mut self, first: &FirstPass, second: &SecondPass) {
        for (&cause, &slow) in &first.slow {
            self.put_total(Subject::SlowFramesFrom(cause), Measure::PerThousandFrames, 1000.0 * slow as f64);
        }
        for (cause, ns) in first.time.ranked() {
            self.put_total(Subject::Cause(cause), Measure::Time, ns as f64);
        }
        for (cause, ns) in second.fastest_time.ranked() {
            self.put(
                Subject::Cause(cause),
                Measure::TimeInFastestTenth,
                ns as f64 / second.fastest_count as f64,
            );
        }
    }

    fn put_ranges(&mut self, ranges: &BTreeMap<String, RangeTotals>, frames: f64) {
        for (path, totals) in ranges {
            let subject = || Subject::Range(path.clone());
            self.put(subject(), Measure::Draws, totals.draws / frames);
            if let Some(ns) = totals.cpu_ns {
                self.put(subject(), Measure::Time, ns / frames);
            }
            if let Some(ns) = totals.gpu_ns {
                self.put(subject(), Measure::GpuTime, ns / frames);
            }
        }
    }

    fn put_functions(&mut self, survey: &Survey, frames: f64) {
        for function in &survey.functions {
            let subject = || Subject::Function(function.name.clone());
            self.put(subject(), Measure::Calls, function.count as f64 / frames);
            if let Some(ns) = function.total_ns {
                self.put(subject(), Measure::Time, ns as f64 / frames);
            }
        }
        let Some(profile) = &survey.samples else { return };
        for hot in profile.functions.iter().take(MOST_SAMPLED) {
            let name = hot.function.as_ref().unwrap_or(&hot.library);
            self.put(Subject::Sampled(name.clone()), Measure::CpuTime, hot.cpu_ns as f64 / frames);
        }
    }

    fn put_elements(&mut self, survey: &Survey) {
        let Some(pipeline) = &survey.pipeline else { return };
        self.put_total(Subject::Pipeline, Measure::CpuTime, pipeline.cpu.elements_ns as f64);
        for element in pipeline.elements.iter().filter(|element| !element.is_bin) {
            let subject = || Subject::Element(pipeline.title(element).into());
            let buffers = element.buffers_in.max(element.buffers_out);
            self.put_total(subject(), Measure::CpuTime, element.cpu_ns as f64);
            self.put_total(subject(), Measure::Buffers, buffers as f64);
            self.put(subject(), Measure::CausedDrops, element.caused_drops as f64);
        }
        self.put(Subject::Pipeline, Measure::Dropped, pipeline.dropped as f64);
        self.put(Subject::Pipeline, Measure::Late, pipeline.late as f64);
        if let Some(longest) = pipeline.latencies.first().filter(|_| pipeline.is_live()) {
            self.put(Subject::Pipeline, Measure::Latency, longest.median_ns as f64);
            for part in &longest.parts {
                let name = pipeline.title(&pipeline.elements[part.element]);
                self.put(Subject::Element(name.into()), Measure::Latency, part.mean_ns as f64);
            }
        }
    }

    fn put_counters(&mut self, facts: &Facts, survey: &Survey) {
        for total in Counters::of(facts).into_iter().flat_map(|counters| counters.totals) {
            let Some(value) = total.value.and_then(|value| value.as_f64()) else { continue };
            let subject = Subject::Counted(total.metric.name.clone());
            let measure = Measure::Counter { name: "value".into(), unit: total.metric.unit.clone() };
            if total.metric.sums {
                self.put_total(subject, measure, value);
            } else {
                self.put(subject, measure, value);
            }
        }
        let Some(measured) = &survey.measured else { return };
        for range in &measured.ranges {
            for metric in &measured.metrics {
                if let Some(&value) = range.values.get(&metric.name) {
                    let measure = Measure::Counter { name: metric.name.clone(), unit: metric.unit.clone() };
                    self.put(Subject::Counted(range.path.clone()), measure, value);
                }
            }
        }
    }
}

/// A run that was stopped on purpose, as by Ctrl-C or `timeout`, has not failed.
fn failure(facts: &Facts) -> Option<String> {
    /// SIGHUP, SIGINT and SIGTERM.
    const STOP_SIGNALS: [i32; 3] = [1, 2, 15];
    const TIMEOUT_STATUS: i32 = 124;
    /// A shell exits with this plus the number of the signal that ended its child.
    const SIGNAL_BASE: i32 = 128;
    if let Some(signal) = crate::findings::crash(facts) {
        return Some(format!("died of {signal}"));
    }
    match facts.exits.values().find(|exit| exit.launched)?.status? {
        Status::Code(0 | TIMEOUT_STATUS) => None,
        Status::Code(code) if STOP_SIGNALS.iter().any(|signal| SIGNAL_BASE + signal == code) => None,
        Status::Code(code) => Some(format!("exited with status {code}")),
        Status::Signal(signal) if STOP_SIGNALS.contains(&signal) => None,
        Status::Signal(signal) => Some(format!("died of {}", crate::findings::signal_name(signal))),
    }
}
