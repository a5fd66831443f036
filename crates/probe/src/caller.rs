//! Tells the recorder where the program made its call. The recorder turns that into a name and a line.

use crate::marks::remark;
use crate::sys::KeepErrno;
use crate::thread::Thread;
use core::ffi::{CStr, c_int, c_void};
use framelight_wire::remark::Topic;

/// More than the probe's own frames.
const DEPTH: usize = 12;

/// The loaded file that holds an address: how far it has been moved, and its path, which is empty for the program.
fn file_of(address: u64) -> Option<(u64, &'static [u8])> {
    struct Search(u64, Option<(u64, &'static [u8])>);
    unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid `info` with that many headers, and `search` as it was given below.
        // The file has code that is running, so it stays loaded.
        unsafe {
            let (info, Search(address, found)) = (&*info, &mut *search.cast());
            let segments = core::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            let holds = |segment: &libc::Elf64_Phdr| {
                segment.p_type == libc::PT_LOAD
                    && address.wrapping_sub(info.dlpi_addr + segment.p_vaddr) < segment.p_memsz
            };
            *found = segments
                .iter()
                .any(holds)
                .then(|| (info.dlpi_addr, CStr::from_ptr(info.dlpi_name).to_bytes()));
            found.is_some().into()
        }
    }
    let mut search = Search(address, None);
    // SAFETY: `visit` expects this `Search`, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
    search.1
}

/// Only from the probe's own code round a call, and not from inside the driver.
#[inline(never)]
pub fn tell(thread: Thread) {
    let (_errno, mut returns, mut program) = (KeepErrno::new(), [core::ptr::null_mut(); DEPTH], [0u8; 1024]);
    // SAFETY: there is room for as many as it is told.
    let depth = unsafe { libc::backtrace(returns.as_mut_ptr(), DEPTH as c_int) } as usize;
    let own = file_of(tell as *const () as u64);
    let mut frames = returns[..depth]
        .iter()
        .map(|&address| (address as u64, file_of(address as u64)))
        .skip_while(|(_, file)| *file != own);
    let Some((address, Some((bias, mut path)))) = frames.find(|(_, file)| *file != own) else { return };
    if path.is_empty() {
        // SAFETY: there is room for as many bytes as it is told.
        let bytes =
            unsafe { libc::readlink(c"/proc/self/exe".as_ptr(), program.as_mut_ptr().cast(), program.len()) };
        path = &program[..bytes.max(0) as usize];
    }
    // The address is that of the instruction after the call.
    remark(thread, Topic::Caller, [address - bias - 1, 0, 0], path);
}
