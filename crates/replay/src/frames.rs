//! A choice of frames.

use framelight_capture::FrameNumber;
use serde::{Deserialize, Serialize};
use std::ops::RangeInclusive;

/// A set of frames.
#[derive(Clone, Serialize, Deserialize)]
pub struct Frames(pub Vec<RangeInclusive<FrameNumber>>);

impl Frames {
    pub fn contains(&self, frame: FrameNumber) -> bool {
        self.0.iter().any(|span| span.contains(&frame))
    }

    /// Whether no member comes after `frame`.
    pub(crate) fn ends_by(&self, frame: FrameNumber) -> bool {
        self.next_from(frame.next()).is_none()
    }

    /// The first member that is not before `frame`.
    pub fn next_from(&self, frame: FrameNumber) -> Option<FrameNumber> {
        self.0.iter().filter(|span| *span.end() >= frame).map(|span| frame.max(*span.start())).min()
    }
}
