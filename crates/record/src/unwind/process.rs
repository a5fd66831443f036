//! Follows one pid through `exec` and exit, and decides when to read `/proc` again.
//!
//! Stacks wait in a queue, and the probe's take another way there than the kernel's reports. So a stack
//! can come after the news that its program is gone, and the program before the present one is kept too.

use super::address_space::{AddressSpace, MapsReading};
use super::files::Files;
use super::symbol_ids::SymbolSink;
use std::time::{Duration, Instant, SystemTime};

/// Two readings of `/proc` for one process are at least this far apart.
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
/// The pause is also this many times as long as a reading, which holds up the process's own `mmap` calls.
const PAUSE_FACTOR: u32 = 50;
/// Without the kernel's reports, a library can be replaced by another unnoticed for this long.
const LONGEST_TRUST: Duration = Duration::from_secs(1);

pub struct Process {
    pid: u32,
    /// No process of the recording started before this.
    earliest: SystemTime,
    pub present: AddressSpace,
    pub previous: Option<AddressSpace>,
    /// The kernel has reported that the present program is gone.
    is_gone: bool,
    /// When `/proc` was last read, and how long that took.
    last_maps_read: Option<(Instant, Duration)>,
    pub last_used: Instant,
}

impl Process {
    pub fn new(pid: u32, present: AddressSpace, earliest: SystemTime) -> Self {
        let last_used = Instant::now();
        Self { pid, earliest, present, previous: None, is_gone: false, last_maps_read: None, last_used }
    }

    pub fn replace(&mut self, next: AddressSpace, emit: SymbolSink) {
        self.name_late(emit);
        self.previous = Some(std::mem::replace(&mut self.present, next));
        self.is_gone = false;
    }

    pub fn note_exec_or_exit(&mut self, emit: SymbolSink) {
        self.is_gone = true;
        // Another process may get the pid, and overwrite the map.
        self.name_late(emit);
    }

    /// The address space that a new mapping belongs to.
    pub fn running(&mut self, emit: SymbolSink) -> &mut AddressSpace {
        if self.is_gone {
            self.replace(self.present.successor(self.pid, self.earliest), emit);
        }
        &mut self.present
    }

    pub fn add_reading(
        &mut self,
        reading: MapsReading,
        kernel_reports_exec: bool,
        files: &mut Files,
        emit: SymbolSink,
    ) {
        if self.present.matches(&reading) {
            self.present.update(reading, files);
        } else if !kernel_reports_exec || self.is_gone {
            self.replace(AddressSpace::from_reading(self.pid, reading, self.earliest, files), emit);
        }
    }

    /// Reads `/proc`, unless that was done a moment ago.
    pub fn read_maps(&mut self, tid: u32) -> Option<MapsReading> {
        if let Some((time, cost)) = self.last_maps_read
            && time.elapsed() < SHORTEST_PAUSE.max(cost * PAUSE_FACTOR)
        {
            return None;
        }
        // The cost is in CPU time, since being preempted would make a reading seem costly.
        let before = thread_cpu_time();
        let reading = MapsReading::take(self.pid, tid);
        self.last_maps_read = Some((Instant::now(), thread_cpu_time().saturating_sub(before)));
        reading
    }

    pub fn is_reading_old(&self) -> bool {
        self.last_maps_read.is_none_or(|(time, _)| time.elapsed() > LONGEST_TRUST)
    }

    pub fn has_ended(&self) -> bool {
        !std::path::Path::new(&format!("/proc/{}", self.pid)).exists()
    }

    /// The program that a thread at this instruction was running.
    pub fn space_with(&mut self, instruction: u64) -> &mut AddressSpace {
        match &mut self.previous {
            Some(previous) if !self.present.contains(instruction) && previous.contains(instruction) => {
                previous
            }
            _ => &mut self.present,
        }
    }

    pub fn name_late(&mut self, emit: SymbolSink) {
        for space in self.previous.iter_mut().chain([&mut self.present]) {
            space.generated.name_late(emit);
        }
    }
}

fn thread_cpu_time() -> Duration {
    rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}
