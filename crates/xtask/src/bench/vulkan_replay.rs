//! Replayable capture and replay of Vulkan beside gfxreconstruct, and the cost of waiting to capture a frame.

use super::Bench;
use super::Target::{Beside, Fraction};
use super::gl::{ROUNDS, wall_ns_per_call, words};
use super::run::{Run, Runs};
use super::vulkan::{mock_driver, reconstructed};
use crate::shell;
use std::fs;
use std::process::Command;

const CALLS: u64 = 1_000_000;
const PEER_LAYER: &str = "libVkLayer_gfxreconstruct.so";

fn recorded(bench: &Bench, flags: &[&str], program: &[String]) -> Vec<String> {
    [&bench.framelight(&[&["record", "-q", "-o", &bench.path("ours.frl")], flags, &["--"]].concat()), program]
        .concat()
}

/// Leaves each tool's capture of the program.
fn added_times(bench: &Bench, driver: &[String], program: &[String]) -> anyhow::Result<[f64; 2]> {
    let ways = [program.to_vec(), recorded(bench, &["--replayable"], program), reconstructed(bench, program)];
    let [alone, ours, peer] = Runs::interleaved(ROUNDS, ways.map(|way| [driver, &way].concat()))?;
    Ok([ours, peer].map(|runs| runs.added_to(&alone, wall_ns_per_call)))
}

/// Replays each tool's capture under `prefix`.
fn replay_times(bench: &Bench, prefix: &[String], rounds: usize) -> anyhow::Result<[f64; 2]> {
    let ways = [
        bench.framelight(&["replay", &bench.path("ours.frl")]),
        words(&["gfxrecon-replay", &bench.path("peer.gfxr")]),
    ];
    Ok(Runs::interleaved(rounds, ways.map(|way| [prefix, &way].concat()))?
        .map(|runs| runs.median(|run| run.wall_ms)))
}

/// The words that run a command with Debian unstable's `/usr`, an X server, and this system's gfxreconstruct.
fn on_current_mesa(bench: &Bench) -> anyhow::Result<Vec<String>> {
    let found = Command::new(shell::root().join("tools/current-vulkan")).output()?;
    anyhow::ensure!(found.status.success(), "tools/current-vulkan failed");
    let root = String::from_utf8(found.stdout)?;
    let [usr, etc] = ["usr", "etc"].map(|folder| format!("{}/{folder}", root.trim()));
    for library in [PEER_LAYER, "liblz4.so.1"] {
        fs::copy(format!("/usr/lib/{}-linux-gnu/{library}", std::env::consts::ARCH), bench.path(library))?;
    }
    fs::copy("/usr/bin/gfxrecon-replay", bench.path("gfxrecon-replay"))?;
    let manifest = fs::read_to_string("/usr/share/vulkan/explicit_layer.d/VkLayer_gfxreconstruct.json")?;
    fs::create_dir_all(bench.path("layers"))?;
    fs::write(bench.path("layers/peer.json"), manifest.replace(PEER_LAYER, &bench.path(PEER_LAYER)))?;
    let scratch = bench.path("");
    let sandbox = [
        "xvfb-run",
        "-a",
        "bwrap",
        "--dev-bind",
        "/",
        "/",
        "--ro-bind",
        &usr,
        "/usr",
        "--ro-bind",
        &etc,
        "/etc",
        "env",
    ];
    let variables = [
        format!("PATH=/usr/bin:{scratch}"),
        format!("LD_LIBRARY_PATH={scratch}"),
        format!("VK_ADD_LAYER_PATH={scratch}layers"),
    ];
    Ok([&words(&sandbox), &variables[..]].concat())
}

fn vkmark(bench: &mut Bench) -> anyhow::Result<()> {
    let prefix = on_current_mesa(bench)?;
    let scenes = ["vertex", "texture", "shading", "effect2d", "desktop", "cube", "clear"];
    let mut program = words(&["vkmark", "--winsys", "xcb", "-s", "256x256"]);
    program.extend(scenes.map(|scene| format!("--benchmark={scene}:duration=1")));
    // Its scenes last for a time, so both tools record one run. The probe's timestamps would be in the peer's file.
    Run::of(
        &[
            prefix.clone(),
            reconstructed(bench, &recorded(bench, &["--replayable", "--gpu", "off"], &program)),
        ]
        .concat(),
    )?;
    let [ours, peer] = ["ours.frl", "peer.gfxr"]
        .map(|name| fs::metadata(bench.path(name)).map(|file| file.len() as f64 / 1e3));
    bench.report("File size, every scene of vkmark", "kB", ours?, Fraction { peer: peer?, divisor: 3.0 });
    let [ours, peer] = replay_times(bench, &prefix, 3)?;
    bench.report("Replay of that in a window", "ms", ours, Fraction { peer, divisor: 1.5 });
    Ok(())
}

fn waiting(bench: &mut Bench, name: &str, driver: &[String]) -> anyhow::Result<()> {
    let program = bench.workload(name, &[CALLS]);
    let ways = [
        program.clone(),
        recorded(bench, &[], &program),
        recorded(bench, &["--replayable", "--paused"], &program),
    ];
    let [alone, plain, waiting] = Runs::interleaved(ROUNDS, ways.map(|way| [driver, &way].concat()))?;
    let [ours, peer] = [waiting, plain].map(|runs| runs.added_to(&alone, wall_ns_per_call));
    bench.report(
        &format!("Added to {name} by waiting, beside record"),
        "ns",
        ours,
        Fraction { peer, divisor: 0.5 },
    );
    Ok(())
}

pub fn replaying(bench: &mut Bench) -> anyhow::Result<()> {
    let mock = mock_driver(bench)?;
    let storm = bench.workload("vkstorm", &[CALLS]);
    let [ours, peer] = added_times(bench, &mock, &storm)?;
    bench.report("Wall time added to a command, mock driver", "ns", ours, Fraction { peer, divisor: 4.0 });
    let [ours, peer] = replay_times(bench, &mock, ROUNDS)?;
    bench.report("Replay of those commands, mock driver", "ms", ours, Fraction { peer, divisor: 1.5 });
    let [ours, peer] = added_times(bench, &[], &storm)?;
    bench.report("Wall time added to a command, lavapipe", "ns", ours, Fraction { peer, divisor: 4.0 });
    let [ours, peer] = replay_times(bench, &[], ROUNDS)?;
    bench.report("Replay of those commands, lavapipe", "ms", ours, Beside(peer));
    vkmark(bench)?;
    waiting(bench, "callstorm", &[])?;
    waiting(bench, "vkstorm", &mock)
}
