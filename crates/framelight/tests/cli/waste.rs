//! Waste in Vulkan, and draws that should have been batched in either API.

use crate::support::Lab;
use serde_json::{Value, json};

const KINDS: &str = "'redundant-state', 'mid-run-allocation', 'idle-wait', 'tiny-submits', 'unbatched-draws'";

fn vulkan_waste(lab: &Lab, program: &str, habit: &str) -> Value {
    lab.record_with(&["-q", "--frames-at", "vkGetFenceStatus"], &[program, habit]).exits(0);
    lab.rows(&format!(
        "SELECT kind, subject FROM findings WHERE kind IN ({KINDS}) AND cost_ns > 0 ORDER BY subject"
    ))
}

fn message(lab: &Lab, kind: &str) -> String {
    let rows = lab.rows(&format!("SELECT message FROM findings WHERE kind = '{kind}'"));
    rows[0][0].as_str().unwrap().to_owned()
}

fn vulkan_program(lab: &Lab) -> String {
    lab.copy_vulkan_shaders();
    lab.compile("vk_waste.c", &["-I", &lab.path(""), "-lvulkan"])
}

#[test]
fn only_binds_that_change_nothing_are_redundant() {
    let lab = Lab::new();
    let program = vulkan_program(&lab);
    assert_eq!(vulkan_waste(&lab, &program, "none"), json!([]));
    assert_eq!(
        vulkan_waste(&lab, &program, "rebind"),
        json!([["redundant-state", "vkCmdBindPipeline"], ["redundant-state", "vkCmdBindVertexBuffers"]])
    );
    assert_eq!(lab.rows("SELECT count FROM findings WHERE kind = 'redundant-state'"), json!([[60], [60]]));
}

#[test]
fn costly_habits_of_steady_frames_are_found_with_the_time_that_they_took() {
    let lab = Lab::new();
    let program = vulkan_program(&lab);
    assert_eq!(vulkan_waste(&lab, &program, "allocate"), json!([["mid-run-allocation", "vkAllocateMemory"]]));
    assert_eq!(vulkan_waste(&lab, &program, "submits"), json!([["tiny-submits", "vkQueueSubmit"]]));
    assert!(message(&lab, "tiny-submits").contains("was called 25 times a frame"));

    assert_eq!(vulkan_waste(&lab, &program, "idle"), json!([["idle-wait", "vkQueueWaitIdle"]]));
    let waited = "SELECT count(*), sum(calls.dur_ns) FROM calls JOIN frames USING (frame)
        WHERE name = 'vkQueueWaitIdle' AND phase = 'steady'";
    assert_eq!(lab.rows("SELECT count, cost_ns FROM findings WHERE kind = 'idle-wait'"), lab.rows(waited));
}

#[test]
#[ignore = "on a busy machine, lavapipe's time for a draw is no longer that of a small one"]
fn many_small_vulkan_draws_name_the_constants_that_keep_them_apart() {
    let lab = Lab::undisturbed();
    let program = vulkan_program(&lab);
    assert_eq!(vulkan_waste(&lab, &program, "draws"), json!([["unbatched-draws", "vkCmdPushConstants"]]));
}

#[test]
fn many_small_gl_draws_name_the_state_that_really_changes_between_them() {
    let lab = Lab::new();
    let program = lab.compile_gl("many_draws.c");
    let breaker = |way| {
        lab.record(&[&program, way]).exits(0);
        lab.rows("SELECT subject FROM findings WHERE kind = 'unbatched-draws'")
    };
    assert_eq!(breaker("instanced"), json!([]));
    assert_eq!(breaker("uniform"), json!([["glUniform1i"]]));
    assert_eq!(breaker("texture"), json!([["glBindTexture"]]));
    let message = message(&lab, "unbatched-draws");
    assert!(message.contains("about 2,000 in each, of 6 vertices"), "{message}");
    assert!(message.ends_with("changes a texture before 100% of them (glBindTexture)."), "{message}");
    assert!(lab.report()["verdict"].to_string().contains(&message));
}
