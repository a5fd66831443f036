//! Turns a log into a capture: each event is a call that takes no time, and each pair is a range.

use super::{Dialect, Event, Frame};
use framelight_capture::{
    ApiName, EventKind, Fact, Form, GpuTime, Param, Range, RangeKind, Row, Scalar, Signature, ThreadId,
    ThreadWriter, Unavailable, Writer,
};
use framelight_wire::attachment::Attachment;
use std::collections::BTreeMap;
use std::io::{self, Read, Write};

/// Spans that are never ended may not pile up beyond this.
const MOST_OPEN: usize = 256;
const LONGEST_TEXT: usize = 1 << 16;
/// This stage has no end event: it lasts until the next one, or the end of its batch.
const TILE: &str = "tile";

/// Whether an event begins its stage, and the stage's name. A driver may put its own name first.
fn stage(event: &str) -> Option<(bool, &str)> {
    let after = |word: &str| event.strip_prefix(word).or_else(|| event.split_once('_')?.1.strip_prefix(word));
    let direct = [("start_", true), ("begin_", true), ("end_", false)]
        .into_iter()
        .find_map(|(word, begins)| Some((begins, event.strip_prefix(word)?)));
    direct.or_else(|| Some((true, after("begin_")?))).or_else(|| Some((false, after("end_")?)))
}

struct Context {
    thread: ThreadWriter,
    open: Vec<Range>,
}

impl Context {
    fn begin(&self, kind: RangeKind, path: &str, time_ns: u64, writer: &mut Writer<impl Write>) -> Range {
        // Stages need not nest, so the depth is only a row that is free.
        let depth = (0..).find(|&depth| self.open.iter().all(|open| open.depth != depth)).unwrap_or(0);
        Range {
            depth: if kind == RangeKind::Label { depth } else { 0 },
            gpu: Err(Unavailable::Unfinished),
            ..Range::beginning(kind, path.into(), self.thread.id(), time_ns, writer)
        }
    }

    /// `busy_ns` is for a frame.
    fn end(&mut self, mut range: Range, time_ns: u64, busy_ns: Option<u64>, writer: &mut Writer<impl Write>) {
        range.duration_ns = time_ns.checked_sub(range.start_ns);
        range.gpu = range.duration_ns.ok_or(Unavailable::Impossible).map(|duration_ns| GpuTime {
            start_ns: range.start_ns,
            duration_ns,
            busy_ns: busy_ns.unwrap_or(duration_ns).min(duration_ns),
        });
        writer.event(&mut self.thread, EventKind::Range(range.into()));
    }

    fn end_stage(&mut self, name: &str, time_ns: u64, writer: &mut Writer<impl Write>) {
        if let Some(place) = self.open.iter().rposition(|open| open.path == name) {
            let range = self.open.remove(place);
            self.end(range, time_ns, None, writer);
        }
    }

    fn add_event(&mut self, event: &Event, batch: usize, ends_frame: bool, writer: &mut Writer<impl Write>) {
        match stage(&event.name) {
            Some((true, name)) if self.open.len() < MOST_OPEN => {
                if name == TILE {
                    self.end_stage(TILE, event.time_ns, writer);
                }
                self.open.push(self.begin(RangeKind::Label, name, event.time_ns, writer));
            }
            Some((false, name)) => self.end_stage(name, event.time_ns, writer),
            _ => {}
        }
        // Calls are kept in order of time and events need not be, so the true time is an argument too.
        let number = |name| Param::plain(name, Scalar::U64, Form::Value);
        let params =
            vec![number("time_ns"), number("batch"), Param::plain("arguments", Scalar::U8, Form::Text)];
        let Some(function) = writer.declare(Signature {
            name: event.name.clone(),
            api: ApiName::UTrace,
            params,
            result: None,
        }) else {
            return writer.fact(Fact::Missing {
                message: "some events are missing: the log has too many kinds".into(),
            });
        };
        let text = event.arguments.as_bytes();
        let kept = &text[..text.len().min(LONGEST_TEXT)];
        let scalars = [event.time_ns, batch as u64, 1].map(u64::to_le_bytes);
        let inputs =
            [scalars.as_flattened(), &Attachment::header(text.len() as u64, kept.len() as u32), kept]
                .concat();
        if ends_frame {
            let call = writer.open(
                &mut self.thread,
                function,
                event.time_ns,
                &inputs,
                Some(EventKind::Present { surface: 0 }),
            );
            writer.close(&mut self.thread, call, Some((event.time_ns, &[])));
        } else {
            writer.call(
                &mut self.thread,
                function,
                event.time_ns,
                event.time_ns,
                Row { inputs: &inputs, outputs: &[] },
            );
        }
    }

    fn add_frame(&mut self, frame: &Frame, writer: &mut Writer<impl Write>) {
        let span = |batch: &[Event]| (batch[0].time_ns, batch[batch.len() - 1].time_ns);
        let spans = || frame.batches.iter().map(|batch| span(batch));
        let pid = self.thread.id().pid;
        frame.number.into_iter().for_each(|number| writer.skip_to_frame(pid, number));
        let whole =
            self.begin(RangeKind::Frame, "frame", spans().map(|span| span.0).min().unwrap_or(0), writer);
        let busy_ns = spans()
            .fold(0u64, |sum, (first_ns, last_ns)| sum.saturating_add(last_ns.saturating_sub(first_ns)));
        for (number, batch) in frame.batches.iter().enumerate() {
            let (first_ns, last_ns) = span(batch);
            let submit = self.begin(RangeKind::Submit, "submit", first_ns, writer);
            for (place, event) in batch.iter().enumerate() {
                let is_last = (number + 1, place + 1) == (frame.batches.len(), batch.len());
                self.add_event(event, number, is_last && frame.number.is_some(), writer);
            }
            self.end_stage(TILE, last_ns, writer);
            self.end(submit, last_ns, None, writer);
        }
        if frame.number.is_some() {
            self.end(whole, spans().map(|span| span.1).max().unwrap_or(0), Some(busy_ns), writer);
        }
    }
}

/// Each of the log's contexts becomes a process with that number.
pub fn import(dialect: Dialect, input: impl Read, out: impl Write) -> io::Result<()> {
    let mut writer = Writer::new(out, Box::new(()))?;
    let mut contexts = BTreeMap::new();
    let warnings = dialect.parse(input, &mut |frame| {
        let pid = frame.context;
        writer.fact(Fact::Thread { pid, tid: pid, name: "u_trace".into() });
        let new = || Context { thread: ThreadWriter::new(ThreadId { pid, tid: pid }), open: Vec::new() };
        contexts.entry(pid).or_insert_with(new).add_frame(&frame, &mut writer);
        if frame.number.is_none() {
            writer.fact(Fact::Missing { message: "the log ends in the middle of a frame".into() });
        }
    })?;
    for message in warnings {
        writer.fact(Fact::Missing { message });
    }
    for Context { mut thread, open } in contexts.into_values() {
        open.into_iter().for_each(|range| writer.event(&mut thread, EventKind::Range(range.into())));
    }
    writer.finish().map(drop)
}
