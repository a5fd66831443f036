//! Vulkan capture, beside gfxreconstruct.

use super::Bench;
use super::Target::Fraction;
use super::gl::{added, three_ways, wall_ns_per_call, words};

const COMMANDS: u64 = 2_000_000;

fn reconstructed(bench: &Bench, program: &[String]) -> Vec<String> {
    let file = format!("GFXRECON_CAPTURE_FILE={}", bench.path("peer.gfxr"));
    let layer =
        ["env", "VK_INSTANCE_LAYERS=VK_LAYER_LUNARG_gfxreconstruct", "GFXRECON_LOG_LEVEL=fatal", &file];
    [&words(&layer), program].concat()
}

pub fn recording(bench: &mut Bench) -> anyhow::Result<()> {
    let (ours, peer) =
        added(&three_ways(bench, bench.workload("vkstorm", &[COMMANDS]), reconstructed)?, wall_ns_per_call);
    bench.report("Wall time added to a Vulkan command", "ns", ours, Fraction { peer, divisor: 8.0 });
    Ok(())
}
