//! What the layer has put in one command buffer, which is replayed to its queue at every submit.
//!
//! Marks are kept in chunks of one size, which go back to the command pool when the buffer is begun again or
//! freed. A pool thus allocates only when its buffers together hold more than they ever have.

use super::segments::Slot;
use super::slots::{Runs, Slots};
use crate::core::marks::LONGEST_LABEL;
use crate::core::sys::Lock;
use alloc::sync::Arc;
use alloc::vec::Vec;
use framelight_wire::tracepoint::Mark;

const CHUNK_EVENTS: usize = 32;
const CHUNK_LABEL_BYTES: usize = 2 * LONGEST_LABEL;

#[derive(Clone, Copy)]
struct Event {
    mark: Mark,
    /// As on the wire, except that draws count from the buffer's start.
    value: u64,
    label_bytes: u32,
}

/// Its lists never outgrow the room that they are made with.
struct Chunk {
    events: Vec<Event>,
    /// The events' labels, one after another.
    labels: Vec<u8>,
}

impl Chunk {
    fn new() -> Self {
        Self { events: Vec::with_capacity(CHUNK_EVENTS), labels: Vec::with_capacity(CHUNK_LABEL_BYTES) }
    }

    fn has_room_for(&self, label: &[u8]) -> bool {
        self.events.len() < CHUNK_EVENTS && self.labels.len() + label.len() <= CHUNK_LABEL_BYTES
    }
}

/// A command pool's empty chunks. Nobody waits for them: a program that keeps Vulkan's rules never has two
/// threads here.
pub struct SpareChunks(Lock<Vec<Chunk>>);

impl Default for SpareChunks {
    fn default() -> Self {
        Self(Lock::new(Vec::new()))
    }
}

pub struct Contents {
    chunks: Vec<Chunk>,
    spare: Arc<SpareChunks>,
    pub runs: Runs,
    pub segments: Vec<Slot>,
    pub draws: u64,
}

impl Contents {
    pub fn new(spare: Arc<SpareChunks>) -> Self {
        Self { chunks: Vec::with_capacity(4), spare, runs: Runs::new(), segments: Vec::new(), draws: 0 }
    }

    #[inline]
    pub fn note(&mut self, mark: Mark, value: u64) {
        self.note_with_label(mark, value, &[]);
    }

    #[inline]
    pub fn note_with_label(&mut self, mark: Mark, value: u64, label: &[u8]) {
        if !self.chunks.last().is_some_and(|chunk| chunk.has_room_for(label)) {
            self.add_chunk();
        }
        if let Some(chunk) = self.chunks.last_mut() {
            chunk.labels.extend_from_slice(label);
            chunk.events.push(Event { mark, value, label_bytes: label.len() as u32 });
        }
    }

    #[cold]
    fn add_chunk(&mut self) {
        let spare = self.spare.0.try_with(Vec::pop).flatten();
        self.chunks.push(spare.unwrap_or_else(Chunk::new));
    }

    /// Gives `write` each mark with its value and its label, as they are if `draws` draws come before.
    pub fn replay(&self, draws: u64, mut write: impl FnMut(Mark, u64, &[u8])) {
        for chunk in &self.chunks {
            let mut labels = chunk.labels.as_slice();
            for &Event { mark, value, label_bytes } in &chunk.events {
                let (label, rest) = labels.split_at(label_bytes as usize);
                labels = rest;
                let counts_draws = matches!(mark, Mark::Begin(_) | Mark::End(_));
                write(mark, if counts_draws { draws + value } else { value }, label);
            }
        }
    }

    /// Takes in a secondary buffer that this one runs.
    pub fn append(&mut self, slots: &Slots, secondary: &Self) {
        secondary.replay(self.draws, |mark, value, label| self.note_with_label(mark, value, label));
        self.runs.append(slots, &secondary.runs);
        self.segments.extend_from_slice(&secondary.segments);
        self.draws += secondary.draws;
    }

    pub fn clear(&mut self, slots: &Slots) {
        for chunk in &mut self.chunks {
            chunk.events.clear();
            chunk.labels.clear();
        }
        self.spare.0.try_with(|spare| spare.append(&mut self.chunks));
        self.runs.clear(slots);
        self.segments.clear();
        self.draws = 0;
    }
}
