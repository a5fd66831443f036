//! The sources of events that do not come through a probe's pool.
//!
//! [`waits`] tells when each thread waited, and who woke it. [`sampling`] tells where threads were, and also
//! takes the stacks that `waits` finds. A session calls each once in a round, and each writes to the capture.

pub mod sampling;
pub mod waits;
