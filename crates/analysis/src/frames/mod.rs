//! Cuts the calls into frames, splits each frame's time by cause, and picks out the slow ones.
//!
//! `fold` reads the blocks and ends a frame at each present. It gets the frame's time by cause from the
//! presenting thread's `account`, and hands the frame to `judge`, which compares it with its neighbours.
//! `statistics` sums up the judged frames.

mod account;
mod classify;
mod fold;
mod judge;
mod statistics;

pub use fold::FrameFold;
pub(crate) use judge::slow_threshold_ns;
pub use statistics::{Bar, Bin, CauseTotal, Distribution, FrameStatistics};

use crate::cause::{Cause, Times};
use crate::threads::Path;
use framelight_capture::{CallId, FrameNumber};
use std::ops::Range;
use std::sync::Arc;

#[derive(Clone, Debug, Default)]
pub struct Frame {
    pub pid: u32,
    /// The thread that presented it.
    pub tid: u32,
    pub surface: u64,
    pub number: FrameNumber,
    pub start_ns: u64,
    /// `None` if the present never returned, or the file has no times.
    pub duration_ns: Option<u64>,
    pub first_call: CallId,
    /// The id of the present that ends it.
    pub last_call: CallId,
    /// The calls, the draws and the time in calls cover all of the process's threads.
    pub calls: u64,
    pub draws: u64,
    pub api_ns: u64,
    /// How long the GPU worked on the frame's commands: those of its context, or of its busiest queue.
    pub gpu_ns: Option<u64>,
    /// The time along its critical path, by cause.
    pub time: Times,
    /// The critical path. It is kept only if waits were recorded, and the frame either waited for another
    /// thread or is long enough to be slow.
    pub path: Option<Arc<Path>>,
    /// The presenting thread's longest calls, and its longest gaps between calls, in no order.
    pub spans: Vec<Span>,
    /// Whether this is a surface's first frame, or a slow frame before the frame rate has settled.
    pub startup: bool,
    pub slow: Option<Slow>,
}

#[derive(Clone, Debug)]
pub struct Slow {
    pub cause: Cause,
    /// The median length of the neighbouring frames.
    pub typical_ns: u64,
    /// The median time that `cause` takes in those frames.
    pub usual_ns: u64,
    /// For a wait on the GPU: the frame that the GPU spent most of it on, and that frame's GPU time.
    pub gpu_frame: Option<(FrameNumber, u64)>,
    /// How many surfaces the same stall held up.
    pub windows: u32,
}

/// One long call, or one long stretch of the program's own code.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    /// The call itself or, for a gap, the call before it.
    pub call: CallId,
    pub is_gap: bool,
    pub duration_ns: u64,
    pub cause: Cause,
}

impl Frame {
    pub fn span_ns(&self) -> Range<u64> {
        self.start_ns..self.start_ns + self.duration_ns.unwrap_or(0)
    }

    /// What a slow frame is blamed on or, for any other, the largest part of its time.
    pub fn cause(&self) -> Cause {
        match &self.slow {
            Some(slow) => slow.cause,
            None => self.time.largest_cause(),
        }
    }

    /// A slow frame in the middle of the run.
    pub fn is_hitch(&self) -> bool {
        self.slow.is_some() && !self.startup
    }

    /// How much longer than its neighbours a slow frame took.
    pub fn excess_ns(&self) -> u64 {
        self.slow.as_ref().zip(self.duration_ns).map_or(0, |(slow, ns)| ns.saturating_sub(slow.typical_ns))
    }
}
