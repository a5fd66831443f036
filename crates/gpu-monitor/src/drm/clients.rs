//! Finds every process's DRM clients. One that several descriptors or processes share is counted once.

use super::fdinfo::Reading;
use super::{numbered, text};
use crate::system_path;
use crate::watcher::Process;
use framelight_wire::clock::monotonic_ns;
use std::collections::BTreeMap;

/// Its driver, its device, and its id or, if it has none, its process and descriptor.
type Key = (String, Option<String>, Result<u64, (u32, u32)>);

pub fn name_of(pid: u32) -> String {
    text(&system_path(&format!("proc/{pid}/comm"))).unwrap_or_default()
}

#[derive(Default)]
pub struct Clients(BTreeMap<Key, (Reading, u64)>);

impl Clients {
    /// Each process's use of a device, with its driver and address; and how many processes could not be read.
    pub fn scan(&mut self) -> (Vec<(String, Option<String>, Process)>, u64) {
        let (mut found, mut hidden) = (BTreeMap::<Key, (u32, Reading, u64)>::new(), 0);
        for (pid, folder) in numbered(&system_path("proc"), "") {
            hidden += u64::from(
                std::fs::read_dir(folder.join("fdinfo"))
                    .is_err_and(|error| error.kind() == std::io::ErrorKind::PermissionDenied),
            );
            for (descriptor, path) in numbered(&folder.join("fdinfo"), "") {
                let is_other = std::fs::read_link(folder.join(format!("fd/{descriptor}")))
                    .is_ok_and(|file| !file.starts_with("/dev/dri") && !file.starts_with("/dev/accel"));
                let Some(reading) = (!is_other).then(|| Reading::parse(&text(&path)?)).flatten() else {
                    continue;
                };
                let key = (
                    reading.driver.clone(),
                    reading.pci_address.clone(),
                    reading.client.ok_or((pid, descriptor)),
                );
                // These hold a compositor's descriptor for it. Otherwise the lowest pid has it, which is not a child that inherited it.
                if found.get(&key).is_none_or(|(owner, ..)| {
                    ["systemd", "systemd-logind", "elogind", "seatd"].contains(&&*name_of(*owner))
                }) {
                    found.insert(key, (pid, reading, monotonic_ns()));
                }
            }
        }
        let (earlier, mut processes) = (std::mem::take(&mut self.0), BTreeMap::new());
        for (key, (pid, mut reading, time_ns)) in found {
            let process = processes.entry((key.0.clone(), key.1.clone(), pid)).or_insert_with(|| Process {
                pid,
                name: name_of(pid),
                ..Process::default()
            });
            for (engine, load) in earlier
                .get(&key)
                .map(|(before, before_ns)| reading.advance(before, time_ns - before_ns))
                .unwrap_or_default()
            {
                for (sums, percent) in [&mut process.engines, &mut process.of_peak].into_iter().zip(load) {
                    percent.inspect(|percent| {
                        _ = sums
                            .insert(engine.clone(), (sums.get(&engine).unwrap_or(&0.0) + percent).min(100.0))
                    });
                }
            }
            for (region, &bytes) in &reading.memory {
                let sum = process.memory.entry(region.clone()).or_default();
                *sum = sum.saturating_add(bytes);
            }
            self.0.insert(key, (reading, time_ns));
        }
        (
            processes.into_iter().map(|((driver, address, _), process)| (driver, address, process)).collect(),
            hidden,
        )
    }
}
