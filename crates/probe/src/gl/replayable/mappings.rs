//! The buffers that are mapped, and what the program writes to them.
//!
//! An ordinary mapping is recorded when the program flushes or unmaps it. A persistent one may never be
//! flushed or unmapped, so it gets a [`Shadow`], which is searched for changes before each call that may
//! read a buffer.
//!
//! A buffer that is only to be written gets memory that the host does not cache, which takes about a hundred times as
//! long to read. So persistent storage is asked for as if it were to be read too, and other mappings are read once.

use super::shadow::Shadow;
use super::{ContextState, add_write, readbacks};
use crate::core::call::Call;
use crate::core::memory::{Memory, Span};
use crate::core::sys::Lock;
use crate::core::thread::Thread;
use crate::core::{mid_run, process};
use alloc::vec::Vec;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;
use framelight_api::sizes::Layout;
use framelight_api::{CallClass, Function, MapTarget, ObjectAction, ObjectUpdate, gl};
use framelight_wire::options::Options;
use framelight_wire::written_pages::Watcher;

struct Mapping {
    group: u64,
    buffer: u32,
    /// The driver's own address, which is the one that the capture has.
    address: u64,
    bytes: u64,
    access: u32,
    shadow: Option<Shadow>,
}

struct Mappings {
    all: Vec<Mapping>,
    /// Once it has been tried.
    watcher: Option<Option<Watcher>>,
}

static MAPPINGS: Lock<Mappings> = Lock::new(Mappings { all: Vec::new(), watcher: None });
static HAS_SHADOWS: AtomicBool = AtomicBool::new(false);
/// The buffers that the GPU may write, by the low bits of their names. One too many only costs time.
static DESTINATIONS: [AtomicBool; 4096] = [const { AtomicBool::new(false) }; 4096];

/// Each target, its binding, and whether the GPU writes through it.
#[rustfmt::skip]
const TARGETS: [(u32, u32, bool); 15] = {
    use gl::*;
    [
        (ARRAY_BUFFER, ARRAY_BUFFER_BINDING, false), (ELEMENT_ARRAY_BUFFER, ELEMENT_ARRAY_BUFFER_BINDING, false),
        (PIXEL_UNPACK_BUFFER, PIXEL_UNPACK_BUFFER_BINDING, false), (UNIFORM_BUFFER, UNIFORM_BUFFER_BINDING, false),
        (COPY_READ_BUFFER, COPY_READ_BUFFER_BINDING, false), (COPY_WRITE_BUFFER, COPY_WRITE_BUFFER_BINDING, false),
        (DRAW_INDIRECT_BUFFER, DRAW_INDIRECT_BUFFER_BINDING, false), (DISPATCH_INDIRECT_BUFFER, DISPATCH_INDIRECT_BUFFER_BINDING, false),
        (PARAMETER_BUFFER, PARAMETER_BUFFER_BINDING, false), (TEXTURE_BUFFER, TEXTURE_BUFFER_BINDING, true),
        (PIXEL_PACK_BUFFER, PIXEL_PACK_BUFFER_BINDING, true), (TRANSFORM_FEEDBACK_BUFFER, TRANSFORM_FEEDBACK_BUFFER_BINDING, true),
        (SHADER_STORAGE_BUFFER, SHADER_STORAGE_BUFFER_BINDING, true), (ATOMIC_COUNTER_BUFFER, ATOMIC_COUNTER_BUFFER_BINDING, true),
        (QUERY_BUFFER, QUERY_BUFFER_BINDING, true),
    ]
};

fn target(name: u64) -> Option<&'static (u32, u32, bool)> {
    TARGETS.iter().find(|known| u64::from(known.0) == name)
}

/// The buffer that a call acts on, by its name or through a target.
fn subject(state: &ContextState, call: Call) -> Option<u32> {
    let named = call.get("writeBuffer").or(call.get("buffer")).map(|buffer| buffer as u32);
    named.or_else(|| Some(state.gl.number(target(call.get("writeTarget").or(call.get("target"))?)?.1)))
}

pub fn note_destination(state: &ContextState, call: Call) {
    let note = |buffer: u32| DESTINATIONS[buffer as usize % DESTINATIONS.len()].store(true, Relaxed);
    let is_binding = call.function.effects().objects == Some(ObjectAction::Bind);
    if is_binding && !target(call.words[0]).is_some_and(|known| known.2) {
        return;
    }
    match call.get("buffers").zip(call.get("count")) {
        Some((names, count)) => {
            for buffer in call.names(count, names) {
                note(buffer);
            }
        }
        // A write through a target matters only once there is a shadow to go stale.
        None if is_binding || call.get("buffer").is_some() || HAS_SHADOWS.load(Relaxed) => {
            if let Some(buffer) = subject(state, call) {
                note(buffer);
            }
        }
        None => {}
    }
}

/// Returns the address to give the program, if it is not the driver's.
pub fn map(thread: Thread, state: &ContextState, call: Call, address: u64) -> Option<u64> {
    let buffer = subject(state, call)?;
    let given = call.get("access")? as u32;
    let (bytes, access) = match call.get("length") {
        Some(bytes) => (bytes, given),
        None => {
            let access = match given {
                gl::READ_ONLY => gl::MAP_READ_BIT,
                gl::WRITE_ONLY => gl::MAP_WRITE_BIT,
                gl::READ_WRITE => gl::MAP_READ_BIT | gl::MAP_WRITE_BIT,
                _ => return None,
            };
            let bound =
                call.get("target").map(|target| state.gl.bound_buffer(target as u32, gl::BUFFER_SIZE));
            (
                bound.unwrap_or_else(|| {
                    state
                        .gl
                        .named_buffer_bytes(buffer, call.function.effects().maps == Some(MapTarget::NamedExt))
                }),
                access,
            )
        }
    };
    let has = |bit: u32| access & bit != 0;
    if !has(gl::MAP_WRITE_BIT) && !has(gl::MAP_PERSISTENT_BIT) && !mid_run::is_waiting() {
        readbacks::add_hash_of(thread, call.memory, address, Layout::of_bytes(bytes));
    }
    let is_silent = has(gl::MAP_WRITE_BIT)
        && has(gl::MAP_PERSISTENT_BIT)
        && (has(gl::MAP_COHERENT_BIT) || !has(gl::MAP_FLUSH_EXPLICIT_BIT));
    MAPPINGS.with(|Mappings { all, watcher }| {
        all.retain(|known| !known.is_of(state.group, buffer));
        let watcher = || *watcher.get_or_insert_with(Watcher::open);
        let shadow = if is_silent {
            // Nothing passes writes on while the recording waits for a capture, so the program keeps the mapping.
            let is_kept = has(gl::MAP_READ_BIT) || mid_run::is_on();
            // SAFETY: the driver has just mapped it. It leaves the list before it is unmapped or deleted, and
            // is used only while a context of its group is current.
            unsafe { Shadow::new(address as usize, bytes as usize, is_kept, watcher) }
        } else {
            None
        };
        if let Some(shadow) = &shadow {
            HAS_SHADOWS.store(true, Relaxed);
            // Only changes follow, so replay's buffer must begin the same.
            if !mid_run::is_waiting() {
                add_write(thread, address, Span::of(shadow.contents()));
            }
        }
        let seen = shadow.as_ref().map(|shadow| shadow.seen as u64);
        all.push(Mapping { group: state.group, buffer, address, bytes, access, shadow });
        seen
    })
}

/// Follows a question for a mapping's address, whose answer is the last argument.
pub fn show_shadow(call: Call) {
    let Some(answer) = call.memory.element(call.words[2], 0, 8) else { return };
    MAPPINGS.with(|mappings| {
        if let Some(shadow) =
            mappings.all.iter().rfind(|known| known.address == answer).and_then(|known| known.shadow.as_ref())
        {
            // SAFETY: the driver has just written an address there.
            unsafe { (call.words[2] as *mut usize).write_unaligned(shadow.seen) };
        }
    });
}

fn for_each_shadow(group: u64, mut action: impl FnMut(u64, u32, &mut Shadow)) {
    if HAS_SHADOWS.load(Relaxed) {
        MAPPINGS.with(|mappings| {
            for mapping in mappings.all.iter_mut().filter(|mapping| mapping.group == group) {
                if let Some(shadow) = &mut mapping.shadow {
                    action(mapping.address, mapping.buffer, shadow);
                }
            }
        });
    }
}

pub fn pass_on_writes(thread: Thread, group: u64) {
    if mid_run::is_waiting() {
        return;
    }
    for_each_shadow(group, |address, _, shadow| {
        shadow.pass_on(|offset, bytes| add_write(thread, address + offset as u64, Span::of(bytes)))
    });
}

pub fn take_in_results(group: u64) {
    for_each_shadow(group, |_, buffer, shadow| {
        if DESTINATIONS[buffer as usize % DESTINATIONS.len()].load(Relaxed) {
            shadow.take_in();
        }
    });
}

/// A snapshot is about to read the group's buffers, and only later changes need be told.
pub fn take_in_all(group: u64) {
    for_each_shadow(group, |_, _, shadow| shadow.take_in());
}

/// Keeps up with the mappings while nothing is captured.
pub fn follow_while_waiting(thread: Thread, state: &ContextState, call: Call) {
    match call.function.class {
        _ if state.in_primitive => {}
        CallClass::BindBuffer | CallClass::WritesBuffer => note_destination(state, call),
        CallClass::Unmap => unmap(thread, state, call),
        CallClass::DeleteBuffers => delete(thread, state.group, call),
        _ => {}
    }
}

/// Whether it is `glBufferStorage` or one like it, in a replayable recording.
#[inline]
pub fn changes_storage(function: &Function) -> bool {
    function.effects().object_update == Some(ObjectUpdate::BufferStorage)
        && function.position("flags") == Some(3)
        && process::options().has(Options::REPLAYABLE)
}

/// Makes the call with other flags if it asks for a mapping that is persistent and only written. Returns whether it did.
pub fn make_cached_storage(call: Call, real: usize) -> bool {
    const WRITTEN: u32 = gl::MAP_PERSISTENT_BIT | gl::MAP_WRITE_BIT;
    let flags = call.token(3);
    if flags & (WRITTEN | gl::MAP_READ_BIT) != WRITTEN {
        return false;
    }
    // SAFETY: every such function has this type, and the other arguments are the program's.
    unsafe {
        let storage = core::mem::transmute::<usize, unsafe extern "C" fn(u32, u64, u64, u32)>(real);
        storage(call.token(0), call.word(1), call.word(2), flags | gl::MAP_READ_BIT | gl::CLIENT_STORAGE_BIT);
    }
    true
}

impl Mapping {
    fn is_of(&self, group: u64, buffer: u32) -> bool {
        self.group == group && self.buffer == buffer
    }
}

fn add_written(thread: Thread, memory: Memory, address: u64, bytes: u64) {
    if let Some(written) = memory.whole(address, bytes).filter(|_| !mid_run::is_waiting()) {
        add_write(thread, address, Span::of(&written.to_vec()));
    }
}

/// The address and the size of the part of an ordinary mapping that the call flushes.
fn flushed_part(state: &ContextState, call: Call) -> Option<(u64, u64)> {
    let buffer = subject(state, call)?;
    let offset = call.get("offset")?;
    let bytes = call.get("length").or(call.get("size"))?;
    MAPPINGS.with(|mappings| {
        let mapping =
            mappings.all.iter().find(|known| known.is_of(state.group, buffer) && known.shadow.is_none())?;
        (offset.checked_add(bytes)? <= mapping.bytes).then(|| (mapping.address + offset, bytes))
    })
}

pub fn flush(thread: Thread, state: &ContextState, call: Call) {
    if let Some((address, bytes)) = flushed_part(state, call) {
        add_written(thread, call.memory, address, bytes);
    }
}

pub fn unmap(thread: Thread, state: &ContextState, call: Call) {
    let Some(buffer) = subject(state, call) else { return };
    let unmapped = MAPPINGS.with(|mappings| {
        let place = mappings.all.iter().position(|known| known.is_of(state.group, buffer))?;
        Some(mappings.all.swap_remove(place))
    });
    if let Some(Mapping { address, bytes, access, shadow: None, .. }) = unmapped
        && access & (gl::MAP_WRITE_BIT | gl::MAP_FLUSH_EXPLICIT_BIT) == gl::MAP_WRITE_BIT
    {
        add_written(thread, call.memory, address, bytes);
    }
}

pub fn delete(thread: Thread, group: u64, call: Call) {
    for buffer in call.names(call.word(0), call.word(1)) {
        let is_it = |known: &Mapping| known.is_of(group, buffer);
        if MAPPINGS.with(|mappings| mappings.all.iter().any(is_it)) {
            // A vertex array may keep the buffer in use.
            pass_on_writes(thread, group);
            MAPPINGS.with(|mappings| mappings.all.retain(|known| !is_it(known)));
        }
    }
}

/// # Safety
/// Only in the child of a fork, whose descriptors tell of the parent's pages.
pub unsafe fn forget_parent() {
    // SAFETY: the caller's promise. The list may have been in the middle of a change, so it is not dropped.
    unsafe {
        MAPPINGS.take_over(|mappings| core::ptr::write(mappings, Mappings { all: Vec::new(), watcher: None }))
    };
}
