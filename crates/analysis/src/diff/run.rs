//! The figures of one run that can be compared with another's. Start-up is in none of them.

use crate::cause::{Cause, Times};
use crate::frames::{Distribution, Frame};
use crate::gpu::counters::Counters;
use crate::scope::Scope;
use crate::survey::{Observer, Survey};
use framelight_capture::{Capture, Facts, Range, RangeKind, Status};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

const MOST_PATHS: usize = 10_000;
const MOST_SAMPLED: usize = 50;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Group {
    Frames,
    /// For a program with no frames.
    Run,
    SlowFrames,
    Causes,
    Ranges,
    Functions,
    Samples,
    Elements,
    Counters,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Key {
    pub group: Group,
    pub name: String,
    pub measure: String,
    pub unit: String,
}

pub const MEDIAN: &str = "median";
/// The fastest frames are those that other programs left alone, the driver's own threads included.
pub const P10: &str = "p10";
pub const P2: &str = "p2";
pub const FASTEST_TIME: &str = "time in the fastest tenth";
pub const P99: &str = "p99";
pub const SLOW: &str = "slow frames";
pub const TIME: &str = "time";
/// A frame's time, less its waits for a processor and for framelight. Other programs disturb that far less.
pub const OWN_TIME: &str = "own time";
pub const CPU_TIME: &str = "CPU time";
pub const GPU_TIME: &str = "GPU time";
pub const DRAWS: &str = "draws";
pub const CALLS: &str = "calls";
pub const IN_A_THOUSAND: &str = "per 1,000 frames";
pub const PIPELINE: &str = "pipeline";

#[derive(Clone, Default)]
pub struct Run {
    /// Times and counts are those of a frame or, with no frames, of the whole run.
    pub figures: BTreeMap<Key, f64>,
    pub frames: u64,
    pub renderers: BTreeSet<String>,
    pub apis: BTreeSet<String>,
    pub crash: Option<String>,
    /// How it failed, by a crash or otherwise, as in "exited with status 1".
    pub failure: Option<String>,
    /// It is damaged, or only a window.
    pub is_partial: bool,
    /// The flags of `record` that make a program slower.
    pub burden: [bool; 3],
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

fn is_others_doing(cause: Cause) -> bool {
    matches!(cause, Cause::Preempted | Cause::Profiler)
}

/// A start-up frame has none.
fn own_ns(frame: &Frame) -> Option<u64> {
    Some(
        frame
            .duration_ns
            .filter(|_| !frame.startup)?
            .saturating_sub(frame.time[Cause::Preempted].saturating_add(frame.time[Cause::Profiler])),
    )
}

#[derive(Default)]
struct Frames {
    span_ns: Option<std::ops::Range<u64>>,
    own: Distribution,
    time: Times,
    calls: u64,
    draws: u64,
    /// Those that are slow even without their waits for others.
    slow: BTreeMap<Cause, u64>,
}

impl Observer<()> for Frames {
    fn frame(&mut self, frame: &Frame) {
        let Some((ns, own_ns)) = frame.duration_ns.zip(own_ns(frame)) else { return };
        let span = self.span_ns.get_or_insert(frame.start_ns..0);
        span.end = span.end.max(frame.start_ns + ns);
        self.own.add(own_ns);
        self.time += frame.time;
        (self.calls, self.draws) = (self.calls + frame.calls, self.draws.saturating_add(frame.draws));
        if let Some(slow) = frame.slow.as_ref().filter(|slow| {
            !is_others_doing(slow.cause) && own_ns >= crate::frames::slow_threshold_ns(slow.typical_ns)
        }) {
            *self.slow.entry(slow.cause).or_default() += 1;
        }
    }
}

/// What is gathered once the end of start-up and the tenth percentile are known.
#[derive(Default)]
struct Parts {
    /// By path: draws, and time on the CPU and on the GPU.
    ranges: BTreeMap<String, [Option<f64>; 3]>,
    p10_ns: u64,
    fastest: (u64, Times),
}

impl Observer<()> for Parts {
    fn frame(&mut self, frame: &Frame) {
        // A percentile is known to a thousandth.
        if !frame.startup && frame.duration_ns.is_some_and(|ns| ns - ns / 1000 <= self.p10_ns) {
            self.fastest.0 += 1;
            self.fastest.1 += frame.time;
        }
    }

    fn range(&mut self, _: u32, range: &Range) {
        if range.kind != RangeKind::Frame
            && (self.ranges.len() < MOST_PATHS || self.ranges.contains_key(&range.path))
        {
            let more = [Some(range.draws), range.duration_ns, range.gpu.ok().map(|gpu| gpu.duration_ns)];
            for (sum, more) in self.ranges.entry(range.path.clone()).or_default().iter_mut().zip(more) {
                more.inspect(|&more| *sum.get_or_insert(0.0) += more as f64);
            }
        }
    }
}

impl Run {
    pub fn of(capture: &Capture, pid: Option<u32>) -> Self {
        let (mut frames, facts) = (Frames::default(), capture.facts());
        let whole = Survey::observed(capture, &Scope::of(pid), |_| (), &mut frames);
        let p10_ns = whole.frames.distribution.percentile(10).unwrap_or(0);
        let mut parts = Parts { p10_ns, ..Parts::default() };
        let settled = Survey::observed(
            capture,
            &Scope { span_ns: frames.span_ns.clone().unwrap_or(0..u64::MAX), ..Scope::of(pid) },
            |_| (),
            &mut parts,
        );
        let (count, mut figures) = (frames.own.count, BTreeMap::new());
        let each = |total: f64| Some(total / count.max(1) as f64);
        let mut put = |group, name: &str, measure: &str, unit: &str, value: Option<f64>| {
            figures.extend(value.map(|value| {
                (Key { group, name: name.into(), measure: measure.into(), unit: unit.into() }, value)
            }));
        };
        if count > 0 {
            let (times, (timed, gpu_ns)) = (&whole.frames.distribution, whole.frames.ordinary_gpu);
            for (name, percent) in [(MEDIAN, 50), (P99, 99)] {
                put(Group::Frames, name, TIME, "ns", times.percentile(percent).map(|ns| ns as f64));
                put(Group::Frames, name, OWN_TIME, "ns", frames.own.percentile(percent).map(|ns| ns as f64));
            }
            put(Group::Frames, P2, TIME, "ns", times.percentile(2).map(|ns| ns as f64));
            put(Group::Frames, P10, OWN_TIME, "ns", frames.own.percentile(10).map(|ns| ns as f64));
            for (cause, ns) in parts.fastest.1.ranked() {
                put(
                    Group::Causes,
                    cause.name(),
                    FASTEST_TIME,
                    "ns",
                    Some(ns as f64 / parts.fastest.0 as f64),
                );
            }
            put(Group::Frames, "mean", TIME, "ns", each(times.total_ns as f64));
            put(
                Group::Frames,
                "mean",
                GPU_TIME,
                "ns",
                (timed * 2 > count).then(|| gpu_ns as f64 / timed as f64),
            );
            put(Group::Frames, "mean", CALLS, "", each(frames.calls as f64));
            put(Group::Frames, "mean", DRAWS, "", each(frames.draws as f64));
            put(
                Group::Frames,
                SLOW,
                IN_A_THOUSAND,
                "",
                each(1000.0 * frames.slow.values().sum::<u64>() as f64),
            );
            frames.slow.iter().for_each(|(cause, &slow)| {
                put(Group::SlowFrames, cause.name(), IN_A_THOUSAND, "", each(1000.0 * slow as f64))
            });
            frames
                .time
                .ranked()
                .into_iter()
                .for_each(|(cause, ns)| put(Group::Causes, cause.name(), TIME, "ns", each(ns as f64)));
        } else {
            put(
                Group::Run,
                "whole run",
                TIME,
                "ns",
                capture.is_timed().then(|| capture.duration_ns().saturating_sub(capture.start_ns()) as f64),
            );
        }
        for (path, sums) in &parts.ranges {
            for ((measure, unit), sum) in [(DRAWS, ""), (TIME, "ns"), (GPU_TIME, "ns")].into_iter().zip(sums)
            {
                put(Group::Ranges, path, measure, unit, sum.and_then(each));
            }
        }
        for function in &settled.functions {
            put(Group::Functions, &function.name, CALLS, "", each(function.count as f64));
            put(
                Group::Functions,
                &function.name,
                TIME,
                "ns",
                function.total_ns.and_then(|ns| each(ns as f64)),
            );
        }
        for hot in settled.samples.iter().flat_map(|profile| &profile.functions).take(MOST_SAMPLED) {
            put(
                Group::Samples,
                hot.function.as_ref().unwrap_or(&hot.library),
                CPU_TIME,
                "ns",
                each(hot.cpu_ns as f64),
            );
        }
        if let Some(pipeline) = &settled.pipeline {
            put(Group::Run, PIPELINE, CPU_TIME, "ns", each(pipeline.cpu.elements_ns as f64));
            for element in pipeline.elements.iter().filter(|element| !element.is_bin) {
                put(Group::Elements, pipeline.title(element), CPU_TIME, "ns", each(element.cpu_ns as f64));
                put(
                    Group::Elements,
                    pipeline.title(element),
                    "buffers",
                    "",
                    each(element.buffers_in.max(element.buffers_out) as f64),
                );
            }
        }
        for total in Counters::of(facts).into_iter().flat_map(|counters| counters.totals) {
            let value = total.value.and_then(|value| value.as_f64());
            put(
                Group::Counters,
                &total.metric.name,
                "value",
                &total.metric.unit,
                if total.metric.sums { value.and_then(each) } else { value },
            );
        }
        for (range, metric) in settled.measured.iter().flat_map(|measured| {
            measured
                .ranges
                .iter()
                .flat_map(|range| measured.metrics.iter().map(move |metric| (range, metric)))
        }) {
            put(
                Group::Counters,
                &range.path,
                &metric.name,
                &metric.unit,
                range.values.get(&metric.name).copied(),
            );
        }
        let renderers = facts
            .contexts
            .iter()
            .map(|context| context.renderer.clone())
            .filter(|name| !name.is_empty())
            .collect();
        Self {
            figures,
            frames: count,
            apis: whole
                .functions
                .iter()
                .map(|function| function.api.to_string())
                .chain(whole.pipeline.iter().map(|_| "gstreamer".into()))
                .collect(),
            crash: crate::findings::crash(facts),
            failure: failure(facts),
            is_partial: capture.start_ns() > 0 || !capture.damage().is_empty(),
            renderers,
            burden: [facts.recording.replayable, facts.recording.checked, whole.samples.is_some()],
        }
    }

    /// What a run does not have is 0 if it would have been seen, and otherwise not known.
    pub(super) fn figure(&self, key: &Key) -> Option<f64> {
        let is_seen = |(other, _): (&Key, _)| (other.group, &other.measure) == (key.group, &key.measure);
        let would_be_seen = || match key.group {
            Group::Frames | Group::Run | Group::Counters => false,
            Group::SlowFrames | Group::Causes => self.frames > 0,
            _ => self.figures.iter().any(is_seen) || key.unit.is_empty(),
        };
        self.figures.get(key).copied().or_else(|| would_be_seen().then_some(0.0))
    }
}
