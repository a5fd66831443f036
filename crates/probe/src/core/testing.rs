//! What the probe's unit tests share: memory with holes, made-up calls, and a pool to read back.

use super::call::Call;
use super::memory::{Memory, PAGE_BYTES};
use super::stream::Stream;
use core::ptr::NonNull;
use framelight_wire::pool::Pool;
use framelight_wire::record::{Header, Tag};

fn map(bytes: usize) -> NonNull<u8> {
    let protection = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: it makes a new mapping, which is never unmapped.
    let base = unsafe {
        libc::mmap(core::ptr::null_mut(), bytes, protection, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1, 0)
    };
    assert_ne!(base, libc::MAP_FAILED);
    NonNull::new(base.cast()).unwrap()
}

/// Makes a page of [`bytes_before_a_hole`] unreadable.
pub fn protect(address: usize) {
    let page = address & !(PAGE_BYTES - 1);
    // SAFETY: no Rust value lies in the page.
    let status = unsafe { libc::mprotect(page as *mut _, PAGE_BYTES, libc::PROT_NONE) };
    assert_eq!(status, 0);
}

/// The address of a copy of `bytes`, after which nothing can be read.
pub fn bytes_before_a_hole(bytes: &[u8]) -> u64 {
    let hole = map(2 * PAGE_BYTES).as_ptr().expose_provenance() + PAGE_BYTES;
    protect(hole);
    let start = hole - bytes.len();
    // SAFETY: the bytes end where the first page does.
    unsafe { (start as *mut u8).copy_from(bytes.as_ptr(), bytes.len()) };
    start as u64
}

pub fn address<T>(values: &[T]) -> u64 {
    values.as_ptr().expose_provenance() as u64
}

pub fn call<'a>(name: &str, words: &'a [u64]) -> Call<'a> {
    let number = framelight_api::find(name.as_bytes()).unwrap();
    let function = &framelight_api::FUNCTIONS[number];
    assert_eq!(function.params.len(), words.len(), "{name}");
    Call { number, function, words, memory: Memory::CHECKED }
}

/// A pool with a recorder that never frees a chunk.
pub struct TestPool(pub Pool);

impl TestPool {
    pub fn new(chunks: usize) -> Self {
        let bytes = Pool::bytes_for(chunks);
        // SAFETY: the mapping is new, and is never unmapped.
        let pool = unsafe { Pool::new(map(bytes), bytes) };
        pool.attach();
        Self(pool)
    }

    pub fn stream(&self) -> Stream {
        Stream::new(self.0, 1, 1)
    }

    /// Every record that has been committed, with its fragments apart.
    pub fn fragments(&self) -> Vec<(Header, Vec<u8>)> {
        let mut fragments = Vec::new();
        for (_, chunk) in self.0.claimed() {
            // SAFETY: no chunk is ever freed.
            let (mut unread, _) = unsafe { chunk.committed() };
            while let Some((header, body, rest)) = Header::split(unread) {
                fragments.push((header, body.to_vec()));
                unread = rest;
            }
            assert!(unread.is_empty());
        }
        fragments
    }

    /// The bodies of the records with this tag.
    pub fn bodies(&self, tag: Tag) -> Vec<Vec<u8>> {
        self.fragments()
            .into_iter()
            .filter(|(header, _)| header.tag == tag as u16)
            .map(|(_, body)| body)
            .collect()
    }
}
