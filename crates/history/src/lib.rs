//! Keeps the calls that a program's living objects depend on, and forgets all others.
//!
//! Run again, in order, those calls make the same objects. With a snapshot of their contents, a replay can then
//! begin in the middle of a run. The recorder keeps a history while it waits to capture a frame. A replay keeps one
//! to trim a capture, to step back, and to know what a Vulkan command has bound.
//!
//! Invariants: memory follows the living objects, and not the length of the run. The calls are not trusted.

mod calls;
mod gl;
mod store;
pub mod vulkan;

pub use calls::{Call, Calls, Piece, ThreadCalls};

use framelight_api::Api;

/// The history of one process.
#[derive(Default)]
pub struct History {
    gl: gl::History,
    pub vulkan: vulkan::History,
}

impl History {
    /// Takes each call once it has returned. If it is kept, so are the `pieces`, which are taken out.
    #[inline]
    pub fn add(&mut self, call: Call, pieces: &mut Vec<Piece>) {
        let Some(function) = framelight_api::function(call.function.into()) else { return };
        match function.api {
            Api::Vulkan => self.vulkan.add(function, call, pieces),
            Api::Gl | Api::Egl | Api::Glx => self.gl.add(function, call, pieces),
            Api::Cairo => {}
        }
    }

    /// The calls that make the living objects again: Vulkan's, or else those of OpenGL and its window systems.
    pub fn calls(&mut self, api: Api) -> Calls {
        let mut calls = Calls::default();
        if api == Api::Vulkan {
            self.vulkan.write(&mut calls);
        } else {
            self.gl.write(&mut calls);
        }
        calls
    }
}
