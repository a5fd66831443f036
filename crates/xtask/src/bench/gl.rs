//! OpenGL capture, beside apitrace.

use super::Bench;
use super::Target::{Below, Fraction};
use super::run::{Run, Runs};
use anyhow::ensure;

const CALLS: u64 = 3_000_000;
pub const MANY_CALLS: u64 = 30_000_000;
const CALLS_PER_FRAME: u64 = 1000;
pub const ROUNDS: usize = 11;
const PEAK_MB: f64 = 150.0;

pub fn words(list: &[&str]) -> Vec<String> {
    list.iter().map(|&word| word.into()).collect()
}

pub fn recorded(bench: &Bench, program: &[String]) -> Vec<String> {
    [&bench.framelight(&["record", "-o", &bench.path("ours.frl"), "--"]), program].concat()
}

pub fn traced(bench: &Bench, api: &str, program: &[String]) -> Vec<String> {
    [&words(&["apitrace", "trace", "-a", api, "-o", &bench.path("peer.trace")]), program].concat()
}

/// Runs the program alone, under framelight and under apitrace.
fn three_ways(bench: &Bench, program: Vec<String>) -> anyhow::Result<[Runs; 3]> {
    let ways = Runs::interleaved(
        ROUNDS,
        [program.clone(), recorded(bench, &program), traced(bench, "egl", &program)],
    )?;
    ways[1].ensure_same_pixels(&ways[0])?;
    Ok(ways)
}

/// What framelight and apitrace add to a figure.
fn added([alone, ours, peer]: &[Runs; 3], figure: impl Fn(&Run) -> f64 + Copy) -> (f64, f64) {
    (ours.added_to(alone, figure), peer.added_to(alone, figure))
}

pub fn wall_ns_per_call(run: &Run) -> f64 {
    run.printed("wall_ns_per_call").and_then(|text| text.parse().ok()).unwrap_or(f64::NAN)
}

pub fn recording(bench: &mut Bench) -> anyhow::Result<()> {
    let storm = three_ways(bench, bench.workload("callstorm", &[CALLS]))?;
    let (ours, peer) = added(&storm, wall_ns_per_call);
    bench.report("Wall time added to a call", "ns", ours, Fraction { peer, divisor: 8.0 });
    let (ours, peer) = added(&storm, |run| run.cpu_ms * 1e6 / CALLS as f64);
    bench.report(
        "CPU added a call, recorder and report included",
        "ns",
        ours,
        Fraction { peer, divisor: 3.0 },
    );
    let size = |name| anyhow::Ok(std::fs::metadata(bench.path(name))?.len() as f64 / CALLS as f64);
    let ours = size("ours.frl")?;
    let peer = size("peer.trace")?;
    bench.report("File size a call", "B", ours, Fraction { peer, divisor: 1.0 });

    let (ours, peer) =
        added(&three_ways(bench, bench.workload("threads", &[CALLS / 2, 2]))?, wall_ns_per_call);
    bench.report("Wall time added to a call on two threads", "ns", ours, Fraction { peer, divisor: 10.0 });

    let shortest = bench.workload("callstorm", &[1]);
    let [alone, ours] = Runs::interleaved(31, [shortest.clone(), recorded(bench, &shortest)])?;
    let added_ms = ours.added_to(&alone, |run| run.wall_ms);
    bench.report("Start-up and exit added, report included", "ms", added_ms, Below(20.0));
    Ok(())
}

pub fn reading(bench: &mut Bench) -> anyhow::Result<()> {
    let capture = bench.path("ours.frl");
    let trace = bench.path("peer.trace");
    for calls in [CALLS, MANY_CALLS] {
        let record = Run::of(&recorded(bench, &bench.workload("callstorm", &[calls])))?;
        let report = Run::of(&bench.framelight(&["report", &capture]))?;
        let millions = calls / 1_000_000;
        bench.report(
            &format!("Peak memory of record or its program, {millions} M calls"),
            "MB",
            record.peak_mb,
            Below(PEAK_MB),
        );
        bench.report(
            &format!("Peak memory of report, {millions} M calls"),
            "MB",
            report.peak_mb,
            Below(PEAK_MB),
        );
    }

    Run::of(&traced(bench, "egl", &bench.workload("callstorm", &[MANY_CALLS])))?;
    let last_frame = (MANY_CALLS / CALLS_PER_FRAME - 1).to_string();
    let last_calls = format!("--calls={}-{MANY_CALLS}", MANY_CALLS - CALLS_PER_FRAME);
    let [dump, report] = Runs::interleaved(
        ROUNDS,
        [
            bench.framelight(&["dump", &capture, "--frames", &last_frame]),
            bench.framelight(&["report", &capture]),
        ],
    )?;
    ensure!(dump.0[0].output.lines().count() as u64 == CALLS_PER_FRAME, "dump did not print the last frame");
    let peer = Run::of(&words(&["apitrace", "dump", &last_calls, &trace]))?.wall_ms;
    bench.report(
        "dump of the last frame of 30 M calls",
        "ms",
        dump.median(|run| run.wall_ms),
        Fraction { peer, divisor: 50.0 },
    );
    let peer = Run::of(&words(&["apitrace", "info", &trace]))?.wall_ms;
    bench.report(
        "report on 30 M calls, beside apitrace info",
        "ms",
        report.median(|run| run.wall_ms),
        Fraction { peer, divisor: 5.0 },
    );
    Ok(())
}
