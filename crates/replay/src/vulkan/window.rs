//! Shows the images that stand in for a swapchain's in an X window, in whatever format that takes.

use super::gpu::Gpu;
use super::texels::format_name;
use crate::Error;
use crate::x11::Screen;
use ash::prelude::VkResult;
use ash::vk::{self, ImageLayout};
use framelight_snapshot::vulkan::{Shape, Subject, Transfers};

const PATIENCE_NS: u64 = 5_000_000_000;

pub struct Window {
    window: usize,
    surfaces: ash::khr::surface::Instance,
    swapchains: ash::khr::swapchain::Device,
    surface: vk::SurfaceKHR,
    /// Null until it is first needed, and again when it is out of date.
    swapchain: vk::SwapchainKHR,
    extent: vk::Extent2D,
    acquired: vk::Fence,
}

pub fn whole_blit(from: vk::ImageSubresourceLayers, extents: [vk::Extent3D; 2]) -> vk::ImageBlit {
    let [source, destination] = extents.map(|extent| {
        [
            vk::Offset3D::default(),
            vk::Offset3D { x: extent.width as i32, y: extent.height as i32, z: extent.depth as i32 },
        ]
    });
    vk::ImageBlit {
        src_subresource: from,
        src_offsets: source,
        dst_subresource: FIRST_LAYER,
        dst_offsets: destination,
    }
}

pub const FIRST_LAYER: vk::ImageSubresourceLayers = vk::ImageSubresourceLayers {
    aspect_mask: vk::ImageAspectFlags::COLOR,
    mip_level: 0,
    base_array_layer: 0,
    layer_count: 1,
};

impl Window {
    pub fn open(gpu: &Gpu, transfers: &Transfers, screen: &Screen, shape: Shape) -> Result<Self, Error> {
        let cannot_present = || Error::NoWindow(format!("{} cannot present to it", gpu.name));
        // SAFETY: the name is a C string.
        let has_xlib = unsafe {
            gpu.entry.get_instance_proc_addr(gpu.instance.handle(), c"vkCreateXlibSurfaceKHR".as_ptr())
        }
        .is_some();
        if !has_xlib || !gpu.has_extension(ash::khr::swapchain::NAME) {
            return Err(cannot_present());
        }
        let extent = vk::Extent2D { width: shape.extent.width, height: shape.extent.height };
        let window = screen.open_window([extent.width, extent.height]);
        let info = vk::XlibSurfaceCreateInfoKHR::default().dpy(screen.display as *mut _).window(window as _);
        let surfaces = ash::khr::surface::Instance::new(&gpu.entry, &gpu.instance);
        // SAFETY: the window is of that display, which is never closed.
        unsafe {
            let surface = ash::khr::xlib_surface::Instance::new(&gpu.entry, &gpu.instance)
                .create_xlib_surface(&info, None)?;
            if surfaces.get_physical_device_surface_support(gpu.physical, gpu.family, surface) != Ok(true) {
                return Err(cannot_present());
            }
            let swapchains = ash::khr::swapchain::Device::new(&gpu.instance, &transfers.device);
            let acquired = transfers.device.create_fence(&Default::default(), None)?;
            Ok(Self {
                window,
                surfaces,
                swapchains,
                surface,
                swapchain: vk::SwapchainKHR::null(),
                extent,
                acquired,
            })
        }
    }

    pub fn suits(&self, shape: Shape) -> bool {
        [self.extent.width, self.extent.height] == [shape.extent.width, shape.extent.height]
    }

    fn create_swapchain(&mut self, gpu: &Gpu, shown: vk::Format) -> VkResult<()> {
        // A blit converts between sRGB and linear values, so the window is to be of the same kind.
        let is_srgb = |format| format_name(format).contains("SRGB");
        // SAFETY: the surface is alive, and the info takes what it offers.
        unsafe {
            let limits =
                self.surfaces.get_physical_device_surface_capabilities(gpu.physical, self.surface)?;
            let formats = self.surfaces.get_physical_device_surface_formats(gpu.physical, self.surface)?;
            let modes =
                self.surfaces.get_physical_device_surface_present_modes(gpu.physical, self.surface)?;
            let format =
                formats.iter().min_by_key(|own| (own.format != shown, is_srgb(own.format) != is_srgb(shown)));
            let format = format.ok_or(vk::Result::ERROR_FORMAT_NOT_SUPPORTED)?;
            let unpaced = [vk::PresentModeKHR::IMMEDIATE, vk::PresentModeKHR::MAILBOX]
                .into_iter()
                .find(|mode| modes.contains(mode));
            let alphas = limits.supported_composite_alpha.as_raw();
            if limits.current_extent.width != u32::MAX {
                self.extent = limits.current_extent;
            }
            let info = vk::SwapchainCreateInfoKHR::default()
                .surface(self.surface)
                .min_image_count(limits.min_image_count)
                .image_format(format.format)
                .image_color_space(format.color_space)
                .image_extent(self.extent)
                .image_array_layers(1)
                .image_usage(vk::ImageUsageFlags::TRANSFER_DST)
                .pre_transform(limits.current_transform)
                .composite_alpha(vk::CompositeAlphaFlagsKHR::from_raw(alphas & alphas.wrapping_neg()))
                .present_mode(unpaced.unwrap_or(vk::PresentModeKHR::FIFO))
                .clipped(true);
            self.swapchain = self.swapchains.create_swapchain(&info, None)?;
        }
        Ok(())
    }

    fn destroy_swapchain(&mut self, transfers: &Transfers) {
        // SAFETY: once the queue is idle, nothing uses it.
        unsafe {
            let _ = transfers.device.queue_wait_idle(transfers.queue);
            self.swapchains.destroy_swapchain(std::mem::take(&mut self.swapchain), None);
        }
    }

    /// # Safety
    /// The image is the device's, has that shape, and is in the general layout.
    unsafe fn present(&mut self, transfers: &Transfers, image: vk::Image, shape: Shape) -> VkResult<()> {
        const WRITTEN: ImageLayout = ImageLayout::TRANSFER_DST_OPTIMAL;
        let device = &transfers.device;
        // SAFETY: the caller's promise, and each step is waited for before the next.
        unsafe {
            let (index, _) = self.swapchains.acquire_next_image(
                self.swapchain,
                PATIENCE_NS,
                vk::Semaphore::null(),
                self.acquired,
            )?;
            device.wait_for_fences(&[self.acquired], true, PATIENCE_NS)?;
            device.reset_fences(&[self.acquired])?;
            let target = Subject {
                image: self.swapchains.get_swapchain_images(self.swapchain)?[index as usize],
                shape: Shape { extent: self.extent.into(), layers: 1, ..shape },
                layouts: &[ImageLayout::PRESENT_SRC_KHR],
            };
            let blit = whole_blit(FIRST_LAYER, [shape.extent, target.shape.extent]);
            let all = &target.shape.subresources();
            transfers.run(&[], |commands| {
                transfers.change_layouts(commands, target, all, |_| [ImageLayout::UNDEFINED, WRITTEN]);
                device.cmd_blit_image(
                    commands,
                    image,
                    ImageLayout::GENERAL,
                    target.image,
                    WRITTEN,
                    &[blit],
                    vk::Filter::NEAREST,
                );
                transfers.change_layouts(commands, target, all, |shown| [WRITTEN, shown]);
            })?;
            let swapchains = [self.swapchain];
            let indices = [index];
            self.swapchains.queue_present(
                transfers.queue,
                &vk::PresentInfoKHR::default().swapchains(&swapchains).image_indices(&indices),
            )?;
        }
        Ok(())
    }

    /// # Safety
    /// As for `present`.
    pub unsafe fn show(
        &mut self,
        gpu: &Gpu,
        transfers: &Transfers,
        image: vk::Image,
        shape: Shape,
    ) -> VkResult<()> {
        if self.swapchain == vk::SwapchainKHR::null() {
            self.create_swapchain(gpu, shape.format)?;
        }
        // SAFETY: the caller's promise.
        match unsafe { self.present(transfers, image, shape) } {
            Err(vk::Result::ERROR_OUT_OF_DATE_KHR) => self.destroy_swapchain(transfers),
            other => other?,
        }
        Ok(())
    }

    pub fn close(mut self, transfers: &Transfers, screen: &Screen) {
        self.destroy_swapchain(transfers);
        // SAFETY: nothing uses them any more.
        unsafe {
            self.surfaces.destroy_surface(self.surface, None);
            transfers.device.destroy_fence(self.acquired, None);
        }
        screen.close_window(self.window);
    }
}
