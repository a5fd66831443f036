//! Sensors and processes of NVIDIA's GPUs, whose driver puts neither in sysfs or fdinfo.

mod library;

use crate::drm::clients::process_name;
use crate::snapshot::{Gpu, Process};
use library::{Device, Library};
use nvml_wrapper_sys::bindings as sys;
use std::collections::BTreeMap;

const POWER_THROTTLES: u32 =
    sys::nvmlClocksThrottleReasonSwPowerCap | sys::nvmlClocksThrottleReasonHwPowerBrakeSlowdown;
const TEMPERATURE_THROTTLES: u32 = sys::nvmlClocksThrottleReasonHwSlowdown
    | sys::nvmlClocksThrottleReasonSwThermalSlowdown
    | sys::nvmlClocksThrottleReasonHwThermalSlowdown;
/// The library's `NVML_VALUE_NOT_AVAILABLE`.
const UNKNOWN_BYTES: u64 = u64::MAX;

pub struct Nvml {
    library: Library,
    /// For each device's index, the time of the latest sample of its processes' loads.
    last_sample_us: BTreeMap<u32, u64>,
}

impl Nvml {
    pub fn open() -> Option<Self> {
        Some(Self { library: Library::open()?, last_sample_us: BTreeMap::new() })
    }

    /// Adds to the GPUs that sysfs has shown, and adds those that it has not.
    pub fn read(&mut self, gpus: &mut Vec<Gpu>, processes: &mut Vec<Process>) {
        for index in 0..self.library.device_count().unwrap_or(0) {
            let Some(device) = self.library.device(index) else { continue };
            let gpu = find_or_add_gpu(gpus, index, device.pci_address());
            read_sensors(&device, gpu);
            processes.extend(read_processes(
                &device,
                &gpu.card,
                self.last_sample_us.entry(index).or_default(),
            ));
        }
    }
}

fn find_or_add_gpu(gpus: &mut Vec<Gpu>, device_index: u32, pci_address: Option<String>) -> &mut Gpu {
    let known = gpus.iter().position(|gpu| pci_address.is_some() && gpu.pci_address == pci_address);
    let index = known.unwrap_or(gpus.len());
    if known.is_none() {
        let card = format!("nvidia{device_index}");
        gpus.push(Gpu { card, driver: "nvidia".into(), pci_address, ..Gpu::default() });
    }
    &mut gpus[index]
}

fn read_sensors(device: &Device, gpu: &mut Gpu) {
    let reasons = device.throttle_reasons();
    gpu.throttled_by.clear();
    for (bits, name) in [(POWER_THROTTLES, "power"), (TEMPERATURE_THROTTLES, "temperature")] {
        if reasons.unwrap_or(0) & u64::from(bits) != 0 {
            gpu.throttled_by.push(name.into());
        }
    }
    let is_throttled = !gpu.throttled_by.is_empty();
    let utilization = device.utilization();
    let memory = device.memory();
    let watts = |milliwatts: u32| f64::from(milliwatts) * 1e-3;
    let hz = |mhz: u32| f64::from(mhz) * 1e6;
    let sensors: [(&str, Option<f64>); 10] = [
        ("busy", utilization.map(|percent| percent.gpu.into())),
        ("memory_busy", utilization.map(|percent| percent.memory.into())),
        ("vram_total", memory.map(|bytes| bytes.total as f64)),
        ("vram_used", memory.map(|bytes| bytes.used as f64)),
        ("power", device.power_milliwatts().map(watts)),
        ("power_limit", device.power_limit_milliwatts().map(watts)),
        ("temperature", device.temperature_celsius().map(f64::from)),
        ("clock", device.clock_mhz(sys::nvmlClockType_enum_NVML_CLOCK_GRAPHICS).map(hz)),
        ("memory_clock", device.clock_mhz(sys::nvmlClockType_enum_NVML_CLOCK_MEM).map(hz)),
        ("throttled", reasons.map(|_| is_throttled.into())),
    ];
    for (name, value) in sensors {
        if let Some(value) = value {
            gpu.sensors.insert(name.into(), value);
        }
    }
    if let Some(name) = device.name() {
        gpu.model = Some(name);
    }
}

fn read_processes(device: &Device, card: &str, last_sample_us: &mut u64) -> Vec<Process> {
    let new_process =
        |&pid: &u32| Process { pid, name: process_name(pid), card: card.into(), ..Process::default() };
    let mut processes = BTreeMap::new();
    for running in device.running_processes() {
        let process = processes.entry(running.pid).or_insert_with_key(new_process);
        if running.usedGpuMemory != UNKNOWN_BYTES {
            process.memory.insert("vram".into(), running.usedGpuMemory);
        }
    }
    let since_us = *last_sample_us;
    for load in device.process_loads(since_us) {
        *last_sample_us = load.timeStamp.max(since_us);
        let process = processes.entry(load.pid).or_insert_with_key(new_process);
        for (engine, percent) in [("sm", load.smUtil), ("enc", load.encUtil), ("dec", load.decUtil)] {
            process.engines.insert(engine.into(), percent.into());
        }
    }
    processes.into_values().collect()
}
