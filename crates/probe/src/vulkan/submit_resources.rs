//! What one of the layer's own submissions needs.

use super::timestamps::Timestamps;
use ash::vk;
use core::ptr::null;

/// Null handles may be destroyed.
#[derive(Default)]
pub struct SubmitResources {
    pub command_pool: vk::CommandPool,
    pub commands: vk::CommandBuffer,
    pub fence: vk::Fence,
    pub buffer: vk::Buffer,
    pub memory: vk::DeviceMemory,
    pub mapped: usize,
    /// In words of 8 bytes.
    pub capacity: usize,
}

impl SubmitResources {
    pub fn create(&mut self, timestamps: &Timestamps, family: u32) -> Option<()> {
        let f = &timestamps.functions;
        let device = timestamps.device;
        let ok = |result: vk::Result| result.result().ok();
        // SAFETY: the device is alive, and each handle is used only after it was made.
        unsafe {
            let info = vk::CommandPoolCreateInfo::default().queue_family_index(family);
            ok((f.create_command_pool)(device, &info, null(), &mut self.command_pool))?;
            let info = vk::CommandBufferAllocateInfo::default()
                .command_pool(self.command_pool)
                .command_buffer_count(1);
            ok((f.allocate_command_buffers)(device, &info, &mut self.commands))?;
            ok(timestamps.set_loader_data?(device, self.commands))?;
            ok((f.create_fence)(device, &Default::default(), null(), &mut self.fence))?;
            if self.capacity == 0 {
                return Some(());
            }
        }
        let made = HostBuffer::new(timestamps, self.capacity * 8, vk::MemoryPropertyFlags::empty())?;
        self.buffer = made.buffer;
        self.memory = made.memory;
        self.mapped = made.mapped;
        Some(())
    }

    pub fn destroy(self, timestamps: &Timestamps) {
        let f = &timestamps.functions;
        let device = timestamps.device;
        // SAFETY: the handles are this value's own, and they are idle.
        unsafe {
            (f.destroy_command_pool)(device, self.command_pool, null());
            (f.destroy_fence)(device, self.fence, null());
        }
        HostBuffer { buffer: self.buffer, memory: self.memory, mapped: self.mapped }.destroy(timestamps);
    }
}

/// A buffer for copies, in coherent memory that stays mapped.
#[derive(Default)]
pub struct HostBuffer {
    pub buffer: vk::Buffer,
    memory: vk::DeviceMemory,
    pub mapped: usize,
}

impl HostBuffer {
    /// The host reads memory that is not cached many times more slowly.
    pub fn for_reading(timestamps: &Timestamps, bytes: usize) -> Option<Self> {
        Self::new(timestamps, bytes, vk::MemoryPropertyFlags::HOST_CACHED)
    }

    fn new(timestamps: &Timestamps, bytes: usize, preferred: vk::MemoryPropertyFlags) -> Option<Self> {
        let mut made = Self::default();
        if made.create(timestamps, bytes, preferred).is_none() {
            made.destroy(timestamps);
            return None;
        }
        Some(made)
    }

    fn create(
        &mut self,
        timestamps: &Timestamps,
        bytes: usize,
        preferred: vk::MemoryPropertyFlags,
    ) -> Option<()> {
        let f = &timestamps.functions;
        let device = timestamps.device;
        let visible = vk::MemoryPropertyFlags::HOST_VISIBLE | vk::MemoryPropertyFlags::HOST_COHERENT;
        let mut buffer = vk::Buffer::null();
        let mut memory = vk::DeviceMemory::null();
        // SAFETY: the device is alive, and each handle is used only after it was made.
        unsafe {
            let info = vk::BufferCreateInfo::default()
                .size(bytes as u64)
                .usage(vk::BufferUsageFlags::TRANSFER_SRC | vk::BufferUsageFlags::TRANSFER_DST);
            (f.create_buffer)(device, &info, null(), &mut buffer).result().ok()?;
            self.buffer = buffer;
            let mut needs = vk::MemoryRequirements::default();
            (f.get_buffer_memory_requirements)(device, buffer, &mut needs);
            let find_kind = |wanted| {
                let mut kinds = (0..).zip(timestamps.memory.memory_types_as_slice());
                kinds.find(|(index, kind)| {
                    needs.memory_type_bits >> index & 1 == 1 && kind.property_flags.contains(wanted)
                })
            };
            let (kind, _) = find_kind(visible | preferred).or_else(|| find_kind(visible))?;
            let info = vk::MemoryAllocateInfo::default().allocation_size(needs.size).memory_type_index(kind);
            (f.allocate_memory)(device, &info, null(), &mut memory).result().ok()?;
            self.memory = memory;
            (f.bind_buffer_memory)(device, buffer, memory, 0).result().ok()?;
            let mapped = (&raw mut self.mapped).cast();
            (f.map_memory)(device, memory, 0, needs.size, Default::default(), mapped).result().ok()
        }
    }

    pub fn destroy(self, timestamps: &Timestamps) {
        let f = &timestamps.functions;
        // SAFETY: the handles are this value's own or null, and they are idle.
        unsafe {
            (f.destroy_buffer)(timestamps.device, self.buffer, null());
            (f.free_memory)(timestamps.device, self.memory, null());
        }
    }
}
