//! Lists the page's modules, so that adding one is only adding its file.

use std::io;
use std::path::{Path, PathBuf};

fn find_modules(folder: &Path, modules: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in std::fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            find_modules(&path, modules)?;
        } else if path.extension().is_some_and(|extension| extension == "js") {
            modules.push(path);
        }
    }
    Ok(())
}

fn main() -> io::Result<()> {
    let variable = |name| PathBuf::from(std::env::var_os(name).unwrap_or_default());
    let web = variable("CARGO_MANIFEST_DIR").join("web");
    println!("cargo::rerun-if-changed={}", web.display());
    let mut paths = Vec::new();
    find_modules(&web, &mut paths)?;
    paths.sort();
    let mut entries = String::new();
    for path in &paths {
        let name = path.strip_prefix(&web).unwrap_or(path);
        entries += &format!("({name:?}, include_str!({path:?})),");
    }
    std::fs::write(variable("OUT_DIR").join("modules.rs"), format!("&[{entries}]"))
}
