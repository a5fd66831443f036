//! What a function is for: the columns that analysis needs of every function, even one that the table lacks.
//!
//! The generator compiles this file too, so it imports nothing from the crate.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Purpose {
    pub work: Work,
    pub role: Role,
    pub geometry: Option<Geometry>,
    pub source: Option<ShaderSource>,
    pub fence: Option<Fence>,
    pub creates: Option<Creates>,
    /// Its arguments say how much work the GPU gets, as those of a draw, a dispatch or a viewport do.
    pub sizes_work: bool,
    /// If it has bulk data, a null pointer is the start of a bound buffer, and does not mean "no data".
    pub null_is_offset: bool,
}

impl Purpose {
    pub const NONE: Self = Self {
        work: Work::Other,
        role: Role::None,
        geometry: None,
        source: None,
        fence: None,
        creates: None,
        sizes_work: false,
        null_is_offset: false,
    };
}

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
    /// The sleep of a frame limiter in the driver, such as Reflex or Anti-Lag.
    Limit,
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
    /// It may return at once, and leave its sleep to the thread's next wait for a semaphore.
    LatencySleep,
    WaitSemaphores,
}

/// How a call of OpenGL adds to the count of batches and triangles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Geometry {
    Draw,
    /// Each of its draws is a batch.
    MultiDraw,
    Begin,
    Vertex,
    /// It is a vertex if its index is 0.
    Attribute,
    End,
    Rectangle,
    NewList,
    EndList,
    CallList,
    CallLists,
}

/// What a call gives GLSL source to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ShaderSource {
    Shader,
    /// A program of one stage, which the call also creates and links.
    Program,
}

/// Where a call has the fence that is signalled when the work so far is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fence {
    Argument,
    Result,
}

/// What a function with `Create` in its name creates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Creates {
    GlxContext,
    /// A window, a pbuffer or a pixmap.
    Surface,
    Pipelines,
    Other,
}
