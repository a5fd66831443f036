//! What one thread did lately: its waits, its states and its time in calls.

use super::path::is_idle_wait;
use crate::cause::{Cause, Times};
use framelight_api::Work;
use framelight_capture::{CallId, ThreadState, Wait, WaitKind};
use std::borrow::Cow;
use std::collections::vec_deque::{Iter, VecDeque};
use std::ops::Range;

/// The most items in each list. A frame that spans more of a thread's waits than this has an unknown
/// beginning.
const MOST_KEPT: usize = 1 << 14;
/// A thread's latest reading may be about this old. Up to that, time with no state is taken as running.
const UNREAD_NS: u64 = 3_000_000;
/// A thread that does more than this between two waits is not just trying again.
const LONGEST_RETRY_GAP_NS: u64 = 500_000;

#[derive(Clone, Debug)]
pub struct LongCall {
    pub id: CallId,
    pub work: Work,
    pub span_ns: Range<u64>,
    pub time: Times,
}

/// The calls between two readings of a thread's CPU time.
#[derive(Clone, Debug, Default)]
pub struct CallTime {
    /// The span in which the short calls and the probe's own work lay. `time` is their time.
    pub span_ns: Range<u64>,
    pub time: Times,
    pub long: Option<LongCall>,
}

/// Each list is in order of time.
#[derive(Default)]
pub struct History {
    waits: VecDeque<Wait>,
    states: VecDeque<ThreadState>,
    short_calls: VecDeque<(Range<u64>, Times)>,
    long_calls: VecDeque<LongCall>,
}

pub fn overlap_ns(a: &Range<u64>, b: &Range<u64>) -> u64 {
    a.end.min(b.end).saturating_sub(a.start.max(b.start))
}

fn push<T>(list: &mut VecDeque<T>, item: T) {
    if list.len() == MOST_KEPT {
        list.pop_front();
    }
    list.push_back(item);
}

/// The items that overlap `span_ns`.
fn within<'a, T>(list: &'a VecDeque<T>, span_ns: &Range<u64>, span_of: fn(&T) -> Range<u64>) -> Iter<'a, T> {
    let first = list.partition_point(|item| span_of(item).end <= span_ns.start);
    let end = list.partition_point(|item| span_of(item).start < span_ns.end);
    list.range(first..end.max(first))
}

/// An event loop polls the same descriptors whatever it is waiting for, so a poll is no retry.
fn is_retry(earlier: &Wait, later: &Wait) -> bool {
    earlier.timed_out
        && earlier.kind != WaitKind::Poll
        && earlier.object.is_some()
        && (earlier.kind, &earlier.object) == (later.kind, &later.object)
        && later.start_ns.saturating_sub(earlier.end_ns) <= LONGEST_RETRY_GAP_NS
}

impl History {
    /// A short wait is written only once it has turned out to matter, and so may come out of turn.
    pub fn add_wait(&mut self, wait: Wait) {
        let index = self.waits.partition_point(|known| known.end_ns <= wait.end_ns);
        self.waits.insert(index, wait);
        if self.waits.len() > MOST_KEPT {
            self.waits.pop_front();
        }
    }

    pub fn add_state(&mut self, state: ThreadState) {
        if self.states.back().is_none_or(|last| last.end_ns <= state.end_ns) {
            push(&mut self.states, state);
        }
    }

    pub fn add_calls(&mut self, calls: CallTime) {
        if calls.time.total() > 0 {
            push(&mut self.short_calls, (calls.span_ns, calls.time));
        }
        if let Some(long) = calls.long {
            push(&mut self.long_calls, long);
        }
    }

    pub fn forget_before(&mut self, ns: u64) {
        self.waits.drain(..self.waits.partition_point(|wait| wait.end_ns < ns));
        self.states.drain(..self.states.partition_point(|state| state.end_ns < ns));
        self.short_calls.drain(..self.short_calls.partition_point(|(span_ns, _)| span_ns.end < ns));
        self.long_calls.drain(..self.long_calls.partition_point(|call| call.span_ns.end < ns));
    }

    pub fn is_empty(&self) -> bool {
        self.waits.is_empty()
            && self.states.is_empty()
            && self.short_calls.is_empty()
            && self.long_calls.is_empty()
    }

    pub fn has_calls(&self) -> bool {
        !self.short_calls.is_empty() || !self.long_calls.is_empty()
    }

    /// When the thread last came out of a wait of its own before this time, if that is remembered.
    pub(super) fn active_since(&self, ns: u64) -> Option<u64> {
        self.waits_in(&(0..ns)).rfind(|wait| !wait.in_call).map(|wait| wait.end_ns)
    }

    /// When the thread last came out of a wait that gave it work, or that another thread ended.
    pub(super) fn on_task_since(&self, ns: u64) -> Option<u64> {
        let ends_task = |wait: &&Wait| !wait.in_call && (wait.waker.is_some() || is_idle_wait(wait.kind));
        self.waits_in(&(0..ns)).rfind(ends_task).map(|wait| wait.end_ns)
    }

    pub fn waits_in(&self, span_ns: &Range<u64>) -> Iter<'_, Wait> {
        within(&self.waits, span_ns, |wait| wait.start_ns..wait.end_ns)
    }

    /// The waits in the span, the latest first. A wait that timed out and was retried until it was woken
    /// counts as one: Python waits like that for its interpreter lock.
    pub(super) fn joined_waits_in(&self, span_ns: &Range<u64>) -> Vec<Cow<'_, Wait>> {
        let mut joined: Vec<Cow<Wait>> = Vec::new();
        for wait in self.waits_in(span_ns).rev() {
            match joined.last_mut() {
                Some(later) if later.waker.is_some() && is_retry(wait, later) => {
                    later.to_mut().start_ns = wait.start_ns;
                }
                _ => joined.push(Cow::Borrowed(wait)),
            }
        }
        joined
    }

    pub(super) fn long_calls_in(&self, span_ns: &Range<u64>) -> Iter<'_, LongCall> {
        within(&self.long_calls, span_ns, |call| call.span_ns.clone())
    }

    /// The time in short calls, as far as it falls in the span.
    pub(super) fn short_calls_in(&self, span_ns: &Range<u64>) -> Times {
        let mut total = Times::default();
        for (own_ns, time) in within(&self.short_calls, span_ns, |(own_ns, _)| own_ns.clone()) {
            total += time.scaled(overlap_ns(own_ns, span_ns), own_ns.end - own_ns.start);
        }
        total
    }

    /// How long the thread is known to have run in the span, or been ready to.
    pub fn busy_ns(&self, span_ns: &Range<u64>) -> u64 {
        let time = self.states_in(span_ns, Cause::AppBlocked);
        time[Cause::AppCpu] + time[Cause::Preempted]
    }

    /// The span's time by state, under the causes that it has in the program's own code. `unread` is the
    /// cause of a short time that has no state yet.
    pub(super) fn states_in(&self, span_ns: &Range<u64>, unread: Cause) -> Times {
        let mut time = Times::default();
        for state in within(&self.states, span_ns, |state| state.start_ns..state.end_ns) {
            let ns = overlap_ns(&(state.start_ns..state.end_ns), span_ns);
            let share = |percent: u8| (u128::from(ns) * u128::from(percent) / 100) as u64;
            time[Cause::AppCpu] += share(state.running_percent);
            time[Cause::Preempted] += share(state.runnable_percent);
            time[Cause::AppBlocked] += share(state.sleeping_percent());
        }
        let rest_ns = (span_ns.end - span_ns.start).saturating_sub(time.total());
        // In a wait, a thread is asleep unless a reading says otherwise.
        let is_known = rest_ns <= UNREAD_NS || unread == Cause::AppBlocked;
        let cause = if is_known { unread } else { Cause::Unknown };
        time[cause] += rest_ns;
        time
    }
}
