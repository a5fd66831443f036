//! GPU time for OpenGL, on zink, whose timers follow the rendering.

use crate::support::{Lab, run};
use serde_json::json;

#[test]
fn labels_have_their_draws_and_nested_gpu_times_and_the_programs_queries_still_work() {
    let mut lab = Lab::new().on_zink();
    lab.set("LP_NUM_THREADS", "0");
    let program = lab.workload("ranges_gl");
    let alone = lab.run(&[&program, "20", "own-queries"]);
    let recorded = lab.record(&[&program, "20", "own-queries"]).exits(0);
    for key in ["checksum", "own_samples"] {
        assert_eq!(recorded.printed(key), alone.printed(key));
    }
    let labels = "SELECT path, count(gpu_dur_ns), count(DISTINCT frame), min(draws), max(draws) FROM ranges WHERE kind = 'label' GROUP BY path";
    assert_eq!(lab.rows(labels), json!([["F", 20, 20, 3, 3], ["F/A", 20, 20, 2, 2], ["F/B", 20, 20, 1, 1]]));
    let nested = "SELECT count(*) FROM ranges f JOIN ranges child USING (frame) JOIN frames USING (frame)
        WHERE f.path = 'F' AND child.path LIKE 'F/%' AND child.gpu_start_ns >= f.gpu_start_ns AND f.gpu_dur_ns <= frames.gpu_ns
        AND child.gpu_start_ns + child.gpu_dur_ns <= f.gpu_start_ns + f.gpu_dur_ns";
    assert_eq!(lab.number(nested), 40);
    let least = |path: &str| lab.number(&format!("SELECT min(gpu_dur_ns) FROM ranges WHERE path = '{path}'"));
    assert!(least("F/A") > 2 * least("F/B"));
    assert_eq!(lab.number("SELECT count(*) FROM calls WHERE name = 'glQueryCounter'"), 0);

    for (detail, kinds) in [
        ("off", json!([])),
        ("frames", json!([["frame", 2]])),
        ("draws", json!([["draw", 6], ["frame", 2], ["label", 6], ["pass", 1]])),
    ] {
        lab.framelight(&["record", "--gpu", detail, "-o", "out.frl", &program, "2"]).exits(0);
        assert_eq!(lab.rows("SELECT kind, count(gpu_dur_ns) FROM ranges GROUP BY kind"), kinds, "{detail}");
    }
    assert_eq!(
        lab.rows("SELECT DISTINCT path FROM ranges WHERE kind = 'draw'"),
        json!([["F/A/draw"], ["F/B/draw"]])
    );
}

#[test]
fn a_frames_gpu_time_leaves_out_the_programs_sleep_and_shows_a_heavy_draw() {
    let lab = Lab::new().on_zink();
    let ran = lab.record(&[&lab.workload("hitches"), "4"]).exits(0);
    let planted = |cause: &str| {
        let lines = ran.out.lines().filter_map(|line| {
            line.strip_prefix("truth frame=")?.strip_suffix(cause)?.strip_suffix(" cause=")
        });
        lines.collect::<Vec<_>>().join(",")
    };
    let count = |cause: &str, condition: &str| {
        lab.number(&format!(
            "SELECT count(*) FROM frames WHERE frame IN ({}) AND cause = '{cause}' AND {condition}",
            planted(cause)
        ))
    };
    assert_eq!(
        (count("gpu", "gpu_ns > 0.8 * dur_ns"), count("app-blocked", "gpu_ns < 0.5 * dur_ns")),
        (2, 2)
    );
}

#[test]
fn llvmpipes_timers_are_not_believed() {
    let lab = Lab::new();
    lab.record(&[&lab.workload("ranges_gl"), "3"]).exits(0).says("cannot be trusted");
    assert_eq!(
        lab.rows("SELECT count(*), count(gpu_dur_ns), sum(draws) FROM ranges WHERE path = 'F'"),
        json!([[3, 0, 9]])
    );
}

#[test]
fn timers_that_misbehave_give_no_numbers_and_never_hold_the_program_up() {
    let lab = Lab::new();
    let fake = lab.compile(
        "fake_timers.c",
        &["-shared", "-fPIC", "-Wl,-Bsymbolic", "-fno-optimize-sibling-calls", "-lEGL"],
    );
    let program = lab.compile_gl("es_frames.c");
    for (mode, jumped, reasons) in [
        ("never", "0,0", ["its context ended before the result came"; 3].map(Some)),
        ("wild", "0,0", ["the driver gave an impossible time"; 3].map(Some)),
        ("disjoint", "1,0", [Some("the GPU's clock jumped"), None, None]),
    ] {
        let ran = run(lab.recorder(&[&program]).env("LD_PRELOAD", &fake).env("FAKE_TIMERS", mode)).exits(0);
        assert_eq!((ran.printed("jumped"), ran.printed("error")), (jumped, "0"), "{mode}");
        let expected = reasons.map(|reason| json!([reason, i32::from(reason.is_some())]));
        assert_eq!(
            lab.rows("SELECT gpu_unavailable, gpu_dur_ns IS NULL FROM ranges WHERE kind = 'frame'"),
            json!(expected),
            "{mode}"
        );
    }
}

#[test]
fn ten_thousand_draws_a_frame_are_each_timed() {
    let lab = Lab::new();
    lab.record_game(&["--gpu", "draws"], &lab.simulated_gl(), "frames=5 draws=10000 gpu=50 vsync=off");
    assert_eq!(lab.rows("SELECT count(*), count(gpu_ns) FROM frames"), json!([[5, 5]]));
    assert_eq!(lab.number("SELECT count(gpu_dur_ns) FROM ranges WHERE kind = 'draw'"), 50_000);
}

#[test]
fn old_opengl_sees_no_trace_of_the_timers() {
    let lab = Lab::new().on_zink();
    let program = lab.compile_gl("old_queries.c");
    assert_eq!(lab.record(&[&program]).exits(0).out, lab.run(&[&program]).out);
    assert_eq!(
        lab.rows("SELECT draws, gpu_dur_ns > 0 FROM ranges WHERE kind = 'frame'"),
        json!([[2, 1], [2, 1], [2, 1]])
    );
}

#[test]
fn a_killed_program_loses_no_call_with_timers_on() {
    let lab = Lab::new().on_zink();
    lab.record(&[&lab.workload("ending"), "kill", "5500"]).exits(137);
    lab.assert_counts_to(5500);
}

#[test]
fn a_child_forked_after_the_driver_was_used_gets_no_timers() {
    let lab = Lab::new();
    lab.record(&[&lab.workload("ending"), "fork", "1000"]).exits(0);
    assert_eq!(
        lab.number("SELECT count(*) FROM findings WHERE kind = 'no-gpu-time' AND message LIKE '%forked%'"),
        1
    );
}

#[test]
fn perfettos_trace_processor_finds_what_sql_does() {
    let lab = Lab::new().on_zink();
    let script = "\"$0\" 6 && \"$1\" 3000 2";
    lab.record(&["sh", "-c", script, &lab.workload("ranges_gl"), &lab.workload("threads")]).exits(0);
    assert_eq!(
        lab.perfetto_rows(&[],
            "SELECT iif(category = 'frame', 'frames', name) AS n, count(*), sum(dur) FROM slice
            WHERE category NOT IN ('range', 'waits', 'thread_states', 'present_modes', 'flow') GROUP BY n
            UNION ALL SELECT 'flows', count(*), 0 FROM flow JOIN slice ON slice.id = slice_in WHERE category = 'gpu' ORDER BY 1"
        ),
        lab.rows(
            "SELECT name, count(*), sum(dur_ns) FROM calls GROUP BY name UNION ALL SELECT 'frames', count(*), sum(dur_ns) FROM frames
            UNION ALL SELECT path, count(*), sum(gpu_dur_ns) FROM ranges WHERE gpu_dur_ns NOT NULL GROUP BY path
            UNION ALL SELECT 'flows', count(gpu_dur_ns), 0 FROM ranges ORDER BY 1"
        )
    );
}
