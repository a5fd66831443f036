//! The one pass over a whole capture, from which the report, the tables and the viewer are filled.

use crate::calls::Selection;
use crate::findings::{self, Finding};
use crate::frames::{Frame, FrameFold, FrameStatistics};
use crate::functions::{FunctionCost, FunctionTotals};
use crate::inspection::Inspection;
use crate::measured::{self, Measured, MeasuredFold};
use crate::pipeline::{self, Pipeline, PipelineFold};
use crate::ranges::{self, RangeTotals};
use crate::read_ahead;
use crate::requirements::Requirements;
use crate::samples::{self, Profile, SampleTotals};
use crate::surfaces::{SurfaceCost, SurfaceFold};
use framelight_capture::{Block, Capture, CounterSample, Range, Step, ThreadId};

/// The part of a capture that is looked at. A call, a frame or a range is in it if it begins there.
#[derive(Clone, PartialEq)]
pub struct Scope {
    pub pid: Option<u32>,
    pub span_ns: std::ops::Range<u64>,
    /// Look for misuse even in a capture that was not recorded to be checked.
    pub with_checks: bool,
    /// Look for neither misuse nor waste, which leaves the arguments packed and halves the time.
    pub is_hasty: bool,
}

impl Scope {
    /// All the time of one process, or of all.
    pub fn of(pid: Option<u32>) -> Self {
        Self { pid, span_ns: 0..u64::MAX, with_checks: false, is_hasty: false }
    }

    pub fn has_process(&self, pid: u32) -> bool {
        self.pid.is_none_or(|only| only == pid)
    }

    pub fn has(&self, pid: u32, start_ns: u64) -> bool {
        self.has_process(pid) && self.span_ns.contains(&start_ns)
    }

    pub fn calls(&self) -> Selection {
        let starts_ns = Some(self.span_ns.start..=self.span_ns.end.saturating_sub(1));
        Selection { pid: self.pid, starts_ns, ..Selection::default() }
    }
}

pub struct Survey {
    pub scope: Scope,
    pub calls: u64,
    /// The costliest first.
    pub functions: Vec<FunctionCost>,
    pub frames: FrameStatistics,
    pub ranges: RangeTotals,
    pub measured: Option<Measured>,
    pub pipeline: Option<Pipeline>,
    pub surfaces: Vec<SurfaceCost>,
    pub samples: Option<Profile>,
    /// Only where there are checks.
    pub requirements: Option<Requirements>,
    pub findings: Vec<Finding>,
}

/// Sees what passes through a survey. `T` is what it wanted worked out of each block.
pub trait Observer<T> {
    /// Comes for every block in order, with `None` for one that is damaged.
    fn block(&mut self, _: Option<(FunctionTotals, T)>) {}
    fn frame(&mut self, _: &Frame) {}
    /// Ranges come in the order in which their GPU times were settled.
    fn range(&mut self, _pid: u32, _: &Range) {}
    /// With how many counters the capture has. It comes before its block.
    fn counters(&mut self, _: &CounterSample, _count: usize) {}
    /// Steps come before their block, whether or not they are in the span.
    fn step(&mut self, _: ThreadId, _: Step) {}
    /// For the slices, points and stacks of a block, of which it picks those in the scope.
    fn track_events(&mut self, _: &Block, _: &Capture, _: &Scope) {}
}

impl Observer<()> for () {}

impl Survey {
    pub fn run(capture: &Capture, scope: &Scope) -> Self {
        Self::observed(capture, scope, |_| (), &mut ())
    }

    /// `digest` runs on other threads, and its results reach the observer in order.
    pub fn observed<T: Send>(
        capture: &Capture,
        scope: &Scope,
        digest: impl Fn(&Block) -> T + Sync,
        observer: &mut impl Observer<T>,
    ) -> Self {
        let names = capture.names();
        let mut totals = FunctionTotals::new(names);
        let mut fold = FrameFold::default();
        let mut inspection = Inspection::new(capture, scope);
        let (mut surfaces, mut samples) = (SurfaceFold::new(capture, scope), SampleTotals::default());
        let mut frames = FrameStatistics::default();
        let (mut ranges, mut measured) = (RangeTotals::default(), MeasuredFold::default());
        let (mut elements, calls) = (PipelineFold::new(capture.facts(), scope), scope.calls());
        if capture.start_ns() > 0 {
            fold.interrupt();
            inspection.interrupt();
        }
        let mut take_frames = |fold: &mut FrameFold, observer: &mut dyn Observer<T>| {
            for frame in
                std::iter::from_fn(|| fold.next_frame()).filter(|frame| scope.has(frame.pid, frame.start_ns))
            {
                observer.frame(&frame);
                frames.add(frame);
            }
        };
        let digest = |block: &Block| {
            let mut totals = FunctionTotals::new(names);
            totals.add(block, calls.places(block), scope.pid);
            if !scope.is_hasty {
                block.unpack(names);
            }
            (totals, digest(block))
        };
        read_ahead::for_each_block(capture, digest, |read| {
            match &read {
                Some(((block_totals, _), block)) => {
                    totals.merge(block_totals);
                    fold.add(block, names);
                    if !scope.is_hasty {
                        inspection.add(block);
                    }
                    surfaces.add(block);
                    samples.add_block(block, scope);
                    for (_, measurement) in
                        measured::in_block(block).filter(|&(owner, own)| scope.has(owner, own.start_ns))
                    {
                        measured.add(measurement);
                    }
                    if let Some(set) = &capture.facts().counter_set {
                        crate::counters::in_block(block)
                            .for_each(|sample| observer.counters(sample, set.counters.len()));
                    }
                    observer.track_events(block, capture, scope);
                    elements.add(block);
                    let steps = pipeline::steps(block).filter(|(thread, _)| scope.has_process(thread.pid));
                    steps.for_each(|(thread, step)| observer.step(thread, step));
                    for (owner, range) in
                        ranges::in_block(block).filter(|&(owner, range)| scope.has(owner, range.start_ns))
                    {
                        ranges.add(range);
                        observer.range(owner, range);
                    }
                }
                None => {
                    fold.interrupt();
                    elements.interrupt();
                    inspection.interrupt();
                }
            }
            observer.block(read.map(|(digests, _)| digests));
            take_frames(&mut fold, observer);
        });
        fold.interrupt();
        take_frames(&mut fold, observer);

        let functions = totals.ranked(capture);
        let calls = functions.iter().map(|function| function.count).sum();
        let (scope, pipeline) = (scope.clone(), elements.finish());
        let ((surfaces, mut inspected), samples) = (surfaces.finish(), samples.profile(capture.facts()));
        let samples = samples.filter(|_| samples::covers_whole_run(capture.facts()));
        let requirements = inspection.requirements(&functions);
        let mut survey = Self {
            scope,
            calls,
            functions,
            frames,
            ranges,
            measured: measured.finish(capture.facts()),
            pipeline,
            surfaces,
            samples,
            requirements,
            findings: Vec::new(),
        };
        inspected.extend(inspection.finish());
        survey.findings = findings::find(capture, &survey, &totals.unreturned, inspected);
        survey
    }
}
