//! The viewer, measured from inside Chromium.

use super::Bench;
use super::Target::Below;
use super::gl::{MANY_CALLS, recorded};
use super::run::Run;
use crate::shell;
use anyhow::Context;
use std::process::Command;

pub fn viewing(bench: &mut Bench) -> anyhow::Result<()> {
    Run::of(&recorded(bench, &bench.workload("callstorm", &[MANY_CALLS])))?;
    let mut node = Command::new("node");
    node.arg("crates/viewer/browser/bench.js")
        .arg(bench.path("ours.frl"))
        .env("FRAMELIGHT", &bench.framelight);
    let figures: serde_json::Value = serde_json::from_str(&shell::output(node.current_dir(shell::root()))?)?;
    for (key, measure, unit, limit) in [
        ("first_picture_ms", "From `view` to the first chart, 30 M calls", "ms", 1000.0),
        ("slowest_answer_ms", "Slowest answer to a zoom or pan", "ms", 50.0),
        ("peak_mb", "Peak memory of the viewer's server", "MB", 300.0),
    ] {
        bench.report(
            measure,
            unit,
            figures[key].as_f64().with_context(|| format!("no {key}"))?,
            Below(limit),
        );
    }
    Ok(())
}
