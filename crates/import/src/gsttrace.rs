//! Turns a trace of gst-instruments into a capture of a pipeline.
//!
//! The file is its tracer's structures as a 64-bit little-endian machine lays them out, each padded to 512 bytes.
//! A record says that an element was discovered, that a thread entered or left an element, or that data went
//! over a link. Elements are known by their addresses, which are used again after an element is freed.
//!
//! A capture instead says whose turn it is on each thread. So a stack of elements is kept for each thread, and
//! the element at its top has the turn.

use framelight_capture::{
    Activity, Element, ElementId, EventKind, Exit, Fact, Link, LinkId, Step, StepKind, ThreadId,
    ThreadWriter, Transfer, Turn, Writer,
};
use std::collections::HashMap;
use std::io::{self, Read, Write};

const RECORD_BYTES: usize = 512;
const NAME_BYTES: usize = 128;
/// A trace names no process.
const PID: u32 = 1;
/// A real trace has far fewer elements, links and threads. With more of any, the rest of the file is left out.
const MAX_OF_A_KIND: usize = 100_000;
const MAX_DEPTH: usize = u8::MAX as usize;
/// The counts of a list of buffers are left unset, and are then nearly always larger than these.
const MAX_BUFFERS: u64 = 1 << 16;
const MAX_BYTES: u64 = 1 << 32;

// The kinds of record.
const DISCOVERED: u32 = 1;
const ENTERED: u32 = 2;
const EXITED: u32 = 3;
const DATA: u32 = 4;

/// The offsets of the fields that every record has. The modules below have those of each kind.
mod header {
    pub const KIND: usize = 0;
    pub const TIME: usize = 8;
    pub const PIPELINE: usize = 16;
    pub const THREAD: usize = 24;
    /// No kind of record has a field from here on.
    pub const PADDING: usize = 320;
}

mod discovered {
    pub const ELEMENT: usize = 32;
    pub const NAME: usize = 40;
    pub const TYPE_NAME: usize = 168;
    pub const PARENT: usize = 296;
}

mod entered {
    pub const CALLER: usize = 32;
    pub const CALLEE: usize = 40;
    pub const CALLER_NAME: usize = 48;
    pub const CALLEE_NAME: usize = 176;
    pub const CPU_TIME: usize = 304;
}

mod exited {
    pub const CALLEE: usize = 32;
    pub const CPU_TIME: usize = 168;
}

mod data {
    pub const FROM: usize = 40;
    pub const TO: usize = 48;
    pub const FROM_PAD: usize = 56;
    pub const TO_PAD: usize = 64;
    pub const BUFFERS: usize = 72;
    pub const BYTES: usize = 80;
}

#[derive(Clone, Copy)]
struct Record<'a>(&'a [u8; RECORD_BYTES]);

impl Record<'_> {
    fn number(self, offset: usize) -> u64 {
        self.0[offset..].first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes))
    }

    fn name(self, offset: usize) -> String {
        let field = self.0[offset..offset + NAME_BYTES].split(|&byte| byte == 0).next();
        String::from_utf8_lossy(field.unwrap_or_default()).into_owned()
    }

    fn kind(self) -> u32 {
        self.number(header::KIND) as u32
    }

    fn time_ns(self) -> u64 {
        self.number(header::TIME)
    }

    /// The format has no magic number, so a record is judged by its kind, its time and its padding.
    fn is_plausible(self) -> bool {
        let has_time = self.kind() == DISCOVERED || self.time_ns() < 1 << 56;
        let is_padded = self.0[header::PADDING..].iter().all(|&byte| byte == 0);
        (DISCOVERED..=DATA).contains(&self.kind()) && has_time && is_padded
    }
}

/// `start` is how the file begins.
pub fn is_trace(start: &[u8]) -> bool {
    let first = start.first_chunk().map(Record);
    first.is_some_and(|first| first.is_plausible() && first.number(header::PIPELINE) != 0)
}

#[derive(Clone, Copy)]
struct ClockReading {
    time_ns: u64,
    cpu_ns: u64,
}

struct Thread {
    out: ThreadWriter,
    /// The caller of the outermost call, and then each element that was entered.
    stack: Vec<Option<ElementId>>,
    last_reading: Option<ClockReading>,
}

impl Thread {
    fn step(&mut self, time_ns: u64, kind: StepKind, writer: &mut Writer<impl Write>) {
        writer.event(&mut self.out, EventKind::Step(Step { time_ns, kind }));
    }

    /// Writes the CPU time since the thread's last reading.
    fn write_cpu_time(&mut self, now: ClockReading, writer: &mut Writer<impl Write>) {
        let last = self.last_reading.replace(now).unwrap_or(now);
        let ns = now.cpu_ns.saturating_sub(last.cpu_ns);
        // The trace does not tell sleep from waiting for a processor, which seldom takes this much.
        let slept = ns < now.time_ns.saturating_sub(last.time_ns) / 8;
        self.step(now.time_ns, StepKind::Cpu { ns, slept, own_ns: 0 }, writer);
    }

    /// Gives the turn to the innermost element that is known.
    fn write_turn(&mut self, time_ns: u64, writer: &mut Writer<impl Write>) {
        let turn = self.stack.iter().enumerate().rev().find_map(|(depth, &element)| {
            let activity = if depth == 0 { Activity::Task } else { Activity::Push };
            Some(Turn { element: element?, activity, depth: depth as u8 })
        });
        self.step(time_ns, StepKind::Turn(turn), writer);
    }

    fn enter(&mut self, record: Record, graph: &mut Graph, writer: &mut Writer<impl Write>) {
        let time_ns = record.time_ns();
        let caller =
            graph.id(record.number(entered::CALLER), Some(record.name(entered::CALLER_NAME)), writer);
        let callee =
            graph.id(record.number(entered::CALLEE), Some(record.name(entered::CALLEE_NAME)), writer);
        // The time between outermost calls goes to whoever makes the next.
        if self.stack.len() <= 1 && self.stack != [caller] {
            self.stack = vec![caller];
            self.write_turn(self.last_reading.map_or(time_ns, |last| last.time_ns), writer);
        }
        self.write_cpu_time(ClockReading { time_ns, cpu_ns: record.number(entered::CPU_TIME) }, writer);
        self.stack.truncate(MAX_DEPTH);
        self.stack.push(callee);
        self.write_turn(time_ns, writer);
    }

    fn exit(&mut self, record: Record, graph: &mut Graph, writer: &mut Writer<impl Write>) {
        let time_ns = record.time_ns();
        let callee = graph.id(record.number(exited::CALLEE), None, writer);
        self.write_cpu_time(ClockReading { time_ns, cpu_ns: record.number(exited::CPU_TIME) }, writer);
        if let Some(depth @ 1..) = self.stack.iter().rposition(|&element| element == callee) {
            self.stack.truncate(depth);
        }
        self.write_turn(time_ns, writer);
    }

    fn transfer(&mut self, record: Record, graph: &mut Graph, writer: &mut Writer<impl Write>) {
        let time_ns = record.time_ns();
        let buffers = u64::from(record.number(data::BUFFERS) as u32);
        let bytes = record.number(data::BYTES);
        if buffers > MAX_BUFFERS || bytes > MAX_BYTES {
            let message =
                "the sizes of some lists of buffers are missing: gst-instruments does not record them";
            writer.fact(Fact::Missing { message: message.into() });
            return;
        }
        // With no timestamps to go by, each buffer has a key that matches no other.
        let transfer =
            Transfer { link: graph.link(record, writer), buffers, bytes, key: time_ns, packet: None };
        self.step(time_ns, StepKind::Transfer(transfer), writer);
    }
}

#[derive(PartialEq, Eq, Hash)]
struct LinkEnds {
    from: Option<ElementId>,
    to: Option<ElementId>,
    from_pad: u64,
    to_pad: u64,
}

#[derive(Default)]
struct Graph {
    /// The key is the element's address.
    elements: HashMap<u64, Element>,
    links: HashMap<LinkEnds, LinkId>,
}

impl Graph {
    /// The element at an address. One of another name is a new one there. An element is written once it has a name.
    fn element(
        &mut self,
        address: u64,
        name: Option<String>,
        writer: &mut Writer<impl Write>,
    ) -> Option<&mut Element> {
        let is_new = match (self.elements.get(&address), &name) {
            (None, _) => true,
            (Some(known), Some(name)) => !known.name.is_empty() && known.name != *name,
            (Some(_), None) => false,
        };
        if address != 0 && is_new {
            let new = Element {
                id: writer.next_element_id(),
                pid: PID,
                name: String::new(),
                factory: None,
                type_name: None,
                parent: None,
                is_bin: false,
                role: None,
                is_live: false,
                latency_ns: None,
            };
            self.elements.insert(address, new);
        }
        let element = self.elements.get_mut(&address)?;
        if element.name.is_empty()
            && let Some(name) = name
        {
            element.name = name;
            writer.fact(Fact::Element(element.clone()));
        }
        Some(element)
    }

    fn id(
        &mut self,
        address: u64,
        name: Option<String>,
        writer: &mut Writer<impl Write>,
    ) -> Option<ElementId> {
        self.element(address, name, writer).map(|element| element.id)
    }

    fn discover(&mut self, record: Record, writer: &mut Writer<impl Write>) {
        let mut parent = None;
        if let Some(bin) = self.element(record.number(discovered::PARENT), None, writer) {
            bin.is_bin = true;
            parent = Some(bin.clone());
        }
        let name = record.name(discovered::NAME);
        if let Some(element) = self.element(record.number(discovered::ELEMENT), Some(name), writer) {
            element.type_name = Some(record.name(discovered::TYPE_NAME));
            element.parent = parent.as_ref().map(|bin| bin.id);
            writer.fact(Fact::Element(element.clone()));
        }
        // The parent is written again, since only now is it known to be a bin.
        if let Some(bin) = parent
            && !bin.name.is_empty()
        {
            writer.fact(Fact::Element(bin));
        }
    }

    fn link(&mut self, record: Record, writer: &mut Writer<impl Write>) -> LinkId {
        let from = self.id(record.number(data::FROM), None, writer);
        let to = self.id(record.number(data::TO), None, writer);
        let ends = LinkEnds {
            from,
            to,
            from_pad: record.number(data::FROM_PAD),
            to_pad: record.number(data::TO_PAD),
        };
        *self.links.entry(ends).or_insert_with(|| {
            let id = writer.next_link_id();
            writer.fact(Fact::Link(Link {
                id,
                from,
                from_pad: None,
                to,
                to_pad: None,
                caps: None,
                time_shift_ns: None,
            }));
            id
        })
    }
}

#[derive(Default)]
struct Importer {
    graph: Graph,
    /// The key is the address of the thread's `GThread`.
    threads: HashMap<u64, Thread>,
    end_ns: u64,
}

impl Importer {
    fn is_full(&self) -> bool {
        self.graph.elements.len().max(self.graph.links.len()).max(self.threads.len()) > MAX_OF_A_KIND
    }

    fn add(&mut self, record: Record, writer: &mut Writer<impl Write>) {
        if !record.is_plausible() {
            writer.fact(Fact::Missing { message: "some records of the trace are damaged".into() });
            return;
        }
        if record.kind() == DISCOVERED {
            self.graph.discover(record, writer);
            return;
        }
        let id = ThreadId { pid: PID, tid: self.threads.len() as u32 + 1 };
        let new = || Thread { out: ThreadWriter::new(id), stack: Vec::new(), last_reading: None };
        let thread = self.threads.entry(record.number(header::THREAD)).or_insert_with(new);
        match record.kind() {
            ENTERED => thread.enter(record, &mut self.graph, writer),
            EXITED => thread.exit(record, &mut self.graph, writer),
            _ => thread.transfer(record, &mut self.graph, writer),
        }
        self.end_ns = self.end_ns.max(record.time_ns());
    }

    fn finish(mut self, writer: &mut Writer<impl Write>) {
        for thread in self.threads.values_mut() {
            thread.stack.clear();
            thread.write_turn(thread.last_reading.map_or(0, |last| last.time_ns), writer);
        }
        writer.fact(Fact::Exit(Exit { pid: PID, time_ns: self.end_ns, status: None, launched: false }));
    }
}

pub fn import(mut input: impl Read, out: impl Write) -> io::Result<()> {
    let mut writer = Writer::new(out, Box::new(()))?;
    let mut importer = Importer::default();
    let mut bytes = Vec::new();
    let damage = loop {
        bytes.clear();
        input.by_ref().take(RECORD_BYTES as u64).read_to_end(&mut bytes)?;
        if bytes.is_empty() {
            break None;
        }
        let Some(record) = bytes.first_chunk().map(Record) else {
            break Some("the trace is cut short in the middle of a record");
        };
        if importer.is_full() {
            break Some("the rest of the trace is left out: it has over 100,000 elements, links or threads");
        }
        importer.add(record, &mut writer);
    };
    if let Some(message) = damage {
        writer.fact(Fact::Missing { message: message.into() });
    }
    importer.finish(&mut writer);
    writer.finish().map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;
    use framelight_capture::Capture;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default() })]

        #[test]
        fn any_run_of_records_becomes_a_capture_that_opens(
            records in prop::collection::vec((0..6u64, prop::array::uniform32(prop_oneof![0..4u64, any::<u64>()])), 0..40),
            cut in 0..RECORD_BYTES,
        ) {
            let record = |&(kind, words): &(u64, [u64; 32])| [&[kind], &words[..], &[0; 31]].concat();
            let bytes: Vec<_> = records.iter().flat_map(record).flat_map(u64::to_le_bytes).collect();
            let file = tempfile::NamedTempFile::new().unwrap();
            import(&bytes[..bytes.len().saturating_sub(cut)], file.as_file()).unwrap();
            let capture = Capture::open(file.path()).unwrap();
            prop_assert_eq!(capture.blocks().count(), capture.summaries().len());
            let is_told = capture.damage().iter().any(|message| message.contains("cut short"));
            prop_assert_eq!(is_told, cut > 0 && !records.is_empty());
        }
    }
}
