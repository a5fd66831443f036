//! A binary that some process has loaded, with all that has been worked out about its addresses.

use super::eh_frame::{EhFrame, Rules};
use super::guess::{LONGEST_CALL, ends_with_call};
use super::pdata;
use super::registers::{Frame, StackCopy};
use super::symbol_ids::{SymbolIds, SymbolSink};
use crate::symbols::{
    Binary, DebugFolders, FileNames, Format, SourceFrame, library_name, readable_name, without_panic,
};
use framelight_capture::Symbol;
use object::{Object, ObjectSection, ObjectSymbol, SectionKind, SymbolIndex, SymbolKind};
use rustc_hash::FxHashMap;
use std::cell::{Cell, OnceCell, RefCell};
use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;

/// Beyond this many, a file's addresses are forgotten, and worked out again as they come.
const MAX_CACHED_ADDRESSES: usize = 1 << 15;

/// What is known of one address.
pub struct AddressInfo {
    /// The ids of its function and of those that it was inlined into.
    pub symbols: Vec<u32>,
    /// The address is in the function that runs Python's bytecode.
    pub is_python_interpreter: bool,
    /// Only an ELF file has unwind rules.
    pub rules: Option<Rules>,
}

pub struct CodeFile {
    pub binary: Rc<Binary>,
    /// The path leads to the file's folder, where debug files may be.
    path: PathBuf,
    library: String,
    folders: DebugFolders,
    names: OnceCell<FileNames>,
    eh_frame: EhFrame,
    cache: RefCell<FxHashMap<u64, Rc<AddressInfo>>>,
    /// The symbol ids of code with no name, by the address that stands for it.
    unnamed: RefCell<FxHashMap<u64, u32>>,
    /// The file's writable variables, in order of their addresses.
    variables: OnceCell<Vec<(Range<u64>, SymbolIndex)>>,
    /// How many frames of all stacks were in this file.
    frames: Cell<u64>,
}

fn index_variables(object: &object::File) -> Vec<(Range<u64>, SymbolIndex)> {
    let mut variables = Vec::new();
    for symbol in object.symbols().filter(|symbol| symbol.kind() == SymbolKind::Data) {
        if let Some(index) = symbol.section_index()
            && let Ok(section) = object.section_by_index(index)
            && matches!(section.kind(), SectionKind::Data | SectionKind::UninitializedData)
        {
            variables
                .push((symbol.address()..symbol.address().saturating_add(symbol.size()), symbol.index()));
        }
    }
    variables.sort_unstable_by_key(|(span, _)| (span.start, span.end));
    variables
}

impl CodeFile {
    pub fn new(binary: Binary, path: PathBuf, folders: DebugFolders) -> Self {
        Self {
            binary: Rc::new(binary),
            library: library_name(&path),
            path,
            folders,
            names: OnceCell::new(),
            eh_frame: EhFrame::default(),
            cache: RefCell::default(),
            unnamed: RefCell::default(),
            variables: OnceCell::new(),
            frames: Cell::new(0),
        }
    }

    pub fn info_at(&self, address: u64, ids: &mut SymbolIds, emit: SymbolSink) -> Rc<AddressInfo> {
        self.frames.set(self.frames.get() + 1);
        let mut cache = self.cache.borrow_mut();
        if cache.len() >= MAX_CACHED_ADDRESSES {
            cache.clear();
        }
        cache.entry(address).or_insert_with(|| Rc::new(self.describe(address, ids, emit))).clone()
    }

    /// The name of the variable that holds this address, which is as the file's own tables give it.
    pub fn variable_at(&self, address: u64) -> Option<String> {
        let object = self.binary.file.object()?;
        let variables = self.variables.get_or_init(|| index_variables(&object));
        let before = &variables[..variables.partition_point(|(span, _)| span.start <= address)];
        let (_, index) = before.last().filter(|(span, _)| span.contains(&address))?;
        Some(readable_name(object.symbol_by_index(*index).ok()?.name().ok()?))
    }

    pub fn function_start(&self, address: u64) -> Option<u64> {
        without_panic(|| match self.binary.format {
            Format::Elf { .. } => self.eh_frame.function_start(&self.binary, address),
            Format::Pe { .. } => pdata::function_start(&self.binary, address),
        })
    }

    fn describe(&self, address: u64, ids: &mut SymbolIds, emit: SymbolSink) -> AddressInfo {
        let names = self.names.get_or_init(|| FileNames::find(&self.binary, &self.path, &self.folders));
        let mut frames = names.at(address);
        // An inlined function with no name says nothing that its caller does not.
        frames.retain(|frame| frame.function.is_some());
        let outermost = frames.last().and_then(|frame| frame.function.as_deref());
        let is_python_interpreter =
            outermost.is_some_and(|name| name.starts_with("_PyEval_EvalFrameDefault"));
        let mut symbols = Vec::new();
        for frame in frames {
            symbols.push(ids.shared(self.symbol(frame), emit));
        }
        if symbols.is_empty() {
            let start = self.function_start(address).unwrap_or(address);
            let mut unnamed = self.unnamed.borrow_mut();
            symbols
                .push(*unnamed.entry(start).or_insert_with(|| ids.unique(self.stripped(names, start), emit)));
        }
        let rules = without_panic(|| self.eh_frame.rules_at(&self.binary, address));
        AddressInfo { symbols, is_python_interpreter, rules }
    }

    fn symbol(&self, SourceFrame { function, file, line }: SourceFrame) -> Symbol {
        Symbol { function, library: self.library.clone(), file, line, ..Symbol::default() }
    }

    /// The symbol of a function that no symbol table has.
    fn stripped(&self, names: &FileNames, start: u64) -> Symbol {
        let function = names.export_at(start);
        let offset = if function.is_none() { start.checked_sub(self.binary.base()) } else { None };
        Symbol { function, library: self.library.clone(), offset, ..Symbol::default() }
    }

    /// There is no caller where the stack or its copy ends, or where no unwind table covers the address.
    pub fn caller(
        &self,
        info: &AddressInfo,
        address: u64,
        frame: &Frame,
        stack: &StackCopy,
    ) -> Option<Frame> {
        without_panic(|| match self.binary.format {
            Format::Elf { .. } => info.rules.as_ref()?.caller(&self.binary, frame, stack),
            Format::Pe { .. } => pdata::caller(&self.binary, address, frame, stack),
        })
    }

    /// Whether this is the last byte of a call.
    pub fn is_end_of_call(&self, address: u64) -> bool {
        let end = address.saturating_add(1);
        // The segment may start within the length of the longest call.
        let start = (end.saturating_sub(LONGEST_CALL)..end).find(|&start| self.binary.is_code(start));
        start.and_then(|start| self.binary.bytes_in(&(start..end))).is_some_and(ends_with_call)
    }

    /// How much a debug file would help: the frames in this file, if any of them has no name.
    pub fn need_for_names(&self) -> u64 {
        if self.unnamed.borrow().is_empty() { 0 } else { self.frames.get() }
    }

    /// Looks for debug files again, and emits the unnamed symbols that they name. Each symbol stands for a
    /// whole function, so it gets no line.
    pub fn name_late(&self, emit: SymbolSink) {
        let names = FileNames::find(&self.binary, &self.path, &self.folders);
        for (&start, &id) in self.unnamed.borrow().iter() {
            if let Some(outermost @ SourceFrame { function: Some(_), .. }) = names.at(start).pop() {
                emit(Symbol { id, line: None, ..self.symbol(outermost) });
            }
        }
    }
}
