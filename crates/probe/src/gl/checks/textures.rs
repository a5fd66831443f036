//! Textures that a draw samples although they are incomplete. That is no error: they read as black.

use super::programs::Inputs;
use crate::core::call::Call;
use crate::gl::tracker::StateQueries;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use framelight_api::gl::*;
use framelight_wire::remark::Observation;

pub struct Target {
    name: u32,
    binding: u32,
    /// How many of its extents halve from level to level.
    shrinking: usize,
    samplers: &'static [u32],
}

/// Those that fixed functions have come first, in their order of precedence.
#[rustfmt::skip]
const TARGETS: [Target; 6] = {
    const fn target(name: u32, binding: u32, shrinking: usize, samplers: &'static [u32]) -> Target {
        Target { name, binding, shrinking, samplers }
    }
    [
        target(TEXTURE_CUBE_MAP, TEXTURE_BINDING_CUBE_MAP, 2, &[SAMPLER_CUBE, SAMPLER_CUBE_SHADOW, INT_SAMPLER_CUBE, UNSIGNED_INT_SAMPLER_CUBE]),
        target(TEXTURE_3D, TEXTURE_BINDING_3D, 3, &[SAMPLER_3D, INT_SAMPLER_3D, UNSIGNED_INT_SAMPLER_3D]),
        target(TEXTURE_2D, TEXTURE_BINDING_2D, 2, &[SAMPLER_2D, SAMPLER_2D_SHADOW, INT_SAMPLER_2D, UNSIGNED_INT_SAMPLER_2D]),
        target(TEXTURE_1D, TEXTURE_BINDING_1D, 1, &[SAMPLER_1D, SAMPLER_1D_SHADOW, INT_SAMPLER_1D, UNSIGNED_INT_SAMPLER_1D]),
        target(TEXTURE_1D_ARRAY, TEXTURE_BINDING_1D_ARRAY, 1, &[SAMPLER_1D_ARRAY, SAMPLER_1D_ARRAY_SHADOW, INT_SAMPLER_1D_ARRAY, UNSIGNED_INT_SAMPLER_1D_ARRAY]),
        target(TEXTURE_2D_ARRAY, TEXTURE_BINDING_2D_ARRAY, 2, &[SAMPLER_2D_ARRAY, SAMPLER_2D_ARRAY_SHADOW, INT_SAMPLER_2D_ARRAY, UNSIGNED_INT_SAMPLER_2D_ARRAY]),
    ]
};

pub fn target_of_sampler(kind: u32) -> Option<&'static Target> {
    TARGETS.iter().find(|target| target.samplers.contains(&kind))
}

/// The one that fixed functions use on the active unit.
pub fn enabled_target(gl: &StateQueries) -> Option<&'static Target> {
    let known = if gl.has(13, u8::MAX) { &TARGETS[..4] } else { &TARGETS[2..3] };
    known.iter().find(|target| gl.is_enabled(target.name))
}

pub fn on_unit<R>(gl: &StateQueries, unit: u32, action: impl FnOnce() -> R) -> R {
    let active =
        gl.has(13, 11).then(|| gl.number(ACTIVE_TEXTURE)).filter(|&active| active != TEXTURE0 + unit);
    let Some(active) = active else { return action() };
    gl.glActiveTexture(TEXTURE0 + unit);
    let result = action();
    gl.glActiveTexture(active);
    result
}

/// What the texture that is bound to `target` lacks.
fn lack(gl: &StateQueries, target: &Target) -> Option<String> {
    let sampler = if gl.has(33, 30) { gl.number(SAMPLER_BINDING) } else { 0 };
    let filter =
        |name| if sampler == 0 { gl.of_texture(target.name, name) } else { gl.of_sampler(sampler, name) };
    let cube = TEXTURE_CUBE_MAP_POSITIVE_X..=TEXTURE_CUBE_MAP_NEGATIVE_Z;
    let faces = if target.name == TEXTURE_CUBE_MAP { cube } else { target.name..=target.name };
    let image = |face, level| {
        [TEXTURE_WIDTH, TEXTURE_HEIGHT, TEXTURE_DEPTH, TEXTURE_INTERNAL_FORMAT]
            .map(|name| gl.of_level(face, level, name))
    };

    let is_immutable = gl.has(42, 30) && gl.of_texture(target.name, TEXTURE_IMMUTABLE_FORMAT) != 0;
    let base = if is_immutable { 0 } else { gl.of_texture(target.name, TEXTURE_BASE_LEVEL) };
    let first = image(*faces.start(), base);
    let shrink = filter(TEXTURE_MIN_FILTER);
    if first[0] == 0 {
        return Some(format!("it has no image at its base level, {base}"));
    }
    let holds_integers =
        gl.has(30, 31) && [INT, UNSIGNED_INT].contains(&gl.of_level(*faces.start(), base, TEXTURE_RED_TYPE));
    if holds_integers
        && (filter(TEXTURE_MAG_FILTER) != NEAREST || ![NEAREST, NEAREST_MIPMAP_NEAREST].contains(&shrink))
    {
        return Some("it holds integers, and its filters are not GL_NEAREST".into());
    } else if is_immutable {
        return None;
    }
    let smallest = base + first[..target.shrinking].iter().max()?.ilog2();
    let last = if [NEAREST, LINEAR].contains(&shrink) {
        base
    } else {
        smallest.min(gl.of_texture(target.name, TEXTURE_MAX_LEVEL))
    };
    (base..=last).flat_map(|level| faces.clone().map(move |face| (face, level))).find_map(|(face, level)| {
        let mut expected = first;
        for extent in &mut expected[..target.shrinking] {
            *extent = (*extent >> (level - base)).max(1);
        }
        let found = Some(image(face, level)).filter(|&found| found != expected)?;
        Some(match found[0] {
            _ if level == base => "its six faces are not all alike".into(),
            0 => format!("its minification filter needs mipmaps, and level {level} is missing"),
            _ if found[3] != first[3] => format!("its level {level} has another format than its base level"),
            width => format!(
                "its level {level} is {width} by {}, and should be {} by {}",
                found[1], expected[0], expected[1]
            ),
        })
    })
}

/// The last draw's incomplete textures, for as long as they hold: each with what it lacks.
#[derive(Default)]
pub struct Incomplete(Option<Vec<(Observation, String)>>);

impl Incomplete {
    pub fn follow(&mut self, call: Call) {
        if !call.function.effects().keeps_textures {
            self.0 = None;
        }
    }

    pub fn of_draw(&mut self, gl: &StateQueries, inputs: &Inputs) -> &[(Observation, String)] {
        let examine = |&(place, target): &(u32, &Target)| {
            let unit = if inputs.program == 0 { place } else { gl.uniform(inputs.program, place) };
            on_unit(gl, unit, || {
                // Leaving a sampler with no texture is common, where the shader will not reach it.
                let texture = Some(gl.number(target.binding)).filter(|&name| name != 0)?;
                Some((Observation::IncompleteTexture { texture, unit }, lack(gl, target)?))
            })
        };
        self.0.get_or_insert_with(|| {
            inputs.samplers.iter().filter(|_| gl.has(12, 31)).filter_map(examine).collect()
        })
    }
}
