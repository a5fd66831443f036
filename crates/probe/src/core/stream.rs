//! One thread's run of chunks.
//!
//! Invariant: `used <= CHUNK_CAPACITY`, and the bytes of `chunk` from `used` on are not committed,
//! so only this thread touches them.

use crate::core::memory::Span;
use crate::core::process;
use crate::core::sys::{self, KeepErrno};
use core::sync::atomic::Ordering::Relaxed;
use framelight_wire::clock::monotonic_ns;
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
    pub fn refill(&mut self) -> Option<Chunk> {
        let _errno = KeepErrno::new();
        self.seal();
        let mut waiting_since = None;
        while self.chunk.is_none() {
            let waited_ns = waiting_since.map_or(0, |since| monotonic_ns() - since);
            match self.pool.recorder() {
                Recorder::Gone => return process::switch_off(),
                Recorder::NotYetAttached if waited_ns > ATTACH_PATIENCE_NS => {
                    self.pool.header().gave_up.store(1, Relaxed);
                    return process::switch_off();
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
    #[inline]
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
            None => self.put_span(Span::of(bytes)),
        }
    }

    pub fn put_span(&mut self, mut span: Span) {
        while let Some(chunk) = self.chunk {
            let (part, rest) =
                span.split_at(CHUNK_CAPACITY - self.stream.used - HEADER_BYTES - self.body_bytes);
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
    pub fn flush(&mut self) {
        self.commit(true, 0);
        self.chunk = self.chunk.and_then(|_| self.stream.room(1).or_else(|| self.stream.refill()));
    }

    /// Returns whether the record was written.
    pub fn finish(mut self, ticks: u64) -> bool {
        self.commit(false, ticks);
        self.chunk.is_some()
    }

    fn commit(&mut self, more: bool, ticks: u64) {
        if let Some(chunk) = self.chunk {
            let header =
                Header { tag: self.tag, body_bytes: core::mem::take(&mut self.body_bytes), more, ticks };
            // SAFETY: by the invariant.
            unsafe { self.stream.commit(chunk, header) };
        }
    }
}
