//! Acquires and presents the images that stand in for a swapchain's, and reads the pictures of frames.

use super::super::device::Device;
use super::super::state;
use super::super::window::Window;
use super::Player;
use crate::Error;
use crate::backend::Backend;
use crate::image::Image;
use ash::vk::{self, Handle};
use framelight_api::{VulkanHandle, added};
use framelight_history::Call;
use framelight_snapshot::vulkan::{Acquired, Command, Subject};
use framelight_structures::decoder::AsRecorded;
use framelight_structures::native::list;
use xxhash_rust::xxh3::xxh3_64;

/// Each swapchain of a present, with the index of its image.
///
/// # Safety
/// The info has been decoded.
unsafe fn presented(info: &vk::PresentInfoKHR) -> Vec<(u64, usize)> {
    // SAFETY: the caller's promise.
    let (swapchains, indices) = unsafe {
        (list(info.p_swapchains, info.swapchain_count), list(info.p_image_indices, info.swapchain_count))
    };
    swapchains.iter().zip(indices).map(|(swapchain, &index)| (swapchain.as_raw(), index as usize)).collect()
}

impl Device {
    /// Gives `action` an image that has been presented, which leaves it in the general layout here.
    fn with_presented<R>(
        &mut self,
        image: u64,
        action: impl FnOnce(&mut Self, Subject) -> Option<R>,
    ) -> Option<R> {
        let shape = self.memory.shape(image)?;
        let layouts = &vec![vk::ImageLayout::GENERAL; shape.layout_count()];
        action(self, Subject { image: Handle::from_raw(image), shape, layouts })
    }
}

impl Player<'_> {
    /// The program may rely on the image's last frame being done.
    pub(super) fn acquire(&mut self, index: u32, acquired: Acquired) -> Result<(), Error> {
        let Device { swapchains, schedule, transfers, .. } = self.device(index)?;
        if let Some(image) =
            swapchains.get(&acquired.swapchain).and_then(|swapchain| swapchain.images.get(acquired.index))
        {
            schedule.wait_for(transfers, image.presented_after)?;
        }
        Ok(())
    }

    /// # Safety
    /// The info has been decoded.
    pub(super) unsafe fn show(&mut self, index: u32, info: &vk::PresentInfoKHR) -> Result<(), Error> {
        let Some(device) = &mut self.devices[index as usize] else { return Ok(()) };
        // SAFETY: the caller's promise.
        for (handle, place) in unsafe { presented(info) } {
            let Some(image) =
                device.swapchains.get_mut(&handle).and_then(|swapchain| swapchain.images.get_mut(place))
            else {
                continue;
            };
            image.presented_after = device.schedule.submitted;
            let image = image.real;
            if let Some(expected) = self.expected_picture.take().filter(|_| self.checks_pictures) {
                let texels = device.with_presented(image, |device, subject| {
                    // SAFETY: the image has that layout, and every image may be the source of a transfer.
                    unsafe { device.transfers.read_image(subject, &subject.shape.subresources(), &[]) }.ok()
                });
                self.fidelity
                    .add_picture(self.frame, texels.is_some_and(|texels| xxh3_64(&texels) == expected));
            }
            if let Some((screen, shape)) = self.screen.as_ref().zip(device.memory.shape(image))
                && let Some(swapchain) = device.swapchains.get_mut(&handle)
            {
                let spare =
                    device.spare_window.take_if(|window| swapchain.window.is_none() && window.suits(shape));
                let window = match swapchain.window.take().or(spare) {
                    Some(window) => window,
                    None => Window::open(&self.gpu, &device.transfers, screen, shape)?,
                };
                // SAFETY: the image is the device's, and has been presented.
                unsafe {
                    swapchain.window.insert(window).show(
                        &self.gpu,
                        &device.transfers,
                        Handle::from_raw(image),
                        shape,
                    )
                }?;
                device.close_spare_window(Some(screen));
            }
        }
        Ok(())
    }

    /// The program's handle for the first image that a present shows.
    pub(crate) fn presented_image(&mut self, call: Call) -> Option<u64> {
        let function = framelight_api::function(call.function.into())
            .filter(|_| Command::of(call.function.into()) == Command::QueuePresent)?;
        self.decoder.decode(function, call.inputs, call.outputs, &mut AsRecorded).ok()?;
        // SAFETY: the call has been decoded.
        let (swapchain, place) = *unsafe { presented(self.pointee(1).ok()?) }.first()?;
        let device = self.object(VulkanHandle::VkSwapchainKHR, swapchain)?.device;
        Some(self.device(device).ok()?.swapchains.get(&swapchain)?.images.get(place)?.recorded)
    }

    fn read_presented(&mut self, recorded: u64) -> Option<Image> {
        let image = self.object(VulkanHandle::VkImage, recorded)?;
        self.devices[image.device as usize].as_mut()?.with_presented(image.real, |device, subject| {
            let first = subject.shape.subresources().into_iter().next()?;
            // SAFETY: the image is the device's, and has that layout.
            unsafe { device.read_picture(&self.gpu, subject, &[first], subject.shape.format) }
        })
    }

    /// Runs a command that ends a frame, and reads what it shows or, for a submit, what it last drew to.
    pub(crate) fn run_for_picture(
        &mut self,
        command: &framelight_capture::Command,
    ) -> Result<Option<Image>, Error> {
        let Some(call) = self.call_of(command) else { return Ok(None) };
        let drawn = state::last_drawn_view(self, call);
        self.run(command)?;
        Ok(match drawn {
            Some(view) => state::read_view(self, view, vk::ImageAspectFlags::COLOR),
            None => self.presented_image(call).and_then(|image| self.read_presented(image)),
        })
    }

    /// Whether a call does nothing but show a frame, or check its picture.
    pub(crate) fn only_shows(&self, call: Call) -> bool {
        let number = usize::from(call.function);
        number == added::VK_PICTURE || Command::of(number) == Command::QueuePresent
    }

    /// Tells the probe that a frame has ended, since there is no present for it to see.
    pub(crate) fn end_measured_frame(&mut self) -> Result<(), Error> {
        let Some((probe, device)) = self.probe.zip(self.devices.iter().flatten().last()) else {
            return Ok(());
        };
        let transfers = &device.transfers;
        // SAFETY: the queue is the device's.
        unsafe {
            (probe.end_frame)(transfers.queue.as_raw());
            Ok(transfers.device.queue_wait_idle(transfers.queue)?)
        }
    }
}
