//! Takes the snapshot with which a capture in mid-run begins, on the queue that ended the frame before.
//!
//! A swapchain's image can be read only while the program has it. So one that a program draws over, as GTK does, is
//! read just before the submit that first takes it over.

use super::super::device::with_queue;
use super::allocation::Allocation;
use super::{Device, STATE, State, gate, substitutes};
use crate::core::attachments::{self, Added};
use crate::core::mid_run::{self, Ending};
use crate::core::thread::Thread;
use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;
use ash::vk::{self, Handle};
use framelight_api::added;
use framelight_snapshot::Sink;
use framelight_snapshot::vulkan::{
    self as snapshot, Batch, Buffer, Holder, Image, Reader, Subject, Transfers,
};
use framelight_structures::native::list;
use xxhash_rust::xxh3::xxh3_64;

/// # Safety
/// The program is in a call for which it has the device's queue to itself.
unsafe fn with_transfers<R>(
    device: &Device,
    queue: u64,
    action: impl FnOnce(&Transfers) -> Option<R>,
) -> Option<R> {
    let mut family = None;
    // SAFETY: the caller's promise.
    unsafe {
        with_queue(queue, |queue| family = Some(queue.family));
        let transfers =
            Transfers::new(device.functions.clone(), Handle::from_raw(queue), family?, device.memory).ok()?;
        device.set_loader_data?(device.functions.handle(), transfers.commands).result().ok()?;
        let result = action(&transfers);
        transfers.destroy();
        result
    }
}

/// # Safety
/// The image is the program's, and has those layouts once the semaphores are signalled.
unsafe fn read_image(
    transfers: &Transfers,
    handle: u64,
    image: &Image,
    borrowed: &[vk::Semaphore],
) -> Option<Vec<u8>> {
    let subject = Subject { image: Handle::from_raw(handle), shape: image.shape, layouts: &image.layouts };
    let all = image.shape.subresources();
    let is_source = substitutes::image_usage(image.usage).contains(vk::ImageUsageFlags::TRANSFER_SRC);
    if !is_source || !image.shape.is_copyable() || !subject.has_contents(&all) {
        return None;
    }
    // SAFETY: the caller's promise, and the checks above.
    unsafe { transfers.read_image(subject, &all, borrowed) }.ok()
}

/// Invariant: the device is idle, and the objects that it is given are its living ones.
struct DeviceReader<'a> {
    device: &'a Device,
    transfers: &'a Transfers,
    unsaved_images: &'a mut BTreeSet<u64>,
}

impl Reader for DeviceReader<'_> {
    fn buffer(&mut self, handle: u64, buffer: &Buffer, offset: u64, bytes: u64) -> Option<Vec<u8>> {
        // A usage in the chain is the program's own structure, to which nothing could be added.
        if buffer.has_wide_usage && buffer.usage & u64::from(vk::BufferUsageFlags::TRANSFER_SRC.as_raw()) == 0
        {
            return None;
        }
        // SAFETY: by the invariant.
        unsafe { self.transfers.read_buffer(Handle::from_raw(handle), offset, bytes) }.ok()
    }

    fn image(&mut self, handle: u64, image: &Image) -> Option<Vec<u8>> {
        if image.holder != Holder::Program {
            self.unsaved_images.insert(handle);
            return Some(Vec::new());
        }
        // SAFETY: by the invariant.
        unsafe { read_image(self.transfers, handle, image, &[]) }
    }

    fn timeline(&mut self, handle: u64) -> Option<u64> {
        let mut value = 0;
        // SAFETY: by the invariant.
        let status = unsafe {
            self.device.get_counter?(self.device.functions.handle(), Handle::from_raw(handle), &mut value)
        };
        status.result_with_success(value).ok()
    }

    fn is_event_set(&mut self, handle: u64) -> bool {
        // SAFETY: by the invariant.
        unsafe { self.device.functions.get_event_status(Handle::from_raw(handle)) }.unwrap_or(false)
    }
}

/// Also tells each mapped allocation what the snapshot has of it, so that this is not recorded again.
struct Remembering<'a> {
    added: Added,
    allocations: &'a mut BTreeMap<u64, Allocation>,
}

impl Sink for Remembering<'_> {
    fn add(&mut self, function: usize, words: &[u64], data: &[(usize, &[u8])]) {
        if let (added::VK_WRITE, [(_, bytes)]) = (function, data)
            && let Some(allocation) = self.allocations.get_mut(&words[0])
        {
            allocation.remember(words[1], bytes);
        }
        self.added.add(function, words, data);
    }
}

impl State {
    /// # Safety
    /// No other thread is using the device's queues, of which this is one.
    unsafe fn add_snapshot(&mut self, thread: Thread, device: &Device, queue: u64) -> Option<()> {
        let mut queues = self.queues.iter().filter(|&(_, &own)| own == device.handle());
        // SAFETY: the caller's promise.
        if self.resources.may_be_blocked() || !queues.all(|(&queue, _)| unsafe { device.wait_for(queue) }) {
            return None;
        }
        self.busy_devices.remove(&device.handle());
        let Self { resources, allocations, unsaved_images, .. } = self;
        let take = |transfers: &Transfers| {
            let reader = &mut DeviceReader { device, transfers, unsaved_images };
            snapshot::take(
                resources,
                device.handle(),
                reader,
                &mut Remembering { added: Added(thread), allocations },
            );
            Some(())
        };
        // SAFETY: the caller's promise.
        unsafe { with_transfers(device, queue, take) }
    }

    /// # Safety
    /// The program is about to submit these batches to the device's queue.
    pub(super) unsafe fn add_arriving_images(
        &mut self,
        thread: Thread,
        device: &Device,
        queue: u64,
        batches: &[Batch],
    ) {
        if self.unsaved_images.is_empty() {
            return;
        }
        for (handle, semaphore) in self.resources.arriving_with(batches) {
            let Some(image) =
                self.resources.images.get(&handle).filter(|_| self.unsaved_images.remove(&handle))
            else {
                continue;
            };
            let borrowed = Some(vk::Semaphore::from_raw(semaphore)).filter(|semaphore| !semaphore.is_null());
            // SAFETY: the caller's promise, and the submit would use the image once that semaphore is signalled.
            let texels = unsafe {
                with_transfers(device, queue, |own| read_image(own, handle, image, borrowed.as_slice()))
            };
            match texels {
                Some(texels) => snapshot::add_image(&mut Added(thread), handle, image, &texels),
                None => snapshot::add_missing(&mut Added(thread), "the texels of a swapchain's image"),
            }
        }
    }

    /// Lets replay tell whether the snapshot had all that the frame needs.
    ///
    /// # Safety
    /// The program is about to present with these.
    pub(super) unsafe fn add_picture_hash(
        &self,
        thread: Thread,
        device: &Device,
        queue: u64,
        info: &vk::PresentInfoKHR,
    ) -> Option<()> {
        // SAFETY: the caller's promise.
        let texels = unsafe {
            let handle =
                *self.resources.presented(info).first().filter(|_| !self.resources.may_be_blocked())?;
            let image = self.resources.images.get(&handle)?;
            let awaited = list(info.p_wait_semaphores, info.wait_semaphore_count);
            with_transfers(device, queue, |transfers| read_image(transfers, handle, image, awaited))?
        };
        attachments::add(thread, added::VK_PICTURE, &[xxh3_64(&texels)], &[]);
        Some(())
    }
}

/// # Safety
/// The program is in a call for which it has the device's queue to itself.
pub unsafe fn end_frame(thread: Thread, device: &Device, queue: u64, ending: Ending) {
    let was_capturing = mid_run::is_capturing();
    let Some(due) = mid_run::end_frame(thread, ending) else {
        if was_capturing && mid_run::is_waiting() {
            STATE.with(State::restart_watching);
        }
        return;
    };
    gate::while_closed(|is_alone| {
        due.begin(thread, || {
            let taken = STATE.with(|state| {
                state.unsaved_images.clear();
                state.restart_watching();
                // SAFETY: the caller's promise, and the gate keeps other threads from the other queues.
                is_alone.then(|| unsafe { state.add_snapshot(thread, device, queue) })?
            });
            if taken.is_none() {
                snapshot::add_missing(
                    &mut Added(thread),
                    "the contents of every object, since the GPU could not be waited for",
                );
            }
        })
    });
}
