//! Finds every process's DRM clients, and adds up each process's use of each device.
//!
//! A client is one opening of a device. `dup`, `fork` and descriptor passing make it appear in several
//! descriptors and processes, each with the same figures, so it is counted once and given to one process.

use super::fdinfo::Reading;
use super::files::{numbered_entries, read_text};
use crate::snapshot::Process;
use crate::sysroot::system_path;
use framelight_wire::clock::monotonic_ns;
use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;

/// These open the device for a compositor, and keep a copy of the descriptor.
const SEAT_MANAGERS: [&str; 4] = ["systemd", "systemd-logind", "elogind", "seatd"];

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ClientKey {
    driver: String,
    pci_address: Option<String>,
    id: ClientId,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum ClientId {
    Numbered(u64),
    /// The driver does not number its clients, so each descriptor is taken for one.
    Descriptor {
        pid: u32,
        descriptor: u32,
    },
}

struct Client {
    pid: u32,
    reading: Reading,
    time_ns: u64,
}

/// One process's use of one device. The process's `card` is not filled in.
pub struct DeviceUse {
    pub driver: String,
    pub pci_address: Option<String>,
    pub process: Process,
}

pub struct Scan {
    pub uses: Vec<DeviceUse>,
    /// How many processes this user may not look at.
    pub hidden_processes: u64,
}

#[derive(Default)]
pub struct Clients {
    last_scan: BTreeMap<ClientKey, Client>,
}

pub fn process_name(pid: u32) -> String {
    read_text(&system_path(&format!("proc/{pid}/comm"))).unwrap_or_default()
}

/// Reading a link costs less than reading fdinfo, and rules out most descriptors.
fn is_other_file(link: &Path) -> bool {
    link.read_link().is_ok_and(|file| !file.starts_with("/dev/dri") && !file.starts_with("/dev/accel"))
}

/// Adds the clients of the process whose folder in `/proc` this is. Processes must come in order of pid.
fn add_clients_of(pid: u32, folder: &Path, clients: &mut BTreeMap<ClientKey, Client>) {
    for (descriptor, fdinfo) in numbered_entries(&folder.join("fdinfo"), "") {
        if is_other_file(&folder.join(format!("fd/{descriptor}"))) {
            continue;
        }
        let Some(reading) = read_text(&fdinfo).and_then(|text| Reading::parse(&text)) else { continue };
        let key = ClientKey {
            driver: reading.driver.clone(),
            pci_address: reading.pci_address.clone(),
            id: reading.client.map_or(ClientId::Descriptor { pid, descriptor }, ClientId::Numbered),
        };
        // The lowest pid keeps a client, since a higher one is likely to be a child that inherited it.
        let is_taken =
            clients.get(&key).is_some_and(|owner| !SEAT_MANAGERS.contains(&process_name(owner.pid).as_str()));
        if !is_taken {
            clients.insert(key, Client { pid, reading, time_ns: monotonic_ns() });
        }
    }
}

fn add_percent(sums: &mut BTreeMap<String, f64>, engine: &str, percent: Option<f64>) {
    if let Some(percent) = percent {
        let sum = sums.entry(engine.into()).or_default();
        *sum = (*sum + percent).min(100.0);
    }
}

impl Clients {
    /// Loads are those since the last scan.
    pub fn scan(&mut self) -> Scan {
        let mut clients = BTreeMap::new();
        let mut hidden_processes = 0;
        for (pid, folder) in numbered_entries(&system_path("proc"), "") {
            match std::fs::read_dir(folder.join("fdinfo")) {
                Err(error) if error.kind() == ErrorKind::PermissionDenied => hidden_processes += 1,
                _ => add_clients_of(pid, &folder, &mut clients),
            }
        }

        let mut processes = BTreeMap::new();
        for (key, client) in &mut clients {
            let pid = client.pid;
            let process = processes
                .entry((key.driver.clone(), key.pci_address.clone(), pid))
                .or_insert_with(|| Process { pid, name: process_name(pid), ..Process::default() });
            if let Some(earlier) = self.last_scan.get(key) {
                for (engine, load) in
                    client.reading.advance(&earlier.reading, client.time_ns - earlier.time_ns)
                {
                    add_percent(&mut process.engines, &engine, load.of_time);
                    add_percent(&mut process.of_peak, &engine, load.of_peak);
                }
            }
            for (region, &bytes) in &client.reading.memory {
                let sum = process.memory.entry(region.clone()).or_default();
                *sum = sum.saturating_add(bytes);
            }
        }
        self.last_scan = clients;

        let uses = processes.into_iter().map(|((driver, pci_address, _), process)| DeviceUse {
            driver,
            pci_address,
            process,
        });
        Scan { uses: uses.collect(), hidden_processes }
    }
}
