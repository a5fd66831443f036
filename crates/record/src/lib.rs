//! Runs a program under the probe and writes what it does to a capture.
//!
//! The recorder is one thread, apart from those for samples. Every few milliseconds it notes the time, then merges all that the
//! program's threads wrote before that time. It knows nothing of any graphics API.

mod cache;
mod companion;
mod decode;
mod launch;
mod listener;
mod merge;
mod obstacles;
mod procfs;
mod sampling;
mod scheduling;
mod session;
mod signals;
mod span_map;
mod symbol_versions;
mod symbols;
mod timebase;
mod waits;

pub use cache::{Probe, ProbeError};
pub use companion::{Companion, Notice, Picture};
pub use decode::transcribe;
pub use launch::{Program, ProgramError};
pub use sampling::kernel_refusal;
pub use session::{Outcome, RecordError, record};
pub use timebase::tick_source;
