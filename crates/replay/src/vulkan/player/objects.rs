//! Makes, binds and destroys objects, or what stands in for them.

use super::super::device::Device;
use super::super::handles::{Object, is_immutable, is_owned, is_virtual};
use super::super::inspect::{Counter, enable_features};
use super::super::relocation::Relocation;
use super::super::tracking::Tracking;
use super::{Outcome, Player, handle_kind};
use crate::Error;
use crate::callers::{MOST_WORDS, Target, caller};
use ash::vk::{self, Handle};
use framelight_api::{Function, VulkanHandle};
use framelight_history::Call;
use framelight_history::vulkan::Key;
use framelight_snapshot::vulkan::{Command, bindings};
use framelight_structures::native::{chained, find};

/// The place of the info in every call that creates one object.
const INFO: usize = 1;

impl Player<'_> {
    /// # Safety
    /// The call has been decoded, and has a pointer to a `T` at that position.
    pub(super) unsafe fn pointee<'info, T>(&self, position: usize) -> Result<&'info mut T, Error> {
        // SAFETY: the caller's promise.
        unsafe { (self.decoder.words[position] as *mut T).as_mut() }.ok_or(Error::Malformed(self.call))
    }

    /// The handles that the program got from the decoded call.
    fn made(&self) -> Vec<Key> {
        let outputs = self.decoder.outputs.iter().filter(|output| output.recorded != 0);
        outputs.map(|output| (output.kind, output.recorded)).collect()
    }

    /// Returns whether they are all objects that have outlasted a rewind, which then have their handles again.
    fn reuse(&mut self, call: Call, made: &[Key]) -> bool {
        let Some(checkpoint) = &self.checkpoint else { return false };
        let kept = |&key: &Key| Some((key, checkpoint.kept_from(call, key)?));
        let Some(objects) = made.iter().map(kept).collect::<Option<Vec<_>>>() else { return false };
        self.translation.handles.extend(objects);
        true
    }

    pub(super) fn create_device(&mut self, function: &Function, call: Call) -> Result<(), Error> {
        let is_decoded = self.decode(function, call)?;
        // A feature that this release does not know is of no use without the commands that it does not know either.
        self.translation.unsupported = None;
        let made = self.made();
        if !is_decoded || made.is_empty() || self.reuse(call, &made) {
            return Ok(());
        }
        if self.purpose.inspects || self.purpose.overlay.is_some() {
            // SAFETY: the call has been decoded.
            unsafe { enable_features(&self.gpu, self.purpose, self.pointee(INFO)?) }?;
        }
        // SAFETY: the call has been decoded, and checked against the GPU.
        let mut device = unsafe { Device::new(&self.gpu, self.pointee(INFO)?, self.purpose.in_window) }?;
        device.counter =
            self.purpose.overlay.map(|overlay| Counter::new(&device.transfers, overlay)).transpose()?;
        device.memory.follows_writes = self.purpose.is_tracked;
        let object = Object { real: device.handle(), device: self.devices.len() as u32, family: 0 };
        self.devices.push(Some(device));
        self.translation.handles.insert(made[0], object);
        Ok(())
    }

    /// # Safety
    /// The call has been decoded.
    pub(super) unsafe fn create(
        &mut self,
        device: u32,
        function: &Function,
        call: Call,
        can_wait: bool,
    ) -> Result<Outcome, Error> {
        let command = Command::of(call.function.into());
        let made = self.made();
        let Some(&first) = made.first() else { return Ok(Outcome::Done) };
        let is_taken = |key: &Key| !is_owned(key.0) && self.translation.handles.contains_key(key);
        if command != Command::GetSwapchainImages && made.iter().any(is_taken) {
            // Another thread may have destroyed the object that had the handle, while this call ran.
            if can_wait && self.is_threaded {
                return Ok(Outcome::TooEarly);
            }
            if made.iter().all(is_taken) && is_immutable(first.0) {
                for key in made {
                    *self.shared_handles.entry(key).or_default() += 1;
                }
                return Ok(Outcome::Done);
            }
        }
        if self.reuse(call, &made) {
            return Ok(Outcome::Done);
        }
        if let Some(position) = function.position("pAllocator") {
            self.decoder.words[position] = 0;
        }
        // SAFETY: the caller's promise.
        unsafe {
            match self.stand_in(device, command, &made)? {
                Some(reals) => {
                    self.translation.unsupported = None;
                    let objects = reals.into_iter().map(|real| Object { real, device, family: 0 });
                    self.translation.handles.extend(made.into_iter().zip(objects));
                }
                None => self.create_by_driver(device, function, call)?,
            }
        }
        Ok(Outcome::Done)
    }

    /// This run's handles, for the objects that a replay makes in its own way.
    ///
    /// # Safety
    /// The call has been decoded, and it made at least one object.
    unsafe fn stand_in(
        &mut self,
        index: u32,
        command: Command,
        made: &[Key],
    ) -> Result<Option<Vec<u64>>, Error> {
        let (_, recorded) = made[0];
        // SAFETY: the caller's promise.
        let real = unsafe {
            match command {
                Command::GetDeviceQueue | Command::GetDeviceQueue2 => {
                    self.device(index)?.transfers.queue.as_raw()
                }
                Command::CreateFence => recorded,
                Command::AllocateMemory => {
                    let info = self.pointee::<vk::MemoryAllocateInfo>(INFO)?;
                    let flags = find::<vk::MemoryAllocateFlagsInfo>(info.p_next)
                        .map(|link| link.flags)
                        .unwrap_or_default();
                    self.device(index)?.memory.allocate(
                        recorded,
                        info.allocation_size,
                        flags & vk::MemoryAllocateFlags::DEVICE_ADDRESS,
                    );
                    recorded
                }
                Command::CreateSemaphore => {
                    let kind = find::<vk::SemaphoreTypeCreateInfo>(
                        self.pointee::<vk::SemaphoreCreateInfo>(INFO)?.p_next,
                    );
                    if let Some(kind) = kind.filter(|kind| kind.semaphore_type == vk::SemaphoreType::TIMELINE)
                    {
                        self.device(index)?.schedule.add_timeline(recorded, kind.initial_value);
                    }
                    recorded
                }
                Command::CreateSwapchain => {
                    let info = self.pointee(INFO)?;
                    self.device(index)?.add_swapchain(recorded, info);
                    recorded
                }
                Command::CreateImage => {
                    let info = self.pointee::<vk::ImageCreateInfo>(INFO)?;
                    if info.tiling != vk::ImageTiling::LINEAR {
                        info.tiling = vk::ImageTiling::OPTIMAL;
                    }
                    self.device(index)?.create_image(info)?.as_raw()
                }
                Command::GetSwapchainImages => {
                    let swapchain = self.decoder.words[1];
                    let handles: Vec<_> = made.iter().map(|&(_, handle)| handle).collect();
                    let images = self.device(index)?.swapchain_images(swapchain, &handles)?;
                    return Ok(Some(images.iter().map(|image| image.real).collect()));
                }
                _ => return Ok(None),
            }
        };
        Ok(Some(vec![real]))
    }

    /// Makes a buffer one that can be read and restored, and that lies in plain memory.
    ///
    /// # Safety
    /// The info has been decoded.
    unsafe fn make_plain(info: &mut vk::BufferCreateInfo) {
        info.flags = vk::BufferCreateFlags::empty();
        info.usage |= vk::BufferUsageFlags::TRANSFER_SRC | vk::BufferUsageFlags::TRANSFER_DST;
        let wide_type = vk::StructureType::BUFFER_USAGE_FLAGS_2_CREATE_INFO_KHR;
        // SAFETY: the caller's promise.
        unsafe {
            for wide in chained::<vk::BufferUsageFlags2CreateInfoKHR>(info.p_next, wide_type) {
                (*wide).usage |=
                    vk::BufferUsageFlags2KHR::TRANSFER_SRC | vk::BufferUsageFlags2KHR::TRANSFER_DST;
            }
        }
    }

    /// # Safety
    /// The call has been decoded.
    unsafe fn create_by_driver(&mut self, device: u32, function: &Function, call: Call) -> Result<(), Error> {
        let command = Command::of(call.function.into());
        let is_pool = function.name == "vkCreateCommandPool";
        let mut family = 0;
        // SAFETY: the caller's promise, and the decoder is not used again until the outputs have been read.
        unsafe {
            if is_pool {
                let info = self.pointee::<vk::CommandPoolCreateInfo>(INFO)?;
                family = std::mem::replace(&mut info.queue_family_index, self.gpu.family);
                info.flags &= !vk::CommandPoolCreateFlags::PROTECTED;
            } else if command == Command::AllocateCommandBuffers {
                let pool = self.pointee::<vk::CommandBufferAllocateInfo>(INFO)?.command_pool.as_raw();
                family = self.pool_families.get(&pool).copied().unwrap_or(0);
            } else if command == Command::CreateBuffer {
                Self::make_plain(self.pointee(INFO)?);
            }
            if !self.create_edited(device, function, call)? {
                return Ok(());
            }
            let mut real = 0;
            for output in
                self.decoder.outputs.iter().filter(|output| output.recorded != 0 && output.current() != 0)
            {
                real = output.current();
                self.translation
                    .handles
                    .insert((output.kind, output.recorded), Object { real, device, family });
            }
            if is_pool {
                self.pool_families.insert(real, family);
            } else if command == Command::CreateBuffer {
                let bytes = self.pointee::<vk::BufferCreateInfo>(INFO)?.size;
                self.device(device)?.memory.add_buffer(real, bytes);
            } else if command == Command::CreateQueryPool && self.translation.is_in_part {
                let count = self.pointee::<vk::QueryPoolCreateInfo>(INFO)?.query_count;
                self.hidden(|player| player.reset_queries(device, Handle::from_raw(real), count))?;
            }
        }
        Ok(())
    }

    /// Calls the driver, with the changes that the user or the frame debugger wants. Returns whether it could.
    ///
    /// # Safety
    /// The call has been decoded.
    unsafe fn create_edited(&mut self, index: u32, function: &Function, call: Call) -> Result<bool, Error> {
        if let Some(replacer) = &mut self.translation.replacer {
            replacer.error.take().map_or(Ok(()), Err)?;
            self.fidelity.replaced.extend(replacer.compiled.keys().cloned());
        }
        let words = self.decoder.words;
        let Some(device) = &self.devices[index as usize] else { return Ok(false) };
        // SAFETY: the caller's promise, and the decoder is not used again until the outputs have been read.
        unsafe {
            if let Some(counter) = &device.counter {
                counter.before_creation(function, &words);
            }
            if let Some(inspector) = &mut self.inspector {
                inspector.before_creation(&self.gpu, &device.transfers.device, function, &words)?;
            }
            let is_made = self.call_driver(index, function, call)?.is_some();
            if let Some((inspector, device)) =
                self.inspector.as_mut().zip(self.devices[index as usize].as_ref())
            {
                let handles: Vec<_> = self.decoder.outputs.iter().map(|output| output.current()).collect();
                inspector.after_creation(&device.transfers.device, function, &words, &handles);
            }
            Ok(is_made)
        }
    }

    /// The program may have reset them before the part began.
    fn reset_queries(&mut self, device: u32, pool: vk::QueryPool, count: u32) -> Result<(), Error> {
        let transfers = &self.device(device)?.transfers;
        // SAFETY: the pool has just been made, with that many.
        Ok(unsafe {
            transfers.run(&[], |commands| transfers.device.cmd_reset_query_pool(commands, pool, 0, count))
        }?)
    }

    /// Returns whether the call is one that binds memory.
    ///
    /// # Safety
    /// The call has been decoded.
    pub(super) unsafe fn bind_memory(&mut self, index: u32, command: Command) -> Result<bool, Error> {
        let is_of_buffers = matches!(command, Command::BindBufferMemory | Command::BindBufferMemory2);
        if !is_of_buffers && !matches!(command, Command::BindImageMemory | Command::BindImageMemory2) {
            return Ok(false);
        }
        if let Some(part) = self.translation.unsupported.filter(|part| part.contains("Swapchain")) {
            self.fidelity.add_unsupported(&format!("vkBindImageMemory2 with {part}"));
        }
        // SAFETY: the caller's promise.
        let bindings = unsafe { bindings(command, &self.decoder.words) };
        let Device { memory, transfers, .. } = self.device(index)?;
        for (handle, home) in bindings {
            if is_of_buffers {
                memory.bind_buffer(transfers, handle, home)?;
            } else {
                memory.bind_image(handle, home);
            }
        }
        if std::mem::take(&mut memory.has_lost_alias) {
            let doubt = "resources that shared memory in the program are apart here, so what one holds is not seen in the other";
            self.fidelity.doubts.insert(doubt.into());
        }
        Ok(true)
    }

    /// Runs a call that destroys the object in its last handle.
    pub(super) fn destroy_named(&mut self, function: &Function, call: Call) -> Result<(), Error> {
        let mut params = function.params.iter().enumerate().rev();
        let Some(key) = params
            .find_map(|(position, param)| Some((handle_kind(param.kind)?, call.word(function, position))))
        else {
            return Ok(());
        };
        match self.shared_handles.get_mut(&key) {
            Some(count @ 1..) => *count -= 1,
            _ => self.destroy(key)?,
        }
        Ok(())
    }

    fn destroy(&mut self, key: Key) -> Result<(), Error> {
        let Some(object) = self.translation.handles.remove(&key) else { return Ok(()) };
        if key.0 == VulkanHandle::VkDevice {
            self.empty_device(object.device)?;
        }
        if self.checkpoint.as_ref().is_some_and(|checkpoint| checkpoint.keeps(key, object)) {
            return Ok(());
        }
        self.release(key, object)
    }

    /// Destroys the objects that a device still has.
    fn empty_device(&mut self, index: u32) -> Result<(), Error> {
        self.end_labels(index);
        let Device { schedule, transfers, .. } = self.device(index)?;
        schedule.wait_for_queue(transfers, None)?;
        let own = self.translation.handles.iter().filter(|(_, object)| object.device == index);
        let mut keys: Vec<_> = own.map(|(&key, _)| key).collect();
        // A swapchain's images go with it.
        keys.sort_by_key(|&(kind, _)| kind != VulkanHandle::VkSwapchainKHR);
        keys.into_iter().try_for_each(|key| self.destroy(key))
    }

    /// Gives an object back to the driver, once it has no handle.
    pub(super) fn release(
        &mut self,
        (kind, recorded): Key,
        Object { real, device: index, .. }: Object,
    ) -> Result<(), Error> {
        let Some(device) = &mut self.devices[index as usize] else { return Ok(()) };
        // SAFETY: the object is the device's, and the program had the GPU done with it.
        unsafe {
            match kind {
                VulkanHandle::VkDevice => {
                    device.close_spare_window(self.screen.as_ref());
                    if let Some(device) = self.devices[index as usize].take() {
                        device.destroy();
                    }
                    return Ok(());
                }
                VulkanHandle::VkDeviceMemory => device.memory.free(&device.transfers, recorded),
                VulkanHandle::VkFence => device.schedule.forget_fence(recorded),
                VulkanHandle::VkSemaphore => device.schedule.forget_semaphore(recorded),
                VulkanHandle::VkImage => device.destroy_image(real),
                VulkanHandle::VkBuffer => device.memory.remove_buffer(&device.transfers, real),
                VulkanHandle::VkCommandPool => drop(self.pool_families.remove(&real)),
                VulkanHandle::VkSwapchainKHR => {
                    for image in device.destroy_swapchain(recorded, self.screen.as_ref())? {
                        self.translation.handles.remove(&(VulkanHandle::VkImage, image));
                    }
                }
                _ => {}
            }
            let name = format!("{kind:?}").replacen("Vk", "vkDestroy", 1);
            let is_drivers = !is_virtual(kind) && !is_owned(kind) && kind != VulkanHandle::VkImage;
            if let Some(number) = framelight_api::find(name.as_bytes()).filter(|_| is_drivers)
                && let address @ 1.. = device.address(&self.gpu, number)
            {
                let mut words = [0; MOST_WORDS];
                words[..2].copy_from_slice(&[device.handle(), real]);
                Target { caller: caller(number), address }.call(&words);
            }
        }
        Ok(())
    }

    /// Destroys everything, as if no call had been run.
    pub(super) fn restart(&mut self) -> Result<(), Error> {
        self.postponed.clear();
        self.shared_handles.clear();
        let devices: Vec<_> =
            self.translation.handles.keys().copied().filter(|key| key.0 == VulkanHandle::VkDevice).collect();
        for device in devices {
            self.destroy(device)?;
        }
        self.translation.relocation = Relocation::default();
        self.tracking = self.purpose.is_tracked.then(Tracking::default);
        self.expected_picture = None;
        self.is_spoiled = false;
        Ok(())
    }
}
