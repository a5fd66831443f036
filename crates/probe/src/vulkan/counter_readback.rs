//! Resets the counters' pools before each submit, and reads them once it has run.
//!
//! Invariant: the layer submits only inside the program's submit, while it owns the queue.

use super::segments::Slot;
use super::submit_resources::SubmitResources;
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
    resources: SubmitResources,
    segments: Vec<Slot>,
    gap: Option<Gap>,
    is_fenced: bool,
}

#[derive(Default)]
pub struct CounterReadback(VecDeque<Submission>);

fn reset(
    resources: &mut SubmitResources,
    device: &Timestamps,
    queue: vk::Queue,
    family: u32,
    segments: &[Slot],
) -> Option<()> {
    resources.create(device, family)?;
    let f = &device.functions;
    // SAFETY: by the invariant, and the resources are new.
    unsafe {
        (f.begin_command_buffer)(resources.commands, &Default::default()).result().ok()?;
        for (pools, _) in segments.iter().filter(|&&(_, slot)| slot == 0) {
            pools.reset(f, resources.commands);
        }
        (f.end_command_buffer)(resources.commands).result().ok()?;
        (f.queue_submit)(
            queue,
            1,
            &vk::SubmitInfo::default().command_buffers(&[resources.commands]),
            vk::Fence::null(),
        )
        .result()
        .ok()
    }
}

impl CounterReadback {
    pub fn before_submit(
        &mut self,
        device: &Timestamps,
        queue: vk::Queue,
        family: u32,
        segments: Vec<Slot>,
        mut write_counts: impl FnMut(&[Value]),
    ) {
        if segments.is_empty() {
            return;
        }
        let is_reused = |earlier: &Submission| {
            earlier
                .segments
                .iter()
                .any(|(pools, slot)| *slot == 0 && segments.iter().any(|(own, _)| Arc::ptr_eq(own, pools)))
        };
        let deadline_ns = monotonic_ns() + PATIENCE_NS;
        while !self.collect(device, &mut write_counts)
            && self.0.iter().any(|earlier| earlier.gap.is_none() && is_reused(earlier))
            && monotonic_ns() < deadline_ns
        {
            sys::nap();
        }
        for earlier in self.0.iter_mut().filter(|earlier| is_reused(earlier)) {
            earlier.gap = Some(Gap::Unfinished);
        }
        let mut resources = SubmitResources::default();
        let gap =
            reset(&mut resources, device, queue, family, &segments).map_or(Some(Gap::Failed), |()| None);
        self.0.push_back(Submission { resources, segments, gap, is_fenced: false });
    }

    pub fn after_submit(&mut self, device: &Timestamps, queue: vk::Queue, succeeded: bool) {
        if let Some(last) = self.0.back_mut().filter(|last| !last.is_fenced && last.gap.is_none()) {
            // SAFETY: by the invariant, and the fence is new.
            last.is_fenced =
                unsafe { (device.functions.queue_submit)(queue, 0, core::ptr::null(), last.resources.fence) }
                    == vk::Result::SUCCESS;
            last.gap = (!last.is_fenced || !succeeded).then_some(Gap::Failed);
        }
    }

    /// Reads the segments that have run, and returns whether that was all of them.
    pub fn collect(&mut self, device: &Timestamps, mut write_counts: impl FnMut(&[Value])) -> bool {
        let Some(counters) = &device.counters else { return true };
        let has_run = |own: &Submission| {
            if own.is_fenced {
                // SAFETY: the fence is the layer's own.
                (unsafe { (device.functions.get_fence_status)(device.device, own.resources.fence) })
                    == vk::Result::SUCCESS
            } else {
                own.gap.is_some()
            }
        };
        while self.0.front().is_some_and(has_run)
            && let Some(Submission { resources, segments, gap, .. }) = self.0.pop_front()
        {
            for (pools, slot) in segments {
                // SAFETY: the submission has run, and nothing has reset its pools since.
                let read =
                    || unsafe { counters.queries.read(&device.functions, device.device, &pools, slot) };
                write_counts(
                    &gap.map_or_else(read, |gap| alloc::vec![Err(gap); counters.choice.places.len()]),
                );
            }
            resources.destroy(device);
        }
        self.0.is_empty()
    }
}
