//! Names for addresses in the program's files, from their symbols and their debugging information.

use framelight_capture::Symbol;
use object::{Object, ObjectSymbol, ReadCache, SymbolKind};
use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};

/// A template's name can be far longer.
const LONGEST_NAME: usize = 400;

#[derive(Default)]
struct Binary {
    /// In order. Only an address that lies inside one is named, since a stripped file lacks most.
    functions: Vec<(Range<u64>, String)>,
    lines: Option<addr2line::Loader>,
}

pub fn open(path: &Path) -> Option<ReadCache<File>> {
    path.is_file().then(|| File::open(path).ok().map(ReadCache::new))?
}

impl Binary {
    fn read(path: &Path) -> Self {
        let mut binary = Self::default();
        let separate = binary.add(path).filter(|separate| separate.is_file());
        separate.as_deref().map(|separate| binary.add(separate));
        binary.functions.sort_by_key(|(span, name)| (span.start, std::cmp::Reverse(name.len())));
        binary.lines = path
            .is_file()
            .then(|| addr2line::Loader::new(separate.as_deref().unwrap_or(path)).ok())
            .flatten();
        binary
    }

    /// Returns where a distribution would put the file's debugging information.
    fn add(&mut self, path: &Path) -> Option<PathBuf> {
        let cache = open(path)?;
        let file = object::File::parse(&cache).ok()?;
        let functions = file
            .symbols()
            .chain(file.dynamic_symbols())
            .filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.size() > 0);
        self.functions.extend(functions.filter_map(|symbol| {
            Some((symbol.address()..symbol.address().checked_add(symbol.size())?, symbol.name().ok()?.into()))
        }));
        let id: String = file.build_id().ok()??.iter().map(|byte| format!("{byte:02x}")).collect();
        Some(format!("/usr/lib/debug/.build-id/{}/{}.debug", id.get(..2)?, id.get(2..)?).into())
    }

    fn function(&self, address: u64) -> Option<&str> {
        let (span, name) =
            self.functions[..self.functions.partition_point(|(span, _)| span.start <= address)].last()?;
        span.contains(&address).then_some(name)
    }
}

#[derive(Default)]
pub struct Symbols {
    binaries: HashMap<PathBuf, Binary>,
    callers: HashMap<(PathBuf, u64), String>,
}

impl Symbols {
    /// The function at an address of the file's own, and then each that it was inlined into. None has an id.
    pub fn at(&mut self, path: &Path, address: u64) -> Vec<Symbol> {
        let binary = self.binaries.entry(path.into()).or_insert_with(|| Binary::read(path));
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let library = if name.starts_with("libframelight") { "framelight".into() } else { name };
        let symbol = |name: Option<&str>, place: Option<addr2line::Location>| Symbol {
            id: 0,
            function: name
                .map(|name| addr2line::demangle_auto(name.into(), None).chars().take(LONGEST_NAME).collect()),
            library: library.to_string(),
            file: place.as_ref().and_then(|place| place.file).map(Into::into),
            line: place.and_then(|place| place.line),
        };
        let (mut symbols, mut frames) =
            (Vec::new(), binary.lines.as_ref().and_then(|lines| lines.find_frames(address).ok()));
        while let Some(frame) = frames.as_mut().and_then(|frames| frames.next().ok()?) {
            let name = frame.function.as_ref().and_then(|function| function.raw_name().ok());
            symbols.push(symbol(name.as_deref().or(binary.function(address)), frame.location));
        }
        if symbols.is_empty() { vec![symbol(binary.function(address), None)] } else { symbols }
    }

    /// In words.
    pub fn caller(&mut self, path: &Path, address: u64) -> String {
        let key = (path.to_owned(), address);
        if !self.callers.contains_key(&key) {
            let innermost = self.at(path, address).swap_remove(0);
            let words = if innermost.function.is_some() {
                innermost.to_string()
            } else {
                format!("{}+{address:#x}", innermost.library)
            };
            self.callers.insert(key.clone(), words);
        }
        self.callers[&key].clone()
    }
}
