//! The one pass over a whole capture, from which the report, the tables and the viewer are filled.

use crate::findings::{self, Finding};
use crate::frames::{Frame, FrameFold, FrameStatistics};
use crate::functions::{FunctionCost, FunctionTotals};
use crate::ranges::{self, RangeTotals};
use crate::read_ahead;
use framelight_capture::{Block, Capture, Range};

pub struct Survey {
    /// The process that it is limited to.
    pub pid: Option<u32>,
    pub calls: u64,
    /// The costliest first.
    pub functions: Vec<FunctionCost>,
    pub frames: FrameStatistics,
    pub ranges: RangeTotals,
    pub findings: Vec<Finding>,
}

/// Sees what passes through a survey. `T` is what it wanted worked out of each block.
pub trait Observer<T> {
    /// Comes for every block in order, with `None` for one that is damaged.
    fn block(&mut self, _: Option<(FunctionTotals, T)>) {}
    fn frame(&mut self, _: &Frame) {}
    /// Ranges come in the order in which their GPU times were settled.
    fn range(&mut self, _pid: u32, _: &Range) {}
}

impl Observer<()> for () {}

impl Survey {
    pub fn run(capture: &Capture, pid: Option<u32>) -> Self {
        Self::observed(capture, pid, |_| (), &mut ())
    }

    /// `digest` runs on other threads, and its results reach the observer in order.
    pub fn observed<T: Send>(
        capture: &Capture,
        pid: Option<u32>,
        digest: impl Fn(&Block) -> T + Sync,
        observer: &mut impl Observer<T>,
    ) -> Self {
        let names = capture.names();
        let mut totals = FunctionTotals::new(names);
        let mut fold = FrameFold::new(names);
        let mut frames = FrameStatistics::default();
        let mut ranges = RangeTotals::default();
        let mut take_frames = |fold: &mut FrameFold, observer: &mut dyn Observer<T>| {
            for frame in std::iter::from_fn(|| fold.next_frame())
                .filter(|frame| pid.is_none_or(|pid| pid == frame.pid))
            {
                observer.frame(&frame);
                frames.add(frame);
            }
        };
        let digest = |block: &Block| {
            let mut totals = FunctionTotals::new(names);
            totals.add(block, 0..block.len(), pid);
            (totals, digest(block))
        };
        read_ahead::for_each_block(capture, digest, |read| {
            match &read {
                Some(((block_totals, _), block)) => {
                    totals.merge(block_totals);
                    fold.add(block);
                    for (owner, range) in
                        ranges::in_block(block).filter(|&(owner, _)| pid.is_none_or(|pid| pid == owner))
                    {
                        ranges.add(range);
                        observer.range(owner, range);
                    }
                }
                None => fold.interrupt(),
            }
            observer.block(read.map(|(digests, _)| digests));
            take_frames(&mut fold, observer);
        });
        fold.interrupt();
        take_frames(&mut fold, observer);

        let functions = totals.ranked(names);
        let calls = functions.iter().map(|function| function.count).sum();
        let mut survey = Self { pid, calls, functions, frames, ranges, findings: Vec::new() };
        survey.findings = findings::find(capture, &survey, &totals.unreturned);
        survey
    }
}
