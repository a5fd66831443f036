//! Variables of which each thread has its own, so that a module keeps its state to itself.
//!
//! Like a `Cell`, one is only ever copied in and out. So no reference to it can be alive when the driver
//! calls back into the probe.

use core::mem::MaybeUninit;
use core::ptr::NonNull;

/// All zeros is a value that has never been set.
#[repr(C)]
pub struct Slot<T> {
    is_set: bool,
    value: MaybeUninit<T>,
}

/// Made by [`per_thread`]. Invariant: the function gives the calling thread's own slot.
pub struct PerThread<T>(fn() -> Option<NonNull<Slot<T>>>);

impl<T: Copy + Default> PerThread<T> {
    /// # Safety
    /// `slot` gives memory that is the calling thread's own, began as zeros, and has no other user.
    pub const unsafe fn new(slot: fn() -> Option<NonNull<Slot<T>>>) -> Self {
        Self(slot)
    }

    /// The default, until the thread has set it.
    #[inline(always)]
    pub fn get(self) -> T {
        let Some(slot) = self.0() else { return T::default() };
        let slot = slot.as_ptr();
        // SAFETY: by the invariant, and `is_set` is true only once the value has been written.
        unsafe { if (*slot).is_set { (*slot).value.assume_init() } else { T::default() } }
    }

    #[inline(always)]
    pub fn set(self, value: T) {
        if let Some(slot) = self.0() {
            // SAFETY: by the invariant.
            unsafe { slot.write(Slot { is_set: true, value: MaybeUninit::new(value) }) };
        }
    }

    #[inline(always)]
    pub fn replace(self, value: T) -> T {
        let earlier = Self(self.0).get();
        self.set(value);
        earlier
    }

    /// Changes a copy, and stores it.
    #[inline(always)]
    pub fn update<R>(self, change: impl FnOnce(&mut T) -> R) -> R {
        let mut value = Self(self.0).get();
        let result = change(&mut value);
        self.set(value);
        result
    }
}

/// Declares a [`PerThread`]. Its name must be unique in the probe.
macro_rules! per_thread {
    ($(#[$attribute:meta])* static $name:ident: $type:ty;) => {
        $crate::arch::define_thread_memory!($name: $crate::core::per_thread::Slot<$type>);

        $(#[$attribute])*
        const $name: $crate::core::per_thread::PerThread<$type> = {
            #[inline(always)]
            fn slot() -> Option<core::ptr::NonNull<$crate::core::per_thread::Slot<$type>>> {
                $crate::arch::thread_memory!($name: $crate::core::per_thread::Slot<$type>)
            }
            // SAFETY: that is the thread's own copy of a variable that nothing else names.
            unsafe { $crate::core::per_thread::PerThread::new(slot) }
        };
    };
}
pub(crate) use per_thread;

#[cfg(test)]
mod tests {
    #[derive(Clone, Copy, Debug, PartialEq)]
    struct Depth(u32);

    impl Default for Depth {
        fn default() -> Self {
            Self(5)
        }
    }

    per_thread! {
        static TEST_DEPTH: Depth;
    }

    #[test]
    fn each_thread_starts_from_the_default_and_keeps_its_own_value() {
        TEST_DEPTH.update(|depth| depth.0 += 1);
        assert_eq!(std::thread::spawn(|| TEST_DEPTH.replace(Depth(0))).join().unwrap(), Depth(5));
        assert_eq!(TEST_DEPTH.get(), Depth(6));
    }
}
