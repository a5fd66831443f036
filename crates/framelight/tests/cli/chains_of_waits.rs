//! A stall is followed through threads and processes to the one that caused it.

use crate::support::{FRAMELIGHT, Lab};
use crate::waits_unnoticed::{STALLED_FRAME, assert_culprit_is_found, compile, without_perf};
use serde_json::{Value, json};
use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::ops::RangeInclusive;
use std::process::Stdio;
use std::time::Duration;

const WORKLOADS: [&str; 2] = ["engine", "relay"];
const STALLS_IN_A_RUN: usize = 10;
const FRAMES_AND_CULPRITS: &str =
    "frames LEFT JOIN threads ON threads.pid = cause_pid AND threads.tid = cause_tid";

/// How the findings compare with the `truth` lines of some runs.
#[derive(Default)]
struct Score {
    stalls: usize,
    right_causes: usize,
    /// The thread, the frame and the function are right too.
    wholly_right: usize,
    mistakes: Vec<String>,
}

impl Score {
    fn add(&mut self, lab: &Lab, seed: u64, line: &str) {
        let truth: HashMap<_, _> = line.split(' ').filter_map(|pair| pair.split_once('=')).collect();
        let sql = format!(
            "SELECT slow, cause, cause_frame, name, cause_stack FROM {FRAMES_AND_CULPRITS} WHERE frame = {}",
            truth["frame"]
        );
        let found = &lab.rows(&sql)[0];
        let stack = found[4].as_str().unwrap_or_default();
        let has_cause = found[0] == 1 && found[1] == truth["cause"];
        let has_frame = found[2] == truth["origin"].parse::<u64>().unwrap();
        // A stall of the GPU's has neither a thread nor a function.
        let has_thread = truth.get("thread").is_none_or(|&thread| found[3] == thread);
        let has_function =
            truth.get("function").is_none_or(|&function| stack.split(';').any(|name| name == function));

        self.stalls += 1;
        if has_cause {
            self.right_causes += 1;
        }
        if has_cause && has_frame && has_thread && has_function {
            self.wholly_right += 1;
        } else {
            self.mistakes.push(format!("seed {seed}: {line}, but found {found}"));
        }
    }
}

/// `recorder` is the command up to its output file.
fn assert_stalls_are_explained(lab: &Lab, recorder: &[&str], seeds: RangeInclusive<u64>) {
    for workload in WORKLOADS {
        let program = lab.workload_with(workload, "-O2 -g");
        let mut score = Score::default();
        for seed in seeds.clone() {
            let seed_text = seed.to_string();
            let ran = lab.run(&[recorder, &["-q", "-o", "out.frl", "--", &program, &seed_text]].concat());
            let ran = ran.exits(0);
            for line in ran.out.lines().filter(|line| line.starts_with("truth ")) {
                score.add(lab, seed, line);
            }
            let decoys_frames = format!("SELECT frame FROM {FRAMES_AND_CULPRITS} WHERE name = 'decoy'");
            assert_eq!(lab.rows(&decoys_frames), json!([]), "{workload} {seed}");
            for frame in lab.report()["slow_frames"].as_array().unwrap() {
                assert!(!threads_of(frame).contains(&"decoy"), "{workload} {seed}: {frame}");
            }
        }
        let mistakes = format!("{workload}:\n{}", score.mistakes.join("\n"));
        println!("{} of {} are wholly right in {mistakes}", score.wholly_right, score.stalls);
        assert_eq!(score.stalls, STALLS_IN_A_RUN * seeds.clone().count());
        assert!(100 * score.right_causes >= 95 * score.stalls, "too many wrong causes in {mistakes}");
        assert!(100 * score.wholly_right >= 90 * score.stalls, "too many wrong culprits in {mistakes}");
    }
}

/// The names of the threads in a slow frame's chain, from the presenter on.
fn threads_of(frame: &Value) -> Vec<&str> {
    let links = frame["chain"].as_array().map(Vec::as_slice).unwrap_or_default();
    links.iter().filter_map(|link| link["thread"].as_str()).collect()
}

/// What the report says of a frame.
fn slow_frame(lab: &Lab, number: u64) -> Value {
    let report = lab.report();
    let frames = report["slow_frames"].as_array().unwrap();
    let frame = frames.iter().find(|frame| frame["frame"] == number);
    frame.unwrap_or_else(|| panic!("frame {number} is not slow: {}", report["verdict"])).clone()
}

#[test]
fn stalls_are_traced_to_their_thread_frame_and_function() {
    assert_stalls_are_explained(&Lab::new(), &[FRAMELIGHT, "record"], 1..=2);
}

#[test]
#[ignore = "needs root, to become another user"]
fn stalls_are_traced_for_an_ordinary_user_given_root() {
    let lab = Lab::new();
    // The build's own folder may be closed to other users.
    let copy = lab.path("framelight");
    lab.run(&["cp", FRAMELIGHT, &copy]).exits(0);
    lab.run(&["chown", "65534:65534", "."]).exits(0);
    let mut recorder = vec!["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", &copy, "record"];
    // Above 2, the kernel takes no stacks for such a user.
    let paranoia = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap();
    if paranoia.trim().parse::<i32>().unwrap() > 2 {
        recorder.push("--sample");
    }
    assert_stalls_are_explained(&lab, &recorder, 3..=4);
}

#[test]
fn stalls_are_traced_where_the_kernel_will_not_sample() {
    let lab = Lab::new();
    assert_stalls_are_explained(&lab, &[&without_perf(&lab), FRAMELIGHT, "record", "--sample"], 5..=6);
}

#[test]
#[ignore = "heavy: ./x test --all"]
fn stalls_are_traced_with_many_seeds() {
    assert_stalls_are_explained(&Lab::new(), &[FRAMELIGHT, "record"], 7..=26);
}

#[test]
fn a_chain_has_every_thread_from_the_presenter_to_the_culprit() {
    let lab = Lab::new();
    let ran = lab.record(&[&lab.workload("relay"), "1"]).exits(0);
    let line = ran.out.lines().find(|line| line.contains("thread=streamer")).unwrap();
    let (number, _) = line.strip_prefix("truth frame=").unwrap().split_once(' ').unwrap();
    let frame = slow_frame(&lab, number.parse().unwrap());
    assert_eq!(threads_of(&frame), ["render", "game", "worker", "streamer"]);
}

#[test]
fn with_waits_off_the_presenter_is_only_blocked() {
    let lab = Lab::new();
    let program = compile(&lab, "stalls.c", &[]);
    lab.record_with(&["--waits", "off"], &[&program, "range"]).exits(0);
    let sql = format!("SELECT slow, cause, cause_tid = tid FROM frames WHERE frame = {STALLED_FRAME}");
    assert_eq!(lab.rows(&sql), json!([[1, "app-blocked", 1]]));
}

#[test]
fn one_sleep_that_holds_up_many_windows_is_one_stall() {
    let lab = Lab::new();
    lab.record(&[&compile(&lab, "many_windows.c", &["-lEGL", "-lOpenGL"])]).exits(0);
    let report = lab.report();
    let frames = report["slow_frames"].as_array().unwrap();
    let is_in_the_sleep =
        |frame: &&Value| frame["cause_stack"].as_str().is_some_and(|stack| stack.contains("hold_up"));
    let stalls: Vec<_> = frames
        .iter()
        .filter(is_in_the_sleep)
        .map(|frame| json!([frame["cause"], frame["windows"]]))
        .collect();
    assert_eq!(stalls, [json!(["app-blocked", 40])]);

    // The sleep is 400 ms. Counted for each window, it would be 16 s.
    let findings = report["findings"].as_array().unwrap();
    let finding = findings.iter().find(|finding| finding["subject"] == "app-blocked").unwrap();
    let message = finding["message"].as_str().unwrap();
    let lost = message.split_once(" lost ").and_then(|(_, rest)| rest.split_once(" ms"));
    let lost_ms: f64 = lost.unwrap_or_else(|| panic!("{message}")).0.parse().unwrap();
    assert!((380.0..800.0).contains(&lost_ms), "{message}");
}

#[test]
fn the_range_that_is_open_on_the_guilty_thread_is_named() {
    let lab = Lab::new();
    lab.record(&[&compile(&lab, "stalls.c", &[]), "range"]).exits(0).says("load level");
    assert_culprit_is_found(&lab);
    assert_eq!(slow_frame(&lab, STALLED_FRAME)["cause_detail"], "load level");
}

#[test]
fn a_helper_that_exits_as_soon_as_it_has_posted_is_still_found() {
    let lab = Lab::new();
    lab.record(&[&compile(&lab, "stalls.c", &[]), "child"]).exits(0);
    assert_culprit_is_found(&lab);
}

#[test]
fn a_slow_read_through_stdio_names_its_file_and_its_function() {
    let lab = Lab::new();
    let fifo = lab.path("level.fifo");
    lab.run(&["mkfifo", &fifo]).exits(0);
    let program = compile(&lab, "stalls.c", &[]);
    let mut recorder = lab.recorder_with(&["-q"], &[&program, &fifo]).stdout(Stdio::piped()).spawn().unwrap();
    let first_line = BufReader::new(recorder.stdout.as_mut().unwrap()).lines().next();
    assert_eq!(first_line.unwrap().unwrap(), "reading");
    // This is the stall.
    std::thread::sleep(Duration::from_millis(150));
    std::fs::write(&fifo, "level\n").unwrap();
    assert!(recorder.wait().unwrap().success());

    let frame = slow_frame(&lab, STALLED_FRAME);
    assert_eq!(frame["cause"], "app-blocked");
    assert_eq!(frame["cause_detail"], fifo);
    assert!(frame["cause_stack"].as_str().unwrap().ends_with(";read_level"), "{frame}");
}

#[test]
fn a_waker_that_is_not_recorded_is_said_to_be_not_known() {
    let lab = Lab::new();
    let program = compile(&lab, "helper.c", &[]);
    lab.record(&[&program, "env", "-u", "LD_PRELOAD"]).exits(0).says("what woke it is not known");
    let frame = slow_frame(&lab, STALLED_FRAME);
    assert_eq!(frame["cause"], "app-blocked");
    assert_eq!(threads_of(&frame), ["helper"]);
}
