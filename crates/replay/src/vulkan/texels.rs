//! Reads images of any format as pictures.

use super::device::{Device, plain_image};
use super::gpu::Gpu;
use super::window::{FIRST_LAYER, whole_blit};
use crate::image::{Image, MOST_PIXELS, Values};
use crate::texels::{Channel, TexelFormat};
use ash::vk::{self, Handle, ImageAspectFlags as Aspect, ImageLayout};
use framelight_api::Group;
use framelight_api::formats::{Format, Numeric};
use framelight_snapshot::vulkan::{Shape, Subject, Subresource};

const CHANNELS: [u8; 4] = *b"RGBA";

pub fn format_name(format: vk::Format) -> String {
    Group::VkFormat
        .name_of(format.as_raw() as u32)
        .map_or_else(|| format!("format {}", format.as_raw()), Into::into)
}

/// Where each of red, green, blue and alpha begins in a texel. `None` if its components are not all that it has.
fn shifts(format: &Format) -> Option<[Option<Channel>; 4]> {
    let all_bits = u32::from(format.block_bytes) * 8;
    let mut found = [None; 4];
    let mut used_bits = 0;
    for &component in format.components {
        let shift = if format.is_packed {
            all_bits.checked_sub(used_bits + u32::from(component.bits))?
        } else {
            used_bits
        };
        found[CHANNELS.iter().position(|&channel| channel == component.channel)?] =
            Some(Channel { shift, bits: component.bits.into(), numeric: component.numeric });
        used_bits += u32::from(component.bits);
    }
    (used_bits == all_bits && format.block_extent == [1; 3]).then_some(found)
}

/// `None` for a format whose texels are not plain colours.
pub fn texel_format(format: vk::Format) -> Option<TexelFormat> {
    let format = Format::of(format.as_raw() as u32)?;
    Some(TexelFormat { bytes: format.block_bytes.into(), channels: shifts(format)? })
}

/// Those of a vertex's attribute, with integers exact.
pub fn components(format: &Format, bytes: &[u8]) -> Option<Vec<serde_json::Value>> {
    let number = |channel: Channel| match channel.numeric {
        Numeric::Unsigned => channel.unsigned(bytes).into(),
        Numeric::Signed => channel.signed(bytes).into(),
        _ => crate::inspection::float(channel.float(bytes)),
    };
    Some(shifts(format)?.into_iter().flatten().map(number).collect())
}

/// `texels` are as a copy to a buffer gives them.
pub fn picture(shape: Shape, aspect: Aspect, size: [u32; 2], texels: &[u8]) -> Option<Image> {
    if aspect == Aspect::STENCIL {
        return Some(Image::of_bytes(size, 1, texels.to_vec()));
    } else if aspect == Aspect::COLOR {
        return Some(texel_format(shape.format)?.picture(size, texels));
    }
    let component = shape.described_format()?.component(b'D')?;
    let depth = Channel { shift: 0, bits: component.bits.into(), numeric: component.numeric };
    let each = texels.chunks_exact(shape.block_bytes(aspect)? as usize);
    Some(Image::of_floats(size, 1, each.map(|texel| depth.float(texel)).collect(), Values::Depths))
}

/// Whether a view in the format `seen_as` gives the colours of such an image another meaning that can be shown.
fn can_see_as(shape: Shape, aspect: Aspect, seen_as: vk::Format) -> bool {
    aspect == Aspect::COLOR
        && texel_format(seen_as).is_some_and(|seen| Some(seen.bytes as u64) == shape.block_bytes(aspect))
}

impl Device {
    /// Reads colours by way of a copy in the format `into`, which has one sample.
    ///
    /// # Safety
    /// As for [`Self::read_picture`].
    unsafe fn read_converted(
        &mut self,
        subject: Subject,
        subresource: Subresource,
        into: vk::Format,
    ) -> Option<Vec<u8>> {
        const READ: ImageLayout = ImageLayout::TRANSFER_SRC_OPTIMAL;
        const GENERAL: ImageLayout = ImageLayout::GENERAL;
        let extent = subject.shape.level_extent(subresource.level);
        let info = plain_image(into, extent);
        let from = FIRST_LAYER.mip_level(subresource.level).base_array_layer(subresource.layer);
        // SAFETY: the caller's promise, and the copy is destroyed once it has been read.
        unsafe {
            let copy = Subject {
                image: self.create_image(&info).ok()?,
                shape: Shape::of(&info),
                layouts: &[GENERAL],
            };
            let whole = &copy.shape.subresources();
            let transfers = &self.transfers;
            let made = transfers.run(&[], |commands| {
                transfers.change_layouts(commands, copy, whole, |own| [ImageLayout::UNDEFINED, own]);
                transfers.change_layouts(commands, subject, &[subresource], |own| [own, READ]);
                if subject.shape.samples > 1 {
                    let region = vk::ImageResolve::default()
                        .src_subresource(from)
                        .dst_subresource(FIRST_LAYER)
                        .extent(extent);
                    transfers.device.cmd_resolve_image(
                        commands,
                        subject.image,
                        READ,
                        copy.image,
                        GENERAL,
                        &[region],
                    );
                } else {
                    let region = whole_blit(from, [extent; 2]);
                    transfers.device.cmd_blit_image(
                        commands,
                        subject.image,
                        READ,
                        copy.image,
                        GENERAL,
                        &[region],
                        vk::Filter::NEAREST,
                    );
                }
                transfers.change_layouts(commands, subject, &[subresource], |own| [READ, own]);
            });
            let texels = made.and_then(|()| transfers.read_image(copy, whole, &[])).ok();
            self.destroy_image(copy.image.as_raw());
            texels
        }
    }

    /// For each layer of a multisampled image, the plane of each sample.
    ///
    /// # Safety
    /// As for [`Self::read_picture`].
    pub unsafe fn read_sample_planes(
        &mut self,
        gpu: &Gpu,
        subject: Subject,
        layers: &[Subresource],
        seen_as: vk::Format,
    ) -> Option<Image> {
        let aspect = layers.first()?.aspect;
        let shape = subject.shape;
        let size =
            [shape.extent.width, shape.extent.height.checked_mul(layers.len() as u32 * shape.samples)?];
        if shape.samples == 1
            || u64::from(size[0]) * u64::from(size[1]) > MOST_PIXELS
            || !subject.has_contents(layers)
        {
            return None;
        }
        let format = match aspect {
            Aspect::DEPTH => vk::Format::D32_SFLOAT,
            _ if can_see_as(shape, aspect, seen_as) => seen_as,
            _ => shape.format,
        };
        // SAFETY: the caller's promise, and it has several samples.
        let texels = unsafe { self.read_samples(gpu, subject, layers) }?;
        picture(Shape { format, ..shape }, aspect, size, &texels)
    }

    /// Layers of one level, resolved and one above the other, seen in the format `seen_as` where that has the same size.
    ///
    /// # Safety
    /// The subject is one of the device's images, and has those layouts.
    pub unsafe fn read_picture(
        &mut self,
        gpu: &Gpu,
        subject: Subject,
        layers: &[Subresource],
        seen_as: vk::Format,
    ) -> Option<Image> {
        let &Subresource { aspect, level, .. } = layers.first()?;
        let format = subject.shape.described_format()?;
        let extent = subject.shape.level_extent(level);
        let size = [extent.width, extent.height.checked_mul(extent.depth)?.checked_mul(layers.len() as u32)?];
        let is_plain = aspect != Aspect::COLOR || shifts(format).is_some();
        let can_blit = gpu
            .format_properties(subject.shape.format)
            .optimal_tiling_features
            .contains(vk::FormatFeatureFlags::BLIT_SRC);
        let is_readable = if subject.shape.samples > 1 {
            aspect == Aspect::COLOR
        } else {
            is_plain || can_blit && !format.has_planes
        };
        if !is_readable
            || u64::from(size[0]) * u64::from(size[1]) > MOST_PIXELS
            || !subject.has_contents(layers)
        {
            return None;
        }
        let (read_as, seen_as) = match format_name(subject.shape.format).contains("SRGB") {
            _ if is_plain && can_see_as(subject.shape, aspect, seen_as) => (subject.shape.format, seen_as),
            _ if is_plain => (subject.shape.format, subject.shape.format),
            true => (vk::Format::R8G8B8A8_SRGB, vk::Format::R8G8B8A8_SRGB),
            false => (vk::Format::R32G32B32A32_SFLOAT, vk::Format::R32G32B32A32_SFLOAT),
        };
        let shape = Shape { format: seen_as, ..subject.shape };
        let mut texels = Vec::new();
        for &layer in layers {
            // SAFETY: the caller's promise, and every image may be the source of a transfer.
            texels.extend(unsafe {
                match subject.shape.samples {
                    _ if !subject.has_contents(&[layer]) => vec![0; shape.copies(&[layer])?.1 as usize],
                    1 if is_plain => self.transfers.read_image(subject, &[layer], &[]).ok()?,
                    _ => self.read_converted(subject, layer, read_as)?,
                }
            });
        }
        picture(shape, aspect, size, &texels)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn colour(format: vk::Format, texel: &[u8]) -> [f64; 4] {
        let image =
            picture(Shape::of(&plain_image(format, Default::default())), Aspect::COLOR, [1, 1], texel)
                .unwrap();
        image.colour_at([0, 0]).unwrap()
    }

    #[test]
    fn each_kind_of_texel_has_the_values_that_the_specification_gives_it() {
        use vk::Format as F;
        assert_eq!(colour(F::B8G8R8A8_UNORM, &[0, 51, 255, 102]), [1.0, 0.2, 0.0, 0.4]);
        assert_eq!(colour(F::R5G6B5_UNORM_PACK16, &0xf800u16.to_le_bytes()), [1.0, 0.0, 0.0, 1.0]);
        assert_eq!(
            colour(F::A2B10G10R10_UINT_PACK32, &(2u32 << 30 | 700 << 20 | 5).to_le_bytes()),
            [5.0, 0.0, 700.0, 2.0]
        );
        assert_eq!(colour(F::R16G16_SFLOAT, &[0x00, 0xc1, 0x00, 0x7c]), [-2.5, f64::INFINITY, 0.0, 1.0]);
        assert_eq!(
            colour(F::B10G11R11_UFLOAT_PACK32, &(0x200u32 << 22 | 0x3e0).to_le_bytes()),
            [1.5, 0.0, 2.0, 1.0]
        );
        assert_eq!(colour(F::R32_UINT, &[0xff; 4]), [4_294_967_295.0, 0.0, 0.0, 1.0]);
        assert_eq!(colour(F::R32_SINT, &(-123_456_789i32).to_le_bytes()), [-123_456_789.0, 0.0, 0.0, 1.0]);
        assert_eq!(colour(F::R8G8_SNORM, &[0x80, 0x7f]), [-1.0, 1.0, 0.0, 1.0]);
    }
}
