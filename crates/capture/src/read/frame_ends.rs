//! Frames that end at the calls of a function that the reader has chosen, in place of those in the file.

use crate::model::event::{Event, EventKind};
use crate::model::ids::{CallId, FrameNumber};
use crate::model::range::{Range, RangeKind};

/// One process's calls of that function, in order: the id and the start of each.
#[derive(Clone, Default)]
pub struct FrameEnds(Vec<(CallId, u64)>);

impl FrameEnds {
    pub fn push(&mut self, call: CallId, start_ns: u64) {
        self.0.push((call, start_ns));
    }

    fn count_before(&self, call: CallId) -> usize {
        self.0.partition_point(|&(end, _)| end < call)
    }

    pub fn frame_of_call(&self, call: CallId) -> FrameNumber {
        FrameNumber(self.count_before(call) as u64)
    }

    /// As when it is recorded, a frame's range belongs to the frame in which it ends, and any other to the
    /// frame in which it begins.
    pub fn frame_of_range(&self, range: &Range) -> FrameNumber {
        let first = self.frame_of_call(range.first_call);
        if range.kind != RangeKind::Frame {
            return first;
        }
        let end_ns = range.start_ns + range.duration_ns.unwrap_or(0);
        first.max(FrameNumber(self.0.partition_point(|&(_, start_ns)| start_ns < end_ns) as u64))
    }

    /// The presents of a block that begins with `first_call`, and whose calls have these callers.
    pub fn presents(&self, first_call: CallId, callers: &[u16]) -> impl Iterator<Item = Event> {
        self.0[self.count_before(first_call)..].iter().map_while(move |&(call, _)| {
            let position = (call - first_call) as usize;
            Some(Event { position, thread: *callers.get(position)?, kind: EventKind::Present { surface: 0 } })
        })
    }
}
