//! Describes every command of OpenGL, OpenGL ES, EGL, GLX, Vulkan and cairo.
//!
//! `generated/` comes from the Khronos registries by `cargo xtask generate`, which also works out what
//! the registries do not say. A [`Function`] has its parameters, what the probe and the replayer do about
//! it ([`Hook`], [`CallClass`], [`Replay`]), and what it does ([`Effects`]). Code that needs to know what
//! kind of call it has reads these columns, and does not look at the name. For a function that the table
//! lacks, [`Purpose::of`] falls back on the rules in [`by_name`].

#![cfg_attr(not(test), no_std)]

#[rustfmt::skip]
mod generated {
    pub mod constants;
    pub mod effects;
    pub mod enums;
    pub mod formats;
    pub mod functions;
    pub mod structures;
}
pub mod added;
pub mod by_name;
pub mod cairo;
mod effects;
pub mod formats;
mod function;
mod hook;
mod names;
mod pausing;
mod providers;
mod purpose;
pub mod sizes;
pub mod structures;
pub mod texels;

pub use effects::*;
pub use function::*;
pub use generated::constants as gl;
pub use generated::effects::State;
pub use generated::enums::Group;
pub use generated::functions::{FUNCTION_COUNT, FUNCTIONS};
pub use generated::structures::{STRUCTURES, StructureId, VulkanHandle};
pub use hook::*;
pub use names::setting_name;
pub use providers::Provider;
pub use purpose::*;

/// The place in [`FUNCTIONS`] of the function with this name.
pub fn find(name: &[u8]) -> Option<usize> {
    FUNCTIONS.binary_search_by(|function| function.name.as_bytes().cmp(name)).ok()
}

/// A function of [`FUNCTIONS`] or of [`added`], by its number.
#[inline]
pub fn function(number: usize) -> Option<&'static Function> {
    FUNCTIONS.get(number).or_else(|| added::ADDED.get(number - FUNCTION_COUNT))
}

/// The number of the function with this name, among both.
pub fn number_of(name: &str) -> Option<usize> {
    find(name.as_bytes())
        .or_else(|| Some(FUNCTION_COUNT + added::ADDED.iter().position(|added| added.name == name)?))
}

/// A function of [`FUNCTIONS`] or of [`added`], by its name.
pub fn named(name: &str) -> Option<&'static Function> {
    function(number_of(name)?)
}

/// False for a function that does something which replay cannot do again.
pub fn can_replay(name: &str) -> bool {
    named(name).is_none_or(|function| function.replay != Replay::Unsupported)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_function_is_found_by_its_name() {
        for (index, function) in FUNCTIONS.iter().enumerate() {
            assert_eq!(find(function.name.as_bytes()), Some(index));
        }
        assert_eq!(find(b"glob"), None);
    }

    /// The probe relocates the whole table as it loads, so a wider row slows the start of every program.
    #[test]
    fn a_row_of_the_table_stays_narrow() {
        assert!(size_of::<Function>() <= 80);
    }
}
