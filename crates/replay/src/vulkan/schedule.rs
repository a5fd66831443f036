//! Runs the submits of all a device's queues on one, and stands in for its fences and semaphores.
//!
//! On one queue, work runs in the order of its submission. So a wait for a semaphore needs only a barrier, and a
//! submit that waits for a value which nothing has promised yet is held back until something does. Submits are
//! numbered, and each of the host's waits is one for a number.

use ash::prelude::VkResult;
use ash::vk::{self, Handle};
use framelight_snapshot::vulkan::{Batch, Signal, Transfers, full_barrier};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

/// Work that has not ended by then is taken for a hang.
const PATIENCE_NS: u64 = 60_000_000_000;

/// A batch with this run's command buffers, which has yet to be submitted.
struct Held {
    queue: u64,
    batch: Batch,
    fence: u64,
}

#[derive(Default)]
struct Timeline {
    /// It has this once all that has been submitted is done.
    promised: u64,
    /// It has this for sure.
    reached: u64,
    /// The values of the submits that may not be done, each with its number.
    coming: VecDeque<(u64, u64)>,
}

pub struct Schedule {
    pool: vk::CommandPool,
    barrier: vk::CommandBuffer,
    /// The numbers of the last submit, and of the last that is known to be done.
    pub submitted: u64,
    done: u64,
    /// One for each submit between those.
    running: VecDeque<vk::Fence>,
    spare: Vec<vk::Fence>,
    held: Vec<Held>,
    /// The number of the submit that signals each of the program's fences.
    fences: FxHashMap<u64, u64>,
    timelines: FxHashMap<u64, Timeline>,
}

impl Schedule {
    pub fn new(transfers: &Transfers, family: u32) -> VkResult<Self> {
        let device = &transfers.device;
        // SAFETY: the infos are valid, and the command buffer is the device's.
        unsafe {
            let pool = device.create_command_pool(
                &vk::CommandPoolCreateInfo::default().queue_family_index(family),
                None,
            )?;
            let barrier = device.allocate_command_buffers(
                &vk::CommandBufferAllocateInfo::default().command_pool(pool).command_buffer_count(1),
            )?[0];
            device.begin_command_buffer(
                barrier,
                &vk::CommandBufferBeginInfo::default().flags(vk::CommandBufferUsageFlags::SIMULTANEOUS_USE),
            )?;
            full_barrier(device, barrier);
            device.end_command_buffer(barrier)?;
            Ok(Self {
                pool,
                barrier,
                submitted: 0,
                done: 0,
                running: VecDeque::new(),
                spare: Vec::new(),
                held: Vec::new(),
                fences: FxHashMap::default(),
                timelines: FxHashMap::default(),
            })
        }
    }

    /// # Safety
    /// All has been waited for, and this is not used again.
    pub unsafe fn destroy(&self, device: &ash::Device) {
        // SAFETY: the caller's promise.
        unsafe {
            for &fence in &self.spare {
                device.destroy_fence(fence, None);
            }
            device.destroy_command_pool(self.pool, None);
        }
    }

    /// Whether some work is waiting for the program.
    pub fn is_blocked(&self) -> bool {
        !self.held.is_empty()
    }

    pub fn add_timeline(&mut self, semaphore: u64, value: u64) {
        self.timelines
            .insert(semaphore, Timeline { promised: value, reached: value, coming: VecDeque::new() });
    }

    pub fn promised(&self, semaphore: u64) -> Option<u64> {
        Some(self.timelines.get(&semaphore)?.promised)
    }

    pub fn forget_semaphore(&mut self, semaphore: u64) {
        self.timelines.remove(&semaphore);
    }

    pub fn forget_fence(&mut self, fence: u64) {
        self.fences.remove(&fence);
    }

    /// Submits these command buffers at once, with a barrier before each batch that had to wait.
    pub fn execute(&mut self, transfers: &Transfers, batches: &[&Batch]) -> VkResult<()> {
        let buffers_of = |batch: &&Batch| {
            let barrier = Some(self.barrier).filter(|_| !batch.waits.is_empty());
            barrier
                .into_iter()
                .chain(
                    batch
                        .command_buffers
                        .iter()
                        .filter(|&&handle| handle != 0)
                        .map(|&handle| Handle::from_raw(handle)),
                )
                .collect()
        };
        let buffers: Vec<Vec<vk::CommandBuffer>> = batches.iter().map(buffers_of).collect();
        let infos: Vec<_> =
            buffers.iter().map(|buffers| vk::SubmitInfo::default().command_buffers(buffers)).collect();
        // SAFETY: the fences are the device's, and the command buffers are as valid as the program's were.
        unsafe {
            // A program that never waits would otherwise use up a fence with each submit.
            if self.spare.is_empty()
                && self
                    .running
                    .front()
                    .is_some_and(|&oldest| transfers.device.get_fence_status(oldest) == Ok(true))
            {
                self.wait_for(transfers, self.done + 1)?;
            }
            let fence = self
                .spare
                .pop()
                .map_or_else(|| transfers.device.create_fence(&Default::default(), None), Ok)?;
            transfers.device.queue_submit(transfers.queue, &infos, fence)?;
            self.running.push_back(fence);
        }
        self.submitted += 1;
        Ok(())
    }

    pub fn submit(
        &mut self,
        transfers: &Transfers,
        queue: u64,
        mut batches: Vec<Batch>,
        fence: u64,
    ) -> VkResult<()> {
        let last = batches.pop().unwrap_or_default();
        self.held.extend(batches.into_iter().map(|batch| Held { queue, batch, fence: 0 }));
        self.held.push(Held { queue, batch: last, fence });
        self.release(transfers, false)
    }

    /// Whether a held batch must wait longer, given those that were submitted before it.
    fn must_wait(&self, own: &Held, earlier: &[Held]) -> bool {
        let is_to_come = |wait: &Signal| match self.timelines.get(&wait.semaphore) {
            Some(timeline) => timeline.promised < wait.value,
            None => earlier
                .iter()
                .flat_map(|other| &other.batch.signals)
                .any(|signal| signal.semaphore == wait.semaphore),
        };
        earlier.iter().any(|other| other.queue == own.queue) || own.batch.waits.iter().any(is_to_come)
    }

    /// Submits what can run now or, if `is_forced`, everything.
    fn release(&mut self, transfers: &Transfers, is_forced: bool) -> VkResult<()> {
        let number = self.submitted + 1;
        let mut ready = Vec::new();
        loop {
            let can_run = |&place: &usize| !self.must_wait(&self.held[place], &self.held[..place]);
            let Some(place) =
                (0..self.held.len()).find(can_run).or((is_forced && self.is_blocked()).then_some(0))
            else {
                break;
            };
            let Held { batch, fence, .. } = self.held.remove(place);
            for signal in &batch.signals {
                if let Some(timeline) = self.timelines.get_mut(&signal.semaphore) {
                    timeline.promised = timeline.promised.max(signal.value);
                    while let Some(&(value, _)) =
                        timeline.coming.front().filter(|&&(_, own)| own <= self.done)
                    {
                        timeline.reached = timeline.reached.max(value);
                        timeline.coming.pop_front();
                    }
                    timeline.coming.push_back((signal.value, number));
                }
            }
            if fence != 0 {
                self.fences.insert(fence, number);
            }
            ready.push(batch);
        }
        if ready.is_empty() { Ok(()) } else { self.execute(transfers, &ready.iter().collect::<Vec<_>>()) }
    }

    pub fn signal(&mut self, transfers: &Transfers, signal: Signal) -> VkResult<()> {
        if let Some(timeline) = self.timelines.get_mut(&signal.semaphore) {
            timeline.promised = timeline.promised.max(signal.value);
            timeline.reached = timeline.reached.max(signal.value);
        }
        self.release(transfers, false)
    }

    /// Waits for the submits up to this number.
    pub fn wait_for(&mut self, transfers: &Transfers, number: u64) -> VkResult<()> {
        let count = number.min(self.submitted).saturating_sub(self.done);
        let fences: Vec<_> = self.running.drain(..count as usize).collect();
        if !fences.is_empty() {
            // SAFETY: they are the device's, and have been submitted.
            unsafe {
                transfers.device.wait_for_fences(&fences, true, PATIENCE_NS)?;
                transfers.device.reset_fences(&fences)?;
            }
        }
        self.done += count;
        self.spare.extend(fences);
        Ok(())
    }

    /// What is held back stays so.
    pub fn wait_for_all(&mut self, transfers: &Transfers) -> VkResult<()> {
        self.wait_for(transfers, self.submitted)
    }

    /// For a queue, or all of them, that the program saw idle. What it still holds was let go by another process.
    pub fn wait_for_queue(&mut self, transfers: &Transfers, queue: Option<u64>) -> VkResult<()> {
        if self.held.iter().any(|held| queue.is_none_or(|queue| queue == held.queue)) {
            self.release(transfers, true)?;
        }
        self.wait_for_all(transfers)
    }

    /// The number to wait for, for a fence that the program saw signalled. One that no submit here signals, such as a
    /// present's, may stand for any of them.
    pub fn number_of_fence(&mut self, transfers: &Transfers, fence: u64) -> VkResult<u64> {
        if self.held.iter().any(|held| held.fence == fence) {
            self.release(transfers, true)?;
        }
        Ok(*self.fences.entry(fence).or_insert(self.submitted))
    }

    /// The same for a value that it saw a timeline reach.
    pub fn number_of_value(&mut self, transfers: &Transfers, wanted: Signal) -> VkResult<u64> {
        if self.promised(wanted.semaphore).is_some_and(|promised| promised < wanted.value) {
            self.release(transfers, true)?;
        }
        let Some(timeline) =
            self.timelines.get(&wanted.semaphore).filter(|timeline| timeline.reached < wanted.value)
        else {
            return Ok(0);
        };
        Ok(timeline
            .coming
            .iter()
            .find(|&&(value, _)| value >= wanted.value)
            .map_or(self.submitted, |&(_, number)| number))
    }
}
