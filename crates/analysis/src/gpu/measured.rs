//! A profile's metrics by path, as a tree.

use crate::findings::{Finding, kind};
use framelight_capture::{Block, EventKind, Facts, Limiter, Measurement, Metric, RangeKind};
use serde::Serialize;
use std::collections::BTreeMap;

const MOST_PATHS: usize = 10_000;

/// Each of a block's, with its process.
pub fn in_block(block: &Block) -> impl Iterator<Item = (u32, &Measurement)> {
    block.events.iter().filter_map(|event| match &event.kind {
        EventKind::Measurement(measurement) => {
            Some((block.threads[usize::from(event.thread)].pid, &**measurement))
        }
        _ => None,
    })
}

#[derive(Clone, Serialize)]
pub struct MeasuredPath {
    pub path: String,
    /// The part of the path that its parent in the tree lacks, and how many parents it has.
    pub name: String,
    pub depth: usize,
    pub kind: &'static str,
    pub runs: u64,
    /// The mean of the runs that have a value, and otherwise why none has.
    pub values: BTreeMap<String, f64>,
    pub unavailable: BTreeMap<String, String>,
    /// That of most runs.
    pub limiter: Option<Limiter>,
}

#[derive(Clone, Serialize)]
pub struct Measured {
    pub passes: u64,
    /// Those that were asked for, and the sub-units that came with them.
    pub metrics: Vec<Metric>,
    pub parts: Vec<Metric>,
    /// Each comes before those inside it.
    pub ranges: Vec<MeasuredPath>,
}

struct Totals {
    kind: RangeKind,
    first_range: u64,
    runs: u64,
    sums: BTreeMap<String, (f64, u64, Option<String>)>,
    limiters: BTreeMap<String, (u64, String)>,
}

#[derive(Default)]
pub struct MeasuredFold(BTreeMap<String, Totals>);

impl MeasuredFold {
    pub fn add(&mut self, Measurement { counts, kind, path, limiter, .. }: &Measurement) {
        if self.0.len() < MOST_PATHS && !self.0.contains_key(path) {
            self.0.insert(
                path.clone(),
                Totals {
                    kind: *kind,
                    first_range: counts.range,
                    runs: 0,
                    sums: BTreeMap::new(),
                    limiters: BTreeMap::new(),
                },
            );
        }
        let Some(totals) = self.0.get_mut(path) else { return };
        totals.runs += 1;
        for reading in &counts.readings {
            let (sum, count, reason) = totals.sums.entry(reading.name.clone()).or_default();
            match &reading.value {
                Ok(value) => (*sum, *count) = (*sum + value, *count + 1),
                Err(own) => _ = reason.get_or_insert_with(|| own.clone()),
            }
        }
        limiter.iter().for_each(|limiter| {
            totals.limiters.entry(limiter.name.clone()).or_insert_with(|| (0, limiter.evidence.clone())).0 +=
                1
        });
    }

    pub fn finish(self, facts: &Facts) -> Option<Measured> {
        let passes = facts.passes.as_ref()?;
        let mut ranges: Vec<_> = self
            .0
            .iter()
            .map(|(path, totals)| {
                let outer: Vec<_> = path
                    .match_indices('/')
                    .filter_map(|(end, _)| Some((end + 1, self.0.get(&path[..end])?.first_range)))
                    .collect();
                let (known, unknown): (Vec<_>, Vec<_>) =
                    totals.sums.iter().partition(|(_, (_, count, _))| *count > 0);
                let measured = MeasuredPath {
                    path: path.clone(),
                    name: path[outer.last().map_or(0, |&(start, _)| start)..].into(),
                    depth: outer.len(),
                    kind: totals.kind.name(),
                    runs: totals.runs,
                    values: known
                        .into_iter()
                        .map(|(name, (sum, count, _))| (name.clone(), sum / *count as f64))
                        .collect(),
                    unavailable: unknown
                        .into_iter()
                        .filter_map(|(name, (.., reason))| Some((name.clone(), reason.clone()?)))
                        .collect(),
                    limiter: totals.limiters.iter().max_by_key(|(_, (count, _))| count).map(
                        |(name, (_, evidence))| Limiter { name: name.clone(), evidence: evidence.clone() },
                    ),
                };
                (
                    outer.into_iter().map(|(_, first)| first).chain([totals.first_range]).collect::<Vec<_>>(),
                    measured,
                )
            })
            .collect();
        ranges.sort_by(|a, b| a.0.cmp(&b.0));
        let metrics: Vec<_> =
            passes.metrics.iter().filter_map(|name| facts.metrics.get(name)).cloned().collect();
        let parts = metrics
            .iter()
            .flat_map(|metric| &metric.parts)
            .filter_map(|name| facts.metrics.get(name))
            .cloned()
            .collect();
        Some(Measured {
            passes: passes.count,
            metrics,
            parts,
            ranges: ranges.into_iter().map(|(_, measured)| measured).collect(),
        })
    }
}

pub(crate) fn findings(facts: &Facts) -> impl Iterator<Item = Finding> {
    let differences = facts.passes.iter().flat_map(|passes| &passes.differences).map(|found| Finding {
        pid: Some(found.pid),
        frame: Some(found.frame),
        count: found.ranges,
        ..Finding::warning(kind::PASSES_DIFFER, &found.path, &found.message, "Make the program do the same in each run, ask for fewer metrics, or profile a capture from `record --replayable`.")
    });
    differences.chain(facts.no_counters.iter().map(|reason| {
        let (message, advice) = reason
            .rsplit_once("; ")
            .or(reason.split_once(": "))
            .unwrap_or((reason, "see `framelight doctor`"));
        Finding::warning(kind::NO_COUNTERS, "counters", sentence(message), sentence(advice))
    }))
}

fn sentence(text: &str) -> String {
    let mut letters = text.chars();
    let is_word =
        text.split(' ').next().is_some_and(|first| first.chars().all(|letter| letter.is_ascii_lowercase()));
    letters
        .next()
        .map(|first| if is_word { first.to_ascii_uppercase() } else { first })
        .into_iter()
        .chain(letters)
        .chain(['.'])
        .collect()
}
