//! What the probe adds to a recording so that it can run again.
//!
//! A plain recording keeps little of what lies behind pointers. This one keeps all of it. The program also
//! changes what the GPU sees with no call at all: it writes to mapped buffers and to vertex arrays in its
//! own memory, and its window is resized. Each such change becomes an *added call*, just before the first
//! call that depends on it, so replay needs no second kind of event.

mod arrays;
mod mappings;
pub mod mid_run;
mod readbacks;
mod shadow;
mod surfaces;

pub use arrays::Blocks;
pub use mappings::{changes_storage, forget_parent, make_cached_storage};

use crate::core::attachments::{self, ARRAY_BYTES, Strings, TEXT_BYTES};
use crate::core::call::Call;
use crate::core::contents::{self, Contents};
use crate::core::memory::Span;
use crate::core::mid_run::{is_capturing, is_waiting};
use crate::core::sys::KeepErrno;
use crate::core::thread::Thread;
use crate::gl::tracker::{ContextState, payload_bytes, with_context};
use alloc::vec::Vec;
use framelight_api::{Api, CallClass, Kind, Size, added, sizes};
use framelight_snapshot::gl::makes_program;
use framelight_wire::attachment::{INLINE_ARRAY_BYTES, INLINE_PAYLOAD_BYTES};

/// Runs `action` if the thread has a context that may be asked questions.
fn with_state<R>(action: impl FnOnce(&mut ContextState) -> Option<R>) -> Option<R> {
    with_context(|state| if state.in_primitive { None } else { action(state) })?
}

/// Adds a write of `bytes` to the program's `address`.
fn add_write(thread: Thread, address: u64, bytes: Span) {
    let contents = Contents::of(thread, bytes, INLINE_PAYLOAD_BYTES);
    attachments::add(thread, added::MEMCPY, &[address, 0, bytes.len() as u64], &[(1, contents)]);
}

pub fn before(thread: Thread, state: &mut ContextState, call: Call) {
    if is_waiting() && !state.in_list {
        return mappings::follow_while_waiting(thread, state, call);
    } else if is_capturing() && call.function.api == Api::Gl {
        mid_run::snapshot_if_due(thread, state);
    }
    if call.function.class == CallClass::ArrayElement {
        return arrays::before_element(thread, state, call);
    } else if state.in_primitive {
        return;
    } else if call.function.class.uses_buffers() {
        mappings::pass_on_writes(thread, state.group);
    }
    match call.function.class {
        CallClass::Draw => {
            arrays::before_draw(thread, state, call);
        }
        CallClass::Begin => arrays::before_primitive(thread, state),
        CallClass::BindBuffer | CallClass::WritesBuffer => mappings::note_destination(state, call),
        CallClass::Unmap => mappings::unmap(thread, state, call),
        CallClass::FlushMapped => mappings::flush(thread, state, call),
        CallClass::DeleteBuffers => mappings::delete(thread, state.group, call),
        CallClass::Viewport => surfaces::before_viewport(thread, state, call),
        CallClass::Present if is_capturing() => mid_run::add_picture_hash(thread, state, call),
        _ => {}
    }
}

/// The addresses, and then the runs of indices if they are in the program's memory.
fn index_lists(
    thread: Thread,
    state: &ContextState,
    size: Size,
    address: u64,
    call: Call,
) -> Option<Contents<'static>> {
    let Size::IndexLists { counts, component, draws } = size else { return None };
    let draws = call.size(draws)?;
    let index_bytes = sizes::component_bytes(call.token(component))?;
    let mut joined = Vec::new();
    // SAFETY: the program's memory lasts through its call.
    let mut join = |span: Span| joined.extend_from_slice(unsafe { span.as_slice() });
    join(call.memory.whole(address, draws * 8)?);
    let lists_in_memory = if state.gl.has_index_buffer() { 0 } else { draws as usize };
    for draw in 0..lists_in_memory {
        let count =
            u64::try_from(call.memory.element(call.words[usize::from(counts)], draw, 4)? as i32).ok()?;
        if count > 0 {
            join(call.memory.whole(call.memory.element(address, draw, 8)?, count * index_bytes)?);
        }
    }
    Some(Contents::stored(thread, Span::of(&joined)))
}

/// `None` for strings that are short enough to be kept in the call itself.
fn long_strings(thread: Thread, strings: &Strings) -> Option<Contents<'static>> {
    if strings.total_bytes <= TEXT_BYTES {
        return None;
    }
    let mut joined = Vec::with_capacity(strings.total_bytes);
    for part in strings.parts() {
        // SAFETY: the program's memory lasts through its call.
        joined.extend_from_slice(unsafe { part.as_slice() });
    }
    Some(Contents::stored(thread, Span::of(&joined)))
}

fn whole_contents(thread: Thread, kind: Kind, address: u64, call: Call) -> Option<Contents<'static>> {
    let (bytes, inline_bytes) = match kind {
        _ if address == 0 => return None,
        Kind::In(element, count) => {
            let bytes = element.scalar.bytes();
            let total = attachments::elements(&call, count, address, bytes)?.checked_mul(bytes as u64)?;
            (Some(total).filter(|&total| total > ARRAY_BYTES as u64)?, INLINE_ARRAY_BYTES)
        }
        Kind::Texts { .. } => return long_strings(thread, &Strings::of(&call, kind, address)?),
        Kind::Text { .. } => {
            let text = call.text(kind, address)?;
            return (text.len() > TEXT_BYTES).then(|| Contents::stored(thread, text));
        }
        Kind::Payload(size @ Size::IndexLists { .. }) => {
            return with_state(|state| index_lists(thread, state, size, address, call));
        }
        Kind::Payload(Size::Records { count, bytes }) => {
            (call.size(count)?.checked_mul(bytes.into())?, INLINE_ARRAY_BYTES)
        }
        // This one may come between `glBegin` and `glEnd`.
        Kind::Payload(Size::Lists { count, component }) => {
            (call.size(count)? * sizes::component_bytes(call.token(component))?, INLINE_PAYLOAD_BYTES)
        }
        Kind::Payload(size) => (with_state(|state| payload_bytes(state, size, call))?, INLINE_PAYLOAD_BYTES),
        _ => return None,
    };
    Some(Contents::of(thread, contents::storable(call.memory, address, bytes)?, inline_bytes))
}

/// Returns whether the entry was recorded.
#[inline(never)]
pub fn enter(thread: Thread, call: Call) -> bool {
    // The history needs the data of no other call.
    if is_waiting() && !makes_program(call.function) && with_context(|state| state.in_list) != Some(true) {
        return attachments::enter(thread, &call, &[]);
    }
    let _errno = KeepErrno::new();
    let mut wholes = Vec::new();
    for (position, (param, &word)) in call.function.params.iter().zip(call.words).enumerate() {
        if let Some(contents) = whole_contents(thread, param.kind, word, call) {
            wholes.push((position, contents));
        }
    }
    attachments::enter(thread, &call, &wholes)
}

/// Returns another result, if the program is to have one.
pub fn after(thread: Thread, state: &mut ContextState, call: Call, result: u64) -> Option<u64> {
    match call.function.class {
        CallClass::Map if result != 0 => return mappings::map(thread, state, call, result),
        CallClass::GetMapping => mappings::show_shadow(call),
        CallClass::Wait if !is_waiting() => mappings::take_in_results(state.group),
        CallClass::Pointer => state.blocks.forget(),
        CallClass::Readback if !is_waiting() => readbacks::add_hash(thread, state, call)?,
        CallClass::Link => add_attributes(thread, state, call.token(0)),
        CallClass::MakeCurrent if result != 0 => surfaces::after_make_current(thread, state, call),
        CallClass::Present if call.words.len() > 1 => surfaces::after_present(thread, state, call),
        _ => {}
    }
    None
}

/// Another driver's linker may choose other locations.
fn add_attributes(thread: Thread, state: &ContextState, program: u32) {
    state.gl.for_each_attribute(program, |name, location, _| {
        attachments::add(
            thread,
            added::ATTRIBUTE,
            &[program.into(), location.into(), name.as_ptr() as u64],
            &[],
        );
    });
}
