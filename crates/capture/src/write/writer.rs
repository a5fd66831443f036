//! Writes a capture front to back, so that whatever reached the disk can be read.
//!
//! Calls and events gather in a block, which is written when it is full or old. The data and the names
//! that a block needs are written before it, so a file that is cut anywhere is whole up to there.
//!
//! A call is written when it is entered, in case it never returns. If it returns while its block is still
//! in memory, its row is completed in place. Otherwise it becomes a *late return* in the summary of a later
//! block. Readers keep all late returns in memory, so there must be few.

mod pausing;

use crate::encoding::bytes::Input;
use crate::encoding::columns::{Effort, Packer};
use crate::encoding::container::{self, MAX_PAYLOAD_BYTES, VERSION, kind, put_record};
use crate::encoding::pack::PackBuilder;
use crate::model::event::{AddedCall, Event, EventKind};
use crate::model::facts::{Fact, Facts};
use crate::model::ids::{CallId, FrameNumber};
use crate::model::names::{FunctionId, Tables, Vocabulary};
use crate::model::pipeline::{ElementId, LinkId};
use crate::model::range::{Range, RangeKind, Unavailable};
use crate::model::signature::Signature;
use crate::model::summary::{FrameSpan, LateReturn, Progress, Source, Summary, ThreadId};
use crate::model::value::Row;
use crate::read::reader::Capture;
use crate::write::builder::{Builder, Section, ThreadWriter};
use crate::write::index::IndexWriter;
use crate::write::name_collector::NameCollector;
use framelight_wire::attachment::{Attachment, Hash, PIECE_BYTES};
use std::collections::HashMap;
use std::io::{self, Read, Write};

const BLOCK_CALLS: usize = 32_768;
const BLOCK_BYTES: usize = 4 << 20;
const BLOCK_EVENTS: usize = 32_768;
const BLOCK_AGE_NS: u64 = 200_000_000;
/// Leaves room among the ids for every function of the vocabulary.
const MOST_DECLARED: usize = 16_384;
const BLOCKS_PER_CHECKPOINT: u64 = 64;

/// A call that was written while it was still running.
#[derive(Debug)]
pub struct OpenCall {
    id: CallId,
    function: FunctionId,
    start_ns: u64,
    /// Where its row ends in its function's section.
    row_end: usize,
    /// Outputs can only be named together with the inputs.
    inputs: Vec<u8>,
}

/// Calls must come in order of entry. After a failure to write, all is dropped and
/// [`Writer::error`] tells why.
pub struct Writer<W> {
    out: W,
    error: Option<io::Error>,
    offset: u64,
    index: IndexWriter,
    /// An index grows with the capture, so one that may go on for ever has none.
    pub is_endless: bool,
    /// A block this old ends at the next present, and at twice the age it ends anyway. That bounds what
    /// the recorder's own death can cost.
    pub block_age_ns: u64,
    packer: Packer,
    builder: Builder,
    pack: PackBuilder,
    block_number: u64,
    /// The number of calls at which the block ends.
    block_limit: usize,
    block_since_ns: Option<u64>,
    block_is_old: bool,
    last_start_ns: u64,
    ranges: u64,
    /// How many ids have gone to elements and links.
    pipeline_ids: u32,
    /// Of each process, up to the last block.
    frames: HashMap<u32, Progress>,
    /// How many of those were skipped, and so are not in the capture.
    skipped: HashMap<u32, Progress>,
    /// The ids of the function that the recording's `frames_at` names.
    frame_functions: Vec<FunctionId>,
    collector: NameCollector,
    facts: Facts,
    /// The time of the latest [`Writer::tick`].
    now_ns: Option<u64>,
    pausing: pausing::Pausing,
}

impl<W: Write> Writer<W> {
    pub fn new(out: W, vocabulary: Box<dyn Vocabulary>) -> io::Result<Self> {
        let mut writer = Self {
            out,
            error: None,
            offset: 0,
            index: IndexWriter::default(),
            is_endless: false,
            block_age_ns: BLOCK_AGE_NS,
            packer: Packer::new()?,
            builder: Builder::default(),
            pack: PackBuilder::default(),
            block_number: 0,
            block_limit: BLOCK_CALLS,
            block_since_ns: None,
            block_is_old: false,
            last_start_ns: 0,
            ranges: 0,
            pipeline_ids: 0,
            frames: HashMap::new(),
            skipped: HashMap::new(),
            frame_functions: Vec::new(),
            collector: NameCollector::new(vocabulary),
            facts: Facts::default(),
            now_ns: None,
            pausing: pausing::Pausing::default(),
        };
        writer.error = writer.write(&container::preamble(VERSION)).err();
        Ok(writer)
    }

    /// Begins with a copy of `capture`, after which it takes facts and events, but no calls.
    pub fn continuing(capture: &Capture, out: W) -> io::Result<Self> {
        let mut writer = Self::new(out, Box::new(()))?;
        for (kind, payload) in capture.records() {
            writer.copy_record(kind, &payload)?;
        }
        Ok(writer)
    }

    /// Takes a record that another writer made.
    pub(crate) fn copy_record(&mut self, kind: u32, payload: &[u8]) -> io::Result<()> {
        let summary = (kind == kind::BLOCK).then(|| Summary::take(&mut Input(payload))).flatten();
        if let Some(summary) = &summary {
            self.frames.extend(summary.frames.iter().map(|span| (span.pid, span.progress.1)));
            self.builder.summary.calls.start = summary.calls.end;
            self.builder.summary.last_start_ns = summary.last_start_ns;
        }
        let mut bytes = Vec::new();
        self.index.add(kind, self.offset, summary.as_ref());
        put_record(&mut bytes, kind, payload);
        self.write(&bytes)
    }

    pub fn error(&self) -> Option<&io::Error> {
        self.error.as_ref()
    }

    /// The number of calls so far.
    pub fn calls(&self) -> u64 {
        self.next_call().0
    }

    pub fn next_call(&self) -> CallId {
        self.builder.summary.calls.start + self.builder.functions.len() as u64
    }

    /// It has no call, no range and no pipeline.
    pub fn is_blank(&self) -> bool {
        self.calls() == 0 && self.ranges == 0 && self.pipeline_ids == 0
    }

    pub fn progress(&mut self, pid: u32) -> Progress {
        let in_block = self.builder.frames_of(pid).map(|span| span.progress.1);
        in_block.or(self.frames.get(&pid).copied()).unwrap_or_default()
    }

    /// How many frames of a process have been written.
    pub fn recorded_frames(&mut self, pid: u32) -> u64 {
        let progress = self.progress(pid);
        let skipped = self.skipped.get(&pid).copied().unwrap_or_default();
        progress.frames() - skipped.0[progress.source() as usize]
    }

    /// Gives the process's next present this number, if that is a step forward.
    pub fn skip_to_frame(&mut self, pid: u32, number: FrameNumber) {
        self.skip_to(pid, Source::Presents, number);
    }

    /// The same for a process whose frames are its submits.
    pub fn skip_to_submit(&mut self, pid: u32, number: FrameNumber) {
        self.skip_to(pid, Source::Submits, number);
    }

    fn skip_to(&mut self, pid: u32, source: Source, number: FrameNumber) {
        let reached = self.progress(pid).0[source as usize];
        if number.0 > reached {
            self.flush();
            self.skipped.entry(pid).or_default().0[source as usize] += number.0 - reached;
            self.frames.entry(pid).or_default().0[source as usize] = number.0;
        }
    }

    /// The id for a function that the vocabulary does not have, unless there are too many.
    pub fn declare(&mut self, signature: Signature) -> Option<FunctionId> {
        let known =
            self.collector.names.functions().find(|(_, known)| **known == signature).map(|(id, _)| id);
        if known.is_some() || self.builder.sections.len() >= MOST_DECLARED {
            return known;
        }
        Some(self.add_signature(signature))
    }

    fn add_signature(&mut self, signature: Signature) -> FunctionId {
        self.builder.sections.push(Section::new(signature.layout()));
        let ends_frames = self.facts.recording.frames_at.as_ref() == Some(&signature.name);
        let id = self.collector.add_function(signature);
        if ends_frames {
            self.frame_functions.push(id);
        }
        id
    }

    /// Whether the recording has a `frames_at`, which takes the place of the program's own marks.
    pub fn has_frame_function(&self) -> bool {
        self.facts.recording.frames_at.is_some()
    }

    /// Whether it is the function that the recording's `frames_at` names.
    #[inline(always)]
    pub fn ends_frames(&self, function: FunctionId) -> bool {
        !self.frame_functions.is_empty() && self.frame_functions.contains(&function)
    }

    /// Makes a frame's mark of the thread's call that is written next, whatever else that call is.
    pub fn mark_frame(&mut self, thread: &mut ThreadWriter) {
        self.make_room(thread);
        self.add_boundary(thread, EventKind::FrameMark);
    }

    /// Numbers ranges in the order in which they begin.
    pub fn next_range_id(&mut self) -> u64 {
        self.ranges += 1;
        self.ranges - 1
    }

    pub fn next_element_id(&mut self) -> ElementId {
        self.pipeline_ids = self.pipeline_ids.wrapping_add(1);
        ElementId(self.pipeline_ids)
    }

    pub fn next_link_id(&mut self) -> LinkId {
        LinkId(self.next_element_id().0)
    }

    /// The id for the function that the vocabulary knows by `number`.
    #[inline]
    pub fn function(&mut self, number: u16) -> Option<FunctionId> {
        self.collector.id_of(number).or_else(|| self.add_function(number))
    }

    #[cold]
    fn add_function(&mut self, number: u16) -> Option<FunctionId> {
        let signature = self.collector.vocabulary.signature(number)?;
        let id = self.add_signature(signature);
        self.collector.set_id(number, id);
        Some(id)
    }

    /// Ends the block if it is due, and gives the thread its place in the current one.
    #[inline(always)]
    fn make_room(&mut self, thread: &mut ThreadWriter) {
        if self.builder.functions.len() >= self.block_limit || self.builder.variable_bytes >= BLOCK_BYTES {
            self.flush();
        }
        self.place(thread);
    }

    #[inline(always)]
    fn place(&mut self, thread: &mut ThreadWriter) {
        if thread.block != Some(self.block_number) {
            self.add_thread(thread);
        }
    }

    #[cold]
    fn add_thread(&mut self, thread: &mut ThreadWriter) {
        let pid = thread.id.pid;
        thread.block = Some(self.block_number);
        thread.place = self.builder.threads.len() as u16;
        self.builder.threads.push(thread.id);
        if self.builder.frames_of(pid).is_none() {
            let progress = self.progress(pid);
            self.builder.summary.frames.push(FrameSpan {
                pid,
                before: FrameNumber(0),
                after: FrameNumber(0),
                progress: (progress, progress),
            });
        }
    }

    /// Writes a call that has returned. A time that is out of order is moved up to its place: the
    /// driver cannot have been entered before the call was seen.
    #[inline(always)]
    pub fn call(
        &mut self,
        thread: &mut ThreadWriter,
        function: FunctionId,
        start_ns: u64,
        end_ns: u64,
        row: Row,
    ) {
        self.make_room(thread);
        let start_ns = self.begin(thread, start_ns);
        thread.busy_until_ns = end_ns.max(start_ns);
        self.builder.push(thread.place, function, start_ns, Some(thread.busy_until_ns - start_ns), row);
    }

    #[inline(always)]
    fn begin(&mut self, thread: &ThreadWriter, start_ns: u64) -> u64 {
        self.last_start_ns = start_ns.max(self.last_start_ns).max(thread.busy_until_ns);
        self.last_start_ns
    }

    /// Writes a call that is still running. Pass it to [`Writer::close`] before the thread's next
    /// call. A `boundary` says that the call may end a frame.
    pub fn open(
        &mut self,
        thread: &mut ThreadWriter,
        function: FunctionId,
        start_ns: u64,
        inputs: &[u8],
        boundary: Option<EventKind>,
    ) -> OpenCall {
        self.make_room(thread);
        if let Some(kind) = boundary {
            self.add_boundary(thread, kind);
        }
        let id = self.next_call();
        let start_ns = self.begin(thread, start_ns);
        thread.busy_until_ns = start_ns;
        self.builder.push(thread.place, function, start_ns, None, Row { inputs, outputs: &[] });
        let section = &self.builder.sections[usize::from(function)];
        let inputs = if section.layout.outputs.is_none() { inputs.to_vec() } else { Vec::new() };
        OpenCall { id, function, start_ns, row_end: section.bytes.len(), inputs }
    }

    fn add_boundary(&mut self, thread: &ThreadWriter, kind: EventKind) {
        let source = match kind {
            EventKind::FrameMark => Source::Marks,
            EventKind::Repaint { .. } => Source::Repaints,
            EventKind::Submit { .. } => Source::Submits,
            _ => Source::Presents,
        };
        let position = self.builder.functions.len();
        self.builder.events.push(Event { position, thread: thread.place, kind });
        let Some(FrameSpan { progress: (_, progress), .. }) = self.builder.frames_of(thread.id.pid) else {
            return;
        };
        progress.0[source as usize] += 1;
        let ends_frame = progress.source() == source;
        // Blocks that end with a frame leave no call of unknown frame in a file that is cut short.
        if ends_frame && (position >= BLOCK_CALLS / 2 || self.block_is_old) {
            self.block_limit = position + 1;
        }
    }

    /// `ending` is the time of the return and the outputs, or `None` if the call will never return.
    pub fn close(&mut self, thread: &mut ThreadWriter, call: OpenCall, ending: Option<(u64, &[u8])>) {
        let duration_ns = ending.map(|(end_ns, _)| end_ns.saturating_sub(call.start_ns));
        let outputs = ending.map_or(&[][..], |(_, outputs)| outputs);
        thread.busy_until_ns = call.start_ns + duration_ns.unwrap_or(0);
        let section = &mut self.builder.sections[usize::from(call.function)];
        if let Some(index) = call.id.since(self.builder.summary.calls.start)
            && let Some(duration_ns) = duration_ns
            && section.set_outputs(call.row_end, outputs)
        {
            self.builder.durations[index as usize] = duration_ns + 1;
        } else {
            self.collector.name_values(call.function, Row { inputs: &call.inputs, outputs });
            self.builder.summary.returns.push(LateReturn {
                call: call.id,
                duration_ns,
                outputs: outputs.to_vec(),
            });
        }
        self.builder.variable_bytes += outputs.len();
    }

    /// For anything but the end of a frame, which [`Writer::open`] writes.
    pub fn event(&mut self, thread: &mut ThreadWriter, kind: EventKind) {
        if self.facts.pauses.is_empty() {
            self.push_event(thread, kind);
        } else {
            self.event_among_pauses(thread, kind);
        }
    }

    #[inline]
    fn push_event(&mut self, thread: &mut ThreadWriter, kind: EventKind) {
        if self.builder.events.len() >= BLOCK_EVENTS || self.builder.variable_bytes >= BLOCK_BYTES {
            self.flush();
        }
        self.builder.variable_bytes += kind.variable_bytes();
        self.place(thread);
        self.builder.events.push(Event {
            position: self.builder.functions.len(),
            thread: thread.place,
            kind,
        });
    }

    /// Writes a call that only replay needs. It gets no id.
    pub fn add_call(&mut self, thread: &mut ThreadWriter, function: FunctionId, inputs: &[u8]) {
        self.collector.name_values(function, Row { inputs, outputs: &[] });
        self.event(thread, EventKind::Added(AddedCall { function, inputs: inputs.to_vec() }.into()));
    }

    /// Stores a piece of bulk data, unless the capture has it.
    pub fn piece(&mut self, hash: Hash, bytes: &[u8]) {
        self.pack.add(hash, bytes);
        if self.pack.is_full()
            && let Err(error) = self.write_pack()
        {
            self.error.get_or_insert(error);
        }
    }

    pub fn has_piece(&self, hash: &Hash) -> bool {
        self.pack.has(hash)
    }

    /// Stores all that `data` gives, and returns the attachment that stands for it.
    pub fn store(&mut self, mut data: impl Read) -> io::Result<Vec<u8>> {
        let mut piece = Vec::new();
        let mut hashes = Vec::new();
        let mut total = 0;
        while data.by_ref().take(PIECE_BYTES as u64).read_to_end(&mut piece)? > 0 {
            let hash = xxhash_rust::xxh3::xxh3_128(&piece).to_le_bytes();
            self.piece(hash, &piece);
            hashes.push(hash);
            total += piece.len() as u64;
            piece.clear();
        }
        Ok([&Attachment::stored_header(total, hashes.len())[..], hashes.as_flattened()].concat())
    }

    fn write_pack(&mut self) -> io::Result<()> {
        let Some(payload) = self.pack.finish(&mut self.packer)? else { return Ok(()) };
        let mut bytes = Vec::new();
        self.index.add(kind::PACK, self.offset, None);
        put_record(&mut bytes, kind::PACK, &payload);
        self.write(&bytes)
    }

    pub fn fact(&mut self, fact: Fact) {
        if self.facts.add(&fact) {
            self.collector.unwritten.facts.push(fact);
        }
    }

    /// Leaves an ended thread out of later checkpoints.
    pub fn forget_thread(&mut self, thread: ThreadId) {
        self.facts.threads.remove(&thread);
    }

    /// Leaves an element that is gone out of later checkpoints.
    pub fn forget_element(&mut self, element: ElementId) {
        self.facts.elements.remove(&element);
    }

    pub fn forget_link(&mut self, link: LinkId) {
        self.facts.links.remove(&link);
    }

    /// Leaves an ended process out of later checkpoints.
    pub fn forget_process(&mut self, pid: u32) {
        self.facts.forget_process(pid);
    }

    pub fn forget_other_process(&mut self, pid: u32) {
        self.facts.other_processes.remove(&pid);
    }

    /// Call this often, so that calls reach the disk even when they are few.
    pub fn tick(&mut self, now_ns: u64) {
        self.now_ns = Some(now_ns);
        self.write_held_events();
        if self.builder.is_empty() && self.collector.unwritten.is_empty() {
            return;
        }
        let age_ns = now_ns.saturating_sub(*self.block_since_ns.get_or_insert(now_ns));
        self.block_is_old = age_ns >= self.block_age_ns;
        if age_ns >= 2 * self.block_age_ns {
            self.flush();
        }
    }

    /// Ends the block and writes it.
    #[cold]
    pub fn flush(&mut self) {
        if let Err(error) = self.write_block() {
            self.error.get_or_insert(error);
        }
        self.block_limit = BLOCK_CALLS;
        self.block_since_ns = None;
        self.block_is_old = false;
    }

    fn write_block(&mut self) -> io::Result<()> {
        // A file that is cut short then has the data of every call that it has.
        let packed = self.write_pack();
        let mut block = None;
        if !self.builder.is_empty() {
            for (id, section) in (0..).zip(&mut self.builder.sections) {
                section.insert_outputs();
                self.collector.name_section(id, section);
            }
            self.block_number += 1;
            self.builder.summary.written_ns = self.now_ns;
            self.builder.summary.is_paused = self.is_paused();
            block = Some(self.builder.finish(&mut self.packer)?);
        }
        let mut tables = std::mem::take(&mut self.collector.unwritten);
        if block.is_some() && self.block_number.is_multiple_of(BLOCKS_PER_CHECKPOINT) {
            let names = &self.collector.names;
            let functions = names.functions().map(|(id, signature)| (id, signature.clone())).collect();
            let facts = [tables.facts, self.facts.lasting()].concat();
            tables = Tables {
                checkpoint: true,
                functions,
                structures: names.structures.all(),
                values: names.values(),
                facts,
            };
        }

        let mut bytes = Vec::new();
        if !tables.is_empty() {
            let mut payload = Vec::new();
            self.packer.put_stream(&mut payload, &serde_json::to_vec(&tables)?, Effort::Normal)?;
            for _copy in 0..2 {
                self.index.add(kind::TABLES, self.offset + bytes.len() as u64, None);
                put_record(&mut bytes, kind::TABLES, &payload);
            }
        }
        if let Some((summary, payload)) = block {
            self.frames.extend(summary.frames.iter().map(|span| (span.pid, span.progress.1)));
            self.index.add(kind::BLOCK, self.offset + bytes.len() as u64, Some(&summary));
            put_record(&mut bytes, kind::BLOCK, &payload);
        }
        if self.is_endless {
            self.index.0.clear();
        }
        packed.and_then(|()| self.write(&bytes))
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.offset += bytes.len() as u64;
        if self.error.is_some() { Ok(()) } else { self.out.write_all(bytes) }
    }

    /// Writes the last block and the index.
    pub fn finish(mut self) -> io::Result<W> {
        self.write_held_events();
        self.flush();
        let mut bytes = Vec::new();
        if self.index.0.len() <= MAX_PAYLOAD_BYTES && !self.is_endless {
            put_record(&mut bytes, kind::INDEX, &self.index.0);
        }
        put_record(&mut bytes, kind::FOOTER, &self.offset.to_le_bytes());
        self.write(&bytes)?;
        self.out.flush()?;
        self.error.map_or(Ok(self.out), Err)
    }
}

impl Range {
    /// One that has just begun, and that no label encloses.
    pub fn beginning(
        kind: RangeKind,
        path: String,
        thread: ThreadId,
        start_ns: u64,
        writer: &mut Writer<impl Write>,
    ) -> Self {
        Self {
            id: writer.next_range_id(),
            kind,
            path,
            depth: 0,
            queue: 1,
            tid: thread.tid,
            frame: FrameNumber(0),
            first_call: writer.next_call(),
            progress: writer.progress(thread.pid),
            start_ns,
            duration_ns: None,
            draws: 0,
            gpu: Err(Unavailable::NoWork),
            drawn: None,
        }
    }
}
