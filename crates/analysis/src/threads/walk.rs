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
use super::overlap;
use super::path::{Doing, Link, Path, Segment};
use crate::cause::{Cause, Times};
use framelight_api::Work;
use framelight_capture::{Flow, ThreadId, Wait, WaitKind};
use std::ops::Range;

/// Past either of these, waits are no longer followed.
const MOST_LINKS: usize = 256;
const MOST_SEGMENTS: usize = 1 << 16;

pub trait Histories {
    /// A thread's history, and its calls since its last reading, which are not in that yet.
    fn of(&self, thread: ThreadId) -> Option<(&History, CallTime)>;
}

/// Where the walk is.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub link: usize,
    /// It came here through a wait in the driver, so code outside calls is the driver's too.
    pub is_in_driver: bool,
}

pub(super) struct Walk<'a> {
    pub histories: &'a dyn Histories,
    pub path: Path,
    /// The segments at which a waker was still at work when the walk had to go back to its waiter, each
    /// with the moment of the wake.
    pub cut_short: Vec<(usize, u64)>,
}

pub fn critical_path(histories: &dyn Histories, presenter: ThreadId, frame_ns: Range<u64>) -> Path {
    let path = Path { links: vec![Link { thread: presenter, waiter: None }], segments: Vec::new() };
    let mut walk = Walk { histories, path, cut_short: Vec::new() };
    walk.follow(Place { link: 0, is_in_driver: false }, frame_ns.clone());
    overlap::extend_wakers(&mut walk, &frame_ns);
    walk.path
}

impl Walk<'_> {
    fn call_at(&self, thread: ThreadId, ns: u64) -> Option<Work> {
        let (history, unread) = self.histories.of(thread)?;
        let moment = ns..ns + 1;
        let mut calls = history.long_calls_in(&moment).chain(&unread.long);
        calls.find(|call| call.span_ns.contains(&ns)).map(|call| call.work)
    }

    /// The waker to go on to, if there is one.
    fn next(&self, thread: ThreadId, wait: &Wait) -> Option<Flow> {
        let waker = wait.waker.filter(|waker| waker.from != thread)?;
        if self.path.links.len() >= MOST_LINKS || self.path.segments.len() >= MOST_SEGMENTS {
            return None;
        }
        let is_followed = !wait.in_call
            || self.call_at(thread, wait.start_ns) == Some(Work::Other)
            || wait.kind.is_lock() && self.call_at(waker.from, waker.time_ns).is_some();
        is_followed.then_some(waker)
    }

    fn link_to(&mut self, waiter: usize, waker: ThreadId, wait: &Wait) -> usize {
        for (place, link) in self.path.links.iter_mut().enumerate() {
            if let Some((known_waiter, longest)) = &mut link.waiter
                && (*known_waiter, link.thread) == (waiter, waker)
            {
                if wait.duration_ns() > longest.duration_ns() {
                    *longest = wait.clone();
                }
                return place;
            }
        }
        self.path.links.push(Link { thread: waker, waiter: Some((waiter, wait.clone())) });
        self.path.links.len() - 1
    }

    pub fn follow(&mut self, place: Place, span_ns: Range<u64>) {
        let thread = self.path.links[place.link].thread;
        let Some((history, _)) = self.histories.of(thread) else {
            self.push(
                place,
                span_ns.clone(),
                Doing::Code,
                Times::of(Cause::Unknown, span_ns.end - span_ns.start),
            );
            return;
        };
        let mut till_ns = span_ns.end;
        for wait in &history.joined_waits_in(&span_ns) {
            let wait = wait.as_ref();
            let next = self.next(thread, wait);
            // The recorder cannot tell whether a thread that it finds blocked is in a call.
            let is_in_call = wait.in_call
                || wait.kind == WaitKind::Kernel && self.call_at(thread, wait.start_ns).is_some();
            // Before a thread began, its creator was on the way to making it.
            let start_ns =
                if wait.kind == WaitKind::Start { span_ns.start } else { wait.start_ns.max(span_ns.start) };
            let end_ns = wait.end_ns.min(till_ns);
            if start_ns >= end_ns || is_in_call && next.is_none() {
                continue;
            }
            self.add_activity(place, end_ns..till_ns);
            match next {
                Some(waker) => self.go_to_waker(place, wait, waker, start_ns..end_ns),
                None => {
                    let time = history.states_in(&(start_ns..end_ns), Cause::AppBlocked);
                    self.push(place, start_ns..end_ns, Doing::Waiting(wait.clone()), time);
                }
            }
            till_ns = start_ns;
        }
        self.add_activity(place, span_ns.start..till_ns);
    }

    fn go_to_waker(&mut self, place: Place, wait: &Wait, waker: Flow, span_ns: Range<u64>) {
        let woken_ns = wait.woken_ns().clamp(span_ns.start, span_ns.end);
        self.push(
            place,
            woken_ns..span_ns.end,
            Doing::Waking,
            Times::of(Cause::Preempted, span_ns.end - woken_ns),
        );
        if woken_ns == span_ns.start {
            return;
        }
        let next = Place {
            link: self.link_to(place.link, waker.from, wait),
            is_in_driver: place.is_in_driver || wait.in_call,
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
    fn add_activity(&mut self, place: Place, span_ns: Range<u64>) {
        let Some((history, unread)) = self.histories.of(self.path.links[place.link].thread) else { return };
        let mut till_ns = span_ns.end;
        for LongCall { id, span_ns: call_ns, time, .. } in
            history.long_calls_in(&span_ns).chain(&unread.long).rev()
        {
            let part_ns = call_ns.start.max(span_ns.start)..call_ns.end.min(till_ns);
            if part_ns.is_empty() {
                continue;
            }
            self.add_code(place, history, &unread, part_ns.end..till_ns);
            till_ns = part_ns.start;
            let time = time.scaled(part_ns.end - part_ns.start, call_ns.end - call_ns.start);
            self.push(place, part_ns, Doing::Call(*id), time);
        }
        self.add_code(place, history, &unread, span_ns.start..till_ns);
    }

    fn add_code(&mut self, place: Place, history: &History, unread: &CallTime, span_ns: Range<u64>) {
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
        self.push(place, span_ns, Doing::Code, time);
    }

    fn push(&mut self, place: Place, span_ns: Range<u64>, doing: Doing, mut time: Times) {
        if span_ns.is_empty() {
            return;
        }
        let thread = self.path.links[place.link].thread;
        // A thread that makes recorded calls is the program's, however the walk came to it.
        if place.is_in_driver && self.histories.of(thread).is_none_or(|(history, _)| !history.has_calls()) {
            time[Cause::DriverCpu] += std::mem::take(&mut time[Cause::AppCpu]);
            time[Cause::Unknown] += std::mem::take(&mut time[Cause::AppBlocked]);
        }
        self.path.segments.push(Segment { link: place.link, span_ns, doing, time });
    }
}
