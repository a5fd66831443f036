//! `jit-PID.dump`, as `tools/perf/Documentation/jitdump-specification.txt` in Linux describes it.
//!
//! After a header come records, each of which starts with its kind, its size and a time. Only those that
//! load or move code are read.

use super::functions::{Functions, Name};
use std::fs::File;
use std::io::{BufReader, Read};
use std::ops::Range;

const MAGIC: u32 = 0x4a69_5444;
const HEADER_BYTES: usize = 40;
const RECORD_HEADER_BYTES: usize = 16;
const CODE_LOAD: u32 = 0;
const CODE_MOVE: u32 = 1;
/// The machine code that follows a record's name is of no use here.
const MAX_BODY_BYTES: u64 = 2048;

/// Positions in the body of a record.
mod field {
    pub const LOAD_ADDRESS: usize = 16;
    pub const LOAD_SIZE: usize = 24;
    pub const LOAD_NAME: usize = 40;
    pub const MOVE_FROM: usize = 16;
    pub const MOVE_TO: usize = 24;
    pub const MOVE_SIZE: usize = 32;
}

fn u32_at(bytes: &[u8], position: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(position..)?.first_chunk()?))
}

fn u64_at(bytes: &[u8], position: usize) -> Option<u64> {
    Some(u64::from_ne_bytes(*bytes.get(position..)?.first_chunk()?))
}

/// Returns the header's size.
fn skip_header(reader: &mut BufReader<&File>) -> Option<u64> {
    let mut header = [0; HEADER_BYTES];
    reader.read_exact(&mut header).ok()?;
    let bytes = u32_at(&header, 8)?;
    if u32_at(&header, 0)? != MAGIC {
        return None;
    }
    reader.seek_relative(bytes.checked_sub(HEADER_BYTES as u32)?.into()).ok()?;
    Some(bytes.into())
}

fn add_record(kind: u32, body: &[u8], position: u64, functions: &mut Functions) -> Option<()> {
    if kind == CODE_LOAD {
        let text = body.get(field::LOAD_NAME..)?.split(|&byte| byte == 0).next()?;
        let name = Name::new(position + field::LOAD_NAME as u64, text.len());
        if !text.is_empty() {
            functions.add(u64_at(body, field::LOAD_ADDRESS)?, u64_at(body, field::LOAD_SIZE)?, name);
        }
    } else if kind == CODE_MOVE {
        let name = functions.name_at(u64_at(body, field::MOVE_FROM)?)?;
        functions.add(u64_at(body, field::MOVE_TO)?, u64_at(body, field::MOVE_SIZE)?, name);
    }
    Some(())
}

/// Returns the record's size, unless it is not yet whole.
fn read_record(reader: &mut BufReader<&File>, unread: Range<u64>, functions: &mut Functions) -> Option<u64> {
    let mut header = [0; RECORD_HEADER_BYTES];
    reader.read_exact(&mut header).ok()?;
    let bytes = u64::from(u32_at(&header, 4)?);
    let body_bytes = bytes.checked_sub(RECORD_HEADER_BYTES as u64)?;
    if unread.start + bytes > unread.end {
        return None;
    }
    let mut body = vec![0; body_bytes.min(MAX_BODY_BYTES) as usize];
    reader.read_exact(&mut body).ok()?;
    reader.seek_relative((body_bytes - body.len() as u64) as i64).ok()?;
    add_record(u32_at(&header, 0)?, &body, unread.start + RECORD_HEADER_BYTES as u64, functions);
    Some(bytes)
}

/// Reads whole records, and returns the position after the last.
pub fn read(mut reader: BufReader<&File>, unread: Range<u64>, functions: &mut Functions) -> u64 {
    let mut position = unread.start;
    if position == 0 {
        let Some(bytes) = skip_header(&mut reader) else { return 0 };
        position = bytes;
    }
    while let Some(bytes) = read_record(&mut reader, position..unread.end, functions) {
        position += bytes;
    }
    position
}
