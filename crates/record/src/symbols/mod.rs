//! Names for addresses in a program's code.
//!
//! Code in a file is named from that file and from the debug files that belong to it. Code that a runtime
//! generates is named from the map that the runtime writes.
//!
//! Every recording runs this, on files of hundreds of megabytes of which a few addresses matter. So files
//! are mapped rather than read, nothing is parsed before an address needs it, and an index holds positions
//! in a file rather than names.

mod binary;
mod debug_files;
pub mod debuginfod;
mod file_names;
pub mod jit;
mod mapped_file;
mod pdb;
mod symbol_table;

pub use binary::{Binary, Format};
pub use debug_files::DebugFolders;
pub use file_names::{FileNames, SourceFrame};
pub use mapped_file::{MappedFile, Stamp, open_regular};

use framelight_capture::Symbol;
use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::rc::Rc;

/// In characters. A template's name can be far longer.
const LONGEST_NAME: usize = 400;

/// Runs a parser on a program's file. A damaged file costs its names, and never the recording.
pub fn without_panic<T>(parse: impl FnOnce() -> Option<T>) -> Option<T> {
    catch_unwind(AssertUnwindSafe(parse)).ok().flatten()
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

pub fn readable_name(name: &str) -> String {
    // The C++ demangler also takes the names of types, and would turn a C function `f` into `float`.
    let is_mangled = name.starts_with("_Z") || name.starts_with("_R");
    let whole = if is_mangled { addr2line::demangle_auto(name.into(), None) } else { name.into() };
    whole.chars().take(LONGEST_NAME).collect()
}

/// Names the callers that the probe reports.
#[derive(Default)]
pub struct Symbols {
    files: HashMap<PathBuf, Option<FileNames>>,
    callers: HashMap<(PathBuf, u64), String>,
}

impl Symbols {
    /// In words.
    pub fn caller(&mut self, path: &Path, address: u64) -> String {
        let words = self.callers.entry((path.into(), address)).or_insert_with(|| {
            let names = self.files.entry(path.into()).or_insert_with(|| {
                let binary = Binary::parse(MappedFile::open(path)?)?;
                Some(FileNames::find(&Rc::new(binary), path, &DebugFolders::of_this_user()))
            });
            let frames = names.as_ref().map(|names| names.at(address)).unwrap_or_default();
            let library = library_name(path);
            let symbol = match frames.into_iter().next() {
                Some(SourceFrame { function: Some(function), file, line }) => {
                    Symbol { function: Some(function), library, file, line, ..Symbol::default() }
                }
                _ => Symbol { library, offset: Some(address), ..Symbol::default() },
            };
            symbol.to_string()
        });
        words.clone()
    }
}
