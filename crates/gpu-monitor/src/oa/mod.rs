//! Intel's Observation Architecture (OA): the unit in each of its GPUs that reports performance counters.
//!
//! The unit has some dozens of raw counters that run freely and wrap. What each one counts is programmed by
//! writing registers, and one such programming is a *set* of metrics. At a fixed period, and at events such
//! as a context switch, the unit writes all its counters to a ring as one *report*.
//!
//! A raw counter means nothing by itself. Intel publishes an XML file for each chip, which gives each set's
//! registers and an equation for each metric. So the way from a report to a metric is this:
//!
//! ```text
//! stream (i915, xe) ─┐               sums of the differences
//!                    ├─▶ decoder ─▶  between reports (layout)  ─▶ set's equations ─▶ samples and totals
//! recording (a file) ┘                                               ▲
//!                                          definitions, device, chips
//! ```
//!
//! Most metrics are ratios, so a total is the equation over the whole run's sums, and not a mean of samples.

mod bytes;
mod chips;
mod decoder;
mod definitions;
mod device;
mod i915;
mod kernel;
mod layout;
pub mod recording;
mod records;
mod set;
pub(crate) mod stream;
mod xe;

pub use definitions::{Definitions, installed_folder, is_definition};
pub use device::{Device, EngineCounts, Topology};
pub use layout::Layout;
pub use set::Set;
