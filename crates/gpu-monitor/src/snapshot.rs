//! The state of a machine's GPUs at one moment. These types are also the JSON of `top` and of `serve`.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Debug, Default, Serialize, Deserialize, ts_rs::TS)]
pub struct Snapshot {
    pub time_ns: u64,
    pub gpus: Vec<Gpu>,
    /// The busiest process comes first.
    pub processes: Vec<Process>,
    /// How many processes belong to other users. Their use is missing from the engines' sums.
    pub hidden_processes: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ts_rs::TS)]
pub struct Gpu {
    pub card: String,
    pub driver: String,
    /// The PCI vendor and device ids, or the product's name.
    pub model: Option<String>,
    pub pci_address: Option<String>,
    /// A suspended GPU's sensors are left alone, since reading them would wake it.
    pub is_suspended: bool,
    /// [`unit_of`](crate::unit_of) gives the unit of each value.
    pub sensors: BTreeMap<String, f64>,
    pub throttled_by: Vec<String>,
}

/// One process's use of one GPU.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ts_rs::TS)]
pub struct Process {
    pub pid: u32,
    pub name: String,
    pub card: String,
    /// Each engine's load as a percentage of time. An engine has none until its second reading.
    pub engines: BTreeMap<String, f64>,
    /// Each engine's load as a percentage of the cycles at its highest clock, where the driver tells that.
    pub of_peak: BTreeMap<String, f64>,
    /// Bytes in each region of memory. A buffer that is shared counts in each process.
    pub memory: BTreeMap<String, u64>,
}

impl Gpu {
    /// Sets a sensor, unless the value is unknown or an earlier place has already given one.
    pub(crate) fn offer_sensor(&mut self, name: &str, value: Option<f64>) {
        if let Some(value) = value {
            self.sensors.entry(name.into()).or_insert(value);
        }
    }
}

impl Process {
    /// The load of the process's busiest engine.
    pub fn busy(&self) -> Option<f64> {
        self.engines.values().copied().reduce(f64::max)
    }
}
