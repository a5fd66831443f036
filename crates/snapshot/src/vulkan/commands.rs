//! The commands that recording for replay, or replay itself, does something particular about.

use core::sync::atomic::{AtomicU8, Ordering::Relaxed};
use framelight_api::FUNCTION_COUNT;

/// Each is named after its command, without `vk`, and stands for its aliases too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::FromRepr)]
#[repr(u8)]
pub enum Command {
    Other = 1,
    AcquireNextImage,
    AcquireNextImage2,
    AllocateCommandBuffers,
    AllocateDescriptorSets,
    AllocateMemory,
    BeginCommandBuffer,
    BindBufferMemory,
    BindBufferMemory2,
    BindImageMemory,
    BindImageMemory2,
    CmdBeginConditionalRendering,
    CmdBeginQuery,
    CmdBeginQueryIndexed,
    CmdBeginRenderPass,
    CmdBeginRenderPass2,
    CmdBeginRendering,
    CmdBeginTransformFeedback,
    CmdBindDescriptorBuffers,
    CmdBindDescriptorSets,
    CmdBindDescriptorSets2,
    CmdBindIndexBuffer,
    CmdBindIndexBuffer2,
    CmdBindPipeline,
    CmdBindResourceHeap,
    CmdBindSamplerHeap,
    CmdBindShaders,
    CmdBindVertexBuffers,
    CmdBindVertexBuffers2,
    CmdCopyBuffer,
    CmdCopyBuffer2,
    CmdCopyImageToBuffer,
    CmdCopyImageToBuffer2,
    CmdCopyQueryPoolResults,
    CmdEndConditionalRendering,
    CmdEndQuery,
    CmdEndQueryIndexed,
    CmdEndRenderPass,
    CmdEndRenderPass2,
    CmdEndRendering,
    CmdEndRendering2,
    CmdEndTransformFeedback,
    CmdExecuteCommands,
    CmdFillBuffer,
    CmdNextSubpass,
    CmdNextSubpass2,
    CmdPipelineBarrier,
    CmdPipelineBarrier2,
    CmdPushConstants,
    CmdPushConstants2,
    CmdPushData,
    CmdPushDescriptorSet,
    CmdPushDescriptorSet2,
    CmdPushDescriptorSetWithTemplate,
    CmdPushDescriptorSetWithTemplate2,
    CmdSetDescriptorBufferOffsets,
    CmdSetDescriptorBufferOffsets2,
    CmdSetScissor,
    CmdSetScissorWithCount,
    CmdUpdateBuffer,
    CmdWaitEvents,
    CmdWaitEvents2,
    CopyMemoryToImage,
    CreateBuffer,
    CreateDescriptorSetLayout,
    CreateDescriptorUpdateTemplate,
    CreateDevice,
    CreateEvent,
    CreateFence,
    CreateFramebuffer,
    CreateImage,
    CreateImageView,
    CreateInstance,
    CreateQueryPool,
    CreateRenderPass,
    CreateRenderPass2,
    CreateSemaphore,
    CreateShaderModule,
    CreateSwapchain,
    DestroyBuffer,
    DestroyCommandPool,
    DestroyDescriptorUpdateTemplate,
    DestroyDevice,
    DestroyEvent,
    DestroyFence,
    DestroyFramebuffer,
    DestroyImage,
    DestroyImageView,
    DestroyRenderPass,
    DestroySemaphore,
    DestroySwapchain,
    DeviceWaitIdle,
    EndCommandBuffer,
    FreeCommandBuffers,
    FreeMemory,
    GetAccelerationStructureDeviceAddress,
    GetBufferDeviceAddress,
    GetDescriptor,
    GetDescriptorSetLayoutBindingOffset,
    GetDescriptorSetLayoutSize,
    GetDeviceQueue,
    GetDeviceQueue2,
    GetEventStatus,
    GetFenceStatus,
    GetImageSubresourceLayout,
    GetImageSubresourceLayout2,
    GetQueryPoolResults,
    GetRayTracingShaderGroupHandles,
    GetSemaphoreCounterValue,
    GetSwapchainImages,
    MapMemory,
    MapMemory2,
    QueueBindSparse,
    QueuePresent,
    QueueSubmit,
    QueueSubmit2,
    QueueWaitIdle,
    ResetCommandBuffer,
    ResetCommandPool,
    ResetDescriptorPool,
    ResetFences,
    SetEvent,
    SignalSemaphore,
    TransitionImageLayout,
    UnmapMemory,
    UnmapMemory2,
    UpdateDescriptorSetWithTemplate,
    UpdateDescriptorSets,
    WaitForFences,
    WaitSemaphores,
    WriteResourceDescriptors,
    WriteSamplerDescriptors,
}

/// By function. It is 0 until the function has been looked up.
static KNOWN: [AtomicU8; FUNCTION_COUNT] = [const { AtomicU8::new(0) }; FUNCTION_COUNT];

impl Command {
    /// For a function of `framelight_api`'s, by its number.
    #[inline]
    pub fn of(number: usize) -> Self {
        let Some(known) = KNOWN.get(number) else { return Self::Other };
        Self::from_repr(known.load(Relaxed)).unwrap_or_else(|| {
            let command = Self::look_up(number);
            known.store(command as u8, Relaxed);
            command
        })
    }

    #[cold]
    fn look_up(number: usize) -> Self {
        let name = framelight_api::FUNCTIONS[number].stem().strip_prefix("vk");
        name.and_then(|name| name.parse().ok()).unwrap_or(Self::Other)
    }

    pub fn is_submit(self) -> bool {
        matches!(self, Self::QueueSubmit | Self::QueueSubmit2 | Self::QueueBindSparse)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_is_one_of_the_registrys() {
        let found: Vec<_> = (0..FUNCTION_COUNT).map(Command::of).collect();
        for command in (1..=u8::MAX).map_while(Command::from_repr) {
            assert!(found.contains(&command), "{command:?} is misspelt");
        }
    }
}
