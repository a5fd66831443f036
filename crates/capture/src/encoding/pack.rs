//! The record that holds bulk data: a list of pieces, then their bytes in one compressed stream.

use crate::encoding::bytes::{Input, put_varint};
use crate::encoding::columns::{Effort, Packed, Packer};
use crate::encoding::container::{HEADER_BYTES, Records, kind};
use framelight_wire::attachment::Hash;
use rustc_hash::FxHashSet;
use std::ops::Range;

const PACK_BYTES: usize = 2 << 20;
const PACK_PIECES: usize = 1024;
const MOST_LISTED_BYTES: usize = 8 + PACK_PIECES * 20;
/// So that a piece may be read in place as any type.
const ALIGNMENT: usize = 16;
/// Large pieces are remembered apart, so that a stream of small ones does not push them out.
const LARGE_PIECE_BYTES: usize = 4 << 10;
/// This many just fill a table of 2 MB.
const HASHES_PER_GENERATION: usize = 114_688;

/// The hashes that were last seen. Forgetting one only stores its piece a second time.
#[derive(Default)]
struct RecentHashes {
    newer: FxHashSet<Hash>,
    older: FxHashSet<Hash>,
}

impl RecentHashes {
    fn contains(&self, hash: &Hash) -> bool {
        self.newer.contains(hash) || self.older.contains(hash)
    }

    fn insert(&mut self, hash: Hash) {
        if self.newer.len() == HASHES_PER_GENERATION {
            std::mem::swap(&mut self.newer, &mut self.older);
            self.newer.clear();
        }
        self.newer.insert(hash);
    }
}

#[derive(Default)]
pub(crate) struct PackBuilder {
    small: RecentHashes,
    large: RecentHashes,
    pieces: Vec<(Hash, usize)>,
    bytes: Vec<u8>,
}

impl PackBuilder {
    pub fn add(&mut self, hash: Hash, bytes: &[u8]) {
        let recent = if bytes.len() < LARGE_PIECE_BYTES { &mut self.small } else { &mut self.large };
        if !recent.contains(&hash) {
            self.pieces.push((hash, bytes.len()));
            self.bytes.extend_from_slice(bytes);
            self.bytes.resize(self.bytes.len().next_multiple_of(ALIGNMENT), 0);
        }
        recent.insert(hash);
    }

    pub fn has(&self, hash: &Hash) -> bool {
        self.small.contains(hash) || self.large.contains(hash)
    }

    pub fn is_full(&self) -> bool {
        self.bytes.len() >= PACK_BYTES || self.pieces.len() == PACK_PIECES
    }

    /// A record's payload, unless there is nothing to write.
    pub fn finish(&mut self, packer: &mut Packer) -> std::io::Result<Option<Vec<u8>>> {
        if self.pieces.is_empty() {
            return Ok(None);
        }
        let mut out = Vec::new();
        put_varint(&mut out, self.pieces.len() as u64);
        for (hash, bytes) in self.pieces.drain(..) {
            out.extend(hash);
            put_varint(&mut out, bytes as u64);
        }
        packer.put_stream(&mut out, &self.bytes, Effort::Thorough)?;
        self.bytes.clear();
        Ok(Some(out))
    }
}

fn take_list(input: &mut Input) -> Option<Vec<(Hash, Range<usize>)>> {
    let mut next = 0;
    input.list(|input| {
        let hash = input.take(size_of::<Hash>())?.try_into().ok()?;
        let bytes = input.varint::<u32>()? as usize;
        let start = next;
        next = (start + bytes).next_multiple_of(ALIGNMENT);
        Some((hash, start..start + bytes))
    })
}

/// The pieces of the pack at `offset`, each with its part of the bytes. The checksum is tested only by [`unpack`].
pub fn list(records: &Records, offset: u64) -> Vec<(Hash, Range<usize>)> {
    let start = records.read(offset.saturating_add(HEADER_BYTES as u64), MOST_LISTED_BYTES);
    take_list(&mut Input(&start.unwrap_or_default())).unwrap_or_default()
}

/// The bytes of the pack at `offset`, unless it is damaged.
pub fn unpack(records: &Records, offset: u64) -> Option<Vec<u8>> {
    let payload = records.payload(offset, kind::PACK)?;
    let mut input = Input(&payload);
    take_list(&mut input)?;
    Packed::take(&mut input)?.unpack()
}
