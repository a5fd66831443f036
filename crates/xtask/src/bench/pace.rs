//! What it adds to a frame to record its pacing and follow it to the screen.
//!
//! No switch turns that off, so it cannot be measured alone. Where a frame has few calls, the row compares
//! `record --gpu off --waits off` with the program alone. That is an upper bound, since it also holds the
//! recording of those calls and the frame's reading of CPU time. Vulkan's frame has many, so its row compares two
//! recordings, on a driver with display timing and on one without. It holds the driver's own cost of answering,
//! and lacks the note of the present mode, which is the same work as in OpenGL's row.

use super::Bench;
use super::Target::Below;
use super::gl::words;
use super::run::{Run, Runs, median};
use crate::shell;
use anyhow::{Context, ensure};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

const TARGET_US: f64 = 5.0;
const GAME_ROUNDS: usize = 15;
/// Each run of these takes two seconds, since the compositor paces it.
const WAYLAND_ROUNDS: usize = 5;
const EMPTY_FRAMES: [&str; 5] = ["frames=5000", "vsync=off", "cpu=0", "gpu=0", "draws=1"];
const PROGRAMS: &str = "crates/framelight/tests/programs";

/// Compiles a program of the tests, and returns its path.
fn compile(bench: &Bench, folder: &str, name: &str, flags: &[&str]) -> anyhow::Result<String> {
    let out = bench.path(name);
    let mut cc = Command::new("cc");
    cc.current_dir(shell::root()).args(["-O2", "-D_GNU_SOURCE", "-pthread", "-I", "workloads", "-o", &out]);
    shell::run(cc.arg(format!("{PROGRAMS}/{folder}/{name}.c")).args(flags))?;
    Ok(out)
}

fn lightly_recorded(bench: &Bench, program: &[String]) -> Vec<String> {
    let out = bench.path("ours.frl");
    [&bench.framelight(&["record", "-q", "--gpu", "off", "--waits", "off", "-o", &out, "--"]), program]
        .concat()
}

/// The median time from one frame of a simulated game to the next.
fn game_frame_ns(run: &Run) -> anyhow::Result<f64> {
    let mut times_ns = Vec::new();
    for time in run.output.split_whitespace().filter_map(|pair| pair.strip_prefix("time_ns=")) {
        times_ns.push(time.parse::<u64>()?);
    }
    ensure!(times_ns.len() > 1, "the game showed no frames");
    Ok(median(times_ns.windows(2).map(|pair| (pair[1] - pair[0]) as f64).collect()))
}

fn wayland_frame_ns(run: &Run) -> anyhow::Result<f64> {
    Ok(run.printed("frame_cpu_ns").context("the program printed no time")?.parse()?)
}

/// The median over the rounds of what the second command adds to the first.
fn added_us(
    rounds: usize,
    commands: [Vec<String>; 2],
    frame_ns: fn(&Run) -> anyhow::Result<f64>,
) -> anyhow::Result<f64> {
    let [floor, ours] = Runs::interleaved(rounds, commands)?;
    let mut added_ns = Vec::new();
    for (floor, ours) in floor.0.iter().zip(&ours.0) {
        added_ns.push(frame_ns(ours)? - frame_ns(floor)?);
    }
    Ok(median(added_ns) / 1e3)
}

pub fn following(bench: &mut Bench) -> anyhow::Result<()> {
    opengl(bench)?;
    vulkan(bench)?;
    wayland(bench)
}

fn opengl(bench: &mut Bench) -> anyhow::Result<()> {
    let driver = compile(bench, "simulated", "gl_driver", &["-shared", "-fPIC", "-Wl,-Bsymbolic"])?;
    let game = [vec![compile(bench, "simulated", "gl_game", &[&driver])?], words(&EMPTY_FRAMES)].concat();
    let added = added_us(GAME_ROUNDS, [game.clone(), lightly_recorded(bench, &game)], game_frame_ns)?;
    bench.report("All that is added to a GL frame of three calls", "µs", added, Below(TARGET_US));
    Ok(())
}

fn vulkan(bench: &mut Bench) -> anyhow::Result<()> {
    let manifest = bench.path("vk_driver.json");
    std::fs::copy(shell::root().join(PROGRAMS).join("simulated/vk_driver.json"), &manifest)?;
    compile(bench, "simulated", "vk_driver", &["-shared", "-fPIC"])?;
    let game = [vec![compile(bench, "simulated", "vk_game", &["-lvulkan"])?], words(&EMPTY_FRAMES)].concat();
    let commands = ["SIMULATED_TIMING=off", "SIMULATED_TIMING=on"].map(|timing| {
        [words(&["env", &format!("VK_ICD_FILENAMES={manifest}"), timing]), lightly_recorded(bench, &game)]
            .concat()
    });
    let added = added_us(GAME_ROUNDS, commands, game_frame_ns)?;
    bench.report("Added to a Vulkan frame by display timing", "µs", added, Below(TARGET_US));
    Ok(())
}

/// A compositor that ends when this is dropped.
struct Weston(Child);

impl Weston {
    fn start(socket: &Path) -> anyhow::Result<Self> {
        let (folder, name) = socket.parent().zip(socket.file_name()).context("the socket is in a folder")?;
        let mut command = Command::new("weston");
        command.args(["--backend=headless-backend.so", "--no-config", "--socket"]).arg(name);
        command.env("XDG_RUNTIME_DIR", folder).stdout(Stdio::null()).stderr(Stdio::null());
        let weston = Self(command.spawn().context("cannot run weston; `./x setup` installs it")?);
        let deadline = Instant::now() + Duration::from_secs(60);
        while !socket.exists() {
            ensure!(Instant::now() < deadline, "weston did not start");
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(weston)
    }
}

impl Drop for Weston {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn wayland(bench: &mut Bench) -> anyhow::Result<()> {
    let protocols =
        shell::output(Command::new("pkg-config").args(["--variable=pkgdatadir", "wayland-protocols"]))?;
    let names = ["xdg-shell", "presentation-time"];
    let [shell_code, presentation_code] = names.map(|name| bench.path(&format!("{name}.c")));
    for name in names {
        let description = format!("{protocols}/stable/{name}/{name}.xml");
        for (kind, file) in [("client-header", "-client-protocol.h"), ("private-code", ".c")] {
            let out = bench.path(&format!("{name}{file}"));
            shell::run(Command::new("wayland-scanner").args([kind, &description, &out]))?;
        }
    }
    let flags = ["-I", &bench.path(""), &shell_code, &presentation_code, "-lwayland-client"];
    let program = words(&[&compile(bench, "desktop", "wayland_shm", &flags)?, "timed"]);

    let socket = bench.path("wayland-bench");
    let _weston = Weston::start(socket.as_ref())?;
    let commands = [program.clone(), lightly_recorded(bench, &program)]
        .map(|command| [words(&["env", &format!("WAYLAND_DISPLAY={socket}")]), command].concat());
    let added = added_us(WAYLAND_ROUNDS, commands, wayland_frame_ns)?;
    bench.report("All CPU time that is added to a Wayland frame", "µs", added, Below(TARGET_US));
    Ok(())
}
