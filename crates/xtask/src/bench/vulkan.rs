//! Vulkan capture, beside gfxreconstruct.

use super::Bench;
use super::Target::{Beside, Fraction};
use super::gl::{recorded, wall_ns_per_call, words};
use super::run::{Run, Runs};
use anyhow::ensure;
use std::path::Path;

const COMMANDS: u64 = 1_000_000;
/// The driver's threads make single runs differ by a factor of two.
const ROUNDS: usize = 21;
/// Khronos's driver that does nothing, which comes with Chromium.
const MOCK_DRIVER: &str = "/usr/lib/chromium/libVkICD_mock_icd.so";

pub fn reconstructed(bench: &Bench, program: &[String]) -> Vec<String> {
    let file = format!("GFXRECON_CAPTURE_FILE={}", bench.path("peer.gfxr"));
    let layer = [
        "env",
        "VK_INSTANCE_LAYERS=VK_LAYER_LUNARG_gfxreconstruct",
        "GFXRECON_LOG_LEVEL=fatal",
        "GFXRECON_CAPTURE_FILE_TIMESTAMP=false",
        &file,
    ];
    [&words(&layer), program].concat()
}

fn cpu_ns_per_call(run: &Run) -> f64 {
    run.printed("cpu_ns_per_call").and_then(|text| text.parse().ok()).unwrap_or(f64::NAN)
}

/// Returns the words that make a command use the mock driver.
pub fn mock_driver(bench: &Bench) -> anyhow::Result<Vec<String>> {
    ensure!(Path::new(MOCK_DRIVER).exists(), "{MOCK_DRIVER} is missing; install Debian's chromium package");
    let manifest = bench.path("mock_driver.json");
    let driver = format!(r#"{{"library_path": "{MOCK_DRIVER}", "api_version": "1.3.0"}}"#);
    std::fs::write(&manifest, format!(r#"{{"file_format_version": "1.0.0", "ICD": {driver}}}"#))?;
    Ok(words(&["env", &format!("VK_ICD_FILENAMES={manifest}")]))
}

/// What framelight and gfxreconstruct add to each call of a program, by `figure`.
fn added(
    bench: &Bench,
    driver: &[String],
    program: &[String],
    figure: fn(&Run) -> f64,
) -> anyhow::Result<(f64, f64)> {
    let ways = [program.to_vec(), reconstructed(bench, program), recorded(bench, program)];
    let [alone, peer, ours] = Runs::interleaved(ROUNDS, ways.map(|way| [driver, &way].concat()))?;
    // The mock driver draws nothing.
    if driver.is_empty() {
        ours.ensure_same_pixels(&alone)?;
    }
    Ok((ours.added_to(&alone, figure), peer.added_to(&alone, figure)))
}

pub fn recording(bench: &mut Bench) -> anyhow::Result<()> {
    let mock = mock_driver(bench)?;
    let storm = bench.workload("vkstorm", &[COMMANDS]);
    let (ours, peer) = added(bench, &mock, &storm, wall_ns_per_call)?;
    bench.report("Wall time added to a command, mock driver", "ns", ours, Fraction { peer, divisor: 8.0 });
    let (ours, peer) = added(bench, &[], &storm, wall_ns_per_call)?;
    bench.report("Wall time added to a command, lavapipe", "ns", ours, Beside(peer));

    // CPU time, since eight threads may have to share fewer processors.
    let (one, peer) = added(bench, &mock, &bench.workload("vkthreads", &[COMMANDS, 1]), cpu_ns_per_call)?;
    bench.report(
        "CPU time added with draws and labels, one thread",
        "ns",
        one,
        Fraction { peer, divisor: 8.0 },
    );
    let (eight, peer) = added(bench, &mock, &bench.workload("vkthreads", &[COMMANDS, 8]), cpu_ns_per_call)?;
    bench.report(
        "CPU time added with draws and labels, eight threads",
        "ns",
        eight,
        Fraction { peer, divisor: 8.0 },
    );
    bench.report("The same on eight threads, beside one", "ns", eight, Fraction { peer: one, divisor: 1.0 });
    Ok(())
}
