//! Cuts the calls into frames, splits each frame's time by cause, and picks out the slow ones.
//!
//! `fold` reads the blocks and ends a frame at each present. It gets the frame's time by cause from the
//! presenting thread's `account`, its pause from `idle`, and what it answers from `inputs`. `judge` holds the
//! frame until its neighbours have come, and then asks `pace`, `loading` and `slow` about it. `statistics` sums
//! up the judged frames.

mod account;
mod cadence;
mod classify;
mod distribution;
mod fold;
mod gpu_times;
mod idle;
mod inputs;
mod judge;
mod layers;
mod limiter;
mod loading;
mod neighbour;
mod pace;
mod parts;
mod process;
mod slow;
mod statistics;

pub use distribution::{Bin, Distribution};
pub use fold::FrameFold;
pub use inputs::ReadInput;
pub use limiter::{Limiter, Manner};
pub use pace::Pace;
pub use statistics::{Bar, CauseTotal, Chart, FrameStatistics};

use crate::cause::{Cause, Times};
use crate::threads::Path;
use framelight_capture::{CallId, FrameNumber, Pacing};
use serde::Serialize;
use std::ops::Range;
use std::sync::Arc;

#[derive(Clone, Debug, Default)]
pub struct Frame {
    pub pid: u32,
    /// The thread that presented it.
    pub tid: u32,
    pub surface: u64,
    /// The same as `surface`, unless that is a swapchain which replaced others. It is then the first of those.
    pub window: u64,
    pub number: FrameNumber,
    pub start_ns: u64,
    /// `None` if the present never returned, or the file has no times.
    pub duration_ns: Option<u64>,
    /// When the call that ends it began.
    pub present_ns: u64,
    /// The program had nothing to do for a part of the frame.
    pub pause: Option<Pause>,
    pub first_call: CallId,
    /// The id of the present that ends it.
    pub last_call: CallId,
    /// The calls, the draws and the time in calls cover all of the process's threads.
    pub calls: u64,
    pub draws: u64,
    pub api_ns: u64,
    /// How long the GPU worked on the frame's commands: those of its context, or of its busiest queue.
    pub gpu_ns: Option<u64>,
    /// The same for all of its queues together.
    pub all_queues_ns: Option<u64>,
    /// The time along its critical path, by cause, from the end of any pause.
    pub time: Times,
    pub waiting: Waiting,
    /// How long a frame limiter in another Vulkan layer held up the presenter's calls.
    pub layer_sleep: Option<layers::LayerSleep>,
    /// The critical path. It is kept only if waits were recorded, and the frame either waited for another
    /// thread or is long enough to be slow.
    pub path: Option<Arc<Path>>,
    /// The presenting thread's longest calls, and its longest gaps between calls, in no order.
    pub spans: Vec<Span>,
    pub phase: Phase,
    pub slow: Option<Slow>,
    /// What the program asked of the display.
    pub pacing: Option<Pacing>,
    /// That of the frames round it.
    pub pace: Pace,
    pub refresh_ns: Option<u64>,
    pub displayed_ns: Option<u64>,
    /// `None` if the platform did not tell what became of it.
    pub is_dropped: Option<bool>,
    /// The inputs that it answers.
    pub inputs: Vec<ReadInput>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, ts_rs::TS)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    /// A surface's first frame, or a slow frame before the frame rate has settled.
    Startup,
    /// A loading screen, or the first frame of a swapchain that was made again.
    Loading,
    #[default]
    Steady,
}

impl Phase {
    /// The name that SQL and JSON use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Startup => "startup",
            Self::Loading => "loading",
            Self::Steady => "steady",
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Pause {
    /// When the program was given the work that led to the frame.
    pub end_ns: u64,
    /// How long it had nothing to do until then.
    pub idle_ns: u64,
}

/// What a frame's waits were for, as far as that tells what paces it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Waiting {
    /// Sleeps and timeouts on the critical path.
    pub timer_ns: u64,
    /// The part of that in which another thread slept in the middle of a task.
    pub sleeping_elsewhere_ns: u64,
    /// The part of it in which the main event loop waited for a timer, with no input to answer.
    pub resting_ns: u64,
    /// An event loop's waits for the display server.
    pub display_event_ns: u64,
    /// Reads and writes of files.
    pub file_ns: u64,
    /// The presenter's waits in calls that do not ask to wait, such as a draw or a swap.
    pub held_back_ns: u64,
    /// The presenter's waits for a processor in a present or a wait, as when a driver spins on `sched_yield`.
    pub yielding_ns: u64,
    /// How long the driver's thread that the presenter waits for was running, or ready to.
    pub driver_thread_ns: u64,
}

#[derive(Clone, Debug)]
pub struct Slow {
    pub cause: Cause,
    /// The median length of the neighbouring frames.
    pub typical_ns: u64,
    /// The shortest frame that would have been slow there.
    pub threshold_ns: u64,
    /// The median time that `cause` takes in those frames.
    pub usual_ns: u64,
    /// It is like its neighbours, which are all too slow.
    pub is_usual: bool,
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

    /// The part of the frame after any pause.
    pub fn active_span_ns(&self) -> Range<u64> {
        let whole_ns = self.span_ns();
        self.pause.map_or(whole_ns.start, |pause| pause.end_ns)..whole_ns.end
    }

    /// The length of that part, which is what the frame is judged by.
    pub fn active_ns(&self) -> Option<u64> {
        let span_ns = self.active_span_ns();
        self.duration_ns.and(Some(span_ns.end - span_ns.start))
    }

    pub fn idle_ns(&self) -> u64 {
        self.pause.map_or(0, |pause| pause.idle_ns)
    }

    pub fn is_startup(&self) -> bool {
        self.phase == Phase::Startup
    }

    /// From the input's arrival to the return of the present.
    pub fn latency_ns(&self, input: &ReadInput) -> Option<u64> {
        self.duration_ns.and(Some(self.span_ns().end.saturating_sub(input.input.arrival_ns)))
    }

    /// From the input's arrival until the frame was shown.
    pub fn display_latency_ns(&self, input: &ReadInput) -> Option<u64> {
        Some(self.displayed_ns?.saturating_sub(input.input.arrival_ns))
    }

    /// Gives the time of one cause to another, where the GPU's times have shown what a wait was for.
    fn relabel(&mut self, from: Cause, to: Cause) {
        self.time.relabel(from, to);
        for span in self.spans.iter_mut().filter(|span| span.cause == from) {
            span.cause = to;
        }
        if let Some(path) = &mut self.path {
            for segment in &mut Arc::make_mut(path).segments {
                segment.time.relabel(from, to);
            }
        }
        if let Some(slow) = self.slow.as_mut().filter(|slow| slow.cause == from) {
            slow.cause = to;
        }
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
        self.slow.is_some() && self.phase == Phase::Steady
    }

    /// How much longer than its neighbours a slow frame took.
    pub fn excess_ns(&self) -> u64 {
        self.slow.as_ref().zip(self.active_ns()).map_or(0, |(slow, ns)| ns.saturating_sub(slow.typical_ns))
    }
}
