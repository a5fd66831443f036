//! Vertex arrays in the program's own memory. Only a draw tells their size, so before each one they
//! are given again, by added calls that carry the data.

use super::contents::Contents;
use super::{Call, Notes, add_gl, add_write};
use crate::attachments;
use crate::memory::{self, Span};
use crate::thread::Thread;
use alloc::vec::Vec;
use framelight_api::{added, gl, sizes};
use framelight_wire::attachment::INLINE_PAYLOAD_BYTES;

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
const FIRST_UNIT: u32 = 8;
const FIRST_GENERIC: u32 = 24;
const SLOTS: u32 = 64;
/// Inside `glBegin` no array can be given again. So each gets a block beforehand, at an address that
/// no program has, and its elements are written there one by one.
const BLOCK_BYTES: u64 = 1 << 28;
const FIRST_BLOCK: u64 = 1 << 56;
/// An indirect draw with more commands than this is taken for a mistake.
const MOST_DRAWS: u64 = 1 << 20;

#[derive(Clone, Copy)]
struct Array {
    slot: u32,
    function: &'static str,
    /// The arguments that come before the pointer.
    words: [u64; 5],
    count: usize,
    address: u64,
    stride: u64,
    element_bytes: u64,
    divisor: u64,
}

pub struct ClientArrays {
    /// A bit for each slot that has ever been given the program's memory, and for each whose block exists.
    used: u64,
    reserved: u64,
    has_integers: bool,
    has_doubles: bool,
    pub has_divisors: bool,
    /// Those that replay now reads from their blocks: address, stride and size of an element, by slot.
    in_blocks: [Option<[u64; 3]>; SLOTS as usize],
}

impl Default for ClientArrays {
    fn default() -> Self {
        Self {
            used: 0,
            reserved: 0,
            has_integers: false,
            has_doubles: false,
            has_divisors: false,
            in_blocks: [None; SLOTS as usize],
        }
    }
}

pub fn note_pointer(notes: &mut Notes, call: Call) {
    notes.arrays.in_blocks = [None; SLOTS as usize];
    if call.words.last() == Some(&0) || notes.gl.vertex_buffer(gl::ARRAY_BUFFER_BINDING) != 0 {
        return;
    }
    let (name, arrays) = (call.function.stem(), &mut notes.arrays);
    let bit =
        |first: u32, number: u32, end: u32| if number < end - first { 1u64 << (first + number) } else { 0 };
    let unit = |unit| bit(FIRST_UNIT, unit, FIRST_GENERIC);
    arrays.has_integers |= name == "glVertexAttribIPointer";
    arrays.has_doubles |= name == "glVertexAttribLPointer";
    arrays.used |= match name {
        "glInterleavedArrays" => 0b111 | unit(notes.gl.texture_unit()),
        "glTexCoordPointer" => unit(notes.gl.texture_unit()),
        "glMultiTexCoordPointer" => unit(call.token(0).wrapping_sub(gl::TEXTURE0)),
        _ if name.starts_with("glVertexAttrib")
            && call.token(0) < notes.gl.number(gl::MAX_VERTEX_ATTRIBS) =>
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
    let (mut words, element_bytes) = ([0; 5], sizes::vertex_bytes(size, component)?);
    words.iter_mut().zip(given).for_each(|(word, &value)| *word = value.into());
    let stride = Some(words[given.len() - 1]).filter(|&stride| stride > 0).unwrap_or(element_bytes);
    (address != 0).then_some(Array {
        slot,
        function,
        words,
        count: given.len(),
        address,
        stride,
        element_bytes,
        divisor: 0,
    })
}

fn fixed_array(notes: &Notes, slot: u32) -> Option<Array> {
    let (gl, fixed) = (&notes.gl, &FIXED[slot.min(FIRST_UNIT) as usize]);
    let [switch, size, component, stride, pointer, buffer] = fixed.state;
    if !gl.is_enabled(switch) || gl.vertex_buffer(buffer) != 0 {
        return None;
    }
    let values = [size, component, stride].map(|name| (name != 0).then(|| gl.number(name)));
    let given = values.map(Option::unwrap_or_default);
    let given = &given[values.iter().position(Option::is_some)?..];
    let (size, component) = (values[0].unwrap_or(fixed.components), values[1].unwrap_or(gl::UNSIGNED_BYTE));
    array(slot, fixed.function, given, gl.pointer(pointer), size, component)
}

fn generic_array(notes: &Notes, slot: u32) -> Option<Array> {
    let (index, arrays) = (slot - FIRST_GENERIC, &notes.arrays);
    let get = |name| notes.gl.attribute(index, name);
    if get(gl::VERTEX_ATTRIB_ARRAY_ENABLED) == 0 || get(gl::VERTEX_ATTRIB_ARRAY_BUFFER_BINDING) != 0 {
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
        ..array(slot, function, given, notes.gl.attribute_pointer(index), size, component)?
    })
}

fn unit_of(slot: u32) -> Option<u32> {
    (FIRST_UNIT..FIRST_GENERIC).contains(&slot).then(|| slot - FIRST_UNIT)
}

fn enabled(notes: &Notes) -> Vec<Array> {
    let describe = |slot| match unit_of(slot).map(|unit| (unit, notes.gl.texture_unit())) {
        _ if slot >= FIRST_GENERIC => generic_array(notes, slot),
        Some((unit, active)) if unit != active => {
            notes.gl.choose_texture_unit(unit);
            let array = fixed_array(notes, slot);
            notes.gl.choose_texture_unit(active);
            array
        }
        _ => fixed_array(notes, slot),
    };
    (0..SLOTS - notes.arrays.used.leading_zeros())
        .filter(|slot| notes.arrays.used >> slot & 1 != 0)
        .filter_map(describe)
        .collect()
}

/// Gives each array again, with the pointer and the data that `source` has for it.
fn give_again(
    thread: Thread,
    notes: &Notes,
    arrays: &[Array],
    mut source: impl FnMut(&Array) -> (u64, Option<Span>),
) {
    let buffer = notes.gl.vertex_buffer(gl::ARRAY_BUFFER_BINDING);
    let bind = |bound: u32| {
        (buffer != 0).then(|| add_gl(thread, "glBindBuffer", &[gl::ARRAY_BUFFER.into(), bound.into()], &[]))
    };
    bind(0);
    for array in arrays {
        let units = unit_of(array.slot)
            .map(|unit| (unit, notes.gl.texture_unit()))
            .filter(|(unit, active)| unit != active);
        let choose =
            |unit: u32| add_gl(thread, "glClientActiveTexture", &[(gl::TEXTURE0 + unit).into()], &[]);
        let ((pointer, data), mut words) = (source(array), [0; 6]);
        words[..5].copy_from_slice(&array.words);
        words[array.count] = pointer;
        let whole = data.map(|data| (array.count, Contents::of(thread, data, INLINE_PAYLOAD_BYTES)));
        units.inspect(|&(unit, _)| choose(unit));
        add_gl(thread, array.function, &words[..=array.count], whole.as_slice());
        units.inspect(|&(_, active)| choose(active));
    }
    bind(buffer);
}

/// One of the draws that a call makes.
#[derive(Default)]
struct Draw {
    /// The first vertex or, with indices, their address or offset.
    first: u64,
    count: u64,
    base_vertex: i64,
    instances: u64,
    base_instance: u64,
}

fn draws(notes: &Notes, call: Call, index_bytes: Option<u64>) -> Option<Vec<Draw>> {
    let any = |names: &[&str]| names.iter().find_map(|name| call.get(name));
    let repeats = any(&["drawcount", "primcount", "instancecount"]).unwrap_or(1);
    let is_multiple = call.function.name.starts_with("glMulti");
    if let Some(indirect) = call.get("indirect") {
        let size = if index_bytes.is_some() { 20 } else { 16 };
        let (draws, stride) =
            (any(&["maxdrawcount"]).unwrap_or(repeats), call.get("stride").unwrap_or(0).max(size));
        let read = |draw| {
            let (start, mut words) = (indirect.wrapping_add(stride.wrapping_mul(draw)), [0u64; 5]);
            let copy = (!notes.gl.may_read_commands_from_memory())
                .then(|| notes.gl.read_buffer(gl::DRAW_INDIRECT_BUFFER, start, size));
            let address = copy.as_ref().map_or(Some(start), |copy| Some(copy.as_ref()?.as_ptr() as u64))?;
            (0..size as usize / 4)
                .try_for_each(|place| memory::element(address, place, 4).map(|word| words[place] = word))?;
            let [count, instances, first, fourth, fifth] = words;
            Some(match index_bytes {
                Some(bytes) => Draw {
                    first: first * bytes,
                    count,
                    base_vertex: (fourth as i32).into(),
                    instances,
                    base_instance: fifth,
                },
                None => Draw { first, count, base_vertex: 0, instances, base_instance: fourth },
            })
        };
        return (0..draws.min(MOST_DRAWS)).map(read).collect();
    }
    let one = |draw: u64| {
        let value = |name, bytes| match call.get(name) {
            Some(address) if is_multiple => memory::element(address, draw as usize, bytes),
            given => Some(given.unwrap_or(0)),
        };
        let size = |name| u64::try_from(value(name, 4)? as i32).ok();
        Some(Draw {
            first: if index_bytes.is_some() { value("indices", 8)? } else { size("first")? },
            count: size("count")?,
            base_vertex: (value("basevertex", 4)? as i32).into(),
            instances: if is_multiple { 1 } else { u64::try_from(repeats as i32).ok()? },
            base_instance: call.get("baseinstance").unwrap_or(0),
        })
    };
    (0..if is_multiple { u64::try_from(repeats as i32).ok()? } else { 1 }).map(one).collect()
}

/// One more than the highest vertex that the draw reads.
fn vertices(notes: &Notes, draw: &Draw, index_bytes: Option<u64>) -> Option<u64> {
    let Some(size) = index_bytes else { return Some(draw.first + draw.count) };
    let copy = notes
        .gl
        .has_index_buffer()
        .then(|| notes.gl.read_buffer(gl::ELEMENT_ARRAY_BUFFER, draw.first, draw.count * size));
    let indices = match &copy {
        Some(copy) => copy.as_deref()?,
        // SAFETY: the program's memory lasts through its call.
        None => unsafe { Span::whole(draw.first, draw.count * size)?.as_slice() },
    };
    let restart = notes.gl.restart_index(u32::MAX >> (32 - 8 * size));
    let highest = match size {
        1 => indices.iter().map(|&index| index.into()).filter(|&index| Some(index) != restart).max(),
        2 => indices
            .as_chunks()
            .0
            .iter()
            .map(|&index| u16::from_le_bytes(index).into())
            .filter(|&index| Some(index) != restart)
            .max(),
        _ => indices
            .as_chunks()
            .0
            .iter()
            .map(|&index| u32::from_le_bytes(index))
            .filter(|&index| Some(index) != restart)
            .max(),
    };
    (i64::from(highest?) + draw.base_vertex + 1).try_into().ok()
}

pub fn before_draw(thread: Thread, notes: &mut Notes, call: Call) -> Option<()> {
    let arrays = Some(enabled(notes)).filter(|arrays| !arrays.is_empty())?;
    notes.arrays.in_blocks = [None; SLOTS as usize];
    let index_bytes = match call.get("type") {
        Some(component) => {
            Some(sizes::component_bytes(component as u32).filter(|bytes| [1, 2, 4].contains(bytes))?)
        }
        None => None,
    };
    let draws = draws(notes, call, index_bytes)?;
    let vertices = draws
        .iter()
        .filter(|draw| draw.count > 0)
        .filter_map(|draw| vertices(notes, draw, index_bytes))
        .max()?;
    give_again(thread, notes, &arrays, |array| {
        let instances =
            || draws.iter().map(|draw| draw.instances.div_ceil(array.divisor) + draw.base_instance).max();
        let elements = if array.divisor == 0 { vertices } else { instances().unwrap_or(0) };
        let first = |elements: u64| {
            Contents::readable(
                array.address,
                elements.saturating_sub(1).checked_mul(array.stride)?.checked_add(array.element_bytes)?,
            )
        };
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

pub fn before_primitive(thread: Thread, notes: &mut Notes) {
    let (arrays, mut in_blocks) = (enabled(notes), [None; SLOTS as usize]);
    arrays.iter().for_each(|array| {
        in_blocks[array.slot as usize] = Some([array.address, array.stride, array.element_bytes])
    });
    if core::mem::replace(&mut notes.arrays.in_blocks, in_blocks) == in_blocks {
        return;
    }
    for array in arrays.iter().filter(|array| notes.arrays.reserved >> array.slot & 1 == 0) {
        attachments::add(thread, added::RESERVE, &[block(array.slot), BLOCK_BYTES], &[]);
    }
    arrays.iter().for_each(|array| notes.arrays.reserved |= 1 << array.slot);
    give_again(thread, notes, &arrays, |array| (block(array.slot), None));
}

pub fn before_element(thread: Thread, notes: &mut Notes, index: u64) {
    if !notes.in_primitive {
        before_primitive(thread, notes);
    }
    for (slot, [address, stride, bytes]) in
        (0..).zip(notes.arrays.in_blocks).filter_map(|(slot, array)| Some((slot, array?)))
    {
        let offset = index.checked_mul(stride).filter(|&offset| offset < BLOCK_BYTES - bytes);
        if let Some((offset, element)) =
            offset.and_then(|offset| Some((offset, Span::whole(address + offset, bytes)?)))
        {
            add_write(thread, block(slot) + offset, element);
        }
    }
}
