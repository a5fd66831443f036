//! Intel's Observation Architecture. The unit writes reports of counters that run freely. A `decoder` adds up
//! the differences between neighbours, and a `set` of equations turns those sums into metrics.

mod chips;
mod decoder;
mod definitions;
mod device;
mod i915;
mod ioctl;
mod layout;
pub mod live;
pub mod recording;
mod set;
mod xe;

pub use definitions::{Definitions, installed_folder, is_definition};
pub use device::{Device, Topology};
pub use layout::Layout;
pub use set::Set;
