//! Notices that a frame is taking longer than usual while it is still going on.
//!
//! Stacks cost too much to take all the time, and are wanted only for slow frames. Whether a frame was slow
//! is decided much later, so this errs on the early side.

use std::collections::{HashMap, VecDeque};

const MS: u64 = 1_000_000;
/// Any frame is allowed this long, since a sample of a shorter one would come too late to tell anything.
const MIN_ALLOWED_NS: u64 = 10 * MS;
/// A frame is allowed this long until the process's usual frame is known.
const FIRST_FRAMES_NS: u64 = 50 * MS;
/// A program that has shown nothing for this long is idle, or loading, and is left in peace.
const LONGEST_NS: u64 = 5000 * MS;
const FRAMES_REMEMBERED: usize = 15;
const FEWEST_FRAMES: usize = 3;

struct Pace {
    frames: u64,
    last_frame_ns: u64,
    intervals_ns: VecDeque<u64>,
    /// A frame that takes longer than this is overdue.
    allowed_ns: u64,
    /// When an event loop of the process last came out of a pause.
    woken_ns: u64,
}

#[derive(Default)]
pub struct OverdueFrames {
    processes: HashMap<u32, Pace>,
}

impl OverdueFrames {
    /// The process has had this many frames, the last of which ended at `last_frame_ns`.
    pub fn note(&mut self, pid: u32, frames: u64, last_frame_ns: u64) {
        if frames == 0 {
            return;
        }
        let first = || Pace {
            frames,
            last_frame_ns,
            intervals_ns: VecDeque::new(),
            allowed_ns: FIRST_FRAMES_NS,
            woken_ns: 0,
        };
        let pace = self.processes.entry(pid).or_insert_with(first);
        if pace.frames == frames {
            return;
        }
        if pace.intervals_ns.len() == FRAMES_REMEMBERED {
            pace.intervals_ns.pop_front();
        }
        pace.intervals_ns.push_back(last_frame_ns.saturating_sub(pace.last_frame_ns));
        pace.frames = frames;
        pace.last_frame_ns = last_frame_ns;
        if pace.intervals_ns.len() >= FEWEST_FRAMES {
            let mut sorted = Vec::from(pace.intervals_ns.clone());
            sorted.sort_unstable();
            let median_ns = sorted[sorted.len() / 2];
            pace.allowed_ns = (median_ns + median_ns / 3).max(MIN_ALLOWED_NS);
        }
    }

    /// A program that draws only on demand has no usual frame to go by. Its frame is due soon after it wakes.
    pub fn note_end_of_pause(&mut self, pid: u32, ns: u64) {
        if let Some(pace) = self.processes.get_mut(&pid) {
            pace.woken_ns = ns;
        }
    }

    pub fn forget(&mut self, pid: u32) {
        self.processes.remove(&pid);
    }

    pub fn is_any(&self, now_ns: u64) -> bool {
        self.processes.values().any(|pace| {
            let is_past = |due_ns: u64| (due_ns..due_ns + LONGEST_NS).contains(&now_ns);
            let is_awake = pace.woken_ns > pace.last_frame_ns;
            is_past(pace.last_frame_ns + pace.allowed_ns)
                || (is_awake && is_past(pace.woken_ns + MIN_ALLOWED_NS))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_is_overdue_from_a_third_past_its_usual_length_until_the_program_seems_idle() {
        let mut overdue = OverdueFrames::default();
        overdue.note(1, 0, 0);
        assert!(!overdue.is_any(100 * MS));
        for frame in 1..=10 {
            overdue.note(1, frame, frame * 30 * MS);
        }
        let is_overdue = [339, 341, 5339, 5341].map(|ms| overdue.is_any(ms * MS));
        assert_eq!(is_overdue, [false, true, true, false]);

        overdue.note_end_of_pause(1, 9000 * MS);
        assert_eq!([9009, 9011].map(|ms| overdue.is_any(ms * MS)), [false, true]);
        overdue.note(1, 11, 9020 * MS);
        assert!(!overdue.is_any(9021 * MS));
    }
}
