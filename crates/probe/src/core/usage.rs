//! Reads how much of the time a thread was running. This takes system calls, so it is done only at
//! a present and at the edge of a call that comes some milliseconds after the last reading.

use super::sys::KeepErrno;
use framelight_wire::clock::{TickSource, Ticks, monotonic_ns, thread_cpu_ns};
use framelight_wire::record::Usage;

/// With less time than this off the processor, the context switches are not worth asking for.
const NOTICEABLE_ABSENCE_NS: u64 = 50_000;
const NAME_INTERVAL_NS: u64 = 1_000_000_000;

/// About 2 ms: any span that is longer gets a reading at its end.
pub fn interval_ticks(source: TickSource) -> Ticks {
    match source {
        TickSource::CycleCounter => Ticks(5_000_000),
        TickSource::Monotonic => Ticks(2_000_000),
    }
}

/// The time that a thread has spent in the probe's own work.
#[derive(Default)]
pub struct OwnWork {
    ticks: Ticks,
    /// When the work in progress began.
    since_ticks: Option<Ticks>,
}

impl OwnWork {
    /// Returns whether some was in progress already.
    #[inline(always)]
    pub fn begin(&mut self, now_ticks: impl FnOnce() -> Ticks) -> bool {
        let was_working = self.since_ticks.is_some();
        if !was_working {
            self.since_ticks = Some(now_ticks());
        }
        was_working
    }

    #[inline(always)]
    pub fn end(&mut self, now_ticks: Ticks) {
        self.ticks = self.total_at(now_ticks);
        self.since_ticks = None;
    }

    #[inline(always)]
    pub fn total_at(&self, now_ticks: Ticks) -> Ticks {
        self.ticks + self.since_ticks.map_or(Ticks(0), |since_ticks| now_ticks.saturating_sub(since_ticks))
    }
}

/// Reads the calling thread's CPU time and context switches.
#[derive(Clone, Copy, Default)]
pub struct UsageReader {
    pub last: Usage,
    /// Wall time minus CPU time, when the switches were last read.
    absent_ns: u64,
}

impl UsageReader {
    pub fn read(&mut self) -> Usage {
        let _errno = KeepErrno::new();
        self.last.cpu_ns = thread_cpu_ns();
        let absent_ns = monotonic_ns().wrapping_sub(self.last.cpu_ns);
        if absent_ns.abs_diff(self.absent_ns) > NOTICEABLE_ABSENCE_NS {
            self.absent_ns = absent_ns;
            // SAFETY: zeros are a valid `rusage`, which the kernel then fills.
            let usage = unsafe {
                let mut usage: libc::rusage = core::mem::zeroed();
                libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
                usage
            };
            self.last.sleeps = usage.ru_nvcsw as u64;
            self.last.preemptions = usage.ru_nivcsw as u64;
        }
        self.last
    }
}

/// Looks at the calling thread's name, at most once a second.
#[derive(Default)]
pub struct NameWatcher {
    name: [u8; 16],
    next_look_ns: u64,
}

impl NameWatcher {
    pub fn look_soon(&mut self) {
        self.next_look_ns = 0;
    }

    /// The thread's name, if it is time to look and it has changed.
    pub fn new_name(&mut self) -> Option<&[u8]> {
        let time_ns = monotonic_ns();
        if time_ns < self.next_look_ns {
            return None;
        }
        self.next_look_ns = time_ns + NAME_INTERVAL_NS;
        let _errno = KeepErrno::new();
        let mut name = [0; 16];
        // SAFETY: the kernel writes at most 16 bytes.
        unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
        if name == self.name {
            return None;
        }
        self.name = name;
        self.name.split(|&byte| byte == 0).next()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn own_work_that_is_nested_or_unfinished_counts_once() {
        let mut work = OwnWork::default();
        assert!(!work.begin(|| Ticks(10)));
        assert!(work.begin(|| Ticks(12)));
        assert_eq!(work.total_at(Ticks(15)), Ticks(5));
        work.end(Ticks(20));
        assert_eq!(work.total_at(Ticks(100)), Ticks(10));
    }
}
