//! One GPU's sensors and engine loads, as a source of counters.

use crate::error::Error;
use crate::snapshot::Gpu;
use crate::source::{CounterSource, RunningTotals, SENSORS_SET};
use crate::watcher::Watcher;
use framelight_capture::{CounterSample, CounterSet, CounterTotals, Metric};
use framelight_wire::clock::monotonic_ns;

/// A sensor's name is that of its kind, or that with a dot and a label, as in `temperature.edge`.
struct Kind {
    name: &'static str,
    unit: &'static str,
    description: &'static str,
}

const fn kind(name: &'static str, unit: &'static str, description: &'static str) -> Kind {
    Kind { name, unit, description }
}

/// Sensors are shown in this order.
const KINDS: [Kind; 15] = [
    kind("busy", "percent", "Time in which the GPU worked, or its busiest engine did"),
    kind("engine", "percent", "Time in which that engine worked, for the processes that can be seen"),
    kind("awake", "percent", "Time in which the GPU was not asleep"),
    kind("memory_busy", "percent", "Time in which its memory was in use"),
    kind("clock", "hz", "The GPU's clock"),
    kind("requested_clock", "hz", "The clock that the driver asked for"),
    kind("memory_clock", "hz", "The memory's clock"),
    kind("power", "W", "Power drawn; on an APU that includes the CPU's"),
    kind("power_limit", "W", "The most power that it may draw"),
    kind("temperature", "°C", "A sensor's temperature"),
    kind("fan", "rpm", "The fan's speed"),
    kind("throttled", "", "1 while power or heat holds the clock down"),
    kind("vram_used", "bytes", "Video memory in use"),
    kind("vram_total", "bytes", "Video memory"),
    kind("gtt_used", "bytes", "System memory that the GPU has mapped"),
];

/// Where a sensor comes in the order in which sensors are shown.
pub fn rank_of(sensor: &str) -> Option<usize> {
    let (kind_name, _label) = sensor.split_once('.').unwrap_or((sensor, ""));
    KINDS.iter().position(|kind| kind.name.eq_ignore_ascii_case(kind_name))
}

pub fn is_sensor(name: &str) -> bool {
    rank_of(name).is_some()
}

pub fn unit_of(sensor: &str) -> &'static str {
    rank_of(sensor).map_or("", |rank| KINDS[rank].unit)
}

fn describe(sensor: &str) -> Option<Metric> {
    let kind = &KINDS[rank_of(sensor)?];
    Some(Metric {
        name: sensor.into(),
        unit: kind.unit.into(),
        description: kind.description.into(),
        category: "activity".into(),
        most: (kind.unit == "percent").then_some(100.0),
        ..Metric::default()
    })
}

/// Finds the GPU with this card's name or PCI address. With no `device` it is the first.
fn choose_gpu<'a>(gpus: &'a [Gpu], device: Option<&str>) -> Result<&'a Gpu, Error> {
    let first = gpus.first().ok_or(Error::NoGpu)?;
    let Some(device) = device else { return Ok(first) };
    let named = gpus.iter().find(|gpu| gpu.card == device || gpu.pci_address.as_deref() == Some(device));
    named.ok_or_else(|| Error::UnknownGpu {
        device: device.into(),
        cards: gpus.iter().map(|gpu| gpu.card.clone()).collect(),
    })
}

pub struct Sensors {
    watcher: Watcher,
    set: CounterSet,
    card: String,
    period_ns: u64,
    /// When the sample that is in progress began.
    start_ns: u64,
    totals: RunningTotals,
}

impl Sensors {
    pub fn open(device: Option<&str>, period_ns: u64) -> Result<Self, Error> {
        let mut watcher = Watcher::new();
        let gpus = watcher.read().gpus;
        let Gpu { card, driver, sensors, .. } = choose_gpu(&gpus, device)?;
        // On some drivers `busy` has a value only once a process uses the GPU.
        let mut names: Vec<_> = sensors.keys().map(String::as_str).chain(["busy"]).collect();
        names.sort_by_key(|name| (rank_of(name), *name));
        names.dedup();
        let set = CounterSet {
            device: format!("{card} ({driver})"),
            name: SENSORS_SET.into(),
            counters: names.into_iter().filter_map(describe).collect(),
        };
        let totals = RunningTotals::default();
        Ok(Self { watcher, set, card: card.clone(), period_ns, start_ns: monotonic_ns(), totals })
    }

    fn take_sample(&mut self) -> CounterSample {
        let snapshot = self.watcher.read();
        let gpu = snapshot.gpus.iter().find(|gpu| gpu.card == self.card);
        let sample = CounterSample {
            start_ns: self.start_ns,
            duration_ns: snapshot.time_ns - self.start_ns,
            values: self
                .set
                .counters
                .iter()
                .map(|counter| gpu?.sensors.get(&counter.name).copied())
                .collect(),
            contexts: Vec::new(),
        };
        self.start_ns = snapshot.time_ns;
        self.totals.add(&self.set, &sample);
        sample
    }
}

impl CounterSource for Sensors {
    fn set(&self) -> &CounterSet {
        &self.set
    }

    fn read(&mut self) -> Result<Vec<CounterSample>, Error> {
        let is_due = monotonic_ns() - self.start_ns >= self.period_ns;
        Ok(if is_due { vec![self.take_sample()] } else { Vec::new() })
    }

    fn finish(&mut self) -> (Vec<CounterSample>, CounterTotals) {
        let last = self.take_sample();
        (vec![last], self.totals.totals())
    }
}
