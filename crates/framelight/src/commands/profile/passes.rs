//! Runs the passes of a profile, each into a capture of its own, until none is left to run.

use super::Source;
use crate::terminal;
use anyhow::Context;
use framelight_analysis::cause::Cause;
use framelight_analysis::findings::{is_software, signal_name};
use framelight_analysis::gpu::passes::Profile;
use framelight_analysis::report::Report;
use framelight_analysis::scope::Scope;
use framelight_analysis::survey::Survey;
use framelight_capture::{Capture, Status};
use framelight_files::Output;
use framelight_formulas::experiments::Experiment;
use framelight_gpu_queries::{Grouping, Request};
use framelight_import::Format;
use framelight_record::Program;
use framelight_wire::tracepoint::Detail;
use std::io::BufWriter;
use std::ops::ControlFlow;
use std::path::Path;
use std::time::{Duration, Instant};

/// Experiments are repeated, and each range's least time counts, unless they have taken this long.
const ROUNDS: usize = 3;
const PATIENCE: Duration = Duration::from_secs(20);
const SIGINT: i32 = 2;

pub struct Job<'a> {
    pub request: Request,
    pub asked: Option<Vec<String>>,
    pub output: &'a Path,
    pub folder: tempfile::TempDir,
}

/// How much of its time between calls a program ran, rather than slept or waited.
fn running_share(capture: &Capture, pid: u32) -> f64 {
    let time = Survey::run(capture, &Scope::of(Some(pid))).frames.ordinary_time.ranked();
    let of = |causes: &[Cause]| {
        time.iter().filter(|(cause, _)| causes.contains(cause)).map(|&(_, ns)| ns as f64).sum::<f64>()
    };
    of(&[Cause::AppCpu]) / of(&[Cause::AppCpu, Cause::AppBlocked, Cause::Preempted, Cause::Profiler]).max(1.0)
}

impl Job<'_> {
    /// `pass` breaks if no more should be run. `complete` has the last word before the profile is written.
    fn run(
        &self,
        mut pass: impl FnMut(&Request, &Path) -> anyhow::Result<ControlFlow<()>>,
        complete: impl FnOnce(&mut Profile, &Capture) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let ([first, later], failed) =
            (["first.frl", "later.frl"].map(|name| self.folder.path().join(name)), || {
                format!("{}: cannot write the profile", self.output.display())
            });
        // Before any pass, so that a mistake costs no time, and an old profile stays until there is a new one.
        framelight_export::output::spare_captures(self.output, Some(Format::Frl))?;
        let output = Output::create(self.output).with_context(failed)?;
        let mut flow = pass(&self.request, &first)?;
        let first = Capture::open(&first)?;
        if first.pids().is_empty() {
            let report = Report::new(&first, &Survey::run(&first, &Scope::of(None)), 0);
            terminal::measured::warn(&report);
            anyhow::bail!("nothing was recorded, so there is no profile");
        }
        let mut profile = Profile::new(&first);
        while let Some((level, names)) = profile.next_pass().filter(|_| flow.is_continue()) {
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
        (program.gpu, program.prints_to_error) =
            (if self.request.grouping == Grouping::Draws { Detail::Draws } else { Detail::Ranges }, true);
        let pass = |request: &Request, path: &Path| {
            program.pass = Some(request.clone());
            let (_, outcome) =
                crate::recording::capture(&program, Some(path), program.path(), Default::default())?;
            outcome
                .write_error
                .map_or(Ok(()), Err)
                .context("cannot write a pass; check that there is room in TMPDIR")?;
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

    pub fn replay(&self, source: &Source, capture: &Capture, with_experiments: bool) -> anyhow::Result<()> {
        let pass = |request: &Request, path: &Path| {
            source
                .replay(capture, |replayer| replayer.profile(path, request))
                .map(|_| ControlFlow::Continue(()))
        };
        let experiment = |profile: &mut Profile, first: &Capture| {
            let (start, mut trials) = (Instant::now(), [const { Vec::new() }; 6]);
            for _ in (0..ROUNDS).take_while(|_| start.elapsed() < PATIENCE) {
                for (experiment, trials) in Experiment::ALL.into_iter().zip(&mut trials) {
                    trials.extend(
                        source
                            .replay(capture, |replayer| {
                                Ok((replayer.experiment(experiment, &self.request)?, Default::default()))
                            })?
                            .0,
                    );
                }
            }
            let shares_the_cpu = first.facts().contexts.iter().any(|context| is_software(&context.renderer));
            profile.add_experiments(
                &trials,
                running_share(capture, source.process(capture)?),
                shares_the_cpu,
            );
            Ok(())
        };
        self.run(pass, |profile, first| if with_experiments { experiment(profile, first) } else { Ok(()) })
    }
}
