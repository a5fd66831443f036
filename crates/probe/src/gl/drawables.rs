//! The windows, pbuffers and pixmaps that the program draws on, and how each one's swaps are paced.
//!
//! GLX can draw on an X window that no call of its own has made, so a handle that is not known is a window.

use super::context::Context;
use super::refresh::RefreshQuery;
use crate::core::call::Call;
use crate::core::pacing::PacingReporter;
use crate::core::sys::{self, KeepErrno, Lock, Once};
use crate::core::thread::Thread;
use alloc::collections::BTreeMap;
use framelight_api::Api;
use framelight_wire::clock::monotonic_ns;
use framelight_wire::display::{Pacing, PresentMode};

/// Asking takes a round trip to the X server, and the answer changes only with the display's mode.
const REFRESH_QUERY_INTERVAL_NS: u64 = 10_000_000_000;

struct Drawable {
    is_window: bool,
    reporter: PacingReporter,
    refresh_query: RefreshQuery,
    next_refresh_query_ns: u64,
}

static DRAWABLES: Lock<BTreeMap<u64, Drawable>> = Lock::new(BTreeMap::new());

/// Mesa's variable and NVIDIA's each overrule the program.
fn is_vsync_forced_off() -> bool {
    static IS_OFF: Once<bool> = Once::new();
    // SAFETY: the name is a C string, and so is the value if there is one.
    let is_zero =
        |name: &core::ffi::CStr| unsafe { sys::c_string_at(libc::getenv(name.as_ptr()) as u64) } == "0";
    IS_OFF.get_or_try(|| Some(is_zero(c"vblank_mode") || is_zero(c"__GL_SYNC_TO_VBLANK"))) == Some(&true)
}

fn mode_of(interval: i32) -> PresentMode {
    match interval {
        ..0 => PresentMode::FifoRelaxed,
        0 => PresentMode::Immediate,
        1.. => PresentMode::Fifo,
    }
}

impl Drawable {
    fn new(handle: u64, is_window: bool) -> Self {
        let mut drawable = Self {
            is_window,
            reporter: PacingReporter::new(handle),
            refresh_query: RefreshQuery::default(),
            next_refresh_query_ns: 0,
        };
        if is_vsync_forced_off() {
            drawable.set_interval(0);
        }
        drawable
    }

    fn set_interval(&mut self, interval: i32) {
        let swap_interval = interval.unsigned_abs();
        self.reporter.set(Pacing { mode: mode_of(interval), swap_interval, ..self.reporter.pacing() });
    }
}

fn with_drawable<R>(handle: u64, action: impl FnOnce(&mut Drawable) -> R) -> R {
    let _errno = KeepErrno::new();
    DRAWABLES.with(|known| action(known.entry(handle).or_insert_with(|| Drawable::new(handle, true))))
}

#[inline(never)]
pub fn create(handle: u64, is_window: bool) {
    with_drawable(handle, |drawable| *drawable = Drawable::new(handle, is_window));
}

#[inline(never)]
pub fn destroy(handle: u64) {
    let _errno = KeepErrno::new();
    DRAWABLES.with(|known| known.remove(&handle));
}

pub fn is_window(handle: u64) -> bool {
    handle != 0 && with_drawable(handle, |drawable| drawable.is_window)
}

/// Follows a call that sets the swap interval of `handle`.
#[inline(never)]
pub fn after_swap_interval(call: &Call, handle: u64, result: u64) {
    let Some(&asked) = call.words.last() else { return };
    // EGL returns true and has no negative intervals. GLX returns an error's code, or nothing.
    let (has_succeeded, interval) = match call.function.api {
        Api::Egl => (result != 0, (asked as i32).max(0)),
        _ => (result == 0, asked as i32),
    };
    if has_succeeded && handle != 0 && !is_vsync_forced_off() {
        with_drawable(handle, |drawable| drawable.set_interval(interval));
    }
}

#[inline(never)]
pub fn before_swap(thread: Thread, handle: u64) {
    with_drawable(handle, |drawable| drawable.reporter.before_present(thread, monotonic_ns()));
}

/// Asks for the display's refresh, if that is due. The swap of the context's own surface has just succeeded.
#[inline(never)]
pub fn after_swap(context: &Context) {
    let now_ns = monotonic_ns();
    let due = with_drawable(context.draw, |drawable| {
        if !drawable.is_window || now_ns < drawable.next_refresh_query_ns {
            return None;
        }
        drawable.next_refresh_query_ns = now_ns + REFRESH_QUERY_INTERVAL_NS;
        Some(drawable.refresh_query)
    });
    let Some(mut query) = due else { return };
    let refresh_ns = query.ask(context);
    with_drawable(context.draw, |drawable| {
        drawable.refresh_query = query;
        drawable.reporter.set_refresh(refresh_ns.unwrap_or(0));
    });
}

/// # Safety
/// Only in the child of a fork.
pub unsafe fn forget_parent() {
    // SAFETY: the caller's promise. Another thread may have left the map half changed, so it is leaked.
    unsafe { DRAWABLES.take_over(|known| core::mem::forget(core::mem::take(known))) };
}
