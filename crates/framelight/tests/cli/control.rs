//! Steering a recorder, and reading its capture while it grows.

use crate::support::{FRAMELIGHT, Lab, Ran, signal, wait_until};
use rustix::process::Signal;
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

/// A recorder that is running. The program `service` ends when this is dropped.
struct Running<'a> {
    lab: &'a Lab,
    recorder: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
}

impl<'a> Running<'a> {
    fn spawn(lab: &'a Lab, mut command: Command) -> Self {
        let mut recorder = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let input = recorder.stdin.take().unwrap();
        let output = BufReader::new(recorder.stdout.take().unwrap());
        Self { lab, recorder, input, output }
    }

    /// Returns once the program has drawn a frame with mark 0.
    fn service(lab: &'a Lab, flags: &[&str]) -> Self {
        let command = lab.recorder_with(&[&["-q"], flags].concat(), &[lab.workload("service")]);
        let mut running = Self::spawn(lab, command);
        running.tell("mark 0");
        running
    }

    /// Returns once the program has obeyed.
    fn tell(&mut self, line: &str) {
        writeln!(self.input, "{line}").unwrap();
        let mut echo = String::new();
        self.output.read_line(&mut echo).unwrap();
        assert_eq!(echo.trim(), line);
    }

    fn control(&self, action: &str) -> Ran {
        self.lab.framelight(&["control", action, "--json", "--pid", &self.recorder.id().to_string()])
    }

    fn steer(&self, action: &str) -> Value {
        self.control(action).exits(0).json()
    }

    fn wait_for_more(&self, figure: &str, more: u64) {
        let so_far = || self.steer("status")[figure].as_u64().unwrap();
        let wanted = so_far() + more;
        wait_until("more has been recorded", || so_far() >= wanted);
    }

    fn wait_for_threads(&self, name: &str, least: u64) {
        let sql = format!("SELECT count(*) FROM threads WHERE name = '{name}'");
        wait_until("the threads have started", || {
            let ran = self.lab.framelight(&["query", "out.frl", &sql, "--json"]);
            ran.status == Some(0) && ran.rows()[0][0].as_u64() >= Some(least)
        });
    }

    /// Records for at least this long, and pauses again.
    fn record_for(&self, ms: u64) {
        self.steer("start");
        self.wait_for_more("recorded_ns", ms * 1_000_000);
        self.steer("stop");
    }

    fn finish(mut self) {
        drop(self.input);
        assert_eq!(self.recorder.wait().unwrap().code(), Some(0));
    }

    fn terminate(mut self) {
        signal(self.recorder.id(), Signal::TERM);
        self.recorder.wait().unwrap();
    }
}

const MARKS: &str = "SELECT args ->> 's' FROM calls WHERE name = 'glClearStencil'";

fn assert_records_only_when_started(lab: &Lab, flags: &[&str]) {
    let mut running = Running::service(lab, &[&["--paused"], flags].concat());
    let status = running.steer("status");
    assert_eq!(
        [&status["state"], &status["calls"], &status["file"]],
        [&json!("paused"), &json!(0), &json!(lab.path("out.frl"))]
    );
    for mark in [1, 3] {
        assert_eq!(running.steer("start")["state"], "recording");
        running.tell(&format!("mark {mark}"));
        running.wait_for_more("frames", 10);
        assert_eq!(running.steer("stop")["state"], "paused");
        running.tell(&format!("mark {}", mark + 1));
        running.tell("stall");
    }
    running.finish();

    assert_eq!(lab.rows(MARKS), json!([[1], [3]]));
    let report = lab.report();
    let pauses = report["capture"]["pauses"].as_array().unwrap();
    assert_eq!((pauses.len(), &report["capture"]["complete"]), (3, &json!(true)));
    for pause in pauses {
        let till_ns = pause["till_ns"].as_i64().unwrap_or(i64::MAX);
        let within = |table, end| {
            format!(
                "SELECT count(*) FROM {table} WHERE {end} > {} AND start_ns < {till_ns}",
                pause["from_ns"]
            )
        };
        assert_eq!(lab.number(&within("calls", "start_ns")), 0);
        assert_eq!(lab.number(&within("frames", "present_ns")), 0);
        assert_eq!(lab.number(&within("thread_states", "start_ns + dur_ns")), 0);
    }
    let breaks = "SELECT count(*) FROM (SELECT args ->> 'v0' - lag(args ->> 'v0') OVER (ORDER BY id) AS step
        FROM calls WHERE name = 'glUniform1f') WHERE step != 1";
    assert_eq!(lab.number(breaks), 1);
    assert!(lab.number("SELECT count(*) FROM frames") >= 18);
    assert_eq!(lab.rows("SELECT DISTINCT api FROM calls ORDER BY 1"), json!([["egl"], ["gl"]]));
    assert_eq!(lab.number("SELECT count(*) FROM threads WHERE name = 'helper'"), 1);
    assert_eq!(lab.number("SELECT count(*) FROM contexts"), 1);
}

#[test]
fn only_what_happens_between_start_and_stop_is_recorded() {
    assert_records_only_when_started(&Lab::new(), &[]);
}

#[test]
fn the_same_holds_where_the_probe_must_see_every_call_and_the_driver_makes_its_own() {
    assert_records_only_when_started(&Lab::new(), &["--check"]);
    assert_records_only_when_started(&Lab::new().on_zink(), &[]);
}

#[test]
fn a_stall_in_a_later_part_is_traced_to_its_function() {
    let lab = Lab::new();
    let mut running = Running::service(&lab, &["--paused"]);
    running.steer("start");
    running.wait_for_more("frames", 30);
    running.tell("stall");
    running.wait_for_more("frames", 3);
    running.steer("stop");
    running.finish();
    let sql = "SELECT cause, cause_stack LIKE '%planted_stall%' FROM frames WHERE slow ORDER BY dur_ns DESC LIMIT 1";
    assert_eq!(lab.rows(sql), json!([["app-blocked", 1]]));
}

#[test]
fn a_recording_that_is_never_started_says_so() {
    let lab = Lab::new();
    lab.record_with(&["--paused"], &[&lab.workload("callstorm"), "5000"])
        .exits(0)
        .says("paused from beginning to end");
    assert_eq!(lab.number("SELECT count(*) FROM calls"), 0);
    lab.framelight(&["check", "out.frl"]).exits(2).says("nothing was recorded");
}

#[test]
fn a_growing_capture_is_still_recording_and_a_saved_copy_is_finished() {
    let lab = Lab::new();
    let mut running = Running::service(&lab, &[]);
    running.tell("mark 1");
    running.wait_for_more("frames", 2);
    let status = running.steer("save");
    assert_eq!(status["saved"], lab.path("out.saved-1.frl"));
    running.tell("mark 2");

    let ran = lab.framelight(&["report", "out.frl", "--json"]).exits(0).says("still recording");
    let capture = &ran.json()["capture"];
    assert_eq!([&capture["still_recording"], &capture["damage"]], [&json!(true), &json!([])]);
    let duration_ns = capture["duration_ns"].as_u64();
    assert!(status["elapsed_ns"].as_u64() < duration_ns);
    running.tell("mark 3");
    assert!(duration_ns < running.steer("status")["elapsed_ns"].as_u64());
    lab.framelight(&["query", "out.frl", MARKS]).exits(0).says("still recording");

    let copy = lab.framelight(&["query", "out.saved-1.frl", MARKS, "--json"]).exits(0);
    assert_eq!((copy.rows(), &*copy.err), (json!([[0], [1]]), ""));
    running.finish();
    assert_eq!(lab.report()["capture"]["still_recording"], false);
}

#[test]
fn a_flight_recorder_saves_a_window_even_in_a_pause() {
    let lab = Lab::new();
    let running = Running::service(&lab, &["--last", "600"]);
    lab.framelight(&["report", "out.frl"]).exits(2).says("framelight control save");
    running.wait_for_more("frames", 2);
    running.steer("stop");
    let window = running.steer("save")["saved"].as_str().unwrap().to_owned();
    assert_eq!(lab.framelight(&["query", &window, MARKS, "--json"]).exits(0).rows(), json!([[0]]));
    running.finish();
}

#[test]
fn a_detached_program_runs_on_and_its_capture_is_complete() {
    let lab = Lab::new();
    let mut running = Running::service(&lab, &[]);
    running.wait_for_more("frames", 2);
    assert_eq!(running.steer("detach")["state"], "detached");
    let capture = &lab.report()["capture"];
    assert_eq!(
        [&capture["complete"], &capture["detached"], &capture["exit"]],
        [&json!(true), &json!(true), &json!(null)]
    );
    assert_eq!(running.recorder.wait().unwrap().code(), Some(0));
    running.tell("rush 5000");
    running.control("status").exits(2).says("not a running recorder");
    assert_eq!(lab.rows(MARKS), json!([[0]]));
}

#[test]
fn a_replayable_recording_cannot_have_a_gap() {
    let lab = Lab::new();
    let running = Running::service(&lab, &["--replayable"]);
    running.control("stop").exits(2).says("needs every call");
    running.finish();
}

#[test]
fn a_pipeline_is_known_in_each_part_and_its_pauses_count_for_nothing() {
    let lab = Lab::new();
    let launch = "gst-launch-1.0 -q videotestsrc name=source is-live=true ! video/x-raw,framerate=50/1 ! queue name=q ! fakesink name=sink";
    let running =
        Running::spawn(&lab, lab.recorder_with(&["-q", "--paused"], &Vec::from_iter(launch.split(' '))));
    running.wait_for_threads("q:src", 1);
    running.record_for(500);
    running.wait_for_more("elapsed_ns", 1_000_000_000);
    running.record_for(500);
    let recorded_s = running.steer("status")["recorded_ns"].as_f64().unwrap() / 1e9;
    running.terminate();

    let sql = "SELECT buffers, buffers_per_second, caps LIKE '%framerate=(fraction)50/1%' FROM links
        WHERE from_path = 'pipeline0/q' AND to_path = 'pipeline0/sink'";
    let link = &lab.rows(sql)[0];
    assert!((link[0].as_f64().unwrap() / recorded_s - 50.0).abs() < 15.0, "{link} in {recorded_s} s");
    assert!((link[1].as_f64().unwrap() - 50.0).abs() < 15.0, "{link}");
    assert_eq!(link[2], 1);
    let pipeline = &lab.report()["pipeline"];
    assert!(pipeline["duration_ns"].as_f64().unwrap() <= 1e9 * recorded_s);
    assert_eq!((pipeline["streams"].as_array().unwrap().len(), &pipeline["dropped"]), (2, &json!(0)));
    assert!(lab.number("SELECT max(wall_ns) FROM elements WHERE name = 'source'") as f64 <= 1e9 * recorded_s);
}

#[test]
fn threads_that_an_encoder_starts_in_a_pause_are_known_as_its_own() {
    let lab = Lab::new();
    let launch = "gst-launch-1.0 -q videotestsrc is-live=true ! queue name=q ! x264enc name=encoder threads=2 tune=zerolatency ! fakesink";
    let running =
        Running::spawn(&lab, lab.recorder_with(&["-q", "--paused"], &Vec::from_iter(launch.split(' '))));
    // A new thread has the name of the one that started it.
    running.wait_for_threads("q:src", 2);
    running.record_for(500);
    running.terminate();
    assert_eq!(lab.rows("SELECT name FROM elements WHERE worker_cpu_ns > 0"), json!([["encoder"]]));
}

#[test]
#[ignore = "needs root"]
fn another_user_cannot_steer_given_root() {
    let lab = Lab::new();
    let running = Running::service(&lab, &[]);
    // The build's own folder may be closed to other users.
    let copy = lab.path("client");
    lab.run(&["cp", FRAMELIGHT, &copy]).exits(0);
    lab.run(&["chmod", "755", "."]).exits(0);
    let pid = running.recorder.id().to_string();
    let as_nobody = |words: &[&str]| {
        lab.run(&[&["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"], words].concat())
    };
    as_nobody(&[&copy, "control", "stop", "--pid", &pid]).exits(2).says("only that user can steer it");

    // The recorder checks too, for a client that does not.
    let client = format!(
        r#"import socket
name = next(word for word in open("/proc/net/unix").read().split() if word.startswith("@framelight-control-0-{pid}-"))
client = socket.socket(socket.AF_UNIX)
client.connect("\0" + name[1:])
try: client.send(b'"stop"\n')
except BrokenPipeError: pass
print(client.recv(999).decode())"#
    );
    assert!(
        as_nobody(&["/usr/bin/python3", "-c", &client]).exits(0).out.contains("only the user who started")
    );
    assert_eq!(running.steer("status")["state"], "recording");
    running.finish();
}
