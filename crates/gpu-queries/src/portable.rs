//! The counters that need no vendor's help.

use crate::counter::{Category, Counter, RollUp};

pub const TIME: &str = "gpu.time";
pub const DRAWS: &str = "gpu.draws";
pub const DISPATCHES: &str = "gpu.dispatches";
pub const VERTICES: &str = "gpu.vertices";
pub const PRIMITIVES: &str = "gpu.primitives";
pub const FRAGMENTS: &str = "gpu.fragment_invocations";
pub const SAMPLES: &str = "gpu.samples_passed";

pub const ALL: [&str; 7] = [TIME, DRAWS, DISPATCHES, VERTICES, PRIMITIVES, SAMPLES, FRAGMENTS];

pub fn counter(name: &str) -> Counter {
    let description = match name {
        TIME => {
            return Counter::new(name, "ns", "How long the GPU worked on it", Category::Timing, RollUp::Own);
        }
        DRAWS => "Draw commands",
        DISPATCHES => "Compute dispatches and kernels",
        VERTICES => "Vertices that were submitted",
        PRIMITIVES => "Points, lines and triangles that were submitted",
        FRAGMENTS => "Runs of the fragment shader, with any extra ones at the edges of triangles",
        _ => "Samples that passed the depth and stencil tests",
    };
    Counter::new(name, "count", description, Category::Work, RollUp::Sum)
}
