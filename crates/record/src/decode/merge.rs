//! Puts the records of all threads in order of time.
//!
//! A record that is not yet committed when a round begins belongs to a call that had not reached
//! the driver by then. So everything up to the round's start can be written, whatever any thread
//! is doing.

use crate::decode::stream::Stream;
use crate::timebase::Timebase;
use framelight_capture::Writer;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::Write;

/// Writes every record up to the watermark. A heap holds the time of each stream's next record. The earliest
/// stream leaves the heap, and keeps its turn until it passes the next, so a busy thread costs no heap operations.
pub fn drain(streams: &mut [&mut Stream], timebase: &Timebase, writer: &mut Writer<impl Write>) {
    let watermark = timebase.watermark();
    let next_due = |stream: &mut Stream| stream.peek(timebase).filter(|&ticks| ticks <= watermark);
    let mut waiting = BinaryHeap::with_capacity(streams.len());
    for (index, stream) in streams.iter_mut().enumerate() {
        if let Some(ticks) = next_due(stream) {
            waiting.push(Reverse((ticks, index)));
        }
    }
    let mut current = waiting.pop();
    while let Some(Reverse((_, index))) = current {
        let stream = &mut *streams[index];
        let turn_ends = waiting.peek().map_or(watermark, |&Reverse((ticks, _))| ticks);
        let after_turn = loop {
            stream.step(timebase, writer);
            match next_due(stream) {
                Some(ticks) if ticks <= turn_ends => {}
                later => break later,
            }
        };
        if let Some(ticks) = after_turn
            && let Some(mut earliest) = waiting.peek_mut()
        {
            // Swapping with the top of the heap is quicker than a push and a pop.
            current = Some(std::mem::replace(&mut *earliest, Reverse((ticks, index))));
            continue;
        }
        current = waiting.pop();
    }
}
