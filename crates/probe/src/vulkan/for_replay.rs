//! What framelight's own replay calls while it is being profiled. It has no window, and does work of its own.

use super::device::with_device;
use crate::core::thread::{Marker, Thread, as_call};
use core::ffi::c_void;
use framelight_wire::record::Present;

/// Makes a present of the thread's next call.
///
/// # Safety
/// `queue` is a live one.
#[cfg_attr(not(test), unsafe(no_mangle))]
pub unsafe extern "C" fn framelight_replay_end_frame(queue: u64) {
    as_call(|thread| {
        // SAFETY: the caller's promise.
        unsafe { with_device(queue, |device| device.end_frame(thread)) };
        thread.send(Present { surface: queue });
    });
}

/// Runs `action`, whose calls are neither recorded nor timed.
///
/// # Safety
/// `action` may be given `data`.
#[cfg_attr(not(test), unsafe(no_mangle))]
pub unsafe extern "C" fn framelight_replay_unrecorded(
    action: unsafe extern "C" fn(*mut c_void),
    data: *mut c_void,
) {
    let mut marker = Marker::new();
    let thread = Thread::begin_call(&mut marker);
    // SAFETY: the caller's promise.
    unsafe { action(data) };
    if let Some(thread) = thread {
        thread.end_call();
    }
}
