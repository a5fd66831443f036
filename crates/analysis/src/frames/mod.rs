//! Cuts the calls into frames, splits each frame's time by cause, and picks out the slow ones.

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
use std::ops::Range;
use std::sync::Arc;

#[derive(Clone, Debug, Default)]
pub struct Frame {
    pub pid: u32,
    /// The thread that presented it.
    pub tid: u32,
    pub surface: u64,
    pub number: u64,
    pub start_ns: u64,
    /// `None` if the present never returned, or the file has no times.
    pub duration_ns: Option<u64>,
    pub first_call: u64,
    /// The present.
    pub last_call: u64,
    /// These three cover all of the process's threads.
    pub calls: u64,
    pub draws: u64,
    pub api_ns: u64,
    /// How long the GPU worked on what its context, or its busiest queue, was given.
    pub gpu_ns: Option<u64>,
    /// Along its critical path.
    pub time: Times,
    /// Only if waits were followed, and it waited for another thread or is long enough to be slow.
    pub path: Option<Arc<Path>>,
    /// The longest stretches of its thread, in no order.
    pub spans: Vec<Span>,
    /// It is a surface's first frame, or a slow one before the program has settled.
    pub startup: bool,
    pub slow: Option<Slow>,
}

#[derive(Clone, Debug)]
pub struct Slow {
    pub cause: Cause,
    /// The usual length of the frames round it.
    pub typical_ns: u64,
    /// What `cause` usually takes in them.
    pub usual_ns: u64,
    /// For a wait on the GPU: the frame that the GPU spent most of it on, and that frame's GPU time.
    pub gpu_frame: Option<(u64, u64)>,
    /// How many surfaces the same stall held up.
    pub windows: u32,
}

/// One long call, or one long stretch of the program's own code.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    /// The call itself or, for a gap, the call before it.
    pub call: u64,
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
        let largest = || self.time.ranked().first().map_or(Cause::Unknown, |&(cause, _)| cause);
        self.slow.as_ref().map_or_else(largest, |slow| slow.cause)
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
