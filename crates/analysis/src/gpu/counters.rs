//! A capture's samples of a GPU's counters, and their totals.

use framelight_capture::{Block, Capture, ContextRun, CounterSample, EventKind, Facts, Metric};
use serde::Serialize;
use std::ops::Range;

pub fn in_block(block: &Block) -> impl Iterator<Item = &CounterSample> {
    block.events.iter().filter_map(|event| {
        if let EventKind::Counters(sample) = &event.kind { Some(&**sample) } else { None }
    })
}

/// Makes `run` longer if `next` goes on with it, as it does from one sample to the next.
pub fn extend_run(run: &mut ContextRun, next: ContextRun) -> bool {
    let goes_on = run.context == next.context && next.start_ns == run.start_ns + run.duration_ns;
    if goes_on {
        run.duration_ns += next.duration_ns;
    }
    goes_on
}

pub enum Item<'a> {
    Sample(&'a CounterSample),
    Context(ContextRun),
}

/// Those that begin in the span. Each kind comes in order.
pub fn try_for_each<E>(
    capture: &Capture,
    span_ns: &Range<u64>,
    mut visit: impl FnMut(Item) -> Result<(), E>,
) -> Result<(), E> {
    let mut open = None::<ContextRun>;
    for block in capture.facts().counter_set.iter().flat_map(|_| capture.blocks()) {
        for sample in in_block(&block).filter(|sample| span_ns.contains(&sample.start_ns)) {
            visit(Item::Sample(sample))?;
            for &next in &sample.contexts {
                if open.as_mut().is_some_and(|run| extend_run(run, next)) {
                    continue;
                }
                if let Some(ended) = open.replace(next) {
                    visit(Item::Context(ended))?;
                }
            }
        }
    }
    if let Some(last) = open {
        visit(Item::Context(last))?;
    }
    Ok(())
}

#[derive(Serialize, ts_rs::TS)]
pub struct Total {
    #[serde(flatten)]
    pub metric: Metric,
    #[ts(as = "Option<f64>")]
    pub value: Option<serde_json::Number>,
}

/// The counters' totals over the whole capture.
#[derive(Serialize, ts_rs::TS)]
pub struct Counters {
    pub device: String,
    pub set: String,
    pub reports: u64,
    pub losses: u64,
    pub reasons: std::collections::BTreeMap<String, u64>,
    pub totals: Vec<Total>,
}

impl Counters {
    pub fn of(facts: &Facts) -> Option<Self> {
        let set = facts.counter_set.clone()?;
        let known = facts.counter_totals.clone().unwrap_or_default();
        let totals = set
            .counters
            .into_iter()
            .enumerate()
            .map(|(index, metric)| Total { metric, value: known.values.get(index).cloned().flatten() });
        Some(Self {
            totals: totals.collect(),
            device: set.device,
            set: set.name,
            reports: known.reports,
            losses: known.losses,
            reasons: known.reasons,
        })
    }
}
