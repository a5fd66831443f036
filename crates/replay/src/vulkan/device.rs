//! One of the program's devices: its functions, its one queue, its memory and its swapchains.

use super::gpu::Gpu;
use super::inspect::Counter;
use super::memory::Memory;
use super::schedule::Schedule;
use super::suitability::needed_extensions;
use super::window::Window;
use crate::x11::Screen;
use ash::prelude::VkResult;
use ash::vk::{self, Handle};
use framelight_api::{FUNCTION_COUNT, FUNCTIONS};
use framelight_snapshot::vulkan::Transfers;
use framelight_structures::native::{find, list};
use rustc_hash::FxHashMap;
use std::ffi::CString;

/// Stands for the address of a function that has not been looked up.
const NOT_LOOKED_UP: usize = usize::MAX;

/// The plain images that stand in for a swapchain's.
pub struct Swapchain {
    info: vk::ImageCreateInfo<'static>,
    view_formats: Vec<vk::Format>,
    pub images: Vec<SwapchainImage>,
    pub window: Option<Window>,
}

impl Swapchain {
    pub fn size(&self) -> [u32; 2] {
        [self.info.extent.width, self.info.extent.height]
    }
}

#[derive(Clone, Copy)]
pub struct SwapchainImage {
    pub recorded: u64,
    pub real: u64,
    /// The number of the last submit before it was presented.
    pub presented_after: u64,
}

pub fn image_of_swapchain(info: &vk::SwapchainCreateInfoKHR) -> vk::ImageCreateInfo<'static> {
    let mut flags = vk::ImageCreateFlags::empty();
    if info.flags.contains(vk::SwapchainCreateFlagsKHR::MUTABLE_FORMAT) {
        flags = vk::ImageCreateFlags::MUTABLE_FORMAT | vk::ImageCreateFlags::EXTENDED_USAGE;
    }
    plain_image(info.image_format, info.image_extent.into())
        .flags(flags)
        .array_layers(info.image_array_layers)
        .usage(info.image_usage)
}

/// It has one level and one layer, and is only for transfers.
pub fn plain_image(format: vk::Format, extent: vk::Extent3D) -> vk::ImageCreateInfo<'static> {
    vk::ImageCreateInfo::default()
        .image_type(if extent.depth > 1 { vk::ImageType::TYPE_3D } else { vk::ImageType::TYPE_2D })
        .format(format)
        .extent(extent)
        .mip_levels(1)
        .array_layers(1)
        .samples(vk::SampleCountFlags::TYPE_1)
        .usage(vk::ImageUsageFlags::TRANSFER_SRC | vk::ImageUsageFlags::TRANSFER_DST)
}

pub struct Device {
    pub transfers: Transfers,
    pub schedule: Schedule,
    pub memory: Memory,
    /// By the program's handle.
    pub swapchains: FxHashMap<u64, Swapchain>,
    /// That of a swapchain which has been destroyed, for the next one to use.
    pub spare_window: Option<Window>,
    /// Present for an overlay.
    pub counter: Option<Counter>,
    /// How many labels are open on the queue.
    pub open_labels: u32,
    /// By the number of the function.
    addresses: Vec<usize>,
}

impl Device {
    /// # Safety
    /// The info has been decoded, and the GPU has all that it asks for.
    pub unsafe fn new(gpu: &Gpu, info: &vk::DeviceCreateInfo, in_window: bool) -> VkResult<Self> {
        let queues =
            [vk::DeviceQueueCreateInfo::default().queue_family_index(gpu.family).queue_priorities(&[1.0])];
        // SAFETY: the caller's promise.
        unsafe {
            let mut names: Vec<_> = needed_extensions(info).iter().map(|name| name.as_ptr()).collect();
            if in_window && gpu.has_extension(ash::khr::swapchain::NAME) {
                names.push(ash::khr::swapchain::NAME.as_ptr());
            }
            let own = vk::DeviceCreateInfo {
                p_next: info.p_next,
                p_enabled_features: info.p_enabled_features,
                ..Default::default()
            };
            let device = gpu.instance.create_device(
                gpu.physical,
                &own.queue_create_infos(&queues).enabled_extension_names(&names),
                None,
            )?;
            let queue = device.get_device_queue(gpu.family, 0);
            let transfers = Transfers::new(device, queue, gpu.family, gpu.memory)?;
            Ok(Self {
                schedule: Schedule::new(&transfers, gpu.family)?,
                transfers,
                memory: Memory::default(),
                swapchains: FxHashMap::default(),
                spare_window: None,
                counter: None,
                open_labels: 0,
                addresses: vec![NOT_LOOKED_UP; FUNCTION_COUNT],
            })
        }
    }

    /// # Safety
    /// It is idle, and all the program's objects have been destroyed.
    pub unsafe fn destroy(self) {
        // SAFETY: the caller's promise.
        unsafe {
            if let Some(counter) = self.counter {
                counter.destroy(&self.transfers.device);
            }
            self.schedule.destroy(&self.transfers.device);
            self.transfers.destroy();
            self.transfers.device.destroy_device(None);
        }
    }

    pub fn handle(&self) -> u64 {
        self.transfers.device.handle().as_raw()
    }

    /// It is 0 if the device has neither the function nor an alias of it.
    #[inline]
    pub fn address(&mut self, gpu: &Gpu, number: usize) -> usize {
        if self.addresses[number] == NOT_LOOKED_UP {
            self.addresses[number] = self.look_up(gpu, number);
        }
        self.addresses[number]
    }

    #[cold]
    fn look_up(&self, gpu: &Gpu, number: usize) -> usize {
        let function = &FUNCTIONS[number];
        let aliases = ["", "KHR", "EXT"].map(|suffix| format!("{}{suffix}", function.stem()));
        let find = |name: &str| {
            let name = CString::new(name).ok()?;
            // SAFETY: the device is alive, and the name is a C string.
            unsafe { gpu.instance.get_device_proc_addr(self.transfers.device.handle(), name.as_ptr()) }
        };
        find(function.name)
            .or_else(|| aliases.iter().find_map(|alias| find(alias)))
            .map_or(0, |found| found as usize)
    }

    pub fn wait_for_all(&mut self) -> VkResult<()> {
        self.schedule.wait_for_all(&self.transfers)
    }

    /// # Safety
    /// The info is valid.
    pub unsafe fn create_image(&mut self, info: &vk::ImageCreateInfo) -> VkResult<vk::Image> {
        // SAFETY: the caller's promise.
        let image = unsafe { self.transfers.device.create_image(info, None) }?;
        self.memory.add_image(&self.transfers, image, info)?;
        Ok(image)
    }

    /// # Safety
    /// It is one of the device's, which the GPU is done with.
    pub unsafe fn destroy_image(&mut self, image: u64) {
        // SAFETY: the caller's promise.
        unsafe { self.transfers.device.destroy_image(Handle::from_raw(image), None) };
        self.memory.remove_image(&self.transfers, image);
    }

    /// # Safety
    /// The info has been decoded.
    pub unsafe fn add_swapchain(&mut self, handle: u64, info: &vk::SwapchainCreateInfoKHR) {
        // SAFETY: the caller's promise.
        let view_formats = unsafe {
            find::<vk::ImageFormatListCreateInfo>(info.p_next)
                .map_or(&[][..], |own| list(own.p_view_formats, own.view_format_count))
        };
        let swapchain = Swapchain {
            info: image_of_swapchain(info),
            view_formats: view_formats.to_vec(),
            images: Vec::new(),
            window: None,
        };
        self.swapchains.insert(handle, swapchain);
    }

    pub fn close_spare_window(&mut self, screen: Option<&Screen>) {
        if let Some((window, screen)) = self.spare_window.take().zip(screen) {
            window.close(&self.transfers, screen);
        }
    }

    /// Returns the program's handles for its images.
    pub fn destroy_swapchain(&mut self, handle: u64, screen: Option<&Screen>) -> VkResult<Vec<u64>> {
        let Some(swapchain) = self.swapchains.remove(&handle) else { return Ok(Vec::new()) };
        self.wait_for_all()?;
        for image in &swapchain.images {
            // SAFETY: the GPU is idle.
            unsafe { self.destroy_image(image.real) };
        }
        if swapchain.window.is_some() {
            self.close_spare_window(screen);
            self.spare_window = swapchain.window;
        }
        Ok(swapchain.images.iter().map(|image| image.recorded).collect())
    }

    /// Makes those of a swapchain's images that it does not have yet, and returns them all.
    pub fn swapchain_images(&mut self, handle: u64, recorded: &[u64]) -> VkResult<Vec<SwapchainImage>> {
        let Some(mut swapchain) = self.swapchains.remove(&handle) else { return Ok(Vec::new()) };
        for &recorded in recorded.iter().skip(swapchain.images.len()) {
            let mut formats = vk::ImageFormatListCreateInfo::default().view_formats(&swapchain.view_formats);
            let info = if swapchain.view_formats.is_empty() {
                swapchain.info
            } else {
                swapchain.info.push_next(&mut formats)
            };
            // SAFETY: the program's swapchain had such images.
            let real = unsafe { self.create_image(&info) }?.as_raw();
            swapchain.images.push(SwapchainImage { recorded, real, presented_after: 0 });
        }
        Ok(self.swapchains.entry(handle).or_insert(swapchain).images.clone())
    }
}
