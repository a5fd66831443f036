//! Names for the values of enums and masks.

use crate::{Group, gl};

impl Group {
    /// The name that `value` has in this group or, failing that, in the group's API.
    pub fn name_of(self, value: u32) -> Option<&'static str> {
        let (own, api_wide) = self.tables();
        [own, api_wide].into_iter().find_map(|table| {
            let index = table.binary_search_by_key(&value.into(), |entry| entry.0).ok()?;
            Some(table[index].1)
        })
    }

    /// Every value that has a name of the group's own, in order.
    pub fn members(self) -> impl Iterator<Item = (u32, &'static str)> {
        self.tables().0.iter().map(|&(value, name)| (value as u32, name))
    }

    /// Every value of the group's API that has a name there, in order.
    pub fn all_of_api(self) -> impl Iterator<Item = u32> {
        self.tables().1.iter().map(|&(value, _)| value as u32)
    }

    /// The name of a bit, or of a whole combination of bits, in a mask of this group.
    pub fn mask_name_of(self, bits: u64) -> Option<&'static str> {
        self.tables().0.iter().find(|entry| entry.0 == bits).map(|entry| entry.1)
    }
}

/// The name of `value` when it is given to the state `pname`, if that state holds an enum.
pub fn setting_name(pname: u32, value: u32) -> Option<&'static str> {
    let group = match pname {
        gl::TEXTURE_SWIZZLE_R..=gl::TEXTURE_SWIZZLE_RGBA => Group::TextureSwizzle,
        gl::TEXTURE_COMPARE_MODE => Group::TextureCompareMode,
        gl::TEXTURE_MAG_FILTER..=gl::TEXTURE_WRAP_T
        | gl::TEXTURE_WRAP_R
        | gl::TEXTURE_COMPARE_FUNC
        | gl::TEXTURE_SRGB_DECODE_EXT
        | gl::TEXTURE_REDUCTION_MODE_ARB
        | gl::DEPTH_TEXTURE_MODE
        | gl::DEPTH_STENCIL_TEXTURE_MODE
        | gl::TEXTURE_ENV_MODE
        | gl::TEXTURE_GEN_MODE
        | gl::COMBINE_RGB
        | gl::COMBINE_ALPHA
        | gl::SRC0_RGB..=gl::OPERAND2_ALPHA
        | gl::FOG_MODE
        | gl::FOG_COORD_SRC
        | gl::LIGHT_MODEL_COLOR_CONTROL
        | gl::POINT_SPRITE_COORD_ORIGIN => Group::Gl,
        _ => return None,
    };
    group.name_of(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_value_takes_its_name_from_its_group() {
        assert_eq!(Group::PrimitiveType.name_of(0), Some("GL_POINTS"));
        assert_eq!(Group::ErrorCode.name_of(0), Some("GL_NO_ERROR"));
        assert_eq!(Group::BlendingFactor.name_of(1), Some("GL_ONE"));
        assert_eq!(Group::Gl.name_of(3), None);
    }

    #[test]
    fn core_names_are_preferred_to_those_of_extensions() {
        assert_eq!(Group::Gl.name_of(0x8892), Some("GL_ARRAY_BUFFER"));
        assert_eq!(Group::Gl.name_of(0x8d40), Some("GL_FRAMEBUFFER"));
        assert_eq!(Group::Egl.name_of(0x3038), Some("EGL_NONE"));
        assert_eq!(Group::Glx.name_of(8), Some("GLX_RED_SIZE"));
        assert_eq!(Group::ClearBufferMask.mask_name_of(0x100), Some("GL_DEPTH_BUFFER_BIT"));
    }

    #[test]
    fn a_setting_has_a_name_only_where_the_state_is_an_enum() {
        assert_eq!(setting_name(gl::TEXTURE_MIN_FILTER, 0x2601), Some("GL_LINEAR"));
        assert_eq!(setting_name(gl::TEXTURE_MAX_LEVEL, 0x2601), None);
    }
}
