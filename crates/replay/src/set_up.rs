//! Tells the commands that only set up a part of a capture from those of its frames.
//!
//! A capture from mid-run or from `trim` has a pause before each run of frames, with the calls that make their
//! objects. The contents of those objects, and the commands that Vulkan's command buffers held, come just after it.

use crate::backend::Backend;
use crate::tape::Tape;
use framelight_capture::Command;

#[derive(Default)]
pub struct SetUp {
    is_under_way: bool,
}

impl SetUp {
    /// It must be given every command, in order.
    pub fn includes(&mut self, command: &Command, place: &Tape, backend: &impl Backend) -> bool {
        if place.is_in_pause() {
            self.is_under_way = true;
        } else if self.is_under_way && command.has_id && !backend.is_set_up(command) {
            self.is_under_way = false;
        }
        self.is_under_way
    }
}
