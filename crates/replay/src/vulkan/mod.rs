//! Replays Vulkan on whatever device is here, with or without a display.
//!
//! Most calls go to the driver as they were recorded, once `translation` has put this run's handles into them. What
//! differs most between devices is not repeated but stood in for:
//!
//! - `memory` makes its own allocations, and `relocation` rewrites device addresses.
//! - `schedule` runs every queue's work on one, and needs none of the program's fences and semaphores.
//! - A swapchain is a list of plain images, which `window` may show.
//!
//! `suitability` says what a device lacks. For `state`, `inspect`, `trim` and going back, `tracking` follows the objects.

mod device;
mod experiments;
mod gpu;
mod handles;
mod inspect;
mod memory;
pub mod pass_capture;
mod player;
pub mod profile;
mod relocation;
mod replacement;
mod samples;
mod schedule;
mod state;
mod suitability;
mod texels;
mod tracking;
mod translation;
pub mod trim;
mod window;

pub use player::{Player, Purpose};
pub use relocation::rewrites_addresses;
