//! Samples a whole GPU against time, on this machine or through `framelight serve` on another.
//!
//! There are three sources of counters, and each is a [`CounterSource`]:
//!
//! - [`oa`] reads Intel's Observation Architecture unit through i915 or xe.
//! - `nvidia` reads NVIDIA's counters by CUPTI's PM sampling.
//! - `sensors` reads what every driver offers: load, clocks, power and temperatures. It samples a
//!   [`Watcher`], which merges [`drm`]'s files with NVIDIA's management library.
//!
//! A [`Machine`] is the way in. It leaves the choice of source to `local`, or asks a server through `remote`.
//! The server's side is the [`hub`].
//!
//! Invariant: what could not be read is absent, never 0.

mod background;
pub mod drm;
mod error;
pub mod hub;
mod local;
mod machine;
mod nvidia;
mod nvml;
pub mod oa;
mod prometheus;
mod remote;
mod sensors;
mod snapshot;
mod source;
mod sysroot;
mod watcher;

pub use background::Background;
pub use error::{Error, RecordingFault};
pub use machine::Machine;
pub use remote::PORT;
pub use sensors::{rank_of, unit_of};
pub use snapshot::{Gpu, Process, Snapshot};
pub use source::{CounterRequest, CounterSource, Sets};
pub use sysroot::system_path;
pub use watcher::Watcher;
