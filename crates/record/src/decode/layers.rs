//! Names the other Vulkan layers that a process has loaded.
//!
//! The probe knows only each one's library. The name is in the layer's manifest, so this looks for manifests
//! where the Vulkan loader does, by the process's own environment.

use crate::procfs;
use framelight_capture::Layer;
use std::path::{Path, PathBuf};

/// A layer as its manifest describes it.
struct Manifest {
    name: String,
    library: PathBuf,
    is_implicit: bool,
}

/// A layer with no manifest to be found is named after its library.
pub fn identify(pid: u32, library: &Path) -> Layer {
    let environment = procfs::words(pid, "environ");
    let variable = |name: &str| {
        // A process that has already ended most likely had the recorder's environment.
        if environment.is_empty() {
            return std::env::var(name).ok();
        }
        environment.iter().find_map(|entry| Some(entry.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
    };
    let mut manifests = Vec::new();
    for is_implicit in [true, false] {
        for path in search_paths(is_implicit, &variable) {
            manifests.extend(manifests_at(&path, is_implicit));
        }
    }
    let manifest = best_match(&manifests, library);
    let file_name = library.file_name().unwrap_or_default().to_string_lossy();
    Layer {
        pid,
        name: manifest.map_or(file_name.into_owned(), |manifest| manifest.name.clone()),
        // The kernel names a mapped file by its real path.
        library: library.canonicalize().unwrap_or(library.into()).to_string_lossy().into_owned(),
        is_implicit: manifest.is_some_and(|manifest| manifest.is_implicit),
    }
}

/// Each is a folder of manifests, or one manifest.
fn search_paths(is_implicit: bool, variable: &dyn Fn(&str) -> Option<String>) -> Vec<PathBuf> {
    let list = |name: &str, default: &str| {
        let value = variable(name).filter(|value| !value.is_empty()).unwrap_or(default.into());
        std::env::split_paths(&value).filter(|path| path != Path::new("")).collect::<Vec<_>>()
    };
    let (own_variables, subfolder) = if is_implicit {
        (["VK_IMPLICIT_LAYER_PATH", "VK_ADD_IMPLICIT_LAYER_PATH"], "vulkan/implicit_layer.d")
    } else {
        (["VK_LAYER_PATH", "VK_ADD_LAYER_PATH"], "vulkan/explicit_layer.d")
    };
    let home = variable("HOME").unwrap_or_default();
    let standard = [
        list("XDG_CONFIG_HOME", &format!("{home}/.config")),
        list("XDG_CONFIG_DIRS", "/etc/xdg"),
        vec!["/etc".into()],
        list("XDG_DATA_HOME", &format!("{home}/.local/share")),
        list("XDG_DATA_DIRS", "/usr/local/share:/usr/share"),
    ];
    let mut paths = own_variables.map(|name| list(name, "")).concat();
    paths.extend(standard.concat().iter().map(|folder| folder.join(subfolder)));
    paths
}

fn manifests_at(path: &Path, is_implicit: bool) -> Vec<Manifest> {
    let mut files = match std::fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| entry.path()).collect(),
        Err(_) => vec![path.to_owned()],
    };
    files.retain(|file| file.extension().is_some_and(|extension| extension == "json") && file.is_file());
    let texts = files.iter().filter_map(|file| std::fs::read(file).ok());
    texts.flat_map(|text| parse(&text, is_implicit)).collect()
}

/// A file has either one `layer` or a list of `layers`.
fn parse(text: &[u8], is_implicit: bool) -> Vec<Manifest> {
    let file: serde_json::Value = serde_json::from_slice(text).unwrap_or_default();
    let layers = file["layers"].as_array().into_iter().flatten().chain([&file["layer"]]);
    let manifests = layers.filter_map(|layer| {
        let name = layer["name"].as_str()?.into();
        Some(Manifest { name, library: layer["library_path"].as_str()?.into(), is_implicit })
    });
    manifests.collect()
}

/// The first manifest whose path ends most like the library's. A manifest's path may be relative or hold
/// `$LIB`, and a layer's 32-bit and 64-bit libraries often have the same file name.
fn best_match<'a>(manifests: &'a [Manifest], library: &Path) -> Option<&'a Manifest> {
    let likeness = |manifest: &&Manifest| {
        manifest
            .library
            .iter()
            .rev()
            .zip(library.iter().rev())
            .take_while(|(one, other)| one == other)
            .count()
    };
    manifests.iter().rev().max_by_key(likeness).filter(|manifest| likeness(manifest) > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_library_gets_the_name_of_the_manifest_for_its_own_architecture() {
        let manifests = parse(
            br#"{"layers": [
                {"name": "overlay_32", "library_path": "/steam/ubuntu12_32/overlay.so"},
                {"name": "overlay_64", "library_path": "/steam/ubuntu12_64/overlay.so"},
                {"name": "hud", "library_path": "/usr/$LIB/hud/libhud.so"},
                {"name": "meta", "component_layers": ["hud"]}]}"#,
            true,
        );
        let name = |library| best_match(&manifests, Path::new(library)).map(|found| found.name.as_str());
        assert_eq!(name("/steam/ubuntu12_64/overlay.so"), Some("overlay_64"));
        assert_eq!(name("/usr/lib/x86_64-linux-gnu/hud/libhud.so"), Some("hud"));
        assert_eq!(name("/usr/lib/other.so"), None);
        assert!(parse(b"[not json", true).is_empty());
    }
}
