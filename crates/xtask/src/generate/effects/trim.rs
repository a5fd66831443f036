//! What trimming does with each function. One that no rule knows is kept, with all the state before it.

use super::replay::window_action;
use crate::generate::by_name::starts_with_any;
use crate::generate::function::Function;
use crate::generate::hook::{Hook, Replay};
use crate::generate::purpose::Work;

/// Each row has an owner, a number of keys, and names of states. A function sets the first state that its
/// name begins with.
#[rustfmt::skip]
const SETTERS: &[(&str, u8, &[&str])] = &[
    ("Texture", 2, &["TexParameter"]),
    ("TextureImage", 2, &["TexImage", "CompressedTexImage"]),
    ("TextureImage", 6, &["TexSubImage2D"]),
    ("Buffer", 3, &["BufferSubData"]),
    ("Buffer", 0, &["BufferData"]),
    ("TextureUnit", 2, &["TexEnv", "TexGen"]),
    ("VertexArray", 1, &["VertexAttribDivisor"]),
    ("Context", 2, &["ProgramUniform", "Material", "BindBufferBase", "BindBufferRange", "ProgramEnvParameter", "UniformBlockBinding"]),
    ("Context", 1, &[
        "LightModel", "ClipPlane", "PixelStore", "Hint", "BindSampler", "BindRenderbuffer", "BindImageTexture", "PolygonMode",
        "StencilFuncSeparate", "StencilOpSeparate", "StencilMaskSeparate", "BlendFunci", "BlendFuncSeparatei", "BlendEquationi",
        "BlendEquationSeparatei", "ColorMaski", "ViewportIndexed", "ScissorIndexed", "DepthRangeIndexed", "PointParameter", "Fogf", "Fogi",
        "MultiTexCoord", "VertexAttrib1", "VertexAttrib2", "VertexAttrib3", "VertexAttrib4",
    ]),
    ("Context", 2, &["Light", "ViewportArray", "ScissorArray", "DepthRangeArray"]),
    ("Context", 0, &[
        "Color3", "Color4", "Normal3", "TexCoord1", "TexCoord2", "TexCoord3", "TexCoord4", "SecondaryColor3", "Viewport", "Scissor",
        "ClearColor", "ClearDepth", "ClearStencil", "BlendFunc", "BlendEquation", "BlendColor", "DepthFunc", "DepthMask", "DepthRange",
        "ColorMask", "ColorMaterial", "CullFace", "FrontFace", "ShadeModel", "AlphaFunc", "LineWidth", "PointSize", "PolygonOffset",
        "StencilFunc", "StencilOp", "StencilMask", "LogicOp",
    ]),
];

/// These choose what later calls act on.
const SELECTING: [&str; 9] = [
    "ActiveTexture",
    "ClientActiveTexture",
    "UseProgram",
    "UseProgramObject",
    "MatrixMode",
    "BindVertexArray",
    "BindFramebuffer",
    "BindBuffer",
    "BindTexture",
];
/// These depend on no state, apart from a bound buffer.
const SELF_CONTAINED: [&str; 14] = [
    "Gen",
    "Create",
    "Delete",
    "Attach",
    "Detach",
    "BindAttribLocation",
    "BindFragData",
    "Map",
    "Unmap",
    "FlushMapped",
    "GetUniform",
    "GetProgramResource",
    "ShaderSource",
    "CompileShader",
];
/// These leave nothing behind that a later frame can see.
const TRANSIENT: [&str; 14] = [
    "Flush",
    "Finish",
    "BeginQuery",
    "EndQuery",
    "QueryCounter",
    "GetQuery",
    "DeleteSync",
    "PushDebug",
    "PopDebug",
    "PushGroup",
    "PopGroup",
    "Invalidate",
    "Discard",
    "DebugMessageInsert",
];

fn set(state: &str, keys: u8, owner: &str) -> String {
    format!("Set {{ state: State::{state}, keys: {keys}, owner: Owner::{owner} }}")
}

fn listed_setter(name: &str) -> Option<String> {
    SETTERS.iter().find_map(|&(owner, keys, states)| {
        let state = states.iter().find(|state| name.starts_with(*state))?;
        Some(set(state, keys, owner))
    })
}

/// The variant of `Trim`.
pub fn rule(function: &Function) -> String {
    let name = function.short_name();
    let is_any = |prefixes: &[&str]| starts_with_any(name, prefixes);
    let matrix = |operation| format!("Matrix(MatrixOperation::{operation})");
    match name {
        "LinkProgram" => "Keep".into(),
        "ArrayElement" => "Drop".into(),
        _ if window_action(function).is_some() => "Keep".into(),
        _ if !function.is_gl() || function.replay != Replay::Run => "Drop".into(),
        _ if SELECTING.contains(&name) => format!("Select(State::{name})"),
        _ if matches!(function.hook, Hook::Work { is_draw: true } | Hook::Begin | Hook::End) => "Draw".into(),
        "Clear" | "BlitFramebuffer" | "ClearBufferfv" | "ClearBufferiv" | "ClearBufferuiv"
        | "ClearBufferfi" => "Draw".into(),
        "LoadIdentity" | "LoadMatrixf" | "LoadMatrixd" | "LoadMatrixx" => matrix("Load"),
        "PushMatrix" => matrix("Push"),
        "PopMatrix" => matrix("Pop"),
        _ if is_any(&["Translate", "Rotate", "Scale", "MultMatrix", "Ortho", "Frustum"]) => {
            matrix("Multiply")
        }
        "Enable" | "Disable" => set("Enable", 1, "TextureUnit"),
        "EnableClientState"
        | "DisableClientState"
        | "EnableVertexAttribArray"
        | "DisableVertexAttribArray" => set("Enable", 1, "VertexArray"),
        _ if function.sets_vertex_pointer() => {
            let keys = if name.starts_with("VertexAttrib") { 1 } else { 0 };
            let owner = if name.contains("TexCoord") { "TexCoordArray" } else { "VertexArray" };
            set(name, keys, owner)
        }
        _ if is_any(&["Vertex2", "Vertex3", "Vertex4"]) => "Drop".into(),
        _ if is_any(&SELF_CONTAINED) && !is_any(&["Generate", "Map1", "Map2", "MapGrid", "DeleteSync"]) => {
            "Keep".into()
        }
        _ if is_any(&TRANSIENT) || matches!(function.purpose().work, Work::Readback | Work::Sync) => {
            "Drop".into()
        }
        _ if is_any(&["Uniform1", "Uniform2", "Uniform3", "Uniform4", "UniformMatrix"]) => {
            set("Uniform", 1, "Program")
        }
        _ => listed_setter(name).unwrap_or("KeepWithState".into()),
    }
}
