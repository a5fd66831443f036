//! The size and format of what a context draws on, which no call of GL's tells.

use super::ContextState;
use super::pixels::{Direction, with_default_settings};
use crate::core::call::Call;
use crate::core::loader;
use crate::core::sys::{KeepErrno, Lock};
use crate::gl::Driver;
use alloc::vec::Vec;
use core::ffi::{CStr, c_int, c_void};
use core::ptr::null_mut;
use framelight_api::{Api, gl};

/// Bits of red, green, blue, alpha, depth and stencil; samples; and whether it can be sRGB.
pub type Format = [u64; 8];

const GLX_FORMAT: [c_int; 8] = [8, 9, 10, 11, 12, 13, 100_001, 0x20b2];
const GLX_SIZE: [c_int; 2] = [0x801d, 0x801e];
const EGL_FORMAT: [c_int; 7] = [0x3024, 0x3023, 0x3022, 0x3021, 0x3025, 0x3026, 0x3031];
const EGL_SIZE: [c_int; 2] = [0x3057, 0x3056];
const EGL_CONFIG_ID: c_int = 0x3028;
const EGL_NONE: c_int = 0x3038;
const EGL_COLORSPACE: c_int = 0x309d;
const EGL_SRGB: u64 = 0x3089;

struct Created {
    handle: u64,
    group: u64,
    format: Format,
}

/// The contexts that exist, and how many groups there have been.
static CREATED: Lock<(Vec<Created>, u64)> = Lock::new((Vec::new(), 0));

#[derive(Default)]
pub struct Current {
    pub display: u64,
    pub draw: u64,
    /// Under GLX it is the context's, and so that of all its surfaces.
    pub format: Format,
    pub size: [u64; 2],
    /// The last viewport that was a reason to ask for the size.
    pub viewport: [u64; 2],
}

/// Calls a function that gives one number about a configuration or a surface.
fn ask(driver: Driver, function: &CStr, display: u64, subject: u64, name: c_int) -> u64 {
    let mut answer = 0;
    // SAFETY: each function that is named here has this type, and the handles have just been used with success.
    unsafe {
        let function =
            driver.function::<unsafe extern "C" fn(u64, u64, c_int, &mut c_int) -> c_int>(function);
        if let Some(function) = function {
            function(display, subject, name, &mut answer);
        }
    }
    answer.max(0) as u64
}

pub fn note_context(call: Call, real: usize, handle: u64) {
    let _errno = KeepErrno::new();
    let mut format = Format::default();
    if call.function.api == Api::Glx {
        let function = if call.get("vis").is_some() { c"glXGetConfig" } else { c"glXGetFBConfigAttrib" };
        let driver = Driver::beside(Api::Glx, real).filter(|_| call.words[1] != 0);
        format = driver.map_or(format, |driver| {
            GLX_FORMAT.map(|name| ask(driver, function, call.words[0], call.words[1], name))
        });
    }
    let Some(shared) = ["share_context", "shareList", "share_list"].iter().find_map(|name| call.get(name))
    else {
        return;
    };
    forget_context(handle);
    CREATED.with(|(contexts, groups)| {
        *groups += 1;
        let group = contexts.iter().find(|other| other.handle == shared).map_or(*groups, |other| other.group);
        contexts.push(Created { handle, group, format });
    });
}

pub fn forget_context(handle: u64) {
    CREATED.with(|(contexts, _)| contexts.retain(|known| known.handle != handle));
}

/// A context's group, and what is known of its surfaces before it has any.
pub fn of_context(handle: u64) -> (u64, Current) {
    CREATED.with(|(contexts, _)| match contexts.iter().find(|known| known.handle == handle) {
        Some(known) => (known.group, Current { format: known.format, ..Current::default() }),
        None => (handle, Current::default()),
    })
}

/// By way of XCB, since an error of Xlib's would reach the program's handler.
fn x_drawable_size(display: u64, drawable: u64) -> Option<[u64; 2]> {
    static CONNECTION: loader::Linked<unsafe extern "C" fn(u64) -> u64> =
        loader::Linked::new("XGetXCBConnection");
    static ASK: loader::Linked<unsafe extern "C" fn(u64, u32) -> u32> =
        loader::Linked::new("xcb_get_geometry");
    static ANSWER: loader::Linked<unsafe extern "C" fn(u64, u32, &mut *mut c_void) -> *mut [u16; 10]> =
        loader::Linked::new("xcb_get_geometry_reply");
    // SAFETY: those are their types, and the display is open. The reply and the error are the caller's to free.
    unsafe {
        let connection = CONNECTION.get()?(display);
        let answer = ANSWER.get()?;
        let mut error = null_mut();
        let reply = answer(connection, ASK.get()?(connection, drawable as u32), &mut error);
        let size = reply.as_ref().map(|&[.., width, height]| [width, height].map(u64::from));
        libc::free(reply.cast());
        libc::free(error);
        size
    }
}

pub fn size(driver: Driver, display: u64, surface: u64) -> [u64; 2] {
    match driver.api {
        // What is no drawable of X's is one of GLX's own.
        Api::Glx => x_drawable_size(display, surface)
            .unwrap_or_else(|| GLX_SIZE.map(|name| ask(driver, c"glXQueryDrawable", display, surface, name))),
        _ => EGL_SIZE.map(|name| ask(driver, c"eglQuerySurface", display, surface, name)),
    }
}

pub fn egl_format(driver: Driver, display: u64, surface: u64) -> Format {
    let wanted =
        [EGL_CONFIG_ID, ask(driver, c"eglQuerySurface", display, surface, EGL_CONFIG_ID) as c_int, EGL_NONE];
    let mut config = 0;
    let mut format = Format::default();
    // SAFETY: that is its type, the list is ended, and there is room for one configuration.
    unsafe {
        let choose = driver.function::<unsafe extern "C" fn(u64, &[c_int; 3], &mut u64, c_int, &mut c_int)>(
            c"eglChooseConfig",
        );
        if let Some(choose) = choose {
            choose(display, &wanted, &mut config, 1, &mut 0);
        }
    }
    format[7] = (ask(driver, c"eglQuerySurface", display, surface, EGL_COLORSPACE) == EGL_SRGB).into();
    // These come last, so that `eglGetError` is left at success.
    format[..7]
        .copy_from_slice(&EGL_FORMAT.map(|name| ask(driver, c"eglGetConfigAttrib", display, config, name)));
    format
}

/// The width and the pixels, from the bottom row up, of the current surface if that is the one that `present` shows.
pub fn picture(state: &ContextState, present: Call) -> Option<(u64, Vec<[u8; 4]>)> {
    let Current { display, draw, .. } = state.surfaces;
    if present.words.get(1) != Some(&draw) {
        return None;
    }
    let [width @ (1..), height] = size(state.gl.driver, display, draw) else { return None };
    let mut pixels = alloc::vec![[0; 4]; (width * height) as usize];
    // SAFETY: the settings are the defaults.
    let read = || unsafe { state.gl.read(width as u32, &mut pixels) };
    state.gl.on_surface(gl::READ_FRAMEBUFFER, || with_default_settings(state, Direction::Pack, read));
    Some((width, pixels))
}

/// Whether `present` shows the current surface to somebody.
pub fn is_shown(state: &ContextState, present: Call) -> bool {
    const EGL_LARGEST_PBUFFER: c_int = 0x3058;
    let driver = state.gl.driver;
    let Current { display, draw, .. } = &state.surfaces;
    let is_pbuffer = || {
        let mut answer = -1;
        // SAFETY: that is its type, and the handles are current. Only a pbuffer answers this.
        unsafe {
            let query = driver
                .function::<unsafe extern "C" fn(u64, u64, c_int, &mut c_int) -> c_int>(c"eglQuerySurface");
            if let Some(query) = query {
                query(*display, *draw, EGL_LARGEST_PBUFFER, &mut answer);
            }
        }
        answer != -1
    };
    *draw != 0 && present.words.get(1) == Some(draw) && !(driver.api == Api::Egl && is_pbuffer())
}

/// # Safety
/// Only in the child of a fork.
pub unsafe fn forget_parent() {
    // SAFETY: the caller's promise. The list may have been in the middle of a change, so it is not dropped.
    unsafe { CREATED.take_over(|(contexts, _)| core::ptr::write(contexts, Vec::new())) };
}
