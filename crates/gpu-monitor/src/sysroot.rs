//! Where `/proc`, `/sys` and `/dev` are: at the root, unless `FRAMELIGHT_SYSROOT` names another folder.

use std::path::{Path, PathBuf};

/// Takes a path without its first slash, such as `sys/class/drm`.
pub fn system_path(path: &str) -> PathBuf {
    match std::env::var_os("FRAMELIGHT_SYSROOT") {
        Some(root) if !root.is_empty() => Path::new(&root).join(path),
        _ => Path::new("/").join(path),
    }
}
