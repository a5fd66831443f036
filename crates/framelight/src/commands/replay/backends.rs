//! Compares cairo's back ends on one capture.

use super::{Source, make_folder};
use crate::commands::print_json;
use crate::terminal::{Screen, Stream, Table};
use framelight_analysis::units::{counted, duration, number};
use framelight_capture::Capture;
use framelight_replay::{CairoOptions, CairoResult, Fidelity};
use serde_json::{Value, json};
use std::io::Write;

const OPERATIONS_SHOWN: usize = 12;

struct Outcome {
    options: CairoOptions,
    result: CairoResult,
    fidelity: Fidelity,
}

impl Outcome {
    /// The least and the median time, and the standard deviation as a percentage of the mean.
    fn times(&self) -> Option<(u64, u64, f64)> {
        let mut times = self.result.pass_ns.clone();
        times.sort_unstable();
        let mean = times.iter().sum::<u64>() as f64 / times.len() as f64;
        let variance = times.iter().map(|&ns| (ns as f64 - mean).powi(2)).sum::<f64>() / times.len() as f64;
        Some((*times.first()?, times[times.len() / 2], 100.0 * variance.sqrt() / mean.max(1.0)))
    }

    fn json(&self) -> Value {
        let Self { options, result, fidelity } = self;
        let times = self.times();
        json!({
            "backend": options.backend.name(),
            "passes": result.pass_ns.len(),
            "settled": result.has_settled,
            "min_ns": times.map(|times| times.0),
            "median_ns": times.map(|times| times.1),
            "stddev_percent": times.map(|times| times.2),
            "operations": result.operations.iter().map(|(name, calls, ns)| json!({ "name": name, "count": calls, "total_ns": ns })).collect::<Vec<_>>(),
            "screenshots": result.pictures.iter().map(|(frame, hash)| json!({ "frame": frame, "hash": hash })).collect::<Vec<_>>(),
            "readbacks": fidelity.readbacks,
            "changed_readbacks": fidelity.changed_readbacks,
        })
    }
}

fn draw(screen: &mut Screen, outcomes: &[Outcome], first: &Outcome) {
    screen.paragraph(
        "",
        &format!(
            "Replayed {} and {}, on {}.",
            counted(first.fidelity.calls, "call"),
            counted(first.result.frames, "frame"),
            first.fidelity.renderer
        ),
    );
    for Outcome { options, result, fidelity } in outcomes {
        if fidelity.readbacks > 0 && fidelity.changed_readbacks == 0 {
            screen.paragraph(
                "",
                &format!(
                    "What the program read back came out the same ({}).",
                    counted(fidelity.readbacks, "readback")
                ),
            );
        }
        if let Some(folder) = &options.screenshots {
            let saved = counted(result.pictures.len() as u64, "screenshot");
            screen.paragraph("", &format!("Saved {saved} in {}.", folder.display()));
        }
    }
    if first.times().is_none() {
        return;
    }
    let mut table = Table::of_figures(["backend", "min", "median", "stddev", "passes"]);
    for (outcome, (least, median, spread)) in
        outcomes.iter().filter_map(|outcome| Some((outcome, outcome.times()?)))
    {
        let doubt = if outcome.result.has_settled || outcome.options.passes.is_some() {
            ""
        } else {
            "unsettled after "
        };
        table.row([
            outcome.options.backend.name().into(),
            duration(least),
            duration(median),
            format!("{spread:.2}%"),
            format!("{doubt}{}", outcome.result.pass_ns.len()),
        ]);
    }
    screen.heading("Time of a pass", "");
    screen.table(table);

    let mut operations: Vec<_> = outcomes.iter().flat_map(|outcome| &outcome.result.operations).collect();
    operations.sort_by_key(|(_, _, ns)| std::cmp::Reverse(*ns));
    let mut seen = std::collections::HashSet::new();
    let backends = outcomes.iter().map(|outcome| outcome.options.backend.name());
    let mut table = Table::of_figures(["operation", "calls"].into_iter().chain(backends));
    for (name, calls, _) in
        operations.into_iter().filter(|(name, ..)| seen.insert(name)).take(OPERATIONS_SHOWN)
    {
        let time = |outcome: &Outcome| {
            outcome
                .result
                .operations
                .iter()
                .find(|(own, ..)| own == name)
                .map_or("n/a".into(), |&(_, _, ns)| duration(ns))
        };
        table.row([name.clone(), number(*calls)].into_iter().chain(outcomes.iter().map(time)));
    }
    screen.heading(
        "Costliest operations",
        "in a pass; an X server's own work shows where cairo next waits for it",
    );
    screen.table(table);
}

pub fn compare(
    source: &Source,
    capture: &Capture,
    runs: Vec<CairoOptions>,
    as_json: bool,
) -> anyhow::Result<()> {
    let mut outcomes = Vec::new();
    let has_several = runs.len() > 1;
    for mut options in runs {
        if has_several && let Some(folder) = &mut options.screenshots {
            folder.push(options.backend.name());
        }
        make_folder(options.screenshots.as_deref())?;
        let (result, fidelity) = source.replay(capture, |replayer| replayer.run_cairo(options.clone()))?;
        anyhow::ensure!(
            options.screenshots.is_none() || !result.pictures.is_empty(),
            "{}: it draws no frame to take a screenshot of",
            source.file.display()
        );
        outcomes.push(Outcome { options, result, fidelity });
    }
    let Some(first @ Outcome { result, fidelity, .. }) = outcomes.first() else { return Ok(()) };
    if as_json {
        let backends: Vec<_> = outcomes.iter().map(Outcome::json).collect();
        return print_json(
            &json!({ "renderer": fidelity.renderer, "calls": fidelity.calls, "frames": result.frames, "backends": backends, "unsupported": fidelity.unsupported }),
        );
    }
    let mut out = anstream::stdout();
    let mut screen = Screen::new(out.columns());
    draw(&mut screen, &outcomes, first);
    Ok(out.write_all(screen.text().as_bytes())?)
}
