//! Puts nested slices back together from the pieces in which each was innermost.
//!
//! ```text
//! pieces   | a, depth 0 | b, depth 1 | a, depth 0 |
//! slices   | a                                    |
//!                       | b          |
//! ```
//!
//! A piece ends every open slice that is as deep or deeper, unless it is a piece of that very slice. Slices
//! are cut to the span that is exported, so one that is open before the span is begun only if it lasts into it.

use super::protocol::{Slice, Uuid, Writer, arguments};
use framelight_analysis::tracks::{self, Nesting, Track, Value};
use std::io::{self, Write};
use std::ops::Range;

struct OpenSlice {
    depth: u8,
    label: String,
    values: Vec<Value<'static>>,
    is_begun: bool,
}

/// The open slices of one owner's track.
pub struct Nest {
    uuid: Uuid,
    span_ns: Range<u64>,
    /// The outermost first.
    open: Vec<OpenSlice>,
}

impl Nest {
    pub fn new(uuid: Uuid, span_ns: Range<u64>) -> Self {
        Self { uuid, span_ns, open: Vec::new() }
    }

    pub fn write(
        &mut self,
        writer: &mut Writer<impl Write>,
        track: &Track,
        piece: &tracks::Slice,
        Nesting { depth, is_last }: Nesting,
    ) -> io::Result<()> {
        let time_ns = piece.start_ns;
        self.begin_earlier(writer, track, time_ns)?;
        if time_ns >= self.span_ns.end {
            return self.end_while(writer, time_ns, |_| true);
        }

        let goes_on = |open: &OpenSlice| open.depth == depth && open.values == piece.values;
        self.end_while(writer, time_ns, |open| open.depth >= depth && !goes_on(open))?;
        if !self.open.last().is_some_and(goes_on) {
            let values = piece.values.iter().map(Value::to_static).collect();
            let mut entered = OpenSlice { depth, label: piece.label.into(), values, is_begun: false };
            if time_ns >= self.span_ns.start {
                entered.begin(writer, self.uuid, track, time_ns)?;
            }
            self.open.push(entered);
        }

        if is_last && let Some(span) = piece.span() {
            self.begin_earlier(writer, track, span.end)?;
            self.end_while(writer, span.end, |_| true)?;
        }
        Ok(())
    }

    /// Once the time has reached the span, begins the slices that were open before it.
    fn begin_earlier(
        &mut self,
        writer: &mut Writer<impl Write>,
        track: &Track,
        time_ns: u64,
    ) -> io::Result<()> {
        if time_ns >= self.span_ns.start {
            for open in self.open.iter_mut().filter(|open| !open.is_begun) {
                open.begin(writer, self.uuid, track, self.span_ns.start)?;
            }
        }
        Ok(())
    }

    fn end_while(
        &mut self,
        writer: &mut Writer<impl Write>,
        time_ns: u64,
        has_ended: impl Fn(&OpenSlice) -> bool,
    ) -> io::Result<()> {
        while let Some(ended) = self.open.pop_if(|open| has_ended(open)) {
            if ended.is_begun {
                writer.end(self.uuid, time_ns.min(self.span_ns.end))?;
            }
        }
        Ok(())
    }
}

impl OpenSlice {
    fn begin(
        &mut self,
        writer: &mut Writer<impl Write>,
        uuid: Uuid,
        track: &Track,
        start_ns: u64,
    ) -> io::Result<()> {
        self.is_begun = true;
        let arguments = &arguments(track, &self.values);
        writer.begin(
            uuid,
            &Slice { name: &self.label, category: &track.category, start_ns, arguments, ..Slice::default() },
        )
    }
}
