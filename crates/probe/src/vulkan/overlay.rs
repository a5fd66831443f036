//! Copies the recorder's picture into the lower left corner of each image that is presented.
//!
//! These functions lie beneath the shims, in place of those of the layer below. The copy is one more
//! submit, which waits for the present's semaphores and gives it one of its own.
//!
//! The copy needs a usage that the program may not have asked for, so that is added to the swapchain. A view
//! inherits its image's usage, and an imageless framebuffer takes only views with exactly the usage that the
//! program expects. So on a device that has those, views of such an image are narrowed to the program's usage.

use super::device::{with_device, with_queue};
use super::layer::function_below;
use super::overlay_pixels::{Encoder, Region};
use super::submit_resources::SubmitResources;
use super::timestamps::Timestamps;
use super::{chained, list};
use crate::core::picture::Picture;
use crate::core::sys::{KeepErrno, Lock};
use crate::core::{guard, process};
use alloc::collections::BTreeMap;
use alloc::sync::Arc;
use alloc::vec::Vec;
use ash::vk::{self, Handle};
use core::ffi::{CStr, c_void};
use core::ptr::{null, null_mut};
use framelight_gpu_queries::vulkan::enumerate;
use framelight_wire::control::OVERLAY_SIDE;
use framelight_wire::options::Options;

pub const CAPABILITIES: &CStr = c"vkGetPhysicalDeviceSurfaceCapabilitiesKHR";
/// An image that has been acquired again has long had its copy.
const PATIENCE_NS: u64 = 100_000_000;

type Allocator<'a> = *const vk::AllocationCallbacks<'a>;

#[derive(Clone, Copy)]
struct Device {
    physical: vk::PhysicalDevice,
    get_capabilities: vk::PFN_vkGetPhysicalDeviceSurfaceCapabilitiesKHR,
    has_imageless_framebuffers: bool,
}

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
    encoder: Encoder,
    /// The program's own usage, if views are to be narrowed to that.
    view_usage: Option<vk::ImageUsageFlags>,
    picture: Picture,
    /// The same picture, ready for the copy.
    region: Option<Region>,
    images: Vec<Image>,
}

static DEVICES: Lock<BTreeMap<u64, Device>> = Lock::new(BTreeMap::new());
static SWAPCHAINS: Lock<BTreeMap<u64, Swapchain>> = Lock::new(BTreeMap::new());

pub fn in_place_of(name: &CStr) -> Option<usize> {
    let own = match name.to_bytes() {
        b"vkCreateSwapchainKHR" => create as *const (),
        b"vkDestroySwapchainKHR" => destroy as *const (),
        b"vkCreateImageView" => create_view as *const (),
        b"vkQueuePresentKHR" => present as *const (),
        _ => return None,
    };
    process::options().has(Options::OVERLAY).then_some(own as usize)
}

/// # Safety
/// `capabilities` is null or the function of that name, and the device was made with `info`.
pub unsafe fn add_device(
    device: u64,
    physical: vk::PhysicalDevice,
    info: &vk::DeviceCreateInfo,
    capabilities: usize,
) {
    if capabilities == 0 {
        return;
    }
    // SAFETY: the caller's promise.
    let added = unsafe {
        Device {
            physical,
            get_capabilities: core::mem::transmute_copy(&capabilities),
            has_imageless_framebuffers: has_imageless_framebuffers(info),
        }
    };
    DEVICES.with(|known| known.insert(device, added));
}

/// # Safety
/// The info is valid.
pub unsafe fn has_imageless_framebuffers(info: &vk::DeviceCreateInfo) -> bool {
    // SAFETY: the caller's promise.
    unsafe {
        let mut core_features = chained::<vk::PhysicalDeviceVulkan12Features>(
            info.p_next,
            vk::StructureType::PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
        );
        let mut own_features = chained::<vk::PhysicalDeviceImagelessFramebufferFeatures>(
            info.p_next,
            vk::StructureType::PHYSICAL_DEVICE_IMAGELESS_FRAMEBUFFER_FEATURES,
        );
        core_features.any(|features| (*features).imageless_framebuffer != 0)
            || own_features.any(|features| (*features).imageless_framebuffer != 0)
    }
}

/// These two are from `VK_KHR_extended_flags`, and override the usage of a swapchain and of a view.
const IMAGE_USAGE_2: vk::StructureType = vk::StructureType::from_raw(1_000_668_002);
const VIEW_USAGE_2: vk::StructureType = vk::StructureType::from_raw(1_000_668_003);
const COPY_USAGE: vk::ImageUsageFlags = vk::ImageUsageFlags::TRANSFER_DST;

/// A swapchain with no images yet, if the picture can be copied to one that is made with this.
///
/// # Safety
/// The program is making a swapchain with these.
unsafe fn plan_swapchain(device: u64, info: &vk::SwapchainCreateInfoKHR) -> Option<Swapchain> {
    let Device { physical, get_capabilities, has_imageless_framebuffers } =
        DEVICES.with(|known| known.get(&device).copied())?;
    // A shared image stays the program's after a present, and it may go on to use what it drew there.
    let shared_modes =
        [vk::PresentModeKHR::SHARED_DEMAND_REFRESH, vk::PresentModeKHR::SHARED_CONTINUOUS_REFRESH];
    // SAFETY: the caller's promise.
    let is_usage_fixed = unsafe { chained::<()>(info.p_next, IMAGE_USAGE_2) }.next().is_some();
    if shared_modes.contains(&info.present_mode) || is_usage_fixed {
        return None;
    }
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
    let narrows_views = has_imageless_framebuffers && !info.image_usage.contains(COPY_USAGE);
    Some(Swapchain {
        device: timestamps?,
        encoder: Encoder::new(info)?,
        view_usage: narrows_views.then_some(info.image_usage),
        picture: Picture::default(),
        region: None,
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

/// The usage to which a view of this image is to be narrowed, if any.
fn view_usage_of(device: vk::Device, image: vk::Image) -> Option<vk::ImageUsageFlags> {
    SWAPCHAINS.with(|known| {
        let mut own = known.values().filter(|swapchain| swapchain.device.device == device);
        own.find(|swapchain| swapchain.images.iter().any(|other| other.handle == image))?.view_usage
    })
}

unsafe extern "C" fn create_view(
    device: vk::Device,
    info: &vk::ImageViewCreateInfo,
    allocator: Allocator,
    made: *mut vk::ImageView,
) -> vk::Result {
    // SAFETY: the arguments are the program's valid ones, and the function has its own type.
    unsafe {
        let Some(below) = function_below::<vk::PFN_vkCreateImageView>(device.as_raw(), c"vkCreateImageView")
        else {
            return vk::Result::ERROR_OUT_OF_HOST_MEMORY;
        };
        let has_own_usage = [vk::StructureType::IMAGE_VIEW_USAGE_CREATE_INFO, VIEW_USAGE_2]
            .into_iter()
            .any(|kind| chained::<()>(info.p_next, kind).next().is_some());
        let usage = guard::run(|| view_usage_of(device, info.image)).flatten();
        let Some(usage) = usage.filter(|_| !has_own_usage) else {
            return below(device, info, allocator, made);
        };
        let narrowed = vk::ImageViewUsageCreateInfo { p_next: info.p_next, usage, ..Default::default() };
        below(
            device,
            &vk::ImageViewCreateInfo { p_next: (&raw const narrowed).cast(), ..*info },
            allocator,
            made,
        )
    }
}

unsafe extern "C" fn present(queue: vk::Queue, info: &vk::PresentInfoKHR) -> vk::Result {
    // SAFETY: the arguments are the program's valid ones, and it owns the queue meanwhile.
    unsafe {
        let Some(below) = function_below::<vk::PFN_vkQueuePresentKHR>(queue.as_raw(), c"vkQueuePresentKHR")
        else {
            return vk::Result::ERROR_DEVICE_LOST;
        };
        let Some(copied) = guard::run(|| add_picture(queue, info)).flatten() else {
            return below(queue, info);
        };
        let mut times = vk::PresentTimesInfoGOOGLE::default();
        let whole = vk::PresentInfoKHR { p_next: without_regions(info.p_next, &mut times), ..*info };
        below(queue, &whole.wait_semaphores(&[copied]))
    }
}

/// A present's chain without its list of the regions that have changed, in which the picture's is missing.
///
/// The program's links may not be written to. So the list is taken out only if it comes first, or follows the
/// link for display timing. That may be the layer's own, and is copied to `times`.
///
/// # Safety
/// `chain` is a present's.
unsafe fn without_regions(chain: *const c_void, times: &mut vk::PresentTimesInfoGOOGLE) -> *const c_void {
    // SAFETY: the caller's promise, and each link is of the type that it names.
    unsafe {
        let skip_regions = |chain: *const c_void| match chain.cast::<vk::BaseInStructure>().as_ref() {
            Some(link) if link.s_type == vk::StructureType::PRESENT_REGIONS_KHR => link.p_next.cast(),
            _ => chain,
        };
        match chain.cast::<vk::BaseInStructure>().as_ref() {
            Some(link) if link.s_type == vk::StructureType::PRESENT_TIMES_INFO_GOOGLE => {
                *times = *chain.cast();
                times.p_next = skip_regions(times.p_next);
                (&raw const *times).cast()
            }
            _ => skip_regions(chain),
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
        with_queue(queue.as_raw(), |queue| family = queue.family);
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
        let Swapchain { device, encoder, picture, region, images, .. } =
            known.get_mut(&swapchain.as_raw())?;
        if picture.refresh() {
            *region = encoder.region(picture.size, &picture.pixels);
        }
        let region = region.as_ref()?;
        let image = images.get_mut(index as usize)?;
        image.wait(device)?;
        match image.recorded {
            Some((_, other)) if other != family => return None,
            Some((edition, _)) if edition == picture.edition => {}
            _ => image.record(device, family, picture.edition, region)?,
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

    fn record(&mut self, device: &Timestamps, family: u32, edition: u32, region: &Region) -> Option<()> {
        let f = &device.functions;
        if self.resources.capacity == 0 {
            self.resources.capacity = OVERLAY_SIDE * OVERLAY_SIDE;
            self.resources.create(device, family)?;
            // SAFETY: the device is alive.
            unsafe { (f.create_semaphore)(device.device, &Default::default(), null_mut(), &mut self.copied) }
                .result()
                .ok()?;
        }
        let commands = self.resources.commands;
        let bytes = &region.bytes;
        let colour = vk::ImageAspectFlags::COLOR;
        let stage = vk::PipelineStageFlags::ALL_COMMANDS;
        let copy = vk::BufferImageCopy::default()
            .image_subresource(vk::ImageSubresourceLayers::default().aspect_mask(colour).layer_count(1))
            .image_offset(region.offset)
            .image_extent(region.extent);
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
            (f.cmd_copy_buffer_to_image)(commands, self.resources.buffer, self.handle, written.0, 1, &copy);
            move_image(written, presented);
            (f.end_command_buffer)(commands).result().ok()?;
        }
        self.recorded = Some((edition, family));
        Some(())
    }
}
