//! The lowest layer of the file: numbers, compressed streams, records and packs. It knows nothing of calls.

pub mod bytes;
pub mod columns;
pub mod container;
pub mod pack;
pub mod splitter;
