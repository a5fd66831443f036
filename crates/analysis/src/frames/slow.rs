//! Decides whether a frame is slow, and why.
//!
//! No fixed limit can tell a hitch, since 30 ms is a stutter in one program and the usual pace in another. So
//! a frame is slow if it takes [`TIMES_TYPICAL`] times the median of its neighbours on the same surface, and
//! also misses its pace by enough to be seen.
//!
//! The neighbours before the frame and those after it are taken apart, and the slower side counts. Otherwise
//! the first frames of a heavier scene would all be hitches:
//!
//! ```text
//!       #                         ##########
//! ......#......         ..........##########
//!    a hitch            a heavier scene, and no hitch
//! ```
//!
//! A slow frame is blamed on the cause that grew most over its median in the neighbours, which need not be
//! the frame's largest part.

use super::cadence::median;
use super::limiter::Limiter;
use super::neighbour::Neighbour;
use super::pace::Pace;
use super::{Frame, Slow};
use crate::cause::{Cause, Times};

/// The refresh that is assumed when nothing tells of another.
const DEFAULT_PERIOD_NS: u64 = 16_666_667;
/// That of the fastest displays, at 360 Hz.
const SHORTEST_PERIOD_NS: u64 = 2_777_777;
/// A missed refresh doubles a frame. This leaves room for jitter.
const TIMES_TYPICAL: f64 = 1.8;
/// A side with fewer frames than this is not trusted alone.
pub const FEWEST_NEIGHBOURS: usize = 5;
/// After a pause nothing is moving, so a shorter delay goes unnoticed.
const NOTICEABLE_AFTER_PAUSE_NS: u64 = 50_000_000;
/// An answer to input that takes this long is felt, even if all the others do too.
const SLUGGISH_ANSWER_NS: u64 = 100_000_000;
/// How many frames a swapchain can hold ready for the display.
const MOST_QUEUED: usize = 4;

/// The shortest frame that is seen to miss a pace of this period. At 60 Hz and below, one missed refresh is
/// seen. At 144 Hz and above, it takes two.
fn noticeable_ns(period_ns: u64) -> u64 {
    let one_missed_ns = period_ns / 2;
    let two_missed_ns = period_ns + period_ns / 2;
    period_ns + one_missed_ns.max(two_missed_ns.min(DEFAULT_PERIOD_NS / 2))
}

/// No shorter frame is slow, whatever its pace.
pub fn shortest_slow_ns(target_ns: Option<u64>) -> u64 {
    noticeable_ns(target_ns.unwrap_or(SHORTEST_PERIOD_NS))
}

/// The shortest frame that would be slow among frames of this length, which are held to that period or else to 60 Hz.
pub fn slow_threshold_ns(typical_ns: u64, period_ns: Option<u64>) -> u64 {
    let period_ns = period_ns.map_or(DEFAULT_PERIOD_NS, |ns| ns.clamp(SHORTEST_PERIOD_NS, DEFAULT_PERIOD_NS));
    noticeable_ns(period_ns).max((typical_ns as f64 * TIMES_TYPICAL) as u64)
}

/// What a frame is compared with.
pub struct Surroundings<'a> {
    pub before: &'a [Neighbour],
    pub after: &'a [Neighbour],
    pub pace: Pace,
    /// The display has kept up with the frames, so it is at least as fast as they are.
    pub is_all_shown: bool,
    /// The frame time that the user asked for.
    pub target_ns: Option<u64>,
}

impl Surroundings<'_> {
    /// The period that frames of this length are held to.
    fn period_ns(&self, typical_ns: u64) -> u64 {
        // The pace is that of more frames, which may be of another scene.
        let beat_ns = self.pace.beat_ns.filter(|beat_ns| beat_ns.abs_diff(typical_ns) <= beat_ns / 5);
        // No display follows a loop that only naps for a millisecond.
        let beat_ns = beat_ns.filter(|&ns| ns >= SHORTEST_PERIOD_NS - SHORTEST_PERIOD_NS / 20);
        let shown_ns = if self.is_all_shown { typical_ns.min(DEFAULT_PERIOD_NS) } else { DEFAULT_PERIOD_NS };
        beat_ns.or(self.pace.refresh_ns).unwrap_or(shown_ns).max(SHORTEST_PERIOD_NS)
    }

    /// Whether frames that were queued for the display covered this one's delay, so that no refresh was missed.
    fn is_absorbed(&self, frame: &Frame, duration_ns: u64) -> bool {
        let Some(beat_ns) = self.pace.beat_ns.filter(|_| self.pace.limiter == Limiter::Display) else {
            return false;
        };
        // A wait for the GPU comes some frames after the picture that was late, so those count too.
        let earlier = self.before.iter().rev().take(MOST_QUEUED);
        let shown_ns: Vec<_> = earlier.filter_map(|frame| frame.displayed_ns).collect();
        if let (Some(&since_ns), Some(displayed_ns)) = (shown_ns.last(), frame.displayed_ns) {
            return displayed_ns.saturating_sub(since_ns) < shown_ns.len() as u64 * beat_ns + beat_ns / 2;
        }
        // The frames round it then fill the queue without waiting, which makes up for all the delay.
        let late_ns = duration_ns.saturating_sub(beat_ns);
        if late_ns >= beat_ns + beat_ns / 2 {
            return false;
        }
        let near: Vec<_> =
            self.before.iter().rev().take(MOST_QUEUED).chain(self.after.iter().take(MOST_QUEUED)).collect();
        let total_ns = near.iter().fold(late_ns, |sum, frame| sum.saturating_add(frame.duration_ns));
        total_ns < near.len() as u64 * beat_ns + beat_ns / 2
    }

    pub fn verdict(&self, frame: &Frame, duration_ns: u64) -> Option<Slow> {
        let length = |frames: &[Neighbour]| median(frames.iter().map(|frame| frame.duration_ns));
        // The slower side counts, so that the first frames of a heavier scene are not hitches.
        let both = [self.before, self.after].concat();
        let trusted = [self.before, self.after].into_iter().filter(|side| side.len() >= FEWEST_NEIGHBOURS);
        let neighbours = trusted.max_by_key(|side| length(side)).unwrap_or(&both);
        if neighbours.is_empty() {
            return None;
        }
        let mut typical_ns = length(neighbours);
        if self.pace.uneven_ns.is_some() {
            typical_ns = typical_ns.max(self.pace.period_ns);
        }
        let standing_out_ns = (typical_ns as f64 * TIMES_TYPICAL) as u64;
        let threshold_ns = match self.target_ns {
            Some(target_ns) => noticeable_ns(target_ns),
            None if frame.pause.is_none() => standing_out_ns.max(noticeable_ns(self.period_ns(typical_ns))),
            None if frame.inputs.is_empty() => standing_out_ns.max(NOTICEABLE_AFTER_PAUSE_NS),
            None => standing_out_ns.clamp(NOTICEABLE_AFTER_PAUSE_NS, SLUGGISH_ANSWER_NS),
        };
        // An event loop that waits longer than usual for a timer had nothing to draw sooner.
        let usual_rest_ns = median(neighbours.iter().map(|frame| frame.waiting.resting_ns));
        let longer_rest_ns = frame.waiting.resting_ns.saturating_sub(usual_rest_ns);
        if duration_ns < threshold_ns.saturating_add(longer_rest_ns)
            || (self.target_ns.is_none() && self.is_absorbed(frame, duration_ns))
        {
            return None;
        }

        let usual = Times::default().map(|cause, _| median(neighbours.iter().map(|frame| frame.time[cause])));
        let is_usual = duration_ns < standing_out_ns && typical_ns >= threshold_ns / 2;
        let cause = if is_usual {
            frame.time.largest_cause()
        } else {
            let excess = frame.time.map(|cause, ns| ns.saturating_sub(usual[cause]));
            cause_of(excess, threshold_ns.saturating_sub(typical_ns))
        };
        if is_usual {
            typical_ns = typical_ns.min(self.target_ns.unwrap_or(NOTICEABLE_AFTER_PAUSE_NS));
        }
        Some(Slow {
            cause,
            typical_ns,
            threshold_ns,
            usual_ns: usual[cause],
            is_usual,
            gpu_frame: None,
            windows: 1,
        })
    }
}

/// Picks the cause to blame, given how much longer than usual each one took. `slack_ns` is how much longer
/// than usual a frame may be without being slow.
///
/// On a busy machine, extra work brings extra preemption with it, although a wait does not. So preemption is
/// blamed only if it is 1.5 times every other cause, and no work would have made the frame slow by itself.
fn cause_of(excess: Times, slack_ns: u64) -> Cause {
    let is_wait =
        |cause| matches!(cause, Cause::AppBlocked | Cause::Gpu | Cause::PresentWait | Cause::Unknown);
    for (cause, ns) in excess.ranked() {
        let is_slow_alone = ns >= slack_ns && !is_wait(cause);
        if cause != Cause::Preempted && (is_slow_alone || ns >= excess[Cause::Preempted] / 3 * 2) {
            return cause;
        }
    }
    if excess[Cause::Preempted] > 0 { Cause::Preempted } else { Cause::Unknown }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_missed_refreshes_are_noticed_at_every_rate_and_one_up_to_100_hz() {
        for rate in [24, 30, 60, 75, 100, 144, 165, 240, 360] {
            let period_ns = 1_000_000_000 / rate;
            assert!(noticeable_ns(period_ns) < 3 * period_ns, "{rate}");
            assert_eq!(noticeable_ns(period_ns) < 2 * period_ns, rate <= 100, "{rate}");
        }
    }

    #[test]
    fn work_that_would_be_slow_on_a_quiet_machine_is_the_cause_however_much_it_is_preempted() {
        let cause = |work_ms: u64, preempted_ms: u64| {
            let mut excess = Times::of(Cause::AppCpu, work_ms * 1_000_000);
            excess[Cause::Preempted] = preempted_ms * 1_000_000;
            cause_of(excess, 20_000_000)
        };
        assert_eq!(
            [cause(80, 300), cause(10, 300), cause(15, 20)],
            [Cause::AppCpu, Cause::Preempted, Cause::AppCpu]
        );
    }

    #[test]
    fn a_short_wait_is_not_blamed_for_long_preemption() {
        let mut excess = Times::of(Cause::PresentWait, 28_000_000);
        excess[Cause::Preempted] = 150_000_000;
        assert_eq!(cause_of(excess, 20_000_000), Cause::Preempted);
        excess[Cause::AppCpu] = 25_000_000;
        assert_eq!(cause_of(excess, 20_000_000), Cause::AppCpu);
    }
}
