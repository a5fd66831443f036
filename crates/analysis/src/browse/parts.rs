//! Chooses the part of a growing capture that the viewer indexes.
//!
//! The indexes of a whole run would grow with it for ever. So the viewer has them only for a run of blocks that is
//! limited in time, in size and in frames. Such a part is named by its end: the number of the block after it.

use framelight_capture::Capture;
use std::ops::Range;

const LONGEST_NS: u64 = 20_000_000_000;
/// An ordinary program fills about this many in that time.
const MOST_BLOCKS: usize = 100;
const MOST_FRAMES: u64 = 20_000;
/// Of a part that is chosen for a moment, one in this many comes after the moment.
const SHARE_AFTER: u64 = 3;

/// Whether the blocks are within the limits, each divided by `divisor`.
fn fits(capture: &Capture, numbers: Range<usize>, divisor: u64) -> bool {
    let spans =
        numbers.clone().filter_map(|number| capture.summary(number)).flat_map(|summary| &summary.frames);
    let frames: u64 = spans.map(|span| span.after - span.before).sum();
    // The first block's own length does not count, since it may include hours in which nothing was written.
    let length_ns = capture.time_before(numbers.end).saturating_sub(capture.time_before(numbers.start + 1));
    numbers.len() <= MOST_BLOCKS / divisor as usize
        && frames <= MOST_FRAMES / divisor
        && length_ns <= LONGEST_NS / divisor
}

/// The end of the part that was recorded last.
pub fn latest(capture: &Capture) -> usize {
    let in_pause = capture.summaries().rev().take_while(|summary| summary.is_paused).count();
    capture.summaries().len() - in_pause
}

/// The end of a part that has this moment well inside it.
pub fn round(capture: &Capture, time_ns: u64) -> usize {
    let first = capture.seek(|summary| summary.written_ns.unwrap_or(summary.last_start_ns) < time_ns);
    let last_end = latest(capture);
    let mut end = (first + 1).min(last_end);
    while end < last_end && fits(capture, first..end + 1, SHARE_AFTER) {
        end += 1;
    }
    end
}

/// The blocks of the part with this end.
pub fn blocks(capture: &Capture, end: usize) -> Range<usize> {
    let end = end.min(capture.summaries().len());
    let mut start = end.saturating_sub(1);
    while start > 0 && fits(capture, start - 1..end, 1) {
        start -= 1;
    }
    start..end
}
