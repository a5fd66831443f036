//! A `SET` on the command line: `7`, `10-20,35` or `100-`.

use framelight_capture::{CallId, FrameNumber};
use std::ops::RangeInclusive;
use std::str::FromStr;

/// What a set can hold.
pub trait Member: Copy + Ord {
    fn new(number: u64) -> Self;
}

impl Member for CallId {
    fn new(number: u64) -> Self {
        Self(number)
    }
}

impl Member for FrameNumber {
    fn new(number: u64) -> Self {
        Self(number)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NumberSet<T>(Vec<RangeInclusive<T>>);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SetError {
    #[error("`{0}` is not a number or a span; write a set as 7, 10-20,35 or 100-")]
    Malformed(String),
    #[error("the span {first}-{last} runs backwards; write {last}-{first}")]
    Backwards { first: u64, last: u64 },
}

impl<T: Member> NumberSet<T> {
    pub fn of_numbers(span: RangeInclusive<u64>) -> Self {
        (T::new(*span.start())..=T::new(*span.end())).into()
    }

    pub fn spans(&self) -> &[RangeInclusive<T>] {
        &self.0
    }

    pub fn contains(&self, number: T) -> bool {
        self.overlaps(number..=number)
    }

    /// The span from its least member to its greatest.
    pub fn bounds(&self) -> RangeInclusive<T> {
        let least = self.0.iter().map(|span| *span.start()).min().unwrap_or(T::new(u64::MAX));
        let greatest = self.0.iter().map(|span| *span.end()).max().unwrap_or(T::new(0));
        least..=greatest
    }

    pub fn overlaps(&self, other: RangeInclusive<T>) -> bool {
        self.0.iter().any(|span| span.start().max(other.start()) <= span.end().min(other.end()))
    }
}

impl<T> From<RangeInclusive<T>> for NumberSet<T> {
    fn from(span: RangeInclusive<T>) -> Self {
        Self(vec![span])
    }
}

impl<T: Member> FromStr for NumberSet<T> {
    type Err = SetError;

    fn from_str(text: &str) -> Result<Self, SetError> {
        let span = |part: &str| {
            let number =
                |digits: &str| digits.trim().parse().map_err(|_| SetError::Malformed(part.trim().into()));
            // Text pasted from a document has an en dash.
            let (first, last) = part.split_once(['-', '–']).unwrap_or((part, part));
            let first = number(first)?;
            let last = if last.trim().is_empty() { u64::MAX } else { number(last)? };
            if first <= last {
                Ok(T::new(first)..=T::new(last))
            } else {
                Err(SetError::Backwards { first, last })
            }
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
        assert_eq!("3,x".parse::<NumberSet<CallId>>(), Err(SetError::Malformed("x".into())));
        assert_eq!("-4".parse::<NumberSet<CallId>>(), Err(SetError::Malformed("-4".into())));
        assert_eq!("9-2".parse::<NumberSet<CallId>>(), Err(SetError::Backwards { first: 9, last: 2 }));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_set_holds_what_was_written(one in 0..50u64, from in 0..50u64, more in 0..9u64, rest in 0..80u64, tried in 0..80u64) {
            let set: NumberSet<CallId> = format!(" {one}, {from} - {},{rest}-", from + more).parse().unwrap();
            prop_assert_eq!(set.contains(CallId(tried)), tried == one || (from..=from + more).contains(&tried) || tried >= rest);
        }
    }
}
