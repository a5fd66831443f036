//! Copies the contents of buffers and images between the GPU and the host, and waits for each copy.

use super::{Shape, Subresource};
use alloc::vec::Vec;
use ash::prelude::VkResult;
use ash::vk::{self, ImageAspectFlags as Aspect, ImageLayout, MemoryPropertyFlags as Memory};

/// A copy that has not ended by then is taken for a hang.
const PATIENCE_NS: u64 = 60_000_000_000;

/// The first type among `allowed` that has all the `needed` properties, and the `preferred` ones too if any has.
pub fn memory_type(
    memory: &vk::PhysicalDeviceMemoryProperties,
    allowed: u32,
    needed: Memory,
    preferred: Memory,
) -> Option<u32> {
    let unusual = Memory::PROTECTED | Memory::LAZILY_ALLOCATED | Memory::DEVICE_COHERENT_AMD;
    let first_with = |wanted: Memory| {
        (0..memory.memory_type_count).find(|&index| {
            let flags = memory.memory_types[index as usize].property_flags;
            allowed >> index & 1 == 1 && flags.contains(wanted) && !flags.intersects(unusual)
        })
    };
    first_with(needed | preferred).or_else(|| first_with(needed))
}

/// Makes all earlier work finish, and its writes visible, before any later work or read by the host.
///
/// # Safety
/// The command buffer is the device's, and is being recorded outside a render pass.
pub unsafe fn full_barrier(device: &ash::Device, commands: vk::CommandBuffer) {
    use vk::{AccessFlags as Access, PipelineStageFlags as Stage};
    let barrier = vk::MemoryBarrier::default()
        .src_access_mask(Access::MEMORY_WRITE)
        .dst_access_mask(Access::MEMORY_READ | Access::MEMORY_WRITE | Access::HOST_READ);
    let later = Stage::ALL_COMMANDS | Stage::HOST;
    // SAFETY: the caller's promise.
    unsafe {
        device.cmd_pipeline_barrier(
            commands,
            Stage::ALL_COMMANDS,
            later,
            Default::default(),
            &[barrier],
            &[],
            &[],
        )
    };
}

/// An image with the layouts that it has, or is to get.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub image: vk::Image,
    pub shape: Shape,
    pub layouts: &'a [ImageLayout],
}

impl Subject<'_> {
    /// Nothing can be read from a subresource in any other layout, and none can be brought back to one.
    fn layout(&self, subresource: Subresource) -> Option<ImageLayout> {
        let layout = *self.layouts.get(self.shape.layout_place(subresource))?;
        (layout != ImageLayout::UNDEFINED && layout != ImageLayout::PREINITIALIZED).then_some(layout)
    }

    pub fn has_contents(&self, subresources: &[Subresource]) -> bool {
        subresources.iter().any(|&subresource| self.layout(subresource).is_some())
    }

    /// `change` gives the old and the new layout from a subresource's own.
    fn barriers(
        &self,
        subresources: &[Subresource],
        change: impl Fn(ImageLayout) -> [ImageLayout; 2],
    ) -> Vec<vk::ImageMemoryBarrier<'static>> {
        let mut barriers: Vec<vk::ImageMemoryBarrier> = Vec::new();
        for &subresource in subresources {
            let Some(layout) = self.layout(subresource) else { continue };
            // Most devices change the layouts of depth and stencil only together.
            let are_together = self.shape.aspects().len() == 2
                && self
                    .shape
                    .aspects()
                    .iter()
                    .all(|&aspect| self.layout(Subresource { aspect, ..subresource }) == Some(layout));
            let range = vk::ImageSubresourceRange {
                aspect_mask: if are_together { Aspect::DEPTH | Aspect::STENCIL } else { subresource.aspect },
                base_mip_level: subresource.level,
                level_count: 1,
                base_array_layer: subresource.layer,
                layer_count: 1,
            };
            let is_done = barriers.last().map(|last| last.subresource_range).is_some_and(|last| {
                are_together
                    && (last.base_mip_level, last.base_array_layer) == (subresource.level, subresource.layer)
            });
            if is_done {
                continue;
            }
            let [old, new] = change(layout);
            barriers.push(
                vk::ImageMemoryBarrier::default()
                    .src_access_mask(vk::AccessFlags::MEMORY_WRITE)
                    .dst_access_mask(vk::AccessFlags::MEMORY_READ | vk::AccessFlags::MEMORY_WRITE)
                    .old_layout(old)
                    .new_layout(new)
                    .src_queue_family_index(vk::QUEUE_FAMILY_IGNORED)
                    .dst_queue_family_index(vk::QUEUE_FAMILY_IGNORED)
                    .image(self.image)
                    .subresource_range(range),
            );
        }
        barriers
    }

    /// The copies of those subresources that have contents, and the size of them all.
    fn copies(&self, subresources: &[Subresource]) -> VkResult<(Vec<vk::BufferImageCopy>, u64)> {
        let (all, bytes) = self.shape.copies(subresources).ok_or(vk::Result::ERROR_FORMAT_NOT_SUPPORTED)?;
        let pairs = all.into_iter().zip(subresources);
        Ok((pairs.filter(|&(_, &own)| self.layout(own).is_some()).map(|(copy, _)| copy).collect(), bytes))
    }
}

/// Invariant: the device is alive, and nothing else uses the queue during a method.
pub struct Transfers {
    pub device: ash::Device,
    pub queue: vk::Queue,
    pub memory: vk::PhysicalDeviceMemoryProperties,
    pool: vk::CommandPool,
    pub commands: vk::CommandBuffer,
    fence: vk::Fence,
}

impl Transfers {
    /// # Safety
    /// The queue is the device's, of that family, and the invariant holds until [`Self::destroy`].
    pub unsafe fn new(
        device: ash::Device,
        queue: vk::Queue,
        family: u32,
        memory: vk::PhysicalDeviceMemoryProperties,
    ) -> VkResult<Self> {
        // SAFETY: the caller's promise.
        unsafe {
            let pool = device.create_command_pool(
                &vk::CommandPoolCreateInfo::default().queue_family_index(family),
                None,
            )?;
            let info = vk::CommandBufferAllocateInfo::default().command_pool(pool).command_buffer_count(1);
            let commands = device.allocate_command_buffers(&info)?[0];
            let fence = device.create_fence(&Default::default(), None)?;
            Ok(Self { device, queue, memory, pool, commands, fence })
        }
    }

    /// # Safety
    /// It is not used again.
    pub unsafe fn destroy(&self) {
        // SAFETY: by the invariant, and each method waits for its own work.
        unsafe {
            self.device.destroy_fence(self.fence, None);
            self.device.destroy_command_pool(self.pool, None);
        }
    }

    /// Runs the commands that `record` gives, after all that the queue has, and waits for them. They also wait for
    /// `borrowed`, which are binary semaphores, and signal those again for their owner.
    ///
    /// # Safety
    /// The commands are valid, and the semaphores have been signalled or will be.
    pub unsafe fn run(
        &self,
        borrowed: &[vk::Semaphore],
        record: impl FnOnce(vk::CommandBuffer),
    ) -> VkResult<()> {
        let device = &self.device;
        let stages = alloc::vec![vk::PipelineStageFlags::ALL_COMMANDS; borrowed.len()];
        let buffers = [self.commands];
        let batch = vk::SubmitInfo::default()
            .wait_semaphores(borrowed)
            .wait_dst_stage_mask(&stages)
            .command_buffers(&buffers)
            .signal_semaphores(borrowed);
        // SAFETY: by the invariant, and the caller's promise.
        unsafe {
            device.reset_command_pool(self.pool, Default::default())?;
            device.begin_command_buffer(self.commands, &Default::default())?;
            full_barrier(device, self.commands);
            record(self.commands);
            full_barrier(device, self.commands);
            device.end_command_buffer(self.commands)?;
            device.queue_submit(self.queue, &[batch], self.fence)?;
            device.wait_for_fences(&[self.fence], true, PATIENCE_NS)?;
            device.reset_fences(&[self.fence])
        }
    }

    /// Gives `action` a buffer of zeros, and its mapping.
    ///
    /// # Safety
    /// `action` has the GPU done with the buffer before it returns, unless it fails.
    unsafe fn with_staging<R>(
        &self,
        bytes: u64,
        action: impl FnOnce(vk::Buffer, *mut u8) -> VkResult<R>,
    ) -> VkResult<R> {
        let device = &self.device;
        let usage = vk::BufferUsageFlags::TRANSFER_SRC | vk::BufferUsageFlags::TRANSFER_DST;
        // SAFETY: by the invariant. A buffer that a hung GPU may still use is left alone.
        unsafe {
            let buffer = device
                .create_buffer(&vk::BufferCreateInfo::default().size(bytes.max(1)).usage(usage), None)?;
            let needs = device.get_buffer_memory_requirements(buffer);
            let coherent = Memory::HOST_VISIBLE | Memory::HOST_COHERENT;
            let kind =
                memory_type(&self.memory, needs.memory_type_bits, coherent, Memory::HOST_CACHED).unwrap_or(0);
            let info = vk::MemoryAllocateInfo::default().allocation_size(needs.size).memory_type_index(kind);
            let allocated = device.allocate_memory(&info, None);
            if allocated.is_err() {
                device.destroy_buffer(buffer, None);
            }
            let memory = allocated?;
            device.bind_buffer_memory(buffer, memory, 0)?;
            let mapped = device.map_memory(memory, 0, vk::WHOLE_SIZE, Default::default())?.cast::<u8>();
            mapped.write_bytes(0, bytes as usize);
            let result = action(buffer, mapped)?;
            device.destroy_buffer(buffer, None);
            device.free_memory(memory, None);
            Ok(result)
        }
    }

    /// # Safety
    /// The buffer has that part, and may be the source of a transfer.
    pub unsafe fn read_buffer(&self, buffer: vk::Buffer, offset: u64, bytes: u64) -> VkResult<Vec<u8>> {
        let copy = vk::BufferCopy { src_offset: offset, dst_offset: 0, size: bytes };
        // SAFETY: the caller's promise.
        unsafe {
            self.with_staging(bytes, |staging, mapped| {
                self.run(&[], |commands| self.device.cmd_copy_buffer(commands, buffer, staging, &[copy]))?;
                Ok(core::slice::from_raw_parts(mapped, bytes as usize).to_vec())
            })
        }
    }

    /// # Safety
    /// The buffer has that part, and may be the destination of a transfer.
    pub unsafe fn write_buffer(&self, buffer: vk::Buffer, offset: u64, data: &[u8]) -> VkResult<()> {
        let copy = vk::BufferCopy { src_offset: 0, dst_offset: offset, size: data.len() as u64 };
        // SAFETY: the caller's promise.
        unsafe {
            self.with_staging(copy.size, |staging, mapped| {
                mapped.copy_from_nonoverlapping(data.as_ptr(), data.len());
                self.run(&[], |commands| self.device.cmd_copy_buffer(commands, staging, buffer, &[copy]))
            })
        }
    }

    /// `change` gives the old and the new layout of a subresource from the one that `subject` has for it.
    ///
    /// # Safety
    /// The command buffer is being recorded, and the old layouts are the image's.
    pub unsafe fn change_layouts(
        &self,
        commands: vk::CommandBuffer,
        subject: Subject,
        subresources: &[Subresource],
        change: impl Fn(ImageLayout) -> [ImageLayout; 2],
    ) {
        let stage = vk::PipelineStageFlags::ALL_COMMANDS;
        let barriers = subject.barriers(subresources, change);
        // SAFETY: the caller's promise.
        unsafe {
            self.device.cmd_pipeline_barrier(commands, stage, stage, Default::default(), &[], &[], &barriers)
        };
    }

    /// The texels, as [`Shape::copies`] lays them out. A subresource with no contents gives zeros.
    ///
    /// # Safety
    /// The subject is copyable, has contents and those layouts, and may be the source of a transfer. See also
    /// [`Self::run`].
    pub unsafe fn read_image(
        &self,
        subject: Subject,
        subresources: &[Subresource],
        borrowed: &[vk::Semaphore],
    ) -> VkResult<Vec<u8>> {
        const READ: ImageLayout = ImageLayout::TRANSFER_SRC_OPTIMAL;
        let (copies, bytes) = subject.copies(subresources)?;
        // SAFETY: the caller's promise.
        unsafe {
            self.with_staging(bytes, |staging, mapped| {
                self.run(borrowed, |commands| {
                    self.change_layouts(commands, subject, subresources, |own| [own, READ]);
                    self.device.cmd_copy_image_to_buffer(commands, subject.image, READ, staging, &copies);
                    self.change_layouts(commands, subject, subresources, |own| [READ, own]);
                })?;
                Ok(core::slice::from_raw_parts(mapped, bytes as usize).to_vec())
            })
        }
    }

    /// Gives an image those layouts and, unless `data` is empty, the texels of all its subresources.
    ///
    /// # Safety
    /// The image has that shape, and may be the destination of a transfer.
    pub unsafe fn write_image(&self, subject: Subject, data: &[u8]) -> VkResult<()> {
        const WRITTEN: ImageLayout = ImageLayout::TRANSFER_DST_OPTIMAL;
        let all = &subject.shape.subresources();
        if !subject.has_contents(all) {
            return Ok(());
        }
        // SAFETY: the caller's promise.
        unsafe {
            if data.is_empty() {
                return self.run(&[], |commands| {
                    self.change_layouts(commands, subject, all, |own| [ImageLayout::UNDEFINED, own])
                });
            }
            let (copies, bytes) = subject.copies(all)?;
            self.with_staging(bytes, |staging, mapped| {
                mapped.copy_from_nonoverlapping(data.as_ptr(), data.len().min(bytes as usize));
                self.run(&[], |commands| {
                    self.change_layouts(commands, subject, all, |_| [ImageLayout::UNDEFINED, WRITTEN]);
                    self.device.cmd_copy_buffer_to_image(commands, staging, subject.image, WRITTEN, &copies);
                    self.change_layouts(commands, subject, all, |own| [WRITTEN, own]);
                })
            })
        }
    }
}
