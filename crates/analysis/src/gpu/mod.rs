//! What was measured on the GPU: timed ranges, their counters, and samples of the whole device.

pub mod counters;
pub mod measured;
mod order;
pub mod passes;
pub mod profile;
pub mod programs;
pub mod ranges;
mod submitted;

pub use order::Column;
