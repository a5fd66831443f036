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

fn flipped<T: Clone>(values: &[T], rows: u32) -> Vec<T> {
    values.chunks(values.len() / rows as usize).rev().flatten().cloned().collect()
}

impl Image {
    /// `read` is given a format, a type and a place with room for `size` pixels of 16 bytes. The
    /// pixel-store settings must be those of a new context, apart from an alignment of 1.
    pub fn read(gl: &Gl, size: [u32; 2], aspect: Aspect, read: impl Fn(u32, u32, *mut u8)) -> Option<Self> {
        let pixels = Some(u64::from(size[0]) * u64::from(size[1]))
            .filter(|pixels| (1..=MOST_PIXELS).contains(pixels))? as usize;
        let mut words = vec![0u32; pixels * 4];
        // A driver refuses the ways that do not suit the picture.
        let ways: &[_] = match aspect {
            Aspect::Colour => &[
                (gl::RGBA, gl::FLOAT),
                (gl::RGBA, gl::UNSIGNED_BYTE),
                (gl::RGBA_INTEGER, gl::INT),
                (gl::RGBA_INTEGER, gl::UNSIGNED_INT),
            ],
            Aspect::Depth => &[(gl::DEPTH_COMPONENT, gl::FLOAT), (gl::DEPTH_COMPONENT, gl::UNSIGNED_INT)],
            Aspect::Stencil => &[(gl::STENCIL_INDEX, gl::UNSIGNED_BYTE)],
        };
        let &(_, component) = ways.iter().find(|&&(format, component)| {
            gl.clear_errors();
            read(format, component, words.as_mut_ptr().cast());
            !gl.has_failed()
        })?;
        let channels = if aspect == Aspect::Colour { 4 } else { 1 };
        if component == gl::UNSIGNED_BYTE {
            let bytes: Vec<_> =
                words.iter().flat_map(|word| word.to_ne_bytes()).take(pixels * channels).collect();
            return Some(Self { size, channels, bytes: flipped(&bytes, size[1]), floats: None });
        }
        let float = |&word: &u32| match component {
            gl::FLOAT => f32::from_bits(word),
            gl::INT => word as i32 as f32,
            _ if aspect == Aspect::Depth => word as f32 / u32::MAX as f32,
            _ => word as f32,
        };
        let floats = flipped(&words[..pixels * channels].iter().map(float).collect::<Vec<_>>(), size[1]);
        let values = match aspect {
            Aspect::Depth => Values::Depths,
            Aspect::Colour if component == gl::FLOAT => Values::Colours,
            _ => Values::Integers,
        };
        Some(Self::of_floats(size, channels, floats, values))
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
        Some(
            Self { size, channels: 4, bytes: flipped(pixels.as_flattened(), size[1]), floats: None }.opaque(),
        )
    }
}
