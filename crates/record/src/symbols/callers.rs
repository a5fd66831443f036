//! Names the callers that the probe reports with a remark.

use super::binary::Binary;
use super::debug_files::DebugFolders;
use super::file_names::FileNames;
use super::mapped_file::MappedFile;
use super::readable::{SourceFrame, library_name};
use framelight_capture::Symbol;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

#[derive(Default)]
pub struct Symbols {
    files: HashMap<PathBuf, Option<FileNames>>,
    callers: HashMap<(PathBuf, u64), String>,
}

impl Symbols {
    /// Describes an address in a file by its function and line, or else by the file and the offset.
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
