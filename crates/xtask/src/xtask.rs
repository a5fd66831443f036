//! The project's chores: `cargo xtask --help`.

mod generate;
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
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Generate { check } => generate::run(check),
    }
}
