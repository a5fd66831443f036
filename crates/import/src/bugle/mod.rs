//! buGLe's file of chains, each a list of filtersets with their options.

mod filtersets;
mod key;
mod syntax;

pub use filtersets::{Chain, Filterset, Setting, Value};
pub use key::Key;
