//! Describes every command of OpenGL, OpenGL ES, EGL, GLX, Vulkan and cairo.
//!
//! `generated/` comes from the Khronos registries by `cargo xtask generate`. The other modules
//! hold what the registries do not say: sizes, and what a function is for.

#![cfg_attr(not(test), no_std)]

#[rustfmt::skip]
mod generated {
    pub mod constants;
    pub mod enums;
    pub mod functions;
}
pub mod added;
pub mod cairo;
mod function;
mod names;
mod providers;
mod role;
pub mod sizes;

pub use function::*;
pub use generated::constants as gl;
pub use generated::enums::Group;
pub use generated::functions::{FUNCTION_COUNT, FUNCTIONS};
pub use names::setting_name;
pub use providers::Provider;
pub use role::{Role, Work};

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

/// False for a function that does something which replay cannot do again.
pub fn can_replay(name: &str) -> bool {
    number_of(name).and_then(function).is_none_or(|function| function.replay != Replay::Unsupported)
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
}
