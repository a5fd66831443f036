//! What the child is asked, and what can come of it.

use crate::cairo::Drawing;
use crate::frames::Playing;
use framelight_formulas::experiments::Experiment;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::PathBuf;

/// The child's progress, once it has left the calls behind.
pub const NO_CALL: u64 = u64::MAX;

/// A set of frames.
#[derive(Clone, Serialize, Deserialize)]
pub struct Frames(pub Vec<RangeInclusive<u64>>);

impl Frames {
    pub fn contains(&self, frame: u64) -> bool {
        self.0.iter().any(|span| span.contains(&frame))
    }

    /// The first member that is not before `frame`.
    pub fn next_from(&self, frame: u64) -> Option<u64> {
        self.0.iter().filter(|span| *span.end() >= frame).map(|span| frame.max(*span.start())).min()
    }
}

#[derive(Serialize, Deserialize)]
pub enum Job {
    Play(Playing),
    Draw(Drawing),
    State {
        call: u64,
        images: Option<PathBuf>,
    },
    /// Each with the text of its request.
    Profile {
        out: PathBuf,
        request: String,
    },
    Experiment {
        experiment: Experiment,
        request: String,
    },
}

/// How faithful a replay was.
#[derive(Default, Serialize, Deserialize)]
pub struct Notes {
    /// Empty if no context was used.
    pub renderer: String,
    pub calls: u64,
    /// The calls that were left out, by function.
    pub unsupported: BTreeMap<String, u64>,
    /// Calls whose data is not in the capture.
    pub missing_data: u64,
    /// Calls of cairo that use an object which could not be made.
    pub left_out: u64,
    /// What the program read back, and how much of it came out otherwise.
    pub readbacks: u64,
    pub changed_readbacks: u64,
    pub first_changed_readback: Option<u64>,
    pub damage: Vec<String>,
}

#[derive(Debug, thiserror::Error, Serialize, Deserialize)]
pub enum Error {
    #[error(
        "it was recorded without the data that replay needs; record again with `framelight record --replayable -- PROGRAM`"
    )]
    NotReplayable,
    #[error("it has no calls of OpenGL, which this needs")]
    NoOpenGl,
    #[error(
        "it draws with Vulkan, and only OpenGL and cairo can be replayed; `report`, `dump` and `view` show its calls"
    )]
    Vulkan,
    #[error("it has no calls of cairo, which that back end needs; for OpenGL, choose window or headless")]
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
    #[error("no window could be opened: {0}; check DISPLAY, or use `--backend headless`")]
    NoWindow(String),
    #[error("call {call} needs {wanted}, which this driver refuses; replay it on another")]
    Refused { call: u64, wanted: String },
    #[error("the driver died of signal {signal} in call {call}")]
    Crash { signal: i32, call: u64 },
    #[error("there is no call {0} in this process; `framelight dump` lists the calls")]
    NoSuchCall(u64),
    #[error("the thread of call {0} has no context at that point; choose a later call")]
    NoContextAt(u64),
    #[error(
        "it has none of those frames; `framelight report` says how many there are, and they count from 0"
    )]
    NoSuchFrame,
    #[error("{0}")]
    Io(String),
}

impl Error {
    pub(crate) fn writing(path: &std::path::Path, cause: impl std::fmt::Display) -> Self {
        Self::Io(format!("cannot write {}: {cause}", path.display()))
    }
}

impl From<std::io::Error> for Error {
    fn from(cause: std::io::Error) -> Self {
        Self::Io(cause.to_string())
    }
}
