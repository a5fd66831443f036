//! Recording a pipeline, beside the cost of its pushes alone.

use super::Bench;
use super::Target::{Below, Fraction};
use super::gl::{recorded, words};
use super::run::{Run, Runs};

pub const BUFFERS: u64 = 500_000;
pub const PUSHES: f64 = 4.0 * BUFFERS as f64;
const ROUNDS: usize = 9;
/// Peak memory counts as flat if ten times the buffers raise it by no more than this factor.
const MOST_GROWTH: f64 = 1.25;

pub fn storm(buffers: u64) -> Vec<String> {
    let launch = format!(
        "gst-launch-1.0 -q fakesrc num-buffers={buffers} ! identity ! identity ! identity ! fakesink"
    );
    launch.split(' ').map(Into::into).collect()
}

pub fn recording(bench: &mut Bench) -> anyhow::Result<()> {
    let capture = bench.path("ours.frl");
    let quietly =
        |buffers| [bench.framelight(&["record", "--quiet", "-o", &capture, "--"]), storm(buffers)].concat();
    let tracers = ["env", "GST_TRACERS=rusage", "GST_DEBUG=GST_TRACER:7", "GST_DEBUG_FILE=/dev/null"];
    let peer = |buffers| [words(&tracers), storm(buffers)].concat();
    let ways = [storm(1), quietly(1), storm(BUFFERS), quietly(BUFFERS)];
    let [start, our_start, alone, ours] = Runs::interleaved(ROUNDS, ways)?;
    let [peer_start, peer] = Runs::interleaved(3, [peer(1), peer(BUFFERS / 10)])?;
    let ns_per_push = |runs: &Runs, start| runs.added_to(start, |run| run.wall_ms) * 1e6 / PUSHES;
    let push_ns = ns_per_push(&alone, &start);
    let bytes = std::fs::metadata(&capture)?.len() as f64;
    let added_ns = ns_per_push(&ours, &our_start) - push_ns;
    let peer_ns = 10.0 * ns_per_push(&peer, &peer_start) - push_ns;
    bench.report(
        "Wall time added to a push, beside an untraced push",
        "ns",
        added_ns,
        Fraction { peer: push_ns, divisor: 0.5 },
    );
    bench.report(
        "The same, beside GStreamer's rusage tracer",
        "ns",
        added_ns,
        Fraction { peer: peer_ns, divisor: 1.0 },
    );
    bench.report("File size a push", "B", bytes / PUSHES, Below(24.0));

    // The report runs in `record`'s process, so this covers both.
    let [short, long] = [BUFFERS, 10 * BUFFERS].map(|buffers| Run::of(&recorded(bench, &storm(buffers))));
    let flat = Fraction { peer: short?.peak_mb, divisor: 1.0 / MOST_GROWTH };
    bench.report("Peak memory at 20 M pushes, beside that at 2 M", "MB", long?.peak_mb, flat);
    Ok(())
}
