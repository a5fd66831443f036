//! *Clues* tell where in its code a thread was: stacks, samples, and the program's own ranges.
//!
//! The recorder writes them some time after the moments that they describe, so the search for the critical
//! path cannot use them. They are looked up afterwards, only for the few frames that are explained.

use crate::threads::samples;
use framelight_capture::{Block, Capture, EventKind, RangeKind, Sample, Stack, ThreadId, Wait};
use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;

/// The clues of this many blocks are kept in memory.
const BLOCKS_KEPT: usize = 256;

#[derive(Default)]
struct BlockClues {
    stacks: Vec<(ThreadId, Stack)>,
    samples: Vec<(ThreadId, Sample)>,
    /// A stack whose time is the start of a wait belongs to that wait. Any other is that of a call.
    wait_starts: Vec<(ThreadId, u64)>,
    labels: Vec<(ThreadId, Range<u64>, String)>,
}

impl BlockClues {
    fn of(block: &Block) -> Self {
        let mut clues = Self::default();
        for event in &block.events {
            let thread = block.threads[usize::from(event.thread)];
            match &event.kind {
                EventKind::Stack(stack) => clues.stacks.push((thread, (**stack).clone())),
                EventKind::Sample(sample) => clues.samples.push((thread, (**sample).clone())),
                EventKind::Slice(slice) if slice.track == Wait::TRACK => {
                    clues.wait_starts.push((thread, slice.start_ns))
                }
                EventKind::Range(range) if range.kind == RangeKind::Label => {
                    let end_ns = range.duration_ns.map_or(u64::MAX, |ns| range.start_ns + ns);
                    clues.labels.push((
                        ThreadId { tid: range.tid, ..thread },
                        range.start_ns..end_ns,
                        range.path.clone(),
                    ));
                }
                _ => {}
            }
        }
        clues
    }
}

/// The clues of some blocks.
#[derive(Default)]
pub struct Clues {
    blocks: VecDeque<Rc<BlockClues>>,
}

impl Clues {
    /// For a capture that is being written. Only the latest blocks are kept.
    pub fn add_block(&mut self, block: &Block) {
        if self.blocks.len() == BLOCKS_KEPT {
            self.blocks.pop_front();
        }
        self.blocks.push_back(Rc::new(BlockClues::of(block)));
    }

    fn stacks(&self, thread: ThreadId) -> impl Iterator<Item = &Stack> {
        let all = self.blocks.iter().flat_map(|block| &block.stacks);
        all.filter(move |(owner, _)| *owner == thread).map(|(_, stack)| stack)
    }

    pub(super) fn stack_of_wait(&self, thread: ThreadId, wait: &Wait) -> Option<&Stack> {
        self.stacks(thread).find(|stack| stack.time_ns == wait.start_ns)
    }

    /// The stacks of the calls that returned in the span.
    pub(super) fn call_sites(&self, thread: ThreadId, span_ns: &Range<u64>) -> Vec<&Stack> {
        let is_of_wait = |stack: &Stack| {
            self.blocks.iter().any(|block| block.wait_starts.contains(&(thread, stack.time_ns)))
        };
        self.stacks(thread).filter(|stack| span_ns.contains(&stack.time_ns) && !is_of_wait(stack)).collect()
    }

    pub(super) fn samples(&self, thread: ThreadId, span_ns: &Range<u64>) -> Vec<&Sample> {
        let all = self.blocks.iter().flat_map(|block| &block.samples);
        all.filter(|(owner, sample)| *owner == thread && span_ns.contains(&sample.time_ns))
            .map(|(_, sample)| sample)
            .collect()
    }

    /// The path of the innermost range that was open on the thread for most of these spans.
    pub(super) fn enclosing_range(&self, thread: ThreadId, spans_ns: &[Range<u64>]) -> Option<&str> {
        let whole_ns: u64 = spans_ns.iter().map(|span| span.end - span.start).sum();
        let mut covered = std::collections::BTreeMap::<&str, u64>::new();
        for (_, label_ns, path) in
            self.blocks.iter().flat_map(|block| &block.labels).filter(|label| label.0 == thread)
        {
            for span in spans_ns {
                *covered.entry(path).or_default() +=
                    span.end.min(label_ns.end).saturating_sub(span.start.max(label_ns.start));
            }
        }
        covered
            .into_iter()
            .filter(|&(_, ns)| ns > whole_ns / 2)
            .map(|(path, _)| path)
            .max_by_key(|path| path.len())
    }
}

/// Finds the clues of any span of a capture. Frames near each other need the same blocks, so it keeps some.
pub struct ClueReader<'a> {
    capture: &'a Capture,
    read: VecDeque<(usize, Rc<BlockClues>)>,
}

impl<'a> ClueReader<'a> {
    pub fn new(capture: &'a Capture) -> Self {
        Self { capture, read: VecDeque::new() }
    }

    pub fn clues(&mut self, span_ns: &Range<u64>) -> Clues {
        let mut clues = Clues::default();
        // Format 1 has only samples, and no index of their times.
        if self.capture.facts().recording.sampling.is_none() {
            let mut found = BlockClues::default();
            samples::for_each_in(self.capture, span_ns, |thread, sample| {
                found.samples.push((thread, sample.clone()))
            });
            clues.blocks.push_back(Rc::new(found));
            return clues;
        }
        for number in self.capture.blocks_telling_of(span_ns) {
            let known = self.read.iter().find(|(known, _)| *known == number).map(|(_, block)| block.clone());
            clues.blocks.push_back(known.unwrap_or_else(|| self.read_block(number)));
        }
        clues
    }

    fn read_block(&mut self, number: usize) -> Rc<BlockClues> {
        let block = Rc::new(self.capture.block(number).as_ref().map(BlockClues::of).unwrap_or_default());
        if self.read.len() == BLOCKS_KEPT {
            self.read.pop_front();
        }
        self.read.push_back((number, block.clone()));
        block
    }
}
