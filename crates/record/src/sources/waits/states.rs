//! Works out when a thread was running, waiting for a processor, or asleep.
//!
//! The kernel's records of context switches would tell exactly, but they cost about a microsecond each, and
//! most users may not have them. What is known is this, between two readings of the thread's CPU time:
//!
//! ```text
//! reading        wait                  woken   end                 reading
//!    |----gap----|========asleep========|~~~~~~|--------gap--------|
//! ```
//!
//! The long waits have exact ends. The CPU time belongs to the gaps between them. What is left of the gaps
//! was spent preempted or in short sleeps, which the counts of switches tell apart or, failing that, the
//! scheduler's total of the thread's waits for a processor. That total also shows a timer's wait that ran
//! over because no processor was free.

use framelight_capture::{ThreadState, Wait, WaitKind};
use framelight_wire::waits::LONG_WAIT_NS;
use std::ops::Range;

/// Less time off the processor than this is not worth asking the scheduler about.
const WORTH_ASKING_NS: u64 = 2_000_000;
/// A shorter wait for a processor gets no slice of its own.
const SHORTEST_SLICE_NS: u64 = 200_000;
/// A thread takes a reading every few waits, unless its sandbox forbids that.
const MAX_WAITS: usize = 64;

#[derive(Clone, Copy)]
pub struct Reading {
    pub time_ns: u64,
    pub cpu_ns: u64,
    /// The counts of voluntary and of involuntary context switches.
    pub switches: Option<[u64; 2]>,
}

#[derive(Clone, Copy)]
struct LongWait {
    start_ns: u64,
    end_ns: u64,
    /// When the thread was woken, if a waker is known.
    woken_ns: Option<u64>,
    /// A read or a write may be busy copying, and never sleep.
    may_run: bool,
}

#[derive(Default)]
pub struct States {
    last: Option<Reading>,
    waits: Vec<LongWait>,
    /// The scheduler's total when it was last asked, plus all that has been shown as runnable since.
    shown_delay_ns: u64,
}

/// How a stretch of time was spent. The rest of it was sleep.
#[derive(Clone, Copy)]
struct Shares {
    running_percent: u8,
    runnable_percent: u8,
}

impl Shares {
    const RUNNABLE: Self = Self { running_percent: 0, runnable_percent: 100 };

    fn new(running_ns: u64, runnable_ns: u64, whole_ns: u64) -> Self {
        let percent = |ns: u64| ((ns as f64 * 100.0 / whole_ns.max(1) as f64).round() as u8).min(100);
        let running_percent = percent(running_ns);
        Self { running_percent, runnable_percent: percent(runnable_ns).min(100 - running_percent) }
    }

    fn between(self, start_ns: u64, end_ns: u64) -> ThreadState {
        let Self { running_percent, runnable_percent } = self;
        ThreadState { start_ns, end_ns, running_percent, runnable_percent }
    }
}

/// How the time between two readings divides.
struct Division {
    /// All the gaps between the long waits are taken to be alike.
    gaps: Shares,
    /// The CPU time that does not fit in the gaps, and so was spent in reads and writes.
    spare_cpu_ns: u64,
    /// The wait for a processor that does not fit in the gaps, and so made some waits end late.
    spare_delay_ns: u64,
}

impl Division {
    /// Gives the states of the whole span. A long wait is asleep until it is woken, and then runnable.
    fn lay_out(mut self, span_ns: Range<u64>, waits: &[LongWait]) -> Vec<ThreadState> {
        let mut states = Vec::new();
        let mut done_ns = span_ns.start;
        for wait in waits {
            let wait_ns = wait.end_ns - wait.start_ns;
            let busy_ns = if wait.may_run { self.spare_cpu_ns.min(wait_ns) } else { 0 };
            self.spare_cpu_ns -= busy_ns;
            let woken_ns = match wait.woken_ns {
                Some(woken_ns) => woken_ns,
                None => {
                    let late_ns = self.spare_delay_ns.min(wait_ns - busy_ns);
                    self.spare_delay_ns -= late_ns;
                    wait.end_ns - late_ns
                }
            };
            let asleep_till_ns =
                if wait.end_ns - woken_ns < SHORTEST_SLICE_NS { wait.end_ns } else { woken_ns };
            let asleep = Shares::new(busy_ns, 0, asleep_till_ns - wait.start_ns);
            states.push(self.gaps.between(done_ns, wait.start_ns));
            states.push(asleep.between(wait.start_ns, asleep_till_ns));
            states.push(Shares::RUNNABLE.between(asleep_till_ns, wait.end_ns));
            done_ns = wait.end_ns;
        }
        states.push(self.gaps.between(done_ns, span_ns.end));
        states.retain(|state| state.start_ns < state.end_ns);
        states
    }
}

impl States {
    pub fn add_wait(&mut self, wait: &Wait) {
        let Some(last) = self.last else { return };
        let free_from_ns = self.waits.last().map_or(last.time_ns, |earlier| earlier.end_ns);
        if wait.duration_ns() >= LONG_WAIT_NS && wait.start_ns >= free_from_ns && self.waits.len() < MAX_WAITS
        {
            self.waits.push(LongWait {
                start_ns: wait.start_ns,
                end_ns: wait.end_ns,
                woken_ns: wait.waker.map(|_| wait.woken_ns()),
                may_run: matches!(wait.kind, WaitKind::Read | WaitKind::Write),
            });
        }
    }

    /// Whether the scheduler's total allows that the thread has just waited this long for a processor.
    pub fn can_have_been_runnable(&self, ns: u64, run_delay_ns: impl FnOnce() -> Option<u64>) -> bool {
        ns < WORTH_ASKING_NS
            || run_delay_ns().is_none_or(|total_ns| total_ns.saturating_sub(self.shown_delay_ns) >= ns / 2)
    }

    /// The states since the last reading, in order.
    pub fn add_reading(
        &mut self,
        reading: Reading,
        run_delay_ns: impl FnOnce() -> Option<u64>,
    ) -> Vec<ThreadState> {
        let mut waits = std::mem::take(&mut self.waits);
        let Some(last) = self.last.replace(reading).filter(|last| last.time_ns < reading.time_ns) else {
            return Vec::new();
        };
        waits.retain(|wait| wait.end_ns <= reading.time_ns);
        self.divide(last, reading, &waits, run_delay_ns).lay_out(last.time_ns..reading.time_ns, &waits)
    }

    fn divide(
        &mut self,
        last: Reading,
        reading: Reading,
        waits: &[LongWait],
        run_delay_ns: impl FnOnce() -> Option<u64>,
    ) -> Division {
        let mut gaps_ns = reading.time_ns - last.time_ns;
        let mut without_waker_ns = 0;
        for wait in waits {
            gaps_ns -= wait.end_ns - wait.start_ns;
            match wait.woken_ns {
                Some(woken_ns) => self.shown_delay_ns += wait.end_ns - woken_ns,
                None => without_waker_ns += wait.end_ns - wait.start_ns,
            }
        }
        let cpu_ns = reading.cpu_ns.saturating_sub(last.cpu_ns);
        let running_ns = cpu_ns.min(gaps_ns);
        let off_cpu_ns = gaps_ns - running_ns;

        let mut delay_ns = None;
        if off_cpu_ns + without_waker_ns >= WORTH_ASKING_NS
            && let Some(total_ns) = run_delay_ns()
        {
            delay_ns = Some(total_ns.saturating_sub(self.shown_delay_ns));
            self.shown_delay_ns = total_ns;
        }
        // If the long waits account for every sleep, the thread was preempted for the rest of its absence.
        let knows_every_sleep = match (last.switches, reading.switches) {
            (Some([before, _]), Some([after, _])) => after.saturating_sub(before) <= waits.len() as u64,
            _ => false,
        };
        let runnable_ns = if knows_every_sleep { off_cpu_ns } else { delay_ns.unwrap_or(0).min(off_cpu_ns) };
        if delay_ns.is_none() {
            self.shown_delay_ns += runnable_ns;
        }
        Division {
            gaps: Shares::new(running_ns, runnable_ns, gaps_ns),
            spare_cpu_ns: cpu_ns - running_ns,
            spare_delay_ns: delay_ns.unwrap_or(0).saturating_sub(runnable_ns),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use framelight_capture::{Flow, ThreadId};
    const MS: u64 = 1_000_000;

    /// Each state's end in milliseconds and its two shares, for 100 ms with one wait from 10 to 60.
    fn states(
        kind: WaitKind,
        woken_ms: Option<u64>,
        cpu_ms: u64,
        sleeps: u64,
        delay_ms: u64,
    ) -> Vec<(u64, u8, u8)> {
        let mut states = States::default();
        states.add_reading(Reading { time_ns: 0, cpu_ns: 0, switches: Some([0, 0]) }, || None);
        let waker = woken_ms.map(|ms| Flow { from: ThreadId { pid: 1, tid: 2 }, time_ns: ms * MS });
        states.add_wait(&Wait {
            start_ns: 10 * MS,
            end_ns: 60 * MS,
            kind,
            object: None,
            timed_out: false,
            in_call: false,
            role: framelight_capture::WaitRole::Task,
            waker,
        });
        let reading = Reading { time_ns: 100 * MS, cpu_ns: cpu_ms * MS, switches: Some([sleeps, 0]) };
        let states = states.add_reading(reading, || Some(delay_ms * MS));
        states
            .iter()
            .map(|state| (state.end_ns / MS, state.running_percent, state.runnable_percent))
            .collect()
    }

    #[test]
    fn a_woken_thread_is_runnable_until_its_wait_ends() {
        assert_eq!(
            states(WaitKind::Futex, Some(50), 50, 1, 10),
            [(10, 100, 0), (50, 0, 0), (60, 0, 100), (100, 100, 0)]
        );
    }

    #[test]
    fn missing_cpu_time_is_preemption_unless_the_thread_slept_more_often_than_is_known() {
        assert_eq!(states(WaitKind::Futex, Some(60), 25, 1, 25), [(10, 50, 50), (60, 0, 0), (100, 50, 50)]);
        assert_eq!(states(WaitKind::Futex, Some(60), 25, 90, 5), [(10, 50, 10), (60, 0, 0), (100, 50, 10)]);
    }

    #[test]
    fn a_sleep_that_ran_over_for_want_of_a_processor_ends_runnable() {
        assert_eq!(
            states(WaitKind::Sleep, None, 50, 1, 45),
            [(10, 100, 0), (15, 0, 0), (60, 0, 100), (100, 100, 0)]
        );
    }

    #[test]
    fn a_read_that_only_copied_was_running() {
        assert_eq!(states(WaitKind::Read, None, 100, 0, 0), [(10, 100, 0), (60, 100, 0), (100, 100, 0)]);
    }
}
