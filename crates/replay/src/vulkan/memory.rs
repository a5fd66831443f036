//! Stands in for one device's allocations, whatever types, sizes and alignments they had.
//!
//! Buffers keep their offsets in one block for each of the program's allocations, since programs rely on buffers
//! that overlap. That block is made when it is first needed, and its type is then known. A buffer that does not fit
//! there gets a block of its own. So does every image, whose size is the driver's affair. The program's writes go to
//! each place that stands for those bytes.

use super::relocation::{Mapping, WORD_BYTES};
use ash::prelude::VkResult;
use ash::vk::{self, Handle, MemoryPropertyFlags as Properties};
use framelight_snapshot::vulkan::{Binding, Shape, Transfers, memory_type};
use rangemap::RangeSet;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::ops::Range;

const MAPPABLE: Properties =
    Properties::from_raw(Properties::HOST_VISIBLE.as_raw() | Properties::HOST_COHERENT.as_raw());
/// A buffer at the end of an allocation may need a little more room here.
const SLACK_BYTES: u64 = 4096;

struct Block {
    memory: vk::DeviceMemory,
    kind: u32,
    bytes: u64,
    /// Null unless the host can write it.
    mapped: *mut u8,
}

impl Block {
    fn new(
        transfers: &Transfers,
        needs: vk::MemoryRequirements,
        properties: Properties,
        flags: vk::MemoryAllocateFlags,
    ) -> VkResult<Self> {
        let needed =
            if properties.contains(Properties::HOST_VISIBLE) { MAPPABLE } else { Properties::empty() };
        let preferred = properties & (Properties::DEVICE_LOCAL | Properties::HOST_CACHED);
        let choices = [
            (needed, preferred),
            (needed, Properties::HOST_CACHED),
            (Properties::empty(), Properties::empty()),
        ];
        let mut failure = vk::Result::ERROR_OUT_OF_DEVICE_MEMORY;
        // A heap that is both local and visible may be small.
        for kind in choices.into_iter().filter_map(|(needed, preferred)| {
            memory_type(&transfers.memory, needs.memory_type_bits, needed, preferred)
        }) {
            let mut link = vk::MemoryAllocateFlagsInfo::default().flags(flags);
            let info = vk::MemoryAllocateInfo::default().allocation_size(needs.size).memory_type_index(kind);
            // SAFETY: the info is valid, and only memory of a visible type is mapped.
            unsafe {
                match transfers
                    .device
                    .allocate_memory(&if flags.is_empty() { info } else { info.push_next(&mut link) }, None)
                {
                    Err(status) => failure = status,
                    Ok(memory) => {
                        let mut block =
                            Self { memory, kind, bytes: needs.size, mapped: std::ptr::null_mut() };
                        if transfers.memory.memory_types[kind as usize].property_flags.contains(MAPPABLE) {
                            block.mapped = transfers
                                .device
                                .map_memory(memory, 0, vk::WHOLE_SIZE, Default::default())?
                                .cast();
                        }
                        return Ok(block);
                    }
                }
            }
        }
        Err(failure)
    }

    /// `None` unless all of that is mapped.
    fn part(&mut self, offset: u64, bytes: u64) -> Option<&mut [u8]> {
        let is_inside = offset.checked_add(bytes).is_some_and(|end| end <= self.bytes);
        // SAFETY: the mapping lasts as long as the block. The GPU is kept from it as the program kept its own.
        (is_inside && !self.mapped.is_null()).then(|| unsafe {
            std::slice::from_raw_parts_mut(self.mapped.add(offset as usize), bytes as usize)
        })
    }

    /// Returns whether it could.
    fn write(&mut self, offset: u64, data: &[u8]) -> bool {
        self.part(offset, data.len() as u64).map(|part| part.copy_from_slice(data)).is_some()
    }

    fn free(self, transfers: &Transfers) {
        // SAFETY: the program had the GPU done with it by now.
        unsafe { transfers.device.free_memory(self.memory, None) };
    }
}

#[derive(Default)]
struct Allocation {
    bytes: u64,
    properties: Properties,
    flags: vk::MemoryAllocateFlags,
    block: Option<Block>,
    /// The buffers that are bound to it, those among them with blocks of their own, and its linear images.
    buffers: FxHashSet<u64>,
    displaced: Vec<u64>,
    linear_images: Vec<u64>,
    /// The offsets of its images that may share their texels.
    alias_offsets: FxHashMap<u64, u64>,
    /// What the program has written, if that is being followed.
    written: RangeSet<u64>,
    /// By offset, the program's value of each word that has been rewritten.
    rewritten: BTreeMap<u64, u64>,
}

struct Buffer {
    bytes: u64,
    home: Option<Binding>,
    own_block: Option<Block>,
}

struct Image {
    shape: Shape,
    block: Block,
    home: Option<Binding>,
    is_linear: bool,
    may_alias: bool,
    /// For each subresource that the program has asked about: where it lay then, and where it lies here.
    layouts: Vec<[vk::SubresourceLayout; 2]>,
}

/// The part of `data`, which lies at `offset`, that is within `span`, with its offset there.
fn within(span: Range<u64>, offset: u64, data: &[u8]) -> Option<(u64, &[u8])> {
    let start = span.start.max(offset);
    let end = span.end.min(offset + data.len() as u64);
    (start < end).then(|| (start - span.start, &data[(start - offset) as usize..(end - offset) as usize]))
}

impl Buffer {
    fn span(&self) -> Range<u64> {
        let start = self.home.map_or(0, |home| home.offset);
        start..start.saturating_add(self.bytes)
    }
}

impl Image {
    /// `offset` is within the program's allocation.
    fn write(&mut self, offset: u64, data: &[u8]) {
        let start = self.home.map_or(0, |home| home.offset);
        if self.layouts.is_empty()
            && let Some((place, part)) = within(start..start + self.block.bytes, offset, data)
        {
            self.block.write(place, part);
        }
        for [recorded, real] in &self.layouts {
            let first = start + recorded.offset;
            let pitch = recorded.row_pitch.max(1);
            let Some((place, part)) = within(first..first.saturating_add(recorded.size), offset, data) else {
                continue;
            };
            for row in place / pitch..(place + part.len() as u64).div_ceil(pitch) {
                if let Some((column, texels)) =
                    within(row * pitch..row * pitch + pitch.min(real.row_pitch), place, part)
                {
                    let at = real.offset + row * real.row_pitch + column;
                    let room = self.block.bytes.saturating_sub(at) as usize;
                    self.block.write(at, &texels[..texels.len().min(room)]);
                }
            }
        }
    }
}

/// Allocations are by the program's handles, and buffers and images by this run's.
#[derive(Default)]
pub struct Memory {
    allocations: FxHashMap<u64, Allocation>,
    buffers: FxHashMap<u64, Buffer>,
    images: FxHashMap<u64, Image>,
    /// A snapshot will need to know what the program has written.
    pub follows_writes: bool,
    /// Resources that shared memory in the program no longer do.
    pub has_lost_alias: bool,
}

impl Memory {
    pub fn allocate(&mut self, handle: u64, bytes: u64, flags: vk::MemoryAllocateFlags) {
        self.allocations.insert(handle, Allocation { bytes, flags, ..Allocation::default() });
    }

    pub fn set_properties(&mut self, handle: u64, properties: Properties) {
        if let Some(allocation) = self.allocations.get_mut(&handle) {
            allocation.properties = properties;
        }
    }

    pub fn free(&mut self, transfers: &Transfers, handle: u64) {
        if let Some(block) = self.allocations.remove(&handle).and_then(|allocation| allocation.block) {
            block.free(transfers);
        }
    }

    pub fn add_buffer(&mut self, buffer: u64, bytes: u64) {
        self.buffers.insert(buffer, Buffer { bytes, home: None, own_block: None });
    }

    pub fn buffer_bytes(&self, buffer: u64) -> Option<u64> {
        Some(self.buffers.get(&buffer)?.bytes)
    }

    pub fn bind_buffer(&mut self, transfers: &Transfers, handle: u64, home: Binding) -> VkResult<()> {
        let (Some(buffer), Some(allocation)) =
            (self.buffers.get_mut(&handle), self.allocations.get_mut(&home.memory))
        else {
            return Ok(());
        };
        let real = vk::Buffer::from_raw(handle);
        // SAFETY: the buffer is the device's.
        let needs = unsafe { transfers.device.get_buffer_memory_requirements(real) };
        let block = match &mut allocation.block {
            Some(block) => block,
            empty => {
                let whole = needs.size(allocation.bytes.saturating_add(SLACK_BYTES));
                empty.insert(Block::new(transfers, whole, allocation.properties, allocation.flags)?)
            }
        };
        buffer.home = Some(home);
        allocation.buffers.insert(handle);
        let fits = needs.memory_type_bits >> block.kind & 1 == 1
            && home.offset.is_multiple_of(needs.alignment.max(1))
            && home.offset.saturating_add(needs.size) <= block.bytes;
        if fits {
            // SAFETY: it suits the buffer.
            return unsafe { transfers.device.bind_buffer_memory(real, block.memory, home.offset) };
        }
        let own =
            buffer.own_block.insert(Block::new(transfers, needs, allocation.properties, allocation.flags)?);
        // SAFETY: it was made for the buffer.
        unsafe { transfers.device.bind_buffer_memory(real, own.memory, 0) }?;
        allocation.displaced.push(handle);
        if let Some(data) = block.part(home.offset, buffer.bytes) {
            Self::write_buffer(transfers, handle, buffer, 0, data)?;
        }
        let span = buffer.span();
        let mut others = allocation
            .buffers
            .iter()
            .filter(|&&other| other != handle)
            .filter_map(|other| self.buffers.get(other));
        self.has_lost_alias |=
            others.any(|other| other.span().start < span.end && span.start < other.span().end);
        Ok(())
    }

    /// The caller destroys the buffer itself.
    pub fn remove_buffer(&mut self, transfers: &Transfers, handle: u64) {
        let Some(buffer) = self.buffers.remove(&handle) else { return };
        if let Some(allocation) = buffer.home.and_then(|home| self.allocations.get_mut(&home.memory)) {
            allocation.buffers.remove(&handle);
            allocation.displaced.retain(|&other| other != handle);
        }
        if let Some(block) = buffer.own_block {
            block.free(transfers);
        }
    }

    /// Gives a new image its memory.
    pub fn add_image(
        &mut self,
        transfers: &Transfers,
        image: vk::Image,
        info: &vk::ImageCreateInfo,
    ) -> VkResult<()> {
        let is_linear = info.tiling == vk::ImageTiling::LINEAR;
        let properties = if is_linear { MAPPABLE } else { Properties::DEVICE_LOCAL };
        // SAFETY: the image is the device's, and the block is made for it.
        let block = unsafe {
            let block = Block::new(
                transfers,
                transfers.device.get_image_memory_requirements(image),
                properties,
                Default::default(),
            )?;
            transfers.device.bind_image_memory(image, block.memory, 0)?;
            block
        };
        let may_alias = info.flags.contains(vk::ImageCreateFlags::ALIAS);
        let own =
            Image { shape: Shape::of(info), block, home: None, is_linear, may_alias, layouts: Vec::new() };
        self.images.insert(image.as_raw(), own);
        Ok(())
    }

    pub fn shape(&self, image: u64) -> Option<Shape> {
        Some(self.images.get(&image)?.shape)
    }

    pub fn is_linear(&self, image: u64) -> bool {
        self.images.get(&image).is_some_and(|image| image.is_linear)
    }

    pub fn bind_image(&mut self, handle: u64, home: Binding) {
        let (Some(image), Some(allocation)) =
            (self.images.get_mut(&handle), self.allocations.get_mut(&home.memory))
        else {
            return;
        };
        image.home = Some(home);
        if image.may_alias {
            self.has_lost_alias |= allocation.alias_offsets.insert(home.offset, handle).is_some();
        }
        if image.is_linear {
            allocation.linear_images.push(handle);
            self.fill_linear_image(handle);
        }
    }

    /// `layouts` says where a subresource lay for the program, and where it lies here.
    pub fn add_layout(&mut self, handle: u64, layouts: [vk::SubresourceLayout; 2]) {
        let Some(image) = self.images.get_mut(&handle).filter(|image| image.is_linear) else { return };
        if image.layouts.iter().all(|[known, _]| known.offset != layouts[0].offset) {
            image.layouts.push(layouts);
            let [recorded, real] = layouts.map(|layout| (layout.offset, layout.row_pitch));
            if recorded != real {
                self.fill_linear_image(handle);
            }
        }
    }

    /// With what the program has written there already.
    fn fill_linear_image(&mut self, handle: u64) -> Option<()> {
        let image = self.images.get_mut(&handle)?;
        let home = image.home?;
        let block = self.allocations.get_mut(&home.memory)?.block.as_mut()?;
        image.write(home.offset, block.part(home.offset, block.bytes.checked_sub(home.offset)?)?);
        Some(())
    }

    /// The caller destroys the image itself.
    pub fn remove_image(&mut self, transfers: &Transfers, handle: u64) {
        let Some(image) = self.images.remove(&handle) else { return };
        if let Some(allocation) = image.home.and_then(|home| self.allocations.get_mut(&home.memory)) {
            allocation.linear_images.retain(|&other| other != handle);
            allocation.alias_offsets.retain(|_, other| *other != handle);
        }
        image.block.free(transfers);
    }

    fn write_buffer(
        transfers: &Transfers,
        handle: u64,
        buffer: &mut Buffer,
        offset: u64,
        data: &[u8],
    ) -> VkResult<()> {
        if buffer.own_block.as_mut().is_some_and(|block| block.write(offset, data)) {
            return Ok(());
        }
        // SAFETY: the callers keep within the buffer, and every buffer may be the destination of a transfer.
        unsafe { transfers.write_buffer(Handle::from_raw(handle), offset, data) }
    }

    /// Writes the program's bytes, with this run's addresses in them.
    pub fn write(
        &mut self,
        transfers: &Transfers,
        mapping: &Mapping,
        place: Binding,
        data: &[u8],
    ) -> VkResult<()> {
        let span = place.offset..place.offset.saturating_add(data.len() as u64);
        let Some(allocation) =
            self.allocations.get_mut(&place.memory).filter(|own| span.end <= own.bytes && !span.is_empty())
        else {
            return Ok(());
        };
        if self.follows_writes {
            allocation.written.insert(span.clone());
        }
        let overwritten: Vec<_> = allocation.rewritten.range(span).map(|(&offset, _)| offset).collect();
        for offset in overwritten {
            allocation.rewritten.remove(&offset);
        }
        let found = mapping.find(place.offset, data);
        if found.is_empty() {
            return self.put(transfers, place, data);
        }
        let mut data = data.to_vec();
        for (index, old, new) in found {
            allocation.rewritten.insert(place.offset + index as u64, old);
            data[index..][..WORD_BYTES].copy_from_slice(&new.to_le_bytes());
        }
        self.put(transfers, place, &data)
    }

    /// A program that is given an old address for a new buffer need not write it again, but a replay must.
    pub fn rewrite_again(
        &mut self,
        transfers: &Transfers,
        mapping: &Mapping,
        moved: Range<u64>,
    ) -> VkResult<()> {
        let mut words = Vec::new();
        for (&memory, allocation) in &self.allocations {
            for (&offset, &old) in allocation.rewritten.iter().filter(|(_, old)| moved.contains(old)) {
                words.push((Binding { memory, offset }, mapping.get(old).unwrap_or(old)));
            }
        }
        words.into_iter().try_for_each(|(place, word)| self.put(transfers, place, &word.to_le_bytes()))
    }

    fn put(
        &mut self,
        transfers: &Transfers,
        Binding { memory, offset }: Binding,
        data: &[u8],
    ) -> VkResult<()> {
        let Some(allocation) = self.allocations.get_mut(&memory) else { return Ok(()) };
        let block = match &mut allocation.block {
            Some(block) => block,
            empty => {
                let needs = vk::MemoryRequirements {
                    size: allocation.bytes + SLACK_BYTES,
                    alignment: 1,
                    memory_type_bits: u32::MAX,
                };
                empty.insert(Block::new(
                    transfers,
                    needs,
                    allocation.properties | MAPPABLE,
                    allocation.flags,
                )?)
            }
        };
        let is_mapped = block.write(offset, data);
        let others: &mut dyn Iterator<Item = &u64> =
            if is_mapped { &mut allocation.displaced.iter() } else { &mut allocation.buffers.iter() };
        for handle in others {
            if let Some(buffer) = self.buffers.get_mut(handle)
                && let Some((place, part)) = within(buffer.span(), offset, data)
            {
                Self::write_buffer(transfers, *handle, buffer, place, part)?;
            }
        }
        for handle in &allocation.linear_images {
            if let Some(image) = self.images.get_mut(handle) {
                image.write(offset, data);
            }
        }
        Ok(())
    }

    /// With the program's addresses in it. The GPU must be idle. `None` if the buffer has no such part.
    pub fn read_buffer(
        &mut self,
        transfers: &Transfers,
        backward: &Mapping,
        handle: u64,
        offset: u64,
        bytes: u64,
    ) -> Option<Vec<u8>> {
        let buffer = self
            .buffers
            .get_mut(&handle)
            .filter(|buffer| offset.checked_add(bytes).is_some_and(|end| end <= buffer.bytes))?;
        let home = buffer.home?;
        let shared = self.allocations.get_mut(&home.memory)?.block.as_mut()?;
        let mapped = match &mut buffer.own_block {
            Some(own) => own.part(offset, bytes),
            None => shared.part(home.offset + offset, bytes),
        };
        let mut data = match mapped {
            Some(mapped) => mapped.to_vec(),
            None if bytes == 0 => Vec::new(),
            // SAFETY: the buffer has that part, and every buffer may be the source of a transfer.
            None => unsafe { transfers.read_buffer(Handle::from_raw(handle), offset, bytes) }.ok()?,
        };
        backward.rewrite(home.offset + offset, &mut data);
        Some(data)
    }

    /// Gives what the program has written where there is no buffer. A later one may be bound there.
    pub fn for_each_loose_write(&mut self, backward: &Mapping, mut visit: impl FnMut(Binding, &[u8])) {
        for (&memory, allocation) in &mut self.allocations {
            let mut loose = allocation.written.clone();
            for buffer in allocation
                .buffers
                .iter()
                .filter_map(|handle| self.buffers.get(handle))
                .filter(|buffer| buffer.bytes > 0)
            {
                loose.remove(buffer.span());
            }
            for span in loose {
                let Some(data) =
                    allocation.block.as_mut().and_then(|block| block.part(span.start, span.end - span.start))
                else {
                    continue;
                };
                let mut data = data.to_vec();
                backward.rewrite(span.start, &mut data);
                visit(Binding { memory, offset: span.start }, &data);
            }
        }
    }
}
