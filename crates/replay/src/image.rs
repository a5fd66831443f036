//! Pictures that were read from the driver.

use crate::Error;
use std::borrow::Cow;
use std::path::Path;
use xxhash_rust::xxh3::xxh3_64;

pub const MOST_PIXELS: u64 = 1 << 26;

/// Its rows run from the top.
pub struct Image {
    pub size: [u32; 2],
    pub channels: usize,
    pub bytes: Vec<u8>,
    /// The exact values, where eight bits cannot hold them.
    exact: Option<Exact>,
    /// A window shows it, so its PNG has no transparency, whatever its alpha holds.
    pub is_on_screen: bool,
}

enum Exact {
    Floats(Vec<f32>),
    Unsigned(Vec<u32>),
    Signed(Vec<i32>),
}

/// What the floats of a picture stand for.
#[derive(Clone, Copy, PartialEq)]
pub enum Values {
    Colours,
    Depths,
}

/// Integers have no top, so their colours are stretched to show. Their alpha says nothing about transparency.
fn stretched<T: Copy + Into<i64>>(values: &[T]) -> Vec<u8> {
    let texels = values.as_chunks::<4>().0;
    let colours = || texels.iter().flat_map(|texel| &texel[..3]).map(|&value| value.into());
    let least = colours().min().unwrap_or(0).min(0);
    let range = (colours().max().unwrap_or(0) - least).max(1);
    let byte = |value: T| ((value.into() - least) * 255 / range) as u8;
    texels.iter().flat_map(|&[red, green, blue, _]| [byte(red), byte(green), byte(blue), u8::MAX]).collect()
}

/// It keeps several of each on the way, so that the compiler can use vector instructions.
fn least_and_most(values: &[f32]) -> (f32, f32) {
    const LANES: usize = 8;
    let mut least = [f32::MAX; LANES];
    let mut most = [f32::MIN; LANES];
    let (groups, rest) = values.as_chunks::<LANES>();
    for group in groups {
        for lane in 0..LANES {
            least[lane] = least[lane].min(group[lane]);
            most[lane] = most[lane].max(group[lane]);
        }
    }
    (
        least.iter().chain(rest).copied().fold(f32::MAX, f32::min),
        most.iter().chain(rest).copied().fold(f32::MIN, f32::max),
    )
}

impl Image {
    pub fn of_bytes(size: [u32; 2], channels: usize, bytes: Vec<u8>) -> Self {
        Self { size, channels, bytes, exact: None, is_on_screen: false }
    }

    /// It takes four channels.
    pub fn of_unsigned(size: [u32; 2], values: Vec<u32>) -> Self {
        let shown = Self::of_bytes(size, 4, stretched(&values));
        Self { exact: Some(Exact::Unsigned(values)), ..shown }
    }

    /// It takes four channels.
    pub fn of_signed(size: [u32; 2], values: Vec<i32>) -> Self {
        let shown = Self::of_bytes(size, 4, stretched(&values));
        Self { exact: Some(Exact::Signed(values)), ..shown }
    }

    pub fn of_floats(size: [u32; 2], channels: usize, floats: Vec<f32>, values: Values) -> Self {
        // Depths crowd together, so they are stretched to show.
        let (least, most) = match values {
            Values::Colours => (0.0, 1.0),
            Values::Depths => least_and_most(&floats),
        };
        let (least, range) = if most > least { (least, most - least) } else { (0.0, 1.0) };
        let scale = 255.0 / range;
        let bytes: Vec<_> = floats.iter().map(|value| ((value - least) * scale + 0.5) as u8).collect();
        let is_byte = |(value, &byte): (&f32, &u8)| (value - f32::from(byte) / 255.0).abs() < 1e-6;
        let are_bytes = values == Values::Colours && floats.iter().zip(&bytes).all(is_byte);
        Self { exact: (!are_bytes).then_some(Exact::Floats(floats)), ..Self::of_bytes(size, channels, bytes) }
    }

    /// Pictures of one size and format, one above the other.
    pub fn stacked(planes: Vec<Self>) -> Option<Self> {
        let first = planes.first()?;
        let size = [first.size[0], first.size[1] * planes.len() as u32];
        if planes.iter().all(|plane| plane.exact.is_none()) {
            let bytes = planes.iter().flat_map(|plane| &plane.bytes).copied().collect();
            return Some(Self::of_bytes(size, first.channels, bytes));
        }
        let mut floats = Vec::new();
        let mut unsigned = Vec::new();
        let mut signed = Vec::new();
        for plane in &planes {
            match &plane.exact {
                Some(Exact::Floats(values)) => floats.extend(values),
                Some(Exact::Unsigned(values)) => unsigned.extend(values),
                Some(Exact::Signed(values)) => signed.extend(values),
                None => floats.extend(plane.bytes.iter().map(|&byte| f32::from(byte) / 255.0)),
            }
        }
        Some(match first.exact {
            Some(Exact::Unsigned(_)) => Self::of_unsigned(size, unsigned),
            Some(Exact::Signed(_)) => Self::of_signed(size, signed),
            _ if first.channels == 1 => Self::of_floats(size, 1, floats, Values::Depths),
            _ => Self::of_floats(size, 4, floats, Values::Colours),
        })
    }

    /// It must have four channels. Those of a normalised format run from 0 to 1.
    pub fn colour_at(&self, [x, y]: [u32; 2]) -> Option<[f64; 4]> {
        let start = (y as usize * self.size[0] as usize + x as usize) * 4;
        Some(match &self.exact {
            Some(Exact::Floats(values)) => {
                values.get(start..)?.first_chunk()?.map(crate::inspection::shortest)
            }
            Some(Exact::Unsigned(values)) => values.get(start..)?.first_chunk()?.map(f64::from),
            Some(Exact::Signed(values)) => values.get(start..)?.first_chunk()?.map(f64::from),
            None => self.bytes.get(start..)?.first_chunk()?.map(|byte| f64::from(byte) / 255.0),
        })
    }

    /// Without alpha, which a screen does not show. It must have four channels.
    pub fn opaque(&self) -> Self {
        let bytes =
            self.bytes.as_chunks().0.iter().flat_map(|&[red, green, blue, _]| [red, green, blue]).collect();
        Self::of_bytes(self.size, 3, bytes)
    }

    /// The type of its exact values, such as `f32`, and those values in little-endian order.
    pub fn values(&self) -> (&'static str, &[u8]) {
        const { assert!(cfg!(target_endian = "little")) };
        let (kind, start, count) = match &self.exact {
            Some(Exact::Floats(values)) => ("f32", values.as_ptr().cast(), values.len()),
            Some(Exact::Unsigned(values)) => ("u32", values.as_ptr().cast(), values.len()),
            Some(Exact::Signed(values)) => ("i32", values.as_ptr().cast(), values.len()),
            None => return ("u8", &self.bytes),
        };
        // SAFETY: each of those values is four bytes with no padding, and `self` keeps them for as long as it is lent.
        (kind, unsafe { std::slice::from_raw_parts(start, count * 4) })
    }

    pub fn hash(&self) -> String {
        format!("{:016x}", xxh3_64(self.values().1) ^ u64::from(self.size[0]))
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
        let bytes = sums.iter().map(|(sum, count)| (sum / count) as u8).collect();
        Self::of_bytes(size.map(|side| side as u32), channels, bytes)
    }

    fn shown_bytes(&self) -> Cow<'_, [u8]> {
        let mut bytes = Cow::Borrowed(&self.bytes[..]);
        if self.is_on_screen && self.channels == 4 {
            for [.., alpha] in bytes.to_mut().as_chunks_mut::<4>().0 {
                *alpha = u8::MAX;
            }
        }
        bytes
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
            writer.write_image_data(&self.shown_bytes())?;
            writer.finish()?;
            Ok(framelight_files::write(path, encoded)?)
        };
        write().map_err(|cause| Error::writing(path, cause))
    }
}
