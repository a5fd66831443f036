//! Measures framelight and its peers in one run. Only ratios carry over between machines.

mod cairo;
mod control;
mod debugger;
mod gl;
mod gstreamer;
mod length;
mod oa;
mod overlay;
mod pace;
mod regressions;
mod replay;
mod run;
mod viewer;
mod vulkan;
mod vulkan_replay;
mod waits;

use crate::shell;
use anyhow::ensure;
use clap::ValueEnum;
use std::path::PathBuf;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Group {
    /// What recording adds to a call and to start-up, and the file's size
    Record,
    /// Replayable recording, replay and `dump`
    Replay,
    /// What the overlay adds to a frame
    Overlay,
    /// What recording adds to a Vulkan command
    Vulkan,
    /// Replayable recording and replay of Vulkan, and waiting to capture a frame
    VulkanReplay,
    /// Stepping between draws, and a pixel's history
    Debugger,
    /// What recording adds to a GStreamer push
    Gstreamer,
    /// What recording adds to a cairo call, and what sampling adds
    Cairo,
    /// What following waits adds to locks, wakes, frames and the file
    Waits,
    /// What it adds to a frame to record its pacing and its display time
    Pace,
    /// What a paused recording adds to a call and to a push
    Paused,
    /// The viewer on a running recording: how soon a stall shows, and its memory
    Follow,
    /// The flight recorder over 100 million calls
    Flight,
    /// How often `diff` is right on a busy machine
    Diff,
    /// Reading a capture of 30 million calls, and peak memory
    Read,
    /// Peak memory at ten times the length, and the first row of a long table
    Length,
    /// The viewer on 30 million calls, in Chromium
    View,
    /// Decoding a recording of Intel's OA unit
    // Last, since its peer's output stays in this process, whose peak memory later children would inherit.
    Oa,
}

/// Where the programs under test are.
pub struct Bench {
    framelight: PathBuf,
    workloads: PathBuf,
    scratch: tempfile::TempDir,
    missed: usize,
}

enum Target {
    /// At most the peer's figure divided by this.
    Fraction {
        peer: f64,
        divisor: f64,
    },
    Below(f64),
    Above(f64),
    /// The peer's figure, which is only shown.
    Beside(f64),
}

fn fraction(divisor: f64) -> String {
    let rounded = |value: f64| (value * 10.0).round() / 10.0;
    if divisor < 1.0 { format!("{:.2}×", 1.0 / divisor) } else { format!("1/{}", rounded(divisor)) }
}

impl Bench {
    fn path(&self, name: &str) -> String {
        self.scratch.path().join(name).display().to_string()
    }

    fn workload(&self, name: &str, arguments: &[u64]) -> Vec<String> {
        let program = self.workloads.join(name).display().to_string();
        std::iter::once(program).chain(arguments.iter().map(u64::to_string)).collect()
    }

    fn framelight(&self, arguments: &[&str]) -> Vec<String> {
        let program = self.framelight.display().to_string();
        std::iter::once(program).chain(arguments.iter().map(|&argument| argument.into())).collect()
    }

    /// Prints a row of the table.
    fn report(&mut self, measure: &str, unit: &str, ours: f64, target: Target) {
        let figure = |value: f64| {
            if value < 100.0 { format!("{value:.1} {unit}") } else { format!("{value:.0} {unit}") }
        };
        let (holds, wanted) = match target {
            Target::Fraction { peer, divisor } => (ours * divisor <= peer, fraction(divisor)),
            Target::Beside(_) => (true, String::new()),
            Target::Above(limit) => (ours > limit, format!("over {limit} {unit}")),
            Target::Below(limit) => (ours < limit, format!("under {limit} {unit}")),
        };
        let (peer, ratio) = match target {
            Target::Fraction { peer, .. } | Target::Beside(peer) => (figure(peer), fraction(peer / ours)),
            Target::Above(_) | Target::Below(_) => (String::new(), String::new()),
        };
        if !holds {
            self.missed += 1;
        }
        let verdict = if holds { "yes" } else { "NO" };
        println!(
            "| {measure:<52} | {:>10} | {peer:>10} | {ratio:>8} | {wanted:>12} | {verdict:<5} |",
            figure(ours)
        );
    }
}

pub fn run(groups: &[Group]) -> anyhow::Result<()> {
    let workloads = shell::build_workloads()?;
    let scratch = tempfile::tempdir_in(shell::target_folder())?;
    let mut bench = Bench { framelight: shell::build_release()?, workloads, scratch, missed: 0 };

    println!(
        "| {:<52} | {:>10} | {:>10} | {:>8} | {:>12} | Holds |",
        "Measure", "framelight", "Peer", "Ratio", "Target"
    );
    println!("|{0:-<54}|{0:-<11}:|{0:-<11}:|{0:-<9}:|{0:-<13}:|{0:-<7}|", "");
    for group in Group::value_variants().iter().filter(|group| groups.is_empty() || groups.contains(group)) {
        match group {
            Group::Record => gl::recording(&mut bench)?,
            Group::Replay => replay::replaying(&mut bench)?,
            Group::Overlay => overlay::drawing(&mut bench)?,
            Group::View => viewer::viewing(&mut bench)?,
            Group::Vulkan => vulkan::recording(&mut bench)?,
            Group::VulkanReplay => vulkan_replay::replaying(&mut bench)?,
            Group::Debugger => debugger::stepping(&mut bench)?,
            Group::Gstreamer => gstreamer::recording(&mut bench)?,
            Group::Cairo => cairo::recording(&mut bench)?,
            Group::Waits => waits::following(&mut bench)?,
            Group::Pace => pace::following(&mut bench)?,
            Group::Paused => control::pausing(&mut bench)?,
            Group::Follow => control::following(&mut bench)?,
            Group::Oa => oa::reading(&mut bench)?,
            Group::Flight => regressions::flying(&mut bench)?,
            Group::Diff => regressions::comparing(&mut bench)?,
            Group::Length => length::growing(&mut bench)?,
            Group::Read => gl::reading(&mut bench)?,
        }
    }
    ensure!(bench.missed == 0, "{} of the targets did not hold", bench.missed);
    Ok(())
}
