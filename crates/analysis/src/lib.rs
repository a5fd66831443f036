//! Works out what a capture means: frames and their causes, findings, the report and SQL.
//!
//! Invariant: memory does not grow with the number of calls or frames. All of it is a fold over
//! blocks or a seek by the index. Only `browse` keeps more: an index of its own, for the viewer.

mod batching;
pub mod browse;
pub mod cairo;
pub mod calls;
pub mod cause;
pub mod diff;
pub mod explain;
pub mod findings;
pub mod frames;
pub mod gl;
pub mod gpu;
pub mod gstreamer;
pub mod handles;
pub mod objects;
mod read_ahead;
pub mod report;
pub mod scope;
pub mod sql;
pub mod statistics;
pub mod survey;
pub mod threads;
pub mod tracks;
pub mod units;
mod video;
mod vulkan;
