//! Sources of counters for ranges of GPU work. They run beside the driver, in the probe or in a replay,
//! so this needs only libc.
//!
//! Ranges nest, but GPU queries do not. So the work is cut at the edges of ranges into *segments*, each
//! segment is measured by its own query, and a [`Ledger`] adds the segments up:
//!
//! ```text
//! ranges     [ frame  [ shadows ]  [ sky ] ]
//! segments   |   0    |    1    |2 |  3  |4|      frame = 0 + 1 + 2 + 3 + 4
//! ```
//!
//! A counter that cannot be added, such as a percentage, is measured again for each level of nesting.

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
