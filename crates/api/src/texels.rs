//! How much memory an image takes in each of OpenGL's internal formats.
//!
//! These are the sizes that the formats name. A driver may pad them, as most do from 24 bits to 32.

use crate::gl;

/// The smallest rectangle of texels that is stored as a whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct TexelBlock {
    width: u64,
    height: u64,
    bits: u64,
}

/// In the order of their enums, which is the same for the linear formats and for sRGB.
#[rustfmt::skip]
const ASTC_BLOCKS: [(u64, u64); 14] = [
    (4, 4), (5, 4), (5, 5), (6, 5), (6, 6), (8, 5), (8, 6), (8, 8), (10, 5), (10, 6), (10, 8), (10, 10), (12, 10), (12, 12),
];

#[rustfmt::skip]
fn texel_bits(format: u32) -> Option<u64> {
    use gl::*;
    // OpenGL 1.0 took the number of components in place of a format.
    Some(match format {
        1..=4 => 8 * u64::from(format),
        RED | ALPHA | LUMINANCE | INTENSITY | R3_G3_B2 | RGBA2 | R8 | R8I | R8UI | R8_SNORM | ALPHA8 | LUMINANCE8
        | INTENSITY8 | SLUMINANCE8 | LUMINANCE4_ALPHA4 | STENCIL_INDEX | STENCIL_INDEX8 => 8,
        RG | LUMINANCE_ALPHA | RG8 | RG8I | RG8UI | RG8_SNORM | R16 | R16F | R16I | R16UI | R16_SNORM | RGB4 | RGB5
        | RGB565 | RGBA4 | RGB5_A1 | ALPHA16 | LUMINANCE16 | INTENSITY16 | LUMINANCE8_ALPHA8 | SLUMINANCE8_ALPHA8
        | ALPHA16F_EXT | LUMINANCE16F_EXT | DEPTH_COMPONENT16 | STENCIL_INDEX16 => 16,
        RGB | SRGB | RGB8 | SRGB8 | RGB8I | RGB8UI | RGB8_SNORM | DEPTH_COMPONENT | DEPTH_COMPONENT24 => 24,
        RGBA | BGRA | BGRA8_EXT | SRGB_ALPHA | RGBA8 | SRGB8_ALPHA8 | RGBA8I | RGBA8UI | RGBA8_SNORM | RG16 | RG16F
        | RG16I | RG16UI | RG16_SNORM | R32F | R32I | R32UI | RGB10 | RGB10_A2 | RGB10_A2UI | R11F_G11F_B10F | RGB9_E5
        | LUMINANCE16_ALPHA16 | LUMINANCE_ALPHA16F_EXT | ALPHA32F_EXT | LUMINANCE32F_EXT | DEPTH_COMPONENT32
        | DEPTH_COMPONENT32F | DEPTH_STENCIL | DEPTH24_STENCIL8 => 32,
        DEPTH32F_STENCIL8 => 40,
        RGB12 | RGB16 | RGB16F | RGB16I | RGB16UI | RGB16_SNORM | RGBA12 => 48,
        RGBA16 | RGBA16F | RGBA16I | RGBA16UI | RGBA16_SNORM | RG32F | RG32I | RG32UI | LUMINANCE_ALPHA32F_EXT => 64,
        RGB32F | RGB32I | RGB32UI => 96,
        RGBA32F | RGBA32I | RGBA32UI => 128,
        _ => return None,
    })
}

/// For the compressed formats whose blocks are 4 by 4.
#[rustfmt::skip]
fn block_bits(format: u32) -> Option<u64> {
    use gl::*;
    Some(match format {
        COMPRESSED_RGB_S3TC_DXT1_EXT | COMPRESSED_RGBA_S3TC_DXT1_EXT | COMPRESSED_SRGB_S3TC_DXT1_EXT
        | COMPRESSED_SRGB_ALPHA_S3TC_DXT1_EXT | COMPRESSED_RED_RGTC1 | COMPRESSED_SIGNED_RED_RGTC1 | ETC1_RGB8_OES
        | COMPRESSED_R11_EAC | COMPRESSED_SIGNED_R11_EAC
        | COMPRESSED_RGB8_ETC2..=COMPRESSED_SRGB8_PUNCHTHROUGH_ALPHA1_ETC2 => 64,
        COMPRESSED_RGBA_S3TC_DXT3_EXT | COMPRESSED_RGBA_S3TC_DXT5_EXT | COMPRESSED_SRGB_ALPHA_S3TC_DXT3_EXT
        | COMPRESSED_SRGB_ALPHA_S3TC_DXT5_EXT | COMPRESSED_RG_RGTC2 | COMPRESSED_SIGNED_RG_RGTC2 | COMPRESSED_RG11_EAC
        | COMPRESSED_SIGNED_RG11_EAC | COMPRESSED_RGBA8_ETC2_EAC | COMPRESSED_SRGB8_ALPHA8_ETC2_EAC
        | COMPRESSED_RGBA_BPTC_UNORM..=COMPRESSED_RGB_BPTC_UNSIGNED_FLOAT => 128,
        _ => return None,
    })
}

fn texel_block(format: u32) -> Option<TexelBlock> {
    if let Some(bits) = texel_bits(format) {
        return Some(TexelBlock { width: 1, height: 1, bits });
    }
    if let Some(bits) = block_bits(format) {
        return Some(TexelBlock { width: 4, height: 4, bits });
    }
    let first_formats = [gl::COMPRESSED_RGBA_ASTC_4x4, gl::COMPRESSED_SRGB8_ALPHA8_ASTC_4x4];
    let &(width, height) =
        first_formats.into_iter().find_map(|first| ASTC_BLOCKS.get(format.checked_sub(first)? as usize))?;
    Some(TexelBlock { width, height, bits: 128 })
}

/// `None` for a format whose size only the driver knows, or a size that overflows.
pub fn image_bytes(format: u32, [width, height, depth]: [u64; 3]) -> Option<u64> {
    let block = texel_block(format)?;
    [width.div_ceil(block.width), height.div_ceil(block.height), depth]
        .into_iter()
        .try_fold(block.bits / 8, u64::checked_mul)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_compressed_image_takes_whole_blocks() {
        assert_eq!(image_bytes(gl::RGBA16F, [3, 2, 5]), Some(240));
        assert_eq!(image_bytes(gl::COMPRESSED_RGB_S3TC_DXT1_EXT, [5, 1, 1]), Some(16));
        assert_eq!(image_bytes(gl::COMPRESSED_SRGB8_ALPHA8_ASTC_10x6, [20, 13, 1]), Some(96));
        assert_eq!(image_bytes(gl::COMPRESSED_RGBA, [4, 4, 1]), None);
    }
}
