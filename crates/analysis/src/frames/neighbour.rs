//! What is kept of a frame to compare others with.

use super::{Frame, Waiting};
use crate::cause::Times;

#[derive(Clone, Copy)]
pub struct Neighbour {
    /// Without any pause before it.
    pub duration_ns: u64,
    pub follows_pause: bool,
    pub time: Times,
    pub waiting: Waiting,
    pub layer_sleep_ns: u64,
    /// How long any of the GPU's queues worked on it.
    pub gpu_ns: Option<u64>,
    pub draws: u64,
    pub displayed_ns: Option<u64>,
}

impl Neighbour {
    pub fn of(frame: &Frame) -> Option<Self> {
        Some(Self {
            duration_ns: frame.active_ns()?,
            follows_pause: frame.pause.is_some(),
            time: frame.time,
            waiting: frame.waiting,
            layer_sleep_ns: frame.layer_sleep.as_ref().map_or(0, |sleep| sleep.ns),
            gpu_ns: frame.all_queues_ns,
            draws: frame.draws,
            displayed_ns: frame.displayed_ns,
        })
    }
}
