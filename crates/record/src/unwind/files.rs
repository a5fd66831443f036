//! Opens the file behind a mapping, and shares it among the processes that have loaded it.
//!
//! A mapping's path may lead to no file or to the wrong one: the file may have been deleted or rebuilt, or
//! the process may see other mounts, as in Flatpak or Steam's runtime. `/proc` leads to the right file while
//! the process lives. After that the path is used only if nothing speaks against it.

use super::code_file::CodeFile;
use super::memory_map::{Mapping, read_maps, without_deleted_mark};
use super::symbol_ids::SymbolSink;
use crate::symbols::{Binary, DebugFolders, FileVersion, MappedFile, debuginfod, open_regular};
use std::cell::OnceCell;
use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, SystemTime};

/// A mapping, with what helps to find its file.
pub struct Region {
    pub mapping: Mapping,
    /// The kernel's reports do not have the inode.
    pub inode: Option<u64>,
    /// The file was mapped by this time.
    pub known_since: SystemTime,
    file: OnceCell<Option<Rc<CodeFile>>>,
}

/// The process that a region belongs to.
#[derive(Clone, Copy)]
pub struct Owner {
    pub pid: u32,
    pub has_own_mounts: bool,
}

impl Owner {
    fn root(self) -> PathBuf {
        format!("/proc/{}/root", self.pid).into()
    }

    fn in_root(self, path: &Path) -> PathBuf {
        self.root().join(path.strip_prefix("/").unwrap_or(path))
    }
}

impl Region {
    pub fn new(mapping: Mapping, inode: Option<u64>) -> Self {
        Self { mapping, inode, known_since: SystemTime::now(), file: OnceCell::new() }
    }

    pub fn is_open(&self) -> bool {
        self.file.get().is_some_and(Option::is_some)
    }

    /// Whether the file at the mapping's path was written after the mapping was made.
    fn is_older_than(&self, metadata: &Metadata) -> bool {
        // A file can come with any time of modification, but the kernel sets the time of change.
        let changed = Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32);
        let is_changed = SystemTime::UNIX_EPOCH + changed > self.known_since;
        is_changed && metadata.modified().is_ok_and(|modified| modified > self.known_since)
    }

    /// Opens a link that the kernel keeps to the mapped file itself. `map_files` takes privileges.
    fn open_by_link(&self, owner: Owner) -> Option<File> {
        let Mapping { span, .. } = &self.mapping;
        let links = [format!("map_files/{:x}-{:x}", span.start, span.end), "exe".into()];
        links.iter().find_map(|link| {
            let link = PathBuf::from(format!("/proc/{}/{link}", owner.pid));
            let is_same = without_deleted_mark(&link.read_link().ok()?) == self.mapping.plain_path();
            if is_same { open_regular(&link) } else { None }
        })
    }

    fn open_by_path(&self, owner: Owner) -> Option<File> {
        let path = &self.mapping.path;
        if self.mapping.is_deleted() {
            return None;
        }
        if owner.has_own_mounts
            && let Some(file) = open_regular(&owner.in_root(path))
        {
            return Some(file);
        }
        let file = open_regular(path)?;
        let is_same = !owner.has_own_mounts || Some(file.metadata().ok()?.ino()) == self.inode;
        if is_same { Some(file) } else { None }
    }

    fn open(&self, owner: Owner) -> Option<File> {
        let is_unchanged = |file: &File| file.metadata().is_ok_and(|found| !self.is_older_than(&found));
        self.open_by_link(owner).or_else(|| self.open_by_path(owner)).filter(is_unchanged)
    }
}

/// The kernel gives the same vDSO to every 64-bit process, so this one's will do.
fn copy_vdso() -> Option<MappedFile> {
    let span = read_maps(std::process::id()).into_iter().find(|line| line.mapping.is_vdso())?.mapping.span;
    let mut memory = File::open("/proc/self/mem").ok()?;
    memory.seek(SeekFrom::Start(span.start)).ok()?;
    MappedFile::holding(memory.take(span.end - span.start))
}

pub struct Files {
    folders: DebugFolders,
    /// A file that is no binary is kept as `None`.
    by_version: HashMap<FileVersion, Option<Rc<CodeFile>>>,
    vdso: OnceCell<Option<Rc<CodeFile>>>,
}

impl Files {
    pub fn new(folders: DebugFolders) -> Self {
        Self { folders, by_version: HashMap::new(), vdso: OnceCell::new() }
    }

    /// The binary that the region shows. It is opened when it is first asked for.
    pub fn file_of(&mut self, region: &Region, owner: Owner) -> Option<Rc<CodeFile>> {
        region.file.get_or_init(|| self.load(region, owner)).clone()
    }

    fn load(&mut self, region: &Region, owner: Owner) -> Option<Rc<CodeFile>> {
        if region.mapping.is_vdso() {
            let load = || {
                let binary = Binary::parse(copy_vdso()?)?;
                Some(Rc::new(CodeFile::new(binary, region.mapping.path.clone(), self.folders.clone())))
            };
            return self.vdso.get_or_init(load).clone();
        }
        if !region.mapping.is_file() {
            return None;
        }
        let file = region.open(owner)?;
        let version = FileVersion::of(&file.metadata().ok()?);
        let load = || {
            let binary = Binary::parse(MappedFile::new(file)?)?;
            let mut path = region.mapping.plain_path().to_owned();
            let mut folders = self.folders.clone();
            if owner.has_own_mounts {
                folders = folders.with_root(&owner.root());
                if !path.metadata().is_ok_and(|outside| FileVersion::of(&outside) == version) {
                    path = owner.in_root(&path);
                }
            }
            Some(Rc::new(CodeFile::new(binary, path, folders)))
        };
        self.by_version.entry(version).or_insert_with(load).clone()
    }

    /// Asks the user's debuginfod servers about the files with unnamed code, the most sampled first. This
    /// waits until the program has ended, because a download would disturb it and hold up other stacks.
    pub fn name_by_debuginfod(&self, emit: SymbolSink) {
        if !debuginfod::is_set_up() {
            return;
        }
        let mut files: Vec<_> = self.by_version.values().flatten().collect();
        files.retain(|file| file.need_for_names() > 0);
        files.sort_by_key(|file| std::cmp::Reverse(file.need_for_names()));
        let build_ids: Vec<_> = files.iter().filter_map(|file| file.binary.build_id()).collect();
        debuginfod::download(&build_ids);
        for file in files {
            file.name_late(emit);
        }
    }
}
