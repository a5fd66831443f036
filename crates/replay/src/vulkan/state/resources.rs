//! Puts a state together, with the contents of the images and the buffers that are bound.

use super::super::Player;
use super::super::device::Device;
use super::super::inspect::Surface;
use super::super::texels::{format_name, texel_format};
use super::super::translation::{Translation, portable_layout};
use super::Place;
use super::arguments::{Arguments, hex};
use super::blocks::{Blocks, PUSH_CONSTANTS};
use super::bound::{Bound, BufferRange};
use super::descriptors::{Lister, Listing};
use super::in_memory::{Answers, Finder};
use super::pipeline::{Describer, Pipeline, handle_text};
use super::shaders;
use crate::edits::shader_id;
use crate::image::Image;
use crate::inspection::float;
use crate::state::{Bindings, Files, Picture, PushConstants};
use crate::{Error, State};
use ash::vk::{self, Handle, ImageAspectFlags as Aspect};
use framelight_api::{Api, VulkanHandle};
use framelight_snapshot::vulkan::{Shape, Subject, Subresource, View};

/// A longer part of a buffer is described, and not read.
const MOST_BUFFER_BYTES: u64 = 256 << 20;

/// What to read of a multisampled image.
#[derive(Clone, Copy)]
enum Samples {
    Resolved,
    Each,
}

fn layers_of(view: View, shape: Shape) -> std::ops::Range<u32> {
    // A 3D image has one layer, whatever a view of its slices says.
    let first = if shape.extent.depth > 1 { 0 } else { view.range.base_array_layer };
    first..first.saturating_add(view.range.layer_count).min(shape.layers)
}

fn read_planes(player: &mut Player, view: View, aspect: Aspect, samples: Samples) -> Option<Image> {
    let known = player.tracking.as_ref()?.resources.images.get(&view.image)?;
    let layouts: Vec<_> = known.layouts.iter().copied().map(portable_layout).collect();
    let shape = known.shape;
    let level = view.range.base_mip_level;
    let layers: Vec<_> = layers_of(view, shape).map(|layer| Subresource { aspect, level, layer }).collect();
    let object = player.object(VulkanHandle::VkImage, view.image)?;
    let subject = Subject { image: Handle::from_raw(object.real), shape, layouts: &layouts };
    let device = player.devices[object.device as usize].as_mut()?;
    // SAFETY: the image is the device's, and its layouts have been followed.
    unsafe {
        match samples {
            Samples::Resolved => device.read_picture(&player.gpu, subject, &layers, view.format),
            Samples::Each => device.read_sample_planes(&player.gpu, subject, &layers, view.format),
        }
    }
}

/// With one plane for each layer, in which its samples are resolved.
pub(in super::super) fn read_layers(player: &mut Player, view: View, aspect: Aspect) -> Option<Image> {
    read_planes(player, view, aspect, Samples::Resolved)
}

/// The layers of a view's first level.
pub(in super::super) fn read_view(player: &mut Player, view: u64, aspect: Aspect) -> Option<Image> {
    let view = *player.tracking.as_ref()?.resources.views.get(&view)?;
    read_layers(player, view, aspect)
}

/// `None` if the image lacks that aspect.
fn picture(
    player: &mut Player,
    title: [&str; 2],
    view: View,
    aspect: Aspect,
    files: &Files,
) -> Option<Result<Picture, Error>> {
    let tracking = player.tracking.as_ref()?;
    let known = tracking.resources.images.get(&view.image)?;
    let shape = Some(known.shape).filter(|shape| shape.aspects().contains(&aspect))?;
    let name = Some(handle_text(&tracking.history.vulkan, VulkanHandle::VkImage, view.image).into());
    let is_undefined = known.layouts.iter().all(|&layout| layout == vk::ImageLayout::UNDEFINED);
    let extent = shape.level_extent(view.range.base_mip_level);
    let is_on_screen = known.is_of_swapchain;
    let mut image =
        read_planes(player, view, aspect, Samples::Each).or_else(|| read_layers(player, view, aspect));
    if let Some(image) = &mut image {
        image.is_on_screen = is_on_screen;
    }
    let depth = extent.depth * layers_of(view, shape).len() as u32;
    let picture = files.picture(title, [extent.width, extent.height, depth], format_name(view.format), image);
    Some(picture.map(|picture| {
        let unavailable = if is_undefined {
            Some("nothing has been written to it yet".into())
        } else {
            picture.unavailable
        };
        let is_target = title[0] == "framebuffer" && aspect == Aspect::COLOR;
        Picture { name, unavailable, target: is_target.then(|| Surface::of_view(view).name()), ..picture }
    }))
}

/// Adds an entry for each level of a view. They count from its first, as a shader counts them.
fn add_texture(
    player: &mut Player,
    state: &mut State,
    name: &str,
    view: View,
    files: &Files,
) -> Result<(), Error> {
    let known = player.tracking.as_ref().and_then(|tracking| tracking.resources.images.get(&view.image));
    let first = view.range.base_mip_level;
    let count = known.map_or(0, |known| known.shape.levels.saturating_sub(first).min(view.range.level_count));
    let aspect =
        [Aspect::DEPTH, Aspect::STENCIL].into_iter().find(|&aspect| view.range.aspect_mask.contains(aspect));
    for level in 0..count {
        let key = if level == 0 { name.into() } else { format!("{name}, level = {level}") };
        let view = View { range: view.range.base_mip_level(first + level), ..view };
        if let Some(picture) =
            picture(player, ["texture", &key], view, aspect.unwrap_or(Aspect::COLOR), files)
        {
            state.textures.insert(key, picture?);
        }
    }
    Ok(())
}

pub(super) fn of_present(player: &mut Player, image: u64, files: &Files) -> Result<State, Error> {
    let mut state = State { bindings: Some(Bindings::default()), ..State::default() };
    let format = player
        .tracking
        .as_ref()
        .and_then(|tracking| tracking.resources.images.get(&image))
        .map(|known| known.shape.format);
    let view = View {
        image,
        format: format.unwrap_or_default(),
        range: vk::ImageSubresourceRange::default().layer_count(1),
    };
    if let Some(picture) = picture(player, ["framebuffer", "presented"], view, Aspect::COLOR, files) {
        state.framebuffer.insert("presented".into(), picture?);
    }
    Ok(state)
}

fn push_constants(bytes: &[u8]) -> PushConstants {
    let words = bytes.as_chunks().0.iter();
    PushConstants {
        hex: hex(bytes),
        floats: words.clone().map(|&word| float(f32::from_le_bytes(word))).collect(),
        integers: words.map(|&word| u32::from_le_bytes(word)).collect(),
    }
}

/// `None` unless the buffer has all of that part.
fn read_range(
    devices: &mut [Option<Device>],
    translation: &Translation,
    range: BufferRange,
) -> Option<Vec<u8>> {
    let object = translation
        .handles
        .get(&(VulkanHandle::VkBuffer, range.buffer))
        .filter(|_| range.bytes <= MOST_BUFFER_BYTES)?;
    let device = devices[object.device as usize].as_mut()?;
    device.memory.read_buffer(
        &device.transfers,
        &translation.relocation.backward,
        object.real,
        range.offset,
        range.bytes,
    )
}

/// Returns its contents, if they can be read.
fn add_buffer(
    player: &mut Player,
    state: &mut State,
    name: &str,
    range: BufferRange,
    files: &Files,
) -> Result<Option<Vec<u8>>, Error> {
    let Some(tracking) = &player.tracking else { return Ok(None) };
    let Some(known) = tracking.resources.buffers.get(&range.buffer) else { return Ok(None) };
    let bytes = range.bytes.min(known.bytes.saturating_sub(range.offset));
    let data = read_range(&mut player.devices, &player.translation, BufferRange { bytes, ..range });
    let mut buffer = files.buffer(name, vec![name.into()], Some(bytes), data.as_deref())?;
    buffer.name = Some(handle_text(&tracking.history.vulkan, VulkanHandle::VkBuffer, range.buffer));
    buffer.offset = Some(range.offset);
    state.buffers.insert(name.into(), buffer);
    Ok(data)
}

fn what_is_bound(player: &mut Player, place: &Place) -> Option<(Bound, Pipeline, Listing)> {
    let Player { tracking, devices, translation, gpu, capture, .. } = player;
    let arguments = &Arguments::new(capture.names());
    let bound = Bound::at(arguments, tracking.as_ref()?, place);
    let calls = if bound.has_descriptors_in_memory() {
        tracking.as_mut()?.history.calls(Api::Vulkan)
    } else {
        Default::default()
    };
    let tracking = tracking.as_ref()?;
    let mut describer =
        Describer { arguments, history: &tracking.history.vulkan, payloads: capture.payloads() };
    let pipeline = bound.program().map(|program| describer.describe(program)).unwrap_or_default();
    let mut lister = Lister { tracking, arguments, listing: Listing::default() };
    if bound.has_descriptors_in_memory() {
        let answers = &Answers::among(&calls, &lister, gpu);
        let read = &mut |range| read_range(devices, translation, range);
        Finder { lister: &mut lister, answers, bound: &bound, read }.add_all(&pipeline.stages);
    }
    lister.add_sets(&bound, shaders::used_bindings(&pipeline.stages));
    Some((bound, pipeline, lister.listing))
}

pub(super) fn describe(player: &mut Player, place: &Place, files: &Files) -> Result<State, Error> {
    let Some((bound, pipeline, listing)) = what_is_bound(player, place) else { return Ok(State::default()) };
    let push_constants = (!bound.pushed.is_empty()).then(|| push_constants(&bound.pushed));
    let bindings = Bindings { pipeline: pipeline.settings, descriptors: listing.descriptors, push_constants };
    let shaders = pipeline.stages.iter().map(|stage| (stage.name.clone(), shaders::source(stage))).collect();
    let mut state =
        State { parameters: bound.parameters, bindings: Some(bindings), shaders, ..State::default() };
    for stage in pipeline.stages.iter().filter(|stage| !stage.code.is_empty()) {
        state.shader_ids.insert(stage.name.clone(), shader_id(&stage.code));
    }
    for attachment in bound.attachments {
        let Some(view) =
            player.tracking.as_ref().and_then(|own| own.resources.views.get(&attachment.view)).copied()
        else {
            continue;
        };
        if let Some(picture) =
            picture(player, ["framebuffer", &attachment.role], view, attachment.aspect, files)
        {
            state.framebuffer.insert(attachment.role, picture?);
        }
    }
    for (name, view) in listing.views {
        add_texture(player, &mut state, &name, view, files)?;
    }
    let blocks = Blocks::of(&pipeline.stages);
    if !bound.pushed.is_empty() {
        blocks.list(PUSH_CONSTANTS, &bound.pushed, &mut state.uniforms);
    }
    for (name, data) in &listing.inline_blocks {
        blocks.list(name, data, &mut state.uniforms);
    }
    for (name, range) in bound.buffers.into_iter().chain(listing.buffers) {
        let Some(data) = add_buffer(player, &mut state, &name, range, files)? else { continue };
        blocks.list(&name, &data, &mut state.uniforms);
        if let Some(&format) = listing.texel_formats.get(&name) {
            let picture =
                files.texel_buffer(["texture", &name], texel_format(format), format_name(format), &data)?;
            let handle = state.buffers[&name].name.clone().map(Into::into);
            state.textures.insert(name, Picture { name: handle, ..picture });
        }
    }
    Ok(state)
}
