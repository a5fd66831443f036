//! Reads the logs of Mesa's u_trace, in which a driver notes the GPU's time at points in its command streams.
//!
//! Mesa writes a log as `text`, `csv` or `json`. `lines` gives the file as plain lines, `parse` finds out the
//! dialect and gathers the events into `frames`, and `import` writes each frame to the capture.

mod csv;
mod frames;
mod import;
mod json;
mod lines;
mod numbers;
mod parse;
mod text;

pub use frames::Event;
pub use import::import;
pub use parse::Dialect;
