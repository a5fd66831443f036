//! The four compressions round a trace's stream.

use std::io::{self, BufRead, BufReader, Read};

pub const SNAPPY: &[u8] = b"at";
const GZIP: &[u8] = &[0x1f, 0x8b];
const ZSTD: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd];
const MOST_BLOCK_BYTES: usize = 32 << 20;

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
        self.0
            .read(to)
            .or_else(|error| if error.kind() == io::ErrorKind::UnexpectedEof { Ok(0) } else { Err(error) })
    }
}

/// As much as there is of a Snappy block that is cut short, which the library would refuse whole.
fn salvage(mut packed: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let number = |packed: &mut &[u8], bytes: usize| {
        Some(packed.split_off(..bytes)?.iter().rev().fold(0, |number, &byte| number << 8 | usize::from(byte)))
    };
    while *packed.split_off_first()? >= 0x80 {}
    while out.len() < MOST_BLOCK_BYTES {
        let tag = number(&mut packed, 1)?;
        let (length, distance) = match (tag & 3, tag >> 2) {
            (0, short) => {
                let length = if short < 60 { short } else { number(&mut packed, short - 59)? } + 1;
                out.extend_from_slice(&packed[..length.min(packed.len())]);
                packed = packed.get(length..)?;
                continue;
            }
            (1, high) => ((high & 7) + 4, high >> 3 << 8 | number(&mut packed, 1)?),
            (wide, length) => (length + 1, number(&mut packed, if wide == 2 { 2 } else { 4 })?),
        };
        for _ in 0..length {
            out.push(*out.get(out.len().checked_sub(distance)?)?);
        }
    }
    None
}

struct Blocks<R> {
    file: R,
    block: Vec<u8>,
    used: usize,
    is_cut: bool,
}

impl<R: Read> Blocks<R> {
    fn next_block(&mut self) -> io::Result<()> {
        let mut take = |bytes: usize| {
            let mut taken = Vec::new();
            self.file.by_ref().take(bytes as u64).read_to_end(&mut taken).map(|_| taken)
        };
        let header = take(4)?;
        let length = header.first_chunk().map_or(0, |bytes| u32::from_le_bytes(*bytes) as usize);
        let packed = take(length.min(MOST_BLOCK_BYTES))?;
        (self.block, self.used) = (Vec::new(), 0);
        if self.is_cut || (1..4).contains(&header.len()) {
            return Err(io::ErrorKind::UnexpectedEof.into());
        } else if packed.len() < length {
            self.is_cut = true;
            salvage(&packed, &mut self.block);
            return if self.block.is_empty() { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(()) };
        } else if length > 0 {
            let fits = snap::raw::decompress_len(&packed).is_ok_and(|bytes| bytes <= MOST_BLOCK_BYTES);
            let block = fits.then(|| snap::raw::Decoder::new().decompress_vec(&packed).ok()).flatten();
            self.block = block.ok_or_else(|| io::Error::other("a compressed block is damaged"))?;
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
            let (mut whole, mut part) = (Vec::new(), Vec::new());
            salvage(&packed, &mut whole);
            salvage(&packed[..cut.index(packed.len())], &mut part);
            prop_assert!(whole == raw && raw.starts_with(&part) && part.len() < raw.len());
        }
    }
}
