//! The state of the fixed function: lights, materials, fog, planes, texture environments and matrices.

use super::Driver;
use super::calls::{Calls, bytes_of};
use super::textures::copy_vectors;
use alloc::vec::Vec;
use framelight_api::gl::*;

#[rustfmt::skip]
const OF_LIGHT: [u32; 10] = [
    AMBIENT, DIFFUSE, SPECULAR, POSITION, SPOT_DIRECTION, SPOT_EXPONENT, SPOT_CUTOFF, CONSTANT_ATTENUATION, LINEAR_ATTENUATION,
    QUADRATIC_ATTENUATION,
];
#[rustfmt::skip]
const OF_ENVIRONMENT: [u32; 18] = [
    TEXTURE_ENV_MODE, TEXTURE_ENV_COLOR, COMBINE_RGB, COMBINE_ALPHA, RGB_SCALE, ALPHA_SCALE, SRC0_RGB, SRC1_RGB, SRC2_RGB,
    SRC0_ALPHA, SRC1_ALPHA, SRC2_ALPHA, OPERAND0_RGB, OPERAND1_RGB, OPERAND2_RGB, OPERAND0_ALPHA, OPERAND1_ALPHA, OPERAND2_ALPHA,
];
#[rustfmt::skip]
const UNIT_SWITCHES: [u32; 9] = [
    TEXTURE_1D, TEXTURE_2D, TEXTURE_3D, TEXTURE_CUBE_MAP, TEXTURE_RECTANGLE, TEXTURE_GEN_S, TEXTURE_GEN_T, TEXTURE_GEN_R, TEXTURE_GEN_Q,
];
/// Each function takes one of its states, and that state's values.
#[rustfmt::skip]
const VECTORS: [(&str, &[u32]); 3] = [
    ("glFogfv", &[FOG_MODE, FOG_DENSITY, FOG_START, FOG_END, FOG_COLOR, FOG_COORD_SRC]),
    ("glLightModelfv", &[LIGHT_MODEL_AMBIENT, LIGHT_MODEL_LOCAL_VIEWER, LIGHT_MODEL_TWO_SIDE, LIGHT_MODEL_COLOR_CONTROL]),
    ("glPointParameterfv", &[POINT_SIZE_MIN, POINT_SIZE_MAX, POINT_DISTANCE_ATTENUATION, POINT_FADE_THRESHOLD_SIZE, POINT_SPRITE_COORD_ORIGIN]),
];

/// Only the top of a stack can be asked for, so it is taken apart and put together again.
fn add_matrices(driver: &Driver, calls: &mut Calls, mode: u32, matrix: u32, depth: u32) {
    let mut stack = Vec::new();
    driver.run("glMatrixMode", &[mode]);
    for level in 0..driver.integer(depth) {
        if level > 0 {
            driver.run("glPopMatrix", &[]);
        }
        stack.extend(driver.values::<f32>("glGetFloatv", &[matrix]));
    }
    calls.add("glMatrixMode", &[mode]);
    for (level, values) in stack.iter().rev().enumerate() {
        if level > 0 {
            driver.run("glPushMatrix", &[]);
            // SAFETY: it reads a matrix.
            unsafe { driver.try_call("glLoadMatrixf", &[], &[values.as_ptr() as usize]) };
            calls.add("glPushMatrix", &[]);
        }
        calls.add_with("glLoadMatrixf", &[], Some(&bytes_of(values, f32::to_le_bytes)));
    }
}

fn add_unit(driver: &Driver, calls: &mut Calls, unit: u32) {
    driver.run("glActiveTexture", &[unit]);
    calls.add("glActiveTexture", &[unit]);
    for switch in
        UNIT_SWITCHES.into_iter().filter(|&switch| driver.is("glIsEnabled", &[switch]) == Some(true))
    {
        calls.add("glEnable", &[switch]);
    }
    let environment = ["glGetTexEnvfv", "glTexEnvfv"];
    copy_vectors(driver, calls, environment, TEXTURE_ENV, &OF_ENVIRONMENT);
    copy_vectors(driver, calls, environment, TEXTURE_FILTER_CONTROL, &[TEXTURE_LOD_BIAS]);
    copy_vectors(driver, calls, environment, POINT_SPRITE, &[COORD_REPLACE]);
    for coordinate in S..=Q {
        let states = [TEXTURE_GEN_MODE, OBJECT_PLANE, EYE_PLANE];
        copy_vectors(driver, calls, ["glGetTexGenfv", "glTexGenfv"], coordinate, &states);
    }
    if let Some(values) = driver.values::<f32>("glGetFloatv", &[CURRENT_TEXTURE_COORDS]) {
        calls.add_converted("glMultiTexCoord4f", &[unit], &values.map(|value| (0, value)));
    }
    add_matrices(driver, calls, TEXTURE, TEXTURE_MATRIX, TEXTURE_STACK_DEPTH);
}

fn add_planes(driver: &Driver, calls: &mut Calls) {
    for plane in (CLIP_PLANE0..).take(driver.integer(MAX_CLIP_PLANES) as usize) {
        if let Some(equation) = driver.values::<f64>("glGetClipPlane", &[plane]) {
            calls.add_with("glClipPlane", &[plane], Some(&bytes_of(&equation[..4], f64::to_le_bytes)));
        }
    }
}

fn add_stipple(driver: &Driver, calls: &mut Calls) {
    let mut stipple = [0u8; 128];
    let is_plain =
        driver.integer(PACK_ROW_LENGTH) + driver.integer(PACK_SKIP_ROWS) + driver.integer(PACK_SKIP_PIXELS)
            == 0
            && driver.integer(PACK_ALIGNMENT) <= 4
            && driver.integer(PIXEL_PACK_BUFFER_BINDING) == 0;
    if is_plain
        // SAFETY: there is room for 32 by 32 bits, which those settings pack with no room between them.
        && unsafe { driver.try_call("glGetPolygonStipple", &[], &[stipple.as_mut_ptr() as usize]) }.is_some()
    {
        calls.add_with("glPolygonStipple", &[], Some(&stipple));
    }
}

pub fn add(driver: &Driver, calls: &mut Calls) {
    let Some(mode) = driver.number("glGetIntegerv", &[MATRIX_MODE]) else { return };
    // Positions and planes are told in eye coordinates, so they are given while the model-view matrix changes nothing.
    calls.add("glMatrixMode", &[MODELVIEW]);
    calls.add("glLoadIdentity", &[]);
    for light in (LIGHT0..).take(driver.integer(MAX_LIGHTS) as usize) {
        copy_vectors(driver, calls, ["glGetLightfv", "glLightfv"], light, &OF_LIGHT);
    }
    for face in [FRONT, BACK] {
        let states = [AMBIENT, DIFFUSE, SPECULAR, EMISSION, SHININESS];
        copy_vectors(driver, calls, ["glGetMaterialfv", "glMaterialfv"], face, &states);
    }
    for (setter, states) in VECTORS {
        for &state in states {
            if let Some(values) = driver.values::<f32>("glGetFloatv", &[state]) {
                calls.add_with(setter, &[state], Some(&bytes_of(&values[..4], f32::to_le_bytes)));
            }
        }
    }
    add_planes(driver, calls);
    add_stipple(driver, calls);
    let active = driver.integer(ACTIVE_TEXTURE);
    for unit in
        (TEXTURE0..).take(driver.integer(MAX_TEXTURE_COORDS).max(driver.integer(MAX_TEXTURE_UNITS)) as usize)
    {
        add_unit(driver, calls, unit);
    }
    driver.run("glActiveTexture", &[active]);
    add_matrices(driver, calls, PROJECTION, PROJECTION_MATRIX, PROJECTION_STACK_DEPTH);
    add_matrices(driver, calls, MODELVIEW, MODELVIEW_MATRIX, MODELVIEW_STACK_DEPTH);
    driver.run("glMatrixMode", &[mode]);
    calls.add("glMatrixMode", &[mode]);
    if driver.integer(ATTRIB_STACK_DEPTH) + driver.integer(CLIENT_ATTRIB_STACK_DEPTH) > 0 {
        calls.add_missing("the state that `glPushAttrib` has saved");
    }
}
