//! The GStreamer element that each thread is in.
//!
//! A capture notes each *turn*: the moment at which a thread enters an element or returns to one. A slice
//! runs from one turn to the next, so it is the time for which that element was innermost.

use super::{Purpose, Request, Source};
use crate::gstreamer;
use crate::tracks::{
    Colour, Column, KeptSlice, Look, Nesting, Order, Sink, Slice, SourceId, Track, TrackKey, Value,
};
use framelight_capture::{Activity, Block, StepKind, ThreadId, Turn};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// A turn whose end has not been read.
struct OpenTurn {
    turn: Turn,
    start_ns: u64,
    block: usize,
}

struct End {
    time_ns: u64,
    block: usize,
    leaves_all_elements: bool,
}

pub struct Elements<'a> {
    request: Request<'a>,
    track: Arc<Track>,
    open: FxHashMap<ThreadId, OpenTurn>,
}

impl<'a> Elements<'a> {
    pub fn new(request: Request<'a>) -> Self {
        let track = Track {
            noun: "turn",
            columns: vec![Column::for_timeline("element"), Column::new("activity"), Column::new("factory")],
            look,
            ..Track::new(TrackKey::new(SourceId::Elements, 0), "Elements", "element", Order::Dense)
        };
        Self { request, track: Arc::new(track), open: FxHashMap::default() }
    }

    /// Turns are wanted whatever their time, since one before the scope's span may enclose it.
    fn wants(&self, thread: ThreadId) -> bool {
        match self.request.purpose {
            Purpose::CloseLook { owner, .. } => thread == owner,
            Purpose::Timeline | Purpose::Export => self.request.scope.has_process(thread.pid),
        }
    }

    fn present(&self, thread: ThreadId, open: &OpenTurn, end: Option<End>, sink: &mut dyn Sink) {
        let element = self.request.facts.elements.get(&open.turn.element);
        let factory = element.and_then(|element| element.factory.as_deref());
        let is_last = end.as_ref().is_some_and(|end| end.leaves_all_elements);
        let slice = Slice {
            start_ns: open.start_ns,
            duration_ns: end.as_ref().map(|end| end.time_ns.saturating_sub(open.start_ns)),
            label: element.map_or("", |element| &element.name),
            values: &[open.turn.element.0.into(), open.turn.activity.name().into(), factory.into()],
            nesting: Some(Nesting { depth: open.turn.depth, is_last }),
            blocks: open.block..end.map_or(open.block, |end| end.block) + 1,
            ..Slice::default()
        };
        sink.slice(thread, &self.track, &slice);
    }
}

impl Source for Elements<'_> {
    fn read(&mut self, number: usize, block: &Block, sink: &mut dyn Sink) {
        for (thread, step) in gstreamer::steps(block) {
            let StepKind::Turn(next) = step.kind else { continue };
            if !self.wants(thread) {
                continue;
            }
            let ended = match next {
                Some(turn) => {
                    self.open.insert(thread, OpenTurn { turn, start_ns: step.time_ns, block: number })
                }
                None => self.open.remove(&thread),
            };
            if let Some(ended) = ended {
                let end = End { time_ns: step.time_ns, block: number, leaves_all_elements: next.is_none() };
                self.present(thread, &ended, Some(end), sink);
            }
        }
    }

    fn interrupt(&mut self, sink: &mut dyn Sink) {
        for (thread, open) in std::mem::take(&mut self.open) {
            self.present(thread, &open, None, sink);
        }
    }

    fn row_name(&self, owner: ThreadId, _: &Track) -> String {
        self.request.facts.threads.get(&owner).map_or("Thread", String::as_str).into()
    }
}

fn look(slice: &KeptSlice) -> Look {
    let [Value::Integer(element), Value::Text(activity), _] = &slice.values[..] else {
        return Look::by_label(slice);
    };
    // A loop and a worker are in their element even while they wait.
    let may_wait = activity == Activity::Task.name() || activity == Activity::Worker.name();
    Look {
        is_pale: may_wait,
        note: Some(activity.to_string()),
        ..Look::solid(Colour::Numbered(*element as u32))
    }
}
