//! Reads how much of the time a thread was running. This takes system calls, so it is done only at
//! a present and at the edge of a call that comes some milliseconds after the last reading.

use crate::core::sys::KeepErrno;
use framelight_wire::clock::{TickSource, monotonic_ns, thread_cpu_ns};
use framelight_wire::pipeline::Reading;
use framelight_wire::record::Usage;

const LONGEST_READING_NS: u64 = 20_000;
/// With less time than this off the processor, the context switches are not worth asking for.
const NOTICEABLE_ABSENCE_NS: u64 = 50_000;
const NAME_INTERVAL_NS: u64 = 1_000_000_000;

/// About 2 ms: any span that is longer gets a reading at its end.
pub fn interval_ticks(source: TickSource) -> u64 {
    match source {
        TickSource::CycleCounter => 5_000_000,
        TickSource::Monotonic => 2_000_000,
    }
}

/// Decides when a thread inside a pipeline reads its CPU clock. That can cost more than a whole
/// push, so a span too short to have slept in is taken at its length.
#[derive(Default)]
pub struct ElementClock {
    last_note_ticks: u64,
    next_reading_ticks: u64,
    meter: Meter,
}

impl ElementClock {
    #[inline(always)]
    pub fn is_due(&mut self, ticks: u64, source: TickSource) -> bool {
        // About 10 µs.
        let is_long = ticks.wrapping_sub(self.last_note_ticks) > interval_ticks(source) / 200;
        self.last_note_ticks = ticks;
        is_long || ticks >= self.next_reading_ticks
    }

    #[inline(never)]
    pub fn read(&mut self, source: TickSource) -> Reading {
        let sleeps = self.meter.last.sleeps;
        let start_ns = monotonic_ns();
        let usage = self.meter.read(0);
        // The reading's own time must not make the next span long.
        self.last_note_ticks = source.now();
        self.next_reading_ticks = self.last_note_ticks + interval_ticks(source);
        // Any longer, and the thread was preempted meanwhile.
        let own_ns = (monotonic_ns() - start_ns).min(LONGEST_READING_NS);
        Reading { cpu_ns: usage.cpu_ns, slept: usage.sleeps != sleeps, own_ns }
    }

    pub fn has_run(&self) -> bool {
        self.last_note_ticks != 0
    }
}

/// The time that a thread has spent in the probe's own work.
#[derive(Default)]
pub struct OwnWork {
    ticks: u64,
    /// When the work in progress began.
    since_ticks: Option<u64>,
}

impl OwnWork {
    /// Returns whether some was in progress already.
    #[inline(always)]
    pub fn begin(&mut self, clock: TickSource) -> bool {
        let was_working = self.since_ticks.is_some();
        if !was_working {
            self.since_ticks = Some(clock.now());
        }
        was_working
    }

    #[inline(always)]
    pub fn end(&mut self, clock: TickSource) {
        self.ticks = self.total_at(clock.now());
        self.since_ticks = None;
    }

    #[inline(always)]
    pub fn total_at(&self, now_ticks: u64) -> u64 {
        self.ticks + self.since_ticks.map_or(0, |since_ticks| now_ticks.saturating_sub(since_ticks))
    }
}

#[derive(Default)]
pub struct Meter {
    last: Usage,
    /// Wall time minus CPU time, when the switches were last read.
    absent_ns: u64,
    name: [u8; 16],
    next_name_check_ns: u64,
}

impl Meter {
    pub fn read(&mut self, stalled_ns: u64) -> Usage {
        let _errno = KeepErrno::new();
        let cpu_ns = thread_cpu_ns();
        let absent_ns = monotonic_ns().wrapping_sub(cpu_ns);
        self.last = Usage { cpu_ns, stalled_ns, ..self.last };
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

    pub fn expect_new_name(&mut self) {
        self.next_name_check_ns = 0;
    }

    /// The thread's name, if it has changed. Unless `now` is set, this looks once a second.
    pub fn new_name(&mut self, now: bool) -> Option<&[u8]> {
        let time_ns = monotonic_ns();
        if !now && time_ns < self.next_name_check_ns {
            return None;
        }
        self.next_name_check_ns = time_ns + NAME_INTERVAL_NS;
        let _errno = KeepErrno::new();
        let mut name = [0; 16];
        // SAFETY: the kernel writes at most 16 bytes.
        unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
        if core::mem::replace(&mut self.name, name) == name {
            return None;
        }
        self.name.split(|&byte| byte == 0).next()
    }
}
