//! The one pass over a whole capture, from which the report, the tables and the viewer are filled.
//!
//! Each subject has a *fold*, which takes the blocks in order and keeps only sums. The survey feeds every
//! block to all of them, so that the file is decoded once. A caller that wants more than the sums, such as
//! the viewer for its indexes, passes an [`Observer`].

mod findings;
mod layer_findings;
mod objects;
mod pace_findings;

use crate::batching::BatchFold;
use crate::cairo::{SurfaceCost, SurfaceFold};
use crate::calls::functions::{FunctionCost, FunctionTotals};
use crate::explain::explain_bursts;
use crate::findings::Finding;
use crate::frames::{Frame, FrameFold, FrameStatistics};
use crate::gl::Inspection;
use crate::gl::requirements::Requirements;
use crate::gpu::measured::{self, Measured, MeasuredFold};
use crate::gpu::ranges::{self, RangeTotals};
use crate::gstreamer::{Pipeline, PipelineFold};
use crate::handles::Labels;
use crate::read_ahead;
use crate::scope::Scope;
use crate::threads::samples::{self, Profile, SampleTotals};
use crate::video::VideoFold;
use crate::vulkan::WasteFold;
use framelight_capture::{Block, Capture, Range};
use objects::ObjectFold;

pub struct Survey {
    pub scope: Scope,
    pub calls: u64,
    /// The costliest function comes first.
    pub functions: Vec<FunctionCost>,
    pub frames: FrameStatistics,
    pub ranges: RangeTotals,
    pub measured: Option<Measured>,
    pub pipeline: Option<Pipeline>,
    pub surfaces: Vec<SurfaceCost>,
    pub samples: Option<Profile>,
    /// The GL versions and extensions that the program needs. They are worked out only along with the checks.
    pub requirements: Option<Requirements>,
    pub findings: Vec<Finding>,
    pub labels: Labels,
}

/// Sees what passes through a survey. `T` is what it wanted worked out of each block.
pub trait Observer<T> {
    /// Comes for every block in order, with `None` for one that is damaged.
    fn block(&mut self, _: Option<(FunctionTotals, T)>) {}
    fn frame(&mut self, _: &Frame) {}
    /// Ranges come in the order in which their GPU times were settled.
    fn range(&mut self, _pid: u32, _: &Range) {}
    /// Comes for every block in order, just before [`Self::block`], with `None` for one that is damaged.
    fn events(&mut self, _: Option<&Block>) {}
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
        let calls = scope.calls();
        let mut folds = Folds::new(capture, scope);
        let on_worker = |block: &Block| {
            let mut totals = FunctionTotals::new(names);
            totals.add(block, calls.places(block), scope.pid);
            if !scope.skips_gl_checks {
                block.unpack(names);
            }
            (totals, digest(block))
        };
        read_ahead::for_each_block(capture, on_worker, |read| {
            match &read {
                Some(((totals, _), block)) => folds.add(block, totals, observer),
                None => folds.interrupt(),
            }
            let block = read.as_ref().map(|(_, block)| block);
            folds.objects.add(block, folds.inspection.object_watcher());
            observer.events(block);
            observer.block(read.map(|(digests, _)| digests));
            folds.take_frames(observer);
        });
        folds.frame_fold.interrupt();
        folds.take_frames(observer);
        folds.finish()
    }
}

/// A survey under way.
struct Folds<'a> {
    capture: &'a Capture,
    scope: &'a Scope,
    functions: FunctionTotals,
    frame_fold: FrameFold,
    frames: FrameStatistics,
    inspection: Inspection<'a>,
    objects: ObjectFold<'a>,
    surfaces: SurfaceFold<'a>,
    samples: SampleTotals,
    ranges: RangeTotals,
    measured: MeasuredFold<'a>,
    pipeline: PipelineFold,
    video: VideoFold,
    vulkan_waste: WasteFold<'a>,
    batches: BatchFold,
}

impl<'a> Folds<'a> {
    fn new(capture: &'a Capture, scope: &'a Scope) -> Self {
        let mut folds = Self {
            capture,
            scope,
            functions: FunctionTotals::new(capture.names()),
            frame_fold: FrameFold::default(),
            frames: FrameStatistics::default(),
            inspection: Inspection::new(capture, scope),
            objects: ObjectFold::new(capture, scope),
            surfaces: SurfaceFold::new(capture, scope),
            samples: SampleTotals::default(),
            ranges: RangeTotals::default(),
            measured: MeasuredFold::new(capture),
            pipeline: PipelineFold::new(capture.facts(), scope),
            video: VideoFold::default(),
            vulkan_waste: WasteFold::new(capture, scope),
            batches: BatchFold::default(),
        };
        // A flight recorder's window begins in the middle of a run.
        if capture.start_ns() > 0 {
            folds.interrupt();
        }
        folds
    }

    /// Tells the folds that a part of the run is missing here.
    fn interrupt(&mut self) {
        self.frame_fold.interrupt();
        self.pipeline.interrupt();
        self.inspection.interrupt();
        self.vulkan_waste.interrupt();
    }

    fn add<T>(&mut self, block: &Block, totals: &FunctionTotals, observer: &mut impl Observer<T>) {
        let Self { capture, scope, .. } = *self;
        self.functions.merge(totals);
        self.frame_fold.add(block, capture.names(), capture.facts());
        self.video.add(block, scope);
        if !scope.skips_gl_checks {
            self.inspection.add(block);
        }
        self.vulkan_waste.add(block);
        self.surfaces.add(block);
        self.samples.add_block(block, scope);
        self.pipeline.add(block);
        for (pid, range) in ranges::in_block(block) {
            if scope.has(pid, range.start_ns) {
                self.ranges.add(range);
                self.measured.add_range(range);
                observer.range(pid, range);
            }
        }
        for (pid, measurement) in measured::in_block(block) {
            if scope.has(pid, measurement.start_ns) {
                self.measured.add(pid, measurement);
            }
        }
    }

    /// Counts the frames whose verdicts have been settled since the last time.
    fn take_frames<T>(&mut self, observer: &mut impl Observer<T>) {
        while let Some(frame) = self.frame_fold.next_frame() {
            if self.scope.has(frame.pid, frame.start_ns) {
                observer.frame(&frame);
                self.vulkan_waste.add_frame(&frame);
                self.batches.add_frame(&frame);
                self.frames.add(frame);
            }
        }
    }

    fn finish(mut self) -> Survey {
        let facts = self.capture.facts();
        let functions = self.functions.ranked(self.capture);
        let (surfaces, mut inspected) = self.surfaces.finish();
        let (growth, labels) = self.objects.finish(self.inspection.object_watcher());
        let mut pipeline = self.pipeline.finish(self.capture);
        if let Some(pipeline) = &mut pipeline {
            explain_bursts(self.capture, pipeline);
        }
        let mut survey = Survey {
            scope: self.scope.clone(),
            calls: functions.iter().map(|function| function.count).sum(),
            requirements: self.inspection.requirements(&functions),
            functions,
            frames: self.frames,
            ranges: self.ranges,
            measured: self.measured.finish(),
            pipeline,
            surfaces,
            samples: if samples::covers_whole_run(facts) { self.samples.profile(facts) } else { None },
            findings: Vec::new(),
            labels,
        };
        inspected.extend(growth);
        let mut of_calls = self.inspection.finish(&survey.labels);
        of_calls.extend(self.vulkan_waste.finish());
        of_calls.extend(self.batches.finish(self.capture));
        // Misuse has no cost, and comes before the waste, of which the costliest comes first.
        of_calls.sort_by_key(|finding| finding.cost_ns.map(std::cmp::Reverse));
        inspected.extend(of_calls);
        inspected.extend(self.video.finding(&survey.frames));
        survey.findings = findings::find(self.capture, &survey, &self.functions.unreturned, inspected);
        survey
    }
}
