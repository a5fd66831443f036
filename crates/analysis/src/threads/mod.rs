//! Follows a frame's time through the threads that it waited for.
//!
//! A frame is held up by its critical path: the chain of work and waits that ends at its present. The
//! busiest thread is not the answer, since nobody may be waiting for it. Each thread keeps a short
//! [`History`], and at each present a walk back through the histories gives the frame's [`Path`].

mod history;
mod overlap;
mod path;
pub mod runtimes;
pub mod samples;
#[cfg(test)]
mod tests;
mod walk;

pub use history::{CallTime, History, LongCall, overlap_ns};
pub use path::{Culprit, Doing, Link, Path, Segment, is_idle_wait};
pub use walk::Histories;

use framelight_capture::ThreadId;
use std::ops::Range;

/// The critical path of the frame that `presenter` ended.
pub fn critical_path(histories: &dyn Histories, presenter: ThreadId, frame_ns: Range<u64>) -> Path {
    let mut walk = walk::Walk::back_from_present(histories, presenter, frame_ns.clone());
    overlap::extend_wakers(&mut walk, &frame_ns);
    walk.path
}
