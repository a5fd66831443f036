//! A block's events as bytes.
//!
//! Each is its code, its position relative to the event before it, its thread and a body of known length.
//! So a reader skips a kind of event that it does not know.

use super::counters::CounterSample;
use super::event::{AddedCall, CreationStack, Event, EventKind, Remark, Sample, Usage};
use super::measurement::{Counts, Measurement};
use super::pipeline::{Previous, Step};
use super::range::Range;
use super::summary::MAX_NUMBER;
use super::track::{Point, Slice, Stack};
use crate::encoding::bytes::{Input, put_varint, put_varints, unzigzag, zigzag};
use framelight_wire::remark::{Origin, Topic};

/// The numbers are part of the file format: never change or reuse one.
#[derive(Clone, Copy, strum::FromRepr)]
#[repr(u64)]
enum Code {
    Present = 1,
    Usage = 2,
    ThreadEnd = 3,
    NewImage = 4,
    Range = 5,
    Submit = 6,
    FrameMark = 7,
    Step = 8,
    Added = 9,
    Remark = 10,
    Repaint = 11,
    Sample = 12,
    Counts = 13,
    Measurement = 14,
    Counters = 15,
    Slice = 16,
    Point = 17,
    Stack = 18,
    CreationStack = 19,
}

impl Code {
    /// Such an event is about the call at its position, so there must be one.
    fn describes_a_call(self) -> bool {
        matches!(self, Self::Present | Self::Submit | Self::FrameMark | Self::Repaint)
    }
}

/// What the events of a block are stored as differences from.
#[derive(Default)]
struct Baselines {
    /// When the call before the event began.
    call_ns: u64,
    step: Previous,
    track_ns: u64,
}

impl Baselines {
    fn move_to(&mut self, position: usize, starts: &[u64]) {
        self.call_ns = starts.get(position.saturating_sub(1)).copied().unwrap_or(0);
    }
}

impl Usage {
    fn put(&self, out: &mut Vec<u8>, reference_ns: u64) {
        let time = zigzag(self.time_ns.wrapping_sub(reference_ns) as i64);
        let runnable = self.runnable_ns.map_or(0, |ns| ns + 1);
        put_varints(
            out,
            [time, self.cpu_ns, self.stalled_ns, self.sleeps, self.preemptions, runnable, self.probe_ns],
        );
    }

    fn take(input: &mut Input, reference_ns: u64) -> Option<Self> {
        let time_ns =
            reference_ns.checked_add_signed(unzigzag(input.varint()?)).filter(|&ns| ns < MAX_NUMBER)?;
        let mut number = || input.varint().filter(|&number| number < MAX_NUMBER);
        Some(Self {
            time_ns,
            cpu_ns: number()?,
            stalled_ns: number()?,
            sleeps: number()?,
            preemptions: number()?,
            runnable_ns: number()?.checked_sub(1),
            // Format 1 lacks it.
            probe_ns: number().unwrap_or(0),
        })
    }
}

impl Sample {
    fn put(&self, out: &mut Vec<u8>) {
        put_varints(out, [self.time_ns, self.weight_ns]);
        for &symbol in &self.stack {
            put_varint(out, symbol.into());
        }
    }

    fn take(input: &mut Input) -> Option<Self> {
        let time_ns = input.varint().filter(|&ns| ns < MAX_NUMBER)?;
        let weight_ns = input.varint::<u32>()?.into();
        Some(Self { time_ns, weight_ns, stack: std::iter::from_fn(|| input.varint()).collect() })
    }
}

fn put_body(body: &mut Vec<u8>, kind: &EventKind, baselines: &mut Baselines) {
    match kind {
        EventKind::FrameMark | EventKind::ThreadEnd | EventKind::NewImage => {}
        EventKind::Present { surface } | EventKind::Repaint { surface } => put_varint(body, *surface),
        EventKind::Submit { queue, draws } => put_varints(body, [*queue, *draws]),
        EventKind::Usage(usage) => usage.put(body, baselines.call_ns),
        EventKind::Range(range) => range.put(body, baselines.call_ns),
        EventKind::Step(step) => step.put(body, &mut baselines.step),
        EventKind::Added(added) => {
            put_varint(body, added.function.into());
            body.extend_from_slice(&added.inputs);
        }
        EventKind::Remark(remark) => {
            put_varint(body, remark.topic as u64);
            put_varints(body, remark.numbers);
            body.extend_from_slice(remark.text.as_bytes());
        }
        EventKind::Sample(sample) => sample.put(body),
        EventKind::Counts(counts) => counts.put(body),
        EventKind::Measurement(measurement) => measurement.put(body),
        EventKind::Counters(sample) => sample.put(body),
        EventKind::Slice(slice) => slice.put(body, &mut baselines.track_ns),
        EventKind::Point(point) => point.put(body, &mut baselines.track_ns),
        EventKind::Stack(stack) => stack.put(body),
        EventKind::CreationStack(stack) => {
            put_varints(body, [stack.origin.site.into(), stack.origin.copy.into()]);
            for &symbol in &stack.symbols {
                put_varint(body, symbol.into());
            }
        }
    }
}

fn code_of(kind: &EventKind) -> Code {
    match kind {
        EventKind::Present { .. } => Code::Present,
        EventKind::Usage(_) => Code::Usage,
        EventKind::ThreadEnd => Code::ThreadEnd,
        EventKind::NewImage => Code::NewImage,
        EventKind::Range(_) => Code::Range,
        EventKind::Submit { .. } => Code::Submit,
        EventKind::FrameMark => Code::FrameMark,
        EventKind::Step(_) => Code::Step,
        EventKind::Added(_) => Code::Added,
        EventKind::Remark(_) => Code::Remark,
        EventKind::Repaint { .. } => Code::Repaint,
        EventKind::Sample(_) => Code::Sample,
        EventKind::Counts(_) => Code::Counts,
        EventKind::Measurement(_) => Code::Measurement,
        EventKind::Counters(_) => Code::Counters,
        EventKind::Slice(_) => Code::Slice,
        EventKind::Point(_) => Code::Point,
        EventKind::Stack(_) => Code::Stack,
        EventKind::CreationStack(_) => Code::CreationStack,
    }
}

/// `starts` are the start times of the block's calls.
pub(crate) fn put_events(events: &[Event], starts: &[u64]) -> Vec<u8> {
    let mut out = Vec::new();
    let mut body = Vec::new();
    let mut baselines = Baselines::default();
    let mut position = 0;
    for event in events {
        baselines.move_to(event.position, starts);
        put_body(&mut body, &event.kind, &mut baselines);
        let distance = (event.position - position) as u64;
        put_varints(
            &mut out,
            [code_of(&event.kind) as u64, distance, event.thread.into(), body.len() as u64],
        );
        out.append(&mut body);
        position = event.position;
    }
    out
}

pub(crate) fn take_events(mut input: Input, starts: &[u64], threads: usize) -> Option<Vec<Event>> {
    let mut events = Vec::new();
    let mut baselines = Baselines::default();
    let mut position = 0usize;
    while !input.0.is_empty() {
        let code = Code::from_repr(input.varint()?);
        position = position.checked_add(input.varint()?).filter(|&position| position <= starts.len())?;
        let thread = input.varint().filter(|&thread| usize::from(thread) < threads)?;
        let body = &mut Input(input.sized()?);
        let Some(code) = code else { continue };
        if code.describes_a_call() && position == starts.len() {
            return None;
        }
        baselines.move_to(position, starts);
        let kind = match code {
            Code::Present => EventKind::Present { surface: body.varint()? },
            Code::Usage => EventKind::Usage(Usage::take(body, baselines.call_ns)?),
            Code::ThreadEnd => EventKind::ThreadEnd,
            Code::NewImage => EventKind::NewImage,
            Code::Range => EventKind::Range(Range::take(body, baselines.call_ns)?.into()),
            Code::Submit => EventKind::Submit { queue: body.varint()?, draws: body.varint::<u32>()?.into() },
            Code::FrameMark => EventKind::FrameMark,
            Code::Step => EventKind::Step(Step::take(body, &mut baselines.step)?),
            Code::Added => {
                EventKind::Added(AddedCall { function: body.varint()?, inputs: body.0.to_vec() }.into())
            }
            Code::Remark => {
                let Some(topic) = Topic::from_repr(body.varint::<u64>()?) else { continue };
                let numbers = [body.varint()?, body.varint()?, body.varint()?];
                EventKind::Remark(
                    Remark { topic, numbers, text: String::from_utf8_lossy(body.0).into() }.into(),
                )
            }
            Code::Repaint => EventKind::Repaint { surface: body.varint()? },
            Code::Sample => EventKind::Sample(Sample::take(body)?.into()),
            Code::Counts => EventKind::Counts(Counts::take(body)?.into()),
            Code::Measurement => EventKind::Measurement(Measurement::take(body)?.into()),
            Code::Counters => EventKind::Counters(CounterSample::take(body)?.into()),
            Code::Slice => EventKind::Slice(Slice::take(body, &mut baselines.track_ns)?.into()),
            Code::Point => EventKind::Point(Point::take(body, &mut baselines.track_ns)?),
            Code::Stack => EventKind::Stack(Stack::take(body)?.into()),
            Code::CreationStack => {
                let origin = Origin { site: body.varint()?, copy: body.varint()? };
                let symbols = std::iter::from_fn(|| body.varint()).collect();
                EventKind::CreationStack(CreationStack { origin, symbols }.into())
            }
        };
        events.push(Event { position, thread, kind });
    }
    Some(events)
}
