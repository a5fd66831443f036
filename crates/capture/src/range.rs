//! A stretch of a program's commands, with its time on the CPU and on the GPU.

use crate::bytes::{Input, put_sized, put_varints, unzigzag, zigzag};
use crate::summary::{MAX_NUMBER, Progress, ThreadId};
use crate::writer::Writer;
use std::io::Write;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum RangeKind {
    Frame,
    Label,
    Pass,
    Draw,
    Submit,
    Dispatch,
    Copy,
}

impl RangeKind {
    pub(crate) const ALL: [Self; 7] =
        [Self::Frame, Self::Label, Self::Pass, Self::Draw, Self::Submit, Self::Dispatch, Self::Copy];

    pub fn name(self) -> &'static str {
        ["frame", "label", "pass", "draw", "submit", "dispatch", "copy"][self as usize]
    }
}

/// Why a range has no GPU time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unavailable {
    NoWork,
    NoTimers,
    TooMany,
    Unfinished,
    Disjoint,
    Impossible,
}

impl Unavailable {
    const ALL: [Self; 6] =
        [Self::NoWork, Self::NoTimers, Self::TooMany, Self::Unfinished, Self::Disjoint, Self::Impossible];

    pub fn reason(self) -> &'static str {
        match self {
            Self::NoWork => "it gave the GPU no work",
            Self::NoTimers => "no timer could be used there",
            Self::TooMany => "too many timers were in use",
            Self::Unfinished => "its context ended before the result came",
            Self::Disjoint => "the GPU's clock jumped",
            Self::Impossible => "the driver gave an impossible time",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GpuTime {
    pub start_ns: u64,
    pub duration_ns: u64,
    /// For a frame, its duration less the pauses between one flush and the next work.
    pub busy_ns: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Range {
    /// In order of beginning. Some ids go unused.
    pub id: u64,
    pub kind: RangeKind,
    /// The labels that enclose it, and then its own label or its kind, joined by `/`.
    pub path: String,
    /// How many labels enclose it.
    pub depth: u32,
    /// Numbers the process's contexts.
    pub queue: u32,
    /// The thread on which it began, the frame that the process was in, and the next call's id.
    pub tid: u32,
    pub frame: u64,
    pub first_call: u64,
    /// What is stored of `frame`, which is chosen from it when the capture is read.
    pub progress: Progress,
    pub start_ns: u64,
    /// `None` if it was never ended.
    pub duration_ns: Option<u64>,
    pub draws: u64,
    pub gpu: Result<GpuTime, Unavailable>,
    /// Only in a profile.
    pub drawn: Option<Drawn>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Drawn {
    /// The shader program of all its draws, if they had the same. Fixed functions are program 0.
    pub program: Option<u32>,
    /// The samples that passed the depth and stencil tests, if all could be counted.
    pub pixels: Option<u64>,
}

impl Range {
    /// One that has just begun, and that no label encloses.
    pub fn beginning(
        kind: RangeKind,
        path: String,
        thread: ThreadId,
        start_ns: u64,
        writer: &mut Writer<impl Write>,
    ) -> Self {
        Self {
            id: writer.next_range_id(),
            kind,
            path,
            depth: 0,
            queue: 1,
            tid: thread.tid,
            frame: 0,
            first_call: writer.calls(),
            progress: writer.progress(thread.pid),
            start_ns,
            duration_ns: None,
            draws: 0,
            gpu: Err(Unavailable::NoWork),
            drawn: None,
        }
    }

    pub(crate) fn put(&self, out: &mut Vec<u8>, reference_ns: u64) {
        let since = |ns: u64, reference_ns: u64| zigzag(ns.wrapping_sub(reference_ns) as i64);
        put_varints(out, [self.id, self.kind as u64, self.depth.into(), self.queue.into(), self.tid.into()]);
        put_varints(
            out,
            [
                self.first_call,
                since(self.start_ns, reference_ns),
                self.duration_ns.map_or(0, |ns| ns + 1),
                self.draws,
            ],
        );
        put_varints(out, self.progress.0);
        match self.gpu {
            Ok(gpu) => put_varints(
                out,
                [0, since(gpu.start_ns, self.start_ns), gpu.duration_ns, gpu.duration_ns - gpu.busy_ns],
            ),
            Err(reason) => put_varints(out, [reason as u64 + 1]),
        }
        put_sized(out, self.path.as_bytes());
        if let Some(Drawn { program, pixels }) = self.drawn {
            put_varints(
                out,
                [program.map(u64::from), pixels].map(|known| known.map_or(0, |number| number + 1)),
            );
        }
    }

    pub(crate) fn take(input: &mut Input, reference_ns: u64) -> Option<Self> {
        let number = |input: &mut Input| input.varint::<u64>().filter(|&number| number < MAX_NUMBER);
        let time = |input: &mut Input, since: u64| {
            since.checked_add_signed(unzigzag(input.varint()?)).filter(|&ns| ns < MAX_NUMBER)
        };
        let (id, kind) = (number(input)?, *RangeKind::ALL.get(input.varint::<usize>()?)?);
        let (depth, queue, tid, frame) = (input.varint()?, input.varint()?, input.varint()?, 0);
        let (first_call, start_ns) = (number(input)?, time(input, reference_ns)?);
        let (duration_ns, draws) = (number(input)?.checked_sub(1), number(input)?);
        let progress = Progress([number(input)?, number(input)?, number(input)?, number(input)?]);
        let gpu = match input.varint::<usize>()?.checked_sub(1) {
            Some(reason) => Err(*Unavailable::ALL.get(reason)?),
            None => {
                let (start_ns, duration_ns) = (time(input, start_ns)?, number(input)?);
                Ok(GpuTime { start_ns, duration_ns, busy_ns: duration_ns.checked_sub(input.varint()?)? })
            }
        };
        let path = String::from_utf8_lossy(input.sized()?).into_owned();
        let drawn = match input.0 {
            [] => None,
            _ => Some(Drawn {
                program: number(input)?.checked_sub(1).map(|name| name as u32),
                pixels: number(input)?.checked_sub(1),
            }),
        };
        Some(Self {
            drawn,
            id,
            kind,
            path,
            depth,
            queue,
            tid,
            frame,
            first_call,
            progress,
            start_ns,
            duration_ns,
            draws,
            gpu,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_range_comes_back_whole_or_not_at_all(n in prop::array::uniform8(0..MAX_NUMBER / 2), path: String, kind in 0..6usize, reason in 0..9usize) {
            let timed = GpuTime { start_ns: n[0], duration_ns: n[1] + n[2], busy_ns: n[1] };
            let range = Range {
                id: n[3], kind: RangeKind::ALL[kind], path, depth: 3, queue: 2, tid: 9, frame: 0, first_call: n[5], progress: Progress([1, n[4], 0, 3]), start_ns: n[6],
                duration_ns: Some(n[2]).filter(|_| kind > 0), draws: 5, drawn: (kind > 2).then_some(Drawn { program: Some(4), pixels: None }), gpu: Unavailable::ALL.get(reason).map_or(Ok(timed), |&reason| Err(reason)),
            };
            let mut bytes = Vec::new();
            range.put(&mut bytes, n[7]);
            prop_assert_eq!(Range::take(&mut Input(&bytes[..bytes.len() - 1]), n[7]), None);
            prop_assert_eq!(Range::take(&mut Input(&bytes), n[7]), Some(range));
        }
    }
}
