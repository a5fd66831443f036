//! Shares out one thread's CPU time among the turns that it took.
//!
//! The CPU clock is read after every long turn, and only now and then after a short one. So the
//! short turns since the last reading are taken at their length, and the last turn gets the rest.

use framelight_capture::Activity;
use std::ops::Range;

/// Whose turn it is: an element's index and why the thread is in it, or `None` outside any element.
pub type Owner = Option<(usize, Activity)>;

/// Time that is charged to one owner.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Charge {
    pub owner: Owner,
    pub wall_ns: u64,
    pub cpu_ns: u64,
    pub asleep_ns: u64,
}

#[derive(Default)]
pub struct Clock {
    pub owner: Owner,
    /// The later of the last turn and the last reading.
    since_ns: Option<u64>,
    /// The short turns since the last reading, by owner, as far as they lie in the span.
    short: Vec<(Owner, u64)>,
    /// Their whole length, in the span or not.
    short_ns: u64,
}

/// The part of `amount` that falls in `span`, if it was spread evenly over `time`.
pub fn within(amount: u64, time: Range<u64>, span: &Range<u64>) -> u64 {
    if span.start <= time.start && time.end < span.end {
        return amount;
    }
    let shared = time.end.min(span.end).saturating_sub(time.start.max(span.start));
    scaled(amount, shared, time.end.saturating_sub(time.start))
}

fn scaled(amount: u64, part: u64, whole: u64) -> u64 {
    (u128::from(amount) * u128::from(part)).checked_div(whole.into()).unwrap_or(0) as u64
}

impl Clock {
    /// The time since the last step, which never runs backwards.
    fn advance(&mut self, now_ns: u64) -> Range<u64> {
        let since_ns = self.since_ns.unwrap_or(now_ns);
        let now_ns = now_ns.max(since_ns);
        self.since_ns = Some(now_ns);
        since_ns..now_ns
    }

    /// Ends a short turn, and begins one of `owner`.
    #[inline]
    pub fn turn(&mut self, owner: Owner, now_ns: u64, span: &Range<u64>) {
        let time = self.advance(now_ns);
        let ended = std::mem::replace(&mut self.owner, owner);
        self.short_ns += time.end - time.start;
        let ns = within(time.end - time.start, time, span);
        match self.short.iter_mut().rfind(|(known, _)| *known == ended) {
            Some((_, sum_ns)) => *sum_ns += ns,
            None => self.short.push((ended, ns)),
        }
    }

    /// Takes a reading of `cpu_ns` since the last one, and shares it out through `charge`.
    pub fn read(
        &mut self,
        cpu_ns: u64,
        slept: bool,
        now_ns: u64,
        span: &Range<u64>,
        mut charge: impl FnMut(Charge),
    ) {
        // A thread's first reading holds all that it did before, which cannot have begun any later.
        self.since_ns.get_or_insert(now_ns.saturating_sub(cpu_ns));
        let time = self.advance(now_ns);
        let short_ns = std::mem::take(&mut self.short_ns);
        for (owner, wall_ns) in self.short.drain(..) {
            charge(Charge {
                owner,
                wall_ns,
                cpu_ns: scaled(wall_ns, cpu_ns.min(short_ns), short_ns),
                asleep_ns: 0,
            });
        }
        let wall_ns = within(time.end - time.start, time.clone(), span);
        let cpu_ns = within(cpu_ns.saturating_sub(short_ns), time, span);
        let asleep_ns = if slept { wall_ns.saturating_sub(cpu_ns) } else { 0 };
        charge(Charge { owner: self.owner, wall_ns, cpu_ns, asleep_ns });
    }

    /// The time just after a reading went to taking it, and is a short turn of no element's.
    pub fn set_aside(&mut self, own_ns: u64, span: &Range<u64>) {
        let owner = self.owner.take();
        self.turn(owner, self.since_ns.unwrap_or(0) + own_ns, span);
    }

    /// The thread ends. If a signal ended it, its last turn has no reading and so no CPU time.
    pub fn finish(&mut self, now_ns: u64, span: &Range<u64>, charge: impl FnMut(Charge)) {
        self.read(self.short_ns, true, now_ns, span, charge);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    const A: Owner = Some((0, Activity::Push));
    const B: Owner = Some((1, Activity::Push));

    /// A takes 10 and then 30, B takes 20 between them, and then B has a long turn of 1,000.
    fn charges(cpu_ns: u64, span: Range<u64>) -> Vec<(Owner, [u64; 3])> {
        let mut clock = Clock::default();
        let mut charges = Vec::new();
        for (owner, now_ns) in [(A, 0), (B, 10), (A, 30), (B, 60)] {
            clock.turn(owner, now_ns, &span);
        }
        clock.read(cpu_ns, true, 1060, &span, |charge| charges.push(charge));
        charges.retain(|charge| charge.wall_ns > 0);
        charges
            .iter()
            .map(|charge| (charge.owner, [charge.wall_ns, charge.cpu_ns, charge.asleep_ns]))
            .collect()
    }

    #[test]
    fn the_long_turn_gets_what_the_short_ones_leave() {
        assert_eq!(charges(260, 0..u64::MAX), [(A, [40, 40, 0]), (B, [20, 20, 0]), (B, [1000, 200, 800])]);
    }

    #[test]
    fn short_turns_never_get_more_than_the_clock_says() {
        assert_eq!(charges(30, 0..u64::MAX), [(A, [40, 20, 0]), (B, [20, 10, 0]), (B, [1000, 0, 1000])]);
    }

    #[test]
    fn a_span_takes_its_share_of_a_turn() {
        assert_eq!(charges(260, 45..560), [(A, [15, 15, 0]), (B, [500, 100, 400])]);
    }
}
