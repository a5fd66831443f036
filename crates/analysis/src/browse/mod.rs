//! Random access to a capture, at the speed of a mouse. One survey builds the indexes: about 100
//! bytes for each frame and each timed range, about 50 for each slice of a declared track, and under
//! a byte for each call.

mod call_list;
mod counter_index;
mod element_index;
mod frame_index;
mod outline;
mod range_index;
mod timeline;
mod track_index;
mod track_rows;

pub use call_list::{CallPage, CallQuery};
pub use outline::Outline;
pub use timeline::{Track, TrackItems, Window};
pub use track_index::{Row, TrackIndex, TrackIndexBuilder};

use crate::calls::Selection;
use crate::calls::functions::{FunctionCost, FunctionTotals};
use crate::explain::ExplainedFrame;
use crate::frames::{Frame, FrameFold};
use crate::gstreamer::{Pipeline, PipelineFold};
use crate::read_ahead;
use crate::scope::Scope;
use crate::survey::{Observer, Survey};
use crate::threads::samples::{self, Flame};
use call_list::CallList;
use counter_index::CounterIndex;
use element_index::ElementIndex;
use frame_index::FrameIndex;
use framelight_capture::{Block, Call, Capture, CounterSample, Range, Step, ThreadId};
use range_index::RangeIndex;
use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, PoisonError};
use timeline::Cell;

/// The values that were last used.
struct Recent<K, V> {
    limit: usize,
    kept: Mutex<VecDeque<(K, Arc<V>)>>,
}

impl<K: PartialEq, V> Recent<K, V> {
    fn new(limit: usize) -> Self {
        Self { limit, kept: Mutex::default() }
    }

    fn get(&self, key: K, make: impl FnOnce() -> V) -> Arc<V> {
        let lock = || self.kept.lock().unwrap_or_else(PoisonError::into_inner);
        let known = lock().iter().find(|(known, _)| *known == key).map(|(_, value)| value.clone());
        let value = known.unwrap_or_else(|| Arc::new(make()));
        let mut kept = lock();
        kept.retain(|(known, _)| *known != key);
        kept.truncate(self.limit - 1);
        kept.push_front((key, value.clone()));
        value
    }
}

#[derive(Default)]
struct Indexes {
    /// For each block that is intact.
    totals: Vec<Option<FunctionTotals>>,
    /// In order of time.
    cells: BTreeMap<ThreadId, Vec<Cell>>,
    frames: FrameIndex,
    ranges: RangeIndex,
    elements: ElementIndex,
    counters: CounterIndex,
    declared: TrackIndexBuilder,
}

impl Observer<Vec<(ThreadId, Vec<Cell>)>> for Indexes {
    fn block(&mut self, digests: Option<(FunctionTotals, Vec<(ThreadId, Vec<Cell>)>)>) {
        let (totals, cells) = digests.unzip();
        if totals.is_none() {
            self.elements.interrupt();
        }
        self.totals.push(totals);
        for (thread, cells) in cells.into_iter().flatten().filter(|(_, cells)| !cells.is_empty()) {
            self.cells.entry(thread).or_default().extend(cells);
        }
    }

    fn range(&mut self, pid: u32, range: &Range) {
        self.ranges.add(pid, range);
    }

    fn step(&mut self, thread: ThreadId, step: Step) {
        self.elements.add(thread, step, self.totals.len());
    }

    fn counters(&mut self, sample: &CounterSample, count: usize) {
        self.counters.add(sample, count, self.totals.len());
    }

    fn track_events(&mut self, block: &Block, capture: &Capture, scope: &Scope) {
        self.declared.add(block, capture.facts(), scope);
    }

    fn frame(&mut self, frame: &Frame) {
        self.frames.add(frame);
    }
}

pub struct Browser {
    pub capture: Arc<Capture>,
    pub survey: Survey,
    pub tracks: Vec<Track>,
    indexes: Indexes,
    declared: TrackIndex,
    blocks: Recent<usize, Option<Block>>,
    lists: Recent<CallQuery, CallList>,
}

impl Browser {
    pub fn new(capture: Arc<Capture>, scope: &Scope) -> Self {
        let cell_ns = timeline::longest_cell_ns(&capture);
        let mut indexes =
            Indexes { elements: ElementIndex::new(cell_ns * timeline::CELLS_IN_A_RUN), ..Indexes::default() };
        let survey = Survey::observed(&capture, scope, |block| timeline::cells(block, cell_ns), &mut indexes);
        indexes.cells.retain(|thread, _| scope.has_process(thread.pid));
        let tracks = timeline::tracks(&capture, &indexes);
        let declared = std::mem::take(&mut indexes.declared).finish();
        Self { capture, survey, tracks, indexes, declared, blocks: Recent::new(32), lists: Recent::new(4) }
    }

    fn with_block<R>(&self, number: usize, look: impl FnOnce(&Block) -> R) -> Option<R> {
        self.blocks.get(number, || self.capture.block(number)).as_ref().as_ref().map(look)
    }

    fn block_of(&self, call: u64) -> usize {
        self.capture.seek(|summary| summary.calls.end <= call)
    }

    pub fn with_call<R>(&self, id: u64, look: impl FnOnce(Call) -> R) -> Option<R> {
        self.with_block(self.block_of(id), |block| {
            block.call(self.capture.names(), id.checked_sub(block.first_call)? as usize).map(look)
        })?
    }

    pub fn frame(&self, pid: u32, number: u64) -> Option<ExplainedFrame> {
        let frame = FrameFold::with_path(&self.capture, self.indexes.frames.frame(pid, number)?);
        Some(ExplainedFrame::new(&self.capture, &frame))
    }

    /// For any span but the whole, this reads the capture again.
    pub fn pipeline(&self, span_ns: std::ops::Range<u64>) -> Option<Pipeline> {
        let scope = Scope { span_ns, ..self.survey.scope };
        if scope == self.survey.scope || self.survey.pipeline.is_none() {
            return self.survey.pipeline.clone();
        }
        let mut fold = PipelineFold::new(self.capture.facts(), &scope);
        read_ahead::for_each_block(
            &self.capture,
            |_| (),
            |read| match read {
                Some((_, block)) => fold.add(&block),
                None => fold.interrupt(),
            },
        );
        fold.finish()
    }

    pub fn flames(&self, span_ns: std::ops::Range<u64>) -> Vec<Flame> {
        samples::flames(&self.capture, &Scope { span_ns, ..self.survey.scope })
    }

    fn selection(&self, starts_ns: RangeInclusive<u64>, pid: Option<u32>) -> Selection {
        Selection { pid: self.survey.scope.pid.or(pid), starts_ns: Some(starts_ns), ..Selection::default() }
    }

    /// The block's totals, if all that they count is selected.
    fn whole_totals(&self, number: usize, selection: &Selection) -> Option<&FunctionTotals> {
        let starts_ns = selection.starts_ns.as_ref()?;
        let summary = self.capture.summary(number)?;
        let is_inside =
            starts_ns.contains(&summary.first_start_ns) && starts_ns.contains(&summary.last_start_ns);
        let has_no_other_process = selection.pid == self.survey.scope.pid
            || summary.frames.iter().all(|span| Some(span.pid) == selection.pid);
        self.indexes.totals[number].as_ref().filter(|_| is_inside && has_no_other_process)
    }

    /// Of the calls that began in the span, in one process or all, the costliest function first.
    pub fn functions(&self, starts_ns: RangeInclusive<u64>, pid: Option<u32>) -> Vec<FunctionCost> {
        let selection = self.selection(starts_ns, pid);
        let mut totals = FunctionTotals::new(self.capture.names());
        for number in selection.blocks(&self.capture) {
            match self.whole_totals(number, &selection) {
                Some(whole) => totals.merge(whole),
                None => {
                    _ = self
                        .with_block(number, |block| totals.add(block, selection.places(block), selection.pid))
                }
            }
        }
        totals.ranked(&self.capture)
    }
}
