//! Reduces one figure of a pipeline, which may have a value for every buffer, to a bounded number of points.
//!
//! Values fall into intervals of a tenth of a second, which double in length whenever there are too many. The
//! latest values are also kept one by one for a few seconds, in case they turn out to lie round a burst.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

const FIRST_GRAIN_NS: u64 = 100_000_000;
const MOST_INTERVALS: usize = 2048;
const RECENT_NS: u64 = 8_000_000_000;
const MOST_RECENT: usize = 8192;
const MOST_DETAILS: usize = 1 << 16;

/// What an interval's values mean, and so how they are summed up.
#[derive(Clone, Copy, PartialEq)]
pub enum Summary {
    /// The highest, and then the last until there is another.
    Level,
    /// The highest, and 0 where there is none.
    Peak,
    /// Their sum for each second.
    Rate,
    /// Nanoseconds of CPU time, as a percentage of one core.
    Load,
}

#[derive(Clone, Copy)]
struct Interval {
    sum: f64,
    most: f64,
    first_ns: u64,
    last: (u64, f64),
}

impl Interval {
    fn join(&mut self, other: Self) {
        self.sum += other.sum;
        self.most = self.most.max(other.most);
        self.first_ns = self.first_ns.min(other.first_ns);
        if other.last.0 >= self.last.0 {
            self.last = other.last;
        }
    }
}

pub struct Series {
    summary: Summary,
    grain_ns: u64,
    intervals: BTreeMap<u64, Interval>,
    recent: VecDeque<(u64, f64)>,
    details: BTreeMap<u64, f64>,
    /// The time that the details cover, in order.
    detailed_ns: Vec<Range<u64>>,
}

impl Series {
    pub fn new(summary: Summary) -> Self {
        Self {
            summary,
            grain_ns: FIRST_GRAIN_NS,
            intervals: BTreeMap::new(),
            recent: VecDeque::new(),
            details: BTreeMap::new(),
            detailed_ns: Vec::new(),
        }
    }

    fn join(&mut self, added: Interval) {
        let number = added.first_ns / self.grain_ns;
        self.intervals.entry(number).and_modify(|known| known.join(added)).or_insert(added);
    }

    pub fn add(&mut self, time_ns: u64, value: f64) {
        self.join(Interval { sum: value, most: value, first_ns: time_ns, last: (time_ns, value) });
        if self.intervals.len() > MOST_INTERVALS {
            self.grain_ns *= 2;
            for interval in std::mem::take(&mut self.intervals).into_values() {
                self.join(interval);
            }
        }
        if matches!(self.summary, Summary::Level | Summary::Peak) {
            while self.recent.len() >= MOST_RECENT
                || self.recent.front().is_some_and(|old| old.0 + RECENT_NS < time_ns)
            {
                self.recent.pop_front();
            }
            self.recent.push_back((time_ns, value));
        }
    }

    /// Spreads an amount evenly over a span.
    pub fn spread(&mut self, span_ns: Range<u64>, amount: f64) {
        if span_ns.is_empty() {
            return self.add(span_ns.start, amount);
        }
        let mut start_ns = span_ns.start;
        while start_ns < span_ns.end {
            let end_ns = span_ns.end.min((start_ns / self.grain_ns + 1) * self.grain_ns);
            self.add(start_ns, amount * (end_ns - start_ns) as f64 / (span_ns.end - span_ns.start) as f64);
            start_ns = end_ns;
        }
    }

    /// Keeps each value in a span that has just passed.
    pub fn keep_details(&mut self, span_ns: Range<u64>) {
        let Some(&(oldest_ns, _)) = self.recent.front() else { return };
        let start_ns = span_ns.start.max(oldest_ns).max(self.detailed_ns.last().map_or(0, |last| last.end));
        let span_ns = start_ns..span_ns.end;
        if !span_ns.is_empty() && self.details.len() < MOST_DETAILS {
            self.details.extend(self.recent.iter().filter(|(time_ns, _)| span_ns.contains(time_ns)).copied());
            self.detailed_ns.push(span_ns);
        }
    }

    /// By which series of one kind are ranked.
    pub fn weight(&self) -> f64 {
        match self.summary {
            Summary::Level | Summary::Peak => self.intervals.values().map(|interval| interval.most).sum(),
            Summary::Rate | Summary::Load => self.intervals.values().map(|interval| interval.sum).sum(),
        }
    }

    /// Each value holds until the next.
    pub fn points(self) -> BTreeMap<u64, f64> {
        let mut points = BTreeMap::new();
        let mut earlier_ns = None;
        for (&number, interval) in &self.intervals {
            let end_ns = (number + 1) * self.grain_ns;
            let (last_ns, last) = interval.last;
            match self.summary {
                Summary::Level => points.extend([(interval.first_ns, interval.most), (end_ns, last)]),
                Summary::Peak => points.extend([(interval.first_ns, interval.most), (end_ns, 0.0)]),
                Summary::Load => {
                    let percent = 100.0 * interval.sum / self.grain_ns as f64;
                    points.extend([(end_ns - self.grain_ns, percent), (end_ns, 0.0)]);
                }
                // From one interval's last buffer to the next one's, so that a steady rate does not flicker.
                Summary::Rate => {
                    if let Some(start_ns) = earlier_ns.replace(last_ns) {
                        let rate = interval.sum * 1e9 / (last_ns - start_ns) as f64;
                        points.extend([(start_ns, rate), (last_ns, 0.0)]);
                    }
                }
            }
            // There is no gap to fill between neighbours.
            if matches!(self.summary, Summary::Level | Summary::Peak)
                && self.intervals.contains_key(&(number + 1))
            {
                points.remove(&end_ns);
            }
        }
        let is_end_of_peaks = |value: f64| self.summary == Summary::Peak && value == 0.0;
        points.retain(|time_ns, value| {
            let place = self.detailed_ns.partition_point(|span| span.end <= *time_ns);
            is_end_of_peaks(*value) || self.detailed_ns.get(place).is_none_or(|span| !span.contains(time_ns))
        });
        points.extend(self.details);
        points
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    const MS: u64 = 1_000_000;

    #[test]
    fn a_long_run_keeps_few_points_but_each_value_round_a_burst_and_every_spike() {
        let mut series = Series::new(Summary::Level);
        for tick in 0..100_000 {
            series.add(tick * 10 * MS, if tick == 77 { 9.0 } else { 1.0 });
            if tick == 5000 {
                series.keep_details(49_000 * MS..50_000 * MS);
            }
        }
        let points = series.points();
        assert!(points.len() <= MOST_INTERVALS + 100, "{}", points.len());
        assert_eq!(points.range(49_000 * MS..50_000 * MS).count(), 100);
        assert_eq!(points.values().copied().reduce(f64::max), Some(9.0));
    }

    #[test]
    fn a_steady_rate_and_a_steady_load_are_flat() {
        let mut rate = Series::new(Summary::Rate);
        let mut load = Series::new(Summary::Load);
        for frame in 0..25 {
            rate.add(frame * 40 * MS, 1.0);
            load.spread(frame * 40 * MS..(frame + 1) * 40 * MS, 10e6);
        }
        for series in [rate, load] {
            let mut values: Vec<_> = series.points().into_values().collect();
            values.dedup();
            assert_eq!(values, [25.0, 0.0]);
        }
    }
}
