//! Compares two captures' calls, or their state.

use super::{Diff, source};
use crate::commands::replay::write_changes;
use crate::commands::{JsonArray, print, print_json, verdict, warn_of_damage};
use anyhow::{bail, ensure};
use framelight_analysis::calls::{Selection, with_call};
use framelight_analysis::diff::calls::{Line, try_for_each_hunk};
use framelight_analysis::units::{counted, number};
use framelight_capture::Capture;
use serde_json::json;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

/// Opens a capture, and selects the wanted frames of its main process.
fn open_side(file: &Path, diff: &Diff) -> anyhow::Result<(Arc<Capture>, Selection)> {
    let capture = source(file).open()?;
    let pid = source(file).process(&capture)?;
    Ok((capture, Selection { pid: Some(pid), frames: diff.frames.clone(), ..Selection::default() }))
}

fn has_calls((capture, selection): (&Capture, &Selection)) -> bool {
    // The error stops the walk at the first call.
    selection.try_for_each(capture, |_| Err(())).is_err()
}

/// A run of equal calls takes one line.
fn write_lines(out: &mut dyn Write, sign: char, lines: &[Line]) -> io::Result<()> {
    for alike in lines.chunk_by(|a, b| a.text == b.text) {
        let repeats = if alike.len() > 1 { format!("  × {}", alike.len()) } else { String::new() };
        writeln!(out, "{sign}{:<7} {}{repeats}", alike[0].id, alike[0].text)?;
    }
    Ok(())
}

pub fn calls(diff: &Diff) -> anyhow::Result<bool> {
    let (before, before_selection) = open_side(&diff.before, diff)?;
    let (after, after_selection) = open_side(&diff.after, diff)?;
    let sides = [(&*before, &before_selection), (&*after, &after_selection)];
    ensure!(
        sides.into_iter().any(has_calls),
        "neither has any of those frames; `framelight report` says how many there are, and they count from 0"
    );
    let mut removed = 0;
    let mut added = 0;
    let printed = print(|out| {
        let mut array = JsonArray::default();
        let mut last_frame = None;
        try_for_each_hunk(sides, |hunk| {
            removed += hunk.removed.len() as u64;
            added += hunk.added.len() as u64;
            if diff.json {
                return array.push(out, &json!(hunk));
            }
            if last_frame != Some(hunk.frame) {
                last_frame = Some(hunk.frame);
                match hunk.frame {
                    Some(frame) => writeln!(out, "@@ frame {frame} @@")?,
                    None => writeln!(out, "@@ after the last frame @@")?,
                }
            }
            write_lines(out, '-', hunk.removed)?;
            write_lines(out, '+', hunk.added)?;
            Ok(())
        })?;
        if diff.json {
            array.finish(out)?;
        } else if removed + added == 0 {
            writeln!(out, "The calls are the same.")?;
        } else {
            writeln!(out, "{} removed and {} added.", counted(removed, "call"), number(added))?;
        }
        Ok(())
    });
    warn_of_damage(&diff.before, &before);
    warn_of_damage(&diff.after, &after);
    verdict(removed + added == 0, printed)
}

pub fn state(diff: &Diff) -> anyhow::Result<bool> {
    let (first, second) = match diff.state[..] {
        [both] => (both, both),
        [first, second] => (first, second),
        _ => bail!("--state takes one call, or one for each side"),
    };
    let state = |file: &Path, call| {
        let mut source = source(file);
        let capture = source.open()?;
        source.pid = with_call(&capture, call, |call| call.thread.pid);
        source.replay(&capture, |replayer| replayer.state(call, None)).map(|(state, _)| state)
    };
    let earlier = state(&diff.before, first)?;
    let changes = state(&diff.after, second)?.changes_since(&earlier);
    let printed =
        if diff.json { print_json(&changes) } else { print(|out| Ok(write_changes(out, &changes)?)) };
    verdict(changes.is_empty(), printed)
}
