//! Records the calls that send a picture to a window, and tells the recorder what became of a frame.

use super::linking::Call;
use crate::core::declared::Declaration;
use crate::core::guard;
use crate::core::memory::Memory;
use crate::core::presents::Frame;
use crate::core::sys::KeepErrno;
use crate::core::thread::{self, Marker, Thread};
use core::sync::atomic::AtomicU64;
use framelight_wire::display::Presentation;
use framelight_wire::record::Repaint;

/// Does some work of the probe's own, inside or outside a call of the program's.
pub fn observe<R>(work: impl FnOnce(Thread) -> R) -> Option<R> {
    let _errno = KeepErrno::new();
    thread::with_thread(work)
}

/// How a call that sends a picture, or a part of one, is recorded.
pub struct Sending<'a> {
    /// As in [`Declaration`], like the next three.
    pub state: &'a AtomicU64,
    pub name: &'a [u8],
    pub fields: &'a [u8],
    pub api: &'a str,
    pub values: &'a [u64],
    /// The surface whose frame it ends, if it does.
    pub ends_frame_of: Option<u64>,
}

impl Sending<'_> {
    pub fn record(&self, call: Call) -> usize {
        let mut marker = Marker::new();
        let Some(thread) = Thread::begin_call(&mut marker) else { return call.forward() };
        let Self { state, name, fields, api, .. } = *self;
        let declaration = Declaration { state, name, fields, api, result: "", ends_frame: false };
        let entered = guard::run(|| {
            if let Some(surface) = self.ends_frame_of {
                thread.write_usage_if_due();
                thread.send(Repaint { surface });
            }
            declaration.enter(thread, Memory::CHECKED, |index| [self.values[index], 0])
        });
        let result = call.forward();
        if entered.flatten().is_some() {
            guard::run(|| {
                declaration.leave(thread, None, 0);
                if self.ends_frame_of.is_some() {
                    thread.write_usage();
                } else {
                    thread.write_usage_if_due();
                }
            });
        }
        thread.end_call();
        result
    }
}

/// `displayed_monotonic_ns` is `None` for a frame that was never shown.
pub fn report(thread: Thread, frame: Frame, displayed_monotonic_ns: Option<u64>, refresh_ns: Option<u64>) {
    thread.send(Presentation {
        surface: frame.surface,
        present_monotonic_ns: frame.monotonic_ns,
        displayed_monotonic_ns: displayed_monotonic_ns.unwrap_or(0),
        refresh_ns: refresh_ns.unwrap_or(0),
    });
}
