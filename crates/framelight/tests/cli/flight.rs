//! The flight recorder's windows, each of which must stand alone.

use crate::support::{Lab, Ran, signal, wait_until};
use rustix::process::Signal;
use serde_json::json;
use std::process::Stdio;

impl Lab {
    fn windows(&self, kind: &str) -> Vec<String> {
        let names = std::fs::read_dir(self.path(""))
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap());
        names.filter(|name| name.starts_with(&format!("out.{kind}-"))).collect()
    }
}

#[test]
fn the_worst_frames_windows_are_kept_and_the_capture_is_the_very_worst() {
    // The planted frames must be the worst of the run.
    let lab = Lab::undisturbed();
    // Three hitches, each longer than the last, and over 64 blocks before the first.
    lab.record_tuned("--last 0.2 --keep 2 -o out.frl", "4700 calls=3000 simulate=600 hitch=1200 every=1200")
        .exits(0)
        .says("saved for frame 3600");
    let mut reasons = Vec::new();
    for window in lab.windows("slow") {
        let report = lab.framelight(&["report", &window, "--json"]).exits(0).json();
        assert!(
            report["capture"]["complete"] == true
                && report["startup_frame_count"] == 0
                && report["capture"]["renderers"][0].is_string(),
            "{}",
            report["capture"]
        );
        reasons.extend(
            report["slow_frames"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|frame| frame["dur_ns"].as_u64() > Some(100_000_000))
                .map(|frame| (frame["frame"].as_u64().unwrap(), frame["cause"].clone())),
        );
    }
    reasons.sort_by_key(|(frame, _)| *frame);
    assert_eq!(reasons, [(2400, json!("app-blocked")), (3600, json!("app-blocked"))]);
    let sql = "SELECT min(frame) > 2400, max(frame) - min(frame) + 1 = count(*), min(calls) = max(calls), (SELECT start_ns FROM frames WHERE frame = 3600) - min(start_ns) > 190e6 FROM frames";
    assert_eq!(lab.rows(sql), json!([[1, 1, 1, 1]]));
    assert_eq!(
        lab.rows("SELECT DISTINCT args ->> 'mode' FROM calls WHERE name = 'glDrawArrays'")
            .as_array()
            .unwrap()
            .iter()
            .filter(|row| row[0].is_string())
            .count(),
        1
    );
    assert!(!lab.framelight(&["check", "out.frl"]).exits(0).out.contains("leak"));
}

#[test]
fn a_crash_leaves_its_last_moments() {
    let lab = Lab::new();
    lab.record_tuned("--last 0.3 -o out.frl", "9000 simulate=1000 hitch=50 crash=2000")
        .exits(139)
        .says("SIGSEGV");
    assert_eq!(lab.rows("SELECT min(frame) > 50, max(frame) FROM frames"), json!([[1, 1999]]));
    assert_eq!(lab.rows("SELECT name FROM calls ORDER BY id DESC LIMIT 1"), json!([["glPopDebugGroup"]]));
    assert!(!lab.windows("slow").is_empty());
    let earlier = lab.windows("slow").len();
    lab.record_tuned("--last 0.3 -qo out.frl", "100 hitch=50").exits(0).says("from an earlier run");
    assert!(lab.windows("slow").len() > earlier);
    lab.record_tuned("--last 1 --replayable", "1").exits(2).says("cannot be used with");
}

#[test]
fn a_signal_saves_a_pipelines_window_and_the_program_runs_on() {
    let lab = Lab::new();
    let pipeline = [
        "gst-launch-1.0",
        "videotestsrc",
        "is-live=true",
        "!",
        "progressreport",
        "update-freq=1",
        "!",
        "queue",
        "!",
        "videoconvert",
        "name=change",
        "!",
        "video/x-raw,format=RGB",
        "!",
        "fakesink",
    ];
    let mut recorder = lab
        .recorder_with(&["--last", "0.5", "-q"], &pipeline)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let lines = std::io::BufRead::lines(std::io::BufReader::new(recorder.stdout.as_mut().unwrap()));
    // It reports once a second, so by the third report the start has left the window.
    lines.map(Result::unwrap).filter(|line| line.starts_with("progressreport")).nth(2).unwrap();
    signal(recorder.id(), Signal::USR1);
    wait_until("it is saved", || !lab.windows("signal").is_empty());
    signal(recorder.id(), Signal::INT);
    Ran::from(recorder.wait_with_output().unwrap()).exits(0).says("saved out.signal-1.frl for SIGUSR1");
    let report = lab.framelight(&["report", "out.signal-1.frl", "--json"]).exits(0).json();
    let window = &report["capture"]["window"];
    let elements = report["pipeline"]["elements"].as_array().unwrap();
    let seconds = (window["till_ns"].as_f64().unwrap() - window["from_ns"].as_f64().unwrap()) / 1e9;
    let buffers =
        elements.iter().find(|element| element["name"] == "change").unwrap()["buffers_in"].as_f64().unwrap();
    assert!(
        window["from_ns"].as_u64() > Some(500_000_000) && (buffers / seconds - 30.0).abs() < 10.0,
        "{buffers} in {window}"
    );
}
