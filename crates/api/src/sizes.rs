//! How much memory a pointer covers, where the registries only say "it depends".

use crate::gl;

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
    fn a_packed_type_gives_the_whole_pixel() {
        assert_eq!(pixel_bits(gl::RGB, gl::UNSIGNED_SHORT_5_6_5), Some(16));
        assert_eq!(pixel_bits(gl::BGRA, gl::UNSIGNED_INT_8_8_8_8_REV), Some(32));
        assert_eq!(pixel_bits(gl::RGB, gl::FLOAT), Some(96));
        assert_eq!(pixel_bits(gl::DEPTH_COMPONENT, gl::UNSIGNED_SHORT), Some(16));
        assert_eq!(pixel_bits(gl::TEXTURE_2D, gl::FLOAT), None);
    }
}
