//! Takes snapshots of a replay, and goes back to one by making everything again.

use super::super::device::Device;
use super::super::handles::{Handles, Object, is_immutable};
use super::super::relocation::Mapping;
use super::super::translation::portable_layout;
use super::Player;
use crate::Error;
use ash::vk::Handle;
use framelight_api::{Api, VulkanHandle};
use framelight_capture::CallId;
use framelight_history::vulkan::Key;
use framelight_history::{Call, Calls, ThreadCalls};
use framelight_snapshot::Sink;
use framelight_snapshot::vulkan::{self as snapshot, Buffer, Image, Reader, Subject};
use rustc_hash::FxHashMap;

pub struct Checkpoint {
    /// The last call before it.
    pub call: CallId,
    calls: Calls,
    /// The objects that outlast a rewind, each with the id of the call that made it. Pipelines are slow to make.
    kept: FxHashMap<Key, (u64, Object)>,
}

impl Checkpoint {
    pub(super) fn kept_from(&self, call: Call, key: Key) -> Option<Object> {
        self.kept.get(&key).filter(|&&(id, _)| call.id == Some(id)).map(|&(_, object)| object)
    }

    pub(super) fn keeps(&self, key: Key, object: Object) -> bool {
        self.kept.get(&key).is_some_and(|(_, kept)| kept.real == object.real && kept.device == object.device)
    }
}

/// Invariant: the device is idle.
struct DeviceReader<'a> {
    device: &'a mut Device,
    handles: &'a Handles,
    backward: &'a Mapping,
}

impl DeviceReader<'_> {
    fn real(&self, kind: VulkanHandle, handle: u64) -> Option<u64> {
        Some(self.handles.get(&(kind, handle))?.real)
    }
}

impl Reader for DeviceReader<'_> {
    fn buffer(&mut self, handle: u64, _: &Buffer, offset: u64, bytes: u64) -> Option<Vec<u8>> {
        let real = self.real(VulkanHandle::VkBuffer, handle)?;
        self.device.memory.read_buffer(&self.device.transfers, self.backward, real, offset, bytes)
    }

    fn image(&mut self, handle: u64, image: &Image) -> Option<Vec<u8>> {
        let layouts: Vec<_> = image.layouts.iter().copied().map(portable_layout).collect();
        let subject = Subject {
            image: Handle::from_raw(self.real(VulkanHandle::VkImage, handle)?),
            shape: image.shape,
            layouts: &layouts,
        };
        // SAFETY: by the invariant, and every image may be the source of a transfer.
        unsafe { self.device.transfers.read_image(subject, &image.shape.subresources(), &[]) }.ok()
    }

    fn timeline(&mut self, handle: u64) -> Option<u64> {
        self.device.schedule.promised(handle)
    }

    fn is_event_set(&mut self, handle: u64) -> bool {
        let Some(event) = self.real(VulkanHandle::VkEvent, handle) else { return false };
        // SAFETY: the event is the device's.
        unsafe { self.device.transfers.device.get_event_status(Handle::from_raw(event)) }.unwrap_or(false)
    }
}

impl Player<'_> {
    /// Whether the GPU may be waiting for something that a later call does.
    pub(crate) fn is_blocked(&self) -> bool {
        let may_be_blocked =
            self.tracking.as_ref().is_some_and(|tracking| tracking.resources.may_be_blocked());
        may_be_blocked || self.devices.iter().flatten().any(|device| device.schedule.is_blocked())
    }

    /// The calls that make the living objects again. It is `None` where no snapshot can be taken.
    pub(crate) fn history_calls(&mut self) -> Result<Option<Calls>, Error> {
        if self.is_blocked() {
            return Ok(None);
        }
        self.wait_for_all()?;
        Ok(self.tracking.as_mut().map(|tracking| tracking.history.calls(Api::Vulkan)))
    }

    /// Gives the calls that restore what those objects hold.
    pub(crate) fn add_contents(&mut self, sink: &mut impl Sink) -> Result<(), Error> {
        self.wait_for_all()?;
        let Some(tracking) = &self.tracking else { return Ok(()) };
        let handles = &self.translation.handles;
        let backward = &self.translation.relocation.backward;
        for (&(_, recorded), object) in handles.iter().filter(|(key, _)| key.0 == VulkanHandle::VkDevice) {
            let Some(device) = &mut self.devices[object.device as usize] else { continue };
            device.memory.for_each_loose_write(backward, |place, data| {
                snapshot::add_write(sink, place.memory, place.offset, data, true)
            });
            snapshot::take(
                &tracking.resources,
                recorded,
                &mut DeviceReader { device, handles, backward },
                sink,
            );
        }
        Ok(())
    }

    /// Runs a snapshot's calls. What that could not read is no news about the capture.
    pub(crate) fn run_snapshot(&mut self, calls: &Calls) -> Result<(), Error> {
        let fidelity = self.fidelity.clone();
        calls.iter().try_for_each(|call| self.run_now(call))?;
        self.fidelity = fidelity;
        Ok(())
    }

    pub(super) fn take_checkpoint(&mut self) -> Result<bool, Error> {
        let Some(mut calls) = self.history_calls()? else { return Ok(false) };
        self.add_contents(&mut ThreadCalls(0, &mut calls))?;
        let mut kept = FxHashMap::default();
        for (&key, &object) in self.translation.handles.iter().filter(|(key, _)| is_immutable(key.0)) {
            let origin = self.tracking.as_ref().and_then(|tracking| tracking.history.vulkan.origin(key));
            kept.extend(origin.and_then(|origin| origin.call.id).map(|id| (key, (id, object))));
        }
        let checkpoint = Checkpoint { call: self.call, calls, kept };
        self.replace_checkpoint(Some(checkpoint))?;
        Ok(true)
    }

    /// Destroys what only the old one kept.
    fn replace_checkpoint(&mut self, new: Option<Checkpoint>) -> Result<(), Error> {
        let mut unneeded: Vec<_> =
            std::mem::replace(&mut self.checkpoint, new).into_iter().flat_map(|old| old.kept).collect();
        unneeded.retain(|&(key, (_, object))| {
            self.object(key.0, key.1).is_none_or(|living| living.real != object.real)
        });
        unneeded.sort_by_key(|&((kind, _), _)| kind == VulkanHandle::VkDevice);
        unneeded.into_iter().try_for_each(|(key, (_, object))| self.release(key, object))
    }

    /// Destroys every object, and the checkpoint.
    pub(crate) fn end(&mut self) -> Result<(), Error> {
        self.restart()?;
        self.replace_checkpoint(None)
    }

    pub(super) fn restore_checkpoint(&mut self) -> Result<(), Error> {
        let Some(calls) = self.checkpoint.as_mut().map(|checkpoint| std::mem::take(&mut checkpoint.calls))
        else {
            return Ok(());
        };
        self.restart()?;
        self.run_snapshot(&calls)?;
        if let Some(checkpoint) = &mut self.checkpoint {
            checkpoint.calls = calls;
        }
        Ok(())
    }
}
