//! However a run ends, what was called is in the file.

use crate::support::{FRAMELIGHT, Lab, Ran, signal, wait_until};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::json;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

#[test]
fn no_ending_loses_a_call() {
    let lab = Lab::new();
    let ending = lab.workload("ending");
    for (mode, status) in
        [("return", 0), ("_exit", 0), ("kill", 137), ("term", 143), ("segv", 139), ("abort", 134)]
    {
        lab.record(&[&ending, mode, "40500"]).exits(status);
        lab.assert_counts_to(40500);
        assert_eq!(lab.rows("SELECT count(*), max(frame) FROM frames"), json!([[40, 39]]), "{mode}");
        assert_eq!(lab.number("SELECT count(*) FROM calls WHERE frame IS NULL"), 500, "{mode}");
    }
}

#[test]
fn a_child_has_frames_of_its_own_and_a_new_image_goes_on_counting() {
    let lab = Lab::new();
    let ending = lab.workload("ending");
    let by_process = "SELECT count(*), max(frame) FROM calls WHERE name = 'glUniform1f' GROUP BY pid";
    lab.record(&[&ending, "exec", "3000"]).exits(0);
    assert_eq!(lab.rows(by_process), json!([[6000, 5]]));
    lab.record(&[&ending, "fork", "3000"]).exits(0);
    assert_eq!(lab.rows(by_process), json!([[3000, 2], [3000, 2]]));

    let pid = lab.number("SELECT max(pid) FROM processes").to_string();
    assert_eq!(
        lab.framelight(&["report", "out.frl", "--json", "--pid", &pid]).json()["capture"]["frames"],
        3
    );
    assert_eq!(
        lab.framelight(&["dump", "out.frl", "--grep", "Uniform1f", "--pid", &pid]).out.lines().count(),
        3000
    );
    lab.framelight(&["report", "out.frl", "--pid", "0"]).exits(2).says(&pid);
}

#[test]
fn a_crash_inside_a_call_names_that_call_even_under_a_launcher() {
    let lab = Lab::new();
    let program = lab.compile_gl("crash_in_call.c");
    lab.record(&[&program])
        .exits(139)
        .says("died of SIGSEGV")
        .says("glNamedBufferData(buffer = 1, size = 4096");
    lab.assert_counts_to(100);
    let last = lab.number("SELECT max(id) FROM calls");
    assert_eq!(
        lab.rows("SELECT subject, call FROM findings WHERE kind = 'crash'"),
        json!([["glNamedBufferData", last]])
    );
    assert_eq!(lab.rows("SELECT id FROM calls WHERE dur_ns IS NULL"), json!([[last]]));
    lab.record(&["sh", "-c", "\"$0\"; exit 0", &program]).exits(0).says("glNamedBufferData(buffer = 1");
}

/// Starts `until_told` under the recorder, in a group of their own, and waits until it has drawn.
fn start_until_told(lab: &Lab, launcher: &[&str]) -> Child {
    let mut command = lab.recorder(&[launcher, &[&lab.compile_gl("until_told.c")]].concat());
    let mut recorder = command
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let line = BufReader::new(recorder.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    assert_eq!(line, "uniform1f=1000");
    recorder
}

#[test]
fn ctrl_c_leaves_a_complete_capture_and_a_report() {
    let lab = Lab::new();
    let mut recorder = start_until_told(&lab, &["env", "--default-signal=INT"]);
    let _held_open = recorder.stdin.take();
    kill_process_group(Pid::from_child(&recorder), Signal::INT).unwrap();
    Ran::from(recorder.wait_with_output().unwrap()).exits(130).says("ended by SIGINT");
    lab.assert_counts_to(1000);
}

#[test]
fn a_signal_to_the_recorder_alone_reaches_the_program_behind_its_launcher() {
    let lab = Lab::new();
    let mut recorder = start_until_told(&lab, &["sh", "-c", "\"$0\"; exit 0"]);
    let _held_open = recorder.stdin.take();
    signal(recorder.id(), Signal::TERM);
    Ran::from(recorder.wait_with_output().unwrap()).exits(143);
    lab.assert_counts_to(1000);
}

#[test]
fn the_program_outlives_a_killed_recorder_and_the_file_opens() {
    let lab = Lab::new();
    let mut recorder = start_until_told(&lab, &[]);
    let uniforms = "SELECT count(*) FROM calls WHERE name = 'glUniform1f'";
    wait_until("the idle program's calls are on the disk", || lab.number(uniforms) == 1000);
    let mut input = recorder.stdin.take().unwrap();
    recorder.kill().unwrap();
    recorder.wait().unwrap();
    input.write_all(b"\n").unwrap();
    let mut rest = String::new();
    recorder.stdout.unwrap().read_to_string(&mut rest).unwrap();
    assert_eq!(rest, "uniform1f=1001000\n");
    assert_eq!(
        lab.framelight(&["report", "out.frl", "--json"]).exits(0).says("cut short").json()["capture"]["complete"],
        false
    );
}

#[test]
fn a_stopped_recorder_makes_the_program_wait_and_takes_the_blame() {
    let lab = Lab::new();
    let program = lab.workload("ending");
    let mut recorder = lab
        .recorder(&[&program, "return", "3000000"])
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    wait_until("frames are being recorded", || {
        std::fs::metadata(lab.path("out.frl")).is_ok_and(|file| file.len() > 200_000)
    });
    signal(recorder.id(), Signal::STOP);
    // It sleeps for this long only once its pool is full.
    let status = format!("/proc/{}/status", lab.number("SELECT pid FROM processes"));
    let mut last_awake = Instant::now();
    wait_until("the program is held up", || {
        if !std::fs::read_to_string(&status).unwrap().contains("(sleeping)") {
            last_awake = Instant::now();
        }
        last_awake.elapsed() > Duration::from_millis(300)
    });
    signal(recorder.id(), Signal::CONT);
    assert!(recorder.wait().unwrap().success());
    assert_eq!(lab.number("SELECT count FROM functions WHERE name = 'glUniform1f'"), 3_000_000);
    assert_eq!(
        lab.rows("SELECT cause FROM frames WHERE NOT startup ORDER BY dur_ns DESC LIMIT 1"),
        json!([["profiler"]])
    );
}

#[test]
fn on_a_full_disk_the_program_runs_on_and_what_was_written_opens() {
    let lab = Lab::new();
    let ending = lab.workload("ending");
    let ran = lab.framelight(&["record", "-o", "/dev/full", "--", &ending, "return", "1000000"]);
    assert_eq!(ran.exits(125).says("No space left").printed("uniform1f"), "1000000");

    // A limit on the size of files is a disk that fills half way. It also shrinks the pool.
    let ran = lab.run(&[
        "prlimit",
        "--fsize=600000",
        FRAMELIGHT,
        "record",
        "-o",
        "out.frl",
        "--",
        &ending,
        "return",
        "1000000",
    ]);
    assert_eq!(ran.exits(125).says("the capture is incomplete").printed("uniform1f"), "1000000");
    assert!(lab.number("SELECT count(*) FROM calls") > 10_000);
    assert_eq!(lab.report()["capture"]["complete"], false);
}

#[test]
fn the_child_of_a_launcher_that_has_ended_is_waited_for() {
    let lab = Lab::new();
    let script = "(while kill -0 $$ 2>/dev/null; do sleep 0.1; done; sleep 0.3; exec \"$0\" return 2000) &";
    lab.record(&["sh", "-c", script, &lab.workload("ending")]).exits(0).says("still runs; waiting");
    lab.assert_counts_to(2000);
}
