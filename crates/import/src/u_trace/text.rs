//! The text dialect, which has a line for each event and further lines at the ends of batches and frames.

use super::frames::{Frames, event};
use super::lines::pattern;
use super::numbers::number;
use framelight_capture::FrameNumber;
use regex::Regex;
use std::io;
use std::sync::LazyLock;

/// Mesa pads the time to 16 digits, which tells it from a logger's timestamp.
static EVENT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:^([0-9]{1,20})|[^0-9]([0-9]{16,20}))\s+[+-][0-9]+:\s*([\w.-]+):?\s*(.*)"));
static FRAME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?:^(?i:END\s+OF\s+FRAME)|\bEND OF FRAME)\s+([0-9]+)(?:\s+\((?i:ctx)\s+([0-9]+)\))?")
});
static BATCH_EDGE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^\+---|\+----- NS|^(?i:ELAPSED:)|\bELAPSED: [0-9]+ ns"));

pub fn is_event(line: &str) -> bool {
    EVENT.is_match(line)
}

pub fn add_line(line: &str, line_number: u64, frames: &mut Frames) -> io::Result<()> {
    if let Some(found) = EVENT.captures(line) {
        let [time, name, arguments] = found.extract().1;
        match number(time) {
            Some(time_ns) => frames.add(event(time_ns, name, arguments))?,
            None => frames.skip(&format!("line {line_number}"), "its time is beyond any clock's"),
        }
    } else if let Some(found) = FRAME.captures(line) {
        frames.current.number = number(&found[1]).map(FrameNumber);
        frames.current.context = found.get(2).and_then(|context| context.as_str().parse().ok()).unwrap_or(0);
        frames.finish();
    } else if BATCH_EDGE.is_match(line) {
        frames.begin_batch();
    }
    Ok(())
}
