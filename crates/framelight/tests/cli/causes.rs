//! Slow frames are found, with the right cause.
//!
//! The rules are tested on made-up captures. Real programs then show that the probe measures what the
//! rules need. A busy machine adds slow frames to those, so only the planted ones are judged.

use crate::made_up::{MS, Program, Spent};
use crate::support::Lab;
use serde_json::{Value, json};

const HITCHES: &str = "SELECT frame, cause FROM frames WHERE slow AND NOT startup";

/// Makes a capture of steady frames, in which `plant` adds to frame 40.
fn with_frame_40(plant: impl FnOnce(&mut Program)) -> Lab {
    let mut program = Program::start();
    program.frames(40, 5 * MS);
    plant(&mut program);
    program.frames(40, 5 * MS);
    let lab = Lab::new();
    program.save(&lab, "out.frl");
    lab
}

#[test]
fn a_long_call_gives_its_frame_a_cause_and_is_the_evidence() {
    let running = Spent::running(100 * MS);
    let asleep = Spent::asleep(100 * MS);
    for (function, spent, cause) in [
        ("glLinkProgram", running, "shader-compile"),
        ("glTexSubImage2D", running, "upload"),
        ("glGetTexImage", running, "readback"),
        ("glReadPixels", asleep, "readback"),
        ("glClientWaitSync", asleep, "gpu"),
        ("glFenceSync", running, "gpu"),
        ("glDrawArrays", running, "driver-cpu"),
        ("glDrawArrays", asleep, "gpu"),
        ("glEnable", asleep, "unknown"),
    ] {
        let lab = with_frame_40(|program| program.call(function, spent));
        assert_eq!(lab.rows(HITCHES), json!([[40, cause]]), "{function}");
        assert_eq!(lab.report()["slow_frames"][0]["evidence"][0]["name"], function);
    }
}

#[test]
fn time_between_calls_is_the_programs_unless_it_was_waiting_for_a_processor() {
    for (spent, cause) in [
        (Spent::running(100 * MS), "app-cpu"),
        (Spent::asleep(100 * MS), "app-blocked"),
        (Spent::running(MS).and_preempted(100 * MS), "preempted"),
        // This work would have made the frame slow on a quiet machine too.
        (Spent::running(50 * MS).and_preempted(300 * MS), "app-cpu"),
    ] {
        let lab = with_frame_40(|program| program.pass(spent));
        assert_eq!(lab.rows(HITCHES), json!([[40, cause]]));
    }
}

#[test]
fn the_evidence_for_the_programs_own_time_is_the_call_before_it() {
    for spent in [Spent::running(100 * MS), Spent::asleep(100 * MS)] {
        let lab = with_frame_40(|program| {
            program.call("glUniform1f", Spent::default());
            program.pass(spent);
        });
        assert_eq!(lab.report()["slow_frames"][0]["evidence"][0]["name"], "glUniform1f");
    }
}

#[test]
fn a_swap_that_sleeps_is_a_wait_for_the_display() {
    let lab = with_frame_40(|program| program.swap(Spent::asleep(100 * MS)));
    assert_eq!(lab.rows(HITCHES), json!([[40, "present-wait"]]));
}

#[test]
fn a_spike_too_short_to_see_leaves_no_slow_frame() {
    let lab = with_frame_40(|program| program.pass(Spent::running(15 * MS)));
    assert_eq!(lab.rows(HITCHES), json!([]));
    assert!(lab.framelight(&["report", "out.frl"]).exits(0).out.contains("No stutter"));
}

#[test]
fn a_long_drop_in_frame_rate_is_not_called_smooth() {
    let lab = with_frame_40(|program| program.frames(40, 60 * MS));
    let report = lab.report();
    let verdict = report["verdict"].to_string();
    assert!(verdict.contains("drops for a while: 40 frames") && !verdict.contains("No stutter"), "{verdict}");
}

#[test]
fn every_planted_hitch_is_found_with_its_cause_and_no_other_is_made_up() {
    let mut lab = Lab::new();
    let program = lab.workload("hitches");
    // With no threads, llvmpipe renders inside glFenceSync instead of being waited for.
    for (seed, threads) in [("1", "2"), ("2", "0")] {
        lab.set("LP_NUM_THREADS", threads);
        let ran = lab.record(&[&program, seed]).exits(0);
        let slowest_other_ms: f64 = ran.printed("slowest_other_ms").parse().unwrap();
        let mut found = 0;
        for frame in lab.report()["slow_frames"].as_array().unwrap() {
            let said = |line: &str, key: &str| {
                let start = format!("{line} frame={} {key}=", frame["frame"]);
                ran.out.lines().find_map(|text| text.strip_prefix(&start))
            };
            let ms = frame["dur_ns"].as_f64().unwrap() / 1e6;
            let Some(cause) = said("truth", "cause") else {
                assert!(ms < 1.5 * slowest_other_ms, "the program saw no such frame: {frame}");
                continue;
            };
            assert_has_cause(frame, cause);
            let own_ms: f64 = said("measured", "ms").unwrap().parse().unwrap();
            assert!((ms - own_ms).abs() < own_ms / 10.0, "{frame} took {own_ms} ms");
            found += 1;
        }
        assert_eq!(found, 12, "seed {seed}");
    }
}

#[track_caller]
fn assert_has_cause(frame: &Value, cause: &str) {
    if cause == "gpu" && frame["cause"] == "preempted" {
        // This GPU is the CPU, so on a busy machine its work is mostly a wait for a processor.
        let mut largest_first = frame["time_ns"].as_object().unwrap().keys();
        assert_eq!(largest_first.find(|&part| part != "preempted").unwrap(), "gpu", "{frame}");
        return;
    }
    assert_eq!(frame["cause"], cause, "{frame}");
    let guilty: &[&str] = match cause {
        "upload" => &["glTexSubImage2D"],
        "readback" => &["glGetTexImage"],
        "gpu" => &["glClientWaitSync", "glFenceSync"],
        "shader-compile" => &["glDrawArrays", "glLinkProgram", "glCompileShader"],
        // A gap between calls that went mostly to preemption is not given as evidence of computing.
        "app-cpu" if frame["evidence"] == json!([]) => return,
        _ => &["glUniform1f"],
    };
    assert!(guilty.contains(&frame["evidence"][0]["name"].as_str().unwrap()), "{frame}");
}

#[test]
fn a_frame_that_had_to_share_its_processor_is_preempted() {
    let lab = Lab::new();
    lab.record(&[&lab.compile_gl("crowded.c")]).exits(0);
    assert_eq!(lab.rows("SELECT slow, cause FROM frames WHERE frame = 40"), json!([[1, "preempted"]]));
}

#[test]
fn the_demo_finds_what_it_planted() {
    // The demo times its mistakes by the wall clock, so a busy machine turns them into preemption.
    let lab = Lab::undisturbed();
    let ran = lab.framelight(&["demo", "-o", "out.frl"]).exits(0);
    let planted = json!([
        [40, "shader-compile"],
        [80, "upload"],
        [120, "app-cpu"],
        [160, "app-blocked"],
        [200, "readback"]
    ]);
    assert_eq!(lab.rows(&format!("{HITCHES} AND frame % 40 = 0")), planted);
    let source = "SELECT cause, name FROM frames JOIN threads ON threads.tid = cause_tid WHERE frame = 220";
    assert_eq!(lab.rows(source), json!([["app-cpu", "loader"]]));
    assert!(ran.out.contains("unpack_level`"), "{}", ran.out);
    for heading in [
        "were slow",
        "median",
        "99th percentile",
        "1% low",
        "Start-up",
        "Costliest functions",
        "What was planted",
    ] {
        assert!(ran.out.contains(heading), "no {heading} in:\n{}", ran.out);
    }
}

#[test]
fn a_thread_that_takes_a_surface_over_is_not_blamed_for_its_idle_past() {
    let lab = Lab::new();
    lab.record(&[&lab.compile_gl("handover.c")]).exits(0);
    assert_eq!(lab.rows("SELECT cause FROM frames WHERE frame = 50"), json!([["app-cpu"]]));
}
