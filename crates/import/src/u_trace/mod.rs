//! The logs of Mesa's u_trace.

mod csv;
mod import;
mod json;
mod lines;
mod numbers;
mod parse;

pub use import::import;
pub use parse::Dialect;

/// Far above any GPU's clock or frame count.
const MAX_NUMBER: u64 = 1 << 59;

fn pattern(text: &str) -> regex::Regex {
    regex::Regex::new(text).expect("the pattern is valid")
}

fn number(digits: &str) -> Option<u64> {
    digits.parse().ok().filter(|&number| number < MAX_NUMBER)
}

fn refusal(reason: String) -> std::io::Error {
    std::io::Error::new(std::io::ErrorKind::InvalidData, reason)
}

/// One line of a log.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub time_ns: u64,
    pub name: String,
    pub arguments: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Frame {
    context: u32,
    /// Absent if the log ends before the frame does.
    number: Option<u64>,
    batches: Vec<Vec<Event>>,
}
