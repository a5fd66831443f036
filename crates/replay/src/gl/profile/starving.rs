//! Makes a draw with little or nothing to do.

use crate::Error;
use crate::gl::functions::Gl;
use crate::gl::plan::Plan;
use crate::gl::player::Player;
use framelight_api::gl;
use framelight_capture::{Command, Ending, Form, Row};

pub fn scissor_everything(gl: &Gl) {
    gl.glEnable(gl::SCISSOR_TEST);
    gl.glScissor(0, 0, 0, 0);
}

pub fn without_fragments<R>(player: &mut Player, action: impl FnOnce(&mut Player) -> R) -> R {
    let gl = &player.windows.gl;
    let was_enabled = gl.is_enabled(gl::SCISSOR_TEST);
    let area = gl.glGetIntegerv(gl::SCISSOR_BOX).all();
    scissor_everything(gl);
    let result = action(player);
    let gl = &player.windows.gl;
    if let Some(&[x, y, width, height]) = area.as_deref() {
        gl.glScissor(x, y, width, height);
    }
    if !was_enabled {
        gl.glDisable(gl::SCISSOR_TEST);
    }
    result
}

/// The arguments of a draw of at most one triangle, if its own say how much it draws.
pub fn one_triangle(command: &Command, plan: &Plan) -> Option<Vec<u8>> {
    let mut inputs = command.row.inputs.to_vec();
    let mut offset = 0;
    let mut has_count = false;
    for param in &plan.signature.params {
        let most = match param.name.as_str() {
            _ if param.form != Form::Value => None,
            "count" => Some(3),
            "instancecount" | "primcount" => Some(1),
            _ => None,
        };
        if let Some(most) = most
            && let Some(bytes) = inputs.get_mut(offset..).and_then(<[u8]>::first_chunk_mut)
        {
            *bytes = i32::from_le_bytes(*bytes).min(most).to_le_bytes();
            has_count |= param.name == "count";
        }
        offset += param.passed().bytes();
    }
    has_count.then_some(inputs)
}

/// Has the driver compile the shaders of a draw, as it had when the program made that draw. It is given one
/// triangle that covers no pixel, unless that would be captured by transform feedback.
pub fn compile_for(player: &mut Player, command: &Command, plan: &Plan) -> Result<(), Error> {
    let Some(inputs) = one_triangle(command, plan) else { return Ok(()) };
    if player.windows.gl.integer(gl::TRANSFORM_FEEDBACK_ACTIVE) != 0 {
        return Ok(());
    }
    let shortened =
        Command { row: Row { inputs: &inputs, ..command.row }, ending: Ending::Added, ..*command };
    without_fragments(player, |player| player.run(&shortened))
}
