//! Finds the function at an address in a file's symbol tables, at 16 bytes of memory for each function.

use object::{Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, SectionKind, SymbolIndex, SymbolKind};

#[derive(Clone, Copy, PartialEq)]
pub enum TableKind {
    /// ELF's `.symtab`, or the COFF symbols of a PE file.
    Full,
    /// ELF's `.dynsym`.
    Dynamic,
}

struct Function {
    start: u64,
    bytes: u32,
    /// The symbol's number in the file's table.
    index: u32,
}

pub struct SymbolTable {
    kind: TableKind,
    /// The functions are in order of their starts.
    functions: Vec<Function>,
}

fn table<'data, 'file>(
    object: &'file object::File<'data>,
    kind: TableKind,
) -> Option<object::SymbolTable<'data, 'file>> {
    match kind {
        TableKind::Full => object.symbol_table(),
        TableKind::Dynamic => object.dynamic_symbol_table(),
    }
}

/// COFF gives no sizes, and does not mark functions that are written in assembly. So each symbol in a code
/// section is taken to reach the section's end, and a lookup finds the nearest one.
fn coff_function_bytes(object: &object::File, symbol: &object::Symbol) -> Option<u64> {
    let section = object.section_by_index(symbol.section_index()?).ok()?;
    let is_function = symbol.kind() == SymbolKind::Text || symbol.is_global();
    if section.kind() != SectionKind::Text || !is_function {
        return None;
    }
    section.address().checked_add(section.size())?.checked_sub(symbol.address())
}

impl SymbolTable {
    pub fn index(object: &object::File, kind: TableKind) -> Self {
        let is_coff = object.format() == object::BinaryFormat::Pe;
        let mut functions = Vec::new();
        for symbol in table(object, kind).iter().flat_map(|table| table.symbols()) {
            let bytes = if is_coff {
                coff_function_bytes(object, &symbol).unwrap_or(0)
            } else if symbol.kind() == SymbolKind::Text && !symbol.is_undefined() {
                symbol.size()
            } else {
                0
            };
            if let (Ok(bytes @ 1..), Ok(index)) = (u32::try_from(bytes), u32::try_from(symbol.index().0)) {
                functions.push(Function { start: symbol.address(), bytes, index });
            }
        }
        functions.sort_unstable_by_key(|function| (function.start, function.index));
        functions.shrink_to_fit();
        Self { kind, functions }
    }

    /// Only an address inside a function is named, since a stripped file lacks most functions. Of several
    /// names the shortest is usually the public one: `read`, not `__libc_read`.
    pub fn name_at<'data>(&self, object: &object::File<'data>, address: u64) -> Option<&'data str> {
        let table = table(object, self.kind)?;
        let before = &self.functions[..self.functions.partition_point(|function| function.start <= address)];
        let start = before.last()?.start;
        let aliases = before.iter().rev().take_while(|function| function.start == start);
        aliases
            .filter(|function| address - start < function.bytes.into())
            .filter_map(|function| table.symbol_by_index(SymbolIndex(function.index as usize)).ok())
            .filter_map(|symbol| symbol.name().ok())
            .filter(|name| !name.is_empty())
            .min_by_key(|name| name.len())
    }
}

/// The name under which a PE file exports the function that starts at this address. An export has no size.
pub fn export_at<'data>(object: &object::File<'data>, start: u64) -> Option<&'data str> {
    let exports = object.exports().ok()?;
    let export = exports.iter().find(|export| export.address() == start)?;
    std::str::from_utf8(export.name()).ok()
}
