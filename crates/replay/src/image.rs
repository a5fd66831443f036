//! Pictures that were read from the driver.

use crate::Error;
use std::path::Path;
use xxhash_rust::xxh3::xxh3_64;

pub const MOST_PIXELS: u64 = 1 << 26;

/// Its rows run from the top.
pub struct Image {
    pub size: [u32; 2],
    pub channels: usize,
    pub bytes: Vec<u8>,
    /// The exact values, where eight bits cannot hold them.
    pub floats: Option<Vec<f32>>,
}

/// What the values of a picture stand for.
#[derive(Clone, Copy, PartialEq)]
pub enum Values {
    Colours,
    Depths,
    Integers,
}

impl Image {
    pub fn of_bytes(size: [u32; 2], channels: usize, bytes: Vec<u8>) -> Self {
        Self { size, channels, bytes, floats: None }
    }

    /// It must have four channels. Those of a normalised format run from 0 to 1.
    pub fn colour_at(&self, [x, y]: [u32; 2]) -> Option<[f64; 4]> {
        let start = (y as usize * self.size[0] as usize + x as usize) * 4;
        Some(match &self.floats {
            Some(floats) => floats.get(start..)?.first_chunk()?.map(crate::inspection::shortest),
            None => self.bytes.get(start..)?.first_chunk()?.map(|byte| f64::from(byte) / 255.0),
        })
    }

    pub fn of_floats(size: [u32; 2], channels: usize, floats: Vec<f32>, values: Values) -> Self {
        // Depths crowd together and integers have no top, so those are stretched to show.
        let (least, most) = match values {
            Values::Colours => (0.0, 1.0),
            _ => floats
                .iter()
                .fold((f32::MAX, f32::MIN), |(least, most), &value| (least.min(value), most.max(value))),
        };
        let (least, range) = if most > least { (least, most - least) } else { (0.0, 1.0) };
        let bytes: Vec<_> =
            floats.iter().map(|value| ((value - least) / range * 255.0).round() as u8).collect();
        let is_exact =
            floats.iter().zip(&bytes).all(|(value, &byte)| (value - f32::from(byte) / 255.0).abs() < 1e-6);
        Self { size, channels, bytes, floats: (!is_exact || values == Values::Depths).then_some(floats) }
    }

    /// Without alpha, which a screen does not show. It must have four channels.
    pub fn opaque(&self) -> Self {
        let bytes =
            self.bytes.as_chunks().0.iter().flat_map(|&[red, green, blue, _]| [red, green, blue]).collect();
        Self { size: self.size, channels: 3, bytes, floats: None }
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
