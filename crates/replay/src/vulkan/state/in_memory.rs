//! Finds the descriptors that lie in descriptor buffers and heaps.
//!
//! They are in the driver's own form. But the program had the driver make each, so the bytes at a binding are looked
//! up among the driver's answers.

use super::super::gpu::Gpu;
use super::arguments::{Members, settings};
use super::bound::{Bound, BufferRange};
use super::descriptors::{Lister, described, name_of};
use super::pipeline::Stage;
use super::shaders::{self, Variable};
use crate::state::Descriptor;
use ash::vk;
use framelight_api::VulkanHandle;
use framelight_capture::Node;
use framelight_history::Calls;
use framelight_snapshot::vulkan::{Command, View};
use rustc_hash::FxHashMap;

/// No driver's descriptors are larger.
const MOST_DESCRIPTOR_BYTES: u64 = 256;
/// A uniform block that is given only by its address has no size, and is shown this far.
const ADDRESSED_BLOCK_BYTES: u64 = 4096;
/// `VK_SPIRV_RESOURCE_TYPE_SAMPLER_BIT_EXT`.
const SAMPLER_RESOURCES: u64 = 1;

/// How a stage's bindings lead into a heap.
pub struct HeapMapping {
    set: u32,
    bindings: std::ops::Range<u64>,
    resources: u64,
    source: Source,
}

enum Source {
    /// It is at `offset`, plus `stride` for each binding, plus a pushed number times its own stride.
    Heap {
        offset: u64,
        stride: u64,
        index: Option<(u64, u64)>,
    },
    /// The block's own bytes are in the heap, at `offset` plus the number that is pushed at `pushed`.
    HeapData {
        offset: u64,
        pushed: u64,
    },
    PushedAddress(u64),
    PushedData,
    Other,
}

impl HeapMapping {
    pub fn of(mapping: &Node) -> Self {
        let first = mapping.number("firstBinding");
        let source = match chosen(mapping.part("sourceData")) {
            Some((kind @ ("constantOffset" | "pushIndex"), own)) => Source::Heap {
                offset: own.number("heapOffset"),
                stride: own.number("heapArrayStride"),
                index: (kind == "pushIndex")
                    .then(|| (own.number("pushOffset"), own.number("heapIndexStride"))),
            },
            Some(("heapData", own)) => {
                Source::HeapData { offset: own.number("heapOffset"), pushed: own.number("pushOffset") }
            }
            Some(("pushAddressOffset", own)) => Source::PushedAddress(own.word().unwrap_or(0)),
            Some(("pushDataOffset", _)) => Source::PushedData,
            _ => Source::Other,
        };
        let bindings = first..first + mapping.number("bindingCount");
        Self {
            set: mapping.number("descriptorSet") as u32,
            bindings,
            resources: mapping.number("resourceMask"),
            source,
        }
    }
}

/// The member of a union that is in use.
fn chosen<'n, 'a>(union: &'n Node<'a>) -> Option<(&'a str, &'n Node<'a>)> {
    let Node::Structure { members, .. } = union else { return None };
    members.first().map(|(name, member)| (*name, member))
}

/// A descriptor that the driver made.
struct Made<'a> {
    bytes: Vec<u8>,
    kind: vk::DescriptorType,
    /// What it was made from.
    info: Node<'a>,
}

/// What the driver has told the program about its living objects, oldest first.
#[derive(Default)]
pub struct Answers<'a> {
    descriptors: Vec<Made<'a>>,
    /// Each buffer, with its address.
    addresses: Vec<(u64, u64)>,
    /// By set layout and binding.
    binding_offsets: FxHashMap<(u64, u64), u64>,
}

/// Where a binding's descriptor is, or else its data.
#[derive(Clone, Copy, PartialEq)]
enum Location {
    Descriptor(u64),
    Data(u64),
}

impl<'a> Answers<'a> {
    fn add_made(&mut self, data: &Node, most_bytes: usize, kind: u64, info: &Node<'a>) {
        if let Node::Data { kept, .. } = data {
            let bytes = kept[..kept.len().min(most_bytes)].to_vec();
            self.descriptors.push(Made {
                bytes,
                kind: vk::DescriptorType::from_raw(kind as i32),
                info: info.clone(),
            });
        }
    }

    pub fn among(calls: &'a Calls, lister: &Lister<'a>, gpu: &Gpu) -> Self {
        let mut answers = Self::default();
        for call in calls.iter() {
            let command = Command::of(call.function.into());
            let own = || lister.arguments.of(call);
            match (command, framelight_api::function(call.function.into())) {
                (Command::GetBufferDeviceAddress, Some(function)) => {
                    answers.addresses.push((own().part("pInfo").number("buffer"), call.result(function)))
                }
                (Command::GetDescriptorSetLayoutBindingOffset, _) => {
                    let own = own();
                    let offset = own.numbers("pOffset").first().copied().unwrap_or(own.number("pOffset"));
                    answers.binding_offsets.insert((own.number("layout"), own.number("binding")), offset);
                }
                (Command::GetDescriptor, _) => {
                    let own = own();
                    let info = own.part("pDescriptorInfo");
                    answers.add_made(own.part("pDescriptor"), usize::MAX, info.number("type"), info);
                }
                (Command::WriteResourceDescriptors | Command::WriteSamplerDescriptors, _) => {
                    let own = own();
                    let infos = own.part("pResources").items().iter().chain(own.part("pSamplers").items());
                    for (info, range) in infos.zip(own.part("pDescriptors").items()) {
                        // A sampler's info has no type, and the value of that type is 0.
                        let kind = info.number("type");
                        answers.add_made(
                            range.part("address"),
                            gpu.heap_descriptor_bytes(kind as u32),
                            kind,
                            info,
                        );
                    }
                }
                _ => {}
            }
        }
        answers
    }
}

pub struct Finder<'a, 'f> {
    pub lister: &'f mut Lister<'a>,
    pub answers: &'f Answers<'a>,
    pub bound: &'f Bound,
    pub read: &'f mut dyn FnMut(BufferRange) -> Option<Vec<u8>>,
}

impl Finder<'_, '_> {
    fn range_at(&self, address: u64, bytes: u64) -> Option<BufferRange> {
        self.answers.addresses.iter().rev().find_map(|&(buffer, start)| {
            let offset = address.checked_sub(start)?;
            let rest = self.lister.tracking.resources.buffers.get(&buffer)?.bytes.checked_sub(offset)?;
            (rest > 0).then_some(BufferRange { buffer, offset, bytes: bytes.min(rest) })
        })
    }

    fn pushed<const BYTES: usize>(&self, offset: u64) -> Result<[u8; BYTES], &'static str> {
        let bytes = self.bound.pushed.get(offset as usize..).and_then(<[u8]>::first_chunk);
        bytes.copied().ok_or("its place depends on data that has not been pushed")
    }

    fn in_heap(
        &self,
        mapping: &HeapMapping,
        binding: u32,
        variable: &Variable,
    ) -> Result<Location, &'static str> {
        let heap = if variable.is_sampler { self.bound.sampler_heap } else { self.bound.resource_heap };
        let pushed_number = |offset| self.pushed(offset).map(|bytes| u64::from(u32::from_le_bytes(bytes)));
        match mapping.source {
            Source::Heap { offset, stride, index } => {
                let indexed = index
                    .map_or(Ok(0), |(place, stride)| pushed_number(place).map(|index| index * stride))?;
                let within = offset + (u64::from(binding) - mapping.bindings.start) * stride;
                Ok(Location::Descriptor(heap.wrapping_add(within).wrapping_add(indexed)))
            }
            Source::HeapData { offset, pushed } => {
                Ok(Location::Data(heap.wrapping_add(offset + pushed_number(pushed)?)))
            }
            Source::PushedAddress(offset) => Ok(Location::Data(u64::from_le_bytes(self.pushed(offset)?))),
            Source::PushedData => Err("its data is among the push constants"),
            Source::Other => Err("its place in the heap is itself read from memory"),
        }
    }

    /// `None` if the binding is not one that lies in memory.
    fn locate(
        &self,
        stage: &Stage,
        (set, binding): (u32, u32),
        variable: &Variable,
    ) -> Option<Result<Location, &'static str>> {
        let suits = |mapping: &&HeapMapping| {
            let resources = if variable.is_sampler { SAMPLER_RESOURCES } else { !SAMPLER_RESOURCES };
            mapping.set == set
                && mapping.bindings.contains(&binding.into())
                && mapping.resources & resources != 0
        };
        let location = if let Some(mapping) = stage.mappings.iter().find(suits) {
            self.in_heap(mapping, binding, variable)
        } else {
            let &(pipeline_layout, address) = self.bound.program()?.sets_in_memory.get(&set)?;
            let creation = self.lister.creation(VulkanHandle::VkPipelineLayout, pipeline_layout);
            let layout = creation.and_then(|creation| {
                creation.part("pCreateInfo").numbers("pSetLayouts").get(set as usize).copied()
            });
            let offset =
                layout.and_then(|layout| self.answers.binding_offsets.get(&(layout, binding.into())));
            offset
                .map(|offset| Location::Descriptor(address.wrapping_add(*offset)))
                .ok_or("its place in the descriptor buffer is not known")
        };
        Some(if variable.is_array {
            Err("it is an array in memory, of which the shader picks the element")
        } else {
            location
        })
    }

    fn add_info(&mut self, name: &str, info: &Node, shown: &mut Descriptor) {
        let Some((member, data)) = chosen(info.part("data")) else {
            shown.sampler = Some(settings(info).into());
            return;
        };
        let span = data.member("addressRange").unwrap_or(data);
        let view = data.part("pView");
        if let Some(range) =
            self.range_at(span.number("address"), span.number("size").max(span.number("range")))
        {
            self.lister.add_buffer(name, range, shown);
            if shown.kind.ends_with("TEXEL_BUFFER") {
                self.lister.add_texel_format(name, data);
            }
        } else if view.number("image") != 0 {
            let part = view.part("subresourceRange");
            let [level, levels, layer, layers] =
                ["baseMipLevel", "levelCount", "baseArrayLayer", "layerCount"]
                    .map(|name| part.number(name) as u32);
            let aspect_mask = vk::ImageAspectFlags::from_raw(part.number("aspectMask") as u32);
            let range = vk::ImageSubresourceRange {
                aspect_mask,
                base_mip_level: level,
                level_count: levels,
                base_array_layer: layer,
                layer_count: layers,
            };
            let format = vk::Format::from_raw(view.number("format") as i32);
            self.lister.add_view(name, View { image: view.number("image"), format, range }, shown);
        } else {
            let sampler = data.word().filter(|_| member == "pSampler").unwrap_or(data.number("sampler"));
            self.lister.add_handle(name, (VulkanHandle::VkSampler, sampler), shown);
            self.lister.add_handle(name, (VulkanHandle::VkImageView, data.number("imageView")), shown);
        }
    }

    fn describe(
        &mut self,
        name: &str,
        location: Location,
        variable: &Variable,
    ) -> Result<Descriptor, &'static str> {
        const NO_BUFFER: &str = "no living buffer has its address";
        match location {
            Location::Data(address) => {
                let mut shown = described(Some(vk::DescriptorType::UNIFORM_BUFFER), &variable.name);
                let range = self.range_at(address, ADDRESSED_BLOCK_BYTES).ok_or(NO_BUFFER)?;
                self.lister.add_buffer(name, range, &mut shown);
                Ok(shown)
            }
            Location::Descriptor(address) => {
                let bytes = self
                    .range_at(address, MOST_DESCRIPTOR_BYTES)
                    .and_then(&mut *self.read)
                    .ok_or(NO_BUFFER)?;
                let suits = |made: &&Made| {
                    (made.kind == vk::DescriptorType::SAMPLER) == variable.is_sampler
                        && !made.bytes.is_empty()
                        && bytes.starts_with(&made.bytes)
                };
                let made = self
                    .answers
                    .descriptors
                    .iter()
                    .rfind(suits)
                    .ok_or("its bytes are no descriptor of a living object")?;
                let mut shown = described(Some(made.kind), &variable.name);
                self.add_info(name, &made.info, &mut shown);
                Ok(shown)
            }
        }
    }

    /// Each stage has its own way into a heap, so one binding may be two things.
    pub fn add_all(&mut self, stages: &[Stage]) {
        let mut seen = FxHashMap::default();
        for stage in stages {
            for (place, variable) in shaders::used_bindings(std::slice::from_ref(stage)).unwrap_or_default() {
                let Some(location) = self.locate(stage, place, &variable) else { continue };
                let name = match seen.insert(place, location) {
                    None => name_of(place),
                    Some(earlier) if earlier == location => continue,
                    Some(_) => format!("{} of {}", name_of(place), stage.name),
                };
                let shown = location.and_then(|location| self.describe(&name, location, &variable));
                let unavailable = |reason: &str| Descriptor {
                    unavailable: Some(reason.into()),
                    ..described(None, &variable.name)
                };
                self.lister.listing.descriptors.insert(name, shown.unwrap_or_else(unavailable));
            }
        }
    }
}
