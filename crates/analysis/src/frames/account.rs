//! Splits one thread's time by cause.
//!
//! Between two readings of a thread's CPU time it is known how long each kind of call took, and how
//! long the thread was not running. The probe takes a reading at the end of any span of more than
//! about 2 ms, so such an interval holds at most one long span, and the absence belongs to it.

use super::{Cause, Span, Times};
use framelight_api::Work;
use framelight_capture::Usage;

const SHORTEST_SPAN_NS: u64 = 500_000;
const MOST_SPANS: usize = 24;
/// What an involuntary switch is taken to cost when the scheduler could not be asked.
const TIME_SLICE_NS: u64 = 3_000_000;
/// An absence this short is not worth guessing about.
const SHORT_ABSENCE_NS: u64 = 2_000_000;

/// The parts of an interval: each kind of call, then the program's own code.
const PARTS: [Option<Work>; 9] = [
    Some(Work::Compile),
    Some(Work::Upload),
    Some(Work::Readback),
    Some(Work::Sync),
    Some(Work::Present),
    Some(Work::Render),
    Some(Work::Other),
    Some(Work::Fallback),
    None,
];
const OWN_CODE: usize = 8;

/// The cause of a part's time on the processor, and of its time asleep.
fn causes(part: Option<Work>) -> (Cause, Cause) {
    match part {
        None => (Cause::AppCpu, Cause::AppBlocked),
        Some(Work::Compile) => (Cause::ShaderCompile, Cause::ShaderCompile),
        Some(Work::Upload) => (Cause::Upload, Cause::Upload),
        Some(Work::Readback) => (Cause::Readback, Cause::Readback),
        // A driver may spin, or render on this very thread.
        Some(Work::Sync) => (Cause::Gpu, Cause::Gpu),
        Some(Work::Present) => (Cause::DriverCpu, Cause::PresentWait),
        Some(Work::Render) => (Cause::DriverCpu, Cause::Gpu),
        Some(Work::Fallback) => (Cause::SoftwareFallback, Cause::SoftwareFallback),
        Some(Work::Other) => (Cause::DriverCpu, Cause::Unknown),
    }
}

impl Cause {
    /// What a long call of this function is usually blamed on.
    pub fn usual_for(function: &str) -> Option<Self> {
        match Work::of(function) {
            Work::Other => None,
            Work::Render => Some(Self::DriverCpu),
            work => Some(causes(Some(work)).1),
        }
    }

    /// Whether calls of this kind can have this cause.
    pub fn can_come_from(self, work: Work) -> bool {
        let (running, asleep) = causes(Some(work));
        self == running || self == asleep
    }
}

#[derive(Clone, Default)]
pub struct Tally {
    pub time: Times,
    pub spans: Vec<Span>,
}

impl Tally {
    pub fn add(&mut self, other: &Self) {
        self.time += other.time;
        other.spans.iter().for_each(|&span| self.add_span(span));
    }

    fn add_span(&mut self, span: Span) {
        if self.spans.len() < MOST_SPANS {
            self.spans.push(span);
        } else if let Some(shortest) = self.spans.iter_mut().min_by_key(|kept| kept.duration_ns)
            && shortest.duration_ns < span.duration_ns
        {
            *shortest = span;
        }
    }
}

#[derive(Default)]
pub struct Account {
    since_ns: Option<u64>,
    /// By `Work`, then the program's own code.
    wall_ns: [u64; PARTS.len()],
    /// The interval's longest call: its duration, id and part.
    longest: (u64, u64, usize),
    /// The thread's last call and its end.
    last: Option<(u64, u64)>,
    /// Its part and its duration, unless a reading has come since.
    unread: (usize, u64),
    /// Everything up to the last reading that has not been taken.
    pub tally: Tally,
}

impl Account {
    pub fn has_begun(&self) -> bool {
        self.since_ns.is_some() || self.last.is_some()
    }

    #[inline(always)]
    pub fn add_call(&mut self, id: u64, work: Work, start_ns: u64, duration_ns: u64) {
        self.wall_ns[work as usize] = self.wall_ns[work as usize].wrapping_add(duration_ns);
        if duration_ns > self.longest.0 {
            self.longest = (duration_ns, id, work as usize);
        }
        (self.last, self.unread) = (Some((id, start_ns + duration_ns)), (work as usize, duration_ns));
    }

    /// The last call has turned out to do this.
    pub fn blame_last(&mut self, work: Work) {
        let (part, duration_ns) = std::mem::take(&mut self.unread);
        self.wall_ns[part] = self.wall_ns[part].wrapping_sub(duration_ns);
        self.wall_ns[work as usize] = self.wall_ns[work as usize].wrapping_add(duration_ns);
        if self.last.is_some_and(|(id, _)| id == self.longest.1) {
            self.longest.2 = work as usize;
        }
    }

    pub fn add_usage(&mut self, usage: &Usage) {
        let (mut running, longest) = (std::mem::take(&mut self.wall_ns), std::mem::take(&mut self.longest));
        self.unread = (0, 0);
        let Some(since_ns) = self.since_ns.replace(usage.time_ns) else { return };
        let wall_ns = usage.time_ns.saturating_sub(since_ns);
        running[OWN_CODE] = running.iter().fold(wall_ns, |left, &ns| left.saturating_sub(ns));

        let stalled_ns = usage.stalled_ns.min(running[OWN_CODE]);
        running[OWN_CODE] -= stalled_ns;
        let absent_ns = wall_ns.saturating_sub(usage.cpu_ns + stalled_ns);
        let preempted_ns = absent_ns.min(match usage.runnable_ns {
            _ if usage.sleeps == 0 => absent_ns,
            Some(runnable_ns) => runnable_ns,
            None if absent_ns < SHORT_ABSENCE_NS => 0,
            None => usage.preemptions.saturating_mul(TIME_SLICE_NS),
        });

        let mut order: [usize; PARTS.len()] = std::array::from_fn(|part| part);
        order.sort_unstable_by_key(|&part| std::cmp::Reverse(running[part]));
        let waits = [Work::Present as usize, Work::Sync as usize];
        // With no long span to blame, a sleep most likely lay in a call that is meant to wait.
        let likely = if running[order[0]] < SHORT_ABSENCE_NS { &waits[..] } else { &[] };
        let asleep = share_out(absent_ns - preempted_ns, likely.iter().chain(&order), &mut running);
        let preempted = share_out(preempted_ns, &order, &mut running);

        let time = &mut self.tally.time;
        let mut add = |cause: Cause, ns: u64| time[cause] = time[cause].saturating_add(ns);
        add(Cause::Profiler, stalled_ns);
        let shares = |part: usize| {
            let (on_cpu, off_cpu) = causes(PARTS[part]);
            [(on_cpu, running[part]), (off_cpu, asleep[part]), (Cause::Preempted, preempted[part])]
        };
        (0..PARTS.len()).flat_map(shares).for_each(|(cause, ns)| add(cause, ns));

        let gap =
            self.last.map(|(id, end_ns)| (usage.time_ns.saturating_sub(end_ns.max(since_ns)), id, OWN_CODE));
        for (duration_ns, call, part) in
            gap.into_iter().chain([longest]).filter(|span| span.0 >= SHORTEST_SPAN_NS)
        {
            let stall = (Cause::Profiler, if part == OWN_CODE { stalled_ns } else { 0 });
            let cause = shares(part)
                .into_iter()
                .fold(stall, |most, next| if next.1 > most.1 { next } else { most })
                .0;
            self.tally.add_span(Span { call, is_gap: part == OWN_CODE, duration_ns, cause });
        }
    }
}

/// Takes `ns` out of the parts, emptying each in turn.
fn share_out<'a>(
    mut ns: u64,
    order: impl IntoIterator<Item = &'a usize>,
    from: &mut [u64; PARTS.len()],
) -> [u64; PARTS.len()] {
    let mut taken = [0; PARTS.len()];
    for &part in order {
        let share = ns.min(from[part]);
        (from[part], taken[part], ns) = (from[part] - share, taken[part] + share, ns - share);
    }
    taken
}

#[cfg(test)]
mod tests {
    use super::*;
    const MS: u64 = 1_000_000;

    #[test]
    fn parts_are_in_the_order_of_their_kinds() {
        assert!(
            PARTS.iter().enumerate().all(|(part, work)| work.map_or(OWN_CODE, |work| work as usize) == part)
        );
    }

    fn split(call: Option<(Work, u64)>, usage: Usage) -> Vec<(&'static str, u64)> {
        let mut account = Account::default();
        account.add_usage(&Usage::default());
        call.into_iter().for_each(|(work, ms)| account.add_call(0, work, 0, ms * MS));
        account.add_usage(&Usage { time_ns: 50 * MS, ..usage });
        account.tally.time.ranked().into_iter().map(|(cause, ns)| (cause.name(), ns / MS)).collect()
    }

    #[test]
    fn an_absence_is_a_sleep_a_preemption_or_the_profilers_fault() {
        let idle = Usage { cpu_ns: MS, sleeps: 1, runnable_ns: Some(0), ..Usage::default() };
        assert_eq!(split(None, idle), [("app-blocked", 49), ("app-cpu", 1)]);
        assert_eq!(split(None, Usage { sleeps: 0, ..idle }), [("preempted", 49), ("app-cpu", 1)]);
        assert_eq!(
            split(None, Usage { runnable_ns: Some(40 * MS), ..idle }),
            [("preempted", 40), ("app-blocked", 9), ("app-cpu", 1)]
        );
        assert_eq!(split(None, Usage { stalled_ns: 49 * MS, ..idle }), [("profiler", 49), ("app-cpu", 1)]);
        assert_eq!(split(Some((Work::Present, 49)), idle), [("present-wait", 49), ("app-cpu", 1)]);
    }
}
