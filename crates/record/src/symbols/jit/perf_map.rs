//! `/tmp/perf-PID.map`: a line for each function, with its start and size in hexadecimal and then its name.

use super::functions::{Functions, Name};
use std::io::{BufRead, Read};
use std::ops::Range;

/// The rest of a longer line is skipped.
const LONGEST_LINE: u64 = 4096;

/// Splits a number off the front. Java and .NET write `0x` before it, and V8 does not.
fn number(text: &[u8]) -> Option<(u64, &[u8])> {
    let (word, rest) = text.split_at(text.iter().position(u8::is_ascii_whitespace)?);
    let digits = std::str::from_utf8(word.strip_prefix(b"0x").unwrap_or(word)).ok()?;
    Some((u64::from_str_radix(digits, 16).ok()?, rest.trim_ascii_start()))
}

fn add_line(line: &[u8], position: u64, functions: &mut Functions) -> Option<()> {
    let line = line.trim_ascii_end();
    let (start, rest) = number(line.trim_ascii_start())?;
    let (bytes, name) = number(rest)?;
    functions.add(start, bytes, Name::new(position + (line.len() - name.len()) as u64, name.len()));
    Some(())
}

/// Reads whole lines, and returns the position after the last.
pub fn read(reader: impl BufRead, unread: Range<u64>, functions: &mut Functions) -> u64 {
    let mut reader = reader.take(unread.end.saturating_sub(unread.start));
    let mut position = unread.start;
    let mut line = Vec::new();
    loop {
        line.clear();
        let Ok(mut bytes) = reader.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line) else { break };
        if !line.ends_with(b"\n") {
            if bytes < LONGEST_LINE as usize {
                break;
            }
            let Ok(skipped) = reader.skip_until(b'\n') else { break };
            bytes += skipped;
        }
        add_line(&line, position, functions);
        position += bytes as u64;
    }
    position
}
