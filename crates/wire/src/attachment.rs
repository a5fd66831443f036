//! What is kept of the memory behind a pointer argument.
//!
//! ```text
//! 00                                   nothing is known
//! 01 total:u64 kept:u32 byte*kept      it covers `total` bytes, and these are the first of them
//! 02 total:u64 size:u32 hash:u128*      all of it is stored apart, in pieces that have these hashes
//! ```

/// The whole encoding of an attachment about which nothing is known.
pub const UNKNOWN: [u8; 1] = [0];
const SIZED: u8 = 1;
const STORED: u8 = 2;
pub const SIZED_HEADER_BYTES: usize = 13;

/// The size of every piece of a stored attachment but the last.
pub const PIECE_BYTES: usize = 1 << 20;
/// Bulk data beyond this is stored apart, and so is an array beyond the second.
pub const INLINE_PAYLOAD_BYTES: usize = 128;
pub const INLINE_ARRAY_BYTES: usize = 64 << 10;
/// The most that one attachment may store.
pub const MAX_STORED_BYTES: u64 = 4 << 30;

/// The XXH3-128 of a piece.
pub type Hash = [u8; 16];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attachment<'a> {
    pub total_bytes: u64,
    pub kept: &'a [u8],
    pub pieces: &'a [Hash],
}

impl<'a> Attachment<'a> {
    /// What precedes the `kept_bytes` bytes themselves.
    #[inline]
    pub fn header(total_bytes: u64, kept_bytes: u32) -> [u8; SIZED_HEADER_BYTES] {
        let mut header = [SIZED; SIZED_HEADER_BYTES];
        header[1..9].copy_from_slice(&total_bytes.to_le_bytes());
        header[9..].copy_from_slice(&kept_bytes.to_le_bytes());
        header
    }

    /// What precedes the hashes of its pieces.
    pub fn stored_header(total_bytes: u64, pieces: usize) -> [u8; SIZED_HEADER_BYTES] {
        let mut header = Self::header(total_bytes, (pieces * size_of::<Hash>()) as u32);
        header[0] = STORED;
        header
    }

    /// Takes one attachment off the front of `input`. One that is cut short, because the program
    /// died while the probe was writing it, is unknown, and so are all after it.
    pub fn take(input: &mut &'a [u8]) -> Option<Self> {
        let whole = core::mem::take(input);
        let (&form, rest) = whole.split_first()?;
        if form != SIZED && form != STORED {
            *input = rest;
            return None;
        }
        let (total, rest) = rest.split_first_chunk()?;
        let (kept, rest) = rest.split_first_chunk()?;
        let (kept, rest) = rest.split_at_checked(u32::from_le_bytes(*kept) as usize)?;
        *input = rest;
        let (kept, pieces) = if form == SIZED { (kept, &[][..]) } else { (&[][..], kept.as_chunks().0) };
        Some(Self { total_bytes: u64::from_le_bytes(*total), kept, pieces })
    }

    pub fn is_whole(&self) -> bool {
        self.kept.len() as u64 == self.total_bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn an_attachment_is_read_whole_or_not_at_all(total: u64, kept: Vec<u8>, cut: prop::sample::Index) {
            let bytes = [&UNKNOWN[..], &Attachment::header(total, kept.len() as u32), &kept].concat();
            let mut input = &bytes[..];
            prop_assert_eq!(Attachment::take(&mut input), None);
            prop_assert_eq!(Attachment::take(&mut input), Some(Attachment { total_bytes: total, kept: &kept, pieces: &[] }));
            prop_assert!(input.is_empty());

            let mut input = &bytes[1..1 + cut.index(bytes.len() - 1)];
            prop_assert_eq!(Attachment::take(&mut input), None);
            prop_assert!(input.is_empty());
        }
    }
}
