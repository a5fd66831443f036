//! Finds the program and starts it with the probe in its environment.

use super::install::{IMPLICIT_LAYERS, LAYER, Probe};
use super::signals::Original;
use framelight_gpu_queries::Request;
use framelight_wire::address::{self, Address};
use framelight_wire::options::{
    FRAME_TERMINATOR, FRAME_TERMINATOR_EXTENSION, FRAMES_VARIABLE, OVERRIDES_VARIABLE, Options,
};
use framelight_wire::tracepoint::Detail;
use rustix::fs::Access;
use std::ffi::{OsStr, OsString};
use std::io;
use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

#[derive(Debug, thiserror::Error)]
pub enum ProgramError {
    #[error("{0}: no such program; check the name, and write ./NAME for one in this folder")]
    NotFound(PathBuf),
    #[error("{path}: cannot run it: {cause}; check that it is a program for this machine, and executable")]
    CannotRun { path: PathBuf, cause: io::Error },
}

pub struct Program {
    pub(crate) path: PathBuf,
    pub(crate) words: Vec<OsString>,
    /// These variables are added to the program's environment.
    pub environment: Vec<(&'static str, &'static str)>,
    /// What is to be measured, in a pass of a profile.
    pub pass: Option<Request>,
    /// The program's standard output goes to standard error.
    pub prints_to_error: bool,
    /// The program's standard streams go nowhere.
    pub silent: bool,
    /// How finely GPU time is measured.
    pub gpu: Detail,
    /// Stacks are sampled all the time.
    pub is_sampled: bool,
    /// Waits are followed, and stacks are sampled while a frame is overdue.
    pub follows_waits: bool,
    /// A flight recorder keeps only the latest part of the capture. `SIGUSR1` then goes to the observer.
    pub is_in_flight: bool,
    /// Nothing is recorded until the observer gives the order.
    pub starts_paused: bool,
    /// With [`Options::MID_RUN`]: the frames that are captured without an order.
    pub frames: Vec<RangeInclusive<u64>>,
    /// The capture is read while it grows.
    pub is_watched: bool,
    pub options: Options,
    /// These of the options begin switched off.
    pub paused: Options,
    /// The value of [`OVERRIDES_VARIABLE`].
    pub overrides: String,
    /// These three go into the capture's `Recording`. The first is the command of the program that this one replays.
    pub recorded_as: Option<Vec<String>>,
    pub target_frame_ns: Option<u64>,
    pub frames_at: Option<String>,
}

fn check_runnable(path: &Path) -> io::Result<()> {
    if path.metadata()?.is_dir() {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    Ok(rustix::fs::access(path, Access::EXEC_OK)?)
}

impl Program {
    /// Looks for the first word as a shell would, so that a mistake costs no output file.
    pub fn find(words: Vec<OsString>) -> Result<Self, ProgramError> {
        let name = PathBuf::from(words.first().cloned().unwrap_or_default());
        let candidates: Vec<_> = if name.as_os_str().as_bytes().contains(&b'/') {
            vec![name.clone()]
        } else {
            let folders = std::env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
            let paths = std::env::split_paths(&folders).map(|folder| Path::new(".").join(folder).join(&name));
            paths.filter(|path| path.is_file()).collect()
        };
        let mut failure = ProgramError::NotFound(name);
        for path in candidates {
            match check_runnable(&path) {
                Ok(()) => return Ok(Self::new(path, words)),
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                Err(cause) => failure = ProgramError::CannotRun { path, cause },
            }
        }
        Err(failure)
    }

    fn new(path: PathBuf, words: Vec<OsString>) -> Self {
        Self {
            path,
            words,
            environment: Vec::new(),
            pass: None,
            prints_to_error: false,
            silent: false,
            gpu: Detail::Ranges,
            is_sampled: false,
            follows_waits: false,
            is_in_flight: false,
            starts_paused: false,
            frames: Vec::new(),
            is_watched: false,
            options: Options::NONE,
            paused: Options::NONE,
            overrides: String::new(),
            recorded_as: None,
            target_frame_ns: None,
            frames_at: None,
        }
    }

    pub(super) fn command_line(&self) -> Vec<String> {
        self.words.iter().map(|word| word.to_string_lossy().into_owned()).collect()
    }

    /// Frames are to end at a function that the program calls only if the driver lists its extension.
    pub(super) fn needs_frame_terminator(&self) -> bool {
        self.frames_at.as_deref() == Some(FRAME_TERMINATOR)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Starts the program, and returns its pid. With no `probe`, it runs as it would alone.
    pub(crate) fn start(
        &self,
        probe: Option<(&Probe, Address)>,
        signals: Original,
    ) -> Result<u32, ProgramError> {
        let mut command = Command::new(&self.path);
        command.arg0(&self.words[0]).args(&self.words[1..]).envs(self.environment.iter().copied());
        if let Some((probe, address)) = probe {
            command.env(OsStr::from_bytes(address::VARIABLE.to_bytes()), address.to_string());
            let mut overrides = self.overrides.clone();
            if self.needs_frame_terminator() {
                overrides = format!("{overrides} add={FRAME_TERMINATOR_EXTENSION}");
            }
            if !overrides.is_empty() {
                command.env(OsStr::from_bytes(OVERRIDES_VARIABLE.to_bytes()), overrides);
            }
            if self.options.has(Options::MID_RUN) {
                let spans: Vec<_> =
                    self.frames.iter().map(|span| format!("{}-{}", span.start(), span.end())).collect();
                command.env(OsStr::from_bytes(FRAMES_VARIABLE.to_bytes()), spans.join(" "));
            }
            inject_probe(&mut command, probe);
        }
        if let Some(request) = &self.pass {
            command.env(OsStr::from_bytes(Request::VARIABLE.to_bytes()), request.to_text());
        }
        if self.prints_to_error {
            command.stdout(io::stderr());
        }
        if self.silent {
            command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        }
        // SAFETY: `restore` makes only async-signal-safe calls.
        unsafe {
            command.pre_exec(move || {
                signals.restore();
                Ok(())
            })
        };
        command
            .spawn()
            .map(|child| child.id())
            .map_err(|cause| ProgramError::CannotRun { path: self.path.clone(), cause })
    }
}

/// Names the probe to the dynamic loader, and to each API that has its own way to load a tool.
fn inject_probe(command: &mut Command, probe: &Probe) {
    // The probe comes first, so that another preloaded library's own calls are not taken for the program's.
    prepend(command, "LD_PRELOAD", &probe.path);
    add_vulkan_layer(command, &probe.layer_folder);
    prepend(command, "OPENCL_LAYERS", &probe.path);
    // Each of these takes only one library, so a tool that the user has put there stays.
    for variable in ["CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH"] {
        if std::env::var_os(variable).is_none() {
            command.env(variable, &probe.path);
        }
    }
    // AddressSanitizer refuses to start behind any preloaded library unless told this.
    prepend(command, "ASAN_OPTIONS", "verify_asan_link_order=0");
}

/// Makes the probe the layer nearest to the program, so that no other layer's calls pass through it.
///
/// The loader puts implicit layers, such as MangoHud and Steam's overlay, above all others, in the order in
/// which it finds them. So the probe is an implicit layer too, in the folder that is searched first.
fn add_vulkan_layer(command: &mut Command, folder: &Path) {
    let manifests = folder.join(IMPLICIT_LAYERS);
    // The loader ignores the second of these when the first is set.
    let is_path_replaced = std::env::var_os("VK_IMPLICIT_LAYER_PATH").is_some();
    let variable = if is_path_replaced { "VK_IMPLICIT_LAYER_PATH" } else { "VK_ADD_IMPLICIT_LAYER_PATH" };
    prepend(command, variable, manifests);
    // Loaders before 1.3.296 know neither.
    let others = inherited("XDG_CONFIG_DIRS").unwrap_or("/etc/xdg".into());
    command.env("XDG_CONFIG_DIRS", joined(folder.as_os_str(), ":", Some(others)));
    // This outranks a `VK_LOADER_LAYERS_DISABLE=~implicit~` that is meant for overlays.
    command.env("VK_LOADER_LAYERS_ENABLE", joined(LAYER.as_ref(), ",", inherited("VK_LOADER_LAYERS_ENABLE")));
}

/// Puts an entry at the front of a variable that is a list with colons.
fn prepend(command: &mut Command, variable: &str, first: impl AsRef<OsStr>) {
    command.env(variable, joined(first.as_ref(), ":", inherited(variable)));
}

fn inherited(variable: &str) -> Option<OsString> {
    std::env::var_os(variable).filter(|value| !value.is_empty())
}

fn joined(first: &OsStr, separator: &str, rest: Option<OsString>) -> OsString {
    let mut list = first.to_owned();
    if let Some(rest) = rest {
        list.push(separator);
        list.push(rest);
    }
    list
}
