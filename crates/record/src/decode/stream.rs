//! Reads one thread's records out of its chunks and writes them to the capture.
//!
//! The program can write anywhere in the pool, so nothing read here is trusted.

use crate::decode::Picture;
use crate::decode::compute::Compute;
use crate::decode::declared::Declared;
use crate::decode::pipeline::{Pipelines, Stack, Steps};
use crate::decode::scheduling::Scheduling;
use crate::decode::tracepoints::Tracepoints;
use crate::procfs;
use crate::symbols::Symbols;
use crate::timebase::Timebase;
use framelight_capture::{
    Context, EventKind, Fact, OpenCall, Remark, Row, ThreadId, ThreadWriter, Topic, Writer,
};
use framelight_wire::clock::monotonic_ns;
use framelight_wire::pipeline::Note;
use framelight_wire::pool::{Chunk, Pool};
use framelight_wire::record::{Directness, Header, Usage, tag};
use std::cell::RefCell;
use std::collections::VecDeque;
use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::rc::Rc;

/// Several times the most that the probe attaches to one call.
const MAX_BODY_BYTES: usize = 16 << 20;

/// What a process's threads have in common.
#[derive(Default)]
pub struct Shared {
    pub tracepoints: Tracepoints,
    pub compute: Compute,
    pub pipelines: Pipelines,
    pub pictures: Vec<Picture>,
    pub last_boundary_ns: u64,
    symbols: Symbols,
    declared: Declared,
}

/// Invariant: `unread` is the end of the first `seen` bytes of the first chunk, and the stream is
/// dropped before its pool is unmapped.
pub struct Stream {
    pool: Pool,
    chunks: VecDeque<Chunk>,
    pub next_sequence: u32,
    seen: usize,
    unread: &'static [u8],
    /// The tag of a record that is arriving in pieces, and those so far.
    piece_tag: Option<u16>,
    pieces: Vec<u8>,
    /// The rows so far of a picture.
    picture: Vec<u8>,
    thread: ThreadWriter,
    open: Option<OpenCall>,
    /// The next call may end a frame.
    boundary: Option<EventKind>,
    scheduling: Scheduling,
    /// The thread's total of the probe's own work, at its last reading.
    probe_ticks: u64,
    stack: Stack,
    /// The thread's CPU clock as the recorder read it before this round, and its latest note by then.
    polled: Option<(u64, u64)>,
    shared: Rc<RefCell<Shared>>,
    /// Its first record is the first of a program image.
    starts_image: bool,
    pub ended: bool,
    pub garbled: bool,
}

impl Stream {
    pub fn new(pool: Pool, id: ThreadId, starts_image: bool, shared: Rc<RefCell<Shared>>) -> Self {
        Self {
            pool,
            chunks: VecDeque::new(),
            next_sequence: 0,
            seen: 0,
            unread: &[],
            piece_tag: None,
            pieces: Vec::new(),
            picture: Vec::new(),
            thread: ThreadWriter::new(id),
            open: None,
            boundary: None,
            scheduling: Scheduling::default(),
            probe_ticks: 0,
            stack: Stack::default(),
            polled: None,
            shared,
            starts_image,
            ended: false,
            garbled: false,
        }
    }

    pub fn add_chunk(&mut self, chunk: Chunk) {
        self.chunks.push_back(chunk);
        self.next_sequence = self.next_sequence.wrapping_add(1);
    }

    pub fn is_finished(&self) -> bool {
        self.ended && self.chunks.is_empty()
    }

    /// The ticks of the next whole record, if one has been committed.
    #[inline(always)]
    pub fn peek(&mut self, timebase: &Timebase) -> Option<u64> {
        match Header::split(self.unread) {
            Some((header, ..)) if !header.more => Some(header.ticks),
            _ => self.peek_further(),
        }
        .map(|ticks| timebase.plausible(ticks))
    }

    fn peek_further(&mut self) -> Option<u64> {
        loop {
            if let Some((header, body, rest)) = Header::split(self.unread) {
                if !header.more {
                    return Some(header.ticks);
                }
                self.unread = rest;
                self.add_piece(header.tag, body);
                continue;
            }
            self.garbled |= !std::mem::take(&mut self.unread).is_empty();
            let chunk = *self.chunks.front()?;
            // SAFETY: the bytes are kept only in `unread`, which is empty when the chunk is freed
            // below, and by the invariant does not outlive the pool.
            let (committed, sealed) = unsafe { chunk.committed() };
            if committed.len() > self.seen {
                self.unread = &committed[self.seen..];
                self.seen = committed.len();
            } else if sealed {
                self.chunks.pop_front();
                self.pool.free(chunk);
                self.seen = 0;
            } else {
                return None;
            }
        }
    }

    fn add_piece(&mut self, tag: u16, body: &[u8]) {
        if self.piece_tag.replace(tag) != Some(tag) {
            self.pieces.clear();
        }
        let room = MAX_BODY_BYTES.saturating_sub(self.pieces.len());
        self.pieces.extend_from_slice(&body[..body.len().min(room)]);
    }

    /// Writes the record that `peek` found.
    #[inline(always)]
    pub fn step(&mut self, timebase: &Timebase, writer: &mut Writer<impl Write>) {
        let Some((header, body, rest)) = Header::split(self.unread) else { return };
        self.unread = rest;
        if self.piece_tag.is_none() {
            return self.write(header, body, timebase, writer);
        }
        self.add_piece(header.tag, body);
        self.write_pieces(header, timebase, writer);
    }

    #[inline(never)]
    fn write_pieces(&mut self, header: Header, timebase: &Timebase, writer: &mut Writer<impl Write>) {
        self.piece_tag = None;
        let pieces = std::mem::take(&mut self.pieces);
        self.write(header, &pieces, timebase, writer);
        self.pieces = pieces;
    }

    #[inline(always)]
    fn write(&mut self, header: Header, body: &[u8], timebase: &Timebase, writer: &mut Writer<impl Write>) {
        let time_ns = timebase.to_ns(header.ticks);
        if header.tag >= tag::FIRST_SPECIAL {
            return self.write_special(header.tag, time_ns, timebase, body, writer);
        }
        let Some(function) =
            writer.function(header.tag).or_else(|| self.shared.borrow().declared.id(header.tag))
        else {
            self.garbled = true;
            return;
        };
        if self.open.is_some() {
            // The program left that call by `longjmp` or an exception.
            self.close(None, writer);
        }
        match Header::split(self.unread) {
            Some((Header { tag: tag::LEAVE, more: false, ticks, .. }, outputs, rest))
                if self.boundary.is_none() =>
            {
                self.unread = rest;
                writer.call(
                    &mut self.thread,
                    function,
                    time_ns,
                    timebase.to_ns(ticks),
                    Row { inputs: body, outputs },
                );
            }
            _ => {
                if self.boundary.is_some() {
                    self.shared.borrow_mut().last_boundary_ns = time_ns;
                }
                self.open = Some(writer.open(&mut self.thread, function, time_ns, body, self.boundary.take()))
            }
        }
    }

    fn close(&mut self, ending: Option<(u64, &[u8])>, writer: &mut Writer<impl Write>) {
        if let Some(call) = self.open.take() {
            writer.close(&mut self.thread, call, ending);
        }
    }

    #[inline(never)]
    fn write_special(
        &mut self,
        tag: u16,
        time_ns: u64,
        timebase: &Timebase,
        body: &[u8],
        writer: &mut Writer<impl Write>,
    ) {
        let ThreadId { pid, tid } = self.thread.id();
        let origin_ns = timebase.origin_ns;
        let text = || String::from_utf8_lossy(body).into_owned();
        let word = |place: usize| body.as_chunks().0.get(place).copied().map_or(0, u64::from_le_bytes);
        if std::mem::take(&mut self.starts_image) {
            writer.event(&mut self.thread, EventKind::NewImage);
        }
        match tag {
            tag::LEAVE => self.close(Some((time_ns, body)), writer),
            tag::PIPELINE => {
                let steps = &mut Steps { thread: &mut self.thread, writer, time_ns };
                match Note::parse(body) {
                    Some((note, text)) => {
                        self.stack.add(note, text, &mut self.shared.borrow_mut().pipelines, steps)
                    }
                    None => self.garbled = true,
                }
            }
            tag::ADDED => {
                let call = body.split_first_chunk().and_then(|(number, inputs)| {
                    Some((writer.function(u16::from_le_bytes(*number))?, inputs))
                });
                call.map(|(function, inputs)| writer.add_call(&mut self.thread, function, inputs))
                    .unwrap_or_else(|| self.garbled = true)
            }
            tag::PIECE => match body.split_first_chunk() {
                Some((hash, bytes)) => writer.piece(*hash, bytes),
                None => self.garbled = true,
            },
            tag::REMARK => match Topic::ALL.get(word(0) as usize).zip(body.get(32..)) {
                Some((Topic::Caller, path)) => {
                    let text =
                        self.shared.borrow_mut().symbols.caller(OsStr::from_bytes(path).as_ref(), word(1));
                    writer.event(
                        &mut self.thread,
                        EventKind::Remark(Remark { topic: Topic::Caller, numbers: [0; 3], text }.into()),
                    );
                }
                Some((&topic, text)) => {
                    let remark = Remark {
                        topic,
                        numbers: [1, 2, 3].map(word),
                        text: String::from_utf8_lossy(text).into(),
                    };
                    writer.event(&mut self.thread, EventKind::Remark(remark.into()));
                }
                None => self.garbled = true,
            },
            tag::PICTURE => {
                let whole =
                    Picture::gather(&mut self.picture, body, writer.progress(pid).presents(), time_ns);
                self.shared.borrow_mut().pictures.extend(whole);
            }
            tag::COMPUTE => {
                self.garbled |= self
                    .shared
                    .borrow_mut()
                    .compute
                    .add(&mut self.thread, [time_ns, origin_ns], body, writer)
                    .is_none()
            }
            tag::REPAINT => self.boundary = Some(EventKind::Repaint { surface: word(0) }),
            tag::PRESENT => self.boundary = Some(EventKind::Present { surface: word(0) }),
            tag::SUBMIT => {
                self.boundary =
                    Some(EventKind::Submit { queue: word(0), draws: word(1).min(u32::MAX.into()) })
            }
            tag::USAGE => {
                let totals = Usage::parse(body).unwrap_or_default();
                let mut usage = self.scheduling.interval(
                    time_ns,
                    totals,
                    || procfs::run_delay_ns(pid, tid),
                    || monotonic_ns() - origin_ns,
                );
                let earlier_ticks = std::mem::replace(&mut self.probe_ticks, totals.probe_ticks);
                usage.probe_ns =
                    timebase.length_ns(totals.probe_ticks.saturating_sub(earlier_ticks)).min(time_ns);
                writer.event(&mut self.thread, EventKind::Usage(usage));
            }
            tag::THREAD_NAME => writer.fact(Fact::Thread { pid, tid, name: text() }),
            tag::THREAD_END => self.end(true, time_ns, writer),
            tag::CONTEXT => {
                parse_context(pid, body).into_iter().for_each(|context| writer.fact(Fact::Context(context)))
            }
            tag::TRACEPOINT => {
                self.shared.borrow_mut().tracepoints.add(&mut self.thread, time_ns, body, writer)
            }
            tag::MISSING => writer.fact(Fact::Missing {
                message: format!("some calls of thread {tid} are missing: {}", text()),
            }),
            tag::DECLARE => self.shared.borrow_mut().declared.add(body, writer),
            tag::FRAME_MARK => self.boundary = Some(EventKind::FrameMark),
            tag::UNRECORDED => writer.fact(Fact::Unrecorded { function: text() }),
            _ => self.garbled = true,
        }
    }

    /// Reads the clock of a thread of a pipeline that has noted nothing since `quiet_since_ns`. A
    /// codec's threads never do, and a signal would take their time with them.
    pub fn poll_clock(&mut self, quiet_since_ns: u64) {
        let ThreadId { pid, tid } = self.thread.id();
        let heard_ns = self.stack.heard_ns.filter(|&heard_ns| heard_ns <= quiet_since_ns);
        self.polled = heard_ns.and_then(|heard_ns| Some((procfs::thread_cpu_ns(pid, tid)?, heard_ns)));
    }

    /// Writes that reading, now that the round has shown that the thread was still quiet.
    pub fn write_polled(&mut self, time_ns: u64, writer: &mut Writer<impl Write>) {
        if let Some((cpu_ns, _)) =
            self.polled.take().filter(|&(_, heard_ns)| self.stack.heard_ns == Some(heard_ns))
        {
            self.stack.add_polled(cpu_ns, &mut Steps { thread: &mut self.thread, writer, time_ns });
        }
    }

    /// The process has died or run another program, perhaps in the middle of a record.
    pub fn abandon(&mut self, died: bool, timebase: &Timebase, writer: &mut Writer<impl Write>) {
        if let Some(tag) = self.piece_tag.filter(|&tag| tag < tag::FIRST_SPECIAL) {
            self.write_pieces(
                Header { tag, body_bytes: 0, more: false, ticks: timebase.watermark() },
                timebase,
                writer,
            );
        }
        self.end(died, timebase.now_ns(), writer);
    }

    /// After an `exec`, the thread's id lives on in the new image, so its end is not announced.
    fn end(&mut self, announce: bool, time_ns: u64, writer: &mut Writer<impl Write>) {
        self.close(None, writer);
        self.stack.end(&mut Steps { thread: &mut self.thread, writer, time_ns });
        if !std::mem::replace(&mut self.ended, true) && announce {
            writer.event(&mut self.thread, EventKind::ThreadEnd);
            writer.forget_thread(self.thread.id());
        }
    }
}

fn parse_context(pid: u32, body: &[u8]) -> Option<Context> {
    let (handle, rest) = body.split_first_chunk()?;
    let (&directness, rest) = rest.split_first()?;
    let mut texts = rest.split(|&byte| byte == 0).map(|text| String::from_utf8_lossy(text).into_owned());
    Some(Context {
        pid,
        handle: u64::from_le_bytes(*handle),
        api: texts.next()?.into(),
        vendor: texts.next()?,
        renderer: texts.next()?,
        version: texts.next()?,
        direct: (directness != Directness::Unknown as u8).then_some(directness == Directness::Direct as u8),
    })
}
