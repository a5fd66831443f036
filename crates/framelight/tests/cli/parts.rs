//! Captures that have only some frames, from mid-run or from `trim`. Their set-up is no part of any frame, and their
//! frames keep their numbers.

use crate::support::Lab;
use serde_json::{Value, json};

const WORKLOADS: [&str; 2] = ["ranges_gl", "ranges_vk"];
const PARTS: [&str; 2] = ["mid.frl", "cut.frl"];

/// Makes `whole.frl` with ten frames, and two captures of its frames 3, 4 and 7.
fn captures_of(workload: &str) -> Lab {
    let lab = Lab::new();
    let program = lab.workload(workload);
    let record = |flags: &[&str]| {
        lab.framelight(&[&["record", "-q", "--replayable"], flags, &["--", &program, "10"]].concat()).exits(0)
    };
    record(&["-o", "whole.frl"]);
    record(&["-o", "mid.frl", "--frames", "3-4,7"]);
    lab.framelight(&["trim", "whole.frl", "--frames", "3-4,7", "-o", "cut.frl"]).exits(0);
    lab
}

fn rows(lab: &Lab, file: &str, sql: &str) -> Value {
    lab.framelight(&["query", file, sql, "--json"]).rows()
}

#[test]
fn every_captured_frame_is_listed_and_none_has_the_set_up() {
    for workload in WORKLOADS {
        let lab = captures_of(workload);
        for file in PARTS {
            let frames = rows(&lab, file, "SELECT frame, startup, draws FROM frames");
            assert_eq!(frames, json!([[3, 0, 3], [4, 0, 3], [7, 0, 3]]), "{workload} {file}");
            let text = lab.framelight(&["report", file]).exits(0).out;
            assert!(text.contains("and 3 frames"), "{text}");
            assert_eq!(text.contains("paused"), file == "mid.frl", "{text}");
            let report = lab.framelight(&["report", file, "--json"]).exits(0).json();
            let functions = report["functions"].to_string();
            assert!(
                functions.contains("Draw") && !functions.contains("Create"),
                "{workload} {file}: {functions}"
            );
            let time_ns = &report["typical_frame"]["time_ns"];
            assert!(time_ns["driver-cpu"].as_u64() > Some(0), "{workload} {file}: {time_ns}");
            assert_eq!(time_ns["shader-compile"].as_u64().unwrap_or(0), 0, "{workload} {file}");
        }
    }
}

#[test]
fn a_profile_has_just_those_frames_under_their_own_numbers() {
    for workload in WORKLOADS {
        let lab = captures_of(workload);
        let program = lab.workload(workload);
        for subject in [
            &["mid.frl"][..],
            &["cut.frl"],
            &["--frames", "3-4,7", "whole.frl"],
            &["--frames", "3-4,7", "--", &program, "10"],
        ] {
            lab.profile(subject);
            let sql = "SELECT frame, draws, value FROM ranges JOIN range_metrics ON id = range_id
                WHERE kind = 'frame' AND name = 'gpu.samples_passed' ORDER BY frame";
            let expected = json!([[3, 3, 81920], [4, 3, 81920], [7, 3, 81920]]);
            assert_eq!(lab.rows(sql), expected, "{workload} {subject:?}");
            assert_eq!(
                lab.rows("SELECT frame FROM frames"),
                json!([[3], [4], [7]]),
                "{workload} {subject:?}"
            );
            assert_eq!(lab.number("SELECT count(*) FROM calls WHERE name GLOB '*Create*'"), 0);
        }
    }
}

#[test]
fn experiments_judge_a_single_frame_without_its_set_up() {
    let lab = captures_of("ranges_gl");
    for file in PARTS {
        lab.profile(&["--experiments", "--frames", "3", file]);
        let limiters = lab.rows("SELECT frame, limiter FROM ranges WHERE kind = 'frame'");
        assert_eq!(limiters, json!([[3, "fragment"]]), "{file}");
    }
}

#[test]
fn a_loop_runs_only_the_frames_own_calls() {
    for workload in WORKLOADS {
        let lab = captures_of(workload);
        for (file, frames, count) in [("mid.frl", "3-7", 3), ("cut.frl", "3-7", 3), ("cut.frl", "3", 1)] {
            let arguments = ["replay", file, "--frames", frames, "--loop", "2", "--json"];
            let looped = &lab.framelight(&arguments).exits(0).json()["loop"];
            assert_eq!([&looped["passes"], &looped["frames"]], [2, count], "{workload} {file}");
            if workload == "ranges_gl" {
                let sql = format!(
                    "SELECT count(*) FROM calls WHERE frame IN ({})",
                    if count == 1 { "3" } else { "3, 4, 7" }
                );
                assert_eq!(looped["calls"], rows(&lab, "whole.frl", &sql)[0][0], "{file} {frames}");
            }
        }
    }
}

#[test]
fn frames_that_a_capture_lacks_are_named() {
    let lab = captures_of("ranges_gl");
    lab.framelight(&["replay", "mid.frl", "--frames", "5"]).exits(2).says("it has frames 3-4,7");
    let trim = |frames| lab.framelight(&["trim", "mid.frl", "--frames", frames, "-o", "less.frl"]).exits(0);
    trim("4-9").says("it lacks frames 5-6,8-9");
    assert_eq!(rows(&lab, "less.frl", "SELECT frame FROM frames"), json!([[4], [7]]));
    assert_eq!(trim("4-").err, "");
    lab.profile(&["--frames", "2-3", "cut.frl"]).says("it lacks frame 2;");
}

#[test]
fn a_quiet_recording_that_was_never_started_says_so() {
    let lab = Lab::new();
    let program = [lab.workload("ranges_gl"), "3".into()];
    lab.record_with(&["-q", "--replayable", "--paused"], &program).exits(0).says("control capture");
    lab.record_with(&["-q", "--paused"], &program).exits(0).says("control start");
}

#[test]
fn a_trimmed_capture_lists_the_calls_that_its_frames_depend_on() {
    let lab = captures_of("ranges_gl");
    let sql = "SELECT count(*) FROM calls WHERE name = 'glShaderSource'";
    assert_eq!(rows(&lab, "cut.frl", sql), rows(&lab, "whole.frl", sql));
    assert!(lab.framelight(&["dump", "cut.frl"]).exits(0).out.contains("glShaderSource("));
}
