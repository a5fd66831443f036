//! Finds the frames of a program that draws straight to a window's front buffer, and so never swaps.
//!
//! Such a program shows its picture with a flush, so a flush that follows drawing there ends a repaint. A
//! program that swaps may also draw a cursor or a rubber band there. Its frames are its swaps, and so none of
//! this holds once the process has presented.

use super::drawables;
use super::driver::Driver;
use crate::core::sys::KeepErrno;
use core::ffi::c_int;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;
use framelight_api::{Api, gl};

const EGL_SINGLE_BUFFER: c_int = 0x3085;
const EGL_RENDER_BUFFER: c_int = 0x3086;

static HAS_PRESENTED: AtomicBool = AtomicBool::new(false);

pub fn note_present() {
    HAS_PRESENTED.store(true, Relaxed);
}

pub fn forget_parent() {
    HAS_PRESENTED.store(false, Relaxed);
}

/// What one context does to the front buffer of its default framebuffer.
#[derive(Default)]
pub struct FrontBuffer {
    is_window: bool,
    /// Under GLX it is the context's, and so is asked only once.
    is_single_buffered: Option<bool>,
    /// `glDrawBuffer` has chosen the front.
    is_chosen: bool,
    has_drawn: bool,
    is_ending_repaint: bool,
}

impl FrontBuffer {
    /// The context has just been made current with this surface. `has_default_target` tells that no
    /// framebuffer object is bound.
    pub fn bind(&mut self, driver: Driver, display: u64, surface: u64, has_default_target: bool) {
        let _errno = KeepErrno::new();
        self.is_window = !HAS_PRESENTED.load(Relaxed) && drawables::is_window(surface);
        if !self.is_window {
            return;
        }
        if driver.api == Api::Egl {
            self.is_single_buffered = is_egl_single_buffered(driver, display, surface);
        } else if self.is_single_buffered.is_none() && has_default_target {
            self.is_single_buffered = is_glx_single_buffered(driver);
        }
    }

    pub fn forget_drawing(&mut self) {
        self.has_drawn = false;
    }

    /// The default framebuffer's draw buffer has been set.
    pub fn choose(&mut self, buffer: u32) {
        self.is_chosen = matches!(
            buffer,
            gl::FRONT | gl::FRONT_LEFT | gl::FRONT_RIGHT | gl::FRONT_AND_BACK | gl::LEFT | gl::RIGHT
        );
    }

    /// Something is drawn to the default framebuffer.
    #[inline]
    pub fn note_drawing(&mut self) {
        self.has_drawn |= self.is_chosen || self.is_single_buffered == Some(true);
    }

    /// Returns whether the flush that is about to be made ends a repaint.
    pub fn before_flush(&mut self) -> bool {
        let has_drawn = core::mem::take(&mut self.has_drawn);
        self.is_ending_repaint = has_drawn && self.is_window && !HAS_PRESENTED.load(Relaxed);
        self.is_ending_repaint
    }

    /// Returns whether that flush did.
    pub fn after_flush(&mut self) -> bool {
        core::mem::take(&mut self.is_ending_repaint)
    }
}

/// This cannot fail, and so leaves `eglGetError` at the success of making the surface current.
fn is_egl_single_buffered(driver: Driver, display: u64, surface: u64) -> Option<bool> {
    let mut buffer = 0;
    // SAFETY: that is its type, and the handles are current.
    unsafe {
        let query: unsafe extern "C" fn(u64, u64, c_int, &mut c_int) -> c_int =
            driver.function(c"eglQuerySurface")?;
        query(display, surface, EGL_RENDER_BUFFER, &mut buffer);
    }
    Some(buffer == EGL_SINGLE_BUFFER)
}

fn is_glx_single_buffered(driver: Driver) -> Option<bool> {
    let (is_es, _) = driver.version();
    if is_es {
        return Some(false);
    }
    let mut is_double = 1;
    // SAFETY: that is its type, and every version of desktop OpenGL has that state.
    unsafe {
        driver.function::<unsafe extern "C" fn(u32, &mut u32)>(c"glGetIntegerv")?(
            gl::DOUBLEBUFFER,
            &mut is_double,
        )
    };
    Some(is_double == 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shows_a_draw(front: &mut FrontBuffer) -> bool {
        front.note_drawing();
        front.before_flush()
    }

    #[test]
    fn only_a_flush_after_drawing_to_a_windows_front_ends_a_repaint() {
        let mut front =
            FrontBuffer { is_window: true, is_single_buffered: Some(false), ..Default::default() };
        assert!(!shows_a_draw(&mut front));
        front.choose(gl::FRONT);
        assert!(shows_a_draw(&mut front));
        assert!(front.after_flush());
        assert!(!front.before_flush());
        front.choose(gl::BACK);
        assert!(!shows_a_draw(&mut front));

        let mut pbuffer = FrontBuffer { is_single_buffered: Some(true), ..Default::default() };
        assert!(!shows_a_draw(&mut pbuffer));
    }
}
