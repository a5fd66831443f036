//! Other tools' files.

pub mod perfetto;
