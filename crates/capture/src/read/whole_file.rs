//! What decoding a block needs to know of the rest of the file.
//!
//! The writer streams, so some things are not settled when a block is written. A call may return in a
//! later block. And a process's frames may end at its own marks, at presents, at repaints or at submits:
//! the writer counts all four, and the best kind that the process ever used is known only at the end. The
//! index holds both, so a reader finishes any block without reading another.
//!
//! A reader may also have the frames cut again at some function's calls, which it has found by reading them all.

use crate::model::event::{Event, EventKind};
use crate::model::ids::{CallId, FrameNumber};
use crate::model::names::FunctionId;
use crate::model::range::{Range, RangeKind};
use crate::model::summary::{LateReturn, Source, Summary, ThreadId};
use crate::read::frame_ends::FrameEnds;
use std::collections::HashMap;

#[derive(Clone, Default)]
pub struct WholeFile {
    /// The functions whose calls another tool added.
    pub added: Vec<FunctionId>,
    pub is_untimed: bool,
    pub returns: HashMap<CallId, LateReturn>,
    /// How many frames each process has.
    pub frames: HashMap<u32, u64>,
    pub sources: HashMap<u32, Source>,
    /// For each process whose frames have been cut again.
    pub frame_ends: HashMap<u32, FrameEnds>,
}

/// The writer leaves the id before a submit's unused for this.
fn frame_of_submit(submit: &Range) -> Range {
    Range {
        id: submit.id.saturating_sub(1),
        kind: RangeKind::Frame,
        path: "frame".into(),
        depth: 0,
        ..*submit
    }
}

impl WholeFile {
    fn source(&self, pid: u32) -> Source {
        self.sources.get(&pid).copied().unwrap_or(Source::Presents)
    }

    pub fn frames_are_submits(&self, pid: u32) -> bool {
        self.source(pid) == Source::Submits && !self.frame_ends.contains_key(&pid)
    }

    pub fn choose_frames(&self, summary: &mut Summary) {
        for span in &mut summary.frames {
            if let Some(ends) = self.frame_ends.get(&span.pid) {
                span.before = ends.frame_of_call(summary.calls.start);
                span.after = ends.frame_of_call(summary.calls.end);
                continue;
            }
            let source = self.source(span.pid) as usize;
            let (at_start, at_end) = span.progress;
            span.before = FrameNumber(at_start.0[source]);
            span.after = FrameNumber(at_end.0[source]);
        }
    }

    /// Leaves a present wherever a frame ends, and nowhere else. A submit that is a frame also gets
    /// a frame's range.
    pub fn add_frames(&self, events: Vec<Event>, threads: &[ThreadId]) -> Vec<Event> {
        let mut framed = Vec::with_capacity(events.len());
        for mut event in events {
            let pid = threads[usize::from(event.thread)].pid;
            let source = self.source(pid);
            let added = match (&mut event.kind, source) {
                (EventKind::Present { .. }, Source::Marks | Source::Repaints | Source::Submits) => continue,
                (&mut EventKind::Repaint { surface }, Source::Repaints) => {
                    Some(EventKind::Present { surface })
                }
                (EventKind::FrameMark, Source::Marks) => Some(EventKind::Present { surface: 0 }),
                (&mut EventKind::Submit { queue, .. }, Source::Submits) => {
                    Some(EventKind::Present { surface: queue })
                }
                (EventKind::Range(range), _) => {
                    range.frame = match self.frame_ends.get(&pid) {
                        Some(ends) => ends.frame_of_range(range),
                        None => FrameNumber(range.progress.0[source as usize]),
                    };
                    let is_frame = source == Source::Submits && range.kind == RangeKind::Submit;
                    is_frame.then(|| EventKind::Range(frame_of_submit(range).into()))
                }
                _ => None,
            };
            let added = added.map(|kind| Event { kind, ..event });
            framed.push(event);
            if let Some(added) = added {
                framed.push(added);
            }
        }
        framed
    }

    /// Moves the presents of the processes whose frames have been cut again.
    pub fn move_presents(
        &self,
        events: &mut Vec<Event>,
        threads: &[ThreadId],
        summary: &Summary,
        callers: &[u16],
    ) {
        if self.frame_ends.is_empty() {
            return;
        }
        let is_present = |event: &Event| matches!(event.kind, EventKind::Present { .. });
        let is_cut_again =
            |event: &Event| self.frame_ends.contains_key(&threads[usize::from(event.thread)].pid);
        events.retain(|event| !(is_present(event) && is_cut_again(event)));
        for ends in summary.frames.iter().filter_map(|span| self.frame_ends.get(&span.pid)) {
            events.extend(ends.presents(summary.calls.start, callers));
        }
        // The sort is stable, so each new present follows the other events that come before its call.
        events.sort_by_key(|event| event.position);
    }
}
