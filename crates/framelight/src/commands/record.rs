use super::{FrameFlags, follow, nanoseconds, report, stats, view};
use crate::recording::capture;
use crate::terminal;
use clap::ValueHint;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use framelight_analysis::calls::number_set::NumberSet;
use framelight_analysis::findings::was_started;
use framelight_analysis::scope::Scope;
use framelight_capture::{Capture, FrameNumber, Status};
use framelight_gpu_monitor::CounterRequest;
use framelight_live::{
    CaptureKey, CounterSampling, Extras, FlightOptions, LostWindows, WatchOptions, Watcher, chain,
};
use framelight_record::{Program, ProgramError, RecordError};
use framelight_wire::options::Options;
use framelight_wire::tracepoint::Detail;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

const OWN_FAILURE: u8 = 125;
const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;
pub const SAMPLING_BY_PROBE: &str =
    "so each thread samples itself, and less often; `sudo sysctl kernel.perf_event_paranoid=2` allows it";

/// Records a program and its children, then reports on standard error
///
/// The program keeps its standard streams, and framelight exits with its status (128 plus the number
/// of a fatal signal). 125 is a failure of framelight's, 126 a program that cannot run, and 127 one
/// that was not found.
#[derive(clap::Args)]
pub struct Record {
    /// Where to write the capture, replacing what is there [default: PROGRAM.frl, or PROGRAM.1.frl if
    /// that exists]
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    output: Option<PathBuf>,
    /// How finely GPU time is measured
    #[arg(long, value_name = "DETAIL", default_value = Detail::Ranges.name(), value_parser = gpu_detail())]
    gpu: Detail,
    /// Also keep the data that `replay`, `state`, `trim` and `profile` need
    #[arg(long)]
    replayable: bool,
    #[command(flatten)]
    mid_run: MidRunFlags,
    /// Leave OpenGL's calls out, and record the Vulkan that a driver such as zink makes of them
    #[arg(long)]
    only_vulkan: bool,
    /// Also look for GL errors and other misuse, and for data that is uploaded again
    #[arg(long)]
    check: bool,
    /// Also sample every thread's stack, 1,000 times a second of CPU time
    #[arg(long)]
    sample: bool,
    /// Whether to follow threads' waits and wakes, and take stacks while a frame is overdue
    #[arg(long, value_name = "on|off", default_value = "on", hide_possible_values = true)]
    waits: Switch,
    /// Also sample where CUDA kernels spend their time, by source line
    #[arg(long)]
    sample_kernels: bool,
    #[command(flatten)]
    frames: FrameFlags,
    #[command(flatten)]
    counters: CounterFlags,
    #[command(flatten)]
    flight: FlightFlags,
    #[command(flatten)]
    watch: WatchFlags,
    /// Start the program, and record nothing until `framelight control start`; with --replayable, also until
    /// `framelight control capture` or the key
    #[arg(long)]
    paused: bool,
    /// Print no report
    #[arg(short, long)]
    quiet: bool,
    /// Open the viewer when the program has ended
    #[arg(long)]
    view: bool,
    /// Open the viewer at once, and follow the recording in it
    #[arg(long, conflicts_with_all = ["view", "last"])]
    follow: bool,
    #[command(flatten)]
    serving: view::Serving,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM", value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

#[derive(clap::Args)]
struct MidRunFlags {
    /// With --replayable: keep only these frames, such as 600 or 10-20,35, and what they need of the past
    #[arg(long = "frames", id = "kept_frames", value_name = "SET", requires = "replayable")]
    frames: Option<NumberSet<FrameNumber>>,
    /// The key that captures the next frame, with --replayable and --paused or --frames
    #[arg(long, value_name = "KEY", default_value = "F12", requires = "replayable")]
    capture_key: String,
}

#[derive(clap::Args)]
struct CounterFlags {
    /// Also sample the GPU: counters with commas between, one of Intel's sets, or `all` for its sensors
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    counters: Vec<String>,
    /// How long one of those samples is
    #[arg(long, value_name = "SECONDS", default_value = "0.01", value_parser = nanoseconds, requires = "counters")]
    counter_period: u64,
    /// The GPU to sample: a card, such as card1, or a PCI address [default: the first]
    #[arg(long, value_name = "GPU", requires = "counters")]
    device: Option<String>,
}

#[derive(clap::Args)]
struct FlightFlags {
    /// Be a flight recorder: keep only this long, and save it at a slow frame, a pipeline's drops, a crash or SIGUSR1
    #[arg(long, value_name = "SECONDS", value_parser = positive_nanoseconds, conflicts_with = "replayable")]
    last: Option<u64>,
    /// How many such windows to keep beside the capture, for slow frames (the worst) and for signals (the latest)
    #[arg(long, value_name = "N", default_value_t = 5, requires = "last", value_parser = clap::value_parser!(u16).range(1..))]
    keep: u16,
}

#[derive(clap::Args)]
struct WatchFlags {
    /// Run a chain of buGLe's filtersets, from ~/.bugle/filters [default: BUGLE_CHAIN]
    #[arg(long, value_name = "NAME")]
    chain: Option<String>,
    /// Draw the frame rate, a graph and the last slow frame's cause over the program
    #[arg(long)]
    hud: bool,
    /// Print the frame rate and the last slow frame's cause, or a pipeline's rates, latency and drops, once a second on standard error
    #[arg(long)]
    live: bool,
    /// Add a statistic to --hud and --live, such as "draws per frame"; may be repeated
    #[arg(long, value_name = "NAME")]
    show: Vec<String>,
}

fn positive_nanoseconds(text: &str) -> Result<u64, &'static str> {
    match nanoseconds(text)? {
        0 => Err("give more than 0"),
        ns => Ok(ns),
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Switch {
    On,
    Off,
}

fn gpu_detail() -> impl TypedValueParser<Value = Detail> {
    PossibleValuesParser::new(Detail::names()).try_map(|name| name.parse().map_err(|_| "no such detail"))
}

/// Where there is a report, it says this as a finding.
fn warn_of_unreplayable_functions(capture: &Capture) {
    for function in framelight_vocabulary::unreplayable_functions(capture, None) {
        terminal::warning(format_args!("{function} cannot be replayed, so replay's pictures may differ"));
    }
}

impl Record {
    pub fn run(self) -> ExitCode {
        ExitCode::from(self.record().unwrap_or_else(|error| {
            terminal::failure(&error);
            match error.downcast_ref() {
                Some(RecordError::Program(ProgramError::NotFound(_))) => NOT_FOUND,
                Some(RecordError::Program(ProgramError::CannotRun { .. })) => CANNOT_RUN,
                _ => OWN_FAILURE,
            }
        }))
    }

    fn is_mid_run(&self) -> bool {
        self.replayable && (self.paused || self.mid_run.frames.is_some())
    }

    /// Fails if the program ended before any of the frames that `--frames` names.
    fn check_frames_came(&self, path: &Path) -> anyhow::Result<()> {
        let Some(wanted) = &self.mid_run.frames else { return Ok(()) };
        let Ok(capture) = Capture::open(path) else { return Ok(()) };
        let reached = capture.pids().into_iter().map(|pid| capture.frames(pid)).max().unwrap_or(0);
        let missed: Vec<_> =
            wanted.spans().iter().map(|span| span.start().0).filter(|&first| first >= reached).collect();
        let Some(first) = missed.iter().min() else { return Ok(()) };
        let message = format!("{}: the program ended before frame {first} did", path.display());
        anyhow::ensure!(
            missed.len() < wanted.spans().len(),
            "{message}; a plain `framelight record` says how many frames it has, and they count from 0"
        );
        terminal::warning(message);
        Ok(())
    }

    /// Where there is a report, it says this itself.
    fn warn_if_never_started(&self, path: &Path) {
        let Ok(capture) = Capture::open(path) else { return };
        if was_started(capture.facts()) {
            return;
        }
        let remedy = if self.replayable {
            format!("press {} or run `framelight control capture`", self.mid_run.capture_key)
        } else {
            "run `framelight control start`".into()
        };
        terminal::warning(format_args!(
            "{}: nothing was recorded, since it was paused to the end; {remedy} while the program runs",
            path.display()
        ));
    }

    fn program(&self) -> anyhow::Result<Program> {
        let is_misplaced =
            |pair: &[OsString]| pair[0] == "-o" && pair[1].as_encoded_bytes().ends_with(b".frl");
        if self.output.is_none() && self.command.windows(2).any(is_misplaced) {
            terminal::note(
                "that -o goes to the program; put framelight's own flags before the program's name",
            );
        }
        let mut program = Program::find(self.command.clone()).map_err(RecordError::from)?;
        program.gpu = self.gpu;
        program.is_sampled = self.sample;
        program.target_frame_ns = self.frames.target_frame_ns;
        program.frames_at = self.frames.frames_at.clone();
        program.starts_paused = self.paused;
        program.is_in_flight = self.flight.last.is_some();
        program.follows_waits = self.waits == Switch::On;
        for span in self.mid_run.frames.iter().flat_map(NumberSet::spans) {
            program.frames.push(span.start().0..=span.end().0);
        }
        anyhow::ensure!(
            !self.is_mid_run() || program.frames_at.is_none(),
            "a capture in mid-run takes the frames that the program presents; leave out --frames-at"
        );
        program.options = Options::REPLAYABLE.when(self.replayable)
            | Options::MID_RUN.when(self.is_mid_run())
            | Options::ONLY_VULKAN.when(self.only_vulkan)
            | Options::KERNEL_SAMPLES.when(self.sample_kernels)
            | (Options::ERRORS | Options::CHECKS).when(self.check);
        if self.sample
            && let Some(cause) = framelight_record::kernel_refusal()
        {
            terminal::note(format_args!("the kernel will not sample ({cause}), {SAMPLING_BY_PROBE}"));
        }
        Ok(program)
    }

    fn watch_options(&self) -> anyhow::Result<WatchOptions> {
        let chain_name = self.watch.chain.clone().or_else(chain::named_by_environment);
        Ok(WatchOptions {
            chain: chain_name.as_deref().map(stats::load_chain).transpose()?,
            has_hud: self.watch.hud,
            is_live: self.watch.live,
            statistics: self.watch.show.clone(),
        })
    }

    fn start_counters(&self) -> anyhow::Result<Option<CounterSampling>> {
        let CounterFlags { counters, counter_period, device } = &self.counters;
        if counters.is_empty() {
            return Ok(None);
        }
        let request = CounterRequest {
            names: counters.clone(),
            period_ns: *counter_period,
            device: device.clone(),
            ..CounterRequest::default()
        };
        Ok(Some(CounterSampling::start(&request)?))
    }

    /// A pipe or a device cannot be read back, and so gets no report.
    fn report(&self, path: &Path, was_written: bool) {
        if !path.is_file() {
            if !self.quiet && was_written {
                terminal::note(format_args!("{} cannot be read back, so there is no report", path.display()));
            }
        } else if !self.quiet {
            match Capture::open(path) {
                Ok(capture) => {
                    // A closed standard error must not change the program's exit status.
                    let _ =
                        report::print_text(&mut anstream::stderr(), path, &capture, &Scope::of(None), false);
                    super::warn_of_damage(path, &capture);
                }
                Err(error) => terminal::warning(error),
            }
        } else if self.replayable
            && let Ok(capture) = Capture::open(path)
        {
            warn_of_unreplayable_functions(&capture);
        }
    }

    fn record(self) -> anyhow::Result<u8> {
        let mut program = self.program()?;
        let mut watcher = Watcher::prepare(&self.watch_options()?, &mut program)?;
        program.is_watched = watcher.is_some() || self.follow;
        let mut viewer = None;
        let key = &self.mid_run.capture_key;
        let mut on_created = |path: &Path| {
            if self.follow {
                viewer = Some(follow::Beside::start(path, &self.serving)?);
            }
            if self.paused && !self.quiet {
                let pid = std::process::id();
                terminal::note(if self.replayable {
                    format!("waiting; {key} or `framelight control capture --pid {pid}` captures a frame")
                } else {
                    format!("paused; `framelight control start --pid {pid}` starts recording")
                });
            }
            Ok(())
        };
        let extras = Extras {
            watcher: watcher.as_mut(),
            counters: self.start_counters()?,
            flight: self
                .flight
                .last
                .map(|length_ns| FlightOptions { length_ns, keep: self.flight.keep.into() }),
            capture_key: self.is_mid_run().then(|| CaptureKey::new(key, self.watch.hud)).transpose()?,
            is_steerable: true,
            on_created: Some(&mut on_created),
        };
        let (path, outcome) = capture(&program, self.output.as_deref(), program.path(), extras)?;
        if let Some(watcher) = watcher
            && let Err(error) = watcher.finish(Capture::open(&path).ok().as_ref())
        {
            terminal::warning(format_args!("{error:#}"));
        }
        self.report(&path, outcome.write_error.is_none());
        if self.frames.frames_at.is_some()
            && let Ok(mut capture) = Capture::open(&path)
            && let Err(reason) = self.frames.apply(&mut capture)
        {
            terminal::warning(reason);
        }
        if let Some(error) = outcome.write_error {
            if error.get_ref().is_some_and(|cause| cause.is::<LostWindows>()) {
                return Err(error.into());
            }
            anyhow::bail!(
                "{}: the capture is incomplete, because writing failed: {error}; make room or choose another place with -o",
                path.display()
            );
        }
        self.check_frames_came(&path)?;
        if self.quiet && self.paused {
            self.warn_if_never_started(&path);
        }
        if self.view {
            // Standard output is the program's.
            view::serve(
                &path,
                Arc::new(Capture::open(&path)?),
                None,
                None,
                &self.serving,
                &mut io::stderr(),
            )?;
        }
        if let Some(viewer) = viewer
            && !outcome.was_told_to_stop
        {
            viewer.wait()?;
        }
        Ok(match outcome.status {
            Status::Code(code) => code as u8,
            Status::Signal(signal) => 128 + signal as u8,
        })
    }
}
