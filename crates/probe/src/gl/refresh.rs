//! Asks GLX or EGL for the refresh rate of a window's display, with no trace that the program could see.
//!
//! EGL has one error for each thread, which every call sets. So it is asked only after a swap that succeeded,
//! when that error is `EGL_SUCCESS`, and an error of the probe's own is then cleared.
//!
//! Mesa's EGL is never asked. It lists the extension on all its ways to X11, but sets up what the answer needs
//! only for DRI3, and crashes on the others, such as llvmpipe's and zink's. No query tells them apart for sure.
//!
//! Mesa's GLX asks the X server's VidMode extension, through the program's connection. Xlib prints a warning if
//! the server lacks it, so that is checked first. An error in the reply would reach the program's handler, which
//! by default ends the program. That handler is the whole process's, and cannot be swapped safely. But Xlib
//! first offers such an error to each extension of the connection, so the probe adds one that takes its own.

use super::context::Context;
use super::driver::Driver;
use crate::core::loader::Linked;
use crate::core::per_thread::per_thread;
use crate::core::sys::KeepErrno;
use core::ffi::{CStr, c_char, c_int};
use framelight_api::Api;

const EGL_VENDOR: c_int = 0x3053;
const EGL_EXTENSIONS: c_int = 0x3055;
/// The place of the failed request's major opcode in an error of X's.
const MAJOR_OPCODE_OFFSET: usize = 10;

type GetRate = unsafe extern "C" fn(u64, u64, &mut i32, &mut i32) -> c_int;
type ErrorFilter = unsafe extern "C" fn(u64, &[u8; 32], usize, &mut c_int) -> c_int;

per_thread! {
    /// The major opcode of the X requests that the thread is making for the probe.
    static OWN_X_OPCODE: Option<u8>;
}

/// The way to ask about one window, which is found at the first asking.
#[derive(Clone, Copy, Default)]
pub enum RefreshQuery {
    #[default]
    Unprepared,
    Unavailable,
    Egl,
    Glx {
        vidmode_opcode: u8,
    },
}

impl RefreshQuery {
    /// The period of the display that shows the context's surface, which has just been swapped.
    pub fn ask(&mut self, context: &Context) -> Option<u64> {
        let _errno = KeepErrno::new();
        let Context { driver, display, draw, .. } = *context;
        if let Self::Unprepared = self {
            let prepared = if driver.api == Api::Egl {
                prepare_egl(driver, display)
            } else {
                prepare_glx(driver, display)
            };
            *self = prepared.unwrap_or(Self::Unavailable);
        }
        match *self {
            Self::Unprepared | Self::Unavailable => None,
            Self::Egl => {
                let period_ns = period_ns(driver, c"eglGetMscRateANGLE", display, draw);
                // SAFETY: that is its type.
                unsafe { driver.function::<unsafe extern "C" fn() -> c_int>(c"eglGetError")?() };
                period_ns
            }
            Self::Glx { vidmode_opcode } => {
                hiding_errors(vidmode_opcode, || period_ns(driver, c"glXGetMscRateOML", display, draw))
            }
        }
    }
}

fn period_ns(driver: Driver, function: &CStr, display: u64, surface: u64) -> Option<u64> {
    let mut refreshes = 0;
    let mut seconds = 0;
    // SAFETY: both functions have this type, their extension is listed, and the handles are current.
    if unsafe { driver.function::<GetRate>(function)?(display, surface, &mut refreshes, &mut seconds) } == 0 {
        return None;
    }
    (u64::try_from(seconds).ok()? * 1_000_000_000).checked_div(refreshes.try_into().ok()?)
}

/// Whether the text that `function` gives for `key` has this word.
fn lists(driver: Driver, function: &CStr, display: u64, key: c_int, word: &[u8]) -> Option<bool> {
    // SAFETY: both functions have this type, and give null or a C string that lasts as long as the display.
    let listed = unsafe {
        let query = driver.function::<unsafe extern "C" fn(u64, c_int) -> *const c_char>(function)?;
        CStr::from_ptr(query(display, key).as_ref()?)
    };
    Some(listed.to_bytes().split(|&byte| byte == b' ').any(|known| known == word))
}

fn prepare_egl(driver: Driver, display: u64) -> Option<RefreshQuery> {
    let is_listed =
        lists(driver, c"eglQueryString", display, EGL_EXTENSIONS, b"EGL_ANGLE_sync_control_rate")?;
    let is_mesa = lists(driver, c"eglQueryString", display, EGL_VENDOR, b"Mesa")?;
    (is_listed && !is_mesa).then_some(RefreshQuery::Egl)
}

fn prepare_glx(driver: Driver, display: u64) -> Option<RefreshQuery> {
    type QueryExtension =
        unsafe extern "C" fn(u64, *const c_char, &mut c_int, &mut c_int, &mut c_int) -> c_int;
    // None of these is kept, since the program may unload Xlib between its windows.
    let default_screen = Linked::<unsafe extern "C" fn(u64) -> c_int>::new("XDefaultScreen");
    let query_extension = Linked::<QueryExtension>::new("XQueryExtension");
    let add_extension = Linked::<unsafe extern "C" fn(u64) -> *const c_int>::new("XAddExtension");
    let set_error = Linked::<unsafe extern "C" fn(u64, c_int, ErrorFilter) -> usize>::new("XESetError");

    let mut opcode = 0;
    // SAFETY: those are their types, and the display is open. An extension's codes begin with its number. The
    // filter lives as long as the probe, which is never unloaded.
    unsafe {
        let screen = default_screen.get()?(display);
        if !lists(driver, c"glXQueryExtensionsString", display, screen, b"GLX_OML_sync_control")? {
            return None;
        }
        let name = c"XFree86-VidModeExtension";
        if query_extension.get()?(display, name.as_ptr(), &mut opcode, &mut 0, &mut 0) == 0 {
            return None;
        }
        let number = *add_extension.get()?(display).as_ref()?;
        set_error.get()?(display, number, take_own_error);
        let vidmode_opcode = opcode as u8;
        let is_safe = hiding_errors(vidmode_opcode, || !has_empty_mode(display, screen));
        is_safe.then_some(RefreshQuery::Glx { vidmode_opcode })
    }
}

/// An `XF86VidModeModeLine`.
#[repr(C)]
#[derive(Default)]
struct ModeLine {
    horizontal_edges: [u16; 3],
    horizontal_total: u16,
    skew_and_vertical_edges: [u16; 4],
    vertical_total: u16,
    flags: u32,
    private_words: c_int,
    private: usize,
}

/// A virtual screen's mode may have no timings, and Mesa would divide by them.
///
/// # Safety
/// The display is open, and has the VidMode extension.
unsafe fn has_empty_mode(display: u64, screen: c_int) -> bool {
    type GetModeLine = unsafe extern "C" fn(u64, c_int, &mut c_int, &mut ModeLine) -> c_int;
    let Some(get) = Linked::<GetModeLine>::new("XF86VidModeGetModeLine").get() else { return false };
    let mut mode = ModeLine::default();
    // SAFETY: the caller's promise. The private part is null, or the caller's to free.
    unsafe {
        get(display, screen, &mut 0, &mut mode);
        libc::free(mode.private as *mut _);
    }
    mode.horizontal_total == 0 || mode.vertical_total == 0
}

fn hiding_errors<R>(opcode: u8, ask: impl FnOnce() -> R) -> R {
    OWN_X_OPCODE.set(Some(opcode));
    let answer = ask();
    OWN_X_OPCODE.set(None);
    answer
}

/// Returns whether the error is to be kept from the program. `status` is then the result of the request.
unsafe extern "C" fn take_own_error(
    _display: u64,
    error: &[u8; 32],
    _codes: usize,
    status: &mut c_int,
) -> c_int {
    if OWN_X_OPCODE.get() != Some(error[MAJOR_OPCODE_OFFSET]) {
        return 0;
    }
    *status = 0;
    1
}
