//! What the child is asked to do, and the files through which it is asked.

use crate::inspection::{MeshStage, Moment, PixelQuery};
use crate::{CairoOptions, Edits, Error, Fidelity, Frames, PlayOptions};
use framelight_capture::CallId;
use framelight_formulas::experiments::Experiment;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// These three have a [`Setup`], a [`Job`] and an [`Answer`], as JSON. There is no answer if the child died.
pub const SETUP_FILE: &str = "setup";
pub const JOB_FILE: &str = "job";
pub const ANSWER_FILE: &str = "answer";
/// Eight bytes with the id of the call that is running, which the child maps.
pub const PROGRESS_FILE: &str = "progress";

#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub capture: PathBuf,
    pub pid: u32,
    /// Frames must have the numbers that they have for the parent, which may have cut them again.
    pub frames_at: Option<String>,
    pub is_vulkan: bool,
    pub edits: Edits,
    /// It takes checkpoints, to step back from.
    pub steps_back: bool,
    /// It does one job and ends. Otherwise its standard input is a socket, on which a byte announces each job and
    /// each answer.
    pub is_single: bool,
}

/// A job after which the child can do another. `calls` are those of a frame.
#[derive(Serialize, Deserialize)]
pub enum Question {
    State { moment: Moment, images: Option<PathBuf> },
    Pixel(PixelQuery),
    Mesh { calls: RangeInclusive<CallId>, moment: Moment, stage: MeshStage },
    Outline { calls: RangeInclusive<CallId>, folder: Option<PathBuf> },
}

/// A `request` is a `framelight_gpu_queries::Request`, as text.
#[derive(Serialize, Deserialize)]
pub enum Job {
    Play(PlayOptions),
    Cairo(CairoOptions),
    Ask(Question),
    /// These two are for OpenGL.
    Profile {
        out: PathBuf,
        request: String,
        frames: Option<Frames>,
    },
    Experiment {
        experiment: Experiment,
        request: String,
        frames: Option<Frames>,
    },
    /// These two are for Vulkan, which the probe measures.
    Measured(Option<Experiment>, Option<Frames>),
    Trim {
        frames: Frames,
        earlier_frames: u64,
        out: PathBuf,
    },
}

/// `None` if the job needs a child that has run nothing yet.
pub type Answer<T> = Option<Result<(T, Fidelity), Error>>;

pub fn write(path: &Path, value: &impl Serialize) -> io::Result<()> {
    fs::write(path, serde_json::to_vec(value)?)
}

pub fn read<T: DeserializeOwned>(path: &Path) -> io::Result<T> {
    Ok(serde_json::from_slice(&fs::read(path)?)?)
}
