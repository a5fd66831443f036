//! All that a context holds after a call, which is asked of the driver.
//!
//! Reading images and buffers means binding and unbinding things, so the parameters are read first. It is all undone
//! afterwards. Where that cannot be, the player is marked as disturbed, and does not go on from there.

mod blocks;
mod buffer_textures;
mod images;
mod interface;
mod objects;
mod parameters;
mod program;
mod samples;
mod targets;
mod textures;
mod values;

pub(crate) use interface::{Variable, variables};
pub(crate) use program::{STAGES, attached_shaders, buffer_contents, shader_source};
pub(crate) use targets::{Storage, Target, colour_target, read_stencil};
pub(crate) use values::{States, name};

use super::player::Player;
use crate::edits::shader_id;
use crate::state::Files;
use crate::tape::Tape;
use crate::{Error, State};
use framelight_api::added;
use framelight_capture::Command;
use framelight_snapshot::gl::Borrowed;

pub(super) fn after(
    player: &mut Player,
    tape: &mut Tape,
    asked: &Command,
    files: &Files,
) -> Result<State, Error> {
    let call = asked.id;
    let names = tape.capture.names();
    // What is added just after a call describes its result, such as the surface that it bound.
    let is_of_call = |command: &Command| {
        let is_own =
            || names.function(command.function).is_some_and(|function| added::is_own(&function.name));
        command.id <= call || !command.has_id && command.id == call.next() && is_own()
    };
    tape.play_while(is_of_call, |command| player.run(command))?;
    let binding = player.bind(asked)?.ok_or(Error::NoContextAt(call))?;
    let gl = &player.windows.gl;
    let status = player.status(binding);
    player.leave_calls();
    // Getters fail between `glBegin` and `glEnd`, and an open display list would swallow the calls below.
    let was_open = status.in_primitive || status.in_list;
    if status.in_primitive {
        gl.glEnd();
    }
    if status.in_list {
        gl.glEndList();
    }

    let linked = |program| player.linked_shaders.as_ref()?.get(&(binding.group, program)).cloned();
    let parameters = parameters::all(gl);
    // What shaders have stored in buffers and images is not certain to be read back without this.
    gl.glMemoryBarrier(framelight_api::gl::ALL_BARRIER_BITS);
    gl.clear_errors();
    let (shaders, uniforms) = program::describe(gl, linked);
    let shaders =
        shaders.into_iter().map(|(stage, source)| (stage, source.as_str().unwrap_or_default().into()));
    let mut state = State { parameters, shaders: shaders.collect(), uniforms, ..State::default() };
    for (stage, source) in state.shaders.iter().filter(|(stage, _)| stage.ends_with("_SHADER")) {
        state.shader_ids.insert(stage.clone(), shader_id(source.as_bytes()));
    }
    let pack_buffer = gl.integer(framelight_api::gl::PIXEL_PACK_BUFFER_BINDING);
    let is_disturbed = player.with_driver(|driver| {
        let _borrowed = Borrowed::from(driver);
        let reader = images::Reader::new(gl, files);
        // Reading samples changes which buffers are bound.
        state.buffers = reader.buffers(pack_buffer)?;
        state.framebuffer = reader.attachments(player.windows.size(binding.draw))?;
        state.textures = reader.textures()?;
        Ok::<_, Error>(reader.is_disturbed.get())
    })?;
    player.is_disturbed |= was_open || is_disturbed;
    Ok(state)
}
