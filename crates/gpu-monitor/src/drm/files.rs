//! Reads the kernel's small text files. Any of them may be missing, and is then treated as having no value.

use std::io::Read;
use std::path::{Path, PathBuf};

/// The kernel's files are a page or two long.
const MAX_BYTES: u64 = 1 << 20;

pub fn read_text(path: &Path) -> Option<String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path).ok()?.take(MAX_BYTES).read_to_end(&mut bytes).ok()?;
    Some(framelight_files::text::decode(&bytes).trim().into())
}

pub fn read_number(path: &Path) -> Option<f64> {
    read_text(path)?.parse().ok().filter(|number: &f64| number.is_finite())
}

/// The names of a folder's entries, in alphabetical order.
pub fn names_in(folder: &Path) -> Vec<String> {
    let Ok(entries) = std::fs::read_dir(folder) else { return Vec::new() };
    let mut names: Vec<_> =
        entries.flatten().filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    names
}

/// The entries of a folder whose names are `prefix` and a number, such as `card0`, in order of the numbers.
pub fn numbered_entries(folder: &Path, prefix: &str) -> Vec<(u32, PathBuf)> {
    let mut found = Vec::new();
    for name in names_in(folder) {
        if let Some(digits) = name.strip_prefix(prefix)
            && let Ok(number) = digits.parse()
        {
            found.push((number, folder.join(name)));
        }
    }
    found.sort();
    found
}
