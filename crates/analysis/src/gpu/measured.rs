//! Averages a profile's metrics over the runs of each range, and arranges the ranges as a tree by their
//! paths.

use crate::findings::{Finding, kind};
use framelight_capture::{Block, EventKind, Facts, Limiter, Measurement, Metric, RangeKind};
use serde::Serialize;
use std::collections::BTreeMap;

const MOST_PATHS: usize = 10_000;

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
}

#[derive(Default)]
struct MetricSum {
    sum: f64,
    count: u64,
    /// Why the first run that has no value has none.
    reason: Option<String>,
}

struct Totals {
    kind: RangeKind,
    /// The id of the path's first run.
    first_range: u64,
    runs: u64,
    sums: BTreeMap<String, MetricSum>,
    /// For each limiter, how many runs had it, and the evidence of the first.
    limiters: BTreeMap<String, (u64, String)>,
}

impl Totals {
    fn mean(&self, path: &str, name: &str, depth: usize) -> MeasuredPath {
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
        }
    }
}

#[derive(Default)]
pub struct MeasuredFold {
    by_path: BTreeMap<String, Totals>,
}

impl MeasuredFold {
    pub fn add(&mut self, Measurement { counts, kind, path, limiter, .. }: &Measurement) {
        if self.by_path.len() >= MOST_PATHS && !self.by_path.contains_key(path) {
            return;
        }
        let totals = self.by_path.entry(path.clone()).or_insert_with(|| Totals {
            kind: *kind,
            first_range: counts.range,
            runs: 0,
            sums: BTreeMap::new(),
            limiters: BTreeMap::new(),
        });
        totals.runs += 1;
        for reading in &counts.readings {
            let metric = totals.sums.entry(reading.name.clone()).or_default();
            match &reading.value {
                Ok(value) => {
                    metric.sum += value;
                    metric.count += 1;
                }
                Err(reason) if metric.reason.is_none() => metric.reason = Some(reason.clone()),
                Err(_) => {}
            }
        }
        if let Some(Limiter { name, evidence }) = limiter {
            let (count, _) = totals.limiters.entry(name.clone()).or_insert_with(|| (0, evidence.clone()));
            *count += 1;
        }
    }

    /// The paths in depth-first order, with siblings in the order in which they first ran.
    fn tree(&self) -> Vec<MeasuredPath> {
        let mut rows = Vec::new();
        for (path, totals) in &self.by_path {
            // The sort key is the first run of each ancestor, and then the path's own.
            let mut order = Vec::new();
            let mut name = path.as_str();
            for (slash, _) in path.match_indices('/') {
                if let Some(ancestor) = self.by_path.get(&path[..slash]) {
                    order.push(ancestor.first_range);
                    name = &path[slash + 1..];
                }
            }
            let row = totals.mean(path, name, order.len());
            order.push(totals.first_range);
            rows.push((order, row));
        }
        rows.sort_by(|(a, _), (b, _)| a.cmp(b));
        rows.into_iter().map(|(_, row)| row).collect()
    }

    /// `None` if the capture is not a profile.
    pub fn finish(self, facts: &Facts) -> Option<Measured> {
        let passes = facts.passes.as_ref()?;
        let look_up = |name: &String| facts.metrics.get(name).cloned();
        let metrics: Vec<_> = passes.metrics.iter().filter_map(look_up).collect();
        let parts = metrics.iter().flat_map(|metric| &metric.parts).filter_map(look_up).collect();
        Some(Measured { passes: passes.count, metrics, parts, ranges: self.tree() })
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
