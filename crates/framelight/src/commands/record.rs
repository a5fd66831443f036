use super::{report, view};
use crate::live::{CounterSampling, CounterWishes, Live, Wishes};
use crate::terminal;
use anyhow::Context;
use clap::ValueHint;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use framelight_analysis::survey::Scope;
use framelight_capture::{Capture, CounterSample, Fact, Status};
use framelight_formats::vocabulary::ApiVocabulary;
use framelight_record::{
    Companion, Notice, Outcome, Picture, Probe, ProbeError, Program, ProgramError, RecordError,
};
use framelight_wire::control::Control;
use framelight_wire::options::Options;
use framelight_wire::tracepoint::Detail;
use std::cell::RefCell;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

const OWN_FAILURE: u8 = 125;
const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;
pub const SAMPLING_BY_PROBE: &str = "so only threads that make recorded calls are sampled, and less often; `sudo sysctl kernel.perf_event_paranoid=2` allows it";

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
    /// Also sample where CUDA kernels spend their time, by source line
    #[arg(long)]
    sample_kernels: bool,
    #[command(flatten)]
    counters: CounterWishes,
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

fn gpu_detail() -> impl TypedValueParser<Value = Detail> {
    let named =
        |name: String| Detail::ALL.into_iter().find(|detail| detail.name() == name).ok_or("no such detail");
    PossibleValuesParser::new(Detail::ALL.map(Detail::name)).try_map(named)
}

pub fn install_probe() -> Result<Probe, ProbeError> {
    Probe::install(include_bytes!(env!("FRAMELIGHT_EMBEDDED_PROBE")))
}

/// A file on a disk that was too full even to create it.
struct NoRoom(ErrorKind);

impl Write for NoRoom {
    fn write(&mut self, _: &[u8]) -> io::Result<usize> {
        Err(self.0.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Opens `chosen`, or else the first of `STEM.frl`, `STEM.1.frl` … that does not exist.
fn create(chosen: Option<&Path>, stem: &Path) -> anyhow::Result<(PathBuf, Box<dyn Write>)> {
    let (path, opened) = match chosen {
        Some(path) => (path.to_owned(), File::create(path)),
        None => (0..)
            .map(|number| {
                let mut name = stem.file_name().unwrap_or_default().to_owned();
                name.push(if number == 0 { ".frl".into() } else { format!(".{number}.frl") });
                (PathBuf::from(&name), File::create_new(name))
            })
            .find(|(_, opened)| !opened.as_ref().is_err_and(|error| error.kind() == ErrorKind::AlreadyExists))
            .context("every name is taken")?,
    };
    match opened {
        Ok(file) => Ok((path, Box::new(file))),
        Err(error) if matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => {
            Ok((path, Box::new(NoRoom(error.kind()))))
        }
        Err(error) => anyhow::bail!(
            "{}: cannot create the capture: {error}; choose another place with -o",
            path.display()
        ),
    }
}

/// Gives the capture's bytes to what runs beside the recording, as they are written.
struct Tee<'a> {
    out: Box<dyn Write>,
    live: Option<&'a RefCell<Live>>,
}

impl Write for Tee<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.out.write(bytes)?;
        self.live.inspect(|live| live.borrow_mut().feed(&bytes[..written]));
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// What runs beside a recording.
#[derive(Default)]
pub struct Beside<'a> {
    live: Option<&'a RefCell<Live>>,
    counters: Option<CounterSampling>,
}

struct Attendant<'a> {
    path: &'a Path,
    live: Option<&'a RefCell<Live>>,
    counters: Option<CounterSampling>,
}

impl Companion for Attendant<'_> {
    fn notice(&mut self, notice: Notice) {
        match notice {
            Notice::WaitingForLauncher { limit } => terminal::note(format_args!(
                "the program has ended with nothing recorded, but a child of it still runs; waiting up to {} s for its first call",
                limit.as_secs()
            )),
            Notice::WriteFailed(error) => terminal::warning(format_args!(
                "{}: cannot write: {error}; the program runs on unrecorded",
                self.path.display()
            )),
        }
    }

    fn steer(&mut self, now_ns: u64, controls: &[(u32, &Control)]) {
        self.live.inspect(|live| live.borrow_mut().steer(now_ns, controls));
    }

    fn contribute(&mut self, origin_ns: u64, is_last: bool) -> (Vec<Fact>, Vec<CounterSample>) {
        self.counters.as_mut().map(|counters| counters.take(origin_ns, is_last)).unwrap_or_default()
    }

    fn picture(&mut self, picture: Picture) {
        self.live.inspect(|live| live.borrow_mut().picture(picture));
    }
}

/// Records `program` into `chosen`, or a new file named after `stem`. Returns the file's path.
pub fn capture(
    program: &Program,
    chosen: Option<&Path>,
    stem: &Path,
    Beside { live, counters }: Beside,
) -> anyhow::Result<(PathBuf, Outcome)> {
    chosen.map(|output| super::protect(program.path(), "the program", output)).transpose()?;
    let probe = install_probe()?;
    let (path, out) = create(chosen, stem)?;
    let (out, attendant) = (Tee { out, live }, &mut Attendant { path: &path, live, counters });
    let outcome =
        framelight_record::record(program, &probe, out, Box::<ApiVocabulary>::default(), attendant)?;
    Ok((path, outcome))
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
        let mut program = Program::find(self.command).map_err(RecordError::from)?;
        (program.gpu, program.is_sampled) = (self.gpu, self.sample);
        if let Some(cause) = self.sample.then(framelight_record::kernel_refusal).flatten() {
            terminal::note(format_args!("the kernel will not sample ({cause}), {SAMPLING_BY_PROBE}"));
        }
        program.options = Options::REPLAYABLE.when(self.replayable)
            | Options::KERNEL_SAMPLES.when(self.sample_kernels)
            | (Options::ERRORS | Options::CHECKS).when(self.check);
        let live = Live::prepare(&self.wishes, &mut program)?.map(RefCell::new);
        let (path, outcome) = capture(
            &program,
            self.output.as_deref(),
            program.path(),
            Beside { live: live.as_ref(), counters: CounterSampling::start(self.counters)? },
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
