//! Follows the program's allocations, and adds the calls that tell a replay what they hold.

use super::allocation::{Allocation, Resource, Transfer};
use super::mapping::Mapping;
use super::{Device, State};
use crate::core::attachments::{self, Added};
use crate::core::mid_run;
use crate::core::thread::Thread;
use alloc::vec::Vec;
use ash::vk::{self, Handle, MemoryPropertyFlags as Properties};
use framelight_api::added;
use framelight_api::sizes::Layout;
use framelight_snapshot::vulkan::{Binding, Command, Destination, add_write, bindings};
use framelight_structures::native::{at, find};
use framelight_wire::written_pages::Watcher;

/// The usages by which the GPU only reads a buffer, in the bits of `VkBufferUsageFlags2`: as the source of a transfer,
/// and as uniform texels, uniforms, indices, vertices, indirect commands or a condition.
const READ_ONLY_USAGES: u64 = 0x1 | 0x4 | 0x10 | 0x40 | 0x80 | 0x100 | 0x200;

fn add_readback(thread: Thread, (destination, hash): (Destination, u64)) {
    let Layout { offset, row_bytes, row_stride, rows, image_stride, images } = destination.layout;
    let words = [destination.buffer, hash, offset, row_bytes, row_stride, rows, image_stride, images];
    attachments::add(thread, added::VK_READBACK, &words, &[]);
}

impl State {
    /// # Safety
    /// The device has just made this allocation from `info`.
    pub(super) unsafe fn allocate(
        &mut self,
        thread: Thread,
        device: &Device,
        info: &vk::MemoryAllocateInfo,
        handle: u64,
    ) {
        let kind = device.memory.memory_types.get(info.memory_type_index as usize);
        let properties = kind.map(|kind| kind.property_flags).unwrap_or_default();
        attachments::add(thread, added::VK_MEMORY_TYPE, &[handle, properties.as_raw().into()], &[]);
        // SAFETY: the caller's promise.
        let (descriptor, host) = unsafe {
            (
                find::<vk::ImportMemoryFdInfoKHR>(info.p_next),
                find::<vk::ImportMemoryHostPointerInfoEXT>(info.p_next),
            )
        };
        if descriptor.is_some_and(|import| !import.handle_type.is_empty()) {
            attachments::add(thread, added::VK_IMPORT, &[handle], &[]);
        }
        let host = host.filter(|import| !import.handle_type.is_empty());
        if properties.contains(Properties::HOST_VISIBLE) || host.is_some() {
            self.allocations.insert(handle, Allocation::new(device.handle(), info.allocation_size));
        }
        if let Some(import) = host {
            // SAFETY: the program's own memory stays for as long as the allocation does.
            unsafe { self.map(thread, handle, 0, vk::WHOLE_SIZE, import.p_host_pointer as usize) };
            self.always_mapped.insert(handle);
        }
    }

    /// # Safety
    /// That part of the allocation has just been mapped at `address`.
    pub(super) unsafe fn map(
        &mut self,
        thread: Thread,
        handle: u64,
        offset: u64,
        bytes: u64,
        address: usize,
    ) {
        let Some(allocation) = self.allocations.get_mut(&handle).filter(|own| own.mapping.is_none()) else {
            return;
        };
        // SAFETY: the caller's promise, and the mapping is dropped before the memory is unmapped or freed.
        let mut mapping =
            unsafe { Mapping::new(address, offset..offset.saturating_add(bytes).min(allocation.bytes)) };
        if !mid_run::is_waiting() {
            mapping.watch(|| *self.watcher.get_or_insert_with(Watcher::open));
        }
        for readback in allocation.map(mapping) {
            add_readback(thread, readback);
        }
        self.mapped.insert(handle);
    }

    pub(super) fn unmap(&mut self, thread: Thread, handle: u64) {
        self.pass_on_writes_to(thread, handle);
        if let Some(allocation) =
            self.allocations.get_mut(&handle).filter(|_| !self.always_mapped.contains(&handle))
        {
            allocation.mapping = None;
            self.mapped.remove(&handle);
        }
    }

    pub(super) fn free(&mut self, handle: u64) {
        self.allocations.remove(&handle);
        self.mapped.remove(&handle);
        self.always_mapped.remove(&handle);
    }

    /// # Safety
    /// `words` are the arguments of a bind that has succeeded, which `resources` has been told of.
    pub(super) unsafe fn bind(&mut self, device: &Device, command: Command, words: &[u64]) {
        let is_of_images = matches!(command, Command::BindImageMemory | Command::BindImageMemory2);
        // SAFETY: the caller's promise.
        for (handle, Binding { memory, offset }) in unsafe { bindings(command, words) } {
            let Some(allocation) = self.allocations.get_mut(&memory) else { continue };
            if !is_of_images {
                let buffer = self.resources.buffers.get(&handle);
                if let Some(buffer) = buffer.filter(|buffer| buffer.usage & !READ_ONLY_USAGES != 0) {
                    allocation.add_writable(Resource::Buffer(handle), offset..offset + buffer.bytes.max(1));
                }
                self.homes.insert(Resource::Buffer(handle), memory);
                continue;
            }
            // An image with planes may have no requirements as a whole.
            let has_planes = |format: &framelight_api::formats::Format| format.has_planes;
            let image = self.resources.images.get(&handle);
            let Some(image) = image.filter(|image| !image.shape.described_format().is_some_and(has_planes))
            else {
                continue;
            };
            // SAFETY: the image is the device's.
            let bytes =
                unsafe { device.functions.get_image_memory_requirements(Handle::from_raw(handle)) }.size;
            let read_only = vk::ImageUsageFlags::SAMPLED | vk::ImageUsageFlags::TRANSFER_SRC;
            if !image.is_linear {
                allocation.add_opaque_image(handle, offset..offset + bytes.max(1));
            } else if !read_only.contains(image.usage) {
                allocation.add_writable(Resource::Image(handle), offset..offset + bytes.max(1));
            }
            self.homes.insert(Resource::Image(handle), memory);
        }
    }

    pub(super) fn unbind(&mut self, resource: Resource) {
        if let Some(allocation) =
            self.homes.remove(&resource).and_then(|memory| self.allocations.get_mut(&memory))
        {
            allocation.remove(resource);
        }
    }

    fn pass_on_writes_to(&mut self, thread: Thread, handle: u64) {
        let Some(allocation) = self.allocations.get_mut(&handle).filter(|_| !mid_run::is_waiting()) else {
            return;
        };
        let is_idle = !self.busy_devices.contains(&allocation.device);
        allocation.pass_on(|offset, bytes| add_write(&mut Added(thread), handle, offset, bytes, is_idle));
    }

    pub(super) fn pass_on_writes(&mut self, thread: Thread) {
        for handle in self.mapped.clone() {
            self.pass_on_writes_to(thread, handle);
        }
    }

    /// Returns the transfers into memory that the program can read, each with its allocation.
    pub(super) fn begin_transfers(&mut self, destinations: Vec<Destination>) -> Vec<(u64, Transfer)> {
        let mut transfers = Vec::new();
        for destination in destinations {
            if let Some(binding) =
                self.resources.buffers.get(&destination.buffer).and_then(|buffer| buffer.binding)
                && let Some(allocation) = self.allocations.get_mut(&binding.memory)
                && (allocation.was_mapped || destination.is_readback)
            {
                let transfer = Transfer { start: binding.offset, destination };
                allocation.begin_transfer(transfer);
                transfers.push((binding.memory, transfer));
            }
        }
        transfers
    }

    pub(super) fn end_transfers(&mut self, thread: Thread, transfers: Vec<(u64, Transfer)>, are_done: bool) {
        for (memory, transfer) in transfers {
            let Some(allocation) = self.allocations.get_mut(&memory) else { continue };
            if !are_done {
                allocation.abandon_transfer(transfer);
            } else if let Some(readback) = allocation.end_transfer(transfer) {
                add_readback(thread, readback);
            }
        }
    }

    /// A capture begins, whose snapshot will tell what the allocations hold, or it has ended.
    pub(super) fn restart_watching(&mut self) {
        for allocation in self.allocations.values_mut() {
            allocation.forget_contents();
            match &mut allocation.mapping {
                Some(mapping) if mid_run::is_waiting() => mapping.unwatch(),
                Some(mapping) => mapping.watch(|| *self.watcher.get_or_insert_with(Watcher::open)),
                None => {}
            }
        }
    }

    /// # Safety
    /// `words` are the arguments of a map of either kind, which has succeeded.
    pub(super) unsafe fn follow_map(&mut self, thread: Thread, command: Command, words: &[u64]) {
        // SAFETY: the caller's promise.
        unsafe {
            if command == Command::MapMemory {
                return self.map(thread, words[1], words[2], words[3], *at(words[5]));
            }
            let info = at::<vk::MemoryMapInfoKHR>(words[1]);
            self.map(thread, info.memory.as_raw(), info.offset, info.size, *at(words[2]));
        }
    }
}
