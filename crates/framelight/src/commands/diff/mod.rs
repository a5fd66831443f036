mod content;
mod pictures;
mod text;

use super::view::{self, Serving};
use super::{FrameFlags, Source, print, print_json, verdict, warn_of_damage};
use crate::terminal::{Screen, Stream};
use anyhow::{Context, ensure};
use clap::ValueHint;
use framelight_analysis::calls::number_set::NumberSet;
use framelight_analysis::diff::{Comparison, Rule, Run};
use framelight_capture::{CallId, FrameNumber};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// Says what changed between two captures, or two folders of runs, and fails on a regression
///
/// Five runs a side, recorded in turn, tell a real change from noise. With --calls, --state or --screenshots
/// it compares those instead, and the exit status is 1 if they differ.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("content").conflicts_with_all(["markdown", "view", "all", "threshold", "significance", "noise", "judge"]))]
pub struct Diff {
    /// A capture, or a folder of them
    #[arg(value_hint = ValueHint::AnyPath)]
    before: PathBuf,
    /// The same, after the change
    #[arg(value_hint = ValueHint::AnyPath)]
    after: PathBuf,
    /// The least growth of a figure that is a regression
    #[arg(long, value_name = "PERCENT", value_parser = percentage, default_value_t = 100.0 * Rule::DEFAULT.threshold)]
    threshold: f64,
    /// The accepted chance of calling an unchanged program a regression
    #[arg(long, value_name = "PERCENT", value_parser = percentage, default_value_t = 100.0 * Rule::DEFAULT.significance)]
    significance: f64,
    /// How much runs are assumed to vary, if a side has fewer than three
    #[arg(long, value_name = "PERCENT", value_parser = percentage, default_value_t = 100.0 * Rule::DEFAULT.noise)]
    noise: f64,
    /// Also fail if this range's time grew, as in range:update; may be repeated
    #[arg(long, value_name = "range:PATH", value_parser = range_path)]
    judge: Vec<String>,
    /// Show every figure, not only those that changed most
    #[arg(long)]
    all: bool,
    /// Print the results as JSON
    #[arg(long)]
    json: bool,
    /// Print them as Markdown, for a pull request
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    /// Show them in the viewer, beside the last of the later runs
    #[arg(long, conflicts_with_all = ["json", "markdown"])]
    view: bool,
    #[command(flatten)]
    serving: Serving,
    /// Compare the calls, without their addresses
    #[arg(long, group = "content")]
    calls: bool,
    /// Compare OpenGL's state after this call, or after one call of each side
    #[arg(long, value_name = "N[,M]", value_delimiter = ',', group = "content")]
    state: Vec<CallId>,
    /// Replay both and compare their frames. A side may also be a folder of PNG files
    #[arg(long, group = "content")]
    screenshots: bool,
    /// The frames whose calls or pictures are compared, such as 7 or 10-20,35
    #[arg(long, value_name = "SET", requires = "content", conflicts_with = "state")]
    frames: Option<NumberSet<FrameNumber>>,
    /// How far a channel of a pixel may be off, from 0 to 1
    #[arg(long, value_name = "SHARE", default_value_t = 0.0, requires = "screenshots")]
    fuzz: f64,
    /// Save a picture of each frame that differs in this folder, with the differences in red
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath, requires = "screenshots")]
    images: Option<PathBuf>,
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    match text.trim_end_matches('%').parse::<f64>() {
        Ok(percent) if percent >= 0.0 && percent.is_finite() => Ok(percent),
        _ => Err("give a percentage, such as 5 or 2.5%"),
    }
}

fn range_path(text: &str) -> Result<String, &'static str> {
    text.strip_prefix("range:").map(Into::into).ok_or("give a range, as in range:update")
}

/// In order of name. Hidden files are left out.
fn files_in(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let entries =
        std::fs::read_dir(folder).with_context(|| format!("{}: cannot read the folder", folder.display()))?;
    let mut files: Vec<_> = entries
        .flatten()
        .filter(|entry| !entry.file_name().to_string_lossy().starts_with('.'))
        .map(|entry| entry.path())
        .filter(|path| path.is_file())
        .collect();
    files.sort();
    Ok(files)
}

fn source(file: &Path) -> Source {
    Source { file: file.into(), pid: None, frames: FrameFlags::default(), skips_samples: true }
}

/// In a folder that has any .frl files, only those count, so that logs may lie beside them.
pub fn captures_of(side: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let mut files = if side.is_dir() { files_in(side)? } else { vec![side.into()] };
    let is_own = |file: &PathBuf| file.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("frl"));
    if files.iter().any(is_own) {
        files.retain(is_own);
    }
    ensure!(
        !files.is_empty(),
        "{}: the folder has no captures; record some into it with `framelight record -o`",
        side.display()
    );
    Ok(files)
}

fn run_of(file: &Path) -> anyhow::Result<Run> {
    let capture = source(file).open()?;
    let run = Run::of(&capture, None);
    warn_of_damage(file, &capture);
    ensure!(
        !capture.pids().is_empty() || capture.facts().counter_set.is_some(),
        "{}: nothing was recorded in it; `framelight report` says why",
        file.display()
    );
    Ok(run)
}

fn runs_of(files: &[PathBuf]) -> anyhow::Result<Vec<Run>> {
    files.iter().map(|file| run_of(file)).collect()
}

impl Diff {
    fn rule(&self) -> anyhow::Result<Rule> {
        ensure!(
            self.significance > 0.0 && self.significance <= 50.0,
            "--significance is over 0 and at most 50"
        );
        ensure!(self.noise > 0.0, "--noise is over 0, since no two runs are the same");
        Ok(Rule {
            threshold: self.threshold / 100.0,
            significance: self.significance / 100.0,
            noise: self.noise / 100.0,
        })
    }

    /// Returns whether it passed.
    pub fn run(self) -> anyhow::Result<bool> {
        if self.calls {
            return content::calls(&self);
        } else if !self.state.is_empty() {
            return content::state(&self);
        } else if self.screenshots {
            return pictures::compare(&self);
        }
        let rule = self.rule()?;
        let before = captures_of(&self.before)?;
        let after = captures_of(&self.after)?;
        let comparison = Comparison::with_ranges(&runs_of(&before)?, &runs_of(&after)?, rule, &self.judge);
        for path in &self.judge {
            ensure!(
                comparison.regression
                    || comparison.changes.iter().any(|change| change.is_time_of_range(path)),
                "there is no time of a range {path} to compare; `diff --all` lists the ranges"
            );
        }
        let printed = match after.last() {
            Some(last) if self.view => view::serve(
                last,
                source(last).open()?,
                None,
                Some(&comparison),
                &self.serving,
                &mut io::stdout(),
            ),
            _ if self.json => print_json(&comparison),
            _ if self.markdown => print(|out| Ok(text::markdown(out, &comparison, self.all)?)),
            _ => {
                let mut out = anstream::stdout();
                let mut screen = Screen::new(out.columns());
                text::draw(&mut screen, &comparison, self.all);
                out.write_all(screen.text().as_bytes()).map_err(Into::into)
            }
        };
        verdict(!comparison.regression, printed)
    }
}
