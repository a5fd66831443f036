//! Puts the embedded probe where the dynamic loader can load it.

use super::symbol_versions;
use rustix::mm::{MapFlags, ProtFlags};
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use xxhash_rust::xxh3::xxh3_64;

pub const LAYER: &str = "VK_LAYER_FRAMELIGHT_probe";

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
    /// Holds the manifest that makes it a Vulkan layer, and nothing else.
    pub layer_folder: PathBuf,
    /// The folders that were passed over, each with its reason.
    pub rejected: Vec<String>,
}

impl Probe {
    /// Unpacks `library` under a name made of its content, unless `FRAMELIGHT_PROBE` names a file.
    pub fn install(library: &[u8]) -> Result<Self, ProbeError> {
        let check = |path: PathBuf| {
            let checked = path
                .canonicalize()
                .and_then(|path| check_spelling(&path).and(check_loadable(&path)).map(|()| path));
            checked.map_err(|cause| ProbeError::Overridden { path, cause })
        };
        let given = std::env::var_os("FRAMELIGHT_PROBE")
            .filter(|path| !path.is_empty())
            .map(PathBuf::from)
            .map(check)
            .transpose()?;
        let versioned = symbol_versions::with_versions(library);
        let library = versioned.as_deref().unwrap_or(library);
        let name = format!("libframelight-{:016x}.so", xxh3_64(library));
        let mut rejected = Vec::new();
        for folder in candidates() {
            let installed = make_private(&folder).and_then(|()| {
                let path = given.clone().map_or_else(|| unpack(&folder.join(&name), library), Ok)?;
                Ok((describe_layer(&folder, &path)?, path))
            });
            match installed {
                Ok((layer_folder, path)) => return Ok(Self { path, layer_folder, rejected }),
                Err(cause) => rejected.push(format!("{}: {cause}", folder.display())),
            }
        }
        Err(ProbeError::NoFolder(rejected))
    }
}

fn candidates() -> Vec<PathBuf> {
    let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    let own =
        [cache, variable("XDG_RUNTIME_DIR")].into_iter().flatten().map(|folder| folder.join("framelight"));
    let shared = variable("TMPDIR").into_iter().chain(["/tmp", "/var/tmp", "/dev/shm"].map(PathBuf::from));
    let user = rustix::process::geteuid().as_raw();
    own.chain(shared.map(|folder| folder.join(format!("framelight-{user}")))).collect()
}

fn check_spelling(path: &Path) -> io::Result<()> {
    match path.as_os_str().as_bytes().iter().any(|byte| b" :$".contains(byte)) {
        true => Err(io::Error::other("LD_PRELOAD cannot hold a path with a space, a colon or a dollar sign")),
        false => Ok(()),
    }
}

fn check_loadable(path: &Path) -> io::Result<()> {
    let file = File::open(path)?;
    // SAFETY: a new mapping, which is never read and is unmapped at once.
    unsafe {
        let mapped = rustix::mm::mmap(
            std::ptr::null_mut(),
            1,
            ProtFlags::READ | ProtFlags::EXEC,
            MapFlags::PRIVATE,
            file,
            0,
        );
        Ok(rustix::mm::munmap(mapped.map_err(|_| io::Error::other("programs may not run from there"))?, 1)?)
    }
}

fn make_private(folder: &Path) -> io::Result<()> {
    check_spelling(folder)?;
    DirBuilder::new().recursive(true).mode(0o755).create(folder)?;
    // Whoever can write there could run code in the user's program.
    let user = rustix::process::geteuid().as_raw();
    let (link, target) = (folder.symlink_metadata()?, folder.metadata()?);
    if link.uid() != user || target.uid() != user || target.mode() & 0o022 != 0 {
        return Err(io::Error::other("other users can write to it"));
    }
    Ok(())
}

/// Another recorder may be reading the file, so it is replaced whole or not at all.
fn provide(path: &Path, content: &[u8]) -> io::Result<()> {
    if fs::read(path).is_ok_and(|present| present == content) {
        return Ok(());
    }
    // Writing past that limit would end this process.
    if rustix::process::getrlimit(rustix::process::Resource::Fsize)
        .current
        .is_some_and(|limit| limit < content.len() as u64)
    {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let partial = path.with_extension(std::process::id().to_string());
    // A program that gives up its privileges still has to read it.
    let written = fs::write(&partial, content)
        .and_then(|()| fs::set_permissions(&partial, fs::Permissions::from_mode(0o644)));
    written.and_then(|()| fs::rename(&partial, path)).inspect_err(|_| drop(fs::remove_file(&partial)))
}

fn unpack(path: &Path, library: &[u8]) -> io::Result<PathBuf> {
    provide(path, library)?;
    check_loadable(path).map(|()| path.to_owned())
}

fn describe_layer(cache: &Path, probe: &Path) -> io::Result<PathBuf> {
    let folder = cache.join(format!("layer-{:016x}", xxh3_64(probe.as_os_str().as_bytes())));
    let manifest = serde_json::json!({
        "file_format_version": "1.2.0",
        "layer": {
            "name": LAYER, "type": "GLOBAL", "library_path": probe.to_string_lossy(), "api_version": "1.4.999",
            "implementation_version": "1", "description": "framelight's probe",
        },
    });
    make_private(&folder)?;
    provide(&folder.join("layer.json"), manifest.to_string().as_bytes()).map(|()| folder)
}
