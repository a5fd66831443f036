//! Turns a log into a capture. Each event is a call that takes no time, and each stage, batch and frame is a range.

use super::frames::{Event, Frame};
use super::parse::Dialect;
use framelight_capture::{
    ApiName, EventKind, Fact, Form, GpuTime, Param, Range, RangeKind, Row, Scalar, Signature, ThreadId,
    ThreadWriter, Unavailable, Writer,
};
use framelight_wire::attachment::Attachment;
use std::collections::BTreeMap;
use std::io::{self, Read, Write};

/// Stages that are never ended may not pile up beyond this.
const MAX_OPEN: usize = 256;
const LONGEST_TEXT: usize = 1 << 16;
/// This stage has no end event: it lasts until the next one, or the end of its batch.
const TILE: &str = "tile";

enum StageEdge<'a> {
    Begin(&'a str),
    End(&'a str),
}

/// Reads an event's name, such as `start_blit` or `intel_end_draw`. A driver may put its own name first.
fn stage_edge(event: &str) -> Option<StageEdge<'_>> {
    if let Some(stage) = event.strip_prefix("start_") {
        return Some(StageEdge::Begin(stage));
    }
    let begin_or_end = |name| match str::split_once(name, '_')? {
        ("begin", stage) => Some(StageEdge::Begin(stage)),
        ("end", stage) => Some(StageEdge::End(stage)),
        _ => None,
    };
    begin_or_end(event).or_else(|| begin_or_end(event.split_once('_')?.1))
}

/// The times of the first and the last event of a batch, which is never empty.
fn span_of(batch: &[Event]) -> (u64, u64) {
    (batch[0].time_ns, batch[batch.len() - 1].time_ns)
}

struct Context {
    thread: ThreadWriter,
    /// The stages that have begun and not ended.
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

    /// Only a frame has a `busy_ns`, since only a frame has gaps between its batches.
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
        if let Some(index) = self.open.iter().rposition(|open| open.path == name) {
            let range = self.open.remove(index);
            self.end(range, time_ns, None, writer);
        }
    }

    fn follow_stages(&mut self, event: &Event, writer: &mut Writer<impl Write>) {
        match stage_edge(&event.name) {
            Some(StageEdge::Begin(name)) if self.open.len() < MAX_OPEN => {
                if name == TILE {
                    self.end_stage(TILE, event.time_ns, writer);
                }
                self.open.push(self.begin(RangeKind::Label, name, event.time_ns, writer));
            }
            Some(StageEdge::End(name)) => self.end_stage(name, event.time_ns, writer),
            _ => {}
        }
    }

    fn write_call(&mut self, event: &Event, batch: usize, ends_frame: bool, writer: &mut Writer<impl Write>) {
        // Calls are kept in order of time and events need not be, so the true time is an argument too.
        let number = |name| Param::plain(name, Scalar::U64, Form::Value);
        let params =
            vec![number("time_ns"), number("batch"), Param::plain("arguments", Scalar::U8, Form::Text)];
        let signature = Signature { name: event.name.clone(), api: ApiName::UTrace, params, result: None };
        let Some(function) = writer.declare(signature) else {
            let message = "some events are missing: the log has too many kinds".into();
            writer.fact(Fact::Missing { message });
            return;
        };
        let text = event.arguments.as_bytes();
        let kept = &text[..text.len().min(LONGEST_TEXT)];
        // The text has no address, and 1 keeps its pointer from being null.
        let scalars = [event.time_ns, batch as u64, 1].map(u64::to_le_bytes);
        let inputs =
            [scalars.as_flattened(), &Attachment::header(text.len() as u64, kept.len() as u32), kept]
                .concat();
        let time_ns = event.time_ns;
        if ends_frame {
            let present = EventKind::Present { surface: 0 };
            let call = writer.open(&mut self.thread, function, time_ns, &inputs, Some(present));
            writer.close(&mut self.thread, call, Some((time_ns, &[])));
        } else {
            writer.call(&mut self.thread, function, time_ns, time_ns, Row { inputs: &inputs, outputs: &[] });
        }
    }

    fn add_frame(&mut self, frame: &Frame, writer: &mut Writer<impl Write>) {
        if let Some(number) = frame.number {
            writer.skip_to_frame(self.thread.id().pid, number);
        }
        let spans = || frame.batches.iter().map(|batch| span_of(batch));
        let start_ns = spans().map(|(first_ns, _)| first_ns).min().unwrap_or(0);
        let end_ns = spans().map(|(_, last_ns)| last_ns).max().unwrap_or(0);
        let whole = self.begin(RangeKind::Frame, "frame", start_ns, writer);
        let mut busy_ns = 0u64;
        for (batch_number, batch) in frame.batches.iter().enumerate() {
            let (first_ns, last_ns) = span_of(batch);
            busy_ns = busy_ns.saturating_add(last_ns.saturating_sub(first_ns));
            let is_last_batch = batch_number + 1 == frame.batches.len();
            let submit = self.begin(RangeKind::Submit, "submit", first_ns, writer);
            for (index, event) in batch.iter().enumerate() {
                let ends_frame = is_last_batch && index + 1 == batch.len() && frame.number.is_some();
                self.follow_stages(event, writer);
                self.write_call(event, batch_number, ends_frame, writer);
            }
            self.end_stage(TILE, last_ns, writer);
            self.end(submit, last_ns, None, writer);
        }
        if frame.number.is_some() {
            self.end(whole, end_ns, Some(busy_ns), writer);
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
        for range in open {
            writer.event(&mut thread, EventKind::Range(range.into()));
        }
    }
    writer.finish().map(drop)
}
