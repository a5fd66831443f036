//! Which arrays and textures a draw uses. One that is enabled or bound, but not used, does no harm.

use super::textures::{self, Target};
use crate::core::call::Call;
use crate::gl::tracker::StateQueries;
use crate::gl::tracker::vertices::{FIRST_GENERIC, FIRST_UNIT, SLOTS};
use alloc::collections::BTreeMap;
use alloc::rc::Rc;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use framelight_api::{Role, ShaderSource, gl};

/// In any context, since they may share programs.
static LINKS: AtomicU32 = AtomicU32::new(0);

#[derive(Default)]
pub struct Inputs {
    pub program: u32,
    /// A bit for each slot of a vertex array.
    pub arrays: u64,
    /// A sampler's location or, with no program, a unit.
    pub samplers: Vec<(u32, &'static Target)>,
}

#[derive(Default)]
pub struct InputCache {
    links: u32,
    programs: BTreeMap<u32, Rc<Inputs>>,
}

fn of_program(gl: &StateQueries, program: u32) -> Inputs {
    let mut arrays = 0;
    gl.for_each_attribute(program, |_, location, kind| {
        let columns = match kind {
            gl::FLOAT_MAT2 | gl::FLOAT_MAT2x3 | gl::FLOAT_MAT2x4 => 2,
            gl::FLOAT_MAT3 | gl::FLOAT_MAT3x2 | gl::FLOAT_MAT3x4 => 3,
            gl::FLOAT_MAT4 | gl::FLOAT_MAT4x2 | gl::FLOAT_MAT4x3 => 4,
            _ => 1,
        };
        for slot in (FIRST_GENERIC + location..SLOTS).take(columns) {
            arrays |= 1 << slot;
        }
    });
    Inputs { program, arrays, samplers: gl.uniforms(program, textures::target_of_sampler) }
}

fn has_fixed_functions(gl: &StateQueries) -> bool {
    if gl.is_es {
        gl.version < 20
    } else if gl.version >= 32 {
        gl.number(gl::CONTEXT_PROFILE_MASK) & gl::CONTEXT_CORE_PROFILE_BIT == 0
    } else {
        gl.version < 31
    }
}

fn of_fixed_functions(gl: &StateQueries) -> Inputs {
    // Positions, normals and colours.
    let mut inputs =
        Inputs { arrays: 0b101 | u64::from(gl.is_enabled(gl::LIGHTING)) << 1, ..Inputs::default() };
    let units = if gl.has(13, 11) { gl.number(gl::MAX_TEXTURE_UNITS) } else { 1 };
    for unit in 0..units.min(FIRST_GENERIC - FIRST_UNIT) {
        if let Some(target) = textures::on_unit(gl, unit, || textures::enabled_target(gl)) {
            inputs.samplers.push((unit, target));
            inputs.arrays |= 1 << (FIRST_UNIT + unit);
        }
    }
    inputs
}

impl InputCache {
    pub fn follow(&self, call: Call) {
        let purpose = call.function.effects().purpose;
        if purpose.role == Role::LinkProgram || purpose.source == Some(ShaderSource::Program) {
            LINKS.fetch_add(1, Relaxed);
        }
    }

    pub fn current(&mut self, gl: &StateQueries) -> Rc<Inputs> {
        if core::mem::replace(&mut self.links, LINKS.load(Relaxed)) != self.links {
            self.programs.clear();
        }
        let program = if gl.has(20, 20) { gl.number(gl::CURRENT_PROGRAM) } else { 0 };
        match program {
            0 if has_fixed_functions(gl)
                && !(gl.has(41, 31) && gl.number(gl::PROGRAM_PIPELINE_BINDING) != 0) =>
            {
                of_fixed_functions(gl).into()
            }
            0 => Rc::default(),
            program => self.programs.entry(program).or_insert_with(|| of_program(gl, program).into()).clone(),
        }
    }
}
