//! Measures the work between the edges of a command buffer's ranges. A query may not leave the subpass that
//! it began in, so pieces also end there.

use super::recording::Contents;
use super::timestamps::Timestamps;
use crate::core::marks::Event;
use alloc::sync::Arc;
use alloc::vec::Vec;
use ash::vk;
use framelight_gpu_queries::Gap;
use framelight_gpu_queries::vulkan::{Pools, Queries};
use framelight_wire::tracepoint::Mark;

/// Where a piece's results will be.
pub type Slot = (Arc<Pools>, u32);

/// Invariant: the buffer is being recorded.
#[derive(Default)]
pub struct Cutter {
    /// No piece may begin anywhere in this buffer.
    pub is_barred: bool,
    /// How many of the program's own queries are running.
    pub own_queries: u32,
    pub labels: u32,
    pub pipeline: u64,
    /// The pipeline whose run of draws is a label, in a profile by programs.
    pub run: Option<u64>,
    last: Option<Slot>,
    /// Whether the piece that is open began inside a pass.
    open: Option<bool>,
}

pub fn note(contents: &mut Contents, mark: Mark, value: u64) {
    contents.events.push(Event { mark, value, label: Vec::new() });
}

impl Cutter {
    fn next_slot(&mut self, device: &Timestamps) -> Option<Slot> {
        let counting = device.counting.as_ref()?;
        let slot = match self.last.clone() {
            Some((pools, slot)) if slot + 1 < Queries::SLOTS => (pools, slot + 1),
            // A buffer may use only one pool of hardware counters.
            Some(_) if counting.queries.uses_hardware() => return None,
            _ => (counting.take_pools(&device.functions, device.device)?, 0),
        };
        Some(self.last.insert(slot).clone())
    }

    pub fn before_work(
        &mut self,
        device: &Timestamps,
        buffer: vk::CommandBuffer,
        contents: &mut Contents,
        in_pass: bool,
        is_allowed: bool,
    ) {
        if self.open.is_some() {
            return;
        }
        match (is_allowed && !self.is_barred && self.own_queries == 0)
            .then(|| self.next_slot(device))
            .flatten()
        {
            Some((pools, slot)) => {
                // SAFETY: by the invariant, and no other query is running.
                unsafe { pools.begin(&device.functions, buffer, slot) };
                contents.pieces.push((pools, slot));
                note(contents, Mark::BeginPiece, 0);
                self.open = Some(in_pass);
            }
            None => note(
                contents,
                Mark::NoPiece,
                if self.own_queries > 0 { Gap::Taken } else { Gap::NotAllowed } as u64,
            ),
        }
    }

    /// A piece that began outside a pass runs on inside it.
    pub fn cut(
        &mut self,
        device: &Timestamps,
        buffer: vk::CommandBuffer,
        contents: &mut Contents,
        in_pass: bool,
    ) {
        if let Some((pools, slot)) =
            self.open.take_if(|began_in_pass| *began_in_pass == in_pass).and(self.last.as_ref())
        {
            // SAFETY: by the invariant, and this is where it began.
            unsafe { pools.end(&device.functions, buffer, *slot) };
            note(contents, Mark::EndPiece, 0);
        }
    }
}
