//! Vulkan capture, beside gfxreconstruct.

use super::Bench;
use super::Target::Fraction;
use super::gl::{recorded, wall_ns_per_call, words};
use super::run::Runs;

const COMMANDS: u64 = 1_000_000;
/// The driver's threads make single runs differ by a factor of two.
const ROUNDS: usize = 21;

fn reconstructed(bench: &Bench, program: &[String]) -> Vec<String> {
    let file = format!("GFXRECON_CAPTURE_FILE={}", bench.path("peer.gfxr"));
    let layer = [
        "env",
        "VK_INSTANCE_LAYERS=VK_LAYER_LUNARG_gfxreconstruct",
        "GFXRECON_LOG_LEVEL=fatal",
        "GFXRECON_CAPTURE_FILE_TIMESTAMP=false",
        &file,
    ];
    [&words(&layer), program].concat()
}

pub fn recording(bench: &mut Bench) -> anyhow::Result<()> {
    let storm = bench.workload("vkstorm", &[COMMANDS]);
    let untimed = bench.framelight(&["record", "--gpu", "off", "-o", &bench.path("ours.frl"), "--"]);
    let ways =
        [storm.clone(), reconstructed(bench, &storm), recorded(bench, &storm), [untimed, storm].concat()];
    let [alone, peer, timed, untimed] = Runs::interleaved(ROUNDS, ways)?;
    let added = |runs: &Runs| runs.added_to(&alone, wall_ns_per_call);
    for (name, ours) in [
        ("Wall time added to a Vulkan command", timed),
        ("Wall time added to a Vulkan command, --gpu off", untimed),
    ] {
        ours.ensure_same_pixels(&alone)?;
        bench.report(name, "ns", added(&ours), Fraction { peer: added(&peer), divisor: 8.0 });
    }
    Ok(())
}
