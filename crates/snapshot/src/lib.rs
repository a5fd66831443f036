//! Reads what a program's living objects hold, and gives it as added calls that restore it.
//!
//! A replay can begin in the middle of a run from two things. `framelight_history` has the calls that made the
//! objects, and this crate has their contents and the state of contexts. The probe takes a snapshot for a capture
//! in mid-run, and a replay takes one to trim a capture or to step back.
//!
//! Invariant: a snapshot leaves the driver as it found it.

#![cfg_attr(not(test), no_std)]

extern crate alloc;

pub mod gl;
pub mod vulkan;

/// Where a snapshot's calls go.
pub trait Sink {
    /// `function` is a number of `framelight_api`'s. `data` has what lies behind pointers, by their positions.
    fn add(&mut self, function: usize, words: &[u64], data: &[(usize, &[u8])]);
}

/// Stands for a pointer whose data comes with the call.
pub const SOME_ADDRESS: u64 = 1;
