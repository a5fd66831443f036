//! Writes a Perfetto trace of track events, as a stream.
//!
//! Perfetto pairs ends with beginnings by their order on a track, and says nothing when that goes
//! wrong. So the slices of one track must nest or not overlap, and must be written in order. [`Lanes`]
//! gives slices that may overlap as many tracks as they need.

use super::messages::{
    self, Annotation, BEGIN, COUNTER, END, Event, INSTANT, Packet, Process, Thread, Trace,
};
use framelight_analysis::tracks::{self, Track, Value};
use framelight_capture::{Facts, ThreadId};
use prost::Message;
use rustc_hash::FxHashMap;
use std::io::{self, Write};

/// A track of the trace. The default stands for none, as the parent of those that no process owns.
#[derive(Clone, Copy, Default)]
pub struct Uuid(u64);

#[derive(Default)]
pub struct Slice<'a> {
    pub name: &'a str,
    pub category: &'a str,
    pub start_ns: u64,
    /// With none, it is an instant.
    pub duration_ns: Option<u64>,
    /// Those that are null are left out.
    pub arguments: &'a [(&'a str, Value<'a>)],
    /// An arrow leads from the slice with a `flow_out` to the later one with the same `flow_in`.
    pub flow_out: Option<u64>,
    pub flow_in: Option<u64>,
}

impl Slice<'_> {
    fn annotations(&self) -> Vec<Annotation> {
        let mut annotations = Vec::new();
        for (name, value) in self.arguments {
            let mut annotation = Annotation { name: name.to_string(), ..Annotation::default() };
            match value {
                Value::Null => continue,
                Value::Bool(truth) => annotation.integer = Some(i64::from(*truth)),
                Value::Integer(number) => annotation.integer = Some(*number),
                Value::Real(number) => annotation.real = Some(*number),
                Value::Text(text) => annotation.text = Some(text.to_string()),
            }
            annotations.push(annotation);
        }
        annotations
    }
}

/// The values of the columns that an export has, each with its name.
pub fn arguments<'a>(track: &'a Track, values: &'a [Value]) -> Vec<(&'a str, Value<'a>)> {
    let mut arguments = Vec::new();
    for (column, value) in track.columns.iter().zip(values) {
        if column.is_exported {
            arguments.push((column.name.as_str(), value.clone()));
        }
    }
    arguments
}

pub struct Writer<'a, W> {
    out: W,
    facts: &'a Facts,
    owners: FxHashMap<ThreadId, Uuid>,
    last_uuid: u64,
}

impl<'a, W: Write> Writer<'a, W> {
    pub fn new(out: W, facts: &'a Facts) -> Self {
        Self { out, facts, owners: FxHashMap::default(), last_uuid: 0 }
    }

    fn write(&mut self, packet: Packet) -> io::Result<()> {
        self.out.write_all(&Trace { packet: Some(Packet { sequence: 1, ..packet }) }.encode_to_vec())
    }

    fn describe(&mut self, track: messages::Track) -> io::Result<Uuid> {
        self.last_uuid += 1;
        let uuid = self.last_uuid;
        self.write(Packet { track: Some(messages::Track { uuid, ..track }), ..Packet::default() })?;
        Ok(Uuid(uuid))
    }

    /// The track of a thread or a process, which is described when it is first asked for.
    pub fn owner(&mut self, owner: ThreadId) -> io::Result<Uuid> {
        if let Some(&uuid) = self.owners.get(&owner) {
            return Ok(uuid);
        }
        let Some(pid) = tracks::pid_of(owner) else { return Ok(Uuid::default()) };
        let mut track = messages::Track::default();
        if let Some(tid) = tracks::tid_of(owner) {
            self.owner(ThreadId { pid, tid: 0 })?;
            let name = self.facts.threads.get(&owner).cloned().unwrap_or_default();
            track.thread = Some(Thread { pid, tid, name });
        } else {
            let name = self.facts.process_name(pid).unwrap_or_default().into();
            track.process = Some(Process { pid, name });
        }
        let uuid = self.describe(track)?;
        self.owners.insert(owner, uuid);
        Ok(uuid)
    }

    /// Makes another track under an owner's. With a unit, it is a counter.
    pub fn add_track(&mut self, owner: ThreadId, name: &str, unit: Option<&str>) -> io::Result<Uuid> {
        let Uuid(parent) = self.owner(owner)?;
        let counter = unit.map(|unit| messages::Counter { unit: unit.into() });
        self.describe(messages::Track { parent, name: name.into(), counter, ..messages::Track::default() })
    }

    pub fn slice(&mut self, track: Uuid, slice: &Slice) -> io::Result<()> {
        let Some(duration_ns) = slice.duration_ns else { return self.named_event(INSTANT, track, slice) };
        self.begin(track, slice)?;
        self.end(track, slice.start_ns + duration_ns)
    }

    /// Begins a slice that others may lie inside, whatever its duration says.
    pub fn begin(&mut self, track: Uuid, slice: &Slice) -> io::Result<()> {
        self.named_event(BEGIN, track, slice)
    }

    pub fn end(&mut self, Uuid(track): Uuid, time_ns: u64) -> io::Result<()> {
        self.event(time_ns, Event { kind: END, track, ..Event::default() })
    }

    pub fn count(&mut self, Uuid(track): Uuid, time_ns: u64, value: f64) -> io::Result<()> {
        self.event(time_ns, Event { kind: COUNTER, track, value: Some(value), ..Event::default() })
    }

    fn named_event(&mut self, kind: u32, Uuid(track): Uuid, slice: &Slice) -> io::Result<()> {
        let event = Event {
            annotations: slice.annotations(),
            kind,
            track,
            category: slice.category.into(),
            name: Some(slice.name.into()),
            value: None,
            flow_out: slice.flow_out,
            flow_in: slice.flow_in,
        };
        self.event(slice.start_ns, event)
    }

    fn event(&mut self, time_ns: u64, event: Event) -> io::Result<()> {
        self.write(Packet { timestamp: Some(time_ns), event: Some(event), ..Packet::default() })
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

pub fn lane_name(title: &str, lane: usize) -> String {
    if lane == 0 { title.into() } else { format!("{title}, row {}", lane + 1) }
}

/// One owner's tracks of one title. Each slice goes on the first that is free at its start.
#[derive(Default)]
pub struct Lanes {
    /// Each with the end of its last slice.
    tracks: Vec<(Uuid, u64)>,
}

impl Lanes {
    pub fn write(
        &mut self,
        writer: &mut Writer<impl Write>,
        owner: ThreadId,
        title: &str,
        slice: &Slice,
    ) -> io::Result<()> {
        let free = self.tracks.iter().position(|&(_, end_ns)| end_ns <= slice.start_ns);
        let lane = free.unwrap_or(self.tracks.len());
        if free.is_none() {
            self.tracks.push((writer.add_track(owner, &lane_name(title, lane), None)?, 0));
        }
        let (track, end_ns) = &mut self.tracks[lane];
        *end_ns = slice.start_ns + slice.duration_ns.unwrap_or(0);
        writer.slice(*track, slice)
    }
}
