//! What the probe adds to a recording so that it can run again.
//!
//! What the program did without a call becomes an added call.

mod arrays;
mod mappings;
mod readbacks;
mod shadow;
mod surfaces;

pub use arrays::Blocks;
pub use mappings::forget_parent;

use crate::core::attachments::{self, ARRAY_BYTES, Strings, TEXT_BYTES, Whole};
use crate::core::contents::Contents;
use crate::core::memory::{self, Span};
use crate::core::sys::KeepErrno;
use crate::core::thread::Thread;
use crate::gl::tracker::{Call, ContextState, Duty, payload_bytes, with_context};
use alloc::vec::Vec;
use framelight_api::{FUNCTIONS, Kind, Size, added, sizes};
use framelight_wire::attachment::{INLINE_ARRAY_BYTES, INLINE_PAYLOAD_BYTES};

/// Runs `action` if the thread has a context that may be asked questions.
fn with_state<R>(thread: Thread, action: impl FnOnce(&mut ContextState) -> Option<R>) -> Option<R> {
    with_context(thread, |state| (!state.in_primitive).then(|| action(state))?)
}

/// Adds a call of one of GL's own functions.
fn add_gl(thread: Thread, name: &str, words: &[u64], wholes: &[Whole]) {
    framelight_api::find(name.as_bytes())
        .into_iter()
        .for_each(|number| attachments::add(thread, number, words, wholes));
}

/// Adds a write of `bytes` to the program's `address`.
fn add_write(thread: Thread, address: u64, bytes: Span) {
    let contents = Contents::of(thread, bytes, INLINE_PAYLOAD_BYTES);
    attachments::add(thread, added::MEMCPY, &[address, 0, bytes.len() as u64], &[(1, contents)]);
}

pub fn before(thread: Thread, state: &mut ContextState, call: Call) {
    if call.duty == Duty::ArrayElement {
        return arrays::before_element(thread, state, call.words[0]);
    } else if state.in_primitive {
        return;
    } else if call.duty.uses_buffers() {
        mappings::pass_on_writes(thread, state.group);
    }
    match call.duty {
        Duty::Draw => _ = arrays::before_draw(thread, state, call),
        Duty::Begin => arrays::before_primitive(thread, state),
        Duty::BindBuffer | Duty::WritesBuffer => mappings::note_destination(state, call),
        Duty::Unmap => _ = mappings::unmap(thread, state, call),
        Duty::FlushMapped => _ = mappings::flush(thread, state, call),
        Duty::DeleteBuffers => mappings::delete(thread, state.group, call),
        Duty::Viewport => surfaces::before_viewport(thread, state, call),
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
) -> Option<Contents> {
    let Size::IndexLists { counts, component, draws } = size else { return None };
    let draws = call.size(draws)?;
    let index_bytes = sizes::component_bytes(call.token(component))?;
    let mut joined = Vec::new();
    // SAFETY: the program's memory lasts through its call.
    let mut join = |span: Span| joined.extend_from_slice(unsafe { span.as_slice() });
    join(Span::whole(address, draws * 8)?);
    for draw in (0..draws as usize).filter(|_| !state.gl.has_index_buffer()) {
        let count = u64::try_from(memory::element(call.words[usize::from(counts)], draw, 4)? as i32).ok()?;
        if count > 0 {
            join(Span::whole(memory::element(address, draw, 8)?, count * index_bytes)?);
        }
    }
    Some(Contents::stored(thread, Span::of(&joined)))
}

/// `None` for strings that are short enough to be kept in the call itself.
fn long_strings(thread: Thread, strings: &Strings) -> Option<Contents> {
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

fn contents(thread: Thread, kind: Kind, address: u64, call: Call) -> Option<Contents> {
    let (bytes, inline_bytes) = match kind {
        _ if address == 0 => return None,
        Kind::In(element, count) => {
            let bytes = element.scalar.bytes();
            let total =
                attachments::elements(count, address, bytes, call.words)?.checked_mul(bytes as u64)?;
            (Some(total).filter(|&total| total > ARRAY_BYTES as u64)?, INLINE_ARRAY_BYTES)
        }
        Kind::Texts { .. } => return long_strings(thread, &Strings::of(kind, address, call.words)?),
        Kind::Text { .. } => {
            let text = attachments::text(kind, address, call.words)?;
            return (text.len() > TEXT_BYTES).then(|| Contents::stored(thread, text));
        }
        Kind::Payload(size @ Size::IndexLists { .. }) => {
            return with_state(thread, |state| index_lists(thread, state, size, address, call));
        }
        Kind::Payload(Size::Records { count, bytes }) => {
            (call.size(count)?.checked_mul(bytes.into())?, INLINE_ARRAY_BYTES)
        }
        // This one may come between `glBegin` and `glEnd`.
        Kind::Payload(Size::Lists { count, component }) => {
            (call.size(count)? * sizes::component_bytes(call.token(component))?, INLINE_PAYLOAD_BYTES)
        }
        Kind::Payload(size) => {
            (with_state(thread, |state| payload_bytes(state, size, call))?, INLINE_PAYLOAD_BYTES)
        }
        _ => return None,
    };
    Some(Contents::of(thread, Contents::readable(address, bytes)?, inline_bytes))
}

/// Returns whether the entry was recorded.
#[inline(never)]
pub fn enter(thread: Thread, number: usize, words: &[u64]) -> bool {
    let call = Call { function: &FUNCTIONS[number], words, duty: Duty::of(number) };
    let params = call.function.params.iter().zip(words).enumerate();
    let _errno = KeepErrno::new();
    let wholes: Vec<_> = params
        .filter_map(|(at, (param, &word))| Some((at, contents(thread, param.kind, word, call)?)))
        .collect();
    attachments::enter(thread, number, words, &wholes)
}

/// Returns another result, if the program is to have one.
pub fn after(thread: Thread, state: &mut ContextState, call: Call, result: u64) -> Option<u64> {
    match call.duty {
        Duty::Map if result != 0 => return mappings::map(thread, state, call, result),
        Duty::GetMapping => mappings::show_shadow(call),
        Duty::Wait => mappings::take_in_results(state.group),
        Duty::Pointer => state.blocks.forget(),
        Duty::Readback => readbacks::add_hash(thread, state, call)?,
        Duty::Link => add_attributes(thread, state, call.token(0)),
        Duty::MakeCurrent if result != 0 => surfaces::after_make_current(thread, state, call),
        Duty::Present if call.words.len() > 1 => surfaces::after_present(thread, state, call),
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
