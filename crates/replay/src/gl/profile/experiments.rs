//! Times each range of a replay while one stage of the GPU is starved. The pictures are then wrong.
//!
//! The GPU is waited for only at the edges of the ranges that are timed, so that draws overlap as they did.

use super::ranges::{Edge, RangeFinder};
use super::{for_each_planned, live};
use crate::Error;
use crate::gl::functions::Gl;
use crate::gl::plan::Plan;
use crate::gl::player::Player;
use framelight_api::{Hook, ShaderSource, gl};
use framelight_capture::{Command, Ending, Form, RangeKind, Row, ThreadId};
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

fn scissor_everything(gl: &Gl) {
    gl.glEnable(gl::SCISSOR_TEST);
    gl.glScissor(0, 0, 0, 0);
}

fn without_fragments<R>(player: &mut Player, action: impl FnOnce(&mut Player) -> R) -> R {
    let gl = &player.windows.gl;
    let was_enabled = gl.is_enabled(gl::SCISSOR_TEST);
    let area = gl.glGetIntegerv(gl::SCISSOR_BOX).all();
    scissor_everything(gl);
    let result = action(player);
    let gl = &player.windows.gl;
    if let Some(&[x, y, width, height]) = area.as_deref() {
        gl.glScissor(x, y, width, height);
    }
    if !was_enabled {
        gl.glDisable(gl::SCISSOR_TEST);
    }
    result
}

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
fn starve_shader(player: &mut Player, command: &Command, plan: &Plan, shader: u32) {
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

/// The arguments of a draw of at most one triangle, if its own say how much it draws.
fn one_triangle(command: &Command, plan: &Plan) -> Option<Vec<u8>> {
    let mut inputs = command.row.inputs.to_vec();
    let mut offset = 0;
    let mut has_count = false;
    for param in &plan.signature.params {
        let most = match param.name.as_str() {
            _ if param.form != Form::Value => None,
            "count" => Some(3),
            "instancecount" | "primcount" => Some(1),
            _ => None,
        };
        if let Some(most) = most
            && let Some(bytes) = inputs.get_mut(offset..).and_then(<[u8]>::first_chunk_mut)
        {
            *bytes = i32::from_le_bytes(*bytes).min(most).to_le_bytes();
            has_count |= param.name == "count";
        }
        offset += param.passed().bytes();
    }
    has_count.then_some(inputs)
}

struct Runner {
    experiment: Experiment,
    ranges: RangeFinder,
    /// With `None` for a range that is not timed.
    open: Vec<Option<Trial>>,
    begun: u64,
    trials: Vec<Trial>,
    /// The programs and targets whose shaders the driver has compiled.
    warm: FxHashSet<(u32, u64)>,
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
            // A first draw compiles its shaders, which is kept out of the time.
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
                let bound = self.ranges.bound(binding);
                let is_cold = is_draw && self.warm.insert((bound.program, bound.target));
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
            (_, Some(binding))
                if self.experiment == Experiment::TrivialShader
                    && plan.purpose.source == Some(ShaderSource::Shader) =>
            {
                player.run(command)?;
                let shader = command
                    .row
                    .scalar(plan.signature, 0)
                    .map_or(0, |name| player.real_program(binding, name.word()));
                starve_shader(player, command, plan, shader);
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
pub fn run(player: &mut Player, experiment: Experiment, grouping: Grouping) -> Result<Vec<Trial>, Error> {
    let mut runner = Runner {
        experiment,
        ranges: RangeFinder::new(grouping),
        open: Vec::new(),
        begun: 0,
        trials: Vec::new(),
        warm: FxHashSet::default(),
        returned_ns: FxHashMap::default(),
    };
    for_each_planned(player, |player, command, plan| runner.step(player, command, plan))?;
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
