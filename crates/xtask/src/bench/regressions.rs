//! How often `diff` is right on a busy machine, and what the flight recorder takes.

use super::Bench;
use super::Target::{Above, Below};
use super::gl::words;
use super::run::Run;
use crate::shell;
use anyhow::{bail, ensure};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// Of each workload.
const TRIALS: usize = 20;
const RUNS: usize = 5;

/// A real program, which `diff`'s rule was not chosen on. Do not tune the rule on these.
struct Workload {
    /// `WORK` stands for a setting that most of its time is in proportion to.
    command: &'static str,
    work: u64,
    /// The setting at which it takes about 20% longer.
    more_work: u64,
}

const WORKLOADS: [Workload; 3] = [
    Workload {
        command: "glmark2 -s 320x240 -b loop:fragment-steps=WORK:fragment-uniform=true:nframes=25",
        work: 100,
        more_work: 125,
    },
    Workload {
        command: "mpv --no-config --really-quiet --osc=no --vo=x11 --untimed --frames=40 \
                  av://lavfi:mandelbrot=size=320xWORK",
        work: 200,
        more_work: 256,
    },
    Workload {
        command: "gst-launch-1.0 -q videotestsrc num-buffers=60 ! video/x-raw,format=RGB,width=640,height=WORK \
                  ! videoconvert ! jpegenc ! fakesink",
        work: 400,
        more_work: 480,
    },
];

/// How many comparisons of each kind were called regressions.
#[derive(Default)]
struct Regressions {
    unchanged: usize,
    slower: usize,
    unchanged_single_runs: usize,
}

/// Keeps one processor busy two thirds of the time, in bursts of up to two seconds.
fn disturb(mut seed: u64, is_done: &AtomicBool) {
    while !is_done.load(Relaxed) {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        let start = Instant::now();
        let burst = Duration::from_millis((seed >> 33) % 2000);
        while start.elapsed() < burst {}
        std::thread::sleep(burst / 2);
    }
}

fn is_regression(bench: &Bench, before: &str, after: &str) -> anyhow::Result<bool> {
    let output = Command::new(&bench.framelight).args(["diff", before, after]).output()?;
    match output.status.code() {
        Some(0) => Ok(false),
        Some(1) => Ok(true),
        _ => bail!("diff failed: {}", String::from_utf8_lossy(&output.stderr)),
    }
}

/// Records the workload twice as it is and once slower, in turn, and compares those.
fn trial(bench: &Bench, workload: &Workload, found: &mut Regressions) -> anyhow::Result<()> {
    let [before, same, slower] = ["before", "same", "slower"].map(|name| bench.path(name));
    for run in 0..RUNS {
        for (folder, work) in
            [(&before, workload.work), (&same, workload.work), (&slower, workload.more_work)]
        {
            std::fs::create_dir_all(folder)?;
            let recorder = bench.framelight(&["record", "-qo", &format!("{folder}/{run}.frl"), "--"]);
            let command = workload.command.replace("WORK", &work.to_string());
            let program = command.split(' ').map(String::from).collect();
            Run::of(&[words(&["xvfb-run", "-a"]), recorder, program].concat())?;
        }
    }
    if is_regression(bench, &before, &same)? {
        found.unchanged += 1;
    }
    if is_regression(bench, &before, &slower)? {
        found.slower += 1;
    }
    for run in 0..RUNS {
        if is_regression(bench, &format!("{before}/{run}.frl"), &format!("{same}/{run}.frl"))? {
            found.unchanged_single_runs += 1;
        }
    }
    Ok(())
}

fn all_trials(bench: &Bench) -> anyhow::Result<Regressions> {
    let mut found = Regressions::default();
    for _ in 0..TRIALS {
        for workload in &WORKLOADS {
            trial(bench, workload, &mut found)?;
        }
    }
    Ok(found)
}

pub fn comparing(bench: &mut Bench) -> anyhow::Result<()> {
    let is_done = &AtomicBool::new(false);
    let found = std::thread::scope(|scope| {
        for seed in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(move || disturb(seed as u64, is_done));
        }
        let found = all_trials(bench);
        is_done.store(true, Relaxed);
        found
    })?;
    let trials = TRIALS * WORKLOADS.len();
    let percent = |count: usize, of: usize| 100.0 * count as f64 / of as f64;
    // The limits are strict, and 1 in 20 and 19 in 20 still hold.
    let few = || Below(5.1);
    bench.report("Unchanged programs called regressions", "%", percent(found.unchanged, trials), few());
    bench.report("Slowdowns of 20% caught", "%", percent(found.slower, trials), Above(94.9));
    let single = percent(found.unchanged_single_runs, trials * RUNS);
    bench.report("Unchanged called regressions, one run a side", "%", single, few());
    Ok(())
}

pub fn flying(bench: &mut Bench) -> anyhow::Result<()> {
    const HITCH: &str = "90000";
    let folder = bench.path("flight");
    let file = bench.path("flight/out.frl");
    std::fs::create_dir(&folder)?;
    // The kernel's figure for memory would be the program's, which is larger. So the program reads its parent's.
    let script = r#""$@" >/dev/null; echo "kib=$(awk '/VmHWM/ { print $2 }' /proc/$PPID/status)""#;
    let recorder = bench.framelight(&["record", "--last", "1", "-qo", &file, "--", "sh", "-c", script, "sh"]);
    let run = Run::of(
        &[recorder, bench.workload("tunable", &[100_000]), words(&["calls=1000", &format!("hitch={HITCH}")])]
            .concat(),
    )?;
    let cause = shell::output(Command::new(&bench.framelight).args([
        "query",
        &file,
        "--csv",
        &format!("SELECT cause FROM frames WHERE frame = {HITCH}"),
    ]))?;
    ensure!(cause.ends_with("app-blocked"), "the saved capture lacks the planted hitch");
    let bytes: u64 =
        std::fs::read_dir(&folder)?.flatten().filter_map(|entry| Some(entry.metadata().ok()?.len())).sum();
    bench.report(
        "Peak memory of the flight recorder, 100 M calls",
        "MB",
        run.printed("kib").unwrap_or_default().parse::<f64>()? * 1024.0 / 1e6,
        Below(200.0),
    );
    bench.report("Its files", "MB", bytes as f64 / 1e6, Below(740.0));
    Ok(())
}
