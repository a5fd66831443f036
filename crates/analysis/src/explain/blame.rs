//! Finds the source of a frame's largest cause: the thread, the place in its code, and the file or lock.

use super::clues::Clues;
use super::place::Place;
use crate::cause::Cause;
use crate::frames::Frame;
use crate::threads::{Doing, Path, Segment};
use framelight_capture::{Facts, Sample, Symbol, ThreadId, Wait, WaitKind};
use std::ops::Range;

/// The probe records a call's stack at most this long after the call has returned.
const CALL_SITE_DELAY_NS: u64 = 1_000_000;
/// Of short calls, the probe records one stack in about this much time.
const CALL_SITE_INTERVAL_NS: u64 = 2_000_000;

/// A thread on the way to the source, which waited for the next.
pub struct Waiter {
    pub thread: ThreadId,
    /// How much of the frame it spent waiting for the next thread.
    pub ns: u64,
    /// The longest of those waits.
    pub wait: Wait,
    pub place: Place,
    /// The variable that it waited on.
    pub variable: Option<String>,
}

/// The *source* of a frame's cause: the thread that spent most time on it, and how the frame came to wait for
/// that thread.
pub struct Blame {
    pub cause: Cause,
    /// The chain of threads from the presenter to the source. It is empty if the presenter is the source.
    pub waiters: Vec<Waiter>,
    pub thread: ThreadId,
    /// The source's time in the cause.
    pub ns: u64,
    /// The stretches of the critical path in which it spent that time.
    pub spans_ns: Vec<Range<u64>>,
    pub place: Place,
    /// The wait in which it spent most of that time, and the variable that it waited on.
    pub wait: Option<(Wait, Option<String>)>,
    /// The program's own range that was open on the source.
    pub range: Option<String>,
}

impl Frame {
    /// The time in which the frame's clues lie. A wait's stack is filed under the wait's start, which may be
    /// before the frame's.
    pub fn span_of_clues(&self) -> Range<u64> {
        span_of_clues(self.active_span_ns(), self.path.as_deref())
    }
}

pub fn span_of_clues(mut span_ns: Range<u64>, path: Option<&Path>) -> Range<u64> {
    if let Some(path) = path {
        let followed = path.links.iter().filter_map(|link| Some(&link.waiter.as_ref()?.1));
        for wait in followed.chain(path.segments.iter().filter_map(Segment::wait)) {
            span_ns.start = span_ns.start.min(wait.start_ns);
        }
    }
    span_ns.start..span_ns.end + CALL_SITE_DELAY_NS
}

fn place_of_wait(facts: &Facts, clues: &Clues, thread: ThreadId, wait: &Wait) -> (Place, Option<String>) {
    match clues.stack_of_wait(thread, wait) {
        Some(stack) => (Place::of(facts, &[(1, &stack.symbols)]), stack.variable.clone()),
        None => (Place::default(), None),
    }
}

/// The part of a stack that lies outside the recorded call that it is in, if it is in one.
fn outside_call<'a>(facts: &Facts, stack: &'a [u32]) -> Option<&'a [u32]> {
    let is_in_probe = |id| facts.symbols.get(id).is_some_and(|symbol| symbol.library == Symbol::PROBE);
    Some(&stack[stack.iter().rposition(is_in_probe)? + 1..])
}

impl Blame {
    pub fn of(frame: &Frame, facts: &Facts, clues: &Clues) -> Self {
        let cause = frame.cause();
        let presenter = ThreadId { pid: frame.pid, tid: frame.tid };
        let blame = Self::unplaced(cause, presenter, frame.time[cause], frame.active_span_ns());
        blame.placed(frame.path.as_deref(), facts, clues)
    }

    /// Blames a thread for `ns` of a span, in no known place.
    pub fn unplaced(cause: Cause, thread: ThreadId, ns: u64, span_ns: Range<u64>) -> Self {
        let place = Place::default();
        Self {
            cause,
            waiters: Vec::new(),
            thread,
            ns,
            spans_ns: vec![span_ns],
            place,
            wait: None,
            range: None,
        }
    }

    /// Moves the blame along the span's critical path, and finds its place in the code.
    pub fn placed(self, path: Option<&Path>, facts: &Facts, clues: &Clues) -> Self {
        let cause = self.cause;
        let mut blame = self;
        let mut segments = Vec::new();
        if let Some(path) = path
            && let Some(culprit) = path.culprit(cause)
        {
            for &link in &culprit.chain {
                let Some((waiter, wait)) = &path.links[link].waiter else { continue };
                let thread = path.links[*waiter].thread;
                let (place, variable) = place_of_wait(facts, clues, thread, wait);
                blame.waiters.push(Waiter {
                    thread,
                    ns: path.time_behind(link),
                    wait: wait.clone(),
                    place,
                    variable,
                });
            }
            blame.thread = culprit.thread;
            if path.leaves_presenter() {
                blame.ns = culprit.ns;
            }
            segments = culprit.segments;
            blame.spans_ns = segments.iter().map(|segment| segment.span_ns.clone()).collect();
        }
        blame.find_place(facts, clues, &segments);
        blame.range = clues.enclosing_range(blame.thread, &blame.spans_ns).map(Into::into);
        blame
    }

    /// From the start of the first blamed stretch to the end of the last.
    pub fn bounds_ns(&self) -> Range<u64> {
        let start_ns = self.spans_ns.iter().map(|span| span.start).min().unwrap_or(0);
        start_ns..self.spans_ns.iter().map(|span| span.end).max().unwrap_or(0)
    }

    /// Its thread's samples from the time for which it is blamed.
    pub fn samples<'a>(&self, clues: &'a Clues) -> Vec<&'a Sample> {
        let mut samples = clues.samples(self.thread, &self.bounds_ns());
        samples.retain(|sample| self.spans_ns.iter().any(|span| span.contains(&sample.time_ns)));
        samples
    }

    fn find_place(&mut self, facts: &Facts, clues: &Clues, segments: &[&Segment]) {
        if matches!(self.cause, Cause::AppCpu | Cause::AppBlocked | Cause::Unknown)
            && self.find_wait(facts, clues, segments)
        {
            return;
        }
        let mut stacks = Vec::new();
        let is_in_calls = !matches!(self.cause, Cause::AppCpu | Cause::AppBlocked | Cause::Preempted);
        if is_in_calls {
            stacks = self.call_sites(clues, segments);
        }
        if stacks.is_empty() && self.cause != Cause::AppBlocked {
            for sample in self.samples(clues) {
                match outside_call(facts, &sample.stack) {
                    Some(caller) if self.cause != Cause::AppCpu => stacks.push((sample.weight_ns, caller)),
                    None if !is_in_calls => stacks.push((sample.weight_ns, &sample.stack)),
                    _ => {}
                }
            }
        }
        self.place = Place::of(facts, &stacks);
    }

    /// If most of the time lay in waits, blames the largest of them and returns true. Waits at one place for
    /// one object count together.
    fn find_wait(&mut self, facts: &Facts, clues: &Clues, segments: &[&Segment]) -> bool {
        let waits =
            || segments.iter().filter_map(|segment| Some((segment.wait()?, segment.time[self.cause])));
        let stack_of = |wait| clues.stack_of_wait(self.thread, wait).map(|stack| &stack.symbols[..]);
        let mut groups = std::collections::HashMap::<_, (u64, &Wait)>::new();
        for (wait, ns) in waits() {
            let (total_ns, longest) =
                groups.entry((wait.kind, &wait.object, stack_of(wait))).or_insert((0, wait));
            *total_ns += ns;
            *longest = std::cmp::max_by_key(*longest, wait, |wait| wait.duration_ns());
        }
        if waits().map(|(_, ns)| ns).sum::<u64>() <= self.ns / 2 {
            return false;
        }
        let Some((_, wait)) = groups.into_values().max_by_key(|&(ns, wait)| (ns, wait.start_ns)) else {
            return false;
        };
        let (place, variable) = place_of_wait(facts, clues, self.thread, wait);
        self.place = place;
        self.wait = Some((wait.clone(), variable));
        true
    }

    /// The places of the guilty calls, each with the time that it stands for.
    fn call_sites<'a>(&self, clues: &'a Clues, segments: &[&Segment]) -> Vec<(u64, &'a [u32])> {
        let bounds_ns = self.bounds_ns();
        let mut sites = clues.call_sites(self.thread, &(bounds_ns.start..bounds_ns.end + CALL_SITE_DELAY_NS));
        sites.sort_by_key(|site| site.time_ns);
        let mut stacks = Vec::new();
        for segment in segments {
            let Range { start, end } = segment.span_ns;
            let ns = segment.time[self.cause];
            let (recorded_ns, weight_ns) = match segment.doing {
                Doing::Call(_) => (end..end + CALL_SITE_DELAY_NS, ns),
                _ => (
                    start..end,
                    (u128::from(CALL_SITE_INTERVAL_NS) * u128::from(ns) / u128::from(end - start)) as u64,
                ),
            };
            let later = &sites[sites.partition_point(|site| site.time_ns < recorded_ns.start)..];
            for site in later.iter().take_while(|site| site.time_ns < recorded_ns.end) {
                stacks.push((weight_ns.min(ns), &site.symbols[..]));
            }
        }
        // A few brief calls do not tell where the long ones were made.
        if stacks.iter().map(|(ns, _)| ns).sum::<u64>() < self.ns / 4 {
            stacks.clear();
        }
        stacks
    }

    /// The first of these that is known: what the source waited for, its range, the lock that it held, and
    /// the pipe or socket that led to it.
    pub fn detail(&self) -> Option<String> {
        if let Some((wait, variable)) = &self.wait
            && let Some(name) = variable.as_ref().or(wait.object.as_ref())
        {
            return Some(name.clone());
        }
        if self.range.is_some() {
            return self.range.clone();
        }
        if let Some(waiter) = self.waiters.last()
            && waiter.wait.kind.is_lock()
            && let Some(lock) = waiter.variable.as_ref().or(waiter.wait.object.as_ref())
        {
            return Some(lock.clone());
        }
        if self.cause != Cause::AppBlocked {
            return None;
        }
        let mut waits = self.waiters.iter().map(|waiter| &waiter.wait);
        waits
            .find(|wait| matches!(wait.kind, WaitKind::Read | WaitKind::Write | WaitKind::Poll))?
            .object
            .clone()
    }
}
