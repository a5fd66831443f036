//! NVIDIA's CUPTI, which is opened at run time. It covers CUDA, not graphics.
//!
//! Its profiling calls each take a block: a size, a null pointer, then fields. Here those are words, with
//! narrow fields packed by hand. The sizes are those of CUPTI 12.9, which later ones accept.

mod breakdown;
mod host;
mod library;
mod pc_sampling;
mod pm_sampling;
mod ranges;

pub use host::{Host, Kind, Purpose};
pub use library::{Cupti, Failure, VARIABLE, text_at};
pub use pc_sampling::{Modules, PcSampler, Stall};
pub use pm_sampling::PmSampler;
pub use ranges::KernelProfiler;

pub const DURATION: &str = "gpu__time_duration.sum";
/// The suffix that gives a share of the peak.
pub const OF_PEAK: &str = ".avg.pct_of_peak_sustained_elapsed";
pub const COMPUTE: &str = "sm__throughput.avg.pct_of_peak_sustained_elapsed";
pub const MEMORY: &str = "gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed";
/// How many times a kernel's blocks fill the GPU. It is worked out from the launch.
pub const WAVES: &str = "launch.waves";

/// NVIDIA's names are `unit__quantity`.
pub fn is_its_name(name: &str) -> bool {
    name.contains("__")
}
