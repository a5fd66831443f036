//! What the probe and the replayer do about each function.
//!
//! The generator compiles this file too, so it imports nothing from the crate.

/// What becomes of a call when a capture runs again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replay {
    Run,
    /// It only asks, or it is the window system's, for which the replayer has its own.
    Skip,
    /// It has an effect that a capture does not hold.
    Unsupported,
}

/// What the probe does around a call, besides recording it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    None,
    Present {
        surface: Option<u8>,
    },
    GetProcAddress,
    MakeCurrent {
        context: u8,
    },
    DestroyContext {
        context: u8,
    },
    CreateContext,
    /// Makes a window, a pbuffer or a pixmap.
    CreateSurface {
        is_window: bool,
    },
    DestroySurface,
    /// Its last argument is the swap interval of the surface in its second, or else of the current one.
    SwapInterval {
        names_surface: bool,
    },
    /// Makes an object or its storage. It may have only scalars, but the probe must note where it was called.
    NewObject,
    DrawBuffer,
    DeleteQueries,
    /// Ends every context of a display.
    Terminate,
    /// Gives the GPU something to do.
    Work {
        is_draw: bool,
    },
    /// Hands what was gathered to the GPU.
    Flush {
        /// It also waits for the GPU, and so for the driver's own thread.
        waits: bool,
    },
    /// The same, and it is how a program shows what it has drawn to a front buffer.
    Show {
        waits: bool,
    },
    Begin,
    End,
    NewList,
    EndList,
    /// Opens a debug group, whose name is this parameter.
    PushLabel {
        text: u8,
    },
    PopLabel,
    BindFramebuffer,
    /// Uses the query with this name, which in old OpenGL need not have been generated.
    UseQuery {
        name: u8,
    },
    /// Reads state, which may be the flag that tells that the GPU's clock jumped.
    GetState,
    Vulkan(Vk),
    Cairo(CairoHook),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CairoHook {
    /// These two are of a context.
    Create,
    Destroy,
    Draw,
    /// Ends a page, of a context or a surface.
    Page,
    /// May end a surface.
    Finish,
    Flush,
    /// Gives a surface for a drawable of X's that the program has made.
    NewWindow,
    NewSurface,
}

/// The Vulkan commands that the layer follows. Each stands for its aliases too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vk {
    DestroyInstance,
    DestroyDevice,
    GetDeviceQueue,
    GetDeviceQueue2,
    CreateCommandPool,
    DestroyCommandPool,
    AllocateCommandBuffers,
    FreeCommandBuffers,
    CreateRenderPass,
    CreateRenderPass2,
    DestroyRenderPass,
    BeginCommandBuffer,
    EndCommandBuffer,
    CmdBeginRenderPass,
    CmdBeginRenderPass2,
    CmdBeginRendering,
    CmdNextSubpass,
    CmdNextSubpass2,
    CmdEndPass,
    CreateQueryPool,
    CmdBeginQuery,
    CmdEndQuery,
    CmdBindPipeline,
    CmdExecuteCommands,
    CmdDraw,
    CmdDrawMesh,
    /// The GPU chooses the work, which may be mesh draws.
    CmdExecuteGenerated,
    CmdDispatch,
    CmdTransfer,
    CmdBeginLabel,
    CmdEndLabel,
    QueueBeginLabel,
    QueueEndLabel,
    QueueSubmit,
    QueueSubmit2,
    QueuePresent,
    CreateSwapchain,
    DestroySwapchain,
    DestroySurface,
    GetRefreshCycleDuration,
    GetPastPresentationTiming,
    Wait,
}

/// What a call of OpenGL means to the probe's checks, filters and replayable recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallClass {
    None,
    /// It draws from vertex arrays.
    Draw,
    Begin,
    End,
    ArrayElement,
    /// It sets the pointer of a vertex array.
    Pointer,
    Divisor,
    PixelStore,
    BindBuffer,
    /// It may make the GPU read a buffer.
    UsesBuffers,
    /// It may make the GPU write a buffer, now or later.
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
    /// It creates or destroys a context.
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
    /// It creates objects.
    Make,
}

impl CallClass {
    /// Whether what the program has written to persistent mappings must reach the buffers before the call.
    pub fn uses_buffers(self) -> bool {
        use CallClass::*;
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
