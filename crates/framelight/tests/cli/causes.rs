//! Slow frames are found, with the right cause.

use crate::support::{Lab, Ran};
use serde_json::{Value, json};

const HITCHES: &str = "SELECT frame, cause FROM frames WHERE slow AND NOT startup";

/// Records until the program's own clock says that the machine left it in peace.
pub fn record_hitches(lab: &Lab, program: &str, seed: &str) -> Ran {
    let mut runs = (0..10).map(|_| lab.record(&[program, seed]).exits(0));
    let quiet = |ran: &Ran| {
        ran.printed("selfcheck") == "pass" && ran.printed("slowest_other_ms").parse::<f64>().unwrap() < 24.0
    };
    runs.find(quiet).expect("the machine is too busy for this test")
}

#[test]
fn every_planted_hitch_is_found_with_its_cause_and_nothing_else_is() {
    let mut lab = Lab::undisturbed();
    let program = lab.workload("hitches");
    // With no threads, llvmpipe renders inside glFenceSync instead of being waited for.
    for (seed, threads) in [("0", "2"), ("1", "2"), ("2", "0")] {
        lab.set("LP_NUM_THREADS", threads);
        let ran = record_hitches(&lab, &program, seed);
        let truth =
            ran.out.lines().filter_map(|line| line.strip_prefix("truth frame=")?.split_once(" cause="));
        let truth: Value =
            truth.map(|(frame, cause)| json!([frame.parse::<u64>().unwrap(), cause])).collect();
        assert_eq!(truth.as_array().unwrap().len(), if seed == "0" { 0 } else { 12 });
        assert_eq!(lab.rows(HITCHES), truth, "seed {seed}");

        for frame in lab.report()["slow_frames"].as_array().unwrap() {
            let proof = &frame["evidence"][0];
            let guilty: &[&str] = match frame["cause"].as_str().unwrap() {
                "upload" => &["glTexSubImage2D"],
                "readback" => &["glGetTexImage"],
                "gpu" => &["glClientWaitSync", "glFenceSync"],
                "shader-compile" => &["glDrawArrays", "glLinkProgram", "glCompileShader"],
                _ => &["glUniform1f"],
            };
            assert!(guilty.contains(&proof["name"].as_str().unwrap()), "{frame}");
            let line = format!("measured frame={} ms=", frame["frame"]);
            let own_ms: f64 =
                ran.out.lines().find_map(|text| text.strip_prefix(&line)).unwrap().parse().unwrap();
            assert!(
                (frame["dur_ns"].as_f64().unwrap() / 1e6 - own_ms).abs() < own_ms / 10.0,
                "{frame} took {own_ms} ms"
            );
        }
    }
}

#[test]
fn a_frame_that_had_to_share_its_processor_is_preempted() {
    let lab = Lab::undisturbed();
    lab.record(&[&lab.compile_gl("crowded.c")]).exits(0);
    assert_eq!(lab.rows("SELECT slow, cause FROM frames WHERE frame = 40"), json!([[1, "preempted"]]));
}

#[test]
fn the_demo_finds_what_it_planted() {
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
fn a_long_drop_in_frame_rate_is_not_called_smooth() {
    let lab = Lab::undisturbed();
    let ran = lab
        .record(&[&lab.compile_gl("changing_pace.c"), "stretch"])
        .exits(0)
        .says("drops for a while: 40 frames");
    assert!(!ran.err.contains("No stutter"));
}

#[test]
fn a_thread_that_takes_a_surface_over_is_not_blamed_for_its_idle_past() {
    let lab = Lab::undisturbed();
    lab.record(&[&lab.compile_gl("changing_pace.c"), "handover"]).exits(0);
    assert_eq!(lab.rows("SELECT cause FROM frames WHERE frame = 50"), json!([["app-cpu"]]));
}
