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
//! So a waker takes over the path for its whole stretch of running only if the path had time to spare in it.
//! It takes over for its whole task, with that task's sleeps and reads, only if the path was idle then.

use super::history::overlap_ns;
use super::path::Segment;
use super::walk::{Place, Walk};
use crate::frames::Cause;
use std::ops::Range;

/// Less than this is not worth moving.
const SHORTEST_NS: u64 = 500_000;
/// The path has time to spare if it needed at most this many fifths of the waker's stretch.
const FIFTHS_NEEDED: u64 = 4;

pub(super) fn extend_wakers(walk: &mut Walk, frame_ns: &Range<u64>) {
    if walk.cut_short.is_empty() {
        return;
    }
    let cut_short = std::mem::take(&mut walk.cut_short);
    let segments = std::mem::take(&mut walk.path.segments);
    // All from here on has been given out.
    let mut done_ns = frame_ns.end;
    for (place, segment) in segments.iter().enumerate() {
        if segment.span_ns.start >= done_ns {
            continue;
        }
        let span_ns = segment.span_ns.start..segment.span_ns.end.min(done_ns);
        let time =
            segment.time.scaled(span_ns.end - span_ns.start, segment.span_ns.end - segment.span_ns.start);
        walk.path.segments.push(Segment { span_ns, time, ..segment.clone() });
        done_ns = segment.span_ns.start;

        if let Ok(found) = cut_short.binary_search_by_key(&place, |&(place, _)| place)
            && let Some(from_ns) = start_of_takeover(walk, &segments[place..], cut_short[found].1, frame_ns)
        {
            walk.follow(Place { link: segment.link, is_in_driver: false }, from_ns..done_ns);
            done_ns = from_ns;
        }
    }
}

/// `segments` begin with the waker's earliest one, and go on with the path before it.
fn start_of_takeover(walk: &Walk, segments: &[Segment], wake_ns: u64, frame_ns: &Range<u64>) -> Option<u64> {
    let (waker, earlier) = segments.split_first()?;
    let (history, _) = walk.histories.of(walk.path.thread_of(waker))?;
    let till_ns = waker.span_ns.start;
    let shared = |since_ns: Option<u64>| {
        Some(since_ns.unwrap_or(0).max(frame_ns.start)..till_ns)
            .filter(|span| span.start + SHORTEST_NS <= span.end)
    };
    let needed_ns = |shared_ns: &Range<u64>, counts_idle: bool| -> u64 {
        let within = earlier.iter().take_while(|segment| segment.span_ns.end > shared_ns.start);
        let needed = within.filter(|segment| counts_idle || !segment.is_idle());
        needed.map(|segment| overlap_ns(&segment.span_ns, shared_ns)).sum()
    };
    // A thread that never rests would take over the idle time of every frame that it happens to touch.
    let frame_before_ns = frame_ns.start.saturating_sub(frame_ns.end - frame_ns.start);
    let is_lately = |since_ns: Option<u64>| since_ns.is_some_and(|ns| ns >= frame_before_ns);

    let on_task_since_ns = history.on_task_since(till_ns);
    if let Some(shared_ns) = shared(on_task_since_ns)
        && is_lately(on_task_since_ns)
        && needed_ns(&shared_ns, false) <= (shared_ns.end - shared_ns.start) / 5
    {
        return Some(shared_ns.start);
    }

    let active_since_ns = history.active_since(till_ns);
    let shared_ns = shared(active_since_ns)?;
    let states = history.states_in(&shared_ns, Cause::AppCpu);
    let was_running =
        states[Cause::AppBlocked] + states[Cause::Unknown] <= (shared_ns.end - shared_ns.start) / 2;
    let has_time_to_spare =
        needed_ns(&shared_ns, !is_lately(active_since_ns)) <= (wake_ns - shared_ns.start) / 5 * FIFTHS_NEEDED;
    (was_running && has_time_to_spare).then_some(shared_ns.start)
}
