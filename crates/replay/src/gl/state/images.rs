//! The contents of the attachments and the buffers that are bound.

use super::parameters::{BUFFERS, TEXTURES, indexed};
use super::program::buffer_contents;
use super::samples::Multisampled;
use super::targets::{Target, name_at};
use super::textures::{Level, faces};
use super::values::name;
use crate::Error;
use crate::gl::functions::Gl;
use crate::gl::image::{Aspect, Storage};
use crate::image::Image;
use crate::state::{Buffer, Files, Picture};
use framelight_api::gl::*;
use indexmap::IndexMap;
use std::cell::Cell;
use std::collections::BTreeMap;

/// The settings that would change pixels on their way out, each with the value under which it does not.
#[rustfmt::skip]
const TRANSFER_SETTINGS: [(u32, f32); 14] = [
    (MAP_COLOR, 0.0), (MAP_STENCIL, 0.0), (INDEX_SHIFT, 0.0), (INDEX_OFFSET, 0.0), (RED_BIAS, 0.0), (GREEN_BIAS, 0.0),
    (BLUE_BIAS, 0.0), (ALPHA_BIAS, 0.0), (DEPTH_BIAS, 0.0), (RED_SCALE, 1.0), (GREEN_SCALE, 1.0), (BLUE_SCALE, 1.0),
    (ALPHA_SCALE, 1.0), (DEPTH_SCALE, 1.0),
];

/// Reads images and buffers from a context that is `Borrowed`, which undoes the changes to bindings.
pub struct Reader<'a> {
    pub(super) gl: &'a Gl,
    pub(super) files: &'a Files<'a>,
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
        Image::read(
            self.gl,
            [width, height, 1],
            aspect,
            Storage::of_read_buffer(self.gl),
            |format, component, place| {
                // SAFETY: the place has room for those pixels.
                unsafe { self.gl.glReadPixels(x, y, width, height, format, component, place) };
            },
        )
    }

    fn read_pixels(&self, size: [u32; 2], aspect: Aspect) -> Option<Image> {
        self.read_area([0, 0], size, aspect)
    }

    pub(super) fn bind_new_framebuffer(&self, target: u32) {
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
        let (point, bit) = aspect.attachment();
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

    /// Binds the texture at an attachment point, for as long as `action` looks at the level that is attached.
    fn with_attached_texture<R>(&self, point: u32, action: impl Fn(u32, Level) -> Option<R>) -> Option<R> {
        let gl = self.gl;
        let texture = self.attachment_state(point, FRAMEBUFFER_ATTACHMENT_OBJECT_NAME)?;
        let number = self.attachment_state(point, FRAMEBUFFER_ATTACHMENT_TEXTURE_LEVEL)?;
        // Only the texture's own target takes it.
        TEXTURES.into_iter().find_map(|(target, binding)| {
            let bound = gl.integer(binding);
            gl.glBindTexture(target, texture);
            let mut result = None;
            if gl.integer(binding) == texture
                && let Some(level) = self.level(texture, *faces(target).start(), number)
            {
                result = action(target, level);
            }
            gl.glBindTexture(target, bound);
            result
        })
    }

    fn attachment_state(&self, point: u32, token: u32) -> Option<u32> {
        self.gl.glGetFramebufferAttachmentParameteriv(FRAMEBUFFER, point, token).first()
    }

    /// The size and the format of what is attached to a framebuffer object.
    pub fn attached(&self, point: u32) -> Option<([u32; 2], u32)> {
        let gl = self.gl;
        let object =
            self.attachment_state(point, FRAMEBUFFER_ATTACHMENT_OBJECT_NAME).filter(|&object| object != 0)?;
        if self.attachment_state(point, FRAMEBUFFER_ATTACHMENT_OBJECT_TYPE)? == RENDERBUFFER {
            gl.glBindRenderbuffer(RENDERBUFFER, object);
            let get = |token| gl.glGetRenderbufferParameteriv(RENDERBUFFER, token).first();
            return Some((
                [get(RENDERBUFFER_WIDTH)?, get(RENDERBUFFER_HEIGHT)?],
                get(RENDERBUFFER_INTERNAL_FORMAT)?,
            ));
        }
        self.with_attached_texture(point, |_, level| {
            Some(([level.extents[0], level.extents[1]], level.format))
        })
    }

    /// Every plane of an attachment that has several layers or samples, with the number of its layers.
    fn read_planes(&self, point: u32, aspect: Aspect) -> Option<(Image, u32)> {
        let get = |token| self.attachment_state(point, token).unwrap_or(0);
        if get(FRAMEBUFFER_ATTACHMENT_OBJECT_TYPE) == RENDERBUFFER {
            let (size, format) = self.attached(point)?;
            let samples = self.gl.glGetRenderbufferParameteriv(RENDERBUFFER, RENDERBUFFER_SAMPLES).first();
            let samples = samples.filter(|&samples| samples > 1)?;
            let object = get(FRAMEBUFFER_ATTACHMENT_OBJECT_NAME);
            let source = Multisampled { object, target: RENDERBUFFER, format, size, layers: 0..1, samples };
            return Some((self.read_samples(&source, aspect)?, 1));
        }
        let is_layered = get(FRAMEBUFFER_ATTACHMENT_LAYERED) != 0;
        let layer = get(FRAMEBUFFER_ATTACHMENT_TEXTURE_LAYER);
        self.with_attached_texture(point, |target, level| {
            // Some releases of Mesa say 0 for any layer of a multisampled array, so that one is left to be resolved.
            let is_layer_known = layer > 0 || level.extents[2] == 1;
            if is_layered && target == TEXTURE_CUBE_MAP {
                let each_face = faces(target).map(|face| self.read_level(Level { face, ..level }, aspect));
                Some((Image::stacked(each_face.collect::<Option<_>>()?)?, 6))
            } else if is_layered {
                Some((self.read_level(level, aspect)?, level.extents[2]))
            } else if level.samples > 1 && is_layer_known {
                let source = Multisampled { layers: layer..layer + 1, ..level.multisampled() };
                Some((self.read_samples(&source, aspect)?, 1))
            } else {
                None
            }
        })
    }

    /// The first layer of an attachment, with its samples resolved.
    fn read_plane(
        &self,
        framebuffer: u32,
        point: u32,
        size: [u32; 2],
        format: u32,
        aspect: Aspect,
    ) -> Option<Image> {
        let gl = self.gl;
        gl.glBindFramebuffer(FRAMEBUFFER, framebuffer);
        let read_buffer = gl.integer(READ_BUFFER);
        if aspect == Aspect::Colour {
            gl.glReadBuffer(point);
        }
        let mut image = if framebuffer == 0 {
            self.read_pixels(size, aspect)
        } else {
            self.read_attachment(size, format, aspect)
        };
        gl.glBindFramebuffer(FRAMEBUFFER, framebuffer);
        gl.glReadBuffer(read_buffer);
        if let Some(image) = &mut image {
            image.is_on_screen = framebuffer == 0;
        }
        image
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
            let planes = if framebuffer == 0 { None } else { self.read_planes(point, aspect) };
            let (image, layers) = match planes {
                Some((image, layers)) => (Some(image), layers),
                None => (self.read_plane(framebuffer, point, size, format, aspect), 1),
            };
            gl.glBindFramebuffer(FRAMEBUFFER, framebuffer);
            let described = self.files.picture(
                ["framebuffer", &name(point)],
                [size[0], size[1], layers],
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
                self.files.buffer(&buffer.to_string(), places, bytes.map(Into::into), contents.as_deref())?;
            Ok((buffer.to_string(), described))
        };
        gl.glBindBuffer(PIXEL_PACK_BUFFER, 0);
        bound.into_iter().filter(|&(buffer, _)| buffer != 0).map(describe).collect()
    }
}
