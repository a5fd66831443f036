//! What the probe adds to a recording so that it can run again.
//!
//! It asks the driver for state when a call needs it, and tracks only enough to know that a question
//! is worth asking and raises no error. What the program did without a call becomes an added call.

mod arrays;
mod contents;
mod duty;
mod mappings;
mod pixels;
mod questions;
mod shadow;
mod surfaces;

pub use contents::Contents;

use crate::attachments::{self, ARRAY_BYTES, Whole};
use crate::gl::{self as context, Driver};
use crate::memory::{self, Span};
use crate::sys::KeepErrno;
use crate::thread::Thread;
use alloc::vec::Vec;
use duty::Duty;
use framelight_api::{FUNCTIONS, Function, Hook, Kind, Size, added, sizes};
use framelight_wire::attachment::{INLINE_ARRAY_BYTES, INLINE_PAYLOAD_BYTES};
use questions::Questions;

/// What is known of one context.
pub struct Notes {
    gl: Questions,
    /// Stands for the contexts that share objects.
    group: u64,
    /// Between `glBegin` and `glEnd`, any question would be an error.
    in_primitive: bool,
    pixels: pixels::Settings,
    arrays: arrays::ClientArrays,
    surfaces: surfaces::Bound,
}

impl Notes {
    pub fn new(driver: Driver, handle: u64) -> Option<Self> {
        let (group, surfaces) = surfaces::of_context(handle);
        let (pixels, arrays) = Default::default();
        Some(Self { gl: Questions::new(driver)?, group, in_primitive: false, pixels, arrays, surfaces })
    }
}

/// A call, with its arguments by name.
#[derive(Clone, Copy)]
struct Call<'a> {
    function: &'static Function,
    words: &'a [u64],
}

impl Call<'_> {
    fn get(self, name: &str) -> Option<u64> {
        Some(self.words[self.function.position(name)?])
    }

    /// `None` if it is negative.
    fn size(self, position: u8) -> Option<u64> {
        attachments::unsigned(self.words, position)
    }

    fn token(self, position: u8) -> u32 {
        self.words[usize::from(position)] as u32
    }
}

/// Runs `action` if the thread has a context that may be asked questions.
fn with_notes<R>(thread: Thread, action: impl FnOnce(&mut Notes) -> Option<R>) -> Option<R> {
    let (mut result, _errno) = (None, KeepErrno::new());
    context::with_current(thread, |context| {
        result = context.notes.as_mut().filter(|notes| !notes.in_primitive).and_then(action)
    });
    result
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

#[inline]
pub fn before(thread: Thread, number: usize, words: &[u64]) {
    match Duty::of(number) {
        Duty::None => {}
        duty => act_before(thread, duty, Call { function: &FUNCTIONS[number], words }),
    }
}

#[inline(never)]
fn act_before(thread: Thread, duty: Duty, call: Call) {
    if let Duty::ArrayElement | Duty::End = duty {
        context::with_current(thread, |context| {
            if let Some(notes) = &mut context.notes {
                match duty {
                    Duty::End => notes.in_primitive = false,
                    _ => arrays::before_element(thread, notes, call.words[0]),
                }
            }
        });
        return;
    }
    with_notes(thread, |notes| {
        if duty.uses_buffers() {
            mappings::pass_on_writes(thread, notes.group);
        }
        match duty {
            Duty::Draw => arrays::before_draw(thread, notes, call)?,
            Duty::Begin => {
                arrays::before_primitive(thread, notes);
                notes.in_primitive = true;
            }
            Duty::PixelStore => notes.pixels.note_setting(call.token(0)),
            Duty::BindBuffer | Duty::WritesBuffer => {
                if duty == Duty::BindBuffer {
                    notes.pixels.note_binding(call.token(0));
                }
                mappings::note_destination(notes, call);
            }
            Duty::Divisor => notes.arrays.has_divisors = true,
            Duty::Unmap => mappings::unmap(thread, notes, call)?,
            Duty::FlushMapped => mappings::flush(thread, notes, call)?,
            Duty::DeleteBuffers => mappings::delete(thread, notes.group, call),
            Duty::Viewport => surfaces::before_viewport(thread, notes, call),
            _ => {}
        }
        Some(())
    });
}

/// The size of a payload, unless its pointer is an offset into a buffer.
fn payload_bytes(notes: &Notes, size: Size, call: Call) -> Option<u64> {
    let components =
        |count, component| call.size(count)?.checked_mul(sizes::component_bytes(call.token(component))?);
    match size {
        Size::Bytes(position) => call.size(position),
        Size::Pixel { format, component } => {
            Some(sizes::pixel_bits(call.token(format), call.token(component))?.div_ceil(8))
        }
        Size::Indices { count, component } => {
            components(count, component).filter(|_| !notes.gl.has_index_buffer())
        }
        Size::Indirect { bytes, count } if notes.gl.may_read_commands_from_memory() => {
            let (draws, stride) = count.map_or(Some((1, 0)), |at| call.size(at).zip(call.size(at + 1)))?;
            Some(draws.checked_sub(1)? * stride.max(bytes.into()) + u64::from(bytes))
        }
        _ => pixels::layout(notes, pixels::Way::Unpack, size, call)?.bytes(),
    }
}

/// The addresses, and then the runs of indices if they are in the program's memory.
fn index_lists(thread: Thread, notes: &Notes, size: Size, address: u64, call: Call) -> Option<Contents> {
    let Size::IndexLists { counts, component, draws } = size else { return None };
    let (draws, index_bytes) = (call.size(draws)?, sizes::component_bytes(call.token(component))?);
    let mut joined = Vec::new();
    // SAFETY: the program's memory lasts through its call.
    let mut join = |span: Span| joined.extend_from_slice(unsafe { span.as_slice() });
    join(Span::whole(address, draws * 8)?);
    for draw in (0..draws as usize).filter(|_| !notes.gl.has_index_buffer()) {
        let count = u64::try_from(memory::element(call.words[usize::from(counts)], draw, 4)? as i32).ok()?;
        if count > 0 {
            join(Span::whole(memory::element(address, draw, 8)?, count * index_bytes)?);
        }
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
        Kind::Payload(size @ Size::IndexLists { .. }) => {
            return with_notes(thread, |notes| index_lists(thread, notes, size, address, call));
        }
        // This one may come between `glBegin` and `glEnd`.
        Kind::Payload(Size::Lists { count, component }) => {
            (call.size(count)? * sizes::component_bytes(call.token(component))?, INLINE_PAYLOAD_BYTES)
        }
        Kind::Payload(size) => {
            (with_notes(thread, |notes| payload_bytes(notes, size, call))?, INLINE_PAYLOAD_BYTES)
        }
        _ => return None,
    };
    Some(Contents::of(thread, Contents::readable(address, bytes)?, inline_bytes))
}

/// Returns whether the entry was recorded.
#[inline(never)]
pub fn enter(thread: Thread, number: usize, words: &[u64]) -> bool {
    let call = Call { function: &FUNCTIONS[number], words };
    let params = call.function.params.iter().zip(words).enumerate();
    let _errno = KeepErrno::new();
    let wholes: Vec<_> = params
        .filter_map(|(at, (param, &word))| Some((at, contents(thread, param.kind, word, call)?)))
        .collect();
    attachments::enter(thread, number, words, &wholes)
}

/// Returns the result to give the program.
#[inline]
pub fn after(thread: Thread, number: usize, real: usize, words: &[u64], result: u64) -> u64 {
    match Duty::of(number) {
        Duty::None => result,
        duty => act_after(thread, duty, real, Call { function: &FUNCTIONS[number], words }, result)
            .unwrap_or(result),
    }
}

/// Returns another result, if the program is to have one.
#[inline(never)]
fn act_after(thread: Thread, duty: Duty, real: usize, call: Call, result: u64) -> Option<u64> {
    match call.function.hook {
        Hook::CreateContext if result != 0 => surfaces::note_context(call, real, result)?,
        Hook::DestroyContext { context } => surfaces::forget_context(call.words[usize::from(context)]),
        _ => {}
    }
    with_notes(thread, |notes| {
        match duty {
            Duty::Map if result != 0 => return mappings::map(thread, notes, call, result),
            Duty::GetMapping => mappings::show_shadow(call),
            Duty::Wait => mappings::take_in_results(notes.group),
            Duty::Pointer => arrays::note_pointer(notes, call),
            Duty::Readback => pixels::add_hash(thread, notes, call)?,
            Duty::Link => add_attributes(thread, notes, call.token(0)),
            Duty::MakeCurrent if result != 0 => surfaces::after_make_current(thread, notes, call),
            Duty::Present if call.words.len() > 1 => surfaces::after_present(thread, notes, call),
            _ => {}
        }
        None
    })
}

/// Another driver's linker may choose other locations.
fn add_attributes(thread: Thread, notes: &Notes, program: u32) {
    notes.gl.for_each_attribute(program, |name, location| {
        attachments::add(
            thread,
            added::ATTRIBUTE,
            &[program.into(), location.into(), name.as_ptr() as u64],
            &[],
        );
    });
}

/// # Safety
/// Only in the child of a fork.
pub unsafe fn forget_parent() {
    // SAFETY: the caller's promise.
    unsafe {
        mappings::forget_parent();
        surfaces::forget_parent();
    }
}
