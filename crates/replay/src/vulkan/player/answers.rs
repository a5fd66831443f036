//! Asks this driver what the program asked its own, where later calls or memory hold the answer.

use super::super::device::Device;
use super::Player;
use crate::Error;
use ash::vk::{self, Handle};
use framelight_api::Function;
use framelight_history::Call;
use framelight_snapshot::vulkan::Command;
use framelight_structures::native::{bytes_at, list_at};
use std::ops::Range;

impl Player<'_> {
    /// Returns whether the call is such a question.
    ///
    /// # Safety
    /// The call has been decoded.
    pub(super) unsafe fn ask_again(
        &mut self,
        device: u32,
        function: &Function,
        call: Call,
    ) -> Result<bool, Error> {
        let words = self.decoder.words;
        // SAFETY: the caller's promise.
        unsafe {
            match Command::of(call.function.into()) {
                Command::GetBufferDeviceAddress => {
                    let buffer = self.pointee::<vk::BufferDeviceAddressInfo>(1)?.buffer.as_raw();
                    let bytes = self.device(device)?.memory.buffer_bytes(buffer).unwrap_or(0);
                    if let Some((recorded, real)) =
                        self.decoder.result.zip(self.call_driver(device, function, call)?)
                    {
                        self.translation.relocation.add_buffer(recorded, real, bytes);
                        self.follow_moves(recorded..recorded.saturating_add(bytes))?;
                    }
                }
                Command::GetAccelerationStructureDeviceAddress => {
                    if let Some((recorded, real)) =
                        self.decoder.result.zip(self.call_driver(device, function, call)?)
                    {
                        self.translation.relocation.add_word(recorded, real);
                        self.follow_moves(recorded..recorded.saturating_add(1))?;
                    }
                }
                Command::GetDescriptor => {
                    self.ask_for_descriptors(device, function, call, &[[words[3], words[2]]])?
                }
                Command::GetRayTracingShaderGroupHandles => {
                    self.ask_for_descriptors(device, function, call, &[[words[5], words[4]]])?
                }
                Command::WriteResourceDescriptors | Command::WriteSamplerDescriptors => {
                    self.ask_for_descriptors(device, function, call, list_at(words[3], words[1]))?
                }
                Command::GetDescriptorSetLayoutSize => self.expect_same(device, function, call, 2)?,
                Command::GetDescriptorSetLayoutBindingOffset => {
                    self.expect_same(device, function, call, 3)?
                }
                Command::GetImageSubresourceLayout => {
                    self.ask_for_layout(device, words[1], *self.pointee(2)?, *self.pointee(3)?)?
                }
                Command::GetImageSubresourceLayout2 => {
                    let subresource = self.pointee::<vk::ImageSubresource2KHR>(2)?.image_subresource;
                    let layout = self.pointee::<vk::SubresourceLayout2KHR>(3)?.subresource_layout;
                    self.ask_for_layout(device, words[1], subresource, layout)?
                }
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    /// Rewrites those of the program's words in memory that now lead elsewhere.
    fn follow_moves(&mut self, words: Range<u64>) -> Result<(), Error> {
        let relocation = &mut self.translation.relocation;
        if std::mem::take(&mut relocation.has_moved) {
            for Device { memory, transfers, .. } in self.devices.iter_mut().flatten() {
                memory.rewrite_again(transfers, &relocation.forward, words.clone())?;
            }
        }
        Ok(())
    }

    /// # Safety
    /// The call has been decoded, and writes its answers at these addresses, with these sizes.
    unsafe fn ask_for_descriptors(
        &mut self,
        device: u32,
        function: &Function,
        call: Call,
        places: &[[u64; 2]],
    ) -> Result<(), Error> {
        if places.iter().any(|&[address, _]| address == 0) {
            self.fidelity.left_out += 1;
            return Ok(());
        }
        // SAFETY: the caller's promise.
        let read_one = |&[address, bytes]: &[u64; 2]| unsafe { bytes_at(address, bytes) }.to_vec();
        let read = || places.iter().map(read_one).collect::<Vec<_>>();
        let recorded = read();
        self.call_driver(device, function, call)?;
        for (recorded, real) in recorded.iter().zip(read()) {
            if !self.translation.relocation.add_descriptor(recorded, &real) {
                let doubt = format!(
                    "{} gives other bytes here, and not all of them can be found in memory",
                    function.name
                );
                self.fidelity.doubts.insert(doubt);
            }
        }
        self.follow_moves(0..u64::MAX)
    }

    /// # Safety
    /// The call has been decoded, and writes a size through the pointer at that position.
    unsafe fn expect_same(
        &mut self,
        device: u32,
        function: &Function,
        call: Call,
        position: usize,
    ) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        let recorded = *unsafe { self.pointee::<u64>(position) }?;
        self.call_driver(device, function, call)?;
        // SAFETY: the same.
        let real = *unsafe { self.pointee::<u64>(position) }?;
        if recorded == real {
            return Ok(());
        }
        let lack = format!(
            "the program's layout of descriptors in memory ({} gives {real} for {recorded})",
            function.name
        );
        Err(Error::Unsuitable { device: self.gpu.name.clone(), lacks: vec![lack] })
    }

    fn ask_for_layout(
        &mut self,
        index: u32,
        image: u64,
        subresource: vk::ImageSubresource,
        recorded: vk::SubresourceLayout,
    ) -> Result<(), Error> {
        let Device { memory, transfers, .. } = self.device(index)?;
        if memory.is_linear(image) {
            // SAFETY: the image is the device's, and the program asked about that subresource.
            let real = unsafe {
                transfers.device.get_image_subresource_layout(Handle::from_raw(image), subresource)
            };
            memory.add_layout(image, [recorded, real]);
        }
        Ok(())
    }
}
