//! Writes a Perfetto trace of track events, as a stream.
//!
//! Perfetto pairs ends with beginnings by their order on a track, and says nothing when that goes
//! wrong. So the slices of one track must nest or not overlap, and must be written in order.

use super::messages::{self, Annotation, BEGIN, END, Event, INSTANT, Packet, Process, Thread, Trace};
use prost::Message;
use std::collections::HashMap;
use std::io::{self, Write};

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Track {
    Process(u32),
    /// These two belong to no process.
    Counter {
        name: String,
        unit: String,
    },
    Global(String),
    Thread {
        pid: u32,
        tid: u32,
    },
    /// A row beside a thread's calls.
    Elements {
        pid: u32,
        tid: u32,
    },
    /// A row of a process's own, told apart by its name.
    Named {
        pid: u32,
        name: String,
    },
    /// A row under any other track, or under none. With a unit, it is a counter.
    Child {
        parent: Option<Box<Track>>,
        /// Tells apart those that have the same name.
        source: u32,
        name: String,
        unit: Option<String>,
    },
}

pub enum Value {
    Integer(i64),
    Real(f64),
    Text(String),
}

#[derive(Default)]
pub struct Slice<'a> {
    pub name: &'a str,
    pub category: &'a str,
    pub start_ns: u64,
    /// With none, it is an instant.
    pub duration_ns: Option<u64>,
    pub numbers: &'a [(&'a str, Option<u64>)],
    pub texts: &'a [(&'a str, Option<&'a str>)],
    pub values: &'a [(String, Value)],
    /// An arrow leads from the slice with a `flow_out` to the later one with the same `flow_in`.
    pub flow_out: Option<u64>,
    pub flow_in: Option<u64>,
}

impl Slice<'_> {
    fn annotations(&self) -> Vec<Annotation> {
        let named = |name: &str| Annotation { name: name.into(), ..Annotation::default() };
        let mut annotations = Vec::new();
        for &(name, number) in self.numbers {
            if number.is_some() {
                annotations.push(Annotation { number, ..named(name) });
            }
        }
        for &(name, text) in self.texts {
            if let Some(text) = text {
                annotations.push(Annotation { text: Some(text.into()), ..named(name) });
            }
        }
        for (name, value) in self.values {
            annotations.push(match value {
                Value::Integer(number) => Annotation { integer: Some(*number), ..named(name) },
                Value::Real(number) => Annotation { real: Some(*number), ..named(name) },
                Value::Text(text) => Annotation { text: Some(text.clone()), ..named(name) },
            });
        }
        annotations
    }
}

pub struct Writer<W> {
    out: W,
    uuids: HashMap<Track, u64>,
}

impl<W: Write> Writer<W> {
    pub fn new(out: W) -> Self {
        Self { out, uuids: HashMap::new() }
    }

    fn write(&mut self, packet: Packet) -> io::Result<()> {
        self.out.write_all(&Trace { packet: Some(Packet { sequence: 1, ..packet }) }.encode_to_vec())
    }

    /// Declares a track, unless that has been done. `name` is for a process or a thread.
    pub fn declare(&mut self, track: &Track, name: &str) -> io::Result<u64> {
        if let Some(&uuid) = self.uuids.get(track) {
            return Ok(uuid);
        }
        let mut described = messages::Track::default();
        match track.clone() {
            Track::Counter { name, unit } => {
                (described.name, described.counter) = (name, Some(messages::Counter { unit }))
            }
            Track::Global(name) => described.name = name,
            Track::Process(pid) => described.process = Some(Process { pid, name: name.into() }),
            Track::Thread { pid, tid } => described.thread = Some(Thread { pid, tid, name: name.into() }),
            Track::Elements { pid, tid } => {
                (described.parent, described.name) =
                    (self.declare(&Track::Thread { pid, tid }, "")?, "Elements".into())
            }
            Track::Named { pid, name } => {
                (described.parent, described.name) = (self.declare(&Track::Process(pid), "")?, name)
            }
            Track::Child { parent, name, unit, .. } => {
                if let Some(parent) = parent {
                    described.parent = self.declare(&parent, "")?;
                }
                described.name = name;
                described.counter = unit.map(|unit| messages::Counter { unit });
            }
        }
        let uuid = self.uuids.len() as u64 + 1;
        self.uuids.insert(track.clone(), uuid);
        self.write(Packet { track: Some(messages::Track { uuid, ..described }), ..Packet::default() })?;
        Ok(uuid)
    }

    pub fn slice(&mut self, track: &Track, slice: &Slice) -> io::Result<()> {
        let Some(duration_ns) = slice.duration_ns else { return self.event(INSTANT, track, slice) };
        self.begin(track, slice)?;
        self.end(track, slice.start_ns + duration_ns)
    }

    /// Begins a slice that others may lie inside, whatever its duration says.
    pub fn begin(&mut self, track: &Track, slice: &Slice) -> io::Result<()> {
        self.event(BEGIN, track, slice)
    }

    pub fn count(&mut self, track: &Track, time_ns: u64, value: f64) -> io::Result<()> {
        let event = Event {
            kind: messages::COUNTER,
            track: self.declare(track, "")?,
            value: Some(value),
            ..Event::default()
        };
        self.write(Packet { timestamp: Some(time_ns), event: Some(event), ..Packet::default() })
    }

    pub fn end(&mut self, track: &Track, time_ns: u64) -> io::Result<()> {
        let event = Event { kind: END, track: self.declare(track, "")?, ..Event::default() };
        self.write(Packet { timestamp: Some(time_ns), event: Some(event), ..Packet::default() })
    }

    fn event(&mut self, kind: u32, track: &Track, slice: &Slice) -> io::Result<()> {
        let track = self.declare(track, "")?;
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
        self.write(Packet { timestamp: Some(slice.start_ns), event: Some(event), ..Packet::default() })
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.out.flush()
    }
}
