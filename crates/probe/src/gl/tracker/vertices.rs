//! The vertex arrays that are enabled, and how much of each a draw reads.
//!
//! An array has a pointer and no size. How much of it matters is known only at a draw: up to the highest
//! vertex that the draw reads, which for an indexed draw means reading the indices.
//!
//! Every array has a *slot*, so that a set of them is a word of bits. The fixed-function arrays come first,
//! then those of the texture units, and then the generic attributes.

use super::ContextState;
use crate::core::call::Call;
use crate::core::memory::Memory;
use alloc::vec::Vec;
use framelight_api::{Geometry, gl, sizes};

/// The state of a fixed-function array: its switch, size (or 0), type (or 0), stride, pointer and buffer.
struct Fixed {
    function: &'static str,
    state: [u32; 6],
    components: u32,
}

#[rustfmt::skip]
const FIXED: [Fixed; 9] = {
    use gl::*;
    const fn array(function: &'static str, components: u32, state: [u32; 6]) -> Fixed {
        Fixed { function, state, components }
    }
    [
        array("glVertexPointer", 0, [VERTEX_ARRAY, VERTEX_ARRAY_SIZE, VERTEX_ARRAY_TYPE, VERTEX_ARRAY_STRIDE, VERTEX_ARRAY_POINTER, VERTEX_ARRAY_BUFFER_BINDING]),
        array("glNormalPointer", 3, [NORMAL_ARRAY, 0, NORMAL_ARRAY_TYPE, NORMAL_ARRAY_STRIDE, NORMAL_ARRAY_POINTER, NORMAL_ARRAY_BUFFER_BINDING]),
        array("glColorPointer", 0, [COLOR_ARRAY, COLOR_ARRAY_SIZE, COLOR_ARRAY_TYPE, COLOR_ARRAY_STRIDE, COLOR_ARRAY_POINTER, COLOR_ARRAY_BUFFER_BINDING]),
        array("glIndexPointer", 1, [INDEX_ARRAY, 0, INDEX_ARRAY_TYPE, INDEX_ARRAY_STRIDE, INDEX_ARRAY_POINTER, INDEX_ARRAY_BUFFER_BINDING]),
        array("glEdgeFlagPointer", 1, [EDGE_FLAG_ARRAY, 0, 0, EDGE_FLAG_ARRAY_STRIDE, EDGE_FLAG_ARRAY_POINTER, EDGE_FLAG_ARRAY_BUFFER_BINDING]),
        array("glFogCoordPointer", 1, [FOG_COORD_ARRAY, 0, FOG_COORD_ARRAY_TYPE, FOG_COORD_ARRAY_STRIDE, FOG_COORD_ARRAY_POINTER, FOG_COORD_ARRAY_BUFFER_BINDING]),
        array("glSecondaryColorPointer", 0, [SECONDARY_COLOR_ARRAY, SECONDARY_COLOR_ARRAY_SIZE, SECONDARY_COLOR_ARRAY_TYPE, SECONDARY_COLOR_ARRAY_STRIDE, SECONDARY_COLOR_ARRAY_POINTER, SECONDARY_COLOR_ARRAY_BUFFER_BINDING]),
        array("glPointSizePointerOES", 1, [POINT_SIZE_ARRAY_OES, 0, POINT_SIZE_ARRAY_TYPE_OES, POINT_SIZE_ARRAY_STRIDE_OES, POINT_SIZE_ARRAY_POINTER_OES, POINT_SIZE_ARRAY_BUFFER_BINDING_OES]),
        array("glTexCoordPointer", 0, [TEXTURE_COORD_ARRAY, TEXTURE_COORD_ARRAY_SIZE, TEXTURE_COORD_ARRAY_TYPE, TEXTURE_COORD_ARRAY_STRIDE, TEXTURE_COORD_ARRAY_POINTER, TEXTURE_COORD_ARRAY_BUFFER_BINDING]),
    ]
};
/// Slots from here on are the texture units', and from the next the generic attributes'.
pub const FIRST_UNIT: u32 = 8;
pub const FIRST_GENERIC: u32 = 24;
pub const SLOTS: u32 = 64;
/// An indirect draw with more commands than this is taken for a mistake.
const MOST_DRAWS: u64 = 1 << 20;

#[derive(Clone, Copy)]
pub struct Array {
    pub slot: u32,
    pub function: &'static str,
    /// The arguments that come before the pointer.
    pub words: [u64; 5],
    pub count: usize,
    /// With no buffer, the address is in the program's memory.
    pub buffer: u32,
    pub address: u64,
    pub stride: u64,
    pub element_bytes: u64,
    pub divisor: u64,
}

#[derive(Default)]
pub struct ClientArrays {
    /// A bit for each slot that has ever been given the program's memory.
    pub in_memory: u64,
    has_integers: bool,
    has_doubles: bool,
    pub has_divisors: bool,
}

pub fn note_pointer(state: &mut ContextState, call: Call) {
    if call.words.last() == Some(&0) || state.gl.vertex_buffer(gl::ARRAY_BUFFER_BINDING) != 0 {
        return;
    }
    let name = call.function.stem();
    let arrays = &mut state.arrays;
    let bit =
        |first: u32, number: u32, end: u32| if number < end - first { 1u64 << (first + number) } else { 0 };
    let unit = |unit| bit(FIRST_UNIT, unit, FIRST_GENERIC);
    arrays.has_integers |= name == "glVertexAttribIPointer";
    arrays.has_doubles |= name == "glVertexAttribLPointer";
    arrays.in_memory |= match name {
        "glInterleavedArrays" => 0b111 | unit(state.gl.texture_unit()),
        "glTexCoordPointer" => unit(state.gl.texture_unit()),
        "glMultiTexCoordPointer" => unit(call.token(0).wrapping_sub(gl::TEXTURE0)),
        _ if name.starts_with("glVertexAttrib")
            && call.token(0) < state.gl.number(gl::MAX_VERTEX_ATTRIBS) =>
        {
            bit(FIRST_GENERIC, call.token(0), SLOTS)
        }
        _ => FIXED.iter().position(|fixed| fixed.function.starts_with(name)).map_or(0, |slot| 1 << slot),
    };
}

fn array(
    slot: u32,
    function: &'static str,
    given: &[u32],
    address: u64,
    size: u32,
    component: u32,
) -> Option<Array> {
    let mut words = [0; 5];
    let element_bytes = sizes::vertex_bytes(size, component)?;
    for (word, &value) in words.iter_mut().zip(given) {
        *word = value.into();
    }
    let stride = Some(words[given.len() - 1]).filter(|&stride| stride > 0).unwrap_or(element_bytes);
    Some(Array {
        slot,
        buffer: 0,
        function,
        words,
        count: given.len(),
        address,
        stride,
        element_bytes,
        divisor: 0,
    })
}

fn fixed_array(state: &ContextState, slot: u32) -> Option<Array> {
    let gl = &state.gl;
    let fixed = &FIXED[slot.min(FIRST_UNIT) as usize];
    let [switch, size, component, stride, pointer, buffer] = fixed.state;
    if !gl.is_enabled(switch) {
        return None;
    }
    let values = [size, component, stride].map(|name| (name != 0).then(|| gl.number(name)));
    let given = values.map(Option::unwrap_or_default);
    let given = &given[values.iter().position(Option::is_some)?..];
    let size = values[0].unwrap_or(fixed.components);
    let component = values[1].unwrap_or(gl::UNSIGNED_BYTE);
    Some(Array {
        buffer: gl.vertex_buffer(buffer),
        ..array(slot, fixed.function, given, gl.pointer(pointer), size, component)?
    })
}

fn generic_array(state: &ContextState, slot: u32) -> Option<Array> {
    let index = slot - FIRST_GENERIC;
    let arrays = &state.arrays;
    let get = |name| state.gl.attribute(index, name);
    if get(gl::VERTEX_ATTRIB_ARRAY_ENABLED) == 0 {
        return None;
    }
    let [size, component, stride] =
        [gl::VERTEX_ATTRIB_ARRAY_SIZE, gl::VERTEX_ATTRIB_ARRAY_TYPE, gl::VERTEX_ATTRIB_ARRAY_STRIDE].map(get);
    let (function, given): (_, &[u32]) = if arrays.has_integers && get(gl::VERTEX_ATTRIB_ARRAY_INTEGER) != 0 {
        ("glVertexAttribIPointer", &[index, size, component, stride])
    } else if arrays.has_doubles && get(gl::VERTEX_ATTRIB_ARRAY_LONG) != 0 {
        ("glVertexAttribLPointer", &[index, size, component, stride])
    } else {
        ("glVertexAttribPointer", &[index, size, component, get(gl::VERTEX_ATTRIB_ARRAY_NORMALIZED), stride])
    };
    let divisor = if arrays.has_divisors { get(gl::VERTEX_ATTRIB_ARRAY_DIVISOR).into() } else { 0 };
    Some(Array {
        divisor,
        buffer: get(gl::VERTEX_ATTRIB_ARRAY_BUFFER_BINDING),
        ..array(slot, function, given, state.gl.attribute_pointer(index), size, component)?
    })
}

pub fn unit_of(slot: u32) -> Option<u32> {
    (FIRST_UNIT..FIRST_GENERIC).contains(&slot).then(|| slot - FIRST_UNIT)
}

/// Among the slots that have a bit in `wanted`.
pub fn enabled(state: &ContextState, wanted: u64) -> Vec<Array> {
    let describe = |slot| match unit_of(slot).map(|unit| (unit, state.gl.texture_unit())) {
        _ if slot >= FIRST_GENERIC => generic_array(state, slot),
        Some((unit, active)) if unit != active => {
            state.gl.choose_texture_unit(unit);
            let array = fixed_array(state, slot);
            state.gl.choose_texture_unit(active);
            array
        }
        _ => fixed_array(state, slot),
    };
    (0..SLOTS - wanted.leading_zeros()).filter(|slot| wanted >> slot & 1 != 0).filter_map(describe).collect()
}

/// One of the draws that a call makes.
#[derive(Debug, Default, PartialEq)]
pub struct Draw {
    /// The first vertex or, with indices, their address or offset.
    pub first: u64,
    pub count: u64,
    pub base_vertex: i64,
    pub instances: u64,
    base_instance: u64,
}

/// How many draws a multiple or an indirect draw makes, or how many instances any other has.
fn repeats(call: Call) -> u64 {
    ["drawcount", "primcount", "instancecount"].iter().find_map(|name| call.get(name)).unwrap_or(1)
}

pub fn draws(state: &ContextState, call: Call, index_bytes: Option<u64>) -> Option<Vec<Draw>> {
    match call.get("indirect") {
        Some(commands) => indirect_draws(state, call, commands, index_bytes),
        None => direct_draws(call, index_bytes),
    }
}

/// `commands` is an address, or an offset into the buffer of commands.
fn indirect_draws(
    state: &ContextState,
    call: Call,
    commands: u64,
    index_bytes: Option<u64>,
) -> Option<Vec<Draw>> {
    let size = if index_bytes.is_some() { 20 } else { 16 };
    let count = call.get("maxdrawcount").unwrap_or(repeats(call));
    let stride = call.get("stride").unwrap_or(0).max(size);
    let read = |draw| {
        let start = commands.wrapping_add(stride.wrapping_mul(draw));
        let command = if state.gl.may_read_commands_from_memory() {
            call.memory.whole(start, size)?.to_vec()
        } else {
            state.gl.read_buffer(gl::DRAW_INDIRECT_BUFFER, start, size)?
        };
        Some(Draw::of_command(&command, index_bytes))
    };
    (0..count.min(MOST_DRAWS)).map(read).collect()
}

impl Draw {
    /// From a `DrawElementsIndirectCommand` or, with no indices, a `DrawArraysIndirectCommand`.
    fn of_command(command: &[u8], index_bytes: Option<u64>) -> Self {
        let field =
            |place: usize| command.as_chunks().0.get(place).map_or(0, |&bytes| u32::from_le_bytes(bytes));
        let [count, instances, first, fourth, fifth] = core::array::from_fn(|place| u64::from(field(place)));
        match index_bytes {
            Some(bytes) => Self {
                first: first * bytes,
                count,
                base_vertex: (fourth as i32).into(),
                instances,
                base_instance: fifth,
            },
            None => Self { first, count, base_vertex: 0, instances, base_instance: fourth },
        }
    }
}

/// `None` if a count is negative, or a list cannot be read.
fn direct_draws(call: Call, index_bytes: Option<u64>) -> Option<Vec<Draw>> {
    let is_multiple = call.function.effects().purpose.geometry == Some(Geometry::MultiDraw);
    let repeats = u64::try_from(repeats(call) as i32).ok()?;
    let one = |draw: u64| {
        // A multiple draw has a list where a single one has a value.
        let value = |name, bytes| match call.get(name) {
            Some(address) if is_multiple => call.memory.element(address, draw as usize, bytes),
            given => Some(given.unwrap_or(0)),
        };
        let size = |name| u64::try_from(value(name, 4)? as i32).ok();
        Some(Draw {
            first: if index_bytes.is_some() { value("indices", 8)? } else { size("first")? },
            count: size("count")?,
            base_vertex: (value("basevertex", 4)? as i32).into(),
            instances: if is_multiple { 1 } else { repeats },
            base_instance: call.get("baseinstance").unwrap_or(0),
        })
    };
    let count = if is_multiple { repeats } else { 1 };
    (0..count).map(one).collect()
}

/// One more than the highest vertex that the draws read.
pub fn reach(state: &ContextState, memory: Memory, draws: &[Draw], index_bytes: Option<u64>) -> Option<u64> {
    let of_one = |draw: &Draw| match index_bytes {
        Some(size) => {
            (i64::from(highest_index_of(state, memory, draw, size)?) + draw.base_vertex + 1).try_into().ok()
        }
        None => Some(draw.first + draw.count),
    };
    draws.iter().filter(|draw| draw.count > 0).filter_map(of_one).max()
}

fn highest_index_of(state: &ContextState, memory: Memory, draw: &Draw, size: u64) -> Option<u32> {
    let copy;
    let indices = if state.gl.has_index_buffer() {
        copy = state.gl.read_buffer(gl::ELEMENT_ARRAY_BUFFER, draw.first, draw.count * size)?;
        &copy[..]
    } else {
        // SAFETY: the program's memory lasts through its call.
        unsafe { memory.whole(draw.first, draw.count * size)?.as_slice() }
    };
    highest_index(indices, size, state.gl.restart_index(u32::MAX >> (32 - 8 * size)))
}

/// Among indices of `size` bytes, apart from the one that restarts a primitive.
fn highest_index(indices: &[u8], size: u64, restart: Option<u32>) -> Option<u32> {
    let is_vertex = |index: &u32| Some(*index) != restart;
    match size {
        1 => indices.iter().map(|&index| index.into()).filter(is_vertex).max(),
        2 => indices
            .as_chunks()
            .0
            .iter()
            .map(|&index| u16::from_le_bytes(index).into())
            .filter(is_vertex)
            .max(),
        _ => indices.as_chunks().0.iter().map(|&index| u32::from_le_bytes(index)).filter(is_vertex).max(),
    }
}

/// The size of an index, or `Some(None)` for a draw without any.
pub fn index_bytes(call: Call) -> Option<Option<u64>> {
    let bytes =
        |component| sizes::component_bytes(component as u32).filter(|bytes| [1, 2, 4].contains(bytes));
    call.get("type").map_or(Some(None), |component| bytes(component).map(Some))
}

impl Array {
    /// How many of its elements the draws read, if they reach this many vertices.
    pub fn elements(&self, draws: &[Draw], vertices: u64) -> u64 {
        let instances =
            || draws.iter().map(|draw| draw.instances.div_ceil(self.divisor) + draw.base_instance).max();
        if self.divisor == 0 { vertices } else { instances().unwrap_or(0) }
    }

    /// From its start to the end of that many.
    pub fn bytes(&self, elements: u64) -> Option<u64> {
        elements.saturating_sub(1).checked_mul(self.stride)?.checked_add(self.element_bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::testing::{address, call};

    const TRIANGLES: u64 = gl::TRIANGLES as u64;

    fn draws_of(name: &str, words: &[u64]) -> Option<Vec<Draw>> {
        let call = call(name, words);
        direct_draws(call, index_bytes(call)?)
    }

    #[test]
    fn an_instanced_draw_is_one_draw_and_a_multiple_draw_is_several() {
        let instanced = draws_of(
            "glDrawElementsInstancedBaseVertex",
            &[TRIANGLES, 6, gl::UNSIGNED_SHORT.into(), 64, 9, -2i64 as u64],
        );
        assert_eq!(
            instanced.unwrap(),
            [Draw { first: 64, count: 6, base_vertex: -2, instances: 9, base_instance: 0 }]
        );

        let firsts = [0, 10];
        let counts = [3, 6];
        let multiple = draws_of("glMultiDrawArrays", &[TRIANGLES, address(&firsts), address(&counts), 2]);
        let draw = |first, count| Draw { first, count, instances: 1, ..Draw::default() };
        assert_eq!(multiple.unwrap(), [draw(0, 3), draw(10, 6)]);
    }

    #[test]
    fn a_draw_that_the_driver_will_refuse_reads_nothing() {
        assert_eq!(draws_of("glDrawArrays", &[TRIANGLES, 0, -1i64 as u64]), None);
        assert_eq!(draws_of("glDrawElements", &[TRIANGLES, 3, gl::DOUBLE.into(), 0]), None);
        assert_eq!(draws_of("glMultiDrawArrays", &[TRIANGLES, 0, 0, 1]), None);
    }

    #[test]
    fn an_indirect_command_counts_its_first_index_in_indices() {
        let command = [6, 2, 10, -1, 7].map(i32::to_le_bytes);
        let indexed = Draw::of_command(command.as_flattened(), Some(2));
        assert_eq!(indexed, Draw { first: 20, count: 6, base_vertex: -1, instances: 2, base_instance: 7 });
    }

    #[test]
    fn the_index_that_restarts_a_primitive_is_no_vertex() {
        let indices = [3, 0xffff, 260].map(u16::to_le_bytes);
        assert_eq!(highest_index(indices.as_flattened(), 2, None), Some(0xffff));
        assert_eq!(highest_index(indices.as_flattened(), 2, Some(0xffff)), Some(260));
        assert_eq!(highest_index(&[255], 1, Some(255)), None);
    }

    #[test]
    fn an_array_ends_with_its_last_element_and_not_with_its_stride() {
        let positions =
            |stride| array(0, "glVertexPointer", &[3, gl::FLOAT, stride], 0, 3, gl::FLOAT).unwrap();
        assert_eq!(positions(0).bytes(4), Some(48));
        assert_eq!(positions(32).bytes(4), Some(3 * 32 + 12));

        let draws = [Draw { instances: 7, base_instance: 2, ..Draw::default() }];
        assert_eq!(positions(0).elements(&draws, 100), 100);
        assert_eq!(Array { divisor: 3, ..positions(0) }.elements(&draws, 100), 3 + 2);
    }
}
