//! Runs a program under the probe, and writes what it does to a capture.
//!
//! The recorder is one thread that works in rounds, a few milliseconds apart. Each round notes the time, and
//! then writes all that the program's threads recorded before that time. Only stacks have threads of their own.
//!
//! | Module | Its job |
//! |---|---|
//! | `session` | Starts the program, runs the rounds, and decides when the recording is over |
//! | `decode` | Merges the records in the probes' pools by time, and writes them as events |
//! | `sources` | Makes the events that do not come through a pool: waits, thread states and stack samples |
//! | `unwind` | Turns a copy of a stack into a list of functions |
//! | `symbols` | Names an address in a file or in generated code |
//!
//! Each module uses only those below it in the table, and the helpers `procfs`, `span_map` and `timebase`.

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
    Notice, Observer, Order, Outcome, Probe, ProbeError, Program, ProgramError, RecordError, Standing, record,
};
pub use sources::sampling::kernel_refusal;
pub use timebase::tick_source;
