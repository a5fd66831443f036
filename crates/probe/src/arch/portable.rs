//! Stands in for a processor that has no assembly here. See `x86_64` for what each item is for.

use super::{Registers, Task};
use core::ffi::{CStr, c_void};
use core::ptr::NonNull;
use core::sync::atomic::Ordering::{AcqRel, Acquire};
use core::sync::atomic::{AtomicU32, AtomicU64};

pub const HAS_STATIC_TLS: bool = false;
pub const VERSIONED_FUNCTIONS: &[&CStr] = &[];

pub fn futex(word: &AtomicU32, operation: i32, value: u32, timeout: &libc::timespec) {
    // SAFETY: both pointers are valid.
    unsafe {
        libc::syscall(libc::SYS_futex, word.as_ptr(), operation | libc::FUTEX_PRIVATE_FLAG, value, timeout)
    };
}

/// Gives each thread a block of zeros, through one of libc's keys.
pub struct ThreadKey(AtomicU64);

impl ThreadKey {
    const UNMADE: u64 = u64::MAX;

    pub const fn new() -> Self {
        Self(AtomicU64::new(Self::UNMADE))
    }

    fn key(&self) -> Option<libc::pthread_key_t> {
        if self.0.load(Acquire) == Self::UNMADE {
            let mut key = 0;
            // SAFETY: the key's values come from `calloc`. One that lost a race has never been used.
            unsafe {
                if libc::pthread_key_create(&mut key, Some(libc::free)) == 0
                    && self.0.compare_exchange(Self::UNMADE, key.into(), AcqRel, Acquire).is_err()
                {
                    libc::pthread_key_delete(key);
                }
            }
        }
        self.0.load(Acquire).try_into().ok()
    }

    pub fn block<T>(&self) -> Option<NonNull<T>> {
        let key = self.key()?;
        // SAFETY: the key is live.
        unsafe {
            if libc::pthread_getspecific(key).is_null() {
                libc::pthread_setspecific(key, libc::calloc(1, size_of::<T>()));
            }
            NonNull::new(libc::pthread_getspecific(key).cast())
        }
    }
}

macro_rules! define_thread_memory {
    ($name:ident: $type:ty) => {};
}

macro_rules! thread_memory {
    ($name:ident: $type:ty) => {{
        static KEY: $crate::arch::portable::ThreadKey = $crate::arch::portable::ThreadKey::new();
        KEY.block::<$type>()
    }};
}

macro_rules! define_dlsym {
    ($look_up:path) => {};
}

macro_rules! define_syscall {
    ($($part:tt)*) => {};
}

pub(crate) use {define_dlsym, define_syscall, define_thread_memory, thread_memory};

pub fn return_address() -> usize {
    0
}

pub fn own_registers() -> Option<Registers> {
    None
}

/// # Safety
/// It has no preconditions here.
pub unsafe fn signal_registers(_context: *mut c_void) -> Option<Registers> {
    None
}

pub fn windows_thread_block() -> Option<u64> {
    None
}

/// # Safety
/// It has no preconditions here.
pub unsafe fn call_with_landing(task: &mut impl Task, _landing: *mut usize) {
    task.perform();
}

/// # Safety
/// No landing is ever set here, so it is never called.
pub unsafe fn jump_to_landing(_landing: *mut usize) -> ! {
    // SAFETY: it has no preconditions.
    unsafe { libc::abort() }
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_thread_gets_its_own_zeros() {
        fn swap(value: u64) -> u64 {
            // SAFETY: the block is this thread's own.
            unsafe { thread_memory!(WORD: u64).unwrap().replace(value) }
        }
        assert_eq!(swap(7), 0);
        assert_eq!(std::thread::spawn(|| swap(8)).join().unwrap(), 0);
        assert_eq!(swap(9), 7);
    }
}
