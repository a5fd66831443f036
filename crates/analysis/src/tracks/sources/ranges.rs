//! GPU ranges: frames, labels, passes, draws, submits, dispatches and copies.
//!
//! A range is issued on the CPU, and runs later on the GPU. Each of those times can be a slice. The
//! timeline shows the work on the GPU, with a flow from the call that began it, and shows the time on the
//! CPU only for a label that has no other. An export has both, linked.

use super::{Purpose, Request, Source};
use crate::gpu::ranges;
use crate::tracks::{
    Colour, Column, FlowKind, KeptSlice, Link, Look, Order, Sink, Slice, SourceId, Track, TrackKey, Value,
};
use crate::units::counted;
use framelight_capture::{Block, CallId, Flow, Range, RangeKind, ThreadId};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Cpu,
    Gpu,
}

/// The ranges that share a track. They follow one another.
#[derive(Clone, Copy)]
struct Lane {
    side: Side,
    queue: u32,
    kind: RangeKind,
    /// Only labels nest.
    depth: u32,
}

impl Lane {
    fn of(range: &Range, side: Side) -> Self {
        let depth = if range.kind == RangeKind::Label { range.depth } else { 0 };
        Self { side, queue: range.queue, kind: range.kind, depth }
    }

    fn key(&self) -> TrackKey {
        TrackKey {
            source: SourceId::Ranges,
            numbers: [self.side as u32, self.queue, self.kind as u32, self.depth],
        }
    }

    fn plural(&self) -> String {
        match (self.kind, self.depth) {
            (RangeKind::Pass, _) => "passes".into(),
            (RangeKind::Copy, _) => "copies".into(),
            (RangeKind::Dispatch, _) => "dispatches".into(),
            (kind, 0) => format!("{}s", kind.name()),
            (_, depth) => format!("labels, level {}", u64::from(depth) + 1),
        }
    }

    fn track(&self) -> Track {
        let (place, category) = match self.side {
            Side::Cpu => ("Context", "range"),
            Side::Gpu => ("GPU", "gpu"),
        };
        let title = format!("{place} {} {}", self.queue, self.plural());
        let mut columns = vec![Column::new("id"), Column::new("draws")];
        columns.extend(["first_call", "on_gpu", "path", "tid", "cpu_start_ns"].map(Column::for_timeline));
        let flow = Some(FlowKind::Begins);
        Track {
            noun: "range",
            columns,
            flow,
            look,
            ..Track::new(self.key(), &title, category, Order::ByTime)
        }
    }
}

pub struct Ranges<'a> {
    request: Request<'a>,
    tracks: BTreeMap<TrackKey, (Lane, Arc<Track>)>,
    /// The queues of each process that have a slice.
    queues: BTreeMap<u32, BTreeSet<u32>>,
}

impl<'a> Ranges<'a> {
    pub fn new(request: Request<'a>) -> Self {
        Self { request, tracks: BTreeMap::new(), queues: BTreeMap::new() }
    }

    fn present(&mut self, pid: u32, range: &Range, side: Side, label: &str, sink: &mut dyn Sink) {
        let lane = Lane::of(range, side);
        let (_, track) = self.tracks.entry(lane.key()).or_insert_with(|| (lane, Arc::new(lane.track())));
        self.queues.entry(pid).or_default().insert(range.queue);
        let mut slice = Slice {
            start_ns: range.start_ns,
            duration_ns: range.duration_ns,
            label,
            values: &[
                range.id.into(),
                range.draws.into(),
                range.first_call.into(),
                Value::Bool(side == Side::Gpu),
                range.path.as_str().into(),
                range.tid.into(),
                range.start_ns.into(),
            ],
            ..Slice::default()
        };
        match (side, range.gpu) {
            (_, Err(_)) => {}
            (Side::Cpu, Ok(_)) => slice.link = Some(Link::From(range.id)),
            (Side::Gpu, Ok(gpu)) => {
                slice.start_ns = gpu.start_ns;
                slice.duration_ns = Some(gpu.duration_ns);
                slice.flow = Some(Flow { from: ThreadId { pid, tid: range.tid }, time_ns: range.start_ns });
                slice.link = Some(Link::To(range.id));
            }
        }
        sink.slice(ThreadId { pid, tid: 0 }, track, &slice);
    }
}

impl Source for Ranges<'_> {
    fn read(&mut self, _: usize, block: &Block, sink: &mut dyn Sink) {
        for (pid, range) in ranges::in_block(block) {
            if !self.request.scope.has(pid, range.start_ns) {
                continue;
            }
            if self.request.purpose == Purpose::Export {
                self.present(pid, range, Side::Cpu, &format!("{} (CPU)", range.path), sink);
            } else if range.gpu.is_err() && range.kind == RangeKind::Label && range.duration_ns.is_some() {
                self.present(pid, range, Side::Cpu, &range.path, sink);
            }
            if range.gpu.is_ok() {
                self.present(pid, range, Side::Gpu, &range.path, sink);
            }
        }
    }

    /// The queue is named only if the process has several.
    fn row_name(&self, owner: ThreadId, track: &Track) -> String {
        let (lane, _) = self.tracks[&track.key];
        let side = if lane.side == Side::Gpu { "GPU" } else { "CPU" };
        if self.queues[&owner.pid].len() == 1 {
            format!("{side} {}", lane.plural())
        } else {
            format!("{side} {} {}", lane.queue, lane.plural())
        }
    }
}

fn look(slice: &KeptSlice) -> Look {
    let [_, Value::Integer(draws), Value::Integer(first_call), Value::Bool(on_gpu), ..] = slice.values[..]
    else {
        return Look::by_label(slice);
    };
    let (colour, place) = if on_gpu { ("gpu", "on the GPU") } else { ("call", "on the CPU") };
    Look {
        short_label: slice.label.rsplit_once('/').map(|(_, name)| name.into()),
        place: Some(place),
        note: Some(format!("{}, begun by", counted(draws as u64, "draw"))),
        call: Some(CallId(first_call as u64)),
        ..Look::solid(Colour::Named(colour))
    }
}
