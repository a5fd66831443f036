//! Turns the probe's ticks into nanoseconds since the capture began.
//!
//! Each round reads both clocks, and times in between are interpolated. So there is no pause for
//! calibration, and the result follows `CLOCK_MONOTONIC` through slewing and suspend.

use framelight_wire::clock::{TickSource, Ticks, monotonic_ns, read_together};
use std::convert::Infallible;

/// A shorter span would give a noisy rate.
const SHORTEST_BASELINE_NS: u64 = 500_000;
const RATE_SHIFT: u32 = 32;

pub fn tick_source() -> TickSource {
    let kernel_clock =
        std::fs::read_to_string("/sys/devices/system/clocksource/clocksource0/current_clocksource");
    TickSource::for_kernel_clock(kernel_clock.unwrap_or_default().trim())
}

#[derive(Clone, Copy)]
struct Reading {
    ticks: Ticks,
    ns: u64,
}

impl Reading {
    fn take(source: TickSource) -> Self {
        let Ok((ticks, ns)) = read_together(|| source.now(), || Ok::<_, Infallible>(monotonic_ns()));
        Self { ticks: if source == TickSource::Monotonic { Ticks(ns) } else { ticks }, ns }
    }
}

pub struct Timebase {
    pub source: TickSource,
    pub origin_ns: u64,
    baseline: Reading,
    latest: Reading,
    /// Nanoseconds a tick, as a fixed-point number.
    rate: i64,
}

impl Timebase {
    pub fn new(source: TickSource) -> Self {
        Self::starting_at(source, Reading::take(source))
    }

    fn starting_at(source: TickSource, first: Reading) -> Self {
        Self { source, origin_ns: first.ns, baseline: first, latest: first, rate: 1 << RATE_SHIFT }
    }

    /// Starts a round.
    pub fn advance(&mut self) {
        self.advance_to(Reading::take(self.source));
    }

    fn advance_to(&mut self, reading: Reading) {
        self.latest = reading;
        let ns = reading.ns - self.baseline.ns;
        if ns >= SHORTEST_BASELINE_NS {
            // A counter may restart after a suspend; then the old rate is the best there is.
            if let Some(Ticks(ticks @ 1..)) = reading.ticks.checked_sub(self.baseline.ticks) {
                self.rate = ((u128::from(ns) << RATE_SHIFT) / u128::from(ticks)) as i64;
            }
            self.baseline = reading;
        }
    }

    /// The ticks at which the round began.
    pub fn watermark(&self) -> Ticks {
        self.latest.ticks
    }

    /// The time at which the round began.
    pub fn now_ns(&self) -> u64 {
        self.latest.ns - self.origin_ns
    }

    /// How long so many ticks are.
    pub fn length_ns(&self, ticks: Ticks) -> u64 {
        ((u128::from(ticks.0) * self.rate as u128) >> RATE_SHIFT) as u64
    }

    pub fn ticks_per_microsecond(&self) -> u64 {
        (1000 << RATE_SHIFT) / self.rate.max(1) as u64
    }

    /// Replaces a time that is yet to come, as after a stray write or a counter's restart.
    #[inline(always)]
    pub fn plausible(&self, ticks: Ticks) -> Ticks {
        const SLACK_TICKS: Ticks = Ticks(1 << 30);
        if ticks > self.latest.ticks + SLACK_TICKS && ticks > self.source.now() {
            self.latest.ticks
        } else {
            ticks
        }
    }

    #[inline(always)]
    pub fn to_ns(&self, ticks: Ticks) -> u64 {
        let since = self.plausible(ticks).wrapping_sub(self.latest.ticks).0 as i64;
        self.now_ns()
            .saturating_add_signed(((i128::from(since) * i128::from(self.rate)) >> RATE_SHIFT) as i64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_between_readings_follow_the_rate_of_their_own_round() {
        let mut timebase =
            Timebase::starting_at(TickSource::Monotonic, Reading { ticks: Ticks(1000), ns: 50 });
        timebase.advance_to(Reading { ticks: Ticks(4_001_000), ns: 1_000_050 });
        assert_eq!(timebase.to_ns(Ticks(2_001_000)), 500_000);
        timebase.advance_to(Reading { ticks: Ticks(6_001_000), ns: 2_000_050 });
        assert_eq!(timebase.to_ns(Ticks(5_001_000)), 1_500_000);
        assert_eq!(timebase.to_ns(Ticks(u64::MAX)), 2_000_000);
    }
}
