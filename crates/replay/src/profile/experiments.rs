//! Times each range of a replay while one stage of the GPU is starved. The pictures are then wrong.
//!
//! The GPU is waited for only at the edges of the ranges that are timed, so that draws overlap as they did.

use super::ranges::{Edge, Outline};
use super::{for_each_planned, live};
use crate::gl::Gl;
use crate::job::Error;
use crate::plan::Plan;
use crate::player::Player;
use framelight_api::{Hook, gl};
use framelight_capture::{Command, Ending, Form, RangeKind, Row, ThreadId};
use framelight_formulas::experiments::{Experiment, Trial};
use framelight_gpu_queries::Grouping;
use rustc_hash::{FxHashMap, FxHashSet};
use std::time::Instant;

const TEXTURE_UNITS: u32 = 16;
const TEXTURE_TARGETS: [(u32, u32); 4] = [
    (gl::TEXTURE_2D, gl::TEXTURE_BINDING_2D),
    (gl::TEXTURE_3D, gl::TEXTURE_BINDING_3D),
    (gl::TEXTURE_CUBE_MAP, gl::TEXTURE_BINDING_CUBE_MAP),
    (gl::TEXTURE_2D_ARRAY, gl::TEXTURE_BINDING_2D_ARRAY),
];

fn without_fragments<R>(player: &mut Player, action: impl FnOnce(&mut Player) -> R) -> R {
    let gl = &player.stage.gl;
    let (was_on, area) = (
        gl.run("glIsEnabled", &[gl::SCISSOR_TEST]) as u8 != 0,
        gl.words("glGetIntegerv", &[gl::SCISSOR_BOX]),
    );
    gl.run("glEnable", &[gl::SCISSOR_TEST]);
    gl.run("glScissor", &[0; 4]);
    let (result, gl) = (action(player), &player.stage.gl);
    area.filter(|area| area.len() == 4).map(|area| gl.run("glScissor", &area));
    (!was_on).then(|| gl.run("glDisable", &[gl::SCISSOR_TEST]));
    result
}

/// Binds each unit's textures in turn to what `choose` says, given the unit, the target and the binding's name.
fn rebind(gl: &Gl, units: impl Iterator<Item = u32>, mut choose: impl FnMut(u32, u32, u32) -> Option<u32>) {
    let active = gl.number(gl::ACTIVE_TEXTURE);
    for unit in units {
        gl.run("glActiveTexture", &[gl::TEXTURE0 + unit]);
        TEXTURE_TARGETS.iter().for_each(|&(target, binding)| {
            _ = choose(unit, target, binding).map(|texture| gl.run("glBindTexture", &[target, texture]))
        });
    }
    gl.run("glActiveTexture", &[active]);
}

/// A unit with no texture samples one texel. Returns whether any had one.
fn with_tiny_textures<R>(player: &mut Player, action: impl FnOnce(&mut Player) -> R) -> (R, bool) {
    let (mut bound, gl) = (FxHashMap::default(), &player.stage.gl);
    rebind(gl, 0..TEXTURE_UNITS, |unit, target, binding| {
        Some(gl.number(binding))
            .filter(|&texture| texture != 0)
            .map(|texture| bound.insert((unit, target), texture))
            .and(Some(0))
    });
    let result = action(player);
    rebind(&player.stage.gl, bound.keys().map(|&(unit, _)| unit), |unit, target, _| {
        bound.get(&(unit, target)).copied()
    });
    (result, !bound.is_empty())
}

/// Leaves a fragment shader's `main` uncalled.
fn trivial(source: &str) -> Option<String> {
    let is_main = |&(place, _): &(usize, &str)| {
        source[..place].ends_with(char::is_whitespace) && source[place + 4..].trim_start().starts_with('(')
    };
    let (place, _) = source.rmatch_indices("main").find(is_main)?;
    Some(format!("{}starved_{}\nvoid main() {{}}\n", &source[..place], &source[place..]))
}

fn starve_shader(player: &mut Player, command: &Command, plan: &Plan, shader: u32) -> Option<u64> {
    let gl = &player.stage.gl;
    (gl.word("glGetShaderiv", &[shader, gl::SHADER_TYPE])? == gl::FRAGMENT_SHADER).then_some(())?;
    let source = player.payloads.joined_text(&command.row.arguments(plan.signature).nth(2)?)?;
    let source = std::ffi::CString::new(trivial(&source)?).ok()?;
    // SAFETY: it is given one C string.
    Some(unsafe { gl.call("glShaderSource", &[shader.into(), 1, [source.as_ptr()].as_ptr() as u64, 0]) })
}

/// The arguments of a draw of at most one triangle, if its own say how much it draws.
fn one_triangle(command: &Command, plan: &Plan) -> Option<Vec<u8>> {
    let (mut inputs, mut offset, mut has_count) = (command.row.inputs.to_vec(), 0, false);
    for param in &plan.signature.params {
        let most = [("count", 3), ("instancecount", 1), ("primcount", 1)]
            .into_iter()
            .find(|&(name, _)| name == param.name && param.form == Form::Value);
        if let Some(((name, most), bytes)) =
            most.zip(inputs.get_mut(offset..).and_then(<[u8]>::first_chunk_mut))
        {
            (*bytes, has_count) =
                (i32::from_le_bytes(*bytes).min(most).to_le_bytes(), has_count || name == "count");
        }
        offset += param.passed().bytes();
    }
    has_count.then_some(inputs)
}

struct Runner {
    experiment: Experiment,
    outline: Outline,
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
        let (start, result) = (Instant::now(), work());
        let ns = start.elapsed().as_nanos() as u64;
        self.open.iter_mut().flatten().for_each(|trial| trial.ns += ns);
        result
    }

    fn cross(&mut self, player: &Player, edge: Edge) {
        let is_timed = match &edge {
            Edge::Begin(kind, _) => *kind != RangeKind::Draw || self.outline.grouping == Grouping::Draws,
            Edge::End(place) => self.open.iter().skip(*place).any(Option::is_some),
        };
        is_timed.then(|| self.timed(|| player.stage.finish()));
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
            self.timed(|| player.stage.finish());
            without_fragments(player, |player| player.run(command))?;
            player.stage.finish();
        }
        let is_draw = plan.hook() == Hook::Work { is_draw: true };
        match self.experiment {
            Experiment::NoDraws if is_draw => Ok(()),
            Experiment::OneTriangle if is_draw => one_triangle(command, plan).map_or(Ok(()), |inputs| {
                without_fragments(player, |player| {
                    self.timed(|| {
                        player.run(&Command { row: Row { inputs: &inputs, ..command.row }, ..*command })
                    })
                })
            }),
            Experiment::NoFragments | Experiment::OneTriangle | Experiment::NoDraws => {
                without_fragments(player, |player| self.timed(|| player.run(command)))
            }
            _ => self.timed(|| player.run(command)),
        }
    }

    fn step(&mut self, player: &mut Player, command: &Command, plan: &Plan) -> Result<(), Error> {
        if let (true, Ending::Returned { duration_ns }) =
            (command.has_id && player.capture.is_timed(), command.ending)
        {
            let gap_ns = self
                .returned_ns
                .insert(command.thread, command.start_ns + duration_ns)
                .map_or(0, |last_ns| command.start_ns.saturating_sub(last_ns));
            self.open.iter_mut().flatten().for_each(|trial| trial.between_calls_ns += gap_ns);
        }
        let binding = live(player, command, plan)?;
        self.outline.before(command, plan, binding).into_iter().for_each(|edge| self.cross(player, edge));
        match (plan.hook(), binding) {
            (Hook::Work { is_draw }, Some(binding)) => {
                let bound = self.outline.bound(binding);
                let is_cold = is_draw && self.warm.insert((bound.program, bound.target));
                if is_draw && self.experiment == Experiment::TinyTextures {
                    let (outcome, had_textures) =
                        with_tiny_textures(player, |player| self.work(player, command, plan, is_cold));
                    self.open.iter_mut().flatten().for_each(|trial| trial.has_textures |= had_textures);
                    outcome?;
                } else {
                    self.work(player, command, plan, is_cold)?;
                }
            }
            // No state can be changed inside a primitive, so the scissor stays as it is set here.
            (Hook::Begin, Some(_)) if self.experiment.has_no_fragments() => {
                player.stage.gl.run("glEnable", &[gl::SCISSOR_TEST]);
                player.stage.gl.run("glScissor", &[0; 4]);
                self.timed(|| player.run(command))?;
            }
            (_, Some(binding))
                if self.experiment == Experiment::TrivialShader
                    && plan.signature.name.starts_with("glShaderSource") =>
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
        self.outline.after(command, plan, is_live).into_iter().for_each(|edge| self.cross(player, edge));
        Ok(())
    }
}

/// Ranges have the ids that a profile of the same capture gives them.
pub fn run(player: &mut Player, experiment: Experiment, grouping: Grouping) -> Result<Vec<Trial>, Error> {
    let (open, begun, trials, warm, returned_ns) = Default::default();
    let mut runner =
        Runner { experiment, outline: Outline::new(grouping), open, begun, trials, warm, returned_ns };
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
