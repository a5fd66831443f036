//! The viewer of a capture that is still being recorded, for `view` and for `record --follow`.
//!
//! Beside `record`, the viewer is a process of its own, so that its work and its signals stay out of the recorder's.
//! It is not the recorder's child either, since a recorder waits for all its descendants. So it is started through a
//! launcher that ends at once, and two pipes tell each side of the other's end.

use super::control::{self, Action};
use super::replay::ForViewer;
use super::view::{self, Serving};
use anyhow::{Context, anyhow, ensure};
use clap::ValueEnum;
use framelight_capture::{Capture, OpenError};
use framelight_live::control::Request;
use framelight_viewer::{Host, Replayer};
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

const POLLING_INTERVAL: Duration = Duration::from_millis(20);

/// The recorder of the capture that is followed.
struct Steering {
    pid: Option<u32>,
    /// The capture's device and inode.
    file: (u64, u64),
}

impl Steering {
    fn ask(&self, action: &str) -> anyhow::Result<Option<String>> {
        let action = Action::from_str(action, false).map_err(|_| anyhow!("there is no action {action:?}"))?;
        let recorder = control::find(Some(self.pid.context("the capture does not name its recorder")?))?;
        // The capture may be written in a container, where that number is another process's.
        let written = std::fs::metadata(recorder.ask(Request::Status)?.file).ok();
        ensure!(
            written.is_some_and(|written| (written.dev(), written.ino()) == self.file),
            "this capture's recorder is out of reach, or its file has been moved"
        );
        Ok(recorder.ask(action.request())?.saved)
    }
}

impl Host for Steering {
    fn replayer(&self, capture: Arc<Capture>) -> Box<dyn Replayer> {
        Box::new(ForViewer::new(capture))
    }

    fn steer(&self, action: &str) -> Result<Option<String>, String> {
        self.ask(action).map_err(|error| format!("{error:#}"))
    }
}

pub fn serve(
    path: &Path,
    capture: Capture,
    pid: Option<u32>,
    serving: &Serving,
    out: &mut dyn Write,
) -> anyhow::Result<()> {
    let host = host_of(&capture)?;
    Ok(view::listen(path, "", serving, out)?.follow(path, capture, pid, host)?)
}

fn host_of(capture: &Capture) -> io::Result<Box<dyn Host>> {
    let metadata = capture.file().metadata()?;
    Ok(Box::new(Steering {
        pid: capture.facts().recording.recorder_pid,
        file: (metadata.dev(), metadata.ino()),
    }))
}

/// The viewer of `record --follow`. It ends when its standard input does.
#[derive(clap::Args)]
pub struct Follower {
    file: PathBuf,
    #[command(flatten)]
    serving: Serving,
    /// Only start the viewer, and end
    #[arg(long)]
    launch: bool,
}

fn follower_command(file: &Path, serving: &Serving) -> io::Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("follower").arg(format!("--port={}", serving.port.unwrap_or(0)));
    if serving.no_open {
        command.arg("--no-open");
    }
    command.arg(std::path::absolute(file)?);
    Ok(command)
}

impl Follower {
    pub fn run(self) -> anyhow::Result<()> {
        if self.launch {
            follower_command(&self.file, &self.serving)?.spawn()?;
            return Ok(());
        }
        std::thread::spawn(|| {
            let _ = io::copy(&mut io::stdin(), &mut io::sink());
            let _ = signal_hook::low_level::raise(signal_hook::consts::SIGTERM);
        });
        // Standard output is the pipe to the recorder, which starts the program once it hears that there is a port.
        let server = view::listen(&self.file, "", &self.serving, &mut io::stderr())?;
        writeln!(io::stdout())?;
        let capture = loop {
            match Capture::open(&self.file) {
                Err(OpenError::NotYetWritten { .. }) => {}
                Ok(capture) if capture.is_growing() && capture.facts().recording.recorder_pid.is_none() => {}
                opened => break opened?,
            }
            std::thread::sleep(POLLING_INTERVAL);
        };
        let host = host_of(&capture)?;
        Ok(server.follow(&self.file, capture, None, host)?)
    }
}

/// The recorder's hold on its viewer, which ends when this is dropped.
pub struct Beside {
    /// It has ended, and its two pipes now lead to the viewer.
    launcher: Child,
}

impl Beside {
    pub fn start(file: &Path, serving: &Serving) -> anyhow::Result<Self> {
        ensure!(file.is_file(), "{}: --follow needs a regular file; choose one with -o", file.display());
        let mut command = follower_command(file, serving)?;
        let mut launcher = command.arg("--launch").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        // Waiting would close it.
        let input = launcher.stdin.take();
        launcher.wait()?;
        launcher.stdin = input;
        let has_port = launcher.stdout.as_mut().is_some_and(|output| output.read_exact(&mut [0]).is_ok());
        ensure!(has_port, "the viewer did not start");
        Ok(Self { launcher })
    }

    /// Returns when the viewer has ended, or at Ctrl-C or `SIGTERM`.
    pub fn wait(mut self) -> anyhow::Result<()> {
        let is_stopped = super::stop_flag()?;
        let Some(mut output) = self.launcher.stdout.take() else { return Ok(()) };
        let reader = std::thread::spawn(move || io::copy(&mut output, &mut io::sink()));
        while !reader.is_finished() && !is_stopped.load(Relaxed) {
            std::thread::sleep(POLLING_INTERVAL);
        }
        Ok(())
    }
}
