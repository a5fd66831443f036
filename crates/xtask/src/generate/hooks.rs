//! Decides what the probe does around each function: its [`Hook`] and its [`CallClass`].

use super::by_name::{self, starts_with_any};
use super::function::Function;
use super::hook::{CallClass, Hook};
use super::purpose::{Role, Work};
use super::registry::Command;

/// The hook of a command of the Khronos registries.
pub fn hook(command: &Command) -> Hook {
    let name = command.proto.name.as_str();
    let context = command.params.iter().position(|param| param.base.ends_with("Context"));
    match (name, context.map(|position| position as u8)) {
        _ if starts_with_any(name, &["glXSwapBuffers", "eglSwapBuffers", "eglPostSubBuffer"]) => {
            Hook::Present { surface: Some(1) }
        }
        ("glFrameTerminatorGREMEDY", _) => Hook::Present { surface: None },
        ("glXGetProcAddress" | "glXGetProcAddressARB" | "eglGetProcAddress", _) => Hook::GetProcAddress,
        (
            "glXMakeCurrent" | "glXMakeContextCurrent" | "glXMakeCurrentReadSGI" | "eglMakeCurrent",
            Some(context),
        ) => Hook::MakeCurrent { context },
        ("glXDestroyContext" | "eglDestroyContext", Some(context)) => Hook::DestroyContext { context },
        _ if command.api == "Vulkan" => super::vulkan::hook(command).map_or(Hook::None, Hook::Vulkan),
        _ if name.contains("Create") && command.proto.base.ends_with("Context") => Hook::CreateContext,
        ("eglTerminate", _) => Hook::Terminate,
        _ => surface_hook(name).unwrap_or_else(|| gl_hook(name)),
    }
}

/// The hooks that tell what is drawn on, and how it is paced.
fn surface_hook(name: &str) -> Option<Hook> {
    let names_any = |kinds: &[&str]| kinds.iter().any(|kind| name.contains(kind));
    let is_surface = names_any(&["Window", "Pbuffer", "Pixmap", "Surface"]);
    Some(match name {
        "glXSwapIntervalEXT" => Hook::SwapInterval { names_surface: true },
        "glXSwapIntervalMESA" | "glXSwapIntervalSGI" | "eglSwapInterval" => {
            Hook::SwapInterval { names_surface: false }
        }
        "glDrawBuffer" => Hook::DrawBuffer,
        _ if is_surface && starts_with_any(name, &["glXCreate", "eglCreate"]) => {
            Hook::CreateSurface { is_window: name.contains("Window") }
        }
        _ if is_surface && starts_with_any(name, &["glXDestroy", "eglDestroy"]) => Hook::DestroySurface,
        _ => return None,
    })
}

/// The hooks of OpenGL itself, most of which are for GPU timing.
fn gl_hook(name: &str) -> Hook {
    let purpose = by_name::purpose(name);
    match ["ARB", "EXT", "KHR", "OES"].iter().fold(name, |name, suffix| name.trim_end_matches(suffix)) {
        "glCreateShader" | "glCreateShaderObject" | "glCreateProgram" | "glCreateProgramObject" => {
            Hook::NewObject
        }
        _ if starts_with_any(name, &["glTexStorage", "glTextureStorage"]) => Hook::NewObject,
        "glBegin" => Hook::Begin,
        "glEnd" => Hook::End,
        "glNewList" => Hook::NewList,
        "glEndList" => Hook::EndList,
        "glPushDebugGroup" => Hook::PushLabel { text: 3 },
        "glPushGroupMarker" => Hook::PushLabel { text: 1 },
        "glPopDebugGroup" | "glPopGroupMarker" => Hook::PopLabel,
        "glBindFramebuffer" => Hook::BindFramebuffer,
        "glIsQuery" | "glQueryCounter" => Hook::UseQuery { name: 0 },
        "glDeleteQueries" => Hook::DeleteQueries,
        "glBeginQuery" => Hook::UseQuery { name: 1 },
        "glBeginQueryIndexed" => Hook::UseQuery { name: 2 },
        "glGetIntegerv" | "glGetInteger64v" | "glGetBooleanv" => Hook::GetState,
        "glFlush" => Hook::Show { waits: false },
        "glFinish" | "glXWaitGL" | "eglWaitGL" | "eglWaitClient" => Hook::Show { waits: true },
        "glFenceSync" | "eglCreateSync" => Hook::Flush { waits: false },
        "glClientWaitSync" | "eglClientWaitSync" | "glReadPixels" | "glReadnPixels" => {
            Hook::Flush { waits: true }
        }
        _ if purpose.role == Role::Draw => Hook::Work { is_draw: true },
        _ if purpose.work == Work::Render && !name.starts_with("glCopyPath") => Hook::Work { is_draw: false },
        _ if starts_with_any(name, &["glGenerateMipmap", "glGenerateTextureMipmap"]) => {
            Hook::Work { is_draw: false }
        }
        _ => Hook::None,
    }
}

pub fn class(function: &Function) -> CallClass {
    let name = function.short_name();
    match (function.hook, name) {
        (Hook::CreateContext | Hook::DestroyContext { .. }, _) => CallClass::Lifetime,
        (Hook::MakeCurrent { .. }, _) => CallClass::MakeCurrent,
        (Hook::Present { .. }, _) => CallClass::Present,
        (_, "Finish" | "ClientWaitSync" | "GetSynciv" | "eglClientWaitSync") => CallClass::Wait,
        (Hook::Flush { .. } | Hook::Show { .. }, _) if !function.is_gl() => CallClass::UsesBuffers,
        _ if !function.is_gl() => CallClass::None,
        (Hook::Begin, _) => CallClass::Begin,
        (Hook::End, _) => CallClass::End,
        (Hook::NewList | Hook::EndList, _) => CallClass::List,
        (_, "CallList" | "CallLists") => CallClass::CallList,
        (_, "PolygonMode" | "DrawBuffer" | "PopAttrib") => CallClass::Mode,
        (_, "BeginQuery" | "BeginQueryIndexed") => CallClass::BeginQuery,
        (_, "BindTexture" | "IsTexture") => CallClass::NameTexture,
        (_, "DeleteTextures") => CallClass::DeleteTextures,
        (_, "ArrayElement") => CallClass::ArrayElement,
        (Hook::Work { is_draw: true }, _) if name.contains("Arrays") || name.contains("Elements") => {
            CallClass::Draw
        }
        (_, "PixelStorei" | "PixelStoref") => CallClass::PixelStore,
        (_, "BindBuffer") => CallClass::BindBuffer,
        (_, "UnmapBuffer" | "UnmapNamedBuffer") => CallClass::Unmap,
        (_, "GetBufferPointerv" | "GetNamedBufferPointerv") => CallClass::GetMapping,
        (_, "DeleteBuffers") => CallClass::DeleteBuffers,
        (_, "LinkProgram") => CallClass::Link,
        (_, "Viewport") => CallClass::Viewport,
        _ if function.creates_objects() => CallClass::Make,
        _ if function.purpose().role == Role::MapBuffer => CallClass::Map,
        _ if name.starts_with("FlushMapped") => CallClass::FlushMapped,
        _ if starts_with_any(name, &["VertexAttribDivisor", "VertexBindingDivisor"]) => CallClass::Divisor,
        _ if function.sets_vertex_pointer() => CallClass::Pointer,
        _ if function.params.iter().any(|param| param.is_readback()) => CallClass::Readback,
        _ if may_write_buffer(name) => CallClass::WritesBuffer,
        _ if may_read_buffer(function) => CallClass::UsesBuffers,
        _ => CallClass::None,
    }
}

fn may_write_buffer(name: &str) -> bool {
    const WRITERS: &[&str] = &[
        "BindBuffer",
        "TransformFeedbackBuffer",
        "TexBuffer",
        "TextureBuffer",
        "GetQueryBuffer",
        "ClearBufferData",
        "ClearNamedBufferData",
    ];
    starts_with_any(name, WRITERS) || name.contains("BufferSubData") && !name.starts_with("Invalidate")
}

fn may_read_buffer(function: &Function) -> bool {
    !matches!(function.purpose().work, Work::Other | Work::Compile)
        || starts_with_any(function.short_name(), &["MemoryBarrier", "Bitmap", "PixelMap", "PolygonStipple"])
}
