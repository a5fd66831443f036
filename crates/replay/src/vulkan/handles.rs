//! Maps the handles that the program got to this run's.

use framelight_api::VulkanHandle;
use framelight_history::vulkan::Key;
use rustc_hash::FxHashMap;

#[derive(Clone, Copy)]
pub struct Object {
    /// For an object that a replay only stands in for, it is the program's handle.
    pub real: u64,
    /// Its device's place among the player's.
    pub device: u32,
    /// For a command pool or buffer, the queue family that the program gave it.
    pub family: u32,
}

pub type Handles = FxHashMap<Key, Object>;

/// Whether no object of this type is made in a replay.
pub fn is_virtual(kind: VulkanHandle) -> bool {
    use VulkanHandle::*;
    matches!(kind, VkDeviceMemory | VkFence | VkSemaphore | VkSwapchainKHR)
}

/// Whether objects of this type end with another, and have no function that destroys them.
pub fn is_owned(kind: VulkanHandle) -> bool {
    use VulkanHandle::*;
    matches!(kind, VkCommandBuffer | VkDescriptorSet | VkQueue)
}

/// Whether objects of this type never change once they are made, and so can outlast a rewind.
pub fn is_immutable(kind: VulkanHandle) -> bool {
    use VulkanHandle::*;
    matches!(
        kind,
        VkDescriptorSetLayout
            | VkDevice
            | VkPipeline
            | VkPipelineLayout
            | VkRenderPass
            | VkSampler
            | VkSamplerYcbcrConversion
            | VkShaderEXT
            | VkShaderModule
    )
}

/// Whether a replay makes no objects of this type, and gives null in their place.
pub fn is_left_out(kind: VulkanHandle) -> bool {
    use VulkanHandle::*;
    matches!(kind, VkDeferredOperationKHR | VkPhysicalDevice | VkPipelineCache)
}
