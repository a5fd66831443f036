//! The one pass over a whole capture, from which the report, the tables and the viewer are filled.

mod findings;

use crate::cairo::{SurfaceCost, SurfaceFold};
use crate::calls::functions::{FunctionCost, FunctionTotals};
use crate::findings::Finding;
use crate::frames::{Frame, FrameFold, FrameStatistics};
use crate::gl::Inspection;
use crate::gl::requirements::Requirements;
use crate::gpu::measured::{self, Measured, MeasuredFold};
use crate::gpu::ranges::{self, RangeTotals};
use crate::gstreamer::{self, Pipeline, PipelineFold};
use crate::read_ahead;
use crate::scope::Scope;
use crate::threads::samples::{self, Profile, SampleTotals};
use framelight_capture::{Block, Capture, CounterSample, Range, Step, ThreadId};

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
            if !scope.skips_gl_checks {
                block.unpack(names);
            }
            (totals, digest(block))
        };
        read_ahead::for_each_block(capture, digest, |read| {
            match &read {
                Some(((block_totals, _), block)) => {
                    totals.merge(block_totals);
                    fold.add(block, names);
                    if !scope.skips_gl_checks {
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
                        crate::gpu::counters::in_block(block)
                            .for_each(|sample| observer.counters(sample, set.counters.len()));
                    }
                    observer.track_events(block, capture, scope);
                    elements.add(block);
                    let steps = gstreamer::steps(block).filter(|(thread, _)| scope.has_process(thread.pid));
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
