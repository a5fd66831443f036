//! What a trimmed capture needs, besides calls, for a report to tell where its frames' time went.

use framelight_capture::{Block, CallId, Capture, EventKind, ThreadId};
use std::iter::Peekable;

/// An event, with the call that it comes before.
type Placed = (CallId, ThreadId, EventKind);

/// The readings of a process's CPU clocks, and the numbers of draws in its submits.
pub struct Readings<'a>(Peekable<Box<dyn Iterator<Item = Placed> + 'a>>);

fn in_block(block: &Block, pid: u32) -> Vec<Placed> {
    let mut found = Vec::new();
    for event in &block.events {
        let thread = block.threads[usize::from(event.thread)];
        if thread.pid == pid && matches!(event.kind, EventKind::Usage(_) | EventKind::Submit { .. }) {
            found.push((block.call_id(event.position), thread, event.kind.clone()));
        }
    }
    found
}

impl<'a> Readings<'a> {
    pub fn of(capture: &'a Capture, pid: u32) -> Self {
        let all: Box<dyn Iterator<Item = Placed>> =
            Box::new(capture.blocks().flat_map(move |block| in_block(&block, pid)));
        Self(all.peekable())
    }

    /// Takes those that come just before this call, and drops any earlier ones.
    pub fn before(&mut self, call: CallId) -> Vec<(ThreadId, EventKind)> {
        let mut taken = Vec::new();
        while let Some((next_call, thread, kind)) = self.0.next_if(|&(next_call, ..)| next_call <= call) {
            if next_call == call {
                taken.push((thread, kind));
            }
        }
        taken
    }
}
