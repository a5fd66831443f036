//! Joins each input to the frame that answers it.
//!
//! That is the process's first present after it read the event, unless it went idle in between: then the input
//! changed nothing on the screen, and the next frame came for another reason.

use super::Frame;
use super::idle::{Idleness, SHORTEST_PAUSE_NS};
use crate::cause::Cause;
use framelight_capture::Input;
use std::collections::VecDeque;

/// A process that takes more input than this without presenting has ignored the oldest.
const MOST_PENDING: usize = 1024;

#[derive(Clone, Copy, Debug)]
pub struct ReadInput {
    /// The thread that read it.
    pub tid: u32,
    pub input: Input,
}

#[derive(Default)]
pub struct PendingInputs(VecDeque<ReadInput>);

impl PendingInputs {
    pub fn add(&mut self, input: ReadInput) {
        if self.0.len() == MOST_PENDING {
            self.0.pop_front();
        }
        self.0.push_back(input);
    }

    pub fn first_read_before(&self, ns: u64) -> Option<u64> {
        self.0.front().map(|first| first.input.read_ns).filter(|&read_ns| read_ns <= ns)
    }

    /// Takes out the inputs that `frame` could have answered, and returns those that it did. Its first call
    /// began at `first_call_ns`.
    pub fn answered_by(
        &mut self,
        frame: &Frame,
        first_call_ns: u64,
        idleness: Option<&Idleness>,
    ) -> Vec<ReadInput> {
        let mut answered = Vec::new();
        while let Some(&pending) = self.0.front() {
            let read_ns = pending.input.read_ns;
            // What another thread reads while this one is drawing comes too late for the frame.
            let is_in_time = pending.tid == frame.tid || frame.pause.is_some() || read_ns <= first_call_ns;
            if read_ns > frame.present_ns || !is_in_time {
                break;
            }
            self.0.pop_front();
            let idle_ns = match idleness {
                Some(idleness) => idleness.idle_since(read_ns),
                // Without waits, any sleep may have been a pause.
                None => frame.time[Cause::AppBlocked].min(frame.present_ns - read_ns),
            };
            if idle_ns < SHORTEST_PAUSE_NS {
                answered.push(pending);
            }
        }
        answered
    }
}
