//! How close a replay came to the program's own run.

use framelight_capture::{CallId, FrameNumber};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Fidelity {
    /// Empty if no context was used.
    pub renderer: String,
    pub calls: u64,
    /// The calls that were left out, by function.
    pub unsupported: BTreeMap<String, u64>,
    /// Calls whose data is not in the capture.
    pub missing_data: u64,
    /// Calls of cairo or Vulkan that use an object which could not be made.
    pub left_out: u64,
    /// What the program read back, and how much of it came out otherwise.
    pub readbacks: u64,
    pub changed_readbacks: u64,
    pub first_changed_readback: Option<CallId>,
    /// The frames whose pixels the capture has a hash of, and those among them that came out otherwise.
    pub pictures: u64,
    pub changed_pictures: Vec<FrameNumber>,
    /// What a snapshot could not read. Most frames need none of it.
    pub missing: BTreeSet<String>,
    /// Sentences on what replay could only approach.
    pub doubts: BTreeSet<String>,
    /// The ids of the shaders that the user's have stood in for.
    pub replaced: BTreeSet<String>,
    pub damage: Vec<String>,
}

impl Fidelity {
    pub(crate) fn add_unsupported(&mut self, function: &str) {
        *self.unsupported.entry(function.into()).or_default() += 1;
    }

    pub(crate) fn add_picture(&mut self, frame: FrameNumber, is_same: bool) {
        self.pictures += 1;
        if !is_same {
            self.changed_pictures.push(frame);
        }
    }

    /// `next_call` is the id of the added call with the hash, which is that of the call after the readback.
    pub(crate) fn add_readback(&mut self, next_call: CallId, is_same: bool) {
        self.readbacks += 1;
        if !is_same {
            self.changed_readbacks += 1;
            self.first_changed_readback.get_or_insert(next_call.saturating_sub(1));
        }
    }
}
