//! What every source of counters has in common: the request that opens it, and the way that it is read.

use crate::error::Error;
use framelight_capture::{CounterSample, CounterSet, CounterTotals};
use framelight_gpu_queries::EVERYTHING;
use serde::{Deserialize, Serialize};

/// The name of the set that every GPU has.
pub const SENSORS_SET: &str = "sensors";

const MIN_PERIOD_NS: u64 = 100;
const MAX_PERIOD_NS: u64 = 24 * 3600 * 1_000_000_000;

/// Which counters to sample, and how often.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CounterRequest {
    /// The name of one of Intel's sets of metrics.
    pub set: Option<String>,
    /// An empty list asks for all of the source's counters. The first name may be that of a set.
    pub names: Vec<String>,
    /// A card's name or a PCI address.
    pub device: Option<String>,
    /// The length of a sample.
    pub period_ns: u64,
    /// To count one context alone: the pid of its process, and the driver's number for it.
    pub context: Option<(u32, u32)>,
}

impl CounterRequest {
    /// The same request without the words that only spell out a default, and with a period in range.
    pub(crate) fn normalized(&self) -> Self {
        let trimmed = self.names.iter().map(|name| name.trim().to_owned());
        Self {
            set: self.set.clone().filter(|set| !set.is_empty() && !set.eq_ignore_ascii_case(SENSORS_SET)),
            names: trimmed.filter(|name| !name.is_empty() && name != EVERYTHING).collect(),
            device: self.device.clone(),
            period_ns: self.period_ns.clamp(MIN_PERIOD_NS, MAX_PERIOD_NS),
            context: self.context,
        }
    }
}

/// Counters that are being sampled. Times are by `CLOCK_MONOTONIC`.
pub trait CounterSource: Send {
    fn set(&self) -> &CounterSet;
    /// Returns the samples that have been completed since the last call, without waiting.
    fn read(&mut self) -> Result<Vec<CounterSample>, Error>;
    /// Returns the remaining samples, of which the last may be short, and the totals.
    fn finish(&mut self) -> (Vec<CounterSample>, CounterTotals);
}

/// The sets of counters that a GPU offers.
#[derive(Default, Serialize, Deserialize, ts_rs::TS)]
pub struct Sets {
    /// The sensors come first.
    pub sets: Vec<CounterSet>,
    /// Why Intel's sets are missing from the list.
    pub refusal: Option<String>,
}

/// Keeps only the named counters of a source, in the order of the names. With no names it keeps all.
pub fn select(source: Box<dyn CounterSource>, names: &[String]) -> Result<Box<dyn CounterSource>, Error> {
    if names.is_empty() {
        return Ok(source);
    }
    let all = source.set();
    let known = all.counters.iter().map(|counter| counter.name.as_str());
    let mut indexes = Vec::new();
    for name in names {
        let Some(index) = known.clone().position(|known| known.eq_ignore_ascii_case(name)) else {
            return Err(Error::UnknownCounter {
                device: all.device.clone(),
                set: all.name.clone(),
                counter: name.clone(),
                suggestion: framelight_formulas::suggest(name, known),
            });
        };
        indexes.push(index);
    }
    let counters = indexes.iter().map(|&index| all.counters[index].clone()).collect();
    let set = CounterSet { device: all.device.clone(), name: all.name.clone(), counters };
    Ok(Box::new(Selection { source, set, indexes }))
}

struct Selection {
    source: Box<dyn CounterSource>,
    set: CounterSet,
    /// Where each counter of `set` is in the source's own set.
    indexes: Vec<usize>,
}

impl Selection {
    fn select_values(&self, samples: &mut [CounterSample]) {
        for sample in samples {
            // A sample with no values stands for lost reports, and must stay empty.
            if !sample.values.is_empty() {
                sample.values = self.indexes.iter().map(|&index| sample.value(index)).collect();
            }
        }
    }
}

impl CounterSource for Selection {
    fn set(&self) -> &CounterSet {
        &self.set
    }

    fn read(&mut self) -> Result<Vec<CounterSample>, Error> {
        let mut samples = self.source.read()?;
        self.select_values(&mut samples);
        Ok(samples)
    }

    fn finish(&mut self) -> (Vec<CounterSample>, CounterTotals) {
        let (mut samples, totals) = self.source.finish();
        self.select_values(&mut samples);
        let values = self.indexes.iter().map(|&index| totals.values.get(index)?.clone()).collect();
        (samples, CounterTotals { values, ..totals })
    }
}

/// Makes totals for a source that has only samples: a sum of each count, and a mean over time of the rest.
#[derive(Default)]
pub struct RunningTotals {
    counters: Vec<WeightedSum>,
    totals: CounterTotals,
}

/// The total is `sum / weight`, which is not a number until there is a value.
#[derive(Clone, Default)]
struct WeightedSum {
    sum: f64,
    weight: f64,
}

impl RunningTotals {
    pub fn add(&mut self, set: &CounterSet, sample: &CounterSample) {
        self.counters.resize(set.counters.len(), WeightedSum::default());
        let duration_ns = sample.duration_ns as f64;
        for (index, (total, counter)) in self.counters.iter_mut().zip(&set.counters).enumerate() {
            let Some(value) = sample.value(index) else { continue };
            if counter.sums {
                total.sum += value;
                total.weight = 1.0;
            } else {
                total.sum += value * duration_ns;
                total.weight += duration_ns;
            }
        }
        self.totals.end_ns = sample.start_ns + sample.duration_ns;
        if sample.values.is_empty() {
            self.totals.losses += 1;
        } else {
            self.totals.reports += 1;
        }
    }

    pub fn totals(&self) -> CounterTotals {
        let values = self.counters.iter().map(|total| serde_json::Number::from_f64(total.sum / total.weight));
        CounterTotals { values: values.collect(), ..self.totals.clone() }
    }
}
