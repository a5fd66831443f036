//! How often `diff` is right on a busy machine, and what the flight recorder takes.

use super::Bench;
use super::Target::{Above, Below};
use super::gl::words;
use super::run::Run;
use crate::shell;
use anyhow::ensure;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

const TRIALS: usize = 20;
/// A setting of `tunable` that is nearly all of a frame's work, what it is, and a word of the cause when it grows.
const KINDS: [(&str, u64, &str); 3] =
    [("shadows", 5000, "`shadows`"), ("simulate", 3000, "app-cpu"), ("rounds", 500, "(gpu)")];

/// Keeps one processor busy two thirds of the time, in bursts of up to two seconds.
fn disturb(mut seed: u64, is_done: &AtomicBool) {
    while !is_done.load(Relaxed) {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        let (start, burst) = (Instant::now(), Duration::from_millis((seed >> 33) % 2000));
        while start.elapsed() < burst {}
        std::thread::sleep(burst / 2);
    }
}

/// Whether an unchanged program was called a regression, and whether a slower one was, for the right cause.
fn trial(bench: &Bench, (setting, amount, cause): (&str, u64, &str)) -> anyhow::Result<[bool; 2]> {
    let sides = [("before", amount), ("same", amount), ("slower", amount * 6 / 5)]
        .map(|(name, amount)| (bench.path(name), amount));
    for (run, (folder, amount)) in (0..5).flat_map(|run| sides.iter().map(move |side| (run, side))) {
        std::fs::create_dir_all(folder)?;
        let recorder = bench.framelight(&["record", "-qo", &format!("{folder}/{run}.frl"), "--"]);
        Run::of(
            &[recorder, bench.workload("tunable", &[150]), vec![format!("{setting}={amount}")]].concat(),
        )?;
    }
    let compare = |side: usize| {
        anyhow::Ok(serde_json::from_slice::<serde_json::Value>(
            &Command::new(&bench.framelight)
                .args(["diff", "--json", &sides[0].0, &sides[side].0])
                .output()?
                .stdout,
        )?)
    };
    let (same, slower) = (compare(1)?, compare(2)?);
    let outcome = [
        same["regression"] == true,
        slower["regression"] == true && slower["causes"].to_string().contains(cause),
    ];
    (outcome != [false, true])
        .then(|| eprintln!("{setting}: {} / {} {}", same["verdict"], slower["verdict"], slower["causes"]));
    Ok(outcome)
}

pub fn comparing(bench: &mut Bench) -> anyhow::Result<()> {
    let is_done = &AtomicBool::new(false);
    let outcomes = std::thread::scope(|scope| {
        (0..std::thread::available_parallelism().map_or(1, usize::from))
            .for_each(|seed| _ = scope.spawn(move || disturb(seed as u64, is_done)));
        let outcomes: anyhow::Result<Vec<_>> =
            KINDS.into_iter().cycle().take(TRIALS).map(|kind| trial(bench, kind)).collect();
        is_done.store(true, Relaxed);
        outcomes
    })?;
    let [alarms, caught] =
        [0, 1].map(|which| outcomes.iter().filter(|outcome| outcome[which]).count() as f64);
    bench.report("Unchanged programs called regressions", "of 20", alarms, Below(2.0));
    bench.report("20% more work caught, with its cause", "of 20", caught, Above(18.0));
    Ok(())
}

pub fn flying(bench: &mut Bench) -> anyhow::Result<()> {
    const HITCH: &str = "90000";
    let (folder, file) = (bench.path("flight"), bench.path("flight/out.frl"));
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
