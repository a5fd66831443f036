//! Budgets on ranges and on failed runs, and `check` on a folder.

use crate::support::{Lab, Ran, repository};
use serde_json::json;

/// Records `updates.c`, whose range `Update` sleeps for `ms` in each frame, and which exits with `status`.
fn record(lab: &Lab, program: &str, file: &str, ms: &str, status: i32) {
    lab.framelight(&["record", "-qo", file, "--", program, ms, &status.to_string()]).exits(status);
}

fn compile(lab: &Lab) -> String {
    lab.compile("updates.c", &["-I", repository("crates/sdk/include").to_str().unwrap()])
}

fn check(lab: &Lab, path: &str, budget: &str) -> Ran {
    lab.framelight(&["check", path, "--budget", budget, "--json"])
}

#[test]
fn a_cpu_range_is_in_the_report_and_can_have_a_budget() {
    let lab = Lab::new();
    record(&lab, &compile(&lab), "out.frl", "3", 0);
    let total_ns = lab.number("SELECT sum(dur_ns) FROM ranges WHERE path = 'Update'");
    let first = &lab.report()["cpu_ranges"][0];
    assert_eq!(
        [&first["path"], &first["count"], &first["total_ns"]],
        [&json!("Update"), &json!(20), &json!(total_ns)]
    );
    assert!(lab.framelight(&["report", "out.frl"]).out.contains("Update/rigid bodies"));

    let mean_ns = lab.number(
        "SELECT cast(avg(dur_ns) AS INTEGER) FROM ranges WHERE path = 'Update'
        AND start_ns >= (SELECT min(start_ns) FROM frames WHERE phase = 'steady')",
    );
    let broken = check(&lab, "out.frl", "range:Update<2ms").exits(1).json();
    assert_eq!(broken["budgets"][0]["value"].as_f64().unwrap() as i64, mean_ns);
    check(&lab, "out.frl", "range:Update/rigid bodies >= 3ms").exits(0);
    let missing = check(&lab, "out.frl", "range:update<1s").exits(1).json();
    assert!(missing["budgets"][0]["message"].as_str().unwrap().contains("Update/rigid bodies"));
}

#[test]
fn a_folder_is_judged_by_its_worst_run_and_its_failures_are_counted() {
    let lab = Lab::new();
    let program = compile(&lab);
    for (side, runs) in [("before", [("1", 0); 3]), ("after", [("1", 0), ("8", 3), ("1", 1)])] {
        lab.write(&format!("{side}/notes.txt"), "");
        for (number, (ms, status)) in runs.into_iter().enumerate() {
            record(&lab, &program, &format!("{side}/{number}.frl"), ms, status);
        }
    }
    check(&lab, "before", "failures<1").exits(0);
    check(&lab, "after/1.frl", "failures<1").exits(1);
    assert_eq!(check(&lab, "after", "failures<1").exits(1).json()["budgets"][0]["value"], 2.0);

    let found = check(&lab, "after", "range:Update<8ms").exits(1).json();
    let values =
        found["runs"].as_array().unwrap().iter().map(|run| run["budgets"][0]["value"].as_f64().unwrap());
    assert_eq!(found["budgets"][0]["value"], values.fold(0.0, f64::max));
    assert!(
        lab.framelight(&["check", "after", "--budget", "failures<1"]).exits(1).out.contains("2 of 3 runs")
    );

    let compared = lab.framelight(&["diff", "before", "after", "--json"]).exits(1).json();
    let row = compared["changes"].as_array().unwrap().iter().find(|row| row["name"] == "failures").unwrap();
    assert_eq!((row["after"].as_f64().unwrap().round(), &row["regression"]), (67.0, &json!(true)));
    lab.framelight(&["diff", "before", "before", "--judge", "range:Draw"])
        .exits(2)
        .says("no time of a range Draw");
}
