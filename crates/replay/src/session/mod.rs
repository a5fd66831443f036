//! Runs replays in a child process, and brings their answers back.
//!
//! The child gets a folder with its job. It keeps the id of the call that it is running in a mapped file there, so
//! that if the driver crashes the parent can name the call. It lives on after a question about a frame, and goes on from there
//! for the next. Any other job is a replay from the first call, and has a child of its own.

mod child;
mod inspect;
mod job;
mod parent;
mod profile;
mod stepper;
mod trim;

pub use child::serve;
pub use parent::Session;
pub use trim::Trimmed;

use crate::{CairoOptions, CairoResult, Error, Fidelity, Moment, PlayOptions, PlayResult, State};
use framelight_capture::{ApiName, Capture};
use job::{Job, Question, Setup};
use serde::de::DeserializeOwned;
use std::os::fd::AsRawFd;
use std::path::Path;

/// Replays one process of a capture.
#[derive(Clone, Copy)]
pub struct Replayer<'a> {
    pub capture: &'a Capture,
    pub pid: u32,
    /// It is the process's Vulkan that is replayed, and not its OpenGL.
    pub is_vulkan: bool,
    session: &'a Session,
}

impl<'a> Replayer<'a> {
    /// The session must serve no other capture.
    pub fn new(session: &'a Session, capture: &'a Capture, pid: u32) -> Self {
        Self {
            capture,
            pid,
            is_vulkan: framelight_vocabulary::draws_with_vulkan(capture, Some(pid)),
            session,
        }
    }

    /// Fails if the capture does not suit the job.
    fn setup(&self, job: &Job) -> Result<Setup, Error> {
        let is_cairo = matches!(job, Job::Cairo(_));
        let names = self.capture.names();
        let recording = &self.capture.facts().recording;
        if is_cairo && !names.uses(ApiName::Cairo) {
            return Err(Error::NoCairo);
        } else if !is_cairo && !self.is_vulkan && !names.uses_opengl() {
            return Err(Error::NoGraphics);
        } else if !recording.replayable {
            return Err(Error::NotReplayable);
        }
        Ok(Setup {
            // The file may have no name, as an imported one has not.
            capture: format!("/proc/{}/fd/{}", std::process::id(), self.capture.file().as_raw_fd()).into(),
            pid: self.pid,
            frames_at: recording.frames_at.clone(),
            is_vulkan: self.is_vulkan,
            edits: self.session.edits.clone(),
            steps_back: self.session.steps_back,
            is_single: matches!(job, Job::Measured(..)),
        })
    }

    fn ask<T: DeserializeOwned>(&self, job: Job) -> Result<(T, Fidelity), Error> {
        self.session.ask(&self.setup(&job)?, &job)
    }

    pub fn play(&self, options: PlayOptions) -> Result<(PlayResult, Fidelity), Error> {
        let (played, fidelity) = self.ask(Job::Play(options))?;
        match self.session.edits.shaders.keys().find(|&id| !fidelity.replaced.contains(id)) {
            Some(id) => Err(Error::NoSuchShader(id.clone())),
            None => Ok((played, fidelity)),
        }
    }

    pub fn run_cairo(&self, options: CairoOptions) -> Result<(CairoResult, Fidelity), Error> {
        self.ask(Job::Cairo(options))
    }

    /// The state after a call. Its images and buffers are written to `images`, if that is given.
    pub fn state(
        &self,
        moment: impl Into<Moment>,
        images: Option<&Path>,
    ) -> Result<(State, Fidelity), Error> {
        self.ask(Job::Ask(Question::State { moment: moment.into(), images: images.map(Into::into) }))
    }

    /// The same, with its changes since another call if one is given.
    pub fn state_since(
        &self,
        moment: Moment,
        since: Option<Moment>,
        images: Option<&Path>,
    ) -> Result<(State, Fidelity), Error> {
        let other = since.map(|since| self.state(since, None)).transpose()?;
        let (state, fidelity) = self.state(moment, images)?;
        let changes = other.map(|(other, _)| state.changes_since(&other));
        Ok((State { changes, since: since.map(|since| since.call), ..state }, fidelity))
    }
}
