//! Describes every command of OpenGL, OpenGL ES, EGL, GLX and Vulkan.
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
mod function;
mod names;
mod role;
pub mod sizes;

pub use function::*;
pub use generated::constants as gl;
pub use generated::enums::Group;
pub use generated::functions::{FUNCTION_COUNT, FUNCTIONS};
pub use names::setting_name;
pub use role::{Role, Work};

/// The place in [`FUNCTIONS`] of the function with this name.
pub fn find(name: &[u8]) -> Option<usize> {
    FUNCTIONS.binary_search_by(|function| function.name.as_bytes().cmp(name)).ok()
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
