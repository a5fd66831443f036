//! How functions and libraries are called in a capture.

use framelight_capture::Symbol;
use std::path::Path;

/// Names are cut to this many characters. A template's name can be far longer.
pub const LONGEST_NAME: usize = 400;

/// A function and the place in it, as far as they are known.
#[derive(Default)]
pub struct SourceFrame {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

/// What a file is called in a capture.
pub fn library_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if name.starts_with("libframelight") {
        Symbol::PROBE.into()
    } else if name == Symbol::PROBE {
        // The demo's scene is a program like any other.
        format!("{name} program")
    } else {
        name.into()
    }
}

/// Demangles a name, and cuts it if it is very long.
pub fn readable_name(name: &str) -> String {
    // The C++ demangler also takes the names of types, and would turn a C function `f` into `float`.
    let is_mangled = name.starts_with("_Z") || name.starts_with("_R");
    let whole = if is_mangled { addr2line::demangle_auto(name.into(), None) } else { name.into() };
    whole.chars().take(LONGEST_NAME).collect()
}
