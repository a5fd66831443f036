//! Runs a program under the probe and writes what it does to a capture.
//!
//! The recorder is one thread, apart from those for samples. Every few milliseconds it notes the time, then merges all that the
//! program's threads wrote before that time. It knows nothing of any graphics API.

mod decode;
mod procfs;
mod session;
mod sources;
mod span_map;
mod symbols;
mod timebase;
mod unwind;

pub use decode::{Picture, transcribe};
pub use session::{
    Companion, Notice, Outcome, Probe, ProbeError, Program, ProgramError, RecordError, record,
};
pub use sources::sampling::kernel_refusal;
pub use timebase::tick_source;
