//! cairo capture beside cairo-trace, and the cost of stack samples.

use super::Bench;
use super::Target::{Below, Fraction};
use super::gl::{recorded, wall_ns_per_call, words};
use super::run::Runs;

const SHAPES: u64 = 500_000;
/// Drawing takes far longer than what is added to it.
const ROUNDS: usize = 21;

pub fn recording(bench: &mut Bench) -> anyhow::Result<()> {
    let (storm, file) = (bench.workload("cairostorm", &[SHAPES]), bench.path("ours.frl"));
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
    Ok(())
}
