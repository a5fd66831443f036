//! Replays OpenGL and OpenGL ES, on EGL, whichever window system the program used.
//!
//! The `player` runs one command at a time, by the `plan` that it has made for the command's function. The
//! program's contexts and surfaces are stood in for by `window_system`, its object names by `names`, and
//! its mappings by `memory`. The jobs are built on the player: `backend` takes pictures and checkpoints,
//! `state` reads all the state after a call, `inspect` answers a frame debugger, and `profile` times each draw.
//! `prune` needs no driver, and
//! chooses the calls that a trimmed capture keeps.
//!
//! Recorded calls go to the driver through `callers`. The replayer's own go through `functions`.

mod backend;
mod display;
mod functions;
mod image;
mod inspect;
mod memory;
mod names;
mod plan;
pub mod player;
pub mod profile;
pub mod prune;
mod shaders;
pub mod state;
mod window_system;
