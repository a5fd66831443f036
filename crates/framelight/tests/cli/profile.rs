//! Metrics by range, in as many passes as they need, and limiters by experiment.

use crate::support::{Lab, Ran};
use serde_json::{Value, json};

impl Lab {
    pub fn profile(&self, arguments: &[&str]) -> Ran {
        self.framelight(&[&["profile", "-o", "out.frl", "--json"], arguments].concat()).exits(0)
    }

    /// Each path of that kind, with the distinct values of each metric.
    pub fn metrics_of(&self, kind: &str, metrics: &[&str]) -> Value {
        let columns: String = metrics.iter().map(|name| format!(", (SELECT coalesce(value, unavailable) FROM range_metrics WHERE range_id = id AND name = '{name}')")).collect();
        self.rows(&format!("SELECT DISTINCT path {columns} FROM ranges WHERE kind = '{kind}' ORDER BY path"))
    }

    fn with_fake_counters(&mut self, extension: &str) {
        let fake = self.compile("fake_counters.c", &["-shared", "-fPIC", "-std=gnu2x"]);
        self.set("LD_PRELOAD", &fake);
        self.set("FAKE_EXTENSION", extension);
    }
}

const COUNTS: [&str; 3] = ["gpu.draws", "gpu.vertices", "gpu.samples_passed"];

fn truth() -> Value {
    json!([["F", 3, 18, 81920], ["F/A", 2, 12, 65536], ["F/B", 1, 6, 16384]])
}

#[test]
fn counts_are_exact_from_a_program_and_from_its_capture_in_one_pass_or_in_several() {
    for mut lab in [Lab::new(), Lab::new().on_zink()] {
        let gl = lab.workload("ranges_gl");
        let vulkan = lab.workload("ranges_vk");
        lab.framelight(&["record", "--replayable", "-q", "-o", "in.frl", "--", &gl, "3"]).exits(0);
        for subject in [&["in.frl"][..], &["--", &gl, "3"], &["--", &vulkan, "3"]] {
            if subject[subject.len().min(2) - 1] == vulkan {
                lab.set("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation");
            }
            for (flags, passes) in [
                (&[][..], 1),
                (&["--counters-per-pass", "1", "--metrics", "gpu.draws,GPU.vertices,gpu.samples_passed"], 2),
            ] {
                let ran = lab.profile(&[flags, subject].concat());
                assert_eq!(
                    (lab.metrics_of("label", &COUNTS), &ran.json()["passes"]),
                    (truth(), &json!(passes)),
                    "{subject:?} {flags:?}"
                );
                assert!(
                    !ran.err.contains("Validation") && !ran.err.contains("framelight: warning"),
                    "{}",
                    ran.err
                );
                assert_eq!(lab.number("SELECT count(*) FROM ranges WHERE path = 'F'"), 3);
                if flags.is_empty() {
                    let time = |path| {
                        lab.number(&format!("SELECT min(value) FROM ranges JOIN range_metrics ON id = range_id WHERE name = 'gpu.time' AND path = '{path}'"))
                    };
                    assert!(time("F/A") > time("F/B") && time("F/B") > 0, "{subject:?}");
                }
            }
        }
    }
}

#[test]
fn ranges_also_come_from_draws_programs_and_targets() {
    let lab = Lab::new();
    let gl = lab.workload("ranges_gl");
    let vulkan = lab.workload("ranges_vk");
    let by_draws = json!([["F/A/draw", 6, 6], ["F/B/draw", 6, 6]]);
    for (program, by, kind, expected) in [
        (&gl, "draws", "draw", &by_draws),
        (&vulkan, "draws", "draw", &by_draws),
        (&gl, "programs", "label", &json!([["program 1", 18, 6]])),
        (&gl, "targets", "pass", &json!([["pass", 18, 6]])),
        (&vulkan, "programs", "label", &json!([["pipeline 1", 12, 6], ["pipeline 1", 6, 6]])),
    ] {
        lab.profile(&["--by", by, "--metrics", "gpu.vertices,gpu.vertices_per_draw", "--", program, "2"]);
        assert_eq!(
            &lab.metrics_of(kind, &["gpu.vertices", "gpu.vertices_per_draw"]),
            expected,
            "{program} by {by}"
        );
    }
    lab.framelight(&["profile", "-o", "out.frl", "--metrics", "gpu.vertexes", "--", &gl, "1"])
        .exits(2)
        .says("did you mean \"gpu.vertices\"");
}

#[test]
fn the_programs_own_query_keeps_its_value_and_ours_says_why_it_has_none() {
    let lab = Lab::new();
    let ran = lab.profile(&["--", &lab.workload("ranges_gl"), "2", "own-queries"]);
    assert!(ran.err.contains("own_samples=163840"), "{}", ran.err);
    assert_eq!(
        lab.metrics_of("label", &COUNTS)[0],
        json!(["F", 3, 18, "the program was using such a query itself"])
    );
}

#[test]
fn a_program_that_changes_between_runs_is_caught_and_its_passes_are_not_mixed() {
    for (argument, place) in [(&[][..], "B"), (&["longer"], "frame")] {
        let lab = Lab::new();
        let program = lab.compile_gl("each_run_differs.c");
        lab.profile(
            &[
                &["--counters-per-pass", "1", "--metrics", "gpu.samples_passed,gpu.vertices", "--", &program],
                argument,
            ]
            .concat(),
        )
        .says("did other work");
        assert_eq!(
            lab.rows("SELECT frame, subject FROM findings WHERE kind = 'passes-differ'"),
            json!([[1, place]])
        );
        let vertices = lab.rows("SELECT value FROM ranges JOIN range_metrics ON id = range_id WHERE path = 'B' AND name = 'gpu.vertices' ORDER BY frame");
        assert_eq!(vertices, json!([[3], [null], [3]]));
    }
}

#[test]
fn a_vendors_opengl_counters_take_the_fewest_passes_and_each_level_is_measured_for_itself() {
    // A counter that may not be summed takes a pass for the frame, one for F, and one for the rest.
    for (extension, passes) in [("GL_AMD_performance_monitor", 9), ("GL_INTEL_performance_query", 4)] {
        let mut lab = Lab::new();
        let program = lab.workload("ranges_gl");
        lab.with_fake_counters(extension);
        let ran = lab.profile(&["--metrics", "ones,twos,busy,absent", "--", &program, "2"]);
        assert_eq!(
            lab.metrics_of("label", &["ones", "twos", "busy"]),
            json!([["F", 3, 6, 9], ["F/A", 2, 4, 6], ["F/B", 1, 2, 3]]),
            "{extension}"
        );
        assert!(lab.metrics_of("frame", &["absent"])[0][1].as_str().unwrap().contains("counters list"));
        assert_eq!(ran.json()["passes"], passes, "{extension}");
    }
}

#[test]
fn the_sdk_runs_passes_from_inside_a_program() {
    let mut lab = Lab::new();
    let program = lab.compile_gl("own_passes.c");
    lab.with_fake_counters("GL_INTEL_performance_query");
    assert_eq!(lab.run(&[&program]).exits(0).out, "passes=0\n");
    assert_eq!(lab.record(&[&program]).exits(0).out, "F 3 18 3 9\nF/A 2 12 2 6\npasses=3\n");
    assert!(
        lab.record(&[&program, "changing"])
            .exits(0)
            .out
            .contains("F/A 2 12 2 (the passes did different work)")
    );
}

#[test]
fn vulkans_hardware_counters_are_collected_and_a_refusal_gives_its_remedy() {
    let mut lab = Lab::new();
    let program = lab.workload("ranges_vk");
    let library =
        lab.compile("fake_performance_query.c", &["-shared", "-fPIC", "-std=gnu2x", "-Wl,-Bsymbolic"]);
    let layer = json!({ "name": "VK_LAYER_fake", "type": "GLOBAL", "library_path": library, "api_version": "1.3.0", "implementation_version": "1", "description": "",
        "device_extensions": [{ "name": "VK_KHR_performance_query", "spec_version": "1" }] });
    // The loader orders layers by where it finds them.
    std::fs::create_dir(lab.path("layers")).unwrap();
    std::fs::write(
        lab.path("layers/fake.json"),
        json!({ "file_format_version": "1.1.0", "layer": layer }).to_string(),
    )
    .unwrap();
    lab.set("VK_ADD_LAYER_PATH", &lab.path("layers"));
    lab.set("VK_INSTANCE_LAYERS", "VK_LAYER_fake");
    lab.profile(&["--metrics", "ones,busy", "--", &program, "2"]);
    let found = lab.metrics_of("label", &["ones", "busy"]);
    assert_eq!([&found[1], &found[2]], [&json!(["F/A", 2, 4]), &json!(["F/B", 1, 2])]);
    assert!(found[0][1] == 3 && found[0][2].as_str().unwrap().contains("may not be added"), "{found}");
    lab.set("FAKE_ERROR", "1");
    lab.profile(&["--metrics", "ones", "--", &program, "1"]).says("perf_stream_paranoid");
}

#[test]
fn radvs_null_device_needs_two_passes() {
    let mut lab = Lab::new();
    let folder = std::fs::read_dir("/usr/share/vulkan/icd.d")
        .unwrap()
        .map(|entry| entry.unwrap().path().display().to_string());
    lab.set("VK_DRIVER_FILES", &folder.filter(|path| path.contains("radeon")).collect::<Vec<_>>().join(":"));
    lab.set("RADV_FORCE_FAMILY", "navi21");
    let plan = lab.framelight(&["counters", "plan", "--metrics", "all", "--json"]).exits(0).json();
    let own = plan["metrics"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|metric| !metric["name"].as_str().unwrap().starts_with("gpu."));
    assert_eq!((own.count(), &plan["passes"]), (17, &json!(2)), "{plan}");
}

#[test]
fn direct3d_12_gives_metrics_by_range() {
    let lab = Lab::on_x();
    lab.profile(&["--", "timeout", "3", "vkd3d-gears"]);
    let sql = "SELECT count(*) > 10, min(value) = max(value), min(value) > 100 FROM ranges JOIN range_metrics ON id = range_id
        WHERE kind = 'frame' AND draws = 6 AND name = 'gpu.vertices' AND value IS NOT NULL";
    assert_eq!(lab.rows(sql), json!([[1, 1, 1]]));
}

#[test]
fn experiments_name_the_stage_that_holds_each_program_up() {
    let lab = Lab::new();
    let program = lab.workload("limited");
    for stage in ["cpu", "vertex", "fragment", "texture"] {
        let ran = lab.profile(&["--experiments", "--", &program, stage]);
        assert_eq!(
            lab.rows("SELECT DISTINCT limiter FROM ranges WHERE path = 'scene'"),
            json!([[stage]]),
            "{}",
            ran.json()["measured"]["ranges"][1]
        );
    }
}
