//! Averages a profile's metrics over the runs of each range, and arranges the ranges as a tree by their
//! paths.
//!
//! A range's *total* is the time of all its runs in one frame, averaged over the frames. In a profile by draws, each
//! draw also has a row: the third draw of a range is matched with the third in every other frame.

use super::{Column, submitted};
use crate::findings::{Finding, kind};
use framelight_capture::{
    ApiName, Block, CallId, Capture, EventKind, Facts, FrameNumber, Limiter, Measurement, Metric, Range,
    RangeKind,
};
use framelight_gpu_queries::portable;
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::collections::BTreeMap;

const MOST_PATHS: usize = 10_000;

/// A process and one of its frames.
type Frame = (u32, FrameNumber);

/// Each measurement of a block, with its process.
pub fn in_block(block: &Block) -> impl Iterator<Item = (u32, &Measurement)> {
    block.events.iter().filter_map(|event| match &event.kind {
        EventKind::Measurement(measurement) => {
            Some((block.threads[usize::from(event.thread)].pid, &**measurement))
        }
        _ => None,
    })
}

#[derive(Clone, Serialize, ts_rs::TS)]
pub struct MeasuredPath {
    pub path: String,
    /// The part of the path that its parent in the tree lacks.
    pub name: String,
    pub depth: usize,
    pub kind: &'static str,
    pub runs: u64,
    /// By metric: the mean over the runs that have a value.
    pub values: BTreeMap<String, f64>,
    /// For each metric that no run has a value of, the reason.
    pub unavailable: BTreeMap<String, String>,
    /// The limiter of most of the runs.
    pub limiter: Option<Limiter>,
    /// The time of all its runs in a frame, as a mean over the frames. With no frames, the time of all its runs.
    pub total_ns: Option<f64>,
    /// That total as a part of the frame's, where 1 is all of it.
    pub share: Option<f64>,
    /// Ranges that first ran earlier have lower numbers.
    pub order: u64,
    /// For a single draw, the call of its slowest run.
    pub call: Option<CallId>,
}

impl MeasuredPath {
    /// Whether it is the row of all the draws in a range, and not that of a single one.
    pub fn sums_draws(&self) -> bool {
        self.kind == RangeKind::Draw.name() && self.name == self.kind
    }
}

#[derive(Clone, Serialize, ts_rs::TS)]
pub struct Measured {
    pub passes: u64,
    /// The metrics that were asked for.
    pub metrics: Vec<Metric>,
    /// The metrics of the sub-units that came with them.
    pub parts: Vec<Metric>,
    /// Each range comes before those inside it.
    pub ranges: Vec<MeasuredPath>,
    /// How many frames the totals are a mean of.
    pub frames: u64,
    #[serde(skip)]
    pub(super) sorted_by: Column,
}

#[derive(Default)]
struct MetricSum {
    sum: f64,
    count: u64,
    /// Why the first run that has no value has none.
    reason: Option<String>,
}

/// One run of a draw.
#[derive(Clone, Copy)]
struct DrawRun {
    ns: Option<f64>,
    frame: Frame,
    /// How many of the frame's draws came before it.
    place: usize,
    first_call: CallId,
}

struct Totals {
    kind: RangeKind,
    /// The id of the path's first run.
    first_range: u64,
    runs: u64,
    sums: BTreeMap<String, MetricSum>,
    /// For each limiter, how many runs had it, and the evidence of the first.
    limiters: BTreeMap<String, (u64, String)>,
    /// The time of its runs in each frame.
    ns_by_frame: BTreeMap<Frame, f64>,
    /// Only for a single draw.
    slowest: Option<DrawRun>,
}

fn time_of(measurement: &Measurement) -> Option<f64> {
    let time = measurement.counts.readings.iter().find(|reading| reading.name == portable::TIME)?;
    time.value.as_ref().ok().copied()
}

impl Totals {
    fn new(first: &Measurement) -> Self {
        Self {
            kind: first.kind,
            first_range: first.counts.range,
            runs: 0,
            sums: BTreeMap::new(),
            limiters: BTreeMap::new(),
            ns_by_frame: BTreeMap::new(),
            slowest: None,
        }
    }

    fn add(&mut self, measurement: &Measurement, frame: Frame) {
        self.runs += 1;
        for reading in &measurement.counts.readings {
            let metric = self.sums.entry(reading.name.clone()).or_default();
            match &reading.value {
                Ok(value) => {
                    metric.sum += value;
                    metric.count += 1;
                }
                Err(reason) if metric.reason.is_none() => metric.reason = Some(reason.clone()),
                Err(_) => {}
            }
        }
        if let Some(Limiter { name, evidence }) = &measurement.limiter {
            let (count, _) = self.limiters.entry(name.clone()).or_insert_with(|| (0, evidence.clone()));
            *count += 1;
        }
        if let Some(ns) = time_of(measurement) {
            *self.ns_by_frame.entry(frame).or_default() += ns;
        }
    }

    /// Its time in those `frames`, or with no frames all of its time. `None` if it has none there.
    fn time_in(&self, frames: &BTreeMap<Frame, f64>) -> Option<f64> {
        let counted =
            self.ns_by_frame.iter().filter(|(frame, _)| frames.is_empty() || frames.contains_key(frame));
        counted.map(|(_, &ns)| ns).reduce(|sum, ns| sum + ns)
    }

    /// `frames` has the time of each frame that has one.
    fn row(&self, path: &str, name: &str, depth: usize, frames: &BTreeMap<Frame, f64>) -> MeasuredPath {
        let own_ns = self.time_in(frames);
        let all_ns: f64 = frames.values().sum();
        let mut values = BTreeMap::new();
        let mut unavailable = BTreeMap::new();
        for (metric, MetricSum { sum, count, reason }) in &self.sums {
            if *count > 0 {
                values.insert(metric.clone(), sum / *count as f64);
            } else if let Some(reason) = reason {
                unavailable.insert(metric.clone(), reason.clone());
            }
        }
        let commonest = self.limiters.iter().max_by_key(|(_, (count, _))| count);
        MeasuredPath {
            path: path.into(),
            name: name.into(),
            depth,
            kind: self.kind.name(),
            runs: self.runs,
            values,
            unavailable,
            limiter: commonest
                .map(|(name, (_, evidence))| Limiter { name: name.clone(), evidence: evidence.clone() }),
            total_ns: own_ns.map(|ns| ns / frames.len().max(1) as f64),
            share: own_ns.filter(|_| all_ns > 0.0).map(|ns| ns / all_ns),
            order: self.first_range,
            call: None,
        }
    }
}

pub struct MeasuredFold<'a> {
    capture: &'a Capture,
    /// The frame and the first call of each range whose measurement is yet to come, by its id.
    awaited: FxHashMap<u64, (FrameNumber, CallId)>,
    by_path: BTreeMap<String, Totals>,
    frames_ns: BTreeMap<Frame, f64>,
    /// Only by draws: how many each frame has had so far, in all and with each path.
    draws: FxHashMap<Frame, usize>,
    draws_by_path: FxHashMap<(Frame, String), u64>,
    /// The rows of single draws. They are kept apart, so that they cannot crowd out the other paths.
    single_draws: BTreeMap<String, Totals>,
}

impl<'a> MeasuredFold<'a> {
    pub fn new(capture: &'a Capture) -> Self {
        Self {
            capture,
            awaited: FxHashMap::default(),
            by_path: BTreeMap::new(),
            frames_ns: BTreeMap::new(),
            draws: FxHashMap::default(),
            draws_by_path: FxHashMap::default(),
            single_draws: BTreeMap::new(),
        }
    }

    /// A range comes before its measurement.
    pub fn add_range(&mut self, range: &Range) {
        if self.capture.facts().passes.is_some() {
            self.awaited.insert(range.id, (range.frame, range.first_call));
        }
    }

    pub fn add(&mut self, pid: u32, measurement: &Measurement) {
        let Measurement { counts, kind, path, .. } = measurement;
        let (number, first_call) = self.awaited.remove(&counts.range).unwrap_or_default();
        let frame = (pid, number);
        if *kind == RangeKind::Frame
            && let Some(ns) = time_of(measurement)
        {
            *self.frames_ns.entry(frame).or_default() += ns;
        }
        if *kind == RangeKind::Draw
            && self.capture.facts().passes.as_ref().is_some_and(|passes| passes.by_draws)
        {
            self.add_single_draw(measurement, frame, first_call);
        }
        if self.by_path.len() < MOST_PATHS || self.by_path.contains_key(path) {
            self.by_path
                .entry(path.clone())
                .or_insert_with(|| Totals::new(measurement))
                .add(measurement, frame);
        }
    }

    fn add_single_draw(&mut self, measurement: &Measurement, frame: Frame, first_call: CallId) {
        let in_frame = self.draws.entry(frame).or_default();
        let run = DrawRun { ns: time_of(measurement), frame, place: *in_frame, first_call };
        *in_frame += 1;
        let in_range = self.draws_by_path.entry((frame, measurement.path.clone())).or_default();
        *in_range += 1;
        let path = format!("{}/draw {in_range}", measurement.path);
        if self.single_draws.len() >= MOST_PATHS && !self.single_draws.contains_key(&path) {
            return;
        }
        let totals = self.single_draws.entry(path).or_insert_with(|| Totals::new(measurement));
        totals.add(measurement, frame);
        if totals.slowest.is_none_or(|slowest| run.ns > slowest.ns) {
            totals.slowest = Some(run);
        }
    }

    /// `submitted` has the calls of each frame's Vulkan draws. They are trusted only if there is one for each range.
    fn call_of(&self, run: DrawRun, submitted: &FxHashMap<Frame, Vec<CallId>>) -> Option<CallId> {
        match submitted.get(&run.frame) {
            Some(calls) if self.draws.get(&run.frame) == Some(&calls.len()) => Some(calls[run.place]),
            Some(_) => None,
            None => Some(run.first_call),
        }
    }

    /// The paths in depth-first order, with siblings in the order in which they first ran.
    fn tree(&self) -> Vec<MeasuredPath> {
        let mut submitted = FxHashMap::default();
        if !self.single_draws.is_empty() && self.capture.names().uses(ApiName::Vulkan) {
            submitted = submitted::draws_by_frame(self.capture);
        }
        let mut rows = Vec::new();
        for (path, totals) in self.by_path.iter().chain(&self.single_draws) {
            // The sort key is the first run of each ancestor, and then the path's own.
            let mut order = Vec::new();
            let mut name = path.as_str();
            for (slash, _) in path.match_indices('/') {
                if let Some(ancestor) = self.by_path.get(&path[..slash]) {
                    order.push(ancestor.first_range);
                    name = &path[slash + 1..];
                }
            }
            let mut row = totals.row(path, name, order.len(), &self.frames_ns);
            row.call = totals.slowest.and_then(|run| self.call_of(run, &submitted));
            order.push(totals.first_range);
            rows.push((order, row));
        }
        rows.sort_by(|(a, _), (b, _)| a.cmp(b));
        rows.into_iter().map(|(_, row)| row).collect()
    }

    /// `None` if the capture is not a profile.
    pub fn finish(self) -> Option<Measured> {
        let facts = self.capture.facts();
        let passes = facts.passes.as_ref()?;
        let look_up = |name: &String| facts.metrics.get(name).cloned();
        let metrics: Vec<_> = passes.metrics.iter().filter_map(look_up).collect();
        let parts = metrics.iter().flat_map(|metric| &metric.parts).filter_map(look_up).collect();
        let frames = self.frames_ns.len() as u64;
        let mut measured = Measured {
            passes: passes.count,
            metrics,
            parts,
            ranges: self.tree(),
            frames,
            sorted_by: Column::Order,
        };
        measured.sort(&Column::Total);
        Some(measured)
    }
}

pub(crate) fn findings(facts: &Facts) -> Vec<Finding> {
    let mut findings = Vec::new();
    for difference in facts.passes.iter().flat_map(|passes| &passes.differences) {
        let advice = "Make the program do the same in each run, ask for fewer metrics, or profile a capture \
                      from `record --replayable`.";
        findings.push(Finding {
            pid: Some(difference.pid),
            frame: Some(difference.frame),
            count: difference.ranges,
            ..Finding::warning(kind::PASSES_DIFFER, &difference.path, &difference.message, advice)
        });
    }
    for reason in &facts.no_counters {
        // A reason is an error message, in which the remedy follows the cause.
        let (message, advice) = reason
            .rsplit_once("; ")
            .or(reason.split_once(": "))
            .unwrap_or((reason, "see `framelight doctor`"));
        findings.push(Finding::warning(kind::NO_COUNTERS, "counters", sentence(message), sentence(advice)));
    }
    findings
}

/// Adds a full stop, and a capital unless the text begins with a name such as `libcupti.so`.
fn sentence(text: &str) -> String {
    let mut sentence = format!("{text}.");
    let first_word = text.split(' ').next().unwrap_or_default();
    if first_word.bytes().all(|letter| letter.is_ascii_lowercase()) {
        sentence[..1].make_ascii_uppercase();
    }
    sentence
}
