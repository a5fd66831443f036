//! What is noted of a pipeline while the recording is paused.
//!
//! The graph and the threads' tasks are noted as ever, and the traffic is not. But a codec may start its worker
//! threads in the middle of a push, and they must still be known as that element's. So each thread remembers the last
//! pad that it crossed, and notes where that has left it just when it hands work over.

use super::note_with_text;
use crate::core::per_thread::per_thread;
use framelight_wire::pipeline::{EventKind, Load, Mark, Span};

/// The element whose code a thread is running.
#[derive(Clone, Copy, Default)]
enum Place {
    /// The one that the recorder already knows of.
    #[default]
    AsNoted,
    /// The one at the other end of this pad's link.
    Beyond(u64),
    OwnerOf(u64),
}

per_thread! {
    static PLACE_IN_PAUSE: Place;
}

#[inline(always)]
pub fn enter(pad: u64) {
    PLACE_IN_PAUSE.set(Place::Beyond(pad));
}

#[inline(always)]
pub fn note(mark: Mark, object: u64) {
    match mark {
        // A pipeline declares its latency as it starts, and seldom again.
        Mark::Event { kind: EventKind::Latency, .. } => {
            note_with_text(mark, object, &[]);
            note_with_text(Mark::Leave(Span::Event), object, &[]);
            enter(object);
        }
        Mark::Push(_) | Mark::Pull | Mark::Event { .. } => enter(object),
        Mark::Pushed { .. } | Mark::Pulled(_) | Mark::Leave(Span::Event) => {
            PLACE_IN_PAUSE.set(Place::OwnerOf(object))
        }
        Mark::PadQuery | Mark::ElementQuery | Mark::Leave(Span::PadQuery | Span::ElementQuery) => {}
        Mark::HandOver => hand_over(object),
        Mark::StateChange | Mark::Task | Mark::Job | Mark::Leave(_) => {
            PLACE_IN_PAUSE.set(Place::AsNoted);
            note_with_text(mark, object, &[]);
        }
        _ => note_with_text(mark, object, &[]),
    }
}

/// An empty push leads the recorder to the element beyond a pad, and a query to the pad's own.
#[inline(never)]
fn hand_over(token: u64) {
    let (pad, entry, exit) = match PLACE_IN_PAUSE.get() {
        Place::AsNoted => return note_with_text(Mark::HandOver, token, &[]),
        Place::Beyond(pad) => (pad, Mark::Push(Load::default()), Mark::Pushed { was_unlinked: false }),
        Place::OwnerOf(pad) => (pad, Mark::PadQuery, Mark::Leave(Span::PadQuery)),
    };
    for (mark, object) in [(entry, pad), (Mark::HandOver, token), (exit, pad)] {
        note_with_text(mark, object, &[]);
    }
}
