//! What a profile measured of a range.

use crate::encoding::bytes::{Input, put_sized, put_varint, put_varints};
use crate::model::ids::FrameNumber;
use crate::model::range::RangeKind;
use serde::{Deserialize, Serialize};

/// What a metric's name stands for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ts_rs::TS)]
pub struct Metric {
    pub name: String,
    pub unit: String,
    pub description: String,
    /// `work`, `timing`, `activity` or `throughput`.
    pub category: String,
    /// Whether the values of several ranges may be added.
    pub sums: bool,
    /// For a unit's throughput, the sub-units of which it is the highest.
    #[serde(default)]
    pub parts: Vec<String>,
    /// The most that it can be, in a second if it sums.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub most: Option<f64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Reading {
    pub name: String,
    /// Or why there is none.
    pub value: Result<f64, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, ts_rs::TS)]
pub struct Limiter {
    pub name: String,
    pub evidence: String,
}

/// What one pass counted. Only a profile that is being joined reads these.
#[derive(Clone, Debug, PartialEq)]
pub struct Counts {
    pub range: u64,
    pub readings: Vec<Reading>,
}

/// The outcome of all passes. It repeats what tells its range apart, so that it can be read alone.
#[derive(Clone, Debug, PartialEq)]
pub struct Measurement {
    pub counts: Counts,
    pub kind: RangeKind,
    pub path: String,
    pub start_ns: u64,
    pub limiter: Option<Limiter>,
}

/// How a profile was made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Passes {
    pub count: u64,
    /// The metrics that were asked for, in that order.
    pub metrics: Vec<String>,
    pub differences: Vec<Difference>,
    /// It was made with `--by draws`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_draws: bool,
}

/// The first place at which a pass did other work than the first pass.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Difference {
    pub pid: u32,
    pub frame: FrameNumber,
    pub path: String,
    /// How many ranges lack that pass's values.
    pub ranges: u64,
    pub message: String,
}

/// How often CUDA's sampler found a kernel at one line, for one reason.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ts_rs::TS)]
pub struct KernelSamples {
    pub pid: u32,
    pub kernel: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub reason: String,
    pub samples: u64,
}

fn text(input: &mut Input) -> Option<String> {
    Some(String::from_utf8_lossy(input.sized()?).into())
}

impl Counts {
    pub(crate) fn bytes(&self) -> usize {
        self.readings
            .iter()
            .map(|reading| reading.name.len() + reading.value.as_ref().map_or_else(String::len, |_| 8))
            .sum()
    }

    pub(crate) fn put(&self, out: &mut Vec<u8>) {
        put_varints(out, [self.range, self.readings.len() as u64]);
        for Reading { name, value } in &self.readings {
            put_sized(out, name.as_bytes());
            match value {
                Ok(number) => {
                    put_sized(out, b"");
                    out.extend(number.to_le_bytes());
                }
                Err(reason) => put_sized(out, reason.as_bytes()),
            }
        }
    }

    pub(crate) fn take(input: &mut Input) -> Option<Self> {
        let reading = |input: &mut Input| {
            let name = text(input)?;
            let reason = text(input)?;
            let value = if reason.is_empty() {
                Ok(f64::from_le_bytes(input.take(8)?.try_into().ok()?))
            } else {
                Err(reason)
            };
            Some(Reading { name, value })
        };
        Some(Self { range: input.varint::<i64>()? as u64, readings: input.list(reading)? })
    }
}

impl Measurement {
    pub(crate) fn put(&self, out: &mut Vec<u8>) {
        self.counts.put(out);
        put_varint(out, self.kind as u64);
        put_varint(out, self.start_ns);
        put_sized(out, self.path.as_bytes());
        if let Some(limiter) = &self.limiter {
            put_sized(out, limiter.name.as_bytes());
            put_sized(out, limiter.evidence.as_bytes());
        }
    }

    pub(crate) fn take(input: &mut Input) -> Option<Self> {
        let counts = Counts::take(input)?;
        let kind = RangeKind::from_repr(input.varint()?)?;
        let start_ns = input.varint()?;
        let path = text(input)?;
        let limiter = if input.0.is_empty() {
            None
        } else {
            Some(Limiter { name: text(input)?, evidence: text(input)? })
        };
        Some(Self { counts, kind, path, start_ns, limiter })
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
        fn a_measurement_comes_back_whole_or_not_at_all(readings in prop::collection::vec((".*", prop::result::maybe_ok(0.0..1e18, ".+")), 0..5), path: String, limiter: Option<(String, String)>) {
            let counts = Counts { range: 7, readings: readings.into_iter().map(|(name, value)| Reading { name, value }).collect() };
            let measurement = Measurement { counts, kind: RangeKind::Copy, path, start_ns: 9, limiter: limiter.map(|(name, evidence)| Limiter { name, evidence }) };
            let mut bytes = Vec::new();
            measurement.put(&mut bytes);
            prop_assert_eq!(Measurement::take(&mut Input(&bytes[..bytes.len() - 1])), None);
            prop_assert_eq!(Measurement::take(&mut Input(&bytes)), Some(measurement));
        }
    }
}
