//! Runs the calls that the probe or a snapshot added.

use super::super::device::Device;
use super::super::translation::portable_layout;
use super::Player;
use crate::Error;
use ash::vk::{self, Handle};
use framelight_api::sizes::Layout;
use framelight_api::{Function, VulkanHandle, added};
use framelight_history::Call;
use framelight_snapshot::vulkan::{Binding, Signal, Subject};
use framelight_wire::attachment::{Attachment, MAX_STORED_BYTES, PIECE_BYTES};
use std::borrow::Cow;
use xxhash_rust::xxh3::Xxh3Default;

impl Player<'_> {
    pub(super) fn run_added(&mut self, function: &Function, call: Call) -> Result<(), Error> {
        let word = |position| call.word(function, position);
        let malformed = Error::Malformed(self.call);
        match usize::from(call.function) {
            added::VK_PICTURE => self.expected_picture = Some(word(0)),
            added::VK_MISSING => {
                let what = call.attachment(function, 0).ok_or(malformed)?.kept;
                self.fidelity.missing.insert(String::from_utf8_lossy(what).into());
            }
            added::VK_MEMORY_TYPE => {
                if let Some(memory) = self.object(VulkanHandle::VkDeviceMemory, word(0)) {
                    self.device(memory.device)?
                        .memory
                        .set_properties(word(0), vk::MemoryPropertyFlags::from_raw(word(1) as u32));
                }
            }
            added::VK_WRITE => {
                let data = call.attachment(function, 2).ok_or(malformed)?;
                self.write(Binding { memory: word(0), offset: word(1) }, data, word(4) != 0)?;
            }
            added::VK_READBACK if self.checks_pictures => {
                let [offset, row_bytes, row_stride, rows, image_stride, images] =
                    [2, 3, 4, 5, 6, 7].map(word);
                self.compare_readback(
                    word(0),
                    word(1),
                    Layout { offset, row_bytes, row_stride, rows, image_stride, images },
                )?;
            }
            added::VK_HOST_DATA => {
                let data = self.whole(call.attachment(function, 1).ok_or(malformed)?);
                self.translation.host_data.insert(word(0), data.into_owned());
            }
            added::VK_IMAGE => {
                let (layouts, texels) =
                    call.attachment(function, 2).zip(call.attachment(function, 3)).ok_or(malformed)?;
                self.restore_image(word(0), layouts.kept, texels)?;
            }
            added::VK_TIMELINE => {
                if let Some(semaphore) = self.object(VulkanHandle::VkSemaphore, word(0)) {
                    let Device { schedule, transfers, .. } = self.device(semaphore.device)?;
                    schedule.signal(transfers, Signal { semaphore: word(0), value: word(1) })?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Zeros stand in for what has been lost.
    fn whole<'d>(&mut self, data: Attachment<'d>) -> Cow<'d, [u8]> {
        if data.pieces.is_empty() && data.is_whole() {
            return data.kept.into();
        }
        let mut joined = Vec::new();
        for piece in data.pieces.iter().map_while(|hash| self.translation.payloads.piece(hash)) {
            joined.extend_from_slice(&piece);
        }
        self.fidelity.missing_data += u64::from(joined.len() as u64 != data.total_bytes);
        joined.resize(data.total_bytes.min(MAX_STORED_BYTES) as usize, 0);
        joined.into()
    }

    fn write(&mut self, place: Binding, data: Attachment, is_after_idle: bool) -> Result<(), Error> {
        let Some(allocation) = self.object(VulkanHandle::VkDeviceMemory, place.memory) else { return Ok(()) };
        let Some(device) = &mut self.devices[allocation.device as usize] else { return Ok(()) };
        if is_after_idle {
            device.wait_for_all()?;
        }
        let mapping = &self.translation.relocation.forward;
        let mut is_whole = data.is_whole() || !data.pieces.is_empty();
        device.memory.write(&device.transfers, mapping, place, data.kept)?;
        for (index, hash) in data.pieces.iter().enumerate() {
            let offset = place.offset.saturating_add((index * PIECE_BYTES) as u64);
            match self.translation.payloads.piece(hash) {
                Some(piece) => {
                    device.memory.write(&device.transfers, mapping, Binding { offset, ..place }, &piece)?
                }
                None => is_whole = false,
            }
        }
        self.fidelity.missing_data += u64::from(!is_whole);
        Ok(())
    }

    fn compare_readback(&mut self, buffer: u64, recorded_hash: u64, layout: Layout) -> Result<(), Error> {
        let Some(buffer) = self.object(VulkanHandle::VkBuffer, buffer) else { return Ok(()) };
        let Some(device) = &mut self.devices[buffer.device as usize] else { return Ok(()) };
        device.wait_for_all()?;
        let rows = Layout { offset: 0, ..layout };
        let backward = &self.translation.relocation.backward;
        // Rows that lie on one another would take any time to hash.
        let bytes = rows
            .bytes()
            .filter(|&bytes| rows.rows.saturating_mul(rows.images).saturating_mul(rows.row_bytes) <= bytes);
        let data = bytes.and_then(|bytes| {
            device.memory.read_buffer(&device.transfers, backward, buffer.real, layout.offset, bytes)
        });
        let mut hash = Xxh3Default::new();
        for row in rows.rows_in(&data.ok_or(Error::Malformed(self.call))?) {
            hash.update(row);
        }
        self.fidelity.add_readback(self.call, hash.digest() == recorded_hash);
        Ok(())
    }

    fn restore_image(&mut self, image: u64, layouts: &[u8], texels: Attachment) -> Result<(), Error> {
        let Some(image) = self.object(VulkanHandle::VkImage, image) else { return Ok(()) };
        let texels = self.whole(texels);
        let layout = |&bytes| portable_layout(vk::ImageLayout::from_raw(i32::from_le_bytes(bytes)));
        let layouts: Vec<_> = layouts.as_chunks().0.iter().map(layout).collect();
        let device = self.device(image.device)?;
        if let Some(shape) = device.memory.shape(image.real) {
            let subject = Subject { image: Handle::from_raw(image.real), shape, layouts: &layouts };
            // SAFETY: the image has that shape, and every image may be the destination of a transfer.
            unsafe { device.transfers.write_image(subject, &texels) }?;
        }
        Ok(())
    }
}
