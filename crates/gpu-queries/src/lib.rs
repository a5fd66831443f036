//! Sources of counters for ranges of GPU work. They run beside the driver, in the probe or in a replay,
//! so this needs only libc.
//!
//! Queries do not nest. So work is cut into pieces at the edges of ranges, each piece is measured, and a
//! [`Ledger`] adds the pieces up. What may not be added is measured again for each level of nesting.

#![cfg_attr(not(test), no_std)]

extern crate alloc;

mod counter;
pub mod cupti;
pub mod gl;
mod ledger;
mod plan;
pub mod portable;
mod request;
pub mod vulkan;

pub use counter::{Category, Counter, Gap, RollUp, Tally, Value, from_bytes, to_bytes};
pub use ledger::{Ledger, Settled};
pub use plan::{Choice, Source, plan};
pub use request::{EVERYTHING, Grouping, Request};

/// The text before the first NUL.
fn text(bytes: &[u8]) -> alloc::string::String {
    alloc::string::String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into()
}
