//! One module for each command.

pub mod check;
pub mod control;
pub mod counters;
pub mod demo;
pub mod diff;
pub mod doctor;
pub mod dump;
pub mod export;
pub mod follow;
mod frame_flags;
mod held_frames;
pub mod manual;
pub mod monitor;
pub mod profile;
pub mod query;
pub mod record;
pub mod replay;
pub mod report;
pub mod serve;
pub mod stats;
pub mod top;
pub mod view;

use crate::terminal;
use anyhow::{anyhow, ensure};
use clap::ValueHint;
use frame_flags::FrameFlags;
use framelight_analysis::scope::Scope;
use framelight_capture::Capture;
use framelight_export::output::protect;
use signal_hook::consts::{SIGINT, SIGTERM};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

/// The capture that a command reads.
#[derive(clap::Args)]
pub struct Source {
    /// A capture made by `record`, an apitrace or cairo-trace file, a u_trace log, a .gsttrace or an Intel OA
    /// recording
    #[arg(value_hint = ValueHint::FilePath)]
    file: PathBuf,
    /// Only this process, in a capture that has several
    #[arg(long)]
    pid: Option<u32>,
    #[command(flatten)]
    frames: FrameFlags,
    /// Set by a command that needs only the totals of an OA recording, which are far quicker to read.
    #[arg(skip)]
    skips_samples: bool,
}

impl Source {
    fn open(&self) -> anyhow::Result<Arc<Capture>> {
        let mut capture = framelight_import::open(&self.file, !self.skips_samples)?;
        if let Some(pid) = self.pid {
            let known = capture.pids();
            ensure!(
                known.contains(&pid),
                "{}: process {pid} made no calls; choose among {known:?}",
                self.file.display()
            );
        }
        self.frames.apply(&mut capture).map_err(|reason| anyhow!("{}: {reason}", self.file.display()))?;
        note_growth(&self.file, &capture);
        Ok(Arc::new(capture))
    }

    /// Runs `action`, then warns of the damage that it met.
    fn read(&self, action: impl FnOnce(&Arc<Capture>) -> anyhow::Result<()>) -> anyhow::Result<()> {
        let capture = self.open()?;
        let outcome = action(&capture);
        warn_of_damage(&self.file, &capture);
        outcome
    }
}

/// The time that a command is narrowed to.
#[derive(clap::Args)]
pub struct Span {
    /// Leave out what came before this many seconds into the recording
    #[arg(long, value_name = "SECONDS", value_parser = nanoseconds)]
    from: Option<u64>,
    /// Leave out what came after this many seconds
    #[arg(long, value_name = "SECONDS", value_parser = nanoseconds)]
    till: Option<u64>,
}

/// Parses a time from the command line. It is in seconds unless it has a unit.
pub fn nanoseconds(seconds: &str) -> Result<u64, &'static str> {
    let (number, scale) = [("ms", 1e6), ("us", 1e3), ("s", 1e9)]
        .into_iter()
        .find_map(|(unit, scale)| Some((seconds.strip_suffix(unit)?, scale)))
        .unwrap_or((seconds, 1e9));
    let number = number.trim().parse::<f64>().ok().filter(|number| *number >= 0.0);
    number
        .map(|number| (number * scale).round() as u64)
        .ok_or("give a number of seconds, such as 2.5; or a unit, as in 20ms")
}

impl Span {
    fn scope(&self, source: &Source) -> anyhow::Result<Scope> {
        let span_ns = self.from.unwrap_or(0)..self.till.unwrap_or(u64::MAX);
        ensure!(!span_ns.is_empty(), "the span is empty; give a --till that is later than --from");
        Ok(Scope { span_ns, ..Scope::of(source.pid) })
    }

    fn ensure_begins_in(&self, capture: &Capture, file: &Path) -> anyhow::Result<()> {
        let end = framelight_analysis::units::duration(capture.duration_ns());
        ensure!(
            self.from.unwrap_or(0) <= capture.duration_ns(),
            "{}: it ends at {end}; give an earlier --from",
            file.display()
        );
        Ok(())
    }
}

/// The result of a command that passes or fails. A closed pipe is ignored, so that `check | head` cannot turn
/// a failure into a pass.
fn verdict(has_passed: bool, printed: anyhow::Result<()>) -> anyhow::Result<bool> {
    match printed {
        Err(error) if !crate::is_closed_pipe(&error) => Err(error),
        _ => Ok(has_passed),
    }
}

/// Becomes true at Ctrl-C or `SIGTERM`, so that a command can tidy up.
fn stop_flag() -> io::Result<Arc<AtomicBool>> {
    let flag = Arc::default();
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&flag))?;
    }
    Ok(flag)
}

fn note_growth(path: &Path, capture: &Capture) {
    if capture.is_growing() {
        let so_far = framelight_analysis::units::duration(capture.duration_ns());
        terminal::note(format_args!("{}: still recording, {so_far} so far", path.display()));
    }
}

fn warn_of_damage(path: &Path, capture: &Capture) {
    const MOST_SHOWN: usize = 10;
    let damage = capture.damage();
    for message in damage.iter().take(MOST_SHOWN) {
        terminal::warning(format_args!("{}: {message}", path.display()));
    }
    if let more @ 1.. = damage.len().saturating_sub(MOST_SHOWN) {
        terminal::warning(format_args!(
            "{}: and {more} more; `report --json` lists them all",
            path.display()
        ));
    }
}

/// Writes results to standard output, buffered.
fn print(write: impl FnOnce(&mut dyn Write) -> anyhow::Result<()>) -> anyhow::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    write(&mut out)?;
    Ok(out.flush()?)
}

fn print_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    print(|out| Ok(writeln!(out, "{}", serde_json::to_string_pretty(value)?)?))
}

/// Writes a JSON array, an element a line, as the elements come.
#[derive(Default)]
pub struct JsonArray {
    is_open: bool,
}

impl JsonArray {
    fn push(&mut self, out: &mut dyn Write, element: &serde_json::Value) -> io::Result<()> {
        let separator = if self.is_open { ",\n " } else { "[" };
        self.is_open = true;
        write!(out, "{separator}{element}")
    }

    fn finish(self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "{}]", if self.is_open { "" } else { "[" })
    }
}
