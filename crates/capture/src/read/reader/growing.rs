//! A capture that a recorder is still writing.
//!
//! Such a file has no index yet, and looks just like one that was cut short. What tells them apart is the lock that
//! a recorder holds on its file, which the kernel releases however the recorder ends.

use super::Capture;
use crate::model::facts::Window;
use crate::read::index::{Index, ScanPlace};
use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;
use std::fs::File;
use std::ops::Range;
use std::sync::Mutex;
use std::time::SystemTime;

#[derive(Clone)]
pub(super) struct Growth {
    pub place: ScanPlace,
    /// The capture's time when the file was last read.
    pub now_ns: u64,
}

pub(super) fn is_being_written(file: &File) -> bool {
    let outcome = flock(file, FlockOperation::NonBlockingLockShared);
    // A lock that stayed would keep the next recorder out.
    let _ = flock(file, FlockOperation::NonBlockingUnlock);
    outcome == Err(Errno::WOULDBLOCK)
}

impl Capture {
    /// Whether a recorder was still writing the file when it was last read.
    pub fn is_growing(&self) -> bool {
        self.growth.is_some()
    }

    /// A program that is idle adds nothing to the file, so only the clock tells how long it has run.
    pub(super) fn read_clock(&mut self) {
        let origin_ns = self.facts.recording.origin_unix_ns;
        if let Some(growth) = &mut self.growth
            && let Ok(since_epoch) = SystemTime::UNIX_EPOCH.elapsed()
            && origin_ns > 0
        {
            growth.now_ns = (since_epoch.as_nanos() as u64).saturating_sub(origin_ns);
        }
    }

    /// Reads what has been added to a growing file. The blocks so far keep their numbers.
    pub fn refresh(&mut self) {
        let Some(Growth { mut place, now_ns }) = self.growth.take() else { return };
        let is_growing = is_being_written(&self.records.file);
        let bytes = self.records.file.metadata().map_or(0, |metadata| metadata.len());
        if bytes < self.records.bytes {
            return self.note_damage("the file was emptied while it was being read".into());
        }
        self.records.bytes = bytes;
        let index = Index::scan(&self.records, &mut place, &mut self.lock_damage());
        self.add(index);
        if place.has_met_index {
            return;
        }
        if is_growing {
            self.growth = Some(Growth { place, now_ns });
            self.read_clock();
        } else {
            self.note_damage(place.reason());
        }
    }

    /// A second reader of all that has been read so far.
    pub fn snapshot(&self) -> Self {
        self.with_blocks(0..self.blocks.len())
    }

    fn with_blocks(&self, numbers: Range<usize>) -> Self {
        Self {
            records: self.records.clone(),
            blocks: self.blocks[numbers].to_vec(),
            packs: self.packs.clone(),
            names: self.names.clone(),
            facts: self.facts.clone(),
            whole_file: self.whole_file.clone(),
            damage: Mutex::new(self.damage()),
            growth: self.growth.clone(),
            target_frame_ns: self.target_frame_ns,
        }
    }

    /// The time by which all that is in the blocks before this one had happened.
    pub fn time_before(&self, number: usize) -> u64 {
        let last = number.checked_sub(1).and_then(|last| self.summary(last));
        last.map_or(0, |last| last.written_ns.unwrap_or(0).max(last.last_start_ns))
    }

    /// The blocks with these numbers, as if they were a flight recorder's window.
    pub fn part(&self, numbers: Range<usize>) -> Self {
        let from_ns = self.time_before(numbers.start);
        let till_ns = self.time_before(numbers.end);
        let mut part = self.with_blocks(numbers);
        part.facts.window = Some(Window { from_ns, till_ns, reason: "the viewer".into() });
        part.facts.exits.retain(|_, exit| exit.time_ns <= till_ns);
        part.facts.detached_ns = None;
        part.facts.counter_totals = None;
        if let Some(growth) = &mut part.growth {
            growth.now_ns = till_ns;
        }
        part
    }
}
