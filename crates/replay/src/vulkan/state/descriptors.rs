//! Lists the descriptors that the shaders use, and what they lead to.

use super::super::tracking::Tracking;
use super::arguments::{Arguments, Members, hex, settings};
use super::bound::{Bound, BoundSet, BufferRange};
use super::pipeline::handle_text;
use super::shaders::UsedBindings;
use crate::state::Descriptor;
use ash::vk::{self, Handle};
use framelight_api::{Group, VulkanHandle};
use framelight_capture::Node;
use framelight_history::vulkan::{self as history, Resource};
use framelight_snapshot::vulkan::View;
use indexmap::IndexMap;

/// Only so many descriptors of an array are shown. A shader that indexes them may have a million.
const MOST_ELEMENTS: usize = 64;

/// The descriptors by name, and what each leads to under the same name.
#[derive(Default)]
pub struct Listing {
    pub descriptors: IndexMap<String, Descriptor>,
    pub views: Vec<(String, View)>,
    pub buffers: Vec<(String, BufferRange)>,
    /// The formats of those buffers that are read as texels.
    pub texel_formats: IndexMap<String, vk::Format>,
    pub inline_blocks: Vec<(String, Vec<u8>)>,
}

pub struct Lister<'a> {
    pub tracking: &'a Tracking,
    pub arguments: &'a Arguments<'a>,
    pub listing: Listing,
}

pub fn name_of((set, binding): (u32, u32)) -> String {
    format!("set {set}, binding {binding}")
}

pub fn described(kind: Option<vk::DescriptorType>, variable: &Option<String>) -> Descriptor {
    let name = kind.and_then(|kind| Group::VkDescriptorType.name_of(kind.as_raw() as u32));
    Descriptor { kind: name.unwrap_or("unknown").into(), variable: variable.clone(), ..Descriptor::default() }
}

impl<'a> Lister<'a> {
    /// The arguments of the call that made a living object.
    pub fn creation(&self, kind: VulkanHandle, handle: u64) -> Option<Node<'a>> {
        Some(self.arguments.of(self.tracking.history.vulkan.origin((kind, handle))?.call))
    }

    pub fn add_buffer(&mut self, name: &str, range: BufferRange, shown: &mut Descriptor) {
        let Some(buffer) = self.tracking.resources.buffers.get(&range.buffer) else { return };
        shown.buffer = Some(handle_text(&self.tracking.history.vulkan, VulkanHandle::VkBuffer, range.buffer));
        shown.offset = Some(range.offset);
        shown.range = Some(range.bytes.min(buffer.bytes.saturating_sub(range.offset)));
        self.listing.buffers.push((name.into(), range));
    }

    /// Follows [`Self::add_buffer`], with the structure that has the format of its texels.
    pub fn add_texel_format(&mut self, name: &str, info: &Node) {
        self.listing.texel_formats.insert(name.into(), vk::Format::from_raw(info.number("format") as i32));
    }

    pub fn add_view(&mut self, name: &str, view: View, shown: &mut Descriptor) {
        shown.image = Some(handle_text(&self.tracking.history.vulkan, VulkanHandle::VkImage, view.image));
        self.listing.views.push((name.into(), view));
    }

    /// Takes a sampler or an image view.
    pub fn add_handle(&mut self, name: &str, (kind, handle): history::Key, shown: &mut Descriptor) {
        if kind == VulkanHandle::VkSampler {
            shown.sampler =
                self.creation(kind, handle).map(|creation| settings(creation.part("pCreateInfo")).into());
        } else if let Some(&view) = self.tracking.resources.views.get(&handle) {
            self.add_view(name, view, shown);
        }
    }

    fn add_resource(
        &mut self,
        name: &str,
        descriptor: &history::Descriptor,
        dynamic_offset: u64,
        shown: &mut Descriptor,
    ) {
        match descriptor.resource {
            Resource::Buffer(info) => {
                let range = BufferRange {
                    buffer: info.buffer.as_raw(),
                    offset: info.offset.saturating_add(dynamic_offset),
                    bytes: info.range,
                };
                self.add_buffer(name, range, shown);
            }
            Resource::TexelBuffer(view) => {
                if let Some(creation) = self.creation(VulkanHandle::VkBufferView, view.as_raw()) {
                    let info = creation.part("pCreateInfo");
                    self.add_buffer(
                        name,
                        BufferRange {
                            buffer: info.number("buffer"),
                            offset: info.number("offset"),
                            bytes: info.number("range"),
                        },
                        shown,
                    );
                    self.add_texel_format(name, info);
                }
            }
            Resource::Image(_) => {
                for key in descriptor.handles(false) {
                    self.add_handle(name, key, shown);
                }
            }
            Resource::AccelerationStructure(_) => {
                shown.unavailable = Some("an acceleration structure is opaque".into())
            }
        }
    }

    fn add_binding(&mut self, place: (u32, u32), variable: &Option<String>, bound: &BoundSet) {
        let name = name_of(place);
        let binding = place.1;
        let layout = bound.set.layout.0.get(&binding);
        if let Some(block) = bound.set.inline_blocks.get(&binding) {
            let shown = Descriptor {
                data: Some(hex(block)),
                ..described(Some(vk::DescriptorType::INLINE_UNIFORM_BLOCK), variable)
            };
            self.listing.inline_blocks.push((name.clone(), block.to_vec()));
            self.listing.descriptors.insert(name, shown);
            return;
        }
        let history = &self.tracking.history.vulkan;
        let all = bound.set.descriptors.range((binding, 0)..=(binding, u32::MAX));
        let valid: Vec<_> = all
            .filter(|(_, descriptor)| bound.is_pushed || history.is_valid(&bound.set, binding, descriptor))
            .collect();
        let is_array = layout.is_some_and(|layout| layout.count > 1) || valid.len() > 1;
        for &(place, descriptor) in valid.iter().take(MOST_ELEMENTS) {
            let name = if is_array { format!("{name}[{}]", place.1) } else { name.clone() };
            let mut shown = described(Some(descriptor.kind), variable);
            self.add_resource(
                &name,
                descriptor,
                bound.dynamic_offsets.get(place).copied().unwrap_or(0),
                &mut shown,
            );
            self.listing.descriptors.insert(name, shown);
        }
        let unavailable = match valid.len() {
            0 if layout.is_some_and(|layout| layout.has_immutable_samplers) => {
                "its sampler is part of the layout".into()
            }
            0 => "nothing valid has been written to it".into(),
            1..=MOST_ELEMENTS => return,
            count => format!("{} more elements are not shown", count - MOST_ELEMENTS),
        };
        let shown = Descriptor {
            unavailable: Some(unavailable),
            ..described(layout.map(|layout| layout.kind), variable)
        };
        self.listing.descriptors.insert(name, shown);
    }

    /// For descriptors that are in sets. If it is not known which are `used`, all are listed.
    pub fn add_sets(&mut self, bound: &Bound, used: Option<UsedBindings>) {
        let Some(sets) = bound.program().map(|program| &program.sets) else { return };
        let written = sets.iter().flat_map(|(&number, own)| {
            own.set.descriptors.keys().map(move |&(binding, _)| (number, binding))
        });
        for (place, variable) in
            used.unwrap_or_else(|| written.map(|place| (place, Default::default())).collect())
        {
            match sets.get(&place.0) {
                _ if self.listing.descriptors.contains_key(&name_of(place)) => {}
                Some(set) => self.add_binding(place, &variable.name, set),
                None => {
                    let shown = Descriptor {
                        unavailable: Some("its set is not bound".into()),
                        ..described(None, &variable.name)
                    };
                    self.listing.descriptors.insert(name_of(place), shown);
                }
            }
        }
    }
}
