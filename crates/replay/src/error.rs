//! Why a replay failed. An error passes from the child as JSON, so it holds its cause as text.

use crate::edits::Mistake;
use framelight_capture::{CallId, FrameNumber, OpenError};
use serde::{Deserialize, Serialize};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

#[derive(Debug, thiserror::Error, Serialize, Deserialize)]
pub enum Error {
    #[error(
        "it was recorded without the data that replay needs; record again with `framelight record --replayable -- PROGRAM`"
    )]
    NotReplayable,
    #[error("it has no calls of OpenGL or Vulkan, which this needs")]
    NoGraphics,
    #[error(
        "it has no calls of cairo, which that back end needs; for OpenGL and Vulkan, choose window or headless"
    )]
    NoCairo,
    #[error("cairo cannot be loaded: {0}; on Debian or Ubuntu, run `sudo apt install libcairo2`")]
    NoLibrary(String),
    #[error(
        "the {0} back end needs an X server, and a cairo that was built for it; set DISPLAY, or use `xvfb-run`"
    )]
    NoBackend(String),
    #[error(
        "no OpenGL driver could be started: {0}; on Debian or Ubuntu, run `sudo apt install libegl1 libegl-mesa0 libgl1-mesa-dri`"
    )]
    NoDriver(String),
    #[error(
        "no Vulkan driver could be started: {0}; on Debian or Ubuntu, run `sudo apt install libvulkan1 mesa-vulkan-drivers`"
    )]
    NoVulkanDriver(String),
    #[error("{device} lacks what the program enabled or used: {}; replay it on another device", .lacks.join("; "))]
    Unsuitable { device: String, lacks: Vec<String> },
    #[error("{device} lacks {lacks}, which the frame debugger needs; replay it on another device")]
    CannotInspect { device: String, lacks: String },

    /// The driver gave an error where the program's did not.
    #[error("the driver answered call {call} with {status}")]
    Failed { call: CallId, status: String },
    #[error("call {0} does not fit its function, so the capture is damaged or has been edited")]
    Malformed(CallId),
    #[error("there is no state at call {0}; choose a call that records a command, a submit or a present")]
    NoStateAt(CallId),
    #[error("the command buffer of call {0} is not submitted in this capture, so the call never runs")]
    NeverSubmitted(CallId),
    #[error("no window could be opened: {0}; check DISPLAY, or use `--backend headless`")]
    NoWindow(String),
    #[error("call {call} needs {wanted}, which this driver refuses; replay it on another")]
    Refused { call: CallId, wanted: String },
    #[error("the driver died of signal {signal} in call {call}")]
    Crash { signal: i32, call: CallId },
    #[error("there is no call {0} in this process; `framelight dump` lists the calls")]
    NoSuchCall(CallId),
    #[error("the thread of call {0} has no context at that point; choose a later call")]
    NoContextAt(CallId),
    #[error(
        "it has none of those frames; `framelight report` says how many there are, and they count from 0"
    )]
    NoSuchFrame,
    #[error(
        "as frame {0} begins, the GPU is waiting for the program, so no loop can begin there; choose other frames"
    )]
    CannotLoop(FrameNumber),
    #[error("the picture has {}×{} pixels, which count from 0,0 at the top left", .size[0], .size[1])]
    NoSuchPixel { size: [u32; 2] },

    #[error("nothing is drawn or copied to {0} in that frame; `framelight state` names the targets")]
    NoSuchTarget(String),

    #[error("call {call} has no mesh: {cause}")]
    NoMesh { call: CallId, cause: String },

    #[error("OpenGL ES cannot draw a wireframe; `framelight mesh` gives the vertices of a draw")]
    NoWireframe,

    #[error("call {submit} is no submit that runs call {call}")]
    NotInSubmit { call: CallId, submit: CallId },

    #[error("those frames are made with no shader {0}; `framelight state` gives the ids as `shader_ids`")]
    NoSuchShader(String),

    #[error(
        "the new shader {id} does not compile: {}",
        .mistakes.iter().map(Mistake::to_string).collect::<Vec<_>>().join("; ")
    )]
    Shader { id: String, mistakes: Vec<Mistake> },

    /// `status` is as `wait` gives it.
    #[error("the driver ended the replay in call {call}, with {}", ExitStatus::from_raw(*.status))]
    ExitInCall { call: CallId, status: i32 },
    #[error("the driver ended with {} when it was asked for its state; try another", ExitStatus::from_raw(*.status))]
    ExitReadingState { status: i32 },
    #[error("the request is malformed")]
    MalformedRequest,
    #[error("cannot write {}: {cause}", .path.display())]
    Write { path: PathBuf, cause: String },
    #[error("{cause}")]
    OpenCapture { cause: String },
    /// The system refused a temporary file, a mapping or the child process.
    #[error("{cause}")]
    System { cause: String },
}

impl Error {
    /// Whether it says only that there is no state at that call.
    pub fn lacks_state_at(&self) -> Option<CallId> {
        match *self {
            Self::NoSuchCall(call)
            | Self::NoContextAt(call)
            | Self::NoStateAt(call)
            | Self::NoMesh { call, .. }
            | Self::NotInSubmit { call, .. }
            | Self::NeverSubmitted(call) => Some(call),
            _ => None,
        }
    }

    /// Whether the replay is as good as before, and can answer another question.
    pub(crate) fn is_about_question(&self) -> bool {
        self.lacks_state_at().is_some() || matches!(self, Self::NoSuchTarget(_))
    }

    pub(crate) fn writing(path: &Path, cause: impl std::fmt::Display) -> Self {
        Self::Write { path: path.into(), cause: cause.to_string() }
    }
}

impl From<OpenError> for Error {
    fn from(cause: OpenError) -> Self {
        Self::OpenCapture { cause: cause.to_string() }
    }
}

/// The player fills the call in.
impl From<ash::vk::Result> for Error {
    fn from(status: ash::vk::Result) -> Self {
        let name = framelight_api::Group::VkResult.name_of(status.as_raw() as u32);
        Self::Failed { call: CallId(0), status: name.map_or_else(|| status.as_raw().to_string(), Into::into) }
    }
}

impl From<std::io::Error> for Error {
    fn from(cause: std::io::Error) -> Self {
        Self::System { cause: cause.to_string() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_driver_that_exits_is_told_with_its_status_and_the_call() {
        let error = Error::ExitInCall { call: CallId(7), status: 3 << 8 };
        assert_eq!(error.to_string(), "the driver ended the replay in call 7, with exit status: 3");
    }
}
