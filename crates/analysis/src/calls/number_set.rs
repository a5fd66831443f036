//! A `SET` on the command line: `7`, `10-20,35` or `100-`.

use std::ops::RangeInclusive;
use std::str::FromStr;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NumberSet(Vec<RangeInclusive<u64>>);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SetError {
    #[error("`{0}` is not a number or a span; write a set as 7, 10-20,35 or 100-")]
    Malformed(String),
    #[error("the span {first}-{last} runs backwards; write {last}-{first}")]
    Backwards { first: u64, last: u64 },
}

impl NumberSet {
    pub fn spans(&self) -> &[RangeInclusive<u64>] {
        &self.0
    }

    pub fn contains(&self, number: u64) -> bool {
        self.overlaps(number..=number)
    }

    /// The span from its least member to its greatest.
    pub fn bounds(&self) -> RangeInclusive<u64> {
        let least = self.0.iter().map(|span| *span.start()).min().unwrap_or(u64::MAX);
        let greatest = self.0.iter().map(|span| *span.end()).max().unwrap_or(0);
        least..=greatest
    }

    pub fn overlaps(&self, other: RangeInclusive<u64>) -> bool {
        self.0.iter().any(|span| span.start().max(other.start()) <= span.end().min(other.end()))
    }
}

impl From<RangeInclusive<u64>> for NumberSet {
    fn from(span: RangeInclusive<u64>) -> Self {
        Self(vec![span])
    }
}

impl FromStr for NumberSet {
    type Err = SetError;

    fn from_str(text: &str) -> Result<Self, SetError> {
        let span = |part: &str| {
            let number =
                |digits: &str| digits.trim().parse().map_err(|_| SetError::Malformed(part.trim().into()));
            // Text pasted from a document has an en dash.
            let (first, last) = part.split_once(['-', '–']).unwrap_or((part, part));
            let first = number(first)?;
            let last = if last.trim().is_empty() { u64::MAX } else { number(last)? };
            if first <= last { Ok(first..=last) } else { Err(SetError::Backwards { first, last }) }
        };
        text.trim().trim_end_matches(',').split(',').map(span).collect::<Result<_, _>>().map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    #[test]
    fn mistakes_are_named() {
        assert_eq!("3,x".parse::<NumberSet>(), Err(SetError::Malformed("x".into())));
        assert_eq!("-4".parse::<NumberSet>(), Err(SetError::Malformed("-4".into())));
        assert_eq!("9-2".parse::<NumberSet>(), Err(SetError::Backwards { first: 9, last: 2 }));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_set_holds_what_was_written(one in 0..50u64, from in 0..50u64, more in 0..9u64, rest in 0..80u64, tried in 0..80u64) {
            let set: NumberSet = format!(" {one}, {from} - {},{rest}-", from + more).parse().unwrap();
            prop_assert_eq!(set.contains(tried), tried == one || (from..=from + more).contains(&tried) || tried >= rest);
        }
    }
}
