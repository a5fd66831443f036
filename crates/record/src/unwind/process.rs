//! Follows one pid through `exec` and exit, and decides when to read `/proc` again.
//!
//! Stacks wait in a queue, and the probe's take another way there than the kernel's reports. So a stack
//! can come after the news that its program is gone, and the program before the present one is kept too.

use super::address_space::{AddressSpace, Sighting};
use super::files::Files;
use super::symbol_ids::Tell;
use std::time::{Duration, Instant, SystemTime};

/// Between two readings of `/proc` for one process.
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
    is_emptied: bool,
    /// When `/proc` was last read, and how long that took.
    last_reading: Option<(Instant, Duration)>,
    pub last_used: Instant,
}

impl Process {
    pub fn new(pid: u32, present: AddressSpace, earliest: SystemTime) -> Self {
        let last_used = Instant::now();
        Self { pid, earliest, present, previous: None, is_emptied: false, last_reading: None, last_used }
    }

    pub fn replace(&mut self, next: AddressSpace, tell: Tell) {
        self.name_late(tell);
        self.previous = Some(std::mem::replace(&mut self.present, next));
        self.is_emptied = false;
    }

    pub fn empty(&mut self, tell: Tell) {
        self.is_emptied = true;
        // Another process may get the pid, and overwrite the map.
        self.name_late(tell);
    }

    /// The address space that a new mapping belongs to.
    pub fn running(&mut self, tell: Tell) -> &mut AddressSpace {
        if self.is_emptied {
            self.replace(self.present.successor(self.pid, self.earliest), tell);
        }
        &mut self.present
    }

    pub fn add_sighting(&mut self, sighting: Sighting, is_told_of_exec: bool, files: &mut Files, tell: Tell) {
        if self.present.is_shown_by(&sighting) {
            self.present.update(sighting, files);
        } else if !is_told_of_exec || self.is_emptied {
            self.replace(AddressSpace::sighted(self.pid, sighting, self.earliest, files), tell);
        }
    }

    /// Reads `/proc`, unless that was done a moment ago.
    pub fn sight(&mut self, tid: u32) -> Option<Sighting> {
        if let Some((time, cost)) = self.last_reading
            && time.elapsed() < SHORTEST_PAUSE.max(cost * PAUSE_FACTOR)
        {
            return None;
        }
        // CPU time, since being preempted would make a reading seem costly.
        let before = thread_cpu_time();
        let sighting = Sighting::take(self.pid, tid);
        self.last_reading = Some((Instant::now(), thread_cpu_time().saturating_sub(before)));
        sighting
    }

    pub fn is_reading_old(&self) -> bool {
        self.last_reading.is_none_or(|(time, _)| time.elapsed() > LONGEST_TRUST)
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

    pub fn name_late(&mut self, tell: Tell) {
        for space in self.previous.iter_mut().chain([&mut self.present]) {
            space.generated.name_late(tell);
        }
    }
}

fn thread_cpu_time() -> Duration {
    rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}
