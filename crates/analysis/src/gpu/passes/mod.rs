//! Joins the passes of a profile by range, and says what is left to measure. Unlike the rest of this crate,
//! it holds every range in memory.

mod limiters;
mod pass;

use crate::units::counted;
use framelight_capture::{
    Capture, Counts, Difference, EventKind, Fact, Limiter, Measurement, Metric, Passes, Range, RangeKind,
    Reading, ThreadId, ThreadWriter, Writer,
};
use framelight_formulas::derived::{self, Derived};
use framelight_formulas::experiments::Trial;
use framelight_gpu_queries::{EVERYTHING, Gap, cupti, portable};
use pass::{Pass, Run};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

const NOT_OFFERED: &str = "no source here has it; `framelight counters list` names those that there are";

/// The counters that these metrics need.
pub fn counters_for(metrics: &[String]) -> Vec<String> {
    let derived =
        derived::all().into_iter().filter(|derived| metrics.iter().any(|name| name == derived.name));
    let parts = derived
        .flat_map(|derived| derived.formula.variables().map(|&name| name.to_owned()).collect::<Vec<_>>());
    metrics.iter().cloned().chain(parts).collect()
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

fn value(run: &Run, name: &str) -> Option<Result<f64, String>> {
    let read = run.readings.iter().find(|reading| reading.name == name).map(|reading| reading.value.clone());
    match name {
        portable::DRAWS => Some(Ok(run.range.draws as f64)),
        portable::TIME
            if !matches!(read, Some(Ok(_)))
                || run.range.gpu == Err(framelight_capture::Unavailable::NoWork) =>
        {
            Some(run.range.gpu.map(|gpu| gpu.busy_ns as f64).map_err(|reason| reason.reason().into()))
        }
        _ => read,
    }
}

pub struct Profile {
    first: Pass,
    metrics: BTreeMap<String, Metric>,
    /// The counters that each level's passes have collected, or have failed to.
    done: BTreeSet<(Option<u32>, String)>,
    passes: Passes,
    refusals: BTreeSet<String>,
    limiters: FxHashMap<u64, Limiter>,
    has_graphics: bool,
}

impl Profile {
    pub fn new(capture: &Capture) -> Self {
        let (first, (metrics, done, passes, refusals, limiters)) = (Pass::read(capture), Default::default());
        let mut profile = Self {
            first: Pass::default(),
            metrics,
            done,
            passes,
            refusals,
            limiters,
            has_graphics: !capture.facts().contexts.is_empty(),
        };
        profile.note(capture, &first, None);
        Self { first, ..profile }
    }

    pub fn passes(&self) -> u64 {
        self.passes.count
    }

    /// Returns whether the pass collected anything new.
    fn note(&mut self, capture: &Capture, pass: &Pass, level: Option<u32>) -> bool {
        let (before, taken) = (
            self.done.len(),
            pass.runs
                .iter()
                .flat_map(|run| &run.readings)
                .map(|reading| &reading.name)
                .collect::<BTreeSet<_>>(),
        );
        self.passes.count += 1;
        self.refusals.extend(capture.facts().no_counters.iter().cloned());
        self.metrics.extend(pass.offered.iter().map(|metric| (metric.name.clone(), metric.clone())));
        self.done.extend(
            taken.into_iter().filter(|&name| name != portable::DISPATCHES).map(|name| (level, name.clone())),
        );
        self.done.len() > before
    }

    /// The level and the counters of the next pass, if there is need of one.
    pub fn next_pass(&self) -> Option<(Option<u32>, Vec<String>)> {
        let mut wanted: BTreeSet<_> = self.metrics.keys().map(|name| (None, name.clone())).collect();
        for run in &self.first.runs {
            let split = run.readings.iter().filter(|reading| {
                reading.value.as_ref().is_err_and(|reason| reason == Gap::Split.reason())
                    && !cupti::is_its_name(&reading.name)
            });
            wanted.extend(
                split.filter_map(|reading| Some((Some(level_of(&run.range)?), reading.name.clone()))),
            );
        }
        let level = wanted.difference(&self.done).next()?.0;
        Some((
            level,
            wanted
                .difference(&self.done)
                .filter(|(own, _)| *own == level)
                .map(|(_, name)| name.clone())
                .collect(),
        ))
    }

    /// Takes the pass that [`Profile::next_pass`] asked for.
    pub fn add(&mut self, capture: &Capture, level: Option<u32>, asked: &[String]) {
        let pass = Pass::read(capture);
        if !self.note(capture, &pass, level) {
            self.done.extend(asked.iter().map(|name| (level, name.clone())));
        }
        let (differences, number) = (self.first.differences(&pass), self.passes.count);
        let (by_key, reason): (FxHashMap<_, _>, _) = (
            pass.runs.iter().map(|run| (&run.key, run)).collect(),
            format!("pass {number} did other work there"),
        );
        let names: BTreeSet<_> =
            pass.runs.iter().flat_map(|run| &run.readings).map(|reading| &reading.name).collect();
        for run in &mut self.first.runs {
            let readings = match by_key.get(&run.key) {
                _ if differences.contains_key(&run.key.0) => names
                    .iter()
                    .map(|&name| Reading { name: name.clone(), value: Err(reason.clone()) })
                    .collect(),
                found => found.map(|again| again.readings.clone()).unwrap_or_default(),
            };
            for reading in readings {
                match run.readings.iter_mut().find(|known| known.name == reading.name) {
                    Some(known) if known.value.is_err() && reading.value.is_ok() => *known = reading,
                    Some(_) => {}
                    None => run.readings.push(reading),
                }
            }
        }
        let mut lacking = self.first.runs.iter().filter(|run| differences.contains_key(&run.key.0));
        if let Some(Run { pid, key: (stretch @ (_, frame), ..), .. }) = lacking.next() {
            let ((path, what), ranges) = (differences[stretch].clone(), lacking.count() as u64 + 1);
            let message = format!(
                "Pass {number} did other work than pass 1, first in {path} of frame {frame}: {what}. Its counters are left out of {}.",
                counted(ranges, "range")
            );
            self.passes.differences.push(Difference { pid: *pid, frame: *frame, path, ranges, message });
        }
    }

    /// `trials` are by experiment. `running_share` is how much of its time between calls the program ran.
    pub fn add_experiments(&mut self, trials: &[Vec<Trial>; 6], running_share: f64, shares_the_cpu: bool) {
        self.limiters = limiters::by_experiments(&mut self.first.runs, trials, running_share, shares_the_cpu);
        self.metrics.extend(limiters::experiment_metrics().map(|metric| (metric.name.clone(), metric)));
    }

    /// Those that were asked for, and then the evidence that came with them.
    fn names(&self, asked: Option<&[String]>) -> Vec<String> {
        let is_there = |name: &String| {
            self.metrics.contains_key(name)
                || portable::ALL.contains(&&**name)
                    && (self.has_graphics || [portable::TIME, portable::DISPATCHES].contains(&&**name))
        };
        let mut names =
            asked.map_or_else(|| usual_metrics().into_iter().filter(is_there).collect(), <[_]>::to_vec);
        if names.iter().any(|name| name == EVERYTHING) {
            names =
                usual_metrics().into_iter().filter(is_there).chain(self.metrics.keys().cloned()).collect();
        }
        let mut seen = BTreeSet::new();
        names
            .into_iter()
            .chain(limiters::experiment_metrics().map(|metric| metric.name).filter(is_there))
            .filter(|name| seen.insert(name.clone()))
            .collect()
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

    /// Writes the first pass's capture, with every range's metrics. With none `asked` for, they are the usual ones that there are.
    pub fn write(mut self, first: &Capture, asked: Option<&[String]>, out: impl Write) -> io::Result<()> {
        let (mut writer, derived, mut threads) =
            (Writer::continuing(first, out)?, derived::all(), FxHashMap::default());
        let shown = self.names(asked);
        let parts = shown
            .iter()
            .filter_map(|name| self.metrics.get(name))
            .flat_map(|metric| &metric.parts)
            .filter(|part| self.metrics.contains_key(*part));
        let evidence: BTreeSet<_> = parts
            .map(|part| &**part)
            .chain(self.metrics.contains_key(cupti::COMPUTE).then_some(cupti::WAVES))
            .filter(|name| !shown.iter().any(|own| own == name))
            .collect();
        let metrics: Vec<_> = shown
            .iter()
            .map(|name| &**name)
            .chain(evidence)
            .map(|name| self.describe(name, &derived))
            .collect();
        let lack = |name: &str| match self
            .refusals
            .iter()
            .find(|refusal| refusal.contains(name))
            .or(self.refusals.first())
        {
            Some(refusal) => refusal.clone(),
            None if self.metrics.contains_key(name) || name == portable::DISPATCHES => {
                "it was not collected for this range".into()
            }
            None => NOT_OFFERED.into(),
        };
        for run in &mut self.first.runs {
            limiters::fill_units(run, &metrics);
            let of = |name: &str| value(run, name).unwrap_or_else(|| Err(lack(name)));
            let reading = |Metric { name, .. }: &Metric| {
                let value = derived.iter().find(|derived| derived.name == name).map_or_else(
                    || of(name),
                    |Derived { formula, .. }| {
                        formula.variables().try_for_each(|part| of(part).map(drop))?;
                        formula.evaluate(|part| of(part).ok()).ok_or("it would divide by zero".into())
                    },
                );
                Reading { name: name.clone(), value }
            };
            let (&Range { id, kind, ref path, start_ns, tid, .. }, readings) =
                (&run.range, metrics.iter().map(reading).collect());
            let limiter = self.limiters.remove(&id).or_else(|| limiters::by_speed_of_light(run, &metrics));
            let (thread, measurement) = (
                ThreadId { pid: run.pid, tid },
                Measurement {
                    counts: Counts { range: id, readings },
                    kind,
                    path: path.clone(),
                    start_ns,
                    limiter,
                },
            );
            writer.event(
                threads.entry(thread).or_insert_with(|| ThreadWriter::new(thread)),
                EventKind::Measurement(measurement.into()),
            );
        }
        metrics.into_iter().for_each(|metric| writer.fact(Fact::Metric(metric)));
        self.refusals.into_iter().for_each(|reason| writer.fact(Fact::NoCounters { reason }));
        writer.fact(Fact::Passes(Passes { metrics: shown, ..self.passes }));
        writer.finish().map(drop)
    }
}
