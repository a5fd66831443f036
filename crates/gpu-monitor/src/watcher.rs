//! Takes snapshots of every GPU's sensors and of every process's use of them.

use crate::drm::clients::{Clients, DeviceUse};
use crate::drm::sysfs::{Card, SensorReader};
use crate::nvml::Nvml;
use crate::snapshot::{Gpu, Process, Snapshot};
use framelight_wire::clock::monotonic_ns;
use std::time::Duration;

/// The first snapshot's rates are measured over this time.
const FIRST_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Watcher {
    sensors: SensorReader,
    clients: Clients,
    nvml: Option<Nvml>,
    has_read: bool,
}

impl Watcher {
    pub fn new() -> Self {
        Self { nvml: Nvml::open(), ..Self::default() }
    }

    /// Rates are those since the last call. The first call takes a moment, since a rate needs two readings.
    pub fn read(&mut self) -> Snapshot {
        if !self.has_read {
            self.has_read = true;
            let baseline = self.read_once();
            if !baseline.gpus.is_empty() {
                std::thread::sleep(FIRST_INTERVAL);
            }
        }
        self.read_once()
    }

    fn read_once(&mut self) -> Snapshot {
        let mut gpus = Vec::new();
        for card in Card::all() {
            gpus.push(self.sensors.read(&card, monotonic_ns()));
        }
        let scan = self.clients.scan();
        let mut processes = Vec::new();
        for used in scan.uses {
            let gpu = find_or_add_gpu(&mut gpus, &used);
            for (engine, percent) in &used.process.engines {
                let sum = gpu.sensors.entry(format!("engine.{engine}")).or_default();
                *sum = (*sum + percent).min(100.0);
            }
            processes.push(Process { card: gpu.card.clone(), ..used.process });
        }
        for gpu in &mut gpus {
            let engines = gpu.sensors.iter().filter(|(name, _)| name.starts_with("engine."));
            let busiest = engines.map(|(_, &percent)| percent).reduce(f64::max);
            gpu.offer_sensor("busy", busiest);
        }
        if let Some(nvml) = &mut self.nvml {
            nvml.read(&mut gpus, &mut processes);
        }
        let load = |process: &Process| process.busy().unwrap_or(0.0);
        processes.sort_by(|a, b| load(b).total_cmp(&load(a)).then(a.pid.cmp(&b.pid)));
        Snapshot { time_ns: monotonic_ns(), gpus, processes, hidden_processes: scan.hidden_processes }
    }
}

/// A process may use a device that has no card in sysfs, such as an accelerator.
fn find_or_add_gpu<'a>(gpus: &'a mut Vec<Gpu>, used: &DeviceUse) -> &'a mut Gpu {
    let known = gpus.iter().position(|gpu| match used.pci_address {
        Some(_) => gpu.pci_address == used.pci_address,
        None => gpu.driver == used.driver,
    });
    let index = known.unwrap_or(gpus.len());
    if known.is_none() {
        gpus.push(Gpu {
            card: used.pci_address.as_ref().unwrap_or(&used.driver).clone(),
            driver: used.driver.clone(),
            pci_address: used.pci_address.clone(),
            ..Gpu::default()
        });
    }
    &mut gpus[index]
}
