//! The switches, the settings and the bindings of a context.

use super::Driver;
use super::borrowed::{BINDINGS, PACK_SETTINGS, TEXTURE_TARGETS};
use super::calls::{Calls, bytes_of};
use alloc::vec::Vec;
use framelight_api::gl::*;

#[rustfmt::skip]
const SWITCHES: [u32; 46] = [
    ALPHA_TEST, AUTO_NORMAL, BLEND, COLOR_LOGIC_OP, COLOR_MATERIAL, COLOR_SUM, CULL_FACE, DEPTH_CLAMP, DEPTH_TEST, DITHER, FOG,
    FRAGMENT_PROGRAM_ARB, FRAMEBUFFER_SRGB, LIGHTING, LINE_SMOOTH, LINE_STIPPLE, MULTISAMPLE, NORMALIZE, POINT_SMOOTH,
    POINT_SPRITE, POLYGON_OFFSET_FILL, POLYGON_OFFSET_LINE, POLYGON_OFFSET_POINT, POLYGON_SMOOTH, POLYGON_STIPPLE,
    PRIMITIVE_RESTART, PRIMITIVE_RESTART_FIXED_INDEX, PROGRAM_POINT_SIZE, RASTERIZER_DISCARD, RESCALE_NORMAL,
    SAMPLE_ALPHA_TO_COVERAGE, SAMPLE_ALPHA_TO_ONE, SAMPLE_COVERAGE, SAMPLE_MASK, SAMPLE_SHADING, SCISSOR_TEST, STENCIL_TEST,
    TEXTURE_CUBE_MAP_SEAMLESS, VERTEX_PROGRAM_ARB, VERTEX_PROGRAM_TWO_SIDE, DEPTH_BOUNDS_TEST_EXT, BLEND_ADVANCED_COHERENT_KHR,
    MAP1_VERTEX_3, MAP1_VERTEX_4, MAP2_VERTEX_3, MAP2_VERTEX_4,
];

/// A function, its leading arguments, and the states whose values are the others. A state that comes alone gives
/// as many values as the function takes.
type Setting = (&'static str, &'static [u32], &'static [u32]);

/// Where two set the same state, the later is the newer function, which an older context ignores.
#[rustfmt::skip]
const SETTINGS: &[Setting] = &[
    ("glViewport", &[], &[VIEWPORT]),
    ("glScissor", &[], &[SCISSOR_BOX]),
    ("glDepthRange", &[], &[DEPTH_RANGE]),
    ("glDepthRangef", &[], &[DEPTH_RANGE]),
    ("glClipControl", &[], &[CLIP_ORIGIN, CLIP_DEPTH_MODE]),
    ("glClearColor", &[], &[COLOR_CLEAR_VALUE]),
    ("glClearDepth", &[], &[DEPTH_CLEAR_VALUE]),
    ("glClearDepthf", &[], &[DEPTH_CLEAR_VALUE]),
    ("glClearStencil", &[], &[STENCIL_CLEAR_VALUE]),
    ("glColorMask", &[], &[COLOR_WRITEMASK]),
    ("glDepthMask", &[], &[DEPTH_WRITEMASK]),
    ("glDepthFunc", &[], &[DEPTH_FUNC]),
    ("glDepthBoundsEXT", &[], &[DEPTH_BOUNDS_EXT]),
    ("glBlendColor", &[], &[BLEND_COLOR]),
    ("glBlendFunc", &[], &[BLEND_SRC, BLEND_DST]),
    ("glBlendFuncSeparate", &[], &[BLEND_SRC_RGB, BLEND_DST_RGB, BLEND_SRC_ALPHA, BLEND_DST_ALPHA]),
    ("glBlendEquation", &[], &[BLEND_EQUATION]),
    ("glBlendEquationSeparate", &[], &[BLEND_EQUATION_RGB, BLEND_EQUATION_ALPHA]),
    ("glLogicOp", &[], &[LOGIC_OP_MODE]),
    ("glStencilFunc", &[], &[STENCIL_FUNC, STENCIL_REF, STENCIL_VALUE_MASK]),
    ("glStencilOp", &[], &[STENCIL_FAIL, STENCIL_PASS_DEPTH_FAIL, STENCIL_PASS_DEPTH_PASS]),
    ("glStencilMask", &[], &[STENCIL_WRITEMASK]),
    ("glStencilFuncSeparate", &[BACK], &[STENCIL_BACK_FUNC, STENCIL_BACK_REF, STENCIL_BACK_VALUE_MASK]),
    ("glStencilOpSeparate", &[BACK], &[STENCIL_BACK_FAIL, STENCIL_BACK_PASS_DEPTH_FAIL, STENCIL_BACK_PASS_DEPTH_PASS]),
    ("glStencilMaskSeparate", &[BACK], &[STENCIL_BACK_WRITEMASK]),
    ("glCullFace", &[], &[CULL_FACE_MODE]),
    ("glFrontFace", &[], &[FRONT_FACE]),
    ("glPolygonMode", &[FRONT_AND_BACK], &[POLYGON_MODE]),
    ("glPolygonOffset", &[], &[POLYGON_OFFSET_FACTOR, POLYGON_OFFSET_UNITS]),
    ("glPolygonOffsetClamp", &[], &[POLYGON_OFFSET_FACTOR, POLYGON_OFFSET_UNITS, POLYGON_OFFSET_CLAMP]),
    ("glLineWidth", &[], &[LINE_WIDTH]),
    ("glLineStipple", &[], &[LINE_STIPPLE_REPEAT, LINE_STIPPLE_PATTERN]),
    ("glPointSize", &[], &[POINT_SIZE]),
    ("glProvokingVertex", &[], &[PROVOKING_VERTEX]),
    ("glPrimitiveRestartIndex", &[], &[PRIMITIVE_RESTART_INDEX]),
    ("glPatchParameteri", &[PATCH_VERTICES], &[PATCH_VERTICES]),
    ("glSampleCoverage", &[], &[SAMPLE_COVERAGE_VALUE, SAMPLE_COVERAGE_INVERT]),
    ("glMinSampleShading", &[], &[MIN_SAMPLE_SHADING_VALUE]),
    ("glClampColor", &[CLAMP_VERTEX_COLOR], &[CLAMP_VERTEX_COLOR]),
    ("glClampColor", &[CLAMP_FRAGMENT_COLOR], &[CLAMP_FRAGMENT_COLOR]),
    ("glClampColor", &[CLAMP_READ_COLOR], &[CLAMP_READ_COLOR]),
    ("glHint", &[PERSPECTIVE_CORRECTION_HINT], &[PERSPECTIVE_CORRECTION_HINT]),
    ("glHint", &[FOG_HINT], &[FOG_HINT]),
    ("glHint", &[GENERATE_MIPMAP_HINT], &[GENERATE_MIPMAP_HINT]),
    ("glAlphaFunc", &[], &[ALPHA_TEST_FUNC, ALPHA_TEST_REF]),
    ("glShadeModel", &[], &[SHADE_MODEL]),
    ("glColorMaterial", &[], &[COLOR_MATERIAL_FACE, COLOR_MATERIAL_PARAMETER]),
    ("glColor4f", &[], &[CURRENT_COLOR]),
    ("glSecondaryColor3f", &[], &[CURRENT_SECONDARY_COLOR]),
    ("glNormal3f", &[], &[CURRENT_NORMAL]),
    ("glListBase", &[], &[LIST_BASE]),
    ("glPixelZoom", &[], &[ZOOM_X, ZOOM_Y]),
    ("glUseProgram", &[], &[CURRENT_PROGRAM]),
    ("glBindProgramPipeline", &[], &[PROGRAM_PIPELINE_BINDING]),
    ("glBindBuffer", &[PIXEL_UNPACK_BUFFER], &[PIXEL_UNPACK_BUFFER_BINDING]),
    ("glBindBuffer", &[COPY_READ_BUFFER], &[COPY_READ_BUFFER_BINDING]),
    ("glBindBuffer", &[COPY_WRITE_BUFFER], &[COPY_WRITE_BUFFER_BINDING]),
    ("glBindBuffer", &[DRAW_INDIRECT_BUFFER], &[DRAW_INDIRECT_BUFFER_BINDING]),
    ("glBindBuffer", &[DISPATCH_INDIRECT_BUFFER], &[DISPATCH_INDIRECT_BUFFER_BINDING]),
    ("glBindBuffer", &[PARAMETER_BUFFER], &[PARAMETER_BUFFER_BINDING]),
    ("glBindBuffer", &[QUERY_BUFFER], &[QUERY_BUFFER_BINDING]),
    ("glBindBuffer", &[TEXTURE_BUFFER], &[TEXTURE_BUFFER_BINDING]),
    ("glActiveTexture", &[], &[ACTIVE_TEXTURE]),
];

/// The settings that each draw buffer or viewport has of its own, with the state that counts those.
#[rustfmt::skip]
const INDEXED_SETTINGS: [(u32, &str, &[u32]); 6] = [
    (MAX_DRAW_BUFFERS, "glColorMaski", &[COLOR_WRITEMASK]),
    (MAX_DRAW_BUFFERS, "glBlendFuncSeparatei", &[BLEND_SRC_RGB, BLEND_DST_RGB, BLEND_SRC_ALPHA, BLEND_DST_ALPHA]),
    (MAX_DRAW_BUFFERS, "glBlendEquationSeparatei", &[BLEND_EQUATION_RGB, BLEND_EQUATION_ALPHA]),
    (MAX_VIEWPORTS, "glViewportIndexedf", &[VIEWPORT]),
    (MAX_VIEWPORTS, "glScissorIndexed", &[SCISSOR_BOX]),
    (MAX_VIEWPORTS, "glDepthRangeIndexed", &[DEPTH_RANGE]),
];

/// Each target with its binding, its start, its size, and the state that counts its indices.
#[rustfmt::skip]
const INDEXED_BUFFERS: [[u32; 5]; 4] = [
    [UNIFORM_BUFFER, UNIFORM_BUFFER_BINDING, UNIFORM_BUFFER_START, UNIFORM_BUFFER_SIZE, MAX_UNIFORM_BUFFER_BINDINGS],
    [SHADER_STORAGE_BUFFER, SHADER_STORAGE_BUFFER_BINDING, SHADER_STORAGE_BUFFER_START, SHADER_STORAGE_BUFFER_SIZE, MAX_SHADER_STORAGE_BUFFER_BINDINGS],
    [ATOMIC_COUNTER_BUFFER, ATOMIC_COUNTER_BUFFER_BINDING, ATOMIC_COUNTER_BUFFER_START, ATOMIC_COUNTER_BUFFER_SIZE, MAX_ATOMIC_COUNTER_BUFFER_BINDINGS],
    [
        TRANSFORM_FEEDBACK_BUFFER, TRANSFORM_FEEDBACK_BUFFER_BINDING, TRANSFORM_FEEDBACK_BUFFER_START, TRANSFORM_FEEDBACK_BUFFER_SIZE,
        MAX_TRANSFORM_FEEDBACK_SEPARATE_ATTRIBS,
    ],
];

#[rustfmt::skip]
pub const UNPACK_SETTINGS: [u32; 8] = [
    UNPACK_ALIGNMENT, UNPACK_ROW_LENGTH, UNPACK_IMAGE_HEIGHT, UNPACK_SKIP_PIXELS, UNPACK_SKIP_ROWS, UNPACK_SKIP_IMAGES,
    UNPACK_SWAP_BYTES, UNPACK_LSB_FIRST,
];

/// Each value as an integer and as a float. `index` is that of a draw buffer or a viewport.
fn values(driver: &Driver, states: &[u32], index: Option<u32>) -> Option<Vec<(u32, f32)>> {
    let [integers, floats] =
        if index.is_some() { ["glGetIntegeri_v", "glGetFloati_v"] } else { ["glGetIntegerv", "glGetFloatv"] };
    let count = if states.len() == 1 { 4 } else { 1 };
    let mut found = Vec::new();
    for &state in states {
        let arguments = [&[state], index.as_slice()].concat();
        let own_floats = driver.values::<f32>(floats, &arguments).unwrap_or_default();
        found.extend(driver.values::<u32>(integers, &arguments)?.into_iter().zip(own_floats).take(count));
    }
    Some(found)
}

fn add_setting(driver: &Driver, calls: &mut Calls, setter: &str, leading: &[u32], states: &[u32]) {
    if let Some(values) = values(driver, states, None) {
        calls.add_converted(setter, leading, &values);
    }
}

fn add_switches(driver: &Driver, calls: &mut Calls) {
    let lights = (LIGHT0..).take(driver.integer(MAX_LIGHTS) as usize);
    let planes = (CLIP_PLANE0..).take(driver.integer(MAX_CLIP_PLANES) as usize);
    for switch in SWITCHES.into_iter().chain(lights).chain(planes) {
        if let Some(is_enabled) = driver.is("glIsEnabled", &[switch]) {
            calls.add(if is_enabled { "glEnable" } else { "glDisable" }, &[switch]);
        }
    }
}

/// Setting a state with no index has set them all as the first is.
fn add_indexed_settings(driver: &Driver, calls: &mut Calls) {
    for (limit, setter, states) in INDEXED_SETTINGS {
        let first = values(driver, states, Some(0));
        for index in 1..driver.integer(limit) {
            if let Some(own) = values(driver, states, Some(index)).filter(|own| Some(own) != first.as_ref()) {
                calls.add_converted(setter, &[index], &own);
            }
        }
    }
    let blends = |index| driver.is("glIsEnabledi", &[BLEND, index]);
    for index in (1..driver.integer(MAX_DRAW_BUFFERS)).filter(|&index| blends(index) != blends(0)) {
        calls.add(if blends(index) == Some(true) { "glEnablei" } else { "glDisablei" }, &[BLEND, index]);
    }
    if let Some(mask) = driver.number("glGetIntegeri_v", &[SAMPLE_MASK_VALUE, 0]) {
        calls.add("glSampleMaski", &[0, mask]);
    }
}

fn add_indexed_buffers(driver: &Driver, calls: &mut Calls, [target, binding, start, size, limit]: [u32; 5]) {
    for index in 0..driver.integer(limit) {
        let get = |state| driver.values::<u64>("glGetInteger64i_v", &[state, index]).unwrap_or_default()[0];
        let buffer = driver.number("glGetIntegeri_v", &[binding, index]).unwrap_or(0);
        if buffer == 0 {
            continue;
        } else if get(size) == 0 {
            calls.add("glBindBufferBase", &[target, index, buffer]);
        } else {
            calls.add_words(
                "glBindBufferRange",
                &[target.into(), index.into(), buffer.into(), get(start), get(size)],
                None,
            );
        }
    }
    add_setting(driver, calls, "glBindBuffer", &[target], &[binding]);
}

/// Each has its own bindings of buffers.
fn add_transform_feedbacks(driver: &Driver, calls: &mut Calls) {
    let names = driver.names("glIsTransformFeedback");
    calls.add_names(TRANSFORM_FEEDBACK, &names);
    let bound = driver.integer(TRANSFORM_FEEDBACK_BINDING);
    for name in names.into_iter().chain([0, bound]) {
        if driver.run("glBindTransformFeedback", &[TRANSFORM_FEEDBACK, name]) {
            calls.add("glBindTransformFeedback", &[TRANSFORM_FEEDBACK, name]);
            add_indexed_buffers(driver, calls, INDEXED_BUFFERS[3]);
        }
    }
}

fn add_units(driver: &Driver, calls: &mut Calls) {
    let active = driver.integer(ACTIVE_TEXTURE);
    let units = driver.integer(MAX_COMBINED_TEXTURE_IMAGE_UNITS).max(driver.integer(MAX_TEXTURE_UNITS));
    for unit in 0..units.max(1) {
        driver.run("glActiveTexture", &[TEXTURE0 + unit]);
        for (target, binding) in TEXTURE_TARGETS {
            if let texture @ 1.. = driver.integer(binding) {
                calls.add("glActiveTexture", &[TEXTURE0 + unit]);
                calls.add("glBindTexture", &[target, texture]);
            }
        }
        if let sampler @ 1.. = driver.integer(SAMPLER_BINDING) {
            calls.add("glBindSampler", &[unit, sampler]);
        }
    }
    driver.run("glActiveTexture", &[active]);
    let states = [
        IMAGE_BINDING_NAME,
        IMAGE_BINDING_LEVEL,
        IMAGE_BINDING_LAYERED,
        IMAGE_BINDING_LAYER,
        IMAGE_BINDING_ACCESS,
        IMAGE_BINDING_FORMAT,
    ];
    for unit in 0..driver.integer(MAX_IMAGE_UNITS) {
        if let Some(values) = values(driver, &states, Some(unit)).filter(|values| values[0].0 != 0) {
            calls.add_converted("glBindImageTexture", &[unit], &values);
        }
    }
}

fn add_current_attributes(driver: &Driver, calls: &mut Calls) {
    for index in 0..driver.integer(MAX_VERTEX_ATTRIBS) {
        let values = driver.values::<f32>("glGetVertexAttribfv", &[index, CURRENT_VERTEX_ATTRIB]);
        if let Some(values) = values.filter(|values| values[..4] != [0.0, 0.0, 0.0, 1.0]) {
            calls.add_with("glVertexAttrib4fv", &[index], Some(&bytes_of(&values[..4], f32::to_le_bytes)));
        }
    }
}

pub fn add(driver: &Driver, calls: &mut Calls) {
    add_units(driver, calls);
    add_current_attributes(driver, calls);
    for buffers in INDEXED_BUFFERS {
        add_indexed_buffers(driver, calls, buffers);
    }
    add_transform_feedbacks(driver, calls);
    for &(setter, leading, states) in SETTINGS {
        add_setting(driver, calls, setter, leading, states);
    }
    for (state, setter, leading) in BINDINGS {
        add_setting(driver, calls, setter, leading, &[state]);
    }
    for setting in UNPACK_SETTINGS.into_iter().chain(PACK_SETTINGS.map(|(setting, _)| setting)) {
        add_setting(driver, calls, "glPixelStorei", &[setting], &[setting]);
    }
    add_switches(driver, calls);
    add_indexed_settings(driver, calls);
}
