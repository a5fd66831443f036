//! Puts the recorder's picture in the lower left corner of a GL frame, just before it is presented.
//!
//! A blit needs no shader and heeds very little state, which is put back. Where there is none, each run
//! of pixels is a scissored clear.
//!
//! Reading that state makes a threaded driver finish the whole frame, as the swap would have done next. So the
//! picture is drawn inside the recorded swap, and that wait stays the swap's and not the profiler's.

use super::tracker::pixels::{Direction, with_default_settings};
use super::tracker::{ContextState, StateQueries, surfaces};
use crate::core::call::Call;
use crate::core::picture::Picture;
use alloc::vec::Vec;
use framelight_api::{CallClass, gl};
use framelight_wire::options::Options;

#[derive(Default)]
pub struct Panel {
    picture: Picture,
    texture: u32,
    framebuffer: u32,
    /// The surface that was last presented, and whether anybody sees it.
    surface: Option<(u64, bool)>,
}

/// For a call outside any primitive and any list.
pub fn before(state: &mut ContextState, call: Call) {
    let own = u64::from(state.panel.texture);
    let is_named = own != 0
        && match call.function.class {
            CallClass::NameTexture => call.words.last() == Some(&own),
            CallClass::DeleteTextures => {
                call.names(call.word(0), call.word(1)).any(|name| u64::from(name) == own)
            }
            _ => false,
        };
    if is_named {
        state.gl.delete_texture(core::mem::take(&mut state.panel.texture));
    }
}

/// The present's entry has been recorded, and the driver is about to be called.
pub fn in_present(state: &mut ContextState, call: Call) {
    if state.in_primitive || state.in_list || !state.filters.is_active(Options::OVERLAY) {
        return;
    }
    let surface = call.words.get(1).copied().filter(|&surface| surface == state.surfaces.draw).unwrap_or(0);
    let is_shown = match state.panel.surface {
        Some((known, is_shown)) if known == surface => is_shown,
        _ => surfaces::is_shown(state, call),
    };
    state.panel.surface = Some((surface, is_shown));
    if is_shown {
        draw(state);
    }
}

fn draw(state: &mut ContextState) {
    let is_new = state.panel.picture.refresh();
    if state.panel.picture.pixels.is_empty() {
        // The driver then compiles its blit during start-up, and not in the middle of the run.
        state.panel.picture.size = [3; 2];
        state.panel.picture.pixels = alloc::vec![[0, 0, 0, u8::MAX]; 9];
    }
    let gl = &state.gl;
    let switches = [
        (gl::SCISSOR_TEST, true),
        (gl::RASTERIZER_DISCARD, gl.has(30, 30)),
        (gl::FRAMEBUFFER_SRGB, gl.has(30, u8::MAX)),
    ];
    let enabled = switches.map(|(switch, exists)| (exists && gl.is_enabled(switch)).then_some(switch));
    for &switch in enabled.iter().flatten() {
        gl.glDisable(switch);
    }
    let mut objects = (state.panel.texture, state.panel.framebuffer);
    // OpenGL ES cannot blit to a surface with several samples.
    gl.on_surface(gl::DRAW_FRAMEBUFFER, || {
        if gl.has(30, 30) && !(gl.is_es && gl.number(gl::SAMPLE_BUFFERS) > 0) {
            blit(state, &mut objects, is_new);
        } else {
            clear_runs(gl, &state.panel.picture);
        }
    });
    for &switch in enabled.iter().flatten() {
        gl.glEnable(switch);
    }
    (state.panel.texture, state.panel.framebuffer) = objects;
}

fn blit(state: &ContextState, (texture, framebuffer): &mut (u32, u32), is_new: bool) {
    let gl = &state.gl;
    let picture = &state.panel.picture;
    let [width, height] = picture.size;
    let read = gl.number(gl::READ_FRAMEBUFFER_BINDING);
    if *framebuffer == 0 {
        *framebuffer = gl.new_framebuffer();
    }
    gl.glBindFramebuffer(gl::READ_FRAMEBUFFER, *framebuffer);
    if is_new || *texture == 0 {
        if *texture == 0 {
            *texture = gl.new_texture();
        }
        let bound = gl.number(gl::TEXTURE_BINDING_2D);
        let pixels = picture.rows_upwards().collect::<Vec<_>>().concat();
        gl.glBindTexture(gl::TEXTURE_2D, *texture);
        // SAFETY: the settings are the defaults.
        with_default_settings(state, Direction::Unpack, || unsafe { gl.upload(width, &pixels) });
        gl.glBindTexture(gl::TEXTURE_2D, bound);
        gl.glFramebufferTexture2D(gl::READ_FRAMEBUFFER, gl::COLOR_ATTACHMENT0, gl::TEXTURE_2D, *texture, 0);
    }
    gl.glBlitFramebuffer(0, 0, width, height, 0, 0, width, height, gl::COLOR_BUFFER_BIT, gl::NEAREST);
    gl.glBindFramebuffer(gl::READ_FRAMEBUFFER, read);
}

fn clear_runs(gl: &StateQueries, picture: &Picture) {
    let [colour, scissor, mask] =
        [gl::COLOR_CLEAR_VALUE, gl::SCISSOR_BOX, gl::COLOR_WRITEMASK].map(|name| gl.floats(name));
    let fill = |[x, y, width, height]: [u32; 4], pixel: [u8; 4]| {
        gl.glScissor(x, y, width, height);
        gl.set_clear_colour(pixel.map(|part| f32::from(part) / 255.0));
        gl.glClear(gl::COLOR_BUFFER_BIT);
    };
    gl.glEnable(gl::SCISSOR_TEST);
    gl.glColorMask(1, 1, 1, 1);
    let background = picture.pixels[0];
    fill([0, 0, picture.size[0], picture.size[1]], background);
    for (y, row) in (0..).zip(picture.rows_upwards()) {
        let mut x = 0;
        for run in row.chunk_by(|a, b| a == b) {
            if run[0] != background {
                fill([x, y, run.len() as u32, 1], run[0]);
            }
            x += run.len() as u32;
        }
    }
    let [x, y, width, height] = scissor.map(|part| part as i32 as u32);
    let [red, green, blue, alpha] = mask.map(|part| part as u32);
    gl.glScissor(x, y, width, height);
    gl.glColorMask(red, green, blue, alpha);
    gl.set_clear_colour(colour);
    gl.glDisable(gl::SCISSOR_TEST);
}
