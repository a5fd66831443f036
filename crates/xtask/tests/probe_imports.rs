//! The probe's layers, as its `lib.rs` describes them, checked against its sources.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

/// What `lib.rs` defines for `core` to use.
const FOR_CORE: [&str; 2] = ["MODULES", "shim_addresses"];
/// Names that only one API's code has a use for.
const API_NAMES: [&str; 8] =
    ["ash::", "Api::", "Hook::", "CallClass", "gl::", "cairo::", "cupti", "wire::pipeline"];

fn sources() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../probe/src")
}

/// Each file under the folder, with its code: no comments, and no unit tests.
fn files_in(folder: &Path) -> Vec<(PathBuf, String)> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(files_in(&path));
            continue;
        }
        let text = fs::read_to_string(&path).unwrap();
        let lines = text.lines().take_while(|&line| line != "mod tests {");
        let code: Vec<_> = lines.filter(|line| !line.trim_start().starts_with("//")).collect();
        files.push((path, code.join("\n")));
    }
    files
}

fn first_name(path: &str) -> &str {
    path.trim_start().split(|letter: char| !letter.is_alphanumeric() && letter != '_').next().unwrap()
}

/// What the code names at the root of its crate. `depth` is how many modules below the root it is.
fn root_names(code: &str, depth: usize) -> BTreeSet<&str> {
    let mut names = BTreeSet::new();
    for root in ["crate::".to_owned(), "super::".repeat(depth)] {
        for path in code.split(&root).skip(1) {
            let Some(group) = path.strip_prefix('{') else {
                names.insert(first_name(path));
                continue;
            };
            names.insert(first_name(group));
            let mut nesting = 0;
            for (place, letter) in group.char_indices() {
                match letter {
                    '{' => nesting += 1,
                    '}' if nesting == 0 => break,
                    '}' => nesting -= 1,
                    ',' if nesting == 0 => {
                        names.insert(first_name(&group[place + 1..]));
                    }
                    _ => {}
                }
            }
        }
    }
    names.remove("");
    names
}

fn assert_imports_only(module: &str, allowed: &[&str]) {
    for (path, code) in files_in(&sources().join(module)) {
        let parts = path.strip_prefix(sources()).unwrap().iter().count();
        let depth = if path.ends_with("mod.rs") { parts - 1 } else { parts };
        for name in root_names(&code, depth) {
            assert!(name == module || allowed.contains(&name), "{} imports `{name}`", path.display());
        }
    }
}

/// Every folder but the two lowest layers and the generated shims.
fn modules() -> Vec<String> {
    let mut modules = Vec::new();
    for entry in fs::read_dir(sources()).unwrap() {
        let entry = entry.unwrap();
        let name = entry.file_name().into_string().unwrap();
        if entry.path().is_dir() && !["arch", "core", "generated"].contains(&name.as_str()) {
            modules.push(name);
        }
    }
    assert!(modules.contains(&"gl".to_owned()));
    modules
}

#[test]
fn imports_are_found_in_every_form() {
    let code = "use crate::{a::{x, y}, b,\n};\ncrate::c::f();\nuse super::super::d;\nuse super::sibling;";
    assert_eq!(Vec::from_iter(root_names(code, 2)), ["a", "b", "c", "d"]);
}

#[test]
fn arch_imports_nothing_and_core_only_arch() {
    assert_imports_only("arch", &[]);
    assert_imports_only("core", &[&["arch"][..], &FOR_CORE].concat());
}

#[test]
fn core_and_arch_name_no_api() {
    for (path, code) in [files_in(&sources().join("core")), files_in(&sources().join("arch"))].concat() {
        for name in API_NAMES {
            assert!(!code.contains(name), "{} names `{name}`", path.display());
        }
    }
}

#[test]
fn a_module_imports_no_other() {
    for module in modules() {
        assert_imports_only(&module, &["arch", "core"]);
    }
}

#[test]
fn every_module_is_listed() {
    let root = fs::read_to_string(sources().join("lib.rs")).unwrap();
    for module in modules() {
        assert!(root.contains(&format!("{module}::MODULE")), "`{module}` is not in MODULES");
    }
}
