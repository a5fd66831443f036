//! The file as a preamble and a run of checksummed records.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use xxhash_rust::xxh3::xxh3_64;

/// The format that this build writes, and the newest that it reads.
pub const VERSION: u32 = 2;
pub const PREAMBLE_BYTES: u64 = 16;
pub const HEADER_BYTES: usize = 24;
pub const MAX_PAYLOAD_BYTES: usize = 128 << 20;
const MAGIC: [u8; 8] = *b"\x89FRL\r\n\x1a\n";
const SYNC: [u8; 4] = *b"\xf1r\x8dc";

pub mod kind {
    pub const TABLES: u32 = 1;
    pub const BLOCK: u32 = 2;
    pub const INDEX: u32 = 3;
    pub const FOOTER: u32 = 4;
    pub const PACK: u32 = 5;
}

fn short_checksum(bytes: &[u8]) -> [u8; 4] {
    (xxh3_64(bytes) as u32).to_le_bytes()
}

pub fn preamble(version: u32) -> Vec<u8> {
    let start = [&MAGIC[..], &version.to_le_bytes()].concat();
    [&start[..], &short_checksum(&start)].concat()
}

pub enum Preamble {
    Version(u32),
    /// Cut short, or with some bytes changed.
    Damaged,
    Foreign,
}

pub fn read_preamble(start: &[u8]) -> Preamble {
    let version = start.get(8..12).and_then(|bytes| Some(u32::from_le_bytes(bytes.try_into().ok()?)));
    let differing = start.iter().zip(MAGIC).filter(|(found, wanted)| **found != *wanted).count();
    match version {
        Some(version) if start == preamble(version) => Preamble::Version(version),
        _ if differing <= usize::from(start.len() >= MAGIC.len()) => Preamble::Damaged,
        _ => Preamble::Foreign,
    }
}

pub fn put_record(out: &mut Vec<u8>, kind: u32, payload: &[u8]) {
    let start = out.len();
    out.extend(SYNC);
    out.extend(kind.to_le_bytes());
    out.extend((payload.len() as u32).to_le_bytes());
    out.extend(xxh3_64(payload).to_le_bytes());
    out.extend(short_checksum(&out[start..]));
    out.extend_from_slice(payload);
}

pub struct Header {
    pub kind: u32,
    pub payload_bytes: usize,
    checksum: u64,
}

impl Header {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let (checked, check) = bytes.get(..HEADER_BYTES)?.split_at(HEADER_BYTES - 4);
        let word = |at: usize| Some(u32::from_le_bytes(*checked[at..].first_chunk()?));
        let header = Self {
            kind: word(4)?,
            payload_bytes: word(8)? as usize,
            checksum: u64::from_le_bytes(*checked.last_chunk()?),
        };
        let intact = checked.starts_with(&SYNC) && check == short_checksum(checked);
        (intact && header.payload_bytes <= MAX_PAYLOAD_BYTES).then_some(header)
    }

    pub fn record_bytes(&self) -> u64 {
        (HEADER_BYTES + self.payload_bytes) as u64
    }
}

/// A file of records. A part that cannot be read counts as damaged.
#[derive(Clone)]
pub struct Records {
    pub file: Arc<File>,
    pub bytes: u64,
}

impl Records {
    pub fn read(&self, offset: u64, bytes: usize) -> io::Result<Vec<u8>> {
        let mut buffer = vec![0; (bytes as u64).min(self.bytes.saturating_sub(offset)) as usize];
        self.file.read_exact_at(&mut buffer, offset)?;
        Ok(buffer)
    }

    pub fn header(&self, offset: u64) -> Option<Header> {
        Header::parse(&self.read(offset, HEADER_BYTES).ok()?)
    }

    pub fn payload(&self, offset: u64, kind: u32) -> Option<Vec<u8>> {
        let header = self.header(offset).filter(|header| header.kind == kind)?;
        let payload = self.read(offset + HEADER_BYTES as u64, header.payload_bytes).ok()?;
        (payload.len() == header.payload_bytes && xxh3_64(&payload) == header.checksum).then_some(payload)
    }

    /// The first intact record header in `from..to`.
    pub fn next_header(&self, mut from: u64, to: u64) -> Option<u64> {
        const WINDOW: usize = 1 << 16;
        while from < to.min(self.bytes) {
            let window = self.read(from, WINDOW + HEADER_BYTES).unwrap_or_default();
            let mut candidates = memchr::memmem::find_iter(&window, &SYNC);
            if let Some(at) = candidates.find(|&at| Header::parse(&window[at..]).is_some()) {
                return Some(from + at as u64).filter(|&found| found < to);
            }
            from += WINDOW as u64;
        }
        None
    }
}
