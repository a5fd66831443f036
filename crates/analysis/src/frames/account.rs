//! Splits one thread's time by cause.
//!
//! The capture tells how long each call took, but not whether the thread was running, asleep or waiting for a
//! processor during it. Reading the thread's CPU clock round every call would tell, but costs far more than
//! most calls. So the probe reads the clock after each present, and after any call, or gap between calls,
//! that took more than about 2 ms:
//!
//! ```text
//! reading                                             reading
//!    | own code | draw | draw | own code |  glFinish ... |
//!    <--------------------- interval -------------------->
//! ```
//!
//! For the *interval* between two readings we know the wall time of each *part* (each kind of call, the
//! program's own code, and the probe), and how long the thread was off the processor in all. An interval
//! holds at most one long call or gap, and a long absence can only have been in that. So the time off the
//! processor is charged to the longest part first, then to the next, and so on.
//!
//! The scheduler's statistics say how much of that time was preemption, and the rest is sleep. Finally
//! [`causes`] names each piece: a sleep in the program's own code is `app-blocked`, for example, and a sleep
//! in `glFinish` is `gpu`.

use super::Span;
use crate::cause::{Cause, Times};
use crate::threads::{CallTime, LongCall};
use framelight_api::Work;
use framelight_capture::{CallId, Usage};

/// A call or a gap is kept as evidence if it is at least this long.
const SHORTEST_SPAN_NS: u64 = 500_000;
const MOST_SPANS: usize = 24;
/// What an involuntary switch is taken to cost when the scheduler could not be asked.
const TIME_SLICE_NS: u64 = 3_000_000;
/// Less time off the processor than this is not worth guessing about.
const SHORT_OFF_CPU_NS: u64 = 2_000_000;
/// A GPU's driver has no more work than this in a present. If it runs for longer, it is spinning as it waits.
const MOST_WORK_IN_PRESENT_NS: u64 = 1_000_000;

#[derive(Clone, Copy)]
enum Part {
    Call(Work),
    OwnCode,
    Probe,
}

/// The parts of an interval. Those of calls are in the order of `Work`.
const PARTS: [Part; 11] = [
    Part::Call(Work::Compile),
    Part::Call(Work::Upload),
    Part::Call(Work::Readback),
    Part::Call(Work::Sync),
    Part::Call(Work::Present),
    Part::Call(Work::Render),
    Part::Call(Work::Other),
    Part::Call(Work::Fallback),
    Part::Call(Work::Limit),
    Part::OwnCode,
    Part::Probe,
];
const OWN_CODE: usize = 9;
const PROBE: usize = 10;

/// The cause of a part's time on the processor, and of its time asleep.
fn causes(part: Part) -> (Cause, Cause) {
    match part {
        Part::OwnCode => (Cause::AppCpu, Cause::AppBlocked),
        Part::Probe => (Cause::Profiler, Cause::Profiler),
        Part::Call(Work::Compile) => (Cause::ShaderCompile, Cause::ShaderCompile),
        Part::Call(Work::Upload) => (Cause::Upload, Cause::Upload),
        Part::Call(Work::Readback) => (Cause::Readback, Cause::Readback),
        // A driver may spin, or render on this very thread.
        Part::Call(Work::Sync) => (Cause::Gpu, Cause::Gpu),
        Part::Call(Work::Present) => (Cause::DriverCpu, Cause::PresentWait),
        Part::Call(Work::Render) => (Cause::DriverCpu, Cause::Gpu),
        Part::Call(Work::Fallback) => (Cause::SoftwareFallback, Cause::SoftwareFallback),
        // The program asked for this wait, as it would for a sleep of its own.
        Part::Call(Work::Limit) => (Cause::AppBlocked, Cause::AppBlocked),
        Part::Call(Work::Other) => (Cause::DriverCpu, Cause::Unknown),
    }
}

impl Cause {
    /// What a long call of this function is usually blamed on.
    pub fn usual_for(function: &str) -> Option<Self> {
        match Work::of(function) {
            Work::Other => None,
            Work::Render => Some(Self::DriverCpu),
            work => Some(causes(Part::Call(work)).1),
        }
    }

    /// Whether calls of this kind can have this cause.
    pub fn can_come_from(self, work: Work) -> bool {
        let (running, asleep) = causes(Part::Call(work));
        self == running || self == asleep
    }
}

/// A thread's time by cause, with its longest calls and gaps.
#[derive(Clone, Default)]
pub struct Tally {
    pub time: Times,
    pub spans: Vec<Span>,
    /// The waits in draws, swaps and other calls that do not ask to wait.
    pub held_back_ns: u64,
    /// The waits for a processor in presents and in calls that wait.
    pub yielding_ns: u64,
}

impl Tally {
    pub fn add(&mut self, other: &Self) {
        self.time += other.time;
        self.held_back_ns = self.held_back_ns.saturating_add(other.held_back_ns);
        self.yielding_ns = self.yielding_ns.saturating_add(other.yielding_ns);
        for &span in &other.spans {
            self.add_span(span);
        }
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

/// An interval's longest call.
#[derive(Clone, Copy, Default)]
struct Longest {
    id: CallId,
    start_ns: u64,
    duration_ns: u64,
    part: usize,
}

#[derive(Default)]
pub struct Account {
    /// When the last reading was taken.
    since_ns: Option<u64>,
    /// The wall time since then, by part.
    wall_ns: [u64; PARTS.len()],
    longest: Longest,
    /// The id and the end of the thread's last call.
    last: Option<(CallId, u64)>,
    /// The part and the duration of that call, unless a reading has come since.
    last_part: (usize, u64),
    /// The CPU time that was assumed at cuts since then, which the next reading will include.
    assumed_ns: u64,
    /// The time up to the last reading, until a frame takes it.
    pub tally: Tally,
}

impl Account {
    pub fn has_begun(&self) -> bool {
        self.since_ns.is_some() || self.last.is_some()
    }

    #[inline(always)]
    pub fn add_call(&mut self, id: CallId, work: Work, start_ns: u64, duration_ns: u64) {
        let part = work as usize;
        self.wall_ns[part] = self.wall_ns[part].wrapping_add(duration_ns);
        if duration_ns > self.longest.duration_ns {
            self.longest = Longest { id, start_ns, duration_ns, part };
        }
        self.last = Some((id, start_ns + duration_ns));
        self.last_part = (part, duration_ns);
    }

    /// Moves the last call's time to another kind of work, which was known only after it returned.
    pub fn reclassify_last_call(&mut self, work: Work) {
        let (part, duration_ns) = std::mem::take(&mut self.last_part);
        self.wall_ns[part] = self.wall_ns[part].wrapping_sub(duration_ns);
        self.wall_ns[work as usize] = self.wall_ns[work as usize].wrapping_add(duration_ns);
        if self.last.is_some_and(|(id, _)| id == self.longest.id) {
            self.longest.part = work as usize;
        }
    }

    /// The calls since the last reading. Until the next, they are taken to have run without a pause.
    pub fn unread_calls(&self) -> CallTime {
        if self.longest.duration_ns == 0 {
            return CallTime::default();
        }
        let parts = std::array::from_fn(|part| Times::of(causes(PARTS[part]).0, self.wall_ns[part]));
        self.calls_of(&parts, u64::MAX)
    }

    /// Separates the interval's long call, if it has one, from its short calls. `parts` is each part's time
    /// in the interval, which ends at `end_ns`.
    fn calls_of(&self, parts: &[Times; PARTS.len()], end_ns: u64) -> CallTime {
        let Longest { id, start_ns, duration_ns, part } = self.longest;
        let since_ns = self.since_ns.unwrap_or(start_ns);
        let mut time = Times::default();
        for (part, &part_time) in parts.iter().enumerate() {
            if part != OWN_CODE {
                time += part_time;
            }
        }
        // The probe works before each call and after it, and so may have gone on past the last.
        let mut till_ns =
            self.last.map_or(0, |(_, end_ns)| end_ns).max(since_ns).saturating_add(parts[PROBE].total());
        let mut long = None;
        if let Part::Call(work) = PARTS[part]
            && duration_ns >= SHORTEST_SPAN_NS
        {
            let own = parts[part].scaled(duration_ns.min(parts[part].total()), parts[part].total());
            time = time.map(|cause, ns| ns.saturating_sub(own[cause]));
            long = Some(LongCall { id, work, span_ns: start_ns..start_ns + duration_ns, time: own });
            if self.last.is_some_and(|(last, _)| last == id) {
                till_ns = start_ns;
            }
        }
        CallTime { span_ns: since_ns..till_ns.min(end_ns).max(since_ns), time, long }
    }

    /// Ends an interval at a reading, and returns the time that it spent in calls.
    pub fn add_usage(&mut self, usage: &Usage, is_on_gpu: bool) -> CallTime {
        let cpu_ns = usage.cpu_ns.saturating_sub(std::mem::take(&mut self.assumed_ns));
        self.end_interval(&Usage { cpu_ns, ..*usage }, is_on_gpu)
    }

    /// Ends an interval after the last call with no reading, taking the thread to have run throughout. `None`
    /// if the interval is long, since the probe then takes a reading anyway.
    pub fn cut_after_last_call(&mut self) -> Option<CallTime> {
        let (_, time_ns) = self.last?;
        let cpu_ns = time_ns.checked_sub(self.since_ns?).filter(|&ns| ns < 2 * SHORT_OFF_CPU_NS)?;
        self.assumed_ns += cpu_ns;
        Some(self.end_interval(&Usage { time_ns, cpu_ns, ..Usage::default() }, false))
    }

    fn end_interval(&mut self, usage: &Usage, is_on_gpu: bool) -> CallTime {
        let mut calls = CallTime::default();
        if let Some(since_ns) = self.since_ns {
            let mut parts = split(self.wall_ns, usage.time_ns.saturating_sub(since_ns), usage);
            if is_on_gpu {
                let present = &mut parts[Work::Present as usize];
                let spinning_ns = present[Cause::DriverCpu].saturating_sub(MOST_WORK_IN_PRESENT_NS);
                present[Cause::DriverCpu] -= spinning_ns;
                present[Cause::PresentWait] += spinning_ns;
                let yielding_ns = present[Cause::Preempted] + parts[Work::Sync as usize][Cause::Preempted];
                self.tally.yielding_ns = self.tally.yielding_ns.saturating_add(yielding_ns);
            }
            for work in [Work::Present, Work::Render, Work::Other] {
                let (_, asleep) = causes(Part::Call(work));
                let asleep_ns = parts[work as usize][asleep];
                self.tally.held_back_ns = self.tally.held_back_ns.saturating_add(asleep_ns);
            }
            for time in parts {
                self.tally.time += time;
            }
            self.add_spans(&parts, since_ns, usage.time_ns);
            calls = self.calls_of(&parts, usage.time_ns);
        }
        self.since_ns = Some(usage.time_ns);
        self.wall_ns = Default::default();
        self.longest = Longest::default();
        self.last_part = (0, 0);
        calls
    }

    /// Keeps the interval's longest call and its last gap, if they are long.
    fn add_spans(&mut self, parts: &[Times; PARTS.len()], since_ns: u64, end_ns: u64) {
        if let Some((call, call_end_ns)) = self.last {
            let duration_ns = end_ns.saturating_sub(call_end_ns.max(since_ns));
            if duration_ns >= SHORTEST_SPAN_NS {
                let mut time = parts[OWN_CODE];
                time += parts[PROBE];
                self.tally.add_span(Span { call, is_gap: true, duration_ns, cause: time.largest_cause() });
            }
        }
        let Longest { id: call, duration_ns, part, .. } = self.longest;
        if duration_ns >= SHORTEST_SPAN_NS {
            let cause = parts[part].largest_cause();
            self.tally.add_span(Span { call, is_gap: false, duration_ns, cause });
        }
    }
}

/// How much of a thread's time off the processor it was ready to run. The rest it slept.
fn preempted_ns(usage: &Usage, off_cpu_ns: u64) -> u64 {
    if usage.sleeps == 0 {
        return off_cpu_ns;
    }
    let runnable_ns = match usage.runnable_ns {
        Some(runnable_ns) => runnable_ns,
        None if off_cpu_ns < SHORT_OFF_CPU_NS => 0,
        None => usage.preemptions.saturating_mul(TIME_SLICE_NS),
    };
    runnable_ns.min(off_cpu_ns)
}

/// Each part's time by cause, in an interval of length `wall_ns`.
///
/// `running` comes in as the wall time of each kind of call. Sleep and preemption are then taken out of it.
fn split(mut running: [u64; PARTS.len()], wall_ns: u64, usage: &Usage) -> [Times; PARTS.len()] {
    running[OWN_CODE] = running.iter().fold(wall_ns, |left, &ns| left.saturating_sub(ns));
    let stalled_ns = usage.stalled_ns.min(running[OWN_CODE]);
    running[OWN_CODE] -= stalled_ns;
    // The probe's work may include its wait for the recorder.
    running[PROBE] = usage.probe_ns.saturating_sub(stalled_ns).min(running[OWN_CODE]);
    running[OWN_CODE] -= running[PROBE];

    let off_cpu_ns = wall_ns.saturating_sub(usage.cpu_ns + stalled_ns);
    let preempted_ns = preempted_ns(usage, off_cpu_ns);

    let mut order: [usize; PARTS.len()] = std::array::from_fn(|part| part);
    order.sort_unstable_by_key(|&part| std::cmp::Reverse(running[part]));
    let waits = [Work::Present as usize, Work::Sync as usize];
    // With no long span to blame, a sleep most likely lay in a call that is meant to wait.
    let likely = if running[order[0]] < SHORT_OFF_CPU_NS { &waits[..] } else { &[] };
    let asleep = share_out(off_cpu_ns - preempted_ns, likely.iter().chain(&order), &mut running);
    let preempted = share_out(preempted_ns, &order, &mut running);
    running[PROBE] += stalled_ns;

    std::array::from_fn(|part| {
        let (on_cpu, off_cpu) = causes(PARTS[part]);
        let mut time = Times::of(on_cpu, running[part]);
        time[off_cpu] = time[off_cpu].saturating_add(asleep[part]);
        time[Cause::Preempted] = preempted[part];
        time
    })
}

/// Takes `ns` out of the parts in `from`, emptying each in turn, and returns what it took from each.
fn share_out<'a>(
    mut ns: u64,
    order: impl IntoIterator<Item = &'a usize>,
    from: &mut [u64; PARTS.len()],
) -> [u64; PARTS.len()] {
    let mut taken = [0; PARTS.len()];
    for &part in order {
        let share = ns.min(from[part]);
        from[part] -= share;
        taken[part] += share;
        ns -= share;
    }
    taken
}

#[cfg(test)]
mod tests {
    use super::*;
    const MS: u64 = 1_000_000;

    #[test]
    fn parts_are_in_the_order_of_their_kinds() {
        let place = |part| match part {
            Part::Call(work) => work as usize,
            Part::OwnCode => OWN_CODE,
            Part::Probe => PROBE,
        };
        assert!(PARTS.into_iter().map(place).eq(0..PARTS.len()));
    }

    fn split(call: Option<(Work, u64)>, usage: Usage) -> Vec<(&'static str, u64)> {
        let mut account = Account::default();
        account.add_usage(&Usage::default(), false);
        if let Some((work, ms)) = call {
            account.add_call(CallId(0), work, 0, ms * MS);
        }
        account.add_usage(&Usage { time_ns: 50 * MS, ..usage }, false);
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
        assert_eq!(
            split(None, Usage { cpu_ns: 18 * MS, probe_ns: 17 * MS, ..idle }),
            [("app-blocked", 32), ("profiler", 17), ("app-cpu", 1)]
        );
        assert_eq!(split(Some((Work::Present, 49)), idle), [("present-wait", 49), ("app-cpu", 1)]);
    }
}
