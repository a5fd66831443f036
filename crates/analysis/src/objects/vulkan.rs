//! What Vulkan's calls do to objects.
//!
//! Calls are in the order in which they began. So one thread's creation may come before another thread's
//! destruction of the object whose handle it was then given. A driver may also give two living objects the same
//! handle. In both cases the older object is put aside, and is the one that the next destruction ends.

use super::object::{Change, Creation, Detail, Ending, Heap, Object, Reporter};
use crate::handles::{HandleKey, Kind, Kinds, SpaceId};
use framelight_api::{Function, ObjectAction, ObjectUpdate, VulkanHandle};
use framelight_capture::{Call, Form, Meaning, Node, Signature, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;

type Handle = (Kind, u64);

/// A parameter that holds handles.
#[derive(Clone, Copy)]
struct Operand {
    position: usize,
    kind: Kind,
}

/// What a function makes, as far as that changes what is read from its create info.
#[derive(Clone, Copy, PartialEq)]
enum Made {
    Buffer,
    Image,
    Memory,
    Device,
    /// Command buffers or descriptor sets, whose pool is in this member of the info.
    FromPool {
        member: &'static str,
        pool: Kind,
    },
    Other,
}

enum Action {
    Create { made: Made, objects: Operand, owner: Option<Operand>, may_exist: bool },
    Destroy(Operand),
    ResetPool(Operand),
    Label,
    ImageRequirements { image: Kind },
    MemoryProperties,
}

pub struct Rule {
    action: Action,
    /// Whether its result is a `VkResult`.
    can_fail: bool,
}

fn kind_of(handle: VulkanHandle, kinds: &mut Kinds) -> Option<Kind> {
    kinds.add_type(&format!("{handle:?}"))
}

fn made(function: &Function, signature: &Signature, objects: Operand, kinds: &mut Kinds) -> Option<Made> {
    let mut is = |handle| kind_of(handle, kinds) == Some(objects.kind);
    let has_info = signature.params.iter().any(|param| param.form == Form::Structure && !param.output);
    Some(if !has_info || function.effects().objects == Some(ObjectAction::Obtain) {
        Made::Other
    } else if is(VulkanHandle::VkBuffer) {
        Made::Buffer
    } else if is(VulkanHandle::VkImage) {
        Made::Image
    } else if is(VulkanHandle::VkDeviceMemory) {
        Made::Memory
    } else if is(VulkanHandle::VkDevice) {
        Made::Device
    } else if is(VulkanHandle::VkCommandBuffer) {
        Made::FromPool { member: "commandPool", pool: kind_of(VulkanHandle::VkCommandPool, kinds)? }
    } else if is(VulkanHandle::VkDescriptorSet) {
        Made::FromPool { member: "descriptorPool", pool: kind_of(VulkanHandle::VkDescriptorPool, kinds)? }
    } else {
        Made::Other
    })
}

impl Rule {
    /// A capture from before handles had types has no rules.
    pub fn of(function: &Function, signature: &Signature, kinds: &mut Kinds) -> Option<Self> {
        let effects = function.effects();
        if effects.objects.is_none() && effects.object_update.is_none() {
            return None;
        }
        let mut inputs = Vec::new();
        let mut outputs = Vec::new();
        for (position, param) in signature.params.iter().enumerate() {
            if let Meaning::Handle(type_name) =
                param.target.as_ref().map_or(&param.meaning, |target| &target.meaning)
            {
                let operand = Operand { position, kind: kinds.add_type(type_name)? };
                if param.output { outputs.push(operand) } else { inputs.push(operand) }
            }
        }
        let action = match (effects.objects, effects.object_update) {
            (Some(action @ (ObjectAction::Create | ObjectAction::Obtain)), _) => {
                let objects = outputs.pop()?;
                let may_exist = action == ObjectAction::Obtain;
                let owner = if may_exist { inputs.last() } else { inputs.first() };
                Action::Create {
                    made: made(function, signature, objects, kinds)?,
                    objects,
                    owner: owner.copied(),
                    may_exist,
                }
            }
            (Some(ObjectAction::Delete), _) => Action::Destroy(inputs.pop()?),
            (_, Some(ObjectUpdate::ResetPool)) => Action::ResetPool(inputs.pop()?),
            (_, Some(ObjectUpdate::Label)) => Action::Label,
            (_, Some(ObjectUpdate::ImageRequirements)) => {
                Action::ImageRequirements { image: kind_of(VulkanHandle::VkImage, kinds)? }
            }
            (_, Some(ObjectUpdate::MemoryProperties)) => Action::MemoryProperties,
            _ => return None,
        };
        Some(Self { action, can_fail: signature.result.is_some() })
    }
}

/// The structure behind the parameter at this position.
fn tree<'a>(call: &Call<'a>, position: usize) -> Option<Node<'a>> {
    call.names.tree(&call.arguments().nth(position)?)
}

fn word(node: &Node, member: &str) -> Option<u64> {
    node.member(member)?.word()
}

/// Those of a parameter, whichever way it holds them, and whether those are all.
fn handles_in(call: &Call, value: &Value) -> (Vec<u64>, bool) {
    match value.param.form {
        Form::Value => (vec![value.number.word()], true),
        Form::Structure => match call.names.tree(value) {
            Some(Node::Counted(_)) => (Vec::new(), false),
            Some(list) => (list.items().iter().filter_map(Node::word).collect(), true),
            None => (Vec::new(), true),
        },
        _ => (
            value.elements().map(|number| number.word()).collect(),
            value.total_bytes().is_none() || value.is_whole(),
        ),
    }
}

fn describe_image(info: &Node) -> Option<String> {
    let extent = info.member("extent")?;
    let mut text = format!("{}×{}", word(extent, "width")?, word(extent, "height")?);
    if let depth @ 2.. = word(extent, "depth")? {
        text += &format!("×{depth}");
    }
    if let Some(format) = info.member("format")?.name() {
        text += &format!(" {format}");
    }
    for (member, noun) in [("arrayLayers", "layers"), ("mipLevels", "levels"), ("samples", "samples")] {
        if let count @ 2.. = word(info, member)? {
            text += &format!(", {count} {noun}");
        }
    }
    Some(text)
}

#[derive(Default)]
pub struct Process {
    living: FxHashMap<Handle, Object>,
    /// Objects whose handles a newer one has too, the oldest first.
    put_aside: FxHashMap<Handle, VecDeque<Object>>,
    /// By owner.
    owned: FxHashMap<Handle, FxHashSet<Handle>>,
    /// By physical device: the heap of each type of memory, and whether that heap is the device's own.
    memory_types: FxHashMap<u64, Vec<(u8, bool)>>,
    /// By device.
    physical_devices: FxHashMap<u64, u64>,
    /// The physical devices whose memory has been allocated, in the order of that.
    gpus: Vec<u64>,
}

impl Process {
    pub fn get(&mut self, kind: Kind, handle: u64) -> Option<&mut Object> {
        self.living.get_mut(&(kind, handle))
    }

    /// `created` takes the objects that the call makes.
    pub fn apply(
        &mut self,
        rule: &Rule,
        call: &Call,
        kinds: &mut Kinds,
        created: &mut Vec<Handle>,
        reporter: &mut Reporter,
    ) {
        let has_worked =
            !rule.can_fail || call.result().is_some_and(|result| result.number.word() as i32 >= 0);
        if !has_worked {
            return;
        }
        match rule.action {
            Action::Create { made, objects, owner, may_exist } => {
                let owner = owner.and_then(|owner| Some((owner.kind, call.word(owner.position)?)));
                for handle in Self::handles(call, objects, reporter) {
                    if !(may_exist && self.living.contains_key(&handle)) {
                        self.create(call, handle, made, owner, reporter);
                        created.push(handle);
                    }
                }
            }
            Action::Destroy(objects) => {
                for handle in Self::handles(call, objects, reporter) {
                    if let Some(object) = self.take(handle, |_| true) {
                        self.end_object(object, Ending::Deleted, reporter);
                    }
                }
            }
            Action::ResetPool(pool) => {
                for pool in Self::handles(call, pool, reporter) {
                    self.end_owned(pool, reporter);
                }
            }
            Action::Label => _ = self.label(call, kinds, reporter),
            Action::ImageRequirements { image } => _ = self.size_image(call, image, reporter),
            Action::MemoryProperties => _ = self.learn_heaps(call),
        }
    }

    fn handles(call: &Call, Operand { position, kind }: Operand, reporter: &mut Reporter) -> Vec<Handle> {
        let Some(value) = call.arguments().nth(position) else { return Vec::new() };
        let (handles, are_all) = handles_in(call, &value);
        if !are_all {
            reporter.tell(Change::Uncertain { pid: call.thread.pid, kind });
        }
        handles.into_iter().filter(|&handle| handle != 0).map(|handle| (kind, handle)).collect()
    }

    fn new_object(call: &Call, (kind, handle): Handle, created: Option<Creation>) -> Object {
        let pid = call.thread.pid;
        Object::new(pid, HandleKey { space: SpaceId::Vulkan { pid }, kind, handle }, created)
    }

    fn create(
        &mut self,
        call: &Call,
        handle: Handle,
        made: Made,
        owner: Option<Handle>,
        reporter: &mut Reporter,
    ) {
        let mut object = Object { owner, ..Self::new_object(call, handle, Some(Creation::by(call))) };
        let first_argument = call.word(0).unwrap_or(0);
        let mut bytes = None;
        let info = || tree(call, 1).unwrap_or(Node::Null);
        match made {
            Made::Buffer => bytes = word(&info(), "size"),
            Made::Image => {
                object.detail = describe_image(&info()).map_or(Detail::None, |text| Detail::Text(text.into()))
            }
            Made::Memory => {
                let info = info();
                bytes = word(&info, "allocationSize");
                let heap = word(&info, "memoryTypeIndex").and_then(|index| self.heap(first_argument, index));
                object.detail = heap.map_or(Detail::None, Detail::Memory);
            }
            Made::Device => _ = self.physical_devices.insert(handle.1, first_argument),
            Made::FromPool { member, pool } => object.owner = word(&info(), member).map(|own| (pool, own)),
            Made::Other => {}
        }
        reporter.tell(Change::Created(&object));
        reporter.resize(&mut object, bytes);
        if let Some(owner) = object.owner {
            self.owned.entry(owner).or_default().insert(handle);
        }
        if let Some(older) = self.living.insert(handle, object) {
            self.put_aside.entry(handle).or_default().push_back(older);
        }
    }

    /// Removes the oldest object with this handle that is wanted.
    fn take(&mut self, handle: Handle, is_wanted: impl Fn(&Object) -> bool) -> Option<Object> {
        if let Some(older) = self.put_aside.get_mut(&handle)
            && let Some(place) = older.iter().position(&is_wanted)
        {
            let object = older.remove(place);
            if older.is_empty() {
                self.put_aside.remove(&handle);
            }
            return object;
        }
        if self.living.get(&handle).is_some_and(is_wanted) { self.living.remove(&handle) } else { None }
    }

    fn is_in_use(&self, handle: Handle) -> bool {
        self.living.contains_key(&handle) || self.put_aside.contains_key(&handle)
    }

    fn end_object(&mut self, object: Object, ending: Ending, reporter: &mut Reporter) {
        let handle = (object.key.kind, object.key.handle);
        if !self.is_in_use(handle)
            && let Some(siblings) = object.owner.and_then(|owner| self.owned.get_mut(&owner))
        {
            siblings.remove(&handle);
        }
        self.end_owned(handle, reporter);
        reporter.tell(Change::Ended(&object, ending));
    }

    fn end_owned(&mut self, owner: Handle, reporter: &mut Reporter) {
        for handle in self.owned.remove(&owner).unwrap_or_default() {
            while let Some(object) = self.take(handle, |object| object.owner == Some(owner)) {
                self.end_object(object, Ending::Owner, reporter);
            }
        }
    }

    /// The two extensions call the handle's member differently. One that no call created, such as a physical
    /// device's, becomes an object here.
    fn label(&mut self, call: &Call, kinds: &mut Kinds, reporter: &mut Reporter) -> Option<()> {
        let info = tree(call, 1)?;
        let kind = kinds.add_enum(info.member("objectType")?.name()?)?;
        let handle =
            (kind, word(&info, "objectHandle").or(word(&info, "object")).filter(|&handle| handle != 0)?);
        let object = self.living.entry(handle).or_insert_with(|| {
            let object = Self::new_object(call, handle, None);
            reporter.tell(Change::Created(&object));
            object
        });
        reporter.label(object, info.member("pObjectName")?.text().unwrap_or_default());
        Some(())
    }

    /// The newer function has its image and its answer in structures of their own.
    fn size_image(&mut self, call: &Call, kind: Kind, reporter: &mut Reporter) -> Option<()> {
        let answer = tree(call, 2)?;
        let bytes = word(answer.member("memoryRequirements").unwrap_or(&answer), "size")?;
        let image = match tree(call, 1) {
            // The answer is for one plane alone.
            Some(info) if info.chained("VkImagePlaneMemoryRequirementsInfo").is_some() => return None,
            Some(info) => word(&info, "image")?,
            None => call.word(1)?,
        };
        reporter.resize(self.living.get_mut(&(kind, image))?, Some(bytes));
        Some(())
    }

    fn learn_heaps(&mut self, call: &Call) -> Option<()> {
        const DEVICE_LOCAL: u64 = 1;
        let answer = tree(call, 1)?;
        let properties = answer.member("memoryProperties").unwrap_or(&answer);
        let heaps = properties.member("memoryHeaps")?.items();
        let heap_of = |memory_type: &Node| {
            let index = u8::try_from(word(memory_type, "heapIndex")?).ok()?;
            Some((index, word(heaps.get(usize::from(index))?, "flags")? & DEVICE_LOCAL != 0))
        };
        self.memory_types.insert(
            call.word(0)?,
            properties.member("memoryTypes")?.items().iter().map_while(heap_of).collect(),
        );
        Some(())
    }

    fn heap(&mut self, device: u64, memory_type: u64) -> Option<Heap> {
        let physical = *self.physical_devices.get(&device)?;
        let &(index, is_device_local) = self.memory_types.get(&physical)?.get(memory_type as usize)?;
        if !self.gpus.contains(&physical) && self.gpus.len() <= u8::MAX.into() {
            self.gpus.push(physical);
        }
        Some(Heap {
            device: self.gpus.iter().position(|&known| known == physical)? as u8,
            index,
            is_device_local,
        })
    }

    pub fn end(self, ending: Ending, reporter: &mut Reporter) {
        for object in self.put_aside.values().flatten().chain(self.living.values()) {
            reporter.tell(Change::Ended(object, ending));
        }
    }
}
