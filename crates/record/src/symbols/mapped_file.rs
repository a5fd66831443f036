//! A file that is mapped into memory, so that only the pages that are looked at are read.

use memmap2::Mmap;
use rustix::fs::{Mode, OFlags};
use std::fs::{File, Metadata};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

/// Tells one version of one file from every other.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct FileVersion {
    device: u64,
    inode: u64,
    bytes: u64,
    modified: (i64, i64),
}

impl FileVersion {
    pub fn of(metadata: &Metadata) -> Self {
        Self {
            device: metadata.dev(),
            inode: metadata.ino(),
            bytes: metadata.len(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
        }
    }
}

/// Runs a parser on a program's file. A damaged file costs its names, and never the recording.
pub fn without_panic<T>(parse: impl FnOnce() -> Option<T>) -> Option<T> {
    catch_unwind(AssertUnwindSafe(parse)).ok().flatten()
}

/// Opens only a regular file, since opening a pipe can block and opening a device can have effects.
pub fn open_regular(path: &Path) -> Option<File> {
    if !path.is_file() {
        return None;
    }
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
    rustix::fs::open(path, flags, Mode::empty()).ok().map(File::from)
}

pub struct MappedFile {
    file: File,
    map: Mmap,
    version: FileVersion,
}

impl MappedFile {
    pub fn open(path: &Path) -> Option<Self> {
        Self::new(open_regular(path)?)
    }

    pub fn new(file: File) -> Option<Self> {
        let version = FileVersion::of(&file.metadata().ok()?);
        // SAFETY: the mapping is only read, by parsers that check every bound. Another process could still
        // shorten the file, so `bytes` withholds the mapping once the file has changed.
        let map = unsafe { Mmap::map(&file) }.ok()?;
        Some(Self { file, map, version })
    }

    /// Maps content that is in no file, such as a decompressed section.
    pub fn holding(mut content: impl std::io::Read) -> Option<Self> {
        let mut file = File::from(rustix::fs::memfd_create("names", rustix::fs::MemfdFlags::CLOEXEC).ok()?);
        std::io::copy(&mut content, &mut file).ok()?;
        Self::new(file)
    }

    /// The content, unless it has been overwritten. Reading past the new end of a file raises `SIGBUS`.
    pub fn bytes(&self) -> Option<&[u8]> {
        let is_intact = FileVersion::of(&self.file.metadata().ok()?) == self.version;
        if is_intact { Some(&self.map) } else { None }
    }

    pub fn object(&self) -> Option<object::File<'_>> {
        object::File::parse(self.bytes()?).ok()
    }

    /// A path that opens this very file. It is the file's own where that still works, so that what lies
    /// beside the file is found too.
    pub fn path(&self) -> PathBuf {
        let link = PathBuf::from(format!("/proc/self/fd/{}", self.file.as_raw_fd()));
        match link.read_link() {
            Ok(own) if own.metadata().is_ok_and(|metadata| FileVersion::of(&metadata) == self.version) => own,
            _ => link,
        }
    }
}
