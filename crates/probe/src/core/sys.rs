//! Small wrappers over libc.

use core::cell::UnsafeCell;
use core::sync::atomic::Ordering::{Acquire, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr};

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

/// Unlike libc's `nanosleep`, this is no cancellation point.
pub fn nap() {
    let pause = libc::timespec { tv_sec: 0, tv_nsec: 200_000 };
    // SAFETY: `pause` is valid, and the remainder may be null.
    unsafe { libc::syscall(libc::SYS_nanosleep, &pause, 0usize) };
}

/// A lock for state that is touched rarely and briefly, and that a forked child can take over.
pub struct Lock<T> {
    held: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: `with` gives the value to one thread at a time.
unsafe impl<T> Sync for Lock<T> {}

impl<T> Lock<T> {
    pub const fn new(value: T) -> Self {
        Self { held: AtomicBool::new(false), value: UnsafeCell::new(value) }
    }

    pub fn with<R>(&self, action: impl FnOnce(&mut T) -> R) -> R {
        let mut action = Some(action);
        loop {
            if let Some(Some(result)) = self.try_with(|value| action.take().map(|action| action(value))) {
                return result;
            }
            let _errno = KeepErrno::new();
            nap();
        }
    }

    /// Does nothing if another thread has the value.
    pub fn try_with<R>(&self, action: impl FnOnce(&mut T) -> R) -> Option<R> {
        (!self.held.swap(true, Acquire)).then(|| {
            // SAFETY: this thread changed `held` from false to true, so it alone has the value.
            let result = action(unsafe { &mut *self.value.get() });
            self.held.store(false, Release);
            result
        })
    }

    /// # Safety
    /// Only in the child of a fork, where the thread that may have held the lock is gone.
    pub unsafe fn take_over(&self, action: impl FnOnce(&mut T)) {
        self.held.store(false, Release);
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

#[cfg(panic = "abort")]
mod heap {
    use core::alloc::{GlobalAlloc, Layout};

    struct Malloc;

    // SAFETY: `aligned_alloc` and `free` keep the trait's promises.
    unsafe impl GlobalAlloc for Malloc {
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            let layout = layout.align_to(8).unwrap_or(layout).pad_to_align();
            // SAFETY: the size is a multiple of the alignment.
            unsafe { libc::aligned_alloc(layout.align(), layout.size()).cast() }
        }

        unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
            // SAFETY: the block came from `alloc`.
            unsafe { libc::free(block.cast()) }
        }
    }

    #[global_allocator]
    static HEAP: Malloc = Malloc;
}
