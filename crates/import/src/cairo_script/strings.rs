//! The encodings of a script's strings: ASCII85, zlib and LZO.

use super::Outcome;
use std::io::Read;

/// The largest image of 8K fits twice.
pub const LONGEST_STRING: usize = 512 << 20;

pub fn too_long() -> String {
    format!("a string is over {} MiB", LONGEST_STRING >> 20)
}

fn damaged() -> String {
    format!("a packed string is damaged, or over {} MiB", LONGEST_STRING >> 20)
}

/// The string ends at a `~`, or with the text.
pub fn from_ascii85(text: &[u8]) -> Outcome<Vec<u8>> {
    let add = |group: u32, digit: u8| group.wrapping_mul(85).wrapping_add(digit.into());
    let mut bytes = Vec::with_capacity(text.len() / 5 * 4 + 4);
    let mut group = 0;
    let mut digits = 0;
    for &byte in text {
        match byte {
            b'z' if bytes.len() > LONGEST_STRING => return Err(too_long()),
            b'z' => bytes.extend([0; 4]),
            b'!'..=b'u' => {
                group = add(group, byte - b'!');
                digits += 1;
            }
            b'~' => break,
            _ => {}
        }
        if digits == 5 {
            bytes.extend(group.to_be_bytes());
            group = 0;
            digits = 0;
        }
    }
    if digits > 1 {
        for _ in digits..5 {
            group = add(group, 84);
        }
        bytes.extend(&group.to_be_bytes()[..digits - 1]);
    }
    Ok(bytes)
}

pub fn from_zlib(packed: &[u8]) -> Outcome<Vec<u8>> {
    let mut bytes = Vec::new();
    match flate2::bufread::ZlibDecoder::new(packed).take(LONGEST_STRING as u64 + 1).read_to_end(&mut bytes) {
        Ok(..=LONGEST_STRING) => Ok(bytes),
        _ => Err(damaged()),
    }
}

/// An LZO2A stream mixes whole bytes with bytes of flags, which are fetched when a flag is next needed.
struct LzoReader<'a> {
    rest: &'a [u8],
    flags: usize,
    flag_count: u32,
}

impl LzoReader<'_> {
    fn byte(&mut self) -> Option<usize> {
        self.rest.split_off_first().map(|&byte| byte.into())
    }

    fn flags(&mut self, count: u32) -> Option<usize> {
        if self.flag_count < count {
            self.flags |= self.byte()? << self.flag_count;
            self.flag_count += 8;
        }
        let value = self.flags & ((1 << count) - 1);
        self.flags >>= count;
        self.flag_count -= count;
        Some(value)
    }

    /// How far back a match begins, and its length. A distance of 0 ends the stream.
    fn repeat(&mut self) -> Option<(usize, usize)> {
        if self.flags(1)? == 0 {
            let length = 2 + self.flags(2)?;
            return Some((1 + self.byte()?, length));
        }
        let first = self.byte()?;
        let distance = (first & 31) | self.byte()? << 5;
        if first >> 5 != 0 {
            return Some((distance, 2 + (first >> 5)));
        }
        let mut length = 9;
        loop {
            match self.byte()? {
                0 => length += 255,
                last => return Some((distance, length + last)),
            }
        }
    }
}

/// Unpacks LZO2A, which `csi-bind` packs with. No Rust library reads that variant.
pub fn from_lzo(packed: &[u8], plain_bytes: usize) -> Outcome<Vec<u8>> {
    if plain_bytes > LONGEST_STRING {
        return Err(too_long());
    }
    let mut reader = LzoReader { rest: packed, flags: 0, flag_count: 0 };
    let mut bytes = Vec::new();
    loop {
        if reader.flags(1).ok_or_else(damaged)? == 0 {
            bytes.push(reader.byte().ok_or_else(damaged)? as u8);
            continue;
        }
        let (distance, length) = reader.repeat().ok_or_else(damaged)?;
        if distance == 0 && bytes.len() == plain_bytes {
            return Ok(bytes);
        }
        if distance == 0 || distance > bytes.len() || bytes.len() + length > plain_bytes {
            return Err(damaged());
        }
        // A match may overlap what it adds, so it is copied in parts that double.
        let start = bytes.len() - distance;
        let end = bytes.len() + length;
        while bytes.len() < end {
            let part = (bytes.len() - start).min(end - bytes.len());
            bytes.extend_from_within(start..start + part);
        }
    }
}
