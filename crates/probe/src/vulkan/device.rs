//! The program's devices, with their queues and command buffers.
//!
//! A device is found from any of its handles without a lock, since the program may not destroy it while it
//! uses them. A thread also caches the command buffer that it last used.

use super::command_buffers::{CommandBuffer, CommandBuffers};
use super::handles::HandleMap;
use super::layer::key;
use super::list;
use super::queue::Queue;
use super::recording::{Abilities, Recording};
use super::timestamps::Timestamps;
use crate::core::marks;
use crate::core::once_box::OnceBox;
use crate::core::per_thread::per_thread;
use crate::core::sys::Lock;
use crate::core::thread::{Thread, as_call};
use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use ash::vk::{self, Handle};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub struct Device {
    pub timestamps: Arc<Timestamps>,
    pub families: Vec<vk::QueueFamilyProperties>,
    pub buffers: CommandBuffers,
    /// The dispatch keys of the device and of its instance.
    key: usize,
    instance: usize,
    /// How many queues it was made with, by family.
    queue_counts: Vec<u32>,
    /// A place for each of those. The queues that the program has asked for come first.
    queues: Box<[OnceBox<Queue>]>,
    adding_queue: Lock<()>,
}

/// By dispatch key.
static DEVICES: OnceBox<HandleMap<Device>> = OnceBox::new();
/// The same devices, for those who have no handle to keep one alive. It is held while either changes.
static ALL: Lock<Vec<Arc<Device>>> = Lock::new(Vec::new());
/// Changes before any device is freed.
static GENERATION: AtomicU64 = AtomicU64::new(0);

/// The buffer is there for as long as the generation lasts, though it may have another handle by now.
#[derive(Clone, Copy)]
struct Cached {
    generation: u64,
    buffer: *const CommandBuffer,
}

per_thread! {
    static LAST_COMMAND_BUFFER: Option<Cached>;
}

extern "C" fn collect_at_exit() {
    as_call(|thread| {
        let collect = |all: &mut Vec<Arc<Device>>| all.iter().all(|device| device.collect(thread));
        marks::poll_briefly(|| ALL.try_with(collect) == Some(true));
    });
}

/// # Safety
/// The device of `timestamps` has just been made from that physical device and create info.
pub unsafe fn add(
    physical: vk::PhysicalDevice,
    info: &vk::DeviceCreateInfo,
    mut timestamps: Timestamps,
    families: Vec<vk::QueueFamilyProperties>,
) {
    // SAFETY: the caller's promise.
    let (key, instance, requests) = unsafe {
        timestamps.note_group(info);
        (
            key(timestamps.device.as_raw()),
            key(physical.as_raw()),
            list(info.p_queue_create_infos, info.queue_create_info_count),
        )
    };
    let mut queue_counts = alloc::vec![0; families.len()];
    for request in requests {
        if let Some(count) = queue_counts.get_mut(request.queue_family_index as usize) {
            *count += request.queue_count;
        }
    }
    let queues = requests.iter().flat_map(|request| 0..request.queue_count).map(|_| OnceBox::new()).collect();
    let timestamps = Arc::new(timestamps);
    let device = Arc::new(Device {
        buffers: CommandBuffers::new(timestamps.clone()),
        timestamps,
        families,
        key,
        instance,
        queue_counts,
        queues,
        adding_queue: Lock::new(()),
    });
    // SAFETY: the key is the new device's, so any other that has it is gone. The probe is never unloaded, and
    // being registered after the driver, its function runs before the driver's.
    unsafe {
        remove(|other| other.key == key);
        ALL.with(|all| {
            DEVICES.get_or_make(|| HandleMap::with_buckets(4)).insert(key as u64, device.clone());
            all.push(device);
        });
        libc::atexit(collect_at_exit);
    }
}

/// # Safety
/// No thread will use the devices for which `is_ending` holds.
unsafe fn remove(is_ending: impl Fn(&Device) -> bool) -> Vec<Arc<Device>> {
    ALL.with(|all| {
        let removed: Vec<_> = all.extract_if(.., |device| is_ending(device)).collect();
        for device in &removed {
            GENERATION.fetch_add(1, Relaxed);
            if let Some(devices) = DEVICES.get() {
                // SAFETY: the caller's promise.
                unsafe { devices.remove(device.key as u64) };
            }
        }
        removed
    })
}

/// # Safety
/// `handle` is a device, queue or command buffer, which stays live while the result is in use.
#[inline]
pub unsafe fn device_of<'a>(handle: u64) -> Option<&'a Device> {
    // SAFETY: the caller's promise.
    unsafe { DEVICES.get()?.get(key(handle) as u64) }
}

/// # Safety
/// `handle` is a live device, queue or command buffer.
pub unsafe fn with_device(handle: u64, action: impl FnOnce(&Device)) {
    // SAFETY: the caller's promise.
    if let Some(device) = unsafe { device_of(handle) } {
        action(device);
    }
}

/// # Safety
/// `handle` is a live queue.
pub unsafe fn with_queue(handle: u64, action: impl FnOnce(&Queue)) {
    // SAFETY: the caller's promise.
    if let Some(queue) = unsafe { device_of(handle) }.and_then(|device| device.queue(handle)) {
        action(queue);
    }
}

/// # Safety
/// `handle` is a live command buffer.
#[inline(never)]
unsafe fn find_and_cache<'a>(handle: u64) -> Option<&'a CommandBuffer> {
    let generation = GENERATION.load(Relaxed);
    // SAFETY: the caller's promise.
    let buffer = unsafe { device_of(handle)?.buffers.get(handle)? };
    LAST_COMMAND_BUFFER.set(Some(Cached { generation, buffer }));
    Some(buffer)
}

/// The buffer's recording, if that is the one that this thread last used.
///
/// # Safety
/// `handle` is a live command buffer, which the program is using on this thread alone. The result is not kept
/// past the program's call.
#[inline(always)]
pub unsafe fn cached_recording<'a>(handle: u64) -> Option<&'a mut Recording> {
    let cached = LAST_COMMAND_BUFFER.get().filter(|last| last.generation == GENERATION.load(Relaxed))?;
    // SAFETY: the cached buffer's device is still there, and by the caller's promise no other thread uses the
    // recording that has this handle.
    unsafe { Some(&mut *Some(&*cached.buffer).filter(|buffer| buffer.has_handle(handle))?.recording()) }
}

/// # Safety
/// `handle` is a live command buffer, which the program is using on this thread alone.
#[inline(always)]
pub unsafe fn with_recording(handle: u64, action: impl FnOnce(&mut Recording)) {
    // SAFETY: the caller's promise.
    let recording =
        unsafe { cached_recording(handle).or_else(|| Some(&mut *find_and_cache(handle)?.recording())) };
    if let Some(recording) = recording {
        action(recording);
    }
}

/// # Safety
/// `handle` is a live device, which is about to be destroyed.
pub unsafe fn destroy(thread: Thread, handle: u64) {
    // SAFETY: the caller's promise.
    let removed = unsafe { remove(|device| device.key == key(handle)) };
    for device in removed {
        let is_idle = marks::poll_briefly(|| device.collect(thread));
        for queue in device.queues() {
            queue.close(thread);
        }
        if is_idle {
            device.timestamps.destroy_pools();
        }
    }
}

/// A program that never destroys its devices may still unload their driver.
///
/// # Safety
/// `handle` is a live instance, which is about to be destroyed.
pub unsafe fn forget_instance(thread: Thread, handle: u64) {
    // SAFETY: the caller's promise.
    for device in unsafe { remove(|device| device.instance == key(handle)) } {
        device.collect(thread);
    }
}

/// # Safety
/// Only in the child of a fork.
pub unsafe fn forget_devices() {
    GENERATION.fetch_add(1, Relaxed);
    // Another thread may have left them half changed, so they are leaked.
    DEVICES.leak();
    // SAFETY: the caller's promise.
    unsafe { ALL.take_over(|all| core::mem::forget(core::mem::take(all))) };
}

impl Device {
    fn queues(&self) -> impl Iterator<Item = &Queue> {
        self.queues.iter().map_while(OnceBox::get)
    }

    pub fn has_several_queues(&self) -> bool {
        self.queues().nth(1).is_some()
    }

    pub fn queue(&self, handle: u64) -> Option<&Queue> {
        self.queues().find(|queue| queue.handle.as_raw() == handle)
    }

    pub fn add_queue(&self, thread: Thread, handle: u64, family: u32, flags: vk::DeviceQueueCreateFlags) {
        let valid_bits = self.families.get(family as usize).map_or(0, |family| family.timestamp_valid_bits);
        self.adding_queue.with(|()| {
            let vacancy = self.queues.iter().find(|place| place.get().is_none());
            if let Some(place) = vacancy.filter(|_| handle != 0 && self.queue(handle).is_none()) {
                let handle = vk::Queue::from_raw(handle);
                let queue = Queue::new(thread, handle, family, flags, valid_bits, self.timestamps.clone());
                let _ = place.set(Box::new(queue));
            }
        });
    }

    pub fn end_frame(&self, thread: Thread) {
        for queue in self.queues() {
            queue.frame.end(thread);
        }
    }

    /// Reads the stamps that have arrived, and returns whether that was all of them.
    pub fn collect(&self, thread: Thread) -> bool {
        let mut is_complete = true;
        for queue in self.queues() {
            is_complete &= queue.try_collect(thread);
        }
        is_complete
    }

    /// What the layer may add to the buffers of a command pool that is made with this.
    pub fn abilities(&self, info: &vk::CommandPoolCreateInfo) -> Abilities {
        if info.flags.contains(vk::CommandPoolCreateFlags::PROTECTED) {
            return Abilities::default();
        }
        let index = info.queue_family_index;
        let can_copy = vk::QueueFlags::GRAPHICS | vk::QueueFlags::COMPUTE;
        let has_timers = self
            .families
            .get(index as usize)
            .is_some_and(|family| family.timestamp_valid_bits > 0 && family.queue_flags.intersects(can_copy));
        let counts = self.timestamps.counters.as_ref().is_some_and(|counters| counters.family == index);
        Abilities {
            is_timed: has_timers && self.timestamps.refusal.is_none(),
            is_counted: counts && !self.timestamps.is_group,
            has_several_queues: self.queue_counts.get(index as usize).is_some_and(|&count| count > 1),
        }
    }

    pub fn forbid_spanning(&self) {
        if let Some(counters) = &self.timestamps.counters
            && !counters.forbids_spanning.load(Relaxed)
        {
            counters.forbids_spanning.store(true, Relaxed);
        }
    }
}
