//! Names for code that a runtime generates, from the files that runtimes write for `perf`.
//!
//! Both kinds of file are logs. They grow while the program runs, and a later entry replaces whatever lay
//! at its addresses. So a log is followed: each lookup first reads what was added since the last one.

mod jitdump;
mod perf_map;

use super::{LONGEST_NAME, Stamp, readable_name};
use crate::span_map::SpanMap;
use std::fs::File;
use std::io::{BufReader, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, MetadataExt};

/// In one log. Later entries are ignored.
const MOST_FUNCTIONS: usize = 1 << 20;
/// So many of the last bytes that were read are kept, to notice that a file has been written anew.
const TAIL_BYTES: u64 = 256;

#[derive(Clone, Copy, PartialEq)]
pub enum LogFormat {
    PerfMap,
    Jitdump,
}

/// Where a function's name is in the log.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Name {
    position: u64,
    bytes: u16,
}

impl Name {
    fn new(position: u64, bytes: usize) -> Self {
        Self { position, bytes: bytes.min(LONGEST_NAME * 4) as u16 }
    }
}

#[derive(Default)]
struct Functions(SpanMap<Name>);

impl Functions {
    fn add(&mut self, start: u64, bytes: u64, name: Name) {
        if self.0.len() < MOST_FUNCTIONS {
            self.0.insert(start..start.saturating_add(bytes), name);
        }
    }
}

pub struct CodeLog {
    file: File,
    format: LogFormat,
    /// Of the file when it was last read.
    stamp: Option<Stamp>,
    /// The end of the last whole entry.
    position: u64,
    tail: Vec<u8>,
    functions: Functions,
}

impl CodeLog {
    pub fn new(file: File, format: LogFormat) -> Self {
        Self { file, format, stamp: None, position: 0, tail: Vec::new(), functions: Functions::default() }
    }

    /// Disregards what the file holds now. Entries that are appended count, and so does a new content.
    pub fn skip_content(&mut self) {
        self.position = self.file.metadata().map_or(0, |metadata| metadata.len());
        self.tail = self.read_tail();
    }

    pub fn is_same_file(&self, other: &Self) -> bool {
        let inode = |log: &Self| log.file.metadata().ok().map(|metadata| metadata.ino());
        inode(self) == inode(other)
    }

    pub fn name_at(&mut self, address: u64) -> Option<String> {
        self.catch_up();
        let (_, name) = self.functions.0.get(address)?;
        let mut bytes = vec![0; name.bytes.into()];
        self.file.read_exact_at(&mut bytes, name.position).ok()?;
        Some(readable_name(&String::from_utf8_lossy(&bytes)))
    }

    fn read_tail(&self) -> Vec<u8> {
        let bytes = self.position.min(TAIL_BYTES);
        let mut tail = vec![0; bytes as usize];
        if self.file.read_exact_at(&mut tail, self.position - bytes).is_err() {
            tail.clear();
        }
        tail
    }

    fn catch_up(&mut self) {
        let Ok(metadata) = self.file.metadata() else { return };
        if self.stamp == Some(Stamp::of(&metadata)) {
            return;
        }
        self.stamp = Some(Stamp::of(&metadata));
        if self.read_tail() != self.tail {
            self.position = 0;
            self.functions = Functions::default();
        }
        let mut reader = BufReader::new(&self.file);
        if reader.seek(SeekFrom::Start(self.position)).is_err() {
            return;
        }
        let unread = self.position..metadata.len();
        self.position = match self.format {
            LogFormat::PerfMap => perf_map::read(reader, unread, &mut self.functions),
            LogFormat::Jitdump => jitdump::read(reader, unread, &mut self.functions),
        };
        self.tail = self.read_tail();
    }
}

#[cfg(test)]
mod tests;
