//! Counter samples in short runs, and the GPU's contexts. A close look goes back to the file.

use super::Browser;
use super::timeline::{Item, Window, push};
use crate::gpu::counters::{self, extend_run};
use framelight_capture::{ContextRun, CounterSample};
use serde::Serialize;
use std::ops::Range;

const SAMPLES_IN_A_CELL: u64 = 256;
/// A window with more cells than this shows them as they are.
const MOST_CELLS_OPENED: usize = 200;

/// One sample of one counter, or a run of them.
#[derive(Clone, Copy, Serialize)]
pub struct CounterRun {
    start_ns: u64,
    end_ns: u64,
    count: u64,
    /// The mean, the least and the most of those that have a value.
    value: Option<f64>,
    least: Option<f64>,
    most: Option<f64>,
    /// How many have none.
    lost: u64,
}

impl CounterRun {
    fn of(sample: &CounterSample, counter: usize) -> Self {
        let value = sample.value(counter);
        Self {
            start_ns: sample.start_ns,
            end_ns: sample.start_ns + sample.duration_ns,
            count: 1,
            value,
            least: value,
            most: value,
            lost: value.is_none().into(),
        }
    }
}

impl Item for CounterRun {
    fn span(&self) -> Range<u64> {
        self.start_ns..self.end_ns
    }

    fn join(&mut self, later: Self) {
        let [own, more] = [*self, later].map(|run| (run.count - run.lost) as f64);
        let both = |a: Option<f64>, b: Option<f64>, join: &dyn Fn(f64, f64) -> f64| {
            a.into_iter().chain(b).reduce(join)
        };
        let value = both(self.value, later.value, &|a, b| (a * own + b * more) / (own + more));
        let (least, most) =
            (both(self.least, later.least, &f64::min), both(self.most, later.most, &f64::max));
        *self = Self {
            start_ns: self.start_ns,
            end_ns: later.end_ns,
            count: self.count + later.count,
            value,
            least,
            most,
            lost: self.lost + later.lost,
        };
    }
}

/// A context's stretch, or a run of them, which the longest stands for.
#[derive(Clone, Copy, Serialize)]
pub struct ContextItem {
    start_ns: u64,
    end_ns: u64,
    count: u64,
    context: u32,
    dur_ns: u64,
}

impl Item for ContextItem {
    fn span(&self) -> Range<u64> {
        self.start_ns..self.end_ns
    }

    fn join(&mut self, later: Self) {
        *self = Self {
            start_ns: self.start_ns,
            end_ns: later.end_ns,
            count: self.count + later.count,
            ..std::cmp::max_by_key(later, *self, |item| item.dur_ns)
        };
    }
}

#[derive(Default)]
pub struct CounterIndex {
    /// Each has its block, and a run for each counter.
    cells: Vec<(usize, Vec<CounterRun>)>,
    pub contexts: Vec<ContextRun>,
}

impl CounterIndex {
    pub fn add(&mut self, sample: &CounterSample, counters: usize, block: usize) {
        let runs = (0..counters.max(1)).map(|counter| CounterRun::of(sample, counter));
        match self.cells.last_mut().filter(|(own, runs)| *own == block && runs[0].count < SAMPLES_IN_A_CELL) {
            Some((_, so_far)) => so_far.iter_mut().zip(runs).for_each(|(so_far, run)| so_far.join(run)),
            None => self.cells.push((block, runs.collect())),
        }
        for &next in &sample.contexts {
            (!self.contexts.last_mut().is_some_and(|run| extend_run(run, next)))
                .then(|| self.contexts.push(next));
        }
    }
}

impl Browser {
    pub(super) fn counter_runs(&self, counter: usize, window: &Window) -> Vec<CounterRun> {
        let (cells, mut runs) =
            (window.part(&self.indexes.counters.cells, |(_, runs)| runs[0].span()), Vec::new());
        let mut add = |run: CounterRun| {
            _ = window.shows(run.span()).then(|| push(&mut runs, run, window.grain_ns(), |_| true))
        };
        if cells.len() > MOST_CELLS_OPENED {
            cells.iter().for_each(|(_, runs)| add(runs[counter]));
        } else {
            for cells in cells.chunk_by(|a, b| a.0 == b.0) {
                self.with_block(cells[0].0, |block| {
                    counters::in_block(block).for_each(|sample| add(CounterRun::of(sample, counter)))
                });
            }
        }
        runs
    }

    pub(super) fn context_items(&self, window: &Window) -> Vec<ContextItem> {
        let mut items = Vec::new();
        for &ContextRun { start_ns, duration_ns, context } in
            window.part(&self.indexes.counters.contexts, |run| run.start_ns..run.start_ns + run.duration_ns)
        {
            push(
                &mut items,
                ContextItem {
                    start_ns,
                    end_ns: start_ns + duration_ns,
                    count: 1,
                    context,
                    dur_ns: duration_ns,
                },
                window.grain_ns(),
                |_| true,
            );
        }
        items
    }
}
