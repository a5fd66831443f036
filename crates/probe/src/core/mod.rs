//! What the hooks of every API are built on.

pub mod attachments;
pub mod caller;
pub mod connection;
pub mod contents;
pub mod declared;
pub mod loader;
pub mod marks;
pub mod memory;
pub mod process;
pub mod routes;
pub mod stream;
pub mod sys;
pub mod thread;
pub mod usage;
