//! Reads one thread's records out of its chunks and writes them to the capture.
//!
//! A call is two records, its entry and its return. Nearly always both have arrived by the time that
//! the entry is read, and the call is written at once. Otherwise it stays open until its return comes,
//! or until a later call or the thread's end shows that none will.
//!
//! The program can write anywhere in the pool, so nothing read here is trusted.

use crate::decode::Picture;
use crate::decode::compute::{Compute, Out};
use crate::decode::declared::Declared;
use crate::decode::display::Display;
use crate::decode::layers;
use crate::decode::mid_run::{MidRun, Waiting};
use crate::decode::pipeline::{Pipelines, Stack, Steps};
use crate::decode::scheduling::Scheduling;
use crate::decode::tracepoints::Tracepoints;
use crate::procfs;
use crate::symbols::Symbols;
use crate::timebase::Timebase;
use framelight_capture::{
    Activity, Context, EventKind, Fact, FrameNumber, OpenCall, Remark, Row, ThreadId, ThreadWriter,
    VideoFrame, Writer,
};
use framelight_wire::clock::{Ticks, monotonic_ns};
use framelight_wire::pipeline::Note;
use framelight_wire::pool::{Chunk, Pool};
use framelight_wire::record::{self as wire, Directness, FIRST_SPECIAL_TAG, Header, Record, Tag};
use framelight_wire::remark::{Observation, RemarkRecord};
use framelight_wire::tracepoint::Point;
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
    /// Present if only some frames are captured.
    pub mid_run: Option<MidRun>,
    symbols: Symbols,
    declared: Declared,
    display: Display,
}

/// Invariant: `unread` is the end of the first `seen` bytes of the first chunk, and the stream is
/// dropped before its pool is unmapped.
pub struct Stream {
    pool: Pool,
    chunks: VecDeque<Chunk>,
    pub next_sequence: u32,
    seen: usize,
    unread: &'static [u8],
    /// The tag of a record that is arriving in fragments, and those so far.
    fragment_tag: Option<u16>,
    fragments: Vec<u8>,
    /// The rows so far of a picture.
    picture: Vec<u8>,
    thread: ThreadWriter,
    open: Option<OpenCall>,
    /// Present if only some frames are captured.
    waiting: Option<Box<Waiting>>,
    /// The next call may end a frame.
    boundary: Option<EventKind>,
    scheduling: Scheduling,
    /// The thread's total of the probe's own work, at its last reading.
    probe_ticks: Ticks,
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
        let waiting = shared.borrow().mid_run.is_some().then(Box::default);
        Self {
            pool,
            waiting,
            chunks: VecDeque::new(),
            next_sequence: 0,
            seen: 0,
            unread: &[],
            fragment_tag: None,
            fragments: Vec::new(),
            picture: Vec::new(),
            thread: ThreadWriter::new(id),
            open: None,
            boundary: None,
            scheduling: Scheduling::default(),
            probe_ticks: Ticks(0),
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
    pub fn peek(&mut self, timebase: &Timebase) -> Option<Ticks> {
        match Header::split(self.unread) {
            Some((header, ..)) if !header.more => Some(header.ticks),
            _ => self.peek_further(),
        }
        .map(|ticks| timebase.plausible(ticks))
    }

    fn peek_further(&mut self) -> Option<Ticks> {
        loop {
            if let Some((header, body, rest)) = Header::split(self.unread) {
                if !header.more {
                    return Some(header.ticks);
                }
                self.unread = rest;
                self.add_fragment(header.tag, body);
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

    fn add_fragment(&mut self, tag: u16, body: &[u8]) {
        if self.fragment_tag.replace(tag) != Some(tag) {
            self.fragments.clear();
        }
        let room = MAX_BODY_BYTES.saturating_sub(self.fragments.len());
        self.fragments.extend_from_slice(&body[..body.len().min(room)]);
    }

    /// Writes the record that `peek` found.
    #[inline(always)]
    pub fn step(&mut self, timebase: &Timebase, writer: &mut Writer<impl Write>) {
        let Some((header, body, rest)) = Header::split(self.unread) else { return };
        self.unread = rest;
        if self.fragment_tag.is_none() {
            return self.write(header, body, timebase, writer);
        }
        self.add_fragment(header.tag, body);
        self.write_fragments(header, timebase, writer);
    }

    #[inline(never)]
    fn write_fragments(&mut self, header: Header, timebase: &Timebase, writer: &mut Writer<impl Write>) {
        self.fragment_tag = None;
        let fragments = std::mem::take(&mut self.fragments);
        self.write(header, &fragments, timebase, writer);
        self.fragments = fragments;
    }

    #[inline(always)]
    fn write(&mut self, header: Header, body: &[u8], timebase: &Timebase, writer: &mut Writer<impl Write>) {
        let time_ns = timebase.to_ns(header.ticks);
        if header.tag >= FIRST_SPECIAL_TAG {
            self.garbled |= self.write_special(header.tag, time_ns, timebase, body, writer).is_none();
            return;
        }
        if self.waiting.is_some() {
            return self.write_in_mid_run(header.tag, time_ns, body, writer);
        } else if writer.is_paused() {
            return self.write_in_pause(header.tag, time_ns, body, writer);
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
        if writer.ends_frames(function) {
            self.mark_frame(time_ns, writer);
        }
        match Header::split(self.unread) {
            Some((Header { tag, more: false, ticks, .. }, outputs, rest))
                if tag == Tag::Leave as u16 && self.boundary.is_none() =>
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

    /// Takes the entry into a call while the recording is paused. The return of one that is dropped finds no open
    /// call, and is ignored.
    #[inline(never)]
    fn write_in_pause(&mut self, tag: u16, time_ns: u64, inputs: &[u8], writer: &mut Writer<impl Write>) {
        self.boundary = None;
        self.close(None, writer);
        if framelight_vocabulary::is_kept_while_paused(tag)
            && let Some(function) = writer.function(tag)
        {
            self.open = Some(writer.open(&mut self.thread, function, time_ns, inputs, None));
        }
    }

    /// Runs `action` if only some frames are captured, and returns whether the thread's calls are to be written.
    #[inline]
    fn with_mid_run(&mut self, action: impl FnOnce(&mut MidRun, &mut Waiting, &mut ThreadWriter)) -> bool {
        let Some(waiting) = &mut self.waiting else { return true };
        let Some(mid_run) = &mut self.shared.borrow_mut().mid_run else { return true };
        action(mid_run, waiting, &mut self.thread);
        mid_run.is_capturing
    }

    #[inline(never)]
    fn write_in_mid_run(&mut self, tag: u16, time_ns: u64, inputs: &[u8], writer: &mut Writer<impl Write>) {
        let boundary = self.boundary.take();
        self.close(None, writer);
        let is_capturing = self.with_mid_run(|mid_run, waiting, thread| {
            mid_run.enter(thread.id().tid, (tag, time_ns), inputs, waiting, writer)
        });
        if boundary.is_some() {
            self.shared.borrow_mut().last_boundary_ns = time_ns;
        }
        if is_capturing
            && let Some(function) = writer.function(tag).or_else(|| self.shared.borrow().declared.id(tag))
        {
            self.open = Some(writer.open(&mut self.thread, function, time_ns, inputs, boundary));
        }
    }

    /// The call that is about to be written is of the function that `--frames-at` names.
    #[cold]
    fn mark_frame(&mut self, time_ns: u64, writer: &mut Writer<impl Write>) {
        let mut shared = self.shared.borrow_mut();
        shared.last_boundary_ns = time_ns;
        // With no present, the probe would never end a frame's range.
        if writer.progress(self.thread.id().pid).presents() == 0 {
            shared.tracepoints.cut_frames(&mut self.thread, time_ns, writer);
        }
        writer.mark_frame(&mut self.thread);
    }

    fn close(&mut self, ending: Option<(u64, &[u8])>, writer: &mut Writer<impl Write>) {
        if let Some(call) = self.open.take() {
            writer.close(&mut self.thread, call, ending);
        }
    }

    /// Writes a record that is not the entry into a call. `None` if it makes no sense.
    #[inline(never)]
    fn write_special(
        &mut self,
        tag: u16,
        time_ns: u64,
        timebase: &Timebase,
        body: &[u8],
        writer: &mut Writer<impl Write>,
    ) -> Option<()> {
        let ThreadId { pid, tid } = self.thread.id();
        if std::mem::take(&mut self.starts_image) {
            writer.event(&mut self.thread, EventKind::NewImage);
        }
        match Tag::from_repr(tag)? {
            Tag::Leave => {
                let was_written = self.open.is_some();
                self.close(Some((time_ns, body)), writer);
                self.with_mid_run(|mid_run, waiting, thread| {
                    mid_run.leave(thread, (time_ns, was_written), body, waiting, writer)
                });
            }
            Tag::CaptureBegin => {
                let (begin, _) = Record::parse(body)?;
                self.with_mid_run(|mid_run, _, thread| mid_run.begin(begin, thread, time_ns, writer));
            }
            Tag::CaptureEnd => drop(self.with_mid_run(|mid_run, _, _| mid_run.end(time_ns, writer))),
            Tag::Present => {
                let (wire::Present { surface }, _) = Record::parse(body)?;
                self.boundary = Some(EventKind::Present { surface });
            }
            Tag::Submit => {
                let (wire::Submit { queue, draws }, _) = Record::parse(body)?;
                self.boundary = Some(EventKind::Submit { queue, draws: draws.min(u32::MAX.into()) });
            }
            // The probe counts presents and submits, and frames must have its numbers.
            Tag::FrameMark | Tag::Repaint if self.waiting.is_some() => {}
            Tag::FrameMark if writer.has_frame_function() => {}
            Tag::FrameMark => self.boundary = Some(EventKind::FrameMark),
            Tag::Repaint => {
                let (wire::Repaint { surface }, _) = Record::parse(body)?;
                self.boundary = Some(EventKind::Repaint { surface });
            }
            Tag::AddedCall => {
                let (wire::AddedCall { function }, inputs) = Record::parse(body)?;
                if self
                    .with_mid_run(|mid_run, waiting, _| mid_run.add(tid, function, inputs, waiting, writer))
                {
                    let function = writer.function(function)?;
                    writer.add_call(&mut self.thread, function, inputs);
                }
            }
            Tag::Piece => {
                let (wire::Piece { hash }, bytes) = Record::parse(body)?;
                let is_capturing = self.with_mid_run(|mid_run, waiting, _| {
                    if !mid_run.is_capturing {
                        waiting.pieces.push((hash, bytes.into()));
                    }
                });
                if is_capturing {
                    writer.piece(hash, bytes);
                }
            }
            Tag::RemarkRecord => self.write_remark(body, writer)?,
            Tag::PictureRows => {
                let (place, rows) = Record::parse(body)?;
                let frame = FrameNumber(writer.progress(pid).presents());
                if let Some(picture) = Picture::gather(&mut self.picture, place, rows, frame, time_ns) {
                    self.shared.borrow_mut().pictures.push(picture);
                }
            }
            Tag::Usage => self.write_usage(Record::parse(body)?.0, time_ns, timebase, writer),
            Tag::ThreadName => writer.fact(Fact::Thread { pid, tid, name: text(body) }),
            Tag::ThreadEnd => self.end(true, time_ns, writer),
            Tag::Context => writer.fact(Fact::Context(parse_context(pid, body)?)),
            Tag::Layer => writer.fact(Fact::Layer(layers::identify(pid, OsStr::from_bytes(body).as_ref()))),
            Tag::Missing => writer.fact(Fact::Missing {
                message: format!("some calls of thread {tid} are missing: {}", text(body)),
            }),
            Tag::Unrecorded => writer.fact(Fact::Unrecorded { function: text(body) }),
            Tag::Declare => {
                let (wire::Declare { tag }, description) = Record::parse(body)?;
                self.shared.borrow_mut().declared.add(tag, description, writer);
            }
            Tag::Input => {
                let (input, _) = Record::parse(body)?;
                let display = &mut self.shared.borrow_mut().display;
                display.add_input(input, time_ns, timebase.origin_ns, &mut self.thread, writer);
            }
            Tag::Presentation => {
                let (presentation, _) = Record::parse(body)?;
                let display = &mut self.shared.borrow_mut().display;
                display.add_presentation(presentation, time_ns, timebase.origin_ns, pid, writer);
            }
            Tag::Pacing => {
                let (pacing, _) = Record::parse(body)?;
                self.shared.borrow_mut().display.add_pacing(pacing, time_ns, pid, writer);
            }
            Tag::VideoFrame => {
                let (framelight_wire::display::VideoFrame { decoder, position_ns }, _) = Record::parse(body)?;
                let slice = VideoFrame { time_ns, decoder, position_ns }.to_slice();
                writer.event(&mut self.thread, EventKind::Slice(slice.into()));
            }
            Tag::PointRecord => {
                let (point, text) = Point::parse(body)?;
                self.shared.borrow_mut().tracepoints.add(&mut self.thread, time_ns, point, text, writer);
            }
            Tag::NoteRecord => {
                let (note, text) = Note::parse(body)?;
                let steps = &mut Steps { thread: &mut self.thread, writer, time_ns };
                self.stack.add(note, text, &mut self.shared.borrow_mut().pipelines, steps);
            }
            tag @ (Tag::PushLabel
            | Tag::PopLabel
            | Tag::StartLabel
            | Tag::EndLabel
            | Tag::Launch
            | Tag::Completion
            | Tag::KernelCounters
            | Tag::KernelCounts
            | Tag::Refusal
            | Tag::Stall) => {
                let out = &mut Out { thread: &mut self.thread, writer, time_ns };
                self.shared.borrow_mut().compute.add(tag, body, timebase.origin_ns, out)?;
            }
        }
        Some(())
    }

    fn write_remark(&mut self, body: &[u8], writer: &mut Writer<impl Write>) -> Option<()> {
        let (RemarkRecord { topic, numbers }, bytes) = Record::parse(body)?;
        let remark = match Observation::new(topic, numbers) {
            Observation::Caller { address } => {
                let text =
                    self.shared.borrow_mut().symbols.caller(OsStr::from_bytes(bytes).as_ref(), address);
                Remark::new(Observation::Caller { address: 0 }, text)
            }
            _ => Remark { topic, numbers, text: text(bytes) },
        };
        writer.event(&mut self.thread, EventKind::Remark(remark.into()));
        Some(())
    }

    fn write_usage(
        &mut self,
        totals: wire::Usage,
        time_ns: u64,
        timebase: &Timebase,
        writer: &mut Writer<impl Write>,
    ) {
        let ThreadId { pid, tid } = self.thread.id();
        let mut usage = self.scheduling.interval(
            time_ns,
            totals,
            || procfs::run_delay_ns(pid, tid),
            || monotonic_ns() - timebase.origin_ns,
        );
        let earlier_ticks = std::mem::replace(&mut self.probe_ticks, totals.probe_ticks);
        usage.probe_ns = timebase.length_ns(totals.probe_ticks.saturating_sub(earlier_ticks)).min(time_ns);
        writer.event(&mut self.thread, EventKind::Usage(usage));
    }

    /// Reads the clock of a thread of a pipeline that has noted nothing since `quiet_since_ns`. A
    /// codec's threads never do, and a signal would take their time with them.
    pub fn poll_clock(&mut self, quiet_since_ns: u64) {
        let ThreadId { pid, tid } = self.thread.id();
        let heard_ns = self.stack.heard_ns.filter(|&heard_ns| heard_ns <= quiet_since_ns);
        self.polled = heard_ns.and_then(|heard_ns| Some((procfs::thread_cpu_ns(pid, tid)?, heard_ns)));
    }

    /// Whether the thread may be stalling a pipeline. A task that waits only lacks data.
    pub fn is_overdue(&self, now_ns: u64, is_running: impl Fn(ThreadId) -> bool) -> bool {
        match self.stack.overdue_activity(now_ns) {
            None | Some(Activity::Worker | Activity::StateChange) => false,
            Some(Activity::Task) => is_running(self.thread.id()),
            Some(_) => true,
        }
    }

    /// Writes that reading, now that the round has shown that the thread was still quiet.
    pub fn write_polled(&mut self, time_ns: u64, writer: &mut Writer<impl Write>) {
        if let Some((cpu_ns, _)) =
            self.polled.take().filter(|&(_, heard_ns)| self.stack.heard_ns == Some(heard_ns))
        {
            self.stack.add_polled(cpu_ns, &mut Steps { thread: &mut self.thread, writer, time_ns });
        }
    }

    pub fn resume_pipeline(&mut self, time_ns: u64, writer: &mut Writer<impl Write>) {
        let ThreadId { pid, tid } = self.thread.id();
        if self.stack.heard_ns.is_some() {
            let steps = &mut Steps { thread: &mut self.thread, writer, time_ns };
            self.stack.resume(procfs::thread_cpu_ns(pid, tid), steps);
        }
    }

    /// The process has died or run another program, perhaps in the middle of a record.
    pub fn abandon(&mut self, died: bool, timebase: &Timebase, writer: &mut Writer<impl Write>) {
        if let Some(tag) = self.fragment_tag.filter(|&tag| tag < FIRST_SPECIAL_TAG) {
            self.write_fragments(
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

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn parse_context(pid: u32, body: &[u8]) -> Option<Context> {
    let (wire::Context { handle, directness }, texts) = Record::parse(body)?;
    let mut texts = texts.split(|&byte| byte == 0).map(text);
    Some(Context {
        pid,
        handle,
        api: texts.next()?.into(),
        vendor: texts.next()?,
        renderer: texts.next()?,
        version: texts.next()?,
        direct: match directness {
            Directness::Unknown => None,
            Directness::Direct => Some(true),
            Directness::Indirect => Some(false),
        },
    })
}
