//! Copies the recorder's picture into the lower left corner of each image that is presented.
//!
//! These functions lie beneath the shims, in place of those of the layer below. The copy is one more
//! submit, which waits for the present's semaphores and gives it one of its own.

use super::device::{Queues, with_device};
use super::layer::function_below;
use super::list;
use super::submit_resources::SubmitResources;
use super::timestamps::Timestamps;
use crate::core::picture::Picture;
use crate::core::sys::{KeepErrno, Lock};
use crate::core::{guard, process};
use alloc::collections::BTreeMap;
use alloc::sync::Arc;
use alloc::vec::Vec;
use ash::vk::{self, Handle};
use core::ffi::CStr;
use core::ptr::{null, null_mut};
use framelight_gpu_queries::vulkan::enumerate;
use framelight_wire::control::OVERLAY_SIDE;
use framelight_wire::options::Options;

pub const CAPABILITIES: &CStr = c"vkGetPhysicalDeviceSurfaceCapabilitiesKHR";
/// An image that has been acquired again has long had its copy.
const PATIENCE_NS: u64 = 100_000_000;

type Allocator<'a> = *const vk::AllocationCallbacks<'a>;
type Capabilities = (vk::PhysicalDevice, vk::PFN_vkGetPhysicalDeviceSurfaceCapabilitiesKHR);

#[derive(Default)]
struct Image {
    handle: vk::Image,
    resources: SubmitResources,
    copied: vk::Semaphore,
    /// The edition of the picture that its commands copy, and the family of queues that they are for.
    recorded: Option<(u32, u32)>,
    is_submitted: bool,
}

struct Swapchain {
    device: Arc<Timestamps>,
    extent: vk::Extent2D,
    encode: Encode,
    picture: Picture,
    images: Vec<Image>,
}

static DEVICES: Lock<BTreeMap<u64, Capabilities>> = Lock::new(BTreeMap::new());
static SWAPCHAINS: Lock<BTreeMap<u64, Swapchain>> = Lock::new(BTreeMap::new());

pub fn in_place_of(name: &CStr) -> Option<usize> {
    let own = match name.to_bytes() {
        b"vkCreateSwapchainKHR" => create as *const (),
        b"vkDestroySwapchainKHR" => destroy as *const (),
        b"vkQueuePresentKHR" => present as *const (),
        _ => return None,
    };
    process::options().has(Options::OVERLAY).then_some(own as usize)
}

/// # Safety
/// `capabilities` is null or the function of that name.
pub unsafe fn add_device(device: u64, physical: vk::PhysicalDevice, capabilities: usize) {
    if capabilities != 0 {
        DEVICES.with(|known| {
            // SAFETY: the caller's promise.
            known.insert(device, (physical, unsafe { core::mem::transmute_copy(&capabilities) }))
        });
    }
}

/// Appends a pixel in the swapchain's format.
type Encode = fn([u8; 4], &mut Vec<u8>);

fn encoder(format: vk::Format) -> Option<Encode> {
    fn packed([low, middle, high]: [u8; 3]) -> [u8; 4] {
        (3 << 30 | u32::from(high) << 22 | u32::from(middle) << 12 | u32::from(low) << 2).to_le_bytes()
    }
    /// Squared, since such a surface is linear.
    fn half(part: u8) -> [u8; 2] {
        let value = f32::from(part) / 255.0;
        ((((value * value).to_bits() >> 13).saturating_sub((127 - 15) << 10)) as u16).to_le_bytes()
    }
    use vk::Format as F;
    Some(match format {
        F::R8G8B8A8_UNORM | F::R8G8B8A8_SRGB | F::A8B8G8R8_UNORM_PACK32 | F::A8B8G8R8_SRGB_PACK32 => {
            |pixel, out| out.extend(pixel)
        }
        F::B8G8R8A8_UNORM | F::B8G8R8A8_SRGB => {
            |[red, green, blue, alpha], out| out.extend([blue, green, red, alpha])
        }
        F::A2B10G10R10_UNORM_PACK32 => |[red, green, blue, _], out| out.extend(packed([red, green, blue])),
        F::A2R10G10B10_UNORM_PACK32 => |[red, green, blue, _], out| out.extend(packed([blue, green, red])),
        F::R16G16B16A16_SFLOAT => |pixel, out| out.extend(pixel.map(half).as_flattened()),
        _ => return None,
    })
}

const COPY_USAGE: vk::ImageUsageFlags = vk::ImageUsageFlags::TRANSFER_DST;

/// A swapchain with no images yet, if the picture can be copied to one that is made with this.
///
/// # Safety
/// The program is making a swapchain with these.
unsafe fn plan_swapchain(device: u64, info: &vk::SwapchainCreateInfoKHR) -> Option<Swapchain> {
    let (physical, get_capabilities) = DEVICES.with(|known| known.get(&device).copied())?;
    let mut capabilities = vk::SurfaceCapabilitiesKHR::default();
    let mut timestamps = None;
    // SAFETY: the caller's promise.
    unsafe {
        get_capabilities(physical, info.surface, &mut capabilities).result().ok()?;
        with_device(device, |device| timestamps = Some(device.timestamps.clone()));
    }
    if !capabilities.supported_usage_flags.contains(COPY_USAGE)
        || info.flags.contains(vk::SwapchainCreateFlagsKHR::PROTECTED)
    {
        return None;
    }
    Some(Swapchain {
        device: timestamps?,
        extent: info.image_extent,
        encode: encoder(info.image_format)?,
        picture: Picture::default(),
        images: Vec::new(),
    })
}

unsafe extern "C" fn create(
    device: vk::Device,
    info: &vk::SwapchainCreateInfoKHR,
    allocator: Allocator,
    made: *mut vk::SwapchainKHR,
) -> vk::Result {
    let handle = device.as_raw();
    // SAFETY: the arguments are the program's valid ones, and each function has its own type.
    unsafe {
        let below = function_below::<vk::PFN_vkCreateSwapchainKHR>(handle, c"vkCreateSwapchainKHR");
        let images_of = function_below::<vk::PFN_vkGetSwapchainImagesKHR>(handle, c"vkGetSwapchainImagesKHR");
        let (Some(below), Some(images_of)) = (below, images_of) else {
            return vk::Result::ERROR_INITIALIZATION_FAILED;
        };
        let Some(mut swapchain) = guard::run(|| plan_swapchain(handle, info)).flatten() else {
            return below(device, info, allocator, made);
        };
        let result = below(device, &info.image_usage(info.image_usage | COPY_USAGE), allocator, made);
        if result == vk::Result::SUCCESS {
            guard::run(move || {
                for handle in enumerate(|count, out| images_of(device, *made, count, out)) {
                    swapchain.images.push(Image { handle, ..Image::default() });
                }
                SWAPCHAINS.with(|known| known.insert((*made).as_raw(), swapchain));
            });
        }
        result
    }
}

unsafe extern "C" fn destroy(device: vk::Device, handle: vk::SwapchainKHR, allocator: Allocator) {
    // What the GPU may still be using is left alone.
    let idle = guard::run(|| {
        let mut swapchain = SWAPCHAINS.with(|known| known.remove(&handle.as_raw()))?;
        swapchain.images.retain_mut(|image| image.wait(&swapchain.device).is_some());
        Some(swapchain)
    });
    // SAFETY: the arguments are the program's valid ones, and the layer's objects are destroyed only when idle.
    unsafe {
        if let Some(below) =
            function_below::<vk::PFN_vkDestroySwapchainKHR>(device.as_raw(), c"vkDestroySwapchainKHR")
        {
            below(device, handle, allocator);
        }
        let Some(Some(swapchain)) = idle else { return };
        for image in swapchain.images {
            (swapchain.device.functions.destroy_semaphore)(device, image.copied, null());
            image.resources.destroy(&swapchain.device);
        }
    }
}

unsafe extern "C" fn present(queue: vk::Queue, info: &vk::PresentInfoKHR) -> vk::Result {
    // SAFETY: the arguments are the program's valid ones, and it owns the queue meanwhile.
    unsafe {
        let Some(below) = function_below::<vk::PFN_vkQueuePresentKHR>(queue.as_raw(), c"vkQueuePresentKHR")
        else {
            return vk::Result::ERROR_DEVICE_LOST;
        };
        match guard::run(|| add_picture(queue, info)).flatten() {
            Some(copied) => below(queue, &info.wait_semaphores(&[copied])),
            None => below(queue, info),
        }
    }
}

/// Returns the semaphore that the present must now wait for.
///
/// # Safety
/// The program is presenting with these.
unsafe fn add_picture(queue: vk::Queue, info: &vk::PresentInfoKHR) -> Option<vk::Semaphore> {
    let _errno = KeepErrno::new();
    let mut family = 0;
    let mut can_copy = false;
    // SAFETY: the caller's promise.
    let (swapchain, index, awaited) = unsafe {
        Queues::of(queue.as_raw()).with(queue.as_raw(), |queue| family = queue.family);
        let able = vk::QueueFlags::GRAPHICS | vk::QueueFlags::COMPUTE;
        with_device(queue.as_raw(), |device| {
            can_copy =
                device.families.get(family as usize).is_some_and(|family| family.queue_flags.intersects(able))
        });
        (
            *list(info.p_swapchains, info.swapchain_count).first()?,
            *info.p_image_indices,
            list(info.p_wait_semaphores, info.wait_semaphore_count),
        )
    };
    if !can_copy || !process::active_options().has(Options::OVERLAY) {
        return None;
    }
    SWAPCHAINS.with(|known| {
        let Swapchain { device, extent, encode, picture, images } = known.get_mut(&swapchain.as_raw())?;
        picture.refresh();
        let image = images.get_mut(index as usize).filter(|_| !picture.pixels.is_empty())?;
        image.wait(device)?;
        match image.recorded {
            Some((_, other)) if other != family => return None,
            Some((edition, _)) if edition == picture.edition => {}
            _ => image.record(device, family, picture, *encode, *extent)?,
        }
        let stages = alloc::vec![vk::PipelineStageFlags::TRANSFER; awaited.len()];
        let commands = [image.resources.commands];
        let copied = [image.copied];
        let batch = vk::SubmitInfo::default()
            .wait_semaphores(awaited)
            .wait_dst_stage_mask(&stages)
            .command_buffers(&commands)
            .signal_semaphores(&copied);
        // SAFETY: the commands are idle, and the program owns the queue during its present.
        unsafe { (device.functions.queue_submit)(queue, 1, &batch, image.resources.fence) }.result().ok()?;
        image.is_submitted = true;
        Some(image.copied)
    })
}

impl Image {
    fn wait(&mut self, device: &Timestamps) -> Option<()> {
        if self.is_submitted {
            // SAFETY: the fence is the layer's own.
            unsafe {
                (device.functions.wait_for_fences)(
                    device.device,
                    1,
                    &self.resources.fence,
                    vk::TRUE,
                    PATIENCE_NS,
                )
                .result()
                .ok()?;
                (device.functions.reset_fences)(device.device, 1, &self.resources.fence).result().ok()?;
            }
        }
        self.is_submitted = false;
        Some(())
    }

    fn record(
        &mut self,
        device: &Timestamps,
        family: u32,
        picture: &Picture,
        encode: Encode,
        extent: vk::Extent2D,
    ) -> Option<()> {
        let f = &device.functions;
        let mut bytes = Vec::with_capacity(picture.pixels.len() * 4);
        if self.resources.capacity == 0 {
            self.resources.capacity = OVERLAY_SIDE * OVERLAY_SIDE;
            self.resources.create(device, family)?;
            // SAFETY: the device is alive.
            unsafe { (f.create_semaphore)(device.device, &Default::default(), null_mut(), &mut self.copied) }
                .result()
                .ok()?;
        }
        let commands = self.resources.commands;
        let [width, height] = picture.size;
        let shown =
            vk::Extent3D { width: width.min(extent.width), height: height.min(extent.height), depth: 1 };
        for &pixel in &picture.pixels {
            encode(pixel, &mut bytes);
        }
        let colour = vk::ImageAspectFlags::COLOR;
        let stage = vk::PipelineStageFlags::ALL_COMMANDS;
        let region = vk::BufferImageCopy::default()
            .buffer_row_length(width)
            .image_subresource(vk::ImageSubresourceLayers::default().aspect_mask(colour).layer_count(1))
            .image_offset(vk::Offset3D { x: 0, y: (extent.height - shown.height) as i32, z: 0 })
            .image_extent(shown);
        let presented = (vk::ImageLayout::PRESENT_SRC_KHR, vk::AccessFlags::MEMORY_WRITE);
        let written = (vk::ImageLayout::TRANSFER_DST_OPTIMAL, vk::AccessFlags::TRANSFER_WRITE);
        let change = |from: (vk::ImageLayout, vk::AccessFlags), to: (vk::ImageLayout, vk::AccessFlags)| {
            vk::ImageMemoryBarrier::default()
                .old_layout(from.0)
                .src_access_mask(from.1)
                .new_layout(to.0)
                .dst_access_mask(to.1)
                .src_queue_family_index(vk::QUEUE_FAMILY_IGNORED)
                .dst_queue_family_index(vk::QUEUE_FAMILY_IGNORED)
                .image(self.handle)
                .subresource_range(
                    vk::ImageSubresourceRange::default().aspect_mask(colour).level_count(1).layer_count(1),
                )
        };
        if self.copied.is_null() {
            return None;
        }
        // SAFETY: the resources are whole and idle, and its memory holds the largest picture at 8 bytes a pixel.
        unsafe {
            (self.resources.mapped as *mut u8).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            (f.reset_command_pool)(device.device, self.resources.command_pool, Default::default())
                .result()
                .ok()?;
            (f.begin_command_buffer)(commands, &Default::default()).result().ok()?;
            let move_image = |from, to| {
                (f.cmd_pipeline_barrier)(
                    commands,
                    stage,
                    stage,
                    Default::default(),
                    0,
                    null(),
                    0,
                    null(),
                    1,
                    &change(from, to),
                )
            };
            move_image(presented, written);
            (f.cmd_copy_buffer_to_image)(commands, self.resources.buffer, self.handle, written.0, 1, &region);
            move_image(written, presented);
            (f.end_command_buffer)(commands).result().ok()?;
        }
        self.recorded = Some((picture.edition, family));
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encoded(format: vk::Format, pixel: [u8; 4]) -> Vec<u8> {
        let mut bytes = Vec::new();
        encoder(format).unwrap()(pixel, &mut bytes);
        bytes
    }

    #[test]
    fn a_pixel_takes_the_swapchains_layout() {
        assert_eq!(encoded(vk::Format::B8G8R8A8_SRGB, [1, 2, 3, 4]), [3, 2, 1, 4]);
        assert_eq!(
            encoded(vk::Format::A2R10G10B10_UNORM_PACK32, [255, 0, 0, 255]),
            0xffc0_0000_u32.to_le_bytes()
        );
        // 1.0 is 0x3c00 as a half.
        assert_eq!(
            encoded(vk::Format::R16G16B16A16_SFLOAT, [255, 0, 0, 255]),
            [0, 0x3c, 0, 0, 0, 0, 0, 0x3c]
        );
        assert!(encoder(vk::Format::R5G6B5_UNORM_PACK16).is_none());
    }
}
