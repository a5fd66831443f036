//! One queue's stream of marks, and the submissions that bring its stamps back.
//!
//! After each of the program's submits comes one of the layer's, which copies the stamps into memory
//! of its own and resets their slots. So a buffer can be submitted again before they are read.
//! Invariant: the layer submits only inside the program's submit, while it owns the queue.

use super::counter_readback::CounterReadback;
use super::frame_range::FrameRange;
use super::recording::{Contents, Slots};
use super::submit_resources::SubmitResources;
use super::timestamps::{SLOTS, Timestamps};
use crate::core::marks::{self, CALIBRATION_INTERVAL_NS, mark_at};
use crate::core::memory::Span;
use crate::core::thread::Thread;
use alloc::collections::VecDeque;
use alloc::sync::Arc;
use alloc::vec::Vec;
use ash::vk;
use core::ptr::null;
use core::sync::atomic::Ordering::Relaxed;
use framelight_gpu_queries::Value;
use framelight_wire::clock::monotonic_ns;
use framelight_wire::tracepoint::{Detail, GpuClock, Mark, Point, Scope};

/// Each costs a device allocation, of which the program may need nearly all.
const MOST_COPIES_PENDING: usize = 256;
const MOST_IDLE: usize = 16;

impl SubmitResources {
    /// Resets the slots, after copying them out if `copies`.
    fn submit(&self, timestamps: &Timestamps, queue: vk::Queue, slots: &[Slots], copies: bool) -> Option<()> {
        let f = &timestamps.functions;
        let device = timestamps.device;
        let commands = self.commands;
        let flags = vk::QueryResultFlags::TYPE_64 | vk::QueryResultFlags::WAIT;
        let to_host = vk::MemoryBarrier::default()
            .src_access_mask(vk::AccessFlags::TRANSFER_WRITE)
            .dst_access_mask(vk::AccessFlags::HOST_READ);
        // SAFETY: by the module's invariant. The resources are idle and have room for the slots, all of
        // which the submission before this one writes.
        unsafe {
            (f.reset_command_pool)(device, self.command_pool, Default::default()).result().ok()?;
            (f.reset_fences)(device, 1, &self.fence).result().ok()?;
            (f.begin_command_buffer)(commands, &Default::default()).result().ok()?;
            let mut offset = 0;
            for Slots { pool, count } in slots.iter().filter(|_| copies) {
                (f.cmd_copy_query_pool_results)(
                    commands,
                    pool.handle,
                    0,
                    *count,
                    self.buffer,
                    offset,
                    8,
                    flags,
                );
                offset += u64::from(*count) * 8;
            }
            let from = vk::PipelineStageFlags::TRANSFER;
            let to = vk::PipelineStageFlags::HOST | vk::PipelineStageFlags::TRANSFER;
            (f.cmd_pipeline_barrier)(
                commands,
                from,
                to,
                Default::default(),
                1,
                &to_host,
                0,
                null(),
                0,
                null(),
            );
            for Slots { pool, .. } in slots {
                (f.cmd_reset_query_pool)(commands, pool.handle, 0, SLOTS);
            }
            (f.end_command_buffer)(commands).result().ok()?;
            (f.queue_submit)(queue, 1, &vk::SubmitInfo::default().command_buffers(&[commands]), self.fence)
                .result()
                .ok()
        }
    }
}

struct Pending {
    /// Absent if it could not be submitted.
    resources: Option<SubmitResources>,
    results: usize,
    is_copied: bool,
    /// Keeps the pools from other recordings until they are reset.
    slots: Vec<Slots>,
}

pub struct Queue {
    handle: vk::Queue,
    pub family: u32,
    stream: u32,
    timestamps: Arc<Timestamps>,
    draws: u64,
    pub frame: Arc<FrameRange>,
    /// The slots of the submit that is under way.
    submitting: Option<Vec<Slots>>,
    pending: VecDeque<Pending>,
    idle: Vec<SubmitResources>,
    readback: CounterReadback,
    clock: GpuClock,
    next_calibration_ns: u64,
}

impl Queue {
    pub fn new(
        thread: Thread,
        handle: vk::Queue,
        family: u32,
        valid_bits: u32,
        timestamps: Arc<Timestamps>,
    ) -> Self {
        let stream = marks::new_stream();
        let frame = FrameRange::new((timestamps.detail > Detail::Off).then_some(stream));
        let queue = Self {
            handle,
            family,
            stream,
            clock: GpuClock::new(valid_bits, timestamps.period_ns),
            timestamps,
            draws: 0,
            frame: Arc::new(frame),
            submitting: None,
            pending: VecDeque::new(),
            idle: Vec::new(),
            readback: CounterReadback::default(),
            next_calibration_ns: 0,
        };
        if !queue.timestamps.are_usable() {
            let reason = if marks::is_orphaned() {
                marks::ORPHANED
            } else {
                "the device has no calibrated timestamps"
            };
            queue.mark(thread, Mark::NoTimers, 0, reason.as_bytes());
        }
        if let Some(counters) = &queue.timestamps.counters {
            queue.mark(
                thread,
                Mark::Counters,
                counters.choice.places.len() as u64,
                counters.choice.to_text().as_bytes(),
            );
            if let Some(reason) = counters.refusal {
                queue.mark(thread, Mark::NoCounters, 0, reason.as_bytes());
            }
        }
        queue
    }

    fn counts_writer(&self, thread: Thread) -> impl FnMut(&[Value]) + use<> {
        let point = Point { mark: Mark::Counts, stream: self.stream, value: 0 };
        move |values| mark_at(thread, None, point, Some(Span::of(&framelight_gpu_queries::to_bytes(values))))
    }

    fn mark(&self, thread: Thread, mark: Mark, value: u64, text: &[u8]) {
        if self.timestamps.detail > Detail::Off {
            mark_at(thread, None, Point { mark, stream: self.stream, value }, Some(Span::of(text)));
        }
    }

    /// Begins a label or, with none, ends one.
    pub fn label(&mut self, thread: Thread, label: Option<&[u8]>) {
        let keeps_labels =
            self.timestamps.counters.as_ref().is_none_or(|counters| counters.request.grouping.keeps_labels());
        if self.timestamps.detail >= Detail::Ranges && keeps_labels {
            self.mark(
                thread,
                if label.is_some() { Mark::Begin(Scope::Label) } else { Mark::End(Scope::Label) },
                self.draws,
                label.unwrap_or_default(),
            );
        }
    }

    pub fn before_submit(&mut self, thread: Thread, batches: &[Vec<&Contents>]) {
        let slots: Vec<_> = batches.iter().flatten().flat_map(|contents| &contents.slots).cloned().collect();
        let fresh: Vec<_> =
            slots.iter().filter(|slots| slots.pool.is_fresh.swap(false, Relaxed)).cloned().collect();
        self.follow_up(fresh, 0, true);
        let segments = batches.iter().flatten().flat_map(|contents| &contents.segments).cloned().collect();
        let write_counts = self.counts_writer(thread);
        self.readback.before_submit(&self.timestamps, self.handle, self.family, segments, write_counts);
        if !slots.is_empty() && monotonic_ns() >= self.next_calibration_ns {
            self.next_calibration_ns = monotonic_ns() + CALIBRATION_INTERVAL_NS;
            marks::calibrate(thread, self.stream, &mut self.clock, || self.timestamps.now());
        }
        self.draws = self.frame.extend(thread, self.draws, |draws| self.mark_submit(thread, batches, draws));
        self.submitting = Some(slots);
    }

    /// Returns the count of draws after these batches.
    fn mark_submit(&self, thread: Thread, batches: &[Vec<&Contents>], mut draws: u64) -> u64 {
        self.mark(thread, Mark::Begin(Scope::Submit), draws, &[]);
        // A batch may begin by waiting for a semaphore, which is not work.
        for batch in batches {
            self.mark(thread, Mark::Begin(Scope::Batch), draws, &[]);
            for contents in batch {
                for event in &contents.events {
                    let is_count = matches!(event.mark, Mark::Begin(_) | Mark::End(_));
                    self.mark(
                        thread,
                        event.mark,
                        event.value + if is_count { draws } else { 0 },
                        &event.label,
                    );
                }
                draws += contents.draws;
            }
            self.mark(thread, Mark::End(Scope::Batch), draws, &[]);
        }
        draws
    }

    pub fn after_submit(&mut self, thread: Thread, succeeded: bool) {
        if let Some(slots) = self.submitting.take() {
            self.mark(thread, Mark::End(Scope::Submit), self.draws, &[]);
            let results = slots.iter().map(|slots| slots.count as usize).sum();
            self.follow_up(slots, results, succeeded);
            self.readback.after_submit(&self.timestamps, self.handle, succeeded);
        }
    }

    /// Resets the slots, after copying out this many results if that is safe.
    fn follow_up(&mut self, slots: Vec<Slots>, results: usize, may_submit: bool) {
        if slots.is_empty() {
            return;
        }
        // Another queue's reset could overtake these stamps, and the copy would wait for them for ever.
        let mut is_contested = false;
        for Slots { pool, .. } in &slots {
            let awaited_by = pool.awaited_by.swap(self.stream, Relaxed);
            is_contested |= awaited_by != 0 && awaited_by != self.stream;
        }
        let copied = if !is_contested && self.pending.len() < MOST_COPIES_PENDING { results } else { 0 };
        let reused = self
            .idle
            .iter()
            .position(|resources| resources.capacity >= copied)
            .map(|place| self.idle.swap_remove(place));
        let is_made = reused.is_some();
        let mut resources = reused.unwrap_or(SubmitResources {
            capacity: copied.next_multiple_of(512),
            ..SubmitResources::default()
        });
        let is_ready = may_submit && (is_made || resources.create(&self.timestamps, self.family).is_some());
        let resources =
            if is_ready && resources.submit(&self.timestamps, self.handle, &slots, copied > 0).is_some() {
                Some(resources)
            } else {
                resources.destroy(&self.timestamps);
                for Slots { pool, .. } in &slots {
                    pool.is_fresh.store(true, Relaxed);
                }
                None
            };
        self.pending.push_back(Pending { resources, results, is_copied: copied > 0, slots });
    }

    /// Reads the stamps that have arrived, and returns whether that was all of them.
    pub fn collect(&mut self, thread: Thread) -> bool {
        let Timestamps { functions, device, .. } = &*self.timestamps;
        let has_arrived = |resources: &SubmitResources| {
            // SAFETY: the fence is the layer's own.
            let status = unsafe { (functions.get_fence_status)(*device, resources.fence) };
            status == vk::Result::SUCCESS
        };
        while self.pending.front().is_some_and(|pending| pending.resources.as_ref().is_none_or(has_arrived)) {
            let Some(Pending { resources, results, is_copied, slots }) = self.pending.pop_front() else {
                break;
            };
            for place in 0..results {
                if let Some(resources) = &resources
                    && is_copied
                {
                    // SAFETY: the copy has finished, and wrote this many to coherent memory.
                    let ticks = unsafe { (resources.mapped as *const u64).add(place).read() };
                    self.mark(thread, Mark::Result, self.clock.to_ns(ticks), &[]);
                } else {
                    self.mark(thread, Mark::NoResult, 0, &[]);
                }
            }
            let is_awaited = |pool| {
                self.pending.iter().flat_map(|later| &later.slots).any(|later| Arc::ptr_eq(&later.pool, pool))
            };
            for Slots { pool, .. } in slots.iter().filter(|slots| !is_awaited(&slots.pool)) {
                let _ = pool.awaited_by.compare_exchange(self.stream, 0, Relaxed, Relaxed);
            }
            if let Some(resources) = resources {
                self.idle.push(resources);
            }
            if self.idle.len() > MOST_IDLE {
                self.idle.remove(0).destroy(&self.timestamps);
            }
        }
        let write_counts = self.counts_writer(thread);
        self.readback.collect(&self.timestamps, write_counts) && self.pending.is_empty()
    }

    /// What the GPU may still be using is left alone.
    pub fn close(&mut self, thread: Thread) {
        self.mark(thread, Mark::Close, self.draws, &[]);
        for resources in self.idle.drain(..) {
            resources.destroy(&self.timestamps);
        }
    }
}
