//! Times each range of a replay while one stage of the GPU is starved. The pictures are then wrong.
//!
//! The GPU is waited for only at the edges of the ranges that are timed, so that draws overlap as they did.

use super::ranges::{Bound, Edge, RangeFinder};
use super::starving::{one_triangle, scissor_everything, without_fragments};
use super::{for_each_planned, live};
use crate::gl::functions::Gl;
use crate::gl::plan::Plan;
use crate::gl::player::Player;
use crate::gl::window_system::Binding;
use crate::{Error, Frames};
use framelight_api::{Hook, ShaderSource, gl};
use framelight_capture::{Command, Ending, FunctionId, Number, RangeKind, Row, ThreadId};
use framelight_formulas::experiments::{Experiment, Trial};
use framelight_gpu_queries::Grouping;
use rustc_hash::{FxHashMap, FxHashSet};
use std::ffi::CString;
use std::time::Instant;

const TEXTURE_UNITS: usize = 16;
const TEXTURE_TARGETS: [(u32, u32); 4] = [
    (gl::TEXTURE_2D, gl::TEXTURE_BINDING_2D),
    (gl::TEXTURE_3D, gl::TEXTURE_BINDING_3D),
    (gl::TEXTURE_CUBE_MAP, gl::TEXTURE_BINDING_CUBE_MAP),
    (gl::TEXTURE_2D_ARRAY, gl::TEXTURE_BINDING_2D_ARRAY),
];

struct TextureBinding {
    unit: u32,
    target: u32,
    texture: u32,
}

/// Returns what was bound.
fn unbind_textures(gl: &Gl) -> Vec<TextureBinding> {
    let active = gl.integer(gl::ACTIVE_TEXTURE);
    let mut bound = Vec::new();
    for unit in (gl::TEXTURE0..).take(TEXTURE_UNITS) {
        gl.glActiveTexture(unit);
        for (target, binding) in TEXTURE_TARGETS {
            let texture = gl.integer(binding);
            if texture != 0 {
                bound.push(TextureBinding { unit, target, texture });
                gl.glBindTexture(target, 0);
            }
        }
    }
    gl.glActiveTexture(active);
    bound
}

fn bind_textures(gl: &Gl, bindings: &[TextureBinding]) {
    let active = gl.integer(gl::ACTIVE_TEXTURE);
    for &TextureBinding { unit, target, texture } in bindings {
        gl.glActiveTexture(unit);
        gl.glBindTexture(target, texture);
    }
    gl.glActiveTexture(active);
}

/// Leaves a fragment shader's `main` uncalled.
fn trivial(source: &str) -> Option<String> {
    let is_main = |&(place, _): &(usize, &str)| {
        source[..place].ends_with(char::is_whitespace) && source[place + 4..].trim_start().starts_with('(')
    };
    let (place, _) = source.rmatch_indices("main").find(is_main)?;
    Some(format!("{}starved_{}\nvoid main() {{}}\n", &source[..place], &source[place..]))
}

/// Replaces the source that the command has just given, if that was a fragment shader's.
fn starve_shader(player: &mut Player, command: &Command, plan: &Plan, binding: Binding) {
    let shader =
        command.row.scalar(plan.signature, 0).map_or(0, |name| player.real_program(binding, name.word()));
    let gl = &player.windows.gl;
    if gl.glGetShaderiv(shader, gl::SHADER_TYPE).first() == Some(gl::FRAGMENT_SHADER)
        && let Some(strings) = command.row.arguments(plan.signature).nth(2)
        && let Some(source) = player.payloads.joined_text(&strings)
        && let Some(Ok(source)) = trivial(&source).map(CString::new)
    {
        // SAFETY: it is given one C string.
        unsafe { gl.glShaderSource(shader, 1, &source.as_ptr(), std::ptr::null()) };
    }
}

/// What decides which shaders some work runs.
#[derive(PartialEq, Eq, Hash)]
enum Shaders {
    Draw {
        program: u32,
        target: u64,
    },
    /// A driver clears and blits with shaders of its own, above all under a scissor. The argument is `glClear`'s mask.
    Other {
        function: FunctionId,
        first_argument: u64,
        program: u32,
        target: u64,
    },
}

impl Shaders {
    fn of(command: &Command, plan: &Plan, Bound { program, target }: Bound) -> Self {
        if plan.hook() == (Hook::Work { is_draw: true }) {
            return Self::Draw { program, target };
        }
        let first_argument = command.row.scalar(plan.signature, 0).map_or(0, Number::word);
        Self::Other { function: command.function, first_argument, program, target }
    }
}

struct Runner {
    experiment: Experiment,
    ranges: RangeFinder,
    /// With `None` for a range that is not timed.
    open: Vec<Option<Trial>>,
    begun: u64,
    trials: Vec<Trial>,
    /// The work whose shaders the driver has compiled.
    warm: FxHashSet<Shaders>,
    /// When each thread's last call returned, in the capture.
    returned_ns: FxHashMap<ThreadId, u64>,
}

impl Runner {
    fn timed<R>(&mut self, work: impl FnOnce() -> R) -> R {
        let start = Instant::now();
        let result = work();
        let ns = start.elapsed().as_nanos() as u64;
        for trial in self.open.iter_mut().flatten() {
            trial.ns += ns;
        }
        result
    }

    fn cross(&mut self, player: &Player, edge: Edge) {
        let is_timed = match &edge {
            Edge::Begin(kind, _) => *kind != RangeKind::Draw || self.ranges.grouping == Grouping::Draws,
            Edge::End(place) => self.open.iter().skip(*place).any(Option::is_some),
        };
        if is_timed {
            self.timed(|| player.windows.finish());
        }
        match edge {
            Edge::Begin(..) => {
                self.open.push(is_timed.then(|| Trial { range: self.begun, ..Trial::default() }));
                self.begun += 1;
            }
            Edge::End(place) => self.trials.extend(self.open.drain(place.min(self.open.len())..).flatten()),
        }
    }

    fn work(
        &mut self,
        player: &mut Player,
        command: &Command,
        plan: &Plan,
        is_cold: bool,
    ) -> Result<(), Error> {
        if is_cold {
            // A first draw or clear compiles its shaders, which is kept out of the time.
            self.timed(|| player.windows.finish());
            without_fragments(player, |player| player.run(command))?;
            player.windows.finish();
        }
        let is_draw = plan.hook() == Hook::Work { is_draw: true };
        match self.experiment {
            Experiment::NoDraws if is_draw => Ok(()),
            Experiment::OneTriangle if is_draw => {
                let Some(inputs) = one_triangle(command, plan) else { return Ok(()) };
                let shortened = Command { row: Row { inputs: &inputs, ..command.row }, ..*command };
                without_fragments(player, |player| self.timed(|| player.run(&shortened)))
            }
            Experiment::NoFragments | Experiment::OneTriangle | Experiment::NoDraws => {
                without_fragments(player, |player| self.timed(|| player.run(command)))
            }
            _ => self.timed(|| player.run(command)),
        }
    }

    fn starves_shader(&self, plan: &Plan) -> bool {
        self.experiment == Experiment::TrivialShader && plan.purpose.source == Some(ShaderSource::Shader)
    }

    /// Runs a command that is not to be timed.
    fn pass_over(&mut self, player: &mut Player, command: &Command, plan: &Plan) -> Result<(), Error> {
        if !self.open.is_empty() {
            let edge = self.ranges.end_frame();
            self.cross(player, edge);
        }
        self.warm.clear();
        self.returned_ns.clear();
        let binding = live(player, command, plan)?;
        player.run(command)?;
        if let Some(binding) = binding {
            self.ranges.follow_bindings(command, plan, binding);
            if self.starves_shader(plan) {
                starve_shader(player, command, plan, binding);
            }
        }
        Ok(())
    }

    fn step(&mut self, player: &mut Player, command: &Command, plan: &Plan) -> Result<(), Error> {
        if command.has_id
            && player.capture.is_timed()
            && let Ending::Returned { duration_ns } = command.ending
        {
            let last_ns = self.returned_ns.insert(command.thread, command.start_ns + duration_ns);
            let gap_ns = last_ns.map_or(0, |last_ns| command.start_ns.saturating_sub(last_ns));
            for trial in self.open.iter_mut().flatten() {
                trial.between_calls_ns += gap_ns;
            }
        }
        let binding = live(player, command, plan)?;
        for edge in self.ranges.before(command, plan, binding) {
            self.cross(player, edge);
        }
        match (plan.hook(), binding) {
            (Hook::Work { is_draw }, Some(binding)) => {
                let is_cold = self.warm.insert(Shaders::of(command, plan, self.ranges.bound(binding)));
                if is_draw && self.experiment == Experiment::TinyTextures {
                    // A unit with no texture samples one texel.
                    let textures = unbind_textures(&player.windows.gl);
                    self.work(player, command, plan, is_cold)?;
                    bind_textures(&player.windows.gl, &textures);
                    for trial in self.open.iter_mut().flatten() {
                        trial.has_textures |= !textures.is_empty();
                    }
                } else {
                    self.work(player, command, plan, is_cold)?;
                }
            }
            // No state can be changed inside a primitive, so the scissor stays as it is set here.
            (Hook::Begin, Some(_)) if self.experiment.has_no_fragments() => {
                scissor_everything(&player.windows.gl);
                self.timed(|| player.run(command))?;
            }
            (_, Some(binding)) if self.starves_shader(plan) => {
                player.run(command)?;
                starve_shader(player, command, plan, binding);
            }
            _ => self.timed(|| player.run(command))?,
        }
        let is_live = live(player, command, plan)?.is_some();
        if let Some(edge) = self.ranges.after(command, plan, is_live) {
            self.cross(player, edge);
        }
        Ok(())
    }
}

/// Ranges have the ids that a profile of the same capture gives them.
pub fn run(
    player: &mut Player,
    experiment: Experiment,
    grouping: Grouping,
    frames: Option<&Frames>,
) -> Result<Vec<Trial>, Error> {
    let mut runner = Runner {
        experiment,
        ranges: RangeFinder::new(grouping),
        open: Vec::new(),
        begun: 0,
        trials: Vec::new(),
        warm: FxHashSet::default(),
        returned_ns: FxHashMap::default(),
    };
    for_each_planned(player, frames, |player, command, plan, is_measured| {
        if is_measured { runner.step(player, command, plan) } else { runner.pass_over(player, command, plan) }
    })?;
    runner.cross(player, Edge::End(1));
    Ok(runner.trials)
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_main_itself_is_renamed() {
        assert_eq!(
            super::trivial("float domain(); void main (void) { remain(); }").unwrap(),
            "float domain(); void starved_main (void) { remain(); }\nvoid main() {}\n"
        );
    }
}
