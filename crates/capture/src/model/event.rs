//! What happens between calls.

use crate::model::counters::CounterSample;
use crate::model::measurement::{Counts, Measurement};
use crate::model::names::FunctionId;
use crate::model::pipeline::Step;
use crate::model::range::Range;
use crate::model::track::{Point, Slice, Stack};
use framelight_wire::remark::{Observation, Origin, RemarkRecord, Topic};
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
    /// It comes some time after its call, once the stack has been worked out.
    CreationStack(Box<CreationStack>),
}

impl EventKind {
    /// About how many bytes it takes beyond a fixed few, so that a writer can bound a block's size.
    pub(crate) fn variable_bytes(&self) -> usize {
        match self {
            Self::Range(range) => range.path.len(),
            Self::Added(added) => added.inputs.len(),
            Self::Remark(remark) => remark.text.len(),
            Self::Counters(sample) => 8 * (sample.values.len() + sample.contexts.len()),
            Self::Counts(counts) => counts.bytes(),
            Self::Measurement(measurement) => measurement.counts.bytes() + measurement.path.len(),
            Self::Sample(sample) => size_of_val(&sample.stack[..]),
            Self::Slice(slice) => slice.bytes(),
            Self::Stack(stack) => size_of_val(&stack.symbols[..]),
            Self::CreationStack(stack) => size_of_val(&stack.symbols[..]),
            Self::Present { .. }
            | Self::Submit { .. }
            | Self::Repaint { .. }
            | Self::FrameMark
            | Self::Usage(_)
            | Self::ThreadEnd
            | Self::NewImage
            | Self::Step(_)
            | Self::Point(_) => 0,
        }
    }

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

/// Where the program was when it created objects. The call has a remark with the same origin.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CreationStack {
    pub origin: Origin,
    /// Ids of symbols, the innermost first.
    pub symbols: Vec<u32>,
}

/// What was found out about the thread's latest call, which may still be running.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remark {
    pub topic: Topic,
    pub numbers: [u64; 3],
    pub text: String,
}

impl Remark {
    pub fn new(observation: Observation, text: String) -> Self {
        let RemarkRecord { topic, numbers } = observation.to_record();
        Self { topic, numbers, text }
    }

    /// Its topic and its numbers, by name.
    pub fn observation(&self) -> Observation {
        Observation::new(self.topic, self.numbers)
    }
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
