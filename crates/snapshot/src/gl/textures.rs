//! Textures, with their levels and their parameters, and samplers.

use super::Driver;
use super::borrowed::TEXTURE_TARGETS;
use super::calls::{Calls, bytes_of};
use super::texels::Level;
use alloc::format;
use alloc::vec::Vec;
use framelight_api::gl::*;

const MOST_LEVELS: u32 = 16;

#[rustfmt::skip]
const SAMPLING: [u32; 14] = [
    TEXTURE_MIN_FILTER, TEXTURE_MAG_FILTER, TEXTURE_WRAP_S, TEXTURE_WRAP_T, TEXTURE_WRAP_R, TEXTURE_MIN_LOD, TEXTURE_MAX_LOD,
    TEXTURE_LOD_BIAS, TEXTURE_BORDER_COLOR, TEXTURE_COMPARE_MODE, TEXTURE_COMPARE_FUNC, TEXTURE_MAX_ANISOTROPY,
    TEXTURE_CUBE_MAP_SEAMLESS, TEXTURE_SRGB_DECODE_EXT,
];
#[rustfmt::skip]
const OF_TEXTURE_ALONE: [u32; 9] = [
    TEXTURE_BASE_LEVEL, TEXTURE_MAX_LEVEL, TEXTURE_SWIZZLE_R, TEXTURE_SWIZZLE_G, TEXTURE_SWIZZLE_B, TEXTURE_SWIZZLE_A,
    DEPTH_STENCIL_TEXTURE_MODE, DEPTH_TEXTURE_MODE, GENERATE_MIPMAP,
];

/// Adds a call of `setter` for each of `states` that `getter` knows. Both take `subject` first, and up to four floats.
pub fn copy_vectors(
    driver: &Driver,
    calls: &mut Calls,
    [getter, setter]: [&str; 2],
    subject: u32,
    states: &[u32],
) {
    for &state in states {
        if let Some(values) = driver.values::<f32>(getter, &[subject, state]) {
            calls.add_with(setter, &[subject, state], Some(&bytes_of(&values[..4], f32::to_le_bytes)));
        }
    }
}

/// Binds a texture to its own target, and returns that.
pub fn bind(driver: &Driver, texture: u32) -> Option<u32> {
    // A context that reports no errors would take any target, so the question is asked where it can be.
    let stated =
        driver.number("glGetTextureParameteriv", &[texture, TEXTURE_TARGET]).filter(|&target| target != 0);
    let mut targets = stated.into_iter().chain(TEXTURE_TARGETS.map(|(target, _)| target));
    targets.find(|&target| driver.run("glBindTexture", &[target, texture]))
}

/// How many extents a level has.
fn dimensions(target: u32) -> usize {
    match target {
        TEXTURE_1D => 1,
        TEXTURE_3D | TEXTURE_2D_ARRAY | TEXTURE_CUBE_MAP_ARRAY | TEXTURE_2D_MULTISAMPLE_ARRAY => 3,
        _ => 2,
    }
}

/// Returns whether its texels could be read.
fn add_level(calls: &mut Calls, level: Level, is_immutable: bool) -> bool {
    let count = dimensions(level.face);
    let extents = &level.extents()[..count];
    let internal = level.get(TEXTURE_INTERNAL_FORMAT);
    let is_compressed = level.get(TEXTURE_COMPRESSED) != 0;
    let (format, component) = level.transfer();
    let data = if is_compressed { level.read_compressed() } else { level.read(format, component) };
    let bytes = data.as_ref().map_or(0, |data| data.len() as u32);
    let start = [level.face, level.number];
    let corner = &[0; 3][..count];
    let border = level.get(TEXTURE_BORDER);
    let (stem, arguments) = match (is_immutable, is_compressed) {
        (true, _) | (_, true) if data.is_none() => return false,
        (true, true) => ("CompressedTexSubImage", [&start, corner, extents, &[internal, bytes]].concat()),
        (true, false) => ("TexSubImage", [&start, corner, extents, &[format, component]].concat()),
        (false, true) => ("CompressedTexImage", [&start[..], &[internal], extents, &[0, bytes]].concat()),
        (false, false) => {
            ("TexImage", [&start[..], &[internal], extents, &[border, format, component]].concat())
        }
    };
    calls.add_with(&format!("gl{stem}{count}D"), &arguments, data.as_deref());
    data.is_some()
}

/// Returns whether all its texels could be read.
fn add_images(driver: &Driver, calls: &mut Calls, texture: u32, target: u32) -> bool {
    let faces = match target {
        TEXTURE_CUBE_MAP => TEXTURE_CUBE_MAP_POSITIVE_X..=TEXTURE_CUBE_MAP_NEGATIVE_Z,
        _ => target..=target,
    };
    let first = Level { driver, texture, face: *faces.start(), number: 0 };
    let count = dimensions(target);
    let internal = first.get(TEXTURE_INTERNAL_FORMAT);
    let extents = &first.extents()[..count];
    let get = |state| driver.number("glGetTexParameteriv", &[target, state]).unwrap_or(0);
    let is_immutable = get(TEXTURE_IMMUTABLE_FORMAT) != 0;
    if first.get(TEXTURE_SAMPLES) > 0 {
        let samples = [target, first.get(TEXTURE_SAMPLES), internal];
        let stem = if is_immutable { "TexStorage" } else { "TexImage" };
        let arguments = [&samples, extents, &[first.get(TEXTURE_FIXED_SAMPLE_LOCATIONS)]].concat();
        calls.add(&format!("gl{stem}{count}DMultisample"), &arguments);
        return false;
    }
    let mut levels = Vec::new();
    for number in 0..MOST_LEVELS {
        let own = faces.clone().map(|face| Level { face, number, ..first });
        levels.extend(own.filter(|level| level.get(TEXTURE_WIDTH) > 0));
    }
    if is_immutable {
        let level_count = levels.last().map_or(1, |last| last.number + 1);
        calls.add(&format!("glTexStorage{count}D"), &[&[target, level_count, internal], extents].concat());
    }
    let mut is_whole = true;
    for level in levels {
        is_whole &= add_level(calls, level, is_immutable);
    }
    is_whole
}

fn add_buffer_texture(driver: &Driver, calls: &mut Calls, texture: u32) {
    let level = Level { driver, texture, face: TEXTURE_BUFFER, number: 0 };
    let [internal, buffer, offset, bytes] = [
        TEXTURE_INTERNAL_FORMAT,
        TEXTURE_BUFFER_DATA_STORE_BINDING,
        TEXTURE_BUFFER_OFFSET,
        TEXTURE_BUFFER_SIZE,
    ]
    .map(|state| level.get(state));
    if offset == 0 {
        calls.add("glTexBuffer", &[TEXTURE_BUFFER, internal, buffer]);
    } else {
        calls.add("glTexBufferRange", &[TEXTURE_BUFFER, internal, buffer, offset, bytes]);
    }
}

fn add_bound(driver: &Driver, calls: &mut Calls, texture: u32, target: u32) {
    calls.add("glBindTexture", &[target, texture]);
    if target == TEXTURE_BUFFER {
        add_buffer_texture(driver, calls, texture);
    } else {
        if !add_images(driver, calls, texture, target) {
            calls.add_missing(&format!("the texels of texture {texture}"));
        }
        let functions = ["glGetTexParameterfv", "glTexParameterfv"];
        copy_vectors(driver, calls, functions, target, &SAMPLING);
        copy_vectors(driver, calls, functions, target, &OF_TEXTURE_ALONE);
    }
    calls.add("glBindTexture", &[target, 0]);
}

pub fn add(driver: &Driver, calls: &mut Calls) {
    let names = driver.names("glIsTexture");
    calls.add_names(TEXTURE, &names);
    for name in names {
        match bind(driver, name) {
            Some(target) => add_bound(driver, calls, name, target),
            None => calls.add_missing(&format!("texture {name}, which is an external one")),
        }
    }
    // The oldest programs put their images in the default textures.
    for target in [TEXTURE_1D, TEXTURE_2D] {
        if driver.run("glBindTexture", &[target, 0]) {
            add_bound(driver, calls, 0, target);
        }
    }
}

pub fn add_samplers(driver: &Driver, calls: &mut Calls) {
    let names = driver.names("glIsSampler");
    calls.add_names(SAMPLER, &names);
    for name in names {
        copy_vectors(driver, calls, ["glGetSamplerParameterfv", "glSamplerParameterfv"], name, &SAMPLING);
    }
}
