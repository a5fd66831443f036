//! The project's chores: `cargo xtask --help`.

mod bench;
mod dist;
mod fuzz;
mod generate;
mod hardware;
mod shell;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Regenerates the API tables and the probe's shims from the Khronos registries
    Generate {
        /// Change nothing, and fail if the committed files are out of date
        #[arg(long)]
        check: bool,
    },
    /// Measures framelight beside its peers, and fails if a target is missed
    Bench {
        /// Run only these groups
        groups: Vec<bench::Group>,
    },
    /// Tries every path that needs a real GPU, and fails if one that this machine has does not work
    HardwareCheck {
        /// A folder with `framelight` and the workloads in it, built elsewhere
        #[arg(long, value_name = "DIR")]
        built: Option<std::path::PathBuf>,
    },
    /// Fuzzes the parsers with `cargo fuzz`, and stops at the first fault
    Fuzz {
        /// Fuzz only these targets, which are the public functions of crates/fuzz
        targets: Vec<String>,
        /// How long to fuzz each target
        #[arg(long, default_value_t = 600)]
        seconds: u64,
    },
    /// Builds a tarball and a .deb in target/dist
    Dist,
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Generate { check } => generate::run(check),
        Task::Bench { groups } => bench::run(&groups),
        Task::HardwareCheck { built } => hardware::run(built),
        Task::Fuzz { targets, seconds } => fuzz::run(targets, seconds),
        Task::Dist => dist::run(),
    }
}
