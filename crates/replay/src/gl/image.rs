//! Reads pictures from OpenGL.

use super::functions::Gl;
use crate::image::{Image, MOST_PIXELS, Values};
use framelight_api::gl;

#[derive(Clone, Copy, PartialEq)]
pub enum Aspect {
    Colour,
    Depth,
    Stencil,
}

impl Aspect {
    /// Where a framebuffer takes it, and its bit in a blit's mask.
    pub fn attachment(self) -> (u32, u32) {
        match self {
            Self::Colour => (gl::COLOR_ATTACHMENT0, gl::COLOR_BUFFER_BIT),
            Self::Depth => (gl::DEPTH_ATTACHMENT, gl::DEPTH_BUFFER_BIT),
            Self::Stencil => (gl::STENCIL_ATTACHMENT, gl::STENCIL_BUFFER_BIT),
        }
    }
}

/// How colours are stored, which decides the type that reads them exactly and soonest.
#[derive(Clone, Copy, PartialEq)]
pub enum Storage {
    /// Each channel has eight bits, and runs from 0 to 1.
    Bytes,
    Signed,
    Unsigned,
    /// Floats can hold it, or the driver does not say.
    Other,
}

impl Storage {
    fn of(component: Option<u32>, sizes: &[u32]) -> Self {
        let are_bytes = sizes.contains(&8) && sizes.iter().all(|bits| [0, 8].contains(bits));
        match component {
            Some(gl::INT) => Self::Signed,
            Some(gl::UNSIGNED_INT) => Self::Unsigned,
            Some(gl::UNSIGNED_NORMALIZED) if are_bytes => Self::Bytes,
            _ => Self::Other,
        }
    }

    /// That of a level of a bound texture.
    pub fn of_level(gl: &Gl, face: u32, level: u32) -> Self {
        use gl::*;
        let get = |token| gl.glGetTexLevelParameteriv(face, level, token).first().unwrap_or(0);
        if get(TEXTURE_COMPRESSED) != 0 {
            return Self::Other;
        }
        let types = [TEXTURE_RED_TYPE, TEXTURE_ALPHA_TYPE, TEXTURE_LUMINANCE_TYPE, TEXTURE_INTENSITY_TYPE];
        let sizes = [
            TEXTURE_RED_SIZE,
            TEXTURE_GREEN_SIZE,
            TEXTURE_BLUE_SIZE,
            TEXTURE_ALPHA_SIZE,
            TEXTURE_LUMINANCE_SIZE,
            TEXTURE_INTENSITY_SIZE,
        ];
        Self::of(types.into_iter().map(get).find(|&component| component != NONE), &sizes.map(get))
    }

    pub fn of_read_buffer(gl: &Gl) -> Self {
        use gl::*;
        let point = match gl.integer(READ_BUFFER) {
            BACK if !gl.is_es() => BACK_LEFT,
            FRONT => FRONT_LEFT,
            point => point,
        };
        let get = |token| gl.glGetFramebufferAttachmentParameteriv(READ_FRAMEBUFFER, point, token).first();
        let sizes = [
            FRAMEBUFFER_ATTACHMENT_RED_SIZE,
            FRAMEBUFFER_ATTACHMENT_GREEN_SIZE,
            FRAMEBUFFER_ATTACHMENT_BLUE_SIZE,
            FRAMEBUFFER_ATTACHMENT_ALPHA_SIZE,
        ];
        Self::of(get(FRAMEBUFFER_ATTACHMENT_COMPONENT_TYPE), &sizes.map(|size| get(size).unwrap_or(0)))
    }
}

/// Puts the rows of each layer in order from the top. OpenGL gives them from the bottom.
fn flip<T>(values: &mut [T], [_, height, depth]: [u32; 3]) {
    let layer_length = values.len() / depth as usize;
    let row_length = layer_length / height as usize;
    for layer in values.chunks_exact_mut(layer_length) {
        let mut rows = layer.chunks_exact_mut(row_length);
        while let Some((upper, lower)) = rows.next().zip(rows.next_back()) {
            upper.swap_with_slice(lower);
        }
    }
}

/// The `count` values that `read` writes, unless the driver refuses.
fn read_values<T: Clone + Default>(
    gl: &Gl,
    extents: [u32; 3],
    count: usize,
    read: impl Fn(*mut u8),
) -> Option<Vec<T>> {
    let mut values = vec![T::default(); count];
    gl.clear_errors();
    read(values.as_mut_ptr().cast());
    if gl.has_failed() {
        return None;
    }
    flip(&mut values, extents);
    Some(values)
}

impl Image {
    /// `read` is given a format, a type and a place with room for all the layers in those. The pixel-store settings
    /// must be those of a new context, apart from an alignment of 1.
    pub fn read(
        gl: &Gl,
        extents: [u32; 3],
        aspect: Aspect,
        storage: Storage,
        read: impl Fn(u32, u32, *mut u8),
    ) -> Option<Self> {
        const BYTES: (u32, u32) = (gl::RGBA, gl::UNSIGNED_BYTE);
        const FLOATS: (u32, u32) = (gl::RGBA, gl::FLOAT);
        const SIGNED: (u32, u32) = (gl::RGBA_INTEGER, gl::INT);
        const UNSIGNED: (u32, u32) = (gl::RGBA_INTEGER, gl::UNSIGNED_INT);
        let size = [extents[0], extents[1].checked_mul(extents[2])?];
        let pixels = Some(u64::from(size[0]) * u64::from(size[1]))
            .filter(|pixels| (1..=MOST_PIXELS).contains(pixels))? as usize;
        // A driver refuses the ways that do not suit the picture.
        let ways: &[_] = match (aspect, storage) {
            (Aspect::Depth, _) => {
                &[(gl::DEPTH_COMPONENT, gl::FLOAT), (gl::DEPTH_COMPONENT, gl::UNSIGNED_INT)]
            }
            (Aspect::Stencil, _) => &[(gl::STENCIL_INDEX, gl::UNSIGNED_BYTE)],
            (_, Storage::Bytes) => &[BYTES],
            (_, Storage::Signed) => &[SIGNED],
            (_, Storage::Unsigned) => &[UNSIGNED],
            (_, Storage::Other) => &[FLOATS, BYTES, SIGNED, UNSIGNED],
        };
        let (channels, meaning) =
            if aspect == Aspect::Colour { (4, Values::Colours) } else { (1, Values::Depths) };
        let count = pixels * channels;
        ways.iter().find_map(|&(format, component)| {
            let read = |place| read(format, component, place);
            Some(match component {
                gl::UNSIGNED_BYTE => Self::of_bytes(size, channels, read_values(gl, extents, count, read)?),
                gl::FLOAT => Self::of_floats(size, channels, read_values(gl, extents, count, read)?, meaning),
                gl::INT => Self::of_signed(size, read_values(gl, extents, count, read)?),
                _ if aspect == Aspect::Colour => {
                    Self::of_unsigned(size, read_values(gl, extents, count, read)?)
                }
                _ => {
                    let words: Vec<u32> = read_values(gl, extents, count, read)?;
                    let depths = words.into_iter().map(|word| word as f32 / u32::MAX as f32);
                    Self::of_floats(size, channels, depths.collect(), meaning)
                }
            })
        })
    }

    /// The colours of a new context's surface, without alpha, which a screen does not show.
    pub fn of_framebuffer(gl: &Gl, size: [u32; 2]) -> Option<Self> {
        let count = size[0] as usize * size[1] as usize;
        if !(1..=4 * MOST_PIXELS as usize).contains(&count) {
            return None;
        }
        let mut pixels = vec![[0u8; 4]; count];
        // SAFETY: there is room for those pixels, under a new context's settings.
        unsafe {
            gl.glReadPixels(0, 0, size[0], size[1], gl::RGBA, gl::UNSIGNED_BYTE, pixels.as_mut_ptr().cast())
        };
        flip(&mut pixels, [size[0], size[1], 1]);
        Some(Self::of_bytes(size, 4, pixels.into_flattened()).opaque())
    }
}
