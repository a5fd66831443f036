//! Sends bulk data to the recorder, once for each hash.

use crate::core::memory::Span;
use crate::core::stream::RecordWriter;
use crate::core::thread::Thread;
use alloc::vec::Vec;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;
use framelight_wire::attachment::{Attachment, Hash, MAX_STORED_BYTES, PIECE_BYTES};
use framelight_wire::record::tag;
use xxhash_rust::xxh3::xxh3_128;

const REMEMBERED: usize = 1 << 16;

/// Half of each hash that was lately sent, in the place that its other half gives. One that has been
/// forgotten is sent again, and the recorder drops it.
static SENT: [AtomicU64; REMEMBERED] = [const { AtomicU64::new(0) }; REMEMBERED];

pub enum Contents {
    Inline(Span),
    Stored { bytes: u64, pieces: Vec<Hash> },
}

impl Contents {
    /// `None` if it is too large to keep, or not all there.
    pub fn readable(address: u64, bytes: u64) -> Option<Span> {
        (bytes <= MAX_STORED_BYTES).then(|| Span::whole(address, bytes))?
    }

    pub fn of(thread: Thread, span: Span, inline_bytes: usize) -> Self {
        if span.len() <= inline_bytes { Self::Inline(span) } else { Self::stored(thread, span) }
    }

    pub fn stored(thread: Thread, span: Span) -> Self {
        let send = |piece: &[u8]| {
            let hash = xxh3_128(piece);
            let slot = &SENT[(hash >> 64) as usize % REMEMBERED];
            let half = hash as u64;
            if slot.load(Relaxed) != half {
                let sent = thread.record(tag::PIECE, None, |out| {
                    out.put(&hash.to_le_bytes());
                    out.put(piece);
                });
                sent.inspect(|_| slot.store(half, Relaxed));
            }
            hash.to_le_bytes()
        };
        // SAFETY: the span's bytes last through this call.
        let bytes = unsafe { span.as_slice() };
        Self::Stored { bytes: bytes.len() as u64, pieces: bytes.chunks(PIECE_BYTES).map(send).collect() }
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
