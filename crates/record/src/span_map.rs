//! A map from ranges of addresses to values, in which a new range replaces just what it covers.

use std::collections::BTreeMap;
use std::ops::Range;

/// Invariant: no two ranges overlap, and none is empty.
#[derive(Clone)]
pub struct SpanMap<T> {
    /// The end and the value, by the start.
    spans: BTreeMap<u64, (u64, T)>,
}

impl<T> Default for SpanMap<T> {
    fn default() -> Self {
        Self { spans: BTreeMap::new() }
    }
}

impl<T: Clone> SpanMap<T> {
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    pub fn insert(&mut self, span: Range<u64>, value: T) {
        if span.is_empty() {
            return;
        }
        while let Some((&start, (end, _))) = self.spans.range(..span.end).next_back()
            && *end > span.start
            && let Some((end, old)) = self.spans.remove(&start)
        {
            if end > span.end {
                self.spans.insert(span.end, (end, old.clone()));
            }
            if start < span.start {
                self.spans.insert(start, (span.start, old));
            }
        }
        self.spans.insert(span.start, (span.end, value));
    }

    /// The value at an address, and what is left of its range.
    pub fn get(&self, address: u64) -> Option<(Range<u64>, &T)> {
        let (&start, (end, value)) = self.spans.range(..=address).next_back()?;
        if address < *end { Some((start..*end, value)) } else { None }
    }

    /// The values of the ranges that start at or below an address, the nearest first.
    pub fn below(&self, address: u64) -> impl Iterator<Item = &T> {
        self.spans.range(..=address).rev().map(|(_, (_, value))| value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn each_address_has_the_last_value_that_covered_it(spans in prop::collection::vec((0..40u64, 0..20u64), 0..20)) {
            let mut map = SpanMap::default();
            for (value, &(start, bytes)) in spans.iter().enumerate() {
                map.insert(start..start + bytes, value);
            }
            for address in 0..60 {
                let last = spans.iter().rposition(|&(start, bytes)| (start..start + bytes).contains(&address));
                prop_assert_eq!(map.get(address).map(|(_, &value)| value), last);
            }
        }
    }
}
