//! Runs a capture's cairo on one back end, again and again until the times settle.
//!
//! Only the time inside cairo counts, so reading the capture costs no back end anything.

mod advances;
mod backend;
mod fonts;
mod held;
mod images;
mod library;
mod pass;
mod user_fonts;

pub use backend::Backend;

use crate::callers::{Caller, caller};
use crate::job::{Error, Frames, Notes};
use framelight_api::{Api, FUNCTION_COUNT, Function, Handle, Replay};
use framelight_capture::{Capture, Signature};
use framelight_vocabulary::cairo_targets;
use pass::{Pass, Stage, timed};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// Times have settled when the last so many lie within this share of their least.
const STEADY_PASSES: usize = 5;
const STEADY_SHARE: f64 = 0.05;
const MOST_PASSES: usize = 50;
/// After this, three passes are enough.
const PATIENCE: Duration = Duration::from_secs(10);
/// What the calls that the probe added are counted as.
const ADDED_NAMES: [(&str, &str); 4] = [
    ("flCairoSurface", "(making surfaces)"),
    ("flCairoPixels", "(uploading pixels)"),
    ("flCairoCopy", "(copying images)"),
    ("flCairoEnd", "(freeing, and writing documents)"),
];

#[derive(Clone, Serialize, Deserialize)]
pub struct Drawing {
    pub backend: Backend,
    /// So many timed passes, in place of as many as it takes.
    pub passes: Option<usize>,
    /// Those to take pictures of. It stops after the last.
    pub frames: Option<Frames>,
    pub screenshots: Option<PathBuf>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Drawn {
    pub frames: u64,
    pub pictures: Vec<(u64, String)>,
    /// Each timed pass. The first pass of all fills the caches, and is left out.
    pub pass_ns: Vec<u64>,
    pub has_settled: bool,
    /// Each operation's name, its calls in a pass, and their mean time in a pass. The costliest is first.
    pub operations: Vec<(String, u64, u64)>,
}

struct Plan<'a> {
    signature: &'a Signature,
    function: &'static Function,
    /// Absent for an added call, and one that cannot run.
    target: Option<(Caller, usize)>,
    is_added: bool,
    /// Over the timed passes.
    calls: u64,
    time: Duration,
}

struct Runner<'a> {
    capture: &'a Capture,
    pid: u32,
    drawing: &'a Drawing,
    /// By function id.
    plans: Vec<Option<Plan<'a>>>,
    progress: &'a AtomicU64,
    finishing: Duration,
    drawn: Drawn,
}

impl Runner<'_> {
    fn picture(&mut self, pass: &Pass, frame: u64, surface: Option<u64>) -> Result<(), Error> {
        if let Some((folder, surface)) = self.drawing.screenshots.as_ref().zip(surface) {
            let hash =
                images::save(&pass.stage.cairo, surface, &folder.join(format!("frame-{frame:06}.png")))?;
            self.drawn.pictures.push((frame, hash));
        }
        Ok(())
    }

    fn run(&mut self, stage: &mut Stage, is_first: bool) -> Result<(Duration, Notes), Error> {
        let (capture, pid, frames) = (self.capture, self.pid, self.drawing.frames.as_ref());
        let has_readbacks = self.plans.iter().flatten().any(|plan| plan.function.name == "flCairoReadback");
        stage.needs_pixels = is_first && (has_readbacks || self.drawing.screenshots.is_some());
        let (mut pass, mut total) = (Pass::new(stage, is_first && capture.frames(pid) == 0), Duration::ZERO);
        'blocks: for block in capture.blocks() {
            for command in block.commands(capture.names()).filter(|command| command.thread.pid == pid) {
                let Some(Plan { signature, function, .. }) = self.plans[usize::from(command.function)] else {
                    continue;
                };
                self.progress.store(command.id, Relaxed);
                let values: Vec<_> = command.row.arguments(signature).collect();
                if command.presents.is_some()
                    && is_first
                    && frames.is_none_or(|frames| frames.contains(command.frame))
                {
                    let subject = values.first().map_or(0, |first| first.number.word());
                    let target =
                        pass.object(Handle::Context, subject).map(|cr| pass.stage.cairo.cairo_get_target(cr));
                    self.picture(&pass, command.frame, target.or(pass.object(Handle::Surface, subject)))?;
                }
                let Some(plan) = &mut self.plans[usize::from(command.function)] else { continue };
                let time = match (plan.target, function.replay) {
                    _ if plan.is_added => pass.run_added(function.name, command.id, &values),
                    (Some(target), _) => pass.call(
                        function,
                        target,
                        &values,
                        command.row.result(signature).map(|result| result.number.word()),
                    ),
                    (None, Replay::Skip) => Some(Duration::ZERO),
                    (None, _) => {
                        *pass.notes.unsupported.entry(signature.name.clone()).or_default() += 1;
                        Some(Duration::ZERO)
                    }
                };
                (pass.notes.calls, pass.notes.left_out) = (
                    pass.notes.calls + u64::from(command.has_id),
                    pass.notes.left_out + u64::from(time.is_none()),
                );
                if let Some(time) = time.filter(|time| !is_first && !time.is_zero()) {
                    (plan.calls, plan.time, total) = (plan.calls + 1, plan.time + time, total + time);
                }
                self.drawn.frames += u64::from(is_first && command.presents.is_some());
                if command.presents.is_some()
                    && frames.is_some_and(|frames| frames.next_from(command.frame + 1).is_none())
                {
                    break 'blocks;
                }
            }
        }
        self.picture(&pass, 0, pass.largest.flatten().map(|(_, surface)| surface))?;
        let ((), time) = timed(|| pass.finish());
        self.finishing += if is_first { Duration::ZERO } else { time };
        Ok((total + time, pass.notes))
    }
}

fn plan(signature: &Signature) -> Option<Plan<'_>> {
    let number = framelight_api::number_of(&signature.name)?;
    let function = framelight_api::function(number)
        .filter(|function| function.api == Api::Cairo && function.params.len() == signature.params.len())?;
    let target = library::address(function.name)
        .filter(|_| function.replay == Replay::Run)
        .map(|address| (caller(number), address));
    Some(Plan {
        signature,
        function,
        target,
        is_added: number >= FUNCTION_COUNT,
        calls: 0,
        time: Duration::ZERO,
    })
}

pub(crate) fn benchmark(
    capture: &Capture,
    pid: u32,
    drawing: &Drawing,
    folder: &Path,
    progress: &AtomicU64,
) -> Result<(Drawn, Notes), Error> {
    let (cairo, names) = (library::Cairo::open()?, capture.names());
    if drawing
        .frames
        .as_ref()
        .is_some_and(|frames| frames.next_from(0).is_none_or(|first| first >= capture.frames(pid).max(1)))
    {
        return Err(Error::NoSuchFrame);
    }
    let device = backend::Device::open(&cairo, drawing.backend)?;
    let stage = &mut Stage {
        cairo: cairo.into(),
        device,
        fonts: fonts::Fonts::new(folder),
        payloads: capture.payloads(),
        targets: cairo_targets(capture, pid),
        needs_pixels: true,
    };
    let plans = (0..names.function_limit()).map(|id| plan(names.function(id as u16)?)).collect();
    let mut runner =
        Runner { capture, pid, drawing, plans, progress, finishing: Duration::ZERO, drawn: Drawn::default() };
    let (start, (_, mut notes), mut times) = (Instant::now(), runner.run(stage, true)?, Vec::new());
    let has_settled = |times: &[u64]| {
        let recent = times
            .last_chunk::<STEADY_PASSES>()
            .and_then(|recent| recent.iter().min().zip(recent.iter().max()));
        recent.is_some_and(|(&least, &most)| (most - least) as f64 <= least as f64 * STEADY_SHARE)
    };
    let needs_more = |times: &[u64]| {
        !has_settled(times) && times.len() < if start.elapsed() < PATIENCE { MOST_PASSES } else { 3 }
    };
    while drawing.passes.map_or_else(|| needs_more(&times), |passes| times.len() < passes) {
        times.push(runner.run(stage, false)?.0.as_nanos() as u64);
    }

    let (passes, mut operations) = (times.len().max(1) as u64, Vec::new());
    for Plan { function, calls, time, .. } in runner.plans.into_iter().flatten().filter(|plan| plan.calls > 0)
    {
        let name = ADDED_NAMES
            .iter()
            .find(|(added, _)| *added == function.name)
            .map_or(function.name, |(_, shown)| shown);
        operations.push((name.into(), calls / passes, time.as_nanos() as u64 / passes));
    }
    operations.extend(
        (!times.is_empty()).then(|| ("(finishing)".into(), 1, runner.finishing.as_nanos() as u64 / passes)),
    );
    operations.sort_by_key(|&(_, _, ns)| std::cmp::Reverse(ns));
    // SAFETY: it gives a C string.
    notes.renderer = format!("cairo {}", unsafe { library::text(stage.cairo.cairo_version_string()) });
    Ok((Drawn { has_settled: has_settled(&times), pass_ns: times, operations, ..runner.drawn }, notes))
}
