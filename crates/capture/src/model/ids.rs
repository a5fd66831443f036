//! The numbers by which calls and frames are known.
//!
//! Each is a place in a sequence. A count may be added to one, and the distance between two is a count.
//! In JSON, in the page's types and in text, each is a plain number.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::num::ParseIntError;
use std::ops::{Add, AddAssign, Range, Sub};
use std::str::FromStr;

macro_rules! ordinal {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub u64);

        impl $name {
            /// Comes after every real one.
            pub const MAX: Self = Self(u64::MAX);

            #[inline]
            pub fn next(self) -> Self {
                self + 1
            }

            #[inline]
            pub fn saturating_add(self, count: u64) -> Self {
                Self(self.0.saturating_add(count))
            }

            #[inline]
            pub fn saturating_sub(self, count: u64) -> Self {
                Self(self.0.saturating_sub(count))
            }

            /// How far it is after `earlier`, or `None` if it is before that.
            #[inline]
            pub fn since(self, earlier: Self) -> Option<u64> {
                self.0.checked_sub(earlier.0)
            }

            /// The members of a range, in order.
            #[inline]
            pub fn each(range: Range<Self>) -> impl DoubleEndedIterator<Item = Self> {
                (range.start.0..range.end.0).map(Self)
            }
        }

        impl Add<u64> for $name {
            type Output = Self;

            #[inline]
            fn add(self, count: u64) -> Self {
                Self(self.0 + count)
            }
        }

        impl AddAssign<u64> for $name {
            #[inline]
            fn add_assign(&mut self, count: u64) {
                self.0 += count;
            }
        }

        impl Sub<u64> for $name {
            type Output = Self;

            #[inline]
            fn sub(self, count: u64) -> Self {
                Self(self.0 - count)
            }
        }

        impl Sub for $name {
            type Output = u64;

            #[inline]
            fn sub(self, earlier: Self) -> u64 {
                self.0 - earlier.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl FromStr for $name {
            type Err = ParseIntError;

            fn from_str(text: &str) -> Result<Self, ParseIntError> {
                text.parse().map(Self)
            }
        }

        impl ts_rs::TS for $name {
            type WithoutGenerics = Self;
            type OptionInnerType = Self;

            fn name(config: &ts_rs::Config) -> String {
                u64::name(config)
            }

            fn inline(config: &ts_rs::Config) -> String {
                u64::inline(config)
            }
        }
    };
}

ordinal! {
    /// A call's place among all the calls of a capture, in order of entry and from 0.
    CallId
}

ordinal! {
    /// A frame's place among the frames of its process, from 0.
    FrameNumber
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_a_plain_number_in_text_and_in_json() {
        assert_eq!(format!("{:>4}|{:03}", CallId(17), FrameNumber(5)), "  17|005");
        assert_eq!("17".parse(), Ok(CallId(17)));
        assert_eq!(serde_json::to_string(&[FrameNumber(5)]).unwrap(), "[5]");
        assert_eq!(serde_json::from_str::<CallId>("17").unwrap(), CallId(17));
    }

    #[test]
    fn a_distance_is_a_count_and_never_runs_backwards() {
        assert_eq!(CallId(9).since(CallId(4)), Some(5));
        assert_eq!(CallId(4).since(CallId(9)), None);
        assert!(FrameNumber::each(FrameNumber(4)..FrameNumber(6)).eq([FrameNumber(4), FrameNumber(5)]));
    }
}
