//! Keeps unpacked packs for their next use.
//!
//! Data that a program streams is used once, while textures and meshes come back frame after frame.
//! So a pack first goes to a small cache, and earns a place in the large one by being needed again
//! after it has left. A long stream then takes no more memory than a short one.

use lru::LruCache;
use rustc_hash::FxHashSet;
use std::sync::Arc;

const FIRST_USE_BYTES: usize = 8 << 20;
const REUSED_BYTES: usize = 256 << 20;
/// What a pack is counted as at least, which bounds the number of tiny ones.
const LEAST_PACK_BYTES: usize = 64 << 10;

/// Packs by their offset in the capture.
struct Shelf {
    packs: LruCache<u64, Arc<Vec<u8>>>,
    bytes: usize,
    most_bytes: usize,
}

impl Shelf {
    fn new(most_bytes: usize) -> Self {
        Self { packs: LruCache::unbounded(), bytes: 0, most_bytes }
    }

    fn put(&mut self, offset: u64, pack: Arc<Vec<u8>>) {
        while self.bytes > self.most_bytes
            && let Some((_, oldest)) = self.packs.pop_lru()
        {
            self.bytes -= oldest.len().max(LEAST_PACK_BYTES);
        }
        self.bytes += pack.len().max(LEAST_PACK_BYTES);
        self.packs.put(offset, pack);
    }
}

pub(super) struct PackCache {
    first_use: Shelf,
    reused: Shelf,
    ever_unpacked: FxHashSet<u64>,
}

impl PackCache {
    pub fn new() -> Self {
        Self {
            first_use: Shelf::new(FIRST_USE_BYTES),
            reused: Shelf::new(REUSED_BYTES),
            ever_unpacked: FxHashSet::default(),
        }
    }

    pub fn get(&mut self, offset: u64, unpack: impl FnOnce() -> Option<Vec<u8>>) -> Option<Arc<Vec<u8>>> {
        for shelf in [&mut self.first_use, &mut self.reused] {
            if let Some(pack) = shelf.packs.get(&offset) {
                return Some(pack.clone());
            }
        }
        let pack = Arc::new(unpack()?);
        let is_first_use = self.ever_unpacked.insert(offset);
        let shelf = if is_first_use { &mut self.first_use } else { &mut self.reused };
        shelf.put(offset, pack.clone());
        Some(pack)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PACK_BYTES: usize = 1 << 20;

    #[test]
    fn a_stream_is_not_kept_and_what_comes_back_is() {
        let mut cache = PackCache::new();
        let mut unpacked = 0;
        for frame in 0..50 {
            let repeated = 0..30;
            let streamed = 1000 + 10 * frame..1010 + 10 * frame;
            for offset in repeated.chain(streamed) {
                cache.get(offset, || {
                    unpacked += 1;
                    Some(vec![0; PACK_BYTES])
                });
            }
        }
        assert_eq!(unpacked, 2 * 30 + 500);
        assert_eq!(cache.reused.bytes, 30 * PACK_BYTES);
        assert!(cache.first_use.bytes <= FIRST_USE_BYTES + PACK_BYTES);
    }
}
