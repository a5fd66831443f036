//! The traces of gst-instruments: records of 512 bytes, as a 64-bit little-endian machine lays them out.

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
/// Far above what a real trace has. With more of any, the rest of the file is left out.
const MOST_THINGS: usize = 100_000;
const DEEPEST: usize = u8::MAX as usize;
/// The counts of a list of buffers are left unset, and are then nearly always larger than these.
const MOST_BUFFERS: u64 = 1 << 16;
const MOST_BYTES: u64 = 1 << 32;

const DISCOVERED: u32 = 1;
const ENTERED: u32 = 2;
const EXITED: u32 = 3;
const DATA: u32 = 4;

#[derive(Clone, Copy)]
struct Record<'a>(&'a [u8; RECORD_BYTES]);

impl Record<'_> {
    fn number(self, at: usize) -> u64 {
        self.0[at..].first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes))
    }

    fn kind(self) -> u32 {
        self.number(0) as u32
    }

    fn name(self, at: usize) -> String {
        let field = self.0[at..at + NAME_BYTES].split(|&byte| byte == 0).next();
        String::from_utf8_lossy(field.unwrap_or_default()).into_owned()
    }

    /// There is no magic number, but no kind fills its record.
    fn is_plausible(self) -> bool {
        let has_time = self.kind() == DISCOVERED || self.number(8) < 1 << 56;
        (DISCOVERED..=DATA).contains(&self.kind()) && has_time && self.0[320..].iter().all(|&byte| byte == 0)
    }
}

/// `start` is how the file begins.
pub fn is_trace(start: &[u8]) -> bool {
    start.first_chunk().map(Record).is_some_and(|first| first.is_plausible() && first.number(16) != 0)
}

struct Thread {
    out: ThreadWriter,
    /// The caller of the outermost call, and then each element that was entered.
    stack: Vec<Option<ElementId>>,
    /// The time and the CPU clock of its last record.
    last: Option<(u64, u64)>,
}

impl Thread {
    fn step(&mut self, time_ns: u64, kind: StepKind, writer: &mut Writer<impl Write>) {
        writer.event(&mut self.out, EventKind::Step(Step { time_ns, kind }));
    }

    fn read_clock(&mut self, time_ns: u64, cpu_ns: u64, writer: &mut Writer<impl Write>) {
        let (since_ns, before_ns) = self.last.replace((time_ns, cpu_ns)).unwrap_or((time_ns, cpu_ns));
        let ns = cpu_ns.saturating_sub(before_ns);
        // The trace does not tell sleep from waiting for a processor, which seldom takes this much.
        self.step(
            time_ns,
            StepKind::Cpu { ns, slept: ns < time_ns.saturating_sub(since_ns) / 8, own_ns: 0 },
            writer,
        );
    }

    fn write_turn(&mut self, time_ns: u64, writer: &mut Writer<impl Write>) {
        let turn = self.stack.iter().enumerate().rev().find_map(|(depth, &element)| {
            let activity = if depth == 0 { Activity::Task } else { Activity::Push };
            Some(Turn { element: element?, activity, depth: depth as u8 })
        });
        self.step(time_ns, StepKind::Turn(turn), writer);
    }
}

#[derive(Default)]
struct Graph {
    /// By address.
    elements: HashMap<u64, Element>,
    /// By its elements and pads.
    links: HashMap<(Option<ElementId>, Option<ElementId>, u64, u64), LinkId>,
}

impl Graph {
    /// The element at an address. One of another name is a new one there.
    fn element(
        &mut self,
        address: u64,
        name: Option<String>,
        writer: &mut Writer<impl Write>,
    ) -> Option<&mut Element> {
        let is_new = |known: Option<&Element>| {
            known.is_none_or(|known| {
                name.as_ref().is_some_and(|name| !known.name.is_empty() && known.name != *name)
            })
        };
        if address != 0 && is_new(self.elements.get(&address)) {
            let (id, name) = (writer.next_element_id(), String::new());
            let new =
                Element { id, pid: PID, name, factory: None, type_name: None, parent: None, is_bin: false };
            self.elements.insert(address, new);
        }
        let element = self.elements.get_mut(&address)?;
        if let Some(name) = name.filter(|_| element.name.is_empty()) {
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
        let parent = self.element(record.number(296), None, writer).map(|bin| {
            bin.is_bin = true;
            bin.clone()
        });
        if let Some(element) = self.element(record.number(32), Some(record.name(40)), writer) {
            (element.type_name, element.parent) = (Some(record.name(168)), parent.as_ref().map(|bin| bin.id));
            writer.fact(Fact::Element(element.clone()));
        }
        parent.into_iter().filter(|bin| !bin.name.is_empty()).for_each(|bin| writer.fact(Fact::Element(bin)));
    }

    fn link(&mut self, record: Record, writer: &mut Writer<impl Write>) -> LinkId {
        let [from, to] = [40, 48].map(|at| self.id(record.number(at), None, writer));
        *self.links.entry((from, to, record.number(56), record.number(64))).or_insert_with(|| {
            let id = writer.next_link_id();
            writer.fact(Fact::Link(Link { id, from, from_pad: None, to, to_pad: None, caps: None }));
            id
        })
    }
}

fn add(record: Record, graph: &mut Graph, thread: &mut Thread, writer: &mut Writer<impl Write>) {
    let time_ns = record.number(8);
    match record.kind() {
        ENTERED => {
            let [caller, callee] = [(32, 48), (40, 176)]
                .map(|(address, name)| graph.id(record.number(address), Some(record.name(name)), writer));
            // The time between outermost calls goes to whoever makes the next.
            if thread.stack.len() <= 1 && thread.stack != [caller] {
                thread.stack = vec![caller];
                thread.write_turn(thread.last.map_or(time_ns, |(since_ns, _)| since_ns), writer);
            }
            thread.read_clock(time_ns, record.number(304), writer);
            thread.stack.truncate(DEEPEST);
            thread.stack.push(callee);
        }
        EXITED => {
            let callee = graph.id(record.number(32), None, writer);
            thread.read_clock(time_ns, record.number(168), writer);
            let entered =
                thread.stack.iter().rposition(|&element| element == callee).filter(|&depth| depth > 0);
            entered.into_iter().for_each(|depth| thread.stack.truncate(depth));
        }
        _ => {
            let (buffers, bytes) = (u64::from(record.number(72) as u32), record.number(80));
            if buffers > MOST_BUFFERS || bytes > MOST_BYTES {
                let message =
                    "the sizes of some lists of buffers are missing: gst-instruments does not record them";
                return writer.fact(Fact::Missing { message: message.into() });
            }
            // With no timestamps to go by, each buffer has a key that matches no other.
            let transfer = Transfer { link: graph.link(record, writer), buffers, bytes, key: time_ns };
            return thread.step(time_ns, StepKind::Transfer(transfer), writer);
        }
    }
    thread.write_turn(time_ns, writer);
}

pub fn import(mut input: impl Read, out: impl Write) -> io::Result<()> {
    let mut writer = Writer::new(out, Box::new(()))?;
    let (mut graph, mut threads, mut end_ns) = (Graph::default(), HashMap::new(), 0);
    let mut bytes = Vec::new();
    let damage = loop {
        bytes.clear();
        input.by_ref().take(RECORD_BYTES as u64).read_to_end(&mut bytes)?;
        match bytes.first_chunk().map(Record) {
            None => break (!bytes.is_empty()).then_some("the trace is cut short in the middle of a record"),
            Some(_) if graph.elements.len().max(graph.links.len()).max(threads.len()) > MOST_THINGS => {
                break Some(
                    "the rest of the trace is left out: it has over 100,000 elements, links or threads",
                );
            }
            Some(record) if !record.is_plausible() => {
                writer.fact(Fact::Missing { message: "some records of the trace are damaged".into() })
            }
            Some(record) if record.kind() == DISCOVERED => graph.discover(record, &mut writer),
            Some(record) => {
                let id = ThreadId { pid: PID, tid: threads.len() as u32 + 1 };
                let new = || Thread { out: ThreadWriter::new(id), stack: Vec::new(), last: None };
                add(record, &mut graph, threads.entry(record.number(24)).or_insert_with(new), &mut writer);
                end_ns = end_ns.max(record.number(8));
            }
        }
    };
    damage.into_iter().for_each(|message| writer.fact(Fact::Missing { message: message.into() }));
    for thread in threads.values_mut() {
        thread.stack.clear();
        thread.write_turn(thread.last.map_or(0, |(time_ns, _)| time_ns), &mut writer);
    }
    writer.fact(Fact::Exit(Exit { pid: PID, time_ns: end_ns, status: None, launched: false }));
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
