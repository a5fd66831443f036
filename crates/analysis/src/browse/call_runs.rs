//! A thread's calls, at the detail that a screen can show.
//!
//! There can be hundreds of millions of calls, so the index keeps short runs of them, each with its
//! longest call. A query joins the runs that share a pixel. A run that is wider than a pixel is read from
//! the file again, call by call, as long as all the threads in view need only a few blocks for that.

use super::Browser;
use crate::tracks::runs::{Run, Window, push};
use framelight_capture::{Block, CallId, Capture, Ending, FunctionId, ThreadId};
use serde::Serialize;
use std::collections::BTreeSet;
use std::ops::Range;
use ts_rs::TS;

const CALLS_IN_A_RUN: u32 = 128;
/// No run of several calls in the index is longer than this share of the capture.
const RUNS_IN_TIME: u64 = 1 << 17;
/// A query that would have to open more blocks than this shows the runs as they are.
const MOST_BLOCKS_OPENED: usize = 20;

/// One call, or a run of them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, TS)]
pub struct CallRun {
    start_ns: u64,
    end_ns: u64,
    count: u32,
    /// The time inside the calls.
    busy_ns: u64,
    /// The longest call.
    call: CallId,
    function: FunctionId,
    #[serde(skip)]
    longest_ns: u64,
    #[serde(skip)]
    first_call: CallId,
}

impl CallRun {
    /// One for each of a thread's calls among `places`.
    pub(super) fn of_thread(
        block: &Block,
        places: Range<usize>,
        thread: ThreadId,
    ) -> impl Iterator<Item = Self> {
        let own = places.filter(move |&index| block.threads[usize::from(block.callers[index])] == thread);
        own.filter_map(|index| Self::of_call(block, index))
    }

    #[inline(always)]
    fn of_call(block: &Block, index: usize) -> Option<Self> {
        let ns = match block.ending(index) {
            Ending::Returned { duration_ns } => duration_ns,
            Ending::Never => 0,
            Ending::Lost | Ending::Added => return None,
        };
        let start_ns = block.starts[index];
        let call = block.call_id(index);
        Some(Self {
            start_ns,
            end_ns: start_ns + ns,
            count: 1,
            busy_ns: ns,
            call,
            function: block.functions[index],
            longest_ns: ns,
            first_call: call,
        })
    }

    fn hides_detail(&self, grain_ns: u64) -> bool {
        self.count > 1 && self.end_ns - self.start_ns > grain_ns
    }
}

impl Run for CallRun {
    fn span(&self) -> Range<u64> {
        self.start_ns..self.end_ns
    }

    #[inline(always)]
    fn join(&mut self, later: Self) {
        if later.longest_ns > self.longest_ns {
            self.longest_ns = later.longest_ns;
            self.call = later.call;
            self.function = later.function;
        }
        self.end_ns = later.end_ns;
        self.count = self.count.saturating_add(later.count);
        self.busy_ns = self.busy_ns.wrapping_add(later.busy_ns);
    }
}

pub type RunsByThread = Vec<(ThreadId, Vec<CallRun>)>;

pub fn longest_run_ns(capture: &Capture) -> u64 {
    capture.recorded_ns() / RUNS_IN_TIME
}

/// A thread that made no call in the block is left out.
pub fn in_block(block: &Block, longest_ns: u64) -> RunsByThread {
    let mut threads: RunsByThread = block.threads.iter().map(|&thread| (thread, Vec::new())).collect();
    for (index, &caller) in block.callers.iter().enumerate() {
        let Some(call) = CallRun::of_call(block, index) else { continue };
        let (_, runs) = &mut threads[usize::from(caller)];
        match runs.last_mut() {
            Some(last) if last.can_reach(call.end_ns, longest_ns) && last.count < CALLS_IN_A_RUN => {
                last.join(call)
            }
            _ => runs.push(call),
        }
    }
    threads.retain(|(_, runs)| !runs.is_empty());
    threads
}

impl Browser {
    fn indexed_runs(&self, thread: ThreadId, window: &Window) -> &[CallRun] {
        window.part(&self.indexes.calls[&thread], CallRun::span)
    }

    /// Whether few enough blocks hold all the calls of these threads that the window could tell apart.
    pub(super) fn can_open_runs(&self, threads: impl Iterator<Item = ThreadId>, window: &Window) -> bool {
        let grain_ns = window.grain_ns();
        let mut blocks = BTreeSet::new();
        for run in threads.flat_map(|thread| self.indexed_runs(thread, window)) {
            if run.hides_detail(grain_ns) {
                blocks.insert(self.block_of(run.first_call));
                if blocks.len() > MOST_BLOCKS_OPENED {
                    return false;
                }
            }
        }
        true
    }

    pub(super) fn call_runs(&self, thread: ThreadId, window: &Window, may_open: bool) -> Vec<CallRun> {
        let grain_ns = window.grain_ns();
        let mut shown = Vec::new();
        for run in self.indexed_runs(thread, window) {
            if !(may_open && run.hides_detail(grain_ns)) {
                push(&mut shown, *run, grain_ns);
            } else if let Some(block) = self.cached_block(self.block_of(run.first_call)) {
                let places = (run.first_call - block.first_call) as usize..block.len();
                for call in CallRun::of_thread(&block, places, thread).take(run.count as usize) {
                    if window.shows(call.span()) {
                        push(&mut shown, call, grain_ns);
                    }
                }
            }
        }
        shown
    }
}
