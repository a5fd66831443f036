//! Percentiles of any number of times, in bounded memory.

use serde::Serialize;
use std::collections::BTreeMap;

/// Frame times that agree in this many leading bits share a bucket, so percentiles are within 0.1%.
const SIGNIFICANT_BITS: u32 = 11;

/// A histogram of frame times, fine enough to give percentiles.
#[derive(Default)]
pub struct Distribution {
    /// The count and the sum of each bucket, by its lower bound.
    buckets: BTreeMap<u64, (u64, u64)>,
    pub count: u64,
    pub total_ns: u64,
    pub worst_ns: u64,
}

impl Distribution {
    pub fn add(&mut self, ns: u64) {
        let dropped = (u64::BITS - ns.leading_zeros()).saturating_sub(SIGNIFICANT_BITS);
        let (count, sum) = self.buckets.entry(ns >> dropped << dropped).or_default();
        *count += 1;
        *sum = sum.saturating_add(ns);
        self.count += 1;
        self.total_ns = self.total_ns.saturating_add(ns);
        self.worst_ns = self.worst_ns.max(ns);
    }

    /// Each distinct time and how often it occurs, the shortest first.
    pub fn values(&self) -> impl DoubleEndedIterator<Item = (u64, u64)> {
        self.buckets.values().map(|&(count, sum)| (sum / count, count))
    }

    /// Counts in bins of equal width on a logarithmic scale: frame times have a long tail.
    pub fn histogram(&self, bins: usize) -> Vec<Bin> {
        let Some((least_ns, _)) = self.values().next() else { return Vec::new() };
        let low = (least_ns.max(1) as f64 / 1.05).ln();
        let step = ((self.worst_ns.max(1) as f64 * 1.05).ln() - low) / bins as f64;
        let edge = |bin: usize| (low + step * bin as f64).exp() as u64;
        let mut histogram: Vec<_> =
            (0..bins).map(|bin| Bin { from_ns: edge(bin), to_ns: edge(bin + 1), count: 0 }).collect();
        for (ns, count) in self.values() {
            let bin = (((ns as f64).ln() - low) / step) as usize;
            histogram[bin.min(bins - 1)].count += count;
        }
        histogram
    }

    /// The percentile by the nearest-rank method.
    pub fn percentile(&self, percent: u64) -> Option<u64> {
        self.quantile(percent, 100)
    }

    pub fn quantile(&self, parts: u64, whole: u64) -> Option<u64> {
        let mut remaining = (u128::from(self.count) * u128::from(parts)).div_ceil(whole.into()) as u64;
        for (ns, count) in self.values() {
            if count >= remaining {
                return Some(ns);
            }
            remaining -= count;
        }
        None
    }

    /// The mean of those that are no spikes: at most twice the median, and a millisecond.
    pub fn mean_without_spikes(&self) -> Option<u64> {
        self.mean_up_to(self.percentile(50)?.saturating_mul(2).saturating_add(1_000_000))
    }

    pub fn mean_up_to(&self, most_ns: u64) -> Option<u64> {
        let mut count = 0;
        let mut sum_ns = 0u64;
        for (_, &(in_bucket, bucket_ns)) in self.buckets.range(..=most_ns) {
            count += in_bucket;
            sum_ns = sum_ns.saturating_add(bucket_ns);
        }
        sum_ns.checked_div(count)
    }

    /// The mean of the slowest hundredth.
    pub fn slowest_percent_ns(&self) -> Option<u64> {
        let wanted = self.count.div_ceil(100);
        let mut remaining = wanted;
        let mut sum_ns = 0u64;
        for (ns, count) in self.values().rev() {
            let taken = count.min(remaining);
            sum_ns = sum_ns.saturating_add(ns.saturating_mul(taken));
            remaining -= taken;
        }
        sum_ns.checked_div(wanted)
    }
}

#[derive(Serialize, ts_rs::TS)]
pub struct Bin {
    pub from_ns: u64,
    pub to_ns: u64,
    pub count: u64,
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn percentiles_are_within_a_thousandth_of_the_exact_ones(mut times in prop::collection::vec(0..50_000_000u64, 1..400)) {
            let mut distribution = Distribution::default();
            for &ns in &times {
                distribution.add(ns);
            }
            times.sort_unstable();
            let slowest = &times[times.len() - times.len().div_ceil(100)..];
            for (found, exact) in [
                (distribution.percentile(50), times[times.len().div_ceil(2) - 1]),
                (distribution.percentile(99), times[(times.len() * 99).div_ceil(100) - 1]),
                (distribution.slowest_percent_ns(), slowest.iter().sum::<u64>() / slowest.len() as u64),
            ] {
                prop_assert!(found.unwrap().abs_diff(exact) <= exact / 1000);
            }
        }
    }
}
