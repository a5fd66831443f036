//! The sources of events other than the probes' pools: waits and stack samples.

pub mod sampling;
pub mod waits;
