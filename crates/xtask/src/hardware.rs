//! Tries on a real GPU, once each, the features that the tests can try only on software drivers and fakes.

use crate::shell;
use anyhow::ensure;
use std::path::{Path, PathBuf};
use std::process::Command;

#[derive(Clone, Copy)]
enum Needs {
    /// Any driver will do, so these also show that the check itself works.
    Graphics,
    /// Plain llvmpipe has no timers.
    Gpu,
    Intel,
    Nvidia,
}

const TIMED: &str = "SELECT count(*) > 10 AND count(gpu_dur_ns) = count(*) AND min(gpu_dur_ns) > 0 AND max(abs(gpu_start_ns - start_ns)) < 5e9 FROM ranges WHERE kind = 'label'";
const COUNTED: &str = "SELECT min(value) = 65536 AND max(value) = 65536 FROM ranges JOIN range_metrics ON id = range_id WHERE path = 'F/A' AND name = 'gpu.samples_passed'";
const ALL_MEASURED: &str = "SELECT count(value) > 0.9 * count(*) FROM range_metrics";

/// Each step has a name, the hardware that it needs, a shell command that writes the capture `out`, and a
/// query of that capture which gives 1 if all is well.
#[rustfmt::skip]
const STEPS: [(&str, Needs, &str, &str); 16] = [
    ("GL timers", Needs::Gpu, "framelight record -qo out -- ranges_gl 20", TIMED),
    ("Vulkan timers", Needs::Graphics, "framelight record -qo out -- ranges_vk 20", TIMED),
    ("GL queries", Needs::Graphics, "framelight profile -o out -- ranges_gl 3", COUNTED),
    ("Vulkan queries", Needs::Graphics, "framelight profile -o out -- ranges_vk 3", COUNTED),
    ("Replay", Needs::Graphics, "framelight record --replayable -qo in -- ranges_gl 3 && framelight profile -o out in", COUNTED),
    ("Experiments", Needs::Graphics, "framelight profile -o out --experiments -- limited fragment", "SELECT max(limiter) = 'fragment' FROM ranges WHERE path = 'scene'"),
    ("GL vendor counters", Needs::Gpu, "framelight profile -o out --metrics all -- ranges_gl 2", ALL_MEASURED),
    ("Vulkan vendor counters", Needs::Gpu, "framelight profile -o out --metrics all -- ranges_vk 2", ALL_MEASURED),
    ("Sensors", Needs::Gpu, "framelight top --once && framelight record -qo out --counters all -- ranges_gl 200", "SELECT count(value) > 0 FROM counter_samples"),
    ("OA self-test", Needs::Intel, "framelight record -qo out --counters TestOa -- sleep 1",
        "SELECT abs(1.0 * max(iif(name = 'Counter1', value, 0)) / max(iif(name = 'GpuCoreClocks', value, 0)) - 1) < 0.001 FROM counter_totals"),
    ("OA time and contexts", Needs::Intel, "framelight record -qo out --counters RenderBasic -- ranges_gl 500",
        "SELECT abs(value / (SELECT 1.0 * max(start_ns) FROM calls) - 1) < 0.5 AND (SELECT count(*) FROM gpu_contexts) > 0 FROM counter_totals WHERE name = 'GpuTime'"),
    ("CUDA kernels and copies", Needs::Nvidia, "framelight record -qo out -- cuda_ranges", "SELECT count(DISTINCT kind) = 2 FROM ranges WHERE kind IN ('dispatch', 'copy') AND gpu_dur_ns > 0"),
    ("CUPTI range metrics", Needs::Nvidia, "framelight profile -o out -- cuda_ranges", "SELECT limiter = 'compute' FROM ranges WHERE kind = 'dispatch'"),
    ("CUPTI PC sampling", Needs::Nvidia, "framelight record -qo out --sample-kernels -- cuda_ranges", "SELECT total(samples) > 0 FROM kernel_samples WHERE kernel = 'spin'"),
    ("CUPTI PM sampling", Needs::Nvidia, "framelight record -qo out --counters sm__cycles_active.avg --counter-period 0.001 -- cuda_ranges", "SELECT max(value) > 0 FROM counter_samples"),
    ("NVML", Needs::Nvidia, "framelight record -qo out --counters power,vram_used -- cuda_ranges", "SELECT min(value) > 0 FROM counter_totals"),
];

impl Needs {
    fn is_met(self) -> bool {
        let has_driver = |name: &str| Path::new("/sys/module").join(name).exists();
        match self {
            Self::Graphics => true,
            Self::Gpu => Path::new("/dev/dri").exists() || Self::Nvidia.is_met(),
            Self::Intel => has_driver("i915") || has_driver("xe"),
            Self::Nvidia => Path::new("/dev/nvidiactl").exists(),
        }
    }
}

pub fn run(built: Option<PathBuf>) -> anyhow::Result<()> {
    let folders = match built {
        Some(folder) => vec![folder.canonicalize()?],
        None => vec![shell::build_release()?.with_file_name(""), shell::build_workloads()?],
    };
    let path = shell::path_with(folders)?;
    let mut failures = 0;
    for (name, needs, command, query) in STEPS {
        if !needs.is_met() {
            println!("skipped  {name}: this machine lacks the GPU");
            continue;
        }
        let scratch = tempfile::tempdir()?;
        let script =
            format!("{{ {command}; }} >&2 && framelight check out >&2; framelight query out --csv \"$0\"");
        let ran = Command::new("timeout")
            .args(["120", "sh", "-c", &script, query])
            .env("PATH", &path)
            .current_dir(&scratch)
            .output()?;
        if ran.stdout.ends_with(b"\n1\n") {
            println!("ok       {name}");
        } else {
            failures += 1;
            println!(
                "FAILED   {name}: {command}\n{}{}",
                String::from_utf8_lossy(&ran.stderr),
                String::from_utf8_lossy(&ran.stdout)
            );
        }
    }
    ensure!(failures == 0, "{failures} of the checks failed");
    Ok(())
}
