//! Released captures open without damage, give the rows that they gave, and still replay.

use super::tables::released_tables;
use super::{captures, command, fixture, framelight, lab_with_captures, store_if_released};
use crate::support::{Lab, Ran, run};
use serde_json::json;

/// The one capture that rightly gives a warning: it holds the fact that some of its data is missing.
const INCOMPLETE: &str = "format-1-incomplete";

/// These columns hold a judgement or its wording, which may improve. `tables.rs` checks that they exist.
const JUDGED_COLUMNS: [&str; 7] = [
    "frames.slow",
    "frames.cause",
    "frames.startup",
    "findings.severity",
    "findings.message",
    "findings.advice",
    "findings.cost_ns",
];

/// These findings only repeat a remark or a fact of the capture, and SQL shows those in no other way.
const FACTUAL_FINDINGS: &str = "'api-error', 'out-of-bounds', 'incomplete-texture', 'incomplete-framebuffer',
    'driver-message', 'repeated-upload', 'software-fallback', 'crash', 'nothing-recorded', 'no-gpu-time',
    'no-counters', 'lost-reports', 'passes-differ', 'unrecorded-function', 'unfinished-call'";

/// The table, or the part of it that is compared.
fn compared_rows(table: &str) -> String {
    match table {
        "findings" => format!("findings WHERE kind IN ({FACTUAL_FINDINGS})"),
        _ => table.to_owned(),
    }
}

#[track_caller]
fn query(lab: &Lab, capture: &str, sql: &str, format: &str) -> Ran {
    let ran = run(&mut command(lab, &["query", &format!("{capture}.frl"), sql, format])).exits(0);
    if capture == INCOMPLETE {
        return ran.says("cut short");
    }
    assert_eq!(ran.err, "", "{capture} gave a warning");
    ran
}

/// The rows are sorted, since a query with no `ORDER BY` promises no order.
fn sorted_rows(csv: &str) -> Vec<Vec<String>> {
    let mut rows = Vec::new();
    for record in csv::Reader::from_reader(csv.as_bytes()).records() {
        rows.push(record.unwrap().iter().map(String::from).collect());
    }
    rows.sort();
    rows
}

fn assert_has_released_rows(lab: &Lab, capture: &str, table: &str, columns: &[String]) {
    let mut measured = columns.to_vec();
    measured.retain(|column| !JUDGED_COLUMNS.contains(&format!("{table}.{column}").as_str()));
    let sql = format!("SELECT {} FROM {}", measured.join(", "), compared_rows(table));
    let current = query(lab, capture, &sql, "--csv").out;

    let path = fixture(&format!("{capture}/{table}.csv"));
    store_if_released(&path, &current);
    let Ok(released) = std::fs::read_to_string(path) else {
        panic!("{capture} was released with no rows in {table}, and now has:\n{current}");
    };
    let released_rows = sorted_rows(&released);
    let current_rows = sorted_rows(&current);
    for (current_row, released_row) in current_rows.iter().zip(&released_rows) {
        assert_eq!(current_row, released_row, "{capture}: {sql}");
    }
    assert_eq!(current_rows.len(), released_rows.len(), "{capture}: {sql}");
}

#[test]
fn each_capture_gives_its_released_rows() {
    let lab = lab_with_captures();
    let tables = released_tables();
    // Most tables of a capture are empty, and one query for all their counts saves a process for each.
    let counts: Vec<_> = tables
        .keys()
        .map(|table| format!("(SELECT count(*) FROM {}) AS {table}", compared_rows(table)))
        .collect();
    let counting = format!("SELECT {}", counts.join(", "));
    for capture in captures() {
        let counts = query(&lab, &capture, &counting, "--json").json();
        for (table, columns) in &tables {
            if counts[0][table] != 0 || fixture(&format!("{capture}/{table}.csv")).exists() {
                assert_has_released_rows(&lab, &capture, table, columns);
            }
        }
    }
}

#[test]
fn each_capture_gives_its_released_facts() {
    let lab = lab_with_captures();
    for capture in captures() {
        let report = framelight(&lab, &format!("report {capture}.frl --json")).exits(0).json();
        let current = &report["capture"];
        let path = fixture(&format!("{capture}/facts.txt"));
        let mut lines = String::new();
        for name in
            "damage complete command calls frames origin_monotonic_ns timed replayable checked".split(' ')
        {
            lines += &format!("{name} {}\n", current[name]);
        }
        for name in ["from_ns", "till_ns"] {
            lines += &format!("window.{name} {}\n", current["window"][name]);
        }
        store_if_released(&path, &lines);
        assert_eq!(lines, std::fs::read_to_string(path).unwrap(), "{capture}");
    }
}

#[test]
fn replayable_captures_read_back_what_their_programs_did() {
    let lab = lab_with_captures();
    for capture in ["format-1-replay", "format-1-mapped", "format-1-misuse", "format-1-cairo"] {
        let ran = framelight(&lab, &format!("replay {capture}.frl --json")).exits(0);
        let replay = ran.json();
        assert_eq!(replay["unsupported"], json!({}), "{capture}");
        // A replay of cairo has a result for each back end.
        let result = replay.pointer("/backends/0").unwrap_or(&replay);
        assert!(result["readbacks"].as_u64() > Some(0), "{capture}: {replay}");
        assert_eq!(result["changed_readbacks"], 0, "{capture}");
    }
}
