//! Decides which of the user's events are worth a record, and when each arrived.

use super::frames::observe;
use crate::core::per_thread::per_thread;
use crate::core::{process, sys};
use framelight_wire::clock::monotonic_ns;
use framelight_wire::display::{Input, InputKind};

const MS: u64 = 1_000_000;
/// A stamp that seems older than this is by another machine's clock, or was made up.
const OLDEST_STAMP_MS: u32 = 5000;
/// A mouse may report 8,000 times a second. The first motion after a pause is always kept.
const MOTION_INTERVAL_NS: u64 = 4 * MS;

/// A press, a motion or a scroll. Which key or button it was is never looked at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    pub kind: InputKind,
    /// The display server's stamp.
    pub time_ms: u32,
    /// The way by which it came. A program may get one event by several, such as raw and cooked.
    pub route: usize,
}

#[derive(Clone, Copy, Default)]
struct Filter {
    /// The latest that was kept, apart from motion.
    latest: Option<Event>,
    latest_motion_ms: Option<u32>,
    next_motion_ns: u64,
}

impl Filter {
    fn keeps(&mut self, event: Event, now_ns: u64) -> bool {
        if event.kind == InputKind::Motion {
            if now_ns < self.next_motion_ns || self.latest_motion_ms == Some(event.time_ms) {
                return false;
            }
            self.latest_motion_ms = Some(event.time_ms);
            self.next_motion_ns = now_ns + MOTION_INTERVAL_NS;
            return true;
        }
        let is_copy = self.latest.is_some_and(|latest| {
            latest.kind == event.kind && latest.time_ms == event.time_ms && latest.route != event.route
        });
        if !is_copy {
            self.latest = Some(event);
        }
        !is_copy
    }
}

per_thread! {
    static INPUT_FILTER: Filter;
}

/// A stamp is the low 32 bits of a clock's milliseconds, rounded down. The X server's clock may also lag by
/// a millisecond, so the end of the stamp's millisecond is never out by more than one.
fn age_ns(time_ms: u32, now_ns: u64) -> Option<u64> {
    let age_ms = ((now_ns / MS) as u32).wrapping_sub(time_ms);
    (age_ms <= OLDEST_STAMP_MS).then(|| (u64::from(age_ms) * MS + now_ns % MS).saturating_sub(MS))
}

/// Wayland does not say which clock stamps an event. Nested in X11, Weston 10 uses the time of day.
fn arrival_ns(time_ms: u32, now_ns: u64) -> Option<u64> {
    let by_time_of_day = || age_ns(time_ms, sys::clock_ns(libc::CLOCK_REALTIME)?);
    now_ns.checked_sub(age_ns(time_ms, now_ns).or_else(by_time_of_day)?)
}

pub fn note(event: Event) {
    if !process::is_connected() {
        return;
    }
    let now_ns = monotonic_ns();
    if INPUT_FILTER.update(|filter| filter.keeps(event, now_ns)) {
        let arrival_monotonic_ns = arrival_ns(event.time_ms, now_ns).unwrap_or(0);
        observe(|thread| thread.send(Input { kind: event.kind, arrival_monotonic_ns }));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_arrives_at_the_end_of_its_millisecond_even_when_the_stamp_wraps() {
        assert_eq!(age_ns(9000, 9020 * MS + 5), Some(19 * MS + 5));
        assert_eq!(age_ns(9000, 9000 * MS + 5), Some(0));
        assert_eq!(age_ns(u32::MAX, ((1 << 32) + 7) * MS), Some(7 * MS));
        assert_eq!(age_ns(9021, 9020 * MS), None);
        assert_eq!(age_ns(0, 9020 * MS), None);
    }

    #[test]
    fn two_presses_in_one_millisecond_count_twice_and_their_copies_do_not() {
        let mut filter = Filter::default();
        let kept =
            [1, 2, 1, 2].map(|route| filter.keeps(Event { kind: InputKind::Key, time_ms: 5, route }, 0));
        assert_eq!(kept, [true, false, true, false]);
    }

    #[test]
    fn a_fast_mouse_is_thinned() {
        let mut filter = Filter::default();
        let motion = |now_ns| Event { kind: InputKind::Motion, time_ms: (now_ns / MS) as u32, route: 0 };
        let times_ns = (0..8000).map(|step| step * 125_000);
        assert_eq!(times_ns.filter(|&now_ns| filter.keeps(motion(now_ns), now_ns)).count(), 250);
    }
}
