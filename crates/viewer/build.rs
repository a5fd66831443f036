//! Lists the page's modules, so that adding one is only adding its file.

use std::path::PathBuf;

fn main() -> std::io::Result<()> {
    let variable = |name| PathBuf::from(std::env::var_os(name).unwrap_or_default());
    let web = variable("CARGO_MANIFEST_DIR").join("web");
    println!("cargo::rerun-if-changed={}", web.display());
    let mut paths: Vec<_> =
        std::fs::read_dir(web)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<_>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "js"));
    paths.sort();
    let entries: String = paths
        .iter()
        .map(|path| format!("({:?}, include_str!({path:?})),", path.file_name().unwrap_or_default()))
        .collect();
    std::fs::write(variable("OUT_DIR").join("modules.rs"), format!("&[{entries}]"))
}
