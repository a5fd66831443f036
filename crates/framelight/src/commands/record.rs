use super::{report, view};
use crate::live::{CounterSampling, CounterWishes, FlightWishes, Live, LostWindows, Wishes};
use crate::recording::{Beside, capture};
use crate::terminal;
use clap::ValueHint;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use framelight_analysis::scope::Scope;
use framelight_capture::{Capture, Status};
use framelight_record::{Program, ProgramError, RecordError};
use framelight_wire::options::Options;
use framelight_wire::tracepoint::Detail;
use std::cell::RefCell;
use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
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
    counters: CounterWishes,
    #[command(flatten)]
    flight: FlightWishes,
    #[command(flatten)]
    wishes: Wishes,
    /// Print no report
    #[arg(short, long)]
    quiet: bool,
    /// Open the viewer when the program has ended
    #[arg(long)]
    view: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM", value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Switch {
    On,
    Off,
}

fn gpu_detail() -> impl TypedValueParser<Value = Detail> {
    let named =
        |name: String| Detail::ALL.into_iter().find(|detail| detail.name() == name).ok_or("no such detail");
    PossibleValuesParser::new(Detail::ALL.map(Detail::name)).try_map(named)
}

/// Where there is a report, it says this as a finding.
fn warn_of_unreplayable_functions(capture: &Capture) {
    for (_, function) in
        capture.names().functions().filter(|(_, function)| !framelight_api::can_replay(&function.name))
    {
        terminal::warning(format_args!(
            "{} cannot be replayed, so replay's pictures may differ",
            function.name
        ));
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

    fn record(self) -> anyhow::Result<u8> {
        if self.output.is_none()
            && self
                .command
                .windows(2)
                .any(|pair| pair[0] == "-o" && pair[1].as_encoded_bytes().ends_with(b".frl"))
        {
            terminal::note(
                "that -o goes to the program; put framelight's own flags before the program's name",
            );
        }
        let mut program = Program::find(self.command).map_err(RecordError::from)?;
        (program.gpu, program.is_sampled, program.is_in_flight) =
            (self.gpu, self.sample, self.flight.last.is_some());
        program.follows_waits = self.waits == Switch::On;
        if let Some(cause) = self.sample.then(framelight_record::kernel_refusal).flatten() {
            terminal::note(format_args!("the kernel will not sample ({cause}), {SAMPLING_BY_PROBE}"));
        }
        program.options = Options::REPLAYABLE.when(self.replayable)
            | Options::KERNEL_SAMPLES.when(self.sample_kernels)
            | (Options::ERRORS | Options::CHECKS).when(self.check);
        let live = Live::prepare(&self.wishes, &mut program)?.map(RefCell::new);
        program.is_watched = live.is_some();
        let (path, outcome) = capture(
            &program,
            self.output.as_deref(),
            program.path(),
            Beside {
                live: live.as_ref(),
                counters: CounterSampling::start(self.counters)?,
                flight: Some(&self.flight),
            },
        )?;
        if let Some(Err(error)) =
            live.map(|live| live.into_inner().finish(Capture::open(&path).ok().as_ref()))
        {
            terminal::warning(format_args!("{error:#}"));
        }
        // A pipe or a device cannot be read back.
        if !self.quiet && path.is_file() {
            match Capture::open(&path) {
                Ok(capture) => {
                    let _ =
                        report::print_text(&mut anstream::stderr(), &path, &capture, &Scope::of(None), false);
                    super::warn_of_damage(&path, &capture);
                }
                Err(error) => terminal::warning(error),
            }
        } else if self.replayable && path.is_file() {
            Capture::open(&path).iter().for_each(warn_of_unreplayable_functions);
        } else if !self.quiet && outcome.write_error.is_none() {
            terminal::note(format_args!("{} cannot be read back, so there is no report", path.display()));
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
        if self.view {
            // Standard output is the program's.
            view::serve(
                &path,
                Arc::new(Capture::open(&path)?),
                None,
                None,
                &view::Serving::default(),
                &mut io::stderr(),
            )?;
        }
        Ok(match outcome.status {
            Status::Code(code) => code as u8,
            Status::Signal(signal) => 128 + signal as u8,
        })
    }
}
