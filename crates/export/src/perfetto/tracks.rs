//! Writes the tracks of every source, each under the track of its owner.
//!
//! Most events come in order, and are written at once. Those of a track whose slices come in any order are
//! held in an index until the end, which gives them lanes and joins them to their stacks.
//!
//! Perfetto draws a flow from one slice to the start of another, whereas a wake leads from a moment to a
//! slice's end. So each end of such a flow gets an instant: one on a track of the thread that it comes
//! from, and one inside the slice, at its end.

use super::nesting::Nest;
use super::protocol::{Lanes, Slice, Uuid, Writer, arguments, lane_name};
use framelight_analysis::scope::Scope;
use framelight_analysis::tracks::{
    self, IndexBuilder, KeptSlice, Link, Order, Point, Row, Sink, Track, TrackIndex, TrackKey, Value,
};
use framelight_capture::{Capture, Facts, Flow, Stack, ThreadId};
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;
use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;

/// Links between slices have the ids below this.
const FIRST_FLOW_ID: u64 = 1 << 62;
const FLOW_CATEGORY: &str = "flow";

type ByRow<T> = FxHashMap<(ThreadId, TrackKey), T>;

/// Finds what belongs to one owner's track, or makes it.
fn of_row<'a, T>(
    known: &'a mut ByRow<T>,
    owner: ThreadId,
    track: &Track,
    make: impl FnOnce() -> io::Result<T>,
) -> io::Result<&'a mut T> {
    Ok(match known.entry((owner, track.key)) {
        Entry::Occupied(entry) => entry.into_mut(),
        Entry::Vacant(entry) => entry.insert(make()?),
    })
}

pub struct TrackWriter<'a, W> {
    writer: Writer<'a, W>,
    facts: &'a Facts,
    scope: &'a Scope,
    lanes: ByRow<Lanes>,
    nests: ByRow<Nest>,
    counters: ByRow<Uuid>,
    held: IndexBuilder,
    /// The first failure. Nothing is written after it.
    outcome: io::Result<()>,
}

impl<'a, W: Write> TrackWriter<'a, W> {
    pub fn new(writer: Writer<'a, W>, capture: &'a Capture, scope: &'a Scope) -> Self {
        Self {
            writer,
            facts: capture.facts(),
            scope,
            lanes: ByRow::default(),
            nests: ByRow::default(),
            counters: ByRow::default(),
            held: IndexBuilder::new(capture.duration_ns()),
            outcome: Ok(()),
        }
    }

    /// Writes something else into the same trace. [`Self::finish`] tells of a failure.
    pub fn with_writer(&mut self, write: impl FnOnce(&mut Writer<'a, W>) -> io::Result<()>) {
        if self.outcome.is_ok() {
            self.outcome = write(&mut self.writer);
        }
    }

    fn stream_slice(&mut self, owner: ThreadId, track: &Track, slice: &tracks::Slice) -> io::Result<()> {
        if let Some(nesting) = slice.nesting {
            let nest = of_row(&mut self.nests, owner, track, || {
                Ok(Nest::new(self.writer.add_track(owner, &track.title, None)?, self.scope.span_ns.clone()))
            })?;
            return nest.write(&mut self.writer, track, slice, nesting);
        }
        let mut written = Slice {
            name: slice.label,
            category: &track.category,
            start_ns: slice.start_ns,
            duration_ns: slice.duration_ns,
            arguments: &arguments(track, slice.values),
            ..Slice::default()
        };
        // No flow may have the id 0.
        match slice.link {
            Some(Link::From(number)) => written.flow_out = Some(number + 1),
            Some(Link::To(number)) => written.flow_in = Some(number + 1),
            None => {}
        }
        self.lanes.entry((owner, track.key)).or_default().write(
            &mut self.writer,
            owner,
            &track.title,
            &written,
        )
    }

    fn stream_point(&mut self, owner: ThreadId, track: &Track, point: &Point) -> io::Result<()> {
        let Some(value) = point.value else { return Ok(()) };
        let add_track = || self.writer.add_track(owner, &track.title, track.unit.as_deref());
        let uuid = *of_row(&mut self.counters, owner, track, add_track)?;
        self.writer.count(uuid, point.start_ns, value)
    }

    pub fn finish(self) -> io::Result<()> {
        self.outcome?;
        let index = self.held.finish();
        let mut held = HeldRows {
            writer: self.writer,
            index: &index,
            facts: self.facts,
            scope: self.scope,
            flow_starts: ByRow::default(),
            next_flow_id: FIRST_FLOW_ID,
        };
        for row in &index.rows {
            held.write_row(row)?;
        }
        held.writer.flush()
    }
}

impl<W: Write> Sink for TrackWriter<'_, W> {
    fn slice(&mut self, owner: ThreadId, track: &Arc<Track>, slice: &tracks::Slice) {
        if track.order == Order::Any {
            self.held.slice(owner, track, slice);
        } else if self.outcome.is_ok() {
            self.outcome = self.stream_slice(owner, track, slice);
        }
    }

    fn point(&mut self, owner: ThreadId, track: &Arc<Track>, point: &Point) {
        // Perfetto sorts a counter's values itself.
        if self.outcome.is_ok() {
            self.outcome = self.stream_point(owner, track, point);
        }
    }

    fn stack(&mut self, owner: ThreadId, stack: &Stack) {
        self.held.stack(owner, stack);
    }
}

struct HeldRows<'a, W> {
    writer: Writer<'a, W>,
    index: &'a TrackIndex,
    facts: &'a Facts,
    scope: &'a Scope,
    /// The tracks of the instants at which flows begin.
    flow_starts: ByRow<Uuid>,
    next_flow_id: u64,
}

impl<W: Write> HeldRows<'_, W> {
    fn write_row(&mut self, row: &Row) -> io::Result<()> {
        let uuid = self.writer.add_track(row.owner, &lane_name(&row.track.title, row.lane), None)?;
        for (span, slice) in self.index.slices(row) {
            self.write_slice(row, uuid, span, &slice)?;
        }
        Ok(())
    }

    /// Its arguments are the columns that it has in SQL.
    fn write_slice(&mut self, row: &Row, uuid: Uuid, span: Range<u64>, slice: &KeptSlice) -> io::Result<()> {
        let track = &row.track;
        let flow_name = track.flow_name().unwrap_or_default();
        let [pid_name, tid_name, time_name] = ["pid", "tid", "ns"].map(|part| format!("{flow_name}_{part}"));
        let mut arguments = arguments(track, &slice.values);
        if let Some(flow) = slice.flow {
            arguments.push((&pid_name, tracks::pid_of(flow.from).into()));
            arguments.push((&tid_name, tracks::tid_of(flow.from).into()));
            arguments.push((&time_name, flow.time_ns.into()));
        }
        if let Some(stack) = self.index.stack(row, span.start) {
            if let Some(text) = tracks::stack_text(self.facts, &stack.symbols) {
                arguments.push(("stack", Value::Text(text.into())));
            }
            arguments.push(("variable", stack.variable.as_deref().into()));
        }

        let begun = Slice {
            name: &slice.label,
            category: &track.category,
            start_ns: span.start,
            arguments: &arguments,
            ..Slice::default()
        };
        self.writer.begin(uuid, &begun)?;
        if let Some(flow) = slice.flow {
            self.write_flow(track, flow, uuid, span.end)?;
        }
        self.writer.end(uuid, span.end)
    }

    fn write_flow(&mut self, track: &Track, flow: Flow, to: Uuid, end_ns: u64) -> io::Result<()> {
        if !tracks::is_wanted(flow.from, self.scope.pid) || flow.time_ns < self.scope.span_ns.start {
            return Ok(());
        }
        let id = Some(self.next_flow_id);
        self.next_flow_id += 1;
        let name = track.flow_name().unwrap_or_default();
        let add_track = || self.writer.add_track(flow.from, &format!("{}: {name}", track.title), None);
        let from = *of_row(&mut self.flow_starts, flow.from, track, add_track)?;
        // Perfetto drops a flow that ends before it begins.
        let start_ns = flow.time_ns.min(end_ns);
        let start = Slice { name, category: FLOW_CATEGORY, start_ns, flow_out: id, ..Slice::default() };
        self.writer.slice(from, &start)?;
        let end =
            Slice { name: "end", category: FLOW_CATEGORY, start_ns: end_ns, flow_in: id, ..Slice::default() };
        self.writer.slice(to, &end)
    }
}
