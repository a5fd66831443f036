//! The one pass over a whole capture, from which the report, the tables and the viewer are filled.

use crate::findings::{self, Finding};
use crate::frames::{Frame, FrameFold, FrameStatistics};
use crate::functions::{FunctionCost, FunctionTotals};
use crate::read_ahead;
use framelight_capture::{Block, Capture};

pub struct Survey {
    /// The process that it is limited to.
    pub pid: Option<u32>,
    pub calls: u64,
    /// The costliest first.
    pub functions: Vec<FunctionCost>,
    pub frames: FrameStatistics,
    pub findings: Vec<Finding>,
}

/// Sees what passes through a survey.
pub trait Observer {
    fn block(&mut self, _: &Block) {}
    fn frame(&mut self, _: &Frame) {}
}

impl Observer for () {}

impl Survey {
    pub fn run(capture: &Capture, pid: Option<u32>, observer: &mut impl Observer) -> Self {
        let names = capture.names();
        let is_wanted = |candidate| pid.is_none_or(|pid| pid == candidate);
        let mut totals = FunctionTotals::new(names);
        let mut fold = FrameFold::new(names);
        let mut frames = FrameStatistics::default();
        let mut take_frames = |fold: &mut FrameFold, observer: &mut dyn Observer| {
            for frame in std::iter::from_fn(|| fold.next_frame()).filter(|frame| is_wanted(frame.pid)) {
                observer.frame(&frame);
                frames.add(frame);
            }
        };
        read_ahead::for_each_block(capture, |block| {
            let Some(block) = block else { return fold.interrupt() };
            let wanted: Vec<_> = block.threads.iter().map(|thread| is_wanted(thread.pid)).collect();
            totals.add(&block, 0..block.len(), &wanted);
            fold.add(&block);
            observer.block(&block);
            take_frames(&mut fold, observer);
        });
        fold.interrupt();
        take_frames(&mut fold, observer);

        let functions = totals.ranked(names);
        let calls = functions.iter().map(|function| function.count).sum();
        let mut survey = Self { pid, calls, functions, frames, findings: Vec::new() };
        survey.findings = findings::find(capture, &survey, &totals.unreturned);
        survey
    }
}
