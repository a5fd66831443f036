//! Writes the calls that give descriptor sets their contents and command buffers their commands.

use super::{Descriptor, History, Key, Mentions, Recording, Resource, Set};
use crate::Calls;
use crate::store::Serial;
use ash::vk::{self, Handle};
use framelight_api::VulkanHandle;

/// How many descriptors one call writes, so that it stays well below the size that a call may have.
const WRITES_PER_CALL: usize = 4096;

impl History {
    /// Whether the handle still stands for the object that it did then. A null one always does.
    fn is_same_since(&self, key: Key, then: Serial) -> bool {
        key.1 == 0 || self.living.get(&key).is_some_and(|living| living.object <= then)
    }

    /// Whether all that a descriptor refers to is still alive.
    pub fn is_valid(&self, set: &Set, binding: u32, descriptor: &Descriptor) -> bool {
        let is_immutable = set.layout.0.get(&binding).is_some_and(|layout| layout.has_immutable_samplers);
        descriptor.handles(is_immutable).into_iter().all(|key| self.is_same_since(key, descriptor.written))
    }

    pub(super) fn write_set(&self, handle: u64, set: &Set, out: &mut Calls) -> Option<()> {
        let living = self.living.get(&(VulkanHandle::VkDescriptorSet, handle))?;
        let function = framelight_api::find(b"vkUpdateDescriptorSets")?;
        let mut add = |writes: &[vk::WriteDescriptorSet]| {
            let words = [living.device, writes.len() as u64, writes.as_ptr() as u64, 0, 0];
            // SAFETY: each write points to one item of its type, or to its block.
            unsafe { out.add_with_structures(living.tid, function, &words) };
        };
        let write_at = |binding| {
            vk::WriteDescriptorSet::default().dst_set(Handle::from_raw(handle)).dst_binding(binding)
        };
        let mut writes = Vec::new();
        for (&(binding, element), descriptor) in &set.descriptors {
            if !self.is_valid(set, binding, descriptor) {
                continue;
            }
            let write = write_at(binding).dst_array_element(element).descriptor_type(descriptor.kind);
            match &descriptor.resource {
                Resource::Image(info) => writes.push(write.image_info(std::slice::from_ref(info))),
                Resource::Buffer(info) => writes.push(write.buffer_info(std::slice::from_ref(info))),
                Resource::TexelBuffer(view) => {
                    writes.push(write.texel_buffer_view(std::slice::from_ref(view)))
                }
                Resource::AccelerationStructure(own) => {
                    let mut link = vk::WriteDescriptorSetAccelerationStructureKHR::default()
                        .acceleration_structures(std::slice::from_ref(own));
                    add(&[write.descriptor_count(1).push_next(&mut link)]);
                }
            }
        }
        for part in writes.chunks(WRITES_PER_CALL) {
            add(part);
        }
        for (&binding, data) in &set.inline_blocks {
            let mut block = vk::WriteDescriptorSetInlineUniformBlock::default().data(data);
            let write = write_at(binding).descriptor_type(vk::DescriptorType::INLINE_UNIFORM_BLOCK);
            add(&[write.descriptor_count(data.len() as u32).push_next(&mut block)]);
        }
        Some(())
    }

    /// A command buffer can no longer be submitted once an object that it uses has been destroyed.
    pub(super) fn is_submittable(&mut self, recording: &Recording) -> bool {
        // A descriptor that is pushed may have rubbish for these, and a layout is not needed once it has been used.
        const UNCHECKED: [VulkanHandle; 2] = [VulkanHandle::VkSampler, VulkanHandle::VkPipelineLayout];
        let mut mentions = Mentions::default();
        for call in recording.calls.iter() {
            let Some(function) = framelight_api::function(call.function.into()) else { return false };
            if self.decoder.decode(function, call.inputs, call.outputs, &mut mentions).is_err() {
                return false;
            }
        }
        mentions.handles.iter().all(|&key| {
            let is_recorded = |secondary: &Recording| !secondary.calls.is_empty();
            let is_executable =
                key.0 != VulkanHandle::VkCommandBuffer || self.recordings.get(&key.1).is_none_or(is_recorded);
            UNCHECKED.contains(&key.0) || is_executable && self.is_same_since(key, recording.last_change)
        })
    }
}
