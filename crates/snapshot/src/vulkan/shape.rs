//! The size and the format of an image, and where its texels lie when they are copied to a buffer.

use alloc::vec::Vec;
use ash::vk::{self, ImageAspectFlags as Aspect};
use framelight_api::formats::Format;
use framelight_api::sizes::Layout;

/// No device has images with more levels or layers than these.
const MOST_LEVELS: u32 = 32;
const MOST_LAYERS: u32 = 1 << 16;

#[derive(Clone, Copy)]
pub struct Shape {
    pub format: vk::Format,
    pub extent: vk::Extent3D,
    pub levels: u32,
    pub layers: u32,
    pub samples: u32,
}

/// One aspect of one layer of one level.
#[derive(Clone, Copy)]
pub struct Subresource {
    pub aspect: Aspect,
    pub level: u32,
    pub layer: u32,
}

/// The part of a copy's description that says where its texels lie in a buffer or in the host's memory.
#[derive(Clone, Copy)]
pub struct Placement {
    pub offset: u64,
    pub row_length: u32,
    pub image_height: u32,
    pub subresource: vk::ImageSubresourceLayers,
    pub extent: vk::Extent3D,
}

impl Shape {
    pub fn of(info: &vk::ImageCreateInfo) -> Self {
        Self {
            format: info.format,
            extent: info.extent,
            levels: info.mip_levels.min(MOST_LEVELS),
            layers: info.array_layers.min(MOST_LAYERS),
            samples: info.samples.as_raw(),
        }
    }

    pub fn of_swapchain(info: &vk::SwapchainCreateInfoKHR) -> Self {
        Self {
            format: info.image_format,
            extent: info.image_extent.into(),
            levels: 1,
            layers: info.image_array_layers.min(MOST_LAYERS),
            samples: 1,
        }
    }

    pub fn described_format(&self) -> Option<&'static Format> {
        Format::of(self.format.as_raw() as u32)
    }

    /// Whether a copy can take its texels to a buffer and back.
    pub fn is_copyable(&self) -> bool {
        self.samples == 1 && self.described_format().is_some_and(|format| !format.has_planes)
    }

    pub fn aspects(&self) -> &'static [Aspect] {
        let has = |channel| self.described_format().is_some_and(|format| format.component(channel).is_some());
        match (has(b'D'), has(b'S')) {
            (true, true) => &[Aspect::DEPTH, Aspect::STENCIL],
            (true, false) => &[Aspect::DEPTH],
            (false, true) => &[Aspect::STENCIL],
            (false, false) => &[Aspect::COLOR],
        }
    }

    /// The size of a block of one aspect in a buffer, where 24 bits of depth take 32.
    pub fn block_bytes(&self, aspect: Aspect) -> Option<u64> {
        let format = self.described_format()?;
        Some(match aspect {
            Aspect::COLOR if !format.has_planes => format.block_bytes.into(),
            Aspect::DEPTH => u64::from(format.component(b'D')?.bits / 8).next_power_of_two(),
            Aspect::STENCIL => 1,
            _ => return None,
        })
    }

    pub fn level_extent(&self, level: u32) -> vk::Extent3D {
        let side = |full: u32| full.checked_shr(level).unwrap_or(0).max(1);
        vk::Extent3D {
            width: side(self.extent.width),
            height: side(self.extent.height),
            depth: side(self.extent.depth),
        }
    }

    /// `None` for a format or an aspect whose size is not known.
    pub fn layout_of(&self, placement: Placement) -> Option<Layout> {
        let Placement { offset, row_length, image_height, subresource, extent } = placement;
        let [block_width, block_height, block_depth] = self.described_format()?.block_extent.map(u64::from);
        let block_bytes = self.block_bytes(subresource.aspect_mask)?;
        let row_bytes = |width: u32| u64::from(width).div_ceil(block_width) * block_bytes;
        let rows = |height: u32| u64::from(height).div_ceil(block_height);
        let row_stride = row_bytes(row_length.max(extent.width));
        let layers = subresource.layer_count.min(self.layers.saturating_sub(subresource.base_array_layer));
        Some(Layout {
            offset,
            row_bytes: row_bytes(extent.width),
            row_stride,
            rows: rows(extent.height),
            image_stride: row_stride.checked_mul(rows(image_height.max(extent.height)))?,
            images: u64::from(extent.depth).div_ceil(block_depth) * u64::from(layers),
        })
    }

    pub fn subresources(&self) -> Vec<Subresource> {
        let mut all = Vec::new();
        for level in 0..self.levels {
            for layer in 0..self.layers {
                all.extend(self.aspects().iter().map(|&aspect| Subresource { aspect, level, layer }));
            }
        }
        all
    }

    /// The copies that lay these out one after another, and the size of them all.
    pub fn copies(&self, subresources: &[Subresource]) -> Option<(Vec<vk::BufferImageCopy>, u64)> {
        let mut copies = Vec::new();
        let mut end = 0u64;
        for &Subresource { aspect, level, layer } in subresources {
            let subresource = vk::ImageSubresourceLayers {
                aspect_mask: aspect,
                mip_level: level,
                base_array_layer: layer,
                layer_count: 1,
            };
            let offset = end.checked_next_multiple_of(4 * self.block_bytes(aspect)?)?;
            let extent = self.level_extent(level);
            end = self
                .layout_of(Placement { offset, row_length: 0, image_height: 0, subresource, extent })?
                .bytes()?;
            copies.push(
                vk::BufferImageCopy::default()
                    .buffer_offset(offset)
                    .image_subresource(subresource)
                    .image_extent(extent),
            );
        }
        Some((copies, end))
    }

    /// How many layouts it has: for each layer of each level, one for colour or depth and one for stencil.
    pub fn layout_count(&self) -> usize {
        2 * self.levels as usize * self.layers as usize
    }

    pub fn layout_place(&self, Subresource { aspect, level, layer }: Subresource) -> usize {
        2 * (level as usize * self.layers as usize + layer as usize) + usize::from(aspect == Aspect::STENCIL)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sizes(format: vk::Format, [width, height]: [u32; 2], levels: u32) -> (Vec<u64>, u64) {
        let shape =
            Shape { format, extent: vk::Extent3D { width, height, depth: 1 }, levels, layers: 1, samples: 1 };
        let (copies, bytes) = shape.copies(&shape.subresources()).unwrap();
        (copies.iter().map(|copy| copy.buffer_offset).collect(), bytes)
    }

    #[test]
    fn a_copy_takes_whole_blocks_and_keeps_depth_apart_from_stencil() {
        assert_eq!(sizes(vk::Format::BC1_RGB_UNORM_BLOCK, [9, 4], 2), (vec![0, 32], 40));
        assert_eq!(sizes(vk::Format::D24_UNORM_S8_UINT, [3, 1], 1), (vec![0, 12], 15));
        assert_eq!(sizes(vk::Format::R8G8B8_UNORM, [3, 1], 2), (vec![0, 12], 15));
    }
}
