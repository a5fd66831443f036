//! Decides who gets the time in which a waiter and its waker were both under way.
//!
//! The walk stays on a waker only for the length of the wait. But the waker may have been at work since long
//! before, and then that work is what holds the frame up:
//!
//! ```text
//! render   ########..|present      Making `render` quicker gains nothing. It would only wait longer.
//! game     ##########^
//! ```
//!
//! The same goes for a browser, whose other threads tick on timers all through a long script, so that each
//! of their waits is short. Yet a waker must not be blamed just for being busy:
//!
//! ```text
//! render   ###################.|present      The frame is slow because of `render`.
//! worker   ####################^
//! ```
//!
//! So a waker takes over the path for its whole task only if the path had time to spare during that task.
//! This also sees through a waiter that spins for a while before it sleeps, as Wine's rendering thread does.

use super::history::{History, overlap_ns};
use super::path::Segment;
use super::walk::{Position, Walk};
use crate::cause::Cause;
use std::ops::Range;

/// A waker does not take over a stretch that is shorter than this.
const SHORTEST_NS: u64 = 500_000;
/// The path has time to spare if it needed at most this many fifths of the waker's stretch.
const MOST_FIFTHS_NEEDED: u64 = 4;

/// Rebuilds the path, letting each waker that was cut short take over the time before it, where it should.
pub(super) fn extend_wakers(walk: &mut Walk, frame_ns: &Range<u64>) {
    if walk.cut_short.is_empty() {
        return;
    }
    let cut_short = std::mem::take(&mut walk.cut_short);
    let segments = std::mem::take(&mut walk.path.segments);
    // The path is rebuilt from the present backwards, and is complete from this moment on.
    let mut done_ns = frame_ns.end;
    for (index, segment) in segments.iter().enumerate() {
        if segment.span_ns.start >= done_ns {
            continue;
        }
        let span_ns = segment.span_ns.start..segment.span_ns.end.min(done_ns);
        let time =
            segment.time.scaled(span_ns.end - span_ns.start, segment.span_ns.end - segment.span_ns.start);
        walk.path.segments.push(Segment { span_ns, time, ..segment.clone() });
        done_ns = segment.span_ns.start;

        if let Ok(found) = cut_short.binary_search_by_key(&index, |&(index, _)| index)
            && let Some(from_ns) = start_of_takeover(walk, &segments[index..], cut_short[found].1, frame_ns)
        {
            walk.follow(Position { link: segment.link, is_in_driver: false }, from_ns..done_ns);
            done_ns = from_ns;
        }
    }
}

/// The moment from which a waker takes over the path, if it does. `segments` begin with the waker's earliest
/// one, and go on with the path before it.
fn start_of_takeover(walk: &Walk, segments: &[Segment], wake_ns: u64, frame_ns: &Range<u64>) -> Option<u64> {
    let (waker, earlier) = segments.split_first()?;
    let (history, _) = walk.histories.of(walk.path.thread_of(waker))?;
    let till_ns = waker.span_ns.start;
    // A thread that never rests would take over the idle time of every frame that it happens to touch. So
    // of such a thread only its present run or sleep counts, and the path's idle time counts as needed.
    let frame_before_ns = frame_ns.start.saturating_sub(frame_ns.end - frame_ns.start);
    let task_start_ns = history.on_task_since(till_ns).filter(|&ns| ns >= frame_before_ns);
    let stretch_start_ns = match waker.wait() {
        Some(wait) => Some(wait.start_ns),
        None => history.active_since(till_ns),
    };
    let can_take_over_from = |since_ns: u64| {
        let shared_ns = since_ns.max(frame_ns.start)..till_ns;
        let length_ns = shared_ns.end.saturating_sub(shared_ns.start);
        if length_ns < SHORTEST_NS {
            return false;
        }
        let waker_rests = since_ns >= frame_before_ns;
        let needed_ns: u64 = earlier
            .iter()
            .take_while(|segment| segment.span_ns.end > shared_ns.start)
            .filter(|segment| !(waker_rests && segment.is_idle()))
            .map(|segment| overlap_ns(&segment.span_ns, &shared_ns))
            .sum();
        let has_time_to_spare = needed_ns <= (wake_ns - shared_ns.start) / 5 * MOST_FIFTHS_NEEDED;
        has_time_to_spare && unexplained_ns(history, &shared_ns) <= length_ns / 2
    };
    let since_ns = match task_start_ns {
        Some(ns) if can_take_over_from(ns) => ns,
        _ => Some(stretch_start_ns.unwrap_or(0)).filter(|&ns| can_take_over_from(ns))?,
    };
    Some(since_ns.max(frame_ns.start))
}

/// The time in which a thread was neither running nor in a wait that is known.
fn unexplained_ns(history: &History, span_ns: &Range<u64>) -> u64 {
    let states = history.states_in(span_ns, Cause::AppCpu);
    let waiting_ns =
        history.waits_in(span_ns).map(|wait| overlap_ns(&(wait.start_ns..wait.end_ns), span_ns)).sum();
    (states[Cause::AppBlocked] + states[Cause::Unknown]).saturating_sub(waiting_ns)
}
