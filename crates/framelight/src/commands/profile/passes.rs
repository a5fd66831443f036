//! Runs the passes of a profile, each into a capture of its own, until none is left to run.

use super::Source;
use crate::terminal;
use anyhow::Context;
use framelight_analysis::findings::{is_software, signal_name};
use framelight_analysis::gpu::passes::Profile;
use framelight_analysis::report::Report;
use framelight_analysis::scope::Scope;
use framelight_analysis::survey::Survey;
use framelight_capture::{Capture, Status};
use framelight_files::Output;
use framelight_formulas::experiments::{Experiment, Trial};
use framelight_gpu_queries::{Grouping, Request};
use framelight_import::Format;
use framelight_record::Program;
use framelight_replay::{Error, Fidelity, Frames, Replayer};
use framelight_wire::tracepoint::Detail;
use std::io::BufWriter;
use std::ops::ControlFlow;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

/// The experiments are run this many times, and each range's least time counts.
const ROUNDS: usize = 3;
/// No further round begins once the experiments have taken this long.
const TIME_LIMIT: Duration = Duration::from_secs(20);
const SIGINT: i32 = 2;
const NO_ROOM: &str = "cannot write a pass; check that there is room in TMPDIR";

pub struct Job<'a> {
    /// What the first pass collects. Later passes change the counters and the level.
    pub request: Request,
    /// The metrics that `--metrics` named.
    pub asked: Option<Vec<String>>,
    pub output: &'a Path,
    /// Holds the passes' captures.
    pub folder: tempfile::TempDir,
}

fn detail(request: &Request) -> Detail {
    if request.grouping == Grouping::Draws { Detail::Draws } else { Detail::Ranges }
}

/// Replays Vulkan under the probe, which measures the replay as it would the program.
fn measure(
    replayer: Replayer,
    experiment: Option<Experiment>,
    request: &Request,
    frames: Option<&Frames>,
    out: &Path,
) -> Result<(Vec<Trial>, Fidelity), Error> {
    replayer.measure(experiment, frames, out, |words, recording| {
        let record = || {
            let mut program = Program::find(words)?;
            program.gpu = detail(request);
            program.pass = Some(request.clone());
            program.prints_to_error = true;
            program.recorded_as = Some(replayer.capture.facts().recording.command.clone());
            let (_, outcome) =
                crate::recording::capture(&program, Some(recording), program.path(), Default::default())?;
            outcome.write_error.map_or(anyhow::Ok(outcome.status), |error| Err(error).context(NO_ROOM))
        };
        match record().map_err(|cause| Error::System { cause: format!("{cause:#}") })? {
            Status::Code(code) => Ok(ExitStatus::from_raw(code << 8)),
            Status::Signal(signal) => Ok(ExitStatus::from_raw(signal)),
        }
    })
}

/// Replays the capture under each experiment, and gives the profile's ranges their limiters.
fn run_experiments(
    source: &Source,
    capture: &Capture,
    request: &Request,
    frames: Option<&Frames>,
    profile: &mut Profile,
    first_pass: &Capture,
    scratch: &Path,
) -> anyhow::Result<()> {
    let times_only = Request { names: Vec::new(), level: None, ..request.clone() };
    let start = Instant::now();
    let mut trials = [const { Vec::new() }; 6];
    for _ in 0..ROUNDS {
        for (experiment, trials) in Experiment::ALL.into_iter().zip(&mut trials) {
            let (more, _) = source.replay(capture, |replayer| {
                let trials = if replayer.is_vulkan {
                    measure(replayer, Some(experiment), &times_only, frames, scratch)?.0
                } else {
                    replayer.experiment(experiment, request, frames)?
                };
                Ok((trials, Fidelity::default()))
            })?;
            trials.extend(more);
        }
        if start.elapsed() >= TIME_LIMIT {
            break;
        }
    }
    let shares_the_cpu = first_pass.facts().contexts.iter().any(|context| is_software(&context.renderer));
    let survey = Survey::run(capture, &Scope::of(Some(source.process(capture)?)));
    profile.add_experiments(&trials, survey.frames.running_share(), shares_the_cpu);
    Ok(())
}

impl Job<'_> {
    /// Runs the passes and writes the profile. `pass` records one into a file, and breaks if no more should
    /// be run. `complete` may add to the profile before it is written.
    fn run(
        &self,
        mut pass: impl FnMut(&Request, &Path) -> anyhow::Result<ControlFlow<()>>,
        complete: impl FnOnce(&mut Profile, &Capture) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let first = self.folder.path().join("first.frl");
        let later = self.folder.path().join("later.frl");
        let failed = || format!("{}: cannot write the profile", self.output.display());
        // The output is opened first, so that a mistake costs no time. An old file stays until `finish`.
        framelight_export::output::spare_captures(self.output, Some(Format::Frl))?;
        let output = Output::create(self.output).with_context(failed)?;
        let mut flow = pass(&self.request, &first)?;
        let first = Capture::open(&first)?;
        if first.pids().is_empty() {
            let report = Report::new(&first, &Survey::run(&first, &Scope::of(None)), 0);
            terminal::measured::warn(&report);
            anyhow::bail!("nothing was recorded, so there is no profile");
        }
        let mut profile = Profile::new(&first, self.request.grouping);
        while flow.is_continue()
            && let Some((level, names)) = profile.next_pass()
        {
            terminal::note(format_args!("pass {}", profile.passes() + 1));
            let request = Request { names, level, is_first: false, ..self.request.clone() };
            flow = pass(&request, &later)?;
            profile.add(&Capture::open(&later)?, level, &request.names);
        }
        complete(&mut profile, &first)?;
        profile.write(&first, self.asked.as_deref(), BufWriter::new(output.file())).with_context(failed)?;
        output.finish().with_context(failed)
    }

    pub fn run_program(&self, mut program: Program) -> anyhow::Result<()> {
        program.gpu = detail(&self.request);
        program.prints_to_error = true;
        let pass = |request: &Request, path: &Path| {
            program.pass = Some(request.clone());
            let (_, outcome) =
                crate::recording::capture(&program, Some(path), program.path(), Default::default())?;
            if let Some(error) = outcome.write_error {
                return Err(error).context(NO_ROOM);
            }
            match outcome.status {
                Status::Signal(SIGINT) => return Ok(ControlFlow::Break(())),
                Status::Signal(signal) => {
                    terminal::warning(format_args!("the program died of {}", signal_name(signal)))
                }
                Status::Code(code @ 1..) => {
                    terminal::warning(format_args!("the program ended with status {code}"))
                }
                Status::Code(_) => {}
            }
            Ok(ControlFlow::Continue(()))
        };
        self.run(pass, |_, _| Ok(()))
    }

    pub fn replay(
        &self,
        source: &Source,
        capture: &Capture,
        frames: Option<&Frames>,
        with_experiments: bool,
    ) -> anyhow::Result<()> {
        let pass = |request: &Request, path: &Path| {
            source.replay(capture, |replayer| {
                if replayer.is_vulkan {
                    return Ok(((), measure(replayer, None, request, frames, path)?.1));
                }
                replayer.profile(path, request, frames)
            })?;
            Ok(ControlFlow::Continue(()))
        };
        self.run(pass, |profile, first_pass| {
            if with_experiments {
                run_experiments(
                    source,
                    capture,
                    &self.request,
                    frames,
                    profile,
                    first_pass,
                    &self.folder.path().join("experiment.frl"),
                )?;
            }
            Ok(())
        })
    }
}
