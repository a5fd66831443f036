//! What the layer has put in one command buffer, which is replayed to its queue at every submit.
//!
//! Its lists keep their memory from one recording to the next.

use super::segments::Slot;
use super::slots::{Runs, Slots};
use alloc::vec::Vec;
use framelight_wire::tracepoint::Mark;

#[derive(Clone, Copy)]
struct Event {
    mark: Mark,
    /// As on the wire, except that draws count from the buffer's start.
    value: u64,
    label_bytes: usize,
}

impl Event {
    /// Its value if this many draws come before its buffer.
    fn value_after(self, draws: u64) -> u64 {
        match self.mark {
            Mark::Begin(_) | Mark::End(_) => draws + self.value,
            _ => self.value,
        }
    }
}

#[derive(Default)]
pub struct Contents {
    events: Vec<Event>,
    /// The events' labels, one after another.
    labels: Vec<u8>,
    pub runs: Runs,
    pub segments: Vec<Slot>,
    pub draws: u64,
}

impl Contents {
    #[inline]
    pub fn note(&mut self, mark: Mark, value: u64) {
        self.events.push(Event { mark, value, label_bytes: 0 });
    }

    pub fn note_with_label(&mut self, mark: Mark, value: u64, label: &[u8]) {
        self.labels.extend_from_slice(label);
        self.events.push(Event { mark, value, label_bytes: label.len() });
    }

    /// Gives `write` each mark with its value and its label, as they are if `draws` draws come before.
    pub fn replay(&self, draws: u64, mut write: impl FnMut(Mark, u64, &[u8])) {
        let mut labels = self.labels.as_slice();
        for event in &self.events {
            let (label, rest) = labels.split_at(event.label_bytes);
            labels = rest;
            write(event.mark, event.value_after(draws), label);
        }
    }

    /// Takes in a secondary buffer that this one runs.
    pub fn append(&mut self, slots: &Slots, secondary: &Self) {
        let draws = self.draws;
        self.events
            .extend(secondary.events.iter().map(|&event| Event { value: event.value_after(draws), ..event }));
        self.labels.extend_from_slice(&secondary.labels);
        self.runs.append(slots, &secondary.runs);
        self.segments.extend_from_slice(&secondary.segments);
        self.draws += secondary.draws;
    }

    pub fn clear(&mut self, slots: &Slots) {
        self.events.clear();
        self.labels.clear();
        self.runs.clear(slots);
        self.segments.clear();
        self.draws = 0;
    }
}
