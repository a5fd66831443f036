//! What a function is for. It goes by name alone, so it also serves captures from other builds.

/// What the time inside a call is spent on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    Compile,
    Upload,
    Readback,
    /// Waiting for earlier commands to run, or making them run.
    Sync,
    Present,
    /// Commands that the GPU runs: draws, clears, blits and dispatches.
    Render,
    Other,
    /// cairo drawing with pixman for a surface that is no image. No name tells of that.
    Fallback,
}

/// What a call changes that analysis follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    None,
    Draw,
    /// A draw of cairo's.
    Paint,
    Dispatch,
    /// Its first argument is the program.
    LinkProgram,
    /// Its first argument is the program or pipeline.
    UseProgram,
    /// Its `access` argument tells an upload from a readback.
    MapBuffer,
    Enable,
    Disable,
    BeginList,
    EndList,
}

fn starts_with_any(name: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}

fn contains_any(name: &str, parts: &[&str]) -> bool {
    parts.iter().any(|part| name.contains(part))
}

impl Role {
    pub fn of(function: &str) -> Self {
        const PAINTS: &[&str] = &[
            "cairo_paint",
            "cairo_mask",
            "cairo_fill",
            "cairo_stroke",
            "cairo_show_text",
            "cairo_show_glyphs",
        ];
        let is_paint = starts_with_any(function, PAINTS) && !function.ends_with("_extents");
        let Some(name) = function.strip_prefix("gl") else {
            return if is_paint { Self::Paint } else { Self::None };
        };
        match name {
            "End" | "CallList" | "CallLists" => Self::Draw,
            "LinkProgram" | "LinkProgramARB" | "ProgramBinary" | "ProgramBinaryOES" => Self::LinkProgram,
            "UseProgram" | "UseProgramObjectARB" | "BindProgramPipeline" | "BindProgramPipelineEXT" => {
                Self::UseProgram
            }
            "Enable" => Self::Enable,
            "Disable" => Self::Disable,
            "NewList" => Self::BeginList,
            "EndList" => Self::EndList,
            _ if name.starts_with("DrawBuffer") => Self::None,
            _ if starts_with_any(name, &["Draw", "MultiDraw", "MultiModeDraw", "Rect", "EvalMesh"]) => {
                Self::Draw
            }
            _ if name.starts_with("DispatchCompute") => Self::Dispatch,
            _ if starts_with_any(name, &["MapBuffer", "MapNamedBuffer"]) => Self::MapBuffer,
            _ => Self::None,
        }
    }
}

impl Work {
    pub fn of(function: &str) -> Self {
        let window_system = function.strip_prefix("glX").or(function.strip_prefix("egl"));
        match (window_system, function.strip_prefix("gl")) {
            (Some(name), _) => Self::of_window_system(name),
            (None, Some(name)) => Self::of_gl(name, Role::of(function)),
            (None, None) => function.strip_prefix("vk").map_or(Self::Other, Self::of_vulkan),
        }
    }

    fn of_vulkan(name: &str) -> Self {
        const KINDS: [(Work, &[&str]); 6] = [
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
            (Work::Render, &["QueueSubmit"]),
            (Work::Upload, &["FlushMappedMemory", "CopyMemoryToImage", "CmdUpdateBuffer"]),
            (Work::Readback, &["InvalidateMappedMemory", "CopyImageToMemory"]),
        ];
        KINDS
            .iter()
            .find(|(_, prefixes)| starts_with_any(name, prefixes))
            .map_or(Self::Other, |&(work, _)| work)
    }

    fn of_window_system(name: &str) -> Self {
        const PRESENT: &[&str] =
            &["SwapBuffers", "PostSubBuffer", "CopySubBuffer", "WaitForMsc", "WaitForSbc", "WaitVideoSync"];
        if starts_with_any(name, PRESENT) {
            Self::Present
        } else if starts_with_any(name, &["ClientWaitSync", "CreateSync", "WaitGL", "WaitClient"]) {
            Self::Sync
        } else if name.starts_with("BindTexImage") {
            Self::Upload
        } else {
            Self::Other
        }
    }

    fn of_gl(name: &str, role: Role) -> Self {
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
        const SYNC: &[&str] = &[
            "Finish",
            "FenceSync",
            "ClientWaitSync",
            "WaitSync",
            "GetSynciv",
            "GetQueryObject",
            "TestFence",
        ];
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
            Self::Compile
        } else if name == "Flush" || starts_with_any(name, SYNC) {
            Self::Sync
        } else if name.starts_with("FrameTerminator") {
            Self::Present
        } else if matches!(role, Role::Draw | Role::Dispatch)
            || name == "Clear"
            || starts_with_any(name, &["ClearBuffer", "ClearNamed", "ClearTex", "Blit", "Copy"])
        {
            Self::Render
        } else if starts_with_any(name, &["ReadPixels", "ReadnPixels"])
            || name.starts_with("Get") && contains_any(name, IMAGE_DATA)
        {
            Self::Readback
        } else if role == Role::MapBuffer
            || !name.starts_with("Invalidate")
                && (contains_any(name, IMAGE_DATA) || contains_any(name, STORAGE))
        {
            Self::Upload
        } else {
            Self::Other
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_look_alike_are_told_apart() {
        for (function, work) in [
            ("glCompressedTexSubImage2D", Work::Upload),
            ("glGetCompressedTexImage", Work::Readback),
            ("glCopyTexSubImage2D", Work::Render),
            ("glInvalidateBufferData", Work::Other),
            ("glFlushMappedBufferRange", Work::Upload),
            ("glFlush", Work::Sync),
            ("glClearColor", Work::Other),
            ("glDrawBuffers", Work::Other),
            ("glXSwapBuffers", Work::Present),
            ("eglClientWaitSyncKHR", Work::Sync),
        ] {
            assert_eq!(Work::of(function), work, "{function}");
        }
        assert_eq!(Role::of("glMultiDrawElementsIndirect"), Role::Draw);
        assert_eq!(Role::of("glEndQuery"), Role::None);
    }
}
