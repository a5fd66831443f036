//! What runs beside a recording: the flight recorder, the overlay, the line in the terminal, buGLe's
//! chains, the sampling of GPU counters and the socket that `control` steers it by.
//!
//! All of it reads the capture's own bytes as they are written, with the same folds that read the file
//! afterwards, so a live figure cannot disagree with the report. Messages for the user go to the `log` crate.

mod capture_key;
pub mod chain;
pub mod control;
mod counters;
mod flight;
mod keys;
mod overlay;
mod pipelines;
mod recording;
mod screenshots;
mod watcher;

pub use capture_key::CaptureKey;
pub use counters::CounterSampling;
pub use flight::{FlightOptions, LostWindows};
pub use recording::{Extras, record_to_file};
pub use watcher::{WatchOptions, Watcher};
