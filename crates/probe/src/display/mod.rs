//! Follows the window system: the user's input, what became of each present, and the frames of programs
//! that draw with neither a graphics API nor cairo.
//!
//! On X11 the probe only watches what passes through libxcb and Xlib, and sends no request. On Wayland it
//! also asks for presentation feedback, on an event queue of its own. On neither does it read from the
//! socket, flush it or wait for the server.
//!
//! A process that has recorded nothing is not connected to the recorder for the sake of its input.

mod frames;
mod hooks;
mod input;
mod linking;
mod wayland;
mod x11;

pub use linking::look_up_for_program;

use crate::core::module::Module;
use crate::core::presents;

pub const MODULE: Module =
    Module { in_forked_child, after_unload: linking::forget_unloaded, ..Module::DEFAULT };

unsafe fn in_forked_child() {
    // SAFETY: this is the child of a fork.
    unsafe {
        presents::forget_parent();
        linking::forget_parent();
        x11::forget_parent();
        wayland::forget_parent();
    }
}
