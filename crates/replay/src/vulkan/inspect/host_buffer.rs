//! A buffer that the GPU writes and the host reads.

use ash::prelude::VkResult;
use ash::vk::{self, MemoryPropertyFlags as Memory};
use framelight_snapshot::vulkan::{Transfers, memory_type};

/// Invariant: `mapped` has `bytes`, until it is destroyed.
pub struct HostBuffer {
    pub buffer: vk::Buffer,
    memory: vk::DeviceMemory,
    mapped: *mut u8,
    bytes: usize,
}

impl HostBuffer {
    pub fn new(transfers: &Transfers, bytes: usize, usage: vk::BufferUsageFlags) -> VkResult<Self> {
        let device = &transfers.device;
        let mut flags = vk::MemoryAllocateFlagsInfo::default();
        if usage.contains(vk::BufferUsageFlags::SHADER_DEVICE_ADDRESS) {
            flags.flags = vk::MemoryAllocateFlags::DEVICE_ADDRESS;
        }
        // SAFETY: the device is alive, and the infos are valid.
        unsafe {
            let buffer = device
                .create_buffer(&vk::BufferCreateInfo::default().size(bytes as u64).usage(usage), None)?;
            let needs = device.get_buffer_memory_requirements(buffer);
            let coherent = Memory::HOST_VISIBLE | Memory::HOST_COHERENT;
            let kind = memory_type(&transfers.memory, needs.memory_type_bits, coherent, Memory::HOST_CACHED)
                .unwrap_or(0);
            let info = vk::MemoryAllocateInfo::default().allocation_size(needs.size).memory_type_index(kind);
            let memory = device.allocate_memory(&info.push_next(&mut flags), None)?;
            device.bind_buffer_memory(buffer, memory, 0)?;
            let mapped = device.map_memory(memory, 0, vk::WHOLE_SIZE, Default::default())?.cast();
            Ok(Self { buffer, memory, mapped, bytes })
        }
    }

    /// # Safety
    /// The GPU does not use the buffer meanwhile.
    pub unsafe fn contents(&mut self) -> &mut [u8] {
        // SAFETY: by the invariant, and the caller's promise.
        unsafe { std::slice::from_raw_parts_mut(self.mapped, self.bytes) }
    }

    /// # Safety
    /// It is the device's, and the GPU is done with it.
    pub unsafe fn destroy(self, device: &ash::Device) {
        // SAFETY: the caller's promise.
        unsafe {
            device.destroy_buffer(self.buffer, None);
            device.free_memory(self.memory, None);
        }
    }
}
