//! Compares two captures' calls, or their state.

use super::{Diff, source};
use crate::commands::replay::write_changes;
use crate::commands::{JsonArray, print, print_json, verdict, warn_of_damage};
use anyhow::{bail, ensure};
use framelight_analysis::calls::{Selection, with_call};
use framelight_analysis::diff::calls::try_for_each_hunk;
use framelight_analysis::units::{counted, number};
use serde_json::json;
use std::path::Path;

pub fn calls(diff: &Diff) -> anyhow::Result<bool> {
    let side = |file: &Path| {
        let capture = source(file).open()?;
        anyhow::Ok((
            Selection {
                pid: Some(source(file).process(&capture)?),
                frames: diff.frames.clone(),
                ..Selection::default()
            },
            capture,
        ))
    };
    let (before, after, mut is_same) = (side(&diff.before)?, side(&diff.after)?, true);
    let has_calls = [&before, &after]
        .iter()
        .any(|(selection, capture)| selection.try_for_each(capture, |_| Err(())).is_err());
    ensure!(
        has_calls,
        "neither has any of those frames; `framelight report` says how many there are, and they count from 0"
    );
    let printed = print(|out| {
        let (mut array, mut last_frame, mut counts) = (JsonArray::default(), None, [0; 2]);
        try_for_each_hunk([(&before.1, &before.0), (&after.1, &after.0)], |hunk| {
            is_same = false;
            if diff.json {
                return array.push(out, &json!(hunk));
            } else if last_frame.replace(hunk.frame) != Some(hunk.frame) {
                writeln!(
                    out,
                    "@@ {} @@",
                    hunk.frame.map_or("after the last frame".into(), |frame| format!("frame {frame}"))
                )?;
            }
            for (place, (sign, lines)) in [('-', hunk.removed), ('+', hunk.added)].into_iter().enumerate() {
                counts[place] += lines.len() as u64;
                for alike in lines.chunk_by(|a, b| a.text == b.text) {
                    let repeats =
                        if alike.len() > 1 { format!("  × {}", alike.len()) } else { String::new() };
                    writeln!(out, "{sign}{:<7} {}{repeats}", alike[0].id, alike[0].text)?;
                }
            }
            Ok(())
        })?;
        let summary = if is_same {
            "The calls are the same.".into()
        } else {
            format!("{} removed and {} added.", counted(counts[0], "call"), number(counts[1]))
        };
        Ok(if diff.json { array.finish(out) } else { writeln!(out, "{summary}") }?)
    });
    [(&diff.before, &before.1), (&diff.after, &after.1)]
        .iter()
        .for_each(|(file, capture)| warn_of_damage(file, capture));
    verdict(is_same, printed)
}

pub fn state(diff: &Diff) -> anyhow::Result<bool> {
    let (&[first @ second] | &[first, second]) = &diff.state[..] else {
        bail!("--state takes one call, or one for each side")
    };
    let state = |file: &Path, call| {
        let (mut source, capture) = (source(file), source(file).open()?);
        source.pid = with_call(&capture, call, |call| call.thread.pid);
        source.replay(&capture, |replayer| replayer.state_since(call, None, None)).map(|(state, _)| state)
    };
    let changes = framelight_replay::changes(&state(&diff.before, first)?, &state(&diff.after, second)?);
    let printed =
        if diff.json { print_json(&changes) } else { print(|out| Ok(write_changes(out, &changes)?)) };
    verdict(changes.is_empty(), printed)
}
