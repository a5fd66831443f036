//! `diff` and budgets, on made-up captures and on real changes far beyond any noise. How often it is
//! right on a busy machine is for the benchmark.

use crate::made_up::{MS, Program, Spent};
use crate::support::{Lab, Ran};
use serde_json::{Value, json};

impl Lab {
    fn diff(&self, words: &str) -> Ran {
        self.framelight(&["diff"].into_iter().chain(words.split(' ')).collect::<Vec<_>>())
    }
}

fn change<'a>(found: &'a Value, name: &str, measure: &str) -> &'a Value {
    found["changes"]
        .as_array()
        .unwrap()
        .iter()
        .find(|change| change["name"] == name && change["measure"] == measure)
        .unwrap()
}

#[test]
fn a_regression_is_explained_by_the_draws_that_were_added() {
    let lab = Lab::new();
    for run in 0..5 {
        for (side, settings) in [("before", "40 shadows=100"), ("after", "40 shadows=2512")] {
            lab.write(&format!("{side}/notes.txt"), "");
            lab.record_tuned(&format!("-qo {side}/{run}.frl"), settings).exits(0);
        }
    }
    let found = lab.diff("before after --json").exits(1).json();
    assert_eq!(
        [&found["causes"][0], &found["runs"], &found["notes"]],
        [&json!("2,412 more draws a frame in `shadows`"), &json!({ "before": 5, "after": 5 }), &json!([])]
    );
    assert_eq!(
        [&change(&found, "shadows", "draws")["interval"], &change(&found, "main", "draws")["significant"]],
        [&json!([2412.0, 2412.0]), &json!(false)]
    );
    assert!(
        lab.diff("before after --markdown")
            .exits(1)
            .out
            .contains("\n| shadows | draws | 100 | 2,512 | +2412.0% |")
    );
    assert!(lab.diff("after before").exits(0).out.contains("it is faster"));
    lab.diff("before before").exits(0);
    lab.record_tuned("-qo crashed", "40 crash=30").exits(139);
    assert!(
        lab.diff("before crashed").exits(1).out.starts_with("Regression: 1 of 1 later run died of SIGSEGV")
    );
    lab.framelight(&["check", "crashed", "--budget", "p50<1s,crashes<1"]).exits(1);
    lab.diff("before crashed --calls").exits(2).says("a folder");
    lab.write("empty/.keep", "");
    lab.diff("before empty").exits(2).says("no captures");
}

/// Makes up a run in which every frame takes so long.
fn save_steady(lab: &Lab, file: &str, frame_ns: u64) {
    let mut program = Program::start();
    program.frames(100, frame_ns);
    program.save(lab, file);
}

#[test]
fn the_rules_thresholds_are_flags() {
    let lab = Lab::new();
    for (run, frame_ns) in [10_000_000, 10_200_000, 9_900_000, 10_100_000, 19_000_000].into_iter().enumerate()
    {
        save_steady(&lab, &format!("before/{run}.frl"), frame_ns);
        save_steady(&lab, &format!("after/{run}.frl"), frame_ns + MS);
    }
    let found = lab.diff("before after --json").exits(1).json();
    let verdict = found["verdict"].as_str().unwrap();
    assert!(
        verdict.starts_with("Regression: the median frame's own time went from 10.0 ms to 11.0 ms (+10.0%)")
    );
    assert_eq!(found["causes"], json!(["1.00 ms more a frame went to the program's own code (app-cpu)"]));
    lab.diff("before after --threshold 15%").exits(0);
    let unsure = lab.diff("before after --significance 0.001 --json").exits(0).json();
    assert!(unsure["verdict"].as_str().unwrap().ends_with("which may be noise."), "{unsure}");

    assert!(lab.diff("before/0.frl after/0.frl").exits(0).out.contains("No regression is proved"));
    lab.diff("before/0.frl after/0.frl --noise 1").exits(1);

    lab.diff("before after --threshold much").exits(2).says("a percentage");
    lab.diff("before after --significance 0").exits(2).says("over 0");
    lab.diff("before after --noise 0").exits(2).says("over 0");
}

#[test]
fn a_start_up_frame_between_ordinary_ones_adds_no_calls_to_them() {
    let lab = Lab::new();
    let mut program = Program::start();
    program.frames(2, MS);
    program.frames(1, 100 * MS);
    program.frames(10, MS);
    program.save(&lab, "out.frl");
    assert_eq!(lab.report()["startup_frame_count"], 2);
    let found = lab.diff("out.frl out.frl --json").exits(0).json();
    assert_eq!(change(&found, "glDrawArrays", "calls")["after"], 1.0);
}

/// Makes up a run of 600 frames that first loads for a while. Four of the frames also sleep.
fn save_with_sleeps(lab: &Lab, file: &str, loading_ns: u64, hitch_ns: u64) {
    let mut program = Program::start();
    program.pass(Spent::asleep(loading_ns));
    for _ in 0..4 {
        program.frames(50, MS);
        program.pass(Spent::asleep(hitch_ns));
        program.frames(100, MS);
    }
    program.save(lab, file);
}

#[test]
fn new_slow_frames_are_a_regression_and_a_slower_start_is_none() {
    let lab = Lab::new();
    save_with_sleeps(&lab, "plain", 0, 0);
    save_with_sleeps(&lab, "loads", 900 * MS, 0);
    save_with_sleeps(&lab, "out.frl", 0, 120 * MS);
    assert!(lab.diff("plain loads").exits(0).out.contains("could not be measured"));
    let found = lab.diff("plain out.frl --json").exits(1).json();
    assert_eq!(
        [&found["causes"][0], &found["noise_measured"], &change(&found, "median", "own time")["regression"]],
        [&json!("more slow frames a run: 4 from app-blocked"), &json!(false), &json!(false)]
    );

    let check = |file, rules: &[&str]| {
        lab.framelight(
            &[
                &["check", file, "--json"][..],
                &rules.iter().flat_map(|rule| ["--budget", rule]).collect::<Vec<_>>(),
            ]
            .concat(),
        )
    };
    check("loads", &["worst<500ms", "draws<=2", "fps>5"]).exits(0);
    let budgets =
        &check("out.frl", &["p99<100ms", "p99.9<100ms", "slow<4", "gpu<1s"]).exits(1).json()["budgets"];
    assert_eq!([0, 1, 2, 3].map(|place| budgets[place]["passed"] == true), [true, false, false, false]);
    assert_eq!(budgets[3]["value"], Value::Null);
    check("out.frl", &["p99<16.6"]).exits(2).says("its unit");
}

#[test]
fn a_pipeline_that_costs_more_names_its_element() {
    let lab = Lab::new();
    for (file, method) in [("before", "nearest-neighbour"), ("after", "lanczos")] {
        let pipeline = format!(
            "record -qo {file} -- gst-launch-1.0 videotestsrc pattern=black num-buffers=40 ! video/x-raw,format=RGBA,width=1280,height=720 ! videoscale name=shrink method={method} envelope=5 ! video/x-raw,width=1000,height=500 ! fakesink"
        );
        lab.framelight(&pipeline.split(' ').collect::<Vec<_>>()).exits(0);
    }
    assert!(
        lab.diff("before after --json").exits(1).json()["causes"][0]
            .as_str()
            .unwrap()
            .ends_with("more CPU time in `shrink`")
    );
}

#[test]
fn calls_state_and_pictures_differ_only_where_the_programs_did() {
    let lab = Lab::new();
    for (file, settings) in [("out.frl", "3 rounds=1"), ("again", "3 rounds=1"), ("other", "4 rounds=9")] {
        lab.record_tuned(&format!("--replayable -qo {file}"), settings).exits(0);
    }
    let draw = lab.number("SELECT max(id) FROM calls WHERE name = 'glDrawArrays'");
    for mode in ["--calls", "--screenshots", &format!("--state {draw}")] {
        lab.diff(&format!("out.frl again {mode}")).exits(0);
    }
    lab.diff("out.frl other --calls --frames 99").exits(2).says("those frames");
    let hunks = lab.diff("out.frl other --calls --frames 1 --json").exits(1).json();
    assert!(
        hunks.as_array().unwrap().len() == 1
            && hunks[0]["frame"] == 1
            && hunks[0]["added"][0]["text"].as_str().unwrap().ends_with("v0 = 9)"),
        "{hunks}"
    );
    assert!(
        lab.diff(&format!("out.frl other --state {draw},{draw}"))
            .exits(1)
            .out
            .contains("uniforms / rounds: 1 → 9")
    );
    lab.framelight(&["replay", "other", "--screenshots", "shots"]).exits(0);
    let found = lab.diff("out.frl shots --screenshots --images red --json").exits(1).json();
    assert!(
        found["pictures"] == 4
            && found["differences"][0]["pixels"].as_u64() > Some(1000)
            && found["differences"][3]["message"] == "only shots has it",
        "{found}"
    );
    assert_eq!(std::fs::read_dir(lab.path("red")).unwrap().count(), 3);
    lab.diff("out.frl shots --screenshots --frames 0-2 --fuzz 1").exits(0);
}

#[test]
fn runs_that_fail_are_a_regression_and_never_count_as_fast() {
    let lab = Lab::new();
    let program = lab.workload("tunable");
    for (name, settings, status) in
        [("good", "30 simulate=2000", 0), ("early", "10", 1), ("timeout", "10", 124)]
    {
        let script = format!("{program} {settings}; exit {status}");
        lab.framelight(&["record", "-qo", name, "--", "sh", "-c", &script]).exits(status);
    }
    let found = lab.diff("good early --json").exits(1).json();
    assert_eq!(found["verdict"], "Regression: 1 of 1 later run exited with status 1.");
    let changes = found["changes"].as_array().unwrap();
    assert_eq!(changes.iter().map(|change| &change["name"]).collect::<Vec<_>>(), ["failures"]);
    lab.diff("good early").exits(1);
    lab.diff("good early --markdown").exits(1);
    lab.diff("good timeout --noise 1000").exits(0);

    lab.script("mkdir mixed; cp good early mixed").exits(0);
    let found = lab.diff("good mixed --json").exits(1).json();
    let median = change(&found, "median", "time");
    assert_eq!(median["before"], median["after"]);
    assert!(lab.diff("mixed mixed").exits(0).out.contains("left out"));
}
