//! NVIDIA's counters against time, by CUPTI's PM sampling.

use crate::error::Error;
use crate::source::{CounterRequest, CounterSource, RunningTotals};
use framelight_capture::{CounterSample, CounterSet, CounterTotals};
use framelight_gpu_queries::cupti::{Cupti, PmSampler};
use framelight_wire::clock::monotonic_ns;
use std::ops::Range;

pub struct PmSampling {
    sampler: PmSampler,
    set: CounterSet,
    totals: RunningTotals,
    /// The first sample is taken to begin at this time by `CLOCK_MONOTONIC`.
    started_ns: u64,
    /// From the start of the first sample to the end of the latest, on the GPU's clock.
    sampled: Option<Range<u64>>,
}

fn cupti_error(reason: String) -> Error {
    Error::Cupti { reason }
}

impl PmSampling {
    /// The request's device is CUDA's number for the GPU.
    pub fn open(request: &CounterRequest) -> Result<Self, Error> {
        let device = match &request.device {
            Some(number) => number.parse().map_err(|_| Error::NotACudaDevice)?,
            None => 0,
        };
        let cupti = Cupti::open().map_err(cupti_error)?;
        cupti.start_driver().map_err(cupti_error)?;
        let sampler =
            PmSampler::start(cupti, device, &request.names, request.period_ns).map_err(cupti_error)?;
        let set = CounterSet {
            device: sampler.chip.clone(),
            name: "CUPTI".into(),
            counters: sampler.counters.iter().map(framelight_vocabulary::metric_of).collect(),
        };
        Ok(Self { sampler, set, totals: RunningTotals::default(), started_ns: monotonic_ns(), sampled: None })
    }
}

impl CounterSource for PmSampling {
    fn set(&self) -> &CounterSet {
        &self.set
    }

    fn read(&mut self) -> Result<Vec<CounterSample>, Error> {
        let mut samples = Vec::new();
        let outcome = self.sampler.read(|span, values| {
            let sampled = self.sampled.get_or_insert(span.start..span.start);
            let empty_sample = |start: u64, end: u64| CounterSample {
                start_ns: self.started_ns + start.saturating_sub(sampled.start),
                duration_ns: end.saturating_sub(start),
                ..CounterSample::default()
            };
            let gap = empty_sample(sampled.end, span.start);
            let values = values.into_iter().map(Result::ok).collect();
            let sample = CounterSample { values, ..empty_sample(span.start, span.end) };
            // A gap of more than half a period means that samples were lost.
            if gap.duration_ns > sample.duration_ns / 2 {
                samples.push(gap);
            }
            samples.push(sample);
            sampled.end = span.end;
        });
        outcome.map_err(cupti_error)?;
        for sample in &samples {
            self.totals.add(&self.set, sample);
        }
        Ok(samples)
    }

    fn finish(&mut self) -> (Vec<CounterSample>, CounterTotals) {
        let samples = self.read().unwrap_or_default();
        (samples, self.totals.totals())
    }
}
