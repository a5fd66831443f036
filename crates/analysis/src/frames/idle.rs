//! Tells the time in which a program had nothing to draw from the time that it took to draw.
//!
//! A desktop program presents only when something has changed, so most of a "frame" may be the user thinking.
//! That shows on the frame's critical path as an event loop waiting for its next event:
//!
//! ```text
//! present |..................pause..................|handler|..|draw| present
//!                                                   ^ key   <--- active --->
//! ```
//!
//! A frame is judged by its *active* time, from the end of its last pause. Work before a pause held up no
//! picture. An animation also waits in its event loop, for its next tick, and that wait is its pace. So only a
//! wait that is longer than a frame at any usual rate is a pause.

use super::{Pause, Waiting};
use crate::cause::Cause;
use crate::threads::{Doing, Path, Segment};
use framelight_capture::{WaitKind, WaitRole};

/// Longer than a frame at 24 Hz.
pub const SHORTEST_PAUSE_NS: u64 = 50_000_000;
/// A shorter wait is a pause too if input ended it, as between two keys.
const SHORTEST_PAUSE_BEFORE_INPUT_NS: u64 = 25_000_000;
/// An event loop that wakes for less than this and draws nothing is still pausing.
const LONGEST_INTERRUPTION_NS: u64 = 2_000_000;

/// What a presenter's earlier frames have shown of it.
#[derive(Clone, Copy, Default)]
pub struct Habits {
    /// One of its frames has waited in the main event loop.
    pub has_event_loop: bool,
    /// Its last frame followed a pause, so nothing is being animated.
    pub is_resting: bool,
}

/// Whether the segment is a wait in the event loop that the program's drawing depends on. A worker may have a
/// loop too, in which it waits for a download.
pub fn is_in_main_loop(path: &Path, segment: &Segment) -> bool {
    let thread = path.thread_of(segment);
    match segment.wait().map(|wait| wait.role) {
        Some(WaitRole::DisplayEvent) => true,
        Some(WaitRole::EventLoop) => segment.link == 0 || thread.tid == thread.pid,
        Some(WaitRole::Task) | None => false,
    }
}

pub struct Idleness<'a> {
    pub path: &'a Path,
    pub habits: Habits,
    /// When the program read the first input that it has not answered.
    pub first_input_ns: Option<u64>,
}

impl Idleness<'_> {
    fn is_idle(&self, segment: &Segment) -> bool {
        let Some(wait) = segment.wait() else { return false };
        // Whoever wants a lock, or waits for a thread to end, has work pending.
        if self.path.waits_before(segment).any(|wait| wait.kind.is_lock() || wait.kind == WaitKind::Join) {
            return false;
        }
        // An event loop with no descriptors to watch waits for its next timer on a condition.
        let is_timer = wait.timed_out && matches!(wait.kind, WaitKind::Condition | WaitKind::Futex);
        let is_in_other_loop = self.habits.has_event_loop && (is_timer || wait.role != WaitRole::Task);
        if is_in_main_loop(self.path, segment) || is_in_other_loop {
            return true;
        }
        // A terminal that waits for its shell, which sleeps, has nothing to draw.
        let owes_answer = self.first_input_ns.is_some_and(|ns| ns < segment.span_ns.start);
        let is_behind_loop = self.path.waits_before(segment).any(|wait| wait.role != WaitRole::Task);
        self.habits.is_resting && !owes_answer && is_behind_loop
    }

    /// The frame's last pause, if it has one.
    pub fn pause(&self) -> Option<Pause> {
        let mut end_ns = 0;
        let mut idle_ns = 0;
        let mut before_input_ns = 0;
        let mut interruption_ns = 0;
        for segment in &self.path.segments {
            let length_ns = segment.span_ns.end - segment.span_ns.start;
            if !self.is_idle(segment) {
                interruption_ns += length_ns;
                continue;
            }
            if idle_ns == 0 || std::mem::take(&mut interruption_ns) > LONGEST_INTERRUPTION_NS {
                end_ns = segment.span_ns.end;
                idle_ns = 0;
                before_input_ns = 0;
                interruption_ns = 0;
            }
            idle_ns += length_ns;
            if self.first_input_ns.is_some_and(|ns| ns >= segment.span_ns.end) {
                before_input_ns += length_ns;
            }
            if idle_ns >= SHORTEST_PAUSE_NS || before_input_ns >= SHORTEST_PAUSE_BEFORE_INPUT_NS {
                return Some(Pause { end_ns, idle_ns: self.idle_before(end_ns) });
            }
        }
        None
    }

    /// The start of a very long pause has been forgotten, and so is unknown. It counts as idle.
    fn idle_before(&self, end_ns: u64) -> u64 {
        let mut idle_ns = 0;
        for segment in self.path.segments.iter().filter(|segment| segment.span_ns.end <= end_ns) {
            let length_ns = segment.span_ns.end - segment.span_ns.start;
            idle_ns +=
                if self.is_idle(segment) { length_ns } else { segment.time[Cause::Unknown].min(length_ns) };
        }
        idle_ns
    }

    /// How long the program had nothing to do from this moment to the present.
    pub fn idle_since(&self, ns: u64) -> u64 {
        let later = self.path.segments.iter().take_while(|segment| segment.span_ns.end > ns);
        let idle = later.filter(|segment| self.is_idle(segment));
        idle.map(|segment| segment.span_ns.end - segment.span_ns.start.max(ns)).sum()
    }
}

impl Waiting {
    /// Adds the waits on a frame's path that tell what paces it.
    pub(super) fn add_path(&mut self, path: &Path, answers_input: bool) {
        for segment in &path.segments {
            let asleep_ns = segment.time[Cause::AppBlocked];
            match &segment.doing {
                Doing::Waiting(wait) if wait.role == WaitRole::DisplayEvent => {
                    self.display_event_ns += asleep_ns
                }
                Doing::Waiting(wait) if wait.timed_out => {
                    self.timer_ns += asleep_ns;
                    if segment.link != 0 && wait.role == WaitRole::Task {
                        self.sleeping_elsewhere_ns += asleep_ns;
                    }
                    if !answers_input && is_in_main_loop(path, segment) {
                        self.resting_ns += asleep_ns;
                    }
                }
                Doing::Waiting(wait) if wait.is_on_file() => self.file_ns += segment.time.total(),
                // Only the sleep of Reflex or Anti-Lag is the program's own time in a call.
                Doing::Call(_) => self.timer_ns += asleep_ns,
                Doing::Waiting(_) | Doing::Code | Doing::Waking => {}
            }
        }
    }
}
