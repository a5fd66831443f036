//! A comparison for a terminal, and as Markdown.

use crate::terminal::{Align, BAD, BOLD, DIM, Screen, Table, paint};
use framelight_analysis::diff::{Change, Comparison, Group};
use framelight_analysis::units::{counted, printable, quantity};
use std::io::{self, Write};

const HEADER: [&str; 6] = ["what", "measure", "before", "after", "change", "95% interval"];
const ROWS_OF_A_GROUP: usize = 5;

fn title(group: Group) -> &'static str {
    [
        "Frames",
        "The run",
        "Slow frames by cause",
        "Time by cause",
        "Ranges",
        "Functions",
        "Sampled functions",
        "Elements",
        "Counters",
    ][group as usize]
}

fn cells(change: &Change) -> [String; 6] {
    let [before, after] = [change.before, change.after].map(|value| quantity(value, &change.key.unit));
    let interval = change
        .interval
        .map_or("n/a".into(), |[low, high]| format!("{} to {}", change.share(low), change.share(high)));
    [
        change.key.name.clone(),
        change.key.measure.clone(),
        before,
        after,
        change.share(change.growth()),
        interval,
    ]
    .map(|cell| printable(&cell).into())
}

/// Unless `all` are wanted: the frames, and what changed most in each other group.
fn groups(comparison: &Comparison, all: bool) -> impl Iterator<Item = (&'static str, Vec<&Change>)> {
    comparison.changes.chunk_by(|a, b| a.key.group == b.key.group).filter_map(move |changes| {
        let (group, whole) = (changes[0].key.group, all || changes[0].key.group <= Group::Run);
        let shown: Vec<_> = changes
            .iter()
            .filter(|change| whole || change.significant)
            .take(if whole { usize::MAX } else { ROWS_OF_A_GROUP })
            .collect();
        (!shown.is_empty()).then(|| (title(group), shown))
    })
}

fn basis(Comparison { runs, changes, .. }: &Comparison) -> String {
    let each = if changes.iter().any(|change| change.key.group == Group::Frames) {
        " Figures are those of a frame, after start-up. Own time leaves out waits for a processor."
    } else {
        ""
    };
    format!("{} before and {} after.{each}", counted(runs.before as u64, "run"), runs.after)
}

pub fn draw(screen: &mut Screen, comparison: &Comparison, all: bool) {
    screen.styled("", BOLD, &comparison.verdict);
    comparison.causes.iter().for_each(|cause| screen.advice(2, cause));
    screen.styled("", DIM, &basis(comparison));
    comparison.notes.iter().for_each(|note| screen.paragraph("", note));
    for (title, changes) in groups(comparison, all) {
        let shown = HEADER.len() - usize::from(!comparison.noise_measured);
        let mut table = Table::of_figures(HEADER.into_iter().take(shown).chain([""]));
        [1, shown].into_iter().for_each(|column| table.align(column, Align::Left));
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
    comparison.causes.iter().try_for_each(|cause| {
        writeln!(out, "- {}", if is_plain(cause) { printable(cause).into() } else { escaped(cause) })
    })?;
    [basis(comparison)]
        .iter()
        .chain(&comparison.notes)
        .try_for_each(|note| writeln!(out, "\n{}", escaped(note)))?;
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
