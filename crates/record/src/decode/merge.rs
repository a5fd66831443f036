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

pub fn drain(streams: &mut [&mut Stream], timebase: &Timebase, writer: &mut Writer<impl Write>) {
    let watermark = timebase.watermark();
    let due = |stream: &mut Stream| stream.peek(timebase).filter(|&ticks| ticks <= watermark);
    let heads =
        streams.iter_mut().enumerate().filter_map(|(place, stream)| Some(Reverse((due(stream)?, place))));
    let mut waiting: BinaryHeap<_> = heads.collect();
    let mut current = waiting.pop();
    while let Some(Reverse((_, place))) = current {
        let stream = &mut *streams[place];
        let turn_ends = waiting.peek().map_or(watermark, |next| next.0.0);
        let head = loop {
            stream.step(timebase, writer);
            match due(stream) {
                Some(ticks) if ticks <= turn_ends => {}
                head => break head,
            }
        };
        current = match (head, waiting.peek_mut()) {
            (Some(ticks), Some(mut next)) => Some(std::mem::replace(&mut *next, Reverse((ticks, place)))),
            (_, next) => next.map(std::collections::binary_heap::PeekMut::pop),
        };
    }
}
