//! What a block says of itself. The index holds a copy, so that a reader can seek by call, frame or
//! time, and can finish a call whose return lies in a later block, without reading other blocks.

use crate::encoding::bytes::{Input, put_sized, put_varint, put_varints};
use crate::model::ids::{CallId, FrameNumber};
use std::ops::{Range, RangeInclusive};

pub const MAX_CALLS: usize = 65_536;
/// Far above any real time or call number, and low enough that sums of them cannot overflow.
pub const MAX_NUMBER: u64 = 1 << 60;
/// Added to the stored number of calls if the times of events follow. Format 1 never has it.
const HAS_EVENT_TIMES: u64 = 1 << 17;
/// Likewise, if the time at which the block was written follows.
const HAS_WRITTEN_TIME: u64 = 1 << 18;
const IS_PAUSED: u64 = 1 << 19;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ThreadId {
    pub pid: u32,
    pub tid: u32,
}

impl ThreadId {
    /// What stands for a thread in the events of a whole GPU.
    pub const DEVICE: Self = Self { pid: u32::MAX, tid: 0 };
}

/// What can end a frame. A process has one source: the first of these that it ever uses.
///
/// Each number is the place of its count in a summary and in a range, and so is part of the file format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Source {
    Marks = 0,
    Presents = 1,
    Repaints = 2,
    Submits = 3,
}

impl Source {
    pub const ALL: [Self; 4] = [Self::Marks, Self::Presents, Self::Repaints, Self::Submits];
}

/// How many marks, presents, repaints and submits a process has begun.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress(pub(crate) [u64; 4]);

impl Progress {
    pub fn presents(&self) -> u64 {
        self.0[Source::Presents as usize]
    }

    /// By the best source so far.
    pub fn frames(&self) -> u64 {
        self.0[self.source() as usize]
    }

    /// The best source so far.
    pub(crate) fn source(&self) -> Source {
        Source::ALL.into_iter().find(|&source| self.0[source as usize] > 0).unwrap_or(Source::Presents)
    }
}

/// The frame that a process was in when the block began, and when it ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameSpan {
    pub pid: u32,
    pub before: FrameNumber,
    pub after: FrameNumber,
    /// What is stored. The two above are chosen from it when the capture is opened.
    pub(crate) progress: (Progress, Progress),
}

/// The end of a call that was stored while it was still running.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LateReturn {
    pub call: CallId,
    /// `None` if it never returned.
    pub duration_ns: Option<u64>,
    pub outputs: Vec<u8>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    pub calls: Range<CallId>,
    /// When the first and the last of them began.
    pub first_start_ns: u64,
    pub last_start_ns: u64,
    /// The times that its slices, points, stacks, samples and ranges tell of, which may be long past.
    pub events_ns: Option<RangeInclusive<u64>>,
    /// When the recorder wrote it. A block that was imported has no such time.
    pub written_ns: Option<u64>,
    /// It stands for a pause of the recording. See [`crate::Capture::paused_block`].
    pub is_paused: bool,
    /// One for each process that has a thread in the block.
    pub frames: Vec<FrameSpan>,
    pub(crate) returns: Vec<LateReturn>,
}

impl Summary {
    pub(crate) fn put(&self, out: &mut Vec<u8>) {
        let mut flags = 0;
        for (flag, is_set) in [
            (HAS_EVENT_TIMES, self.events_ns.is_some()),
            (HAS_WRITTEN_TIME, self.written_ns.is_some()),
            (IS_PAUSED, self.is_paused),
        ] {
            if is_set {
                flags |= flag;
            }
        }
        put_varints(out, [self.calls.start.0, self.calls.end - self.calls.start + flags]);
        put_varints(out, [self.first_start_ns, self.last_start_ns - self.first_start_ns]);
        if let Some(events_ns) = &self.events_ns {
            put_varints(out, [*events_ns.start(), events_ns.end().saturating_sub(*events_ns.start())]);
        }
        if let Some(written_ns) = self.written_ns {
            put_varint(out, written_ns.saturating_sub(self.last_start_ns));
        }
        put_varint(out, self.frames.len() as u64);
        for span in &self.frames {
            put_varint(out, span.pid.into());
            for (before, after) in span.progress.0.0.into_iter().zip(span.progress.1.0) {
                put_varints(out, [before, after - before]);
            }
        }
        put_varint(out, self.returns.len() as u64);
        for late in &self.returns {
            put_varints(out, [late.call.0, late.duration_ns.map_or(0, |ns| ns + 1)]);
            put_sized(out, &late.outputs);
        }
    }

    pub(crate) fn take(input: &mut Input) -> Option<Self> {
        let number = |input: &mut Input| input.varint().filter(|&number| number < MAX_NUMBER);
        let span = |input: &mut Input| {
            let start = number(input)?;
            Some(start..start + number(input)?)
        };
        let first_call = CallId(number(input)?);
        let flagged_count = number(input)?;
        let count = flagged_count & !(HAS_EVENT_TIMES | HAS_WRITTEN_TIME | IS_PAUSED);
        if count > MAX_CALLS as u64 {
            return None;
        }
        let starts = span(input)?;
        let mut events_ns = None;
        if flagged_count & HAS_EVENT_TIMES != 0 {
            let times = span(input)?;
            events_ns = Some(times.start..=times.end);
        }
        let mut written_ns = None;
        if flagged_count & HAS_WRITTEN_TIME != 0 {
            written_ns = Some(starts.end + number(input)?);
        }
        let frames = input.list(|input| {
            let pid = input.varint()?;
            let counts = [span(input)?, span(input)?, span(input)?, span(input)?];
            let progress = (
                Progress(counts.each_ref().map(|count| count.start)),
                Progress(counts.map(|count| count.end)),
            );
            Some(FrameSpan { pid, before: FrameNumber(0), after: FrameNumber(0), progress })
        })?;
        let returns = input.list(|input| {
            Some(LateReturn {
                call: CallId(number(input)?),
                duration_ns: number(input)?.checked_sub(1),
                outputs: input.sized()?.to_vec(),
            })
        })?;
        Some(Self {
            calls: first_call..first_call + count,
            first_start_ns: starts.start,
            last_start_ns: starts.end,
            events_ns,
            written_ns,
            is_paused: flagged_count & IS_PAUSED != 0,
            frames,
            returns,
        })
    }
}
