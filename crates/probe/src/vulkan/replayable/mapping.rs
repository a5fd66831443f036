//! Tells which parts of a mapping may have been written.
//!
//! The program always keeps the driver's own mapping, so it sees the GPU's writes just as it would alone. Where the
//! kernel can watch those pages, only the written ones need be read. It cannot watch most of a GPU's memory.

use crate::core::pages::page_bytes;
use alloc::vec::Vec;
use core::ops::Range;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::SeqCst;
use framelight_wire::written_pages::Watcher;

/// Comparing a smaller mapping takes less time than asking the kernel.
const LEAST_WATCHED_BYTES: usize = 64 << 10;

/// Invariant: `span` of the allocation is mapped at `address`.
pub struct Mapping {
    address: usize,
    pub span: Range<u64>,
    /// Only whole pages are watched, since the ones at its ends may belong to another mapping too.
    watched: Option<(Watcher, Range<usize>)>,
}

/// Writes a byte's own value to it, and returns whether the kernel saw that.
///
/// # Safety
/// The pages are mapped, and are being watched.
unsafe fn sees_writes(watcher: Watcher, pages: Range<usize>) -> bool {
    // SAFETY: the caller's promise.
    let byte = unsafe { AtomicU8::from_ptr(pages.start as *mut u8) };
    let value = byte.load(SeqCst);
    let _ = byte.compare_exchange(value, value, SeqCst, SeqCst);
    let mut is_seen = false;
    watcher.take_written(pages.start..pages.start + page_bytes(), |_| is_seen = true);
    is_seen
}

impl Mapping {
    /// # Safety
    /// The invariant holds until this is dropped.
    pub unsafe fn new(address: usize, span: Range<u64>) -> Self {
        Self { address, span, watched: None }
    }

    pub fn watch(&mut self, watcher: impl FnOnce() -> Option<Watcher>) {
        let end = self.address + (self.span.end - self.span.start) as usize;
        let pages = self.address.next_multiple_of(page_bytes())..end - end % page_bytes();
        self.unwatch();
        if pages.len() < LEAST_WATCHED_BYTES {
            return;
        }
        self.watched =
            watcher().filter(|watcher| watcher.watch(pages.clone())).map(|watcher| (watcher, pages));
        // SAFETY: by the invariant.
        if self.watched.clone().is_some_and(|(watcher, pages)| !unsafe { sees_writes(watcher, pages) }) {
            self.unwatch();
        }
    }

    pub fn unwatch(&mut self) {
        if let Some((watcher, pages)) = self.watched.take() {
            watcher.unwatch(pages);
        }
    }

    /// The parts of the allocation that may have been written since the last time.
    pub fn take_written(&mut self) -> Vec<Range<u64>> {
        let offset = |address: usize| self.span.start + (address - self.address) as u64;
        let Some((watcher, pages)) = self.watched.clone() else { return alloc::vec![self.span.clone()] };
        // The test of the watch wrote to the first page, so a write of the program's there may have gone with it.
        let mut written = alloc::vec![self.span.start..offset(pages.start + page_bytes())];
        let rest = pages.start + page_bytes()..pages.end;
        if watcher.take_written(rest, |run| written.push(offset(run.start)..offset(run.end))).is_none() {
            self.watched = None;
            return alloc::vec![self.span.clone()];
        }
        written.push(offset(pages.end)..self.span.end);
        written.retain(|part| !part.is_empty());
        written
    }

    /// `None` unless all of that part of the allocation is mapped.
    pub fn bytes(&self, part: &Range<u64>) -> Option<&[u8]> {
        let offset = part.start.checked_sub(self.span.start).filter(|_| part.end <= self.span.end)?;
        let start = (self.address + offset as usize) as *const u8;
        // SAFETY: by the invariant. A byte that another thread writes meanwhile is found the next time.
        Some(unsafe { core::slice::from_raw_parts(start, (part.end - part.start) as usize) })
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        self.unwatch();
    }
}
