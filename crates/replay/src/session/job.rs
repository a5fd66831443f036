//! What the child is asked to do, and the files through which it is asked.

use crate::{CairoOptions, PlayOptions};
use framelight_capture::CallId;
use framelight_formulas::experiments::Experiment;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// The pid to replay and the [`Job`], as JSON.
pub const JOB_FILE: &str = "job";
/// The job's result, as JSON. It is missing if the child died.
pub const ANSWER_FILE: &str = "answer";
/// Eight bytes with the id of the call that is running, which the child maps.
pub const PROGRESS_FILE: &str = "progress";

/// A `request` is a `framelight_gpu_queries::Request`, as text.
#[derive(Serialize, Deserialize)]
pub enum Job {
    Play(PlayOptions),
    Cairo(CairoOptions),
    State { call: CallId, images: Option<PathBuf> },
    Profile { out: PathBuf, request: String },
    Experiment { experiment: Experiment, request: String },
}
