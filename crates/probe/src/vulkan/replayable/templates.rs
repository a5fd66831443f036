//! Turns each update of descriptors by a template into an added call with ordinary writes.
//!
//! A template's data has handles wherever the template says, with rubbish between them. As writes, they are read like
//! any others by the history, a replay and `state`.

use super::super::arguments;
use crate::core::sys::Lock;
use crate::core::thread::Thread;
use alloc::collections::BTreeMap;
use alloc::sync::Arc;
use alloc::vec::Vec;
use ash::vk::{self, DescriptorType as Type, Handle};
use framelight_snapshot::vulkan::Command;
use framelight_structures::native::{at, list};

struct Template {
    entries: Vec<vk::DescriptorUpdateTemplateEntry>,
    bind_point: vk::PipelineBindPoint,
}

static TEMPLATES: Lock<BTreeMap<u64, Arc<Template>>> = Lock::new(BTreeMap::new());

/// # Safety
/// The template has just been made from `info`.
pub unsafe fn create(info: &vk::DescriptorUpdateTemplateCreateInfo, handle: u64) {
    // SAFETY: the caller's promise.
    let entries =
        unsafe { list(info.p_descriptor_update_entries, info.descriptor_update_entry_count) }.to_vec();
    TEMPLATES.with(|known| {
        known.insert(handle, Arc::new(Template { entries, bind_point: info.pipeline_bind_point }))
    });
}

pub fn destroy(handle: u64) {
    TEMPLATES.with(|known| known.remove(&handle));
}

/// How many words each of its descriptors has, in a template's data and in a write alike.
fn descriptor_words(kind: Type) -> usize {
    match kind {
        Type::INLINE_UNIFORM_BLOCK => 0,
        Type::UNIFORM_TEXEL_BUFFER | Type::STORAGE_TEXEL_BUFFER | Type::ACCELERATION_STRUCTURE_KHR => 1,
        _ => 3,
    }
}

impl Template {
    /// Gives `action` the writes to `set`.
    ///
    /// # Safety
    /// `data` is valid for the template.
    unsafe fn with_writes(&self, set: u64, data: usize, action: impl FnOnce(&[vk::WriteDescriptorSet])) {
        let all_words = self
            .entries
            .iter()
            .map(|entry| entry.descriptor_count as usize * descriptor_words(entry.descriptor_type));
        // With all their room from the start, these never move.
        let mut words = Vec::<u64>::with_capacity(all_words.sum());
        let mut blocks = Vec::with_capacity(self.entries.len());
        let mut structures = Vec::with_capacity(self.entries.len());
        let mut writes = Vec::with_capacity(self.entries.len());
        for entry in &self.entries {
            let first = words.as_ptr().wrapping_add(words.len());
            let count = entry.descriptor_count;
            for index in 0..count as usize {
                let descriptor = (data + entry.offset + index * entry.stride) as *const u64;
                // SAFETY: the caller's promise.
                words.extend(
                    (0..descriptor_words(entry.descriptor_type))
                        .map(|word| unsafe { descriptor.add(word).read_unaligned() }),
                );
            }
            // The encoder follows only the pointer that the type uses.
            let mut write = vk::WriteDescriptorSet {
                dst_set: Handle::from_raw(set),
                dst_binding: entry.dst_binding,
                dst_array_element: entry.dst_array_element,
                descriptor_count: count,
                descriptor_type: entry.descriptor_type,
                p_image_info: first.cast(),
                p_buffer_info: first.cast(),
                p_texel_buffer_view: first.cast(),
                ..Default::default()
            };
            if entry.descriptor_type == Type::INLINE_UNIFORM_BLOCK {
                write.p_next = blocks.spare_capacity_mut().as_ptr().cast();
                let p_data = (data + entry.offset) as *const _;
                blocks.push(vk::WriteDescriptorSetInlineUniformBlock {
                    data_size: count,
                    p_data,
                    ..Default::default()
                });
            } else if entry.descriptor_type == Type::ACCELERATION_STRUCTURE_KHR {
                write.p_next = structures.spare_capacity_mut().as_ptr().cast();
                structures.push(vk::WriteDescriptorSetAccelerationStructureKHR {
                    acceleration_structure_count: count,
                    p_acceleration_structures: first.cast(),
                    ..Default::default()
                });
            }
            writes.push(write);
        }
        action(&writes);
    }
}

/// # Safety
/// `words` are valid arguments of `command`, which uses a template.
pub unsafe fn add_writes(thread: Thread, command: Command, words: &[u64]) {
    // SAFETY: the caller's promise.
    let [handle, layout, set, data] = unsafe {
        match command {
            Command::UpdateDescriptorSetWithTemplate => [words[2], 0, words[1], words[3]],
            Command::CmdPushDescriptorSetWithTemplate => [words[1], words[2], words[3], words[4]],
            _ => {
                let info = at::<vk::PushDescriptorSetWithTemplateInfoKHR>(words[1]);
                [
                    info.descriptor_update_template.as_raw(),
                    info.layout.as_raw(),
                    info.set.into(),
                    info.p_data as u64,
                ]
            }
        }
    };
    let Some(template) = TEMPLATES.with(|known| known.get(&handle).cloned()) else { return };
    let is_update = command == Command::UpdateDescriptorSetWithTemplate;
    let add = |writes: &[vk::WriteDescriptorSet]| {
        let [count, first] = [writes.len() as u64, writes.as_ptr() as u64];
        // SAFETY: the writes are valid.
        unsafe {
            if is_update {
                arguments::add(thread, b"vkUpdateDescriptorSets", &[words[0], count, first, 0, 0]);
            } else {
                let bind_point = template.bind_point.as_raw() as u64;
                arguments::add(
                    thread,
                    b"vkCmdPushDescriptorSet",
                    &[words[0], bind_point, layout, set, count, first],
                );
            }
        }
    };
    // SAFETY: the caller's promise.
    unsafe { template.with_writes(if is_update { set } else { 0 }, data as usize, add) };
}

/// # Safety
/// Only in the child of a fork.
pub unsafe fn forget_parent() {
    // SAFETY: the caller's promise. Another thread may have left the map half changed, so it is leaked.
    unsafe { TEMPLATES.take_over(|known| core::mem::forget(core::mem::take(known))) };
}
