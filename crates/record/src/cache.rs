//! Puts the embedded probe where the dynamic loader can load it.

use rustix::mm::{MapFlags, ProtFlags};
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use xxhash_rust::xxh3::xxh3_64;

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
    /// The folders that were passed over, each with its reason.
    pub rejected: Vec<String>,
}

impl Probe {
    /// Unpacks `library` under a name made of its content, unless `FRAMELIGHT_PROBE` names a file.
    pub fn install(library: &[u8]) -> Result<Self, ProbeError> {
        if let Some(path) =
            std::env::var_os("FRAMELIGHT_PROBE").filter(|path| !path.is_empty()).map(PathBuf::from)
        {
            let checked = path
                .canonicalize()
                .and_then(|path| check_spelling(&path).and(check_loadable(&path)).map(|()| path));
            return checked
                .map(|path| Self { path, rejected: Vec::new() })
                .map_err(|cause| ProbeError::Overridden { path, cause });
        }
        let name = format!("libframelight-{:016x}.so", xxh3_64(library));
        let mut rejected = Vec::new();
        for folder in candidates() {
            match unpack(&folder, &name, library) {
                Ok(path) => return Ok(Self { path, rejected }),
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

fn unpack(folder: &Path, name: &str, library: &[u8]) -> io::Result<PathBuf> {
    check_spelling(folder)?;
    DirBuilder::new().recursive(true).mode(0o755).create(folder)?;
    // Whoever can write there could run code in the user's program.
    let user = rustix::process::geteuid().as_raw();
    let (link, target) = (folder.symlink_metadata()?, folder.metadata()?);
    if link.uid() != user || target.uid() != user || target.mode() & 0o022 != 0 {
        return Err(io::Error::other("other users can write to it"));
    }
    let path = folder.join(name);
    if !fs::read(&path).is_ok_and(|present| present == library) {
        // Writing past that limit would end this process.
        if rustix::process::getrlimit(rustix::process::Resource::Fsize)
            .current
            .is_some_and(|limit| limit < library.len() as u64)
        {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let partial = folder.join(format!("{name}.{}", std::process::id()));
        let written = File::create(&partial).and_then(|mut file| {
            file.write_all(library)?;
            // A program that gives up its privileges still has to read it.
            file.set_permissions(fs::Permissions::from_mode(0o644))?;
            check_loadable(&partial)?;
            fs::rename(&partial, &path)
        });
        written.inspect_err(|_| drop(fs::remove_file(&partial)))?;
    }
    check_loadable(&path).map(|()| path)
}
