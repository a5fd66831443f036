//! NVIDIA's sensors and processes, from its management library, which is opened at run time.

use crate::drm::clients::name_of;
use crate::watcher::{Gpu, Process};
use libloading::Library;
use std::collections::BTreeMap;
use std::ffi::CStr;

const MOST_PROCESSES: usize = 1024;
const THROTTLES: [(u64, &str); 2] = [(0x4 | 0x80, "power"), (0x8 | 0x20 | 0x40, "temperature")];

pub struct Nvml {
    library: Library,
    /// By device, the time of the latest sample of its processes.
    seen_us: BTreeMap<u64, u64>,
}

fn text(words: &[u64]) -> String {
    let bytes: Vec<_> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    CStr::from_bytes_until_nul(&bytes).unwrap_or_default().to_string_lossy().into()
}

impl Nvml {
    pub fn open() -> Option<Self> {
        // SAFETY: it is NVIDIA's library, and its start takes no argument.
        unsafe {
            let nvml = Self { library: Library::new("libnvidia-ml.so.1").ok()?, seen_us: BTreeMap::new() };
            nvml.call("nvmlInit_v2", [0; 4]).map(|()| nvml)
        }
    }

    /// # Safety
    /// The first words are valid arguments of that function.
    unsafe fn call(&self, name: &str, [a, b, c, d]: [u64; 4]) -> Option<()> {
        // SAFETY: the caller's promise. A function ignores the registers of arguments that it does not take.
        unsafe {
            (self.library.get::<unsafe extern "C" fn(u64, u64, u64, u64) -> i32>(name.as_bytes()).ok()?(
                a, b, c, d,
            ) == 0)
                .then_some(())
        }
    }

    /// Calls `nvmlDeviceGet` and `what`, with these numbers and then a place for an answer of at most 128 bytes.
    fn get(&self, what: &str, numbers: &[u64]) -> Option<[u64; 16]> {
        let (mut answer, mut words) = ([0; 16], [size_of::<[u64; 16]>() as u64; 4]);
        words[..numbers.len()].copy_from_slice(numbers);
        words[numbers.len()] = answer.as_mut_ptr() as u64;
        // SAFETY: each use below gives the function its numbers, and a text is told its room.
        unsafe { self.call(&format!("nvmlDeviceGet{what}"), words) }.map(|()| answer)
    }

    fn processes(&mut self, device: u64, card: &str) -> Vec<Process> {
        let (mut found, mut count) = (BTreeMap::<u32, Process>::new(), MOST_PROCESSES as u32);
        let new = |pid| Process { pid, name: name_of(pid), card: card.into(), ..Process::default() };
        for what in ["nvmlDeviceGetComputeRunningProcesses_v3", "nvmlDeviceGetGraphicsRunningProcesses_v3"] {
            let (mut listed, mut count) = (vec![[0u64; 3]; MOST_PROCESSES], MOST_PROCESSES as u32);
            // SAFETY: there is room for as many as it is told.
            let answered =
                unsafe { self.call(what, [device, &raw mut count as u64, listed.as_mut_ptr() as u64, 0]) };
            for &[pid, bytes, _] in listed.iter().take(answered.map_or(0, |()| count as usize)) {
                found
                    .entry(pid as u32)
                    .or_insert_with(|| new(pid as u32))
                    .memory
                    .extend((bytes != u64::MAX).then(|| ("vram".into(), bytes)));
            }
        }
        let (mut samples, since_us) =
            (vec![[0u64; 4]; MOST_PROCESSES], self.seen_us.get(&device).copied().unwrap_or(0));
        // SAFETY: the same.
        let answered = unsafe {
            self.call(
                "nvmlDeviceGetProcessUtilization",
                [device, samples.as_mut_ptr() as u64, &raw mut count as u64, since_us],
            )
        };
        for &[pid, time_us, load, video] in samples.iter().take(answered.map_or(0, |()| count as usize)) {
            self.seen_us.insert(device, time_us.max(since_us));
            let engines = [("sm", load as u32), ("enc", video as u32), ("dec", (video >> 32) as u32)]
                .map(|(name, percent)| (name.into(), percent.into()));
            found.entry(pid as u32).or_insert_with(|| new(pid as u32)).engines.extend(engines);
        }
        found.into_values().collect()
    }

    pub fn read(&mut self, gpus: &mut Vec<Gpu>, processes: &mut Vec<Process>) {
        for index in 0..self.get("Count_v2", &[]).map_or(0, |answer| answer[0]) {
            let Some([device, ..]) = self.get("HandleByIndex_v2", &[index]) else { continue };
            let pci_address = self.get("PciInfo_v3", &[device]).map(|info| text(&info[..3]).to_lowercase());
            let place = gpus
                .iter()
                .position(|gpu| pci_address.is_some() && gpu.pci_address == pci_address)
                .unwrap_or_else(|| {
                    gpus.push(Gpu {
                        card: format!("nvidia{index}"),
                        driver: "nvidia".into(),
                        pci_address,
                        ..Gpu::default()
                    });
                    gpus.len() - 1
                });
            let (gpu, word) = (&mut gpus[place], |what, numbers: &[u64], place: usize| {
                self.get(what, &[&[device], numbers].concat()).map(|answer| answer[place])
            });
            let (load, reasons) =
                (word("UtilizationRates", &[], 0), word("CurrentClocksThrottleReasons", &[], 0));
            gpu.throttled_by = THROTTLES
                .iter()
                .filter(|(bits, _)| reasons.unwrap_or(0) & bits != 0)
                .map(|&(_, name)| name.into())
                .collect();
            let sensors = [
                ("busy", load.map(|both| both & u64::from(u32::MAX)), 1.0),
                ("memory_busy", load.map(|both| both >> 32), 1.0),
                ("vram_total", word("MemoryInfo", &[], 0), 1.0),
                ("vram_used", word("MemoryInfo", &[], 2), 1.0),
                ("power", word("PowerUsage", &[], 0), 1e-3),
                ("power_limit", word("EnforcedPowerLimit", &[], 0), 1e-3),
                ("temperature", word("Temperature", &[0], 0), 1.0),
                ("clock", word("ClockInfo", &[0], 0), 1e6),
                ("memory_clock", word("ClockInfo", &[2], 0), 1e6),
                ("throttled", reasons.map(|_| (!gpu.throttled_by.is_empty()).into()), 1.0),
            ];
            gpu.sensors.extend(
                sensors
                    .into_iter()
                    .filter_map(|(name, value, scale)| Some((name.into(), value? as f64 * scale))),
            );
            gpu.model = self.get("Name", &[device]).map(|name| text(&name)).or(gpu.model.take());
            processes.extend(self.processes(device, &gpus[place].card));
        }
    }
}
