//! Random access to a capture, at the speed of a mouse.
//!
//! The viewer asks about any span of a capture that may hold hundreds of millions of calls. One survey
//! builds indexes that are small enough to keep: about 100 bytes for each frame, about 60 for each timed
//! range, wait or state, and under a byte for each call. A wide view is answered from those alone. A
//! narrow one covers few blocks, which are decoded again and kept for the next question.

mod call_list;
mod call_runs;
mod frame_index;
mod outline;
pub mod parts;
mod rows;
mod run_chart;
mod timeline;

pub use crate::tracks::runs::Window;
pub use call_list::{CallPage, CallQuery};
pub use call_runs::CallRun;
pub use outline::Outline;
pub use rows::{RowHeading, RowItems, SliceDetails};
pub use run_chart::{RunBar, RunChart};
pub use timeline::{TrackHeading, TrackItems};

use crate::calls::Selection;
use crate::calls::functions::{FunctionCost, FunctionTotals};
use crate::explain::ExplainedFrame;
use crate::frames::{Frame, FrameFold};
use crate::gstreamer::{Pipeline, PipelineFold};
use crate::read_ahead;
use crate::scope::Scope;
use crate::survey::{Observer, Survey};
use crate::threads::samples::{self, Flame};
use crate::tracks::sources::{Purpose, Request, Sources};
use crate::tracks::{Blocks, IndexBuilder, TrackIndex};
use call_list::CallList;
use call_runs::RunsByThread;
use frame_index::FrameIndex;
use framelight_api::Role;
use framelight_capture::{Block, Call, CallId, Capture, FrameNumber, ThreadId};
use lru::LruCache;
use std::collections::BTreeMap;
use std::hash::Hash;
use std::num::NonZeroUsize;
use std::ops::{Range, RangeInclusive};
use std::sync::{Arc, Mutex, PoisonError};

const BLOCKS_KEPT: NonZeroUsize = NonZeroUsize::new(32).unwrap();
const LISTS_KEPT: NonZeroUsize = NonZeroUsize::new(4).unwrap();

/// Whether stepping from draw to draw stops at this function. It also stops where the picture is cleared.
pub fn is_draw(function: &str) -> bool {
    Role::of(function) == Role::Draw || function == "glClear"
}

/// The lock is not held while a value is made, so that a slow question holds up no other.
fn cached<K: Hash + Eq, V: Clone>(cache: &Mutex<LruCache<K, V>>, key: K, make: impl FnOnce() -> V) -> V {
    let lock = || cache.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(known) = lock().get(&key) {
        return known.clone();
    }
    let value = make();
    lock().put(key, value.clone());
    value
}

#[derive(Default)]
struct Indexes {
    /// One for each block, or `None` if it is damaged.
    totals: Vec<Option<FunctionTotals>>,
    /// In order of time.
    calls: BTreeMap<ThreadId, Vec<CallRun>>,
    frames: FrameIndex,
}

struct Indexer<'a> {
    indexes: Indexes,
    sources: Sources<'a>,
    tracks: IndexBuilder,
}

impl Observer<RunsByThread> for Indexer<'_> {
    fn events(&mut self, block: Option<&Block>) {
        self.sources.read(block, &mut self.tracks);
    }

    fn block(&mut self, digests: Option<(FunctionTotals, RunsByThread)>) {
        let (totals, runs) = digests.unzip();
        self.indexes.totals.push(totals);
        for (thread, runs) in runs.unwrap_or_default() {
            self.indexes.calls.entry(thread).or_default().extend(runs);
        }
    }

    fn frame(&mut self, frame: &Frame) {
        self.indexes.frames.add(frame);
    }
}

pub struct Browser {
    pub capture: Arc<Capture>,
    pub survey: Survey,
    pub tracks: Vec<TrackHeading>,
    indexes: Indexes,
    track_index: TrackIndex,
    blocks: Mutex<LruCache<usize, Option<Arc<Block>>>>,
    lists: Mutex<LruCache<CallQuery, Arc<CallList>>>,
}

impl Browser {
    pub fn new(capture: Arc<Capture>, scope: &Scope) -> Self {
        let mut indexer = Indexer {
            indexes: Indexes::default(),
            sources: Sources::new(Request::new(&capture, scope, Purpose::Timeline)),
            tracks: IndexBuilder::new(capture.duration_ns()),
        };
        let run_ns = call_runs::longest_run_ns(&capture);
        let survey =
            Survey::observed(&capture, scope, |block| call_runs::in_block(block, run_ns), &mut indexer);

        let Indexer { mut indexes, mut sources, mut tracks } = indexer;
        sources.finish(&mut tracks);
        let track_index = tracks.finish();
        indexes.calls.retain(|thread, _| scope.has_process(thread.pid));
        Self {
            capture: capture.clone(),
            survey,
            tracks: timeline::headings(&capture, &indexes, &track_index, &sources),
            indexes,
            track_index,
            blocks: Mutex::new(LruCache::new(BLOCKS_KEPT)),
            lists: Mutex::new(LruCache::new(LISTS_KEPT)),
        }
    }

    /// `None` if it is damaged.
    fn cached_block(&self, number: usize) -> Option<Arc<Block>> {
        cached(&self.blocks, number, || self.capture.block(number).map(Arc::new))
    }

    fn block_of(&self, call: CallId) -> usize {
        self.capture.seek(|summary| summary.calls.end <= call)
    }

    pub fn with_call<R>(&self, id: CallId, look: impl FnOnce(Call) -> R) -> Option<R> {
        let block = self.cached_block(self.block_of(id))?;
        let place = id.since(block.first_call)? as usize;
        block.call(self.capture.names(), place).map(look)
    }

    pub fn frame(&self, pid: u32, number: FrameNumber) -> Option<ExplainedFrame> {
        let frame = FrameFold::with_path(&self.capture, self.indexes.frames.frame(pid, number)?);
        Some(ExplainedFrame::new(&self.capture, &self.survey.labels, &frame))
    }

    /// For any span but the whole, this reads the capture again.
    pub fn pipeline(&self, span_ns: Range<u64>) -> Option<Pipeline> {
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
        let mut pipeline = fold.finish(&self.capture)?;
        crate::explain::explain_bursts(&self.capture, &mut pipeline);
        Some(pipeline)
    }

    pub fn flames(&self, span_ns: Range<u64>) -> Vec<Flame> {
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
        if is_inside && has_no_other_process { self.indexes.totals[number].as_ref() } else { None }
    }

    /// Of the calls that began in the span, in one process or all, the costliest function first.
    pub fn functions(&self, starts_ns: RangeInclusive<u64>, pid: Option<u32>) -> Vec<FunctionCost> {
        let selection = self.selection(starts_ns, pid);
        let mut totals = FunctionTotals::new(self.capture.names());
        for number in selection.blocks(&self.capture) {
            if let Some(whole) = self.whole_totals(number, &selection) {
                totals.merge(whole);
            } else if let Some(block) = self.cached_block(number) {
                totals.add(&block, selection.places(&block), selection.pid);
            }
        }
        totals.ranked(&self.capture)
    }
}

impl Blocks for Browser {
    fn capture(&self) -> &Capture {
        &self.capture
    }

    fn scope(&self) -> &Scope {
        &self.survey.scope
    }

    fn block(&self, number: usize) -> Option<Arc<Block>> {
        self.cached_block(number)
    }
}
