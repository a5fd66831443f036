//! What the hooks of every API tell the recorder about devices, frames and ranges.

use crate::core::memory::Span;
use crate::core::sys::{self, KeepErrno};
use crate::core::thread::Thread;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32};
use framelight_api::Api;
use framelight_wire::clock::{monotonic_ns, read_together};
use framelight_wire::record::{Directness, tag};
use framelight_wire::remark::{LONGEST_TEXT, Topic};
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
pub fn own_label(text: Option<Span>) -> Vec<u8> {
    own_text(text, LONGEST_LABEL)
}

pub fn own_text(text: Option<Span>, most_bytes: usize) -> Vec<u8> {
    let (text, _) = text.unwrap_or(Span::of(&[])).split_at(most_bytes);
    let mut copy = alloc::vec![0; text.len()];
    // SAFETY: the vector has room for the span.
    unsafe { text.copy_to(copy.as_mut_ptr()) };
    copy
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

pub fn mark_at(thread: Thread, ticks: Option<u64>, point: Point, text: Option<Span>) {
    thread.record(tag::TRACEPOINT, ticks, |out| {
        out.put(&point.to_bytes());
        text.into_iter().for_each(|text| out.put_span(text));
    });
}

/// Ties a GPU's clock to the capture's.
pub fn calibrate(thread: Thread, stream: u32, clock: &mut GpuClock, read: impl Fn() -> Option<u64>) {
    if let Ok((moment, ticks)) = read_together(|| thread.now(), || read().ok_or(())) {
        let point = Point { mark: Mark::Calibration, stream, value: clock.calibrate(ticks) };
        mark_at(thread, Some(moment), point, None);
    }
}

/// The thread's next call presents a frame.
pub fn present(thread: Thread, surface: u64) {
    thread.record(tag::PRESENT, None, |out| out.put(&surface.to_le_bytes()));
}

pub fn remark(thread: Thread, topic: Topic, [first, second, third]: [u64; 3], text: &[u8]) {
    thread.record(tag::REMARK, None, |out| {
        out.put([topic as u64, first, second, third].map(u64::to_le_bytes).as_flattened());
        out.put(&text[..text.len().min(LONGEST_TEXT)]);
    });
}

/// `texts` are the vendor, the renderer and the version.
pub fn describe(thread: Thread, api: Api, handle: u64, directness: Directness, texts: [Span; 3]) {
    thread.record(tag::CONTEXT, None, |out| {
        out.put(&handle.to_le_bytes());
        out.put(&[directness as u8]);
        out.put(api.name().as_bytes());
        for text in texts {
            out.put(&[0]);
            out.put_span(text);
        }
    });
}

/// Tries until `is_done` or for a bounded time, and returns which it was.
pub fn poll_briefly(mut is_done: impl FnMut() -> bool) -> bool {
    let _errno = KeepErrno::new();
    let deadline_ns = monotonic_ns() + LAST_WAIT_NS;
    while !is_done() {
        if monotonic_ns() > deadline_ns {
            return false;
        }
        sys::nap();
    }
    true
}
