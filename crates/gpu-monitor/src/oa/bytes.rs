//! Reads bytes as an array of little-endian numbers. A number past the end reads as 0.

#[inline(always)]
pub fn u32_at(bytes: &[u8], index: usize) -> u32 {
    bytes.as_chunks().0.get(index).copied().map_or(0, u32::from_le_bytes)
}

pub fn u64_at(bytes: &[u8], index: usize) -> u64 {
    bytes.as_chunks().0.get(index).copied().map_or(0, u64::from_le_bytes)
}
