//! The columns that tell a replay what a call needs besides its arguments.

use crate::generate::by_name::contains_any;
use crate::generate::function::Function;
use crate::generate::hook::Hook;
use crate::generate::purpose::Role;

pub fn map_target(function: &Function) -> Option<&'static str> {
    if function.purpose().role != Role::MapBuffer {
        None
    } else if function.params.iter().any(|param| param.name == "target") {
        Some("Bound")
    } else if function.name.ends_with("EXT") {
        Some("NamedExt")
    } else {
        Some("Named")
    }
}

pub fn pointer_offset(function: &Function) -> Option<&'static str> {
    if function.name.contains("PixelMap") {
        Some("PixelMap")
    } else if function.name.contains("GetQueryObject") {
        Some("QueryResult")
    } else if function.name.contains("Compressed") {
        Some("CompressedImage")
    } else {
        None
    }
}

pub fn window_action(function: &Function) -> Option<String> {
    let name = function.name.as_str();
    let is_of_surface =
        !function.is_gl() && contains_any(name, &["Surface", "Pbuffer", "Pixmap", "XDestroyWindow"]);
    Some(match (function.hook, name) {
        (Hook::CreateContext, _) => "CreateContext".into(),
        (Hook::DestroyContext { context }, _) => format!("DestroyContext {{ context: {context} }}"),
        (Hook::MakeCurrent { context }, _) => format!("MakeCurrent {{ context: {context} }}"),
        (_, "eglBindAPI") => "BindApi".into(),
        (_, "eglReleaseThread") => "ReleaseThread".into(),
        _ if is_of_surface && name.contains("Destroy") => "DestroySurface".into(),
        _ if is_of_surface && name.contains("Create") => {
            format!("CreateSurface {{ is_window: {} }}", name.contains("Window"))
        }
        _ => return None,
    })
}

pub fn fixup(function: &Function) -> Option<&'static str> {
    Some(match function.short_name() {
        "LinkProgram" | "ProgramBinary" => "Link",
        "GetUniformLocation" | "GetProgramResourceLocation" => "LookUpLocation",
        "GetUniformBlockIndex" | "GetProgramResourceIndex" => "LookUpIndex",
        "Viewport" => "GrowSurface(Rectangle::Viewport)",
        "ViewportIndexedf" | "ViewportIndexedfv" => "GrowSurface(Rectangle::IndexedViewport)",
        "ViewportArrayv" => "GrowSurface(Rectangle::ViewportArray)",
        "BlitFramebuffer" => "GrowSurface(Rectangle::BlitDestination)",
        "ClientWaitSync" => "Wait",
        "GetSynciv" => "Poll",
        "DeleteSync" => "DeleteSync",
        "SelectBuffer" | "FeedbackBuffer" => "KeepsPointer",
        _ if function.purpose().role == Role::MapBuffer => "Map",
        _ => return None,
    })
}
