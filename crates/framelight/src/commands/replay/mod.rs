//! The commands that run a capture again.

mod backends;
mod play;
mod state;
mod trim;
mod viewer;

pub use play::Replay;
pub use state::{State, write_changes};
pub use trim::Trim;
pub use viewer::ForViewer;

use super::Source;
use crate::terminal;
use anyhow::{Context, anyhow};
use framelight_analysis::calls::number_set::NumberSet;
use framelight_analysis::calls::{describe, with_call};
use framelight_analysis::findings;
use framelight_analysis::objects::read_labels;
use framelight_analysis::units::counted;
use framelight_capture::{ApiName, Capture, FrameNumber};
use framelight_replay::{Error, Fidelity, Frames, Replayer};
use std::path::{Path, PathBuf};
use std::process::Command;

/// The child process in which the driver runs.
#[derive(clap::Args)]
pub struct Player {
    folder: PathBuf,
}

impl Player {
    pub fn run(self) -> anyhow::Result<()> {
        Ok(framelight_replay::serve(&self.folder)?)
    }
}

fn replayer(capture: &Capture, pid: u32) -> Replayer<'_> {
    let child = || {
        // This path lasts even if the binary has been replaced meanwhile.
        let mut command = Command::new(format!("/proc/{}/exe", std::process::id()));
        command.arg("player");
        Ok(command)
    };
    Replayer { capture, pid, child }
}

/// Says which call a crash was in.
fn explain(capture: &Capture, error: Error) -> anyhow::Error {
    let Error::Crash { signal, call } = error else { return error.into() };
    let text = with_call(capture, call, |call| {
        format!(", {}", describe::call_text(&call, &read_labels(capture), 240))
    })
    .unwrap_or_default();
    anyhow!(
        "the driver died of {} in call {call}{text}; `framelight state --call {}` shows the state just before",
        findings::signal_name(signal),
        call.saturating_sub(1)
    )
}

impl Source {
    /// The one process that is to be replayed or exported: the chosen one, or the only one that draws.
    pub(super) fn process(&self, capture: &Capture) -> anyhow::Result<u32> {
        let has_context = |pid: &u32| {
            capture
                .facts()
                .contexts
                .iter()
                .any(|context| context.pid == *pid && context.api != ApiName::Vulkan)
        };
        let mut candidates = self.pid.map_or_else(|| capture.pids(), |pid| vec![pid]);
        for is_likelier in
            [&has_context as &dyn Fn(&u32) -> bool, &|&pid| capture.presented(pid, FrameNumber(0)).is_some()]
        {
            if candidates.iter().any(is_likelier) {
                candidates.retain(is_likelier);
            }
        }
        match candidates[..] {
            [] => Err(anyhow!("{}: it holds no calls", self.file.display())),
            [only] => Ok(only),
            _ => Err(anyhow!(
                "{}: several processes draw; choose among {candidates:?} with --pid",
                self.file.display()
            )),
        }
    }

    /// Asks something of a replay, and warns of whatever made it differ from the program's own run.
    pub(super) fn replay<T>(
        &self,
        capture: &Capture,
        ask: impl FnOnce(Replayer) -> Result<(T, Fidelity), Error>,
    ) -> anyhow::Result<(T, Fidelity)> {
        let asked = ask(replayer(capture, self.process(capture)?)).map_err(|error| explain(capture, error));
        let (answer, fidelity) = asked.with_context(|| self.file.display().to_string())?;
        let warn = |text: String| terminal::warning(format_args!("{}: {text}", self.file.display()));
        let known = capture.damage();
        for message in &fidelity.damage {
            if !known.contains(message) {
                warn(message.clone());
            }
        }
        for (function, &count) in &fidelity.unsupported {
            warn(format!(
                "{function} cannot be replayed here, so the pictures may differ ({} left out)",
                counted(count, "call")
            ));
        }
        if fidelity.missing_data > 0 {
            warn(format!(
                "the data of {} is missing, and zeros stood in for it",
                counted(fidelity.missing_data, "call")
            ));
        }
        if fidelity.left_out > 0 {
            warn(format!(
                "{} could not run, for want of an object or of data",
                counted(fidelity.left_out, "call")
            ));
        }
        if let Some(first) = fidelity.first_changed_readback {
            let changed = fidelity.changed_readbacks;
            let all = counted(fidelity.readbacks, "readback");
            warn(format!("{changed} of {all} gave other data than the program got, first in call {first}"));
        }
        Ok((answer, fidelity))
    }
}

pub fn frames(set: &NumberSet<FrameNumber>) -> Frames {
    Frames(set.spans().to_vec())
}

pub fn make_folder(folder: Option<&Path>) -> anyhow::Result<()> {
    let Some(folder) = folder else { return Ok(()) };
    std::fs::create_dir_all(folder).with_context(|| format!("{}: cannot make the folder", folder.display()))
}
