//! The debug names that handles had, for any call of a capture.
//!
//! A handle is used again once its object is gone, and an object may be renamed. So each handle that ever had a
//! name has a history, with an entry only where the name changes. An engine that makes the same named objects in
//! every frame thus adds nothing after the first few. An object's first name counts from the call that made it.
//!
//! The same number means another object in another OpenGL context, so each thread has a history of its contexts.

use super::{Kind, Kinds};
use framelight_api::{Meaning, Object};
use framelight_capture::{self as capture, Call, CallId, FunctionId, Names, ThreadId};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// In all histories together. No call after the one that fills them shows a name.
const MOST_ENTRIES: usize = 1 << 19;

/// A set of handles: those of an OpenGL context, of a share group, or of Vulkan in a process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum SpaceId {
    #[default]
    Unknown,
    Gl(u32),
    Vulkan {
        pid: u32,
    },
}

/// Those of a thread's context, and of that context's share group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ThreadSpaces {
    pub own: SpaceId,
    pub shared: SpaceId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HandleKey {
    pub space: SpaceId,
    pub kind: Kind,
    pub handle: u64,
}

/// One of an OpenGL program's.
#[derive(Clone, Debug, PartialEq)]
pub struct Shader {
    pub handle: u64,
    pub stage: Option<&'static str>,
    pub label: Option<Arc<str>>,
}

/// What helps a user to tell which object a handle is.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Identity {
    pub label: Option<Arc<str>>,
    /// For an OpenGL program, those that it was last linked from. For a shader, itself.
    pub shaders: Option<Arc<[Shader]>>,
}

/// Each value holds from its call until the next one's.
type History<T> = Vec<(CallId, T)>;

/// A few kinds may have a handle of the same number.
type HistoryByKind = Vec<(Kind, History<Identity>)>;

fn value_at<T>(history: &History<T>, call: CallId) -> Option<&T> {
    let later = history.partition_point(|&(from, _)| from <= call);
    Some(&history.get(later.checked_sub(1)?)?.1)
}

#[derive(Default)]
pub struct Labels {
    pub(crate) kinds: Kinds,
    /// By function id, the OpenGL object that each parameter names, and then the result.
    gl_operands: Vec<Vec<Option<Object>>>,
    histories: FxHashMap<(SpaceId, u64), HistoryByKind>,
    threads: FxHashMap<ThreadId, History<ThreadSpaces>>,
    entries: usize,
    /// The call at which the histories became full.
    full_at: Option<CallId>,
    has_labels: bool,
}

fn gl_operands(function: &str) -> Vec<Option<Object>> {
    let Some(function) = framelight_api::named(function) else { return Vec::new() };
    let object = |kind: framelight_api::Kind| match kind.element()?.meaning {
        Meaning::Name(object) => Some(object),
        _ => None,
    };
    function.params.iter().map(|param| param.kind).chain(function.result).map(object).collect()
}

impl Labels {
    pub fn new(names: &Names) -> Self {
        let mut labels = Self::default();
        for id in 0..names.function_limit() {
            let name = names.function(id as FunctionId).map_or("", |signature| &signature.name);
            labels.gl_operands.push(gl_operands(name));
        }
        labels
    }

    /// Whether another entry may be added, for this call.
    fn has_room(&mut self, call: CallId) -> bool {
        if self.entries >= MOST_ENTRIES {
            self.full_at.get_or_insert(call);
        }
        self.full_at.is_none()
    }

    /// From the call `from` on, the handle has this identity. `now` is the call that shows it.
    pub(crate) fn set(&mut self, key: HandleKey, from: CallId, now: CallId, identity: Identity) {
        let is_blank = identity == Identity::default();
        if is_blank && !self.histories.contains_key(&(key.space, key.handle)) || !self.has_room(now) {
            return;
        }
        self.has_labels |= identity.label.is_some();
        let kinds = self.histories.entry((key.space, key.handle)).or_default();
        let place = kinds.iter().position(|&(kind, _)| kind == key.kind.namespace()).unwrap_or(kinds.len());
        if place == kinds.len() {
            kinds.reserve_exact(1);
            kinds.push((key.kind.namespace(), Vec::with_capacity(1)));
        }
        let history = &mut kinds[place].1;
        self.entries -= history.len();
        history.truncate(history.partition_point(|&(call, _)| call < from));
        if history.last().map_or(!is_blank, |(_, last)| *last != identity) {
            history.push((from, identity));
        }
        self.entries += history.len();
    }

    /// The thread has made a context current.
    pub(crate) fn set_spaces(&mut self, thread: ThreadId, call: CallId, spaces: ThreadSpaces) {
        if !self.has_room(call) {
            return;
        }
        let history = self.threads.entry(thread).or_default();
        if history.last().is_none_or(|&(_, last)| last != spaces) {
            history.push((call, spaces));
            self.entries += 1;
        }
    }

    fn find(
        &self,
        space: SpaceId,
        handle: u64,
        call: CallId,
        is_kind: impl Fn(Kind) -> bool,
    ) -> Option<&Identity> {
        if self.full_at.is_some_and(|full_at| call >= full_at) {
            return None;
        }
        let (_, history) = self.histories.get(&(space, handle))?.iter().find(|&&(kind, _)| is_kind(kind))?;
        value_at(history, call)
    }

    /// What an OpenGL name meant to the call's thread, at that call.
    pub fn gl_identity(&self, call: &Call, kind: Kind, handle: u64) -> Option<&Identity> {
        let spaces = value_at(self.threads.get(&call.thread)?, call.id)?;
        let space = if kind.is_per_context() { spaces.own } else { spaces.shared };
        self.find(space, handle, call.id, |known| known == kind.namespace())
    }

    /// The debug name of a number in the call's parameter at `position`, if that is a handle. The position after
    /// the last is the result's.
    #[inline]
    pub fn of_number(
        &self,
        call: &Call,
        position: usize,
        meaning: &capture::Meaning,
        number: u64,
    ) -> Option<&str> {
        match meaning {
            _ if !self.has_labels => None,
            capture::Meaning::Handle(type_name) => self.of_vulkan(call, type_name, number),
            _ => self.of_gl(call, position, number),
        }
    }

    pub fn has_any(&self) -> bool {
        self.has_labels
    }

    fn of_gl(&self, call: &Call, position: usize, handle: u64) -> Option<&str> {
        let kind = Kind::of_gl((*self.gl_operands.get(usize::from(call.function))?.get(position)?)?)?;
        self.gl_identity(call, kind, handle)?.label.as_deref()
    }

    /// The debug name of a handle of this type, such as `VkImage`, at that call.
    pub fn of_vulkan(&self, call: &Call, type_name: &str, handle: u64) -> Option<&str> {
        let space = SpaceId::Vulkan { pid: call.thread.pid };
        self.find(space, handle, call.id, |kind| self.kinds.is_of_type(kind, type_name))?.label.as_deref()
    }
}
