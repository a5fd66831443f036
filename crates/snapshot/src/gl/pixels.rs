//! The pixels of renderbuffers and of the surface, which a frame may draw over.
//!
//! No call gives those their pixels. So each is copied to a texture to be read, and restored by a blit from one.

use super::Driver;
use super::calls::{Calls, spare_name};
use super::texels::Level;
use alloc::format;
use framelight_api::gl::*;

/// Each `flMissing` that is about such pixels begins so.
pub const MISSING_PIXELS: &str = "the pixels of ";

/// The attachment and the mask of a blit, for an image with so many bits of depth and of stencil.
fn attachment_for(depth_bits: u32, stencil_bits: u32) -> (u32, u32) {
    match (depth_bits, stencil_bits) {
        (0, 0) => (COLOR_ATTACHMENT0, COLOR_BUFFER_BIT),
        (_, 0) => (DEPTH_ATTACHMENT, DEPTH_BUFFER_BIT),
        (0, _) => (STENCIL_ATTACHMENT, STENCIL_BUFFER_BIT),
        _ => (DEPTH_STENCIL_ATTACHMENT, DEPTH_BUFFER_BIT | STENCIL_BUFFER_BIT),
    }
}

struct Copier<'a, 'c> {
    driver: &'a Driver<'a>,
    calls: &'a mut Calls<'c>,
    /// This is the driver's, and is bound.
    texture: u32,
    /// These are names for the snapshot's calls.
    spare_texture: u32,
    spare_source: u32,
}

impl Copier<'_, '_> {
    /// Adds the calls that copy what is bound for reading now to what is bound for drawing then.
    fn copy(
        &mut self,
        internal: u32,
        [width, height]: [u32; 2],
        (attachment, mask): (u32, u32),
    ) -> Option<()> {
        let is_copied = self.driver.integer(SAMPLES) == 0
            && self.driver.run("glCopyTexImage2D", &[TEXTURE_2D, 0, internal, 0, 0, width, height, 0]);
        let level = Some(Level { driver: self.driver, texture: self.texture, face: TEXTURE_2D, number: 0 })
            .filter(|_| is_copied)?;
        let (format, component) = level.transfer();
        let data = level.read(format, component)?;
        self.calls.add_with(
            "glTexImage2D",
            &[TEXTURE_2D, 0, internal, width, height, 0, format, component],
            Some(&data),
        );
        self.calls.add("glBindFramebuffer", &[READ_FRAMEBUFFER, self.spare_source]);
        self.calls.add(
            "glFramebufferTexture2D",
            &[READ_FRAMEBUFFER, attachment, TEXTURE_2D, self.spare_texture, 0],
        );
        self.calls.add("glBlitFramebuffer", &[0, 0, width, height, 0, 0, width, height, mask, NEAREST]);
        self.calls.add("glFramebufferTexture2D", &[READ_FRAMEBUFFER, attachment, TEXTURE_2D, 0, 0]);
        Some(())
    }

    fn add_renderbuffer(&mut self, name: u32) {
        let driver = self.driver;
        driver.run("glBindRenderbuffer", &[RENDERBUFFER, name]);
        let [internal, width, height, depth_bits, stencil_bits] = [
            RENDERBUFFER_INTERNAL_FORMAT,
            RENDERBUFFER_WIDTH,
            RENDERBUFFER_HEIGHT,
            RENDERBUFFER_DEPTH_SIZE,
            RENDERBUFFER_STENCIL_SIZE,
        ]
        .map(|state| driver.number("glGetRenderbufferParameteriv", &[RENDERBUFFER, state]).unwrap_or(0));
        let Some(framebuffer) = driver.number("glGenFramebuffers", &[1]).filter(|_| width > 0) else {
            return;
        };
        let place @ (attachment, _) = attachment_for(depth_bits, stencil_bits);
        driver.run("glBindFramebuffer", &[FRAMEBUFFER, framebuffer]);
        driver.run("glFramebufferRenderbuffer", &[FRAMEBUFFER, attachment, RENDERBUFFER, name]);
        self.calls.add("glBindFramebuffer", &[FRAMEBUFFER, self.spare_source + 1]);
        self.calls.add("glFramebufferRenderbuffer", &[FRAMEBUFFER, attachment, RENDERBUFFER, name]);
        if self.copy(internal, [width, height], place).is_none() {
            self.calls.add_missing(&format!("{MISSING_PIXELS}renderbuffer {name}"));
        }
        self.calls.add("glFramebufferRenderbuffer", &[FRAMEBUFFER, attachment, RENDERBUFFER, 0]);
        driver.delete("glDeleteFramebuffers", framebuffer);
    }

    fn add_surface(&mut self, size: [u32; 2]) {
        let driver = self.driver;
        driver.run("glBindFramebuffer", &[FRAMEBUFFER, 0]);
        let get = |buffer, state| {
            driver.number("glGetFramebufferAttachmentParameteriv", &[FRAMEBUFFER, buffer, state]).unwrap_or(0)
        };
        let back = if driver.is_es { BACK } else { BACK_LEFT };
        let colour = match (
            get(back, FRAMEBUFFER_ATTACHMENT_COLOR_ENCODING),
            get(back, FRAMEBUFFER_ATTACHMENT_ALPHA_SIZE),
        ) {
            (SRGB, _) if driver.is_es => SRGB8_ALPHA8,
            (_, 0) if driver.is_es => RGB,
            _ => RGBA,
        };
        let depth_bits = get(DEPTH, FRAMEBUFFER_ATTACHMENT_DEPTH_SIZE);
        let stencil_bits = get(STENCIL, FRAMEBUFFER_ATTACHMENT_STENCIL_SIZE);
        let depth = match (depth_bits, stencil_bits) {
            (0, _) => None,
            (_, 1..) => Some(DEPTH24_STENCIL8),
            (..=16, _) => Some(DEPTH_COMPONENT16),
            (..=24, _) => Some(DEPTH_COMPONENT24),
            _ => Some(DEPTH_COMPONENT32),
        };
        let depth = depth.map(|internal| {
            (internal, attachment_for(depth_bits, stencil_bits), "the window's depth buffer")
        });
        for (internal, place, what) in [(colour, attachment_for(0, 0), "the window")].into_iter().chain(depth)
        {
            driver.run("glBindFramebuffer", &[FRAMEBUFFER, 0]);
            self.calls.add("glBindFramebuffer", &[FRAMEBUFFER, 0]);
            if self.copy(internal, size, place).is_none() {
                self.calls.add_missing(&format!("{MISSING_PIXELS}{what}"));
            }
        }
    }
}

/// The calls are for a context whose names have been generated, and which has its first state.
pub fn add(driver: &Driver, calls: &mut Calls, with_renderbuffers: bool, surface: Option<[u32; 2]>) {
    let spare_texture = spare_name(&driver.names("glIsTexture"));
    let spare_source = spare_name(&driver.names("glIsFramebuffer"));
    let Some(texture) = driver.number("glGenTextures", &[1]) else { return };
    driver.run("glBindTexture", &[TEXTURE_2D, texture]);
    calls.add("glBindTexture", &[TEXTURE_2D, spare_texture]);
    let mut copier = Copier { driver, calls, texture, spare_texture, spare_source };
    if with_renderbuffers {
        for name in driver.names("glIsRenderbuffer") {
            copier.add_renderbuffer(name);
        }
    }
    if let Some(size) = surface.filter(|size| !size.contains(&0)) {
        copier.add_surface(size);
    }
    driver.delete("glDeleteTextures", texture);
    // The texture keeps its name, since another context of the group will need it.
    calls.add_with("glTexImage2D", &[TEXTURE_2D, 0, RGBA, 0, 0, 0, RGBA, UNSIGNED_BYTE], None);
    calls.add("glBindTexture", &[TEXTURE_2D, 0]);
    calls.add("glBindFramebuffer", &[FRAMEBUFFER, 0]);
}
