//! One thread's run of chunks.
//!
//! A record is written in place, and becomes visible to the recorder when the chunk's committed length
//! is raised past it. So whatever has been committed survives the program's crash. A record that does
//! not fit is split into fragments, which the recorder joins.
//!
//! Invariant: `used <= CHUNK_CAPACITY`, and the bytes of `chunk` from `used` on are not committed,
//! so only this thread touches them.

use crate::core::memory::Span;
use crate::core::sys::{self, KeepErrno};
use crate::core::{guard, process};
use core::sync::atomic::Ordering::Relaxed;
use framelight_wire::clock::{Ticks, monotonic_ns};
use framelight_wire::pool::{CHUNK_CAPACITY, Chunk, Owner, Pool, Recorder};
use framelight_wire::record::{HEADER_BYTES, Header};

/// A recorder that died before it attached leaves no mark, so only a time limit tells.
const ATTACH_PATIENCE_NS: u64 = 5_000_000_000;

pub struct Stream {
    chunk: Option<Chunk>,
    used: usize,
    next: Owner,
    pool: Pool,
    pub stalled_ns: u64,
}

impl Stream {
    pub fn new(pool: Pool, stream: u32, tid: u32) -> Self {
        pool.header().threads.fetch_add(1, Relaxed);
        Self { chunk: None, used: 0, next: Owner { stream, sequence: 0, tid }, pool, stalled_ns: 0 }
    }

    fn seal(&mut self) {
        if let Some(chunk) = self.chunk.take() {
            chunk.seal();
        }
        self.used = 0;
    }

    pub fn close(mut self) {
        self.seal();
        self.pool.header().threads.fetch_sub(1, Relaxed);
    }

    pub fn count_lost_call(&self) {
        self.pool.header().lost_calls.fetch_add(1, Relaxed);
    }

    /// The current chunk, if a record with this much body fits in it.
    #[inline(always)]
    pub fn room(&self, body_bytes: usize) -> Option<Chunk> {
        self.chunk.filter(|_| self.used + HEADER_BYTES + body_bytes <= CHUNK_CAPACITY)
    }

    /// Moves to a new chunk, and waits for one if need be. Fails if none will come.
    #[cold]
    #[inline(never)]
    pub fn refill(&mut self) -> Option<Chunk> {
        guard::run(|| self.claim_next())?
    }

    fn claim_next(&mut self) -> Option<Chunk> {
        let _errno = KeepErrno::new();
        self.seal();
        let mut waiting_since = None;
        while self.chunk.is_none() {
            let waited_ns = waiting_since.map_or(0, |since| monotonic_ns() - since);
            match self.pool.recorder() {
                Recorder::Gone => {
                    process::switch_off();
                    return None;
                }
                Recorder::NotYetAttached if waited_ns > ATTACH_PATIENCE_NS => {
                    self.pool.header().gave_up.store(1, Relaxed);
                    process::switch_off();
                    return None;
                }
                _ => self.chunk = self.pool.claim(self.next),
            }
            if self.chunk.is_some() {
                self.stalled_ns += waited_ns;
            } else if self.pool.header().threads.load(Relaxed) as usize > self.pool.chunks() {
                // Idle threads may hold every chunk for ever.
                return None;
            } else {
                waiting_since.get_or_insert_with(monotonic_ns);
                sys::nap();
            }
        }
        self.next.sequence = self.next.sequence.wrapping_add(1);
        self.chunk
    }

    /// Where the next record's body goes.
    #[inline(always)]
    pub fn body(&self, chunk: Chunk) -> *mut u8 {
        chunk.data().wrapping_add(self.used + HEADER_BYTES)
    }

    /// Shows the recorder a record whose body has been written.
    ///
    /// # Safety
    /// `chunk` is the current chunk, and has room for the record.
    #[inline(always)]
    pub unsafe fn commit(&mut self, chunk: Chunk, header: Header) {
        // SAFETY: there is room, and by the invariant these bytes are this thread's.
        unsafe { chunk.data().add(self.used).cast::<[u8; HEADER_BYTES]>().write(header.to_bytes()) };
        self.used += HEADER_BYTES + header.body_bytes;
        chunk.commit(self.used);
    }

    /// Starts a record of any size.
    #[inline(always)]
    pub fn record(&mut self, tag: u16) -> RecordWriter<'_> {
        let chunk = self.room(0).or_else(|| self.refill());
        RecordWriter { stream: self, chunk, tag, body_bytes: 0 }
    }
}

/// A record that is being written. Invariant: `chunk` is the stream's, and has room for
/// `body_bytes`; it is `None` once the stream has failed.
pub struct RecordWriter<'a> {
    stream: &'a mut Stream,
    chunk: Option<Chunk>,
    tag: u16,
    body_bytes: usize,
}

impl RecordWriter<'_> {
    /// Inlined, so that a constant length becomes a single move.
    #[inline(always)]
    pub fn put(&mut self, bytes: &[u8]) {
        match self.stream.room(self.body_bytes + bytes.len()) {
            Some(chunk) => {
                // SAFETY: the chunk has room for the bytes after those already put.
                unsafe {
                    self.stream
                        .body(chunk)
                        .add(self.body_bytes)
                        .copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
                };
                self.body_bytes += bytes.len();
            }
            None => self.put_fragments(Span::of(bytes)),
        }
    }

    /// The same for bytes that have just been computed, which then go from registers straight to the chunk.
    /// Copying them by way of the stack would stall the processor.
    #[inline(always)]
    pub fn put_computed<const N: usize>(&mut self, bytes: [u8; N]) {
        let Some(chunk) = self.stream.room(self.body_bytes + N) else {
            return self.put_fragments(Span::of(&core::hint::black_box(bytes)));
        };
        // SAFETY: the chunk has room for the bytes after those already put.
        unsafe { self.stream.body(chunk).add(self.body_bytes).cast::<[u8; N]>().write(bytes) };
        self.body_bytes += N;
    }

    #[inline]
    pub fn put_span(&mut self, span: Span) {
        let Some(chunk) = self.stream.room(self.body_bytes + span.len()) else {
            return self.put_fragments(span);
        };
        // SAFETY: the chunk has room for the span after the bytes already put.
        unsafe { span.copy_to(self.stream.body(chunk).add(self.body_bytes)) };
        self.body_bytes += span.len();
    }

    /// The rest of the chunk. What is written there becomes part of the record by [`Self::advance`].
    #[inline(always)]
    pub fn spare(&mut self) -> &mut [u8] {
        let Some(chunk) = self.chunk else { return &mut [] };
        // SAFETY: by the stream's invariant the bytes after those already put are this thread's alone.
        unsafe {
            core::slice::from_raw_parts_mut(self.stream.body(chunk).add(self.body_bytes), self.spare_bytes())
        }
    }

    #[inline(always)]
    pub fn advance(&mut self, bytes: usize) {
        self.body_bytes += bytes.min(self.spare_bytes());
    }

    #[inline(always)]
    fn spare_bytes(&self) -> usize {
        CHUNK_CAPACITY.saturating_sub(self.stream.used + HEADER_BYTES + self.body_bytes)
    }

    #[inline(never)]
    fn put_fragments(&mut self, mut span: Span) {
        while let Some(chunk) = self.chunk {
            let (part, rest) = span.split_at(self.spare_bytes());
            // SAFETY: `part` was cut to the room that is left.
            unsafe { part.copy_to(self.stream.body(chunk).add(self.body_bytes)) };
            self.body_bytes += part.len();
            if rest.len() == 0 {
                return;
            }
            span = rest;
            self.flush();
        }
    }

    /// Shows the recorder what has been put so far.
    #[inline(always)]
    pub fn flush(&mut self) {
        self.commit(true, Ticks(0));
        self.chunk = self.chunk.and_then(|_| self.stream.room(1).or_else(|| self.stream.refill()));
    }

    /// Returns whether the record was written.
    #[inline(always)]
    pub fn finish(mut self, ticks: Ticks) -> bool {
        self.commit(false, ticks);
        self.chunk.is_some()
    }

    #[inline(always)]
    fn commit(&mut self, more: bool, ticks: Ticks) {
        if let Some(chunk) = self.chunk {
            let header =
                Header { tag: self.tag, body_bytes: core::mem::take(&mut self.body_bytes), more, ticks };
            // SAFETY: by the invariant.
            unsafe { self.stream.commit(chunk, header) };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::testing::TestPool;

    #[test]
    fn a_long_record_is_split_across_chunks_and_its_last_fragment_has_the_time() {
        let pool = TestPool::new(4);
        let mut stream = pool.stream();
        let body: Vec<u8> = (0..2 * CHUNK_CAPACITY).map(|place| (place % 251) as u8).collect();
        let mut record = stream.record(7);
        record.put(&body[..5]);
        record.put(&body[5..]);
        assert!(record.finish(Ticks(99)));

        let (headers, bodies): (Vec<_>, Vec<_>) = pool.fragments().into_iter().unzip();
        let endings: Vec<_> =
            headers.iter().map(|header| (header.tag, header.more, header.ticks.0)).collect();
        assert_eq!(endings, [(7, true, 0), (7, true, 0), (7, false, 99)]);
        assert_eq!(bodies.concat(), body);
    }

    #[test]
    fn the_recorder_sees_only_what_has_been_flushed() {
        let pool = TestPool::new(1);
        let mut stream = pool.stream();
        let mut record = stream.record(7);
        record.put(b"scalars");
        assert!(pool.fragments().is_empty());
        record.flush();
        record.put(b"attachment");
        assert_eq!(pool.fragments().into_iter().map(|(_, body)| body).collect::<Vec<_>>(), [b"scalars"]);
    }

    #[test]
    fn a_thread_does_not_wait_when_there_are_more_threads_than_chunks() {
        let pool = TestPool::new(1);
        let mut first = pool.stream();
        let mut second = pool.stream();
        assert!(first.record(7).finish(Ticks(1)));
        let mut record = second.record(8);
        record.put(b"lost");
        assert!(!record.finish(Ticks(2)));
        assert_eq!(pool.fragments().len(), 1);
    }
}
