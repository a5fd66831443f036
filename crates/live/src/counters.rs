//! Samples of the GPU's counters, for the capture that is being recorded.

use framelight_capture::{CounterSample, CounterTotals, Fact};
use framelight_gpu_monitor::{Background, CounterRequest};

pub struct CounterSampling {
    background: Background,
    has_begun: bool,
}

impl CounterSampling {
    pub fn start(request: &CounterRequest) -> anyhow::Result<Self> {
        Ok(Self { background: Background::start(request)?, has_begun: false })
    }

    /// What has come since the last time, with times from `origin_ns`.
    pub fn take(&mut self, origin_ns: u64, is_last: bool) -> (Vec<Fact>, Vec<CounterSample>) {
        let mut facts = Vec::new();
        if !self.has_begun {
            self.has_begun = true;
            facts.push(Fact::CounterSet(self.background.set.clone()));
        }
        if is_last && let Some(totals) = self.background.finish() {
            let end_ns = totals.end_ns.saturating_sub(origin_ns);
            facts.push(Fact::CounterTotals(CounterTotals { end_ns, ..totals }));
        }
        let mut gathered = self.background.gathered();
        if let Some(reason) = gathered.failure.clone() {
            facts.push(Fact::NoCounters { reason });
        }
        let in_capture =
            gathered.samples.drain(..).filter(|sample| sample.start_ns + sample.duration_ns > origin_ns);
        (facts, in_capture.map(|sample| sample.since(origin_ns)).collect())
    }
}
