//! The logs of Mesa's u_trace.

mod export;
mod import;
mod parse;

pub use export::export;
pub use import::import;
pub use parse::Dialect;

/// The `api` of the calls that a log's events become.
const API: &str = "u-trace";

/// One line of a log.
#[derive(Clone, Debug, PartialEq)]
struct Event {
    time_ns: u64,
    name: String,
    arguments: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Frame {
    context: u32,
    /// Absent if the log ends before the frame does.
    number: Option<u64>,
    batches: Vec<Vec<Event>>,
}
