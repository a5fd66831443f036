//! The child's end of a job.

use super::job::{ANSWER_FILE, JOB_FILE, Job, PROGRESS_FILE};
use crate::gl::player::Player;
use crate::gl::{play, profile, state};
use crate::{Error, Fidelity, cairo};
use framelight_capture::Capture;
use framelight_gpu_queries::Request;
use rustix::mm::{MapFlags, ProtFlags, mmap};
use rustix::process::{Signal, set_parent_process_death_signal};
use serde_json::{Value, json};
use std::fs::{self, File};
use std::io;
use std::mem::ManuallyDrop;
use std::path::Path;
use std::sync::atomic::AtomicU64;

/// Does the job that a [`Replayer`](super::Replayer) has left in `folder`.
pub fn serve(folder: &Path) -> io::Result<()> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    fs::write(folder.join(ANSWER_FILE), serde_json::to_vec(&work(folder))?)
}

fn shared_number(path: &Path) -> io::Result<&'static AtomicU64> {
    let file = File::options().read(true).write(true).open(path)?;
    let protection = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: the mapping is new and never unmapped, and the parent has given the file eight bytes.
    unsafe { Ok(&*mmap(std::ptr::null_mut(), 8, protection, MapFlags::SHARED, file, 0)?.cast()) }
}

fn work(folder: &Path) -> Result<(Value, Fidelity), Error> {
    let (pid, frames_at, job): (_, Option<String>, _) =
        serde_json::from_slice(&fs::read(folder.join(JOB_FILE))?).map_err(io::Error::from)?;
    let mut capture = Capture::open("/proc/self/fd/0".as_ref())?;
    if let Some(function) = frames_at {
        // Frames must have the numbers that they have for the parent, which may have cut them again.
        capture.end_frames_at(&function);
    }
    let progress = shared_number(&folder.join(PROGRESS_FILE))?;
    let with_player = |in_window, job: &dyn Fn(&mut Player) -> Result<Value, Error>| {
        // Its contexts are never ended, since a driver may well crash at that too.
        let mut player = ManuallyDrop::new(Player::new(&capture, pid, in_window, progress)?);
        let answer = job(&mut player)?;
        Ok::<_, Error>((answer, std::mem::take(&mut player.fidelity)))
    };
    let parsed = |request: &str| Request::parse(request).ok_or(Error::MalformedRequest);
    let (answer, fidelity) = match job {
        Job::Cairo(options) => {
            let (result, fidelity) = cairo::benchmark(&capture, pid, &options, folder, progress)?;
            (json!(result), fidelity)
        }
        Job::Play(options) => {
            with_player(options.in_window, &|player| Ok(json!(play::play(player, &options)?)))?
        }
        Job::State { call, images } => {
            with_player(false, &|player| state::after(player, call, images.as_deref()))?
        }
        Job::Profile { out, request } => with_player(false, &|player| {
            profile::run(player, &out, &parsed(&request)?)?;
            Ok(Value::Null)
        })?,
        Job::Experiment { experiment, request } => with_player(false, &|player| {
            Ok(json!(profile::experiments::run(player, experiment, parsed(&request)?.grouping)?))
        })?,
    };
    Ok((answer, Fidelity { damage: capture.damage(), ..fidelity }))
}
