//! One object, and the changes to objects that the inventory tells of.

use super::images::Image;
use crate::handles::{HandleKey, Kind, Shader, ThreadSpaces};
use framelight_capture::{Call, CallId, CreationStack, Facts, FunctionId, Origin, Status, ThreadId};
use std::sync::Arc;

#[derive(Clone, Copy)]
pub struct Creation {
    pub call: CallId,
    pub function: FunctionId,
    pub start_ns: u64,
    /// Old OpenGL lets a program use a name that it never generated. The call is then its first use.
    pub is_implicit: bool,
}

impl Creation {
    pub fn by(call: &Call) -> Self {
        Self { call: call.id, function: call.function, start_ns: call.start_ns, is_implicit: false }
    }
}

/// One of a Vulkan device's heaps of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Heap {
    /// Numbers the process's physical devices, in the order in which their memory was first allocated.
    pub device: u8,
    pub index: u8,
    pub is_device_local: bool,
}

/// What only some kinds have.
#[derive(Clone, Default)]
pub enum Detail {
    #[default]
    None,
    /// An OpenGL texture or renderbuffer.
    Image(Box<Image>),
    /// An OpenGL shader, with its stage.
    Shader(&'static str),
    Program(Box<Program>),
    /// A Vulkan object, as it was described when it was made.
    Text(Box<str>),
    Memory(Heap),
}

#[derive(Clone, Default)]
pub struct Program {
    pub attached: Vec<Shader>,
    pub linked: Option<Arc<[Shader]>>,
}

#[derive(Clone)]
pub struct FirstUse {
    pub call: Creation,
    pub origin: Option<Origin>,
}

#[derive(Clone)]
pub struct Object {
    pub pid: u32,
    pub key: HandleKey,
    /// `None` if it was made in a part of the run that the capture lacks, or by no call that creates.
    pub created: Option<Creation>,
    pub origin: Option<Origin>,
    /// For an OpenGL name that was generated in one frame and first given storage in a later one.
    pub first_use: Option<Box<FirstUse>>,
    pub label: Option<Arc<str>>,
    pub bytes: Option<u64>,
    /// The pool, swapchain, device or instance with which a Vulkan object ends.
    pub owner: Option<(Kind, u64)>,
    pub detail: Detail,
}

impl Object {
    pub fn new(pid: u32, key: HandleKey, created: Option<Creation>) -> Self {
        Self {
            pid,
            key,
            created,
            origin: None,
            first_use: None,
            label: None,
            bytes: None,
            owner: None,
            detail: Detail::None,
        }
    }

    /// The call that made it or, if its name came from a pool, the one that put it to use.
    pub fn maker(&self) -> Option<(Creation, Option<Origin>)> {
        match &self.first_use {
            Some(first_use) if first_use.origin.is_some() => Some((first_use.call, first_use.origin)),
            _ => Some((self.created?, self.origin)),
        }
    }

    /// The probe has told where the latest call that made it, or first used it, came from.
    pub(super) fn set_origin(&mut self, origin: Origin) {
        match &mut self.first_use {
            Some(first_use) => first_use.origin.get_or_insert(origin),
            None => self.origin.get_or_insert(origin),
        };
    }

    pub fn heap(&self) -> Option<Heap> {
        if let Detail::Memory(heap) = self.detail { Some(heap) } else { None }
    }

    /// Such as `256×256 GL_RGBA8`.
    pub fn description(&self) -> Option<String> {
        match &self.detail {
            Detail::None => None,
            Detail::Image(image) => image.has_storage().then(|| image.to_string()),
            Detail::Shader(stage) => Some((*stage).into()),
            Detail::Program(program) => {
                let stages: Vec<_> =
                    program.linked.as_deref()?.iter().filter_map(|shader| shader.stage).collect();
                Some(stages.join(", ")).filter(|text| !text.is_empty())
            }
            Detail::Text(text) => Some(text.to_string()),
            Detail::Memory(heap) => Some(heap.to_string()),
        }
    }
}

impl std::fmt::Display for Heap {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "heap {}", self.index)?;
        if self.device > 0 {
            write!(f, " of GPU {}", u32::from(self.device) + 1)?;
        }
        f.write_str(if self.is_device_local { " (device)" } else { " (host)" })
    }
}

/// How an object came to an end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Ending {
    Deleted,
    /// With its context, pool, swapchain or device.
    Owner,
    Exit,
    /// The program was killed, or the recording stopped.
    Stop,
    /// The capture cannot tell whether it was deleted.
    Unknown,
}

impl Ending {
    pub fn of_process(facts: &Facts, pid: u32) -> Self {
        match facts.exits.get(&pid).and_then(|exit| exit.status) {
            Some(Status::Code(_)) => Self::Exit,
            _ => Self::Stop,
        }
    }
}

/// Each comes with the call that brought it about, if one did.
pub enum Change<'a> {
    /// It has no bytes yet.
    Created(&'a Object),
    Resized {
        object: &'a Object,
        from: Option<u64>,
    },
    /// It has got, changed or lost its debug name.
    Labelled {
        object: &'a Object,
        had_label: bool,
    },
    Linked(&'a Object),
    /// Every object that was created ends, at the latest with the capture.
    Ended(&'a Object, Ending),
    /// So many objects have been created, or have ended, that are beyond the limit and only counted.
    Unlisted {
        pid: u32,
        kind: Kind,
        count: u64,
        ending: Option<Ending>,
    },
    /// A list of handles was cut short, so the number of these objects is not known from here on.
    Uncertain {
        pid: u32,
        kind: Kind,
    },
    UsedAfterDelete {
        kind: Kind,
        handle: u64,
        deleter: CallId,
    },
    MadeCurrent(ThreadSpaces),
    FrameEnded {
        thread: ThreadId,
        time_ns: u64,
        next_call: CallId,
    },
    Stack {
        pid: u32,
        stack: &'a CreationStack,
    },
    /// A part of the run is missing here.
    Gap,
    /// The calls of a pause follow, whose ids mean nothing, and then `next_call`. With `None` they are over.
    Paused {
        next_call: Option<CallId>,
    },
}

pub trait Watcher {
    fn watch(&mut self, change: &Change, call: Option<&Call>);
}

impl<const N: usize> Watcher for [&mut dyn Watcher; N] {
    fn watch(&mut self, change: &Change, call: Option<&Call>) {
        for watcher in self {
            watcher.watch(change, call);
        }
    }
}

/// Passes the changes that one call makes to a watcher.
pub(super) struct Reporter<'a> {
    pub watcher: &'a mut dyn Watcher,
    pub call: Option<&'a Call<'a>>,
}

impl Reporter<'_> {
    pub fn tell(&mut self, change: Change) {
        self.watcher.watch(&change, self.call);
    }

    pub fn resize(&mut self, object: &mut Object, bytes: Option<u64>) {
        // No real object comes near this, and sums of such sizes cannot overflow.
        const MOST_BYTES: u64 = 1 << 44;
        let from = std::mem::replace(&mut object.bytes, bytes.filter(|&bytes| bytes <= MOST_BYTES));
        if from != object.bytes {
            self.tell(Change::Resized { object, from });
        }
    }

    /// An empty text takes the name away.
    pub fn label(&mut self, object: &mut Object, text: &[u8]) {
        const LONGEST_LABEL: usize = 256;
        let label = String::from_utf8_lossy(&text[..text.len().min(LONGEST_LABEL)]);
        if object.label.as_deref().unwrap_or_default() != label {
            let had_label = object.label.is_some();
            object.label = if label.is_empty() { None } else { Some(label.into()) };
            self.tell(Change::Labelled { object, had_label });
        }
    }
}
