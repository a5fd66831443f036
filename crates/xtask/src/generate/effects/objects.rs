//! The columns from which analysis follows objects: their lives, sizes and names.

use crate::generate::by_name::{contains_any, starts_with_any};
use crate::generate::function::Function;

pub fn action(function: &Function) -> Option<&'static str> {
    match function.name.strip_prefix("vk") {
        Some(name) => vulkan_action(name),
        None => gl_action(function),
    }
}

fn gl_action(function: &Function) -> Option<&'static str> {
    let name = function.short_name();
    if !function.is_gl() || !function.names_objects() || name.starts_with("Is") {
        None
    } else if name.starts_with("CreateShader") && !name.contains("Program") {
        Some("CreateShader")
    } else if function.creates_objects() || name.starts_with("FenceSync") {
        Some("Create")
    } else if name.starts_with("Delete") {
        Some("Delete")
    } else if starts_with_any(name, &["Bind", "BeginQuery"]) {
        Some("Bind")
    } else {
        Some("Use")
    }
}

fn vulkan_action(name: &str) -> Option<&'static str> {
    if starts_with_any(name, &["Create", "Allocate", "RegisterDeviceEvent", "RegisterDisplayEvent"]) {
        Some("Create")
    } else if matches!(name, "GetDeviceQueue" | "GetDeviceQueue2" | "GetSwapchainImagesKHR") {
        Some("Obtain")
    } else if starts_with_any(name, &["Destroy", "Free"]) {
        Some("Delete")
    } else {
        None
    }
}

pub fn update(function: &Function) -> Option<&'static str> {
    match function.name.strip_prefix("vk") {
        Some(name) => vulkan_update(name),
        None if function.is_gl() => gl_update(function),
        None => None,
    }
}

fn gl_update(function: &Function) -> Option<&'static str> {
    const BINDS: &[&str] = &[
        "BindTexture",
        "BindMultiTexture",
        "BindBuffer",
        "BindBufferBase",
        "BindBufferRange",
        "BindRenderbuffer",
        "BindVertexArray",
    ];
    let name = function.short_name();
    let takes = |param: &str| function.params.iter().any(|known| known.name == param);
    let is_texture_image = contains_any(name, &["TexImage", "TextureImage"]);
    let is_storage = contains_any(name, &["TexStorage", "TextureStorage", "RenderbufferStorage"]);
    Some(match name {
        "ActiveTexture" => "SelectTextureUnit",
        "ObjectLabel" | "ObjectPtrLabel" | "LabelObject" => "Label",
        "AttachShader" | "AttachObject" => "AttachShader",
        "DetachShader" | "DetachObject" => "DetachShader",
        "LinkProgram" => "LinkProgram",
        _ if BINDS.contains(&name) => "Bind",
        _ if starts_with_any(name, &["Get", "Clear", "Invalidate"]) || name.contains("Sparse") => {
            return None;
        }
        _ if name.starts_with("Generate") && name.ends_with("Mipmap") => "Mipmaps",
        _ if contains_any(name, &["BufferData", "BufferStorage"]) && takes("size") => "BufferStorage",
        _ if is_texture_image && takes("level") && takes("width") => "TextureLevel",
        _ if (is_texture_image || is_storage) && takes("width") => "ImageStorage",
        _ => return None,
    })
}

fn vulkan_update(name: &str) -> Option<&'static str> {
    Some(match name.trim_end_matches("KHR") {
        "SetDebugUtilsObjectNameEXT" | "DebugMarkerSetObjectNameEXT" => "Label",
        "ResetDescriptorPool" => "ResetPool",
        "GetImageMemoryRequirements" | "GetImageMemoryRequirements2" => "ImageRequirements",
        "GetPhysicalDeviceMemoryProperties" | "GetPhysicalDeviceMemoryProperties2" => "MemoryProperties",
        _ => return None,
    })
}
