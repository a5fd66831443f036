//! What any kernel driver tells: use by process in fdinfo, and sensors in sysfs.

pub mod clients;
pub mod fdinfo;
pub mod gpu_metrics;
pub mod sysfs;

use std::io::Read;
use std::path::{Path, PathBuf};

/// The kernel's files are a page or two.
const MOST_BYTES: u64 = 1 << 20;

fn text(path: &Path) -> Option<String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path).and_then(|file| file.take(MOST_BYTES).read_to_end(&mut bytes)).ok()?;
    Some(framelight_files::text::decode(&bytes).trim().into())
}

pub fn number(path: &Path) -> Option<f64> {
    text(path)?.parse().ok().filter(|number: &f64| number.is_finite())
}

/// The entries of a folder whose names are `prefix` and a number, in order of that.
pub fn numbered(folder: &Path, prefix: &str) -> Vec<(u32, PathBuf)> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut found: Vec<_> = entries
        .filter_map(|entry| {
            Some((entry.file_name().to_str()?.strip_prefix(prefix)?.parse().ok()?, entry.path()))
        })
        .collect();
    found.sort();
    found
}
