//! Compares cairo's back ends on one capture.

use super::{Source, make_folder};
use crate::commands::print_json;
use crate::terminal::{Screen, Stream, Table};
use framelight_analysis::units::{counted, duration, number};
use framelight_capture::Capture;
use framelight_replay::{Drawing, Drawn, Notes};
use serde_json::{Value, json};
use std::io::Write;

const OPERATIONS_SHOWN: usize = 12;

struct Outcome {
    drawing: Drawing,
    drawn: Drawn,
    notes: Notes,
}

impl Outcome {
    /// The least and the median time, and the standard deviation as a percentage of the mean.
    fn times(&self) -> Option<(u64, u64, f64)> {
        let mut times = self.drawn.pass_ns.clone();
        times.sort_unstable();
        let mean = times.iter().sum::<u64>() as f64 / times.len() as f64;
        let variance = times.iter().map(|&ns| (ns as f64 - mean).powi(2)).sum::<f64>() / times.len() as f64;
        Some((*times.first()?, times[times.len() / 2], 100.0 * variance.sqrt() / mean.max(1.0)))
    }

    fn json(&self) -> Value {
        let (Self { drawing, drawn, notes }, times) = (self, self.times());
        json!({
            "backend": drawing.backend.name(),
            "passes": drawn.pass_ns.len(),
            "settled": drawn.has_settled,
            "min_ns": times.map(|times| times.0),
            "median_ns": times.map(|times| times.1),
            "stddev_percent": times.map(|times| times.2),
            "operations": drawn.operations.iter().map(|(name, calls, ns)| json!({ "name": name, "count": calls, "total_ns": ns })).collect::<Vec<_>>(),
            "screenshots": drawn.pictures.iter().map(|(frame, hash)| json!({ "frame": frame, "hash": hash })).collect::<Vec<_>>(),
            "readbacks": notes.readbacks,
            "changed_readbacks": notes.changed_readbacks,
        })
    }
}

fn draw(screen: &mut Screen, outcomes: &[Outcome], first: &Outcome) {
    screen.paragraph(
        "",
        &format!(
            "Replayed {} and {}, on {}.",
            counted(first.notes.calls, "call"),
            counted(first.drawn.frames, "frame"),
            first.notes.renderer
        ),
    );
    for Outcome { drawing, drawn, notes } in outcomes {
        if notes.readbacks > 0 && notes.changed_readbacks == 0 {
            screen.paragraph(
                "",
                &format!(
                    "What the program read back came out the same ({}).",
                    counted(notes.readbacks, "readback")
                ),
            );
        }
        drawing.screenshots.iter().for_each(|folder| {
            screen.paragraph(
                "",
                &format!(
                    "Saved {} in {}.",
                    counted(drawn.pictures.len() as u64, "screenshot"),
                    folder.display()
                ),
            )
        });
    }
    if first.times().is_none() {
        return;
    }
    let mut table = Table::of_figures(["backend", "min", "median", "stddev", "passes"]);
    for (outcome, (least, median, spread)) in
        outcomes.iter().filter_map(|outcome| Some((outcome, outcome.times()?)))
    {
        let doubt = if outcome.drawn.has_settled || outcome.drawing.passes.is_some() {
            ""
        } else {
            "unsettled after "
        };
        table.row([
            outcome.drawing.backend.name().into(),
            duration(least),
            duration(median),
            format!("{spread:.2}%"),
            format!("{doubt}{}", outcome.drawn.pass_ns.len()),
        ]);
    }
    screen.heading("Time of a pass", "");
    screen.table(table);

    let mut operations: Vec<_> = outcomes.iter().flat_map(|outcome| &outcome.drawn.operations).collect();
    operations.sort_by_key(|(_, _, ns)| std::cmp::Reverse(*ns));
    let (mut seen, mut table) = (
        std::collections::HashSet::new(),
        Table::of_figures(
            ["operation", "calls"]
                .into_iter()
                .chain(outcomes.iter().map(|outcome| outcome.drawing.backend.name())),
        ),
    );
    for (name, calls, _) in
        operations.into_iter().filter(|(name, ..)| seen.insert(name)).take(OPERATIONS_SHOWN)
    {
        let time = |outcome: &Outcome| {
            outcome
                .drawn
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
    drawings: Vec<Drawing>,
    as_json: bool,
) -> anyhow::Result<()> {
    let (mut outcomes, has_several) = (Vec::new(), drawings.len() > 1);
    for mut drawing in drawings {
        drawing.screenshots = drawing
            .screenshots
            .map(|folder| if has_several { folder.join(drawing.backend.name()) } else { folder });
        make_folder(drawing.screenshots.as_deref())?;
        let (drawn, notes) = source.replay(capture, |replayer| replayer.draw(drawing.clone()))?;
        anyhow::ensure!(
            drawing.screenshots.is_none() || !drawn.pictures.is_empty(),
            "{}: it draws no frame to take a screenshot of",
            source.file.display()
        );
        outcomes.push(Outcome { drawing, drawn, notes });
    }
    let Some(first @ Outcome { drawn, notes, .. }) = outcomes.first() else { return Ok(()) };
    if as_json {
        let backends: Vec<_> = outcomes.iter().map(Outcome::json).collect();
        return print_json(
            &json!({ "renderer": notes.renderer, "calls": notes.calls, "frames": drawn.frames, "backends": backends, "unsupported": notes.unsupported }),
        );
    }
    let mut out = anstream::stdout();
    let mut screen = Screen::new(out.columns());
    draw(&mut screen, &outcomes, first);
    Ok(out.write_all(screen.text().as_bytes())?)
}
