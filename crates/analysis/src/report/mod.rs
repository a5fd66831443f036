//! The report as data. The terminal, `--json` and the viewer all show this and add nothing to it.

pub mod budget;
mod pace;
mod pipeline_budget;
mod run_figures;
mod steady;
mod verdict;

pub use pace::{Latency, PaceSummary};
pub use run_figures::{RunFigures, SteadyStart};

use crate::cairo::SurfaceCost;
use crate::calls::functions::FunctionCost;
use crate::cause::Times;
use crate::explain::{ExplainedFrame, Explainer};
use crate::findings::Finding;
use crate::frames::{Bar, FrameStatistics, Limiter};
use crate::gl::requirements::Requirements;
use crate::gpu::counters::Counters;
use crate::gpu::measured::Measured;
use crate::gpu::programs::ProgramCost;
use crate::gpu::ranges::{CpuRangeCost, RangeCost};
use crate::gstreamer::Pipeline;
use crate::survey::Survey;
use crate::threads::samples::Profile;
use framelight_capture::{Capture, Facts, KernelSamples, Pause, Status, Window};
use serde::Serialize;
use std::collections::BTreeSet;

#[derive(Serialize, ts_rs::TS)]
pub struct Report {
    pub capture: CaptureSummary,
    pub verdict: String,
    /// Absent if there is no frame after start-up.
    pub frame_times: Option<FrameTimes>,
    pub typical_frame: Option<TypicalFrame>,
    pub pace: PaceSummary,
    /// The time in which the program had nothing to draw, between its frames.
    pub idle_ns: u64,
    pub slow_frame_count: u64,
    /// This is less than `slow_frame_count` if one stall held up several surfaces.
    pub stall_count: u64,
    /// A frame for each of the worst stalls, in order of time.
    pub slow_frames: Vec<ExplainedFrame>,
    pub startup_frame_count: u64,
    pub startup_ns: u64,
    pub startup_frames: Vec<ExplainedFrame>,
    /// Those of loading screens, and the first of each swapchain that was made again.
    pub loading_frame_count: u64,
    pub loading_ns: u64,
    pub functions: Vec<FunctionCost>,
    /// The costliest labels and passes on the GPU.
    pub ranges: Vec<RangeCost>,
    /// The costliest ranges that have no GPU work, such as the SDK's.
    pub cpu_ranges: Vec<CpuRangeCost>,
    /// The costliest shader programs, which only a profile has.
    pub programs: Vec<ProgramCost>,
    pub measured: Option<Measured>,
    pub counters: Option<Counters>,
    /// Where CUDA kernels were sampled, the most frequent line first.
    pub kernel_samples: Vec<KernelSamples>,
    pub pipeline: Option<Pipeline>,
    /// cairo's surfaces, the costliest first.
    pub surfaces: Vec<SurfaceCost>,
    pub samples: Option<Profile>,
    pub requirements: Option<Requirements>,
    pub findings: Vec<Finding>,
}

#[derive(Serialize, ts_rs::TS)]
pub struct CaptureSummary {
    pub complete: bool,
    /// A recorder is writing it, and the figures are those so far.
    pub still_recording: bool,
    pub damage: Vec<String>,
    pub calls: u64,
    pub frames: u64,
    pub apis: BTreeSet<String>,
    pub command: Vec<String>,
    pub replayable: bool,
    pub checked: bool,
    pub follows_waits: bool,
    /// False for another tool's file that holds no times.
    pub timed: bool,
    pub duration_ns: Option<u64>,
    /// The times that the report is narrowed to.
    pub span_ns: Option<[u64; 2]>,
    /// What a flight recorder saved of a longer run.
    pub window: Option<Window>,
    pub pauses: Vec<Pause>,
    /// How much of the time that the report covers was in those.
    pub paused_ns: u64,
    /// It has some frames of another capture, and its pauses stand for the others.
    pub trimmed: bool,
    /// The recording was ended while the program ran on.
    pub detached: bool,
    /// `CLOCK_MONOTONIC` at time 0.
    pub origin_monotonic_ns: u64,
    pub file_bytes: u64,
    /// How the program that `record` started ended.
    pub exit: Option<Status>,
    pub processes: Vec<ProcessSummary>,
    pub surfaces: usize,
    pub renderers: BTreeSet<String>,
    /// The other Vulkan layers that the calls went through.
    pub layers: BTreeSet<String>,
}

#[derive(Serialize, ts_rs::TS)]
pub struct ProcessSummary {
    pub pid: u32,
    pub name: Option<String>,
}

/// The times of the steady frames, without their pauses.
#[derive(Serialize, ts_rs::TS)]
pub struct FrameTimes {
    pub frames: u64,
    pub median_ns: u64,
    pub p99_ns: u64,
    pub worst_ns: u64,
    pub mean_fps: f64,
    /// The rate of the slowest hundredth of the frames.
    pub one_percent_low_fps: f64,
    #[serde(skip)]
    pub bars: Vec<Bar>,
}

/// The mean of the steady frames that do not stand out.
#[derive(Serialize, ts_rs::TS)]
pub struct TypicalFrame {
    pub dur_ns: u64,
    pub calls: u64,
    pub draws: u64,
    /// The time along the critical path, by cause.
    pub time_ns: Times,
    /// The parts of that time which the presenter waited for other threads to do, the largest first.
    pub other_threads: Vec<ThreadShare>,
    /// Absent unless most of those frames have a GPU time.
    pub gpu_ns: Option<u64>,
    pub limiter: Limiter,
    /// Under the display or a frame limiter: how much longer the work could take before the rate fell.
    pub spare_ns: Option<u64>,
}

#[derive(Serialize, ts_rs::TS)]
pub struct ThreadShare {
    pub pid: u32,
    pub tid: u32,
    pub thread: Option<String>,
    pub time_ns: Times,
}

impl FrameTimes {
    fn of(frames: &FrameStatistics) -> Option<Self> {
        let distribution = &frames.distribution;
        Some(Self {
            frames: distribution.count,
            median_ns: distribution.percentile(50)?,
            p99_ns: distribution.percentile(99)?,
            worst_ns: distribution.worst_ns,
            mean_fps: 1e9 * distribution.count as f64 / distribution.total_ns.max(1) as f64,
            one_percent_low_fps: 1e9 / distribution.slowest_percent_ns()?.max(1) as f64,
            bars: frames.chart.bars.clone(),
        })
    }
}

impl TypicalFrame {
    fn of(frames: &FrameStatistics, facts: &Facts) -> Option<Self> {
        let mean = |sum: u64| sum.saturating_add(frames.ordinary / 2).checked_div(frames.ordinary);
        let time_ns = frames.ordinary_time.map(|_, ns| mean(ns).unwrap_or(0));
        let mut other_threads = Vec::new();
        for (thread, time) in &frames.ordinary_elsewhere {
            let mean_time = time.map(|_, ns| mean(ns).unwrap_or(0));
            if mean_time.total() > time_ns.total() / 100 {
                let name = facts.threads.get(thread).cloned();
                other_threads.push(ThreadShare {
                    pid: thread.pid,
                    tid: thread.tid,
                    thread: name,
                    time_ns: mean_time,
                });
            }
        }
        other_threads.sort_by_key(|share| std::cmp::Reverse(share.time_ns.total()));
        let pace = frames.chart.pace();
        Some(Self {
            other_threads,
            dur_ns: time_ns.total(),
            calls: mean(frames.ordinary_calls)?,
            draws: mean(frames.ordinary_draws)?,
            time_ns,
            gpu_ns: frames.typical_gpu_ns(),
            limiter: pace.limiter,
            spare_ns: pace.spare_ns,
        })
    }
}

impl CaptureSummary {
    /// Whether a replay can show OpenGL's state at a call.
    pub fn has_gl_state(&self) -> bool {
        self.replayable && self.apis.contains(framelight_api::Api::Gl.name())
    }

    fn of(capture: &Capture, survey: &Survey) -> Self {
        let facts = capture.facts();
        let is_wanted = |pid| survey.scope.has_process(pid);
        let mut apis: BTreeSet<_> =
            survey.functions.iter().map(|function| function.api.to_string()).collect();
        if survey.pipeline.is_some() {
            apis.insert("gstreamer".into());
        }
        let span = &survey.scope.span_ns;
        let from_ns = facts.window.as_ref().map_or(0, |window| window.from_ns);
        let damage = capture.damage();
        let process = |pid| ProcessSummary { pid, name: facts.process_name(pid).map(str::to_owned) };
        let contexts =
            facts.contexts.iter().filter(|context| is_wanted(context.pid) && !context.renderer.is_empty());
        Self {
            complete: damage.is_empty() && !capture.is_growing(),
            still_recording: capture.is_growing(),
            damage,
            calls: survey.calls,
            frames: survey.frames.count,
            apis,
            command: facts.recording.command.clone(),
            replayable: facts.recording.replayable,
            checked: facts.recording.checked,
            follows_waits: facts.recording.follows_waits,
            timed: capture.is_timed(),
            duration_ns: capture.is_timed().then(|| capture.duration_ns()),
            span_ns: (*span != (0..u64::MAX))
                .then(|| [span.start, span.end.min(capture.duration_ns()).max(span.start)]),
            window: facts.window.clone(),
            pauses: facts.pauses.values().copied().collect(),
            paused_ns: facts.paused_ns(&(span.start.max(from_ns)..span.end.min(capture.duration_ns()))),
            trimmed: facts.recording.trimmed,
            detached: facts.detached_ns.is_some(),
            origin_monotonic_ns: facts.recording.origin_monotonic_ns,
            file_bytes: capture.file_bytes(),
            exit: facts.exits.values().find(|exit| exit.launched).and_then(|exit| exit.status),
            processes: capture.pids().into_iter().filter(|&pid| is_wanted(pid)).map(process).collect(),
            surfaces: survey.frames.surfaces.len(),
            renderers: contexts.map(|context| context.renderer.clone()).collect(),
            layers: facts.layer_names(is_wanted),
        }
    }
}

impl Report {
    /// The time in all calls.
    pub fn api_ns(&self) -> u64 {
        self.functions.iter().filter_map(|function| function.total_ns).fold(0, u64::saturating_add)
    }
    /// Explains at most `most_frames` hitches, and as many start-up frames.
    pub fn new(capture: &Capture, survey: &Survey, most_frames: usize) -> Self {
        let frames = &survey.frames;
        let labels = &survey.labels;
        let mut explainer = Explainer::new(capture, &labels);
        let mut explain = |frames: Vec<_>| frames.iter().map(|frame| explainer.explain(frame)).collect();
        let mut kernel_samples: Vec<_> = capture.facts().kernel_samples.iter().cloned().collect();
        kernel_samples.retain(|line| survey.scope.has_process(line.pid));
        kernel_samples.sort_by_key(|line| std::cmp::Reverse(line.samples));
        let mut report = Self {
            verdict: String::new(),
            frame_times: FrameTimes::of(frames),
            typical_frame: TypicalFrame::of(frames, capture.facts()),
            pace: PaceSummary::of(frames, capture.facts()),
            idle_ns: frames.idle_ns,
            slow_frame_count: frames.hitch_count(),
            stall_count: frames.stall_count,
            slow_frames: explain(frames.worst_hitches(most_frames)),
            startup_frame_count: frames.startup_count,
            startup_ns: frames.startup_ns,
            startup_frames: explain(frames.worst_startup_frames(most_frames)),
            loading_frame_count: frames.loading_count,
            loading_ns: frames.loading_ns,
            functions: survey.functions.clone(),
            ranges: survey.ranges.ranked(),
            cpu_ranges: survey.ranges.ranked_on_cpu(),
            programs: survey.ranges.programs.ranked(),
            measured: survey.measured.clone(),
            counters: Counters::of(capture.facts()),
            kernel_samples,
            pipeline: survey.pipeline.clone(),
            surfaces: survey.surfaces.clone(),
            samples: survey.samples.clone(),
            requirements: survey.requirements.clone(),
            findings: survey.findings.clone(),
            capture: CaptureSummary::of(capture, survey),
        };
        report.verdict = verdict::sentences(&report, frames).join(" ");
        report
    }
}
