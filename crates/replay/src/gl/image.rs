//! Pictures that were read from the driver.

use super::functions::Gl;
use crate::Error;
use framelight_api::gl;
use std::path::Path;
use xxhash_rust::xxh3::xxh3_64;

const MOST_PIXELS: u64 = 1 << 26;

/// Its rows run from the top.
pub struct Image {
    pub size: [u32; 2],
    pub channels: usize,
    pub bytes: Vec<u8>,
    /// The exact values, where eight bits cannot hold them.
    pub floats: Option<Vec<f32>>,
}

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
        // Depths crowd together and integers have no top, so those are stretched to show.
        let (least, most) = match (aspect, component) {
            (Aspect::Colour, gl::FLOAT) => (0.0, 1.0),
            _ => floats
                .iter()
                .fold((f32::MAX, f32::MIN), |(least, most), &value| (least.min(value), most.max(value))),
        };
        let (least, range) = if most > least { (least, most - least) } else { (0.0, 1.0) };
        let bytes: Vec<_> =
            floats.iter().map(|value| ((value - least) / range * 255.0).round() as u8).collect();
        let is_exact =
            floats.iter().zip(&bytes).all(|(value, &byte)| (value - f32::from(byte) / 255.0).abs() < 1e-6);
        Some(Self { size, channels, bytes, floats: (!is_exact || aspect == Aspect::Depth).then_some(floats) })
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
        let rows = pixels.chunks(size[0] as usize).rev().flatten();
        Some(Self {
            size,
            channels: 3,
            bytes: rows.flat_map(|&[red, green, blue, _]| [red, green, blue]).collect(),
            floats: None,
        })
    }

    pub fn float_bytes(&self) -> Option<Vec<u8>> {
        Some(self.floats.as_ref()?.iter().flat_map(|value| value.to_le_bytes()).collect())
    }

    pub fn hash(&self) -> String {
        format!(
            "{:016x}",
            xxh3_64(self.float_bytes().as_ref().unwrap_or(&self.bytes)) ^ u64::from(self.size[0])
        )
    }

    /// With no side longer than `most`, each pixel the mean of those that it stands for.
    pub fn shrunk(&self, most: u32) -> Self {
        let step = self.size[0].max(self.size[1]).div_ceil(most.max(1)) as usize;
        let [width, height] = self.size.map(|side| side as usize);
        let channels = self.channels;
        let size = [width, height].map(|side| side.div_ceil(step));
        let mut sums = vec![(0u64, 0u64); size[0] * size[1] * channels];
        for (y, row) in self.bytes.chunks(width * channels).enumerate() {
            for (place, &byte) in row.iter().enumerate() {
                let (sum, count) =
                    &mut sums[(y / step * size[0] + place / channels / step) * channels + place % channels];
                *sum += u64::from(byte);
                *count += 1;
            }
        }
        Self {
            size: size.map(|side| side as u32),
            channels,
            bytes: sums.iter().map(|(sum, count)| (sum / count) as u8).collect(),
            floats: None,
        }
    }

    pub fn save(&self, path: &Path) -> Result<(), Error> {
        let write = || -> Result<(), png::EncodingError> {
            let mut encoded = Vec::new();
            let mut encoder = png::Encoder::new(&mut encoded, self.size[0], self.size[1]);
            encoder.set_color(match self.channels {
                1 => png::ColorType::Grayscale,
                3 => png::ColorType::Rgb,
                _ => png::ColorType::Rgba,
            });
            encoder.set_compression(png::Compression::Fast);
            let mut writer = encoder.write_header()?;
            writer.write_image_data(&self.bytes)?;
            writer.finish()?;
            Ok(framelight_files::write(path, encoded)?)
        };
        write().map_err(|cause| Error::writing(path, cause))
    }
}
