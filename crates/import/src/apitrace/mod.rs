//! Reads apitrace's files.
//!
//! `container` takes the compression off, and `parse` reads the stream inside as events. `import` pairs each
//! call's entry with its return and writes it, with a signature from `signatures` and bytes from `rows`.
//! `configs` works out the formats of windows, which replay needs and a trace does not state.

mod configs;
mod container;
mod format;
mod import;
mod parse;
mod rows;
mod signatures;

pub use container::SNAPPY;
pub use format::{VERSION, detail, event, tag};
pub use import::{import, is_trace};
