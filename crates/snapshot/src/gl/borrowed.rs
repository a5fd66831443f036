//! Borrows a context for reading its objects, and gives it back as it was.

use super::Driver;
use alloc::vec::Vec;
use framelight_api::gl::*;

/// Each target of a texture, with its binding.
#[rustfmt::skip]
pub const TEXTURE_TARGETS: [(u32, u32); 11] = [
    (TEXTURE_2D, TEXTURE_BINDING_2D), (TEXTURE_CUBE_MAP, TEXTURE_BINDING_CUBE_MAP), (TEXTURE_3D, TEXTURE_BINDING_3D),
    (TEXTURE_2D_ARRAY, TEXTURE_BINDING_2D_ARRAY), (TEXTURE_1D, TEXTURE_BINDING_1D), (TEXTURE_RECTANGLE, TEXTURE_BINDING_RECTANGLE),
    (TEXTURE_1D_ARRAY, TEXTURE_BINDING_1D_ARRAY), (TEXTURE_CUBE_MAP_ARRAY, TEXTURE_BINDING_CUBE_MAP_ARRAY),
    (TEXTURE_2D_MULTISAMPLE, TEXTURE_BINDING_2D_MULTISAMPLE), (TEXTURE_2D_MULTISAMPLE_ARRAY, TEXTURE_BINDING_2D_MULTISAMPLE_ARRAY),
    (TEXTURE_BUFFER, TEXTURE_BINDING_BUFFER),
];

/// The bindings that reading objects changes: each with the function and the target that set it.
#[rustfmt::skip]
pub const BINDINGS: [(u32, &str, &[u32]); 7] = [
    (VERTEX_ARRAY_BINDING, "glBindVertexArray", &[]),
    (ARRAY_BUFFER_BINDING, "glBindBuffer", &[ARRAY_BUFFER]),
    (PIXEL_PACK_BUFFER_BINDING, "glBindBuffer", &[PIXEL_PACK_BUFFER]),
    (RENDERBUFFER_BINDING, "glBindRenderbuffer", &[RENDERBUFFER]),
    (FRAMEBUFFER_BINDING, "glBindFramebuffer", &[FRAMEBUFFER]),
    (READ_FRAMEBUFFER_BINDING, "glBindFramebuffer", &[READ_FRAMEBUFFER]),
    (CLIENT_ACTIVE_TEXTURE, "glClientActiveTexture", &[]),
];

/// The settings that would change pixels on their way out, each with the value under which it does not.
#[rustfmt::skip]
pub const PACK_SETTINGS: [(u32, u32); 8] = [
    (PACK_ALIGNMENT, 1), (PACK_ROW_LENGTH, 0), (PACK_IMAGE_HEIGHT, 0), (PACK_SKIP_PIXELS, 0), (PACK_SKIP_ROWS, 0),
    (PACK_SKIP_IMAGES, 0), (PACK_SWAP_BYTES, 0), (PACK_INVERT_MESA, 0),
];

/// While this lives, pixels are packed tightly into the caller's memory, and the program hears of no error. Dropping
/// it puts back those settings, the [`BINDINGS`], the active unit with its textures, and the program's own error.
pub struct Borrowed<'a> {
    driver: &'a Driver<'a>,
    error: Option<u32>,
    has_debug_output: bool,
    /// The calls that put the state back.
    undo: Vec<(&'static str, Vec<u32>)>,
}

impl<'a> From<&'a Driver<'a>> for Borrowed<'a> {
    fn from(driver: &'a Driver<'a>) -> Self {
        let error = driver.take_error();
        let has_debug_output = driver.is("glIsEnabled", &[DEBUG_OUTPUT]) == Some(true);
        if has_debug_output {
            driver.run("glDisable", &[DEBUG_OUTPUT]);
        }
        let mut undo = Vec::new();
        let mut save = |state: u32, setter, leading: &[u32]| {
            if let Some(value) = driver.number("glGetIntegerv", &[state]) {
                undo.push((setter, [leading, &[value]].concat()));
            }
        };
        save(ACTIVE_TEXTURE, "glActiveTexture", &[]);
        for (target, binding) in TEXTURE_TARGETS {
            save(binding, "glBindTexture", &[target]);
        }
        for (state, setter, leading) in BINDINGS {
            save(state, setter, leading);
        }
        for (setting, plain) in PACK_SETTINGS {
            save(setting, "glPixelStorei", &[setting]);
            driver.run("glPixelStorei", &[setting, plain]);
        }
        driver.run("glBindBuffer", &[PIXEL_PACK_BUFFER, 0]);
        Self { driver, error, has_debug_output, undo }
    }
}

impl Borrowed<'_> {
    /// Puts back the state, and goes on hiding errors.
    pub fn give_back_state(&self) {
        for (setter, arguments) in &self.undo {
            self.driver.run(setter, arguments);
        }
    }

    /// No call sets the error flag, so this makes a call that fails in the same way and has no other effect.
    fn raise_again(&self, error: u32) {
        let (function, arguments): (_, &[usize]) = match error {
            INVALID_ENUM => ("glEnable", &[0]),
            INVALID_VALUE => ("glScissor", &[0, 0, usize::MAX, 0]),
            _ => ("glEndList", &[]),
        };
        // SAFETY: none of them takes a pointer.
        unsafe { self.driver.call(function, arguments) };
    }
}

impl Drop for Borrowed<'_> {
    fn drop(&mut self) {
        self.give_back_state();
        if let Some(error) = self.error {
            self.raise_again(error);
        }
        if self.has_debug_output {
            // SAFETY: it takes no pointer.
            unsafe { self.driver.call("glEnable", &[DEBUG_OUTPUT as usize]) };
        }
    }
}
