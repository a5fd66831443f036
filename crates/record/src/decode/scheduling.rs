//! Turns a thread's running totals into intervals, and adds its wait for a processor.
//!
//! Only `/proc` tells that wait, and the probe opens no file. So the recorder reads it, a moment
//! late, and shares it out among the intervals in which the thread was not running.

use framelight_capture::Usage;
use framelight_wire::record::Usage as Totals;

/// The scheduler is asked once the thread has been off the processor for this long.
const WORTH_ASKING_NS: u64 = 2_000_000;

#[derive(Default)]
pub struct Scheduling {
    last: Option<(u64, Totals)>,
    absent_since_asking_ns: u64,
    run_delay_ns: Option<u64>,
    /// Wait that was read but not yet shared out or, if negative, the other way round.
    unshared_ns: i64,
}

impl Scheduling {
    pub fn interval(
        &mut self,
        time_ns: u64,
        totals: Totals,
        run_delay_ns: impl FnOnce() -> Option<u64>,
        now_ns: impl FnOnce() -> u64,
    ) -> Usage {
        let Some((last_ns, last)) = self.last.replace((time_ns, totals)) else {
            self.run_delay_ns = run_delay_ns();
            return Usage { time_ns, ..Usage::default() };
        };
        let wall_ns = time_ns.saturating_sub(last_ns);
        let mut usage = Usage {
            time_ns,
            cpu_ns: totals.cpu_ns.saturating_sub(last.cpu_ns).min(wall_ns),
            stalled_ns: totals.stalled_ns.saturating_sub(last.stalled_ns).min(wall_ns),
            sleeps: totals.sleeps.saturating_sub(last.sleeps).min(wall_ns),
            preemptions: totals.preemptions.saturating_sub(last.preemptions).min(wall_ns),
            runnable_ns: None,
            probe_ns: 0,
        };
        let absent_ns = wall_ns - usage.cpu_ns;
        self.absent_since_asking_ns += absent_ns;
        if usage.sleeps == 0 {
            // It never chose to stop, so all of its absence was a wait.
            self.unshared_ns -= absent_ns as i64;
        }
        if self.absent_since_asking_ns >= WORTH_ASKING_NS {
            self.absent_since_asking_ns = 0;
            let now = run_delay_ns();
            if let Some((before, now)) = std::mem::replace(&mut self.run_delay_ns, now).zip(now) {
                let unshared_ns = (self.unshared_ns + now.saturating_sub(before) as i64).max(0) as u64;
                usage.runnable_ns = (usage.sleeps > 0).then(|| unshared_ns.min(absent_ns));
                // What is left belongs to short absences that are past, unless it came after this interval's end.
                let lateness_ns = now_ns().saturating_sub(time_ns);
                self.unshared_ns = (unshared_ns - usage.runnable_ns.unwrap_or(0)).min(lateness_ns) as i64;
            }
        }
        usage
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    const MS: u64 = 1_000_000;

    #[test]
    fn a_wait_that_was_already_charged_is_not_charged_to_the_next_sleep() {
        let mut scheduling = Scheduling::default();
        let totals = |cpu_ms: u64, sleeps| Totals { cpu_ns: cpu_ms * MS, sleeps, ..Totals::default() };
        scheduling.interval(0, totals(0, 0), || Some(0), || 0);
        // Preempted for 30 ms, then asleep for 50 ms, of which 4 ms were spent waking up.
        let preempted = scheduling.interval(40 * MS, totals(10, 0), || Some(30 * MS), || 40 * MS);
        let slept = scheduling.interval(90 * MS, totals(10, 1), || Some(34 * MS), || 90 * MS);
        assert_eq!((preempted.cpu_ns, preempted.sleeps), (10 * MS, 0));
        assert_eq!((slept.cpu_ns, slept.runnable_ns), (0, Some(4 * MS)));
    }

    #[test]
    fn the_waits_of_many_short_sleeps_do_not_pile_up_for_a_long_one() {
        let mut scheduling = Scheduling::default();
        // Each millisecond it is absent for a tenth, and waits for half of that.
        let mut step = |ms: u64, asleep_ms: u64| {
            let (time_ns, totals) =
                ((ms + asleep_ms) * MS, Totals { cpu_ns: ms * MS * 9 / 10, sleeps: ms, ..Totals::default() });
            scheduling.interval(time_ns, totals, || Some(ms * MS / 20), || time_ns + 3 * MS)
        };
        (0..10_000).for_each(|ms| _ = step(ms, 0));
        assert!(step(10_000, 120).runnable_ns.is_some_and(|ns| ns <= 5 * MS));
    }
}
