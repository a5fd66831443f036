//! Tells the recorder how a surface's presents are paced: before the first present after a change, and again
//! every second, so that any window of a flight recorder has it.

use super::thread::Thread;
use framelight_wire::display::{Pacing, PresentMode};

const REPEAT_INTERVAL_NS: u64 = 1_000_000_000;
/// From 1000 Hz to 10 Hz. Drivers give 0 for a period that they do not know, and a second for no display.
const POSSIBLE_REFRESH_NS: core::ops::RangeInclusive<u64> = 1_000_000..=100_000_000;

pub struct PacingReporter {
    pacing: Pacing,
    due_ns: u64,
}

impl PacingReporter {
    pub fn new(surface: u64) -> Self {
        let pacing = Pacing {
            surface,
            mode: PresentMode::Unknown,
            swap_interval: Pacing::NO_INTERVAL,
            images: 0,
            refresh_ns: 0,
            replaces: 0,
        };
        Self { pacing, due_ns: 0 }
    }

    pub fn pacing(&self) -> Pacing {
        self.pacing
    }

    pub fn set(&mut self, pacing: Pacing) {
        if pacing != self.pacing {
            self.pacing = pacing;
            self.due_ns = 0;
        }
    }

    pub fn set_refresh(&mut self, refresh_ns: u64) {
        let refresh_ns = if POSSIBLE_REFRESH_NS.contains(&refresh_ns) { refresh_ns } else { 0 };
        self.set(Pacing { refresh_ns, ..self.pacing });
    }

    /// Returns whether it wrote a record.
    pub fn before_present(&mut self, thread: Thread, now_ns: u64) -> bool {
        if now_ns < self.due_ns {
            return false;
        }
        thread.send(self.pacing);
        self.pacing.replaces = 0;
        self.due_ns = now_ns + REPEAT_INTERVAL_NS;
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::testing::TestPool;
    use framelight_wire::record::{Record, Tag};

    #[test]
    fn it_is_told_at_a_change_and_each_second_and_what_it_replaces_only_once() {
        let pool = TestPool::new(1);
        let thread = Thread::writing_to(pool.stream());
        let mut reporter = PacingReporter::new(7);
        reporter.set(Pacing { replaces: 6, ..reporter.pacing() });
        assert!(reporter.before_present(thread, 10));
        reporter.set_refresh(1_000_000_000);
        assert!(!reporter.before_present(thread, 20));
        reporter.set_refresh(8_000_000);
        assert!(reporter.before_present(thread, 30));
        assert!(!reporter.before_present(thread, 29 + REPEAT_INTERVAL_NS));
        assert!(reporter.before_present(thread, 30 + REPEAT_INTERVAL_NS));

        let told = pool.bodies(Tag::Pacing).into_iter().map(|body| Pacing::parse(&body).unwrap().0);
        let told: Vec<_> = told.map(|pacing| (pacing.replaces, pacing.refresh_ns)).collect();
        assert_eq!(told, [(6, 0), (0, 8_000_000), (0, 8_000_000)]);
    }
}
