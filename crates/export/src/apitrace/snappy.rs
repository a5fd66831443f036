//! The compression round a trace's stream.

use framelight_import::apitrace::SNAPPY;
use std::io::{self, Write};

/// What apitrace's reader has room for.
const BLOCK_BYTES: usize = 1 << 20;

/// Writes Snappy blocks, which every release of apitrace reads.
pub struct Packer<W> {
    out: W,
    pub stream: Vec<u8>,
}

impl<W: Write> Packer<W> {
    pub fn new(mut out: W) -> io::Result<Self> {
        out.write_all(SNAPPY)?;
        Ok(Self { out, stream: Vec::new() })
    }

    /// Writes the blocks that are full or, at the end, all.
    pub fn drain(&mut self, is_end: bool) -> io::Result<()> {
        let ready = if is_end { self.stream.len() } else { self.stream.len() / BLOCK_BYTES * BLOCK_BYTES };
        for block in self.stream[..ready].chunks(BLOCK_BYTES) {
            let packed = snap::raw::Encoder::new().compress_vec(block)?;
            self.out.write_all(&(packed.len() as u32).to_le_bytes())?;
            self.out.write_all(&packed)?;
        }
        self.stream.drain(..ready);
        if is_end { self.out.flush() } else { Ok(()) }
    }
}
