//! A stretch of a program's commands, with its time on the CPU and on the GPU.

use crate::encoding::bytes::{Input, put_sized, put_varints, unzigzag, zigzag};
use crate::model::ids::{CallId, FrameNumber};
use crate::model::summary::{MAX_NUMBER, Progress};

/// The numbers are part of the file format: never change or reuse one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::FromRepr)]
#[repr(u8)]
pub enum RangeKind {
    Frame = 0,
    Label = 1,
    Pass = 2,
    Draw = 3,
    Submit = 4,
    Dispatch = 5,
    Copy = 6,
}

impl RangeKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Frame => "frame",
            Self::Label => "label",
            Self::Pass => "pass",
            Self::Draw => "draw",
            Self::Submit => "submit",
            Self::Dispatch => "dispatch",
            Self::Copy => "copy",
        }
    }
}

/// Why a range has no GPU time.
///
/// The numbers are part of the file format: never change or reuse one. There, 0 means that it has a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::FromRepr)]
#[repr(u8)]
pub enum Unavailable {
    NoWork = 1,
    NoTimers = 2,
    TooMany = 3,
    Unfinished = 4,
    Disjoint = 5,
    Impossible = 6,
    Lost = 7,
}

impl Unavailable {
    pub fn reason(self) -> &'static str {
        match self {
            Self::NoWork => "it gave the GPU no work",
            Self::NoTimers => "no timer could be used there",
            Self::TooMany => "too many timers were in use",
            Self::Unfinished => "its context ended before the result came",
            Self::Disjoint => "the GPU's clock jumped",
            Self::Impossible => "the driver gave an impossible time",
            Self::Lost => "its timestamps were not written, or were overwritten",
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
    pub frame: FrameNumber,
    pub first_call: CallId,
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
    pub(crate) fn put(&self, out: &mut Vec<u8>, reference_ns: u64) {
        let since = |ns: u64, reference_ns: u64| zigzag(ns.wrapping_sub(reference_ns) as i64);
        put_varints(out, [self.id, self.kind as u64, self.depth.into(), self.queue.into(), self.tid.into()]);
        put_varints(
            out,
            [
                self.first_call.0,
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
            Err(reason) => put_varints(out, [reason as u64]),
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
        let id = number(input)?;
        let kind = RangeKind::from_repr(input.varint()?)?;
        let depth = input.varint()?;
        let queue = input.varint()?;
        let tid = input.varint()?;
        let first_call = CallId(number(input)?);
        let start_ns = time(input, reference_ns)?;
        let duration_ns = number(input)?.checked_sub(1);
        let draws = number(input)?;
        let progress = Progress([number(input)?, number(input)?, number(input)?, number(input)?]);
        let gpu = match input.varint::<u8>()? {
            0 => {
                let start_ns = time(input, start_ns)?;
                let duration_ns = number(input)?;
                Ok(GpuTime { start_ns, duration_ns, busy_ns: duration_ns.checked_sub(input.varint()?)? })
            }
            reason => Err(Unavailable::from_repr(reason)?),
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
            frame: FrameNumber(0),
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

    #[test]
    fn kinds_keep_their_released_numbers() {
        let released = [
            (0, RangeKind::Frame),
            (1, RangeKind::Label),
            (2, RangeKind::Pass),
            (3, RangeKind::Draw),
            (4, RangeKind::Submit),
            (5, RangeKind::Dispatch),
            (6, RangeKind::Copy),
        ];
        for (number, value) in released {
            assert_eq!(value as u8, number);
            assert_eq!(RangeKind::from_repr(number), Some(value));
        }
    }

    #[test]
    fn reasons_keep_their_released_numbers() {
        let released = [
            (1, Unavailable::NoWork),
            (2, Unavailable::NoTimers),
            (3, Unavailable::TooMany),
            (4, Unavailable::Unfinished),
            (5, Unavailable::Disjoint),
            (6, Unavailable::Impossible),
            (7, Unavailable::Lost),
        ];
        for (number, value) in released {
            assert_eq!(value as u8, number);
            assert_eq!(Unavailable::from_repr(number), Some(value));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_range_comes_back_whole_or_not_at_all(n in prop::array::uniform8(0..MAX_NUMBER / 2), path: String, kind in 0..7u8, reason in 0..9u8) {
            let timed = GpuTime { start_ns: n[0], duration_ns: n[1] + n[2], busy_ns: n[1] };
            let range = Range {
                id: n[3], kind: RangeKind::from_repr(kind).unwrap(), path, depth: 3, queue: 2, tid: 9, frame: FrameNumber(0), first_call: CallId(n[5]), progress: Progress([1, n[4], 0, 3]), start_ns: n[6],
                duration_ns: Some(n[2]).filter(|_| kind > 0), draws: 5, drawn: (kind > 2).then_some(Drawn { program: Some(4), pixels: None }), gpu: Unavailable::from_repr(reason).map_or(Ok(timed), Err),
            };
            let mut bytes = Vec::new();
            range.put(&mut bytes, n[7]);
            prop_assert_eq!(Range::take(&mut Input(&bytes[..bytes.len() - 1]), n[7]), None);
            prop_assert_eq!(Range::take(&mut Input(&bytes), n[7]), Some(range));
        }
    }
}
