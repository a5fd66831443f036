//! The rules that judge a function by its name alone.
//!
//! A capture may come from another tool or another release, and so have functions that the table lacks.
//! Graphics APIs name their functions regularly enough for these rules to judge those too. The generator
//! compiles this file and fills the table's [`Purpose`] column from it, so a function is judged the same
//! way whether or not it is in the table. Rules that need more than a name are in the generator.

use super::purpose::{Creates, Fence, Geometry, Purpose, Role, ShaderSource, Work};

pub(crate) fn starts_with_any(name: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}

pub(crate) fn contains_any(name: &str, parts: &[&str]) -> bool {
    parts.iter().any(|part| name.contains(part))
}

/// Whether replay may leave out a function that it does not know, without a warning.
pub fn is_skippable(function: &str) -> bool {
    starts_with_any(function, &["glGet", "glX", "egl"]) || sends_picture(function)
}

/// Whether a function of a window system that the table lacks, such as WGL, DXGI or CGL, ends a frame.
pub fn ends_frame(function: &str) -> bool {
    contains_any(function, &["SwapBuffers", "::Present", "FlushDrawable"])
}

/// Whether it is a function of X11 or Wayland that sends a picture to a window.
pub fn sends_picture(function: &str) -> bool {
    const XLIB: &[&str] = &["XPutImage", "XShmPutImage", "XCopyArea", "XvPutImage", "XvShmPutImage"];
    const XCB: &[&str] = &["xcb_put_image", "xcb_shm_put_image", "xcb_copy_area", "xcb_present_pixmap"];
    XLIB.contains(&function) || starts_with_any(function, XCB) || function == "wl_surface_commit"
}

pub(crate) fn purpose(function: &str) -> Purpose {
    const SIZING: &[&str] = &["Viewport", "Scissor", "Dispatch", "CmdDraw", "Launch", "EnqueueNDRange"];
    let role = role(function);
    Purpose {
        work: work(function, role),
        role,
        geometry: geometry(function, role),
        source: source(function),
        fence: fence(function),
        creates: creates(function),
        sizes_work: role == Role::Draw || contains_any(function, SIZING),
        null_is_offset: contains_any(function, &["Sub", "Read"]),
    }
}

fn role(function: &str) -> Role {
    const PAINTS: &[&str] =
        &["cairo_paint", "cairo_mask", "cairo_fill", "cairo_stroke", "cairo_show_text", "cairo_show_glyphs"];
    let is_paint = starts_with_any(function, PAINTS) && !function.ends_with("_extents");
    let Some(name) = function.strip_prefix("gl") else {
        return match function {
            "vkLatencySleepNV" => Role::LatencySleep,
            "vkWaitSemaphores" | "vkWaitSemaphoresKHR" => Role::WaitSemaphores,
            _ if is_paint => Role::Paint,
            _ => Role::None,
        };
    };
    match name {
        "End" | "CallList" | "CallLists" => Role::Draw,
        "LinkProgram" | "LinkProgramARB" | "ProgramBinary" | "ProgramBinaryOES" => Role::LinkProgram,
        "UseProgram" | "UseProgramObjectARB" | "BindProgramPipeline" | "BindProgramPipelineEXT" => {
            Role::UseProgram
        }
        "Enable" => Role::Enable,
        "Disable" => Role::Disable,
        "NewList" => Role::BeginList,
        "EndList" => Role::EndList,
        _ if name.starts_with("DrawBuffer") => Role::None,
        _ if starts_with_any(name, &["Draw", "MultiDraw", "MultiModeDraw", "Rect", "EvalMesh"]) => Role::Draw,
        _ if name.starts_with("DispatchCompute") => Role::Dispatch,
        _ if starts_with_any(name, &["MapBuffer", "MapNamedBuffer"]) => Role::MapBuffer,
        _ => Role::None,
    }
}

fn work(function: &str, role: Role) -> Work {
    if let Some(name) = function.strip_prefix("glX").or(function.strip_prefix("egl")) {
        window_system_work(name)
    } else if let Some(name) = function.strip_prefix("gl") {
        gl_work(name, role)
    } else if let Some(name) = function.strip_prefix("vk") {
        vulkan_work(name)
    } else if sends_picture(function) {
        Work::Present
    } else {
        Work::Other
    }
}

fn vulkan_work(name: &str) -> Work {
    const KINDS: [(Work, &[&str]); 7] = [
        (
            Work::Compile,
            &[
                "CreateGraphicsPipelines",
                "CreateComputePipelines",
                "CreateRayTracingPipelines",
                "CreateShader",
            ],
        ),
        (
            Work::Sync,
            &[
                "WaitForFences",
                "WaitSemaphores",
                "QueueWaitIdle",
                "DeviceWaitIdle",
                "GetFenceStatus",
                "GetQueryPoolResults",
            ],
        ),
        (Work::Present, &["QueuePresent", "AcquireNextImage", "WaitForPresent"]),
        (Work::Limit, &["LatencySleep", "AntiLagUpdate"]),
        (Work::Render, &["QueueSubmit"]),
        (Work::Upload, &["FlushMappedMemory", "CopyMemoryToImage", "CmdUpdateBuffer"]),
        (Work::Readback, &["InvalidateMappedMemory", "CopyImageToMemory"]),
    ];
    KINDS.iter().find(|(_, prefixes)| starts_with_any(name, prefixes)).map_or(Work::Other, |&(work, _)| work)
}

fn window_system_work(name: &str) -> Work {
    const PRESENT: &[&str] =
        &["SwapBuffers", "PostSubBuffer", "CopySubBuffer", "WaitForMsc", "WaitForSbc", "WaitVideoSync"];
    if starts_with_any(name, PRESENT) {
        Work::Present
    } else if starts_with_any(name, &["ClientWaitSync", "CreateSync", "WaitGL", "WaitClient"]) {
        Work::Sync
    } else if name.starts_with("BindTexImage") {
        Work::Upload
    } else {
        Work::Other
    }
}

fn gl_work(name: &str, role: Role) -> Work {
    // A driver may compile in the background and make the first query about the result wait.
    const COMPILE: &[&str] = &[
        "CompileShader",
        "LinkProgram",
        "ShaderSource",
        "ShaderBinary",
        "ProgramBinary",
        "ProgramString",
        "SpecializeShader",
        "CreateShaderProgram",
        "ValidateProgram",
        "GetShaderiv",
        "GetProgramiv",
        "GetShaderInfoLog",
        "GetProgramInfoLog",
        "GetProgramBinary",
        "GetObjectParameterivARB",
        "GetInfoLog",
    ];
    const SYNC: &[&str] =
        &["Finish", "FenceSync", "ClientWaitSync", "WaitSync", "GetSynciv", "GetQueryObject", "TestFence"];
    const IMAGE_DATA: &[&str] =
        &["TexImage", "TexSubImage", "TextureImage", "TextureSubImage", "BufferData", "BufferSubData"];
    const STORAGE: &[&str] = &[
        "TexStorage",
        "TextureStorage",
        "BufferStorage",
        "Mipmap",
        "UnmapBuffer",
        "UnmapNamedBuffer",
        "FlushMapped",
    ];

    if starts_with_any(name, COMPILE) {
        Work::Compile
    } else if name == "Flush" || starts_with_any(name, SYNC) {
        Work::Sync
    } else if name.starts_with("FrameTerminator") {
        Work::Present
    } else if matches!(role, Role::Draw | Role::Dispatch)
        || name == "Clear"
        || starts_with_any(name, &["ClearBuffer", "ClearNamed", "ClearTex", "Blit", "Copy"])
    {
        Work::Render
    } else if starts_with_any(name, &["ReadPixels", "ReadnPixels"])
        || name.starts_with("Get") && contains_any(name, IMAGE_DATA)
    {
        Work::Readback
    } else if role == Role::MapBuffer
        || !name.starts_with("Invalidate") && (contains_any(name, IMAGE_DATA) || contains_any(name, STORAGE))
    {
        Work::Upload
    } else {
        Work::Other
    }
}

fn geometry(function: &str, role: Role) -> Option<Geometry> {
    let name = function.strip_prefix("gl")?;
    // `glVertex3f` gives values, and `glVertexPointer` does not.
    let gives_values = |prefix: &str| {
        let rest = name.strip_prefix(prefix).unwrap_or_default();
        rest.trim_start_matches(['I', 'L', 'P']).starts_with(['1', '2', '3', '4'])
    };
    Some(match name {
        "Begin" => Geometry::Begin,
        "End" => Geometry::End,
        "NewList" => Geometry::NewList,
        "EndList" => Geometry::EndList,
        "CallList" => Geometry::CallList,
        "CallLists" => Geometry::CallLists,
        "DrawPixels" => return None,
        _ if ["Vertex", "EvalCoord", "EvalPoint"].into_iter().any(gives_values) => Geometry::Vertex,
        _ if name.starts_with("ArrayElement") => Geometry::Vertex,
        _ if gives_values("VertexAttrib") => Geometry::Attribute,
        _ if name.starts_with("Rect") => Geometry::Rectangle,
        _ if role == Role::Draw && name.starts_with("Multi") => Geometry::MultiDraw,
        _ if role == Role::Draw => Geometry::Draw,
        _ => return None,
    })
}

fn source(function: &str) -> Option<ShaderSource> {
    if function.starts_with("glShaderSource") {
        Some(ShaderSource::Shader)
    } else if function.starts_with("glCreateShaderProgramv") {
        Some(ShaderSource::Program)
    } else {
        None
    }
}

fn fence(function: &str) -> Option<Fence> {
    if function.starts_with("vkQueueSubmit") {
        Some(Fence::Argument)
    } else if function.starts_with("glFenceSync") {
        Some(Fence::Result)
    } else {
        None
    }
}

fn creates(function: &str) -> Option<Creates> {
    if !function.contains("Create") {
        None
    } else if function.starts_with("glXCreate") && function.contains("Context") {
        Some(Creates::GlxContext)
    } else if contains_any(function, &["Surface", "Window", "Pbuffer", "Pixmap"]) {
        Some(Creates::Surface)
    } else if function.contains("Pipelines") {
        Some(Creates::Pipelines)
    } else {
        Some(Creates::Other)
    }
}
