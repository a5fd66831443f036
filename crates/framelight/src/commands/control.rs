use super::{print, print_json};
use anyhow::{Context, bail};
use framelight_analysis::units::{counted, duration, printable};
use framelight_live::control::{Recorder, Request, State, Status, recorders};

/// Steers a running `record` of the same user
///
/// It returns once the recorder has done what was asked, and prints where the recording then stands.
#[derive(clap::Args)]
pub struct Control {
    action: Action,
    /// The process id of the recorder, if you are running several
    #[arg(long)]
    pid: Option<u32>,
    /// Print the status as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Action {
    /// Start a recording that is paused
    Start,
    /// Pause the recording; the program runs on
    Stop,
    /// Write a finished copy of the capture so far, or a flight recorder's window
    Save,
    /// Capture the next frame, in a recording with --replayable and --paused or --frames
    Capture,
    /// Finish the capture and end the recorder; the program runs on
    Detach,
    /// Only say where the recording stands
    Status,
}

/// The recorder with this pid or, with none, the user's only one.
pub fn find(pid: Option<u32>) -> anyhow::Result<Recorder> {
    let mut found = recorders()?;
    if let Some(pid) = pid {
        found.retain(|recorder| recorder.pid == pid);
        found.sort_by_key(Recorder::is_own);
        return found.pop().with_context(|| {
            format!("process {pid} is not a running recorder; give the pid of `framelight record`, not the program's")
        });
    }
    found.retain(Recorder::is_own);
    if found.len() > 1 {
        let pids: Vec<_> = found.iter().map(|recorder| recorder.pid.to_string()).collect();
        bail!("you are running {} recorders; choose among {} with --pid", pids.len(), pids.join(", "));
    }
    found.pop().context("you are running no recorder; start one with `framelight record`")
}

fn sentence(status: &Status) -> String {
    let state = match status.state {
        State::Recording => "recording",
        State::Paused => "paused",
        State::Detached => "detached",
        State::Finished => "finished",
    };
    format!(
        "{state}: {} (pid {}) to {}, by recorder {}; {} of {} recorded, with {} and {}",
        status.program,
        status.program_pid,
        status.file,
        status.pid,
        duration(status.recorded_ns),
        duration(status.elapsed_ns),
        counted(status.calls, "call"),
        counted(status.frames, "frame")
    )
}

impl Action {
    pub fn request(self) -> Request {
        match self {
            Self::Start => Request::Start,
            Self::Stop => Request::Stop,
            Self::Save => Request::Save,
            Self::Capture => Request::Capture,
            Self::Detach => Request::Detach,
            Self::Status => Request::Status,
        }
    }
}

impl Control {
    pub fn run(self) -> anyhow::Result<()> {
        let status = find(self.pid)?.ask(self.action.request())?;
        if self.json {
            return print_json(&status);
        }
        let line = match (self.action, status.last_frame) {
            (Action::Capture, Some(frame)) => format!("captured frame {frame} to {}", status.file),
            _ => status.saved.clone().unwrap_or_else(|| sentence(&status)),
        };
        print(|out| Ok(writeln!(out, "{}", printable(&line))?))
    }
}
