//! Reads each sample of a multisampled texture or renderbuffer.
//!
//! Only a shader can tell samples apart. It cannot read a renderbuffer, and it would see a texture through the
//! program's swizzle. So the samples are first copied to a texture of our own, from which a compute shader writes them
//! to a buffer. That takes OpenGL 4.3 or OpenGL ES 3.2.

use super::program::buffer_contents;
use crate::gl::functions::Gl;
use crate::gl::image::{Aspect, Storage};
use crate::gl::shaders::{Source, link};
use crate::image::{Image, MOST_PIXELS, Values};
use framelight_api::gl::*;

const COPY: u32 = TEXTURE_2D_MULTISAMPLE_ARRAY;
/// The side of the square of texels that one work group reads.
const GROUP_SIDE: u32 = 8;

/// Some layers of a multisampled texture, or a renderbuffer.
pub struct Multisampled {
    pub object: u32,
    pub target: u32,
    pub format: u32,
    pub size: [u32; 2],
    pub layers: std::ops::Range<u32>,
    pub samples: u32,
}

/// It writes the plane of one layer and one sample, with rows from the top.
fn shader(gl: &Gl, aspect: Aspect, storage: Storage) -> String {
    let (prefix, element, value) = match (aspect, storage) {
        (Aspect::Depth, _) => ("", "float", "texel.r"),
        (Aspect::Stencil, _) => ("u", "uint", "texel.r"),
        (_, Storage::Bytes) => ("", "uint", "packUnorm4x8(texel)"),
        (_, Storage::Signed) => ("i", "ivec4", "texel"),
        (_, Storage::Unsigned) => ("u", "uvec4", "texel"),
        (_, Storage::Other) => ("", "vec4", "texel"),
    };
    let version = if gl.is_es() { "320 es" } else { "430" };
    let unit = gl.integer(ACTIVE_TEXTURE) - TEXTURE0;
    format!(
        "#version {version}
        layout(local_size_x = {GROUP_SIDE}, local_size_y = {GROUP_SIDE}) in;
        layout(binding = {unit}) uniform highp {prefix}sampler2DMSArray source;
        layout(location = 0) uniform ivec2 layer_and_sample;
        layout(std430, binding = 0) writeonly buffer Plane {{ {element} plane[]; }};
        void main() {{
            ivec2 size = textureSize(source).xy;
            ivec2 place = min(ivec2(gl_GlobalInvocationID.xy), size - 1);
            {prefix}vec4 texel = texelFetch(source, ivec3(place, layer_and_sample.x), layer_and_sample.y);
            plane[(size.y - 1 - place.y) * size.x + place.x] = {value};
        }}"
    )
}

impl Multisampled {
    fn layer_count(&self) -> u32 {
        self.layers.len() as u32
    }

    /// Fills the bound texture `copy`, and returns whether it could.
    fn copy_into(&self, gl: &Gl, copy: u32, aspect: Aspect) -> bool {
        let Self { object, target, size: [width, height], samples, .. } = *self;
        let layers = self.layer_count();
        // A shader would decode sRGB, and other pictures have their values as they are stored.
        let format = if self.format == SRGB8_ALPHA8 { RGBA8 } else { self.format };
        gl.clear_errors();
        gl.glTexStorage3DMultisample(COPY, samples, format, width, height, layers, 1);
        gl.glCopyImageSubData(
            object,
            target,
            0,
            0,
            0,
            self.layers.start,
            copy,
            COPY,
            0,
            0,
            0,
            0,
            width,
            height,
            layers,
        );
        if aspect == Aspect::Stencil {
            gl.glTexParameteri(COPY, DEPTH_STENCIL_TEXTURE_MODE, STENCIL_INDEX);
        }
        !gl.has_failed()
    }

    /// Runs the shader for each plane, and gives what it wrote.
    fn fetch(&self, gl: &Gl, program: u32, texel_bytes: usize) -> Option<Vec<u8>> {
        let [width, height] = self.size;
        let mut buffer = 0;
        // SAFETY: there is room for one name.
        unsafe { gl.glGenBuffers(1, &mut buffer) };
        gl.clear_errors();
        gl.glBindBufferBase(SHADER_STORAGE_BUFFER, 0, buffer);
        let plane_bytes = width as usize * height as usize * texel_bytes;
        // SAFETY: it is given no data to read.
        unsafe { gl.glBufferData(SHADER_STORAGE_BUFFER, plane_bytes, std::ptr::null(), STREAM_READ) };
        gl.glUseProgram(program);
        let read_plane = |plane: u32| {
            // After a failure, the dispatch might run the program's own shader.
            if gl.has_failed() {
                return None;
            }
            gl.glUniform2i(0, plane / self.samples, plane % self.samples);
            gl.glDispatchCompute(width.div_ceil(GROUP_SIDE), height.div_ceil(GROUP_SIDE), 1);
            gl.glMemoryBarrier(ALL_BARRIER_BITS);
            if gl.has_failed() {
                return None;
            }
            let contents = buffer_contents(gl, buffer);
            gl.clear_errors();
            contents
        };
        let planes: Option<Vec<_>> = (0..self.layer_count() * self.samples).map(read_plane).collect();
        // SAFETY: it reads one name.
        unsafe { gl.glDeleteBuffers(1, &buffer) };
        Some(planes?.concat())
    }

    fn read_copy(&self, gl: &Gl, size: [u32; 2], aspect: Aspect) -> Option<Image> {
        let storage = Storage::of_level(gl, COPY, 0);
        let stages = &[(COMPUTE_SHADER, shader(gl, aspect, storage))];
        let program = link(gl, &Source { stages, locations: &[], written: &[], is_separable: false }).ok()?;
        let is_one_word = aspect != Aspect::Colour || storage == Storage::Bytes;
        let bytes = self.fetch(gl, program, if is_one_word { 4 } else { 16 });
        gl.glDeleteProgram(program);
        let bytes = bytes?;
        let words = bytes.as_chunks().0.iter().copied();
        Some(match (aspect, storage) {
            (Aspect::Depth, _) => {
                Image::of_floats(size, 1, words.map(f32::from_le_bytes).collect(), Values::Depths)
            }
            (Aspect::Stencil, _) => Image::of_bytes(size, 1, words.map(|word| word[0]).collect()),
            (_, Storage::Bytes) => Image::of_bytes(size, 4, bytes),
            (_, Storage::Signed) => Image::of_signed(size, words.map(i32::from_le_bytes).collect()),
            (_, Storage::Unsigned) => Image::of_unsigned(size, words.map(u32::from_le_bytes).collect()),
            (_, Storage::Other) => {
                Image::of_floats(size, 4, words.map(f32::from_le_bytes).collect(), Values::Colours)
            }
        })
    }

    /// For each layer, the plane of each sample. It makes objects and replaces the first storage buffer, so the
    /// replay cannot go on from here.
    pub fn read(&self, gl: &Gl, aspect: Aspect) -> Option<Image> {
        let [width, height] = self.size;
        let size = [width, height.checked_mul(self.layer_count())?.checked_mul(self.samples)?];
        if u64::from(size[0]) * u64::from(size[1]) > MOST_PIXELS {
            return None;
        }
        let program = gl.integer(CURRENT_PROGRAM);
        let texture = gl.integer(TEXTURE_BINDING_2D_MULTISAMPLE_ARRAY);
        let mut copy = 0;
        // SAFETY: there is room for one name.
        unsafe { gl.glGenTextures(1, &mut copy) };
        gl.glBindTexture(COPY, copy);
        let image = if self.copy_into(gl, copy, aspect) { self.read_copy(gl, size, aspect) } else { None };
        gl.glUseProgram(program);
        gl.glBindTexture(COPY, texture);
        // SAFETY: it reads one name.
        unsafe { gl.glDeleteTextures(1, &copy) };
        image
    }
}
