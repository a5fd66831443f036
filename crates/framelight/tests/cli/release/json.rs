//! Each command's `--json` keeps its released members, with their types. Those of `query` are its columns.

use super::members::Members;
use super::{captures, command, fixture, lab_with_captures, lab_with_gpu, words};
use crate::support::{Lab, repository, run};
use std::fs;

/// The members are listed under `source`. A command that gates may exit with 1.
#[track_caller]
fn add_output(members: &mut Members, lab: &Lab, source: &str, line: &str) {
    let ran = run(command(lab, &words(line)).arg("--json"));
    assert!(matches!(ran.status, Some(0 | 1)), "{line}: {}", ran.err);
    // `monitor` prints a document for each sample.
    for document in serde_json::Deserializer::from_str(&ran.out).into_iter() {
        members.add(source, &document.unwrap());
    }
}

#[track_caller]
fn assert_keeps_members(list: &str, lab: &Lab, runs: &[(&str, &str)]) {
    let mut members = Members::default();
    for (source, line) in runs {
        add_output(&mut members, lab, source, line);
    }
    members.assert_keeps(list);
}

#[test]
fn report_keeps_its_members() {
    let lab = lab_with_captures();
    let mut members = Members::default();
    for capture in captures() {
        add_output(&mut members, &lab, "report", &format!("report {capture}.frl"));
    }
    members.assert_keeps("json-report.txt");
}

#[test]
fn commands_that_read_captures_keep_their_members() {
    let lab = lab_with_captures();
    for (folder, capture) in [("before", "format-1-replay.frl"), ("after", "format-1-samples.frl")] {
        for run in 1..=4 {
            lab.write(&format!("{folder}/{run}.frl"), fs::read(fixture(capture)).unwrap());
        }
    }
    lab.write_bugle("filters", r#"chain rate { filterset logstats { show "frames per second" } }"#);
    let runs = [
        ("dump", "dump format-1-remarks.frl"),
        ("check", "check format-1-misuse.frl"),
        ("check", "check format-1-samples.frl --budget median<1s,gpu<1s"),
        ("stats", "stats format-1-gl.frl --chain rate"),
        ("diff", "diff before after"),
        ("diff", "diff format-1-gstreamer.frl format-1-gstreamer.frl"),
        ("diff-calls", "diff format-1-gl.frl format-1-samples.frl --calls"),
    ];
    assert_keeps_members("json-reading.txt", &lab, &runs);
}

#[test]
fn commands_that_replay_keep_their_members() {
    let runs = [
        ("replay", "replay format-1-replay.frl --screenshots shots"),
        ("replay", "replay format-1-replay.frl --frames 1 --loop 2"),
        ("replay-cairo", "replay format-1-cairo.frl --screenshots pages --loop 2"),
        ("replay-cairo", "replay format-1-fallback.frl --loop 2"),
        ("state", "state format-1-mapped.frl --call 50"),
        ("state-since", "state format-1-replay.frl --call 50 --since 30 --images state"),
        ("trim", "trim format-1-replay.frl --frames 1 -o trimmed.frl"),
        ("profile", "profile format-1-replay.frl -o first.frl --by programs"),
        ("profile", "profile format-1-replay.frl -o second.frl --by programs --compare first.frl"),
        ("diff-state", "diff format-1-replay.frl format-1-mapped.frl --state 50"),
        ("diff-screenshots", "diff format-1-replay.frl format-1-misuse.frl --screenshots --images changed"),
    ];
    assert_keeps_members("json-replaying.txt", &lab_with_captures(), &runs);
}

#[test]
fn commands_that_ask_the_machine_keep_their_members() {
    let lab = Lab::new();
    lab.write("metrics/oa-tglgt2.xml", fs::read(repository("workloads/metrics/oa-tglgt2.xml")).unwrap());
    let runs = [
        ("doctor", "doctor"),
        ("counters-list", "counters list --source gl"),
        ("counters-plan", "counters plan --source gl --metrics gpu.draws,gpu.vertices"),
        ("counters-install", "counters install metrics"),
    ];
    assert_keeps_members("json-machine.txt", &lab, &runs);
}

#[test]
fn commands_that_watch_a_gpu_keep_their_members() {
    let runs = [
        ("top", "top -P 0.01"),
        ("monitor", "monitor -m Plain -c GpuBusy -P 0.02 -d 0.2"),
        ("monitor-list", "monitor -m list"),
    ];
    assert_keeps_members("json-watching.txt", &lab_with_gpu(), &runs);
}
