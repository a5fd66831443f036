//! The overlay, beside MangoHud.

use super::Bench;
use super::Target::Fraction;
use super::gl::{ROUNDS, words};
use super::run::{Run, Runs};

const VULKAN_FRAMES: u64 = 4000;

fn added(
    bench: &mut Bench,
    measure: &str,
    program: Vec<String>,
    per_frame: fn(&Run) -> f64,
) -> anyhow::Result<()> {
    let ours =
        bench.framelight(&["record", "--hud", "--gpu", "off", "-q", "-o", &bench.path("ours.frl"), "--"]);
    let commands = [Vec::new(), ours, words(&["mangohud"])]
        .map(|tool| [words(&["xvfb-run", "-a"]), tool, program.clone()].concat());
    let [alone, ours, peer] = Runs::interleaved(ROUNDS, commands)?;
    let [ours, peer] = [ours, peer].map(|runs| runs.added_to(&alone, per_frame));
    bench.report(measure, "µs", ours, Fraction { peer, divisor: 1.0 });
    Ok(())
}

pub fn drawing(bench: &mut Bench) -> anyhow::Result<()> {
    let printed =
        |run: &Run| run.printed("wall_us_per_frame").and_then(|text| text.parse().ok()).unwrap_or(f64::NAN);
    added(bench, "Wall time added to a frame of OpenGL", bench.workload("window_frames", &[4000]), printed)?;
    let cube = words(&["vkcube", "--width", "300", "--height", "300", "--c", &VULKAN_FRAMES.to_string()]);
    added(bench, "Wall time added to a frame of vkcube", cube, |run| run.wall_ms * 1e3 / VULKAN_FRAMES as f64)
}
