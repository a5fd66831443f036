//! Finds Intel's definitions in Mesa's source, and copies them to where they are looked for.

use crate::terminal;
use anyhow::{Context, anyhow, ensure};
use framelight_gpu_monitor::oa::{Definitions, installed_folder, is_definition};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const DEEPEST: usize = 6;
const BY_HAND: &str = "get Mesa's source from https://archive.mesa3d.org, and give that archive to \
                       `framelight counters install`";

/// The files in a folder and in those below it. Links are not followed, and what cannot be read is left out.
fn files_in(folder: &Path, depth: usize) -> Vec<PathBuf> {
    let mut files = Vec::new();
    let Ok(entries) = std::fs::read_dir(folder) else { return files };
    for entry in entries.flatten() {
        match entry.file_type() {
            Ok(kind) if kind.is_dir() && depth < DEEPEST => files.extend(files_in(&entry.path(), depth + 1)),
            Ok(kind) if kind.is_file() => files.push(entry.path()),
            _ => {}
        }
    }
    files
}

fn run(command: &mut Command) -> anyhow::Result<()> {
    let output = command
        .stdin(Stdio::null())
        .output()
        .with_context(|| format!("cannot run {}", command.get_program().display()))?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr).lines().next().unwrap_or("it failed")
    );
    Ok(())
}

fn source_package(scratch: &Path) -> anyhow::Result<PathBuf> {
    terminal::note("getting the source package of mesa");
    let fetched =
        run(Command::new("apt-get").args(["source", "--download-only", "mesa"]).current_dir(scratch));
    fetched.map_err(|cause| {
        anyhow!(
            "the source package cannot be had ({cause:#}); add a deb-src line to apt's sources and run \
             `sudo apt update`, or {BY_HAND}"
        )
    })?;
    files_in(scratch, 0)
        .into_iter()
        .find(|file| {
            file.to_string_lossy().contains(".orig.tar.") && file.extension().is_some_and(|end| end != "asc")
        })
        .context(BY_HAND)
}

/// Returns how many files there were, and where they now are.
pub fn from(source: Option<&Path>) -> anyhow::Result<(u64, PathBuf)> {
    let scratch = tempfile::tempdir()?;
    let source = match source {
        Some(given) => given.canonicalize().with_context(|| given.display().to_string())?,
        None => source_package(scratch.path())?,
    };
    let mut files = if source.is_dir() || is_definition(&source) {
        files_in(&source, 0).into_iter().chain([source.clone()]).collect()
    } else {
        let unpacked = run(Command::new("tar")
            .args(["--extract", "--force-local", "--wildcards", "--file"])
            .arg(&source)
            .arg("*oa-*.xml")
            .current_dir(&scratch));
        unpacked.map_err(|cause| {
            anyhow!("{}: no definitions can be unpacked from it ({cause:#}); {BY_HAND}", source.display())
        })?;
        files_in(scratch.path(), 0)
    };
    files.retain(|file| is_definition(file));
    ensure!(!files.is_empty(), "{}: it has no oa-*.xml; {BY_HAND}", source.display());
    // All are checked first, so that a bad source replaces nothing.
    for file in &files {
        Definitions::read(file)?.check()?;
    }
    let folder = installed_folder();
    std::fs::create_dir_all(&folder).with_context(|| format!("{}: cannot make it", folder.display()))?;
    for file in &files {
        let target = folder.join(file.file_name().unwrap_or_default());
        framelight_files::write(&target, std::fs::read(file)?)
            .with_context(|| format!("{}: cannot write it", target.display()))?;
    }
    if std::env::var_os("FRAMELIGHT_METRICS").is_some() {
        terminal::note("FRAMELIGHT_METRICS is set, and is used instead of these");
    }
    Ok((files.len() as u64, folder))
}
