//! Compressed streams, and the columns of numbers that are built on them.
//!
//! A column keeps the low and the high byte of each number in separate streams. The high bytes are
//! nearly all zero, and decoding has no branch that depends on a number's size.

use crate::encoding::bytes::{Input, put_sized, put_varint};
use std::cell::RefCell;
use zstd::bulk::{Compressor, Decompressor};
use zstd::zstd_safe::{CParameter, ParamSwitch};

/// No stream unpacks to more than this.
pub const MAX_STREAM_BYTES: usize = 64 << 20;
const ESCAPE: u64 = 0xffff;

/// How hard to look for repeats in a stream.
#[derive(Clone, Copy)]
pub enum Effort {
    /// For bulk data, which is most of a replayable capture.
    Thorough,
    Normal,
    /// Finds only long repeats. Noise is full of short chance ones, which cost much time and save
    /// little over coding its bytes by frequency.
    Skim,
}

pub struct Packer {
    thorough: Compressor<'static>,
    normal: Compressor<'static>,
    skim: Compressor<'static>,
    packed: Vec<u8>,
}

impl Packer {
    pub fn new() -> std::io::Result<Self> {
        let mut skim = Compressor::new(-20)?;
        skim.set_parameter(CParameter::MinMatch(7))?;
        skim.set_parameter(CParameter::HashLog(12))?;
        skim.set_parameter(CParameter::LiteralCompressionMode(ParamSwitch::Enable))?;
        Ok(Self { thorough: Compressor::new(3)?, normal: Compressor::new(1)?, skim, packed: Vec::new() })
    }

    pub fn put_stream(&mut self, out: &mut Vec<u8>, raw: &[u8], effort: Effort) -> std::io::Result<()> {
        self.packed.clear();
        if raw.chunks(256).any(|part| part.iter().fold(0, |all, byte| all | byte) != 0) {
            self.packed.reserve(zstd::zstd_safe::compress_bound(raw.len()));
            let compressor = match effort {
                Effort::Thorough => &mut self.thorough,
                Effort::Normal => &mut self.normal,
                Effort::Skim => &mut self.skim,
            };
            compressor.compress_to_buffer(raw, &mut self.packed)?;
        }
        put_varint(out, raw.len() as u64);
        put_sized(out, &self.packed);
        Ok(())
    }

    pub fn put_column<T: Copy + Into<u64>>(
        &mut self,
        out: &mut Vec<u8>,
        values: &[T],
        effort: Effort,
    ) -> std::io::Result<()> {
        let short: Vec<u16> = values.iter().map(|&value| value.into().min(ESCAPE) as u16).collect();
        self.put_stream(out, &short.iter().map(|&value| value as u8).collect::<Vec<_>>(), effort)?;
        self.put_stream(
            out,
            &short.iter().map(|&value| (value >> 8) as u8).collect::<Vec<_>>(),
            Effort::Normal,
        )?;
        let mut large = Vec::new();
        for value in values.iter().filter_map(|&value| value.into().checked_sub(ESCAPE)) {
            put_varint(&mut large, value);
        }
        put_sized(out, &large);
        Ok(())
    }
}

/// A stream that has not been unpacked.
pub struct Packed<'a> {
    pub raw_bytes: usize,
    pub packed: &'a [u8],
}

impl<'a> Packed<'a> {
    pub fn take(input: &mut Input<'a>) -> Option<Self> {
        let raw_bytes = input.varint().filter(|&bytes| bytes <= MAX_STREAM_BYTES)?;
        Some(Self { raw_bytes, packed: input.sized()? })
    }

    pub fn unpack(&self) -> Option<Vec<u8>> {
        thread_local!(static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default());
        if self.packed.is_empty() {
            return Some(vec![0; self.raw_bytes]);
        }
        let mut raw = Vec::with_capacity(self.raw_bytes);
        DECOMPRESSOR.with_borrow_mut(|zstd| zstd.decompress_to_buffer(self.packed, &mut raw)).ok()?;
        (raw.len() == self.raw_bytes).then_some(raw)
    }
}

pub fn take_column<T: From<u16> + TryFrom<u64>>(input: &mut Input, count: usize) -> Option<Vec<T>> {
    let mut plane = || Packed::take(input).filter(|plane| plane.raw_bytes == count)?.unpack();
    let low = plane()?;
    let high = plane()?;
    let mut values: Vec<T> =
        low.iter().zip(&high).map(|(&low, &high)| u16::from_le_bytes([low, high]).into()).collect();
    let mut large = Input(input.sized()?);
    for at in memchr::memchr_iter(0xff, &high).filter(|&at| low[at] == 0xff) {
        values[at] = large.varint::<u64>()?.checked_add(ESCAPE)?.try_into().ok()?;
    }
    Some(values)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_column_comes_back_as_it_went_in(
            values in prop::collection::vec(prop_oneof![Just(0), 0xff00..0x10100u64, any::<u64>()], 0..300)
        ) {
            let mut bytes = Vec::new();
            Packer::new().unwrap().put_column(&mut bytes, &values, Effort::Skim).unwrap();
            prop_assert_eq!(take_column::<u64>(&mut Input(&bytes), values.len() + 1), None);
            prop_assert_eq!(take_column(&mut Input(&bytes), values.len()), Some(values));
        }
    }
}
