//! Makes a GLX context current, which is when the probe asks what it is.

use super::{functions, library};
use anyhow::ensure;
use std::ffi::c_char;
use std::ptr::null;

functions!(X11 {
    XOpenDisplay(*const c_char) -> usize;
    XDefaultScreen(usize) -> i32;
});

functions!(Glx {
    glXChooseFBConfig(usize, i32, *const i32, *mut i32) -> *const usize;
    glXCreatePbuffer(usize, usize, *const i32) -> usize;
    glXCreateNewContext(usize, usize, i32, usize, i32) -> usize;
    glXMakeContextCurrent(usize, usize, usize, usize) -> i32;
});

pub fn make_current() -> anyhow::Result<()> {
    const RGBA_TYPE: i32 = 0x8014;
    // One that can draw on a pbuffer, and a pbuffer of 16 by 16.
    const CONFIG: [i32; 3] = [0x8010, 4, 0];
    const SIZE: [i32; 5] = [0x8041, 16, 0x8040, 16, 0];

    // SAFETY: the functions come from their own libraries, each list ends in 0, and each handle is
    // checked before it is used.
    unsafe {
        let x11 = X11::load(library("libX11.so.6", "libx11-6")?)?;
        let glx = Glx::load(library("libGL.so.1", "libgl1")?)?;
        let display = (x11.XOpenDisplay)(null());
        ensure!(display != 0, "the display cannot be opened");
        let mut found = 0;
        let configs =
            (glx.glXChooseFBConfig)(display, (x11.XDefaultScreen)(display), CONFIG.as_ptr(), &mut found);
        ensure!(!configs.is_null() && found > 0, "the display offers no GLX");
        let pbuffer = (glx.glXCreatePbuffer)(display, *configs, SIZE.as_ptr());
        let context = (glx.glXCreateNewContext)(display, *configs, RGBA_TYPE, 0, 1);
        ensure!(
            context != 0 && (glx.glXMakeContextCurrent)(display, pbuffer, pbuffer, context) != 0,
            "GLX refused a context"
        );
    }
    Ok(())
}
