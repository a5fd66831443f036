//! Measures the work between the edges of a command buffer's ranges. A query may not leave the subpass that
//! it began in, so segments also end there.

use super::contents::Contents;
use super::timestamps::Timestamps;
use alloc::sync::Arc;
use ash::vk;
use framelight_gpu_queries::Gap;
use framelight_gpu_queries::vulkan::{Pools, Queries};
use framelight_wire::tracepoint::Mark;

/// Where a segment's results will be.
pub type Slot = (Arc<Pools>, u32);

/// Invariant: the buffer is being recorded.
#[derive(Default)]
pub struct Segmenter {
    /// No segment may begin anywhere in this buffer.
    pub is_barred: bool,
    /// How many of the program's own queries are running.
    pub own_queries: u32,
    /// The work that is about to be recorded may draw with a mesh shader.
    pub may_draw_mesh: bool,
    pub labels: u32,
    pub pipeline: u64,
    /// The pipeline whose run of draws is a label, in a profile by programs.
    pub run: Option<u64>,
    last: Option<Slot>,
    /// Whether the segment that is open began inside a pass.
    open: Option<bool>,
}

impl Segmenter {
    fn next_slot(&mut self, device: &Timestamps) -> Option<Slot> {
        let counters = device.counters.as_ref()?;
        let slot = match self.last.clone() {
            Some((pools, slot)) if slot + 1 < Queries::SLOTS => (pools, slot + 1),
            // A buffer may use only one pool of hardware counters.
            Some(_) if counters.queries.uses_hardware() => return None,
            _ => (counters.take_pools(&device.functions, device.device)?, 0),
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
        let is_mesh = self.may_draw_mesh
            && device.counters.as_ref().is_some_and(|counters| counters.queries.separates_meshes);
        if self.last.as_ref().is_some_and(|(pools, slot)| pools.is_mesh(*slot) != is_mesh) {
            self.cut(device, buffer, contents, in_pass);
        }
        if self.open.is_some() {
            return;
        }
        let may_begin = is_allowed && !self.is_barred && self.own_queries == 0;
        let slot = if may_begin { self.next_slot(device) } else { None };
        match slot {
            Some((pools, slot)) => {
                // SAFETY: by the invariant, and no other query is running.
                unsafe { pools.begin(&device.functions, buffer, slot, is_mesh) };
                contents.segments.push((pools, slot));
                contents.note(Mark::BeginSegment, 0);
                self.open = Some(in_pass);
            }
            None => contents.note(
                Mark::NoSegment,
                if self.own_queries > 0 { Gap::Taken } else { Gap::NotAllowed } as u64,
            ),
        }
    }

    /// A segment that began outside a pass runs on inside it.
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
            contents.note(Mark::EndSegment, 0);
        }
    }
}
