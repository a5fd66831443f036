//! The contents of the attachments, the textures and the buffers that are bound.

use super::parameters::{BUFFERS, TEXTURES, for_each_unit, indexed};
use super::program::buffer_contents;
use super::targets::{Target, name_at};
use super::values::name;
use crate::Error;
use crate::gl::functions::Gl;
use crate::gl::image::Aspect;
use crate::image::Image;
use crate::state::{Buffer, Files, Picture};
use framelight_api::gl::*;
use indexmap::IndexMap;
use std::cell::Cell;
use std::collections::BTreeMap;

const MOST_LEVELS: u32 = 16;

/// The settings that would change pixels on their way out, each with the value under which it does not.
#[rustfmt::skip]
const TRANSFER_SETTINGS: [(u32, f32); 14] = [
    (MAP_COLOR, 0.0), (MAP_STENCIL, 0.0), (INDEX_SHIFT, 0.0), (INDEX_OFFSET, 0.0), (RED_BIAS, 0.0), (GREEN_BIAS, 0.0),
    (BLUE_BIAS, 0.0), (ALPHA_BIAS, 0.0), (DEPTH_BIAS, 0.0), (RED_SCALE, 1.0), (GREEN_SCALE, 1.0), (BLUE_SCALE, 1.0),
    (ALPHA_SCALE, 1.0), (DEPTH_SCALE, 1.0),
];

/// Reads images and buffers from a context that is `Borrowed`, which undoes the changes to bindings.
pub struct Reader<'a> {
    gl: &'a Gl,
    files: &'a Files<'a>,
    /// What was switched on, and how colours were clamped.
    switches: Vec<u32>,
    clamping: u32,
    /// It has made objects, whose names the program's later ones would have had, or changed a setting for good.
    pub is_disturbed: Cell<bool>,
}

impl Drop for Reader<'_> {
    fn drop(&mut self) {
        for &switch in &self.switches {
            self.gl.glEnable(switch);
        }
        self.gl.glClampColor(CLAMP_READ_COLOR, self.clamping);
        self.gl.clear_errors();
    }
}

impl<'a> Reader<'a> {
    /// Undoes all that would change pixels on their way out.
    pub fn new(gl: &'a Gl, files: &'a Files) -> Self {
        let is_disturbed = Cell::new(false);
        for (setting, plain) in TRANSFER_SETTINGS {
            if gl.glGetFloatv(setting).first().is_some_and(|bits| f32::from_bits(bits) != plain) {
                gl.glPixelTransferi(setting, plain as i32);
                is_disturbed.set(true);
            }
        }
        let mut switches = vec![SCISSOR_TEST, FRAMEBUFFER_SRGB, RASTERIZER_DISCARD];
        switches.retain(|&switch| gl.is_enabled(switch));
        for &switch in &switches {
            gl.glDisable(switch);
        }
        let clamping = gl.integer(CLAMP_READ_COLOR);
        gl.glClampColor(CLAMP_READ_COLOR, 0);
        Self { gl, files, switches, clamping, is_disturbed }
    }

    /// The corner counts from the bottom left.
    pub fn read_area(&self, [x, y]: [u32; 2], [width, height]: [u32; 2], aspect: Aspect) -> Option<Image> {
        Image::read(self.gl, [width, height], aspect, |format, component, place| {
            // SAFETY: the place has room for those pixels.
            unsafe { self.gl.glReadPixels(x, y, width, height, format, component, place) };
        })
    }

    fn read_pixels(&self, size: [u32; 2], aspect: Aspect) -> Option<Image> {
        self.read_area([0, 0], size, aspect)
    }

    fn bind_new_framebuffer(&self, target: u32) {
        self.is_disturbed.set(true);
        self.gl.glBindFramebuffer(target, self.gl.new_framebuffer().unwrap_or(0));
    }

    /// Reads the bound read buffer, by way of a copy with one sample if it has several.
    pub fn read_attachment(
        &self,
        size @ [width, height]: [u32; 2],
        format: u32,
        aspect: Aspect,
    ) -> Option<Image> {
        if let Some(image) = self.read_pixels(size, aspect) {
            return Some(image);
        }
        let gl = self.gl;
        let (point, bit) = match aspect {
            Aspect::Colour => (COLOR_ATTACHMENT0, COLOR_BUFFER_BIT),
            Aspect::Depth => (DEPTH_ATTACHMENT, DEPTH_BUFFER_BIT),
            Aspect::Stencil => (STENCIL_ATTACHMENT, STENCIL_BUFFER_BIT),
        };
        let copy = gl.new_renderbuffer()?;
        gl.glBindRenderbuffer(RENDERBUFFER, copy);
        gl.glRenderbufferStorage(RENDERBUFFER, format, width, height);
        self.bind_new_framebuffer(DRAW_FRAMEBUFFER);
        gl.glFramebufferRenderbuffer(DRAW_FRAMEBUFFER, point, RENDERBUFFER, copy);
        gl.clear_errors();
        gl.glBlitFramebuffer(0, 0, width, height, 0, 0, width, height, bit, NEAREST);
        if gl.has_failed() {
            return None;
        }
        gl.glBindFramebuffer(READ_FRAMEBUFFER, gl.integer(DRAW_FRAMEBUFFER_BINDING));
        self.read_pixels(size, aspect)
    }

    /// The extents and the format of a level of a bound texture.
    fn level(&self, face: u32, level: u32) -> Option<([u32; 3], u32)> {
        let get = |token| self.gl.glGetTexLevelParameteriv(face, level, token).first();
        let extents = [TEXTURE_WIDTH, TEXTURE_HEIGHT, TEXTURE_DEPTH].map(|token| get(token).unwrap_or(1));
        Some((extents, get(TEXTURE_INTERNAL_FORMAT).filter(|_| extents[0] > 0)?))
    }

    /// The size and the format of what is attached to a framebuffer object.
    pub fn attached(&self, point: u32) -> Option<([u32; 2], u32)> {
        let gl = self.gl;
        let get = |token| gl.glGetFramebufferAttachmentParameteriv(FRAMEBUFFER, point, token).first();
        let object = get(FRAMEBUFFER_ATTACHMENT_OBJECT_NAME).filter(|&object| object != 0)?;
        if get(FRAMEBUFFER_ATTACHMENT_OBJECT_TYPE)? == RENDERBUFFER {
            gl.glBindRenderbuffer(RENDERBUFFER, object);
            let get = |token| gl.glGetRenderbufferParameteriv(RENDERBUFFER, token).first();
            return Some((
                [get(RENDERBUFFER_WIDTH)?, get(RENDERBUFFER_HEIGHT)?],
                get(RENDERBUFFER_INTERNAL_FORMAT)?,
            ));
        }
        // Only the texture's own target takes it.
        TEXTURES.into_iter().find_map(|(target, binding)| {
            let bound = gl.integer(binding);
            gl.glBindTexture(target, object);
            let face = if target == TEXTURE_CUBE_MAP { TEXTURE_CUBE_MAP_POSITIVE_X } else { target };
            let mut level = None;
            if gl.integer(binding) == object
                && let Some(number) = get(FRAMEBUFFER_ATTACHMENT_TEXTURE_LEVEL)
            {
                level = self.level(face, number);
            }
            gl.glBindTexture(target, bound);
            let ([width, height, _], format) = level?;
            Some(([width, height], format))
        })
    }

    /// What the next draw would draw into. `surface` is the size of the context's own.
    pub fn attachments(&self, surface: Option<[u32; 2]>) -> Result<IndexMap<String, Picture>, Error> {
        let gl = self.gl;
        let mut found = IndexMap::new();
        let framebuffer = gl.integer(DRAW_FRAMEBUFFER_BINDING);
        let points: Vec<_> = match framebuffer {
            0 => vec![
                (BACK, Aspect::Colour),
                (DEPTH_COMPONENT, Aspect::Depth),
                (STENCIL_INDEX, Aspect::Stencil),
            ],
            _ => (COLOR_ATTACHMENT0..)
                .map(|point| (point, Aspect::Colour))
                .take(gl.integer(MAX_COLOR_ATTACHMENTS).max(1) as usize)
                .chain([(DEPTH_ATTACHMENT, Aspect::Depth), (STENCIL_ATTACHMENT, Aspect::Stencil)])
                .collect(),
        };
        for (point, aspect) in points {
            gl.glBindFramebuffer(FRAMEBUFFER, framebuffer);
            let own = || Some((surface?, if aspect == Aspect::Colour { RGBA } else { point }));
            let Some((size, format)) = (if framebuffer == 0 { own() } else { self.attached(point) }) else {
                continue;
            };
            let read_buffer = gl.integer(READ_BUFFER);
            if aspect == Aspect::Colour {
                gl.glReadBuffer(point);
            }
            let image = if framebuffer == 0 {
                self.read_pixels(size, aspect)
            } else {
                self.read_attachment(size, format, aspect)
            };
            gl.glBindFramebuffer(FRAMEBUFFER, framebuffer);
            gl.glReadBuffer(read_buffer);
            let described = self.files.picture(
                ["framebuffer", &name(point)],
                [size[0], size[1], 1],
                name(format),
                image,
            )?;
            // A surface need not have depth or stencil.
            if framebuffer != 0 || described.contents.is_some() {
                let target = match framebuffer {
                    _ if aspect != Aspect::Colour => None,
                    0 => Some(Target::WINDOW.into()),
                    _ => name_at(gl, FRAMEBUFFER, point),
                };
                found.insert(name(point), Picture { target, ..described });
            }
        }
        Ok(found)
    }

    fn read_level(
        &self,
        texture: u32,
        face: u32,
        level: u32,
        [width, height, depth]: [u32; 3],
    ) -> Option<Image> {
        let gl = self.gl;
        let size = [width, height.checked_mul(depth)?];
        let has_depth =
            gl.glGetTexLevelParameteriv(face, level, TEXTURE_DEPTH_SIZE).first().is_some_and(|bits| bits > 0);
        let (aspect, point) =
            if has_depth { (Aspect::Depth, DEPTH_ATTACHMENT) } else { (Aspect::Colour, COLOR_ATTACHMENT0) };
        if !gl.is_es() {
            return Image::read(gl, size, aspect, |format, component, place| {
                // SAFETY: the place has room for the level.
                unsafe { gl.glGetTexImage(face, level, format, component, place) };
            });
        }
        // OpenGL ES reads only what it can draw into.
        self.bind_new_framebuffer(FRAMEBUFFER);
        let is_layered = [TEXTURE_3D, TEXTURE_2D_ARRAY, TEXTURE_CUBE_MAP_ARRAY].contains(&face);
        Image::read(gl, size, aspect, |format, component, place| {
            let pixel_bits = framelight_api::sizes::pixel_bits(format, component).unwrap_or(0);
            let layer_bytes = width as usize * height as usize * pixel_bits as usize / 8;
            for layer in 0..depth {
                if is_layered {
                    gl.glFramebufferTextureLayer(FRAMEBUFFER, point, texture, level, layer);
                } else {
                    gl.glFramebufferTexture2D(FRAMEBUFFER, point, face, texture, level);
                }
                // SAFETY: the place has room for every layer.
                unsafe {
                    gl.glReadPixels(
                        0,
                        0,
                        width,
                        height,
                        format,
                        component,
                        place.add(layer as usize * layer_bytes),
                    )
                };
            }
        })
    }

    pub fn textures(&self) -> Result<IndexMap<String, Picture>, Error> {
        let mut found = Vec::new();
        for_each_unit(self.gl, |unit, targets| {
            for (target, binding) in TEXTURES
                .into_iter()
                .filter(|(target, _)| targets.contains(target) && *target != TEXTURE_BUFFER)
            {
                let faces = if target == TEXTURE_CUBE_MAP {
                    TEXTURE_CUBE_MAP_POSITIVE_X..=TEXTURE_CUBE_MAP_NEGATIVE_Z
                } else {
                    target..=target
                };
                for (face, level) in faces.flat_map(|face| (0..MOST_LEVELS).map(move |level| (face, level))) {
                    let Some((extents, format)) = self.level(face, level) else { continue };
                    let label = format!("GL_TEXTURE{unit}, {}, level = {level}", name(face));
                    let texture = self.gl.integer(binding);
                    let stem = format!("{unit} {} {level}", name(face).replace("TEXTURE", ""));
                    let image = self.read_level(texture, face, level, extents);
                    let described = self.files.picture(["texture", &stem], extents, name(format), image);
                    found.push(
                        described
                            .map(|described| (label, Picture { name: Some(texture.into()), ..described })),
                    );
                }
            }
        });
        found.into_iter().collect()
    }

    /// By name, each with where it is bound. `pack_buffer` is the one that has been unbound for reading.
    pub fn buffers(&self, pack_buffer: u32) -> Result<IndexMap<String, Buffer>, Error> {
        let gl = self.gl;
        gl.glBindBuffer(PIXEL_PACK_BUFFER, pack_buffer);
        let mut bound = BTreeMap::<u32, Vec<String>>::new();
        for (target, binding, indices) in BUFFERS {
            bound.entry(gl.integer(binding)).or_default().push(name(target));
            for (index, buffer) in indices.into_iter().flat_map(|own| indexed(gl, binding, own[2])) {
                bound.entry(buffer).or_default().push(format!("{}[{index}]", name(target)));
            }
        }
        for index in 0..gl.integer(MAX_VERTEX_ATTRIBS) {
            let buffer = gl.glGetVertexAttribiv(index, VERTEX_ATTRIB_ARRAY_BUFFER_BINDING).first();
            bound.entry(buffer.unwrap_or(0)).or_default().push(format!("GL_VERTEX_ATTRIB_ARRAY{index}"));
        }
        for binding in VERTEX_ARRAY_BUFFER_BINDING..=FOG_COORD_ARRAY_BUFFER_BINDING {
            bound.entry(gl.integer(binding)).or_default().push(name(binding).replace("_BUFFER_BINDING", ""));
        }
        let describe = |(buffer, places): (u32, Vec<String>)| {
            let contents = buffer_contents(gl, buffer);
            let bytes = gl.glGetBufferParameteriv(ARRAY_BUFFER, BUFFER_SIZE).first();
            let described =
                self.files.buffer(&buffer.to_string(), places, bytes.map(Into::into), contents)?;
            Ok((buffer.to_string(), described))
        };
        gl.glBindBuffer(PIXEL_PACK_BUFFER, 0);
        bound.into_iter().filter(|&(buffer, _)| buffer != 0).map(describe).collect()
    }
}
