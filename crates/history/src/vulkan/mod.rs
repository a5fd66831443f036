//! The history of Vulkan's objects, with what its descriptor sets and command buffers hold.
//!
//! Most of it follows from the table alone: a call that creates objects needs those whose handles it is given.

mod descriptors;
mod restore;

pub use descriptors::{BindingLayout, Descriptor, Layout, Place, Resource, Set};

use crate::store::{Serial, Store};
use crate::{Call, Calls, Piece};
use ash::vk::{self, Handle};
use framelight_api::structures::Element;
use framelight_api::{Function, Kind, Meaning, ObjectAction, ObjectUpdate, Replay, VulkanHandle, added};
use framelight_snapshot::vulkan::{Batch, Command};
use framelight_structures::decoder::{Decoder, Translator, has_failed};
use framelight_structures::native::{list, list_at};
use rangemap::RangeMap;
use rustc_hash::{FxHashMap, FxHashSet};
use std::ffi::CStr;
use std::rc::Rc;
use xxhash_rust::xxh3::xxh3_64;

/// A handle, with its type.
pub type Key = (VulkanHandle, u64);

/// The topics of an object's notes. Any other is the hash of an answer that the driver gave about it.
const LABEL: u64 = 0;
const ADDRESS: u64 = 1;

/// The handles and the device addresses among a call's inputs.
#[derive(Default)]
struct Mentions {
    handles: Vec<Key>,
    addresses: Vec<u64>,
}

impl Translator for Mentions {
    fn value(&mut self, meaning: Meaning, word: u64) -> u64 {
        match meaning {
            _ if word == 0 => {}
            Meaning::VulkanHandle(kind) => self.handles.push((kind, word)),
            Meaning::Address => self.addresses.push(word),
            _ => {}
        }
        word
    }
}

struct Living {
    object: Serial,
    tid: u32,
    device: u64,
    /// The pool or the swapchain that it ends with.
    owner: Option<Key>,
    children: FxHashSet<Key>,
    label: Option<String>,
    /// A buffer's size, and a descriptor set layout's bindings.
    bytes: u64,
    layout: Option<Rc<Layout>>,
}

/// The commands of a command buffer, from its `vkBeginCommandBuffer` on.
#[derive(Clone, Default)]
pub struct Recording {
    pub calls: Calls,
    pub is_secondary: bool,
    /// It has been submitted since it was begun.
    pub is_submitted: bool,
    is_one_time: bool,
    last_change: Serial,
}

/// How an object was made.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    pub call: Call<'a>,
    /// Its place among the objects that the call made.
    pub index: usize,
    object: Serial,
}

#[derive(Default)]
pub struct History {
    /// Each object has its handle, and its place among those that one call made.
    store: Store<(Key, usize)>,
    living: FxHashMap<Key, Living>,
    pub recordings: FxHashMap<u64, Recording>,
    pub sets: FxHashMap<u64, Set>,
    /// The buffer that was last given each device address.
    buffers_by_address: RangeMap<u64, Serial>,
    decoder: Decoder,
    mentions: Mentions,
}

/// The type of the handles in a function's last parameter that has any.
fn last_handle_kind(function: &Function) -> Option<VulkanHandle> {
    function.params.iter().rev().find_map(|param| {
        let element = match param.kind {
            Kind::Structure(path, _) => {
                if let Element::Value(value) = path.element {
                    Some(value)
                } else {
                    None
                }
            }
            other => other.element(),
        };
        if let Meaning::VulkanHandle(kind) = element?.meaning { Some(kind) } else { None }
    })
}

/// Whether an enum's name, such as `VK_OBJECT_TYPE_IMAGE_VIEW`, is that of a type of handle.
fn is_object_type(kind: VulkanHandle, object_type: vk::ObjectType) -> bool {
    let name = framelight_api::Group::VkObjectType.name_of(object_type.as_raw() as u32).unwrap_or_default();
    name.replace("OBJECT_TYPE", "").replace('_', "").eq_ignore_ascii_case(&format!("{kind:?}"))
}

impl History {
    #[inline]
    pub(crate) fn add(&mut self, function: &Function, call: Call, pieces: &mut Vec<Piece>) {
        if function.is_command {
            self.add_command(function, call, pieces);
        } else if !has_failed(function, call.outputs) {
            self.follow(function, call, pieces);
            self.store.sweep_if_due();
        }
    }

    #[inline]
    fn add_command(&mut self, function: &Function, call: Call, pieces: &mut Vec<Piece>) {
        let handle = call.inputs.first_chunk().map_or(0, |&handle| u64::from_le_bytes(handle));
        let Some(recording) = self.recordings.get_mut(&handle).filter(|_| function.replay != Replay::Skip)
        else {
            return;
        };
        match Command::of(call.function.into()) {
            Command::ResetCommandBuffer => return recording.calls.clear(),
            Command::BeginCommandBuffer => {
                let is_decoded = self
                    .decoder
                    .decode(function, call.inputs, call.outputs, &mut Mentions::default())
                    .is_ok();
                // SAFETY: it has been decoded.
                let info = is_decoded.then(|| unsafe {
                    (self.decoder.words[1] as *const vk::CommandBufferBeginInfo).as_ref()
                });
                recording.is_one_time = info
                    .flatten()
                    .is_some_and(|info| info.flags.contains(vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT));
                recording.is_submitted = false;
                recording.calls.clear();
            }
            _ => {}
        }
        recording.calls.push(call, pieces);
        recording.last_change = self.store.next;
    }

    fn follow(&mut self, function: &Function, call: Call, pieces: &mut Vec<Piece>) -> Option<()> {
        use Command::*;
        let number = usize::from(call.function);
        let command = Command::of(number);
        let effects = function.effects();
        let is_answer = matches!(
            command,
            GetDescriptor
                | GetDescriptorSetLayoutBindingOffset
                | GetDescriptorSetLayoutSize
                | GetImageSubresourceLayout
                | GetImageSubresourceLayout2
                | GetRayTracingShaderGroupHandles
                | WriteResourceDescriptors
                | WriteSamplerDescriptors
        );
        let is_address = matches!(command, GetBufferDeviceAddress | GetAccelerationStructureDeviceAddress);
        let is_part =
            matches!(command, BindBufferMemory | BindBufferMemory2 | BindImageMemory | BindImageMemory2)
                || matches!(number, added::VK_MEMORY_TYPE | added::VK_IMPORT);
        let is_label = effects.object_update == Some(ObjectUpdate::Label);
        let is_change = command.is_submit()
            || matches!(command, UpdateDescriptorSets | ResetCommandPool | ResetDescriptorPool);
        let is_made = effects.creates_objects() && function.replay != Replay::Skip;
        let is_ended = effects.objects == Some(ObjectAction::Delete);
        if !(is_answer || is_address || is_part || is_label || is_change || is_made || is_ended) {
            return None;
        }
        self.mentions.handles.clear();
        self.mentions.addresses.clear();
        self.decoder.decode(function, call.inputs, call.outputs, &mut self.mentions).ok()?;
        match command {
            _ if is_made => self.create(command, call, pieces),
            _ if is_ended => {
                let kind = last_handle_kind(function)?;
                self.destroy(call, self.mentioned(kind));
            }
            _ if is_part => self.add_part(call),
            _ if is_address => self.add_address(call)?,
            _ if is_answer => self.add_answer(call)?,
            _ if is_label => self.add_label(function, call)?,
            ResetDescriptorPool => {
                let sets = &self.living.get(self.mentions.handles.get(1)?)?.children;
                self.destroy(call, sets.iter().copied().collect());
            }
            ResetCommandPool => {
                for (_, handle) in &self.living.get(self.mentions.handles.get(1)?)?.children {
                    self.recordings.get_mut(handle)?.calls.clear();
                }
            }
            UpdateDescriptorSets => self.update_sets(),
            _ => self.submit(command),
        }
        Some(())
    }

    fn mentioned(&self, kind: VulkanHandle) -> Vec<Key> {
        self.mentions.handles.iter().copied().filter(|key| key.0 == kind).collect()
    }

    /// The objects that the call names, and then the buffers at its addresses.
    fn needs(&self) -> Vec<Serial> {
        // A replay makes each swapchain afresh, so a new one does not need the one that it replaces.
        let is_old_swapchain = |key: &Key| {
            key.0 == VulkanHandle::VkSwapchainKHR
                && self.decoder.outputs.iter().any(|made| made.kind == key.0)
        };
        let named = self
            .mentions
            .handles
            .iter()
            .filter(|key| !is_old_swapchain(key))
            .filter_map(|key| self.living.get(key));
        let addressed =
            self.mentions.addresses.iter().filter_map(|address| self.buffers_by_address.get(address));
        named.map(|living| living.object).chain(addressed.copied()).collect()
    }

    fn create(&mut self, command: Command, call: Call, pieces: &mut Vec<Piece>) {
        let is_obtained = matches!(
            command,
            Command::GetDeviceQueue | Command::GetDeviceQueue2 | Command::GetSwapchainImages
        );
        let mut needs = self.needs();
        let owner = match command {
            Command::AllocateCommandBuffers
            | Command::AllocateDescriptorSets
            | Command::GetSwapchainImages => self.mentions.handles.get(1).copied(),
            _ => None,
        };
        let device = self.mentioned(VulkanHandle::VkDevice).first().map_or(0, |key| key.1);
        let mut objects = Vec::new();
        for (index, made) in self.decoder.outputs.clone().into_iter().enumerate() {
            let key = (made.kind, made.recorded);
            if made.recorded == 0 || is_obtained && self.living.contains_key(&key) {
                continue;
            }
            self.end(key, None);
            let object = self.store.add_object((key, index));
            let children = FxHashSet::default();
            let living = Living {
                object,
                tid: call.tid,
                device,
                owner,
                children,
                label: None,
                bytes: 0,
                layout: None,
            };
            self.living.insert(key, living);
            if let Some(owner) = owner.and_then(|owner| self.living.get_mut(&owner)) {
                owner.children.insert(key);
            }
            // SAFETY: the call has been decoded.
            unsafe { self.describe(command, key, index) };
            objects.push(object);
        }
        needs.extend(&objects);
        let entry = self.store.add_entry(Calls::of(call, pieces), needs);
        for object in objects {
            self.store.attach(object, entry);
        }
    }

    /// Keeps what later calls need to know of a new object.
    ///
    /// # Safety
    /// The call that made it has been decoded.
    unsafe fn describe(&mut self, command: Command, key: Key, index: usize) -> Option<()> {
        let info = self.decoder.words[1];
        // SAFETY: the caller's promise.
        unsafe {
            match command {
                Command::CreateBuffer => {
                    self.living.get_mut(&key)?.bytes = (info as *const vk::BufferCreateInfo).as_ref()?.size
                }
                Command::CreateDescriptorSetLayout => {
                    let layout = Layout::of((info as *const vk::DescriptorSetLayoutCreateInfo).as_ref()?);
                    self.living.get_mut(&key)?.layout = Some(layout.into());
                }
                Command::AllocateCommandBuffers => {
                    let level = (info as *const vk::CommandBufferAllocateInfo).as_ref()?.level;
                    let is_secondary = level == vk::CommandBufferLevel::SECONDARY;
                    self.recordings.insert(key.1, Recording { is_secondary, ..Recording::default() });
                }
                Command::AllocateDescriptorSets => {
                    let info = (info as *const vk::DescriptorSetAllocateInfo).as_ref()?;
                    let layout = list(info.p_set_layouts, info.descriptor_set_count).get(index)?.as_raw();
                    let layout =
                        self.living.get(&(VulkanHandle::VkDescriptorSetLayout, layout))?.layout.clone()?;
                    self.sets.insert(key.1, Set { layout, ..Set::default() });
                }
                _ => {}
            }
        }
        Some(())
    }

    fn destroy(&mut self, call: Call, keys: Vec<Key>) {
        let ended: Vec<_> =
            keys.iter().filter_map(|key| self.living.get(key)).map(|living| living.object).collect();
        let mut needs = self.needs();
        // One that the call ends with others does not keep those.
        if ended.len() > 1 {
            let ended: FxHashSet<_> = ended.into_iter().collect();
            needs.retain(|object| !ended.contains(object));
        }
        let entry = self.store.add_entry(Calls::of(call, &mut Vec::new()), needs);
        for key in keys {
            self.end(key, Some(entry));
        }
    }

    /// Ends an object, and those that end with it.
    fn end(&mut self, key: Key, entry: Option<Serial>) {
        let Some(living) = self.living.remove(&key) else { return };
        if let Some(entry) = entry {
            self.store.attach(living.object, entry);
        }
        self.store.kill(living.object);
        if let Some(owner) = living.owner.and_then(|owner| self.living.get_mut(&owner)) {
            owner.children.remove(&key);
        }
        let mut children: Vec<_> = living.children.into_iter().collect();
        match key.0 {
            VulkanHandle::VkCommandBuffer => drop(self.recordings.remove(&key.1)),
            VulkanHandle::VkDescriptorSet => drop(self.sets.remove(&key.1)),
            VulkanHandle::VkDevice => children
                .extend(self.living.iter().filter(|(_, own)| own.device == key.1).map(|(&key, _)| key)),
            _ => {}
        }
        for child in children {
            self.end(child, None);
        }
    }

    /// The call completes the objects that it names, as a bind completes a buffer.
    fn add_part(&mut self, call: Call) {
        let is_resource = |key: &&Key| matches!(key.0, VulkanHandle::VkBuffer | VulkanHandle::VkImage);
        let mut subjects: Vec<_> = self.mentions.handles.iter().filter(is_resource).collect();
        if subjects.is_empty() {
            subjects.extend(self.mentions.handles.first());
        }
        let entry = self.store.add_entry(Calls::of(call, &mut Vec::new()), self.needs());
        for living in subjects.into_iter().filter_map(|key| self.living.get(key)) {
            self.store.attach(living.object, entry);
        }
    }

    /// Only the first such call is kept, since later calls may have used its answer.
    fn add_address(&mut self, call: Call) -> Option<()> {
        let &Living { object, bytes, .. } = self.living.get(self.mentions.handles.last()?)?;
        if self.store.has_note(object, ADDRESS) {
            return None;
        }
        let address = self.decoder.result?;
        let entry = self.store.add_entry(Calls::of(call, &mut Vec::new()), self.needs());
        self.store.note(object, ADDRESS, entry);
        self.store.attach(object, entry);
        if let Some(end) = address.checked_add(bytes).filter(|&end| end > address) {
            self.buffers_by_address.insert(address..end, object);
        }
        Some(())
    }

    /// The program may have put the answer in memory, where a replay must recognise it.
    fn add_answer(&mut self, call: Call) -> Option<()> {
        let needs = self.needs();
        // The device comes first, and has only the answers that are about nothing else.
        let subjects = if needs.len() > 1 { needs[1..].to_vec() } else { needs.clone() };
        let entry = self.store.add_entry(Calls::of(call, &mut Vec::new()), needs);
        for subject in subjects {
            self.store.note(subject, xxh3_64(call.outputs), entry);
        }
        Some(())
    }

    fn add_label(&mut self, function: &Function, call: Call) -> Option<()> {
        if function.stem() != "vkSetDebugUtilsObjectName" {
            return None;
        }
        // SAFETY: the call has been decoded.
        let info = unsafe { (self.decoder.words[1] as *const vk::DebugUtilsObjectNameInfoEXT).as_ref() }?;
        let kind = LABELLED.into_iter().find(|&kind| {
            self.living.contains_key(&(kind, info.object_handle)) && is_object_type(kind, info.object_type)
        })?;
        // SAFETY: the same, so the name is null or a C string.
        let name = unsafe { info.p_object_name.as_ref().map(|name| CStr::from_ptr(name)) };
        let entry = self.store.add_entry(Calls::of(call, &mut Vec::new()), Vec::new());
        let living = self.living.get_mut(&(kind, info.object_handle))?;
        living.label = name.filter(|name| !name.is_empty()).map(|name| name.to_string_lossy().into());
        self.store.note(living.object, LABEL, entry);
        Some(())
    }

    fn update_sets(&mut self) {
        let words = &self.decoder.words;
        // SAFETY: the call has been decoded.
        unsafe {
            for write in list_at::<vk::WriteDescriptorSet>(words[2], words[1]) {
                if let Some(set) = self.sets.get_mut(&write.dst_set.as_raw()) {
                    set.write(write, self.store.next);
                }
            }
            for copy in list_at::<vk::CopyDescriptorSet>(words[4], words[3]) {
                let copied = self.sets.get(&copy.src_set.as_raw()).map(|source| source.copied(copy));
                if let Some((set, copied)) = self.sets.get_mut(&copy.dst_set.as_raw()).zip(copied) {
                    set.paste(copy, copied);
                }
            }
        }
    }

    fn submit(&mut self, command: Command) {
        // SAFETY: the call has been decoded.
        let batches = unsafe { Batch::all_of(command, &self.decoder.words) };
        for handle in batches.iter().flat_map(|batch| &batch.command_buffers) {
            if let Some(recording) = self.recordings.get_mut(handle) {
                recording.is_submitted = true;
                if recording.is_one_time {
                    recording.calls.clear();
                }
            }
        }
    }

    pub(crate) fn write(&mut self, out: &mut Calls) {
        self.store.write(out);
        for (&handle, set) in &self.sets {
            self.write_set(handle, set, out);
        }
        let mut recordings: Vec<_> =
            self.recordings.values().filter(|own| !own.calls.is_empty()).cloned().collect();
        recordings.sort_by_key(|recording| (!recording.is_secondary, recording.last_change));
        for recording in recordings {
            if self.is_submittable(&recording) {
                out.append(&recording.calls);
            }
        }
    }

    pub fn label(&self, key: Key) -> Option<&str> {
        self.living.get(&key)?.label.as_deref()
    }

    fn origin_of(&self, object: Serial) -> Option<Origin<'_>> {
        let call = self.store.origin(object)?.calls.iter().next()?;
        Some(Origin { call, index: self.store.object(object)?.key.1, object })
    }

    pub fn origin(&self, key: Key) -> Option<Origin<'_>> {
        self.origin_of(self.living.get(&key)?.object)
    }

    /// The same for an object that was used to make another, and that may have been destroyed since.
    pub fn origin_within(&self, user: Origin, key: Key) -> Option<Origin<'_>> {
        let needs = &self.store.origin(user.object)?.needs;
        self.origin_of(
            *needs.iter().find(|&&need| self.store.object(need).is_some_and(|own| own.key.0 == key))?,
        )
    }
}

/// The types of object whose names are kept.
const LABELLED: [VulkanHandle; 12] = {
    use VulkanHandle::*;
    [
        VkBuffer,
        VkBufferView,
        VkCommandBuffer,
        VkDescriptorSet,
        VkDeviceMemory,
        VkFramebuffer,
        VkImage,
        VkImageView,
        VkPipeline,
        VkSampler,
        VkShaderEXT,
        VkShaderModule,
    ]
};
