//! `diff` and budgets, on changes far beyond any noise. How small a change is caught is for the benchmark.

use crate::support::{Lab, Ran};
use serde_json::{Value, json};

impl Lab {
    /// Records `tunable` with these settings.
    pub fn record_tuned(&self, flags: &str, settings: &str) -> Ran {
        let program = self.workload("tunable");
        self.framelight(
            &["record"]
                .into_iter()
                .chain(flags.split(' '))
                .chain(["--", &program])
                .chain(settings.split(' '))
                .collect::<Vec<_>>(),
        )
    }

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
    let lab = Lab::undisturbed();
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

#[test]
fn new_slow_frames_are_a_regression_and_a_slower_start_is_none() {
    let lab = Lab::undisturbed();
    for (file, settings) in [
        ("plain", "600 simulate=500"),
        ("loads", "600 simulate=500 load=900"),
        ("out.frl", "600 simulate=500 hitch=50 every=150"),
    ] {
        lab.record_tuned(&format!("-qo {file}"), settings).exits(0);
    }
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
    assert_eq!(found["changes"], json!([]));
    lab.diff("good early").exits(1);
    lab.diff("good early --markdown").exits(1);
    lab.diff("good timeout").exits(0);

    lab.script("mkdir mixed; cp good early mixed").exits(0);
    let found = lab.diff("good mixed --json").exits(1).json();
    let median = change(&found, "median", "time");
    assert_eq!(median["before"], median["after"]);
    assert!(lab.diff("mixed mixed").exits(0).out.contains("left out"));
}
