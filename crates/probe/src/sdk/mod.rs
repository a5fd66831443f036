//! The probe's side of the SDK's tracepoints, ranges and custom GPU timestamps.
//!
//! The program owns its queues and buffers, and passes them back by pointer. One that could not be made is
//! null, as it is when nothing is being recorded, so every function takes null too.

use crate::core::call;
use crate::core::declared::Declaration;
use crate::core::guard;
use crate::core::marks::{self, CALIBRATION_INTERVAL_NS, Event, LONGEST_LABEL, mark_at};
use crate::core::memory::{Memory, Span};
use crate::core::module::Module;
use crate::core::process;
use crate::core::sys::KeepErrno;
use crate::core::thread::{Thread, as_call, with_thread};
use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::convert::Infallible;
use core::ffi::{CStr, c_char, c_void};
use core::sync::atomic::AtomicU64;
use framelight_wire::clock::{monotonic_ns, read_together};
use framelight_wire::tracepoint::{Mark, Point, Scope, stamp};

pub const MODULE: Module = Module::DEFAULT;

#[repr(C)]
struct Tracepoint {
    name: *const c_char,
    fields: *const c_char,
    /// Its tag, and above that the generation of the process that declared it.
    state: AtomicU64,
}

// SAFETY: the two strings are constants.
unsafe impl Sync for Tracepoint {}

/// The program's callbacks for its GPU's timestamps.
#[repr(C)]
#[derive(Clone, Copy)]
struct Clock {
    user: *mut c_void,
    write: unsafe extern "C" fn(*mut c_void, *mut c_void, u32),
    read: unsafe extern "C" fn(*mut c_void, u64, u32, *mut u64) -> bool,
    now: unsafe extern "C" fn(*mut c_void) -> u64,
}

struct Queue {
    clock: Clock,
    stream: u32,
    /// Each submission whose stamps are still to be read, with the slots that remain.
    pending: VecDeque<(u64, core::ops::Range<u32>)>,
    next_calibration_ns: u64,
}

struct Buffer {
    clock: Clock,
    events: Vec<Event>,
    slots: u32,
}

/// The first part of the table that `framelight.h` describes.
#[repr(C)]
pub struct Table {
    emit: unsafe extern "C" fn(&Tracepoint, *const u64),
    frame: extern "C" fn(),
    push: unsafe extern "C" fn(u64, i64),
    pop: extern "C" fn(),
    queue_new: extern "C" fn(&Clock) -> Option<Box<Queue>>,
    queue_poll: extern "C" fn(Option<&mut Queue>),
    queue_free: extern "C" fn(Option<Box<Queue>>),
    buffer_new: extern "C" fn(&Clock) -> Option<Box<Buffer>>,
    buffer_begin: unsafe extern "C" fn(Option<&mut Buffer>, *mut c_void, u64, i64),
    buffer_end: extern "C" fn(Option<&mut Buffer>, *mut c_void),
    buffer_free: extern "C" fn(Option<Box<Buffer>>),
    submit: extern "C" fn(Option<&mut Queue>, Option<&Buffer>, u64),
}

pub const TABLE: Table = Table {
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
};

/// # Safety
/// `words` has two words for each field: its value and 0, or the address and length of a text of the program's.
unsafe fn write_instant(thread: Thread, tracepoint: &Tracepoint, words: *const u64, ends_frame: bool) {
    // SAFETY: both are C strings.
    let [name, fields] =
        [tracepoint.name, tracepoint.fields].map(|text| unsafe { CStr::from_ptr(text) }.to_bytes());
    let declaration =
        Declaration { state: &tracepoint.state, name, fields, api: "sdk", result: "", ends_frame };
    // SAFETY: the caller's promise.
    let entered = unsafe {
        declaration.enter(thread, Memory::cached(), |index| words.cast::<[u64; 2]>().add(index).read())
    };
    if entered.is_some() {
        declaration.leave(thread, entered, 0);
    }
}

unsafe extern "C" fn emit(tracepoint: &Tracepoint, words: *const u64) {
    if process::is_paused() {
        return;
    }
    // SAFETY: the SDK passes the words of the tracepoint's fields.
    as_call(|thread| unsafe { write_instant(thread, tracepoint, words, false) });
}

extern "C" fn frame() {
    static MARK: Tracepoint =
        Tracepoint { name: c"frame_mark".as_ptr(), fields: c"".as_ptr(), state: AtomicU64::new(0) };
    if process::is_paused() {
        return;
    }
    as_call(|thread| {
        // SAFETY: it has no fields.
        unsafe { write_instant(thread, &MARK, core::ptr::null(), true) };
        thread.write_usage();
    });
}

fn mark(thread: Thread, stream: u32, mark: Mark, value: u64, label: Option<Span>) {
    mark_at(thread, None, Point { mark, stream, value }, label.map(|label| label.first(LONGEST_LABEL)));
}

unsafe extern "C" fn push(name: u64, length: i64) {
    with_thread(|thread| {
        // SAFETY: the program has just passed the name.
        let name = call::text(unsafe { Memory::cached() }, name, length);
        mark(thread, thread.own_stream(), Mark::Begin(Scope::Label), 0, name);
    });
}

extern "C" fn pop() {
    with_thread(|thread| mark(thread, thread.own_stream(), Mark::End(Scope::Label), 0, None));
}

impl Queue {
    fn poll(&mut self) {
        let Self { clock, stream, pending, .. } = self;
        while let Some((submission, slots)) = pending.front_mut() {
            while slots.start < slots.end {
                let mut ns = 0;
                // SAFETY: the program's callback, with its own pointer.
                if !unsafe { (clock.read)(clock.user, *submission, slots.start, &mut ns) } {
                    return;
                }
                slots.start += 1;
                with_thread(|thread| mark(thread, *stream, Mark::Result, ns, None));
            }
            pending.pop_front();
        }
    }

    fn calibrate(&self, thread: Thread) {
        thread.write_usage();
        // SAFETY: the program's callback, with its own pointer.
        let read = || Ok::<_, Infallible>(unsafe { (self.clock.now)(self.clock.user) });
        let Ok((moment, value)) = read_together(|| thread.now(), read);
        mark_at(thread, Some(moment), Point { mark: Mark::Calibration, stream: self.stream, value }, None);
    }

    fn submit(&mut self, buffer: &Buffer, submission: u64) {
        self.poll();
        if monotonic_ns() >= self.next_calibration_ns {
            self.next_calibration_ns = monotonic_ns() + CALIBRATION_INTERVAL_NS;
            with_thread(|thread| self.calibrate(thread));
        }
        with_thread(|thread| {
            mark(thread, self.stream, Mark::Begin(Scope::Submit), 0, None);
            for event in &buffer.events {
                mark(thread, self.stream, event.mark, event.value, Some(Span::of(&event.label)));
            }
            mark(thread, self.stream, Mark::End(Scope::Submit), 0, None);
        });
        self.pending.push_back((submission, 0..buffer.slots));
    }
}

extern "C" fn queue_new(clock: &Clock) -> Option<Box<Queue>> {
    let _errno = KeepErrno::new();
    guard::run(|| {
        Box::new(Queue {
            clock: *clock,
            stream: marks::new_stream(),
            pending: VecDeque::new(),
            next_calibration_ns: 0,
        })
    })
}

extern "C" fn queue_poll(queue: Option<&mut Queue>) {
    let Some(queue) = queue else { return };
    guard::run(|| queue.poll());
}

extern "C" fn queue_free(queue: Option<Box<Queue>>) {
    let Some(mut queue) = queue else { return };
    guard::run(move || {
        queue.poll();
        with_thread(|thread| mark(thread, queue.stream, Mark::Close, 0, None));
    });
}

extern "C" fn submit(queue: Option<&mut Queue>, buffer: Option<&Buffer>, submission: u64) {
    if let (Some(queue), Some(buffer)) = (queue, buffer) {
        guard::run(|| queue.submit(buffer, submission));
    }
}

impl Buffer {
    fn stamp(&mut self, commands: *mut c_void, mark: Mark) {
        // SAFETY: the program's callback, with its own pointers.
        unsafe { (self.clock.write)(self.clock.user, commands, self.slots) };
        self.slots += 1;
        self.events.push(Event { mark, value: stamp::WRITTEN, label: Vec::new() });
    }
}

extern "C" fn buffer_new(clock: &Clock) -> Option<Box<Buffer>> {
    let _errno = KeepErrno::new();
    guard::run(|| Box::new(Buffer { clock: *clock, events: Vec::new(), slots: 0 }))
}

unsafe extern "C" fn buffer_begin(
    buffer: Option<&mut Buffer>,
    commands: *mut c_void,
    name: u64,
    length: i64,
) {
    let Some(buffer) = buffer else { return };
    guard::run(|| {
        // SAFETY: the program has just passed the name.
        let label = marks::copy_label(call::text(unsafe { Memory::cached() }, name, length));
        buffer.events.push(Event { mark: Mark::Begin(Scope::Label), value: 0, label });
        buffer.stamp(commands, Mark::StampBeforeWork);
    });
}

extern "C" fn buffer_end(buffer: Option<&mut Buffer>, commands: *mut c_void) {
    let Some(buffer) = buffer else { return };
    guard::run(|| {
        buffer.stamp(commands, Mark::StampAfterWork);
        buffer.events.push(Event { mark: Mark::End(Scope::Label), value: 0, label: Vec::new() });
    });
}

extern "C" fn buffer_free(buffer: Option<Box<Buffer>>) {
    guard::run(move || drop(buffer));
}
