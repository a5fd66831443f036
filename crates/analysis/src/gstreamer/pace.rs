//! What an element usually takes for a buffer, and the turns in which it took far longer.

use framelight_capture::ThreadId;
use std::ops::Range;

/// A turn holds a pipeline up only if it is at least this much longer than usual.
pub const LEAST_EXCESS_NS: u64 = 15_000_000;
const REMEMBERED: usize = 5;
const FEWEST_FOR_MEDIAN: usize = 3;

/// The latest few values of something.
#[derive(Default)]
struct Recent {
    values: [u64; REMEMBERED],
    count: usize,
}

impl Recent {
    #[inline]
    fn add(&mut self, value: u64) {
        self.values[self.count % REMEMBERED] = value;
        self.count += 1;
    }

    fn latest(&self) -> u64 {
        self.values[(self.count + REMEMBERED - 1) % REMEMBERED]
    }

    fn median(&self) -> Option<u64> {
        let mut values = self.values;
        let values = &mut values[..self.count.min(REMEMBERED)];
        values.sort_unstable();
        (values.len() >= FEWEST_FOR_MEDIAN).then(|| values[(values.len() - 1) / 2])
    }
}

/// One element's latest buffers. Those with the same timestamp, such as a frame's packets, count as one.
#[derive(Default)]
pub struct Pace {
    /// Its time for each, and the part of that which was no wait for data, for room or for the clock.
    own: Recent,
    work: Recent,
    /// The steps between their timestamps.
    spacing: Recent,
    /// The same two times for the buffer that it is on.
    own_ns: u64,
    work_ns: u64,
    running_ns: Option<i64>,
    has_begun: bool,
    /// The thread that brought that buffer.
    pub thread: Option<ThreadId>,
}

impl Pace {
    #[inline]
    pub fn begin_buffer(&mut self, running_ns: Option<i64>, thread: ThreadId) {
        self.thread = Some(thread);
        let earlier_ns = std::mem::replace(&mut self.running_ns, running_ns);
        match earlier_ns.zip(running_ns).map(|(earlier_ns, ns)| ns.abs_diff(earlier_ns)) {
            Some(0) => return,
            Some(step_ns) => self.spacing.add(step_ns),
            None => {}
        }
        if self.has_begun {
            self.own.add(self.own_ns);
            self.work.add(self.work_ns.min(self.own_ns));
        }
        self.has_begun = true;
        self.own_ns = 0;
        self.work_ns = 0;
    }

    #[inline]
    pub fn add_turn(&mut self, own_ns: u64, work_ns: u64) {
        self.own_ns = self.own_ns.saturating_add(own_ns);
        self.work_ns = self.work_ns.saturating_add(work_ns);
    }

    /// A sink does not wait for the clock with a buffer that is late, so all its time for that one was work.
    /// `turn_ns` is the length so far of the turn that it is taking.
    pub fn note_late(&mut self, turn_ns: u64) {
        self.work_ns = self.own_ns.saturating_add(turn_ns);
    }

    pub fn usual_ns(&self) -> Option<u64> {
        self.own.median()
    }

    pub fn usual_work_ns(&self) -> Option<u64> {
        self.work.median()
    }

    pub fn usual_spacing_ns(&self) -> Option<u64> {
        self.spacing.median().or(Some(self.spacing.latest())).filter(|&ns| ns > 0)
    }

    /// Whether it waits for a fair part of the time between buffers. A queue does so only when it is full.
    pub fn usually_waits(&self) -> bool {
        let wait_ns = self.usual_ns().unwrap_or(0).saturating_sub(self.usual_work_ns().unwrap_or(0));
        self.usual_spacing_ns().is_some_and(|spacing_ns| wait_ns > spacing_ns / 10)
    }

    /// How long a sink may wait for the clock with its present buffer.
    pub fn latest_spacing_ns(&self) -> u64 {
        self.spacing.latest()
    }
}

/// A turn that was far longer than its element's usual time for a buffer.
#[derive(Clone)]
pub struct HoldUp {
    pub node: usize,
    pub thread: ThreadId,
    pub span_ns: Range<u64>,
    pub usual_ns: u64,
    /// The element slept, and is of a kind that sleeps whenever another is held up.
    pub may_be_victim: bool,
    pub is_asleep: bool,
}

impl HoldUp {
    pub fn excess_ns(&self) -> u64 {
        (self.span_ns.end - self.span_ns.start).saturating_sub(self.usual_ns)
    }

    pub fn stands_out(&self) -> bool {
        self.excess_ns() >= LEAST_EXCESS_NS.max(self.usual_ns / 2)
    }
}
