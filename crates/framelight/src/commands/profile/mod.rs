mod passes;

use super::{Source, print_json, protect};
use crate::terminal::{self, Screen, Stream};
use anyhow::{Context, bail, ensure};
use clap::ValueHint;
use framelight_analysis::gpu::passes::{counters_for, usual_metrics};
use framelight_analysis::gpu::profile::{Comparison, Summary};
use framelight_analysis::report::Report;
use framelight_analysis::scope::Scope;
use framelight_analysis::survey::Survey;
use framelight_capture::Capture;
use framelight_formulas::{derived, suggest};
use framelight_gpu_queries::{Grouping, Request, portable};
use framelight_record::Program;
use framelight_wire::options::Options;
use serde_json::json;
use std::ffi::OsString;
use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;

#[derive(Clone, Copy, clap::ValueEnum)]
enum By {
    /// The program's debug groups, labels and NVTX ranges
    Markers,
    /// Those, and each draw
    Draws,
    /// Each run of draws with one shader program or pipeline
    Programs,
    /// Each run of work on one render target
    Targets,
}

/// Measures each range of a capture or of a program, in as many passes as the metrics need
///
/// A capture is replayed for each pass, and a program is run again, so it must do the same each time. The
/// result is a capture for `view` and `query`. `counters list` names the metrics.
#[derive(clap::Args)]
#[command(override_usage = "framelight profile -o OUT [OPTIONS] (FILE | -- PROGRAM...)")]
pub struct Profile {
    /// A replayable capture, or an apitrace file
    #[arg(value_hint = ValueHint::FilePath, required_unless_present = "command")]
    file: Vec<PathBuf>,
    /// The program and its arguments; what it prints goes to standard error
    #[arg(last = true, value_name = "PROGRAM", value_hint = ValueHint::CommandWithArguments, conflicts_with = "file")]
    command: Vec<OsString>,
    /// Where to write the profile, replacing what is there
    #[arg(short, long, value_name = "OUT", value_hint = ValueHint::FilePath)]
    output: PathBuf,
    /// What to measure, with commas between; or `all` [default: the portable metrics, and CUDA's speed of light]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    metrics: Option<Vec<String>>,
    /// What makes a range, besides frames
    #[arg(long, value_name = "WHAT", default_value = "markers")]
    by: By,
    /// Find each OpenGL range's limiter, by replaying it with one stage starved at a time
    #[arg(long)]
    experiments: bool,
    /// Collect at most this many counters at once, where they would disturb each other
    #[arg(long, value_name = "N")]
    counters_per_pass: Option<NonZeroUsize>,
    /// Measure only the CUDA kernels that have this in their names
    #[arg(long, value_name = "TEXT")]
    kernel: Option<String>,
    /// Measure only this many launches of them
    #[arg(long, value_name = "N")]
    launches: Option<u64>,
    /// Only this process, in a capture that has several
    #[arg(long, conflicts_with = "command")]
    pid: Option<u32>,
    /// Show where this differs from an earlier profile of the same capture, as from another driver
    #[arg(long, value_name = "PROFILE", value_hint = ValueHint::FilePath, conflicts_with = "command")]
    compare: Option<PathBuf>,
    /// Print the results as JSON
    #[arg(long)]
    json: bool,
}

/// Puts framelight's own names right in their letter case, and refuses one that is misspelt.
pub fn checked_metrics(given: &[String]) -> anyhow::Result<Vec<String>> {
    let own: Vec<_> =
        portable::ALL.into_iter().chain(derived::all().iter().map(|derived| derived.name)).collect();
    let check = |name: &str| match own.iter().find(|own| own.eq_ignore_ascii_case(name)) {
        None if name.to_lowercase().starts_with("gpu.") => {
            bail!("there is no metric {name}; {}", suggest(name, own.iter().copied()))
        }
        found => Ok(found.copied().unwrap_or(name).to_owned()),
    };
    let names: Vec<_> = given
        .iter()
        .map(|name| name.trim())
        .filter(|name| !name.is_empty())
        .map(check)
        .collect::<Result<_, _>>()?;
    ensure!(!names.is_empty(), "--metrics names none; `framelight counters list` has them");
    Ok(names)
}

impl Profile {
    fn measure(&self) -> anyhow::Result<()> {
        let asked = self.metrics.as_deref().map(checked_metrics).transpose()?;
        let request = Request {
            names: counters_for(asked.as_deref().unwrap_or(&usual_metrics())),
            grouping: [Grouping::Markers, Grouping::Draws, Grouping::Programs, Grouping::Targets]
                [self.by as usize],
            level: None,
            most_counters: self.counters_per_pass.map_or(usize::MAX, NonZeroUsize::get),
            is_first: true,
            kernel: self.kernel.clone().unwrap_or_default(),
            most_launches: self.launches.unwrap_or(u64::MAX),
        };
        let job = passes::Job { request, asked, output: &self.output, folder: tempfile::tempdir()? };
        let file = match &self.file[..] {
            [file] => file.clone(),
            [_, ..] => bail!("give one capture, or put `--` before a program and its arguments"),
            [] => {
                let mut program = Program::find(self.command.clone())?;
                protect(program.path(), "the program", &self.output)?;
                if !self.experiments {
                    return job.run_program(program);
                }
                (program.options, program.prints_to_error) = (Options::REPLAYABLE, true);
                crate::recording::capture(
                    &program,
                    Some(&job.folder.path().join("program.frl")),
                    program.path(),
                    Default::default(),
                )?
                .0
            }
        };
        let source = Source { file, pid: self.pid, skips_samples: false };
        source.read(|capture| {
            protect(&source.file, "the capture", &self.output)?;
            let has_gl = capture.names().functions().any(|(_, function)| function.api == "gl");
            ensure!(
                has_gl || !self.file.is_empty(),
                "--experiments needs OpenGL, which the program did not use; leave it out"
            );
            job.replay(&source, capture, self.experiments)
        })
    }

    pub fn run(self) -> anyhow::Result<()> {
        let other = self.compare.as_ref().map(|path| anyhow::Ok((path, Capture::open(path)?))).transpose()?;
        other.as_ref().map(|(path, _)| protect(path, "the earlier profile", &self.output)).transpose()?;
        self.measure()?;
        let profile = Capture::open(&self.output)?;
        let (summary, report) =
            (Summary::of(&profile), Report::new(&profile, &Survey::run(&profile, &Scope::of(None)), 0));
        let compare = |(path, other): &(&PathBuf, Capture)| {
            Comparison::of(other, &profile).with_context(|| path.display().to_string())
        };
        let comparison = other.as_ref().map(compare).transpose()?;
        terminal::measured::warn(&report);
        if self.json {
            let Report { measured, findings, .. } = &report;
            return print_json(
                &json!({ "passes": measured.as_ref().map(|measured| measured.passes), "measured": measured, "profile": summary, "comparison": comparison, "findings": findings }),
            );
        }
        let mut out = anstream::stdout();
        let mut screen = Screen::new(out.columns());
        terminal::profile::draw(&mut screen, &summary, comparison.as_ref(), &report, &self.output);
        Ok(out.write_all(screen.text().as_bytes())?)
    }
}
