//! A place that is filled at most once, by any thread, and read without a lock.

use alloc::boxed::Box;
use core::marker::PhantomData;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

/// Invariant: the pointer is null or a box that this owns.
pub struct OnceBox<T>(AtomicPtr<T>, PhantomData<Box<T>>);

impl<T> Default for OnceBox<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> OnceBox<T> {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(core::ptr::null_mut()), PhantomData)
    }

    #[inline]
    pub fn get(&self) -> Option<&T> {
        // SAFETY: by the invariant, and the box is freed only when this is dropped.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    /// Gives the value back if the place was filled already.
    pub fn set(&self, value: Box<T>) -> Result<(), Box<T>> {
        let value = Box::into_raw(value);
        match self.0.compare_exchange(core::ptr::null_mut(), value, AcqRel, Acquire) {
            Ok(_) => Ok(()),
            // SAFETY: no other thread has seen the box.
            Err(_) => Err(unsafe { Box::from_raw(value) }),
        }
    }

    /// Two threads that race may each make a value, but both get the same one.
    pub fn get_or_make(&self, make: impl Fn() -> T) -> &T {
        loop {
            if let Some(value) = self.get() {
                return value;
            }
            let _ = self.set(Box::new(make()));
        }
    }

    /// Empties the place, and leaks its value.
    pub fn leak(&self) {
        self.0.store(core::ptr::null_mut(), Relaxed);
    }
}

impl<T> Drop for OnceBox<T> {
    fn drop(&mut self) {
        let value = *self.0.get_mut();
        if !value.is_null() {
            // SAFETY: by the invariant.
            drop(unsafe { Box::from_raw(value) });
        }
    }
}
