//! What a run of ten times the length costs each command.

use super::Bench;
use super::Target::Fraction;
use super::gl::words;
use super::run::{Run, Runs};
use anyhow::Context;

const GROWTH: u64 = 10;
/// Peak memory may grow by a quarter.
const DIVISOR: f64 = 0.8;
const UPLOADS: u64 = 300_000;
const UPLOADS_PER_FRAME: u64 = 1000;
const FRAMES: u64 = 200_000;
/// A shorter capture is not read ahead, so it would be compared without that fixed cost.
const LEAKS: u64 = 300_000;
const QUERY_ROUNDS: usize = 3;

fn record(
    bench: &Bench,
    flags: &[&str],
    mode: &str,
    steps: u64,
    program_wrapper: &[&str],
) -> anyhow::Result<Run> {
    let capture = bench.path("ours.frl");
    let recorder =
        bench.framelight(&[&["record", "-q", "-o", &capture], flags, &["--"], program_wrapper].concat());
    Run::of(&[recorder, bench.workload("churn", &[steps]), words(&[mode])].concat())
}

fn peak_mb(bench: &Bench, command: &str, arguments: &[&str]) -> anyhow::Result<f64> {
    let capture = bench.path("ours.frl");
    Ok(Run::of(&bench.framelight(&[&[command, &capture], arguments].concat()))?.peak_mb)
}

/// Each command's peak, on runs of `scale` times the shortest length. The last capture has the most frames.
fn peaks(bench: &Bench, scale: u64) -> anyhow::Result<Vec<(&'static str, f64)>> {
    // The kernel's figure is that of the largest process, so the program reads the recorder's own as it ends.
    let wrapper = ["sh", "-c", r#""$@" && awk '/VmHWM/ { print "peak_kb=" $2 }' /proc/$PPID/status"#, "sh"];
    let recording = record(bench, &["--replayable"], "stream", UPLOADS * scale, &wrapper)?;
    let recorder_kb: f64 = recording.printed("peak_kb").context("the recorder's peak is unknown")?.parse()?;
    let last_frame = (UPLOADS * scale / UPLOADS_PER_FRAME - 1).to_string();
    let mut peaks = vec![
        ("record --replayable", recorder_kb * 1024.0 / 1e6),
        ("replay", peak_mb(bench, "replay", &["--backend", "headless"])?),
        ("trim", peak_mb(bench, "trim", &["--frames", &last_frame, "-o", &bench.path("trimmed.frl")])?),
        ("check, on uploads", peak_mb(bench, "check", &[])?),
    ];
    record(bench, &["--check"], "leak", LEAKS * scale, &[])?;
    peaks.push(("check, on leaks", peak_mb(bench, "check", &[])?));
    record(bench, &[], "frames", FRAMES * scale, &[])?;
    peaks.push(("report --html", peak_mb(bench, "report", &["--html", &bench.path("report.html")])?));
    Ok(peaks)
}

pub fn growing(bench: &mut Bench) -> anyhow::Result<()> {
    let short = peaks(bench, 1)?;
    let long = peaks(bench, GROWTH)?;
    for ((command, short_mb), (_, long_mb)) in short.into_iter().zip(long) {
        let measure = format!("Peak memory at ten times: {command}");
        bench.report(&measure, "MB", long_mb, Fraction { peer: short_mb, divisor: DIVISOR });
    }

    let capture = bench.path("ours.frl");
    let query = |sql| bench.framelight(&["query", &capture, sql]);
    let commands = [query("SELECT * FROM frames LIMIT 1"), bench.framelight(&["report", &capture])];
    let [first_row, report] =
        Runs::interleaved(QUERY_ROUNDS, commands)?.map(|runs| runs.median(|run| run.wall_ms));
    bench.report(
        "First of 2 M frames in SQL, beside the report",
        "ms",
        first_row,
        Fraction { peer: report, divisor: 4.0 },
    );
    Ok(())
}
