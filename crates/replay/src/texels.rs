//! Turns texels, as they lie in memory, into pictures with exact values.

use crate::image::{Image, MOST_PIXELS, Values};
use framelight_api::formats::Numeric;

/// Floats of 16, 11 and 10 bits all have an exponent of this many.
const SMALL_EXPONENT_BITS: u32 = 5;
/// The texels of a buffer wrap at this width, or at a greater one if the picture would be taller than it is wide.
const LEAST_WRAP: usize = 256;

/// A float of 16 bits, or one of 11 or 10, which has no sign.
pub fn small_float(word: u64, bits: u32) -> f32 {
    let fraction_bits = bits.min(15) - SMALL_EXPONENT_BITS;
    let fraction = (word & ((1 << fraction_bits) - 1)) as f32 / (1 << fraction_bits) as f32;
    let magnitude = match (word >> fraction_bits & 31) as i32 {
        0 => fraction * 2f32.powi(-14),
        31 if fraction == 0.0 => f32::INFINITY,
        31 => f32::NAN,
        exponent => (1.0 + fraction) * 2f32.powi(exponent - 15),
    };
    if word >> 15 == 1 { -magnitude } else { magnitude }
}

/// One number in a texel, such as its red.
#[derive(Clone, Copy)]
pub struct Channel {
    /// The bit at which it begins.
    pub shift: u32,
    pub bits: u32,
    pub numeric: Numeric,
}

impl Channel {
    pub fn unsigned(self, texel: &[u8]) -> u64 {
        let from = &texel[self.shift as usize / 8..];
        let wide = from.iter().take(9).rev().fold(0u128, |wide, &byte| wide << 8 | u128::from(byte));
        (wide >> (self.shift % 8)) as u64 & u64::MAX >> (64 - self.bits)
    }

    pub fn signed(self, texel: &[u8]) -> i64 {
        (self.unsigned(texel) << (64 - self.bits)) as i64 >> (64 - self.bits)
    }

    pub fn float(self, texel: &[u8]) -> f32 {
        let most = u64::MAX >> (64 - self.bits);
        let word = self.unsigned(texel);
        match (self.numeric, self.bits) {
            (Numeric::Unorm, _) => (word as f64 / most as f64) as f32,
            (Numeric::Snorm, _) => (self.signed(texel) as f32 / (most >> 1) as f32).max(-1.0),
            (Numeric::Unsigned, _) => word as f32,
            (Numeric::Signed, _) => self.signed(texel) as f32,
            (Numeric::Float, 32) => f32::from_bits(word as u32),
            (Numeric::Float, 64) => f64::from_bits(word) as f32,
            (Numeric::Float, bits) => small_float(word, bits),
        }
    }

    fn is_byte(self) -> bool {
        self.bits == 8 && self.numeric == Numeric::Unorm
    }
}

/// How a colour lies in memory.
pub struct TexelFormat {
    pub bytes: usize,
    /// Red, green, blue and alpha, where it has them.
    pub channels: [Option<Channel>; 4],
}

impl TexelFormat {
    /// Four values for each texel. A channel that the format lacks is 0, or `one` if it is alpha.
    fn decode<T: Copy + Default>(&self, texels: &[u8], one: T, read: impl Fn(Channel, &[u8]) -> T) -> Vec<T> {
        let absent = [T::default(), T::default(), T::default(), one];
        let mut values = Vec::with_capacity(texels.len() / self.bytes * 4);
        for texel in texels.chunks_exact(self.bytes) {
            let value = |place: usize| self.channels[place].map_or(absent[place], |own| read(own, texel));
            values.extend_from_slice(&[value(0), value(1), value(2), value(3)]);
        }
        values
    }

    pub fn picture(&self, size: [u32; 2], texels: &[u8]) -> Image {
        let present = || self.channels.iter().flatten();
        let are_all = |numeric| present().all(|channel| channel.numeric == numeric && channel.bits <= 32);
        if present().all(|channel| channel.is_byte()) {
            let bytes = self.decode(texels, u8::MAX, |channel, texel| texel[channel.shift as usize / 8]);
            Image::of_bytes(size, 4, bytes)
        } else if are_all(Numeric::Unsigned) {
            Image::of_unsigned(size, self.decode(texels, 1, |channel, texel| channel.unsigned(texel) as u32))
        } else if are_all(Numeric::Signed) {
            Image::of_signed(size, self.decode(texels, 1, |channel, texel| channel.signed(texel) as i32))
        } else {
            Image::of_floats(size, 4, self.decode(texels, 1.0, Channel::float), Values::Colours)
        }
    }

    /// The texels of a buffer in rows, the last of which is filled up with zeros.
    pub fn wrapped(&self, buffer: &[u8]) -> Option<Image> {
        let count = buffer.len() / self.bytes;
        if !(1..=MOST_PIXELS as usize).contains(&count) {
            return None;
        }
        let width = count.isqrt().next_power_of_two().max(LEAST_WRAP).min(count);
        let height = count.div_ceil(width);
        let mut texels = buffer[..count * self.bytes].to_vec();
        texels.resize(width * height * self.bytes, 0);
        Some(self.picture([width as u32, height as u32], &texels))
    }
}
