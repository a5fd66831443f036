//! The calls that differ between two captures. Each frame is compared with its namesake, so memory stays small.

use crate::calls::{Selection, describe};
use crate::objects::read_labels;
use framelight_capture::{CallId, Capture, FrameNumber};
use regex::Regex;
use rustc_hash::FxHashMap;
use serde::Serialize;
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};
use std::iter::Peekable;
use std::time::{Duration, Instant};

/// A longer frame is compared in pieces.
const MOST_CALLS: usize = 200_000;
/// After this the differences of a frame are right, but may not be the fewest.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Serialize)]
pub struct Line {
    pub id: CallId,
    /// With its addresses hidden, and with the debug names of its objects.
    pub text: String,
    #[serde(skip)]
    frame: FrameNumber,
}

#[derive(Serialize)]
pub struct Hunk<'a> {
    /// There is none after the last present.
    pub frame: Option<FrameNumber>,
    pub removed: &'a [Line],
    pub added: &'a [Line],
}

fn lines<'a>(
    capture: &'a Capture,
    selection: &'a Selection,
    addresses: &'a Regex,
) -> impl Iterator<Item = Line> {
    let labels = read_labels(capture);
    selection.blocks(capture).filter_map(|number| capture.block(number)).flat_map(move |block| {
        let line = |call| Line {
            text: addresses.replace_all(&describe::call_text(&call, &labels, usize::MAX), "ADDRESS").into(),
            id: call.id,
            frame: call.frame().unwrap_or(FrameNumber::MAX),
        };
        selection.calls(capture, &block).map(line).collect::<Vec<_>>()
    })
}

fn take_frame(lines: &mut Peekable<impl Iterator<Item = Line>>, frame: FrameNumber) -> Vec<Line> {
    std::iter::from_fn(|| lines.next_if(|line| line.frame == frame)).take(MOST_CALLS).collect()
}

/// Gives equal lines the same number. A call's structures make its line long, and slow to compare again and again.
fn numbered(sides: [&[Line]; 2]) -> [Vec<usize>; 2] {
    let mut numbers = FxHashMap::default();
    sides.map(|lines| {
        let mut own = Vec::new();
        for line in lines {
            let next = numbers.len();
            own.push(*numbers.entry(line.text.as_str()).or_insert(next));
        }
        own
    })
}

/// Each selection is of one process.
pub fn try_for_each_hunk<E>(
    sides: [(&Capture, &Selection); 2],
    mut visit: impl FnMut(Hunk) -> Result<(), E>,
) -> Result<(), E> {
    // A small one is an offset into a buffer, which means something.
    let addresses = Regex::new("0x[0-9a-f]{7,}").expect("the pattern is right");
    let mut sides = sides.map(|(capture, selection)| lines(capture, selection, &addresses).peekable());
    while let Some(frame) = sides.iter_mut().filter_map(|lines| Some(lines.peek()?.frame)).min() {
        let [before, after] = sides.each_mut().map(|lines| take_frame(lines, frame));
        let [old, new] = numbered([&before, &after]);
        let deadline = Instant::now() + PATIENCE;
        for step in capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(deadline)) {
            let (tag, removed, added) = step.as_tag_tuple();
            if tag != DiffTag::Equal {
                visit(Hunk {
                    frame: Some(frame).filter(|&frame| frame != FrameNumber::MAX),
                    removed: &before[removed],
                    added: &after[added],
                })?;
            }
        }
    }
    Ok(())
}
