//! Reads images of any format as pictures.

use super::device::{Device, plain_image};
use super::gpu::Gpu;
use super::window::{FIRST_LAYER, whole_blit};
use crate::image::{Image, MOST_PIXELS, Values};
use ash::vk::{self, Handle, ImageAspectFlags as Aspect, ImageLayout};
use framelight_api::Group;
use framelight_api::formats::{Component, Format, Numeric};
use framelight_snapshot::vulkan::{Shape, Subject, Subresource};

const CHANNELS: [u8; 4] = *b"RGBA";
/// Floats of 16, 11 and 10 bits all have an exponent of this many.
const SMALL_EXPONENT_BITS: u32 = 5;

pub fn format_name(format: vk::Format) -> String {
    Group::VkFormat
        .name_of(format.as_raw() as u32)
        .map_or_else(|| format!("format {}", format.as_raw()), Into::into)
}

/// A float of 16 bits, or one of 11 or 10, which has no sign.
fn small_float(word: u64, bits: u32) -> f32 {
    let fraction_bits = bits.min(15) - SMALL_EXPONENT_BITS;
    let fraction = (word & ((1 << fraction_bits) - 1)) as f32 / (1 << fraction_bits) as f32;
    let magnitude = match (word >> fraction_bits & 31) as i32 {
        0 => fraction * 2f32.powi(-14),
        31 if fraction == 0.0 => f32::INFINITY,
        31 => f32::NAN,
        exponent => (1.0 + fraction) * 2f32.powi(exponent - 15),
    };
    if word >> 15 == 1 { -magnitude } else { magnitude }
}

/// The bits of a component that begins at bit `shift` of a texel, and the same as a signed number.
fn bits_of(bytes: &[u8], shift: u32, bits: u32) -> (u64, i64) {
    let from = &bytes[shift as usize / 8..];
    let wide = from.iter().take(9).rev().fold(0u128, |wide, &byte| wide << 8 | u128::from(byte));
    let word = (wide >> (shift % 8)) as u64 & u64::MAX >> (64 - bits);
    (word, (word << (64 - bits)) as i64 >> (64 - bits))
}

/// `bytes` is a whole texel, in which the component begins at bit `shift`.
fn value(bytes: &[u8], shift: u32, Component { bits, numeric, .. }: Component) -> f32 {
    let bits = u32::from(bits);
    let most = u64::MAX >> (64 - bits);
    let (word, signed) = bits_of(bytes, shift, bits);
    match (numeric, bits) {
        (Numeric::Unorm, _) => (word as f64 / most as f64) as f32,
        (Numeric::Snorm, _) => (signed as f32 / (most >> 1) as f32).max(-1.0),
        (Numeric::Unsigned, _) => word as f32,
        (Numeric::Signed, _) => signed as f32,
        (Numeric::Float, 32) => f32::from_bits(word as u32),
        (Numeric::Float, 64) => f64::from_bits(word) as f32,
        (Numeric::Float, _) => small_float(word, bits),
    }
}

/// Where each of red, green, blue and alpha begins in a texel. `None` if its components are not all that it has.
fn shifts(format: &Format) -> Option<[Option<(u32, Component)>; 4]> {
    let all_bits = u32::from(format.block_bytes) * 8;
    let mut found = [None; 4];
    let mut used_bits = 0;
    for &component in format.components {
        let shift = if format.is_packed {
            all_bits.checked_sub(used_bits + u32::from(component.bits))?
        } else {
            used_bits
        };
        found[CHANNELS.iter().position(|&channel| channel == component.channel)?] = Some((shift, component));
        used_bits += u32::from(component.bits);
    }
    (used_bits == all_bits && format.block_extent == [1; 3]).then_some(found)
}

/// Those of a vertex's attribute, with integers exact.
pub fn components(format: &Format, bytes: &[u8]) -> Option<Vec<serde_json::Value>> {
    let number = |(shift, component): (u32, Component)| match component.numeric {
        Numeric::Unsigned => bits_of(bytes, shift, component.bits.into()).0.into(),
        Numeric::Signed => bits_of(bytes, shift, component.bits.into()).1.into(),
        _ => crate::inspection::float(value(bytes, shift, component)),
    };
    Some(shifts(format)?.into_iter().flatten().map(number).collect())
}

/// `texels` are as a copy to a buffer gives them.
pub fn picture(shape: Shape, aspect: Aspect, size: [u32; 2], texels: &[u8]) -> Option<Image> {
    let format = shape.described_format()?;
    let each = texels.chunks_exact(shape.block_bytes(aspect)? as usize);
    if aspect == Aspect::STENCIL {
        return Some(Image { size, channels: 1, bytes: texels.to_vec(), floats: None });
    } else if aspect == Aspect::DEPTH {
        let depth = format.component(b'D')?;
        return Some(Image::of_floats(
            size,
            1,
            each.map(|texel| value(texel, 0, depth)).collect(),
            Values::Depths,
        ));
    }
    let shifts = shifts(format)?;
    let byte_of = |own: Option<(u32, Component)>| {
        own.filter(|(_, own)| own.bits == 8 && own.numeric == Numeric::Unorm)
            .map(|(shift, _)| shift as usize / 8)
    };
    if let [Some(red), Some(green), Some(blue), Some(alpha)] = shifts.map(byte_of) {
        let bytes = each.flat_map(|texel| [texel[red], texel[green], texel[blue], texel[alpha]]).collect();
        return Some(Image { size, channels: 4, bytes, floats: None });
    }
    let mut floats = Vec::with_capacity(each.len() * 4);
    for texel in each {
        for (own, absent) in shifts.iter().zip([0.0, 0.0, 0.0, 1.0]) {
            floats.push(own.map_or(absent, |(shift, component)| value(texel, shift, component)));
        }
    }
    let is_integer =
        format.components.iter().any(|own| matches!(own.numeric, Numeric::Signed | Numeric::Unsigned));
    Some(Image::of_floats(size, 4, floats, if is_integer { Values::Integers } else { Values::Colours }))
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

    /// Layers of one level, one above the other, seen in the format `seen_as` where that has the same size.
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
        let is_alike = |seen: &Format| {
            aspect == Aspect::COLOR && seen.block_bytes == format.block_bytes && shifts(seen).is_some()
        };
        let (read_as, seen_as) = match format_name(subject.shape.format).contains("SRGB") {
            _ if is_plain && Format::of(seen_as.as_raw() as u32).is_some_and(is_alike) => {
                (subject.shape.format, seen_as)
            }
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

    fn colour(format: vk::Format, texel: &[u8]) -> Vec<f32> {
        let image =
            picture(Shape::of(&plain_image(format, Default::default())), Aspect::COLOR, [1, 1], texel)
                .unwrap();
        image.floats.unwrap_or_else(|| image.bytes.iter().map(|&byte| f32::from(byte) / 255.0).collect())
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
        assert_eq!(colour(F::R16G16_SFLOAT, &[0x00, 0xc1, 0x00, 0x7c]), [-2.5, f32::INFINITY, 0.0, 1.0]);
        assert_eq!(
            colour(F::B10G11R11_UFLOAT_PACK32, &(0x200u32 << 22 | 0x3e0).to_le_bytes()),
            [1.5, 0.0, 2.0, 1.0]
        );
        assert_eq!(colour(F::R8G8_SNORM, &[0x80, 0x7f]), [-1.0, 1.0, 0.0, 1.0]);
    }
}
