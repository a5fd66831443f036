//! Follows GStreamer pipelines, with no GStreamer at build time and no plug-in file.
//!
//! GStreamer asks GLib for `GST_TRACERS` when it is ready for tracers. The probe answers that
//! question: it registers a tracer type of its own, and puts its name before the user's.

mod hooks;
mod library;
mod seen_pads;
mod workers;

use crate::core::process;
use crate::core::sys::{KeepErrno, Lock};
use crate::core::thread::{self, Thread};
use alloc::vec::Vec;
use core::ffi::{CStr, c_char};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;
use framelight_wire::clock::process_cpu_ns;
use framelight_wire::pipeline::{Mark, Note};
use library::Library;

const TRACER: &CStr = c"framelight";

/// The tracer has been made, so the question has had its answer.
static IS_HOOKED: AtomicBool = AtomicBool::new(false);
/// Until then the process stays out of the capture, as GStreamer's plug-in scanner should.
static HAS_ELEMENTS: AtomicBool = AtomicBool::new(false);

#[inline(always)]
fn note_with_text(mark: Mark, object: u64, values: [u64; 3], texts: &[&[u8]]) {
    thread::with_thread(|thread, _| thread.note(Note { mark, object, values, reading: None }, texts));
}

#[inline(always)]
fn note(mark: Mark, object: u64, values: [u64; 3]) {
    note_with_text(mark, object, values, &[]);
}

/// Settles the CPU time of the process, and of the thread that ends it.
pub fn at_exit() {
    if Thread::is_in_pipeline() {
        note(Mark::Clock, 0, [0; 3]);
    }
    if HAS_ELEMENTS.load(Relaxed) {
        note(Mark::ProcessClock, 0, [process_cpu_ns(), 0, 0]);
    }
}

/// The child of a fork has elements only once it makes its own.
pub fn forget_parent() {
    HAS_ELEMENTS.store(false, Relaxed);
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
#[unsafe(no_mangle)]
unsafe extern "C" fn g_getenv(name: *const c_char) -> *const c_char {
    if name.is_null() {
        return name;
    }
    // SAFETY: the name is a C string, and so is the value if there is one.
    let (name, value) = unsafe {
        let value = libc::getenv(name);
        (CStr::from_ptr(name), (!value.is_null()).then(|| CStr::from_ptr(value)))
    };
    let extended = (name == c"GST_TRACERS" && !IS_HOOKED.load(Relaxed)).then(|| tracers(value)).flatten();
    extended.or(value.map(CStr::as_ptr)).unwrap_or_default()
}
