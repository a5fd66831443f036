//! A log as a stream of plain lines, whatever compression, encoding and colours it came in.

use framelight_files::text;
use regex::Regex;
use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Read};
use std::sync::LazyLock;

/// A longer line comes in pieces.
const LONGEST_LINE: usize = 1 << 20;
/// This is enough for `xz -9`.
const MAX_DECODER_BYTES: u64 = 256 << 20;

static TERMINAL_ESCAPE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\(B)"));

/// Compiles a pattern that is written in the code.
pub fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

fn decompressed<'a>(mut input: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let unsupported = |name| {
        let reason = format!("it is compressed with {name}, which framelight does not read; unpack it first");
        Err(io::Error::new(io::ErrorKind::InvalidData, reason))
    };
    match input.fill_buf()? {
        [0x1f, 0x8b, ..] => Ok(Box::new(flate2::bufread::MultiGzDecoder::new(input))),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Ok(Box::new(zstd::Decoder::with_buffer(input)?)),
        [0xfd, b'7', b'z', b'X', b'Z', ..] => {
            let stream =
                liblzma::stream::Stream::new_auto_decoder(MAX_DECODER_BYTES, liblzma::stream::CONCATENATED)?;
            Ok(Box::new(liblzma::bufread::XzDecoder::new_stream(input, stream)))
        }
        [b'B', b'Z', b'h', b'1'..=b'9', b'1', b'A', b'Y', ..] => unsupported("bzip2"),
        [b'P', b'K', 3, 4, ..] => unsupported("zip"),
        [0x04, 0x22, 0x4d, 0x18, ..] => unsupported("lz4"),
        _ => Ok(Box::new(input)),
    }
}

pub struct Lines<'a> {
    input: Box<dyn BufRead + 'a>,
    raw: Vec<u8>,
    /// The last line ended with a carriage return, so a line feed that follows belongs to it.
    is_after_return: bool,
    /// The last line was only a piece, and the next goes on with it.
    pub is_unfinished: bool,
    /// The number of the last line, counted from 1.
    pub number: u64,
    pub bytes_read: u64,
    /// Why the lines ended before the file did.
    pub failure: Option<io::Error>,
}

impl<'a> Lines<'a> {
    pub fn new(input: impl Read + 'a) -> io::Result<Self> {
        let plain = text::narrowed(decompressed(BufReader::new(input))?);
        Ok(Self {
            input: Box::new(BufReader::with_capacity(1 << 16, plain)),
            raw: Vec::new(),
            is_after_return: false,
            is_unfinished: false,
            number: 0,
            bytes_read: 0,
            failure: None,
        })
    }

    /// Fills `raw`, and returns false at the end of the file.
    fn read_raw(&mut self) -> io::Result<bool> {
        self.raw.clear();
        if std::mem::take(&mut self.is_after_return) && self.input.fill_buf()?.first() == Some(&b'\n') {
            self.input.consume(1);
        }
        self.is_unfinished = false;
        while self.raw.len() < LONGEST_LINE {
            let available = self.input.fill_buf()?;
            if available.is_empty() {
                return Ok(!self.raw.is_empty());
            }
            if let Some(end) = memchr::memchr2(b'\n', b'\r', available) {
                self.raw.extend_from_slice(&available[..end]);
                self.is_after_return = available[end] == b'\r';
                self.input.consume(end + 1);
                return Ok(true);
            }
            let taken = available.len();
            self.raw.extend_from_slice(available);
            self.input.consume(taken);
        }
        // The piece must not end inside a character.
        for _ in 0..3 {
            let Some(&continuation @ 0x80..0xc0) = self.input.fill_buf()?.first() else { break };
            self.raw.push(continuation);
            self.input.consume(1);
        }
        self.is_unfinished = true;
        Ok(true)
    }

    pub fn next_line(&mut self) -> Option<String> {
        if !self.is_unfinished {
            self.number += 1;
        }
        match self.read_raw() {
            Ok(true) => {}
            Ok(false) => return None,
            Err(failure) => {
                self.failure = Some(failure);
                return None;
            }
        }
        self.bytes_read += self.raw.len() as u64 + 1;
        let line = text::decode(&self.raw);
        let plain = if line.contains('\x1b') {
            TERMINAL_ESCAPE.replace_all(&line, "")
        } else {
            Cow::Borrowed(&*line)
        };
        Some(plain.into_owned())
    }
}
