//! The Vulkan layer, on lavapipe, watched by the Khronos validation layer.

use crate::support::{Lab, repository};
use serde_json::json;

const LABELS: &str = "SELECT path, count(gpu_dur_ns), min(draws), max(draws) FROM ranges WHERE kind NOT IN ('frame', 'submit') GROUP BY path";

fn compile(lab: &Lab, source: &str) -> String {
    lab.copy_vulkan_shaders();
    let shader = repository("crates/framelight/tests/programs/nothing.comp");
    lab.run(&[
        "glslangValidator",
        "-V",
        "--vn",
        "nothing_comp",
        "-o",
        "nothing_comp.h",
        shader.to_str().unwrap(),
    ])
    .exits(0);
    lab.compile(source, &["-I", &lab.path(""), "-lvulkan"])
}

/// The validation layer prints its messages on standard output.
fn validated() -> Lab {
    let mut lab = Lab::new();
    lab.set("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation");
    lab
}

#[test]
fn reused_buffers_give_their_labels_in_running_order_at_every_submit() {
    let lab = validated();
    let program = lab.workload("ranges_vk");
    assert_eq!(lab.record(&[&program, "20"]).exits(0).out, lab.run(&[&program, "20"]).out);
    assert_eq!(
        lab.rows(LABELS),
        json!([
            ["F", 20, 3, 3],
            ["F/A", 20, 2, 2],
            ["F/A/pass", 20, 2, 2],
            ["F/B", 20, 1, 1],
            ["F/B/pass", 20, 1, 1]
        ])
    );
    let in_order = "SELECT count(*) FROM ranges f JOIN ranges a USING (frame) JOIN ranges b USING (frame)
        WHERE (f.path, a.path, b.path) = ('F', 'F/A', 'F/B') AND f.gpu_start_ns <= a.gpu_start_ns
        AND a.gpu_start_ns + a.gpu_dur_ns <= b.gpu_start_ns AND b.gpu_start_ns + b.gpu_dur_ns <= f.gpu_start_ns + f.gpu_dur_ns";
    assert_eq!(lab.number(in_order), 20);
    let least = |path: &str| lab.number(&format!("SELECT min(gpu_dur_ns) FROM ranges WHERE path = '{path}'"));
    assert!(least("F/A") > 2 * least("F/B"));
    assert_eq!(lab.rows("SELECT count(*), count(gpu_ns), sum(draws) FROM frames"), json!([[22, 22, 60]]));
    assert_eq!(
        lab.number("SELECT count(*) FROM calls WHERE name = 'vkQueueSubmit' AND result = 'VK_SUCCESS'"),
        22
    );
}

#[test]
fn secondary_buffers_dispatches_and_labels_across_submits_are_timed() {
    let lab = validated();
    let program = compile(&lab, "vk_shapes.c");
    let alone = lab.run(&[&program]).exits(0).out;
    assert_eq!(lab.record(&[&program]).exits(0).out, alone);
    assert_eq!(
        lab.rows(LABELS),
        json!([
            ["outer", 3, 100, 100],
            ["outer/dispatch", 12, 0, 0],
            ["outer/inner", 3, 100, 100],
            ["outer/pass", 3, 100, 100]
        ])
    );
    assert_eq!(lab.number("SELECT count(DISTINCT gpu_start_ns) FROM ranges WHERE kind = 'dispatch'"), 12);
    assert_eq!(lab.framelight(&["record", "--gpu", "draws", "-o", "out.frl", &program]).exits(0).out, alone);
    assert_eq!(lab.number("SELECT count(gpu_dur_ns) FROM ranges WHERE path = 'outer/inner/draw'"), 300);
}

#[test]
fn vkcube_and_direct3d_12_get_frames_at_presents_and_no_new_validation_message() {
    let mut lab = validated();
    lab.start_x();
    for (program, status, draws) in
        [(&["vkcube", "--c", "20"][..], 0, 1), (&["timeout", "3", "vkd3d-gears"], 124, 6)]
    {
        assert_eq!(lab.record(program).exits(status).out, lab.run(program).out);
        assert_eq!(
            lab.number("SELECT count(*) FROM frames"),
            lab.number("SELECT count(*) FROM calls WHERE name = 'vkQueuePresentKHR'")
        );
        assert_eq!(lab.rows("SELECT draws, gpu_ns > 0 FROM frames WHERE frame = 3"), json!([[draws, 1]]));
    }
}

#[test]
fn pipeline_creation_and_a_heavy_submit_get_their_causes() {
    let lab = Lab::new();
    lab.record(&[&compile(&lab, "vk_hitches.c")]).exits(0);
    // The wait for submit 60 comes after it, and so in the next frame.
    assert_eq!(
        lab.rows("SELECT frame, cause FROM frames WHERE frame IN (30, 61)"),
        json!([[30, "shader-compile"], [61, "gpu"]])
    );
    assert_eq!(lab.number("SELECT frame FROM frames WHERE frame > 1 ORDER BY gpu_ns DESC"), 60);
}

#[test]
fn every_command_of_a_storm_is_a_row_even_with_the_users_own_layer_path() {
    let mut lab = Lab::new();
    lab.set("VK_LAYER_PATH", "/usr/share/vulkan/explicit_layer.d");
    let ran = lab.record(&[&lab.workload("vkstorm"), "50000"]).exits(0);
    assert_eq!(
        lab.number("SELECT count FROM functions WHERE name = 'vkCmdPushConstants'").to_string(),
        ran.printed("push_constants")
    );
    assert_eq!(
        lab.rows("SELECT DISTINCT args ->> 'indexType' FROM calls WHERE name = 'vkCmdBindIndexBuffer'"),
        json!([["VK_INDEX_TYPE_UINT32"]])
    );
}

#[test]
fn zinks_own_vulkan_calls_are_not_the_programs() {
    let lab = Lab::new().on_zink();
    lab.record(&[&lab.workload("ranges_gl"), "3"]).exits(0);
    assert_eq!(lab.report()["capture"]["apis"], json!(["egl", "gl"]));
}

#[test]
fn a_suspended_pass_is_one_range_and_a_multiview_pass_has_no_stamp_inside() {
    let lab = validated();
    let program = compile(&lab, "vk_modern.c");
    assert_eq!(lab.record(&[&program]).exits(0).out, lab.run(&[&program]).exits(0).out);
    assert_eq!(lab.rows(LABELS), json!([["pass", 6, 0, 0], ["views", 0, 0, 0]]));
}

#[test]
fn a_program_that_leaks_its_device_ends_as_it_would_alone() {
    let lab = Lab::new();
    let program = compile(&lab, "vk_modern.c");
    assert_eq!(lab.record(&[&program, "leak"]).status, lab.run(&[&program, "leak"]).status);
}
