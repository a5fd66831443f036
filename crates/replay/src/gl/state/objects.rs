//! The state that the specification gives each kind of object, with that of common extensions.

use super::values::{Getter, States, name};
use crate::gl::functions::Gl;
use framelight_api::gl::*;

/// A kind of object: the functions that get its state, and what they may be asked.
pub struct Kind<Subject = u32> {
    getter: Getter<Subject>,
    tokens: &'static [u32],
}

impl<Subject: Copy> Kind<Subject> {
    /// `subject` is the arguments that name the object. What this version of OpenGL lacks is left out.
    pub fn states(&self, gl: &Gl, subject: Subject) -> States {
        // ES 1 has some getters only for floats.
        let try_getter = self.getter.floats.unwrap_or(self.getter.integers);
        let mut states = States::new();
        for &token in self.tokens {
            gl.clear_errors();
            try_getter(gl, subject, token);
            if !gl.has_failed()
                && let Some(value) = self.getter.get(gl, subject, token, false)
            {
                states.insert(name(token), value);
            }
        }
        states
    }
}

#[rustfmt::skip]
pub const VERTEX_ATTRIBUTE: Kind = Kind {
    getter: Getter { integers: Gl::glGetVertexAttribiv, floats: Some(Gl::glGetVertexAttribfv) },
    tokens: &[
        VERTEX_ATTRIB_ARRAY_ENABLED, VERTEX_ATTRIB_ARRAY_SIZE, VERTEX_ATTRIB_ARRAY_STRIDE,
        VERTEX_ATTRIB_ARRAY_TYPE, VERTEX_ATTRIB_ARRAY_NORMALIZED, VERTEX_ATTRIB_ARRAY_INTEGER,
        VERTEX_ATTRIB_ARRAY_LONG, VERTEX_ATTRIB_ARRAY_DIVISOR, VERTEX_ATTRIB_ARRAY_BUFFER_BINDING,
        VERTEX_ATTRIB_BINDING, VERTEX_ATTRIB_RELATIVE_OFFSET, CURRENT_VERTEX_ATTRIB,
    ],
};

#[rustfmt::skip]
pub const SAMPLER: Kind = Kind {
    getter: Getter { integers: Gl::glGetSamplerParameteriv, floats: Some(Gl::glGetSamplerParameterfv) },
    tokens: &[
        TEXTURE_MIN_FILTER, TEXTURE_MAG_FILTER, TEXTURE_WRAP_S, TEXTURE_WRAP_T, TEXTURE_WRAP_R,
        TEXTURE_MIN_LOD, TEXTURE_MAX_LOD, TEXTURE_LOD_BIAS, TEXTURE_BORDER_COLOR, TEXTURE_COMPARE_MODE,
        TEXTURE_COMPARE_FUNC, TEXTURE_MAX_ANISOTROPY, TEXTURE_CUBE_MAP_SEAMLESS,
        TEXTURE_SRGB_DECODE_EXT, TEXTURE_REDUCTION_MODE_ARB,
    ],
};

#[rustfmt::skip]
pub const TEXTURE: Kind = Kind {
    getter: Getter { integers: Gl::glGetTexParameteriv, floats: Some(Gl::glGetTexParameterfv) },
    tokens: &[
        TEXTURE_MIN_FILTER, TEXTURE_MAG_FILTER, TEXTURE_WRAP_S, TEXTURE_WRAP_T, TEXTURE_WRAP_R,
        TEXTURE_MIN_LOD, TEXTURE_MAX_LOD, TEXTURE_LOD_BIAS, TEXTURE_BORDER_COLOR, TEXTURE_COMPARE_MODE,
        TEXTURE_COMPARE_FUNC, TEXTURE_MAX_ANISOTROPY, TEXTURE_CUBE_MAP_SEAMLESS,
        TEXTURE_SRGB_DECODE_EXT, TEXTURE_REDUCTION_MODE_ARB, TEXTURE_BASE_LEVEL, TEXTURE_MAX_LEVEL,
        TEXTURE_SWIZZLE_R, TEXTURE_SWIZZLE_G, TEXTURE_SWIZZLE_B, TEXTURE_SWIZZLE_A,
        TEXTURE_SWIZZLE_RGBA, DEPTH_STENCIL_TEXTURE_MODE, DEPTH_TEXTURE_MODE, TEXTURE_IMMUTABLE_FORMAT,
        TEXTURE_IMMUTABLE_LEVELS, TEXTURE_VIEW_MIN_LEVEL, TEXTURE_VIEW_NUM_LEVELS,
        TEXTURE_VIEW_MIN_LAYER, TEXTURE_VIEW_NUM_LAYERS, IMAGE_FORMAT_COMPATIBILITY_TYPE,
        TEXTURE_TARGET, GENERATE_MIPMAP, TEXTURE_PRIORITY, TEXTURE_RESIDENT,
        TEXTURE_COMPARE_FAIL_VALUE_ARB, TEXTURE_CROP_RECT_OES, TEXTURE_TILING_EXT, TEXTURE_SPARSE_ARB,
        VIRTUAL_PAGE_SIZE_INDEX_ARB, NUM_SPARSE_LEVELS_ARB, TEXTURE_ASTC_DECODE_PRECISION_EXT,
    ],
};

#[rustfmt::skip]
pub const TEXTURE_LEVEL: Kind<(u32, u32)> = Kind {
    getter: Getter { integers: |gl, (face, level), token| gl.glGetTexLevelParameteriv(face, level, token), floats: None },
    tokens: &[
        TEXTURE_WIDTH, TEXTURE_HEIGHT, TEXTURE_DEPTH, TEXTURE_BORDER, TEXTURE_INTERNAL_FORMAT,
        TEXTURE_SAMPLES, TEXTURE_FIXED_SAMPLE_LOCATIONS, TEXTURE_COMPRESSED,
        TEXTURE_COMPRESSED_IMAGE_SIZE, TEXTURE_STENCIL_SIZE, TEXTURE_SHARED_SIZE,
        TEXTURE_BUFFER_DATA_STORE_BINDING, TEXTURE_BUFFER_OFFSET, TEXTURE_BUFFER_SIZE, TEXTURE_RED_SIZE,
        TEXTURE_RED_TYPE, TEXTURE_GREEN_SIZE, TEXTURE_GREEN_TYPE, TEXTURE_BLUE_SIZE, TEXTURE_BLUE_TYPE,
        TEXTURE_ALPHA_SIZE, TEXTURE_ALPHA_TYPE, TEXTURE_LUMINANCE_SIZE, TEXTURE_LUMINANCE_TYPE,
        TEXTURE_INTENSITY_SIZE, TEXTURE_INTENSITY_TYPE, TEXTURE_DEPTH_SIZE, TEXTURE_DEPTH_TYPE,
    ],
};

#[rustfmt::skip]
pub const TEXTURE_ENV: Kind = Kind {
    getter: Getter { integers: Gl::glGetTexEnviv, floats: Some(Gl::glGetTexEnvfv) },
    tokens: &[
        TEXTURE_ENV_MODE, TEXTURE_ENV_COLOR, COMBINE_RGB, COMBINE_ALPHA, RGB_SCALE, ALPHA_SCALE,
        SRC0_RGB, SRC1_RGB, SRC2_RGB, SRC0_ALPHA, SRC1_ALPHA, SRC2_ALPHA, OPERAND0_RGB, OPERAND1_RGB,
        OPERAND2_RGB, OPERAND0_ALPHA, OPERAND1_ALPHA, OPERAND2_ALPHA, SOURCE3_RGB_NV, SOURCE3_ALPHA_NV,
        OPERAND3_RGB_NV, OPERAND3_ALPHA_NV,
    ],
};

#[rustfmt::skip]
pub const TEXTURE_FILTER_CONTROL: Kind = Kind {
    getter: Getter { integers: Gl::glGetTexEnviv, floats: Some(Gl::glGetTexEnvfv) },
    tokens: &[TEXTURE_LOD_BIAS],
};

#[rustfmt::skip]
pub const POINT_SPRITE: Kind = Kind {
    getter: Getter { integers: Gl::glGetTexEnviv, floats: Some(Gl::glGetTexEnvfv) },
    tokens: &[COORD_REPLACE],
};

#[rustfmt::skip]
pub const TEXTURE_GEN: Kind = Kind {
    getter: Getter { integers: Gl::glGetTexGeniv, floats: Some(Gl::glGetTexGenfv) },
    tokens: &[TEXTURE_GEN_MODE, OBJECT_PLANE, EYE_PLANE],
};

#[rustfmt::skip]
pub const BUFFER: Kind = Kind {
    getter: Getter { integers: Gl::glGetBufferParameteriv, floats: None },
    tokens: &[
        BUFFER_SIZE, BUFFER_USAGE, BUFFER_ACCESS, BUFFER_ACCESS_FLAGS, BUFFER_MAPPED, BUFFER_MAP_OFFSET,
        BUFFER_MAP_LENGTH, BUFFER_IMMUTABLE_STORAGE, BUFFER_STORAGE_FLAGS,
    ],
};

#[rustfmt::skip]
pub const ATTACHMENT: Kind<(u32, u32)> = Kind {
    getter: Getter {
        integers: |gl, (target, point), token| gl.glGetFramebufferAttachmentParameteriv(target, point, token),
        floats: None,
    },
    tokens: &[
        FRAMEBUFFER_ATTACHMENT_OBJECT_TYPE, FRAMEBUFFER_ATTACHMENT_OBJECT_NAME,
        FRAMEBUFFER_ATTACHMENT_TEXTURE_LEVEL, FRAMEBUFFER_ATTACHMENT_TEXTURE_CUBE_MAP_FACE,
        FRAMEBUFFER_ATTACHMENT_TEXTURE_LAYER, FRAMEBUFFER_ATTACHMENT_LAYERED,
        FRAMEBUFFER_ATTACHMENT_COLOR_ENCODING, FRAMEBUFFER_ATTACHMENT_COMPONENT_TYPE,
        FRAMEBUFFER_ATTACHMENT_RED_SIZE, FRAMEBUFFER_ATTACHMENT_GREEN_SIZE,
        FRAMEBUFFER_ATTACHMENT_BLUE_SIZE, FRAMEBUFFER_ATTACHMENT_ALPHA_SIZE,
        FRAMEBUFFER_ATTACHMENT_DEPTH_SIZE, FRAMEBUFFER_ATTACHMENT_STENCIL_SIZE,
        FRAMEBUFFER_ATTACHMENT_TEXTURE_SAMPLES_EXT, FRAMEBUFFER_ATTACHMENT_TEXTURE_NUM_VIEWS_OVR,
        FRAMEBUFFER_ATTACHMENT_TEXTURE_BASE_VIEW_INDEX_OVR,
    ],
};

#[rustfmt::skip]
pub const LIGHT: Kind = Kind {
    getter: Getter { integers: Gl::glGetLightiv, floats: Some(Gl::glGetLightfv) },
    tokens: &[
        AMBIENT, DIFFUSE, SPECULAR, POSITION, SPOT_DIRECTION, SPOT_EXPONENT, SPOT_CUTOFF,
        CONSTANT_ATTENUATION, LINEAR_ATTENUATION, QUADRATIC_ATTENUATION,
    ],
};

#[rustfmt::skip]
pub const MATERIAL: Kind = Kind {
    getter: Getter { integers: Gl::glGetMaterialiv, floats: Some(Gl::glGetMaterialfv) },
    tokens: &[AMBIENT, DIFFUSE, SPECULAR, EMISSION, SHININESS, COLOR_INDEXES],
};
