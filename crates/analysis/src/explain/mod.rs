//! Says why one frame took as long as it did.
//!
//! The frame fold has already split the frame's time by cause and found its critical path. Here the
//! blocks round the frame are read again for *clues*: stacks, samples and open ranges. From those
//! `blame` picks the thread and the place in its code, `guilty_calls` the calls that took the time, and
//! `sentence` puts it in words. Only frames that are shown are explained, since this costs a block each.
//!
//! `stalls` does the same for an element that held a pipeline up.

mod blame;
mod clues;
mod compiled;
mod evidence;
mod guilty_calls;
mod place;
mod sentence;
mod stalls;

pub use clues::Clues;
pub use compiled::{CacheOutcome, Compiled, CompiledShader};
pub use evidence::{Evidence, ExplainedFrame, Explainer, Source, StackFrame, live_sentence};
pub use place::Place;
pub(crate) use sentence::quoted;
pub use stalls::{ThreadHistories, explain_burst, explain_bursts};
