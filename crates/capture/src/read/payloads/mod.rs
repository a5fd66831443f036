//! Bulk data, stored in packs of pieces. A piece is named by its hash, so equal data is shared.

mod cache;
mod locator;

use crate::encoding::container::Records;
use crate::encoding::pack;
use crate::model::value::Value;
use cache::PackCache;
use framelight_wire::attachment::{Hash, MAX_STORED_BYTES};
use locator::Locator;
use std::ops::{Deref, Range};
use std::sync::Arc;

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

/// Reads a capture's bulk data.
pub struct Payloads<'a> {
    records: &'a Records,
    locator: Locator<'a>,
    cache: PackCache,
}

impl<'a> Payloads<'a> {
    pub(crate) fn new(records: &'a Records, packs: &'a [u64]) -> Self {
        Self { records, locator: Locator::new(records, packs), cache: PackCache::new() }
    }

    /// `None` if it was lost to damage.
    pub fn piece(&mut self, hash: &Hash) -> Option<Data<'static>> {
        let location = self.locator.find(hash)?;
        let pack = self.cache.get(location.pack, || pack::unpack(self.records, location.pack))?;
        let part = location.part();
        (part.end <= pack.len()).then_some(Data::Stored(pack, part))
    }

    /// All the strings of an array of strings, joined.
    pub fn joined_text(&mut self, value: &Value) -> Option<String> {
        Some(String::from_utf8_lossy(&self.of(value)?).replace('\0', ""))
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
