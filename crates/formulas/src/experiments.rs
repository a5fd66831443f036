//! Names what limits a range, by how much faster it runs when one stage of the pipeline is starved.
//!
//! The range is replayed once for each [`Experiment`]. With no fragments it saves the fragment stage's cost.
//! With one triangle a draw as well, it also saves the vertex stage's, and what is left is the CPU's cost of
//! making the calls.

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

    /// The name of the experiment's metric, and a phrase for how the range is run.
    pub fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Baseline => ("experiment.baseline", "as it is"),
            Self::TinyTextures => ("experiment.tiny_textures", "with tiny textures"),
            Self::TrivialShader => ("experiment.trivial_shader", "with a trivial fragment shader"),
            Self::NoFragments => ("experiment.no_fragments", "with no fragments"),
            Self::OneTriangle => ("experiment.one_triangle", "with no fragments and one triangle a draw"),
            Self::NoDraws => ("experiment.no_draws", "with no draws"),
        }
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

/// Returns the limiter, and the most time that there is to win from it.
///
/// `ns` has the range's time in each of [`Experiment::ALL`], and `own_ns` is the time that the program spent
/// between its calls. A software renderer `shares_the_cpu`, so its work does not overlap the program's.
pub fn judge(ns: [f64; 6], own_ns: f64, has_textures: bool, shares_the_cpu: bool) -> (&'static str, f64) {
    let [baseline, tiny_textures, _, no_fragments, one_triangle, _] = ns;
    let cpu = one_triangle.min(baseline) + own_ns;
    let vertex = (no_fragments.min(baseline) - one_triangle).max(0.0);
    let fragment = (baseline - no_fragments).max(0.0);
    let texture = baseline - tiny_textures;
    let cpu_threshold = if shares_the_cpu { vertex.max(fragment) } else { OVERLAPPED_CPU_SHARE * baseline };
    if cpu >= cpu_threshold {
        ("cpu", cpu)
    } else if vertex > fragment {
        ("vertex", vertex)
    } else if has_textures && texture >= TEXTURE_SHARE * fragment {
        ("texture", texture)
    } else {
        ("fragment", fragment)
    }
}
