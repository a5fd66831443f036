use super::replay::ForViewer;
use super::{Source, follow};
use crate::terminal;
use anyhow::Context;
use framelight_analysis::diff::Comparison;
use framelight_capture::Capture;
use framelight_viewer::Server;
use std::io::{self, Write};
use std::net::Ipv4Addr;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;

/// Opens a capture in the browser, and serves it until Ctrl-C
///
/// The viewer's URL is the first line of standard output. A capture that is still being recorded is followed.
#[derive(clap::Args)]
pub struct View {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    serving: Serving,
}

#[derive(clap::Args, Default)]
pub struct Serving {
    /// The port to listen on, at 127.0.0.1 [default: any free port]
    #[arg(long, value_name = "N")]
    pub(super) port: Option<u16>,
    /// Print the URL, but do not open a browser
    #[arg(long)]
    pub(super) no_open: bool,
}

impl View {
    pub fn run(self) -> anyhow::Result<()> {
        let Source { file, pid, .. } = &self.source;
        self.source.read(|capture| {
            // Frames are cut again only in a pass over all the blocks that there are.
            if capture.is_growing() && self.source.frames.frames_at.is_none() {
                follow::serve(file, capture.snapshot(), *pid, &self.serving, &mut io::stdout())
            } else {
                serve(file, capture.clone(), *pid, None, &self.serving, &mut io::stdout())
            }
        })
    }
}

pub fn serve(
    path: &Path,
    capture: Arc<Capture>,
    pid: Option<u32>,
    diff: Option<&Comparison>,
    serving: &Serving,
    out: &mut dyn Write,
) -> anyhow::Result<()> {
    let server = listen(path, if diff.is_some() { "#view=diff" } else { "" }, serving, out)?;
    Ok(server.show(path, capture.clone(), pid, serde_json::json!(diff), Box::new(ForViewer::new(capture)))?)
}

/// Takes a port, prints the URL with this fragment, and opens a browser on it.
pub fn listen(path: &Path, fragment: &str, serving: &Serving, out: &mut dyn Write) -> anyhow::Result<Server> {
    let port = serving.port.unwrap_or(0);
    let server = Server::bind((Ipv4Addr::LOCALHOST, port).into(), None)
        .with_context(|| format!("cannot listen on port {port}; choose another with --port"))?;
    let url = server.url() + fragment;
    writeln!(out, "{url}")?;
    out.flush()?;
    terminal::note(format_args!("serving {}; Ctrl-C stops", path.display()));
    let port = server.port();
    let wants_browser = !serving.no_open;
    // The command that opens the browser may not return until the browser ends.
    std::thread::spawn(move || {
        if !(wants_browser && open_browser(&url)) {
            let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
            terminal::note(format_args!(
                "open that URL in a browser; from another machine, first run `ssh -N -L \
                 {port}:127.0.0.1:{port} {host}` there"
            ));
        }
    });
    Ok(server)
}

/// Returns whether a browser took the URL.
fn open_browser(url: &str) -> bool {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let has_screen =
        variable("DISPLAY").or(variable("WAYLAND_DISPLAY")).is_some() && variable("SSH_CONNECTION").is_none();
    let openers = match variable("BROWSER") {
        Some(openers) => openers,
        None if has_screen => "xdg-open".into(),
        None => return false,
    };
    openers.split(':').any(|opener| {
        let mut words = opener.split_whitespace().filter(|&word| word != "%s");
        let Some(mut command) = words.next().map(Command::new) else { return false };
        // In a group of its own, the browser outlives the Ctrl-C that ends the server.
        command
            .args(words)
            .arg(url)
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        command.status().is_ok_and(|status| status.success())
    })
}
