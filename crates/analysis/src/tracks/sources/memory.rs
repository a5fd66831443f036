//! The bytes of each process's living objects: a counter for each kind, and for each of Vulkan's heaps.

use super::{Request, Source};
use crate::handles::{Kind, Kinds};
use crate::objects::{Change, Ending, Heap, Inventory, Object, Watcher};
use crate::tracks::{Order, Point, Sink, SourceId, Track, TrackKey};
use framelight_api::Api;
use framelight_capture::{Block, Call, ThreadId};
use std::collections::BTreeMap;
use std::sync::Arc;

/// A counter has at most about this many points, however often it changes.
const MOST_POINTS: u64 = 1 << 16;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    Kind(Kind),
    Heap(Heap),
}

impl Subject {
    /// Memory goes by its heap, where that is known.
    fn of(object: &Object) -> Self {
        object.heap().map_or(Self::Kind(object.key.kind), Self::Heap)
    }

    fn track(self, kinds: &Kinds) -> Track {
        let (numbers, title) = match self {
            Self::Kind(kind) => {
                let api = if kind.api() == Api::Gl { "GL" } else { "Vulkan" };
                let name = kinds.name(kind);
                let plural = if name == "memory" { "" } else { "s" };
                ([0, kind.number(), 0, 0], format!("{api} {name}{plural}"))
            }
            Self::Heap(heap) => ([1, heap.device.into(), heap.index.into(), 0], format!("Vulkan {heap}")),
        };
        let key = TrackKey { source: SourceId::Memory, numbers };
        Track { noun: "value", ..Track::counter(key, &title, "bytes", Order::ByTime) }
    }
}

#[derive(Default)]
struct Counter {
    bytes: u64,
    /// Times and values that the sink has yet to get. The last may still be replaced.
    points: Vec<(u64, u64)>,
    track: Option<Arc<Track>>,
}

struct Counters<'a> {
    request: Request<'a>,
    grain_ns: u64,
    all: BTreeMap<(u32, Subject), Counter>,
    /// Without a part of the run, the sums are not known.
    has_gap: bool,
}

impl Watcher for Counters<'_> {
    fn watch(&mut self, change: &Change, call: Option<&Call>) {
        let (object, from, to) = match *change {
            Change::Resized { object, from } => (object, from, object.bytes),
            Change::Ended(object, Ending::Deleted | Ending::Owner | Ending::Unknown) => {
                (object, object.bytes, None)
            }
            Change::Gap => return self.has_gap = true,
            _ => return,
        };
        let scope = self.request.scope;
        let Some(call) = call.filter(|call| call.start_ns < scope.span_ns.end) else { return };
        if from == to || self.has_gap || !scope.has_process(object.pid) {
            return;
        }
        let counter = self.all.entry((object.pid, Subject::of(object))).or_default();
        counter.bytes = counter.bytes.saturating_sub(from.unwrap_or(0)).saturating_add(to.unwrap_or(0));
        let time_ns = call.start_ns.max(scope.span_ns.start);
        match counter.points.last_mut().filter(|(last_ns, _)| time_ns <= last_ns + self.grain_ns) {
            Some((_, bytes)) => *bytes = counter.bytes,
            None => counter.points.push((time_ns, counter.bytes)),
        }
    }
}

pub struct Memory<'a> {
    inventory: Inventory<'a>,
    counters: Counters<'a>,
}

impl<'a> Memory<'a> {
    pub fn new(request: Request<'a>) -> Self {
        let capture = request.capture;
        let grain_ns = capture.duration_ns() / MOST_POINTS;
        let counters = Counters { request, grain_ns, all: BTreeMap::new(), has_gap: capture.start_ns() > 0 };
        Self { inventory: Inventory::new(capture, false).without_limit(), counters }
    }

    /// Presents each counter's points, but for the last `held_back` of them.
    fn present(&mut self, held_back: usize, sink: &mut dyn Sink) {
        for (&(pid, subject), counter) in &mut self.counters.all {
            let track = counter.track.get_or_insert_with(|| Arc::new(subject.track(&self.inventory.kinds)));
            let settled = counter.points.len().saturating_sub(held_back);
            for (start_ns, bytes) in counter.points.drain(..settled) {
                let point = Point { start_ns, duration_ns: None, value: Some(bytes as f64), block: 0 };
                sink.point(ThreadId { pid, tid: 0 }, track, &point);
            }
        }
    }
}

impl Source for Memory<'_> {
    fn read(&mut self, _: usize, block: &Block, sink: &mut dyn Sink) {
        if self.counters.request.scope.skips_gl_checks {
            self.inventory.skim(Some(block), &mut self.counters);
        } else {
            self.inventory.add(Some(block), &mut self.counters);
        }
        self.present(1, sink);
    }

    fn interrupt(&mut self, sink: &mut dyn Sink) {
        self.inventory.add(None, &mut self.counters);
        self.present(0, sink);
    }
}
