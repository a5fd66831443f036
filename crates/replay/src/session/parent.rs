//! The parent's end of a session: starts the child, gives it jobs, and tells how it died.

use super::job::{self, ANSWER_FILE, Answer, JOB_FILE, Job, PROGRESS_FILE, SETUP_FILE, Setup};
use crate::backend::NO_CALL;
use crate::{Edits, Error, Fidelity};
use framelight_capture::CallId;
use serde::de::DeserializeOwned;
use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{self, Command, ExitStatus};
use std::sync::{Mutex, PoisonError};
use tempfile::TempDir;

/// Gives the words of a command that calls [`serve`](super::serve) with one more argument.
pub type Launch = fn() -> Vec<OsString>;

/// The files of one child.
pub(super) struct Folder(TempDir);

impl Folder {
    pub fn new(setup: &Setup) -> io::Result<Self> {
        let folder = tempfile::tempdir()?;
        job::write(&folder.path().join(SETUP_FILE), setup)?;
        std::fs::write(folder.path().join(PROGRESS_FILE), [0; 8])?;
        Ok(Self(folder))
    }

    pub fn words(&self, launch: Launch) -> Vec<OsString> {
        [launch(), vec![self.0.path().into()]].concat()
    }

    pub fn set_job(&self, job: &Job) -> io::Result<()> {
        job::write(&self.0.path().join(JOB_FILE), job)
    }

    pub fn answer<T: DeserializeOwned>(&self) -> io::Result<Answer<T>> {
        job::read(&self.0.path().join(ANSWER_FILE))
    }

    /// For a child that ended so, and gave no answer.
    pub fn death(&self, status: ExitStatus) -> Error {
        let progress = std::fs::read(self.0.path().join(PROGRESS_FILE)).unwrap_or_default();
        let call = CallId(progress.try_into().map_or(0, u64::from_ne_bytes));
        match status.signal() {
            _ if call == NO_CALL => Error::ExitReadingState { status: status.into_raw() },
            Some(signal) => Error::Crash { signal, call },
            None => Error::ExitInCall { call, status: status.into_raw() },
        }
    }
}

struct Child {
    process: process::Child,
    doorbell: UnixStream,
    folder: Folder,
    /// Of the process that it replays.
    pid: u32,
}

impl Child {
    fn start(launch: Launch, setup: &Setup) -> io::Result<Self> {
        let folder = Folder::new(setup)?;
        let (doorbell, far_end) = UnixStream::pair()?;
        let words = folder.words(launch);
        let process = Command::new(&words[0])
            .args(&words[1..])
            .stdin(OwnedFd::from(far_end))
            .stdout(io::stderr())
            .spawn()?;
        Ok(Self { process, doorbell, folder, pid: setup.pid })
    }

    /// An error is the child's end.
    fn ask<T: DeserializeOwned>(&mut self, job: &Job) -> Result<Answer<T>, Error> {
        self.folder.set_job(job)?;
        if self.doorbell.write_all(&[0]).and_then(|()| self.doorbell.read_exact(&mut [0])).is_err() {
            return Err(self.folder.death(self.process.wait()?));
        }
        Ok(self.folder.answer()?)
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// Keeps the child in which one capture runs, from one job to the next. A child that has died is replaced.
pub struct Session {
    pub(super) launch: Launch,
    pub(super) steps_back: bool,
    pub(super) edits: Edits,
    child: Mutex<Option<Child>>,
}

impl Session {
    /// Going back to an earlier call replays from the first.
    pub fn new(launch: Launch) -> Self {
        Self { launch, steps_back: false, edits: Edits::default(), child: Mutex::new(None) }
    }

    /// It takes checkpoints, so that going back within a frame replays only from the start of that frame.
    pub fn stepping_back(launch: Launch) -> Self {
        Self { steps_back: true, ..Self::new(launch) }
    }

    /// It plays the capture with these changes.
    pub fn edited(launch: Launch, edits: Edits) -> Self {
        Self { edits, ..Self::new(launch) }
    }

    pub(super) fn ask<T: DeserializeOwned>(&self, setup: &Setup, job: &Job) -> Result<(T, Fidelity), Error> {
        let mut kept = self.child.lock().unwrap_or_else(PoisonError::into_inner);
        // If an old child dies, it may be of what it did before. The job is then tried in a new one.
        if let Some(mut child) = kept.take().filter(|child| child.pid == setup.pid)
            && let Ok(Some(answer)) = child.ask(job)
        {
            *kept = Some(child);
            return answer;
        }
        let mut child = Child::start(self.launch, setup)?;
        let answer = child.ask(job)?.ok_or(Error::MalformedRequest)?;
        *kept = Some(child).filter(|_| matches!(job, Job::Ask(_)));
        answer
    }
}
