//! The memory that one process shares with the recorder: a header and a run of chunks.
//!
//! ```text
//! | PoolHeader, padded to 4 KiB | ChunkHeader, records ... | ChunkHeader, records ... | ... | Control |
//! ```
//!
//! | A chunk is | When | Who may touch it |
//! |---|---|---|
//! | free | its bit in `claimed` is clear | any thread may set the bit, and then owns it |
//! | filling | its `stream` is not 0 | the owner appends; the recorder reads up to `committed` |
//! | sealed | `committed` has the `SEALED` bit | the recorder reads the rest and frees it |
//!
//! Committed bytes never change, so the recorder reads a chunk while it fills. Chunks are small
//! because an idle thread keeps one, and large enough that claiming one costs nothing per call.

use crate::control::Control;
use core::cell::UnsafeCell;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

pub const HEADER_BYTES: usize = 4096;
pub const CHUNK_BYTES: usize = 32 * 1024;
pub const CHUNK_CAPACITY: usize = CHUNK_BYTES - size_of::<ChunkHeader>();
/// Also the most threads that can be recorded at once. Only chunks that were used take memory.
pub const MAX_CHUNKS: usize = 4096;
/// How far the program may run ahead of the recorder, beyond one chunk for each thread.
const BACKLOG_CHUNKS: usize = 256;
/// Threads that record at once outrun the recorder together, so each after the first adds this many.
const BACKLOG_CHUNKS_PER_THREAD: usize = 48;
const MOST_BACKLOG_CHUNKS: usize = 1024;
pub const FAILURE_BYTES: usize = 256;
const SEALED: u32 = 1 << 31;

#[repr(C)]
pub struct PoolHeader {
    /// A robust mutex that the recorder holds, so that the kernel marks it if the recorder dies.
    recorder_life: UnsafeCell<libc::pthread_mutex_t>,
    recorder: AtomicU32,
    /// Not 0 while the recorder wants only what a later part of the recording will need.
    pub paused: AtomicU32,
    /// Set by a probe that waited in vain for the recorder to attach.
    pub gave_up: AtomicU32,
    /// Threads that are alive and have recorded something.
    pub threads: AtomicU32,
    /// Calls that went unrecorded because there were more threads than chunks.
    pub lost_calls: AtomicU64,
    claimed: [AtomicU64; MAX_CHUNKS / 64],
    /// Where the probe panicked, and why, if it did. Zeros follow the text.
    failure: [AtomicU8; FAILURE_BYTES],
}

impl PoolHeader {
    /// Leaves the text of a panic for the recorder. It is cut to [`FAILURE_BYTES`].
    pub fn set_failure(&self, text: &[u8]) {
        for (shared, &byte) in self.failure.iter().zip(text) {
            shared.store(byte, Relaxed);
        }
    }

    /// The text of the probe's panic. It is empty if there was none.
    pub fn failure(&self) -> impl Iterator<Item = u8> {
        self.failure.iter().map(|byte| byte.load(Relaxed)).take_while(|&byte| byte != 0)
    }
}

#[repr(C, align(64))]
struct ChunkHeader {
    stream: AtomicU32,
    sequence: AtomicU32,
    tid: AtomicU32,
    committed: AtomicU32,
}

const _: () = assert!(size_of::<PoolHeader>() <= HEADER_BYTES && size_of::<ChunkHeader>() == 64);

/// Whose records a chunk holds, and which part of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Owner {
    /// Names one thread of the process, from 1. Unlike a thread id it is never used again.
    pub stream: u32,
    pub sequence: u32,
    pub tid: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recorder {
    NotYetAttached = 0,
    Listening = 1,
    Gone = 2,
}

/// A view of a mapped pool.
#[derive(Clone, Copy)]
pub struct Pool {
    base: NonNull<u8>,
    chunks: usize,
    bytes: usize,
}

// SAFETY: the memory is meant for many threads, and each part is atomic or has one owner at a time.
unsafe impl Send for Pool {}

impl Pool {
    /// A smaller pool, as under a limit on the size of files, has no `Control`.
    pub const FULL_BYTES: usize = Self::bytes_for(MAX_CHUNKS) + size_of::<Control>();

    pub const fn bytes_for(chunks: usize) -> usize {
        HEADER_BYTES + chunks * CHUNK_BYTES
    }

    /// # Safety
    /// `base` is a page-aligned, writable mapping of `bytes` bytes, at least [`HEADER_BYTES`],
    /// that began as zeros and outlives every use of this value, its copies and its chunks.
    pub unsafe fn new(base: NonNull<u8>, bytes: usize) -> Self {
        Self { base, bytes, chunks: ((bytes - HEADER_BYTES) / CHUNK_BYTES).min(MAX_CHUNKS) }
    }

    pub fn chunks(&self) -> usize {
        self.chunks
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn control(&self) -> Option<&Control> {
        // SAFETY: it lies inside the mapping, at the start of a page; any bits are valid in it.
        (self.bytes >= Self::FULL_BYTES)
            .then(|| unsafe { self.base.add(Self::bytes_for(MAX_CHUNKS)).cast().as_ref() })
    }

    pub fn header(&self) -> &PoolHeader {
        // SAFETY: by `new`'s contract the header is mapped and aligned; any bits are valid in it.
        unsafe { self.base.cast().as_ref() }
    }

    fn chunk(&self, index: usize) -> Chunk {
        // SAFETY: both callers pass `index < self.chunks`, which lies inside the mapping.
        Chunk { header: unsafe { self.base.add(Self::bytes_for(index)) }.cast(), index }
    }

    /// Claims the lowest free chunk, which is the one most likely to be in the cache.
    pub fn claim(&self, owner: Owner) -> Option<Chunk> {
        let header = self.header();
        let threads = header.threads.load(Relaxed) as usize;
        let backlog = BACKLOG_CHUNKS + BACKLOG_CHUNKS_PER_THREAD * threads.saturating_sub(1);
        let allowed = (backlog.min(MOST_BACKLOG_CHUNKS) + threads).min(self.chunks);
        for (word_index, word) in header.claimed.iter().enumerate() {
            let mut taken = word.load(Relaxed);
            while taken != u64::MAX {
                let bit = taken.trailing_ones() as usize;
                let index = word_index * 64 + bit;
                if index >= allowed {
                    return None;
                }
                // Pairs with the Release in `free`, made after the recorder's last read.
                taken = word.fetch_or(1 << bit, AcqRel);
                if taken & (1 << bit) == 0 {
                    let chunk = self.chunk(index);
                    chunk.header().sequence.store(owner.sequence, Relaxed);
                    chunk.header().tid.store(owner.tid, Relaxed);
                    chunk.header().stream.store(owner.stream, Release);
                    return Some(chunk);
                }
            }
        }
        None
    }

    /// Every chunk that is filling or sealed.
    pub fn claimed(&self) -> impl Iterator<Item = (Owner, Chunk)> + '_ {
        let words = self.header().claimed.iter().enumerate();
        words
            .flat_map(|(word_index, word)| {
                let mut taken = word.load(Acquire);
                core::iter::from_fn(move || {
                    let bit = (taken != 0).then(|| taken.trailing_zeros() as usize)?;
                    taken &= taken - 1;
                    Some(word_index * 64 + bit)
                })
            })
            .take_while(|&index| index < self.chunks)
            .filter_map(|index| {
                let chunk = self.chunk(index);
                Some((chunk.owner()?, chunk))
            })
    }

    /// Gives a sealed chunk back, once the recorder has read all of it.
    pub fn free(&self, chunk: Chunk) {
        chunk.header().stream.store(0, Relaxed);
        chunk.header().committed.store(0, Relaxed);
        self.header().claimed[chunk.index / 64].fetch_and(!(1 << (chunk.index % 64)), Release);
    }

    /// Makes the calling thread the pool's recorder until it calls [`Pool::detach`] or dies.
    pub fn attach(&self) {
        let life = self.header().recorder_life.get();
        let mut attributes = core::mem::MaybeUninit::uninit();
        // SAFETY: the attributes are initialised before use, and the probe leaves the mutex alone
        // until the store below.
        unsafe {
            libc::pthread_mutexattr_init(attributes.as_mut_ptr());
            libc::pthread_mutexattr_setpshared(attributes.as_mut_ptr(), libc::PTHREAD_PROCESS_SHARED);
            libc::pthread_mutexattr_setrobust(attributes.as_mut_ptr(), libc::PTHREAD_MUTEX_ROBUST);
            libc::pthread_mutex_init(life, attributes.as_ptr());
            libc::pthread_mutex_lock(life);
        }
        self.header().recorder.store(Recorder::Listening as u32, Release);
    }

    /// Tells the probe to stop. Call it on the attached thread, before unmapping the pool.
    pub fn detach(&self) {
        self.header().recorder.store(Recorder::Gone as u32, Release);
        // SAFETY: `attach` initialised the mutex. A robust one refuses a thread that is not its owner.
        unsafe { libc::pthread_mutex_unlock(self.header().recorder_life.get()) };
    }

    pub fn recorder(&self) -> Recorder {
        const FUTEX_OWNER_DIED: u32 = 0x4000_0000;
        // SAFETY: a glibc mutex begins with its aligned futex word, which is only used atomically.
        let life = unsafe { AtomicU32::from_ptr(self.header().recorder_life.get().cast()) };
        match self.header().recorder.load(Acquire) {
            0 => Recorder::NotYetAttached,
            1 if life.load(Relaxed) & FUTEX_OWNER_DIED == 0 => Recorder::Listening,
            _ => Recorder::Gone,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Chunk {
    header: NonNull<ChunkHeader>,
    index: usize,
}

impl Chunk {
    #[inline(always)]
    fn header(&self) -> &ChunkHeader {
        // SAFETY: chunks come only from a `Pool`, whose mapping outlives them.
        unsafe { self.header.as_ref() }
    }

    fn owner(&self) -> Option<Owner> {
        let header = self.header();
        let stream = header.stream.load(Acquire);
        let sequence = header.sequence.load(Relaxed);
        let tid = header.tid.load(Relaxed);
        (stream != 0).then_some(Owner { stream, sequence, tid })
    }

    /// The chunk's place in its pool.
    pub fn index(&self) -> usize {
        self.index
    }

    /// The start of [`CHUNK_CAPACITY`] bytes. The owner may write those it has not committed.
    #[inline(always)]
    pub fn data(&self) -> *mut u8 {
        self.header.as_ptr().wrapping_add(1).cast()
    }

    /// Shows the first `bytes` bytes to the recorder.
    #[inline(always)]
    pub fn commit(&self, bytes: usize) {
        self.header().committed.store(bytes as u32, Release);
    }

    /// Hands the chunk to the recorder for good.
    pub fn seal(self) {
        self.header().committed.fetch_or(SEALED, Release);
    }

    /// The committed bytes, and whether there will be no more.
    ///
    /// # Safety
    /// The caller stops using the bytes before it frees the chunk or unmaps the pool.
    pub unsafe fn committed<'a>(&self) -> (&'a [u8], bool) {
        let committed = self.header().committed.load(Acquire);
        let bytes = ((committed & !SEALED) as usize).min(CHUNK_CAPACITY);
        // SAFETY: the range lies inside the chunk, and committed bytes are not written again.
        (unsafe { core::slice::from_raw_parts(self.data(), bytes) }, committed & SEALED != 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pool(chunks: usize) -> Pool {
        let bytes = Pool::bytes_for(chunks);
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_SHARED | libc::MAP_ANONYMOUS;
        // SAFETY: a fresh mapping of zeros that is never unmapped.
        unsafe {
            let base = libc::mmap(core::ptr::null_mut(), bytes, protection, flags, -1, 0);
            Pool::new(NonNull::new(base.cast()).unwrap(), bytes)
        }
    }

    fn owner(sequence: u32) -> Owner {
        Owner { stream: 1, sequence, tid: 7 }
    }

    #[test]
    fn a_full_pool_refuses_until_a_chunk_is_freed() {
        let pool = pool(70);
        let chunks: Vec<_> = (0..70).map(|n| pool.claim(owner(n)).unwrap()).collect();
        assert!(pool.claim(owner(70)).is_none());
        pool.free(chunks[65]);
        assert_eq!(pool.claimed().count(), 69);
        assert_eq!(pool.claim(owner(70)).unwrap().index(), 65);
    }

    #[test]
    fn the_backlog_grows_with_the_threads_up_to_a_limit() {
        for (threads, chunks) in [(1, 256 + 1), (3, 256 + 96 + 3), (500, 1024 + 500)] {
            let pool = pool(MAX_CHUNKS);
            pool.header().threads.store(threads, Relaxed);
            assert_eq!((0..).map_while(|n| pool.claim(owner(n))).count(), chunks);
        }
    }

    #[test]
    fn a_recorder_that_dies_attached_is_seen_as_gone() {
        struct Shared(Pool);
        // SAFETY: the mapping is never unmapped, and the protocol is made for several threads.
        unsafe impl Sync for Shared {}
        let shared = &Shared(pool(1));
        assert_eq!(shared.0.recorder(), Recorder::NotYetAttached);
        std::thread::scope(|scope| {
            let recorder = scope.spawn(move || {
                shared.0.attach();
                shared.0.recorder()
            });
            assert_eq!(recorder.join().unwrap(), Recorder::Listening);
        });
        assert_eq!(shared.0.recorder(), Recorder::Gone);
    }
}
