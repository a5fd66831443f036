//! Puts the embedded probe where the dynamic loader can load it.
//!
//! The probe is inside framelight's own binary, and `LD_PRELOAD` needs a file. A folder may be read-only, full,
//! mounted `noexec` or open to other users, so several are tried in turn. The file is named after its content,
//! so that different builds can share a folder and no recorder replaces a file that another is using.

use super::symbol_versions;
use rustix::mm::{MapFlags, ProtFlags};
use rustix::process::{Resource, getrlimit};
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use xxhash_rust::xxh3::xxh3_64;

pub const LAYER: &str = "VK_LAYER_FRAMELIGHT_probe";
/// Where the Vulkan loader looks for implicit layers, in each of XDG's folders.
pub const IMPLICIT_LAYERS: &str = "vulkan/implicit_layer.d";

#[derive(Debug, thiserror::Error)]
pub enum ProbeError {
    #[error("{path}: {cause}; correct FRAMELIGHT_PROBE or unset it")]
    Overridden { path: PathBuf, cause: io::Error },
    #[error(
        "no folder can hold the probe ({}); set XDG_CACHE_HOME to one that is writable and allows programs to run",
        .0.join("; ")
    )]
    NoFolder(Vec<String>),
}

pub struct Probe {
    pub path: PathBuf,
    /// This folder holds the manifest that makes the probe a Vulkan layer, in [`IMPLICIT_LAYERS`], and nothing else.
    pub layer_folder: PathBuf,
    /// The folders that were passed over, each with its reason.
    pub rejected: Vec<String>,
}

impl Probe {
    /// Unpacks `library` under a name made of its content, unless `FRAMELIGHT_PROBE` names a file.
    pub fn install(library: &[u8]) -> Result<Self, ProbeError> {
        let given = given_probe()?;
        let versioned = symbol_versions::with_versions(library);
        let library = versioned.as_deref().unwrap_or(library);
        let mut rejected = Vec::new();
        for folder in candidate_folders() {
            match Self::install_in(&folder, given.as_deref(), library) {
                Ok(probe) => return Ok(Self { rejected, ..probe }),
                Err(cause) => rejected.push(format!("{}: {cause}", folder.display())),
            }
        }
        Err(ProbeError::NoFolder(rejected))
    }

    fn install_in(folder: &Path, given: Option<&Path>, library: &[u8]) -> io::Result<Self> {
        make_private(folder)?;
        let path = match given {
            Some(path) => path.to_owned(),
            None => unpack(folder, library)?,
        };
        Ok(Self { layer_folder: write_layer_manifest(folder, &path)?, path, rejected: Vec::new() })
    }
}

/// The file that `FRAMELIGHT_PROBE` names, if it is set.
fn given_probe() -> Result<Option<PathBuf>, ProbeError> {
    let Some(given) = std::env::var_os("FRAMELIGHT_PROBE").filter(|path| !path.is_empty()) else {
        return Ok(None);
    };
    let refuse = |cause| ProbeError::Overridden { path: PathBuf::from(&given), cause };
    let path = Path::new(&given).canonicalize().map_err(refuse)?;
    check_spelling(&path).map_err(refuse)?;
    check_loadable(&path).map_err(refuse)?;
    Ok(Some(path))
}

/// The user's own folders come first, and then one of the user's in each shared folder.
fn candidate_folders() -> Vec<PathBuf> {
    let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    let own =
        [cache, variable("XDG_RUNTIME_DIR")].into_iter().flatten().map(|folder| folder.join("framelight"));
    let shared = variable("TMPDIR").into_iter().chain(["/tmp", "/var/tmp", "/dev/shm"].map(PathBuf::from));
    let user = rustix::process::geteuid().as_raw();
    own.chain(shared.map(|folder| folder.join(format!("framelight-{user}")))).collect()
}

fn check_spelling(path: &Path) -> io::Result<()> {
    if path.as_os_str().as_bytes().iter().any(|byte| b" :$".contains(byte)) {
        return Err(io::Error::other("LD_PRELOAD cannot hold a path with a space, a colon or a dollar sign"));
    }
    Ok(())
}

/// Maps the file as code, as the loader will.
fn check_loadable(path: &Path) -> io::Result<()> {
    let file = File::open(path)?;
    let protection = ProtFlags::READ | ProtFlags::EXEC;
    // SAFETY: the mapping is new, and is never read.
    let mapped = unsafe { rustix::mm::mmap(std::ptr::null_mut(), 1, protection, MapFlags::PRIVATE, file, 0) };
    let mapped = mapped.map_err(|_| io::Error::other("programs may not run from there"))?;
    // SAFETY: this is the mapping that was just made.
    unsafe { rustix::mm::munmap(mapped, 1) }?;
    Ok(())
}

fn make_private(folder: &Path) -> io::Result<()> {
    check_spelling(folder)?;
    DirBuilder::new().recursive(true).mode(0o755).create(folder)?;
    // Whoever can write there could run code in the user's program.
    let user = rustix::process::geteuid().as_raw();
    let link = folder.symlink_metadata()?;
    let target = folder.metadata()?;
    if link.uid() != user || target.uid() != user || target.mode() & 0o022 != 0 {
        return Err(io::Error::other("other users can write to it"));
    }
    Ok(())
}

/// Gives a file this content. Another recorder may be reading it, so it is replaced whole or not at all.
fn provide(path: &Path, content: &[u8]) -> io::Result<()> {
    if fs::read(path).is_ok_and(|present| present == content) {
        return Ok(());
    }
    // Writing past this limit would end the recorder.
    if getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < content.len() as u64) {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let partial = path.with_extension(std::process::id().to_string());
    let outcome = write_and_rename(&partial, path, content);
    if outcome.is_err() {
        let _ = fs::remove_file(&partial);
    }
    outcome
}

fn write_and_rename(partial: &Path, path: &Path, content: &[u8]) -> io::Result<()> {
    fs::write(partial, content)?;
    // A program that gives up its privileges still has to read the file.
    fs::set_permissions(partial, fs::Permissions::from_mode(0o644))?;
    fs::rename(partial, path)
}

fn unpack(folder: &Path, library: &[u8]) -> io::Result<PathBuf> {
    let path = folder.join(format!("libframelight-{:016x}.so", xxh3_64(library)));
    provide(&path, library)?;
    check_loadable(&path)?;
    Ok(path)
}

/// Returns what becomes [`Probe::layer_folder`].
fn write_layer_manifest(cache: &Path, probe: &Path) -> io::Result<PathBuf> {
    let folder = cache.join(format!("layer-{:016x}", xxh3_64(probe.as_os_str().as_bytes())));
    let manifest = serde_json::json!({
        "file_format_version": "1.2.0",
        "layer": {
            "name": LAYER, "type": "GLOBAL", "library_path": probe.to_string_lossy(), "api_version": "1.4.999",
            "implementation_version": "1", "description": "framelight's probe",
            // The loader ignores an implicit layer that has no such variable.
            "disable_environment": { "FRAMELIGHT_NO_VULKAN_LAYER": "1" },
        },
    });
    make_private(&folder)?;
    let manifests = folder.join(IMPLICIT_LAYERS);
    make_private(&manifests)?;
    provide(&manifests.join("framelight.json"), manifest.to_string().as_bytes())?;
    Ok(folder)
}
