//! Sends bulk data to the recorder, once for each hash.

use crate::core::memory::{Memory, Span};
use crate::core::mid_run;
use crate::core::stream::RecordWriter;
use crate::core::thread::Thread;
use alloc::vec::Vec;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;
use framelight_wire::attachment::{Attachment, Hash, MAX_STORED_BYTES, PIECE_BYTES};
use framelight_wire::record::Piece;
use xxhash_rust::xxh3::xxh3_128;

const REMEMBERED: usize = 1 << 16;

/// Half of each hash that was lately sent, in the place that its other half gives. One that has been
/// forgotten is sent again, and the recorder drops it.
static SENT: [AtomicU64; REMEMBERED] = [const { AtomicU64::new(0) }; REMEMBERED];

/// Bulk data, as a record refers to it.
pub enum Contents<'a> {
    Inline(Span<'a>),
    Stored { bytes: u64, pieces: Vec<Hash> },
}

/// `None` if it is too large to keep, or not all there.
pub fn storable(memory: Memory, address: u64, bytes: u64) -> Option<Span<'static>> {
    if bytes <= MAX_STORED_BYTES { memory.whole(address, bytes) } else { None }
}

pub fn hash(piece: &[u8]) -> Hash {
    xxh3_128(piece).to_le_bytes()
}

/// The capture may lack any of the pieces that were sent until now.
pub fn forget_sent() {
    for slot in &SENT {
        slot.store(0, Relaxed);
    }
}

fn send_piece(thread: Thread, piece: &[u8]) -> Hash {
    let hash = u128::from_le_bytes(hash(piece));
    let slot = &SENT[(hash >> 64) as usize % REMEMBERED];
    let half = hash as u64;
    // While it waits for a capture, the recorder keeps a piece only with the call that it comes before.
    let is_due = slot.load(Relaxed) != half || mid_run::is_waiting();
    if is_due && thread.send_text(Piece { hash: hash.to_le_bytes() }, piece) {
        slot.store(half, Relaxed);
    }
    hash.to_le_bytes()
}

impl<'a> Contents<'a> {
    pub fn of(thread: Thread, span: Span<'a>, inline_bytes: usize) -> Self {
        if span.len() <= inline_bytes { Self::Inline(span) } else { Self::stored(thread, span) }
    }

    pub fn stored(thread: Thread, span: Span) -> Self {
        // SAFETY: the slice is dropped before this returns.
        let bytes = unsafe { span.as_slice() };
        let pieces = bytes.chunks(PIECE_BYTES).map(|piece| send_piece(thread, piece)).collect();
        Self::Stored { bytes: bytes.len() as u64, pieces }
    }

    pub fn put(&self, out: &mut RecordWriter) {
        match self {
            Self::Inline(span) => {
                out.put(&Attachment::header(span.len() as u64, span.len() as u32));
                out.put_span(*span);
            }
            Self::Stored { bytes, pieces } => {
                out.put(&Attachment::stored_header(*bytes, pieces.len()));
                out.put(pieces.as_flattened());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::testing::TestPool;
    use framelight_wire::record::Tag;

    #[test]
    fn the_same_data_is_sent_once_and_small_data_stays_in_the_call() {
        let pool = TestPool::new(1);
        let thread = Thread::writing_to(pool.stream());
        let data = b"a texture that is uploaded in every frame";
        assert!(matches!(Contents::of(thread, Span::of(data), data.len()), Contents::Inline(_)));
        for _ in 0..3 {
            let Contents::Stored { bytes, pieces } = Contents::of(thread, Span::of(data), 8) else {
                panic!("it is inline")
            };
            assert_eq!(bytes, data.len() as u64);
            assert_eq!(pool.bodies(Tag::Piece), [[&pieces[0][..], data].concat()]);
        }
    }
}
