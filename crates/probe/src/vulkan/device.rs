//! The program's devices, with their queues and command buffers.
//!
//! One lock guards them all. A buffer's [`Recording`] is used outside it, since Vulkan makes the program
//! synchronise each buffer itself. A thread caches the address of the one that it last used, and takes the
//! lock again only when it turns to another buffer, or when any buffer has been freed.

use super::frame_range::FrameRange;
use super::layer::key;
use super::queue::Queue;
use super::recording::{Abilities, Contents, Recording};
use super::timestamps::Timestamps;
use crate::core::marks;
use crate::core::per_thread::per_thread;
use crate::core::sys::Lock;
use crate::core::thread::{Thread, as_call};
use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::sync::Arc;
use alloc::vec::Vec;
use ash::vk::{self, Handle};
use core::cell::UnsafeCell;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub struct Device {
    pub timestamps: Arc<Timestamps>,
    pub families: Vec<vk::QueueFamilyProperties>,
    /// The dispatch key of its instance.
    instance: usize,
    queues: Queues,
    command_pools: BTreeMap<u64, Abilities>,
    buffers: BTreeMap<u64, CommandBuffer>,
}

struct CommandBuffer {
    /// Kept outside the recording, which another thread may be changing when this is read.
    pool: u64,
    /// Boxed, so that a thread can cache its address.
    recording: Box<UnsafeCell<Recording>>,
}

/// Each has its own lock, since a submit can block and must hold nobody else up.
#[derive(Clone, Default)]
pub struct Queues(BTreeMap<u64, Arc<SharedQueue>>);

struct SharedQueue {
    queue: Lock<Queue>,
    frame: Arc<FrameRange>,
}

impl Queues {
    /// # Safety
    /// `handle` is a live device or queue.
    pub unsafe fn of(handle: u64) -> Self {
        let mut queues = Self::default();
        // SAFETY: the caller's promise.
        unsafe { with_device(handle, |device| queues = device.queues.clone()) };
        queues
    }

    pub fn with(&self, queue: u64, action: impl FnOnce(&mut Queue)) {
        if let Some(shared) = self.0.get(&queue) {
            shared.queue.with(action);
        }
    }

    pub fn end_frame(&self, thread: Thread) {
        for shared in self.0.values() {
            shared.frame.end(thread);
        }
    }

    /// Returns whether every stamp has now been read.
    pub fn collect(&self, thread: Thread) -> bool {
        let mut is_complete = true;
        for shared in self.0.values() {
            is_complete &= shared.queue.try_with(|queue| queue.collect(thread)) == Some(true);
        }
        is_complete
    }
}

/// By dispatch key.
static DEVICES: Lock<BTreeMap<usize, Device>> = Lock::new(BTreeMap::new());
/// Changes before any recording is freed.
static GENERATION: AtomicU64 = AtomicU64::new(0);

/// Spares a thread the lock for every command after its first into a buffer.
#[derive(Clone, Copy)]
struct Cached {
    buffer: u64,
    generation: u64,
    recording: *mut Recording,
}

per_thread! {
    static LAST_COMMAND_BUFFER: Option<Cached>;
}

pub fn add(key: usize, instance: usize, timestamps: Timestamps, families: Vec<vk::QueueFamilyProperties>) {
    extern "C" fn collect_at_exit() {
        as_call(|thread| {
            let collect = |devices: &mut BTreeMap<usize, Device>| {
                devices.values().all(|device| device.queues.collect(thread))
            };
            marks::poll_briefly(|| DEVICES.try_with(collect) == Some(true));
        });
    }
    let device = Device {
        timestamps: Arc::new(timestamps),
        families,
        instance,
        queues: Queues::default(),
        command_pools: BTreeMap::new(),
        buffers: BTreeMap::new(),
    };
    DEVICES.with(|devices| devices.insert(key, device));
    // SAFETY: the probe is never unloaded. Being registered after the driver, it runs before it.
    unsafe { libc::atexit(collect_at_exit) };
}

/// # Safety
/// `handle` is a live device, queue or command buffer.
pub unsafe fn with_device(handle: u64, action: impl FnOnce(&mut Device)) {
    // SAFETY: the caller's promise.
    let key = unsafe { key(handle) };
    DEVICES.with(|devices| {
        if let Some(device) = devices.get_mut(&key) {
            action(device);
        }
    });
}

/// # Safety
/// `buffer` is a live command buffer, which the program is using on this thread alone.
#[inline]
pub unsafe fn with_recording(buffer: u64, action: impl FnOnce(&mut Recording)) {
    let generation = GENERATION.load(Relaxed);
    let mut found =
        LAST_COMMAND_BUFFER.get().filter(|last| last.buffer == buffer && last.generation == generation);
    // SAFETY: the caller's promise, which also keeps the recording from being freed meanwhile.
    unsafe {
        if found.is_none() {
            with_device(buffer, |device| {
                found = device.buffers.get(&buffer).map(|known| Cached {
                    buffer,
                    generation,
                    recording: known.recording.get(),
                })
            });
            LAST_COMMAND_BUFFER.set(found);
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
    let Some(device) = DEVICES.with(|devices| devices.remove(&key)) else { return };
    let is_idle = marks::poll_briefly(|| device.queues.collect(thread));
    for shared in device.queues.0.values() {
        shared.queue.with(|queue| queue.close(thread));
    }
    if is_idle {
        device.timestamps.destroy_pools();
    }
}

/// A program that never destroys its devices may still unload their driver.
///
/// # Safety
/// `handle` is a live instance, which is about to be destroyed.
pub unsafe fn forget_instance(thread: Thread, handle: u64) {
    GENERATION.fetch_add(1, Relaxed);
    // SAFETY: the caller's promise.
    let key = unsafe { key(handle) };
    DEVICES.with(|devices| {
        for device in devices.values().filter(|device| device.instance == key) {
            device.queues.collect(thread);
        }
        devices.retain(|_, device| device.instance != key);
    });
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
        self.queues.0.entry(handle).or_insert_with(|| {
            let queue =
                Queue::new(thread, vk::Queue::from_raw(handle), family, valid_bits, self.timestamps.clone());
            Arc::new(SharedQueue { frame: queue.frame.clone(), queue: Lock::new(queue) })
        });
    }

    pub fn add_pool(&mut self, handle: u64, info: &vk::CommandPoolCreateInfo) {
        let can_copy = vk::QueueFlags::GRAPHICS | vk::QueueFlags::COMPUTE;
        let family = self.families.get(info.queue_family_index as usize);
        let is_timed = family
            .is_some_and(|family| family.timestamp_valid_bits > 0 && family.queue_flags.intersects(can_copy))
            && self.timestamps.are_usable();
        let is_counted = self
            .timestamps
            .counters
            .as_ref()
            .is_some_and(|counters| counters.family == info.queue_family_index);
        let is_open = !info.flags.contains(vk::CommandPoolCreateFlags::PROTECTED);
        self.command_pools
            .insert(handle, Abilities { is_timed: is_timed && is_open, is_counted: is_counted && is_open });
    }

    pub fn destroy_pool(&mut self, handle: u64) {
        GENERATION.fetch_add(1, Relaxed);
        self.command_pools.remove(&handle);
        self.buffers.retain(|_, buffer| buffer.pool != handle);
    }

    pub fn add_buffers(&mut self, info: &vk::CommandBufferAllocateInfo, handles: &[u64]) {
        let abilities = self.command_pools.get(&info.command_pool.as_raw()).copied().unwrap_or_default();
        if info.level == vk::CommandBufferLevel::SECONDARY {
            self.forbid_spanning();
        }
        for &handle in handles {
            let recording =
                Recording::new(vk::CommandBuffer::from_raw(handle), info, self.timestamps.clone(), abilities);
            let buffer =
                CommandBuffer { pool: info.command_pool.as_raw(), recording: Box::new(recording.into()) };
            self.buffers.insert(handle, buffer);
        }
    }

    pub fn forbid_spanning(&self) {
        if let Some(counters) = &self.timestamps.counters {
            counters.forbids_spanning.store(true, Relaxed);
        }
    }

    pub fn free_buffers(&mut self, handles: &[u64]) {
        GENERATION.fetch_add(1, Relaxed);
        for handle in handles {
            self.buffers.remove(handle);
        }
    }

    pub fn execute(&mut self, primary: u64, secondaries: &[u64]) {
        let Some(primary) = self.buffers.get(&primary) else { return };
        for secondary in secondaries.iter().filter_map(|handle| self.buffers.get(handle)) {
            // SAFETY: this thread is recording the primary, and the secondary has been ended.
            unsafe {
                let contents = (*secondary.recording.get()).contents.clone();
                (*primary.recording.get()).append(contents);
            }
        }
    }

    /// # Safety
    /// The buffers are being submitted, and the result is not kept past that.
    pub unsafe fn contents<'a>(&self, buffers: &[vk::CommandBuffer]) -> Vec<&'a Contents> {
        let known = buffers.iter().filter_map(|buffer| self.buffers.get(&buffer.as_raw()));
        // SAFETY: a buffer that is being submitted is neither recorded nor freed.
        known.map(|buffer| unsafe { &(*buffer.recording.get()).contents }).collect()
    }
}
