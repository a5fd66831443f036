//! A card's sensors. Any file may be missing or fail, and its sensor is then absent.

use super::{gpu_metrics, number, numbered, text};
use crate::system_path;
use crate::watcher::Gpu;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub struct Card {
    pub name: String,
    pub path: PathBuf,
    pub driver: String,
    pub pci_id: Option<String>,
    pub pci_address: Option<String>,
}

impl Card {
    pub fn all() -> Vec<Self> {
        let card = |(number, path): (u32, PathBuf)| {
            let events = text(&path.join("device/uevent"))?;
            let value =
                |key: &str| events.lines().find_map(|line| Some(line.strip_prefix(key)?.trim().to_owned()));
            Some(Self {
                name: format!("card{number}"),
                driver: value("DRIVER=")?,
                pci_id: value("PCI_ID="),
                pci_address: value("PCI_SLOT_NAME="),
                path,
            })
        };
        numbered(&system_path("sys/class/drm"), "card").into_iter().filter_map(card).collect()
    }

    pub fn is_called(&self, name: &str) -> bool {
        self.name == name || self.pci_address.as_deref() == Some(name)
    }

    /// The render node if there is one, since more users may open that.
    pub fn node(&self) -> PathBuf {
        let render = numbered(&self.path.join("device/drm"), "renderD")
            .first()
            .map(|(number, _)| format!("renderD{number}"));
        system_path("dev/dri").join(render.unwrap_or(self.name.clone()))
    }
}

/// The last reading of each file that only counts up, with its time.
#[derive(Default)]
pub struct Meters(BTreeMap<PathBuf, (f64, u64)>);

fn put(gpu: &mut Gpu, name: &str, value: Option<f64>) {
    value.inspect(|&value| _ = gpu.sensors.entry(name.into()).or_insert(value));
}

fn names_in(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> = std::fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect();
    names.sort();
    names
}

impl Meters {
    /// In a second.
    fn rate(&mut self, path: PathBuf, time_ns: u64) -> Option<f64> {
        let now = number(&path)?;
        let (before, before_ns) = self.0.insert(path, (now, time_ns))?;
        (now >= before && time_ns > before_ns).then(|| (now - before) * 1e9 / (time_ns - before_ns) as f64)
    }

    fn hwmon(&mut self, gpu: &mut Gpu, folder: &Path, time_ns: u64) {
        for file in names_in(folder) {
            let Some((sensor, quantity)) = file.split_once('_') else { continue };
            let (label, scaled) = (text(&folder.join(format!("{sensor}_label"))), |scale: f64| {
                number(&folder.join(&file)).map(|value| value / scale)
            });
            match (
                sensor.trim_end_matches(|letter: char| letter.is_ascii_digit()),
                quantity,
                label.as_deref(),
            ) {
                ("temp", "input", _) => put(
                    gpu,
                    &label.as_ref().map_or("temperature".into(), |label| format!("temperature.{label}")),
                    scaled(1e3),
                ),
                ("freq", "input", Some("mclk")) => put(gpu, "memory_clock", scaled(1.0)),
                ("freq", "input", _) => put(gpu, "clock", scaled(1.0)),
                ("power", "average" | "input", _) => put(gpu, "power", scaled(1e6)),
                ("power", "cap" | "max", _) => {
                    put(gpu, "power_limit", scaled(1e6).filter(|&watts| watts > 0.0))
                }
                // One that stays at 0 is dead.
                ("energy", "input", _) if scaled(1.0) > Some(0.0) => put(
                    gpu,
                    "power",
                    self.rate(folder.join(&file), time_ns).map(|microwatts| microwatts / 1e6),
                ),
                ("fan", "input", _) => put(gpu, "fan", scaled(1.0)),
                _ => {}
            }
        }
    }

    pub fn read(&mut self, card: &Card, time_ns: u64) -> Gpu {
        let (path, device) = (&card.path, card.path.join("device"));
        let is_suspended = text(&device.join("power/runtime_status")).as_deref() == Some("suspended");
        let mut gpu = Gpu {
            card: card.name.clone(),
            driver: card.driver.clone(),
            model: card.pci_id.clone(),
            pci_address: card.pci_address.clone(),
            is_suspended,
            ..Gpu::default()
        };
        if is_suspended {
            return gpu;
        }
        numbered(&device.join("hwmon"), "hwmon")
            .iter()
            .for_each(|(_, folder)| self.hwmon(&mut gpu, folder, time_ns));
        for (name, file, scale) in [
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
        ] {
            put(&mut gpu, name, number(&path.join(file)).map(|value| value * scale));
        }
        put(
            &mut gpu,
            "clock",
            names_in(&device.join("devfreq"))
                .first()
                .and_then(|name| number(&device.join(format!("devfreq/{name}/cur_freq")))),
        );
        let level = text(&device.join("pp_dpm_sclk")).and_then(|levels| {
            levels.lines().find(|line| line.contains('*'))?.split([' ', 'M']).nth(1)?.parse::<f64>().ok()
        });
        put(&mut gpu, "requested_clock", level.map(|mhz| mhz * 1e6));
        for file in ["gt/gt0/rc6_residency_ms", "device/tile0/gt0/gtidle/idle_residency_ms"] {
            put(
                &mut gpu,
                "awake",
                self.rate(path.join(file), time_ns).map(|asleep_ms| (100.0 - asleep_ms / 10.0).max(0.0)),
            );
        }

        let (sensors, mut throttles) = std::fs::read(device.join("gpu_metrics"))
            .ok()
            .and_then(|file| gpu_metrics::parse(&file))
            .unwrap_or_default();
        sensors.into_iter().for_each(|(name, value)| put(&mut gpu, &name, Some(value)));
        for (folder, prefix) in
            [("gt/gt0", "throttle_reason_"), ("device/tile0/gt0/freq0/throttle", "reason_")]
        {
            for file in names_in(&path.join(folder)) {
                if let Some(reason) = file.strip_prefix(prefix).filter(|&reason| reason != "status") {
                    throttles.get_or_insert_default().extend(
                        (number(&path.join(folder).join(&file)) > Some(0.0)).then(|| reason.to_owned()),
                    );
                }
            }
        }
        put(&mut gpu, "throttled", throttles.as_ref().map(|reasons| u8::from(!reasons.is_empty()).into()));
        Gpu { throttled_by: throttles.unwrap_or_default(), ..gpu }
    }
}
