//! One allocation that the host can see, and what of it a replay must be told.
//!
//! The program's writes are found by comparing the mapping with a copy. That cannot tell them from the GPU's, so
//! those are kept apart in three ways. The memory of images that are not linear is never looked at. What transfers
//! write is known from their commands. What shaders write is recorded like the program's own writes, but only once
//! the GPU is done, and a replay waits for its own GPU before it repeats them.

use super::mapping::Mapping;
use crate::core::pages::{Pages, next_change};
use alloc::collections::{BTreeMap, VecDeque};
use alloc::vec::Vec;
use core::ops::Range;
use framelight_api::sizes::Layout;
use framelight_snapshot::vulkan::Destination;
use rangemap::RangeSet;
use xxhash_rust::xxh3::Xxh3Default;

/// Changes that are closer together than this are one write.
const GAP_BYTES: usize = 128;
/// A device address is never cut in two.
const WORD_BYTES: usize = 8;
/// How many readbacks are remembered until the memory is mapped.
const MOST_UNREAD: usize = 64;

/// A buffer or an image that is bound to the allocation.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resource {
    Buffer(u64),
    Image(u64),
}

/// A transfer's destination, whose buffer lies at `start`.
#[derive(Clone, Copy)]
pub struct Transfer {
    pub start: u64,
    pub destination: Destination,
}

impl Transfer {
    fn span(&self) -> Option<Range<u64>> {
        let layout = self.destination.layout;
        Some(self.start + layout.offset..self.start.checked_add(layout.bytes()?)?)
            .filter(|span| !span.is_empty())
    }

    fn rows(&self) -> Vec<Range<u64>> {
        let Layout { offset, row_bytes, row_stride, rows, image_stride, images } = self.destination.layout;
        if row_bytes == row_stride && (images == 1 || image_stride == rows * row_stride) {
            return self.span().into_iter().collect();
        }
        let starts =
            (0..images).flat_map(|image| (0..rows).map(move |row| image * image_stride + row * row_stride));
        starts.map(|start| self.start + offset + start).map(|start| start..start + row_bytes).collect()
    }
}

pub struct Allocation {
    pub device: u64,
    pub bytes: u64,
    pub mapping: Option<Mapping>,
    pub was_mapped: bool,
    /// Within `known`, it has what a replay's memory has.
    copy: Option<Pages>,
    known: RangeSet<u64>,
    /// The images whose layout in memory is the driver's own, and all that they cover.
    opaque_images: BTreeMap<u64, Range<u64>>,
    opaque: RangeSet<u64>,
    /// The other resources that the GPU may write.
    writable: BTreeMap<Resource, Range<u64>>,
    /// What transfers that have been submitted will write.
    in_flight: RangeSet<u64>,
    unread: VecDeque<Transfer>,
}

fn places(span: &Range<u64>) -> Range<usize> {
    span.start as usize..span.end as usize
}

impl Allocation {
    pub fn new(device: u64, bytes: u64) -> Self {
        Self {
            device,
            bytes,
            mapping: None,
            was_mapped: false,
            copy: None,
            known: RangeSet::new(),
            opaque_images: BTreeMap::new(),
            opaque: RangeSet::new(),
            writable: BTreeMap::new(),
            in_flight: RangeSet::new(),
            unread: VecDeque::new(),
        }
    }

    /// Whether the GPU's writes could be taken for the program's.
    pub fn is_shared_with_gpu(&self) -> bool {
        self.was_mapped && !self.writable.is_empty()
    }

    pub fn add_opaque_image(&mut self, handle: u64, span: Range<u64>) {
        self.opaque.insert(span.clone());
        self.opaque_images.insert(handle, span);
    }

    pub fn add_writable(&mut self, resource: Resource, span: Range<u64>) {
        self.writable.insert(resource, span);
    }

    pub fn remove(&mut self, resource: Resource) {
        // The GPU may have left anything there.
        if let Some(span) = self.writable.remove(&resource).filter(|_| self.mapping.is_none()) {
            self.known.remove(span);
        }
        self.unread.retain(|transfer| Resource::Buffer(transfer.destination.buffer) != resource);
        let Resource::Image(handle) = resource else { return };
        let Some(span) = self.opaque_images.remove(&handle) else { return };
        self.known.remove(span.clone());
        self.opaque.remove(span.clone());
        for other in
            self.opaque_images.values().filter(|other| other.start < span.end && span.start < other.end)
        {
            self.opaque.insert(other.clone());
        }
    }

    /// From now on a replay has none of it.
    pub fn forget_contents(&mut self) {
        self.copy = None;
        self.known.clear();
        self.in_flight.clear();
        self.unread.clear();
    }

    /// Returns the readbacks that the program can now read, with their hashes.
    pub fn map(&mut self, mapping: Mapping) -> Vec<(Destination, u64)> {
        self.mapping = Some(mapping);
        self.was_mapped = true;
        for span in self.writable.values() {
            self.known.remove(span.clone());
        }
        core::mem::take(&mut self.unread)
            .into_iter()
            .filter_map(|transfer| self.end_transfer(transfer))
            .collect()
    }

    /// Notes that a replay has these bytes.
    pub fn remember(&mut self, offset: u64, data: &[u8]) {
        let span = offset..offset + data.len() as u64;
        if self.mapping.is_some() && !span.is_empty() && span.end <= self.bytes {
            Self::keep(&mut self.copy, self.bytes, &span, data);
            self.known.insert(span);
        }
    }

    fn keep<'a>(copy: &'a mut Option<Pages>, bytes: u64, span: &Range<u64>, data: &[u8]) -> Option<&'a [u8]> {
        if copy.is_none() {
            *copy = Pages::new(bytes as usize);
        }
        let kept = &mut copy.as_mut()?.bytes()[places(span)];
        kept.copy_from_slice(data);
        Some(kept)
    }

    pub fn begin_transfer(&mut self, transfer: Transfer) {
        for row in transfer.rows() {
            self.in_flight.insert(row);
        }
    }

    /// The transfer is no longer looked out for, and what it writes is recorded like any other change.
    pub fn abandon_transfer(&mut self, transfer: Transfer) {
        for row in transfer.rows() {
            self.in_flight.remove(row);
        }
    }

    /// The GPU has done the transfer, and so will a replay's. Returns the hash of a readback that can be read now.
    pub fn end_transfer(&mut self, transfer: Transfer) -> Option<(Destination, u64)> {
        self.abandon_transfer(transfer);
        let span = transfer.span().filter(|span| span.end <= self.bytes)?;
        let Some(mapping) = self.mapping.as_ref().filter(|mapping| mapping.bytes(&span).is_some()) else {
            self.known.remove(span);
            if transfer.destination.is_readback {
                self.unread.truncate(MOST_UNREAD - 1);
                self.unread.push_front(transfer);
            }
            return None;
        };
        let mut hasher = Xxh3Default::new();
        for row in transfer.rows() {
            hasher.update(Self::keep(&mut self.copy, self.bytes, &row, mapping.bytes(&row)?)?);
            self.known.insert(row);
        }
        transfer.destination.is_readback.then(|| (transfer.destination, hasher.digest()))
    }

    /// Gives each part that has changed since the last time, with its offset.
    pub fn pass_on(&mut self, mut changed: impl FnMut(u64, &[u8])) {
        let mut parts = Vec::new();
        for written in self.mapping.iter_mut().flat_map(Mapping::take_written) {
            for visible in self.opaque.gaps(&written) {
                parts.extend(self.in_flight.gaps(&visible));
            }
        }
        for part in parts {
            self.compare(&part, &mut changed);
        }
    }

    fn compare(&mut self, part: &Range<u64>, changed: &mut impl FnMut(u64, &[u8])) -> Option<()> {
        let mapping = self.mapping.as_ref()?;
        for known in self.known.overlapping(part) {
            let span = known.start.max(part.start)..known.end.min(part.end);
            let current = mapping.bytes(&span)?;
            let copy = &mut self.copy.as_mut()?.bytes()[places(&span)];
            let skew = span.start as usize % WORD_BYTES;
            let mut from = 0;
            while let Some(run) = next_change(current, copy, from, GAP_BYTES) {
                let start = run.start.saturating_sub((run.start + skew) % WORD_BYTES);
                from = ((run.end + skew).next_multiple_of(WORD_BYTES) - skew).min(copy.len());
                copy[start..from].copy_from_slice(&current[start..from]);
                changed(span.start + start as u64, &copy[start..from]);
            }
        }
        for unknown in self.known.gaps(part) {
            changed(
                unknown.start,
                Self::keep(&mut self.copy, self.bytes, &unknown, mapping.bytes(&unknown)?)?,
            );
        }
        self.known.insert(part.clone());
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BYTES: u64 = 4096;

    fn mapped(memory: &Pages) -> Allocation {
        let mut allocation = Allocation::new(1, BYTES);
        // SAFETY: each test's memory outlives its allocation.
        allocation.map(unsafe { Mapping::new(memory.0.start, 0..BYTES) });
        allocation
    }

    fn changes(allocation: &mut Allocation) -> Vec<(u64, usize)> {
        let mut runs = Vec::new();
        allocation.pass_on(|offset, bytes| runs.push((offset, bytes.len())));
        runs
    }

    #[test]
    fn all_is_told_once_and_then_only_whole_words_that_change() {
        let mut memory = Pages::new(BYTES as usize).unwrap();
        let mut allocation = mapped(&memory);
        assert_eq!(changes(&mut allocation), [(0, 4096)]);
        for place in [3, 20, 701] {
            memory.bytes()[place] = 9;
        }
        assert_eq!(changes(&mut allocation), [(0, 24), (696, 8)]);
        assert_eq!(changes(&mut allocation), []);
    }

    #[test]
    fn an_images_memory_is_left_out_until_the_image_is_gone() {
        let mut memory = Pages::new(BYTES as usize).unwrap();
        let mut allocation = mapped(&memory);
        changes(&mut allocation);
        allocation.add_opaque_image(7, 1024..2048);
        memory.bytes()[1500] = 1;
        assert_eq!(changes(&mut allocation), []);
        allocation.remove(Resource::Image(7));
        assert_eq!(changes(&mut allocation), [(1024, 1024)]);
    }

    #[test]
    fn what_a_transfer_wrote_is_no_change_but_undoing_it_is() {
        let mut memory = Pages::new(BYTES as usize).unwrap();
        let mut allocation = mapped(&memory);
        changes(&mut allocation);
        let destination = Destination { buffer: 5, layout: Layout::of_bytes(16), is_readback: true };
        let transfer = Transfer { start: 64, destination };
        allocation.begin_transfer(transfer);
        memory.bytes()[64..80].fill(1);
        assert_eq!(changes(&mut allocation), []);
        assert_eq!(allocation.end_transfer(transfer).unwrap().1, xxhash_rust::xxh3::xxh3_64(&[1; 16]));
        assert_eq!(changes(&mut allocation), []);
        memory.bytes()[64] = 0;
        assert_eq!(changes(&mut allocation), [(64, 8)]);
    }
}
