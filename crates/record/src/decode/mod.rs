//! Decodes the records that probes write to their pools, and writes them to the capture.
//!
//! A [`process`] has one pool, and a [`stream`] of records for each of its threads. Most records are
//! calls, which are copied as they are. The others go to the module that keeps their state:
//! `tracepoints` for GPU ranges, `compute` for CUDA and OpenCL, `pipeline` for GStreamer, `display` for
//! the window system, and `declared` for the functions that a process describes as it runs. If only some frames
//! are captured, calls pass through `mid_run`.

mod compute;
mod declared;
mod display;
mod layers;
pub mod merge;
pub mod mid_run;
mod picture;
mod pipeline;
pub mod process;
mod scheduling;
pub mod stream;
mod tracepoints;
mod transcribe;

pub use picture::Picture;
pub use transcribe::transcribe;
