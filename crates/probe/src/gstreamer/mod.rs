//! Follows GStreamer pipelines, with no GStreamer at build time and no plug-in file.
//!
//! GStreamer asks GLib for `GST_TRACERS` when it is ready for tracers. The probe answers that
//! question: it registers a tracer type of its own, and puts its name before the user's.

mod clock;
mod hooks;
mod library;
mod pausing;
mod seen_pads;
mod workers;

pub use workers::{Routine, create_thread};

use crate::core::module::Module;
use crate::core::sys::{KeepErrno, Lock};
use crate::core::thread::{Thread, with_thread};
use crate::core::{guard, process};
use alloc::vec::Vec;
use core::ffi::{CStr, c_char};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;
use framelight_wire::clock::process_cpu_ns;
use framelight_wire::pipeline::{Mark, Note};
use library::Library;

pub const MODULE: Module = Module { at_exit, at_thread_exit, in_forked_child, ..Module::DEFAULT };

const TRACER: &CStr = c"framelight";

/// The tracer has been made, so the question has had its answer.
static IS_HOOKED: AtomicBool = AtomicBool::new(false);
/// Until then the process stays out of the capture, as GStreamer's plug-in scanner should.
static HAS_ELEMENTS: AtomicBool = AtomicBool::new(false);

/// Adds the thread's CPU time to the note if a reading is due.
#[inline(always)]
fn write_note(thread: Thread, mark: Mark, object: u64, texts: &[&[u8]]) {
    let ticks = thread.now();
    let is_due = clock::note_at(ticks, thread.clock()) || matches!(mark, Mark::Clock);
    let reading = if is_due { Some(clock::read(thread.clock())) } else { None };
    let record = Note { mark, object, reading }.to_record();
    if texts.is_empty() {
        thread.send_at(record, ticks);
    } else {
        thread.send_with(record, Some(ticks), |out| {
            for text in texts {
                out.put(text);
            }
        });
    }
    if matches!(mark, Mark::Task) {
        // GStreamer names the thread next.
        thread.expect_new_name();
    } else if is_due {
        thread.write_name_if_changed();
    }
}

#[inline(always)]
fn note_with_text(mark: Mark, object: u64, texts: &[&[u8]]) {
    with_thread(|thread| write_note(thread, mark, object, texts));
}

#[inline(always)]
fn note(mark: Mark, object: u64) {
    if process::is_paused() {
        return pausing::note(mark, object);
    }
    note_with_text(mark, object, &[]);
}

/// Settles the CPU time of the process, and of the thread that ends it.
fn at_exit() {
    if clock::is_in_pipeline() {
        note(Mark::Clock, 0);
    }
    if HAS_ELEMENTS.load(Relaxed) {
        note(Mark::ProcessClock { cpu_ns: process_cpu_ns() }, 0);
    }
}

fn at_thread_exit(thread: Thread) {
    if clock::is_in_pipeline() {
        write_note(thread, Mark::Clock, 0, &[]);
        clock::reset();
    }
}

/// The child of a fork has elements only once it makes its own.
fn in_forked_child() {
    HAS_ELEMENTS.store(false, Relaxed);
    clock::reset();
}

/// The list of tracers to give GStreamer in place of `own`, the user's.
fn tracers(own: Option<&CStr>) -> Option<*const c_char> {
    static LIST: Lock<Vec<u8>> = Lock::new(Vec::new());
    let _errno = KeepErrno::new();
    LIST.try_with(|list| {
        if list.is_empty() && process::has_recorder() {
            Library::open()?.register_tracer(TRACER, hooks::subscribe)?;
            list.extend_from_slice(TRACER.to_bytes());
            if let Some(own) = own.filter(|own| !own.is_empty()) {
                list.push(b';');
                list.extend_from_slice(own.to_bytes());
            }
            list.push(0);
        }
        (!list.is_empty()).then(|| list.as_ptr().cast())
    })?
}

/// On Linux, GLib's own is `getenv` and nothing more.
#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn g_getenv(name: *const c_char) -> *const c_char {
    if name.is_null() {
        return name;
    }
    // SAFETY: the name is a C string, and so is the value if there is one.
    let (name, value) = unsafe {
        let value = libc::getenv(name);
        (CStr::from_ptr(name), (!value.is_null()).then(|| CStr::from_ptr(value)))
    };
    if name == c"GST_TRACERS"
        && !IS_HOOKED.load(Relaxed)
        && let Some(Some(extended)) = guard::run(|| tracers(value))
    {
        return extended;
    }
    value.map(CStr::as_ptr).unwrap_or_default()
}
