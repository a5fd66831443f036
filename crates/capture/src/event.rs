//! What happens between calls.

use crate::bytes::{Input, put_varints, unzigzag, zigzag};
use crate::counters::CounterSample;
use crate::measurement::{Counts, Measurement};
use crate::names::FunctionId;
use crate::pipeline::{Previous, Step};
use crate::range::Range;
use crate::summary::MAX_NUMBER;
use crate::track::{Point, Slice, Stack};
use framelight_wire::remark::Topic;
use std::ops::RangeInclusive;

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    /// How many of the block's calls come before it.
    pub position: usize,
    /// Its thread's place in the block's list.
    pub thread: u16,
    pub kind: EventKind,
}

#[derive(Clone, Debug, PartialEq)]
pub enum EventKind {
    /// The call at this position presents. In a block that is read, it stands for whatever ends a frame.
    Present {
        surface: u64,
    },
    /// The call at this position submits commands with this many draws.
    Submit {
        queue: u64,
        draws: u64,
    },
    /// The call at this position is the program's own mark of a frame's end.
    FrameMark,
    Usage(Usage),
    ThreadEnd,
    /// The thread's process runs a new program image, whose handles mean new things.
    NewImage,
    /// It comes when its GPU time is known, which is some frames after it ran.
    Range(Box<Range>),
    Step(Step),
    Added(Box<AddedCall>),
    Remark(Box<Remark>),
    /// The call at this position ends a repaint of a window, or a page.
    Repaint {
        surface: u64,
    },
    /// It comes some time after it was taken, once its stack has been worked out.
    Sample(Box<Sample>),
    Counts(Box<Counts>),
    Measurement(Box<Measurement>),
    /// Its thread is `ThreadId::DEVICE`.
    Counters(Box<CounterSample>),
    Slice(Box<Slice>),
    Point(Point),
    Stack(Box<Stack>),
}

impl EventKind {
    /// When it happened, if it is of a kind that may be written long after that.
    pub(crate) fn own_time_ns(&self) -> Option<RangeInclusive<u64>> {
        match self {
            Self::Range(range) => Some(range.start_ns..=range.start_ns + range.duration_ns.unwrap_or(0)),
            Self::Sample(sample) => Some(sample.time_ns..=sample.time_ns),
            Self::Slice(slice) => Some(slice.start_ns..=slice.end_ns()),
            Self::Point(point) => Some(point.time_ns..=point.time_ns),
            Self::Stack(stack) => Some(stack.time_ns..=stack.time_ns),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sample {
    pub time_ns: u64,
    /// The CPU time that it stands for.
    pub weight_ns: u64,
    /// Ids of symbols, the innermost first.
    pub stack: Vec<u32>,
}

/// What was found out about the thread's latest call, which may still be running.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remark {
    pub topic: Topic,
    pub numbers: [u64; 3],
    pub text: String,
}

/// A call that the program did not make, which stands for something that it did without one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AddedCall {
    pub function: FunctionId,
    pub inputs: Vec<u8>,
}

/// What a thread did since its previous `Usage`. Its first one only sets the starting time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub time_ns: u64,
    pub cpu_ns: u64,
    /// Time spent waiting for the recorder.
    pub stalled_ns: u64,
    /// Voluntary context switches.
    pub sleeps: u64,
    /// Involuntary context switches.
    pub preemptions: u64,
    /// Time spent waiting for a processor, where the scheduler was asked.
    pub runnable_ns: Option<u64>,
    /// Time spent in the probe's own work round calls, such as copying data for replay.
    pub probe_ns: u64,
}

/// `starts` are the block's start times. An event's time is kept relative to the call before it.
fn reference_ns(starts: &[u64], position: usize) -> u64 {
    starts.get(position.saturating_sub(1)).copied().unwrap_or(0)
}

pub(crate) fn put_events(events: &[Event], starts: &[u64]) -> Vec<u8> {
    let (mut out, mut body) = (Vec::new(), Vec::new());
    let (mut position, mut previous) = (0, Previous::default());
    let mut track_clock_ns = 0;
    for event in events {
        let kind = match event.kind {
            EventKind::Present { surface } => {
                put_varints(&mut body, [surface]);
                1
            }
            EventKind::Usage(usage) => {
                let time = zigzag(usage.time_ns.wrapping_sub(reference_ns(starts, event.position)) as i64);
                let runnable = usage.runnable_ns.map_or(0, |ns| ns + 1);
                put_varints(
                    &mut body,
                    [time, usage.cpu_ns, usage.stalled_ns, usage.sleeps, usage.preemptions, runnable],
                );
                put_varints(&mut body, [usage.probe_ns]);
                2
            }
            EventKind::Submit { queue, draws } => {
                put_varints(&mut body, [queue, draws]);
                6
            }
            EventKind::FrameMark => 7,
            EventKind::Repaint { surface } => {
                put_varints(&mut body, [surface]);
                11
            }
            EventKind::Sample(ref sample) => {
                put_varints(&mut body, [sample.time_ns, sample.weight_ns]);
                sample.stack.iter().for_each(|&symbol| put_varints(&mut body, [symbol.into()]));
                12
            }
            EventKind::Counts(ref counts) => {
                counts.put(&mut body);
                13
            }
            EventKind::Measurement(ref measurement) => {
                measurement.put(&mut body);
                14
            }
            EventKind::Counters(ref sample) => {
                sample.put(&mut body);
                15
            }
            EventKind::ThreadEnd => 3,
            EventKind::NewImage => 4,
            EventKind::Range(ref range) => {
                range.put(&mut body, reference_ns(starts, event.position));
                5
            }
            EventKind::Added(ref added) => {
                put_varints(&mut body, [added.function.into()]);
                body.extend_from_slice(&added.inputs);
                9
            }
            EventKind::Remark(ref remark) => {
                put_varints(&mut body, [remark.topic as u64]);
                put_varints(&mut body, remark.numbers);
                body.extend_from_slice(remark.text.as_bytes());
                10
            }
            EventKind::Step(step) => {
                step.put(&mut body, &mut previous);
                8
            }
            EventKind::Slice(ref slice) => {
                slice.put(&mut body, &mut track_clock_ns);
                16
            }
            EventKind::Point(point) => {
                point.put(&mut body, &mut track_clock_ns);
                17
            }
            EventKind::Stack(ref stack) => {
                stack.put(&mut body);
                18
            }
        };
        put_varints(
            &mut out,
            [kind, (event.position - position) as u64, event.thread.into(), body.len() as u64],
        );
        out.append(&mut body);
        position = event.position;
    }
    out
}

pub(crate) fn take_events(mut input: Input, starts: &[u64], threads: usize) -> Option<Vec<Event>> {
    let mut events = Vec::new();
    let (mut position, mut previous) = (0usize, Previous::default());
    let mut track_clock_ns = 0;
    while !input.0.is_empty() {
        let kind: u64 = input.varint()?;
        position = position.checked_add(input.varint()?).filter(|&position| position <= starts.len())?;
        let thread = input.varint().filter(|&thread| usize::from(thread) < threads)?;
        let mut body = Input(input.sized()?);
        let kind = match kind {
            1 | 6 | 7 | 11 if position == starts.len() => return None,
            1 => EventKind::Present { surface: body.varint()? },
            2 => {
                let time_ns = reference_ns(starts, position).checked_add_signed(unzigzag(body.varint()?))?;
                let mut number = || body.varint().filter(|&number| number < MAX_NUMBER);
                EventKind::Usage(Usage {
                    time_ns: Some(time_ns).filter(|&ns| ns < MAX_NUMBER)?,
                    cpu_ns: number()?,
                    stalled_ns: number()?,
                    sleeps: number()?,
                    preemptions: number()?,
                    runnable_ns: number()?.checked_sub(1),
                    // Format 1 lacks it.
                    probe_ns: number().unwrap_or(0),
                })
            }
            6 => EventKind::Submit { queue: body.varint()?, draws: body.varint::<u32>()?.into() },
            7 => EventKind::FrameMark,
            11 => EventKind::Repaint { surface: body.varint()? },
            12 => {
                let (time_ns, weight_ns) =
                    (body.varint().filter(|&ns| ns < MAX_NUMBER)?, body.varint::<u32>()?.into());
                EventKind::Sample(
                    Sample { time_ns, weight_ns, stack: std::iter::from_fn(|| body.varint()).collect() }
                        .into(),
                )
            }
            13 => EventKind::Counts(Counts::take(&mut body)?.into()),
            14 => EventKind::Measurement(Measurement::take(&mut body)?.into()),
            15 => EventKind::Counters(CounterSample::take(&mut body)?.into()),
            16 => EventKind::Slice(Slice::take(&mut body, &mut track_clock_ns)?.into()),
            17 => EventKind::Point(Point::take(&mut body, &mut track_clock_ns)?),
            18 => EventKind::Stack(Stack::take(&mut body)?.into()),
            3 => EventKind::ThreadEnd,
            4 => EventKind::NewImage,
            5 => EventKind::Range(Range::take(&mut body, reference_ns(starts, position))?.into()),
            8 => EventKind::Step(Step::take(&mut body, &mut previous)?),
            9 => EventKind::Added(AddedCall { function: body.varint()?, inputs: body.0.to_vec() }.into()),
            10 => {
                let Some(&topic) = Topic::ALL.get(body.varint::<usize>()?) else { continue };
                let numbers = [body.varint()?, body.varint()?, body.varint()?];
                EventKind::Remark(
                    Remark { topic, numbers, text: String::from_utf8_lossy(body.0).into() }.into(),
                )
            }
            _ => continue,
        };
        events.push(Event { position, thread, kind });
    }
    Some(events)
}
