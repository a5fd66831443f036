//! Reads the program's memory without trusting its pointers.
//!
//! A driver may ignore a pointer, or read less than its count says, and programs rely on that. So
//! the kernel is asked about each page the first time it is seen. Reads are volatile so that they
//! do not become calls of `memcpy` and `strlen`, which a sanitizer would check.

use crate::core::sys::{self, KeepErrno};
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

pub const PAGE_BYTES: usize = 4096;
const REMEMBERED_PAGES: usize = 1 << 16;

/// Pages found readable, direct-mapped: the rest of the page number, plus one.
static READABLE: [AtomicU32; REMEMBERED_PAGES] = [const { AtomicU32::new(0) }; REMEMBERED_PAGES];

pub fn kernel_can_read(address: usize) -> bool {
    const INVALID_OPERATION: isize = -1;
    let _errno = KeepErrno::new();
    let word = address & !7;
    // SAFETY: the kernel reads the set before it refuses the operation, so nothing changes. Unlike
    // `process_vm_readv`, every sandbox allows this call.
    unsafe { libc::syscall(libc::SYS_rt_sigprocmask, INVALID_OPERATION, word, 0usize, 8usize) };
    word != 0 && sys::errno() == libc::EINVAL
}

#[inline]
fn page_is_readable(page: usize) -> bool {
    // Small values are offsets into a buffer object, and nothing is ever mapped there.
    let (1.., Ok(tag)) = (page / 16, u32::try_from(page / REMEMBERED_PAGES + 1)) else { return false };
    let remembered = &READABLE[page % REMEMBERED_PAGES];
    remembered.load(Relaxed) == tag
        || kernel_can_read(page * PAGE_BYTES) && {
            remembered.store(tag, Relaxed);
            true
        }
}

/// Bytes of the program's that can be read.
#[derive(Clone, Copy)]
pub struct Span {
    start: *const u8,
    len: usize,
}

impl Span {
    /// As many of the `len` bytes at `address` as come before the first page that is not readable.
    #[inline]
    pub fn readable_part(address: u64, len: usize) -> Self {
        let start = address as usize;
        let mut checked = 0;
        while checked < len && page_is_readable((start + checked) / PAGE_BYTES) {
            checked += PAGE_BYTES - (start + checked) % PAGE_BYTES;
        }
        Self { start: start as *const u8, len: checked.min(len) }
    }

    /// All of the `len` bytes at `address`, or none. A large block may well have been unmapped since
    /// its pages were remembered, so the kernel is asked about that too.
    pub fn whole(address: u64, len: u64) -> Option<Self> {
        let start = address as usize;
        let len = len as usize;
        let first_page = start & !(PAGE_BYTES - 1);
        let _errno = KeepErrno::new();
        let bytes = start.checked_add(len)? - first_page;
        // SAFETY: with this flag it only checks that the range is mapped.
        let is_mapped = len <= 4 * PAGE_BYTES
            || unsafe { libc::syscall(libc::SYS_msync, first_page, bytes, libc::MS_ASYNC) } == 0;
        is_mapped.then(|| Self::readable_part(address, len)).filter(|span| span.len == len && address != 0)
    }

    /// # Safety
    /// Its bytes outlive the slice. Should another thread write them meanwhile, the program has a race of its own.
    pub unsafe fn as_slice<'a>(self) -> &'a [u8] {
        // SAFETY: the pages were found readable, and the caller's promise.
        unsafe { core::slice::from_raw_parts(self.start, self.len) }
    }

    /// The string at `address` without its NUL, or its first `limit` bytes.
    pub fn string(address: u64, limit: usize) -> Option<Self> {
        let start = address as *const u8;
        let mut len = 0;
        while len < limit {
            let at = start.wrapping_add(len);
            if (len == 0 || at.addr().is_multiple_of(PAGE_BYTES)) && !page_is_readable(at.addr() / PAGE_BYTES)
            {
                return None;
            }
            // SAFETY: the byte's page was found readable.
            if unsafe { at.read_volatile() } == 0 {
                break;
            }
            len += 1;
        }
        Some(Self { start, len })
    }

    #[inline]
    pub fn of(bytes: &[u8]) -> Self {
        Self { start: bytes.as_ptr(), len: bytes.len() }
    }

    pub fn len(self) -> usize {
        self.len
    }

    #[inline]
    pub fn split_at(self, len: usize) -> (Self, Self) {
        let len = len.min(self.len);
        (Self { len, ..self }, Self { start: self.start.wrapping_add(len), len: self.len - len })
    }

    /// # Safety
    /// `to` has room for the span, and a span made by [`Span::of`] has not outlived its bytes.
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

/// Element `index` of the array at `address`, as an integer of `bytes` bytes.
pub fn element(address: u64, index: usize, bytes: usize) -> Option<u64> {
    let span = Span::readable_part(address.checked_add((index * bytes) as u64)?, bytes.min(8));
    let mut word = [0; 8];
    // SAFETY: the span has at most 8 bytes, all readable.
    unsafe { span.copy_to(word.as_mut_ptr()) };
    (span.len == bytes).then_some(u64::from_le_bytes(word))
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
