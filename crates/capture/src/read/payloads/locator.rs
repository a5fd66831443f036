//! Finds the pack that holds a piece, in bounded memory.
//!
//! A call names its data by hash, and a long capture has tens of millions of hashes. Packs are listed
//! in the order of the file, and only as far as is needed. The latest lists are in a hash map, which
//! answers nearly every question, since data is mostly used just after it was stored. When the map is
//! full it is sorted and written to a temporary file as a *run*. A run is searched with one read, and
//! the run that last had an answer is asked first.

use crate::encoding::container::Records;
use crate::encoding::pack;
use framelight_wire::attachment::Hash;
use rustc_hash::FxHashMap;
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

/// With one more pack, this many still fit a table of 2 MB.
const MOST_IN_MEMORY: usize = 56_000;
const ENTRIES_PER_PAGE: usize = 128;

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Location {
    /// The pack's offset in the capture.
    pub pack: u64,
    start: u32,
    end: u32,
}

impl Location {
    pub fn part(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Entry {
    hash: Hash,
    location: Location,
}

/// Entries in the temporary file, sorted by hash.
struct Run {
    offset: u64,
    entries: usize,
    /// The first hash of each page.
    fences: Vec<Hash>,
}

impl Run {
    fn find(&self, file: &File, hash: &Hash) -> Option<Location> {
        let first = self.fences.partition_point(|fence| fence <= hash).checked_sub(1)? * ENTRIES_PER_PAGE;
        let mut page = [Entry::new_zeroed(); ENTRIES_PER_PAGE];
        let page = &mut page[..ENTRIES_PER_PAGE.min(self.entries - first)];
        file.read_exact_at(page.as_mut_bytes(), self.offset + (first * size_of::<Entry>()) as u64).ok()?;
        let place = page.binary_search_by(|entry| entry.hash.cmp(hash)).ok()?;
        Some(page[place].location)
    }
}

pub(super) struct Locator<'a> {
    records: &'a Records,
    unlisted_packs: std::slice::Iter<'a, u64>,
    latest: FxHashMap<Hash, Location>,
    most_in_memory: usize,
    file: Option<File>,
    file_bytes: u64,
    /// The most recently useful one is last.
    runs: Vec<Run>,
}

impl<'a> Locator<'a> {
    pub fn new(records: &'a Records, packs: &'a [u64]) -> Self {
        Self {
            records,
            unlisted_packs: packs.iter(),
            latest: FxHashMap::default(),
            most_in_memory: MOST_IN_MEMORY,
            file: None,
            file_bytes: 0,
            runs: Vec::new(),
        }
    }

    pub fn find(&mut self, hash: &Hash) -> Option<Location> {
        if let Some(&location) = self.latest.get(hash) {
            return Some(location);
        }
        if let Some(location) = self.find_in_runs(hash) {
            return Some(location);
        }
        while let Some(&pack) = self.unlisted_packs.next() {
            self.list(pack);
            if let Some(&location) = self.latest.get(hash) {
                return Some(location);
            }
        }
        None
    }

    fn find_in_runs(&mut self, hash: &Hash) -> Option<Location> {
        let file = self.file.as_ref()?;
        for place in (0..self.runs.len()).rev() {
            if let Some(location) = self.runs[place].find(file, hash) {
                self.runs[place..].rotate_left(1);
                return Some(location);
            }
        }
        None
    }

    fn list(&mut self, pack: u64) {
        if self.latest.len() >= self.most_in_memory && self.write_run().is_err() {
            // With no room on the disk, using more memory is better than losing data.
            self.most_in_memory = usize::MAX;
        }
        for (hash, part) in pack::list(self.records, pack) {
            if let (Ok(start), Ok(end)) = (part.start.try_into(), part.end.try_into()) {
                self.latest.insert(hash, Location { pack, start, end });
            }
        }
    }

    fn write_run(&mut self) -> io::Result<()> {
        let mut entries: Vec<_> =
            self.latest.iter().map(|(&hash, &location)| Entry { hash, location }).collect();
        entries.sort_unstable_by_key(|entry| u128::from_be_bytes(entry.hash));
        let file = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(tempfile::tempfile()?),
        };
        file.write_all(entries.as_bytes())?;
        let fences = entries.iter().step_by(ENTRIES_PER_PAGE).map(|entry| entry.hash).collect();
        self.runs.push(Run { offset: self.file_bytes, entries: entries.len(), fences });
        self.file_bytes += entries.as_bytes().len() as u64;
        self.latest.clear();
        Ok(())
    }
}
