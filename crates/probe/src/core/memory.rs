//! Reads the program's memory without trusting its pointers.
//!
//! A driver may ignore a pointer, or read less than its count says, and programs rely on that. So the
//! kernel is asked whether a page can be read. That takes a system call, which an ordinary call may not
//! make, so the answer is cached. Nothing tells the probe when a page is unmapped: libc's `free` does it
//! by no function that can be wrapped. Hence the kinds of [`Memory`]. One asks every time, and is
//! safe. One believes the cache, and one believes the program. Those two are `unsafe` to obtain.
//!
//! Reads are volatile so that they do not become calls of `memcpy` and `strlen`, which a sanitizer would
//! check.

use super::sys::{self, KeepErrno};
use alloc::vec::Vec;
use core::marker::PhantomData;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

pub const PAGE_BYTES: usize = 4096;
const CACHED_PAGES: usize = 1 << 16;
/// Lower addresses are offsets into a buffer object, and nothing is ever mapped there.
const FIRST_PAGE: usize = 16;

/// Pages found readable, direct-mapped: the rest of the page number, plus one.
static READABLE: [AtomicU32; CACHED_PAGES] = [const { AtomicU32::new(0) }; CACHED_PAGES];

pub fn kernel_can_read(address: usize) -> bool {
    const INVALID_OPERATION: isize = -1;
    let _errno = KeepErrno::new();
    let word = address & !7;
    // SAFETY: the kernel reads the set before it refuses the operation, so nothing changes. Unlike
    // `process_vm_readv`, every sandbox allows this call.
    unsafe { libc::syscall(libc::SYS_rt_sigprocmask, INVALID_OPERATION, word, 0usize, 8usize) };
    word != 0 && sys::errno() == libc::EINVAL
}

/// A way to read memory at any address. The spans that it gives are for use at once, within the
/// program's call.
#[derive(Clone, Copy)]
pub struct Memory {
    belief: Belief,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Belief {
    Nothing,
    Cache,
    Program,
}

impl Memory {
    /// Asks the kernel about each page, each time.
    pub const CHECKED: Self = Self { belief: Belief::Nothing };

    /// Asks the kernel only about pages that are new.
    ///
    /// # Safety
    /// It is given no address in a page that was readable and has since been unmapped or protected. In
    /// practice, it is given only what the program has just passed: a program that passes such a dangling
    /// pointer, even one that the driver would ignore, crashes.
    #[inline(always)]
    pub unsafe fn cached() -> Self {
        Self { belief: Belief::Cache }
    }

    /// Never asks the kernel.
    ///
    /// # Safety
    /// It is given only memory that the API has the driver read, so the call would crash without the probe too.
    #[inline(always)]
    pub unsafe fn trusted() -> Self {
        Self { belief: Belief::Program }
    }

    #[inline]
    fn can_read_page(self, page: usize) -> bool {
        let Ok(tag) = u32::try_from(page / CACHED_PAGES + 1) else { return false };
        if page < FIRST_PAGE {
            return false;
        }
        if self.belief == Belief::Program {
            return true;
        }
        let cached = &READABLE[page % CACHED_PAGES];
        if self.belief == Belief::Cache && cached.load(Relaxed) == tag {
            return true;
        }
        let is_readable = kernel_can_read(page * PAGE_BYTES);
        if is_readable {
            cached.store(tag, Relaxed);
        }
        is_readable
    }

    /// As many of the `len` bytes at `address` as come before the first page that is not readable.
    #[inline]
    pub fn readable_part(self, address: u64, len: usize) -> Span<'static> {
        let start = address as usize;
        let mut checked = 0;
        while checked < len && self.can_read_page((start + checked) / PAGE_BYTES) {
            checked += PAGE_BYTES - (start + checked) % PAGE_BYTES;
        }
        Span { start: start as *const u8, len: checked.min(len), bytes: PhantomData }
    }

    /// All of the `len` bytes at `address`, or none. A large block may well have been unmapped since
    /// its pages were cached, so the kernel is always asked about that.
    pub fn whole(self, address: u64, len: u64) -> Option<Span<'static>> {
        let start = address as usize;
        let len = len as usize;
        let first_page = start & !(PAGE_BYTES - 1);
        let _errno = KeepErrno::new();
        let bytes = start.checked_add(len)? - first_page;
        // SAFETY: with this flag it only checks that the range is mapped.
        let is_mapped = len <= 4 * PAGE_BYTES
            || unsafe { libc::syscall(libc::SYS_msync, first_page, bytes, libc::MS_ASYNC) } == 0;
        if address == 0 || !is_mapped {
            return None;
        }
        Some(self.readable_part(address, len)).filter(|span| span.len == len)
    }

    /// The string at `address` without its NUL, or its first `limit` bytes.
    pub fn string(self, address: u64, limit: usize) -> Option<Span<'static>> {
        let start = address as *const u8;
        let mut len = 0;
        while len < limit {
            let at = start.wrapping_add(len);
            let is_new_page = len == 0 || at.addr().is_multiple_of(PAGE_BYTES);
            if is_new_page && !self.can_read_page(at.addr() / PAGE_BYTES) {
                return None;
            }
            // SAFETY: the byte's page was found readable.
            if unsafe { at.read_volatile() } == 0 {
                break;
            }
            len += 1;
        }
        Some(Span { start, len, bytes: PhantomData })
    }

    /// Element `index` of the array at `address`, as an integer of `bytes` bytes.
    pub fn element(self, address: u64, index: usize, bytes: usize) -> Option<u64> {
        let span = self.readable_part(address.checked_add((index * bytes) as u64)?, bytes.min(8));
        let mut word = [0; 8];
        // SAFETY: the span has at most 8 bytes.
        unsafe { span.copy_to(word.as_mut_ptr()) };
        (span.len == bytes).then_some(u64::from_le_bytes(word))
    }
}

/// Bytes that can be read, though another thread may be writing them.
#[derive(Clone, Copy)]
pub struct Span<'a> {
    start: *const u8,
    len: usize,
    bytes: PhantomData<&'a [u8]>,
}

impl<'a> Span<'a> {
    #[inline]
    pub fn of(bytes: &'a [u8]) -> Self {
        Self { start: bytes.as_ptr(), len: bytes.len(), bytes: PhantomData }
    }

    /// # Safety
    /// As for [`Memory::trusted`].
    #[inline(always)]
    pub unsafe fn trusted(address: u64, len: usize) -> Self {
        Self { start: address as *const u8, len, bytes: PhantomData }
    }

    /// # Safety
    /// The slice is dropped before the program's call returns. Should another thread write the bytes
    /// meanwhile, the program has a race of its own.
    pub unsafe fn as_slice(self) -> &'a [u8] {
        // SAFETY: the bytes can be read, and the caller's promise.
        unsafe { core::slice::from_raw_parts(self.start, self.len) }
    }

    pub fn len(self) -> usize {
        self.len
    }

    /// At most its first `len` bytes.
    #[inline]
    pub fn first(self, len: usize) -> Self {
        self.split_at(len).0
    }

    #[inline]
    pub fn split_at(self, len: usize) -> (Self, Self) {
        let len = len.min(self.len);
        (Self { len, ..self }, Self { start: self.start.wrapping_add(len), len: self.len - len, ..self })
    }

    pub fn to_vec(self) -> Vec<u8> {
        let mut copy = alloc::vec![0; self.len];
        // SAFETY: the vector has room for the span.
        unsafe { self.copy_to(copy.as_mut_ptr()) };
        copy
    }

    /// # Safety
    /// `to` has room for the span.
    #[inline]
    pub unsafe fn copy_to(self, to: *mut u8) {
        #[derive(Clone, Copy)]
        #[repr(C, packed)]
        struct Word(u64);
        let whole = self.len & !7;
        // SAFETY: every offset is below `len`, and a `Word` needs no alignment.
        unsafe {
            for at in (0..whole).step_by(8) {
                to.add(at).cast::<Word>().write(self.start.add(at).cast::<Word>().read_volatile());
            }
            for at in whole..self.len {
                to.add(at).write(self.start.add(at).read_volatile());
            }
        }
    }
}

/// Changes an answer of the driver's.
///
/// # Safety
/// Unless it is null, `address` is where the driver has just written that many bytes.
pub unsafe fn overwrite(address: u64, bytes: &[u8]) {
    if address != 0 {
        // SAFETY: the caller's promise.
        unsafe { Span::of(bytes).copy_to(address as *mut u8) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::testing::{bytes_before_a_hole, protect};

    #[test]
    fn reading_stops_at_a_page_that_cannot_be_read() {
        let address = bytes_before_a_hole(b"abcdef");
        let memory = Memory::CHECKED;
        assert_eq!(memory.readable_part(address, 100).to_vec(), b"abcdef");
        assert!(memory.whole(address, 7).is_none());
        assert_eq!(memory.element(address, 0, 4), Some(0x6463_6261));
        assert_eq!(memory.element(address, 1, 4), None);
        assert!(memory.string(address, 100).is_none());
        assert_eq!(memory.string(address, 3).unwrap().to_vec(), b"abc");
    }

    #[test]
    fn offsets_and_wild_addresses_are_not_read() {
        for address in [0, 48, 1 << 60, u64::MAX - 3] {
            assert_eq!(Memory::CHECKED.element(address, 0, 8), None);
            assert!(Memory::CHECKED.whole(address, 8).is_none());
        }
    }

    #[test]
    fn a_checked_read_notices_that_a_cached_page_has_gone() {
        let address = bytes_before_a_hole(&[7]);
        assert_eq!(Memory::CHECKED.element(address, 0, 1), Some(7));
        protect(address as usize);
        assert_eq!(Memory::CHECKED.element(address, 0, 1), None);
    }
}
