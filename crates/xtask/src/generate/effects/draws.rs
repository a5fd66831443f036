//! The columns that say what a call changes between one draw and the next.

use crate::generate::by_name::{contains_any, starts_with_any};
use crate::generate::function::Function;
use crate::generate::hook::{Hook, Vk};
use crate::generate::purpose::Role;

/// A variant of `DrawState`.
pub fn draw_state(function: &Function) -> Option<&'static str> {
    match function.name.strip_prefix("vkCmd") {
        Some(command) => vulkan_draw_state(command),
        None if function.is_gl() => gl_draw_state(function),
        None => None,
    }
}

fn vulkan_draw_state(command: &str) -> Option<&'static str> {
    let is_any = |prefixes: &[&str]| starts_with_any(command, prefixes);
    Some(match command {
        _ if is_any(&["BeginRender", "NextSubpass"]) => "Target",
        _ if is_any(&["BindPipeline", "BindShaders"]) => "Program",
        _ if command.contains("Descriptor") => "Descriptors",
        _ if is_any(&["PushConstants", "PushData"]) => "Constants",
        _ if is_any(&["BindVertexBuffers", "BindIndexBuffer", "SetVertexInput"]) => "Vertices",
        _ if sets_dynamic_state(command) => "Fixed",
        _ => return None,
    })
}

fn sets_dynamic_state(command: &str) -> bool {
    command.starts_with("Set") && !contains_any(command, &["Event", "Checkpoint", "Marker", "Descriptor"])
}

fn gl_draw_state(function: &Function) -> Option<&'static str> {
    #[rustfmt::skip]
    const FIXED: &[&str] = &[
        "Blend", "Depth", "Stencil", "Scissor", "Viewport", "CullFace", "FrontFace", "ColorMask", "Polygon", "LineWidth", "AlphaFunc",
        "TexEnv", "ShadeModel",
    ];
    #[rustfmt::skip]
    const CONSTANTS: &[&str] = &[
        "Uniform", "ProgramUniform", "BindBufferRange", "BindBufferBase", "BindBuffersRange", "BindBuffersBase", "LoadMatrix",
        "MultMatrix", "Translate", "Rotate", "Scale", "Material",
    ];
    #[rustfmt::skip]
    const VERTICES: &[&str] = &[
        "BindVertex", "BindBuffer", "BufferData", "BufferSubData", "NamedBufferData", "NamedBufferSubData", "MapBuffer", "UnmapBuffer",
        "FlushMapped", "EnableVertexAttribArray", "DisableVertexAttribArray", "EnableClientState", "DisableClientState",
    ];
    let name = function.short_name();
    let is_any = |prefixes: &[&str]| starts_with_any(name, prefixes);
    Some(match function.purpose().role {
        Role::UseProgram => "Program",
        Role::Enable | Role::Disable => "Fixed",
        _ if is_any(&["BindFramebuffer", "DrawBuffer"]) => "Target",
        _ if is_any(&["BindTexture", "BindMultiTexture", "BindSampler", "BindImageTexture"]) => "Texture",
        _ if is_any(FIXED) => "Fixed",
        _ if is_any(CONSTANTS) => "Constants",
        _ if is_any(VERTICES) || function.sets_vertex_pointer() => "Vertices",
        _ => return None,
    })
}

/// A variant of `Binding`.
pub fn binding(function: &Function) -> Option<&'static str> {
    let name = function.name.trim_end_matches("KHR").trim_end_matches("EXT");
    if ["vkBeginCommandBuffer", "vkEndCommandBuffer"].contains(&name) {
        return Some("Unknown");
    }
    let command = name.strip_prefix("vkCmd")?;
    Some(match command {
        "BindPipeline" => "Pipeline",
        "BindDescriptorSets" => "DescriptorSets",
        "BindVertexBuffers" | "BindVertexBuffers2" => "VertexBuffers",
        "BindIndexBuffer" | "BindIndexBuffer2" => "IndexBuffer",
        _ if command.contains("Descriptor") => "OtherDescriptors",
        // A multiview subpass begins with nothing bound, and so does whatever follows other buffers' commands.
        _ if starts_with_any(command, &["Bind", "BeginRender", "NextSubpass", "Execute", "PushData"]) => {
            "Unknown"
        }
        _ if sets_dynamic_state(command) => "DynamicState",
        _ if matches!(function.hook, Hook::Vulkan(Vk::CmdDraw | Vk::CmdDrawMesh)) => "Draw",
        _ => return None,
    })
}
