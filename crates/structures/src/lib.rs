//! Copies Vulkan's structures out of a program's memory, in the form of [`framelight_wire::structure`].
//!
//! The table in `framelight_api` says where each member lies, and where its pointers lead. The hard part is
//! the pointers that the specification calls ignored: programs leave rubbish in them. The table gives each of
//! those a condition, and the encoder follows it only while that holds. Most conditions look at another
//! member. Those of a graphics pipeline depend on the whole of it, and are in `pipeline`.
//!
//! The encoder does not allocate, and reads memory only through a [`Program`], so that tests can watch every read.
//! The `decoder` goes the other way, for a replay.

#![cfg_attr(not(test), no_std)]

#[cfg(feature = "decoder")]
extern crate alloc;

mod chain;
#[cfg(feature = "decoder")]
pub mod decoder;
mod encoder;
pub mod native;
mod pipeline;

pub use encoder::{Encoder, Limits, Moment};

/// What the encoder needs of the program that is making a call.
pub trait Program {
    /// The `len` bytes at `address`, or `None` if they cannot all be read.
    fn bytes(&self, address: u64, len: usize) -> Option<&[u8]>;

    /// The string at `address` without its NUL, or its first `limit` bytes.
    fn text(&self, address: u64, limit: usize) -> Option<&[u8]>;

    /// Whether the call's command buffer is a secondary one.
    fn is_secondary(&self) -> bool;

    /// What a subpass of a render pass of the call's device draws to.
    fn subpass(&self, render_pass: u64, index: u32) -> Subpass;
}

/// The kinds of attachment that a subpass uses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Subpass {
    pub has_color: bool,
    pub has_depth_stencil: bool,
}

/// Where the encoding goes.
pub trait Sink {
    fn put(&mut self, bytes: &[u8]);

    /// How many bytes have been put.
    fn written(&self) -> usize;

    /// Stores data apart, and puts the hashes of its pieces. It is called only if [`Limits::stores_data`].
    fn put_stored(&mut self, _data: &[u8]) {}
}
