//! Small wrappers over libc.

use super::guard;
use crate::arch;
use alloc::string::String;
use core::cell::UnsafeCell;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU32};

/// Puts `errno` back as it was when dropped. Every path that calls libc holds one.
pub struct KeepErrno(i32);

impl KeepErrno {
    pub fn new() -> Self {
        Self(errno())
    }
}

impl Drop for KeepErrno {
    fn drop(&mut self) {
        // SAFETY: libc returns the calling thread's own `errno`.
        unsafe { *libc::__errno_location() = self.0 };
    }
}

pub fn errno() -> i32 {
    // SAFETY: libc returns the calling thread's own `errno`.
    unsafe { *libc::__errno_location() }
}

/// A copy of a C string, which is empty for a null pointer.
///
/// # Safety
/// `address` is 0 or that of a C string.
pub unsafe fn c_string_at(address: u64) -> String {
    if address == 0 {
        return String::new();
    }
    // SAFETY: the caller's promise.
    unsafe { core::ffi::CStr::from_ptr(address as *const _) }.to_string_lossy().into_owned()
}

/// `None` if the kernel has no such clock.
pub fn clock_ns(clock: libc::clockid_t) -> Option<u64> {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is a valid place for the result.
    let is_read = unsafe { libc::clock_gettime(clock, &mut now) } == 0;
    is_read.then_some(now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64)
}

/// Unlike libc's `nanosleep`, this is no cancellation point.
pub fn nap() {
    let pause = libc::timespec { tv_sec: 0, tv_nsec: 200_000 };
    // SAFETY: `pause` is valid, and the remainder may be null.
    unsafe { libc::syscall(libc::SYS_nanosleep, &pause, 0usize) };
}

/// A lock with no value, for a stretch that begins and ends in different hooks.
///
/// A thread that finds it held spins for a moment, and then sleeps until the holder wakes it.
pub struct RawLock(AtomicU32);

impl RawLock {
    const FREE: u32 = 0;
    const HELD: u32 = 1;
    /// It is held, and a thread may be asleep.
    const AWAITED: u32 = 2;
    const SPINS: u32 = 100;
    /// A holder that panics wakes nobody.
    const LONGEST_SLEEP: libc::timespec = libc::timespec { tv_sec: 0, tv_nsec: 20_000_000 };

    pub const fn new() -> Self {
        Self(AtomicU32::new(Self::FREE))
    }

    fn try_acquire(&self) -> bool {
        self.0.compare_exchange(Self::FREE, Self::HELD, Acquire, Relaxed).is_ok()
    }

    /// Only inside a [guard], which is abandoned if the probe fails: the holder may then never let go.
    pub fn acquire(&self) {
        if !self.try_acquire() {
            self.wait(guard::abandon_if_failed);
        }
    }

    #[cold]
    fn wait(&self, while_waiting: fn()) {
        for _ in 0..Self::SPINS {
            core::hint::spin_loop();
            if self.0.load(Relaxed) == Self::FREE && self.try_acquire() {
                return;
            }
        }
        let _errno = KeepErrno::new();
        while self.0.swap(Self::AWAITED, Acquire) != Self::FREE {
            while_waiting();
            arch::futex(&self.0, libc::FUTEX_WAIT, Self::AWAITED, &Self::LONGEST_SLEEP);
        }
    }

    pub fn release(&self) {
        if self.0.swap(Self::FREE, Release) == Self::AWAITED {
            let _errno = KeepErrno::new();
            arch::futex(&self.0, libc::FUTEX_WAKE, 1, &Self::LONGEST_SLEEP);
        }
    }
}

/// A lock for state that is touched briefly, and that a forked child can take over.
pub struct Lock<T> {
    raw: RawLock,
    value: UnsafeCell<T>,
}

// SAFETY: `with` gives the value to one thread at a time.
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T> Lock<T> {
    pub const fn new(value: T) -> Self {
        Self { raw: RawLock::new(), value: UnsafeCell::new(value) }
    }

    /// Only inside a [guard], which is abandoned if the probe fails: the holder may then never let go.
    pub fn with<R>(&self, action: impl FnOnce(&mut T) -> R) -> R {
        self.raw.acquire();
        // SAFETY: this thread has just taken the lock.
        unsafe { self.use_and_release(action) }
    }

    /// The same for a value that the program needs even after the probe has failed. No action on such a
    /// lock may panic.
    pub fn with_unguarded<R>(&self, action: impl FnOnce(&mut T) -> R) -> R {
        if !self.raw.try_acquire() {
            self.raw.wait(|| {});
        }
        // SAFETY: this thread has just taken the lock.
        unsafe { self.use_and_release(action) }
    }

    /// Does nothing if another thread has the value.
    pub fn try_with<R>(&self, action: impl FnOnce(&mut T) -> R) -> Option<R> {
        if !self.raw.try_acquire() {
            return None;
        }
        // SAFETY: this thread has just taken the lock.
        Some(unsafe { self.use_and_release(action) })
    }

    /// # Safety
    /// The calling thread holds the lock.
    unsafe fn use_and_release<R>(&self, action: impl FnOnce(&mut T) -> R) -> R {
        // SAFETY: the caller's promise, so this thread alone has the value.
        let result = action(unsafe { &mut *self.value.get() });
        self.raw.release();
        result
    }

    /// # Safety
    /// Only in the child of a fork, where the thread that may have held the lock is gone.
    pub unsafe fn take_over(&self, action: impl FnOnce(&mut T)) {
        self.raw.0.store(RawLock::FREE, Release);
        self.with(action);
    }
}

/// A value that is made once and then kept for good.
pub struct Once<T>(AtomicPtr<T>);

impl<T: Sync> Once<T> {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(core::ptr::null_mut()))
    }

    #[inline]
    pub fn get(&self) -> Option<&T> {
        // SAFETY: the pointer is null or a box that is never freed.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    /// Two threads that race may each make one.
    pub fn get_or_try(&self, make: impl FnOnce() -> Option<T>) -> Option<&T> {
        if self.get().is_none() {
            self.0.store(alloc::boxed::Box::into_raw(make()?.into()), Release);
        }
        self.get()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_gives_its_value_to_one_thread_at_a_time() {
        let lock = Lock::new(0);
        lock.with(|_| assert_eq!(lock.try_with(|count| *count), None));
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    for _ in 0..10_000 {
                        lock.with(|count| *count += 1);
                    }
                });
            }
        });
        assert_eq!(lock.try_with(|count| *count), Some(40_000));
    }
}
