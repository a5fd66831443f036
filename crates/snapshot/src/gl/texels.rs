//! Reads a level of a texture in a form that loses nothing, and that the same context would take back.

use super::Driver;
use alloc::vec::Vec;
use framelight_api::gl::*;
use framelight_api::sizes::pixel_bits;

/// One level of one face of the texture that is bound.
#[derive(Clone, Copy)]
pub struct Level<'a> {
    pub driver: &'a Driver<'a>,
    pub texture: u32,
    pub face: u32,
    pub number: u32,
}

impl Level<'_> {
    pub fn get(self, state: u32) -> u32 {
        self.driver.number("glGetTexLevelParameteriv", &[self.face, self.number, state]).unwrap_or(0)
    }

    pub fn extents(self) -> [u32; 3] {
        [self.get(TEXTURE_WIDTH), self.get(TEXTURE_HEIGHT).max(1), self.get(TEXTURE_DEPTH).max(1)]
    }

    fn depth_transfer(self, depth_bits: u32, stencil_bits: u32) -> (u32, u32) {
        let is_float = self.get(TEXTURE_DEPTH_TYPE) == FLOAT;
        match (depth_bits, stencil_bits) {
            (0, _) => (STENCIL_INDEX, UNSIGNED_BYTE),
            (_, 0) if is_float => (DEPTH_COMPONENT, FLOAT),
            (16, 0) => (DEPTH_COMPONENT, UNSIGNED_SHORT),
            (_, 0) => (DEPTH_COMPONENT, UNSIGNED_INT),
            _ if is_float => (DEPTH_STENCIL, FLOAT_32_UNSIGNED_INT_24_8_REV),
            _ => (DEPTH_STENCIL, UNSIGNED_INT_24_8),
        }
    }

    /// The format and the type in which its texels are read and given.
    pub fn transfer(self) -> (u32, u32) {
        let [red, green, blue, alpha, depth, stencil] = [
            TEXTURE_RED_SIZE,
            TEXTURE_GREEN_SIZE,
            TEXTURE_BLUE_SIZE,
            TEXTURE_ALPHA_SIZE,
            TEXTURE_DEPTH_SIZE,
            TEXTURE_STENCIL_SIZE,
        ]
        .map(|state| self.get(state));
        if depth + stencil > 0 {
            return self.depth_transfer(depth, stencil);
        }
        let internal = self.get(TEXTURE_INTERNAL_FORMAT);
        let bits = [red, alpha, self.get(TEXTURE_LUMINANCE_SIZE), self.get(TEXTURE_INTENSITY_SIZE)]
            .into_iter()
            .max();
        let bits = bits.unwrap_or(0);
        let types = [TEXTURE_RED_TYPE, TEXTURE_ALPHA_TYPE, TEXTURE_LUMINANCE_TYPE, TEXTURE_INTENSITY_TYPE];
        let kind = types.into_iter().map(|state| self.get(state)).find(|&kind| kind != 0);
        let by_size = |[byte, short, int]: [u32; 3]| {
            if bits <= 8 {
                byte
            } else if bits <= 16 {
                short
            } else {
                int
            }
        };
        let component = match kind.unwrap_or(UNSIGNED_NORMALIZED) {
            _ if bits == 10 && alpha == 2 => UNSIGNED_INT_2_10_10_10_REV,
            FLOAT => FLOAT,
            INT | SIGNED_NORMALIZED => by_size([BYTE, SHORT, INT]),
            _ => by_size([UNSIGNED_BYTE, UNSIGNED_SHORT, UNSIGNED_INT]),
        };
        let is_integer = matches!(kind, Some(INT | UNSIGNED_INT));
        let [plain, integer] = match (red > 0, green > 0, blue > 0, alpha > 0) {
            _ if self.driver.is_es && matches!(internal, ALPHA | LUMINANCE | LUMINANCE_ALPHA | BGRA) => {
                [internal; 2]
            }
            (true, false, _, false) => [RED, RED_INTEGER],
            (true, true, false, false) => [RG, RG_INTEGER],
            (true, true, true, false) => [RGB, RGB_INTEGER],
            _ => [RGBA, RGBA_INTEGER],
        };
        (if is_integer { integer } else { plain }, component)
    }

    fn room(self, format: u32, component: u32) -> Option<Vec<u8>> {
        let texels: u64 = self.extents().into_iter().map(u64::from).product();
        Some(alloc::vec![0; usize::try_from(texels * pixel_bits(format, component)? / 8).ok()?])
    }

    pub fn read_compressed(self) -> Option<Vec<u8>> {
        let mut data = alloc::vec![0u8; self.get(TEXTURE_COMPRESSED_IMAGE_SIZE) as usize];
        if self.driver.is_es || data.is_empty() {
            return None;
        }
        // SAFETY: there is room for the level.
        unsafe {
            self.driver.try_call(
                "glGetCompressedTexImage",
                &[self.face, self.number],
                &[data.as_mut_ptr() as usize],
            )
        }?;
        Some(data)
    }

    pub fn read(self, format: u32, component: u32) -> Option<Vec<u8>> {
        if self.driver.is_es {
            return self.read_as_attachment(format, component);
        }
        let mut data = self.room(format, component)?;
        let arguments = [self.face, self.number, format, component];
        // SAFETY: there is room for the level.
        unsafe { self.driver.try_call("glGetTexImage", &arguments, &[data.as_mut_ptr() as usize]) }?;
        Some(data)
    }

    /// OpenGL ES reads only what it can draw into, and only with four components.
    fn read_as_attachment(self, format: u32, component: u32) -> Option<Vec<u8>> {
        let driver = self.driver;
        let whole_format = if format == BGRA { BGRA } else { RGBA };
        let mut data = self.room(whole_format, component)?;
        let [width, height, layers] = self.extents();
        let layer_bytes = data.len() / layers as usize;
        let framebuffer = driver.number("glGenFramebuffers", &[1])?;
        driver.run("glBindFramebuffer", &[FRAMEBUFFER, framebuffer]);
        let mut is_read = matches!(format, RED | RG | RGB | RGBA | BGRA);
        for (layer, place) in (0..).zip(data.chunks_mut(layer_bytes.max(1))) {
            if matches!(self.face, TEXTURE_3D | TEXTURE_2D_ARRAY | TEXTURE_CUBE_MAP_ARRAY) {
                driver.run(
                    "glFramebufferTextureLayer",
                    &[FRAMEBUFFER, COLOR_ATTACHMENT0, self.texture, self.number, layer],
                );
            } else {
                driver.run(
                    "glFramebufferTexture2D",
                    &[FRAMEBUFFER, COLOR_ATTACHMENT0, self.face, self.texture, self.number],
                );
            }
            let arguments = [0, 0, width, height, whole_format, component];
            // SAFETY: there is room for the layer.
            is_read &= unsafe { driver.try_call("glReadPixels", &arguments, &[place.as_mut_ptr() as usize]) }
                .is_some();
        }
        driver.delete("glDeleteFramebuffers", framebuffer);
        let texel_bytes = pixel_bits(whole_format, component)? as usize / 8;
        let kept_bytes = pixel_bits(format, component)? as usize / 8;
        is_read.then(|| data.chunks(texel_bytes).flat_map(|texel| &texel[..kept_bytes]).copied().collect())
    }
}
