//! Joins the capture's model to the API tables and the GPU's counters.
//!
//! `framelight_capture` knows no API, and the probe's crates know no capture. What needs both is here.

mod cairo;
mod counters;
mod drawing;
mod functions;
mod structures;

pub use cairo::cairo_targets;
pub use counters::{counts_of, metric_of};
pub use drawing::{draws_with_vulkan, unreplayable_functions};
pub use functions::{ApiVocabulary, is_kept_while_paused};
