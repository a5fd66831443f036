//! Running other programs, and finding the checkout.

use anyhow::{Context, ensure};
use std::path::{Path, PathBuf};
use std::process::Command;

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("the crate is two folders deep")
}

pub fn target_folder() -> PathBuf {
    std::env::var_os("CARGO_TARGET_DIR").map_or_else(|| root().join("target"), |folder| root().join(folder))
}

pub fn run(command: &mut Command) -> anyhow::Result<()> {
    let status = command.status().with_context(|| format!("cannot run {:?}", command.get_program()))?;
    ensure!(status.success(), "{command:?} failed: {status}");
    Ok(())
}

/// What the command prints, trimmed.
pub fn output(command: &mut Command) -> anyhow::Result<String> {
    let output = command.output().with_context(|| format!("cannot run {:?}", command.get_program()))?;
    ensure!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}

/// Builds the release binary and returns its path.
pub fn build_release() -> anyhow::Result<PathBuf> {
    run(Command::new(env!("CARGO"))
        .args(["build", "--release", "--locked", "--package", "framelight"])
        .current_dir(root()))?;
    Ok(target_folder().join("release/framelight"))
}

/// Builds the workloads and returns their folder.
pub fn build_workloads() -> anyhow::Result<PathBuf> {
    let folder = target_folder().join("workloads");
    run(Command::new("make")
        .arg("-s")
        .arg(format!("OUT={}", folder.display()))
        .current_dir(root().join("workloads")))?;
    Ok(folder)
}

/// `PATH`, with these folders first.
pub fn path_with(folders: impl IntoIterator<Item = PathBuf>) -> anyhow::Result<std::ffi::OsString> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    Ok(std::env::join_paths(folders.into_iter().chain(std::env::split_paths(&path)))?)
}
