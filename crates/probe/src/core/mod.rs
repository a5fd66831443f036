//! What the hooks of every API are built on. Nothing here knows any one API.

pub mod attachments;
pub mod call;
pub mod caller;
pub mod connection;
pub mod contents;
pub mod declared;
pub mod display_sockets;
pub mod guard;
pub mod loader;
pub mod marks;
pub mod memory;
pub mod mid_run;
pub mod module;
pub mod once_box;
pub mod pacing;
pub mod pages;
pub mod pausing;
pub mod per_thread;
pub mod picture;
pub mod presents;
pub mod process;
pub mod routes;
pub mod scalars;
pub mod stream;
pub mod sys;
#[cfg(test)]
pub mod testing;
pub mod thread;
pub mod usage;
