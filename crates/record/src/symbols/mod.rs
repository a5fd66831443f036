//! Names for addresses in a program's code.
//!
//! Code in a file is named from that file and from the debug files that belong to it. Code that a runtime
//! generates is named from the map that the runtime writes.
//!
//! Every recording runs this, on files of hundreds of megabytes of which a few addresses matter. So files
//! are mapped rather than read, nothing is parsed before an address needs it, and an index holds positions
//! in a file rather than names.

mod binary;
mod callers;
mod debug_files;
pub mod debuginfod;
mod file_names;
pub mod jit;
mod mapped_file;
mod pdb;
mod readable;
mod symbol_table;

pub use binary::{Binary, Format};
pub use callers::Symbols;
pub use debug_files::DebugFolders;
pub use file_names::FileNames;
pub use mapped_file::{FileVersion, MappedFile, open_regular, without_panic};
pub use readable::{SourceFrame, library_name, readable_name};
