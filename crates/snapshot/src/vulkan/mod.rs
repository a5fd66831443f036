//! Snapshots of Vulkan: the contents of buffers and images, the layouts of images, timelines and events.
//!
//! A driver cannot be asked what objects it has, or what layout an image is in. So [`Resources`] follows the
//! program's calls. Fences and binary semaphores need no snapshot, since a replay only waits for its own work.

mod commands;
mod recordings;
mod resources;
mod shape;
mod submits;
mod transfers;

pub use commands::Command;
pub use recordings::Destination;
pub use resources::{Acquired, Binding, Buffer, Holder, Image, Resources, View, bindings};
pub use shape::{Placement, Shape, Subresource};
pub use submits::{Batch, Signal};
pub use transfers::{Subject, Transfers, full_barrier, memory_type};

use crate::{SOME_ADDRESS, Sink};
use alloc::format;
use alloc::vec::Vec;
use ash::vk;
use framelight_api::added;

/// Buffers are read in parts of this size, which bounds the memory that a snapshot takes.
const PART_BYTES: u64 = 32 << 20;

/// Reads objects by the program's handles. `None` means that an object cannot be read.
pub trait Reader {
    fn buffer(&mut self, handle: u64, buffer: &Buffer, offset: u64, bytes: u64) -> Option<Vec<u8>>;
    /// All its subresources. It is empty if the texels are to follow later.
    fn image(&mut self, handle: u64, image: &Image) -> Option<Vec<u8>>;
    fn timeline(&mut self, handle: u64) -> Option<u64>;
    fn is_event_set(&mut self, handle: u64) -> bool;
}

pub fn add_missing(sink: &mut impl Sink, what: &str) {
    sink.add(added::VK_MISSING, &[SOME_ADDRESS], &[(0, what.as_bytes())]);
}

pub fn add_write(sink: &mut impl Sink, memory: u64, offset: u64, data: &[u8], is_after_idle: bool) {
    let words = [memory, offset, SOME_ADDRESS, data.len() as u64, is_after_idle.into()];
    sink.add(added::VK_WRITE, &words, &[(2, data)]);
}

pub fn add_image(sink: &mut impl Sink, handle: u64, image: &Image, texels: &[u8]) {
    let layouts: Vec<u8> = image.layouts.iter().flat_map(|layout| layout.as_raw().to_le_bytes()).collect();
    let words = [handle, image.layouts.len() as u64, SOME_ADDRESS, SOME_ADDRESS, texels.len() as u64];
    sink.add(added::VK_IMAGE, &words, &[(2, &layouts), (3, texels)]);
}

/// Buffers may share memory, and each byte is read once.
fn add_buffers(resources: &Resources, device: u64, reader: &mut impl Reader, sink: &mut impl Sink) {
    let own = resources.buffers.iter().filter(|(_, buffer)| buffer.device == device);
    let mut bound: Vec<_> =
        own.filter_map(|(&handle, buffer)| Some((buffer.binding?, handle, buffer))).collect();
    bound.sort_by_key(|(binding, ..)| (binding.memory, binding.offset));
    let mut done = Binding { memory: 0, offset: 0 };
    for (Binding { memory, offset: start }, handle, buffer) in bound {
        let mut offset = if done.memory == memory { done.offset.saturating_sub(start) } else { 0 };
        while offset < buffer.bytes {
            let bytes = PART_BYTES.min(buffer.bytes - offset);
            let Some(data) = reader.buffer(handle, buffer, offset, bytes) else {
                add_missing(sink, &format!("the contents of buffer {handle:#x}"));
                break;
            };
            add_write(sink, memory, start + offset, &data, true);
            offset += bytes;
            done = Binding { memory, offset: start + offset };
        }
    }
}

fn add_images(resources: &Resources, device: u64, reader: &mut impl Reader, sink: &mut impl Sink) {
    for (&handle, image) in
        resources.images.iter().filter(|(_, image)| image.device == device && image.is_bound)
    {
        let subject = Subject { image: vk::Image::null(), shape: image.shape, layouts: &image.layouts };
        if !subject.has_contents(&image.shape.subresources()) {
            continue;
        }
        let texels = if image.shape.is_copyable() { reader.image(handle, image) } else { None };
        if texels.is_none() {
            let kind = if image.shape.samples > 1 { "multisampled image" } else { "image" };
            add_missing(sink, &format!("the texels of {kind} {handle:#x}"));
        }
        add_image(sink, handle, image, &texels.unwrap_or_default());
    }
}

/// All that has been submitted to the device must be done.
pub fn take(resources: &Resources, device: u64, reader: &mut impl Reader, sink: &mut impl Sink) {
    add_buffers(resources, device, reader, sink);
    add_images(resources, device, reader, sink);
    for (&handle, _) in resources.timelines.iter().filter(|(_, timeline)| timeline.device == device) {
        if let Some(value) = reader.timeline(handle) {
            sink.add(added::VK_TIMELINE, &[handle, value], &[]);
        }
    }
    for (&handle, _) in resources.events.iter().filter(|&(_, &own)| own == device) {
        let name: &[u8] = if reader.is_event_set(handle) { b"vkSetEvent" } else { b"vkResetEvent" };
        if let Some(function) = framelight_api::find(name) {
            sink.add(function, &[device, handle], &[]);
        }
    }
}
