//! What each command buffer will do to the layouts of images, and which buffers its copies will write.

use super::{Command, Placement, Resources};
use alloc::vec::Vec;
use ash::vk::{self, Handle, ImageAspectFlags as Aspect};
use framelight_api::sizes::Layout;
use framelight_structures::native::{at, find, list, list_at};

#[derive(Clone, Copy)]
pub(super) struct LayoutChange {
    pub image: u64,
    pub range: vk::ImageSubresourceRange,
    pub layout: vk::ImageLayout,
}

/// A part of a buffer that a transfer writes.
#[derive(Clone, Copy)]
pub struct Destination {
    pub buffer: u64,
    pub layout: Layout,
    /// It is for the program to read, and another run should give the same bytes.
    pub is_readback: bool,
}

#[derive(Clone, Default)]
pub(super) struct Recording {
    pub pool: u64,
    pub layouts: Vec<LayoutChange>,
    pub destinations: Vec<Destination>,
    pub awaits_host_event: bool,
}

impl Command {
    /// Whether [`Resources`] needs this command only for the layouts of images.
    pub fn only_changes_layouts(self) -> bool {
        use Command::*;
        matches!(self, CmdBeginRenderPass | CmdBeginRenderPass2 | CmdPipelineBarrier | CmdPipelineBarrier2)
    }

    /// Whether [`Resources`] needs this command, which goes into a command buffer.
    pub fn concerns_resources(self) -> bool {
        use Command::*;
        let is_transfer = matches!(
            self,
            CmdCopyBuffer
                | CmdCopyBuffer2
                | CmdCopyImageToBuffer
                | CmdCopyImageToBuffer2
                | CmdCopyQueryPoolResults
                | CmdFillBuffer
                | CmdUpdateBuffer
        );
        is_transfer
            || self.only_changes_layouts()
            || matches!(self, BeginCommandBuffer | CmdExecuteCommands | CmdWaitEvents | CmdWaitEvents2)
    }
}

impl Recording {
    fn add_barriers(&mut self, barriers: &[vk::ImageMemoryBarrier]) {
        for barrier in barriers.iter().filter(|barrier| barrier.old_layout != barrier.new_layout) {
            let image = barrier.image.as_raw();
            self.layouts.push(LayoutChange {
                image,
                range: barrier.subresource_range,
                layout: barrier.new_layout,
            });
        }
    }

    /// # Safety
    /// The info is valid.
    unsafe fn add_dependency(&mut self, info: &vk::DependencyInfo) {
        // SAFETY: the caller's promise.
        let barriers = unsafe { list(info.p_image_memory_barriers, info.image_memory_barrier_count) };
        for barrier in barriers.iter().filter(|barrier| barrier.old_layout != barrier.new_layout) {
            let image = barrier.image.as_raw();
            self.layouts.push(LayoutChange {
                image,
                range: barrier.subresource_range,
                layout: barrier.new_layout,
            });
        }
    }
}

impl Resources {
    /// # Safety
    /// `words` are valid arguments of `command`, which has succeeded.
    pub(super) unsafe fn follow_recording(&mut self, command: Command, words: &[u64]) {
        // SAFETY: the caller's promise.
        unsafe {
            if command == Command::AllocateCommandBuffers {
                let info = at::<vk::CommandBufferAllocateInfo>(words[1]);
                for &handle in list(words[2] as *const u64, info.command_buffer_count) {
                    self.recordings.insert(
                        handle,
                        Recording { pool: info.command_pool.as_raw(), ..Recording::default() },
                    );
                }
            } else if command.concerns_resources()
                && let Some(known) = self.recordings.get_mut(&words[0])
            {
                let mut recording = core::mem::take(known);
                self.add_command(&mut recording, command, words);
                self.recordings.insert(words[0], recording);
            }
        }
    }

    /// # Safety
    /// `words` are valid arguments of `command`.
    unsafe fn add_command(&self, recording: &mut Recording, command: Command, words: &[u64]) {
        // SAFETY: the caller's promise.
        unsafe {
            match command {
                Command::BeginCommandBuffer => {
                    *recording = Recording { pool: recording.pool, ..Recording::default() }
                }
                Command::CmdPipelineBarrier => recording.add_barriers(list_at(words[9], words[8])),
                Command::CmdPipelineBarrier2 => recording.add_dependency(at(words[1])),
                Command::CmdWaitEvents => {
                    recording.awaits_host_event |=
                        words[3] as u32 & vk::PipelineStageFlags::HOST.as_raw() != 0;
                    recording.add_barriers(list_at(words[10], words[9]));
                }
                Command::CmdWaitEvents2 => {
                    for info in list_at::<vk::DependencyInfo>(words[3], words[1]) {
                        let mut barriers = list(info.p_memory_barriers, info.memory_barrier_count).iter();
                        recording.awaits_host_event |= barriers
                            .any(|barrier| barrier.src_stage_mask.contains(vk::PipelineStageFlags2::HOST));
                        recording.add_dependency(info);
                    }
                }
                Command::CmdBeginRenderPass | Command::CmdBeginRenderPass2 => {
                    self.add_pass(recording, at(words[1]))
                }
                Command::CmdExecuteCommands => {
                    for secondary in
                        list_at::<u64>(words[2], words[1]).iter().filter_map(|own| self.recordings.get(own))
                    {
                        recording.layouts.extend(&secondary.layouts);
                        recording.destinations.extend(&secondary.destinations);
                        recording.awaits_host_event |= secondary.awaits_host_event;
                    }
                }
                _ => self.add_destinations(&mut recording.destinations, command, words),
            }
        }
    }

    /// The views that a render pass draws to.
    ///
    /// # Safety
    /// The info is valid.
    pub unsafe fn attachments<'a>(&'a self, info: &vk::RenderPassBeginInfo) -> &'a [u64] {
        // SAFETY: the caller's promise.
        match unsafe { find::<vk::RenderPassAttachmentBeginInfo>(info.p_next) } {
            // SAFETY: the same.
            Some(given) if given.attachment_count > 0 => unsafe {
                list(given.p_attachments.cast(), given.attachment_count)
            },
            _ => self.framebuffers.get(&info.framebuffer.as_raw()).map_or(&[], Vec::as_slice),
        }
    }

    /// # Safety
    /// The info is valid.
    unsafe fn add_pass(&self, recording: &mut Recording, info: &vk::RenderPassBeginInfo) {
        let Some(final_layouts) = self.final_layouts.get(&info.render_pass.as_raw()) else { return };
        // SAFETY: the caller's promise.
        for (view, layouts) in unsafe { self.attachments(info) }.iter().zip(final_layouts) {
            let Some(view) = self.views.get(view) else { continue };
            for (aspect_mask, &layout) in [Aspect::COLOR, Aspect::STENCIL].into_iter().zip(layouts) {
                let range = vk::ImageSubresourceRange { aspect_mask, ..view.range };
                recording.layouts.push(LayoutChange { image: view.image, range, layout });
            }
        }
    }

    fn span_of(&self, buffer: u64, offset: u64, bytes: u64, is_copy: bool) -> Option<Destination> {
        const TRANSFERS: u64 = 3;
        let known = self.buffers.get(&buffer)?;
        let layout = Layout { offset, ..Layout::of_bytes(bytes.min(known.bytes.checked_sub(offset)?)) };
        // A copy into a buffer that has any other use is an upload.
        Some(Destination { buffer, layout, is_readback: is_copy && known.usage & !TRANSFERS == 0 })
    }

    fn texels_of(&self, buffer: u64, image: u64, placement: Placement) -> Option<Destination> {
        let shape = self.images.get(&image)?.shape;
        let has_padding = shape.described_format()?.component(b'D').is_some_and(|depth| depth.bits == 24)
            && placement.subresource.aspect_mask == Aspect::DEPTH;
        Some(Destination { buffer, layout: shape.layout_of(placement)?, is_readback: !has_padding })
    }

    /// # Safety
    /// `words` are valid arguments of `command`.
    unsafe fn add_destinations(&self, found: &mut Vec<Destination>, command: Command, words: &[u64]) {
        // The two kinds of region have the same members.
        macro_rules! placement {
            ($region:expr) => {
                Placement {
                    offset: $region.buffer_offset,
                    row_length: $region.buffer_row_length,
                    image_height: $region.buffer_image_height,
                    subresource: $region.image_subresource,
                    extent: $region.image_extent,
                }
            };
        }
        // SAFETY: the caller's promise.
        unsafe {
            match command {
                Command::CmdFillBuffer | Command::CmdUpdateBuffer => {
                    found.extend(self.span_of(words[1], words[2], words[3], false))
                }
                Command::CmdCopyQueryPoolResults => {
                    found.extend(self.span_of(words[4], words[5], words[3].saturating_mul(words[6]), false))
                }
                Command::CmdCopyBuffer => {
                    for region in list_at::<vk::BufferCopy>(words[4], words[3]) {
                        found.extend(self.span_of(words[2], region.dst_offset, region.size, true));
                    }
                }
                Command::CmdCopyBuffer2 => {
                    let info = at::<vk::CopyBufferInfo2>(words[1]);
                    for region in list(info.p_regions, info.region_count) {
                        found.extend(self.span_of(
                            info.dst_buffer.as_raw(),
                            region.dst_offset,
                            region.size,
                            true,
                        ));
                    }
                }
                Command::CmdCopyImageToBuffer => {
                    for region in list_at::<vk::BufferImageCopy>(words[5], words[4]) {
                        found.extend(self.texels_of(words[3], words[1], placement!(region)));
                    }
                }
                Command::CmdCopyImageToBuffer2 => {
                    let info = at::<vk::CopyImageToBufferInfo2>(words[1]);
                    for region in list(info.p_regions, info.region_count) {
                        found.extend(self.texels_of(
                            info.dst_buffer.as_raw(),
                            info.src_image.as_raw(),
                            placement!(region),
                        ));
                    }
                }
                _ => {}
            }
        }
    }
}
