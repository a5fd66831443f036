//! Replayable capture, replay and `dump`, beside apitrace.

use super::Bench;
use super::Target::Fraction;
use super::gl::{ROUNDS, traced, wall_ns_per_call, words};
use super::run::{Run, Runs};
use crate::shell;
use std::process::Command;

const CALLS: u64 = 3_000_000;

fn recorded(bench: &Bench, program: &[String]) -> Vec<String> {
    [&bench.framelight(&["record", "--replayable", "-q", "-o", &bench.path("ours.frl"), "--"]), program]
        .concat()
}

fn added_time(bench: &mut Bench, measure: &str, program: Vec<String>, divisor: f64) -> anyhow::Result<()> {
    let [alone, ours, peer] = Runs::interleaved(
        ROUNDS,
        [program.clone(), recorded(bench, &program), traced(bench, "egl", &program)],
    )?;
    ours.ensure_same_pixels(&alone)?;
    let [ours, peer] = [ours, peer].map(|runs| runs.added_to(&alone, wall_ns_per_call));
    bench.report(measure, "ns", ours, Fraction { peer, divisor });
    Ok(())
}

/// Both tools see the program for the same number of frames, under a server and a home of its own.
pub fn capture_with_both(bench: &Bench, program: &[&str], frames: u64) -> anyhow::Result<()> {
    let watcher = bench.path("watch_screen.so");
    let source = shell::root().join("crates/framelight/tests/programs/watch_screen.c");
    shell::run(
        Command::new("cc").args(["-O2", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", &watcher]).arg(source),
    )?;
    let program = words(program);
    for command in [recorded(bench, &program), traced(bench, "gl", &program)] {
        let home = format!("HOME={}", bench.path(""));
        let frames = format!("FRAMES={frames}");
        let wrapper = [
            "xvfb-run",
            "-a",
            "env",
            "-C",
            &bench.path(""),
            &home,
            &frames,
            "SDL_AUDIODRIVER=dummy",
            &format!("LD_PRELOAD={watcher}"),
        ];
        Run::of(&[words(&wrapper), command].concat())?;
    }
    Ok(())
}

fn file_size(
    bench: &mut Bench,
    measure: &str,
    program: &[&str],
    frames: u64,
    divisor: f64,
) -> anyhow::Result<()> {
    capture_with_both(bench, program, frames)?;
    let [ours, peer] = ["ours.frl", "peer.trace"]
        .map(|name| std::fs::metadata(bench.path(name)).map(|file| file.len() as f64 / 1e3));
    bench.report(measure, "kB", ours?, Fraction { peer: peer?, divisor });
    Ok(())
}

pub fn replaying(bench: &mut Bench) -> anyhow::Result<()> {
    let upload = [bench.workload("upload", &[2000]), words(&["same"])].concat();
    added_time(bench, "Wall time added to a call of upload same", upload, 2.0)?;
    added_time(
        bench,
        "Wall time added to a call of persistent",
        bench.workload("persistent", &[30_000]),
        2.0,
    )?;
    added_time(bench, "Wall time added to a call of callstorm", bench.workload("callstorm", &[CALLS]), 6.0)?;

    let capture = bench.path("ours.frl");
    let trace = bench.path("peer.trace");
    let retrace = words(&[
        "env",
        "-u",
        "DISPLAY",
        "WAFFLE_PLATFORM=surfaceless_egl",
        "eglretrace",
        "--headless",
        "-b",
        &trace,
    ]);
    let discarded = |command| [words(&["sh", "-c", r#"exec "$@" >/dev/null"#, "sh"]), command].concat();
    for (measure, commands, divisor) in [
        (
            "Replay of callstorm, 3 M calls",
            [bench.framelight(&["replay", &capture, "--backend", "headless"]), retrace],
            2.0,
        ),
        (
            "dump of the same",
            [bench.framelight(&["dump", &capture]), words(&["apitrace", "dump", &trace])].map(discarded),
            3.0,
        ),
    ] {
        let [ours, peer] = Runs::interleaved(ROUNDS, commands)?.map(|runs| runs.median(|run| run.wall_ms));
        bench.report(measure, "ms", ours, Fraction { peer, divisor });
    }

    file_size(
        bench,
        "File size, 100 frames of build:use-vbo=false",
        &["glmark2", "-b", "build:use-vbo=false:duration=100"],
        100,
        50.0,
    )?;
    file_size(bench, "File size, 25 frames of neverball", &["/usr/games/neverball"], 25, 1.5)?;
    file_size(bench, "File size, 1,000 frames of neverball", &["/usr/games/neverball"], 1000, 3.0)
}
