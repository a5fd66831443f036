//! Every GPU's sensors, and every process's use of them, from one reading to the next.

use crate::drm::clients::Clients;
use crate::drm::sysfs::{Card, Meters};
use crate::nvml::Nvml;
use framelight_wire::clock::monotonic_ns;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::Duration;

const FIRST_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Gpu {
    pub card: String,
    pub driver: String,
    /// Its PCI ids, or its name.
    pub model: Option<String>,
    pub pci_address: Option<String>,
    /// Its sensors are then left alone, since reading them would wake it.
    pub is_suspended: bool,
    /// `unit_of` gives their units.
    pub sensors: BTreeMap<String, f64>,
    pub throttled_by: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    pub name: String,
    pub card: String,
    /// Percentages of time. An engine has none until its second reading.
    pub engines: BTreeMap<String, f64>,
    /// Percentages of the cycles that an engine has at its highest clock, where the driver tells.
    pub of_peak: BTreeMap<String, f64>,
    /// Bytes by region. A buffer that is shared counts in each process.
    pub memory: BTreeMap<String, u64>,
}

impl Process {
    /// That of its busiest engine.
    pub fn busy(&self) -> Option<f64> {
        self.engines.values().copied().reduce(f64::max)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Snapshot {
    pub time_ns: u64,
    pub gpus: Vec<Gpu>,
    /// The busiest first.
    pub processes: Vec<Process>,
    /// Those of other users, whose use is missing from the engines' sums.
    pub hidden_processes: u64,
}

#[derive(Default)]
pub struct Watcher {
    meters: Meters,
    clients: Clients,
    nvml: Option<Nvml>,
    has_read: bool,
}

impl Watcher {
    pub fn new() -> Self {
        Self { nvml: Nvml::open(), ..Self::default() }
    }

    /// The first takes a moment, since a rate shows only at the second reading.
    pub fn read(&mut self) -> Snapshot {
        if !std::mem::replace(&mut self.has_read, true) && !self.read_once().gpus.is_empty() {
            std::thread::sleep(FIRST_INTERVAL);
        }
        self.read_once()
    }

    fn read_once(&mut self) -> Snapshot {
        let mut gpus: Vec<_> =
            Card::all().iter().map(|card| self.meters.read(card, monotonic_ns())).collect();
        let (uses, hidden_processes) = self.clients.scan();
        let mut processes = Vec::new();
        for (driver, address, mut process) in uses {
            let is_its =
                |gpu: &Gpu| if address.is_some() { gpu.pci_address == address } else { gpu.driver == driver };
            let place = gpus.iter().position(is_its).unwrap_or_else(|| {
                gpus.push(Gpu {
                    card: address.clone().unwrap_or(driver.clone()),
                    driver: driver.clone(),
                    pci_address: address.clone(),
                    ..Gpu::default()
                });
                gpus.len() - 1
            });
            for (engine, percent) in &process.engines {
                let sum = gpus[place].sensors.entry(format!("engine.{engine}")).or_default();
                *sum = (*sum + percent).min(100.0);
            }
            process.card = gpus[place].card.clone();
            processes.push(process);
        }
        for gpu in &mut gpus {
            let busiest = gpu
                .sensors
                .iter()
                .filter(|(name, _)| name.starts_with("engine."))
                .map(|(_, &percent)| percent)
                .reduce(f64::max);
            busiest.inspect(|&percent| _ = gpu.sensors.entry("busy".into()).or_insert(percent));
        }
        self.nvml.iter_mut().for_each(|nvml| nvml.read(&mut gpus, &mut processes));
        processes.sort_by(|a, b| {
            b.busy().unwrap_or(0.0).total_cmp(&a.busy().unwrap_or(0.0)).then(a.pid.cmp(&b.pid))
        });
        Snapshot { time_ns: monotonic_ns(), gpus, processes, hidden_processes }
    }
}
