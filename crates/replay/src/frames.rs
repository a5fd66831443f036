//! A choice of frames.

use serde::{Deserialize, Serialize};
use std::ops::RangeInclusive;

/// A set of frames.
#[derive(Clone, Serialize, Deserialize)]
pub struct Frames(pub Vec<RangeInclusive<u64>>);

impl Frames {
    pub fn contains(&self, frame: u64) -> bool {
        self.0.iter().any(|span| span.contains(&frame))
    }

    /// Whether no member comes after `frame`.
    pub(crate) fn ends_by(&self, frame: u64) -> bool {
        self.next_from(frame + 1).is_none()
    }

    /// The first member that is not before `frame`.
    pub fn next_from(&self, frame: u64) -> Option<u64> {
        self.0.iter().filter(|span| *span.end() >= frame).map(|span| frame.max(*span.start())).min()
    }
}
