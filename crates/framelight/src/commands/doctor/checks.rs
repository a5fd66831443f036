//! Finds out what this machine can measure, as far as possible by trying it.

use crate::commands::counters::catalogue::{self, Api};
use crate::commands::record;
use crate::scene;
use framelight_analysis::findings;
use framelight_capture::{Capture, Context, Obstacle, ObstacleKind, Status};
use framelight_gpu_monitor::{CounterRequest, Machine, Sets, system_path};
use framelight_wire::clock::TickSource;
use framelight_wire::written_pages::Watcher;
use rustix::fs::{Access, access};
use serde::Serialize;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    Ok,
    Note,
    Warning,
}

#[derive(Serialize)]
pub struct Check {
    pub name: &'static str,
    pub status: Health,
    pub message: String,
    pub advice: Option<String>,
}

impl Check {
    fn ok(name: &'static str, message: impl Into<String>) -> Self {
        Self { name, status: Health::Ok, message: message.into(), advice: None }
    }

    fn note(name: &'static str, message: impl Into<String>, advice: impl Into<String>) -> Self {
        Self { name, status: Health::Note, message: message.into(), advice: Some(advice.into()) }
    }

    fn warning(name: &'static str, message: impl Into<String>, advice: impl Into<String>) -> Self {
        Self { status: Health::Warning, ..Self::note(name, message, advice) }
    }
}

fn is_set(variable: &str) -> bool {
    std::env::var(variable).is_ok_and(|value| !["", "0", "false"].contains(&value.as_str()))
}

fn probe() -> Check {
    match crate::recording::install_probe() {
        Ok(probe) if probe.rejected.is_empty() => {
            Check::ok("probe", format!("It loads from {}.", probe.path.display()))
        }
        Ok(probe) => Check::note(
            "probe",
            format!("It loads from {}.", probe.path.display()),
            format!("Passed over: {}.", probe.rejected.join("; ")),
        ),
        Err(error) => Check::warning(
            "probe",
            "It cannot be put anywhere, so nothing can be recorded.",
            error.to_string(),
        ),
    }
}

fn clock() -> Check {
    match framelight_record::tick_source() {
        TickSource::CycleCounter => Check::ok("clock", "Calls are timed by the processor's cycle counter."),
        TickSource::Monotonic => Check::note(
            "clock",
            "Calls are timed by CLOCK_MONOTONIC, since the kernel does not keep time by an x86 cycle \
             counter.",
            "Times are just as right, and each call costs a little more to record.",
        ),
    }
}

fn scheduler() -> Check {
    match system_path("proc/self/schedstat").exists() {
        true => Check::ok("scheduler", "The kernel tells how long a thread waits for a processor."),
        false => Check::note(
            "scheduler",
            "The kernel keeps no scheduler statistics, so `preempted` is estimated from context switches.",
            "Use a kernel with CONFIG_SCHED_INFO, and mount /proc.",
        ),
    }
}

fn coherent_memory() -> Check {
    match Watcher::open() {
        Some(_) => Check::ok(
            "coherent-memory",
            "`record --replayable` finds writes to mapped buffers by userfaultfd and PAGEMAP_SCAN.",
        ),
        None => Check::note(
            "coherent-memory",
            "`record --replayable` finds writes to persistently mapped buffers by comparing them with a \
             copy at each draw.",
            "That is as right, but slower for large buffers. The quick way needs Linux 6.7, and in a \
             container the userfaultfd system call.",
        ),
    }
}

fn counters(source: Api) -> Check {
    let name = match source {
        Api::Gl => "gl-counters",
        Api::Vulkan => "vulkan-counters",
        Api::Cuda => "cuda",
    };
    match catalogue::ask(source, &Default::default(), &[]) {
        Ok(offers) => Check::ok(
            name,
            offers
                .iter()
                .map(|offer| format!("{} has {} counters for `profile`.", offer.device, offer.metrics.len()))
                .collect::<Vec<_>>()
                .join(" "),
        ),
        Err(error) => Check::note(name, "There are no counters.", format!("{error}.")),
    }
}

/// Starts sampling this machine's GPU, and says what it offers.
fn try_monitoring() -> anyhow::Result<String> {
    let machine = Machine::at(None)?;
    let Sets { sets, refusal } = machine.sets(None)?;
    if let Some(reason) = refusal {
        anyhow::bail!(reason);
    }
    // The first set is the sensors. Any others are hardware counters, which need more rights to open.
    let set = sets.get(1).map(|set| set.name.clone());
    machine.open(&CounterRequest { set, period_ns: 1_000_000, ..CounterRequest::default() })?;
    let Some((sensors, others)) = sets.split_first() else { return Ok(String::new()) };
    Ok(format!(
        "{} has {} sensors and {} sets for `monitor`.",
        sensors.device,
        sensors.counters.len(),
        others.len()
    ))
}

fn monitoring() -> Check {
    match try_monitoring() {
        Ok(message) => Check::ok("monitoring", message),
        Err(error) => Check::note(
            "monitoring",
            "`monitor` and `record --counters` lack some or all of their counters.",
            format!("{error}."),
        ),
    }
}

fn sampling() -> Check {
    match framelight_record::kernel_refusal() {
        None => Check::ok(
            "sampling",
            "The kernel samples stacks while a frame is overdue, and all the time with `record --sample`.",
        ),
        Some(cause) => Check::note(
            "sampling",
            format!("The kernel will not sample: {cause}."),
            format!("Running code is then named only with `record --sample`, {}.", record::SAMPLING_BY_PROBE),
        ),
    }
}

/// Makes a context in a child process, under the probe: a broken driver cannot take `doctor` down,
/// and an answer proves that recording works.
fn try_context(scene: &str) -> anyhow::Result<Context> {
    let mut program = scene::program(scene)?;
    program.silent = true;
    let file = tempfile::NamedTempFile::new()?;
    let (path, outcome) =
        crate::recording::capture(&program, Some(file.path()), scene.as_ref(), Default::default())?;
    let context = Capture::open(&path)?.facts().contexts.first().cloned();
    context.ok_or_else(|| match outcome.status {
        Status::Signal(signal) => anyhow::anyhow!("the driver died of {}", findings::signal_name(signal)),
        Status::Code(0) => anyhow::anyhow!("the probe saw none"),
        Status::Code(_) => anyhow::anyhow!("its libraries or a driver are missing, or the display refused"),
    })
}

fn why_software() -> String {
    let overrides = ["LIBGL_ALWAYS_SOFTWARE", "GALLIUM_DRIVER", "MESA_LOADER_DRIVER_OVERRIDE"];
    if let Some(variable) = overrides.into_iter().find(|name| is_set(name)) {
        return format!("{variable} chooses the driver: unset it.");
    }
    let devices = std::fs::read_dir("/dev/dri").into_iter().flatten().flatten().map(|entry| entry.path());
    let render_nodes: Vec<_> = devices.filter(|path| path.to_string_lossy().contains("renderD")).collect();
    let Some(first) = render_nodes.first() else {
        return "There is no GPU in /dev/dri. If the machine has one, install its kernel driver and firmware; \
                in a container, pass /dev/dri in."
            .into();
    };
    if render_nodes.iter().all(|path| access(path, Access::READ_OK | Access::WRITE_OK).is_err()) {
        let device = first.display();
        return format!("You may not open {device}. Run `sudo usermod -aG render $USER`, then log in again.");
    }
    "There is a GPU, but it is not used here. Install its OpenGL driver, and use a local display: Xvfb and \
     VNC render in software."
        .into()
}

fn window_system(name: &'static str, packages: &str) -> Vec<Check> {
    let context = match try_context(name) {
        Ok(context) => context,
        Err(error) => {
            let advice = format!("On Debian or Ubuntu: `sudo apt install {packages} libgl1-mesa-dri`.");
            return vec![Check::warning(name, format!("No context could be recorded: {error:#}."), advice)];
        }
    };
    let direct = if context.direct == Some(true) { ", direct rendering" } else { "" };
    let works =
        Check::ok(name, format!("Recording works: {}, {}{direct}.", context.renderer, context.version));
    let problems =
        findings::about_contexts([&context].into_iter()).into_iter().map(|finding| match finding.kind {
            findings::kind::SOFTWARE_RENDERER => Check::warning(
                finding.kind,
                "This is a software renderer: the CPU does the rendering.",
                why_software(),
            ),
            _ => Check::warning(finding.kind, finding.message, finding.advice),
        });
    std::iter::once(works).chain(problems).collect()
}

/// How to record inside each container that is installed.
fn containers() -> Vec<Check> {
    let home = PathBuf::from(std::env::var_os("HOME").unwrap_or_default());
    let installed = [
        ("flatpak", ObstacleKind::Flatpak, "APP", Path::new("/usr/bin/flatpak").exists()),
        ("snap", ObstacleKind::Snap, "NAME", Path::new("/usr/bin/snap").exists()),
        ("steam", ObstacleKind::SteamContainer, "steam", home.join(".steam").exists()),
    ];
    let check = |(name, kind, subject, is_installed): (_, _, &str, bool)| {
        let finding =
            findings::about_obstacle(&Obstacle { kind, subject: subject.into() }).filter(|_| is_installed)?;
        Some(Check::note(name, finding.message, finding.advice))
    };
    installed.into_iter().filter_map(check).collect()
}

pub fn all() -> Vec<Check> {
    let mut checks = vec![probe(), clock(), scheduler(), coherent_memory(), sampling()];
    checks.extend(window_system("egl", "libegl1 libegl-mesa0"));
    if is_set("DISPLAY") {
        checks.extend(window_system("glx", "libgl1 libglx-mesa0"));
    } else {
        checks.push(Check::note(
            "glx",
            "Not tried, since DISPLAY is not set.",
            "With no screen, run X programs as `xvfb-run framelight record -- PROGRAM`.",
        ));
    }
    checks.push(Check::note(
        "programs",
        "Static, setuid, 32-bit and musl programs run unharmed but unrecorded, and so do those in Flatpak, \
         Snap or Steam's container.",
        "`record` says which of these it met, and what to do about it.",
    ));
    checks.extend([Api::Gl, Api::Vulkan, Api::Cuda].map(counters));
    checks.push(monitoring());
    checks.extend(containers());
    checks
}
