//! What a page needs to show a few frames of a capture. Unlike a [`super::Browser`] it keeps no index,
//! so its memory does not grow with the capture.

use super::call_runs::{self, CallRun};
use super::timeline::TrackHeading;
use crate::calls::Selection;
use crate::calls::functions::{FunctionCost, FunctionTotals};
use crate::scope::Scope;
use crate::survey::{Observer, Survey};
use crate::tracks::runs::{Window, push};
use framelight_capture::{Block, Capture, ThreadId};
use std::collections::BTreeSet;

#[derive(Default)]
struct Callers(BTreeSet<ThreadId>);

impl Observer<Vec<ThreadId>> for Callers {
    fn block(&mut self, digests: Option<(FunctionTotals, Vec<ThreadId>)>) {
        if let Some((_, threads)) = digests {
            self.0.extend(threads);
        }
    }
}

fn callers(block: &Block) -> Vec<ThreadId> {
    call_runs::in_block(block, u64::MAX).into_iter().map(|(thread, _)| thread).collect()
}

pub struct Outline<'a> {
    capture: &'a Capture,
    pub survey: Survey,
    /// One for each thread that made calls.
    pub tracks: Vec<TrackHeading>,
}

/// What happened in a span of time.
pub struct Detail {
    /// Those of one thread.
    pub calls: Vec<CallRun>,
    /// Those of its process, the costliest first.
    pub functions: Vec<FunctionCost>,
}

impl<'a> Outline<'a> {
    pub fn new(capture: &'a Capture, scope: &Scope) -> Self {
        let mut threads = Callers::default();
        let survey = Survey::observed(capture, scope, callers, &mut threads);
        let in_scope = threads.0.into_iter().filter(|thread| scope.has_process(thread.pid));
        let tracks = in_scope.map(|thread| TrackHeading::of_calls(capture, thread)).collect();
        Self { capture, survey, tracks }
    }

    pub fn detail(&self, thread: ThreadId, window: &Window) -> Detail {
        let starts_ns = window.span_ns.start..=window.span_ns.end;
        let selection =
            Selection { pid: Some(thread.pid), starts_ns: Some(starts_ns), ..Selection::default() };
        let mut totals = FunctionTotals::new(self.capture.names());
        let mut calls = Vec::new();
        for block in selection.blocks(self.capture).filter_map(|number| self.capture.block(number)) {
            let places = selection.places(&block);
            totals.add(&block, places.clone(), selection.pid);
            for call in CallRun::of_thread(&block, places, thread) {
                push(&mut calls, call, window.grain_ns());
            }
        }
        Detail { calls, functions: totals.ranked(self.capture) }
    }
}
