//! The contents of the textures that are bound, and of those whose every layer or sample is drawn to.

use super::buffer_textures;
use super::images::Reader;
use super::parameters::{TEXTURES, for_each_unit};
use super::samples::Multisampled;
use super::values::name;
use crate::Error;
use crate::gl::image::{Aspect, Storage};
use crate::image::Image;
use crate::state::Picture;
use framelight_api::gl::*;
use indexmap::IndexMap;
use std::ops::RangeInclusive;

const MOST_LEVELS: u32 = 16;

/// One level of a bound texture, or of one face of it.
#[derive(Clone, Copy)]
pub struct Level {
    pub texture: u32,
    pub face: u32,
    pub number: u32,
    pub extents: [u32; 3],
    pub format: u32,
    pub samples: u32,
}

impl Level {
    pub fn multisampled(&self) -> Multisampled {
        let Self { texture, face, extents: [width, height, depth], format, samples, .. } = *self;
        Multisampled {
            object: texture,
            target: face,
            format,
            size: [width, height],
            layers: 0..depth,
            samples,
        }
    }
}

pub fn faces(target: u32) -> RangeInclusive<u32> {
    if target == TEXTURE_CUBE_MAP {
        TEXTURE_CUBE_MAP_POSITIVE_X..=TEXTURE_CUBE_MAP_NEGATIVE_Z
    } else {
        target..=target
    }
}

impl Reader<'_> {
    /// `None` if the bound texture has no such level.
    pub(super) fn level(&self, texture: u32, face: u32, number: u32) -> Option<Level> {
        let get = |token| self.gl.glGetTexLevelParameteriv(face, number, token).first();
        let width = get(TEXTURE_WIDTH).filter(|&width| width > 0)?;
        let extents = [width, get(TEXTURE_HEIGHT).unwrap_or(1), get(TEXTURE_DEPTH).unwrap_or(1)];
        let samples = get(TEXTURE_SAMPLES).unwrap_or(0);
        Some(Level { texture, face, number, extents, format: get(TEXTURE_INTERNAL_FORMAT)?, samples })
    }

    pub(super) fn read_samples(&self, source: &Multisampled, aspect: Aspect) -> Option<Image> {
        self.is_disturbed.set(true);
        source.read(self.gl, aspect)
    }

    /// All its layers and samples.
    pub(super) fn read_level(&self, level: Level, aspect: Aspect) -> Option<Image> {
        let gl = self.gl;
        let Level { texture, face, number, extents: extents @ [width, height, depth], .. } = level;
        if level.samples > 0 {
            return self.read_samples(&level.multisampled(), aspect);
        }
        let storage = Storage::of_level(gl, face, number);
        if !gl.is_es() {
            return Image::read(gl, extents, aspect, storage, |format, component, place| {
                // SAFETY: the place has room for the level.
                unsafe { gl.glGetTexImage(face, number, format, component, place) };
            });
        }
        // OpenGL ES reads only what it can draw into.
        self.bind_new_framebuffer(FRAMEBUFFER);
        let (point, _) = aspect.attachment();
        let is_layered = [TEXTURE_3D, TEXTURE_2D_ARRAY, TEXTURE_CUBE_MAP_ARRAY].contains(&face);
        Image::read(gl, extents, aspect, storage, |format, component, place| {
            let pixel_bits = framelight_api::sizes::pixel_bits(format, component).unwrap_or(0);
            let layer_bytes = width as usize * height as usize * pixel_bits as usize / 8;
            for layer in 0..depth {
                if is_layered {
                    gl.glFramebufferTextureLayer(FRAMEBUFFER, point, texture, number, layer);
                } else {
                    gl.glFramebufferTexture2D(FRAMEBUFFER, point, face, texture, number);
                }
                let place = place.wrapping_add(layer as usize * layer_bytes);
                // SAFETY: the place has room for every layer.
                unsafe { gl.glReadPixels(0, 0, width, height, format, component, place) };
            }
        })
    }

    /// `None` if the bound texture has no such level.
    fn texture(
        &self,
        title: [&str; 2],
        texture: u32,
        face: u32,
        number: u32,
    ) -> Option<Result<Picture, Error>> {
        if face == TEXTURE_BUFFER {
            return buffer_textures::picture(self.gl, self.files, title);
        }
        let level = self.level(texture, face, number)?;
        let has =
            |size| self.gl.glGetTexLevelParameteriv(face, number, size).first().is_some_and(|bits| bits > 0);
        let aspect = match (has(TEXTURE_DEPTH_SIZE), has(TEXTURE_STENCIL_SIZE)) {
            (true, _) => Aspect::Depth,
            (false, true) => Aspect::Stencil,
            (false, false) => Aspect::Colour,
        };
        Some(self.files.picture(title, level.extents, name(level.format), self.read_level(level, aspect)))
    }

    pub fn textures(&self) -> Result<IndexMap<String, Picture>, Error> {
        let mut found = Vec::new();
        for_each_unit(self.gl, |unit, targets| {
            for (target, binding) in TEXTURES.into_iter().filter(|(target, _)| targets.contains(target)) {
                let texture = self.gl.integer(binding);
                let levels = if target == TEXTURE_BUFFER { 1 } else { MOST_LEVELS };
                for (face, level) in
                    faces(target).flat_map(|face| (0..levels).map(move |level| (face, level)))
                {
                    let stem = format!("{unit} {} {level}", name(face).replace("TEXTURE", ""));
                    if let Some(picture) = self.texture(["texture", &stem], texture, face, level) {
                        let label = format!("GL_TEXTURE{unit}, {}, level = {level}", name(face));
                        found.push(
                            picture.map(|picture| (label, Picture { name: Some(texture.into()), ..picture })),
                        );
                    }
                }
            }
        });
        found.into_iter().collect()
    }
}
