//! What a paused recording costs a program, and the viewer that follows a running one.

use super::Bench;
use super::Target::{Below, Fraction};
use super::gl::{MANY_CALLS, ROUNDS, wall_ns_per_call};
use super::gstreamer::{BUFFERS, PUSHES, storm};
use super::run::Runs;
use crate::shell;
use anyhow::Context;
use std::process::Command;

/// Memory counts as bounded if four times the frames raise it by no more than this factor.
const MOST_GROWTH: f64 = 1.25;

pub fn pausing(bench: &mut Bench) -> anyhow::Result<()> {
    let recorder = bench.framelight(&["record", "--paused", "-q", "-o", &bench.path("ours.frl"), "--"]);
    let paused = |program: Vec<String>| [recorder.clone(), program].concat();

    let calls = bench.workload("callstorm", &[MANY_CALLS]);
    let [alone, ours] = Runs::interleaved(ROUNDS, [calls.clone(), paused(calls)])?;
    ours.ensure_same_pixels(&alone)?;
    bench.report(
        "Wall time added to a call while paused",
        "ns",
        ours.added_to(&alone, wall_ns_per_call),
        Below(3.0),
    );

    let ways = [storm(1), paused(storm(1)), storm(BUFFERS), paused(storm(BUFFERS))];
    let [start, our_start, alone, ours] = Runs::interleaved(ROUNDS, ways)?;
    let ns_per_push = |runs: &Runs, start| runs.added_to(start, |run| run.wall_ms) * 1e6 / PUSHES;
    let push_ns = ns_per_push(&alone, &start);
    bench.report(
        "The same for a push, beside an untraced push",
        "ns",
        ns_per_push(&ours, &our_start) - push_ns,
        Fraction { peer: push_ns, divisor: 1.0 },
    );
    Ok(())
}

pub fn following(bench: &mut Bench) -> anyhow::Result<()> {
    let mut node = Command::new("node");
    node.arg("crates/viewer/browser/bench-follow.js")
        .args(bench.workload("service", &[]))
        .arg(bench.path("ours.frl"))
        .env("FRAMELIGHT", &bench.framelight);
    let figures: serde_json::Value = serde_json::from_str(&shell::output(node.current_dir(shell::root()))?)?;
    let figure = |path: &str| {
        figures.pointer(path).and_then(|value| value.as_f64()).with_context(|| format!("no {path}"))
    };
    bench.report(
        "From a stall to its row in the open viewer",
        "ms",
        figure("/slowest_stall_ms")?,
        Below(2000.0),
    );
    for (key, whose) in [("server_mb", "Server's peak"), ("page_mb", "Page's heap")] {
        bench.report(
            &format!("{whose} at an hour's frames, beside 15 min"),
            "MB",
            figure(&format!("/long/{key}"))?,
            Fraction { peer: figure(&format!("/short/{key}"))?, divisor: 1.0 / MOST_GROWTH },
        );
    }
    Ok(())
}
