//! What every crate that touches a user's files shares: how text is decoded, and how a file is replaced.

mod output;
pub mod text;

pub use output::{Output, create_locked, write};
