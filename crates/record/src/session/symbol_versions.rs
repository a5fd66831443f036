//! Gives the probe's hooks of condition variables a symbol version.
//!
//! glibc has two versions of `pthread_cond_wait` and its relatives, whose conditions have different
//! layouts. A hook with no version would take the calls of both, and pass an old program's condition to the
//! new function. With the new version, and hidden from references that name none, it leaves old programs to
//! glibc. rustc gives the linker a version script of its own that rules this out, so the four entries of
//! the library's table of versions are set here.

use framelight_wire::waits::CONDITION_FUNCTIONS;
use object::elf::{SHT_GNU_VERSYM, VERSYM_HIDDEN};
use object::read::elf::{ElfFile64, SectionHeader};
use object::{LittleEndian, Object, ObjectSymbol};

/// The probe calls this one, so the linker has given it the version that the hooks need.
const MODEL: &[u8] = b"pthread_cond_init";

/// Returns a copy of the library with the versions set, or `None` if the library is not the probe.
pub fn with_versions(library: &[u8]) -> Option<Vec<u8>> {
    // The parser needs aligned bytes, which a fresh allocation has.
    let mut library = library.to_vec();
    let file = ElfFile64::<LittleEndian>::parse(&*library).ok()?;
    let table =
        file.elf_section_table().iter().find(|section| section.sh_type(LittleEndian) == SHT_GNU_VERSYM)?;
    let entry_of = |name: &[u8]| {
        let symbol = file.dynamic_symbols().find(|symbol| symbol.name_bytes() == Ok(name))?;
        Some(table.sh_offset(LittleEndian) as usize + symbol.index().0 * size_of::<u16>())
    };
    let version = u16::from_le_bytes(*library.get(entry_of(MODEL)?..)?.first_chunk()?) | VERSYM_HIDDEN;
    let hooks: Vec<_> =
        CONDITION_FUNCTIONS.iter().map(|name| entry_of(name.to_bytes())).collect::<Option<_>>()?;
    for entry in hooks {
        *library.get_mut(entry..)?.first_chunk_mut()? = version.to_le_bytes();
    }
    Some(library)
}
