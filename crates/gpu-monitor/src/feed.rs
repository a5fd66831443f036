//! Chooses the source that has the counters that are wanted.

use crate::drm::sysfs::Card;
use crate::{Error, nvidia, oa, sensors};
use framelight_capture::{CounterSample, CounterSet, CounterTotals};
use framelight_gpu_queries::{EVERYTHING, cupti};

const PERIODS_NS: std::ops::Range<u64> = 100..86_400_000_000_000;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Wish {
    /// One of Intel's sets of metrics.
    pub set: Option<String>,
    /// With none, all of the source's. The first may name the set.
    pub names: Vec<String>,
    /// A card or a PCI address.
    pub device: Option<String>,
    /// How long a sample is.
    pub period_ns: u64,
    /// A process, and its driver's own number for the one context that is to be counted.
    pub context: Option<(u32, u32)>,
}

impl Wish {
    pub(crate) fn tidied(&self) -> Self {
        let names = self
            .names
            .iter()
            .map(|name| name.trim().to_owned())
            .filter(|name| !name.is_empty() && name != EVERYTHING)
            .collect();
        let set = self.set.clone().filter(|set| !set.is_empty() && !set.eq_ignore_ascii_case(sensors::SET));
        Self { names, set, period_ns: self.period_ns.clamp(PERIODS_NS.start, PERIODS_NS.end), ..self.clone() }
    }
}

/// Times are by `CLOCK_MONOTONIC`.
pub trait Feed: Send {
    fn set(&self) -> &CounterSet;
    /// The samples that have been completed since the last time. It does not wait.
    fn read(&mut self) -> Result<Vec<CounterSample>, Error>;
    /// What there is of the last sample, and the totals.
    fn finish(&mut self) -> (Vec<CounterSample>, CounterTotals);
}

#[derive(Default, serde::Serialize, serde::Deserialize)]
pub struct Sets {
    pub sets: Vec<CounterSet>,
    pub refusal: Option<String>,
}

/// Some of another's counters, in the order that was asked for.
struct Chosen {
    feed: Box<dyn Feed>,
    set: CounterSet,
    places: Vec<usize>,
}

impl Chosen {
    fn narrow(&self, mut samples: Vec<CounterSample>) -> Vec<CounterSample> {
        samples.iter_mut().filter(|sample| !sample.values.is_empty()).for_each(|sample| {
            sample.values = self.places.iter().map(|&place| sample.value(place)).collect()
        });
        samples
    }
}

impl Feed for Chosen {
    fn set(&self) -> &CounterSet {
        &self.set
    }

    fn read(&mut self) -> Result<Vec<CounterSample>, Error> {
        self.feed.read().map(|samples| self.narrow(samples))
    }

    fn finish(&mut self) -> (Vec<CounterSample>, CounterTotals) {
        let (samples, totals) = self.feed.finish();
        (
            self.narrow(samples),
            CounterTotals {
                values: self
                    .places
                    .iter()
                    .map(|&place| totals.values.get(place).cloned().flatten())
                    .collect(),
                ..totals
            },
        )
    }
}

fn intel_card(device: Option<&str>) -> Option<Card> {
    Card::all().into_iter().find(|card| {
        matches!(&*card.driver, "i915" | "xe") && device.is_none_or(|device| card.is_called(device))
    })
}

/// A GPU's sensors and then, if it is Intel's, its sets or why they cannot be had.
pub fn sets(device: Option<&str>) -> Result<Sets, Error> {
    let (sensors, intel) = (
        sensors::Sensors::open(device, 1)?.set().clone(),
        intel_card(device).map_or(Ok(Vec::new()), |card| oa::live::sets(&card)),
    );
    Ok(Sets {
        refusal: intel.as_ref().err().map(ToString::to_string),
        sets: [vec![sensors], intel.unwrap_or_default()].concat(),
    })
}

pub fn open(wish: &Wish) -> Result<Box<dyn Feed>, Error> {
    let mut wish = wish.tidied();
    let wants_oa = wish.set.is_some()
        || wish.context.is_some()
        || wish.names.iter().any(|name| !sensors::is_its_name(name));
    let feed: Box<dyn Feed> = match intel_card(wish.device.as_deref()) {
        _ if wish.names.iter().any(|name| cupti::is_its_name(name)) => {
            Box::new(nvidia::Sampler::open(&wish)?)
        }
        Some(card) if wants_oa => Box::new(oa::live::Live::open(&card, &mut wish)?),
        _ => Box::new(sensors::Sensors::open(wish.device.as_deref(), wish.period_ns)?),
    };
    let all = feed.set();
    if let Some(set) = wish.set.as_ref().filter(|_| all.name == sensors::SET) {
        return Err(Error(format!(
            "{} has no set {set}, since only Intel's GPUs have sets; leave it out for the sensors",
            all.device
        )));
    }
    narrow(feed, &wish.names)
}

/// With no `names` it keeps all.
pub(crate) fn narrow(feed: Box<dyn Feed>, names: &[String]) -> Result<Box<dyn Feed>, Error> {
    let all = feed.set();
    let place = |name: &String| {
        let names = || all.counters.iter().map(|counter| &*counter.name);
        names().position(|own| own.eq_ignore_ascii_case(name)).ok_or_else(|| {
            Error(format!(
                "{} of {} has no counter {name}; {}",
                all.name,
                all.device,
                framelight_formulas::suggest(name, names())
            ))
        })
    };
    let places: Vec<_> = names.iter().map(place).collect::<Result<_, _>>()?;
    let set = CounterSet {
        counters: places.iter().map(|&place| all.counters[place].clone()).collect(),
        ..all.clone()
    };
    Ok(if places.is_empty() { feed } else { Box::new(Chosen { feed, set, places }) })
}

/// Totals for a source that has only samples: a sum of what sums, and otherwise a mean over time.
#[derive(Default)]
pub(crate) struct Running {
    sums: Vec<(f64, f64)>,
    totals: CounterTotals,
}

impl Running {
    pub fn add(&mut self, set: &CounterSet, sample: &CounterSample) {
        self.sums.resize(set.counters.len(), (0.0, 0.0));
        for ((sum, weight), (counter, value)) in
            self.sums.iter_mut().zip(set.counters.iter().zip(&sample.values))
        {
            let own = if counter.sums { 1.0 } else { sample.duration_ns as f64 };
            value.inspect(|value| {
                (*sum, *weight) = (*sum + value * own, if counter.sums { 1.0 } else { *weight + own })
            });
        }
        self.totals.end_ns = sample.start_ns + sample.duration_ns;
        *if sample.values.is_empty() { &mut self.totals.losses } else { &mut self.totals.reports } += 1;
    }

    pub fn totals(&self) -> CounterTotals {
        CounterTotals {
            values: self
                .sums
                .iter()
                .map(|(sum, weight)| serde_json::Number::from_f64(sum / weight))
                .collect(),
            ..self.totals.clone()
        }
    }
}
