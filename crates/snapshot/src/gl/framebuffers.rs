//! Renderbuffers, and framebuffers with their attachments.

use super::calls::{Calls, bytes_of};
use super::{Driver, textures};
use alloc::vec::Vec;
use framelight_api::gl::*;

/// Only their storage. `pixels` has the rest.
pub fn add_renderbuffers(driver: &Driver, calls: &mut Calls) {
    let names = driver.names("glIsRenderbuffer");
    calls.add_names(RENDERBUFFER, &names);
    for name in names {
        driver.run("glBindRenderbuffer", &[RENDERBUFFER, name]);
        calls.add("glBindRenderbuffer", &[RENDERBUFFER, name]);
        let [samples, internal, width, height] =
            [RENDERBUFFER_SAMPLES, RENDERBUFFER_INTERNAL_FORMAT, RENDERBUFFER_WIDTH, RENDERBUFFER_HEIGHT]
                .map(|state| {
                    driver.number("glGetRenderbufferParameteriv", &[RENDERBUFFER, state]).unwrap_or(0)
                });
        if width == 0 {
            continue;
        } else if samples == 0 {
            calls.add("glRenderbufferStorage", &[RENDERBUFFER, internal, width, height]);
        } else {
            calls.add("glRenderbufferStorageMultisample", &[RENDERBUFFER, samples, internal, width, height]);
        }
    }
}

fn add_attachment(driver: &Driver, calls: &mut Calls, point: u32) {
    let get = |state| {
        driver.number("glGetFramebufferAttachmentParameteriv", &[FRAMEBUFFER, point, state]).unwrap_or(0)
    };
    let kind = get(FRAMEBUFFER_ATTACHMENT_OBJECT_TYPE);
    if kind == NONE {
        return;
    }
    let name = get(FRAMEBUFFER_ATTACHMENT_OBJECT_NAME);
    if kind == RENDERBUFFER {
        return calls.add("glFramebufferRenderbuffer", &[FRAMEBUFFER, point, RENDERBUFFER, name]);
    }
    // Binding the name of a texture that has been deleted would make a new one.
    let is_alive = driver.is("glIsTexture", &[name]) == Some(true);
    let Some(target) = is_alive.then(|| textures::bind(driver, name)).flatten() else { return };
    let level = get(FRAMEBUFFER_ATTACHMENT_TEXTURE_LEVEL);
    match target {
        _ if get(FRAMEBUFFER_ATTACHMENT_LAYERED) != 0 => {
            calls.add("glFramebufferTexture", &[FRAMEBUFFER, point, name, level])
        }
        TEXTURE_1D => calls.add("glFramebufferTexture1D", &[FRAMEBUFFER, point, target, name, level]),
        TEXTURE_2D | TEXTURE_RECTANGLE | TEXTURE_2D_MULTISAMPLE => {
            calls.add("glFramebufferTexture2D", &[FRAMEBUFFER, point, target, name, level])
        }
        TEXTURE_CUBE_MAP => {
            let face = get(FRAMEBUFFER_ATTACHMENT_TEXTURE_CUBE_MAP_FACE);
            calls.add("glFramebufferTexture2D", &[FRAMEBUFFER, point, face, name, level]);
        }
        _ => {
            let layer = get(FRAMEBUFFER_ATTACHMENT_TEXTURE_LAYER);
            calls.add("glFramebufferTextureLayer", &[FRAMEBUFFER, point, name, level, layer]);
        }
    }
}

fn add_bound(driver: &Driver, calls: &mut Calls) {
    let colours = (COLOR_ATTACHMENT0..).take(driver.integer(MAX_COLOR_ATTACHMENTS).max(1) as usize);
    for point in colours.chain([DEPTH_ATTACHMENT, STENCIL_ATTACHMENT]) {
        add_attachment(driver, calls, point);
    }
    let drawn: Vec<_> =
        (0..driver.integer(MAX_DRAW_BUFFERS)).map(|index| driver.integer(DRAW_BUFFER0 + index)).collect();
    if !drawn.is_empty() {
        calls.add_with("glDrawBuffers", &[drawn.len() as u32], Some(&bytes_of(&drawn, u32::to_le_bytes)));
    }
    if let Some(read) = driver.number("glGetIntegerv", &[READ_BUFFER]) {
        calls.add("glReadBuffer", &[read]);
    }
    for state in FRAMEBUFFER_DEFAULT_WIDTH..=FRAMEBUFFER_DEFAULT_FIXED_SAMPLE_LOCATIONS {
        if let Some(value @ 1..) = driver.number("glGetFramebufferParameteriv", &[FRAMEBUFFER, state]) {
            calls.add("glFramebufferParameteri", &[FRAMEBUFFER, state, value]);
        }
    }
}

pub fn add(driver: &Driver, calls: &mut Calls) {
    let names = driver.names("glIsFramebuffer");
    calls.add_names(FRAMEBUFFER, &names);
    for name in names {
        driver.run("glBindFramebuffer", &[FRAMEBUFFER, name]);
        calls.add("glBindFramebuffer", &[FRAMEBUFFER, name]);
        add_bound(driver, calls);
    }
}
