//! What the probe adds to a recording of Vulkan so that it can run again.
//!
//! The calls already have their structures. What is missing is all that reaches the driver by an address alone:
//! mapped memory, the data of templates, and the texels of host copies. Each becomes an added call, just before the
//! first call that depends on it.
//!
//! If the GPU may write to memory that the program has mapped, each submit is waited for. See `allocation` for why.

mod allocation;
mod gate;
mod mapping;
mod memory;
mod snapshots;
mod substitutes;
mod templates;

pub use substitutes::in_place_of;

use super::layer::{self, SetLoaderData};
use crate::core::attachments::Added;
use crate::core::call::Call;
use crate::core::mid_run::{self, Ending};
use crate::core::sys::{KeepErrno, Lock};
use crate::core::thread::Thread;
use alloc::collections::{BTreeMap, BTreeSet};
use alloc::sync::Arc;
use alloc::vec::Vec;
use allocation::{Allocation, Resource, Transfer};
use ash::vk::{self, Handle};
use core::ffi::{CStr, c_void};
use framelight_api::{Function, added};
use framelight_snapshot::vulkan::{Batch, Command, Placement, Resources};
use framelight_snapshot::{SOME_ADDRESS, Sink};
use framelight_structures::native::{at, bytes_at, list};
use framelight_wire::written_pages::Watcher;
use substitutes::CachedTypes;

/// A submit that has not ended by then may be waiting for the program after all.
const PATIENCE_NS: u64 = 10_000_000_000;

struct Device {
    functions: ash::Device,
    get_counter: Option<vk::PFN_vkGetSemaphoreCounterValue>,
    set_loader_data: Option<SetLoaderData>,
    memory: vk::PhysicalDeviceMemoryProperties,
    cached_types: CachedTypes,
    has_imageless_framebuffers: bool,
    can_present: bool,
}

#[derive(Default)]
struct State {
    resources: Resources,
    /// Each queue with its device.
    queues: BTreeMap<u64, u64>,
    /// Only those that the host can see.
    allocations: BTreeMap<u64, Allocation>,
    mapped: BTreeSet<u64>,
    /// Those that were made from the program's own memory.
    always_mapped: BTreeSet<u64>,
    /// The allocation that each resource is bound to.
    homes: BTreeMap<Resource, u64>,
    /// By queue: the transfers of the submit that it is in.
    transfers: BTreeMap<u64, Vec<(u64, Transfer)>>,
    /// Those with work that has not been seen to end.
    busy_devices: BTreeSet<u64>,
    /// The images of swapchains whose texels the snapshot still lacks.
    unsaved_images: BTreeSet<u64>,
    /// Once it has been tried.
    watcher: Option<Option<Watcher>>,
}

/// Made at its first use.
struct SharedState(Lock<Option<State>>);

impl SharedState {
    fn with<R>(&self, action: impl FnOnce(&mut State) -> R) -> R {
        self.0.with(|state| action(state.get_or_insert_default()))
    }
}

static STATE: SharedState = SharedState(Lock::new(None));
/// By dispatch key.
static DEVICES: Lock<BTreeMap<usize, Arc<Device>>> = Lock::new(BTreeMap::new());

/// # Safety
/// `handle` is a live device or queue.
unsafe fn device_of(handle: u64) -> Option<Arc<Device>> {
    // SAFETY: the caller's promise.
    DEVICES.with(|devices| devices.get(&unsafe { layer::key(handle) }).cloned())
}

/// # Safety
/// The device has just been made from `info`, and `find` gives the functions of the layer below.
pub unsafe fn add_device(
    handle: u64,
    info: &vk::DeviceCreateInfo,
    find: impl Fn(&CStr) -> *const c_void,
    set_loader_data: Option<SetLoaderData>,
    memory: vk::PhysicalDeviceMemoryProperties,
) {
    let counters = [c"vkGetSemaphoreCounterValue", c"vkGetSemaphoreCounterValueKHR"].map(&find);
    // SAFETY: the caller's promise.
    unsafe {
        let device = Device {
            functions: ash::Device::load_with(&find, Handle::from_raw(handle)),
            get_counter: counters
                .into_iter()
                .find(|found| !found.is_null())
                .map(|found| core::mem::transmute_copy(&found)),
            set_loader_data,
            memory,
            cached_types: CachedTypes::of(&memory),
            has_imageless_framebuffers: super::overlay::has_imageless_framebuffers(info),
            can_present: layer::has(
                list(info.pp_enabled_extension_names, info.enabled_extension_count),
                ash::khr::swapchain::NAME,
            ),
        };
        DEVICES.with(|devices| devices.insert(layer::key(handle), device.into()));
    }
}

impl Device {
    fn handle(&self) -> u64 {
        self.functions.handle().as_raw()
    }

    /// Waits for all that a queue has, and returns whether that ended.
    ///
    /// # Safety
    /// The queue is the device's, and no other thread is using it.
    unsafe fn wait_for(&self, queue: u64) -> bool {
        // SAFETY: the caller's promise. A fence that the GPU may yet signal is left alone.
        unsafe {
            let Ok(fence) = self.functions.create_fence(&Default::default(), None) else { return false };
            let submitted = self.functions.queue_submit(Handle::from_raw(queue), &[], fence);
            let has_ended =
                submitted.and_then(|()| self.functions.wait_for_fences(&[fence], true, PATIENCE_NS)).is_ok();
            if has_ended {
                self.functions.destroy_fence(fence, None);
            }
            has_ended
        }
    }
}

impl State {
    /// # Safety
    /// The program is about to make this copy.
    unsafe fn add_host_data(&self, thread: Thread, info: &vk::CopyMemoryToImageInfoEXT) -> Option<()> {
        // With any flag the data is in the driver's own layout, whose size is not known here.
        let shape =
            self.resources.images.get(&info.dst_image.as_raw()).filter(|_| info.flags.is_empty())?.shape;
        // SAFETY: the caller's promise.
        for region in unsafe { list(info.p_regions, info.region_count) } {
            let placement = Placement {
                offset: 0,
                row_length: region.memory_row_length,
                image_height: region.memory_image_height,
                subresource: region.image_subresource,
                extent: region.image_extent,
            };
            let address = region.p_host_pointer as u64;
            let bytes = shape.layout_of(placement)?.bytes()?;
            // SAFETY: the driver reads as much.
            let data = unsafe { bytes_at(address, bytes) };
            Added(thread).add(added::VK_HOST_DATA, &[address, SOME_ADDRESS, bytes], &[(1, data)]);
        }
        Some(())
    }

    /// # Safety
    /// `words` are valid arguments of `command`, which is a submit to one of the device's queues.
    unsafe fn before_submit(&mut self, thread: Thread, device: &Device, command: Command, words: &[u64]) {
        // SAFETY: the caller's promise.
        let batches = unsafe { Batch::all_of(command, words) };
        if mid_run::is_waiting() {
            self.resources.submit(&batches);
            return;
        }
        // SAFETY: the same.
        unsafe { self.add_arriving_images(thread, device, words[0], &batches) };
        self.pass_on_writes(thread);
        self.busy_devices.insert(device.handle());
        let destinations = self.resources.submit(&batches);
        let transfers = self.begin_transfers(destinations);
        self.transfers.insert(words[0], transfers);
    }

    /// # Safety
    /// `words` are valid arguments of `command`, which is no submit.
    unsafe fn before(&mut self, thread: Thread, command: Command, words: &[u64]) {
        // SAFETY: the caller's promise.
        unsafe {
            match command {
                Command::UnmapMemory => self.unmap(thread, words[1]),
                Command::UnmapMemory2 => {
                    self.unmap(thread, at::<vk::MemoryUnmapInfoKHR>(words[1]).memory.as_raw())
                }
                Command::FreeMemory => self.free(words[1]),
                Command::DestroyBuffer => self.unbind(Resource::Buffer(words[1])),
                Command::DestroyImage => self.unbind(Resource::Image(words[1])),
                // Work that has been submitted may be waiting for this, and then read what has been written since.
                Command::SignalSemaphore | Command::SetEvent => self.pass_on_writes(thread),
                Command::CopyMemoryToImage if !mid_run::is_waiting() => {
                    self.add_host_data(thread, at(words[1]));
                }
                Command::DestroyDevice => {
                    self.allocations.retain(|_, allocation| allocation.device != words[0]);
                    self.mapped.retain(|handle| self.allocations.contains_key(handle));
                    self.queues.retain(|_, device| *device != words[0]);
                }
                _ => {}
            }
            self.resources.before(command, words);
        }
    }

    /// # Safety
    /// `words` are valid arguments of `command`, which has succeeded and is no submit.
    unsafe fn after(
        &mut self,
        thread: Thread,
        command: Command,
        words: &[u64],
        status: vk::Result,
    ) -> Option<()> {
        use Command::*;
        // SAFETY: the caller's promise.
        unsafe {
            self.resources.after(command, words, status);
            match command {
                AllocateMemory => self.allocate(thread, &*device_of(words[0])?, at(words[1]), *at(words[3])),
                MapMemory | MapMemory2 => self.follow_map(thread, command, words),
                BindBufferMemory | BindBufferMemory2 | BindImageMemory | BindImageMemory2 => {
                    self.bind(&*device_of(words[0])?, command, words)
                }
                GetDeviceQueue => drop(self.queues.insert(*at(words[3]), words[0])),
                GetDeviceQueue2 if *at::<u64>(words[2]) != 0 => {
                    self.queues.insert(*at(words[2]), words[0]);
                }
                // A submit that could not be waited for may have ended now, and the program may undo what it wrote.
                WaitForFences | WaitSemaphores | QueueWaitIdle | DeviceWaitIdle
                    if !self.busy_devices.is_empty()
                        && self.allocations.values().any(Allocation::is_shared_with_gpu) =>
                {
                    self.pass_on_writes(thread)
                }
                _ => {}
            }
        }
        Some(())
    }
}

/// # Safety
/// The program's submit to this queue of the device has just returned.
unsafe fn after_submit(thread: Thread, device: &Device, queue: u64, has_succeeded: bool) {
    let Some((transfers, is_awaited)) = STATE.with(|state| {
        let transfers = state.transfers.remove(&queue)?;
        let is_needed =
            !transfers.is_empty() || state.allocations.values().any(Allocation::is_shared_with_gpu);
        Some((transfers, is_needed && has_succeeded && !state.resources.may_be_blocked()))
    }) else {
        return;
    };
    // SAFETY: the caller's promise, so the program still has the queue to itself.
    let has_ended = is_awaited && unsafe { device.wait_for(queue) };
    STATE.with(|state| {
        state.end_transfers(thread, transfers, has_ended);
        if has_ended {
            state.busy_devices.remove(&device.handle());
            state.pass_on_writes(thread);
        }
    });
}

/// Whether anything here has to do with a function. Most commands have nothing.
#[inline]
pub fn concerns(function: &Function, number: usize) -> bool {
    let command = Command::of(number);
    if !function.is_command {
        return command != Command::Other || mid_run::is_on() && gate::concerns(function, command);
    }
    let uses_template = matches!(
        command,
        Command::CmdPushDescriptorSetWithTemplate | Command::CmdPushDescriptorSetWithTemplate2
    );
    uses_template || command.concerns_resources() && (mid_run::is_on() || !command.only_changes_layouts())
}

/// # Safety
/// The program is about to make this call of Vulkan's.
#[inline(never)]
pub unsafe fn before(thread: Thread, call: Call) {
    use Command::*;
    let _errno = KeepErrno::new();
    let command = Command::of(call.number);
    let words = call.words;
    if mid_run::is_on() && gate::concerns(call.function, command) {
        gate::enter();
    }
    // SAFETY: the caller's promise.
    unsafe {
        match command {
            UpdateDescriptorSetWithTemplate
            | CmdPushDescriptorSetWithTemplate
            | CmdPushDescriptorSetWithTemplate2 => templates::add_writes(thread, command, words),
            DestroyDescriptorUpdateTemplate => templates::destroy(words[1]),
            Other | UpdateDescriptorSets => {}
            _ if call.function.is_command => {}
            _ if command.is_submit() => {
                if let Some(device) = device_of(words[0]) {
                    STATE.with(|state| state.before_submit(thread, &device, command, words));
                }
            }
            _ => STATE.with(|state| {
                if command == QueuePresent
                    && mid_run::is_capturing()
                    && let Some(device) = device_of(words[0])
                {
                    state.add_picture_hash(thread, &device, words[0], at(words[1]));
                }
                state.before(thread, command, words);
            }),
        }
    }
}

/// # Safety
/// The program's call of Vulkan's has just returned `result`.
#[inline(never)]
pub unsafe fn after(thread: Thread, call: Call, result: u64) {
    use Command::*;
    let _errno = KeepErrno::new();
    let command = Command::of(call.number);
    let words = call.words;
    let status = if call.function.returns_status() {
        vk::Result::from_raw(result as i32)
    } else {
        vk::Result::SUCCESS
    };
    let has_succeeded = status.as_raw() >= 0;
    // SAFETY: the caller's promise.
    unsafe {
        let device = if command.is_submit() || command == QueuePresent { device_of(words[0]) } else { None };
        match (command, &device) {
            (QueuePresent | Other | UpdateDescriptorSets | UpdateDescriptorSetWithTemplate, _) => {}
            (_, Some(device)) => after_submit(thread, device, words[0], has_succeeded),
            _ if !has_succeeded => {}
            (CreateDescriptorUpdateTemplate, _) => templates::create(at(words[1]), *at(words[3])),
            _ => drop(STATE.with(|state| state.after(thread, command, words, status))),
        }
        if !mid_run::is_on() || !gate::concerns(call.function, command) {
            return;
        }
        gate::leave();
        match (command, device) {
            (QueuePresent, Some(device)) => {
                snapshots::end_frame(thread, &device, words[0], Ending::VulkanPresent)
            }
            (QueueSubmit | QueueSubmit2, Some(device)) if !device.can_present => {
                snapshots::end_frame(thread, &device, words[0], Ending::Submit)
            }
            _ => {}
        }
    }
}

/// # Safety
/// Only in the child of a fork.
pub unsafe fn forget_parent() {
    gate::forget_parent();
    // SAFETY: the caller's promise. Another thread may have left them half changed, so they are leaked.
    unsafe {
        STATE.0.take_over(|state| core::mem::forget(state.take()));
        DEVICES.take_over(|devices| core::mem::forget(core::mem::take(devices)));
        templates::forget_parent();
    }
}
