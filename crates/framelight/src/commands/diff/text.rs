//! A comparison for a terminal, and as Markdown.

use crate::terminal::{Align, BAD, BOLD, DIM, Screen, Table, paint};
use framelight_analysis::diff::{Change, Comparison, Group};
use framelight_analysis::units::{counted, printable, quantity};
use std::io::{self, Write};

const HEADER: [&str; 6] = ["what", "measure", "before", "after", "change", "95% interval"];
const ROWS_OF_A_GROUP: usize = 5;

fn title(group: Group) -> &'static str {
    match group {
        Group::Frames => "Frames",
        Group::Run => "The run",
        Group::SlowFrames => "Slow frames by cause",
        Group::Causes => "Time by cause",
        Group::Ranges => "Ranges",
        Group::Functions => "Functions",
        Group::Samples => "Sampled functions",
        Group::Elements => "Elements",
        Group::Counters => "Counters",
    }
}

fn cells(change: &Change) -> [String; 6] {
    let measure = &change.key.measure;
    let interval = match change.interval {
        Some([low, high]) => format!("{} to {}", change.share(low), change.share(high)),
        None => "n/a".into(),
    };
    [
        change.key.name().into(),
        measure.name().into(),
        quantity(change.before, measure.unit()),
        quantity(change.after, measure.unit()),
        change.share(change.growth()),
        interval,
    ]
    .map(|cell: String| printable(&cell).into())
}

/// The titles and rows to show. Unless `all` are wanted, a group of parts has only what changed most.
fn groups(comparison: &Comparison, all: bool) -> Vec<(&'static str, Vec<&Change>)> {
    let mut groups = Vec::new();
    for changes in comparison.changes.chunk_by(|a, b| a.key.group() == b.key.group()) {
        let group = changes[0].key.group();
        let mut shown: Vec<_> = changes.iter().collect();
        if !all && !matches!(group, Group::Frames | Group::Run) {
            shown.retain(|change| change.significant);
            shown.truncate(ROWS_OF_A_GROUP);
        }
        if !shown.is_empty() {
            groups.push((title(group), shown));
        }
    }
    groups
}

fn basis(Comparison { runs, changes, .. }: &Comparison) -> String {
    let each = if changes.iter().any(|change| change.key.group() == Group::Frames) {
        " Figures are those of a frame, after start-up. Own time leaves out waits for a processor."
    } else {
        ""
    };
    format!("{} before and {} after.{each}", counted(runs.before as u64, "run"), runs.after)
}

pub fn draw(screen: &mut Screen, comparison: &Comparison, all: bool) {
    screen.styled("", BOLD, &comparison.verdict);
    for cause in &comparison.causes {
        screen.advice(2, cause);
    }
    screen.styled("", DIM, &basis(comparison));
    for note in &comparison.notes {
        screen.paragraph("", note);
    }
    for (title, changes) in groups(comparison, all) {
        // The last column is the interval.
        let shown = if comparison.noise_measured { HEADER.len() } else { HEADER.len() - 1 };
        let mut table = Table::of_figures(HEADER.into_iter().take(shown).chain([""]));
        table.align(1, Align::Left);
        table.align(shown, Align::Left);
        for change in changes {
            let mark = if change.regression {
                paint(BAD, "regression")
            } else {
                paint(DIM, if change.significant { "changed" } else { "" })
            };
            table.row(cells(change).into_iter().take(shown).chain([mark]));
        }
        screen.heading(title, "");
        screen.table(table);
    }
}

/// As an entity, no character of a program's can be markup.
fn escaped(text: &str) -> String {
    printable(text)
        .chars()
        .map(|letter| {
            if r"\`*_[]<>|&!~#@$".contains(letter) { format!("&#{};", letter as u32) } else { letter.into() }
        })
        .collect()
}

pub fn markdown(out: &mut dyn Write, comparison: &Comparison, all: bool) -> io::Result<()> {
    writeln!(out, "### {}\n", escaped(&comparison.verdict))?;
    let is_plain =
        |cause: &str| cause.matches('`').count() <= 2 && !cause.contains(['<', '[', '|', '*', '@']);
    for cause in &comparison.causes {
        let text = if is_plain(cause) { printable(cause).into() } else { escaped(cause) };
        writeln!(out, "- {text}")?;
    }
    writeln!(out, "\n{}", escaped(&basis(comparison)))?;
    for note in &comparison.notes {
        writeln!(out, "\n{}", escaped(note))?;
    }
    for (title, changes) in groups(comparison, all) {
        writeln!(out, "\n| {title} | {} |\n|---|---|--:|--:|--:|--:|", HEADER[1..].join(" | "))?;
        for change in changes {
            let stress = if change.regression { "**" } else { "" };
            writeln!(
                out,
                "| {} |",
                cells(change).map(|cell| format!("{stress}{}{stress}", escaped(&cell))).join(" | ")
            )?;
        }
    }
    Ok(())
}
