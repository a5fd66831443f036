//! Tells what a capture uses that the device here lacks, and which extensions a replay does without.

use super::gpu::Gpu;
use super::texels::format_name;
use super::translation::{Links, portable_value};
use crate::Error;
use ash::vk::{self, DescriptorType};
use framelight_api::structures::Element;
use framelight_api::{Function, Meaning, StructureId};
use framelight_history::Call;
use framelight_snapshot::vulkan::Command;
use framelight_structures::decoder::{Decoder, Translator};
use framelight_structures::native::{at, bytes_at, list, list_at};
use std::collections::BTreeSet;
use std::ffi::CStr;

const EXTENSION: &str = "the extension ";
const FEATURE: &str = "the feature ";

/// A replay stands in for what extensions with these in their names do, or has no use for it.
#[rustfmt::skip]
const NOT_NEEDED: [&str; 28] = [
    "anti_lag", "calibrated_timestamps", "checkpoints", "debug_marker", "device_fault", "display", "driver_properties",
    "drm", "external", "frame_boundary", "full_screen", "global_priority", "hdr_metadata", "low_latency", "map_memory",
    "memory_budget", "memory_priority", "pageable", "pci_bus", "pipeline_binary", "pipeline_creation_feedback",
    "pipeline_executable", "present", "queue_family_foreign", "shader_module_identifier", "swapchain", "tooling_info",
    "validation_cache",
];

/// The extensions of a device that a replay needs.
///
/// # Safety
/// The info has been decoded.
pub unsafe fn needed_extensions<'a>(info: &vk::DeviceCreateInfo<'a>) -> Vec<&'a CStr> {
    // SAFETY: the caller's promise.
    let names = unsafe { list(info.pp_enabled_extension_names, info.enabled_extension_count) };
    // SAFETY: the same.
    let names = names.iter().filter(|name| !name.is_null()).map(|&name| unsafe { CStr::from_ptr(name) });
    let is_needed = |name: &&CStr| {
        let words = format!("{}_", name.to_string_lossy());
        // The underscore keeps `representative` apart from `present`.
        !NOT_NEEDED.iter().any(|part| words.contains(&format!("_{part}")))
    };
    names.filter(is_needed).collect()
}

/// The booleans of a structure that are set in `wanted` and not in `offered`.
fn add_missing_features(id: StructureId, wanted: &[u8], offered: &[u8], lacks: &mut BTreeSet<String>) {
    for member in id.structure().members.iter().filter(|member| member.path.steps.is_empty()) {
        let [wanted, offered] = [wanted, offered].map(|bytes| &bytes[member.offset.into()..]);
        match member.path.element {
            Element::Structure(inner) => add_missing_features(inner, wanted, offered, lacks),
            Element::Value(value)
                if value.meaning == Meaning::Boolean && wanted[..4] != [0; 4] && offered[..4] == [0; 4] =>
            {
                lacks.insert(format!("{FEATURE}{}", member.name));
            }
            _ => {}
        }
    }
}

/// Checks calls against one device, with no need to run them.
pub struct Checker {
    /// The name and the version of the device that recorded.
    recorded_name: String,
    recorded_version: u32,
    /// What the latest instance asked for.
    asked_version: u32,
    decoder: Decoder,
    links: Links,
    lacks: BTreeSet<String>,
}

/// Decodes a call as a replay would, apart from its handles.
struct Portable<'a> {
    gpu: &'a Gpu,
    links: &'a Links,
    lacks: &'a mut BTreeSet<String>,
}

impl Translator for Portable<'_> {
    fn value(&mut self, meaning: Meaning, word: u64) -> u64 {
        portable_value(meaning, word)
    }

    fn keeps_link(&mut self, id: Option<StructureId>) -> bool {
        id.is_some_and(|id| self.links.keeps(id))
    }

    fn structure(&mut self, id: StructureId, bytes: &mut [u8]) {
        let limits = &self.gpu.properties.limits;
        let address = bytes.as_ptr() as u64;
        // SAFETY: the bytes are those of a decoded structure of that type.
        unsafe {
            match id {
                StructureId::VkPipelineVertexInputStateCreateInfo => {
                    let info = at::<vk::PipelineVertexInputStateCreateInfo>(address);
                    for attribute in
                        list(info.p_vertex_attribute_descriptions, info.vertex_attribute_description_count)
                    {
                        if !self
                            .gpu
                            .format_properties(attribute.format)
                            .buffer_features
                            .contains(vk::FormatFeatureFlags::VERTEX_BUFFER)
                        {
                            self.lacks.insert(format!("vertices of {}", format_name(attribute.format)));
                        }
                    }
                }
                StructureId::VkPipelineLayoutCreateInfo => {
                    let info = at::<vk::PipelineLayoutCreateInfo>(address);
                    let ranges = list(info.p_push_constant_ranges, info.push_constant_range_count).iter();
                    let bytes =
                        ranges.map(|range| range.offset.saturating_add(range.size)).max().unwrap_or(0);
                    self.limit("maxPushConstantsSize", bytes, limits.max_push_constants_size);
                    self.limit(
                        "maxBoundDescriptorSets",
                        info.set_layout_count,
                        limits.max_bound_descriptor_sets,
                    );
                }
                StructureId::VkWriteDescriptorSet => {
                    let write = at::<vk::WriteDescriptorSet>(address);
                    let (name, alignment) = match write.descriptor_type {
                        DescriptorType::UNIFORM_BUFFER | DescriptorType::UNIFORM_BUFFER_DYNAMIC => {
                            ("minUniformBufferOffsetAlignment", limits.min_uniform_buffer_offset_alignment)
                        }
                        _ => ("minStorageBufferOffsetAlignment", limits.min_storage_buffer_offset_alignment),
                    };
                    self.aligned(
                        name,
                        list(write.p_buffer_info, write.descriptor_count).iter().map(|info| info.offset),
                        alignment,
                    );
                }
                _ => {}
            }
        }
    }
}

impl Portable<'_> {
    fn limit(&mut self, name: &str, used: u32, most: u32) {
        if used > most {
            self.lacks.insert(format!("a {name} above its {most}"));
        }
    }

    fn aligned(&mut self, name: &str, mut offsets: impl Iterator<Item = u64>, alignment: u64) {
        if offsets.any(|offset| offset % alignment.max(1) != 0) {
            self.lacks.insert(format!("a {name} below its {alignment}"));
        }
    }

    /// # Safety
    /// The info has been decoded.
    unsafe fn device(&mut self, info: &vk::DeviceCreateInfo) {
        let gpu = self.gpu;
        // SAFETY: the caller's promise. A structure of features is only booleans after its header, so it may be asked
        // for with any bytes there.
        unsafe {
            for name in needed_extensions(info).into_iter().filter(|name| !gpu.has_extension(name)) {
                self.lacks.insert(format!("{EXTENSION}{}", name.to_string_lossy()));
            }
            let basic = gpu.instance.get_physical_device_features(gpu.physical);
            let bytes = |features: *const vk::PhysicalDeviceFeatures| {
                bytes_at(features as u64, size_of_val(&basic) as u64)
            };
            let mut wanted_basic = info.p_enabled_features;
            let mut link = info.p_next.cast::<vk::BaseInStructure>();
            while let Some(header) = link.as_ref() {
                match StructureId::of_type(header.s_type.as_raw() as u32) {
                    Some(StructureId::VkPhysicalDeviceFeatures2) => {
                        wanted_basic = &(*link.cast::<vk::PhysicalDeviceFeatures2>()).features
                    }
                    Some(id) if id.structure().name.contains("Features") => {
                        let size = u64::from(id.structure().bytes);
                        let mut offered = vec![0u64; size.div_ceil(8) as usize];
                        offered[0] = header.s_type.as_raw() as u64;
                        let mut asked = vk::PhysicalDeviceFeatures2 {
                            p_next: offered.as_mut_ptr().cast(),
                            ..Default::default()
                        };
                        gpu.instance.get_physical_device_features2(gpu.physical, &mut asked);
                        add_missing_features(
                            id,
                            bytes_at(link as u64, size),
                            bytes_at(offered.as_ptr() as u64, size),
                            self.lacks,
                        );
                    }
                    _ => {}
                }
                link = header.p_next;
            }
            if !wanted_basic.is_null() {
                add_missing_features(
                    StructureId::VkPhysicalDeviceFeatures,
                    bytes(wanted_basic),
                    bytes(&basic),
                    self.lacks,
                );
            }
        }
    }

    fn image(&mut self, info: &vk::ImageCreateInfo) {
        let is_linear = info.tiling == vk::ImageTiling::LINEAR;
        let tiling = if is_linear { info.tiling } else { vk::ImageTiling::OPTIMAL };
        let Gpu { instance, physical, .. } = self.gpu;
        // With this flag the usage may be only that of views in other formats.
        let is_extended = info.flags.contains(vk::ImageCreateFlags::EXTENDED_USAGE);
        let usage = if is_extended { vk::ImageUsageFlags::TRANSFER_SRC } else { info.usage };
        // SAFETY: it only asks.
        let most = unsafe {
            instance.get_physical_device_image_format_properties(
                *physical,
                info.format,
                info.image_type,
                tiling,
                usage,
                info.flags,
            )
        };
        let images =
            format!("{}images of {}", if is_linear { "linear " } else { "" }, format_name(info.format));
        let vk::Extent3D { width, height, depth } = info.extent;
        let lack = match most {
            Err(_) => format!("{images} with the usage {:#x}", usage.as_raw()),
            Ok(most) if !most.sample_counts.contains(info.samples) => {
                format!("{images} with {} samples", info.samples.as_raw())
            }
            Ok(most)
                if width > most.max_extent.width
                    || height > most.max_extent.height
                    || depth > most.max_extent.depth =>
            {
                format!("{images} as large as {width}×{height}×{depth}")
            }
            Ok(most)
                if info.array_layers > most.max_array_layers || info.mip_levels > most.max_mip_levels =>
            {
                format!("{images} with {} layers and {} levels", info.array_layers, info.mip_levels)
            }
            Ok(_) => return,
        };
        self.lacks.insert(lack);
    }
}

impl Checker {
    /// `recorded_version` is as in `1.3`.
    pub fn new(recorded_name: &str, recorded_version: &str) -> Self {
        let minor = recorded_version.split('.').nth(1).and_then(|minor| minor.parse().ok());
        Self {
            recorded_name: recorded_name.into(),
            recorded_version: minor.unwrap_or(0),
            asked_version: 0,
            decoder: Decoder::default(),
            links: Links::default(),
            lacks: BTreeSet::new(),
        }
    }

    /// Whether its calls may ask for more than a device has.
    pub fn concerns(function: &Function, command: Command) -> bool {
        use Command::*;
        matches!(
            command,
            CreateInstance
                | CreateDevice
                | CreateImage
                | CreateSwapchain
                | GetDescriptor
                | WriteResourceDescriptors
        ) || matches!(command, UpdateDescriptorSets | CmdPushDescriptorSet | CmdBindDescriptorSets)
            || ["vkCreateGraphicsPipelines", "vkCreatePipelineLayout"].contains(&function.name)
    }

    /// The call must have succeeded.
    pub fn check(&mut self, gpu: &Gpu, function: &Function, call: Call) {
        let portable = &mut Portable { gpu, links: &self.links, lacks: &mut self.lacks };
        if self.decoder.decode(function, call.inputs, call.outputs, portable).is_err() {
            return;
        }
        let words = &self.decoder.words;
        // SAFETY: the call has been decoded.
        unsafe {
            match Command::of(call.function.into()) {
                Command::CreateInstance => {
                    let program = at::<vk::InstanceCreateInfo>(words[0]).p_application_info.as_ref();
                    self.asked_version =
                        program.map_or(0, |program| vk::api_version_minor(program.api_version));
                }
                Command::CreateDevice => {
                    let used = self.asked_version.min(self.recorded_version);
                    if used > vk::api_version_minor(gpu.properties.api_version) {
                        portable.lacks.insert(format!("Vulkan 1.{used}"));
                    }
                    portable.device(at(words[1]));
                }
                // A driver may make more than it offers, and this one has made these for the program.
                Command::CreateImage | Command::CreateSwapchain if gpu.name == self.recorded_name => {}
                Command::CreateImage => portable.image(at(words[1])),
                Command::CreateSwapchain => portable.image(&super::device::image_of_swapchain(at(words[1]))),
                Command::CmdBindDescriptorSets => {
                    let limits = &gpu.properties.limits;
                    let alignment = limits
                        .min_uniform_buffer_offset_alignment
                        .min(limits.min_storage_buffer_offset_alignment);
                    let offsets = list_at::<u32>(words[7], words[6]).iter().map(|&offset| offset.into());
                    portable.aligned("minUniformBufferOffsetAlignment", offsets, alignment);
                }
                Command::GetDescriptor | Command::WriteResourceDescriptors
                    if gpu.name != self.recorded_name =>
                {
                    let lack = format!(
                        "descriptors laid out as on {}, since the program writes them into memory",
                        self.recorded_name
                    );
                    portable.lacks.insert(lack);
                }
                _ => {}
            }
        }
    }

    /// Fails if any call so far needs what the device lacks.
    pub fn verdict(&mut self, gpu: &Gpu) -> Result<(), Error> {
        if self.lacks.is_empty() {
            return Ok(());
        }
        let mut others: Vec<_> = std::mem::take(&mut self.lacks).into_iter().collect();
        let mut lacks = Vec::new();
        for (one, several) in [(EXTENSION, "the extensions "), (FEATURE, "the features ")] {
            let names: Vec<_> = others
                .extract_if(.., |lack| lack.starts_with(one))
                .map(|lack| lack[one.len()..].to_owned())
                .collect();
            if !names.is_empty() {
                lacks.push(format!("{}{}", if names.len() == 1 { one } else { several }, names.join(", ")));
            }
        }
        lacks.extend(others);
        Err(Error::Unsuitable { device: gpu.name.clone(), lacks })
    }
}
