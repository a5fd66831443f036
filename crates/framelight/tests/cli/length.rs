//! Captures that are longer, or hold more, than any table in memory.

use crate::support::{FRAMELIGHT, Lab};
use serde_json::json;

#[test]
fn a_shader_of_several_megabytes_is_kept_and_replays() {
    let lab = Lab::new();
    lab.record_replayable(&[&lab.compile_gl("long_shader.c")]).exits(0);
    let replayed = lab.framelight(&["replay", "out.frl", "--backend", "headless", "--json"]).exits(0);
    assert_eq!(replayed.err, "");
    let replayed = replayed.json();
    assert_eq!([&replayed["readbacks"], &replayed["changed_readbacks"]], [1, 0]);
    let checked = lab.framelight(&["check", "out.frl", "--json"]).exits(0).json();
    assert_eq!(checked["requirements"]["versions"]["gl"], "4.2");
}

#[test]
fn replay_fits_a_limit_on_address_space() {
    let mut lab = Lab::new();
    // Each of the driver's threads takes address space of its own.
    lab.set("LP_NUM_THREADS", "1");
    lab.record_replayable(&[&lab.workload("upload"), "3", "fresh"]).exits(0);
    let limited = r#"ulimit -v 2000000 && exec "$@""#;
    let replay =
        ["sh", "-c", limited, "sh", FRAMELIGHT, "replay", "out.frl", "--backend", "headless", "--json"];
    let replayed = lab.run(&replay).exits(0).json();
    assert_eq!([&replayed["readbacks"], &replayed["changed_readbacks"]], [1, 0]);
}

#[test]
fn every_leak_is_counted_though_only_the_first_keep_their_call() {
    let lab = Lab::new();
    lab.record(&[&lab.workload("churn"), "30000", "leak"]).exits(0);
    let checked = lab.framelight(&["check", "out.frl", "--json"]).exits(0).json();
    let findings = checked["findings"].as_array().unwrap();
    let leak =
        findings.iter().find(|finding| finding["kind"] == "leak" && finding["subject"] == "buffer").unwrap();
    assert_eq!(leak["count"], 30_000);
    assert_eq!(leak["call"], lab.number("SELECT min(id) FROM calls WHERE name = 'glGenBuffers'"));
}

#[test]
fn frames_are_the_same_streamed_and_stored() {
    let lab = Lab::new();
    lab.record(&[&lab.workload("hitches"), "1"]).exits(0);
    let streamed = lab.rows("SELECT rowid, * FROM frames");
    assert_eq!(streamed.as_array().unwrap().len(), 240);
    assert_eq!(
        streamed,
        lab.rows("SELECT a.rowid, a.* FROM frames a JOIN frames b USING (frame) ORDER BY 1")
    );
    assert_eq!(lab.rows("SELECT frame FROM frames LIMIT 2"), json!([[0], [1]]));
    assert!(lab.number("SELECT count(cause_tid) FROM frames") >= 12);
}
