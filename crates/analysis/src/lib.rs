//! Works out what a capture means: frames and their causes, findings, the report and SQL.
//!
//! Invariant: memory does not grow with the number of calls or frames. All of it is a fold over
//! blocks or a seek by the index. Only `browse` keeps more: an index of its own, for the viewer.

pub mod browse;
pub mod budget;
pub mod calls;
pub mod counters;
pub mod describe;
pub mod diff;
pub mod findings;
pub mod frames;
pub mod functions;
pub mod inspection;
pub mod measured;
pub mod number_set;
pub mod passes;
pub mod pipeline;
pub mod profile;
pub mod ranges;
mod read_ahead;
pub mod report;
pub mod requirements;
pub mod runtimes;
pub mod samples;
pub mod sql;
pub mod statistics;
pub mod surfaces;
pub mod survey;
pub mod threads;
pub mod tracks;
pub mod units;
