//! What limits a range, by how much faster it runs when one stage is starved.

use serde::{Deserialize, Serialize};

/// Textures are the limit if tiny ones save this share of what all fragment work costs.
const TEXTURE_SHARE: f64 = 0.3;
/// Where the CPU and the GPU work at once, the CPU is the limit if it needs this share of the time.
const OVERLAPPED_CPU_SHARE: f64 = 0.9;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Experiment {
    Baseline,
    TinyTextures,
    TrivialShader,
    NoFragments,
    /// Each draw is still made, but has nearly nothing to do.
    OneTriangle,
    NoDraws,
}

impl Experiment {
    pub const ALL: [Self; 6] = [
        Self::Baseline,
        Self::TinyTextures,
        Self::TrivialShader,
        Self::NoFragments,
        Self::OneTriangle,
        Self::NoDraws,
    ];

    /// Its metric's name, and what it does.
    pub fn words(self) -> (&'static str, &'static str) {
        [
            ("experiment.baseline", "as it is"),
            ("experiment.tiny_textures", "with tiny textures"),
            ("experiment.trivial_shader", "with a trivial fragment shader"),
            ("experiment.no_fragments", "with no fragments"),
            ("experiment.one_triangle", "with no fragments and one triangle a draw"),
            ("experiment.no_draws", "with no draws"),
        ][self as usize]
    }

    pub fn has_no_fragments(self) -> bool {
        matches!(self, Self::NoFragments | Self::OneTriangle | Self::NoDraws)
    }
}

/// One run of a range in one experiment.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Trial {
    pub range: u64,
    pub ns: u64,
    /// The program's own time when it was recorded, which a replay leaves out.
    pub between_calls_ns: u64,
    pub has_textures: bool,
}

/// `ns` is by experiment, and `own_ns` is the program's own running. Gives the limiter and the most that there is to win.
pub fn judge(ns: [f64; 6], own_ns: f64, has_textures: bool, shares_the_cpu: bool) -> (&'static str, f64) {
    let [baseline, tiny_textures, _, no_fragments, one_triangle, _] = ns;
    let (cpu, fragment) = (one_triangle.min(baseline) + own_ns, (baseline - no_fragments).max(0.0));
    let (vertex, texture) = ((no_fragments.min(baseline) - one_triangle).max(0.0), baseline - tiny_textures);
    match () {
        () if cpu >= if shares_the_cpu { vertex.max(fragment) } else { OVERLAPPED_CPU_SHARE * baseline } => {
            ("cpu", cpu)
        }
        () if vertex > fragment => ("vertex", vertex),
        () if has_textures && texture >= TEXTURE_SHARE * fragment => ("texture", texture),
        () => ("fragment", fragment),
    }
}
