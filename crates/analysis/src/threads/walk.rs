//! Walks back from a present to the start of its frame.
//!
//! While the thread was active, the walk charges what it did. Where the thread waited and the waker is
//! known, the walk moves to the waker for the length of that wait, from the moment of the wake backwards.
//!
//! ```text
//! submit   ##.........................##|present     # active   . waiting   ^ wakes the thread above
//! game     ..###.................####^
//! loader        ################^
//! path     ss ggg llllllllllllllll gggg ss
//! ```
//!
//! A wait inside a recorded call is the driver's business: its threads stand for the GPU, so the walk ends
//! at the call. The exception is a call that has no reason to wait, or a lock that another of the program's
//! calls holds.

use super::history::{CallTime, History, LongCall, overlap_ns};
use super::path::{Doing, Link, Path, Segment};
use crate::cause::{Cause, Times};
use framelight_api::Work;
use framelight_capture::{Flow, ThreadId, Wait, WaitKind, WaitRole};
use std::ops::Range;

/// Once a path has this many links or segments, its waits are no longer followed.
const MOST_LINKS: usize = 256;
const MOST_SEGMENTS: usize = 1 << 16;

pub trait Histories {
    /// A thread's history, and its calls since its last reading, which are not in that yet.
    fn of(&self, thread: ThreadId) -> Option<(&History, CallTime)>;
}

/// The thread that the walk is on.
#[derive(Clone, Copy)]
pub(super) struct Position {
    pub link: usize,
    /// Whether the walk came here through a wait in the driver. Code outside calls is then the driver's too.
    pub is_in_driver: bool,
}

pub(super) struct Walk<'a> {
    pub histories: &'a dyn Histories,
    pub path: Path,
    /// The segments at which a waker was still at work when the walk had to go back to its waiter, each
    /// with the moment of the wake.
    pub cut_short: Vec<(usize, u64)>,
}

impl<'a> Walk<'a> {
    pub fn back_from_present(
        histories: &'a dyn Histories,
        presenter: ThreadId,
        frame_ns: Range<u64>,
    ) -> Self {
        let path = Path { links: vec![Link { thread: presenter, waiter: None }], segments: Vec::new() };
        let mut walk = Self { histories, path, cut_short: Vec::new() };
        walk.follow(Position { link: 0, is_in_driver: false }, frame_ns);
        walk
    }
    /// The kind of the long call that the thread was in at this moment.
    fn call_at(&self, thread: ThreadId, ns: u64) -> Option<Work> {
        let (history, unread) = self.histories.of(thread)?;
        let moment = ns..ns + 1;
        let mut calls = history.long_calls_in(&moment).chain(&unread.long);
        calls.find(|call| call.span_ns.contains(&ns)).map(|call| call.work)
    }

    /// The thread that ended the wait, if it is known and the walk should move to it.
    fn waker_to_follow(&self, thread: ThreadId, wait: &Wait) -> Option<Flow> {
        let waker = wait.waker.filter(|waker| waker.from != thread)?;
        // What a display server did before it had an event to send is no concern of the frame's.
        if wait.role == WaitRole::DisplayEvent {
            return None;
        }
        if self.path.links.len() >= MOST_LINKS || self.path.segments.len() >= MOST_SEGMENTS {
            return None;
        }
        let is_followed = !wait.in_call
            || self.call_at(thread, wait.start_ns) == Some(Work::Other)
            || (wait.kind.is_lock() && self.call_at(waker.from, waker.time_ns).is_some());
        is_followed.then_some(waker)
    }

    /// Finds or adds the link by which `waiter` waited for `waker`, and returns its index.
    fn link_to(&mut self, waiter: usize, waker: ThreadId, wait: &Wait) -> usize {
        for (index, link) in self.path.links.iter_mut().enumerate() {
            if let Some((known_waiter, longest)) = &mut link.waiter
                && *known_waiter == waiter
                && link.thread == waker
            {
                if wait.duration_ns() > longest.duration_ns() {
                    *longest = wait.clone();
                }
                return index;
            }
        }
        self.path.links.push(Link { thread: waker, waiter: Some((waiter, wait.clone())) });
        self.path.links.len() - 1
    }

    /// Adds segments that cover the span, the latest first, starting on the thread at `position`.
    pub fn follow(&mut self, position: Position, span_ns: Range<u64>) {
        let thread = self.path.links[position.link].thread;
        let Some((history, _)) = self.histories.of(thread) else {
            self.push(
                position,
                span_ns.clone(),
                Doing::Code,
                Times::of(Cause::Unknown, span_ns.end - span_ns.start),
            );
            return;
        };
        let mut till_ns = span_ns.end;
        for wait in &history.joined_waits_in(&span_ns) {
            let wait = wait.as_ref();
            let waker = self.waker_to_follow(thread, wait);
            // The recorder cannot tell whether a thread that it finds blocked is in a call.
            let is_in_call = wait.in_call
                || (wait.kind == WaitKind::Kernel && self.call_at(thread, wait.start_ns).is_some());
            // All the time before a thread began is charged to the thread that created it.
            let start_ns =
                if wait.kind == WaitKind::Start { span_ns.start } else { wait.start_ns.max(span_ns.start) };
            let end_ns = wait.end_ns.min(till_ns);
            if start_ns >= end_ns || (is_in_call && waker.is_none()) {
                continue;
            }
            self.add_activity(position, end_ns..till_ns);
            match waker {
                Some(waker) => self.go_to_waker(position, wait, waker, start_ns..end_ns),
                None => {
                    let time = history.states_in(&(start_ns..end_ns), Cause::AppBlocked);
                    self.push(position, start_ns..end_ns, Doing::Waiting(wait.clone()), time);
                }
            }
            till_ns = start_ns;
        }
        self.add_activity(position, span_ns.start..till_ns);
    }

    /// Charges a wait to its waker up to the wake, and to preemption from then until the waiter ran.
    fn go_to_waker(&mut self, position: Position, wait: &Wait, waker: Flow, span_ns: Range<u64>) {
        let woken_ns = wait.woken_ns().clamp(span_ns.start, span_ns.end);
        self.push(
            position,
            woken_ns..span_ns.end,
            Doing::Waking,
            Times::of(Cause::Preempted, span_ns.end - woken_ns),
        );
        if woken_ns == span_ns.start {
            return;
        }
        let next = Position {
            link: self.link_to(position.link, waker.from, wait),
            is_in_driver: position.is_in_driver || wait.in_call,
        };
        self.follow(next, span_ns.start..woken_ns);
        let was_at_work = self
            .path
            .segments
            .last()
            .is_some_and(|earliest| earliest.link == next.link && !earliest.is_idle());
        // What the holder of a lock did before the lock was wanted held nobody up.
        if was_at_work && !wait.kind.is_lock() && !next.is_in_driver {
            self.cut_short.push((self.path.segments.len() - 1, woken_ns));
        }
    }

    /// Charges a stretch in which the thread did not wait, or waited only inside calls.
    fn add_activity(&mut self, position: Position, span_ns: Range<u64>) {
        let Some((history, unread)) = self.histories.of(self.path.links[position.link].thread) else {
            return;
        };
        let mut till_ns = span_ns.end;
        for LongCall { id, span_ns: call_ns, time, .. } in
            history.long_calls_in(&span_ns).chain(&unread.long).rev()
        {
            let part_ns = call_ns.start.max(span_ns.start)..call_ns.end.min(till_ns);
            if part_ns.is_empty() {
                continue;
            }
            self.add_code(position, history, &unread, part_ns.end..till_ns);
            till_ns = part_ns.start;
            let time = time.scaled(part_ns.end - part_ns.start, call_ns.end - call_ns.start);
            self.push(position, part_ns, Doing::Call(*id), time);
        }
        self.add_code(position, history, &unread, span_ns.start..till_ns);
    }

    /// Charges a stretch with no long call: first its short calls, then its time off the processor, and the
    /// rest as the program's own code.
    fn add_code(&mut self, position: Position, history: &History, unread: &CallTime, span_ns: Range<u64>) {
        if span_ns.is_empty() {
            return;
        }
        let length_ns = span_ns.end - span_ns.start;
        let mut time = history.short_calls_in(&span_ns);
        time += unread.time.scaled(
            overlap_ns(&unread.span_ns, &span_ns),
            unread.span_ns.end.saturating_sub(unread.span_ns.start),
        );
        if time.total() > length_ns {
            time = time.scaled(length_ns, time.total());
        }
        // The states cover the calls too, whose share of each absence is already counted.
        let mut states = history.states_in(&span_ns, Cause::AppCpu);
        let asleep_in_calls_ns = time[Cause::Gpu] + time[Cause::PresentWait] + time[Cause::Unknown];
        states[Cause::AppBlocked] = states[Cause::AppBlocked].saturating_sub(asleep_in_calls_ns);
        states[Cause::Preempted] = states[Cause::Preempted].saturating_sub(time[Cause::Preempted]);
        for cause in [Cause::Preempted, Cause::AppBlocked, Cause::Unknown] {
            time[cause] += states[cause].min(length_ns - time.total());
        }
        time[Cause::AppCpu] += length_ns - time.total();
        self.push(position, span_ns, Doing::Code, time);
    }

    fn push(&mut self, position: Position, span_ns: Range<u64>, doing: Doing, mut time: Times) {
        if span_ns.is_empty() {
            return;
        }
        let thread = self.path.links[position.link].thread;
        // A thread that makes recorded calls is the program's, however the walk came to it.
        if position.is_in_driver && self.histories.of(thread).is_none_or(|(history, _)| !history.has_calls())
        {
            time[Cause::DriverCpu] += std::mem::take(&mut time[Cause::AppCpu]);
            time[Cause::Unknown] += std::mem::take(&mut time[Cause::AppBlocked]);
        }
        self.path.segments.push(Segment { link: position.link, span_ns, doing, time });
    }
}
