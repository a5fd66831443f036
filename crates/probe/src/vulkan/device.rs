//! The program's devices, with their queues and command buffers.

use super::layer::key;
use super::queue::Queue;
use super::recording::Recording;
use super::timestamps::Timestamps;
use crate::marks;
use crate::sys::Lock;
use crate::thread::{Marker, Thread};
use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::sync::Arc;
use alloc::vec::Vec;
use ash::vk::{self, Handle};
use core::cell::UnsafeCell;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use framelight_wire::record::tag;

pub struct Device {
    pub timestamps: Arc<Timestamps>,
    families: Vec<vk::QueueFamilyProperties>,
    queues: BTreeMap<u64, Queue>,
    /// Whether each pool's buffers can be timed.
    command_pools: BTreeMap<u64, bool>,
    /// Boxed, so that a thread can remember where one is.
    buffers: BTreeMap<u64, Box<UnsafeCell<Recording>>>,
}

/// By dispatch key.
static DEVICES: Lock<BTreeMap<usize, Device>> = Lock::new(BTreeMap::new());
/// Changes before any recording is freed.
static GENERATION: AtomicU64 = AtomicU64::new(0);

/// Spares a thread the lock for every command after its first into a buffer.
#[derive(Clone, Copy)]
pub struct Remembered {
    buffer: u64,
    generation: u64,
    recording: *mut Recording,
}

pub fn add(key: usize, timestamps: Timestamps, families: Vec<vk::QueueFamilyProperties>) {
    extern "C" fn collect_at_exit() {
        let mut marker = Marker::new();
        if let Some(thread) = Thread::begin_call(&mut marker) {
            marks::poll_briefly(|| {
                DEVICES.with(|devices| devices.values_mut().all(|device| device.collect(thread)))
            });
            thread.end_call();
        }
    }
    let (queues, command_pools, buffers) = Default::default();
    DEVICES.with(|devices| {
        devices.insert(
            key,
            Device { timestamps: Arc::new(timestamps), families, queues, command_pools, buffers },
        )
    });
    // SAFETY: the probe is never unloaded. Being registered after the driver, it runs before it.
    unsafe { libc::atexit(collect_at_exit) };
}

/// # Safety
/// `handle` is a live device, queue or command buffer.
pub unsafe fn with_device(handle: u64, action: impl FnOnce(&mut Device)) {
    // SAFETY: the caller's promise.
    let key = unsafe { key(handle) };
    DEVICES.with(|devices| devices.get_mut(&key).map(action));
}

/// # Safety
/// `buffer` is a live command buffer, which the program is using on this thread alone.
#[inline]
pub unsafe fn with_recording(thread: Thread, buffer: u64, action: impl FnOnce(&mut Recording)) {
    let generation = GENERATION.load(Relaxed);
    let mut found = thread
        .with_recording(|last| last.filter(|last| (last.buffer, last.generation) == (buffer, generation)));
    // SAFETY: the caller's promise, which also keeps the recording from being freed meanwhile.
    unsafe {
        if found.is_none() {
            with_device(buffer, |device| {
                found = device.buffers.get(&buffer).map(|cell| Remembered {
                    buffer,
                    generation,
                    recording: cell.get(),
                })
            });
            thread.with_recording(|last| *last = found);
        }
        if let Some(found) = found {
            action(&mut *found.recording);
        }
    }
}

/// # Safety
/// `handle` is a live device, which is about to be destroyed.
pub unsafe fn destroy(thread: Thread, handle: u64) {
    GENERATION.fetch_add(1, Relaxed);
    // SAFETY: the caller's promise.
    let key = unsafe { key(handle) };
    let Some(mut device) = DEVICES.with(|devices| devices.remove(&key)) else { return };
    let is_idle = marks::poll_briefly(|| device.collect(thread));
    device.queues.into_values().for_each(|queue| queue.close(thread));
    if is_idle {
        device.timestamps.destroy_pools();
    }
}

/// # Safety
/// Only in the child of a fork.
pub unsafe fn forget_devices() {
    GENERATION.fetch_add(1, Relaxed);
    // SAFETY: the caller's promise. Another thread may have left the map half changed, so it is leaked.
    unsafe { DEVICES.take_over(|devices| core::mem::forget(core::mem::take(devices))) };
}

impl Device {
    pub fn add_queue(&mut self, thread: Thread, handle: u64, family: u32) {
        let valid_bits = self.families.get(family as usize).map_or(0, |family| family.timestamp_valid_bits);
        let new =
            || Queue::new(thread, vk::Queue::from_raw(handle), family, valid_bits, self.timestamps.clone());
        self.queues.entry(handle).or_insert_with(new);
    }

    pub fn add_pool(&mut self, handle: u64, info: &vk::CommandPoolCreateInfo) {
        let can_copy = vk::QueueFlags::GRAPHICS | vk::QueueFlags::COMPUTE;
        let family = self.families.get(info.queue_family_index as usize);
        let is_timed = family
            .is_some_and(|family| family.timestamp_valid_bits > 0 && family.queue_flags.intersects(can_copy))
            && !info.flags.contains(vk::CommandPoolCreateFlags::PROTECTED)
            && self.timestamps.set_loader_data.is_some();
        self.command_pools.insert(handle, is_timed);
    }

    pub fn destroy_pool(&mut self, handle: u64) {
        GENERATION.fetch_add(1, Relaxed);
        self.command_pools.remove(&handle);
        // SAFETY: this field never changes, so it can be read while another thread records.
        self.buffers.retain(|_, recording| unsafe { (*recording.get()).command_pool } != handle);
    }

    pub fn add_buffers(&mut self, info: &vk::CommandBufferAllocateInfo, handles: &[u64]) {
        let is_timed = self.command_pools.get(&info.command_pool.as_raw()) == Some(&true);
        for &handle in handles {
            let recording =
                Recording::new(vk::CommandBuffer::from_raw(handle), info, self.timestamps.clone(), is_timed);
            self.buffers.insert(handle, Box::new(recording.into()));
        }
    }

    pub fn free_buffers(&mut self, handles: &[u64]) {
        GENERATION.fetch_add(1, Relaxed);
        handles.iter().for_each(|handle| drop(self.buffers.remove(handle)));
    }

    pub fn execute(&mut self, primary: u64, secondaries: &[u64]) {
        let Some(primary) = self.buffers.get(&primary) else { return };
        for secondary in secondaries.iter().filter_map(|handle| self.buffers.get(handle)) {
            // SAFETY: this thread is recording the primary, and the secondary has been ended.
            unsafe {
                let contents = (*secondary.get()).contents.clone();
                (*primary.get()).append(contents);
            }
        }
    }

    pub fn queue_label(&mut self, thread: Thread, queue: u64, label: Option<&[u8]>) {
        self.queues.get_mut(&queue).into_iter().for_each(|queue| queue.label(thread, label));
    }

    pub fn before_submit(&mut self, thread: Thread, queue: u64, buffers: &[vk::CommandBuffer]) {
        let known = buffers.iter().filter_map(|buffer| self.buffers.get(&buffer.as_raw()));
        // SAFETY: a buffer that is being submitted is not being recorded.
        let contents: Vec<_> = known.map(|recording| unsafe { &(*recording.get()).contents }).collect();
        self.queues.get_mut(&queue).into_iter().for_each(|queue| queue.before_submit(thread, &contents));
        let draws = contents.iter().map(|contents| contents.draws).sum();
        thread.record(tag::SUBMIT, None, |out| out.put([queue, draws].map(u64::to_le_bytes).as_flattened()));
    }

    pub fn after_submit(&mut self, thread: Thread, queue: u64, succeeded: bool) {
        self.collect(thread);
        self.queues.get_mut(&queue).into_iter().for_each(|queue| queue.after_submit(thread, succeeded));
    }

    pub fn end_frame(&mut self, thread: Thread) {
        self.queues.values_mut().for_each(|queue| queue.end_frame(thread));
    }

    /// Returns whether every stamp has now been read.
    pub fn collect(&mut self, thread: Thread) -> bool {
        self.queues.values_mut().filter_map(|queue| (!queue.collect(thread)).then_some(())).count() == 0
    }
}
