//! Samples of a whole GPU against time: Intel's OA unit, NVIDIA's PM sampling, and what any kernel driver tells.
//!
//! Invariant: what could not be read is absent, never 0.

mod background;
pub mod drm;
mod feed;
pub mod hub;
mod machine;
mod nvidia;
mod nvml;
pub mod oa;
mod remote;
mod sensors;
mod watcher;

pub use background::Background;
pub use feed::{Feed, Sets, Wish};
pub use machine::Machine;
pub use remote::PORT;
pub use sensors::{rank_of, unit_of};
pub use watcher::{Gpu, Process, Snapshot, Watcher};

use std::path::PathBuf;

/// It names the cause and the remedy.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

pub const NO_GPU: &str = "no GPU was found: there is none in /sys/class/drm, and NVIDIA's driver is not there; in a container, pass /dev/dri in";

/// A path under `/proc`, `/sys` or `/dev`, given without its first slash.
pub fn system_path(path: &str) -> PathBuf {
    PathBuf::from(
        std::env::var_os("FRAMELIGHT_SYSROOT").filter(|root| !root.is_empty()).unwrap_or_else(|| "/".into()),
    )
    .join(path)
}
