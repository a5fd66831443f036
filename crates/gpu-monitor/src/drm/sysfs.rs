//! Finds the cards in sysfs, and reads their sensors.
//!
//! Each driver keeps its sensors in other files, and a file may be missing or fail on any one card. So every
//! known place is tried on every card, and the first place that has a value for a sensor gives it.

use super::files::{names_in, numbered_entries, read_number, read_text};
use super::gpu_metrics;
use crate::snapshot::Gpu;
use crate::sysroot::system_path;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// A sensor, a file under the card's folder that holds one number, and the factor to the sensor's unit.
const PLAIN_FILES: [(&str, &str, f64); 10] = [
    ("busy", "device/gpu_busy_percent", 1.0),
    ("memory_busy", "device/mem_busy_percent", 1.0),
    ("vram_used", "device/mem_info_vram_used", 1.0),
    ("vram_total", "device/mem_info_vram_total", 1.0),
    ("gtt_used", "device/mem_info_gtt_used", 1.0),
    ("clock", "gt_act_freq_mhz", 1e6),
    ("clock", "gt/gt0/rps_act_freq_mhz", 1e6),
    ("clock", "device/tile0/gt0/freq0/act_freq", 1e6),
    ("requested_clock", "gt_cur_freq_mhz", 1e6),
    ("requested_clock", "device/tile0/gt0/freq0/cur_freq", 1e6),
];
/// i915 and xe count in these files the milliseconds that the GPU has slept.
const SLEEP_FILES: [&str; 2] = ["gt/gt0/rc6_residency_ms", "device/tile0/gt0/gtidle/idle_residency_ms"];
/// i915 and xe have a file for each reason to throttle, in these folders and with these prefixes.
const THROTTLE_FILES: [(&str, &str); 2] =
    [("gt/gt0", "throttle_reason_"), ("device/tile0/gt0/freq0/throttle", "reason_")];

pub struct Card {
    pub name: String,
    pub path: PathBuf,
    pub driver: String,
    pub pci_id: Option<String>,
    pub pci_address: Option<String>,
}

impl Card {
    pub fn all() -> Vec<Self> {
        let folders = numbered_entries(&system_path("sys/class/drm"), "card");
        folders.into_iter().filter_map(|(number, path)| Self::read(number, path)).collect()
    }

    fn read(number: u32, path: PathBuf) -> Option<Self> {
        let uevent = read_text(&path.join("device/uevent"))?;
        let value =
            |key: &str| uevent.lines().find_map(|line| Some(line.strip_prefix(key)?.trim().to_owned()));
        Some(Self {
            name: format!("card{number}"),
            driver: value("DRIVER=")?,
            pci_id: value("PCI_ID="),
            pci_address: value("PCI_SLOT_NAME="),
            path,
        })
    }

    pub fn is_called(&self, name: &str) -> bool {
        self.name == name || self.pci_address.as_deref() == Some(name)
    }

    /// The card's file in `/dev/dri`. It is the render node if there is one, since more users may open that.
    pub fn node(&self) -> PathBuf {
        let name = match numbered_entries(&self.path.join("device/drm"), "renderD").first() {
            Some((number, _)) => format!("renderD{number}"),
            None => self.name.clone(),
        };
        system_path("dev/dri").join(name)
    }
}

/// The clock of a GPU that the kernel's devfreq governs, as on Arm boards.
fn devfreq_hz(device: &Path) -> Option<f64> {
    let folder = device.join("devfreq");
    read_number(&folder.join(names_in(&folder).first()?).join("cur_freq"))
}

/// amdgpu lists its clock levels, and marks the present one with a star: `1: 700Mhz *`.
fn amdgpu_level_hz(device: &Path) -> Option<f64> {
    let levels = read_text(&device.join("pp_dpm_sclk"))?;
    let present = levels.lines().find(|line| line.contains('*'))?;
    let mhz: f64 = present.split([' ', 'M']).nth(1)?.parse().ok()?;
    Some(mhz * 1e6)
}

/// Leaves `reasons` as `None` if the card has none of Intel's files.
fn add_intel_throttle_reasons(card: &Card, reasons: &mut Option<Vec<String>>) {
    for (folder, prefix) in THROTTLE_FILES {
        let folder = card.path.join(folder);
        for file in names_in(&folder) {
            let Some(reason) = file.strip_prefix(prefix).filter(|&reason| reason != "status") else {
                continue;
            };
            let reasons = reasons.get_or_insert_default();
            if read_number(&folder.join(&file)).is_some_and(|flag| flag > 0.0) {
                reasons.push(reason.into());
            }
        }
    }
}

#[derive(Default)]
pub struct SensorReader {
    /// The last value of each file that only counts up, with the time at which it was read.
    last_counts: BTreeMap<PathBuf, (f64, u64)>,
}

impl SensorReader {
    pub fn read(&mut self, card: &Card, time_ns: u64) -> Gpu {
        let device = card.path.join("device");
        let mut gpu = Gpu {
            card: card.name.clone(),
            driver: card.driver.clone(),
            model: card.pci_id.clone(),
            pci_address: card.pci_address.clone(),
            is_suspended: read_text(&device.join("power/runtime_status")).as_deref() == Some("suspended"),
            ..Gpu::default()
        };
        if gpu.is_suspended {
            return gpu;
        }
        for (_, folder) in numbered_entries(&device.join("hwmon"), "hwmon") {
            for file in names_in(&folder) {
                self.read_hwmon_file(&mut gpu, &folder, &file, time_ns);
            }
        }
        for (sensor, file, scale) in PLAIN_FILES {
            gpu.offer_sensor(sensor, read_number(&card.path.join(file)).map(|value| value * scale));
        }
        gpu.offer_sensor("clock", devfreq_hz(&device));
        gpu.offer_sensor("requested_clock", amdgpu_level_hz(&device));
        for file in SLEEP_FILES {
            let asleep_ms = self.rise_per_second(&card.path.join(file), time_ns);
            gpu.offer_sensor("awake", asleep_ms.map(|asleep_ms| (100.0 - asleep_ms / 10.0).max(0.0)));
        }

        let metrics_file = std::fs::read(device.join("gpu_metrics")).unwrap_or_default();
        let metrics = gpu_metrics::parse(&metrics_file).unwrap_or_default();
        for (sensor, value) in metrics.sensors {
            gpu.offer_sensor(&sensor, Some(value));
        }
        let mut throttled_by = metrics.throttled_by;
        add_intel_throttle_reasons(card, &mut throttled_by);
        if let Some(reasons) = throttled_by {
            gpu.offer_sensor("throttled", Some(if reasons.is_empty() { 0.0 } else { 1.0 }));
            gpu.throttled_by = reasons;
        }
        gpu
    }

    /// A file of hwmon is named like `temp1_input`: a type of sensor, a channel's number and an item.
    fn read_hwmon_file(&mut self, gpu: &mut Gpu, folder: &Path, file: &str, time_ns: u64) {
        let Some((channel, item)) = file.split_once('_') else { return };
        let kind = channel.trim_end_matches(|character: char| character.is_ascii_digit());
        let path = folder.join(file);
        let label = || read_text(&folder.join(format!("{channel}_label")));
        let divided_by = |divisor: f64| read_number(&path).map(|value| value / divisor);
        match (kind, item) {
            ("temp", "input") => match label() {
                Some(label) => gpu.offer_sensor(&format!("temperature.{label}"), divided_by(1e3)),
                None => gpu.offer_sensor("temperature", divided_by(1e3)),
            },
            ("freq", "input") => {
                let sensor = if label().as_deref() == Some("mclk") { "memory_clock" } else { "clock" };
                gpu.offer_sensor(sensor, read_number(&path));
            }
            ("power", "average" | "input") => gpu.offer_sensor("power", divided_by(1e6)),
            ("power", "cap" | "max") => {
                gpu.offer_sensor("power_limit", divided_by(1e6).filter(|&watts| watts > 0.0));
            }
            // A count of energy that stays at 0 is not connected.
            ("energy", "input") if read_number(&path).is_some_and(|microjoules| microjoules > 0.0) => {
                let microwatts = self.rise_per_second(&path, time_ns);
                gpu.offer_sensor("power", microwatts.map(|microwatts| microwatts / 1e6));
            }
            ("fan", "input") => gpu.offer_sensor("fan", read_number(&path)),
            _ => {}
        }
    }

    /// There is no rate at the first reading, or when the count has wrapped.
    fn rise_per_second(&mut self, path: &Path, time_ns: u64) -> Option<f64> {
        let count = read_number(path)?;
        let (last_count, last_ns) = self.last_counts.insert(path.into(), (count, time_ns))?;
        if count < last_count || time_ns <= last_ns {
            return None;
        }
        Some((count - last_count) * 1e9 / (time_ns - last_ns) as f64)
    }
}
