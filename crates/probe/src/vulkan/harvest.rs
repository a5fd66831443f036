//! Resets the counters' pools before each submit, and reads them once it has run.
//!
//! Invariant: the layer submits only inside the program's submit, while it owns the queue.

use super::kit::Kit;
use super::pieces::Slot;
use super::timestamps::Timestamps;
use crate::core::sys;
use alloc::collections::VecDeque;
use alloc::sync::Arc;
use alloc::vec::Vec;
use ash::vk;
use framelight_gpu_queries::{Gap, Value};
use framelight_wire::clock::monotonic_ns;

/// How long a buffer that is submitted again waits for its last results. The GPU may be waiting for the program.
const PATIENCE_NS: u64 = 2_000_000_000;

struct Submission {
    kit: Kit,
    pieces: Vec<Slot>,
    gap: Option<Gap>,
    is_fenced: bool,
}

#[derive(Default)]
pub struct Harvest(VecDeque<Submission>);

fn reset(kit: &mut Kit, device: &Timestamps, queue: vk::Queue, family: u32, pieces: &[Slot]) -> Option<()> {
    kit.create(device, family)?;
    let f = &device.functions;
    // SAFETY: by the invariant, and the kit is new.
    unsafe {
        (f.begin_command_buffer)(kit.commands, &Default::default()).result().ok()?;
        pieces.iter().filter(|&&(_, slot)| slot == 0).for_each(|(pools, _)| pools.reset(f, kit.commands));
        (f.end_command_buffer)(kit.commands).result().ok()?;
        (f.queue_submit)(
            queue,
            1,
            &vk::SubmitInfo::default().command_buffers(&[kit.commands]),
            vk::Fence::null(),
        )
        .result()
        .ok()
    }
}

impl Harvest {
    pub fn before_submit(
        &mut self,
        device: &Timestamps,
        queue: vk::Queue,
        family: u32,
        pieces: Vec<Slot>,
        mut tell: impl FnMut(&[Value]),
    ) {
        if pieces.is_empty() {
            return;
        }
        let is_reused = |earlier: &Submission| {
            earlier
                .pieces
                .iter()
                .any(|(pools, slot)| *slot == 0 && pieces.iter().any(|(own, _)| Arc::ptr_eq(own, pools)))
        };
        let deadline_ns = monotonic_ns() + PATIENCE_NS;
        while !self.collect(device, &mut tell)
            && self.0.iter().any(|earlier| earlier.gap.is_none() && is_reused(earlier))
            && monotonic_ns() < deadline_ns
        {
            sys::nap();
        }
        self.0
            .iter_mut()
            .filter(|earlier| is_reused(earlier))
            .for_each(|earlier| earlier.gap = Some(Gap::Unfinished));
        let mut kit = Kit::default();
        let gap = reset(&mut kit, device, queue, family, &pieces).map_or(Some(Gap::Failed), |()| None);
        self.0.push_back(Submission { kit, pieces, gap, is_fenced: false });
    }

    pub fn after_submit(&mut self, device: &Timestamps, queue: vk::Queue, succeeded: bool) {
        if let Some(last) = self.0.back_mut().filter(|last| !last.is_fenced && last.gap.is_none()) {
            // SAFETY: by the invariant, and the fence is new.
            last.is_fenced =
                unsafe { (device.functions.queue_submit)(queue, 0, core::ptr::null(), last.kit.fence) }
                    == vk::Result::SUCCESS;
            last.gap = (!last.is_fenced || !succeeded).then_some(Gap::Failed);
        }
    }

    /// Reads the pieces that have run, and returns whether that was all of them.
    pub fn collect(&mut self, device: &Timestamps, mut tell: impl FnMut(&[Value])) -> bool {
        let Some(counting) = &device.counting else { return true };
        let has_run = |own: &Submission| {
            if own.is_fenced {
                // SAFETY: the fence is the layer's own.
                (unsafe { (device.functions.get_fence_status)(device.device, own.kit.fence) })
                    == vk::Result::SUCCESS
            } else {
                own.gap.is_some()
            }
        };
        while let Some(Submission { kit, pieces, gap, .. }) =
            self.0.front().is_some_and(has_run).then(|| self.0.pop_front()).flatten()
        {
            for (pools, slot) in pieces {
                // SAFETY: the submission has run, and nothing has reset its pools since.
                let read =
                    || unsafe { counting.queries.read(&device.functions, device.device, &pools, slot) };
                tell(&gap.map_or_else(read, |gap| alloc::vec![Err(gap); counting.choice.places.len()]));
            }
            kit.destroy(device);
        }
        self.0.is_empty()
    }
}
