//! Runs the OpenGL or the Vulkan of a capture again: for its pixels, for its state at a call, or to time its draws.
//! It also runs a capture's cairo on any back end.
//!
//! Invariant: a capture's calls only ever run in a child process. A capture can make the driver do anything
//! that the program could, so a crash there is an answer, which names the call.
//!
//! `session` keeps that child, and the [`Replayer`] gives it jobs. In the child, a `tape` gives the commands to a
//! `backend`, which is `gl`, `vulkan` or `cairo`. None of those knows of another.

mod backend;
mod cairo;
mod callers;
mod edits;
pub mod egl;
mod error;
mod fidelity;
mod frames;
mod gl;
mod image;
mod inspection;
mod outline;
mod overlay;
mod play;
mod readings;
mod session;
mod set_up;
mod state;
mod tape;
mod texels;
mod vulkan;
mod x11;

pub use cairo::{Backend, CairoOptions, CairoResult};
pub use edits::{Edits, Mistake, Overlay};
pub use error::Error;
pub use fidelity::Fidelity;
pub use frames::Frames;
pub use inspection::{MOST_VERTICES, Mesh, MeshStage, Moment, Outcome, PixelEvent};
pub use outline::{Step, StepKind};
pub use play::{PlayOptions, PlayResult};
pub use session::{Replayer, Session, Trimmed, serve};
pub use state::{Change, State};
pub use vulkan::rewrites_addresses;
