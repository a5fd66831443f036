//! What each descriptor set holds: the last value that was written or copied to each of its descriptors.

use crate::store::Serial;
use ash::vk::{self, DescriptorType as Type, Handle};
use framelight_structures::native::{bytes_at, find, list};
use std::collections::BTreeMap;
use std::rc::Rc;

/// No device has larger inline uniform blocks.
const MOST_INLINE_BYTES: usize = 4 << 20;

#[derive(Clone, Copy)]
pub struct BindingLayout {
    pub count: u32,
    pub kind: Type,
    pub has_immutable_samplers: bool,
}

/// By binding.
#[derive(Default)]
pub struct Layout(pub BTreeMap<u32, BindingLayout>);

/// A binding, and an element of its array.
pub type Place = (u32, u32);

#[derive(Clone, Copy)]
pub enum Resource {
    Image(vk::DescriptorImageInfo),
    Buffer(vk::DescriptorBufferInfo),
    TexelBuffer(vk::BufferView),
    AccelerationStructure(vk::AccelerationStructureKHR),
}

#[derive(Clone, Copy)]
pub struct Descriptor {
    pub kind: Type,
    pub resource: Resource,
    /// An object that is newer than this is another with the same handle.
    pub(super) written: Serial,
}

#[derive(Clone, Default)]
pub struct Set {
    pub layout: Rc<Layout>,
    pub descriptors: BTreeMap<Place, Descriptor>,
    /// By binding.
    pub inline_blocks: BTreeMap<u32, Vec<u8>>,
}

impl Layout {
    /// # Safety
    /// The info has been decoded.
    pub unsafe fn of(info: &vk::DescriptorSetLayoutCreateInfo) -> Self {
        let layout = |binding: &vk::DescriptorSetLayoutBinding| BindingLayout {
            count: binding.descriptor_count,
            kind: binding.descriptor_type,
            has_immutable_samplers: !binding.p_immutable_samplers.is_null(),
        };
        // SAFETY: the caller's promise.
        let bindings = unsafe { list(info.p_bindings, info.binding_count) };
        Self(bindings.iter().map(|binding| (binding.binding, layout(binding))).collect())
    }

    /// An update that is longer than its binding goes on in the next. A binding that the layout lacks has no end.
    fn places_from(&self, (first_binding, first_element): Place) -> impl Iterator<Item = Place> {
        let unknown = (!self.0.contains_key(&first_binding)).then_some((first_binding, u32::MAX));
        let known = self.0.range(first_binding..).map(|(&binding, layout)| (binding, layout.count));
        unknown.into_iter().chain(known).flat_map(move |(binding, count)| {
            let first = if binding == first_binding { first_element } else { 0 };
            (first..count).map(move |element| (binding, element))
        })
    }
}

/// # Safety
/// The write has been decoded.
unsafe fn resources(write: &vk::WriteDescriptorSet) -> impl Iterator<Item = Resource> {
    let count = write.descriptor_count;
    // SAFETY: the caller's promise. The pointers that its type ignores are null.
    unsafe {
        let structures = find::<vk::WriteDescriptorSetAccelerationStructureKHR>(write.p_next)
            .map_or(&[][..], |own| list(own.p_acceleration_structures, own.acceleration_structure_count));
        let images = list(write.p_image_info, count).iter().copied().map(Resource::Image);
        images
            .chain(list(write.p_buffer_info, count).iter().copied().map(Resource::Buffer))
            .chain(list(write.p_texel_buffer_view, count).iter().copied().map(Resource::TexelBuffer))
            .chain(structures.iter().copied().map(Resource::AccelerationStructure))
    }
}

impl Set {
    fn write_inline(&mut self, binding: u32, offset: u32, data: &[u8]) {
        let span = offset as usize..offset as usize + data.len();
        if span.end <= MOST_INLINE_BYTES {
            let block = self.inline_blocks.entry(binding).or_default();
            block.resize(block.len().max(span.end), 0);
            block[span].copy_from_slice(data);
        }
    }

    /// # Safety
    /// The write has been decoded.
    pub unsafe fn write(&mut self, write: &vk::WriteDescriptorSet, now: Serial) {
        // SAFETY: the caller's promise.
        unsafe {
            if let Some(block) = find::<vk::WriteDescriptorSetInlineUniformBlock>(write.p_next) {
                let data = bytes_at(block.p_data as u64, block.data_size.into());
                return self.write_inline(write.dst_binding, write.dst_array_element, data);
            }
            let places = self.layout.places_from((write.dst_binding, write.dst_array_element));
            for (resource, place) in resources(write).zip(places) {
                self.descriptors
                    .insert(place, Descriptor { kind: write.descriptor_type, resource, written: now });
            }
        }
    }

    /// What a copy takes from this set.
    pub(super) fn copied(&self, copy: &vk::CopyDescriptorSet) -> Copied {
        if let Some(block) = self.inline_blocks.get(&copy.src_binding) {
            let from = block.get(copy.src_array_element as usize..).unwrap_or_default();
            return Copied::Inline(from[..from.len().min(copy.descriptor_count as usize)].to_vec());
        }
        let places = self.layout.places_from((copy.src_binding, copy.src_array_element));
        // What follows the last descriptor that was written is undefined, and need not be copied.
        let last = self.descriptors.last_key_value().map_or((0, 0), |(&place, _)| place);
        let places =
            places.take(copy.descriptor_count.min(MOST_COPIED) as usize).take_while(|&place| place <= last);
        Copied::Descriptors(places.map(|place| self.descriptors.get(&place).copied()).collect())
    }

    pub(super) fn paste(&mut self, copy: &vk::CopyDescriptorSet, copied: Copied) {
        let descriptors = match copied {
            Copied::Inline(data) => {
                return self.write_inline(copy.dst_binding, copy.dst_array_element, &data);
            }
            Copied::Descriptors(descriptors) => descriptors,
        };
        let places = self.layout.places_from((copy.dst_binding, copy.dst_array_element));
        for (descriptor, place) in descriptors.into_iter().zip(places) {
            match descriptor {
                Some(descriptor) => self.descriptors.insert(place, descriptor),
                None => self.descriptors.remove(&place),
            };
        }
    }
}

/// More descriptors than any set has.
const MOST_COPIED: u32 = 1 << 21;

pub(super) enum Copied {
    Descriptors(Vec<Option<Descriptor>>),
    Inline(Vec<u8>),
}

impl Descriptor {
    /// The handles that it uses, with their types. The others that it has may be rubbish.
    pub fn handles(&self, has_immutable_sampler: bool) -> Vec<(framelight_api::VulkanHandle, u64)> {
        use framelight_api::VulkanHandle::*;
        let mut handles = Vec::new();
        match self.resource {
            Resource::Image(info) => {
                if matches!(self.kind, Type::SAMPLER | Type::COMBINED_IMAGE_SAMPLER) && !has_immutable_sampler
                {
                    handles.push((VkSampler, info.sampler.as_raw()));
                }
                if self.kind != Type::SAMPLER {
                    handles.push((VkImageView, info.image_view.as_raw()));
                }
            }
            Resource::Buffer(info) => handles.push((VkBuffer, info.buffer.as_raw())),
            Resource::TexelBuffer(view) => handles.push((VkBufferView, view.as_raw())),
            Resource::AccelerationStructure(own) => handles.push((VkAccelerationStructureKHR, own.as_raw())),
        }
        handles
    }
}
