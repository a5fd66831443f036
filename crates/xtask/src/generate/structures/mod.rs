//! Turns the structures of `vk.xml` into the table of `framelight_api::structures`.
//!
//! `types` reads the declarations and lays them out. `paths` decides where each member and each pointer
//! parameter leads, with the conditions in `ignored`. `emit` writes the table.

mod emit;
mod ignored;
mod paths;
mod types;

pub use emit::table;
pub use paths::parameter_kind;
pub use types::Types;
