//! What a function does to the state that later frames see, going by its name.

use crate::stage::Stage;
use framelight_api::{Api, Function, Hook, Kind, Replay, Size, Work};

/// A piece of state that decides what other calls act on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Selector {
    TextureUnit,
    ClientUnit,
    Program,
    MatrixMode,
    VertexArray,
    DrawFramebuffer,
    /// By target.
    Buffer(u32),
    /// By target, on the active unit.
    Texture(u32),
}

/// Whose state a call sets.
#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    Context,
    TextureUnit,
    Program,
    VertexArray,
    /// That which is bound to the first argument.
    Texture,
    Buffer,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Rule {
    /// It changes nothing that a later frame can see.
    Drop,
    /// It is needed, and needs no state but the buffer that its target names.
    Keep,
    /// It is needed, and may need any state.
    KeepWithState,
    Draw,
    /// It sets one piece of state, which its family and its first `keys` arguments tell from others.
    Set {
        family: &'static str,
        keys: usize,
        owner: Owner,
    },
    Select,
    LoadMatrix,
    ChangeMatrix,
    PushMatrix,
    PopMatrix,
}

/// Functions whose names begin the same set the same state. The first that fits holds.
#[rustfmt::skip]
const SETTERS: &[(Owner, usize, &[&str])] = &[
    (Owner::Program, 1, &["Uniform1", "Uniform2", "Uniform3", "Uniform4", "UniformMatrix"]),
    (Owner::Texture, 2, &["TexParameter", "TexImage", "CompressedTexImage"]),
    (Owner::Texture, 6, &["TexSubImage2D"]),
    (Owner::Buffer, 3, &["BufferSubData"]),
    (Owner::Buffer, 0, &["BufferData"]),
    (Owner::TextureUnit, 2, &["TexEnv", "TexGen"]),
    (Owner::VertexArray, 1, &["VertexAttribDivisor"]),
    (Owner::Context, 2, &["ProgramUniform", "Material", "BindBufferBase", "BindBufferRange", "ProgramEnvParameter", "UniformBlockBinding"]),
    (Owner::Context, 1, &[
        "LightModel", "ClipPlane", "PixelStore", "Hint", "BindSampler", "BindRenderbuffer", "BindImageTexture", "PolygonMode",
        "StencilFuncSeparate", "StencilOpSeparate", "StencilMaskSeparate", "BlendFunci", "BlendFuncSeparatei", "BlendEquationi",
        "BlendEquationSeparatei", "ColorMaski", "ViewportIndexed", "ScissorIndexed", "DepthRangeIndexed", "PointParameter", "Fogf", "Fogi",
        "MultiTexCoord", "VertexAttrib1", "VertexAttrib2", "VertexAttrib3", "VertexAttrib4",
    ]),
    (Owner::Context, 2, &["Light", "ViewportArray", "ScissorArray", "DepthRangeArray"]),
    (Owner::Context, 0, &[
        "Color3", "Color4", "Normal3", "TexCoord1", "TexCoord2", "TexCoord3", "TexCoord4", "SecondaryColor3", "Viewport", "Scissor",
        "ClearColor", "ClearDepth", "ClearStencil", "BlendFunc", "BlendEquation", "BlendColor", "DepthFunc", "DepthMask", "DepthRange",
        "ColorMask", "ColorMaterial", "CullFace", "FrontFace", "ShadeModel", "AlphaFunc", "LineWidth", "PointSize", "PolygonOffset",
        "StencilFunc", "StencilOp", "StencilMask", "LogicOp",
    ]),
];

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
const FLEETING: [&str; 14] = [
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

pub fn rule(function: &Function) -> Rule {
    let name = function.stem().trim_start_matches("gl");
    let is_any = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
    let set = |family, keys, owner| Rule::Set { family, keys, owner };
    let mut setters = SETTERS
        .iter()
        .flat_map(|&(owner, keys, families)| families.iter().map(move |&family| (family, keys, owner)));
    match name {
        "memcpy" | "malloc" | "flReserve" | "flSurface" | "flAttribute" | "LinkProgram" => Rule::Keep,
        "flReadback" | "ArrayElement" => Rule::Drop,
        _ if function.api != Api::Gl => [Rule::Drop, Rule::Keep][usize::from(Stage::heeds(function))],
        _ if function.replay != Replay::Run => Rule::Drop,
        _ if SELECTING.contains(&name) => Rule::Select,
        _ if matches!(function.hook, Hook::Work { is_draw: true } | Hook::Begin | Hook::End) => Rule::Draw,
        "Clear" | "BlitFramebuffer" | "ClearBufferfv" | "ClearBufferiv" | "ClearBufferuiv"
        | "ClearBufferfi" => Rule::Draw,
        "LoadIdentity" | "LoadMatrixf" | "LoadMatrixd" | "LoadMatrixx" => Rule::LoadMatrix,
        "PushMatrix" => Rule::PushMatrix,
        "PopMatrix" => Rule::PopMatrix,
        _ if is_any(&["Translate", "Rotate", "Scale", "MultMatrix", "Ortho", "Frustum"]) => {
            Rule::ChangeMatrix
        }
        "Enable" | "Disable" => set("Enable", 1, Owner::TextureUnit),
        "EnableClientState"
        | "DisableClientState"
        | "EnableVertexAttribArray"
        | "DisableVertexAttribArray" => set("Enable", 1, Owner::VertexArray),
        _ if function.params.iter().any(|param| param.kind == Kind::Payload(Size::Vertices)) => {
            set(function.stem(), usize::from(name.starts_with("VertexAttrib")), Owner::VertexArray)
        }
        _ if is_any(&["Vertex2", "Vertex3", "Vertex4"]) => Rule::Drop,
        _ if is_any(&SELF_CONTAINED) && !is_any(&["Generate", "Map1", "Map2", "MapGrid", "DeleteSync"]) => {
            Rule::Keep
        }
        _ if is_any(&FLEETING) || matches!(Work::of(function.name), Work::Readback | Work::Sync) => {
            Rule::Drop
        }
        _ => setters
            .find(|(family, ..)| name.starts_with(family))
            .map_or(Rule::KeepWithState, |(family, keys, owner)| set(family, keys, owner)),
    }
}
