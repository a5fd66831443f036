//! Turns a thread's running totals into intervals, and adds how long the thread waited for a processor.
//!
//! A thread that is off the processor is either asleep or runnable. The probe reports the thread's CPU time and
//! its count of sleeps. If there was no sleep in an interval, all the time off the processor was a wait for one.
//! Otherwise the two can be told apart only by the scheduler's *run delay*, the total of all such waits. That is
//! only in `/proc`, and the probe opens no file, so the recorder reads it, some milliseconds late.
//!
//! ```text
//! intervals   |--- preempted, no sleep ---|------ slept ------|
//! run delay   read                                                  read (late)
//! ```
//!
//! The rise between two readings thus covers several intervals, and a little of the next. The intervals with no
//! sleep are subtracted from it, since their waits are known. What remains goes to the latest interval, up to its
//! time off the processor. Any more is carried over, but only as much as can have come after the interval's end.

use framelight_capture::Usage;
use framelight_wire::record::Usage as Totals;

/// The run delay is read once the thread has been off the processor for this long.
const WORTH_READING_NS: u64 = 2_000_000;

#[derive(Default)]
pub struct Scheduling {
    /// The time and the totals at the end of the last interval.
    last: Option<(u64, Totals)>,
    off_cpu_since_reading_ns: u64,
    /// The last reading of the run delay.
    run_delay_ns: Option<u64>,
    /// The run delay that has been read, less the waits that intervals have been charged with. It is negative
    /// when intervals have been charged with waits that no reading has shown yet.
    balance_ns: i64,
}

impl Scheduling {
    /// Returns the interval that ends at `time_ns`. The two functions read the run delay and the clock.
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
        let off_cpu_ns = wall_ns - usage.cpu_ns;
        self.off_cpu_since_reading_ns += off_cpu_ns;
        if usage.sleeps == 0 {
            self.balance_ns -= off_cpu_ns as i64;
        }
        if self.off_cpu_since_reading_ns < WORTH_READING_NS {
            return usage;
        }
        self.off_cpu_since_reading_ns = 0;
        let earlier_delay_ns = self.run_delay_ns;
        self.run_delay_ns = run_delay_ns();
        if let (Some(before_ns), Some(after_ns)) = (earlier_delay_ns, self.run_delay_ns) {
            let mut uncharged_ns =
                (self.balance_ns + after_ns.saturating_sub(before_ns) as i64).max(0) as u64;
            if usage.sleeps > 0 {
                let runnable_ns = uncharged_ns.min(off_cpu_ns);
                usage.runnable_ns = Some(runnable_ns);
                uncharged_ns -= runnable_ns;
            }
            // The rest belongs to short sleeps that are past, unless it came after this interval's end.
            let lateness_ns = now_ns().saturating_sub(time_ns);
            self.balance_ns = uncharged_ns.min(lateness_ns) as i64;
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
            let time_ns = (ms + asleep_ms) * MS;
            let totals = Totals { cpu_ns: ms * MS * 9 / 10, sleeps: ms, ..Totals::default() };
            scheduling.interval(time_ns, totals, || Some(ms * MS / 20), || time_ns + 3 * MS)
        };
        for ms in 0..10_000 {
            step(ms, 0);
        }
        assert!(step(10_000, 120).runnable_ns.is_some_and(|ns| ns <= 5 * MS));
    }
}
