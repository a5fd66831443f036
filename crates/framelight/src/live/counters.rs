//! Samples of the GPU's counters, for the capture that is being recorded.

use crate::commands::nanoseconds;
use framelight_capture::{CounterSample, CounterTotals, Fact};
use framelight_gpu_monitor::{Background, Wish};

#[derive(clap::Args)]
pub struct CounterWishes {
    /// Also sample the GPU: counters with commas between, one of Intel's sets, or `all` for its sensors
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    counters: Vec<String>,
    /// How long one of those samples is
    #[arg(long, value_name = "SECONDS", default_value = "0.01", value_parser = nanoseconds, requires = "counters")]
    counter_period: u64,
    /// The GPU to sample: a card, such as card1, or a PCI address [default: the first]
    #[arg(long, value_name = "GPU", requires = "counters")]
    device: Option<String>,
}

pub struct CounterSampling {
    background: Background,
    has_begun: bool,
}

impl CounterSampling {
    pub fn start(
        CounterWishes { counters, counter_period, device }: CounterWishes,
    ) -> anyhow::Result<Option<Self>> {
        let wish = Wish { names: counters, period_ns: counter_period, device, ..Wish::default() };
        Ok((!wish.names.is_empty())
            .then(|| Background::start(&wish))
            .transpose()?
            .map(|background| Self { background, has_begun: false }))
    }

    /// What has come since the last time, with times from `origin_ns`.
    pub fn take(&mut self, origin_ns: u64, is_last: bool) -> (Vec<Fact>, Vec<CounterSample>) {
        let set = (!std::mem::replace(&mut self.has_begun, true))
            .then(|| Fact::CounterSet(self.background.set.clone()));
        let totals = is_last
            .then(|| self.background.finish())
            .flatten()
            .map(|totals| CounterTotals { end_ns: totals.end_ns.saturating_sub(origin_ns), ..totals });
        let mut gathered = self.background.gathered();
        let facts = set
            .into_iter()
            .chain(totals.map(Fact::CounterTotals))
            .chain(gathered.failure.clone().map(|reason| Fact::NoCounters { reason }));
        (
            facts.collect(),
            gathered
                .samples
                .drain(..)
                .filter(|sample| sample.start_ns + sample.duration_ns > origin_ns)
                .map(|sample| sample.since(origin_ns))
                .collect(),
        )
    }
}
