//! Stack samples, taken by the kernel and, where it refuses, by the probe.

use crate::support::{FRAMELIGHT, Lab, Ran};

fn both_ways(lab: &Lab, program: &[&str], check: impl Fn(Ran)) {
    let without = lab.compile("without_call.c", &["-DREFUSED=SYS_perf_event_open"]);
    for launcher in ["env", &without] {
        check(
            lab.run(
                &[&[launcher, FRAMELIGHT, "record", "--sample", "-o", "out.frl", "--"], program].concat(),
            )
            .exits(0),
        );
    }
}

#[test]
fn a_busy_frame_names_its_function_without_frame_pointers() {
    let lab = Lab::new();
    both_ways(&lab, &[&lab.workload_with("hitches", "-O2 -g -fomit-frame-pointer"), "1"], |ran| {
        let report = lab.report();
        let planted = ran.out.lines().filter_map(|line| {
            line.strip_prefix("truth frame=")?.strip_suffix(" cause=app-cpu")?.parse::<u64>().ok()
        });
        let summaries: Vec<_> = planted
            .map(|number| {
                report["slow_frames"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .find(|frame| frame["frame"] == number)
                    .unwrap()["summary"]
                    .to_string()
            })
            .collect();
        assert!(
            summaries.len() == 2 && summaries.iter().all(|summary| summary.contains("plant (hitches.c:")),
            "{summaries:?}"
        );
        assert!(lab.number("SELECT sum(cpu_ns) FROM samples WHERE stack GLOB '*;main;*plant'") > 50_000_000);
        assert!(ran.err.contains("CPU time by library"), "{}", ran.err);
    });
}

#[test]
fn no_blocking_call_is_interrupted() {
    let lab = Lab::new();
    both_ways(&lab, &[&lab.compile_gl("busy_and_blocked.c")], |ran| {
        assert_eq!(ran.printed("interrupted"), "0");
        assert_eq!(lab.number("SELECT count(DISTINCT tid) FROM samples WHERE function = 'work'"), 2);
    });
}
