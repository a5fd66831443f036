//! Vertex arrays, with the generic attributes and those of the fixed function.
//!
//! An array in the program's own memory needs only its switch, since each draw gives it again.

use super::Driver;
use super::calls::{Calls, widened};
use alloc::vec::Vec;
use framelight_api::gl::*;

/// An array of the fixed function: its switch, its setter, the states that are that function's arguments, its buffer
/// and its pointer.
type FixedArray = (u32, &'static str, &'static [u32], u32, u32);

#[rustfmt::skip]
const FIXED_ARRAYS: [FixedArray; 5] = [
    (VERTEX_ARRAY, "glVertexPointer", &[VERTEX_ARRAY_SIZE, VERTEX_ARRAY_TYPE, VERTEX_ARRAY_STRIDE], VERTEX_ARRAY_BUFFER_BINDING, VERTEX_ARRAY_POINTER),
    (NORMAL_ARRAY, "glNormalPointer", &[NORMAL_ARRAY_TYPE, NORMAL_ARRAY_STRIDE], NORMAL_ARRAY_BUFFER_BINDING, NORMAL_ARRAY_POINTER),
    (COLOR_ARRAY, "glColorPointer", &[COLOR_ARRAY_SIZE, COLOR_ARRAY_TYPE, COLOR_ARRAY_STRIDE], COLOR_ARRAY_BUFFER_BINDING, COLOR_ARRAY_POINTER),
    (FOG_COORD_ARRAY, "glFogCoordPointer", &[FOG_COORD_ARRAY_TYPE, FOG_COORD_ARRAY_STRIDE], FOG_COORD_ARRAY_BUFFER_BINDING, FOG_COORD_ARRAY_POINTER),
    (
        SECONDARY_COLOR_ARRAY, "glSecondaryColorPointer",
        &[SECONDARY_COLOR_ARRAY_SIZE, SECONDARY_COLOR_ARRAY_TYPE, SECONDARY_COLOR_ARRAY_STRIDE],
        SECONDARY_COLOR_ARRAY_BUFFER_BINDING, SECONDARY_COLOR_ARRAY_POINTER,
    ),
];
const COORDINATE_ARRAY: FixedArray = (
    TEXTURE_COORD_ARRAY,
    "glTexCoordPointer",
    &[TEXTURE_COORD_ARRAY_SIZE, TEXTURE_COORD_ARRAY_TYPE, TEXTURE_COORD_ARRAY_STRIDE],
    TEXTURE_COORD_ARRAY_BUFFER_BINDING,
    TEXTURE_COORD_ARRAY_POINTER,
);

fn add_pointer(calls: &mut Calls, setter: &str, arguments: &[u32], buffer: u32, offset: u64) {
    calls.add("glBindBuffer", &[ARRAY_BUFFER, buffer]);
    calls.add_words(setter, &[&widened(arguments)[..], &[offset]].concat(), None);
}

fn add_fixed_array(
    driver: &Driver,
    calls: &mut Calls,
    (switch, setter, states, binding, pointer): FixedArray,
) {
    let Some(is_enabled) = driver.is("glIsEnabled", &[switch]) else { return };
    if is_enabled {
        calls.add("glEnableClientState", &[switch]);
    }
    if let buffer @ 1.. = driver.integer(binding) {
        let arguments: Vec<_> = states.iter().map(|&state| driver.integer(state)).collect();
        add_pointer(calls, setter, &arguments, buffer, driver.pointer("glGetPointerv", &[pointer]));
    }
}

fn add_attribute(driver: &Driver, calls: &mut Calls, index: u32) {
    let ask = |state| driver.number("glGetVertexAttribiv", &[index, state]);
    let get = |state| ask(state).unwrap_or(0);
    if get(VERTEX_ATTRIB_ARRAY_ENABLED) != 0 {
        calls.add("glEnableVertexAttribArray", &[index]);
    }
    let Some(size) = ask(VERTEX_ATTRIB_ARRAY_SIZE) else { return };
    let kind = get(VERTEX_ATTRIB_ARRAY_TYPE);
    let (pointer_setter, format_setter, format) = if get(VERTEX_ATTRIB_ARRAY_LONG) != 0 {
        ("glVertexAttribLPointer", "glVertexAttribLFormat", alloc::vec![index, size, kind])
    } else if get(VERTEX_ATTRIB_ARRAY_INTEGER) != 0 {
        ("glVertexAttribIPointer", "glVertexAttribIFormat", alloc::vec![index, size, kind])
    } else {
        let is_normalised = get(VERTEX_ATTRIB_ARRAY_NORMALIZED);
        ("glVertexAttribPointer", "glVertexAttribFormat", alloc::vec![index, size, kind, is_normalised])
    };
    let buffer = get(VERTEX_ATTRIB_ARRAY_BUFFER_BINDING);
    let pointer = driver.pointer("glGetVertexAttribPointerv", &[index, VERTEX_ATTRIB_ARRAY_POINTER]);
    if buffer != 0 {
        add_pointer(
            calls,
            pointer_setter,
            &[&format[..], &[get(VERTEX_ATTRIB_ARRAY_STRIDE)]].concat(),
            buffer,
            pointer,
        );
    }
    if let divisor @ 1.. = get(VERTEX_ATTRIB_ARRAY_DIVISOR) {
        calls.add("glVertexAttribDivisor", &[index, divisor]);
    }
    let Some(binding) = ask(VERTEX_ATTRIB_BINDING) else { return };
    let relative_offset = get(VERTEX_ATTRIB_RELATIVE_OFFSET);
    let is_in_memory = buffer == 0 && pointer != 0;
    if !is_in_memory && (size, kind, relative_offset, binding) != (4, FLOAT, 0, index) {
        calls.add(format_setter, &[&format[..], &[relative_offset]].concat());
        calls.add("glVertexAttribBinding", &[index, binding]);
    }
}

/// These come after the attributes, since each pointer sets the binding that has its own index.
fn add_vertex_bindings(driver: &Driver, calls: &mut Calls) {
    for index in 0..driver.integer(MAX_VERTEX_ATTRIB_BINDINGS) {
        let get = |state| driver.number("glGetIntegeri_v", &[state, index]).unwrap_or(0);
        let buffer = get(VERTEX_BINDING_BUFFER);
        let divisor = get(VERTEX_BINDING_DIVISOR);
        if buffer != 0 {
            let offset = driver
                .values::<u64>("glGetInteger64i_v", &[VERTEX_BINDING_OFFSET, index])
                .unwrap_or_default()[0];
            let words = [index.into(), buffer.into(), offset, get(VERTEX_BINDING_STRIDE).into()];
            calls.add_words("glBindVertexBuffer", &words, None);
        }
        if buffer != 0 || divisor != 0 {
            calls.add("glVertexBindingDivisor", &[index, divisor]);
        }
    }
}

fn add_bound(driver: &Driver, calls: &mut Calls) {
    for array in FIXED_ARRAYS {
        add_fixed_array(driver, calls, array);
    }
    for unit in
        (TEXTURE0..).take(driver.integer(MAX_TEXTURE_COORDS).max(driver.integer(MAX_TEXTURE_UNITS)) as usize)
    {
        if driver.run("glClientActiveTexture", &[unit]) {
            calls.add("glClientActiveTexture", &[unit]);
            add_fixed_array(driver, calls, COORDINATE_ARRAY);
        }
    }
    for index in 0..driver.integer(MAX_VERTEX_ATTRIBS) {
        add_attribute(driver, calls, index);
    }
    add_vertex_bindings(driver, calls);
    if let buffer @ 1.. = driver.integer(ELEMENT_ARRAY_BUFFER_BINDING) {
        calls.add("glBindBuffer", &[ELEMENT_ARRAY_BUFFER, buffer]);
    }
}

pub fn add(driver: &Driver, calls: &mut Calls) {
    let names = driver.names("glIsVertexArray");
    calls.add_names(VERTEX_ARRAY, &names);
    driver.run("glBindVertexArray", &[0]);
    add_bound(driver, calls);
    for name in names {
        driver.run("glBindVertexArray", &[name]);
        calls.add("glBindVertexArray", &[name]);
        add_bound(driver, calls);
    }
}
