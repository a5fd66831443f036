//! Joins the passes of a profile by range, and says what is left to measure.
//!
//! A GPU can collect only so many counters at once, so the workload is run several times. Each run is a
//! *pass*, with a capture of its own. The first pass gives the ranges and tells which counters the driver
//! offers. [`Profile::next_pass`] then asks for those that are still missing, until none is.
//!
//! Queries cannot nest, so a pass cuts the work at the edges of ranges and adds the pieces up. That is wrong
//! for a counter such as a percentage. Such a counter gets one more pass for each *level* of nesting, in
//! which the ranges of that level are measured whole.
//!
//! A later pass is of use only where it did the same work as the first. Ranges are matched by frame, kind,
//! path and order. If a frame's ranges or the sizes of its draws differ, that frame's readings from the later
//! pass are left out, and the user is told.
//!
//! Unlike the rest of this crate, this module holds every range in memory.

mod limiters;
mod pass;
mod software;

use crate::units::counted;
use framelight_capture::{
    Capture, Counts, Difference, EventKind, Fact, Limiter, Measurement, Metric, Passes, Range, RangeKind,
    Reading, ThreadId, ThreadWriter, Writer,
};
use framelight_formulas::derived::{self, Derived};
use framelight_formulas::experiments::Trial;
use framelight_gpu_queries::{EVERYTHING, Gap, Grouping, cupti, portable};
use pass::{Mismatch, Pass, Run};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

const FIRST_FRAME: &str = "the first frame also loads and compiles";
const NOT_OFFERED: &str = "no source here has it; `framelight counters list` names those that there are";

/// The counters that these metrics need.
pub fn counters_for(metrics: &[String]) -> Vec<String> {
    let mut counters = metrics.to_vec();
    for derived in derived::all() {
        if metrics.iter().any(|name| name == derived.name) {
            counters.extend(derived.formula.variables().map(|&name| name.to_owned()));
        }
    }
    counters
}

pub fn usual_metrics() -> Vec<String> {
    portable::ALL.into_iter().chain([cupti::COMPUTE, cupti::MEMORY]).map(Into::into).collect()
}

/// The level whose pass measures a range in one piece.
fn level_of(range: &Range) -> Option<u32> {
    match range.kind {
        RangeKind::Frame | RangeKind::Submit => Some(0),
        RangeKind::Label => Some(range.depth + 1),
        _ => None,
    }
}

/// The counters that a pass at this level has collected, in the form of [`Profile::done`].
fn collected_by(pass: &Pass, level: Option<u32>) -> Vec<(Option<u32>, String)> {
    let names = pass.counter_names().into_iter().filter(|&name| name != portable::DISPATCHES);
    names.map(|name| (level, name.clone())).collect()
}

/// A metric's value for a run. A derived metric is worked out from its counters, which `read` gives.
fn evaluate(
    name: &str,
    derived: &[Derived],
    read: impl Fn(&str) -> Result<f64, String>,
) -> Result<f64, String> {
    let Some(Derived { formula, .. }) = derived.iter().find(|derived| derived.name == name) else {
        return read(name);
    };
    for counter in formula.variables() {
        read(counter)?;
    }
    formula.evaluate(|counter| read(counter).ok()).ok_or("it would divide by zero".into())
}

pub struct Profile {
    /// The first pass, into whose runs the readings of later passes are merged.
    first: Pass,
    metrics: BTreeMap<String, Metric>,
    /// The counters that each level's passes have collected, or have failed to.
    done: BTreeSet<(Option<u32>, String)>,
    passes: Passes,
    /// Why counters could not be had, as the passes reported it.
    refusals: BTreeSet<String>,
    /// What the experiments found, by the id of the range.
    limiters: FxHashMap<u64, Limiter>,
    has_graphics: bool,
}

impl Profile {
    pub fn new(capture: &Capture, grouping: Grouping) -> Self {
        let mut profile = Self {
            first: Pass::read(capture),
            metrics: BTreeMap::new(),
            done: BTreeSet::new(),
            passes: Passes { by_draws: grouping == Grouping::Draws, ..Passes::default() },
            refusals: BTreeSet::new(),
            limiters: FxHashMap::default(),
            has_graphics: !capture.facts().contexts.is_empty(),
        };
        let collected = collected_by(&profile.first, None);
        profile.done.extend(collected);
        profile.count_pass(capture);
        profile
    }

    pub fn passes(&self) -> u64 {
        self.passes.count
    }

    /// Counts a pass, and takes in which metrics it offered and why it lacked others.
    fn count_pass(&mut self, capture: &Capture) {
        let facts = capture.facts();
        self.passes.count += 1;
        self.refusals.extend(facts.no_counters.iter().cloned());
        self.metrics.extend(facts.metrics.values().map(|metric| (metric.name.clone(), metric.clone())));
    }

    /// The level and the counters of the next pass, if there is need of one.
    pub fn next_pass(&self) -> Option<(Option<u32>, Vec<String>)> {
        let mut wanted: BTreeSet<_> = self.metrics.keys().map(|name| (None, name.clone())).collect();
        for run in &self.first.runs {
            let Some(level) = level_of(&run.range) else { continue };
            for Reading { name, value } in &run.readings {
                let was_split = value.as_ref().is_err_and(|reason| reason == Gap::Split.reason());
                if was_split && !cupti::is_its_name(name) {
                    wanted.insert((Some(level), name.clone()));
                }
            }
        }
        let missing: Vec<_> = wanted.difference(&self.done).collect();
        let &&(level, _) = missing.first()?;
        let at_level = missing.iter().filter(|(other, _)| *other == level);
        Some((level, at_level.map(|(_, name)| name.clone()).collect()))
    }

    /// Takes the pass that [`Profile::next_pass`] asked for.
    pub fn add(&mut self, capture: &Capture, level: Option<u32>, asked: &[String]) {
        let pass = Pass::read(capture);
        self.count_pass(capture);
        let done_before = self.done.len();
        self.done.extend(collected_by(&pass, level));
        // If a pass brings nothing new, its counters are given up, or it would be asked for without end.
        if self.done.len() == done_before {
            self.done.extend(asked.iter().map(|name| (level, name.clone())));
        }
        self.merge_readings(&pass);
    }

    fn merge_readings(&mut self, pass: &Pass) {
        let number = self.passes.count;
        let mismatches = self.first.mismatches(pass);
        let by_key: FxHashMap<_, _> = pass.runs.iter().map(|run| (&run.key, run)).collect();
        let names = pass.counter_names();
        for run in &mut self.first.runs {
            if mismatches.contains_key(&run.key.frame) {
                for &name in &names {
                    let reason = format!("pass {number} did other work there");
                    run.merge(Reading { name: name.clone(), value: Err(reason) });
                }
            } else if let Some(again) = by_key.get(&run.key) {
                for reading in &again.readings {
                    run.merge(reading.clone());
                }
            }
        }

        let left_out: Vec<_> =
            self.first.runs.iter().filter(|run| mismatches.contains_key(&run.key.frame)).collect();
        let Some(Run { pid, key, .. }) = left_out.first() else { return };
        let Mismatch { path, what } = mismatches[&key.frame].clone();
        let frame = key.frame.number;
        let ranges = left_out.len() as u64;
        let message = format!(
            "Pass {number} did other work than pass 1, first in {path} of frame {frame}: {what}. Its counters \
             are left out of {}.",
            counted(ranges, "range")
        );
        self.passes.differences.push(Difference { pid: *pid, frame, path, ranges, message });
    }

    /// Finds limiters from the trials of each [`Experiment`](framelight_formulas::experiments::Experiment).
    /// `running_share` is how much of its time between calls the program was running.
    pub fn add_experiments(&mut self, trials: &[Vec<Trial>; 6], running_share: f64, shares_the_cpu: bool) {
        self.limiters = limiters::by_experiments(&mut self.first.runs, trials, running_share, shares_the_cpu);
        self.metrics.extend(limiters::experiment_metrics().map(|metric| (metric.name.clone(), metric)));
    }

    /// Those that were asked for, and then the evidence that came with them.
    fn is_available(&self, name: &str) -> bool {
        let needs_no_graphics = [portable::TIME, portable::DISPATCHES].contains(&name);
        self.metrics.contains_key(name)
            || (portable::ALL.contains(&name) && (self.has_graphics || needs_no_graphics))
    }

    /// The metrics to show: those that were asked for, and then the experiments' times.
    fn shown_names(&self, asked: Option<&[String]>) -> Vec<String> {
        let usual = || usual_metrics().into_iter().filter(|name| self.is_available(name));
        let mut names: Vec<_> = match asked {
            None => usual().collect(),
            Some(asked) if asked.iter().any(|name| name == EVERYTHING) => {
                usual().chain(self.metrics.keys().cloned()).collect()
            }
            Some(asked) => asked.to_vec(),
        };
        let experiments = limiters::experiment_metrics().map(|metric| metric.name);
        names.extend(experiments.filter(|name| self.is_available(name)));
        let mut seen = BTreeSet::new();
        names.retain(|name| seen.insert(name.clone()));
        names
    }

    /// The further metrics that the limiters rest on: the sub-units of those shown, and a kernel's waves.
    fn evidence_names(&self, shown: &[String]) -> BTreeSet<&str> {
        let parts = shown.iter().filter_map(|name| self.metrics.get(name)).flat_map(|metric| &metric.parts);
        let mut names: BTreeSet<_> =
            parts.filter(|&part| self.metrics.contains_key(part)).map(String::as_str).collect();
        if self.metrics.contains_key(cupti::COMPUTE) {
            names.insert(cupti::WAVES);
        }
        for name in shown {
            names.remove(name.as_str());
        }
        names
    }

    /// Why a run has no reading at all of a counter.
    fn why_missing(&self, name: &str) -> String {
        let about_it = self.refusals.iter().find(|refusal| refusal.contains(name));
        if let Some(refusal) = about_it.or(self.refusals.first()) {
            refusal.clone()
        } else if self.metrics.contains_key(name) || name == portable::DISPATCHES {
            "it was not collected for this range".into()
        } else {
            NOT_OFFERED.into()
        }
    }

    fn measurement(&self, run: &Run, metrics: &[Metric], derived: &[Derived]) -> Measurement {
        let read = |name: &str| run.value(name).unwrap_or_else(|| Err(self.why_missing(name)));
        let readings = metrics
            .iter()
            .map(|Metric { name, .. }| Reading { name: name.clone(), value: evaluate(name, derived, read) })
            .collect();
        let by_experiments = self.limiters.get(&run.range.id).cloned();
        Measurement {
            counts: Counts { range: run.range.id, readings },
            kind: run.range.kind,
            path: run.range.path.clone(),
            start_ns: run.range.start_ns,
            limiter: by_experiments.or_else(|| limiters::by_speed_of_light(run, metrics)),
        }
    }

    fn describe(&self, name: &str, derived: &[Derived]) -> Metric {
        match derived.iter().find(|derived| derived.name == name) {
            Some(&Derived { unit, description, category, .. }) => Metric {
                name: name.into(),
                unit: unit.into(),
                description: description.into(),
                category: category.into(),
                ..Metric::default()
            },
            None if portable::ALL.contains(&name) => {
                framelight_vocabulary::metric_of(&portable::counter(name))
            }
            None => {
                self.metrics.get(name).cloned().unwrap_or(Metric { name: name.into(), ..Metric::default() })
            }
        }
    }

    /// Writes the first pass's capture again, with every range's metrics added. If no metrics were `asked`
    /// for, it writes those of the usual ones that are available.
    pub fn write(mut self, first: &Capture, asked: Option<&[String]>, out: impl Write) -> io::Result<()> {
        software::add_vertex_work(&mut self.first.runs, first);
        let derived = derived::all();
        let shown = self.shown_names(asked);
        let names = shown.iter().map(String::as_str).chain(self.evidence_names(&shown));
        let metrics: Vec<_> = names.map(|name| self.describe(name, &derived)).collect();
        for run in &mut self.first.runs {
            limiters::fill_units(run, &metrics);
        }

        let mut writer = Writer::continuing(first, out)?;
        let mut threads = FxHashMap::default();
        for run in &self.first.runs {
            let id = ThreadId { pid: run.pid, tid: run.range.tid };
            let thread = threads.entry(id).or_insert_with(|| ThreadWriter::new(id));
            writer.event(thread, EventKind::Measurement(self.measurement(run, &metrics, &derived).into()));
        }
        for metric in metrics {
            writer.fact(Fact::Metric(metric));
        }
        for reason in self.refusals {
            writer.fact(Fact::NoCounters { reason });
        }
        writer.fact(Fact::Passes(Passes { metrics: shown, ..self.passes }));
        writer.finish()?;
        Ok(())
    }
}
