//! The probe's side of the SDK: the table of functions that `framelight.h` describes.
//!
//! The table only ever grows at its end. A change to anything in it needs a new symbol.

mod passes;

use crate::core::attachments;
use crate::core::declared::Declaration;
use crate::core::marks::{self, CALIBRATION_INTERVAL_NS, Event, mark_at};
use crate::core::memory::Span;
use crate::core::sys::KeepErrno;
use crate::core::thread::{Thread, with_thread};
use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::convert::Infallible;
use core::ffi::{CStr, c_char, c_void};
use core::sync::atomic::AtomicU64;
use framelight_wire::clock::{monotonic_ns, read_together};
use framelight_wire::record::tag;
use framelight_wire::tracepoint::{Mark, Point, Scope, stamp};
use passes::Passes;

#[repr(C)]
pub struct Tracepoint {
    name: *const c_char,
    fields: *const c_char,
    /// Its tag, and above that the generation of the process that declared it.
    state: AtomicU64,
}

// SAFETY: the two strings are constants.
unsafe impl Sync for Tracepoint {}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Clock {
    user: *mut c_void,
    write: unsafe extern "C" fn(*mut c_void, *mut c_void, u32),
    read: unsafe extern "C" fn(*mut c_void, u64, u32, *mut u64) -> bool,
    now: unsafe extern "C" fn(*mut c_void) -> u64,
}

pub struct Queue {
    clock: Clock,
    stream: u32,
    /// Each submission whose stamps are still to be read, with the slots that remain.
    pending: VecDeque<(u64, core::ops::Range<u32>)>,
    next_calibration_ns: u64,
}

pub struct Buffer {
    clock: Clock,
    events: Vec<Event>,
    slots: u32,
}

#[repr(C)]
pub struct Table {
    emit: unsafe extern "C" fn(&Tracepoint, *const u64),
    frame: extern "C" fn(),
    push: extern "C" fn(u64, i64),
    pop: extern "C" fn(),
    queue_new: extern "C" fn(&Clock) -> Box<Queue>,
    queue_poll: extern "C" fn(&mut Queue),
    queue_free: extern "C" fn(Box<Queue>),
    buffer_new: extern "C" fn(&Clock) -> Box<Buffer>,
    buffer_begin: extern "C" fn(&mut Buffer, *mut c_void, u64, i64),
    buffer_end: extern "C" fn(&mut Buffer, *mut c_void),
    buffer_free: extern "C" fn(Box<Buffer>),
    submit: extern "C" fn(&mut Queue, &Buffer, u64),
    passes: Passes,
}

#[unsafe(export_name = "framelight_sdk_v1")]
static TABLE: Table = Table {
    emit,
    frame,
    push,
    pop,
    queue_new,
    queue_poll,
    queue_free,
    buffer_new,
    buffer_begin,
    buffer_end,
    buffer_free,
    submit,
    passes: passes::TABLE,
};

/// # Safety
/// `words` has two words for each field: its value and 0, or a text's address and length.
unsafe fn write_instant(thread: Thread, tracepoint: &Tracepoint, words: *const u64, boundary: Option<u16>) {
    // SAFETY: both are C strings.
    let [name, fields] =
        [tracepoint.name, tracepoint.fields].map(|text| unsafe { CStr::from_ptr(text) }.to_bytes());
    let declaration = Declaration { state: &tracepoint.state, name, fields, api: "sdk", result: "" };
    // SAFETY: the caller's promise.
    let pair = |index: usize| unsafe { words.cast::<[u64; 2]>().add(index).read() };
    declaration.enter(thread, boundary, pair).inspect(|&ticks| declaration.leave(thread, Some(ticks), 0));
}

unsafe extern "C" fn emit(tracepoint: &Tracepoint, words: *const u64) {
    with_thread(|thread, is_outside_calls| {
        if is_outside_calls {
            // SAFETY: the SDK passes the words of the tracepoint's fields.
            unsafe { write_instant(thread, tracepoint, words, None) };
        }
    });
}

extern "C" fn frame() {
    static MARK: Tracepoint =
        Tracepoint { name: c"frame_mark".as_ptr(), fields: c"".as_ptr(), state: AtomicU64::new(0) };
    with_thread(|thread, is_outside_calls| {
        if is_outside_calls {
            // SAFETY: it has no fields.
            unsafe { write_instant(thread, &MARK, core::ptr::null(), Some(tag::FRAME_MARK)) };
            thread.account_for(u64::MAX);
        }
    });
}

fn mark(thread: Thread, stream: u32, mark: Mark, value: u64, label: Option<Span>) {
    mark_at(
        thread,
        None,
        Point { mark, stream, value },
        label.map(|label| label.split_at(marks::LONGEST_LABEL).0),
    );
}

extern "C" fn push(name: u64, length: i64) {
    with_thread(|thread, _| {
        mark(
            thread,
            thread.own_stream(),
            Mark::Begin(Scope::Label),
            0,
            attachments::string(name, Some(length)),
        )
    });
}

extern "C" fn pop() {
    with_thread(|thread, _| mark(thread, thread.own_stream(), Mark::End(Scope::Label), 0, None));
}

extern "C" fn queue_new(clock: &Clock) -> Box<Queue> {
    let _errno = KeepErrno::new();
    Box::new(Queue {
        clock: *clock,
        stream: marks::new_stream(),
        pending: VecDeque::new(),
        next_calibration_ns: 0,
    })
}

extern "C" fn queue_poll(queue: &mut Queue) {
    let Queue { clock, stream, pending, .. } = queue;
    while let Some((submission, slots)) = pending.front_mut() {
        while slots.start < slots.end {
            let mut ns = 0;
            // SAFETY: the program's callback, with its own pointer.
            if !unsafe { (clock.read)(clock.user, *submission, slots.start, &mut ns) } {
                return;
            }
            slots.start += 1;
            with_thread(|thread, _| mark(thread, *stream, Mark::Result, ns, None));
        }
        pending.pop_front();
    }
}

extern "C" fn queue_free(mut queue: Box<Queue>) {
    queue_poll(&mut queue);
    with_thread(|thread, _| mark(thread, queue.stream, Mark::Close, 0, None));
}

extern "C" fn buffer_new(clock: &Clock) -> Box<Buffer> {
    let _errno = KeepErrno::new();
    Box::new(Buffer { clock: *clock, events: Vec::new(), slots: 0 })
}

impl Buffer {
    fn stamp(&mut self, commands: *mut c_void, mark: Mark) {
        // SAFETY: the program's callback, with its own pointers.
        unsafe { (self.clock.write)(self.clock.user, commands, self.slots) };
        self.slots += 1;
        self.events.push(Event { mark, value: stamp::WRITTEN, label: Vec::new() });
    }
}

extern "C" fn buffer_begin(buffer: &mut Buffer, commands: *mut c_void, name: u64, length: i64) {
    let label = marks::own_label(attachments::string(name, Some(length)));
    buffer.events.push(Event { mark: Mark::Begin(Scope::Label), value: 0, label });
    buffer.stamp(commands, Mark::StampBeforeWork);
}

extern "C" fn buffer_end(buffer: &mut Buffer, commands: *mut c_void) {
    buffer.stamp(commands, Mark::StampAfterWork);
    buffer.events.push(Event { mark: Mark::End(Scope::Label), value: 0, label: Vec::new() });
}

extern "C" fn buffer_free(_: Box<Buffer>) {}

extern "C" fn submit(queue: &mut Queue, buffer: &Buffer, submission: u64) {
    queue_poll(queue);
    let clock = queue.clock;
    let stream = queue.stream;
    if monotonic_ns() >= queue.next_calibration_ns {
        queue.next_calibration_ns = monotonic_ns() + CALIBRATION_INTERVAL_NS;
        with_thread(|thread, _| thread.account_for(u64::MAX));
        // SAFETY: the program's callback, with its own pointer.
        let read = || Ok::<_, Infallible>(unsafe { (clock.now)(clock.user) });
        with_thread(|thread, _| {
            let Ok((moment, value)) = read_together(|| thread.now(), read);
            mark_at(thread, Some(moment), Point { mark: Mark::Calibration, stream, value }, None);
        });
    }
    with_thread(|thread, _| {
        mark(thread, stream, Mark::Begin(Scope::Submit), 0, None);
        buffer
            .events
            .iter()
            .for_each(|event| mark(thread, stream, event.mark, event.value, Some(Span::of(&event.label))));
        mark(thread, stream, Mark::End(Scope::Submit), 0, None);
    });
    queue.pending.push_back((submission, 0..buffer.slots));
}
