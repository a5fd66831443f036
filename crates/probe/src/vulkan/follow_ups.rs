//! The layer's own submits to one queue, which bring the stamps of the program's submits back.
//!
//! A *follow-up* comes after each of the program's submits. It copies the stamps to memory that the host can
//! read, and resets their slots, so a buffer can be submitted again before they are read. Slots that no
//! follow-up has reset yet are reset by one more submit, ahead of the program's.
//!
//! The copy never waits for a stamp, since one that never came would hang the GPU. A barrier puts it after the
//! work instead, and it copies with each stamp whether it was there.
//!
//! Command buffers, fences and memory are kept until the device ends, so their number follows the most submits
//! that were ever in flight.
//!
//! Invariant: the layer submits only inside the program's submit, while it owns the queue.

use super::slots::{self, Run};
use super::submit_resources::HostBuffer;
use super::timestamps::Timestamps;
use alloc::collections::VecDeque;
use alloc::vec::Vec;
use ash::vk;
use core::ptr::null;
use core::sync::atomic::Ordering::{AcqRel, Acquire};

/// A stamp as the copy writes it.
#[derive(Clone, Copy)]
#[repr(C)]
struct Copied {
    ticks: u64,
    availability: u64,
}

/// Each block of memory for results is twice as large as the one before it, since a device allows few.
const FIRST_BLOCK_STAMPS: usize = 4096;
/// No block is added once a queue has room for this many results, in 64 MiB.
const MOST_STAMPS: usize = 1 << 22;

/// Names a submit: the queue's stream in the upper half, and a count in the lower.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SubmitId(pub u64);

impl SubmitId {
    pub const NONE: Self = Self(0);

    pub fn new(stream: u32, count: u32) -> Self {
        Self(u64::from(stream) << 32 | u64::from(count))
    }

    pub fn stream(self) -> u32 {
        (self.0 >> 32) as u32
    }
}

/// Why a stamp has no value.
#[derive(Clone, Copy)]
pub enum Loss {
    NoRoom,
    NotDelivered,
}

#[derive(Clone, Copy)]
struct Commands {
    buffer: vk::CommandBuffer,
    fence: vk::Fence,
}

/// Memory for results, which is filled from its start, and again once all of them have been read.
struct Block {
    memory: HostBuffer,
    capacity: usize,
    used: usize,
    unread: usize,
}

/// Where the results of one submit begin.
#[derive(Clone, Copy)]
struct Destination {
    block: usize,
    start: usize,
}

struct Pending {
    /// Absent if it could not be submitted.
    commands: Option<Commands>,
    /// The program's submit, and how many of the runs are its. Absent if this only resets.
    follows: Option<(SubmitId, usize)>,
    destination: Result<Destination, Loss>,
}

pub struct FollowUps {
    queue: vk::Queue,
    family: u32,
    command_pool: vk::CommandPool,
    idle: Vec<Commands>,
    blocks: Vec<Block>,
    pending: VecDeque<Pending>,
    /// The runs of all that are pending, which they hold.
    runs: VecDeque<Run>,
}

fn stamps_in(runs: &[Run]) -> usize {
    runs.iter().map(|run| run.count as usize).sum()
}

impl FollowUps {
    pub fn new(queue: vk::Queue, family: u32) -> Self {
        Self {
            queue,
            family,
            command_pool: vk::CommandPool::null(),
            idle: Vec::new(),
            blocks: Vec::new(),
            pending: VecDeque::new(),
            runs: VecDeque::new(),
        }
    }

    fn make_commands(&mut self, timestamps: &Timestamps) -> Option<Commands> {
        let f = &timestamps.functions;
        let device = timestamps.device;
        let mut made = Commands { buffer: vk::CommandBuffer::null(), fence: vk::Fence::null() };
        // SAFETY: the device is alive, and each handle is used only after it was made.
        unsafe {
            if self.command_pool == vk::CommandPool::null() {
                let info = vk::CommandPoolCreateInfo::default()
                    .flags(vk::CommandPoolCreateFlags::RESET_COMMAND_BUFFER)
                    .queue_family_index(self.family);
                let mut pool = vk::CommandPool::null();
                (f.create_command_pool)(device, &info, null(), &mut pool).result().ok()?;
                self.command_pool = pool;
            }
            let info = vk::CommandBufferAllocateInfo::default()
                .command_pool(self.command_pool)
                .command_buffer_count(1);
            (f.allocate_command_buffers)(device, &info, &mut made.buffer).result().ok()?;
            timestamps.set_loader_data?(device, made.buffer).result().ok()?;
            (f.create_fence)(device, &Default::default(), null(), &mut made.fence).result().ok()?;
        }
        Some(made)
    }

    fn find_room(&mut self, timestamps: &Timestamps, stamps: usize) -> Option<Destination> {
        let mut found = self.blocks.iter().position(|block| block.used + stamps <= block.capacity);
        let total: usize = self.blocks.iter().map(|block| block.capacity).sum();
        if found.is_none() && total < MOST_STAMPS {
            let capacity = (total + FIRST_BLOCK_STAMPS).max(stamps);
            let memory = HostBuffer::for_reading(timestamps, capacity * size_of::<Copied>())?;
            // SAFETY: the memory is mapped, and has that size.
            unsafe { (memory.mapped as *mut Copied).write_bytes(0, capacity) };
            found = Some(self.blocks.len());
            self.blocks.push(Block { memory, capacity, used: 0, unread: 0 });
        }
        let block = &mut self.blocks[found?];
        let start = block.used;
        block.used += stamps;
        block.unread += stamps;
        Some(Destination { block: found?, start })
    }

    /// # Safety
    /// The buffer is idle, and the destination has room for the runs.
    unsafe fn record(
        &self,
        timestamps: &Timestamps,
        buffer: vk::CommandBuffer,
        runs: &[Run],
        destination: Option<Destination>,
    ) -> Option<()> {
        use vk::{AccessFlags as Access, PipelineStageFlags as Stage};
        let f = &timestamps.functions;
        let stride = size_of::<Copied>() as u64;
        let flags = vk::QueryResultFlags::TYPE_64 | vk::QueryResultFlags::WITH_AVAILABILITY;
        let once = vk::CommandBufferBeginInfo::default().flags(vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT);
        // SAFETY: the caller's promise.
        unsafe {
            let barrier = |from, written, to, used| {
                let memory = vk::MemoryBarrier::default().src_access_mask(written).dst_access_mask(used);
                (f.cmd_pipeline_barrier)(
                    buffer,
                    from,
                    to,
                    Default::default(),
                    1,
                    &memory,
                    0,
                    null(),
                    0,
                    null(),
                );
            };
            (f.begin_command_buffer)(buffer, &once).result().ok()?;
            if let Some(Destination { block, start }) = destination {
                let results = self.blocks[block].memory.buffer;
                let mut offset = start as u64 * stride;
                // Clearing old results also keeps the barrier from being the first command, which lavapipe
                // would skip.
                (f.cmd_fill_buffer)(buffer, results, offset, stamps_in(runs) as u64 * stride, 0);
                let copying = Access::TRANSFER_READ | Access::TRANSFER_WRITE;
                barrier(Stage::ALL_COMMANDS, Access::MEMORY_WRITE, Stage::TRANSFER, copying);
                for Run { first, count } in slots::joined(runs) {
                    let (pool, query) = timestamps.slots.query(first);
                    (f.cmd_copy_query_pool_results)(
                        buffer, pool, query, count, results, offset, stride, flags,
                    );
                    offset += u64::from(count) * stride;
                }
                barrier(
                    Stage::TRANSFER,
                    Access::TRANSFER_WRITE,
                    Stage::HOST | Stage::TRANSFER,
                    Access::HOST_READ,
                );
            }
            for Run { first, count } in slots::joined(runs) {
                let (pool, query) = timestamps.slots.query(first);
                (f.cmd_reset_query_pool)(buffer, pool, query, count);
            }
            (f.end_command_buffer)(buffer).result().ok()
        }
    }

    /// Resets the runs, after copying them to any destination. If that fails, they are left stale.
    fn submit(
        &mut self,
        timestamps: &Timestamps,
        runs: &[Run],
        destination: Option<Destination>,
    ) -> Option<Commands> {
        let f = &timestamps.functions;
        if let Some(commands) = self.idle.pop().or_else(|| self.make_commands(timestamps)) {
            let buffers = [commands.buffer];
            let batch = vk::SubmitInfo::default().command_buffers(&buffers);
            // SAFETY: by the invariant, and the commands are idle.
            let is_submitted = unsafe {
                self.record(timestamps, commands.buffer, runs, destination).is_some()
                    && (f.reset_fences)(timestamps.device, 1, &commands.fence) == vk::Result::SUCCESS
                    && (f.queue_submit)(self.queue, 1, &batch, commands.fence) == vk::Result::SUCCESS
            };
            if is_submitted {
                return Some(commands);
            }
            self.idle.push(commands);
        }
        for &run in runs {
            timestamps.slots.make_stale(run);
        }
        None
    }

    /// Resets runs that the program is about to submit.
    pub fn reset(&mut self, timestamps: &Timestamps, runs: &[Run]) {
        if !runs.is_empty() {
            let commands = self.submit(timestamps, runs, None);
            self.pending.push_back(Pending { commands, follows: None, destination: Err(Loss::NoRoom) });
        }
    }

    /// Follows a submit of the program's, and takes over its hold on the runs. Unless they are readable,
    /// they are only reset.
    pub fn follow(&mut self, timestamps: &Timestamps, id: SubmitId, runs: &[Run], are_readable: bool) {
        if runs.is_empty() {
            return;
        }
        let destination = if are_readable {
            self.find_room(timestamps, stamps_in(runs)).ok_or(Loss::NoRoom)
        } else {
            Err(Loss::NotDelivered)
        };
        let commands = self.submit(timestamps, runs, destination.ok());
        self.runs.extend(runs);
        self.pending.push_back(Pending { commands, follows: Some((id, runs.len())), destination });
    }

    /// Gives `read` the stamps that have arrived, in order, and returns whether that was all of them.
    pub fn collect(&mut self, timestamps: &Timestamps, mut read: impl FnMut(Result<u64, Loss>)) -> bool {
        let has_run = |commands: Commands| {
            // SAFETY: the fence is the layer's own.
            let status =
                unsafe { (timestamps.functions.get_fence_status)(timestamps.device, commands.fence) };
            status == vk::Result::SUCCESS
        };
        while self.pending.front().is_some_and(|pending| pending.commands.is_none_or(has_run))
            && let Some(pending) = self.pending.pop_front()
        {
            self.idle.extend(pending.commands);
            let Some((id, count)) = pending.follows else { continue };
            let mut next = pending.destination;
            for run in self.runs.drain(..count) {
                let user =
                    timestamps.slots.user(run).compare_exchange(id.0, SubmitId::NONE.0, AcqRel, Acquire);
                // Another queue that was given the run too early may have written it before this copy.
                let is_own = user.map_or_else(|later| SubmitId(later).stream() == id.stream(), |_| true);
                for _ in 0..run.count {
                    let ticks = match &mut next {
                        Ok(place) => self.blocks[place.block].take(place).ok_or(Loss::NotDelivered),
                        Err(loss) => Err(*loss),
                    };
                    read(if is_own && pending.commands.is_some() { ticks } else { Err(Loss::NotDelivered) });
                }
                timestamps.slots.release(run);
            }
        }
        self.pending.is_empty()
    }

    /// What the GPU may still be using is left alone.
    pub fn destroy(&mut self, timestamps: &Timestamps) {
        let f = &timestamps.functions;
        // SAFETY: the handles are the layer's own, and only those that are idle are destroyed.
        unsafe {
            for commands in self.idle.drain(..) {
                (f.destroy_fence)(timestamps.device, commands.fence, null());
            }
            if self.pending.is_empty() {
                (f.destroy_command_pool)(timestamps.device, core::mem::take(&mut self.command_pool), null());
                for block in self.blocks.drain(..) {
                    block.memory.destroy(timestamps);
                }
            }
        }
    }
}

impl Block {
    /// Reads one result, whose copy has run or never will, and moves on to the next.
    fn take(&mut self, place: &mut Destination) -> Option<u64> {
        // SAFETY: the place is in the block, whose memory is mapped and coherent, and the GPU has done with it.
        let copied = unsafe { (self.memory.mapped as *const Copied).add(place.start).read() };
        place.start += 1;
        self.unread -= 1;
        if self.unread == 0 {
            self.used = 0;
        }
        (copied.availability != 0).then_some(copied.ticks)
    }
}
