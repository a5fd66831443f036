mod passes;

use super::{FrameFlags, Source, print_json, protect};
use crate::terminal;
use anyhow::{Context, bail, ensure};
use clap::ValueHint;
use framelight_analysis::calls::number_set::NumberSet;
use framelight_analysis::gpu::passes::{counters_for, usual_metrics};
use framelight_analysis::gpu::profile::{Comparison, Summary};
use framelight_analysis::report::Report;
use framelight_analysis::scope::Scope;
use framelight_analysis::survey::Survey;
use framelight_capture::{ApiName, Capture, FrameNumber};
use framelight_formulas::{derived, suggest};
use framelight_gpu_queries::{Grouping, Request, portable};
use framelight_record::Program;
use framelight_wire::options::Options;
use serde_json::json;
use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;

#[derive(Clone, Copy, clap::ValueEnum)]
enum By {
    /// The program's debug groups, labels and NVTX ranges
    Markers,
    /// The markers, and each draw call
    Draws,
    /// Each sequence of draws that use one shader program or pipeline
    Programs,
    /// Each sequence of work on one render target
    Targets,
}

/// Measures GPU counters for each range of a capture or of a program, in as many passes as they need
///
/// For each pass a capture is replayed, or a program is run again, so the program must do the same work
/// each time. The result is a capture for `view` and `query`. `counters list` names the metrics.
#[derive(clap::Args)]
#[command(override_usage = "framelight profile -o OUT [OPTIONS] (FILE | -- PROGRAM...)")]
pub struct Profile {
    /// A replayable capture, or an apitrace file
    #[arg(value_hint = ValueHint::FilePath, required_unless_present = "command")]
    file: Vec<PathBuf>,
    /// The program and its arguments; what it prints goes to standard error
    #[arg(last = true, value_name = "PROGRAM", value_hint = ValueHint::CommandWithArguments)]
    #[arg(conflicts_with = "file")]
    command: Vec<OsString>,
    /// Where to write the profile, replacing what is there
    #[arg(short, long, value_name = "OUT", value_hint = ValueHint::FilePath)]
    output: PathBuf,
    /// The metrics to measure, separated by commas; or `all` [default: the portable `gpu.*` metrics, and
    /// CUDA's compute and memory throughput]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    metrics: Option<Vec<String>>,
    /// How to divide each frame into ranges
    #[arg(long, value_name = "WHAT", default_value = "markers")]
    by: By,
    /// Measure only these frames of OpenGL or Vulkan, such as 7 or 10-20,35
    #[arg(long, value_name = "SET")]
    frames: Option<NumberSet<FrameNumber>>,
    /// What to sort the ranges by: total, runs, order (in which they ran), or a metric's name
    #[arg(long, value_name = "COLUMN", default_value = "total")]
    sort: String,
    /// Find each OpenGL or Vulkan range's bottleneck, by replaying it with one pipeline stage made cheap at a time
    #[arg(long)]
    experiments: bool,
    /// Collect at most this many counters in one pass, for counters that disturb each other
    #[arg(long, value_name = "N")]
    counters_per_pass: Option<NonZeroUsize>,
    /// Measure only the CUDA kernels whose names contain this text
    #[arg(long, value_name = "TEXT")]
    kernel: Option<String>,
    /// Measure only this many kernel launches
    #[arg(long, value_name = "N")]
    launches: Option<u64>,
    /// Only this process, in a capture that has several
    #[arg(long, conflicts_with = "command")]
    pid: Option<u32>,
    /// Compare with an earlier profile of the same capture, such as one made with another driver
    #[arg(long, value_name = "PROFILE", value_hint = ValueHint::FilePath, conflicts_with = "command")]
    compare: Option<PathBuf>,
    /// Print the results as JSON
    #[arg(long)]
    json: bool,
}

/// The names given to `--metrics`. A built-in metric's is put in its proper case, or refused if misspelt.
pub fn checked_metrics(given: &[String]) -> anyhow::Result<Vec<String>> {
    let built_in: Vec<_> =
        portable::ALL.into_iter().chain(derived::all().iter().map(|derived| derived.name)).collect();
    let mut names = Vec::new();
    for name in given.iter().map(|name| name.trim()).filter(|name| !name.is_empty()) {
        if let Some(&proper) = built_in.iter().find(|proper| proper.eq_ignore_ascii_case(name)) {
            names.push(proper.to_owned());
        } else if name.to_lowercase().starts_with("gpu.") {
            bail!("there is no metric {name}; {}", suggest(name, built_in.iter().copied()));
        } else {
            names.push(name.to_owned());
        }
    }
    ensure!(!names.is_empty(), "--metrics names none; `framelight counters list` has them");
    Ok(names)
}

impl Profile {
    fn measure(&self) -> anyhow::Result<()> {
        let asked = self.metrics.as_deref().map(checked_metrics).transpose()?;
        let request = Request {
            names: counters_for(asked.as_deref().unwrap_or(&usual_metrics())),
            grouping: match self.by {
                By::Markers => Grouping::Markers,
                By::Draws => Grouping::Draws,
                By::Programs => Grouping::Programs,
                By::Targets => Grouping::Targets,
            },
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
                if !self.experiments && self.frames.is_none() {
                    return job.run_program(program);
                }
                // Those need a replay, so the program is recorded once and profiled as a capture.
                program.options = Options::REPLAYABLE;
                program.prints_to_error = true;
                let path = job.folder.path().join("program.frl");
                crate::recording::capture(&program, Some(&path), program.path(), Default::default())?;
                path
            }
        };
        let source = Source { file, pid: self.pid, frames: FrameFlags::default(), skips_samples: false };
        source.read(|capture| {
            protect(&source.file, "the capture", &self.output)?;
            let can_replay = capture.names().uses(ApiName::Gl) || capture.names().uses(ApiName::Vulkan);
            ensure!(
                can_replay || !self.file.is_empty(),
                "{} needs OpenGL or Vulkan, and the program used neither; leave it out",
                if self.experiments { "--experiments" } else { "--frames" }
            );
            let frames =
                self.frames.as_ref().map(|asked| source.choose_frames(capture, asked)).transpose()?;
            job.replay(&source, capture, frames.as_ref(), self.experiments)
        })
    }

    pub fn run(self) -> anyhow::Result<()> {
        let mut earlier = None;
        if let Some(path) = &self.compare {
            earlier = Some((path, Capture::open(path)?));
            protect(path, "the earlier profile", &self.output)?;
        }
        self.measure()?;
        let profile = Capture::open(&self.output)?;
        let summary = Summary::of(&profile);
        let mut report = Report::new(&profile, &Survey::run(&profile, &Scope::of(None)), 0);
        if let Some(measured) = &mut report.measured {
            // The profile has been written by now, and is good whatever its order.
            match terminal::measured::column(measured, &self.sort) {
                Ok(column) => measured.sort(&column),
                Err(error) => terminal::warning(error),
            }
        }
        let comparison = match &earlier {
            Some((path, earlier)) => {
                Some(Comparison::of(earlier, &profile).with_context(|| path.display().to_string())?)
            }
            None => None,
        };
        terminal::measured::warn(&report);
        if self.json {
            return print_json(&json!({
                "passes": report.measured.as_ref().map(|measured| measured.passes),
                "measured": report.measured,
                "profile": summary,
                "comparison": comparison,
                "findings": report.findings,
            }));
        }
        Ok(terminal::print(|screen| {
            terminal::profile::draw(screen, &summary, comparison.as_ref(), &report, &self.output)
        })?)
    }
}
