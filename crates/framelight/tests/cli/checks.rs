//! Misuse and waste.

use crate::support::Lab;
use serde_json::{Value, json};

fn found(lab: &Lab, kind: &str) -> Value {
    lab.rows(&format!("SELECT subject, sum(count) FROM findings WHERE kind = '{kind}' GROUP BY 1 ORDER BY 1"))
}

#[test]
fn the_errors_and_leaks_of_misuse_are_exactly_the_truth() {
    let lab = Lab::new();
    let program = lab.workload("misuse");
    for seed in ["0", "1", "2", "77", "123456789"] {
        let out = lab.record_with(&["--check"], &[&program, seed]).exits(0).says("misused OpenGL").out;
        assert_eq!(out, lab.run(&[&program, seed]).out);
        let truth = |topic: &str| {
            let lines = out.lines().filter_map(|line| line.strip_prefix(&format!("truth {topic} ")));
            let values = lines
                .map(|line| line.split(' ').map(|pair| pair.split_once('=').unwrap().1).collect::<Vec<_>>());
            let mut rows: Vec<_> =
                values.map(|values| (values[0], values[values.len() - 1].parse::<u64>().unwrap())).collect();
            rows.sort();
            json!(rows)
        };
        assert_eq!(
            ["api-error", "leak", "use-after-delete"].map(|kind| found(&lab, kind)),
            ["error", "leaked", "use_after_delete"].map(truth)
        );
        assert_eq!(
            lab.rows("SELECT subject, count FROM findings WHERE kind GLOB 'incomplete-*' ORDER BY 1"),
            truth("incomplete")
        );
        let sql = "SELECT DISTINCT subject, name FROM findings, json_each(findings.calls) JOIN calls ON calls.id = value WHERE kind = 'leak' ORDER BY 1";
        assert_eq!(
            lab.rows(sql),
            json!([["buffer", "glGenBuffers"], ["program", "glCreateProgram"], ["texture", "glGenTextures"]])
        );
        assert_eq!(lab.number("SELECT count(*) FROM findings JOIN calls ON id = call WHERE kind = 'api-error' AND name != subject"), 0);
    }
    let checked = lab.framelight(&["check", "out.frl", "--json"]).exits(1).json();
    assert_eq!(checked["requirements"]["versions"], json!({ "egl": "1.5", "gl": "3.3" }));

    // Leaks need nothing of the probe.
    let leaks = |checked: &Value| {
        checked["findings"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|finding| finding["kind"] == "leak")
            .cloned()
            .collect::<Vec<_>>()
    };
    lab.record(&[&program, "123456789"]).exits(0);
    let unchecked = lab.framelight(&["check", "out.frl", "--json"]).exits(0).says("record --check").json();
    assert_eq!(
        json!(leaks(&unchecked).iter().map(|leak| &leak["calls"]).collect::<Vec<_>>()),
        json!(leaks(&checked).iter().map(|leak| &leak["calls"]).collect::<Vec<_>>())
    );
}

#[test]
fn correct_programs_raise_nothing() {
    let lab = Lab::on_x();
    let storm = vec![lab.workload("callstorm"), "5000".into()];
    let scenes = [
        "build:use-vbo=false",
        "texture:texture-filter=mipmap",
        "bump",
        "shadow",
        "refract",
        "ideas",
        "jellyfish",
        "desktop",
        "buffer",
        "terrain",
    ];
    let scenes = scenes.map(|scene| format!("--benchmark={scene}:nframes=2"));
    let glmark = |name: &str| [&[name.into(), "--size=200x200".into()][..], &scenes].concat();
    for program in [storm, lab.for_frames(20, &["glxgears"]), glmark("glmark2"), glmark("glmark2-es2")] {
        lab.record_with(&["--check"], &program).exits(0);
        let sql = "SELECT message FROM findings WHERE severity = 'error' OR kind GLOB 'incomplete-*' OR kind = 'use-after-delete'";
        assert_eq!(lab.rows(sql), json!([]), "{program:?}");
        lab.framelight(&["check", "out.frl"]).exits(0);
    }
}

#[test]
fn draws_that_read_too_far_are_found_and_the_program_keeps_its_errors_and_messages() {
    let lab = Lab::new();
    let program = lab.compile_gl("bad_draws.c");
    let alone = lab.run(&[&program]).exits(0).out;
    assert_eq!(alone, "first=502 second=0 enabled=0 heard=2\n");
    assert_eq!(lab.record_with(&["--check"], &[&program]).exits(0).out, alone);
    assert_eq!(found(&lab, "api-error"), json!([["glDrawArrays", 1], ["glEnable", 1], ["glLineWidth", 1]]));
    let draws = [
        "glDrawArrays",
        "glDrawArraysInstanced",
        "glDrawElements",
        "glDrawElementsInstanced",
        "glDrawRangeElements",
    ];
    assert_eq!(found(&lab, "out-of-bounds"), json!(draws.map(|draw| (draw, 1))));

    lab.record_with(&["--check"], &[&program, "crash"]).exits(139).says("not all readable");
    lab.write_bugle("filters", "chain safe { filterset checks filterset showerror filterset logdebug }");
    let ran = lab.record_with(&["--chain", "safe"], &[&program, "crash"]).exits(0);
    ran.says("readable; call will be ignored.")
        .says("[NOTICE] showerror.gl: GL_INVALID_ENUM in glEnable")
        .says("[ERROR] logdebug.message: GL_INVALID_ENUM");
}

#[test]
fn waste_is_counted_exactly_and_ranked_by_its_cost() {
    let lab = Lab::new();
    lab.record(&[&lab.compile_gl("wasteful.c")]).exits(0);
    assert_eq!(found(&lab, "redundant-state"), json!([["glDepthFunc", 18]]));
    assert_eq!(lab.rows("SELECT kind, frame, count FROM findings WHERE kind IN ('mid-run-compile', 'stalling-readback') ORDER BY 1"), json!([["mid-run-compile", 12, 1], ["stalling-readback", 12, 1]]));
    let costs: Vec<[u64; 1]> =
        serde_json::from_value(lab.rows("SELECT cost_ns FROM findings WHERE cost_ns > 0")).unwrap();
    assert!(costs.len() == 3 && costs.is_sorted_by(|a, b| a >= b), "{costs:?}");

    let upload = lab.workload("upload");
    lab.record(&[&upload, "9", "same"]).exits(0).says("--check or --replayable");
    for flags in [&["--check"][..], &["--replayable"], &["--check", "--replayable"]] {
        lab.record_with(flags, &[&upload, "9", "fresh"]).exits(0);
        assert_eq!(found(&lab, "repeated-upload"), json!([]));
        lab.record_with(flags, &[&upload, "9", "same"]).exits(0);
        let expected = "SELECT count(*), sum(dur_ns) FROM calls WHERE name = 'glTexSubImage2D' AND frame > 0";
        assert_eq!(
            lab.rows("SELECT count, cost_ns FROM findings WHERE kind = 'repeated-upload'"),
            lab.rows(expected)
        );
    }
}
