//! Builds the probe, which the binary embeds. It needs its own profile, so it gets its own cargo.

use std::env;
use std::path::PathBuf;
use std::process::Command;

/// Names a probe that is already built, for packagers. It needs the profile and the flag below.
const PREBUILT: &str = "FRAMELIGHT_PREBUILT_PROBE";

fn variable(name: &str) -> PathBuf {
    env::var_os(name).unwrap_or_else(|| panic!("cargo sets {name}")).into()
}

fn build_probe() -> PathBuf {
    let crates = variable("CARGO_MANIFEST_DIR").join("..");
    for source in ["probe", "wire", "api", "gpu-queries", "structures", "snapshot", "../Cargo.toml"] {
        println!("cargo::rerun-if-changed={}", crates.join(source).display());
    }
    // OUT_DIR is TARGET/PROFILE/build/PACKAGE/out. One folder beside the profiles serves them all.
    let out = variable("OUT_DIR");
    let target_folder = out.ancestors().nth(4).unwrap_or(&out).join("embedded-probe");
    let target = variable("TARGET");
    let status = Command::new(variable("CARGO"))
        .args(["build", "--profile", "probe", "--manifest-path"])
        .arg(crates.join("probe/Cargo.toml"))
        .arg("--target")
        .arg(&target)
        .arg("--target-dir")
        .arg(&target_folder)
        // Clippy and instrumentation are meant for the outer build.
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        // The probe finds its caller by its own frame pointers.
        .env("CARGO_ENCODED_RUSTFLAGS", "-Cforce-frame-pointers=yes")
        .status()
        .expect("cargo starts");
    assert!(status.success(), "the probe did not build");
    target_folder.join(target).join("probe/libframelight_probe.so")
}

fn main() {
    println!("cargo::rerun-if-env-changed={PREBUILT}");
    let probe = env::var_os(PREBUILT).map_or_else(build_probe, PathBuf::from);
    println!("cargo::rustc-env=FRAMELIGHT_EMBEDDED_PROBE={}", probe.display());
}
