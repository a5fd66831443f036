//! Reading a finished file, or one that is still being written.

pub mod block;
pub mod call;
mod frame_ends;
mod index;
pub mod payloads;
pub mod reader;
pub mod tail;
mod whole_file;
