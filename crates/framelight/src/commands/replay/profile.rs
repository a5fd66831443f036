use super::Source;
use crate::commands::{print_json, protect};
use crate::terminal::{self, Screen, Stream};
use anyhow::Context;
use clap::ValueHint;
use framelight_analysis::profile::{Comparison, Summary};
use framelight_capture::Capture;
use framelight_replay::Grouping;
use serde_json::json;
use std::io::Write;
use std::path::PathBuf;

#[derive(Clone, Copy, clap::ValueEnum)]
enum By {
    /// The program's debug groups and markers
    Markers,
    /// No ranges but frames and draws
    Draws,
    /// Each run of draws with one shader program
    Programs,
    /// Each run of work on one render target
    Targets,
}

/// Replays a capture, and measures the CPU time, the GPU time and the pixels of each draw
///
/// It prints them by shader program and by frame, and writes a capture for `view` and `query`.
#[derive(clap::Args)]
pub struct Profile {
    #[command(flatten)]
    source: Source,
    /// Where to write the profile, replacing what is there
    #[arg(short, long, value_name = "OUT", value_hint = ValueHint::FilePath)]
    output: PathBuf,
    /// What makes a range, besides frames and draws
    #[arg(long, value_name = "WHAT", default_value = "markers")]
    by: By,
    /// Show where this differs from an earlier profile of the same capture, as from another driver
    #[arg(long, value_name = "PROFILE", value_hint = ValueHint::FilePath)]
    compare: Option<PathBuf>,
    /// Print the results as JSON
    #[arg(long)]
    json: bool,
}

impl Profile {
    pub fn run(self) -> anyhow::Result<()> {
        let grouping = match self.by {
            By::Markers => Grouping::Markers,
            By::Draws => Grouping::Draws,
            By::Programs => Grouping::Programs,
            By::Targets => Grouping::Targets,
        };
        let other = self.compare.as_ref().map(|path| anyhow::Ok((path, Capture::open(path)?))).transpose()?;
        other.as_ref().map(|(path, _)| protect(path, "the earlier profile", &self.output)).transpose()?;
        self.source.read(|capture| {
            protect(&self.source.file, "the capture", &self.output)?;
            self.source.replay(capture, |replayer| replayer.profile(&self.output, grouping))?;
            let profile = Capture::open(&self.output)?;
            let summary = Summary::of(&profile);
            let compare = |(path, other): &(&PathBuf, Capture)| {
                Comparison::of(other, &profile).with_context(|| path.display().to_string())
            };
            let comparison = other.as_ref().map(compare).transpose()?;
            if self.json {
                return print_json(&json!({ "profile": summary, "comparison": comparison }));
            }
            let mut out = anstream::stdout();
            let mut screen = Screen::new(out.columns());
            terminal::profile::draw(&mut screen, &summary, comparison.as_ref(), &self.output);
            Ok(out.write_all(screen.text().as_bytes())?)
        })
    }
}
