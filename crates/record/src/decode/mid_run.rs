//! Records a process of which only some frames are captured.
//!
//! Between captures the writer is paused, and calls go only to the process's history. The probe says where each
//! capture begins and ends. The history's calls are then written at the end of the pause, and the probe adds the
//! contents of the objects.
//!
//! Two threads may have one handle in turn, so a call that gives a handle joins the history when it returns, and any
//! other when it is entered.

use framelight_api::{Api, Function, Hook, added};
use framelight_capture::{FrameNumber, Row, ThreadId, ThreadWriter, Writer};
use framelight_history::{Call, History, Piece};
use framelight_wire::record::CaptureBegin;
use rustc_hash::FxHashMap;
use std::cell::Cell;
use std::io::Write;
use std::rc::Rc;

/// Stands for the result of a call that joins the history before it has one.
const SUCCESS: [u8; 4] = [0; 4];

/// What all processes of a recording have in common.
#[derive(Default)]
pub struct Captures {
    /// Each process captures its first frame, and so needs no history for that.
    pub begin_at_once: bool,
    /// How many processes are being captured. The writer is paused while that is 0.
    under_way: Cell<u32>,
    completed: Cell<u64>,
}

impl Captures {
    pub fn new(begin_at_once: bool) -> Self {
        Self { begin_at_once, ..Self::default() }
    }

    pub fn completed(&self) -> u64 {
        self.completed.get()
    }
}

/// One process's part.
pub struct MidRun {
    captures: Rc<Captures>,
    history: History,
    pub is_capturing: bool,
}

/// One thread's part.
#[derive(Default)]
pub struct Waiting {
    /// The data that has come for its next call, between captures.
    pub pieces: Vec<Piece>,
    /// The function and the start of the call that is to join the history when it returns.
    running: Option<(u16, u64)>,
    inputs: Vec<u8>,
}

fn joins_at_entry(function: &Function) -> bool {
    !function.has_outputs && (function.result.is_none() || function.returns_status())
}

fn write_pieces(pieces: &[Piece], writer: &mut Writer<impl Write>) {
    for (hash, bytes) in pieces {
        writer.piece(*hash, bytes);
    }
}

impl MidRun {
    pub fn new(captures: Rc<Captures>, time_ns: u64, writer: &mut Writer<impl Write>) -> Self {
        let mut own = Self { captures, history: History::default(), is_capturing: false };
        if own.captures.begin_at_once {
            own.mark_capturing();
            writer.resume(time_ns);
        }
        own
    }

    fn mark_capturing(&mut self) {
        if !std::mem::replace(&mut self.is_capturing, true) {
            self.captures.under_way.update(|count| count + 1);
        }
    }

    #[inline]
    fn remember(&mut self, call: Call, waiting: &mut Waiting, writer: &mut Writer<impl Write>) {
        if self.is_capturing {
            write_pieces(&waiting.pieces, writer);
        }
        self.history.add(call, &mut waiting.pieces);
        waiting.pieces.clear();
    }

    #[inline]
    pub fn enter(
        &mut self,
        tid: u32,
        (tag, time_ns): (u16, u64),
        inputs: &[u8],
        waiting: &mut Waiting,
        writer: &mut Writer<impl Write>,
    ) {
        waiting.running = None;
        let Some(function) = framelight_api::function(tag.into()) else { return };
        if joins_at_entry(function) {
            let outputs = if function.result.is_some() { &SUCCESS[..] } else { &[] };
            self.remember(
                Call { tid, id: None, function: tag, is_added: false, inputs, outputs },
                waiting,
                writer,
            );
        } else if !matches!(function.hook, Hook::Present { .. }) {
            waiting.running = Some((tag, time_ns));
            waiting.inputs.clear();
            waiting.inputs.extend_from_slice(inputs);
        }
    }

    /// `was_written` says that the capture has the call's entry.
    #[inline]
    pub fn leave(
        &mut self,
        thread: &mut ThreadWriter,
        (time_ns, was_written): (u64, bool),
        outputs: &[u8],
        waiting: &mut Waiting,
        writer: &mut Writer<impl Write>,
    ) {
        let Some((tag, start_ns)) = waiting.running.take() else { return };
        let inputs = std::mem::take(&mut waiting.inputs);
        let call =
            Call { tid: thread.id().tid, id: None, function: tag, is_added: false, inputs: &inputs, outputs };
        self.remember(call, waiting, writer);
        // The capture began during the call, whose objects were therefore not in the history.
        if self.is_capturing
            && !was_written
            && let Some(function) = writer.function(tag)
        {
            writer.call(thread, function, start_ns, time_ns, Row { inputs: &inputs, outputs });
        }
        waiting.inputs = inputs;
    }

    pub fn add(
        &mut self,
        tid: u32,
        function: u16,
        inputs: &[u8],
        waiting: &mut Waiting,
        writer: &mut Writer<impl Write>,
    ) {
        self.remember(
            Call { tid, id: None, function, is_added: true, inputs, outputs: &[] },
            waiting,
            writer,
        );
    }

    pub fn begin(
        &mut self,
        begin: CaptureBegin,
        thread: &mut ThreadWriter,
        time_ns: u64,
        writer: &mut Writer<impl Write>,
    ) {
        let pid = thread.id().pid;
        if begin.counts_submits == 0 {
            writer.skip_to_frame(pid, FrameNumber(begin.frame));
        } else {
            writer.skip_to_submit(pid, FrameNumber(begin.frame));
        }
        let is_vulkan = begin.is_vulkan != 0;
        if let Some(restart) =
            writer.function(if is_vulkan { added::VK_RESTART } else { added::RESTART } as u16)
        {
            writer.add_call(thread, restart, &[]);
        }
        let calls = self.history.calls(if is_vulkan { Api::Vulkan } else { Api::Gl });
        write_pieces(&calls.pieces, writer);
        let mut threads = FxHashMap::default();
        for call in calls.iter() {
            // The commands that the frames will run are for the user to see. They come last.
            if framelight_api::function(call.function.into()).is_some_and(|function| function.is_command) {
                writer.resume(time_ns);
            }
            let Some(function) = writer.function(call.function) else { continue };
            let own =
                threads.entry(call.tid).or_insert_with(|| ThreadWriter::new(ThreadId { pid, tid: call.tid }));
            if call.is_added {
                writer.add_call(own, function, call.inputs);
            } else {
                writer.call(
                    own,
                    function,
                    time_ns,
                    time_ns,
                    Row { inputs: call.inputs, outputs: call.outputs },
                );
            }
        }
        writer.resume(time_ns);
        self.mark_capturing();
    }

    pub fn end(&mut self, time_ns: u64, writer: &mut Writer<impl Write>) {
        if !std::mem::take(&mut self.is_capturing) {
            return;
        }
        self.captures.completed.update(|count| count + 1);
        self.captures.under_way.update(|count| count - 1);
        if self.captures.under_way.get() == 0 {
            writer.pause(time_ns);
        }
    }
}
