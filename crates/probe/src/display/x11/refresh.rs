//! Works out a display's period from the times and counts of its refreshes.
//!
//! One time may be late by milliseconds, so the period is taken over all the refreshes since the rate last
//! changed. It is believed only while each new stretch of them agrees with those before.

/// The least number of refreshes in a stretch.
const STRETCH: u64 = 24;
/// A stretch agrees if its period is within one part in this many.
const TOLERANCE: u64 = 32;

#[derive(Clone, Copy)]
pub struct Sample {
    pub time_ns: u64,
    pub count: u64,
}

impl Sample {
    fn period_since(self, earlier: Self) -> Option<u64> {
        self.time_ns.checked_sub(earlier.time_ns)?.checked_div(self.count.checked_sub(earlier.count)?)
    }
}

#[derive(Default)]
pub struct RefreshMeter {
    /// Where the steady run began, and where its latest stretch did.
    starts: Option<(Sample, Sample)>,
    period_ns: Option<u64>,
}

impl RefreshMeter {
    /// Returns the period, unless it is not known yet or varies.
    pub fn add(&mut self, sample: Sample) -> Option<u64> {
        let (run, stretch) = *self.starts.get_or_insert((sample, sample));
        if sample.count.wrapping_sub(stretch.count) < STRETCH {
            return self.period_ns;
        }
        self.period_ns = None;
        self.starts = match (stretch.period_since(run), sample.period_since(stretch)) {
            // The window has moved to a display with another count.
            (_, None) => None,
            (Some(earlier_ns), Some(latest_ns))
                if earlier_ns.abs_diff(latest_ns) <= earlier_ns / TOLERANCE =>
            {
                self.period_ns = sample.period_since(run);
                Some((run, sample))
            }
            _ => Some((stretch, sample)),
        };
        self.period_ns
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn periods(time_of: impl Fn(u64) -> u64) -> Vec<Option<u64>> {
        let mut meter = RefreshMeter::default();
        (0..200).map(|count| meter.add(Sample { time_ns: time_of(count), count })).collect()
    }

    #[test]
    fn late_times_hardly_move_a_steady_period() {
        let periods = periods(|count| count * 16_666_667 + count % 5 * 1_000_000);
        assert_eq!(periods[47], None);
        assert!(periods[48..].iter().all(|period| period.unwrap().abs_diff(16_666_667) < 100_000));
    }

    #[test]
    fn a_rate_that_keeps_changing_has_no_period() {
        assert!(periods(|count| count * 7_000_000 + count * count * 20_000).iter().all(Option::is_none));
    }
}
