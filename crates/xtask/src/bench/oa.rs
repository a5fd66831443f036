//! Reading a recording of Intel's OA unit, beside i915-perf-reader.

use super::Bench;
use super::Target::{Above, Below, Fraction};
use super::gl::words;
use super::run::{Run, Runs};
use crate::shell;

const REPORTS: u64 = 4_000_000;

pub fn reading(bench: &mut Bench) -> anyhow::Result<()> {
    // The peer needs a set that it knows. With none of Intel's definitions at hand, ours go by that name.
    let folder = match std::env::var("FRAMELIGHT_METRICS") {
        Ok(folder) => folder,
        Err(_) => {
            let ours = std::fs::read_to_string(shell::root().join("workloads/metrics/oa-tglgt2.xml"))?;
            std::fs::write(bench.path("oa-tglgt2.xml"), ours.replace("\"Plain\"", "\"RenderBasic\""))?;
            bench.path("")
        }
    };
    let [long, short] = ["long", "short"].map(|name| bench.path(name));
    for (file, reports) in [(&long, REPORTS), (&short, REPORTS / 10)] {
        // A context runs for 5 ms. The peer looks only at the first and the last report of each such run.
        Run::of(
            &[
                bench.workload("oa_recording", &[]),
                words(&[file, "tglgt2", "RenderBasic", &reports.to_string(), "10", "500"]),
            ]
            .concat(),
        )?;
    }
    let ours = |file| {
        [
            words(&["env", &format!("FRAMELIGHT_METRICS={folder}")]),
            bench.framelight(&["query", file, "SELECT * FROM counter_totals"]),
        ]
        .concat()
    };
    let [ours, brief, peer] =
        Runs::interleaved(7, [ours(&long), ours(&short), words(&["i915-perf-reader", "-c", "all", &long])])?;
    bench.report(
        "OA reports decoded in a second of CPU",
        "M",
        REPORTS as f64 / ours.median(|run| run.cpu_ms) / 1e3,
        Above(5.0),
    );
    bench.report(
        "Reading 4 M OA reports",
        "ms",
        ours.median(|run| run.wall_ms),
        Fraction { peer: peer.median(|run| run.wall_ms), divisor: 2.0 },
    );
    bench.report(
        "Memory added by ten times the reports",
        "MB",
        ours.added_to(&brief, |run| run.peak_mb),
        Below(2.0),
    );
    std::fs::remove_file(long)?;
    std::fs::remove_file(short)?;
    Ok(())
}
