//! Takes the compression off a trace: Snappy in apitrace's own framing, gzip, zstd or Brotli.
//!
//! A trace often ends in the middle of a block, because its program crashed. The last calls are then the ones that
//! matter most, so as much as possible of that block is recovered.

use std::io::{self, BufRead, BufReader, Read};

pub const SNAPPY: &[u8] = b"at";
const GZIP: &[u8] = &[0x1f, 0x8b];
const ZSTD: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd];
const MAX_BLOCK_BYTES: usize = 32 << 20;

/// Brotli has no magic number, so it is what is left.
pub fn open<'a>(mut file: impl BufRead + 'a) -> io::Result<Box<dyn BufRead + 'a>> {
    let start = file.fill_buf()?;
    let stream: Box<dyn Read> = if start.starts_with(SNAPPY) {
        file.consume(SNAPPY.len());
        return Ok(Box::new(Blocks { file, block: Vec::new(), used: 0, is_cut: false }));
    } else if start.starts_with(GZIP) {
        Box::new(Unended(flate2::bufread::MultiGzDecoder::new(file)))
    } else if start.starts_with(ZSTD) {
        Box::new(zstd::Decoder::with_buffer(file)?)
    } else {
        Box::new(brotli_decompressor::Decompressor::new(file, 1 << 16))
    };
    Ok(Box::new(BufReader::with_capacity(1 << 16, stream)))
}

/// apitrace flushed its gzip streams and seldom closed them, so a missing end is no damage by itself.
struct Unended<R>(R);

impl<R: Read> Read for Unended<R> {
    fn read(&mut self, to: &mut [u8]) -> io::Result<usize> {
        match self.0.read(to) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(0),
            read => read,
        }
    }
}

fn take_little_endian(packed: &mut &[u8], bytes: usize) -> Option<usize> {
    Some(packed.split_off(..bytes)?.iter().rev().fold(0, |number, &byte| number << 8 | usize::from(byte)))
}

/// Unpacks as much as there is of a Snappy block that is cut short, which the library would refuse whole.
fn salvage(mut packed: &[u8], out: &mut Vec<u8>) {
    // The block begins with its unpacked length, whose last byte is the first without a high bit.
    while packed.split_off_first().is_some_and(|&byte| byte >= 0x80) {}
    while out.len() < MAX_BLOCK_BYTES && unpack_element(&mut packed, out).is_some() {}
}

/// Unpacks one literal, or one copy of earlier bytes. Returns `None` if it is not whole.
fn unpack_element(packed: &mut &[u8], out: &mut Vec<u8>) -> Option<()> {
    const LITERAL: usize = 0;
    const COPY_WITH_1_BYTE: usize = 1;
    const COPY_WITH_2_BYTES: usize = 2;
    let tag = take_little_endian(packed, 1)?;
    let upper_bits = tag >> 2;
    let (length, distance) = match tag & 3 {
        LITERAL => {
            // From 60 up, the tag says how many bytes the length has.
            let length =
                1 + if upper_bits < 60 { upper_bits } else { take_little_endian(packed, upper_bits - 59)? };
            out.extend_from_slice(&packed[..length.min(packed.len())]);
            *packed = packed.get(length..)?;
            return Some(());
        }
        COPY_WITH_1_BYTE => ((upper_bits & 7) + 4, upper_bits >> 3 << 8 | take_little_endian(packed, 1)?),
        COPY_WITH_2_BYTES => (upper_bits + 1, take_little_endian(packed, 2)?),
        _ => (upper_bits + 1, take_little_endian(packed, 4)?),
    };
    for _ in 0..length {
        out.push(*out.get(out.len().checked_sub(distance)?)?);
    }
    Some(())
}

fn unpack_block(packed: &[u8]) -> Option<Vec<u8>> {
    if snap::raw::decompress_len(packed).ok()? > MAX_BLOCK_BYTES {
        return None;
    }
    snap::raw::Decoder::new().decompress_vec(packed).ok()
}

/// Reads Snappy blocks, each of which comes after its packed length in four bytes.
struct Blocks<R> {
    file: R,
    block: Vec<u8>,
    used: usize,
    /// The present block was salvaged, so the next read is to fail.
    is_cut: bool,
}

impl<R: Read> Blocks<R> {
    fn read_up_to(&mut self, bytes: usize) -> io::Result<Vec<u8>> {
        let mut read = Vec::new();
        self.file.by_ref().take(bytes as u64).read_to_end(&mut read)?;
        Ok(read)
    }

    /// Leaves the block empty at the end of the file.
    fn next_block(&mut self) -> io::Result<()> {
        let header = self.read_up_to(4)?;
        let length = header.first_chunk().map_or(0, |bytes| u32::from_le_bytes(*bytes) as usize);
        let packed = self.read_up_to(length.min(MAX_BLOCK_BYTES))?;
        self.block = Vec::new();
        self.used = 0;
        if self.is_cut || (1..4).contains(&header.len()) {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        if packed.len() < length {
            self.is_cut = true;
            salvage(&packed, &mut self.block);
            if self.block.is_empty() {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        } else if length > 0 {
            self.block =
                unpack_block(&packed).ok_or_else(|| io::Error::other("a compressed block is damaged"))?;
        }
        Ok(())
    }
}

impl<R: Read> BufRead for Blocks<R> {
    #[inline]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.used == self.block.len() {
            self.next_block()?;
        }
        Ok(&self.block[self.used..])
    }

    fn consume(&mut self, bytes: usize) {
        self.used += bytes;
    }
}

impl<R: Read> Read for Blocks<R> {
    fn read(&mut self, to: &mut [u8]) -> io::Result<usize> {
        let bytes = self.fill_buf()?.read(to)?;
        self.consume(bytes);
        Ok(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_cut_block_gives_the_start_of_what_it_held(raw in prop::collection::vec(0..3u8, 1..5000), cut: prop::sample::Index) {
            let packed = snap::raw::Encoder::new().compress_vec(&raw).unwrap();
            let mut whole = Vec::new();
            let mut part = Vec::new();
            salvage(&packed, &mut whole);
            salvage(&packed[..cut.index(packed.len())], &mut part);
            prop_assert!(whole == raw && raw.starts_with(&part) && part.len() < raw.len());
        }
    }
}
