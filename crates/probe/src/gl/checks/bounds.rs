//! Draws that read past the end of a buffer, or of the program's memory.

use super::programs::Inputs;
use crate::core::call::Call;
use crate::core::memory::Memory;
use crate::gl::tracker::vertices::{self, Array, Draw, FIRST_GENERIC};
use crate::gl::tracker::{ContextState, StateQueries};
use alloc::format;
use alloc::string::String;
use framelight_api::gl;

fn buffer_bytes(gl: &StateQueries, buffer: u32) -> Option<u64> {
    if gl.glIsBuffer(buffer) == 0 {
        return None;
    } else if gl.has(45, u8::MAX) {
        return Some(gl.named_buffer_bytes(buffer, false));
    }
    let bound = gl.number(gl::ARRAY_BUFFER_BINDING);
    gl.glBindBuffer(gl::ARRAY_BUFFER, buffer);
    let bytes = gl.bound_buffer(gl::ARRAY_BUFFER, gl::BUFFER_SIZE);
    gl.glBindBuffer(gl::ARRAY_BUFFER, bound);
    Some(bytes)
}

/// Says so if those bytes of a buffer or, with none, of memory are not all there.
fn missing(gl: &StateQueries, memory: Memory, buffer: u32, start: u64, bytes: u64) -> Option<String> {
    if buffer == 0 {
        return memory
            .whole(start, bytes)
            .is_none()
            .then(|| format!("{bytes} bytes at {start:#x}, which are not all readable"));
    }
    let size = buffer_bytes(gl, buffer)?;
    let end = start.saturating_add(bytes);
    // A size of 2 GiB or more does not fit the answer.
    (size < i32::MAX as u64 && end > size)
        .then(|| format!("{end} bytes of buffer {buffer}, which has {size}"))
}

/// An attribute may take its place in the buffer from a binding of its own choice.
fn placed(gl: &StateQueries, mut array: Array) -> Array {
    let Some(index) = array.slot.checked_sub(FIRST_GENERIC) else { return array };
    if array.buffer != 0 && gl.has(43, 31) {
        let binding = gl.attribute(index, gl::VERTEX_ATTRIB_BINDING);
        let [offset, stride] = [gl::VERTEX_BINDING_OFFSET, gl::VERTEX_BINDING_STRIDE]
            .map(|name| u64::from(gl.indexed(name, binding)));
        array.address = offset + u64::from(gl.attribute(index, gl::VERTEX_ATTRIB_RELATIVE_OFFSET));
        array.stride = stride;
    }
    if gl.has(33, 30) {
        array.divisor = gl.attribute(index, gl::VERTEX_ATTRIB_ARRAY_DIVISOR).into();
    }
    array
}

pub fn overrun(state: &ContextState, call: Call, inputs: &Inputs) -> Option<String> {
    // How many of these commands run is in a buffer.
    let index_bytes = vertices::index_bytes(call).filter(|_| call.get("maxdrawcount").is_none())?;
    let gl = &state.gl;
    let mut draws = vertices::draws(state, call, index_bytes)?;
    draws.retain(|draw| draw.count > 0 && draw.instances > 0);
    if let Some(size) = index_bytes {
        let buffer = gl.vertex_buffer(gl::ELEMENT_ARRAY_BUFFER_BINDING);
        if let Some(missing) =
            draws.iter().find_map(|draw| missing(gl, call.memory, buffer, draw.first, draw.count * size))
        {
            return Some(format!("its indices need {missing}"));
        }
    }
    let arrays = vertices::enabled(state, inputs.arrays);
    let promised = call.get("end");
    if arrays.is_empty() && promised.is_none() {
        return None;
    }
    let reach = vertices::reach(state, call.memory, &draws, index_bytes)?;
    if let (Some(end), [Draw { base_vertex, .. }]) = (promised, &draws[..])
        && let highest = reach as i64 - 1 - base_vertex
        && highest > end as i64
    {
        return Some(format!("it has the index {highest}, and promises none above {end}"));
    }
    arrays.into_iter().map(|array| placed(gl, array)).find_map(|array| {
        let elements = array.elements(&draws, reach);
        let missing = missing(gl, call.memory, array.buffer, array.address, array.bytes(elements)?)?;
        Some(match array.slot.checked_sub(FIRST_GENERIC) {
            Some(index) => format!("{elements} elements of attribute {index} need {missing}"),
            None => format!("{elements} elements of the array from {} need {missing}", array.function),
        })
    })
}
