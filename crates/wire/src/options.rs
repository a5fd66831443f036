//! What the probe does besides recording.

use core::ffi::CStr;

/// Holds what is to be changed in the program's view of its driver, as words `NAME=VALUE`. The
/// names are `hide` and `show` (an extension, or `all`), `add` (an extension), `version` (ten times the major
/// plus the minor), `major`, `minor`, and `flag`, `no-flag`, `profile` and `no-profile` (GLX's bits).
pub const OVERRIDES_VARIABLE: &CStr = c"FRAMELIGHT_OVERRIDES";
/// Holds the frames to capture in mid-run, as words `FIRST-LAST`.
pub const FRAMES_VARIABLE: &CStr = c"FRAMELIGHT_FRAMES";
/// A program calls this at the end of each frame, but only if its extension is listed.
pub const FRAME_TERMINATOR: &str = "glFrameTerminatorGREMEDY";
pub const FRAME_TERMINATOR_EXTENSION: &str = "GL_GREMEDY_frame_terminator";

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Options: u32 {
        const REPLAYABLE = 1;
        /// Each error is reported at its call, and so are the driver's messages.
        const ERRORS = 1 << 1;
        /// Draws are examined, and uploads hashed. It needs `ERRORS`.
        const CHECKS = 1 << 2;
        /// A call that the checks find would read out of bounds is not made.
        const SKIPS = 1 << 3;
        const FRAGMENTS = 1 << 4;
        const OVERLAY = 1 << 5;
        const WIREFRAME = 1 << 6;
        const FRONT_BUFFER = 1 << 7;
        /// A frame's picture is sent when the recorder asks for one.
        const STILLS = 1 << 8;
        const VIDEO = 1 << 9;
        /// See [`OVERRIDES_VARIABLE`].
        const OVERRIDES = 1 << 10;
        /// A call's caller is reported whenever its thread's CPU time is read.
        const CALLERS = 1 << 11;
        /// Threads sample their own stacks, since the kernel will not.
        const SAMPLES = 1 << 12;
        /// CUDA kernels are sampled.
        const KERNEL_SAMPLES = 1 << 13;
        /// Waits and wakes are followed.
        const WAITS = 1 << 14;
        /// With `REPLAYABLE`: only the frames that are asked for are captured.
        const MID_RUN = 1 << 15;
        /// OpenGL's calls are only forwarded, so the Vulkan calls of its driver count as the program's.
        const ONLY_VULKAN = 1 << 16;
    }
}

impl Options {
    pub const NONE: Self = Self::empty();
    /// The options that need no hook round a call.
    pub const PASSIVE: Self =
        Self::CALLERS.union(Self::SAMPLES).union(Self::KERNEL_SAMPLES).union(Self::WAITS);

    /// Whether it has any of `others`.
    #[inline(always)]
    pub fn has(self, others: Self) -> bool {
        self.intersects(others)
    }

    pub fn when(self, condition: bool) -> Self {
        if condition { self } else { Self::NONE }
    }
}
