//! Bulk data, stored once for each hash in packs of pieces.

use crate::bytes::{Input, put_varint};
use crate::columns::{Effort, Packed, Packer};
use crate::container::{HEADER_BYTES, Records, kind};
use crate::value::Value;
use framelight_wire::attachment::{Hash, MAX_STORED_BYTES};
use std::collections::{HashMap, HashSet};
use std::ops::{Deref, Range};
use std::sync::Arc;

const PACK_BYTES: usize = 2 << 20;
const PACK_PIECES: usize = 1024;
const MOST_LISTED_BYTES: usize = 8 + PACK_PIECES * 20;
/// So that a piece may be read in place as any type.
const ALIGNMENT: usize = 16;
const CACHED_BYTES: usize = 256 << 20;

#[derive(Default)]
pub(crate) struct PackBuilder {
    known: HashSet<Hash>,
    pieces: Vec<(Hash, usize)>,
    bytes: Vec<u8>,
}

impl PackBuilder {
    pub fn add(&mut self, hash: Hash, bytes: &[u8]) {
        if self.known.insert(hash) {
            self.pieces.push((hash, bytes.len()));
            self.bytes.extend_from_slice(bytes);
            self.bytes.resize(self.bytes.len().next_multiple_of(ALIGNMENT), 0);
        }
    }

    pub fn has(&self, hash: &Hash) -> bool {
        self.known.contains(hash)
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
        let (hash, bytes) =
            (input.take(size_of::<Hash>())?.try_into().ok()?, input.varint::<u32>()? as usize);
        let start = next;
        next = (start + bytes).next_multiple_of(ALIGNMENT);
        Some((hash, start..start + bytes))
    })
}

/// The memory behind a pointer.
#[derive(Clone)]
pub enum Data<'a> {
    Inline(&'a [u8]),
    /// Aligned for any type.
    Stored(Arc<Vec<u8>>, Range<usize>),
}

impl Deref for Data<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Inline(bytes) => bytes,
            Self::Stored(pack, part) => &pack[part.clone()],
        }
    }
}

/// Reads a capture's bulk data, and keeps the packs that were last used.
pub struct Payloads<'a> {
    records: &'a Records,
    /// Each piece's pack, by its offset, and its place there.
    places: HashMap<Hash, (u64, Range<usize>)>,
    /// With the time of its last use.
    cache: HashMap<u64, (Arc<Vec<u8>>, u64)>,
    uses: u64,
}

impl<'a> Payloads<'a> {
    pub(crate) fn new(records: &'a Records, packs: &[u64]) -> Self {
        let mut places = HashMap::new();
        for &offset in packs {
            // Its checksum is tested when it is unpacked.
            let start = records
                .read(offset.saturating_add(HEADER_BYTES as u64), MOST_LISTED_BYTES)
                .unwrap_or_default();
            let listed = take_list(&mut Input(&start)).into_iter().flatten();
            places.extend(listed.map(|(hash, part)| (hash, (offset, part))));
        }
        Self { records, places, cache: HashMap::new(), uses: 0 }
    }

    fn pack(&mut self, offset: u64) -> Option<Arc<Vec<u8>>> {
        self.uses += 1;
        if let Some((pack, used)) = self.cache.get_mut(&offset) {
            *used = self.uses;
            return Some(pack.clone());
        }
        while self.cache.values().map(|(pack, _)| pack.len().max(1 << 16)).sum::<usize>() > CACHED_BYTES {
            let oldest = *self.cache.iter().min_by_key(|(_, (_, used))| *used)?.0;
            self.cache.remove(&oldest);
        }
        let payload = self.records.payload(offset, kind::PACK)?;
        let input = &mut Input(&payload);
        let pack = Arc::new(take_list(input).and_then(|_| Packed::take(input))?.unpack()?);
        self.cache.insert(offset, (pack.clone(), self.uses));
        Some(pack)
    }

    /// `None` if it was lost to damage.
    pub fn piece(&mut self, hash: &Hash) -> Option<Data<'static>> {
        let (offset, part) = self.places.get(hash)?.clone();
        self.pack(offset).filter(|pack| part.end <= pack.len()).map(|pack| Data::Stored(pack, part))
    }

    /// `None` unless all of it was kept, and is intact.
    pub fn of<'v>(&mut self, value: &Value<'v>) -> Option<Data<'v>> {
        let total = value.total_bytes().filter(|&total| total <= MAX_STORED_BYTES)? as usize;
        let data = match value.pieces() {
            [] => Data::Inline(value.kept()),
            [only] => self.piece(only)?,
            pieces => {
                let mut joined = Vec::new();
                for hash in pieces {
                    joined.extend_from_slice(
                        &self.piece(hash).filter(|piece| joined.len() + piece.len() <= total)?,
                    );
                }
                let whole = 0..joined.len();
                Data::Stored(joined.into(), whole)
            }
        };
        (data.len() == total).then_some(data)
    }
}
