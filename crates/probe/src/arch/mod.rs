//! What needs assembly: thread-local storage, registers, the jump out of a panic, and the entries of
//! `dlsym` and `syscall`.
//!
//! Each processor's file defines the same items. One with no file of its own gets `portable`, which has
//! slower thread-local storage and none of the rest. There, functions that the program looks up by library
//! handle go unrecorded, waits are not followed, and a panic aborts.

#[cfg(any(test, not(target_arch = "x86_64")))]
pub mod portable;
#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(not(target_arch = "x86_64"))]
pub(crate) use portable::*;
#[cfg(target_arch = "x86_64")]
pub(crate) use x86_64::*;

use core::ffi::CStr;

/// The versions that glibc has given `dlsym`, newest first.
pub const DLSYM_VERSIONS: [&CStr; 4] = [c"GLIBC_2.34", c"GLIBC_2.27", c"GLIBC_2.17", c"GLIBC_2.2.5"];

/// What `call_with_landing` runs.
pub trait Task {
    fn perform(&mut self);
}

/// Where to begin unwinding a stack.
#[derive(Clone, Copy)]
pub struct Registers {
    pub instruction: u64,
    pub stack: u64,
    pub frame: u64,
}

/// What the entry of `dlsym` does next: jump to `forward_to` or, if that is 0, return `address`.
#[repr(C)]
pub struct DlsymAnswer {
    pub address: usize,
    pub forward_to: usize,
}
