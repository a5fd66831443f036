//! The columns from which analysis finds redundant calls and waste.

use crate::generate::by_name::{contains_any, starts_with_any};
use crate::generate::function::Function;
use crate::generate::hook::Hook;
use crate::generate::purpose::{Purpose, Role, Work};

/// Each of these is one piece of state, set by all the functions whose names begin with it.
#[rustfmt::skip]
const WHOLE_STATES: [&str; 27] = [
    "UseProgram", "ActiveTexture", "BindVertexArray", "BindFramebuffer", "BindRenderbuffer", "BlendFunc", "BlendEquation", "BlendColor",
    "DepthFunc", "DepthMask", "DepthRange", "ColorMask", "CullFace", "FrontFace", "Viewport", "Scissor", "StencilFunc", "StencilOp",
    "StencilMask", "ClearColor", "ClearDepth", "ClearStencil", "LineWidth", "PolygonMode", "PolygonOffset", "MatrixMode", "ShadeModel",
];

/// After these, no state is known to be as it was.
const INVALIDATE_ALL: &[&str] = &[
    "PopAttrib",
    "PopClientAttrib",
    "CallList",
    "Delete",
    "LinkProgram",
    "ProgramBinary",
    "UseProgramStages",
];

pub fn state_change(function: &Function) -> Option<String> {
    let name = function.short_name();
    let is_any = |prefixes: &[&str]| starts_with_any(name, prefixes);
    let set_keyed = |class| format!("SetKeyed(StateClass::{class})");
    let invalidate = |class| format!("Invalidate(StateClass::{class})");
    let takes_location = function.params.first().is_some_and(|first| first.name == "location");
    Some(match (function.hook, name) {
        _ if !function.is_gl() => return None,
        (Hook::NewList, _) => "BeginList".into(),
        (Hook::EndList, _) => "EndList".into(),
        (_, "Enable" | "Disable") => set_keyed("Capability"),
        (_, "BindTexture") => set_keyed("TextureBinding"),
        (_, "BindBuffer") => set_keyed("BufferBinding"),
        (_, "Enablei" | "Disablei" | "EnableIndexed" | "DisableIndexed") => invalidate("Capability"),
        _ if is_any(INVALIDATE_ALL) => "InvalidateAll".into(),
        _ if is_any(&["BindTexture", "BindMultiTexture"]) => invalidate("TextureBinding"),
        _ if is_any(&["BindBuffer", "VertexArrayElementBuffer", "BindTransformFeedback"]) => {
            invalidate("BufferBinding")
        }
        _ if is_any(&["ProgramUniform", "ActiveShaderProgram", "BindProgramPipeline"]) => {
            invalidate("Uniform")
        }
        _ if name.starts_with("Uniform") && takes_location => set_keyed("Uniform"),
        _ => format!("Set(State::{})", WHOLE_STATES.iter().find(|state| name.starts_with(*state))?),
    })
}

pub fn waste(function: &Function) -> Option<&'static str> {
    let name = function.name.as_str();
    let Purpose { work, role, .. } = function.purpose();
    let finishes_program = role == Role::LinkProgram
        || contains_any(name, &["Pipelines", "CreateShadersEXT", "ShaderProgram", "ProgramString"]);
    Some(match work {
        _ if role == Role::MapBuffer => "Map",
        _ if name == "vkAllocateMemory" => "Allocate",
        Work::Sync if name.ends_with("WaitIdle") => "WaitIdle",
        Work::Render if name.starts_with("vkQueueSubmit") => "Submit",
        Work::Upload if name.starts_with("gl") => "Upload",
        Work::Compile if finishes_program => "Link",
        Work::Compile => "Compile",
        Work::Readback if name.starts_with("gl") && !name.contains("Buffer") => "ReadPixels",
        Work::Readback => "Read",
        _ => return None,
    })
}
