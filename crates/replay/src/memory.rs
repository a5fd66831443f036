//! Memory that stands in for the program's: its mappings, and places for what the driver writes.

use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous};
use std::collections::BTreeMap;

pub const SCRATCH_BYTES: u64 = 1 << 30;
/// A call has fewer pointers than this. Beyond those places are one that the driver keeps, and one of zeros.
const SCRATCHES: usize = 8;

/// Zeros that cost nothing until they are touched, and are never given back.
fn reserve(bytes: u64) -> std::io::Result<u64> {
    let (protection, flags) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE | MapFlags::NORESERVE);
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
    scratch: u64,
    /// By the program's address. One that has been unmapped stays until another takes its place.
    regions: BTreeMap<u64, Region>,
}

impl Memory {
    pub fn new() -> std::io::Result<Self> {
        Ok(Self { scratch: reserve((SCRATCHES as u64 + 2) * SCRATCH_BYTES)?, regions: BTreeMap::new() })
    }

    pub fn scratch(&self, number: usize) -> u64 {
        self.scratch + (number % SCRATCHES) as u64 * SCRATCH_BYTES
    }

    /// For a pointer that the driver goes on writing through.
    pub fn lasting(&self) -> u64 {
        self.scratch + SCRATCHES as u64 * SCRATCH_BYTES
    }

    pub fn zeros(&self) -> u64 {
        self.lasting() + SCRATCH_BYTES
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
        self.regions.extend((region.real != 0).then_some((traced, region)));
    }

    /// `real` is 0 if the mapping failed here.
    pub fn map(&mut self, traced: u64, bytes: u64, real: u64) {
        self.insert(traced, Region { bytes, real, is_reserved: false });
    }

    pub fn reserve(&mut self, traced: u64, bytes: u64) {
        self.insert(
            traced,
            Region {
                bytes,
                real: reserve(bytes.min(SCRATCH_BYTES * 4))
                    .ok()
                    .filter(|_| bytes <= SCRATCH_BYTES * 4)
                    .unwrap_or(0),
                is_reserved: true,
            },
        );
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
