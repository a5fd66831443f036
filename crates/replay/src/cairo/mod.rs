//! Runs a capture's cairo on one back end, again and again until the times settle.
//!
//! Only the time inside cairo counts, so reading the capture costs no back end anything. The first pass is
//! not timed: it fills cairo's caches, takes the screenshots and checks the readbacks.

mod advances;
mod backend;
mod fonts;
mod held;
mod images;
mod library;
mod pass;
mod user_fonts;

pub use backend::Backend;

use crate::backend::Shot;
use crate::callers::{Target, caller};
use crate::play::play;
use crate::tape::Tape;
use crate::{Error, Fidelity, Frames, PlayOptions};
use framelight_api::{Api, FUNCTION_COUNT, Function, Handle, Replay, added};
use framelight_capture::{Capture, Command, FrameNumber, Signature};
use framelight_vocabulary::cairo_targets;
use pass::{Pass, Resources, time_of};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// Times have settled when the last so many lie within this share of their least.
const STEADY_PASSES: usize = 5;
const STEADY_SHARE: f64 = 0.05;
const MOST_PASSES: usize = 50;
/// After this, three passes are enough.
const TIME_LIMIT: Duration = Duration::from_secs(10);

#[derive(Clone, Serialize, Deserialize)]
pub struct CairoOptions {
    pub backend: Backend,
    /// So many timed passes, in place of as many as it takes.
    pub passes: Option<usize>,
    /// Those to take pictures of. It stops after the last.
    pub frames: Option<Frames>,
    pub screenshots: Option<PathBuf>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct CairoResult {
    pub frames: u64,
    pub pictures: Vec<(FrameNumber, String)>,
    /// Each timed pass. The first pass of all fills the caches, and is left out.
    pub pass_ns: Vec<u64>,
    pub has_settled: bool,
    /// Each operation's name, its calls in a pass, and their mean time in a pass. The costliest is first.
    pub operations: Vec<(String, u64, u64)>,
}

/// What to do with the calls of one function, and what they have cost.
struct Plan<'a> {
    signature: &'a Signature,
    function: &'static Function,
    number: usize,
    /// Absent for an added call, and one that cannot run.
    target: Option<Target>,
    /// Over the timed passes.
    calls: u64,
    time: Duration,
}

impl<'a> Plan<'a> {
    /// `None` for a function that is not cairo's.
    fn new(signature: &'a Signature) -> Option<Self> {
        let number = framelight_api::number_of(&signature.name)?;
        let function = framelight_api::function(number)?;
        if function.api != Api::Cairo || function.params.len() != signature.params.len() {
            return None;
        }
        let target = library::address(function.name)
            .filter(|_| function.replay == Replay::Run)
            .map(|address| Target { caller: caller(number), address });
        Some(Self { signature, function, number, target, calls: 0, time: Duration::ZERO })
    }

    /// The name under which its time is shown.
    fn operation(&self) -> &'static str {
        match self.number {
            added::CAIRO_SURFACE => "(making surfaces)",
            added::CAIRO_PIXELS => "(uploading pixels)",
            added::CAIRO_COPY => "(copying images)",
            added::CAIRO_END => "(freeing, and writing documents)",
            _ => self.function.name,
        }
    }

    /// Returns the time that cairo took, or `None` if the call had to be left out.
    fn run(&self, pass: &mut Pass, command: &Command) -> Option<Duration> {
        let values: Vec<_> = command.row.arguments(self.signature).collect();
        if self.number >= FUNCTION_COUNT {
            return pass.run_added(self.number, command.id, &values);
        }
        if let Some(target) = self.target {
            let result = command.row.result(self.signature).map(|result| result.number.word());
            return pass.call(self.function, target, &values, result);
        }
        if self.function.replay != Replay::Skip {
            pass.fidelity.add_unsupported(&self.signature.name);
        }
        Some(Duration::ZERO)
    }

    /// The surface on which a command ends a frame. Its first argument is that surface, or a context on it.
    fn presented(&self, pass: &Pass, command: &Command) -> Option<u64> {
        let subject = command.row.arguments(self.signature).next().map_or(0, |first| first.number.word());
        match pass.object(Handle::Context, subject) {
            Some(cr) => Some(pass.resources.cairo.cairo_get_target(cr)),
            None => pass.object(Handle::Surface, subject),
        }
    }
}

struct Runner<'a> {
    capture: &'a Capture,
    pid: u32,
    options: &'a CairoOptions,
    /// By function id.
    plans: Vec<Option<Plan<'a>>>,
    progress: &'a AtomicU64,
    /// The time at the ends of the timed passes.
    finishing: Duration,
    result: CairoResult,
}

/// One pass, as a session's back end.
struct Player<'a, 'b, 'c> {
    pass: Pass<'a, 'b>,
    plans: &'b mut [Option<Plan<'c>>],
    progress: &'b AtomicU64,
    /// The time inside cairo, if the pass is timed.
    time: Option<Duration>,
}

impl crate::backend::Backend for Player<'_, '_, '_> {
    fn run(&mut self, command: &Command) -> Result<(), Error> {
        let Some(Some(plan)) = self.plans.get_mut(usize::from(command.function)) else { return Ok(()) };
        self.progress.store(command.id.0, Relaxed);
        self.pass.fidelity.calls += u64::from(command.has_id);
        match (plan.run(&mut self.pass, command), &mut self.time) {
            (None, _) => self.pass.fidelity.left_out += 1,
            (Some(time), Some(total)) if !time.is_zero() => {
                plan.calls += 1;
                plan.time += time;
                *total += time;
            }
            _ => {}
        }
        Ok(())
    }

    fn present(&mut self, command: &Command, shot: Shot) -> Result<Option<String>, Error> {
        let plan = self.plans.get(usize::from(command.function)).and_then(Option::as_ref);
        let surface = plan.and_then(|plan| plan.presented(&self.pass, command));
        let saved = surface
            .zip(shot.file)
            .map(|(surface, file)| images::save(&self.pass.resources.cairo, surface, file));
        self.run(command)?;
        saved.transpose()
    }

    /// cairo has no queue. What it leaves until its objects are freed is timed apart.
    fn finish(&mut self) -> Result<(), Error> {
        Ok(())
    }

    fn fidelity(&mut self) -> &mut Fidelity {
        &mut self.pass.fidelity
    }
}

impl Runner<'_> {
    fn run_pass(&mut self, resources: &mut Resources, is_first: bool) -> Result<(Duration, Fidelity), Error> {
        let &mut Self { capture, pid, options, progress, .. } = self;
        let has_readbacks = self.plans.iter().flatten().any(|plan| plan.number == added::CAIRO_READBACK);
        resources.needs_pixels = is_first && (has_readbacks || options.screenshots.is_some());
        let has_frames = capture.frames(pid) > 0;
        let pass = Pass::new(resources, is_first && !has_frames);
        let mut player =
            Player { pass, plans: &mut self.plans, progress, time: (!is_first).then_some(Duration::ZERO) };
        let playing = PlayOptions {
            frames: options.frames.clone().filter(|_| has_frames),
            screenshots: options.screenshots.clone().filter(|_| is_first),
            ..PlayOptions::default()
        };
        let played = play(&mut player, Tape::new(capture, pid), &playing)?;
        let Player { mut pass, time: total, .. } = player;
        if is_first {
            self.result.frames = played.frames;
            self.result.pictures = played.pictures;
        }
        if let Some((largest, folder)) = pass.largest.zip(playing.screenshots) {
            let hash =
                images::save(&pass.resources.cairo, largest.surface, &folder.join("frame-000000.png"))?;
            self.result.pictures.push((FrameNumber(0), hash));
        }
        let time = time_of(|| pass.finish());
        if !is_first {
            self.finishing += time;
        }
        Ok((total.unwrap_or_default() + time, pass.fidelity))
    }

    /// The costliest first.
    fn operations(&self, timed_passes: u64) -> Vec<(String, u64, u64)> {
        if timed_passes == 0 {
            return Vec::new();
        }
        let mean_ns = |time: Duration| time.as_nanos() as u64 / timed_passes;
        let mut operations = Vec::new();
        for plan in self.plans.iter().flatten().filter(|plan| plan.calls > 0) {
            operations.push((plan.operation().into(), plan.calls / timed_passes, mean_ns(plan.time)));
        }
        operations.push(("(finishing)".into(), 1, mean_ns(self.finishing)));
        operations.sort_by_key(|&(_, _, ns)| std::cmp::Reverse(ns));
        operations
    }
}

fn has_settled(pass_ns: &[u64]) -> bool {
    let Some(&(mut recent)) = pass_ns.last_chunk::<STEADY_PASSES>() else { return false };
    recent.sort_unstable();
    let [least, .., most] = recent;
    (most - least) as f64 <= least as f64 * STEADY_SHARE
}

pub(crate) fn benchmark(
    capture: &Capture,
    pid: u32,
    options: &CairoOptions,
    folder: &Path,
    progress: &AtomicU64,
) -> Result<(CairoResult, Fidelity), Error> {
    let cairo = library::Cairo::open()?;
    if let Some(frames) = &options.frames
        && frames.next_from(FrameNumber(0)).is_none_or(|first| first.0 >= capture.frames(pid).max(1))
    {
        return Err(Error::NoSuchFrame);
    }
    let device = backend::Device::open(&cairo, options.backend)?;
    let resources = &mut Resources {
        cairo: cairo.into(),
        device,
        fonts: fonts::Fonts::new(folder),
        payloads: capture.payloads(),
        targets: cairo_targets(capture, pid),
        needs_pixels: true,
    };
    let names = capture.names();
    let plans = (0..names.function_limit()).map(|id| Plan::new(names.function(id as u16)?)).collect();
    let mut runner = Runner {
        capture,
        pid,
        options,
        plans,
        progress,
        finishing: Duration::ZERO,
        result: CairoResult::default(),
    };

    let start = Instant::now();
    let (_, mut fidelity) = runner.run_pass(resources, true)?;
    let needs_more = |pass_ns: &[u64]| match options.passes {
        Some(passes) => pass_ns.len() < passes,
        None if has_settled(pass_ns) => false,
        None if start.elapsed() < TIME_LIMIT => pass_ns.len() < MOST_PASSES,
        None => pass_ns.len() < 3,
    };
    let mut pass_ns = Vec::new();
    while needs_more(&pass_ns) {
        let (time, _) = runner.run_pass(resources, false)?;
        pass_ns.push(time.as_nanos() as u64);
    }

    // SAFETY: it gives a C string.
    fidelity.renderer = format!("cairo {}", unsafe { library::text(resources.cairo.cairo_version_string()) });
    let operations = runner.operations(pass_ns.len() as u64);
    Ok((CairoResult { has_settled: has_settled(&pass_ns), pass_ns, operations, ..runner.result }, fidelity))
}
