//! The contents of the attachments, the textures and the buffers that are bound.

use super::parameters::{BUFFERS, TEXTURES, for_each_unit, indexed};
use super::program::buffer_contents;
use super::values::{States, name};
use crate::Error;
use crate::gl::functions::Gl;
use crate::gl::image::{Aspect, Image};
use framelight_api::gl;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::path::Path;
use xxhash_rust::xxh3::xxh3_64;

const MOST_LEVELS: u32 = 16;
const UNREADABLE: &str = "the driver cannot read it back";

/// Describes images and buffers, and saves their contents if there is a folder.
pub struct Files<'a> {
    gl: &'a Gl,
    folder: Option<&'a Path>,
}

/// A label is made of enums and numbers, so nothing of the program's reaches a file's name.
fn stem(kind: &str, label: &str) -> String {
    let words = label.split(|c: char| !c.is_ascii_alphanumeric()).filter(|&word| !["", "GL"].contains(&word));
    [kind].into_iter().chain(words).collect::<Vec<_>>().join("-").to_lowercase()
}

impl<'a> Files<'a> {
    /// Undoes all that would change pixels on their way out.
    pub fn new(gl: &'a Gl, folder: Option<&'a Path>) -> Self {
        use gl::*;
        for setting in [
            PACK_ROW_LENGTH,
            PACK_IMAGE_HEIGHT,
            PACK_SKIP_PIXELS,
            PACK_SKIP_ROWS,
            PACK_SKIP_IMAGES,
            PACK_SWAP_BYTES,
            PACK_INVERT_MESA,
        ] {
            gl.glPixelStorei(setting, 0);
        }
        for setting in [
            MAP_COLOR,
            MAP_STENCIL,
            INDEX_SHIFT,
            INDEX_OFFSET,
            RED_BIAS,
            GREEN_BIAS,
            BLUE_BIAS,
            ALPHA_BIAS,
            DEPTH_BIAS,
        ] {
            gl.glPixelTransferi(setting, 0);
        }
        for setting in [RED_SCALE, GREEN_SCALE, BLUE_SCALE, ALPHA_SCALE, DEPTH_SCALE] {
            gl.glPixelTransferi(setting, 1);
        }
        for switch in [SCISSOR_TEST, FRAMEBUFFER_SRGB, RASTERIZER_DISCARD] {
            gl.glDisable(switch);
        }
        gl.glPixelStorei(PACK_ALIGNMENT, 1);
        gl.glClampColor(CLAMP_READ_COLOR, 0);
        Self { gl, folder }
    }

    /// Writes a file, if there is a folder, and returns its name.
    fn write(
        &self,
        file: String,
        write: impl FnOnce(&Path) -> Result<(), Error>,
    ) -> Result<Option<String>, Error> {
        let Some(folder) = self.folder else { return Ok(None) };
        write(&folder.join(&file))?;
        Ok(Some(file))
    }

    fn write_bytes(&self, file: String, bytes: &[u8]) -> Result<Option<String>, Error> {
        self.write(file, |path| {
            framelight_files::write(path, bytes).map_err(|cause| Error::writing(path, cause))
        })
    }

    /// `read` reads a picture whose layers lie one above the other.
    fn describe(
        &self,
        stem: &str,
        [width, height, depth]: [u32; 3],
        format: u32,
        read: impl FnOnce() -> Option<Image>,
    ) -> Result<Value, Error> {
        let mut described =
            json!({ "width": width, "height": height, "depth": depth, "format": name(format) });
        let pack_buffer = self.gl.integer(gl::PIXEL_PACK_BUFFER_BINDING);
        self.gl.glBindBuffer(gl::PIXEL_PACK_BUFFER, 0);
        let image = read();
        self.gl.glBindBuffer(gl::PIXEL_PACK_BUFFER, pack_buffer);
        let Some(image) = image else {
            described["unavailable"] = UNREADABLE.into();
            return Ok(described);
        };
        described["channels"] = image.channels.into();
        described["hash"] = image.hash().into();
        described["file"] = self.write(format!("{stem}.png"), |path| image.save(path))?.into();
        // A picture cannot show every value, and a browser changes the colours of transparent pixels.
        described["values_file"] = match image.float_bytes() {
            Some(floats) => self.write_bytes(format!("{stem}.f32"), &floats)?,
            None => self.write_bytes(format!("{stem}.u8"), &image.bytes)?,
        }
        .into();
        Ok(described)
    }

    fn read_pixels(&self, [width, height]: [u32; 2], aspect: Aspect) -> Option<Image> {
        Image::read(self.gl, [width, height], aspect, |format, component, place| {
            // SAFETY: the place has room for those pixels.
            unsafe { self.gl.glReadPixels(0, 0, width, height, format, component, place) };
        })
    }

    fn bind_new_framebuffer(&self, target: u32) {
        self.gl.glBindFramebuffer(target, self.gl.new_framebuffer().unwrap_or(0));
    }

    /// Reads the bound read buffer, by way of a copy with one sample if it has several.
    fn read_attachment(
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
            Aspect::Colour => (gl::COLOR_ATTACHMENT0, gl::COLOR_BUFFER_BIT),
            Aspect::Depth => (gl::DEPTH_ATTACHMENT, gl::DEPTH_BUFFER_BIT),
            Aspect::Stencil => (gl::STENCIL_ATTACHMENT, gl::STENCIL_BUFFER_BIT),
        };
        let copy = gl.new_renderbuffer()?;
        gl.glBindRenderbuffer(gl::RENDERBUFFER, copy);
        gl.glRenderbufferStorage(gl::RENDERBUFFER, format, width, height);
        self.bind_new_framebuffer(gl::DRAW_FRAMEBUFFER);
        gl.glFramebufferRenderbuffer(gl::DRAW_FRAMEBUFFER, point, gl::RENDERBUFFER, copy);
        gl.clear_errors();
        gl.glBlitFramebuffer(0, 0, width, height, 0, 0, width, height, bit, gl::NEAREST);
        if gl.has_failed() {
            return None;
        }
        gl.glBindFramebuffer(gl::READ_FRAMEBUFFER, gl.integer(gl::DRAW_FRAMEBUFFER_BINDING));
        self.read_pixels(size, aspect)
    }

    /// The extents and the format of a level of a bound texture.
    fn level(&self, face: u32, level: u32) -> Option<([u32; 3], u32)> {
        let get = |token| self.gl.glGetTexLevelParameteriv(face, level, token).first();
        let extents =
            [gl::TEXTURE_WIDTH, gl::TEXTURE_HEIGHT, gl::TEXTURE_DEPTH].map(|token| get(token).unwrap_or(1));
        Some((extents, get(gl::TEXTURE_INTERNAL_FORMAT).filter(|_| extents[0] > 0)?))
    }

    /// The size and the format of what is attached to a framebuffer object.
    fn attached(&self, point: u32) -> Option<([u32; 2], u32)> {
        let gl = self.gl;
        let get = |token| gl.glGetFramebufferAttachmentParameteriv(gl::FRAMEBUFFER, point, token).first();
        let object = get(gl::FRAMEBUFFER_ATTACHMENT_OBJECT_NAME).filter(|&object| object != 0)?;
        if get(gl::FRAMEBUFFER_ATTACHMENT_OBJECT_TYPE)? == gl::RENDERBUFFER {
            gl.glBindRenderbuffer(gl::RENDERBUFFER, object);
            let get = |token| gl.glGetRenderbufferParameteriv(gl::RENDERBUFFER, token).first();
            return Some((
                [get(gl::RENDERBUFFER_WIDTH)?, get(gl::RENDERBUFFER_HEIGHT)?],
                get(gl::RENDERBUFFER_INTERNAL_FORMAT)?,
            ));
        }
        // Only the texture's own target takes it.
        TEXTURES.into_iter().find_map(|(target, binding)| {
            let bound = gl.integer(binding);
            gl.glBindTexture(target, object);
            let face = if target == gl::TEXTURE_CUBE_MAP { gl::TEXTURE_CUBE_MAP_POSITIVE_X } else { target };
            let mut level = None;
            if gl.integer(binding) == object
                && let Some(number) = get(gl::FRAMEBUFFER_ATTACHMENT_TEXTURE_LEVEL)
            {
                level = self.level(face, number);
            }
            gl.glBindTexture(target, bound);
            let ([width, height, _], format) = level?;
            Some(([width, height], format))
        })
    }

    /// What the next draw would draw into. `surface` is the size of the context's own.
    pub fn attachments(&self, surface: Option<[u32; 2]>) -> Result<States, Error> {
        let gl = self.gl;
        let mut found = States::new();
        let framebuffer = gl.integer(gl::DRAW_FRAMEBUFFER_BINDING);
        let points: Vec<_> = match framebuffer {
            0 => vec![
                (gl::BACK, Aspect::Colour),
                (gl::DEPTH_COMPONENT, Aspect::Depth),
                (gl::STENCIL_INDEX, Aspect::Stencil),
            ],
            _ => (gl::COLOR_ATTACHMENT0..)
                .map(|point| (point, Aspect::Colour))
                .take(gl.integer(gl::MAX_COLOR_ATTACHMENTS).max(1) as usize)
                .chain([(gl::DEPTH_ATTACHMENT, Aspect::Depth), (gl::STENCIL_ATTACHMENT, Aspect::Stencil)])
                .collect(),
        };
        for (point, aspect) in points {
            gl.glBindFramebuffer(gl::FRAMEBUFFER, framebuffer);
            let own = || Some((surface?, if aspect == Aspect::Colour { gl::RGBA } else { point }));
            let Some((size, format)) = (if framebuffer == 0 { own() } else { self.attached(point) }) else {
                continue;
            };
            if aspect == Aspect::Colour {
                gl.glReadBuffer(point);
            }
            let read = || {
                if framebuffer == 0 {
                    self.read_pixels(size, aspect)
                } else {
                    self.read_attachment(size, format, aspect)
                }
            };
            let described =
                self.describe(&stem("framebuffer", &name(point)), [size[0], size[1], 1], format, read)?;
            // A surface need not have depth or stencil.
            if framebuffer != 0 || described.get("hash").is_some() {
                found.insert(name(point), described);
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
        let has_depth = gl
            .glGetTexLevelParameteriv(face, level, gl::TEXTURE_DEPTH_SIZE)
            .first()
            .is_some_and(|bits| bits > 0);
        let (aspect, point) = if has_depth {
            (Aspect::Depth, gl::DEPTH_ATTACHMENT)
        } else {
            (Aspect::Colour, gl::COLOR_ATTACHMENT0)
        };
        if !gl.is_es() {
            return Image::read(gl, size, aspect, |format, component, place| {
                // SAFETY: the place has room for the level.
                unsafe { gl.glGetTexImage(face, level, format, component, place) };
            });
        }
        // OpenGL ES reads only what it can draw into.
        self.bind_new_framebuffer(gl::FRAMEBUFFER);
        let is_layered = [gl::TEXTURE_3D, gl::TEXTURE_2D_ARRAY, gl::TEXTURE_CUBE_MAP_ARRAY].contains(&face);
        Image::read(gl, size, aspect, |format, component, place| {
            let pixel_bits = framelight_api::sizes::pixel_bits(format, component).unwrap_or(0);
            let layer_bytes = width as usize * height as usize * pixel_bits as usize / 8;
            for layer in 0..depth {
                if is_layered {
                    gl.glFramebufferTextureLayer(gl::FRAMEBUFFER, point, texture, level, layer);
                } else {
                    gl.glFramebufferTexture2D(gl::FRAMEBUFFER, point, face, texture, level);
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

    pub fn textures(&self) -> Result<States, Error> {
        let mut found = Vec::new();
        for_each_unit(self.gl, |unit, targets| {
            for (target, binding) in TEXTURES
                .into_iter()
                .filter(|(target, _)| targets.contains(target) && *target != gl::TEXTURE_BUFFER)
            {
                let faces = if target == gl::TEXTURE_CUBE_MAP {
                    gl::TEXTURE_CUBE_MAP_POSITIVE_X..=gl::TEXTURE_CUBE_MAP_NEGATIVE_Z
                } else {
                    target..=target
                };
                for (face, level) in faces.flat_map(|face| (0..MOST_LEVELS).map(move |level| (face, level))) {
                    let Some((extents, format)) = self.level(face, level) else { continue };
                    let label = format!("GL_TEXTURE{unit}, {}, level = {level}", name(face));
                    let texture = self.gl.integer(binding);
                    let described = self.describe(
                        &stem("texture", &format!("{unit} {} {level}", name(face).replace("TEXTURE", ""))),
                        extents,
                        format,
                        || self.read_level(texture, face, level, extents),
                    );
                    found.push(described.map(|mut described| {
                        described["name"] = texture.into();
                        (label, described)
                    }));
                }
            }
        });
        found.into_iter().collect()
    }

    /// By name, each with where it is bound.
    pub fn buffers(&self) -> Result<States, Error> {
        let gl = self.gl;
        let mut bound = BTreeMap::<u32, Vec<String>>::new();
        for (target, binding, indices) in BUFFERS {
            bound.entry(gl.integer(binding)).or_default().push(name(target));
            for (index, buffer) in indices.into_iter().flat_map(|own| indexed(gl, binding, own[2])) {
                bound.entry(buffer).or_default().push(format!("{}[{index}]", name(target)));
            }
        }
        for index in 0..gl.integer(gl::MAX_VERTEX_ATTRIBS) {
            let buffer = gl.glGetVertexAttribiv(index, gl::VERTEX_ATTRIB_ARRAY_BUFFER_BINDING).first();
            bound.entry(buffer.unwrap_or(0)).or_default().push(format!("GL_VERTEX_ATTRIB_ARRAY{index}"));
        }
        for binding in gl::VERTEX_ARRAY_BUFFER_BINDING..=gl::FOG_COORD_ARRAY_BUFFER_BINDING {
            bound.entry(gl.integer(binding)).or_default().push(name(binding).replace("_BUFFER_BINDING", ""));
        }
        let describe = |(buffer, places): (u32, Vec<String>)| {
            let contents = buffer_contents(gl, buffer);
            let bytes = gl.glGetBufferParameteriv(gl::ARRAY_BUFFER, gl::BUFFER_SIZE).first();
            let mut described = json!({ "bound_to": places, "bytes": bytes });
            if let Some(contents) = contents {
                described["hash"] = format!("{:016x}", xxh3_64(&contents)).into();
                described["file"] = self.write_bytes(format!("buffer-{buffer}.bin"), &contents)?.into();
            }
            Ok((buffer.to_string(), described))
        };
        bound.into_iter().filter(|&(buffer, _)| buffer != 0).map(describe).collect()
    }
}
