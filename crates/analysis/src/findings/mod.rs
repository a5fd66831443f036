//! A [`Finding`] is something that a user should know, with advice on what to do about it.
//!
//! This module also makes the findings that need only a capture's facts. Each other subject makes its own.

mod contexts;
mod endings;
mod obstacles;
mod waste;

pub use contexts::{about_contexts, is_software};
pub(crate) use endings::about_endings;
pub use endings::{crash, signal_name};
pub use obstacles::about_obstacle;
pub(crate) use obstacles::nothing_recorded;
pub use obstacles::was_started;
pub(crate) use waste::{Cost, MOST_CALLS_LISTED};

use framelight_capture::{CallId, FrameNumber};
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, ts_rs::TS)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// The program misused an API.
    Error,
    Warning,
    Note,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Note => "note",
        }
    }
}

#[derive(Clone, Debug, Serialize, ts_rs::TS)]
pub struct Finding {
    pub kind: &'static str,
    pub severity: Severity,
    pub pid: Option<u32>,
    pub frame: Option<FrameNumber>,
    pub call: Option<CallId>,
    pub subject: String,
    pub count: u64,
    pub message: String,
    pub advice: String,
    /// The time that the calls took, for waste.
    pub cost_ns: Option<u64>,
    /// If it covers several calls, the ids of the first of them.
    pub calls: Vec<CallId>,
    /// Where the program made one of them.
    pub caller: Option<String>,
}

/// The values of [`Finding::kind`], as they appear in JSON and SQL.
pub mod kind {
    pub const CRASH: &str = "crash";
    pub const UNFINISHED_CALL: &str = "unfinished-call";
    pub const NOTHING_RECORDED: &str = "nothing-recorded";
    pub const SOFTWARE_RENDERER: &str = "software-renderer";
    pub const INDIRECT_RENDERING: &str = "indirect-rendering";
    pub const OTHER_LAYER: &str = "other-layer";
    pub const NO_GPU_TIME: &str = "no-gpu-time";
    pub const SLOW_STRETCH: &str = "slow-stretch";
    pub const SLOW_FRAMES: &str = "slow-frames";
    pub const UNEVEN_PACING: &str = "uneven-pacing";
    pub const DROPPED_FRAMES: &str = "dropped-frames";
    pub const VIDEO_BEHIND: &str = "video-behind";
    pub const NO_FRAMES: &str = "no-frames";
    pub const LOST_WAITS: &str = "lost-waits";
    pub const UNRECORDED_FUNCTION: &str = "unrecorded-function";
    pub const NOT_REPLAYABLE: &str = "not-replayable";
    pub const API_ERROR: &str = "api-error";
    pub const OUT_OF_BOUNDS: &str = "out-of-bounds";
    pub const DRIVER_MESSAGE: &str = "driver-message";
    pub const INCOMPLETE_TEXTURE: &str = "incomplete-texture";
    pub const INCOMPLETE_FRAMEBUFFER: &str = "incomplete-framebuffer";
    pub const USE_AFTER_DELETE: &str = "use-after-delete";
    pub const LEAK: &str = "leak";
    pub const GROWTH: &str = "growth";
    pub const REDUNDANT_STATE: &str = "redundant-state";
    pub const REPEATED_UPLOAD: &str = "repeated-upload";
    pub const MID_RUN_COMPILE: &str = "mid-run-compile";
    pub const MID_RUN_ALLOCATION: &str = "mid-run-allocation";
    pub const IDLE_WAIT: &str = "idle-wait";
    pub const TINY_SUBMITS: &str = "tiny-submits";
    pub const UNBATCHED_DRAWS: &str = "unbatched-draws";
    pub const STALLING_READBACK: &str = "stalling-readback";
    pub const SOFTWARE_FALLBACK: &str = "software-fallback";
    pub const PASSES_DIFFER: &str = "passes-differ";
    pub const NO_COUNTERS: &str = "no-counters";
    pub const LOST_REPORTS: &str = "lost-reports";
    pub const NOT_CHECKED: &str = "not-checked";
    pub const LIMITING_ELEMENT: &str = "limiting-element";
    pub const STALLED_ELEMENT: &str = "stalled-element";
    pub const WASTED_WORK: &str = "wasted-work";
    pub const DROPPED_BUFFERS: &str = "dropped-buffers";
    pub const LATE_BUFFERS: &str = "late-buffers";
    pub const LOST_PACKETS: &str = "lost-packets";
    pub const UNLINKED_PAD: &str = "unlinked-pad";
}

impl Finding {
    /// Sets the caller, and names it in the message.
    pub(crate) fn called_from(mut self, caller: Option<String>) -> Self {
        if let Some(caller) = &caller {
            self.message += &format!(" Called from {caller}.");
        }
        Self { caller, ..self }
    }

    pub(crate) fn note(
        kind: &'static str,
        subject: impl Into<String>,
        message: impl Into<String>,
        advice: impl Into<String>,
    ) -> Self {
        Self { severity: Severity::Note, ..Self::warning(kind, subject, message, advice) }
    }

    pub(crate) fn warning(
        kind: &'static str,
        subject: impl Into<String>,
        message: impl Into<String>,
        advice: impl Into<String>,
    ) -> Self {
        Self {
            kind,
            severity: Severity::Warning,
            pid: None,
            frame: None,
            call: None,
            subject: subject.into(),
            count: 1,
            message: message.into(),
            advice: advice.into(),
            cost_ns: None,
            calls: Vec::new(),
            caller: None,
        }
    }
}
