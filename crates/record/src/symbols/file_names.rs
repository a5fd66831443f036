//! Names the code of one binary from the best source that has it: DWARF, a PDB, or a symbol table.

use super::binary::{Binary, Format};
use super::debug_files::{DebugFolders, mini_debug_info};
use super::mapped_file::{MappedFile, without_panic};
use super::pdb::Pdb;
use super::readable::{SourceFrame, readable_name};
use super::symbol_table::{SymbolTable, TableKind, export_at};
use object::{CompressionFormat, Object, ObjectSection};
use std::cell::OnceCell;
use std::path::Path;
use std::rc::Rc;

/// Compressed DWARF has to be unpacked whole. A file with more than this is named by its symbol table.
const MAX_UNPACKED_BYTES: u64 = 256 << 20;

pub struct FileNames {
    binary: Rc<Binary>,
    /// A separate debug file, or else the binary's MiniDebugInfo.
    debug: Option<MappedFile>,
    /// The file with the DWARF that `dwz` has taken out of several debug files.
    supplementary: Option<MappedFile>,
    dwarf: Option<addr2line::Loader>,
    pdb: Option<Pdb>,
    debug_symbols: OnceCell<SymbolTable>,
    own_symbols: OnceCell<SymbolTable>,
    dynamic_symbols: OnceCell<SymbolTable>,
}

fn has_dwarf(object: &object::File) -> bool {
    object.section_by_name(".debug_info").is_some_and(|section| section.size() > 0)
}

fn unpacked_bytes(object: &object::File) -> u64 {
    let ranges = object.sections().filter_map(|section| section.compressed_file_range().ok());
    let compressed = ranges.filter(|range| range.format != CompressionFormat::None);
    compressed.fold(0, |sum, range| sum.saturating_add(range.uncompressed_size))
}

fn load_dwarf(file: &MappedFile, supplementary: Option<&MappedFile>) -> Option<addr2line::Loader> {
    let object = file.object()?;
    let shared_bytes = supplementary.and_then(MappedFile::object).map_or(0, |shared| unpacked_bytes(&shared));
    if !has_dwarf(&object) || unpacked_bytes(&object).saturating_add(shared_bytes) > MAX_UNPACKED_BYTES {
        return None;
    }
    addr2line::Loader::new_with_sup(file.path(), supplementary.map(MappedFile::path)).ok()
}

/// glibc is on every stack and is never the place to change. Where its debug package is installed, unpacking
/// that DWARF would add a tenth of a second to every recording.
fn is_glibc(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with("libc.so") || name.starts_with("ld-linux")
}

fn name_in<'a>(
    file: &'a MappedFile,
    table: &OnceCell<SymbolTable>,
    kind: TableKind,
    address: u64,
) -> Option<&'a str> {
    let object = file.object()?;
    table.get_or_init(|| SymbolTable::index(&object, kind)).name_at(&object, address)
}

impl FileNames {
    /// Looks for the debug information of the binary at `path`.
    pub fn find(binary: &Rc<Binary>, path: &Path, folders: &DebugFolders) -> Self {
        let debug = without_panic(|| {
            let object = binary.file.object().filter(|object| !has_dwarf(object))?;
            folders.separate(&object, path).or_else(|| mini_debug_info(&object))
        });
        let with_dwarf = debug.as_ref().unwrap_or(&binary.file);
        let supplementary = without_panic(|| folders.supplementary(with_dwarf));
        let dwarf = if is_glibc(path) {
            None
        } else {
            without_panic(|| load_dwarf(with_dwarf, supplementary.as_ref()))
        };
        Self {
            binary: binary.clone(),
            debug,
            supplementary,
            dwarf,
            pdb: without_panic(|| Pdb::beside(&binary.file.object()?, path)),
            debug_symbols: OnceCell::new(),
            own_symbols: OnceCell::new(),
            dynamic_symbols: OnceCell::new(),
        }
    }

    /// The function at an address, and then each that it was inlined into. It is empty if nothing is known.
    pub fn at(&self, address: u64) -> Vec<SourceFrame> {
        let described = without_panic(|| self.dwarf_frames(address).or_else(|| self.pdb_frames(address)));
        let mut frames = described.unwrap_or_default();
        if frames.last().is_none_or(|outermost| outermost.function.is_none())
            && let Some(name) = without_panic(|| self.symbol_at(address))
        {
            let outermost = frames.pop().unwrap_or_default();
            frames.push(SourceFrame { function: Some(readable_name(name)), ..outermost });
        }
        frames
    }

    /// The name under which a PE file exports the function that starts here.
    pub fn export_at(&self, start: u64) -> Option<String> {
        let Format::Pe { .. } = self.binary.format else { return None };
        without_panic(|| export_at(&self.binary.file.object()?, start).map(readable_name))
    }

    fn dwarf_frames(&self, address: u64) -> Option<Vec<SourceFrame>> {
        let dwarf = self.dwarf.as_ref()?;
        // The loader has mapped these files too, so it must not read one that has been overwritten.
        let mut files = [&self.binary.file].into_iter().chain(&self.debug).chain(&self.supplementary);
        if files.any(|file| file.bytes().is_none()) {
            return None;
        }
        let mut found = dwarf.find_frames(address).ok()?;
        let mut frames = Vec::new();
        while let Ok(Some(frame)) = found.next() {
            let name = frame.function.as_ref().and_then(|function| function.raw_name().ok());
            frames.push(SourceFrame {
                function: name.as_deref().map(readable_name),
                file: frame.location.as_ref().and_then(|place| place.file).map(Into::into),
                line: frame.location.and_then(|place| place.line),
            });
        }
        if frames.is_empty() { None } else { Some(frames) }
    }

    fn pdb_frames(&self, address: u64) -> Option<Vec<SourceFrame>> {
        self.pdb.as_ref()?.frames_at(address.checked_sub(self.binary.base())?.try_into().ok()?)
    }

    fn symbol_at(&self, address: u64) -> Option<&str> {
        let own = &self.binary.file;
        name_in(own, &self.own_symbols, TableKind::Full, address)
            .or_else(|| name_in(self.debug.as_ref()?, &self.debug_symbols, TableKind::Full, address))
            .or_else(|| name_in(own, &self.dynamic_symbols, TableKind::Dynamic, address))
    }
}
