//! Runs the OpenGL of a capture again: for its pixels, for its state at a call, or to time its draws.
//! It also runs a capture's cairo on any back end.
//!
//! Invariant: a capture's calls only ever run in a child process. A capture can make the driver do anything
//! that the program could, so a crash there is an answer, which names the call.
//!
//! `session` has the [`Replayer`], which starts a child for each job. The child does the job with `gl` or
//! with `cairo`, neither of which knows of the other.

mod cairo;
mod callers;
pub mod egl;
mod error;
mod fidelity;
mod frames;
mod gl;
mod session;

pub use cairo::{Backend, CairoOptions, CairoResult};
pub use error::Error;
pub use fidelity::Fidelity;
pub use frames::Frames;
pub use gl::play::{PlayOptions, PlayResult};
pub use gl::state::{Change, changes};
pub use session::{Replayer, Trimmed, serve};
