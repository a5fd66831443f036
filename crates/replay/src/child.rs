//! Both ends of the child process. It gets the capture as its standard input, and a folder that holds
//! its job, its answer and the number of the call that it is in.

use crate::cairo::{self, Drawing, Drawn};
use crate::frames::{self, Played, Playing};
use crate::job::{Error, Job, NO_CALL, Notes};
use crate::player::Player;
use crate::profile;
use crate::state;
use framelight_api::{Role, Work};
use framelight_capture::Capture;
use framelight_formulas::experiments::{Experiment, Trial};
use framelight_gpu_queries::Request;
use rustix::mm::{MapFlags, ProtFlags, mmap};
use rustix::process::{Signal, set_parent_process_death_signal};
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::fs::{self, File};
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::AtomicU64;

const JOB: &str = "job";
const ANSWER: &str = "answer";
const PROGRESS: &str = "progress";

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
            let work = Work::of(&function.name);
            let is_drawing = matches!(Role::of(&function.name), Role::Draw | Role::Dispatch);
            match function.api.as_str() {
                "vulkan" => has_vulkan_work |= matches!(work, Work::Render | Work::Present),
                "gl" | "egl" | "glx" if is_drawing || work == Work::Present => return false,
                _ => {}
            }
        }
        has_vulkan_work
    }

    fn ask<T: DeserializeOwned>(&self, job: Job) -> Result<(T, Notes), Error> {
        if !matches!(job, Job::Draw(_)) && self.draws_only_with_vulkan() {
            return Err(Error::Vulkan);
        }
        if !self.capture.facts().recording.replayable {
            return Err(Error::NotReplayable);
        }
        let (apis, lack) = if let Job::Draw(_) = job {
            (&["cairo"][..], Error::NoCairo)
        } else {
            (&["gl", "egl", "glx"][..], Error::NoOpenGl)
        };
        if !self.capture.names().functions().any(|(_, function)| apis.contains(&function.api.as_str())) {
            return Err(lack);
        }
        let folder = tempfile::tempdir()?;
        let path = |name| folder.path().join(name);
        fs::write(path(JOB), serde_json::to_vec(&(self.pid, job)).map_err(io::Error::from)?)?;
        fs::write(path(PROGRESS), [0; 8])?;
        let status = (self.child)()?
            .arg(folder.path())
            .stdin(self.capture.file().try_clone()?)
            .stdout(io::stderr())
            .status()?;
        let call = fs::read(path(PROGRESS))?.try_into().map_or(0, u64::from_ne_bytes);
        let answer = fs::read(path(ANSWER)).ok().and_then(|answer| serde_json::from_slice(&answer).ok());
        answer.unwrap_or_else(|| match status.signal() {
            _ if call == NO_CALL => Err(Error::Io(format!(
                "the driver ended with {status} when it was asked for its state; try another"
            ))),
            Some(signal) => Err(Error::Crash { signal, call }),
            None => Err(Error::Io(format!("the driver ended the replay in call {call}, with {status}"))),
        })
    }

    pub fn play(&self, playing: Playing) -> Result<(Played, Notes), Error> {
        self.ask(Job::Play(playing))
    }

    pub fn draw(&self, drawing: Drawing) -> Result<(Drawn, Notes), Error> {
        self.ask(Job::Draw(drawing))
    }

    /// The state after a call. Its images and buffers are written to `images`, if that is given.
    fn state(&self, call: u64, images: Option<&Path>) -> Result<(Value, Notes), Error> {
        self.ask(Job::State { call, images: images.map(Into::into) })
    }

    /// The same, with `changes` since another call if one is given.
    pub fn state_since(
        &self,
        call: u64,
        since: Option<u64>,
        images: Option<&Path>,
    ) -> Result<(Value, Notes), Error> {
        let earlier = since.map(|since| self.state(since, None)).transpose()?;
        let (mut state, notes) = self.state(call, images)?;
        if let Some((earlier, _)) = earlier {
            (state["changes"], state["since"]) =
                (serde_json::json!(state::changes(&earlier, &state)), since.into());
        }
        Ok((state, notes))
    }

    /// Writes a capture with the times that its calls and draws take here.
    pub fn profile(&self, out: &Path, request: &Request) -> Result<((), Notes), Error> {
        self.ask(Job::Profile { out: out.into(), request: request.to_text() })
    }

    pub fn experiment(&self, experiment: Experiment, request: &Request) -> Result<Vec<Trial>, Error> {
        Ok(self.ask(Job::Experiment { experiment, request: request.to_text() })?.0)
    }
}

fn shared_number(path: &Path) -> io::Result<&'static AtomicU64> {
    let file = File::options().read(true).write(true).open(path)?;
    // SAFETY: the mapping is new and never unmapped, and the parent has given the file eight bytes.
    unsafe {
        Ok(&*mmap(std::ptr::null_mut(), 8, ProtFlags::READ | ProtFlags::WRITE, MapFlags::SHARED, file, 0)?
            .cast())
    }
}

fn work(folder: &Path) -> Result<(Value, Notes), Error> {
    let (pid, job) = serde_json::from_slice(&fs::read(folder.join(JOB))?).map_err(io::Error::from)?;
    let capture = Capture::open("/proc/self/fd/0".as_ref()).map_err(|cause| Error::Io(cause.to_string()))?;
    let progress = shared_number(&folder.join(PROGRESS))?;
    if let Job::Draw(drawing) = &job {
        let (drawn, notes) = cairo::benchmark(&capture, pid, drawing, folder, progress)?;
        return Ok((serde_json::json!(drawn), Notes { damage: capture.damage(), ..notes }));
    }
    let in_window = matches!(&job, Job::Play(playing) if playing.in_window);
    // Its contexts are never ended, since a driver may well crash at that too.
    let mut player = std::mem::ManuallyDrop::new(Player::new(&capture, pid, in_window, progress)?);
    let parsed = |request: &str| Request::parse(request).ok_or(Error::Io("the request is malformed".into()));
    let answer = match job {
        Job::Play(playing) => serde_json::json!(frames::play(&mut player, &playing)?),
        Job::Draw(_) => Value::Null,
        Job::State { call, images } => state::after(&mut player, call, images.as_deref())?,
        Job::Profile { out, request } => {
            profile::run(&mut player, &out, &parsed(&request)?).map(|()| Value::Null)?
        }
        Job::Experiment { experiment, request } => {
            serde_json::json!(profile::experiments::run(&mut player, experiment, parsed(&request)?.grouping)?)
        }
    };
    let notes = Notes { damage: capture.damage(), ..std::mem::take(&mut player.notes) };
    Ok((answer, notes))
}

/// Does the job that a [`Replayer`] has left in `folder`.
pub fn serve(folder: &Path) -> io::Result<()> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    fs::write(folder.join(ANSWER), serde_json::to_vec(&work(folder))?)
}
