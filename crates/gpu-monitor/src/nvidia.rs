//! NVIDIA's counters against time, by CUPTI's PM sampling.

use crate::Error;
use crate::feed::{Feed, Running, Wish};
use framelight_capture::{CounterSample, CounterSet, CounterTotals};
use framelight_gpu_queries::cupti::{Cupti, PmSampler};
use framelight_wire::clock::monotonic_ns;

pub struct Sampler {
    sampler: PmSampler,
    set: CounterSet,
    running: Running,
    started_ns: u64,
    /// When the first sample began and the last ended, on the GPU's clock.
    span: Option<(u64, u64)>,
}

impl Sampler {
    /// Its device is CUDA's number for it.
    pub fn open(wish: &Wish) -> Result<Self, Error> {
        let device =
            wish.device.as_ref().map_or(Ok(0), |device| device.parse()).map_err(|_| {
                Error("for NVIDIA's counters, give the device as CUDA's number for it".into())
            })?;
        let sampler = Cupti::open()
            .and_then(|cupti| {
                cupti
                    .start_driver()
                    .and_then(|()| PmSampler::start(cupti, device, &wish.names, wish.period_ns))
            })
            .map_err(Error)?;
        let set = CounterSet {
            device: sampler.chip.clone(),
            name: "CUPTI".into(),
            counters: sampler.counters.iter().map(framelight_vocabulary::metric_of).collect(),
        };
        Ok(Self { sampler, set, running: Running::default(), started_ns: monotonic_ns(), span: None })
    }
}

impl Feed for Sampler {
    fn set(&self) -> &CounterSet {
        &self.set
    }

    fn read(&mut self) -> Result<Vec<CounterSample>, Error> {
        let mut samples = Vec::new();
        let take = |own: std::ops::Range<u64>, values: Vec<framelight_gpu_queries::Value>| {
            let (first, last) = *self.span.get_or_insert((own.start, own.start));
            let stretch = |start: u64, end: u64| CounterSample {
                start_ns: self.started_ns + start.saturating_sub(first),
                duration_ns: end.saturating_sub(start),
                ..CounterSample::default()
            };
            let sample = CounterSample {
                values: values.into_iter().map(Result::ok).collect(),
                ..stretch(own.start, own.end)
            };
            samples.extend(
                Some(stretch(last, own.start))
                    .filter(|hole| hole.duration_ns > sample.duration_ns / 2)
                    .into_iter()
                    .chain([sample]),
            );
            self.span = Some((first, own.end));
        };
        self.sampler.read(take).map_err(Error)?;
        samples.iter().for_each(|sample| self.running.add(&self.set, sample));
        Ok(samples)
    }

    fn finish(&mut self) -> (Vec<CounterSample>, CounterTotals) {
        (self.read().unwrap_or_default(), self.running.totals())
    }
}
