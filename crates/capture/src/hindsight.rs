//! What the rest of a capture knows about a block.

use crate::event::{Event, EventKind};
use crate::names::FunctionId;
use crate::range::{Range, RangeKind};
use crate::summary::{LateReturn, Source, Summary, ThreadId};
use std::collections::HashMap;

#[derive(Default)]
pub struct Hindsight {
    /// The functions whose calls another tool added.
    pub added: Vec<FunctionId>,
    pub is_untimed: bool,
    pub returns: HashMap<u64, LateReturn>,
    /// How many frames each process has.
    pub frames: HashMap<u32, u64>,
    pub sources: HashMap<u32, Source>,
}

impl Hindsight {
    fn source(&self, pid: u32) -> Source {
        self.sources.get(&pid).copied().unwrap_or(Source::Presents)
    }

    pub fn choose_frames(&self, summary: &mut Summary) {
        for span in &mut summary.frames {
            let source = self.source(span.pid) as usize;
            (span.before, span.after) = (span.progress.0.0[source], span.progress.1.0[source]);
        }
    }

    /// Leaves a present wherever a frame ends, and nowhere else. A submit that is a frame also gets
    /// a frame's range.
    pub fn add_frames(&self, events: Vec<Event>, threads: &[ThreadId]) -> Vec<Event> {
        let mut framed = Vec::with_capacity(events.len());
        for mut event in events {
            let source = self.source(threads[usize::from(event.thread)].pid);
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
                    range.frame = range.progress.0[source as usize];
                    (source == Source::Submits && range.kind == RangeKind::Submit).then(|| {
                        let (id, path) = (range.id.saturating_sub(1), "frame".into());
                        EventKind::Range(
                            Range { id, kind: RangeKind::Frame, path, depth: 0, ..**range }.into(),
                        )
                    })
                }
                _ => None,
            };
            let added = added.map(|kind| Event { kind, ..event });
            framed.extend([Some(event), added].into_iter().flatten());
        }
        framed
    }
}
