//! One queue's stream of marks, and the submissions that bring its stamps back.
//!
//! After each of the program's submits comes one of the layer's, which copies the stamps into memory
//! of its own and resets their slots. So a buffer can be submitted again before they are read.
//! Invariant: the layer submits only inside the program's submit, while it owns the queue.

use super::recording::{Contents, Slots};
use super::timestamps::{SLOTS, Timestamps};
use crate::marks::{self, CALIBRATION_INTERVAL_NS, mark_at};
use crate::memory::Span;
use crate::thread::Thread;
use alloc::collections::VecDeque;
use alloc::sync::Arc;
use alloc::vec::Vec;
use ash::vk;
use core::ptr::null;
use core::sync::atomic::Ordering::Relaxed;
use framelight_wire::clock::monotonic_ns;
use framelight_wire::tracepoint::{Detail, Mark, Point, Scope};

/// Stands for a stamp that could not be fetched. It is never a possible time.
const NO_RESULT: u64 = u64::MAX / 2;

/// What one of the layer's own submissions needs. Null handles may be destroyed.
#[derive(Default)]
struct Fetch {
    command_pool: vk::CommandPool,
    commands: vk::CommandBuffer,
    fence: vk::Fence,
    buffer: vk::Buffer,
    memory: vk::DeviceMemory,
    mapped: usize,
    capacity: usize,
}

impl Fetch {
    fn create(&mut self, timestamps: &Timestamps, family: u32) -> Option<()> {
        let (f, device) = (&timestamps.functions, timestamps.device);
        let ok = |result: vk::Result| result.result().ok();
        let visible = vk::MemoryPropertyFlags::HOST_VISIBLE | vk::MemoryPropertyFlags::HOST_COHERENT;
        // SAFETY: the device is alive, and each handle is used only after it was made.
        unsafe {
            let info = vk::CommandPoolCreateInfo::default().queue_family_index(family);
            ok((f.create_command_pool)(device, &info, null(), &mut self.command_pool))?;
            let info = vk::CommandBufferAllocateInfo::default()
                .command_pool(self.command_pool)
                .command_buffer_count(1);
            ok((f.allocate_command_buffers)(device, &info, &mut self.commands))?;
            ok(timestamps.set_loader_data?(device, self.commands))?;
            ok((f.create_fence)(device, &Default::default(), null(), &mut self.fence))?;
            let info = vk::BufferCreateInfo::default()
                .size(self.capacity as u64 * 8)
                .usage(vk::BufferUsageFlags::TRANSFER_DST);
            ok((f.create_buffer)(device, &info, null(), &mut self.buffer))?;
            let mut needs = Default::default();
            (f.get_buffer_memory_requirements)(device, self.buffer, &mut needs);
            let mut kinds = (0..).zip(timestamps.memory.memory_types_as_slice());
            let (kind, _) = kinds.find(|(index, kind)| {
                needs.memory_type_bits >> index & 1 == 1 && kind.property_flags.contains(visible)
            })?;
            let info = vk::MemoryAllocateInfo::default().allocation_size(needs.size).memory_type_index(kind);
            ok((f.allocate_memory)(device, &info, null(), &mut self.memory))?;
            ok((f.bind_buffer_memory)(device, self.buffer, self.memory, 0))?;
            ok((f.map_memory)(
                device,
                self.memory,
                0,
                vk::WHOLE_SIZE,
                Default::default(),
                (&raw mut self.mapped).cast(),
            ))
        }
    }

    /// Resets the slots, after copying them out if `copies`.
    fn submit(&self, timestamps: &Timestamps, queue: vk::Queue, slots: &[Slots], copies: bool) -> Option<()> {
        let (f, device, commands) = (&timestamps.functions, timestamps.device, self.commands);
        let flags = vk::QueryResultFlags::TYPE_64 | vk::QueryResultFlags::WAIT;
        let to_host = vk::MemoryBarrier::default()
            .src_access_mask(vk::AccessFlags::TRANSFER_WRITE)
            .dst_access_mask(vk::AccessFlags::HOST_READ);
        // SAFETY: by the module's invariant. This fetch is idle and has room for the slots, all of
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
            let (from, to) = (
                vk::PipelineStageFlags::TRANSFER,
                vk::PipelineStageFlags::HOST | vk::PipelineStageFlags::TRANSFER,
            );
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
            slots.iter().for_each(|slots| (f.cmd_reset_query_pool)(commands, slots.pool.handle, 0, SLOTS));
            (f.end_command_buffer)(commands).result().ok()?;
            (f.queue_submit)(queue, 1, &vk::SubmitInfo::default().command_buffers(&[commands]), self.fence)
                .result()
                .ok()
        }
    }

    fn destroy(self, timestamps: &Timestamps) {
        let (f, device) = (&timestamps.functions, timestamps.device);
        // SAFETY: the handles are this fetch's own, and it is idle.
        unsafe {
            (f.destroy_command_pool)(device, self.command_pool, null());
            (f.destroy_fence)(device, self.fence, null());
            (f.destroy_buffer)(device, self.buffer, null());
            (f.free_memory)(device, self.memory, null());
        }
    }
}

struct Pending {
    /// Absent if it could not be submitted.
    fetch: Option<Fetch>,
    results: usize,
    /// Keeps the pools from other recordings until they are reset.
    _slots: Vec<Slots>,
}

pub struct Queue {
    handle: vk::Queue,
    family: u32,
    valid_bits: u32,
    stream: u32,
    timestamps: Arc<Timestamps>,
    draws: u64,
    is_in_frame: bool,
    /// The slots of the submit that is under way.
    submitting: Option<Vec<Slots>>,
    pending: VecDeque<Pending>,
    idle: Vec<Fetch>,
    /// One moment in the GPU's ticks, which wrap, and in nanoseconds, which do not.
    clock: (u64, u64),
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
        let (draws, is_in_frame, submitting, pending, idle, clock, next_calibration_ns) = Default::default();
        let stream = marks::new_stream();
        let queue = Self {
            handle,
            family,
            valid_bits,
            stream,
            timestamps,
            draws,
            is_in_frame,
            submitting,
            pending,
            idle,
            clock,
            next_calibration_ns,
        };
        if queue.timestamps.set_loader_data.is_none() {
            let reason = if marks::is_orphaned() {
                marks::ORPHANED
            } else {
                "the device has no calibrated timestamps"
            };
            queue.mark(thread, Mark::NoTimers, 0, reason.as_bytes());
        }
        queue
    }

    fn mark(&self, thread: Thread, mark: Mark, value: u64, text: &[u8]) {
        if self.timestamps.detail > Detail::Off {
            mark_at(thread, None, Point { mark, stream: self.stream, value }, Some(Span::of(text)));
        }
    }

    fn to_ns(&self, ticks: u64) -> u64 {
        let unused = 64 - self.valid_bits.clamp(1, 64);
        let since = (ticks.wrapping_sub(self.clock.0) << unused) as i64 >> unused;
        self.clock.1.wrapping_add_signed((since as f64 * self.timestamps.period_ns) as i64)
    }

    fn calibrate(&mut self, thread: Thread) {
        if monotonic_ns() < self.next_calibration_ns {
            return;
        }
        let tries = [(); 3].map(|()| {
            let before = thread.now();
            self.timestamps.now().map(|ticks| (thread.now().saturating_sub(before), before, ticks))
        });
        if let Some((span, before, ticks)) = tries.into_iter().flatten().min() {
            self.clock = (ticks, if self.next_calibration_ns == 0 { 0 } else { self.to_ns(ticks) });
            self.next_calibration_ns = monotonic_ns() + CALIBRATION_INTERVAL_NS;
            mark_at(
                thread,
                Some(before + span / 2),
                Point { mark: Mark::Calibration, stream: self.stream, value: self.clock.1 },
                None,
            );
        }
    }

    fn begin_frame(&mut self, thread: Thread) {
        if !core::mem::replace(&mut self.is_in_frame, true) {
            self.mark(thread, Mark::Begin(Scope::Frame), self.draws, &[]);
        }
    }

    pub fn end_frame(&mut self, thread: Thread) {
        if core::mem::take(&mut self.is_in_frame) {
            self.mark(thread, Mark::End(Scope::Frame), self.draws, &[]);
        }
    }

    /// Begins a label or, with none, ends one.
    pub fn label(&mut self, thread: Thread, label: Option<&[u8]>) {
        if self.timestamps.detail >= Detail::Ranges {
            self.mark(
                thread,
                if label.is_some() { Mark::Begin(Scope::Label) } else { Mark::End(Scope::Label) },
                self.draws,
                label.unwrap_or_default(),
            );
        }
    }

    pub fn before_submit(&mut self, thread: Thread, buffers: &[&Contents]) {
        let slots: Vec<_> = buffers.iter().flat_map(|contents| &contents.slots).cloned().collect();
        let fresh: Vec<_> =
            slots.iter().filter(|slots| slots.pool.is_fresh.swap(false, Relaxed)).cloned().collect();
        self.follow_up(fresh, false, true);
        if !slots.is_empty() {
            self.calibrate(thread);
        }
        self.begin_frame(thread);
        [Scope::Batch, Scope::Submit]
            .into_iter()
            .for_each(|scope| self.mark(thread, Mark::Begin(scope), self.draws, &[]));
        for contents in buffers {
            for event in &contents.events {
                let is_count = matches!(event.mark, Mark::Begin(_) | Mark::End(_));
                self.mark(
                    thread,
                    event.mark,
                    event.value + if is_count { self.draws } else { 0 },
                    &event.label,
                );
            }
            self.draws += contents.draws;
        }
        self.submitting = Some(slots);
    }

    pub fn after_submit(&mut self, thread: Thread, succeeded: bool) {
        if let Some(slots) = self.submitting.take() {
            [Scope::Submit, Scope::Batch]
                .into_iter()
                .for_each(|scope| self.mark(thread, Mark::End(scope), self.draws, &[]));
            self.follow_up(slots, true, succeeded);
        }
    }

    fn follow_up(&mut self, slots: Vec<Slots>, copies: bool, may_submit: bool) {
        if slots.is_empty() {
            return;
        }
        let results = if copies { slots.iter().map(|slots| slots.count as usize).sum() } else { 0 };
        let reused = self
            .idle
            .iter()
            .position(|fetch| fetch.capacity >= results)
            .map(|place| self.idle.swap_remove(place));
        let mut fetch =
            reused.unwrap_or(Fetch { capacity: results.next_power_of_two().max(512), ..Fetch::default() });
        let is_ready =
            may_submit && (fetch.mapped != 0 || fetch.create(&self.timestamps, self.family).is_some());
        let fetch =
            match is_ready.then(|| fetch.submit(&self.timestamps, self.handle, &slots, copies)).flatten() {
                Some(()) => Some(fetch),
                None => {
                    fetch.destroy(&self.timestamps);
                    slots.iter().for_each(|slots| slots.pool.is_fresh.store(true, Relaxed));
                    None
                }
            };
        self.pending.push_back(Pending { fetch, results, _slots: slots });
    }

    /// Reads the stamps that have arrived, and returns whether that was all of them.
    pub fn collect(&mut self, thread: Thread) -> bool {
        let Timestamps { functions, device, .. } = &*self.timestamps;
        // SAFETY: the fence is the layer's own.
        let has_arrived = |fetch: &Fetch| unsafe { (functions.get_fence_status)(*device, fetch.fence) } == vk::Result::SUCCESS;
        while self.pending.front().is_some_and(|pending| pending.fetch.as_ref().is_none_or(has_arrived)) {
            let Some(Pending { fetch, results, .. }) = self.pending.pop_front() else { break };
            for place in 0..results {
                // SAFETY: the copy has finished, and wrote this many to coherent memory.
                let ticks =
                    fetch.as_ref().map(|fetch| unsafe { (fetch.mapped as *const u64).add(place).read() });
                self.mark(thread, Mark::Result, ticks.map_or(NO_RESULT, |ticks| self.to_ns(ticks)), &[]);
            }
            self.idle.extend(fetch);
        }
        self.pending.is_empty()
    }

    /// What the GPU may still be using is left alone.
    pub fn close(self, thread: Thread) {
        self.mark(thread, Mark::Close, self.draws, &[]);
        self.idle.into_iter().for_each(|fetch| fetch.destroy(&self.timestamps));
    }
}
