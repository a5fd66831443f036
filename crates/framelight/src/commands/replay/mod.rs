//! The commands that run a capture again.

mod backends;
mod mesh;
mod pixel;
mod play;
mod state;
mod trim;
mod viewer;

pub use mesh::Mesh;
pub use pixel::Pixel;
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
use framelight_analysis::units::{counted, printable};
use framelight_capture::{ApiName, Capture, FrameNumber};
use framelight_replay::{Error, Fidelity, Frames, Replayer, Session};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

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

/// The command that starts a child. Its path lasts even if the binary has been replaced meanwhile.
fn launch() -> Vec<OsString> {
    vec![format!("/proc/{}/exe", std::process::id()).into(), "player".into()]
}

/// What made a replay differ from the program's own run, in sentences.
fn warnings(fidelity: &Fidelity) -> Vec<String> {
    let mut warnings = Vec::new();
    for (function, &count) in &fidelity.unsupported {
        let calls = counted(count, "call");
        warnings.push(format!(
            "{function} cannot be replayed here, so the pictures may differ ({calls} left out)"
        ));
    }
    if fidelity.missing_data > 0 {
        let calls = counted(fidelity.missing_data, "call");
        warnings.push(format!("the data of {calls} is missing, and zeros stood in for it"));
    }
    if fidelity.left_out > 0 {
        warnings.push(format!(
            "{} could not run, for want of an object or of data",
            counted(fidelity.left_out, "call")
        ));
    }
    for doubt in &fidelity.doubts {
        warnings.push(format!("{doubt}; the pictures may differ"));
    }
    if let Some(first) = fidelity.first_changed_readback {
        let changed = fidelity.changed_readbacks;
        let all = counted(fidelity.readbacks, "readback");
        warnings
            .push(format!("{changed} of {all} gave other data than the program got, first in call {first}"));
    }
    if let Some(first) = fidelity.changed_pictures.first() {
        let changed = fidelity.changed_pictures.len();
        let all = counted(fidelity.pictures, "frame");
        warnings.push(format!(
            "{changed} of {all} came out with other pixels than the program showed, first frame {first}"
        ));
    }
    // Most frames need none of it, and then their pictures prove so.
    let is_proven = fidelity.pictures > 0 && fidelity.changed_pictures.is_empty();
    if let Some(first) = fidelity.missing.first().filter(|_| !is_proven) {
        let others = if fidelity.missing.len() > 1 {
            format!(", and {} more", fidelity.missing.len() - 1)
        } else {
            String::new()
        };
        warnings.push(format!("the capture begins in mid-run, without {}{others}", printable(first)));
    }
    warnings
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
            let is_drawing =
                |api: &ApiName| *api != ApiName::Vulkan || capture.presented(*pid, FrameNumber(0)).is_some();
            capture.facts().contexts.iter().any(|context| context.pid == *pid && is_drawing(&context.api))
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
        self.replay_in(Session::new(launch), capture, ask)
    }

    fn replay_in<T>(
        &self,
        session: Session,
        capture: &Capture,
        ask: impl FnOnce(Replayer) -> Result<(T, Fidelity), Error>,
    ) -> anyhow::Result<(T, Fidelity)> {
        let asked = ask(Replayer::new(&session, capture, self.process(capture)?))
            .map_err(|error| explain(capture, error));
        let (answer, fidelity) = asked.with_context(|| self.file.display().to_string())?;
        let warn = |text: String| terminal::warning(format_args!("{}: {text}", self.file.display()));
        let known = capture.damage();
        for message in &fidelity.damage {
            if !known.contains(message) {
                warn(message.clone());
            }
        }
        for warning in warnings(&fidelity) {
            warn(warning);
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
