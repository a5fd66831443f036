//! Replaces a file only with a whole one.
//!
//! A full disk, Ctrl-C or a crash must leave the earlier file as it was. So the content goes to a draft that
//! has no name (`O_TMPFILE`), in the folder of its target, and is renamed over the target at the end. However
//! the process dies, the kernel frees such a draft. On a file system that has no nameless files the draft
//! is a hidden one.
//!
//! A rename is not always right. A pipe, a device or `/dev/stdout` is written directly. A symbolic link is
//! followed, so that it stays a link. A file that has other hard links or another owner, is mounted by itself,
//! or lies in a folder that cannot be written, gets a copy of the finished draft, once there is room for that.

use rustix::fs::{AtFlags, CWD, FallocateFlags, FlockOperation, Mode, OFlags, PROC_SUPER_MAGIC};
use rustix::io::Errno;
use std::fs::{File, Permissions};
use std::io::{self, ErrorKind, Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};
use tempfile::TempPath;

/// As many as the kernel follows.
const MOST_LINKS: usize = 40;
/// The umask narrows this.
const NEW_FILE_MODE: u32 = 0o666;
const DRAFT_PREFIX: &str = ".framelight-";

/// A file that is being written. Unless it is [finished](Self::finish), its target stays as it was.
pub struct Output {
    file: File,
    ending: Ending,
}

enum Ending {
    /// The content has gone straight to its target.
    None,
    Rename {
        target: PathBuf,
        draft_name: Option<TempPath>,
        earlier: Option<File>,
    },
    Copy {
        earlier: File,
    },
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Where the symbolic links lead, or `None` if it is to an open descriptor, as `/dev/stdout` does.
fn follow_links(path: &Path) -> io::Result<Option<PathBuf>> {
    let mut path = path.to_owned();
    for _ in 0..MOST_LINKS {
        let Ok(next) = path.read_link() else { return Ok(Some(path)) };
        if rustix::fs::statfs(folder_of(&path))?.f_type == PROC_SUPER_MAGIC {
            return Ok(None);
        }
        path = folder_of(&path).join(next);
    }
    Err(Errno::LOOP.into())
}

/// A file system that has no locks is taken to have no recorder either.
fn lock(file: &File, operation: FlockOperation) -> io::Result<()> {
    if rustix::fs::flock(file, operation) == Err(Errno::WOULDBLOCK) {
        return Err(io::Error::new(ErrorKind::ResourceBusy, "another recorder is writing to it"));
    }
    Ok(())
}

/// Empties a file for a recording, which is written in place, and keeps other writers out until it is closed.
pub fn create_locked(path: &Path) -> io::Result<File> {
    let file = File::options().write(true).create(true).truncate(false).open(path)?;
    if file.metadata()?.is_file() {
        lock(&file, FlockOperation::NonBlockingLockExclusive)?;
        file.set_len(0)?;
    }
    Ok(file)
}

fn refuse_if_recording(path: &Path) -> io::Result<()> {
    match File::open(path) {
        Ok(file) => lock(&file, FlockOperation::NonBlockingLockShared),
        Err(_) => Ok(()),
    }
}

/// The name under which a file that has none can be linked.
fn descriptor_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

fn new_draft(folder: &Path) -> io::Result<(File, Option<TempPath>)> {
    let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
    if let Ok(nameless) = rustix::fs::open(folder, flags, Mode::from_raw_mode(NEW_FILE_MODE)).map(File::from)
        && descriptor_path(&nameless).exists()
    {
        return Ok((nameless, None));
    }
    let open = |name: &Path| File::options().read(true).write(true).create_new(true).open(name);
    let (file, name) = tempfile::Builder::new().prefix(DRAFT_PREFIX).make_in(folder, open)?.into_parts();
    Ok((file, Some(name)))
}

fn give_name(draft: &File, folder: &Path) -> io::Result<TempPath> {
    let link = |name: &Path| {
        rustix::fs::linkat(CWD, descriptor_path(draft), CWD, name, AtFlags::SYMLINK_FOLLOW)
            .map_err(Into::into)
    };
    Ok(tempfile::Builder::new().prefix(DRAFT_PREFIX).make_in(folder, link)?.into_temp_path())
}

/// Gives the draft the owner and the permissions of the file that it is to replace.
fn inherit(draft: &File, earlier: &File) -> io::Result<()> {
    let earlier = earlier.metadata()?;
    fchown(draft, Some(earlier.uid()), Some(earlier.gid()))?;
    draft.set_permissions(Permissions::from_mode(earlier.mode() & 0o777))
}

fn copy_over(draft: &mut File, mut earlier: File) -> io::Result<()> {
    let bytes = draft.metadata()?.len();
    // Not every file system can reserve room, but one that says it has none is believed.
    if let Err(full @ (Errno::NOSPC | Errno::DQUOT | Errno::FBIG)) =
        rustix::fs::fallocate(&earlier, FallocateFlags::KEEP_SIZE, 0, bytes)
    {
        return Err(full.into());
    }
    draft.rewind()?;
    io::copy(draft, &mut earlier)?;
    earlier.set_len(bytes)
}

impl Output {
    /// Fails at once if `path` cannot be written, or is being recorded to.
    pub fn create(path: &Path) -> io::Result<Self> {
        let is_special = path.metadata().is_ok_and(|found| !found.is_file());
        let Some(target) = follow_links(path)?.filter(|_| !is_special) else {
            // What the shell opened with `>>` must keep its content.
            let file = File::options().write(true).append(!is_special).open(path)?;
            return Ok(Self { file, ending: Ending::None });
        };
        if target.as_os_str().as_encoded_bytes().ends_with(b"/") {
            return Err(Errno::ISDIR.into());
        }
        let earlier = match File::options().write(true).open(&target) {
            Ok(earlier) => earlier,
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let (file, draft_name) = new_draft(folder_of(&target))?;
                return Ok(Self { file, ending: Ending::Rename { target, draft_name, earlier: None } });
            }
            Err(error) => return Err(error),
        };
        refuse_if_recording(&target)?;
        if earlier.metadata()?.nlink() == 1
            && let Ok((file, draft_name)) = new_draft(folder_of(&target))
            && inherit(&file, &earlier).is_ok()
        {
            return Ok(Self { file, ending: Ending::Rename { target, draft_name, earlier: Some(earlier) } });
        }
        Ok(Self { file: tempfile::tempfile()?, ending: Ending::Copy { earlier } })
    }

    /// For rows that come over time. A new file is written in place, so that it can be read as it grows.
    pub fn create_growing(path: &Path) -> io::Result<Self> {
        match File::create_new(path) {
            Ok(file) => Ok(Self { file, ending: Ending::None }),
            Err(_) => Self::create(path),
        }
    }

    /// Where the content is to be written.
    pub fn file(&self) -> &File {
        &self.file
    }

    /// Puts the content in its target's place. Any buffer round [`file`](Self::file) must be flushed first.
    pub fn finish(mut self) -> io::Result<()> {
        let (target, draft_name, earlier) = match self.ending {
            Ending::None => return Ok(()),
            Ending::Copy { earlier } => return copy_over(&mut self.file, earlier),
            Ending::Rename { target, draft_name, earlier } => (target, draft_name, earlier),
        };
        if earlier.is_some() {
            // A network's file system may tell of a full disk only now.
            self.file.sync_data()?;
        }
        refuse_if_recording(&target)?;
        let draft_name = match draft_name {
            Some(name) => name,
            None => give_name(&self.file, folder_of(&target))?,
        };
        match (draft_name.persist(&target), earlier) {
            (Ok(()), _) => Ok(()),
            // The target is a mount point, as a file that is passed into a container is.
            (Err(failure), Some(earlier)) if failure.error.kind() == ErrorKind::ResourceBusy => {
                copy_over(&mut self.file, earlier)
            }
            (Err(failure), _) => Err(failure.error),
        }
    }
}

/// Like [`std::fs::write`], but the file is whole or untouched.
pub fn write(path: &Path, content: impl AsRef<[u8]>) -> io::Result<()> {
    let output = Output::create(path)?;
    output.file().write_all(content.as_ref())?;
    output.finish()
}
