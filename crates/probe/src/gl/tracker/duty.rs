//! What the `extras` have to do round each function, worked out from its name on first use.

use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::Relaxed;
use framelight_api::{Api, FUNCTION_COUNT, FUNCTIONS, Function, Hook, Kind, Size, Work};

macro_rules! duties {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub enum Duty { $($(#[$doc])* $name,)* }
        const ALL: &[Duty] = &[$(Duty::$name,)*];
    };
}

duties! {
    None,
    Draw,
    Begin,
    End,
    ArrayElement,
    Pointer,
    Divisor,
    PixelStore,
    BindBuffer,
    /// It may make the GPU read a buffer.
    UsesBuffers,
    /// It may make the GPU write one, now or later.
    WritesBuffer,
    /// After it, the program may rely on what the GPU wrote.
    Wait,
    Readback,
    Map,
    Unmap,
    FlushMapped,
    GetMapping,
    DeleteBuffers,
    Link,
    Viewport,
    /// It makes or destroys a context.
    Lifetime,
    MakeCurrent,
    Present,
    /// It begins or ends a display list.
    List,
    CallList,
    /// It may change the polygon mode or the draw buffer.
    Mode,
    BeginQuery,
    /// Its last argument names a texture, which in old OpenGL need not have been generated.
    NameTexture,
    DeleteTextures,
    /// It makes objects.
    Make,
}

impl Duty {
    #[inline(always)]
    pub fn of(number: usize) -> Self {
        static KNOWN: [AtomicU8; FUNCTION_COUNT] = [const { AtomicU8::new(0) }; FUNCTION_COUNT];
        ALL.get(usize::from(KNOWN[number].load(Relaxed)).wrapping_sub(1)).copied().unwrap_or_else(|| {
            let duty = Self::by_name(&FUNCTIONS[number]);
            KNOWN[number].store(duty as u8 + 1, Relaxed);
            duty
        })
    }

    #[cold]
    fn by_name(function: &Function) -> Self {
        let name = function.stem().trim_start_matches("gl");
        let has = |wanted: fn(Kind) -> bool| function.params.iter().any(|param| wanted(param.kind));
        let is_any = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        match (function.hook, name) {
            (Hook::CreateContext | Hook::DestroyContext { .. }, _) => Self::Lifetime,
            (Hook::MakeCurrent { .. }, _) => Self::MakeCurrent,
            (Hook::Present { .. }, _) => Self::Present,
            (_, "Finish" | "ClientWaitSync" | "GetSynciv" | "eglClientWaitSync") => Self::Wait,
            (Hook::Flush, _) if function.api != Api::Gl => Self::UsesBuffers,
            _ if function.api != Api::Gl => Self::None,
            (Hook::Begin, _) => Self::Begin,
            (Hook::End, _) => Self::End,
            (Hook::NewList | Hook::EndList, _) => Self::List,
            (_, "CallList" | "CallLists") => Self::CallList,
            (_, "PolygonMode" | "DrawBuffer" | "PopAttrib") => Self::Mode,
            (_, "BeginQuery" | "BeginQueryIndexed") => Self::BeginQuery,
            (_, "BindTexture" | "IsTexture") => Self::NameTexture,
            (_, "DeleteTextures") => Self::DeleteTextures,
            (_, "ArrayElement") => Self::ArrayElement,
            (Hook::Work { is_draw: true }, _) if name.contains("Arrays") || name.contains("Elements") => {
                Self::Draw
            }
            (_, "PixelStorei" | "PixelStoref") => Self::PixelStore,
            (_, "BindBuffer") => Self::BindBuffer,
            (_, "UnmapBuffer" | "UnmapNamedBuffer") => Self::Unmap,
            (_, "GetBufferPointerv" | "GetNamedBufferPointerv") => Self::GetMapping,
            (_, "DeleteBuffers") => Self::DeleteBuffers,
            (_, "LinkProgram") => Self::Link,
            (_, "Viewport") => Self::Viewport,
            _ if is_any(&["Gen", "Create"]) && !is_any(&["Generate"]) => Self::Make,
            _ if is_any(&["MapBuffer", "MapNamedBuffer"]) => Self::Map,
            _ if is_any(&["FlushMapped"]) => Self::FlushMapped,
            _ if is_any(&["VertexAttribDivisor", "VertexBindingDivisor"]) => Self::Divisor,
            _ if has(|kind| kind == Kind::Payload(Size::Vertices)) => Self::Pointer,
            _ if has(|kind| matches!(kind, Kind::Readback(_))) => Self::Readback,
            _ if is_any(&[
                "BindBuffer",
                "TransformFeedbackBuffer",
                "TexBuffer",
                "TextureBuffer",
                "GetQueryBuffer",
            ]) || !is_any(&["Invalidate"]) && name.contains("BufferSubData")
                || is_any(&["ClearBufferData", "ClearNamedBufferData"]) =>
            {
                Self::WritesBuffer
            }
            _ if Work::of(function.name) != Work::Other && Work::of(function.name) != Work::Compile
                || is_any(&["MemoryBarrier", "Bitmap", "PixelMap", "PolygonStipple"]) =>
            {
                Self::UsesBuffers
            }
            _ => Self::None,
        }
    }

    /// What the program has written to persistent mappings must reach them first.
    pub fn uses_buffers(self) -> bool {
        use Duty::*;
        matches!(
            self,
            Draw | Begin
                | CallList
                | UsesBuffers
                | WritesBuffer
                | Wait
                | Readback
                | Unmap
                | FlushMapped
                | MakeCurrent
                | Present
        )
    }
}
