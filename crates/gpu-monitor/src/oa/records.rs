//! The framing that i915's stream shares with the files of Intel's recorders.
//!
//! Each record has a header of 8 bytes: a 32-bit kind, 16 unused bits, and a 16-bit size that counts the header.

use super::bytes::u32_at;
use super::decoder::{Decoder, Loss};

const HEADER_BYTES: usize = 8;
const REPORT: u32 = 1;
const REPORT_LOST: u32 = 2;
const BUFFER_LOST: u32 = 3;

#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub kind: u32,
    pub payload: &'a [u8],
}

/// A record is shorter than its own header, so nothing after it can be found.
pub struct ImpossibleSize;

/// Takes a record off the front of `bytes`, if a whole one is there.
#[inline(always)]
pub fn next_record<'a>(bytes: &mut &'a [u8]) -> Result<Option<Record<'a>>, ImpossibleSize> {
    let Some(header) = bytes.first_chunk::<HEADER_BYTES>() else { return Ok(None) };
    let kind = u32_at(header, 0);
    let size = (u32_at(header, 1) >> 16) as usize;
    if size < HEADER_BYTES {
        return Err(ImpossibleSize);
    }
    Ok(bytes.split_off(..size).map(|record| Record { kind, payload: &record[HEADER_BYTES..] }))
}

impl Record<'_> {
    /// Whether the record came from the kernel. A recorder numbers its own kinds above the kernel's.
    #[inline(always)]
    pub fn is_from_kernel(self) -> bool {
        self.kind <= BUFFER_LOST
    }

    #[inline(always)]
    pub fn decode(self, decoder: &mut Decoder) {
        match self.kind {
            REPORT if self.payload.len() == decoder.set.layout.bytes() => decoder.add_report(self.payload),
            REPORT | REPORT_LOST => decoder.add_loss(Loss::Report),
            BUFFER_LOST => decoder.add_loss(Loss::Buffer),
            _ => {}
        }
    }
}
