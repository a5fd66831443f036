//! Which range costs most: totals, shares, their order, and a row for each draw.

use crate::support::Lab;
use serde_json::{Value, json};

fn ranges(lab: &Lab, arguments: &[&str]) -> Vec<Value> {
    lab.profile(arguments).json()["measured"]["ranges"].as_array().unwrap().clone()
}

fn figure(range: &Value, name: &str) -> f64 {
    range[name].as_f64().unwrap_or_else(|| panic!("no {name} in {range}"))
}

#[test]
fn a_range_that_runs_many_times_is_ranked_by_its_total() {
    let lab = Lab::new();
    lab.record_replayable(&[&lab.compile_gl("costly_ranges.c")]).exits(0);
    std::fs::rename(lab.path("out.frl"), lab.path("in.frl")).unwrap();
    let ranges = ranges(&lab, &["in.frl"]);
    let [frame, repeated, ..] = &ranges[..] else { panic!("{ranges:?}") };
    assert_eq!([&frame["path"], &repeated["path"]], ["frame", "repeated"]);
    let mean_ns = figure(&repeated["values"], "gpu.time");
    assert!((figure(repeated, "total_ns") / mean_ns - 20.0).abs() < 1e-6, "{repeated}");
    let labels = ranges.iter().filter(|range| range["kind"] == "label");
    let shares: f64 = labels.map(|range| figure(range, "share")).sum();
    assert!((shares - 1.0).abs() < 1e-6 && frame["share"] == 1.0, "{shares}");

    // The screen has room for fewer rows than there are ranges, and the costliest ran last.
    let first_names = |sort: &str| -> Vec<String> {
        let text = lab.framelight(&["profile", "-o", "out.frl", "--sort", sort, "in.frl"]).exits(0).out;
        let rows = text.lines().skip_while(|line| !line.starts_with("  frame  ") || line.contains("draws"));
        rows.skip(1).take(2).map(|row| row.trim().split("  ").next().unwrap().into()).collect()
    };
    assert_eq!(first_names("total")[0], "repeated");
    assert_eq!(first_names("samples_passed"), ["large", "repeated"]);
    assert_eq!(first_names("order"), ["small 0", "small 1"]);
    lab.profile(&["--sort", "cost", "in.frl"]).says("there are total, runs, order, time");
}

#[test]
fn a_software_drivers_time_includes_its_vertex_work() {
    let lab = Lab::new();
    let program = lab.compile_gl("costly_ranges.c");
    lab.framelight(&["record", "-q", "--replayable", "-o", "in.frl", "--", &program, "mesh"]).exits(0);
    for subject in [&["in.frl"][..], &["--", &program, "mesh"]] {
        lab.profile(subject);
        // The driver shades vertices inside the call, so the range cannot take less than its call did.
        let sql = "SELECT count(*), min(value >= calls.dur_ns) FROM ranges JOIN range_metrics ON ranges.id = range_id
            JOIN calls ON calls.frame = ranges.frame AND calls.name = 'glDrawArrays' AND calls.id >= first_call
            WHERE path = 'mesh' AND range_metrics.name = 'gpu.time' AND ranges.frame > 0";
        assert_eq!(lab.rows(sql), json!([[3, 1]]), "{subject:?}");
    }
}

#[test]
fn each_draw_has_a_row_that_names_its_call() {
    let lab = Lab::new();
    // ranges_vk records B's draw before A's two, and runs it after them.
    for (name, places) in [("ranges_gl", [0, 1, 2]), ("ranges_vk", [1, 2, 0])] {
        let program = lab.workload(name);
        lab.framelight(&["record", "-q", "--replayable", "-o", "in.frl", "--", &program, "3"]).exits(0);
        for (subject, file) in [(&["in.frl"][..], "in.frl"), (&["--", &program, "3"], "out.frl")] {
            let ranges = ranges(&lab, &[&["--by", "draws"], subject].concat());
            let sql = "SELECT id FROM calls WHERE name IN ('glDrawArrays', 'vkCmdDraw') ORDER BY id";
            let calls = lab.framelight(&["query", file, sql, "--json"]).rows();
            assert_eq!(calls, lab.rows(sql), "{subject:?}");
            let paths = ["F/A/draw/draw 1", "F/A/draw/draw 2", "F/B/draw/draw 1"];
            for ((path, place), samples) in paths.into_iter().zip(places).zip([32768.0, 32768.0, 16384.0]) {
                let row = ranges.iter().find(|range| range["path"] == path).expect(path);
                let found = calls.as_array().unwrap().iter().position(|call| call[0] == row["call"]);
                assert_eq!(found.map(|found| found % 3), Some(place), "{name} {subject:?}: {row}");
                assert_eq!(
                    (&row["runs"], figure(&row["values"], "gpu.samples_passed")),
                    (&json!(3), samples)
                );
            }
        }
    }
}

#[test]
fn a_vulkan_draw_is_charged_for_its_pixels() {
    let lab = Lab::new();
    lab.profile(&["--by", "draws", "--", &lab.workload("ranges_vk"), "8"]);
    // B's pass has one draw. A busy machine may hold up the rest of the pass in some frames, but not in all.
    let sql =
        "SELECT max(2 * draw.gpu_dur_ns > pass.gpu_dur_ns) FROM ranges draw JOIN ranges pass USING (frame)
        WHERE draw.path = 'F/B/draw' AND pass.path = 'F/B/pass' AND frame > 1";
    assert_eq!(lab.number(sql), 1);
}
