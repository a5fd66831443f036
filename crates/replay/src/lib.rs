//! Runs the OpenGL of a capture again: for its pixels, for its state at a call, or to time its draws.
//! It also runs a capture's `cairo` on any back end.
//!
//! Invariant: the driver is only ever loaded in a child process. A capture can make it do anything
//! that the program could, so a crash there is an answer, which names the call.
//!
//! A [`Replayer`] hands a `job` to the child. There a `player` takes each command by its `plan`, on
//! contexts and surfaces of the `stage`, with `names` and `memory` standing in for the program's.

mod cairo;
mod callers;
mod child;
mod egl;
mod frames;
mod gl;
mod image;
mod job;
mod memory;
mod names;
mod plan;
mod player;
mod profile;
mod stage;
mod state;
mod trim;
mod window;

pub use cairo::{Backend, Drawing, Drawn};
pub use child::{Replayer, serve};
pub use frames::{Played, Playing};
pub use job::{Error, Frames, Notes};
pub use state::{Change, changes};
pub use trim::Trimmed;
