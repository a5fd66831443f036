//! Tells the recorder where the program made its call. The recorder turns that into a name and a line.
//!
//! The probe is built with frame pointers, and follows only its own, up to the first return address that
//! is not in its code. It never unwinds the program's frames, which may be Wine's or a JIT compiler's.

use super::marks::remark;
use super::memory::Memory;
use super::sys::KeepErrno;
use super::thread::Thread;
use crate::arch;
use core::ffi::{CStr, c_int, c_void};
use framelight_wire::remark::Observation;

/// More than the probe's own frames.
const DEPTH: usize = 24;

/// The loaded file that holds an address: how far it has been moved, and its path, which is empty for the program.
fn file_of(address: u64) -> Option<(u64, &'static [u8])> {
    struct Search(u64, Option<(u64, &'static [u8])>);
    unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid `info` with that many headers, and `search` as it was given below.
        // The file has code that is running, so it stays loaded.
        unsafe {
            let info = &*info;
            let Search(address, found) = &mut *search.cast();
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

/// How the probe will leave for the program.
#[derive(Clone, Copy)]
pub struct Return {
    pub address: u64,
    /// The probe's outermost frame, which tells how deep the program's stack is.
    pub frame: u64,
}

#[inline(always)]
pub fn return_to_program() -> Option<Return> {
    unsafe extern "C" {
        /// The linker defines these two at the start of the probe and at the end of its data.
        static __ehdr_start: u8;
        static _end: u8;
    }
    let own = (&raw const __ehdr_start).addr() as u64..(&raw const _end).addr() as u64;
    let mut frame = arch::own_registers()?.frame;
    // SAFETY: only the probe's own frames are followed, which are on the stack that is in use.
    let memory = unsafe { Memory::cached() };
    for _ in 0..DEPTH {
        let address = memory.element(frame, 1, size_of::<u64>())?;
        if !own.contains(&address) {
            return Some(Return { address, frame });
        }
        frame = memory.element(frame, 0, size_of::<u64>())?;
    }
    None
}

/// Only from the probe's own code round a call, and not from inside the driver.
#[inline(never)]
pub fn report(thread: Thread) {
    let _errno = KeepErrno::new();
    let Some(Return { address, .. }) = return_to_program() else { return };
    let Some((bias, mut path)) = file_of(address) else { return };
    let mut program = [0u8; 1024];
    if path.is_empty() {
        // SAFETY: there is room for as many bytes as it is told.
        let bytes =
            unsafe { libc::readlink(c"/proc/self/exe".as_ptr(), program.as_mut_ptr().cast(), program.len()) };
        path = &program[..bytes.max(0) as usize];
    }
    // The address is that of the instruction after the call.
    remark(thread, Observation::Caller { address: address - bias - 1 }, path);
}
