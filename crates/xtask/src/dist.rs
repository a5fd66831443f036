//! Packs the binary with its manual, completions, licences and SDK, as a tarball and as a Debian package.

use crate::shell;
use anyhow::Context;
use std::fs;
use std::path::Path;
use std::process::Command;

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn run() -> anyhow::Result<()> {
    let binary = shell::build_release()?;
    let dist = shell::target_folder().join("dist");
    fs::create_dir_all(&dist)?;
    let staging = tempfile::tempdir_in(&dist)?;

    let name = format!("framelight-{VERSION}-{}-linux", std::env::consts::ARCH);
    lay_out(&binary, &staging.path().join(&name))?;
    let tarball = dist.join(format!("{name}.tar.gz"));
    let owned_by_root = ["--owner=0", "--group=0", "--sort=name", "-czf"];
    shell::run(Command::new("tar").args(owned_by_root).arg(&tarball).arg(&name).current_dir(&staging))?;
    println!("{}", tarball.display());

    let package = staging.path().join("deb");
    lay_out(&binary, &package.join("usr"))?;
    let architecture = shell::output(Command::new("dpkg").arg("--print-architecture"))?;
    write(&package.join("DEBIAN/control"), &control(&architecture, &binary)?)?;
    make_readable(&package)?;
    let deb = dist.join(format!("framelight_{VERSION}_{architecture}.deb"));
    shell::output(Command::new("dpkg-deb").args(["--root-owner-group", "--build"]).arg(&package).arg(&deb))?;
    println!("{}", deb.display());
    Ok(())
}

fn write(path: &Path, text: &str) -> anyhow::Result<()> {
    fs::create_dir_all(path.parent().context("a file has a folder")?)?;
    Ok(fs::write(path, format!("{}\n", text.trim_end()))?)
}

fn make_readable(folder: &Path) -> anyhow::Result<()> {
    shell::run(Command::new("chmod").args(["-R", "u=rwX,go=rX"]).arg(folder))
}

/// Fills `prefix` as `/usr` or `~/.local` is laid out.
fn lay_out(binary: &Path, prefix: &Path) -> anyhow::Result<()> {
    let share = prefix.join("share");
    let manual = share.join("man/man1");
    let docs = share.join("doc/framelight");
    shell::run(
        Command::new("install").args(["-D", "--strip"]).arg(binary).arg(prefix.join("bin/framelight")),
    )?;
    shell::run(Command::new(binary).args(["man", "--output"]).arg(&manual))?;
    shell::run(Command::new("gzip").args(["-9", "--no-name", "--recursive"]).arg(&manual))?;
    for (kind, path) in [
        ("bash", "bash-completion/completions/framelight"),
        ("zsh", "zsh/vendor-completions/_framelight"),
        ("fish", "fish/vendor_completions.d/framelight.fish"),
    ] {
        write(&share.join(path), &shell::output(Command::new(binary).args(["completions", kind]))?)?;
    }
    write(
        &docs.join("copyright"),
        "framelight is under the MIT licence or the Apache License 2.0, as you choose.\nSee LICENSE-MIT and LICENSE-APACHE in this folder.",
    )?;
    let documents = ["README.md", "ARCHITECTURE.md", "LICENSE-MIT", "LICENSE-APACHE", "docs"];
    shell::run(Command::new("cp").arg("-r").args(documents).arg(&docs).current_dir(shell::root()))?;
    shell::run(Command::new(shell::root().join("crates/sdk/packaging/install")).arg(prefix))?;
    make_readable(prefix)
}

/// The newest version of glibc that the binary, or the probe inside it, names.
fn glibc_needed(binary: &Path) -> anyhow::Result<u32> {
    let bytes = fs::read(binary)?;
    let minors = bytes
        .split(|&byte| byte == 0)
        .filter_map(|text| std::str::from_utf8(text.strip_prefix(b"GLIBC_2.")?).ok()?.parse().ok());
    minors.max().context("the binary does not use glibc")
}

fn control(architecture: &str, binary: &Path) -> anyhow::Result<String> {
    Ok(format!(
        "Package: framelight\n\
         Version: {VERSION}\n\
         Architecture: {architecture}\n\
         Maintainer: The framelight developers\n\
         Section: devel\n\
         Priority: optional\n\
         Depends: libc6 (>= 2.{}), libgcc-s1\n\
         Recommends: libegl1, libegl-mesa0, libgl1-mesa-dri\n\
         Description: profiler that says where each frame went\n \
         Records an unmodified graphics program, and reports which frames were slow,\n \
         why, and what to change.\n",
        glibc_needed(binary)?
    ))
}
