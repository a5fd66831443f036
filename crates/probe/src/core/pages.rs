//! Copies of mapped memory, against which the program's writes are found.

use core::ops::Range;
use core::ptr::null_mut;

/// Zeros that take no memory until they are written.
pub struct Pages(pub Range<usize>);

pub fn page_bytes() -> usize {
    // SAFETY: it has no preconditions.
    unsafe { libc::getauxval(libc::AT_PAGESZ) as usize }
}

impl Pages {
    pub fn new(bytes: usize) -> Option<Self> {
        let bytes = bytes.next_multiple_of(page_bytes());
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: it makes a new mapping, which huge pages would only make coarser to watch.
        unsafe {
            let start =
                libc::mmap(null_mut(), bytes, protection, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1, 0);
            (start != libc::MAP_FAILED).then(|| {
                libc::madvise(start, bytes, libc::MADV_NOHUGEPAGE);
                Self(start as usize..start as usize + bytes)
            })
        }
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the mapping is this value's own.
        unsafe { core::slice::from_raw_parts_mut(self.0.start as *mut u8, self.0.len()) }
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: the mapping is this value's own.
        unsafe { libc::munmap(self.0.start as *mut _, self.0.len()) };
    }
}

/// The next run from `from` on in which the two differ. Changes that are closer together than `gap_bytes` are one.
pub fn next_change(ours: &[u8], theirs: &[u8], from: usize, gap_bytes: usize) -> Option<Range<usize>> {
    let differs = |at: &usize| ours[*at] != theirs[*at];
    let blocks = ours[from..].chunks(256).zip(theirs[from..].chunks(256));
    let block = from + 256 * blocks.into_iter().position(|(ours, theirs)| ours != theirs)?;
    // Another thread may have put the byte back by now.
    let start = (block..ours.len()).find(differs)?;
    let mut end = start + 1;
    while let Some(last) = (end..ours.len().min(end + gap_bytes)).rfind(differs) {
        end = last + 1;
    }
    Some(start..end)
}
