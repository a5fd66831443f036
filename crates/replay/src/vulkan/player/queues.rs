//! Submits, and the host's waits for them.
//!
//! Calls are in the order in which they began. One thread may wait for what another submits while it waits, so a wait
//! is postponed until the time at which the program's had returned.

use super::super::device::Device;
use super::Player;
use crate::Error;
use ash::vk::{self, Handle};
use framelight_api::{Function, VulkanHandle};
use framelight_capture::Ending;
use framelight_history::{Call, Calls};
use framelight_snapshot::vulkan::{Acquired, Batch, Command, Signal};
use framelight_structures::native::{list, list_at};

pub struct Postponed {
    tid: u32,
    returned_ns: u64,
    call: Calls,
}

pub fn is_wait(command: Command) -> bool {
    use Command::*;
    matches!(
        command,
        WaitForFences
            | WaitSemaphores
            | GetFenceStatus
            | GetSemaphoreCounterValue
            | QueueWaitIdle
            | DeviceWaitIdle
    )
}

impl Player<'_> {
    /// A call that never returned has had no effect that another could rely on.
    pub(super) fn postpone(&mut self, command: &framelight_capture::Command, call: Call) {
        if let Ending::Returned { duration_ns } = command.ending {
            let returned_ns = command.start_ns.saturating_add(duration_ns);
            self.postponed.push(Postponed {
                tid: call.tid,
                returned_ns,
                call: Calls::of(call, &mut Vec::new()),
            });
        }
    }

    fn run_postponed(&mut self, is_due: impl Fn(&Postponed) -> bool) -> Result<(), Error> {
        let due: Vec<_> = self.postponed.extract_if(.., |postponed| is_due(postponed)).collect();
        due.iter().flat_map(|postponed| postponed.call.iter()).try_for_each(|call| self.run_now(call))
    }

    pub(super) fn run_postponed_before(
        &mut self,
        command: &framelight_capture::Command,
    ) -> Result<(), Error> {
        // An added call at the end of a block has no time, and may be a write that relies on any of the waits.
        if command.start_ns == 0 && !command.has_id {
            let waits: Vec<_> = self.postponed.iter().map(|postponed| postponed.call.clone()).collect();
            for call in
                waits.iter().flat_map(Calls::iter).filter(|call| is_wait(Command::of(call.function.into())))
            {
                self.run_now(call)?;
            }
        }
        self.run_postponed(|own| own.tid == command.thread.tid || own.returned_ns <= command.start_ns)
    }

    /// Waits for all that has been submitted. What other threads are waiting for may be yet to come.
    pub(crate) fn wait_for_all(&mut self) -> Result<(), Error> {
        for device in self.devices.iter_mut().flatten() {
            device.wait_for_all()?;
        }
        Ok(())
    }

    /// Ends the labels that are open on a device's queue, as they are where a part ends with a submit.
    pub(crate) fn end_labels(&mut self, index: u32) {
        let Some(device) = &mut self.devices[index as usize] else { return };
        let functions = ash::ext::debug_utils::Device::new(&self.gpu.instance, &device.transfers.device);
        for _ in 0..std::mem::take(&mut device.open_labels) {
            // SAFETY: the queue is the device's, and has a label open.
            unsafe { functions.queue_end_debug_utils_label(device.transfers.queue) };
        }
    }

    /// # Safety
    /// The submit has been decoded.
    unsafe fn submit(&mut self, index: u32, command: Command, queue: u64) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        let batches = unsafe { Batch::all_of(command, &self.decoder.words) };
        let fence = self.decoder.words[3];
        // A driver may compile a pipeline as it first runs, which is no part of what an experiment measures.
        let is_cold =
            self.translation.starver.as_mut().is_some_and(|starver| std::mem::take(&mut starver.is_cold));
        if is_cold {
            self.hidden(|player| {
                let Device { schedule, transfers, .. } = player.device(index)?;
                schedule.execute(transfers, &batches.iter().collect::<Vec<_>>())?;
                Ok(schedule.wait_for_all(transfers)?)
            })?;
        }
        let Device { schedule, transfers, .. } = self.device(index)?;
        Ok(schedule.submit(transfers, queue, batches, fence)?)
    }

    /// Waits for all of these fences, or for the first that will be signalled.
    fn await_fences(&mut self, index: u32, fences: &[u64], needs_all: bool) -> Result<(), Error> {
        let Device { schedule, transfers, .. } = self.device(index)?;
        let numbers: Vec<_> = fences
            .iter()
            .map(|&fence| schedule.number_of_fence(transfers, fence))
            .collect::<Result<_, _>>()?;
        let number = if needs_all { numbers.iter().max() } else { numbers.iter().min() };
        Ok(schedule.wait_for(transfers, number.copied().unwrap_or(0))?)
    }

    /// The same for the values of timelines.
    fn await_values(&mut self, index: u32, mut values: Vec<Signal>, needs_all: bool) -> Result<(), Error> {
        let Device { schedule, transfers, .. } = self.device(index)?;
        let is_promised = |wanted: &Signal| {
            schedule.promised(wanted.semaphore).is_some_and(|promised| promised >= wanted.value)
        };
        if !needs_all && values.iter().any(is_promised) {
            values.retain(is_promised);
        }
        let numbers: Vec<_> = values
            .iter()
            .map(|&wanted| schedule.number_of_value(transfers, wanted))
            .collect::<Result<_, _>>()?;
        let number = if needs_all { numbers.iter().max() } else { numbers.iter().min() };
        Ok(schedule.wait_for(transfers, number.copied().unwrap_or(0))?)
    }

    /// Returns whether the call is one that submits, presents, signals or waits.
    ///
    /// # Safety
    /// The call has been decoded.
    pub(super) unsafe fn synchronize(
        &mut self,
        index: u32,
        function: &Function,
        call: Call,
    ) -> Result<bool, Error> {
        let command = Command::of(call.function.into());
        let words = self.decoder.words;
        let status = self.decoder.result.map(|status| vk::Result::from_raw(status as i32));
        // SAFETY: the caller's promise.
        unsafe {
            match command {
                _ if command.is_submit() => self.submit(index, command, call.word(function, 0))?,
                // The program learnt nothing from it.
                _ if is_wait(command) && status != Some(vk::Result::SUCCESS) => {}
                Command::WaitForFences => {
                    self.await_fences(index, list_at(words[2], words[1]), words[3] != 0)?
                }
                Command::GetFenceStatus => self.await_fences(index, &words[1..2], true)?,
                Command::WaitSemaphores => {
                    let info = self.pointee::<vk::SemaphoreWaitInfo>(1)?;
                    let pairs = list(info.p_semaphores, info.semaphore_count)
                        .iter()
                        .zip(list(info.p_values, info.semaphore_count));
                    let values = pairs
                        .map(|(semaphore, &value)| Signal { semaphore: semaphore.as_raw(), value })
                        .collect();
                    self.await_values(index, values, !info.flags.contains(vk::SemaphoreWaitFlags::ANY))?;
                }
                Command::GetSemaphoreCounterValue => self.await_values(
                    index,
                    vec![Signal { semaphore: words[1], value: *self.pointee(2)? }],
                    true,
                )?,
                Command::QueueWaitIdle | Command::DeviceWaitIdle => {
                    let queue = (command == Command::QueueWaitIdle).then(|| call.word(function, 0));
                    let Device { schedule, transfers, .. } = self.device(index)?;
                    schedule.wait_for_queue(transfers, queue)?;
                }
                Command::GetEventStatus => {
                    let device = self.device(index)?;
                    if device.transfers.device.get_event_status(Handle::from_raw(words[1]))?
                        != (status == Some(vk::Result::EVENT_SET))
                    {
                        device.wait_for_all()?;
                    }
                }
                Command::ResetFences => {
                    for &fence in list_at(words[2], words[1]) {
                        self.device(index)?.schedule.forget_fence(fence);
                    }
                }
                Command::SignalSemaphore => {
                    let info = self.pointee::<vk::SemaphoreSignalInfo>(1)?;
                    let Device { schedule, transfers, .. } = self.device(index)?;
                    schedule.signal(
                        transfers,
                        Signal { semaphore: info.semaphore.as_raw(), value: info.value },
                    )?;
                }
                Command::AcquireNextImage | Command::AcquireNextImage2 => {
                    if status.is_some_and(Acquired::is_given_by) {
                        self.acquire(index, Acquired::of(command, &words))?;
                    }
                }
                Command::QueuePresent => {
                    let info = self.pointee(1)?;
                    self.hidden(|player| player.show(index, info))?;
                }
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    /// If the program found its queries done, this waits until they are done here too.
    pub(super) fn await_queries(&mut self, index: u32, function: &Function, call: Call) -> Result<(), Error> {
        /// No query has more results than this.
        const QUERY_BYTES: usize = 256;
        let [pool, first, count] = [1, 2, 3].map(|position| call.word(function, position));
        let was_done = !call.outputs.is_empty() && call.result(function) == 0;
        let Some(pool) = self.object(VulkanHandle::VkQueryPool, pool).filter(|_| was_done && count > 0)
        else {
            return Ok(());
        };
        let device = self.device(index)?;
        // The last is the likeliest to be late.
        let last = (first + count - 1) as u32;
        let mut results = [[0u64; QUERY_BYTES / 8]];
        // SAFETY: the pool is the device's and has that query.
        let status = unsafe {
            device.transfers.device.get_query_pool_results(
                Handle::from_raw(pool.real),
                last,
                &mut results,
                vk::QueryResultFlags::TYPE_64,
            )
        };
        if status.is_err() {
            device.wait_for_all()?;
        }
        Ok(())
    }
}
