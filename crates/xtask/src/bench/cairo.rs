//! cairo capture beside cairo-trace, replay beside cairo-perf-trace, and the cost of stack samples.

use super::Bench;
use super::Target::{Below, Fraction};
use super::gl::{recorded, wall_ns_per_call, words};
use super::run::Runs;

const SHAPES: u64 = 500_000;
/// The drawing takes far longer than what recording adds to it, so many rounds are needed.
const ROUNDS: usize = 21;
const REPLAY_ROUNDS: usize = 5;

pub fn recording(bench: &mut Bench) -> anyhow::Result<()> {
    let storm = bench.workload("cairostorm", &[SHAPES]);
    let file = bench.path("ours.frl");
    let tools = [
        Vec::new(),
        words(&[
            "env",
            &format!("CAIRO_TRACE_OUTFILE_EXACT={}", bench.path("peer.trace")),
            "cairo-trace",
            "--no-callers",
        ]),
        recorded(bench, &[]),
        bench.framelight(&["record", "--replayable", "-o", &file, "--"]),
        bench.framelight(&["record", "--sample", "-o", &file, "--"]),
    ];
    let [alone, peer, plain, replayable, sampled] =
        Runs::interleaved(ROUNDS, tools.map(|tool| [tool, storm.clone()].concat()))?;
    let added = |runs: &Runs| runs.added_to(&alone, wall_ns_per_call);
    for (name, ours) in [
        ("Wall time added to a cairo call", &plain),
        ("Wall time added to a cairo call, --replayable", &replayable),
    ] {
        ours.ensure_same_pixels(&alone)?;
        bench.report(name, "ns", added(ours), Fraction { peer: added(&peer), divisor: 6.0 });
    }
    let slowdown = 100.0 * sampled.added_to(&plain, wall_ns_per_call) / plain.median(wall_ns_per_call);
    bench.report("Wall time added by --sample", "%", slowdown, Below(3.0));
    replaying(bench, &bench.path("peer.trace"))
}

/// Each reads the script and draws it three times. Our first pass is not among those of `--loop`.
fn replaying(bench: &mut Bench, script: &str) -> anyhow::Result<()> {
    let commands = [
        bench.framelight(&["replay", script, "--loop", "2"]),
        words(&["env", "CAIRO_TEST_TARGET=image", "cairo-perf-trace", "-i", "3", script]),
    ];
    let [ours, peer] = Runs::interleaved(REPLAY_ROUNDS, commands)?;
    let target = Fraction { peer: peer.median(|run| run.wall_ms), divisor: 1.0 };
    bench.report("Replay of a script, beside cairo-perf-trace", "ms", ours.median(|run| run.wall_ms), target);
    Ok(())
}
