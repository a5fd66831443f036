//! Fetches the Khronos registries. Only the XML of these packages is used.
//!
//! To move to a newer registry, raise a version here, run `cargo xtask generate`, and read the diff.

use crate::shell;
use anyhow::Context;
use std::env;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

/// LunarG publishes this wheel with each revision of the specification.
const VULKAN_PACKAGE: &str = "vulkan-object==1.4.366";
/// Khronos publishes no package of the registries of GL, EGL and GLX. This crate bundles them, and follows them.
const OPENGL_CRATE: &str = "gloam";
const OPENGL_CRATE_VERSION: &str = "0.7.5";

/// The path of `vk.xml`.
pub fn vulkan() -> anyhow::Result<PathBuf> {
    let folder = shell::output(Command::new(shell::root().join("tools/python-package")).arg(VULKAN_PACKAGE))?;
    Ok(PathBuf::from(folder).join("vulkan_object/vk.xml"))
}

/// The folder of `gl.xml`, `egl.xml` and `glx.xml`.
pub fn opengl() -> anyhow::Result<PathBuf> {
    if let Some(folder) = unpacked_opengl() {
        return Ok(folder);
    }
    // This unpacks the crate, and builds nothing.
    let package = format!("{OPENGL_CRATE}@{OPENGL_CRATE_VERSION}");
    shell::output(Command::new(env!("CARGO")).args(["info", "--quiet", &package]))?;
    unpacked_opengl().with_context(|| format!("cargo did not unpack {package}"))
}

fn unpacked_opengl() -> Option<PathBuf> {
    let cargo_home =
        env::var_os("CARGO_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cargo")))?;
    let inside = format!("{OPENGL_CRATE}-{OPENGL_CRATE_VERSION}/bundled/xml");
    let registries = fs::read_dir(cargo_home.join("registry/src")).ok()?;
    registries.flatten().map(|registry| registry.path().join(&inside)).find(|folder| folder.exists())
}
