//! Vertex arrays in the program's own memory. Only a draw tells their size, so before each one they
//! are given again, by added calls that carry the data.

use super::add_write;
use crate::core::attachments;
use crate::core::call::Call;
use crate::core::contents::{self, Contents};
use crate::core::memory::Span;
use crate::core::thread::Thread;
use crate::gl::tracker::ContextState;
use crate::gl::tracker::vertices::{self, Array, unit_of};
use alloc::vec::Vec;
use framelight_api::{added, gl};
use framelight_wire::attachment::INLINE_PAYLOAD_BYTES;

/// Inside `glBegin` no array can be given again. So each gets a block beforehand, at an address that
/// no program has, and its elements are written there one by one.
const BLOCK_BYTES: u64 = 1 << 28;
const FIRST_BLOCK: u64 = 1 << 56;

#[derive(Default)]
pub struct Blocks {
    /// A bit for each slot whose block exists.
    reserved: u64,
    /// The arrays that replay now reads from their blocks: slot, address, stride and size of an element.
    in_use: Vec<(u32, [u64; 3])>,
}

impl Blocks {
    pub fn forget(&mut self) {
        self.in_use.clear();
    }
}

fn enabled(state: &ContextState) -> Vec<Array> {
    let mut arrays = vertices::enabled(state, state.arrays.in_memory);
    arrays.retain(|array| array.buffer == 0 && array.address != 0);
    arrays
}

/// Gives each array again, with the pointer and the data that `source` has for it.
fn give_again(
    thread: Thread,
    state: &ContextState,
    arrays: &[Array],
    mut source: impl FnMut(&Array) -> (u64, Option<Span<'static>>),
) {
    let buffer = state.gl.vertex_buffer(gl::ARRAY_BUFFER_BINDING);
    let bind = |bound: u32| {
        if buffer != 0 {
            attachments::add_named(thread, "glBindBuffer", &[gl::ARRAY_BUFFER.into(), bound.into()], &[]);
        }
    };
    bind(0);
    for array in arrays {
        let units = unit_of(array.slot)
            .map(|unit| (unit, state.gl.texture_unit()))
            .filter(|(unit, active)| unit != active);
        let choose = |unit: u32| {
            attachments::add_named(thread, "glClientActiveTexture", &[(gl::TEXTURE0 + unit).into()], &[])
        };
        let (pointer, data) = source(array);
        let mut words = [0; 6];
        words[..5].copy_from_slice(&array.words);
        words[array.count] = pointer;
        let whole = data.map(|data| (array.count, Contents::of(thread, data, INLINE_PAYLOAD_BYTES)));
        if let Some((unit, _)) = units {
            choose(unit);
        }
        attachments::add_named(thread, array.function, &words[..=array.count], whole.as_slice());
        if let Some((_, active)) = units {
            choose(active);
        }
    }
    bind(buffer);
}

pub fn before_draw(thread: Thread, state: &mut ContextState, call: Call) -> Option<()> {
    let arrays = Some(enabled(state)).filter(|arrays| !arrays.is_empty())?;
    state.blocks.forget();
    let index_bytes = vertices::index_bytes(call)?;
    let draws = vertices::draws(state, call, index_bytes)?;
    let reach = vertices::reach(state, call.memory, &draws, index_bytes)?;
    give_again(thread, state, &arrays, |array| {
        let elements = array.elements(&draws, reach);
        let first = |elements: u64| contents::storable(call.memory, array.address, array.bytes(elements)?);
        // A driver may read the whole range that it is promised.
        let promised = call
            .get("end")
            .map(|end| end.wrapping_add_signed(draws[0].base_vertex + 1))
            .filter(|&promised| promised > elements);
        (array.address, promised.filter(|_| array.divisor == 0).and_then(first).or_else(|| first(elements)))
    });
    Some(())
}

fn block(slot: u32) -> u64 {
    FIRST_BLOCK + u64::from(slot) * BLOCK_BYTES
}

pub fn before_primitive(thread: Thread, state: &mut ContextState) {
    let arrays = enabled(state);
    let in_use: Vec<_> =
        arrays.iter().map(|array| (array.slot, [array.address, array.stride, array.element_bytes])).collect();
    if core::mem::replace(&mut state.blocks.in_use, in_use) == state.blocks.in_use {
        return;
    }
    for array in &arrays {
        if state.blocks.reserved >> array.slot & 1 == 0 {
            attachments::add(thread, added::RESERVE, &[block(array.slot), BLOCK_BYTES], &[]);
            state.blocks.reserved |= 1 << array.slot;
        }
    }
    give_again(thread, state, &arrays, |array| (block(array.slot), None));
}

pub fn before_element(thread: Thread, state: &mut ContextState, call: Call) {
    let index = call.word(0);
    if !state.in_primitive {
        before_primitive(thread, state);
    }
    for &(slot, [address, stride, bytes]) in &state.blocks.in_use {
        if let Some(offset) = index.checked_mul(stride)
            && offset < BLOCK_BYTES - bytes
            && let Some(element) = call.memory.whole(address + offset, bytes)
        {
            add_write(thread, block(slot) + offset, element);
        }
    }
}
