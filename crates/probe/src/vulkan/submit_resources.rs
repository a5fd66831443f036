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
        let visible = vk::MemoryPropertyFlags::HOST_VISIBLE | vk::MemoryPropertyFlags::HOST_COHERENT;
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
            let info = vk::BufferCreateInfo::default()
                .size(self.capacity as u64 * 8)
                .usage(vk::BufferUsageFlags::TRANSFER_SRC | vk::BufferUsageFlags::TRANSFER_DST);
            ok((f.create_buffer)(device, &info, null(), &mut self.buffer))?;
            let mut needs = Default::default();
            (f.get_buffer_memory_requirements)(device, self.buffer, &mut needs);
            let mut kinds = (0..).zip(timestamps.memory.memory_types_as_slice());
            let (kind, _) = kinds.find(|(index, kind)| {
                needs.memory_type_bits >> index & 1 == 1 && kind.property_flags.contains(visible)
            })?;
            let info = vk::MemoryAllocateInfo::default().allocation_size(needs.size).memory_type_index(kind);
            ok((f.allocate_memory)(device, &info, null(), &mut self.memory))?;
            ok((f.bind_buffer_memory)(device, self.buffer, self.memory, 0))?;
            ok((f.map_memory)(
                device,
                self.memory,
                0,
                vk::WHOLE_SIZE,
                Default::default(),
                (&raw mut self.mapped).cast(),
            ))
        }
    }

    pub fn destroy(self, timestamps: &Timestamps) {
        let f = &timestamps.functions;
        let device = timestamps.device;
        // SAFETY: the handles are this value's own, and they are idle.
        unsafe {
            (f.destroy_command_pool)(device, self.command_pool, null());
            (f.destroy_fence)(device, self.fence, null());
            (f.destroy_buffer)(device, self.buffer, null());
            (f.free_memory)(device, self.memory, null());
        }
    }
}
