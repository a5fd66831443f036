//! Asks the kernel which pages have been written, with no fault that the program could notice.
//!
//! Asynchronous write protection and `PAGEMAP_SCAN` came with Linux 6.7. The program may close either
//! descriptor at any time: a scan then fails, and never answers wrongly.

use core::ffi::c_int;
use core::ops::Range;

const UFFDIO_API: libc::c_ulong = 0xc018_aa3f;
const UFFDIO_REGISTER: libc::c_ulong = 0xc020_aa00;
const UFFDIO_UNREGISTER: libc::c_ulong = 0x8010_aa01;
const PAGEMAP_SCAN: libc::c_ulong = 0xc060_6610;
const USER_MODE_ONLY: c_int = 1;
const PROTECT_UNPOPULATED: u64 = 1 << 13;
const PROTECT_ASYNCHRONOUSLY: u64 = 1 << 15;
const MODE_WRITE_PROTECT: u64 = 2;
const PROTECT_AGAIN: u64 = 1;
const FAIL_IF_UNWATCHED: u64 = 2;
const IS_WRITTEN: u64 = 2;
/// Out of the way of the numbers that a program expects to get.
const FIRST_DESCRIPTOR: c_int = 900;

#[derive(Clone, Copy)]
pub struct Watcher {
    faults: c_int,
    pagemap: c_int,
}

fn moved_up(descriptor: c_int) -> Option<c_int> {
    if descriptor < 0 {
        return None;
    }
    // SAFETY: the descriptor is new, and so this module's own.
    let moved = unsafe {
        let moved = libc::fcntl(descriptor, libc::F_DUPFD_CLOEXEC, FIRST_DESCRIPTOR);
        libc::close(descriptor);
        moved
    };
    (moved >= 0).then_some(moved)
}

/// # Safety
/// `words` is the structure that the request takes, and any memory that it points to may be written.
unsafe fn control<const N: usize>(
    descriptor: c_int,
    request: libc::c_ulong,
    words: &mut [u64; N],
) -> Option<usize> {
    // SAFETY: the caller's promise. If the number now stands for another file, that refuses the request.
    unsafe { libc::ioctl(descriptor, request as _, words.as_mut_ptr()) }.try_into().ok()
}

impl Watcher {
    /// The descriptors are never closed, since by then their numbers may be the program's.
    pub fn open() -> Option<Self> {
        // SAFETY: the path is a C string, and the request takes a version, features and a result.
        unsafe {
            let faults =
                moved_up(libc::syscall(libc::SYS_userfaultfd, libc::O_CLOEXEC | USER_MODE_ONLY) as c_int)?;
            let pagemap =
                control(faults, UFFDIO_API, &mut [0xaa, PROTECT_ASYNCHRONOUSLY | PROTECT_UNPOPULATED, 0])
                    .and_then(|_| {
                        moved_up(libc::open(c"/proc/self/pagemap".as_ptr(), libc::O_RDONLY | libc::O_CLOEXEC))
                    });
            if pagemap.is_none() {
                libc::close(faults);
            }
            Some(Self { faults, pagemap: pagemap? })
        }
    }

    /// Begins to watch whole pages, and returns whether the kernel agreed. It also agrees for a mapping of a
    /// device's memory, in which it then sees no write.
    pub fn watch(self, pages: Range<usize>) -> bool {
        let mut request = [pages.start as u64, pages.len() as u64, MODE_WRITE_PROTECT, 0];
        // SAFETY: the request takes a range, a mode and a result.
        unsafe { control(self.faults, UFFDIO_REGISTER, &mut request) }
            .and_then(|_| self.take_written(pages, |_| {}))
            .is_some()
    }

    pub fn unwatch(self, pages: Range<usize>) {
        // SAFETY: the request takes a range.
        unsafe { control(self.faults, UFFDIO_UNREGISTER, &mut [pages.start as u64, pages.len() as u64]) };
    }

    /// Gives each run of pages that was written since the last time.
    pub fn take_written(self, pages: Range<usize>, mut visit: impl FnMut(Range<usize>)) -> Option<()> {
        let mut next = pages.start as u64;
        let end = pages.end as u64;
        let mut runs = [[0u64; 3]; 32];
        while next < end {
            let to = runs.as_mut_ptr() as u64;
            let room = runs.len() as u64;
            let flags = PROTECT_AGAIN | FAIL_IF_UNWATCHED;
            let mut request = [96, flags, next, end, 0, to, room, 0, 0, IS_WRITTEN, 0, IS_WRITTEN];
            // SAFETY: that is a `pm_scan_arg`, and `runs` has room for as many as it says.
            let found = unsafe { control(self.pagemap, PAGEMAP_SCAN, &mut request) }?;
            for &[start, end, _] in runs.iter().take(found) {
                visit(start as usize..end as usize);
            }
            next = Some(request[4]).filter(|&walked| walked > next)?;
        }
        Some(())
    }
}
