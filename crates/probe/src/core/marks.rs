//! What the hooks of every API tell the recorder about devices, frames and ranges.

use crate::core::memory::Span;
use crate::core::sys::{self, KeepErrno};
use crate::core::thread::Thread;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32};

use framelight_wire::clock::{Ticks, monotonic_ns, read_together};
use framelight_wire::record::{Context, Directness};
use framelight_wire::remark::{LONGEST_TEXT, Observation};
use framelight_wire::tracepoint::{GpuClock, Mark, Point};

pub const LONGEST_LABEL: usize = 256;
pub const CALIBRATION_INTERVAL_NS: u64 = 1_000_000_000;
pub const ORPHANED: &str =
    "the process was forked after its parent had used the driver, and reading a timer could hang it";
/// How long the end of a context or a device waits for the GPU.
const LAST_WAIT_NS: u64 = 100_000_000;

static STREAMS: AtomicU32 = AtomicU32::new(0);
static FORKS: AtomicU32 = AtomicU32::new(0);
static IS_ORPHANED: AtomicBool = AtomicBool::new(false);

/// A mark that waits in a command buffer until that is submitted.
#[derive(Clone)]
pub struct Event {
    pub mark: Mark,
    /// As on the wire, except that draws count from the buffer's start.
    pub value: u64,
    pub label: Vec<u8>,
}

/// A copy of a label's text.
pub fn copy_label(text: Option<Span>) -> Vec<u8> {
    text.map_or(Vec::new(), |text| text.first(LONGEST_LABEL).to_vec())
}

/// How much a stamp matters when queries run short.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Priority {
    Detail,
    /// It is the first or the last of a batch or a command buffer, and so the frame's own time needs it.
    Frame,
}

/// A number for a context or a queue.
pub fn new_stream() -> u32 {
    STREAMS.fetch_add(1, Relaxed) + 1
}

/// How many forks lie behind this process.
pub fn generation() -> u32 {
    FORKS.load(Relaxed)
}

pub fn note_fork() {
    FORKS.fetch_add(1, Relaxed);
    IS_ORPHANED.store(STREAMS.load(Relaxed) > 0, Relaxed);
}

/// This process was forked from one that had used the driver, whose threads are gone.
pub fn is_orphaned() -> bool {
    IS_ORPHANED.load(Relaxed)
}

pub fn mark_at(thread: Thread, ticks: Option<Ticks>, point: Point, text: Option<Span>) {
    thread.send_with(point.to_record(), ticks, |out| {
        if let Some(text) = text {
            out.put_span(text);
        }
    });
}

/// Ties a GPU's clock to the capture's.
pub fn calibrate(thread: Thread, stream: u32, clock: &mut GpuClock, read: impl Fn() -> Option<u64>) {
    if let Ok((moment, ticks)) = read_together(|| thread.now(), || read().ok_or(())) {
        let point = Point { mark: Mark::Calibration, stream, value: clock.calibrate(ticks) };
        mark_at(thread, Some(moment), point, None);
    }
}

pub fn remark(thread: Thread, observation: Observation, text: &[u8]) {
    thread.send_text(observation.to_record(), &text[..text.len().min(LONGEST_TEXT)]);
}

/// Describes a context or a device. `texts` are the vendor, the renderer and the version.
pub fn describe(thread: Thread, api: &str, handle: u64, directness: Directness, texts: [&[u8]; 3]) {
    thread.send_with(Context { handle, directness }, None, |out| {
        out.put(api.as_bytes());
        for text in texts {
            out.put(&[0]);
            out.put(text);
        }
    });
}

/// Tries until `is_done` or for a bounded time, and returns which it was.
pub fn poll_briefly(is_done: impl FnMut() -> bool) -> bool {
    poll_for(LAST_WAIT_NS, is_done)
}

pub fn poll_for(patience_ns: u64, mut is_done: impl FnMut() -> bool) -> bool {
    let _errno = KeepErrno::new();
    let deadline_ns = monotonic_ns() + patience_ns;
    while !is_done() {
        if monotonic_ns() > deadline_ns {
            return false;
        }
        sys::nap();
    }
    true
}
