//! Runs each replay in a child process, and brings its answer back.
//!
//! The child gets the capture as its standard input, and a folder with its job. It keeps the id of the call
//! that it is running in a mapped file there, so that if the driver crashes the parent can name the call.
//! Each job has a child of its own, which replays from the first call.

mod child;
mod job;
mod trim;

pub use child::serve;
pub use trim::Trimmed;

use crate::gl::player::NO_CALL;
use crate::gl::state;
use crate::{CairoOptions, CairoResult, Error, Fidelity, PlayOptions, PlayResult};
use framelight_api::{Purpose, Role, Work};
use framelight_capture::{ApiName, CallId, Capture};
use framelight_formulas::experiments::{Experiment, Trial};
use framelight_gpu_queries::Request;
use job::{ANSWER_FILE, JOB_FILE, Job, PROGRESS_FILE};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;
use std::{fs, io};

/// Replays one process of a capture.
#[derive(Clone, Copy)]
pub struct Replayer<'a> {
    pub capture: &'a Capture,
    pub pid: u32,
    /// Makes a command that calls [`serve`] with its last argument.
    pub child: fn() -> io::Result<Command>,
}

impl Replayer<'_> {
    /// Such a program may well have calls of OpenGL too, from when it looked at what the machine offers.
    fn draws_only_with_vulkan(&self) -> bool {
        let mut has_vulkan_work = false;
        for (_, function) in self.capture.names().functions() {
            let Purpose { work, role, .. } = Purpose::of(&function.name);
            let is_drawing = matches!(role, Role::Draw | Role::Dispatch);
            if function.api == ApiName::Vulkan {
                has_vulkan_work |= matches!(work, Work::Render | Work::Present);
            } else if function.api.is_opengl() && (is_drawing || work == Work::Present) {
                return false;
            }
        }
        has_vulkan_work
    }

    fn check_capture_suits(&self, job: &Job) -> Result<(), Error> {
        let is_cairo = matches!(job, Job::Cairo(_));
        let names = self.capture.names();
        let is_replayable = self.capture.facts().recording.replayable;
        if !is_cairo && self.draws_only_with_vulkan() {
            Err(Error::Vulkan)
        } else if is_cairo && !names.uses(ApiName::Cairo) {
            Err(Error::NoCairo)
        } else if !is_cairo && !names.uses_opengl() {
            Err(Error::NoOpenGl)
        } else if !is_replayable {
            Err(Error::NotReplayable)
        } else {
            Ok(())
        }
    }

    fn ask<T: DeserializeOwned>(&self, job: Job) -> Result<(T, Fidelity), Error> {
        self.check_capture_suits(&job)?;
        let folder = tempfile::tempdir()?;
        let path = |name| folder.path().join(name);
        let frames_at = &self.capture.facts().recording.frames_at;
        fs::write(path(JOB_FILE), serde_json::to_vec(&(self.pid, frames_at, job)).map_err(io::Error::from)?)?;
        fs::write(path(PROGRESS_FILE), [0; 8])?;
        let status = (self.child)()?
            .arg(folder.path())
            .stdin(self.capture.file().try_clone()?)
            .stdout(io::stderr())
            .status()?;
        let call = CallId(fs::read(path(PROGRESS_FILE))?.try_into().map_or(0, u64::from_ne_bytes));
        if let Ok(json) = fs::read(path(ANSWER_FILE))
            && let Ok(answer) = serde_json::from_slice(&json)
        {
            return answer;
        }
        Err(match status.signal() {
            _ if call == NO_CALL => Error::ExitReadingState { status: status.into_raw() },
            Some(signal) => Error::Crash { signal, call },
            None => Error::ExitInCall { call, status: status.into_raw() },
        })
    }

    pub fn play(&self, options: PlayOptions) -> Result<(PlayResult, Fidelity), Error> {
        self.ask(Job::Play(options))
    }

    pub fn run_cairo(&self, options: CairoOptions) -> Result<(CairoResult, Fidelity), Error> {
        self.ask(Job::Cairo(options))
    }

    /// The state after a call. Its images and buffers are written to `images`, if that is given.
    fn state(&self, call: CallId, images: Option<&Path>) -> Result<(Value, Fidelity), Error> {
        self.ask(Job::State { call, images: images.map(Into::into) })
    }

    /// The same, with `changes` since another call if one is given.
    pub fn state_since(
        &self,
        call: CallId,
        since: Option<CallId>,
        images: Option<&Path>,
    ) -> Result<(Value, Fidelity), Error> {
        let earlier = since.map(|since| self.state(since, None)).transpose()?;
        let (mut state, fidelity) = self.state(call, images)?;
        if let Some((earlier, _)) = earlier {
            state["changes"] = json!(state::changes(&earlier, &state));
            state["since"] = since.map(|since| since.0).into();
        }
        Ok((state, fidelity))
    }

    /// Writes a capture with the times that its calls and draws take here.
    pub fn profile(&self, out: &Path, request: &Request) -> Result<((), Fidelity), Error> {
        self.ask(Job::Profile { out: out.into(), request: request.to_text() })
    }

    pub fn experiment(&self, experiment: Experiment, request: &Request) -> Result<Vec<Trial>, Error> {
        Ok(self.ask(Job::Experiment { experiment, request: request.to_text() })?.0)
    }
}
