//! Samples of a whole GPU's counters against time.

use crate::encoding::bytes::{Input, put_varints};
use crate::model::measurement::Metric;
use crate::model::summary::MAX_NUMBER;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The counters that each sample has.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ts_rs::TS)]
pub struct CounterSet {
    pub device: String,
    pub name: String,
    pub counters: Vec<Metric>,
}

/// Each is worked out once over the whole time, and is no sum or mean of samples.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CounterTotals {
    pub values: Vec<Option<serde_json::Number>>,
    pub end_ns: u64,
    pub reports: u64,
    /// How often reports were lost.
    pub losses: u64,
    /// How many reports Intel's unit wrote for each reason.
    #[serde(default)]
    pub reasons: BTreeMap<String, u64>,
}

/// A stretch in which the GPU ran one context, known by the hardware's own id.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ts_rs::TS)]
pub struct ContextRun {
    pub start_ns: u64,
    pub duration_ns: u64,
    pub context: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ts_rs::TS)]
pub struct CounterSample {
    pub start_ns: u64,
    pub duration_ns: u64,
    /// There are none for a stretch whose reports were lost.
    pub values: Vec<Option<f64>>,
    pub contexts: Vec<ContextRun>,
}

impl CounterSample {
    pub fn value(&self, counter: usize) -> Option<f64> {
        self.values.get(counter).copied().flatten()
    }

    /// Makes its times count from `origin_ns`. What began before that still ends when it did.
    pub fn since(mut self, origin_ns: u64) -> Self {
        let shift = |start_ns: &mut u64, duration_ns: &mut u64| {
            *duration_ns = duration_ns.saturating_sub(origin_ns.saturating_sub(*start_ns));
            *start_ns = start_ns.saturating_sub(origin_ns);
        };
        self.contexts.retain(|run| run.start_ns >= origin_ns || run.start_ns + run.duration_ns > origin_ns);
        for run in &mut self.contexts {
            shift(&mut run.start_ns, &mut run.duration_ns);
        }
        shift(&mut self.start_ns, &mut self.duration_ns);
        self
    }

    pub(crate) fn put(&self, out: &mut Vec<u8>) {
        put_varints(out, [self.start_ns, self.duration_ns, self.contexts.len() as u64]);
        for run in &self.contexts {
            put_varints(
                out,
                [run.start_ns.saturating_sub(self.start_ns), run.duration_ns, run.context.into()],
            );
        }
        out.extend(self.values.iter().flat_map(|value| value.unwrap_or(f64::NAN).to_le_bytes()));
    }

    pub(crate) fn take(input: &mut Input) -> Option<Self> {
        let number = |input: &mut Input| input.varint::<u64>().filter(|&number| number < MAX_NUMBER);
        let start_ns = number(input)?;
        let duration_ns = number(input)?;
        let contexts = input.list(|input| {
            Some(ContextRun {
                start_ns: start_ns + number(input)?,
                duration_ns: number(input)?,
                context: input.varint()?,
            })
        })?;
        let values = input
            .0
            .as_chunks()
            .0
            .iter()
            .map(|&bytes| Some(f64::from_le_bytes(bytes)).filter(|value| value.is_finite()))
            .collect();
        Some(Self { start_ns, duration_ns, values, contexts })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_across_the_origin_does_not_overlap_the_next() {
        let sample = |start_ns, duration_ns, runs: &[(u64, u64, u32)]| CounterSample {
            start_ns,
            duration_ns,
            values: vec![Some(1.0)],
            contexts: runs
                .iter()
                .map(|&(start_ns, duration_ns, context)| ContextRun { start_ns, duration_ns, context })
                .collect(),
        };
        let whole = sample(90, 40, &[(90, 5, 1), (95, 20, 2), (115, 15, 3)]);
        assert_eq!(whole.since(100), sample(0, 30, &[(0, 15, 2), (15, 15, 3)]));
    }
}
