//! All that a context holds after a call, as JSON.
//!
//! The state is asked of the driver. Reading images and buffers means binding and unbinding things, which
//! is not all undone, so the replay cannot go on afterwards. The parameters are therefore read first.

mod changes;
mod images;
mod objects;
mod parameters;
mod program;
mod values;

pub use changes::{Change, changes};
pub(crate) use program::attached_shaders;
pub(crate) use values::{States, name};

use super::player::Player;
use crate::Error;
use framelight_api::added;
use framelight_capture::CallId;
use serde_json::{Value, json};
use std::ops::ControlFlow;
use std::path::Path;

pub(crate) fn after(player: &mut Player, call: CallId, folder: Option<&Path>) -> Result<Value, Error> {
    let mut found = None;
    player.linked_shaders = Some(Default::default());
    player.for_each_command(|player, command| {
        // What is added just after a call describes its result, such as the surface that it bound.
        let is_of_last = !command.has_id
            && player.plans[usize::from(command.function)]
                .as_ref()
                .is_some_and(|plan| added::is_own(&plan.signature.name));
        if command.id > call && !(is_of_last && command.id == call.next()) {
            return Ok(ControlFlow::Break(()));
        }
        player.run(command)?;
        if command.has_id && command.id == call {
            found = Some(framelight_capture::Command { row: Default::default(), presents: None, ..*command });
        }
        Ok(ControlFlow::Continue(()))
    })?;
    let command = found.ok_or(Error::NoSuchCall(call))?;
    let binding = player.bind(&command)?.ok_or(Error::NoContextAt(call))?;
    let gl = &player.windows.gl;
    let status = player.status(binding);
    player.leave_calls();
    // Getters fail between `glBegin` and `glEnd`, and an open display list would swallow the calls below.
    if status.in_primitive {
        gl.glEnd();
    }
    if status.in_list {
        gl.glEndList();
    }

    let linked = |program| player.linked_shaders.as_ref()?.get(&(binding.group, program)).cloned();
    let parameters = parameters::all(gl);
    let (shaders, uniforms) = program::describe(gl, linked);
    let files = images::Files::new(gl, folder);
    let framebuffer = files.attachments(player.windows.size(binding.draw))?;
    Ok(json!({
        "call": call,
        "frame": player.capture.presented(player.pid, command.frame),
        "parameters": parameters,
        "shaders": shaders,
        "uniforms": uniforms,
        "buffers": files.buffers()?,
        "textures": files.textures()?,
        "framebuffer": framebuffer,
    }))
}
