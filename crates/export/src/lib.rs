//! Writes a capture in other tools' formats.
//!
//! Where a format can also be read, its constants are in `framelight_import`, so both directions share them.

pub mod apitrace;
pub mod cairo_script;
pub mod csv;
pub mod graph;
pub mod output;
pub mod parquet;
pub mod perfetto;
pub mod u_trace;
