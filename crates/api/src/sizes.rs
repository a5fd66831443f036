//! How much memory a pointer covers, where the registries only say "it depends".

use crate::gl;

const TWO_BYTES: u32 = 0x1407;
const THREE_BYTES: u32 = 0x1408;
const FOUR_BYTES: u32 = 0x1409;

/// The size of one pixel, or `None` for a combination that is not known.
pub fn pixel_bits(format: u32, component: u32) -> Option<u64> {
    let component_bits = match component {
        gl::BITMAP => return Some(1),
        gl::UNSIGNED_BYTE_3_3_2 | gl::UNSIGNED_BYTE_2_3_3_REV => return Some(8),
        gl::UNSIGNED_SHORT_4_4_4_4
        | gl::UNSIGNED_SHORT_5_5_5_1
        | gl::UNSIGNED_SHORT_5_6_5..=gl::UNSIGNED_SHORT_1_5_5_5_REV => return Some(16),
        gl::UNSIGNED_INT_8_8_8_8
        | gl::UNSIGNED_INT_10_10_10_2
        | gl::UNSIGNED_INT_8_8_8_8_REV
        | gl::UNSIGNED_INT_2_10_10_10_REV
        | gl::UNSIGNED_INT_24_8
        | gl::UNSIGNED_INT_10F_11F_11F_REV
        | gl::UNSIGNED_INT_5_9_9_9_REV => return Some(32),
        gl::FLOAT_32_UNSIGNED_INT_24_8_REV => return Some(64),
        gl::BYTE | gl::UNSIGNED_BYTE => 8,
        gl::SHORT | gl::UNSIGNED_SHORT | gl::HALF_FLOAT | gl::HALF_FLOAT_OES => 16,
        gl::INT | gl::UNSIGNED_INT | gl::FLOAT => 32,
        _ => return None,
    };
    let components = match format {
        gl::COLOR_INDEX..=gl::ALPHA | gl::LUMINANCE | gl::INTENSITY => 1,
        gl::RED_INTEGER..=gl::ALPHA_INTEGER | gl::LUMINANCE_INTEGER_EXT => 1,
        gl::RG | gl::RG_INTEGER | gl::LUMINANCE_ALPHA | gl::LUMINANCE_ALPHA_INTEGER_EXT => 2,
        gl::RGB | gl::BGR | gl::RGB_INTEGER | gl::BGR_INTEGER | gl::SRGB => 3,
        gl::RGBA | gl::BGRA | gl::ABGR_EXT | gl::RGBA_INTEGER | gl::BGRA_INTEGER | gl::SRGB_ALPHA => 4,
        _ => return None,
    };
    Some(components * component_bits)
}

/// The size of an index, of a display list's name, or of one component of a vertex.
pub fn component_bytes(component: u32) -> Option<u64> {
    Some(match component {
        gl::BYTE | gl::UNSIGNED_BYTE => 1,
        gl::SHORT | gl::UNSIGNED_SHORT | gl::HALF_FLOAT | gl::HALF_FLOAT_OES | TWO_BYTES => 2,
        THREE_BYTES => 3,
        gl::INT | gl::UNSIGNED_INT | gl::FLOAT | gl::FIXED | FOUR_BYTES => 4,
        gl::DOUBLE | gl::UNSIGNED_INT64_ARB => 8,
        _ => return None,
    })
}

/// The size of one vertex of an array.
pub fn vertex_bytes(size: u32, component: u32) -> Option<u64> {
    match component {
        gl::INT_2_10_10_10_REV | gl::UNSIGNED_INT_2_10_10_10_REV | gl::UNSIGNED_INT_10F_11F_11F_REV => {
            Some(4)
        }
        _ => Some(u64::from(size.min(4)) * component_bytes(component)?),
    }
}

/// How many numbers a control point of this evaluator has.
pub fn control_point_values(target: u32) -> Option<u64> {
    let place =
        target.checked_sub(if target >= gl::MAP2_COLOR_4 { gl::MAP2_COLOR_4 } else { gl::MAP1_COLOR_4 })?;
    [4, 1, 3, 1, 2, 3, 4, 3, 4].get(place as usize).copied()
}

/// The settings of `glPixelStore` for one direction.
#[derive(Clone, Copy, Debug, Default)]
pub struct PixelStore {
    pub alignment: u64,
    /// Each is 0 if the box's own width or height holds.
    pub row_length: u64,
    pub image_height: u64,
    /// Pixels, rows and images.
    pub skips: [u64; 3],
}

/// Where the rows of a box of pixels lie in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    pub offset: u64,
    pub row_bytes: u64,
    pub row_stride: u64,
    pub rows: u64,
    pub image_stride: u64,
    pub images: u64,
}

impl Layout {
    pub fn of_bytes(bytes: u64) -> Self {
        Self { offset: 0, row_bytes: bytes, row_stride: bytes, rows: 1, image_stride: bytes, images: 1 }
    }

    /// `extents` has one, two or three numbers, each below 2³¹ as the settings are.
    pub fn of_pixels(bits: u64, extents: &[u64], store: PixelStore) -> Option<Self> {
        let [width, rows, images] = [0, 1, 2].map(|axis| extents.get(axis).copied().unwrap_or(1));
        let or = |setting, own| if setting == 0 { own } else { setting };
        let row_stride =
            (or(store.row_length, width) * bits).div_ceil(8).next_multiple_of(store.alignment.max(1));
        let image_stride = or(store.image_height, rows).checked_mul(row_stride)?;
        let skipped_bits = store.skips[0] * bits;
        let skipped_images = if extents.len() == 3 { store.skips[2] } else { 0 };
        let skipped_rows = store.skips[1].checked_mul(row_stride)?.checked_add(skipped_bits / 8)?;
        let offset = skipped_images.checked_mul(image_stride)?.checked_add(skipped_rows)?;
        let row_bytes = if width == 0 { 0 } else { (skipped_bits % 8 + width * bits).div_ceil(8) };
        Some(Self { offset, row_bytes, row_stride, rows, image_stride, images })
    }

    /// From the pointer to the end of the last row, which has no padding.
    pub fn bytes(&self) -> Option<u64> {
        if self.row_bytes == 0 || self.rows == 0 || self.images == 0 {
            return Some(0);
        }
        let images = (self.images - 1).checked_mul(self.image_stride)?;
        let rows = (self.rows - 1).checked_mul(self.row_stride)?;
        [images, rows, self.row_bytes].into_iter().try_fold(self.offset, u64::checked_add)
    }

    /// `memory` has [`Layout::bytes`] bytes.
    pub fn rows_in(self, memory: &[u8]) -> impl Iterator<Item = &[u8]> {
        let starts = (0..self.images).flat_map(move |image| {
            (0..self.rows).map(move |row| self.offset + image * self.image_stride + row * self.row_stride)
        });
        starts.map_while(move |start| {
            memory.get(start as usize..)?.get(..self.row_bytes as usize).filter(|row| !row.is_empty())
        })
    }
}

/// How many values the state `pname` has, or `None` if only the driver knows.
pub fn state_values(pname: u32) -> Option<u64> {
    Some(match pname {
        gl::COMPRESSED_TEXTURE_FORMATS
        | gl::PROGRAM_BINARY_FORMATS
        | gl::SHADER_BINARY_FORMATS
        | gl::COMPATIBLE_SUBROUTINES
        | gl::UNIFORM_BLOCK_ACTIVE_UNIFORM_INDICES
        | gl::ATOMIC_COUNTER_BUFFER_ACTIVE_ATOMIC_COUNTER_INDICES => return None,
        gl::MODELVIEW_MATRIX..=gl::TEXTURE_MATRIX
        | gl::COLOR_MATRIX
        | gl::TRANSPOSE_MODELVIEW_MATRIX..=gl::TRANSPOSE_COLOR_MATRIX => 16,
        gl::COLOR
        | gl::AMBIENT..=gl::POSITION
        | gl::EMISSION
        | gl::AMBIENT_AND_DIFFUSE
        | gl::LIGHT_MODEL_AMBIENT
        | gl::FOG_COLOR
        | gl::TEXTURE_ENV_COLOR
        | gl::TEXTURE_BORDER_COLOR
        | gl::TEXTURE_SWIZZLE_RGBA
        | gl::TEXTURE_CROP_RECT_OES
        | gl::OBJECT_PLANE
        | gl::EYE_PLANE
        | gl::VIEWPORT
        | gl::SCISSOR_BOX
        | gl::COLOR_CLEAR_VALUE
        | gl::COLOR_WRITEMASK
        | gl::ACCUM_CLEAR_VALUE
        | gl::BLEND_COLOR
        | gl::CURRENT_COLOR
        | gl::CURRENT_SECONDARY_COLOR
        | gl::CURRENT_TEXTURE_COORDS
        | gl::CURRENT_RASTER_COLOR
        | gl::CURRENT_RASTER_POSITION
        | gl::CURRENT_RASTER_TEXTURE_COORDS
        | gl::CURRENT_VERTEX_ATTRIB
        | gl::MAP2_GRID_DOMAIN
        | gl::PATCH_DEFAULT_OUTER_LEVEL => 4,
        gl::SPOT_DIRECTION
        | gl::COLOR_INDEXES
        | gl::CURRENT_NORMAL
        | gl::POINT_DISTANCE_ATTENUATION
        | gl::COMPUTE_WORK_GROUP_SIZE => 3,
        gl::DEPTH_RANGE
        | gl::DEPTH_BOUNDS_EXT
        | gl::POLYGON_MODE
        | gl::MAX_VIEWPORT_DIMS
        | gl::VIEWPORT_BOUNDS_RANGE
        | gl::POINT_SIZE_RANGE
        | gl::LINE_WIDTH_RANGE
        | gl::ALIASED_POINT_SIZE_RANGE
        | gl::ALIASED_LINE_WIDTH_RANGE
        | gl::SAMPLE_POSITION
        | gl::MAP1_GRID_DOMAIN
        | gl::MAP2_GRID_SEGMENTS
        | gl::PATCH_DEFAULT_INNER_LEVEL => 2,
        _ => 1,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_row_has_no_padding_and_only_a_box_skips_images() {
        let store = PixelStore { alignment: 8, row_length: 5, image_height: 4, skips: [1, 2, 3] };
        let bytes = |bits, extents: &[u64]| Layout::of_pixels(bits, extents, store)?.bytes();
        assert_eq!(bytes(24, &[3, 2]), Some(3 * 16 + 12));
        assert_eq!(bytes(24, &[3, 2, 2]), Some(4 * 64 + 3 * 16 + 12));
        assert_eq!(bytes(1, &[8, 1]), Some(2 * 8 + 2));
        assert_eq!(bytes(24, &[3, 0]), Some(0));
    }

    #[test]
    fn a_packed_type_gives_the_whole_pixel() {
        assert_eq!(pixel_bits(gl::RGB, gl::UNSIGNED_SHORT_5_6_5), Some(16));
        assert_eq!(pixel_bits(gl::BGRA, gl::UNSIGNED_INT_8_8_8_8_REV), Some(32));
        assert_eq!(pixel_bits(gl::RGB, gl::FLOAT), Some(96));
        assert_eq!(pixel_bits(gl::DEPTH_COMPONENT, gl::UNSIGNED_SHORT), Some(16));
        assert_eq!(pixel_bits(gl::TEXTURE_2D, gl::FLOAT), None);
    }
}
