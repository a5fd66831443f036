//! Writing a new file, or a part of another.

pub mod builder;
pub mod copier;
mod finished_copy;
mod index;
mod name_collector;
pub mod recent;
mod structure_collector;
pub mod writer;
