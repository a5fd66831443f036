//! Names for code that a runtime generates, from the files that runtimes write for `perf`.
//!
//! Both kinds of file are logs. They grow while the program runs, and a later entry replaces whatever lay
//! at its addresses. So a log is followed: each lookup first reads what was added since the last one.

mod functions;
mod jitdump;
mod perf_map;

use super::mapped_file::FileVersion;
use super::readable::readable_name;
use functions::Functions;
use std::fs::File;
use std::io::{BufReader, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, MetadataExt};

/// So many of the last bytes that were read are kept, to notice that a file has been written anew.
const TAIL_BYTES: u64 = 256;

#[derive(Clone, Copy, PartialEq)]
pub enum LogFormat {
    PerfMap,
    Jitdump,
}

pub struct CodeLog {
    file: File,
    format: LogFormat,
    /// The file's version when it was last read.
    version: Option<FileVersion>,
    /// The end of the last whole entry.
    position: u64,
    tail: Vec<u8>,
    functions: Functions,
}

impl CodeLog {
    pub fn new(file: File, format: LogFormat) -> Self {
        Self { file, format, version: None, position: 0, tail: Vec::new(), functions: Functions::default() }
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
        let name = self.functions.name_at(address)?;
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
        if self.version == Some(FileVersion::of(&metadata)) {
            return;
        }
        self.version = Some(FileVersion::of(&metadata));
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
