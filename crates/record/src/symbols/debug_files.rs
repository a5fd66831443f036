//! Finds the files that hold a stripped binary's debug information, in the places where GDB looks.
//!
//! A debug file of another build would give wrong names, so each is checked by its build id or checksum.

use super::binary::hexadecimal;
use super::debuginfod;
use super::mapped_file::MappedFile;
use object::{Object, ObjectSection};
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// A MiniDebugInfo section is decompressed up to this size.
const MAX_MINI_DEBUG_INFO_BYTES: u64 = 128 << 20;

#[derive(Clone, Default)]
pub struct DebugFolders {
    /// Folders that are laid out like `/usr/lib/debug`.
    pub global: Vec<PathBuf>,
    pub debuginfod_caches: Vec<PathBuf>,
}

fn with_build_id(path: &Path, build_id: &[u8]) -> Option<MappedFile> {
    let file = MappedFile::open(path)?;
    let is_same_build = file.object()?.build_id().ok()?? == build_id;
    if is_same_build { Some(file) } else { None }
}

/// The path as seen from inside `root`.
fn under(root: &Path, path: &Path) -> PathBuf {
    root.join(path.strip_prefix("/").unwrap_or(path))
}

impl DebugFolders {
    pub fn of_this_user() -> Self {
        Self { global: vec!["/usr/lib/debug".into()], debuginfod_caches: debuginfod::cache_folders() }
    }

    /// Adds the folders of a sandbox.
    pub fn with_root(&self, root: &Path) -> Self {
        let mut folders = self.clone();
        folders.global.extend(self.global.iter().map(|folder| under(root, folder)));
        folders
    }

    fn by_build_id(&self, build_id: &[u8]) -> Option<MappedFile> {
        let id = hexadecimal(build_id);
        let (first, rest) = id.split_at_checked(2)?;
        let installed = self.global.iter().map(|root| root.join(format!(".build-id/{first}/{rest}.debug")));
        let cached = self.debuginfod_caches.iter().map(|cache| cache.join(&id).join("debuginfo"));
        installed.chain(cached).find_map(|path| with_build_id(&path, build_id))
    }

    fn by_debug_link(&self, object: &object::File, path: &Path) -> Option<MappedFile> {
        let (name, checksum) = object.gnu_debuglink().ok()??;
        let name = Path::new(OsStr::from_bytes(name)).file_name()?;
        let folder = path.parent()?;
        let mut folders = vec![folder.to_owned(), folder.join(".debug")];
        folders.extend(self.global.iter().map(|root| under(root, folder)));
        let build_id = object.build_id().ok().flatten();
        for candidate in folders.iter().map(|folder| folder.join(name)).filter(|other| other != path) {
            let Some(file) = MappedFile::open(&candidate) else { continue };
            // A build id spares reading the whole file for its checksum.
            let own_id = file.object().and_then(|debug| debug.build_id().ok()?);
            let is_same_build = match (build_id, own_id) {
                (Some(wanted), Some(found)) => wanted == found,
                _ => file.bytes().is_some_and(|bytes| crc32fast::hash(bytes) == checksum),
            };
            if is_same_build {
                return Some(file);
            }
        }
        None
    }

    /// The debug file of the binary at `path`.
    pub(super) fn separate(&self, object: &object::File, path: &Path) -> Option<MappedFile> {
        let by_build_id = object.build_id().ok().flatten().and_then(|id| self.by_build_id(id));
        by_build_id.or_else(|| self.by_debug_link(object, path))
    }

    /// The file into which `dwz` moved what several debug files have in common.
    pub(super) fn supplementary(&self, debug: &MappedFile) -> Option<MappedFile> {
        let (name, build_id) = debug.object()?.gnu_debugaltlink().ok()??;
        let linked = debug.path().parent()?.join(OsStr::from_bytes(name));
        with_build_id(&linked, build_id).or_else(|| self.by_build_id(build_id))
    }
}

/// The compressed symbol table that Fedora and others leave in a stripped file.
pub fn mini_debug_info(object: &object::File) -> Option<MappedFile> {
    let compressed = object.section_by_name(".gnu_debugdata")?.data().ok()?;
    MappedFile::holding(liblzma::read::XzDecoder::new(compressed).take(MAX_MINI_DEBUG_INFO_BYTES))
}
