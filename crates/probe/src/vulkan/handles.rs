//! A map from Vulkan's handles to what the layer keeps for them, which takes no lock.
//!
//! Many threads add, find and remove handles at once, but Vulkan never lets one of them destroy an object
//! that another is using. So threads compete only for an empty entry, and one compare-and-swap settles that.
//! A bucket that is full gets another chained to it. Entries never move, and buckets last as long as the map.

use crate::core::once_box::OnceBox;
use alloc::boxed::Box;
use alloc::sync::Arc;
use core::marker::PhantomData;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU64};

/// With the link to the next, a bucket then fills two cache lines.
const ENTRIES: usize = 7;
const EMPTY: u64 = 0;

/// Invariant: beside each handle is a pointer from `Arc::into_raw`, once `insert` has returned.
struct Bucket<T> {
    handles: [AtomicU64; ENTRIES],
    next: OnceBox<Bucket<T>>,
    values: [AtomicPtr<T>; ENTRIES],
    owns: PhantomData<Arc<T>>,
}

impl<T> Bucket<T> {
    fn new() -> Self {
        Self {
            handles: Default::default(),
            next: OnceBox::new(),
            values: Default::default(),
            owns: PhantomData,
        }
    }
}

impl<T> Drop for Bucket<T> {
    fn drop(&mut self) {
        for (handle, value) in self.handles.iter_mut().zip(&mut self.values) {
            if *handle.get_mut() != EMPTY {
                // SAFETY: by the invariant.
                drop(unsafe { Arc::from_raw(*value.get_mut()) });
            }
        }
    }
}

pub struct HandleMap<T>(Box<[Bucket<T>]>);

impl<T> HandleMap<T> {
    /// It has room for about four handles a bucket before it must allocate.
    pub fn with_buckets(count: usize) -> Self {
        Self(core::iter::repeat_with(Bucket::new).take(count).collect())
    }

    #[inline]
    fn first_bucket(&self, handle: u64) -> &Bucket<T> {
        let hash = handle.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        &self.0[((hash * self.0.len() as u64) >> 32) as usize]
    }

    #[inline]
    fn entry(&self, handle: u64) -> Option<(&AtomicU64, &AtomicPtr<T>)> {
        if handle == EMPTY {
            return None;
        }
        let mut bucket = self.first_bucket(handle);
        loop {
            if let Some(place) = bucket.handles.iter().position(|own| own.load(Relaxed) == handle) {
                return Some((&bucket.handles[place], &bucket.values[place]));
            }
            bucket = bucket.next.get()?;
        }
    }

    /// # Safety
    /// No other thread adds or removes this handle while the result is in use.
    #[inline]
    pub unsafe fn get(&self, handle: u64) -> Option<&T> {
        let (_, value) = self.entry(handle)?;
        // SAFETY: by the invariant and the caller's promise.
        unsafe { value.load(Acquire).as_ref() }
    }

    /// # Safety
    /// The handle is neither null nor in the map, and no other thread is using it.
    pub unsafe fn insert(&self, handle: u64, value: Arc<T>) {
        let claim = |own: &AtomicU64| {
            own.load(Relaxed) == EMPTY && own.compare_exchange(EMPTY, handle, Acquire, Relaxed).is_ok()
        };
        let mut bucket = self.first_bucket(handle);
        loop {
            if let Some(place) = bucket.handles.iter().position(claim) {
                bucket.values[place].store(Arc::into_raw(value).cast_mut(), Release);
                return;
            }
            bucket = bucket.next.get_or_make(Bucket::new);
        }
    }

    /// # Safety
    /// No other thread is using the handle, and nothing that `get` gave for it is used again.
    pub unsafe fn remove(&self, handle: u64) -> Option<Arc<T>> {
        let (own, value) = self.entry(handle)?;
        let value = value.load(Acquire);
        own.store(EMPTY, Release);
        // SAFETY: by the invariant, and the entry no longer owns it.
        Some(unsafe { Arc::from_raw(value) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_that_share_buckets_find_their_own_values_and_none_is_leaked() {
        let map = HandleMap::with_buckets(2);
        let values = [1, 2, 3, 4].map(Arc::new);
        std::thread::scope(|scope| {
            for value in &values {
                let map = &map;
                // SAFETY: each thread has handles of its own.
                scope.spawn(move || unsafe {
                    let handles = (0..40).map(|place| place * 8 + **value);
                    for _ in 0..200 {
                        for handle in handles.clone() {
                            assert_eq!(map.get(handle), None);
                            map.insert(handle, value.clone());
                        }
                        for handle in handles.clone() {
                            assert_eq!(map.get(handle), Some(&**value));
                            assert_eq!(map.remove(handle).as_ref(), Some(value));
                        }
                    }
                    map.insert(**value, value.clone());
                });
            }
        });
        drop(map);
        assert_eq!(values.each_ref().map(Arc::strong_count), [1; 4]);
    }
}
