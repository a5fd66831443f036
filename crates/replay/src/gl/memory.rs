//! Memory that stands in for the program's: its mappings, and places for what the driver writes.

use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous};
use rustix::process::{Resource, getrlimit};
use std::collections::BTreeMap;

/// The most that a readback, or data that is missing, may cover.
const MOST_BULK_BYTES: u64 = 1 << 30;
/// Under `ulimit -v`, each of the two bulk areas takes at most one part in this many.
const PARTS_OF_LIMIT: u64 = 16;
/// For any other output, such as a list of names or a log.
pub const OUTPUT_BYTES: u64 = 16 << 20;
/// A call has fewer outputs than this.
const OUTPUTS: u64 = 8;
const MOST_RESERVED_BYTES: u64 = 4 << 30;

/// Zeros that cost nothing until they are touched, and are never given back.
fn reserve(bytes: u64) -> std::io::Result<u64> {
    let protection = ProtFlags::READ | ProtFlags::WRITE;
    let flags = MapFlags::PRIVATE | MapFlags::NORESERVE;
    // SAFETY: it makes a new mapping.
    Ok(unsafe { mmap_anonymous(std::ptr::null_mut(), bytes.max(1) as usize, protection, flags) }? as u64)
}

#[derive(Clone, Copy)]
struct Region {
    bytes: u64,
    real: u64,
    is_reserved: bool,
}

pub struct Memory {
    outputs: u64,
    /// Where pixels and other bulk data are read to.
    pub bulk_output: u64,
    /// For a pointer that the driver goes on writing through.
    pub lasting_output: u64,
    /// Stands in for data that is not in the capture.
    pub zeros: u64,
    /// The size of `bulk_output` and of `zeros`.
    pub bulk_bytes: u64,
    /// By the program's address. One that has been unmapped stays until another takes its place.
    regions: BTreeMap<u64, Region>,
}

impl Memory {
    pub fn new() -> std::io::Result<Self> {
        let limit = getrlimit(Resource::As).current.unwrap_or(u64::MAX);
        let bulk_bytes = MOST_BULK_BYTES.min(limit / PARTS_OF_LIMIT);
        Ok(Self {
            outputs: reserve(OUTPUTS * OUTPUT_BYTES)?,
            bulk_output: reserve(bulk_bytes)?,
            lasting_output: reserve(bulk_bytes / 4)?,
            zeros: reserve(bulk_bytes)?,
            bulk_bytes,
            regions: BTreeMap::new(),
        })
    }

    /// The place for a call's output with this number.
    pub fn output(&self, number: u64) -> u64 {
        self.outputs + number % OUTPUTS * OUTPUT_BYTES
    }

    fn insert(&mut self, traced: u64, region: Region) {
        let end = traced.saturating_add(region.bytes.max(1));
        while let Some((&start, _)) = self
            .regions
            .range(..end)
            .next_back()
            .filter(|(start, old)| start.saturating_add(old.bytes.max(1)) > traced)
        {
            self.regions.remove(&start);
        }
        if region.real != 0 {
            self.regions.insert(traced, region);
        }
    }

    /// `real` is 0 if the mapping failed here.
    pub fn map(&mut self, traced: u64, bytes: u64, real: u64) {
        self.insert(traced, Region { bytes, real, is_reserved: false });
    }

    pub fn reserve(&mut self, traced: u64, bytes: u64) {
        let real = if bytes <= MOST_RESERVED_BYTES { reserve(bytes).unwrap_or(0) } else { 0 };
        self.insert(traced, Region { bytes, real, is_reserved: true });
    }

    /// The region that holds an address, and how far in that is.
    fn find(&self, traced: u64) -> Option<(Region, u64)> {
        let (start, region) = self.regions.range(..=traced).next_back()?;
        Some((*region, traced - start)).filter(|&(region, offset)| offset < region.bytes)
    }

    pub fn reserved(&self, traced: u64) -> Option<u64> {
        self.find(traced)
            .filter(|(region, _)| region.is_reserved)
            .map(|(region, offset)| region.real + offset)
    }

    /// The program's address for the start of a mapping here.
    pub fn traced(&self, real: u64) -> Option<u64> {
        self.regions.iter().find(|(_, region)| region.real == real).map(|(&traced, _)| traced)
    }

    pub fn forget_regions(&mut self) {
        self.regions.clear();
    }

    /// # Safety
    /// Any mapping at that address has not been unmapped.
    pub unsafe fn write(&self, traced: u64, bytes: &[u8]) {
        if let Some((region, offset)) = self.find(traced) {
            // SAFETY: the caller's promise, and the write is cut to the region.
            unsafe {
                ((region.real + offset) as *mut u8)
                    .copy_from(bytes.as_ptr(), bytes.len().min((region.bytes - offset) as usize))
            };
        }
    }
}
