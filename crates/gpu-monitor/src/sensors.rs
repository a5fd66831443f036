//! One GPU's sensors and engine loads, as samples.

use crate::feed::{Feed, Running};
use crate::watcher::{Gpu, Watcher};
use crate::{Error, NO_GPU};
use framelight_capture::{CounterSample, CounterSet, CounterTotals, Metric};
use framelight_wire::clock::monotonic_ns;

pub const SET: &str = "sensors";
/// A name may go on with a dot and a label.
const KINDS: [(&str, &str, &str); 15] = [
    ("busy", "percent", "Time in which the GPU worked, or its busiest engine did"),
    ("engine", "percent", "Time in which that engine worked, for the processes that can be seen"),
    ("awake", "percent", "Time in which the GPU was not asleep"),
    ("memory_busy", "percent", "Time in which its memory was in use"),
    ("clock", "hz", "The GPU's clock"),
    ("requested_clock", "hz", "The clock that the driver asked for"),
    ("memory_clock", "hz", "The memory's clock"),
    ("power", "W", "Power drawn; on an APU that includes the CPU's"),
    ("power_limit", "W", "The most power that it may draw"),
    ("temperature", "°C", "A sensor's temperature"),
    ("fan", "rpm", "The fan's speed"),
    ("throttled", "", "1 while power or heat holds the clock down"),
    ("vram_used", "bytes", "Video memory in use"),
    ("vram_total", "bytes", "Video memory"),
    ("gtt_used", "bytes", "System memory that the GPU has mapped"),
];

fn kind_of(name: &str) -> Option<(&'static str, &'static str, &'static str)> {
    KINDS
        .into_iter()
        .find(|(kind, ..)| name.split('.').next().is_some_and(|own| own.eq_ignore_ascii_case(kind)))
}

pub fn is_its_name(name: &str) -> bool {
    kind_of(name).is_some()
}

pub fn unit_of(sensor: &str) -> &'static str {
    kind_of(sensor).map_or("", |(_, unit, _)| unit)
}

/// The order in which sensors are shown.
pub fn rank_of(sensor: &str) -> Option<usize> {
    kind_of(sensor).and_then(|kind| KINDS.iter().position(|own| *own == kind))
}

pub struct Sensors {
    watcher: Watcher,
    set: CounterSet,
    card: String,
    period_ns: u64,
    last_ns: u64,
    running: Running,
}

impl Sensors {
    pub fn open(device: Option<&str>, period_ns: u64) -> Result<Self, Error> {
        let mut watcher = Watcher::new();
        let gpus = watcher.read().gpus;
        let chosen = gpus.iter().find(|gpu| {
            device.is_none_or(|device| gpu.card == device || gpu.pci_address.as_deref() == Some(device))
        });
        let Gpu { card, driver, sensors, .. } =
            chosen.ok_or_else(|| match device.filter(|_| !gpus.is_empty()) {
                Some(device) => Error(format!(
                    "there is no GPU {device}; choose among {}",
                    gpus.iter().map(|gpu| &*gpu.card).collect::<Vec<_>>().join(", ")
                )),
                None => Error(NO_GPU.into()),
            })?;
        let mut names: Vec<_> = sensors.keys().map(|name| &**name).chain(["busy"]).collect();
        names.sort_by_key(|name| (rank_of(name), *name));
        names.dedup();
        let metric = |name: &str| {
            kind_of(name).map(|(_, unit, about)| Metric {
                name: name.into(),
                unit: unit.into(),
                description: about.into(),
                category: "activity".into(),
                most: (unit == "percent").then_some(100.0),
                ..Metric::default()
            })
        };
        let set = CounterSet {
            device: format!("{card} ({driver})"),
            name: SET.into(),
            counters: names.into_iter().filter_map(metric).collect(),
        };
        Ok(Self {
            watcher,
            set,
            card: card.clone(),
            period_ns,
            last_ns: monotonic_ns(),
            running: Running::default(),
        })
    }

    fn sample(&mut self) -> CounterSample {
        let snapshot = self.watcher.read();
        let (gpu, start_ns) = (
            snapshot.gpus.iter().find(|gpu| gpu.card == self.card),
            std::mem::replace(&mut self.last_ns, snapshot.time_ns),
        );
        let values =
            self.set.counters.iter().map(|counter| gpu?.sensors.get(&counter.name).copied()).collect();
        let sample = CounterSample {
            start_ns,
            duration_ns: snapshot.time_ns - start_ns,
            values,
            contexts: Vec::new(),
        };
        self.running.add(&self.set, &sample);
        sample
    }
}

impl Feed for Sensors {
    fn set(&self) -> &CounterSet {
        &self.set
    }

    fn read(&mut self) -> Result<Vec<CounterSample>, Error> {
        Ok(Vec::from_iter((monotonic_ns() - self.last_ns >= self.period_ns).then(|| self.sample())))
    }

    fn finish(&mut self) -> (Vec<CounterSample>, CounterTotals) {
        (vec![self.sample()], self.running.totals())
    }
}
