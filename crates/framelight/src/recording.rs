//! Records a program with the probe that this binary embeds.

use framelight_live::Extras;
use framelight_record::{Outcome, Probe, ProbeError, Program};
use std::path::{Path, PathBuf};

pub fn install_probe() -> Result<Probe, ProbeError> {
    Probe::install(include_bytes!(env!("FRAMELIGHT_EMBEDDED_PROBE")))
}

/// Records `program` into `chosen`, or a new file named after `stem`. Returns the file's path.
pub fn capture(
    program: &Program,
    chosen: Option<&Path>,
    stem: &Path,
    extras: Extras,
) -> anyhow::Result<(PathBuf, Outcome)> {
    framelight_live::record_to_file(program, &install_probe()?, chosen, stem, extras)
}
