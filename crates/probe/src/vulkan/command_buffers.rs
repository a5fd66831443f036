//! A device's command pools and command buffers.
//!
//! Vulkan makes the program synchronise each command pool, together with all of its buffers. The layer's data
//! follows the same rule, so allocating, recording and freeing buffers takes no lock. A buffer that is freed
//! leaves its [`Recording`] with its pool for the next one, and a pool that is destroyed leaves them all for
//! the next pool. Nothing is freed before the device, and so a thread may cache a buffer's address.

use super::contents::SpareChunks;
use super::handles::HandleMap;
use super::recording::{Abilities, Recording};
use super::slots::Cursor;
use super::timestamps::Timestamps;
use crate::core::sys::Lock;
use alloc::sync::Arc;
use alloc::vec::Vec;
use ash::vk::{self, Handle};
use core::cell::UnsafeCell;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU64, AtomicUsize};

/// A value that the program keeps to one thread at a time, unless all of them only read it.
#[derive(Default)]
struct ExternallySynchronised<T>(UnsafeCell<T>);

// SAFETY: each use of the value relies on the rule above.
unsafe impl<T: Send> Sync for ExternallySynchronised<T> {}

/// Aligned so that two threads' buffers share no cache line.
#[repr(align(64))]
pub struct CommandBuffer {
    /// Null while it is spare.
    handle: AtomicU64,
    /// Its place in its pool's list of handles.
    place: AtomicUsize,
    recording: ExternallySynchronised<Recording>,
}

impl CommandBuffer {
    #[inline]
    pub fn has_handle(&self, handle: u64) -> bool {
        self.handle.load(Relaxed) == handle
    }

    #[inline]
    pub fn recording(&self) -> *mut Recording {
        self.recording.0.get()
    }
}

#[derive(Default)]
struct Pool {
    abilities: Abilities,
    cursor: Arc<Cursor>,
    chunks: Arc<SpareChunks>,
    handles: Vec<u64>,
    spare: Vec<Arc<CommandBuffer>>,
}

type SharedPool = ExternallySynchronised<Pool>;

pub struct CommandBuffers {
    timestamps: Arc<Timestamps>,
    pools: HandleMap<SharedPool>,
    buffers: HandleMap<CommandBuffer>,
    spare_pools: Lock<Vec<Arc<SharedPool>>>,
}

impl CommandBuffers {
    pub fn new(timestamps: Arc<Timestamps>) -> Self {
        Self {
            timestamps,
            pools: HandleMap::with_buckets(64),
            buffers: HandleMap::with_buckets(2048),
            spare_pools: Lock::new(Vec::new()),
        }
    }

    /// # Safety
    /// The buffer is not freed while the result is in use.
    #[inline]
    pub unsafe fn get(&self, handle: u64) -> Option<&CommandBuffer> {
        // SAFETY: the caller's promise.
        unsafe { self.buffers.get(handle) }
    }

    /// # Safety
    /// The buffer has been ended, and the program is submitting or executing it.
    pub unsafe fn finished(&self, handle: u64) -> Option<&Recording> {
        // SAFETY: such a buffer is neither recorded nor freed meanwhile.
        unsafe { Some(&*self.get(handle)?.recording()) }
    }

    /// # Safety
    /// The driver has just made this pool.
    pub unsafe fn add_pool(&self, handle: u64, abilities: Abilities) {
        let pool = self.spare_pools.with(Vec::pop).unwrap_or_default();
        // SAFETY: the caller's promise, so no other thread knows the handle or has the pool.
        unsafe {
            (*pool.0.get()).abilities = abilities;
            // The layer may have missed the end of an earlier pool with this handle.
            self.destroy_pool(handle);
            self.pools.insert(handle, pool);
        }
    }

    /// # Safety
    /// The program is destroying this pool.
    pub unsafe fn destroy_pool(&self, handle: u64) {
        // SAFETY: the caller's promise, so no other thread is using the pool or its buffers.
        unsafe {
            let Some(shared) = self.pools.remove(handle) else { return };
            let pool = &mut *shared.0.get();
            while let Some(buffer) = pool.handles.pop() {
                self.retire(pool, buffer);
            }
            self.timestamps.slots.rewind(&pool.cursor);
            self.spare_pools.with(|spare| spare.push(shared));
        }
    }

    /// # Safety
    /// The driver has just allocated these buffers.
    pub unsafe fn allocate(&self, info: &vk::CommandBufferAllocateInfo, handles: &[u64]) {
        // SAFETY: the caller's promise, so this thread has the pool to itself, and alone knows the handles.
        unsafe {
            let Some(pool) = self.pools.get(info.command_pool.as_raw()) else { return };
            let pool = &mut *pool.0.get();
            for &handle in handles {
                let buffer = pool.spare.pop().unwrap_or_else(|| self.make_buffer(pool));
                (*buffer.recording()).assign(vk::CommandBuffer::from_raw(handle), info.level, pool.abilities);
                buffer.handle.store(handle, Relaxed);
                buffer.place.store(pool.handles.len(), Relaxed);
                pool.handles.push(handle);
                self.buffers.insert(handle, buffer);
            }
            pool.spare.reserve(pool.handles.len());
        }
    }

    fn make_buffer(&self, pool: &Pool) -> Arc<CommandBuffer> {
        let recording = Recording::new(self.timestamps.clone(), pool.cursor.clone(), pool.chunks.clone());
        Arc::new(CommandBuffer {
            handle: AtomicU64::new(0),
            place: AtomicUsize::new(0),
            recording: ExternallySynchronised(recording.into()),
        })
    }

    /// # Safety
    /// The program is freeing these buffers of that pool.
    pub unsafe fn free(&self, pool: u64, handles: &[u64]) {
        // SAFETY: the caller's promise, so no other thread is using the pool or its buffers.
        unsafe {
            let Some(pool) = self.pools.get(pool) else { return };
            let pool = &mut *pool.0.get();
            for &handle in handles {
                let place = self.get(handle).map(|buffer| buffer.place.load(Relaxed));
                let Some(place) = place.filter(|&place| pool.handles.get(place) == Some(&handle)) else {
                    continue;
                };
                pool.handles.swap_remove(place);
                if let Some(moved) = pool.handles.get(place).and_then(|&moved| self.get(moved)) {
                    moved.place.store(place, Relaxed);
                }
                self.retire(pool, handle);
            }
        }
    }

    /// # Safety
    /// The buffer is the pool's, and the program is freeing it.
    unsafe fn retire(&self, pool: &mut Pool, handle: u64) {
        // SAFETY: the caller's promise.
        unsafe {
            let Some(buffer) = self.buffers.remove(handle) else { return };
            buffer.handle.store(0, Relaxed);
            (*buffer.recording()).clear();
            pool.spare.push(buffer);
        }
    }
}
