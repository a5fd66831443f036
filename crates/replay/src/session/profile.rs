//! The jobs that make a pass of a profile, or run an experiment. Each measures `frames`, or with none all of them.

use super::Replayer;
use super::job::Job;
use super::parent::Folder;
use crate::vulkan::pass_capture;
use crate::vulkan::profile::Measured;
use crate::{Error, Fidelity, Frames};
use framelight_capture::Capture;
use framelight_formulas::experiments::{Experiment, Trial};
use framelight_gpu_queries::Request;
use std::ffi::OsString;
use std::path::Path;
use std::process::ExitStatus;

impl Replayer<'_> {
    /// For OpenGL: writes a capture with the times that its calls and draws take here.
    pub fn profile(
        &self,
        out: &Path,
        request: &Request,
        frames: Option<&Frames>,
    ) -> Result<((), Fidelity), Error> {
        self.ask(Job::Profile { out: out.into(), request: request.to_text(), frames: frames.cloned() })
    }

    /// For OpenGL.
    pub fn experiment(
        &self,
        experiment: Experiment,
        request: &Request,
        frames: Option<&Frames>,
    ) -> Result<Vec<Trial>, Error> {
        Ok(self.ask(Job::Experiment { experiment, request: request.to_text(), frames: frames.cloned() })?.0)
    }

    /// For Vulkan. `record` runs the words that it is given as a program, and writes its capture to the path. With an
    /// experiment, this returns the ranges' times. With none, it writes the pass to `out`.
    pub fn measure(
        &self,
        experiment: Option<Experiment>,
        frames: Option<&Frames>,
        out: &Path,
        record: impl FnOnce(Vec<OsString>, &Path) -> Result<ExitStatus, Error>,
    ) -> Result<(Vec<Trial>, Fidelity), Error> {
        let job = Job::Measured(experiment, frames.cloned());
        let folder = Folder::new(&self.setup(&job)?)?;
        folder.set_job(&job)?;
        let scratch = tempfile::tempdir()?;
        let path = scratch.path().join("replay.frl");
        let status = record(folder.words(self.session.launch), &path)?;
        let (measured, fidelity): (Measured, _) =
            folder.answer().ok().flatten().ok_or_else(|| folder.death(status))??;
        let recorded = Capture::open(&path)?;
        if experiment.is_some() {
            return Ok((measured.trials(&recorded), fidelity));
        }
        pass_capture::write(self.capture, self.pid, frames, &recorded, &measured.call_times_ns, out)?;
        Ok((Vec::new(), fidelity))
    }
}
