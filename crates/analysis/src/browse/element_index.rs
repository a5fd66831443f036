//! Which element each thread was in, coarsely. A close look goes back to the file.

use super::timeline::{Item, push};
use framelight_capture::{Activity, ElementId, Step, StepKind, ThreadId, Turn};
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::collections::BTreeMap;
use std::ops::Range;

/// One turn, or a run of them.
#[derive(Clone, Serialize)]
pub struct TurnRun {
    start_ns: u64,
    end_ns: u64,
    count: u64,
    /// The rest is of the longest turn.
    element: ElementId,
    activity: Activity,
    dur_ns: u64,
    /// The blocks in which it begins and ends.
    #[serde(skip)]
    pub blocks: [usize; 2],
}

impl Item for TurnRun {
    fn span(&self) -> Range<u64> {
        self.start_ns..self.end_ns
    }

    fn join(&mut self, later: Self) {
        if later.dur_ns > self.dur_ns {
            (self.element, self.activity, self.dur_ns) = (later.element, later.activity, later.dur_ns);
        }
        (self.end_ns, self.count, self.blocks[1]) = (later.end_ns, self.count + later.count, later.blocks[1]);
    }
}

#[derive(Default)]
pub struct ElementIndex {
    /// No run of several turns is longer.
    pub grain_ns: u64,
    pub threads: BTreeMap<ThreadId, Vec<TurnRun>>,
    /// Each thread's turn, with the time and the block of its beginning.
    open: FxHashMap<ThreadId, (Turn, u64, usize)>,
}

impl ElementIndex {
    pub fn new(grain_ns: u64) -> Self {
        Self { grain_ns, ..Self::default() }
    }

    pub fn add(&mut self, thread: ThreadId, step: Step, block: usize) {
        let StepKind::Turn(next) = step.kind else { return };
        let ended = match next {
            Some(turn) => self.open.insert(thread, (turn, step.time_ns, block)),
            None => self.open.remove(&thread),
        };
        if let Some((Turn { element, activity, .. }, start_ns, first)) = ended {
            let dur_ns = step.time_ns.saturating_sub(start_ns);
            let (end_ns, blocks) = (start_ns + dur_ns, [first, block]);
            let run = TurnRun { start_ns, end_ns, count: 1, element, activity, dur_ns, blocks };
            push(self.threads.entry(thread).or_default(), run, self.grain_ns, |_| true);
        }
    }

    /// A block is damaged, and with it may be the end of any turn.
    pub fn interrupt(&mut self) {
        self.open.clear();
    }
}
