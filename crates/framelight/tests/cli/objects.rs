//! The `objects` table, debug names, the tracks of memory, and objects that pile up.

use crate::support::Lab;
use serde_json::{Value, json};

fn record_gl(arguments: &[&str]) -> Lab {
    let lab = Lab::new();
    let program = lab.compile("objects_gl.c", &["-g", "-lEGL", "-lOpenGL"]);
    lab.record(&[&[&*program], arguments].concat()).exits(0);
    lab
}

fn compile_vulkan(lab: &Lab) -> String {
    lab.copy_vulkan_shaders();
    lab.compile("objects_vk.c", &["-g", "-I", &lab.path(""), "-lvulkan"])
}

fn growth(lab: &Lab) -> Vec<Value> {
    let findings = lab.report()["findings"].as_array().unwrap().clone();
    findings.into_iter().filter(|finding| finding["kind"] == "growth").collect()
}

fn dump(lab: &Lab, pattern: &str) -> String {
    lab.framelight(&["dump", "out.frl", "--grep", pattern]).exits(0).out
}

fn slow_compile(lab: &Lab) -> Value {
    let frames = lab.report()["slow_frames"].as_array().unwrap().clone();
    frames.into_iter().find(|frame| frame["cause"] == "shader-compile").unwrap()
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}

#[test]
fn gl_objects_have_their_sizes_names_and_ends() {
    let lab = record_gl(&[]);
    let named = "SELECT label, kind, bytes, description, (SELECT name FROM calls WHERE id = destroyed_call)
        FROM objects WHERE label != 'scratch' ORDER BY label";
    assert_eq!(
        lab.rows(named),
        json!([
            ["compressed", "texture", 32, "8×8 GL_COMPRESSED_RED_RGTC1", "eglDestroyContext"],
            ["depth", "renderbuffer", 1600, "10×10 GL_DEPTH24_STENCIL8, 4 samples", "eglDestroyContext"],
            ["first indices", "buffer", 11, null, "eglDestroyContext"],
            ["mipmapped", "texture", (8 + 2 + 1) * 8, "4×2 GL_RGBA16F, 3 levels", "eglDestroyContext"],
            ["of the other context", "texture", 16, "2×2 GL_RGBA8", "eglDestroyContext"],
            ["second indices", "buffer", 22, null, "glDeleteBuffers"],
            ["sky", "texture", (16 + 4) * 4 * 6, "4×4 GL_RGBA8, a cube, 2 levels", "eglDestroyContext"],
        ])
    );
    let by_call = "SELECT count(*) FROM objects o JOIN calls c ON c.id = created_call
        WHERE o.api = 'gl' AND name = 'glGenQueries' AND created_ns = start_ns AND destroyed_ns > created_ns
        AND caller GLOB 'main (objects_gl.c:*)'";
    assert_eq!(lab.number(by_call), 4000);
    assert_eq!(growth(&lab), [] as [Value; 0]);

    let binds = dump(&lab, "glBindTexture");
    assert_has(&binds, r#"texture = 1 "mipmapped")"#);
    assert_has(&binds, r#"texture = 1 "of the other context")"#);
    assert_has(&dump(&lab, "second indices"), r#"glDeleteBuffers(n = 1, buffers = {2 "second indices"})"#);
    assert_eq!(lab.number("SELECT args ->> 'texture' FROM calls WHERE name = 'glBindTexture' LIMIT 1"), 1);
    let calls =
        lab.framelight(&["dump", "out.frl", "--grep", "glBindRenderbuffer", "--json"]).exits(0).json();
    assert_eq!(calls[0]["labels"], json!({ "renderbuffer": { "1": "depth" } }));
}

#[test]
fn textures_that_are_freed_only_at_exit_pile_up_and_a_pool_does_not() {
    let lab = record_gl(&["leak"]);
    let [finding] = &growth(&lab)[..] else { panic!("{:?}", growth(&lab)) };
    assert_eq!([&finding["subject"], &finding["count"]], [&json!("texture"), &json!(139)]);
    let message = finding["message"].as_str().unwrap();
    assert_has(message, "between frames 20 and 159 their number grew from 24 to 163");
    assert_has(
        message,
        "64×64 GL_RGBA8, named `decal`, made by glGenTextures in `bind_new_texture` (gl_common.h:",
    );
    assert_has(&lab.framelight(&["report", "out.frl"]).exits(0).out, "pile up");

    // An object with no stack of its own must not get that of the other path.
    let paths =
        "SELECT label, count(caller), max(stack GLOB '*keep_decal*'), max(stack GLOB '*draw_scratch*')
        FROM objects WHERE label IN ('decal', 'scratch') GROUP BY 1";
    assert_eq!(lab.rows(paths), json!([["decal", 160, 1, 0], ["scratch", 160, 0, 1]]));
    let track = "SELECT max(value) >= 160 * 64 * 64 * 4, min(value) FROM counter JOIN process_counter_track t
        ON t.id = track_id WHERE name = 'GL textures'";
    assert_eq!(lab.perfetto_rows(&[], track), json!([[1, 0]]));
}

#[test]
fn names_from_a_pool_count_from_their_first_storage() {
    let findings = growth(&record_gl(&["pooled"]));
    assert_eq!(findings.len(), 1);
    assert_eq!(findings[0]["count"], 139);
    assert_has(
        findings[0]["message"].as_str().unwrap(),
        "4×4 GL_R8, made by glTexStorage2D in `fill_pooled_name`",
    );
}

#[test]
fn a_slow_link_names_its_program_and_shaders() {
    let frame = slow_compile(&record_gl(&["compile"]));
    let compiled = &frame["compiled"];
    let stages: Vec<_> =
        compiled["shaders"].as_array().unwrap().iter().map(|shader| &shader["stage"]).collect();
    // Which of the two steps takes longer is up to the driver.
    if compiled["kind"] == "program" {
        assert_eq!(stages, ["vertex", "fragment"]);
        assert_has(frame["sentence"].as_str().unwrap(), "the slowest was program `water` (vertex shader ");
    } else {
        assert!(stages == ["vertex"] || stages == ["fragment"], "{compiled}");
    }
}

#[test]
fn vulkan_objects_end_with_their_owners_and_pile_up_by_kind() {
    let lab = Lab::new();
    lab.record(&[&compile_vulkan(&lab), "leak"]).exits(0);
    let ends = "SELECT DISTINCT kind, name FROM objects JOIN calls ON id = destroyed_call
        WHERE kind IN ('command-buffer', 'descriptor-set', 'queue', 'memory', 'instance') ORDER BY 1";
    assert_eq!(
        lab.rows(ends),
        json!([
            ["command-buffer", "vkDestroyCommandPool"],
            ["descriptor-set", "vkResetDescriptorPool"],
            ["instance", "vkDestroyInstance"],
            ["memory", "vkFreeMemory"],
            ["queue", "vkDestroyDevice"],
        ])
    );
    assert_eq!(lab.number("SELECT count(*) FROM objects WHERE destroyed_ns IS NULL"), 0);
    let sizes =
        "SELECT label, api, kind, count(*), min(bytes), description, caller GLOB 'create_* (vk_common.h:*)'
        FROM objects WHERE label IN ('decal', 'readback') GROUP BY 1";
    assert_eq!(
        lab.rows(sizes),
        json!([
            ["decal", "vulkan", "image", 120, 262_144, "256×256 VK_FORMAT_R8G8B8A8_UNORM", 1],
            ["readback", "vulkan", "buffer", 1, 262_144, null, 1],
        ])
    );
    let findings = growth(&lab);
    let mut subjects: Vec<_> = findings.iter().map(|finding| finding["subject"].as_str().unwrap()).collect();
    subjects.sort_unstable();
    assert_eq!(subjects, ["image", "image-view", "memory"]);
    let track = "SELECT max(value) FROM counter JOIN process_counter_track t ON t.id = track_id
        WHERE name = 'Vulkan heap 0 (device)'";
    let allocated = lab.number("SELECT sum(bytes) FROM objects WHERE heap = 0");
    let peak = lab.perfetto_rows(&[], track)[0][0].as_f64().unwrap();
    assert!((allocated as f64 * 0.9..=allocated as f64).contains(&peak), "{peak} of {allocated}");

    let passes = dump(&lab, "vkCmdBeginRenderPass");
    let count = |name: &str| passes.matches(&format!(r#" "{name}""#)).count();
    assert_eq!(["early", "late", "target"].map(count), [60, 60, 120]);
}

#[test]
fn a_slow_pipeline_is_named_with_its_shaders_and_the_cache() {
    let mut lab = Lab::new();
    let program = compile_vulkan(&lab);
    let ran = lab.record(&[&program, "feedback"]).exits(0);
    assert_eq!(slow_compile(&lab)["compiled"]["cache"], ran.printed("cache"));

    lab.record(&[&program]).exits(0);
    let frame = slow_compile(&lab);
    assert_eq!(frame["compiled"]["cache"], ran.printed("cache"));
    assert_has(
        frame["sentence"].as_str().unwrap(),
        "the slowest was pipeline `water` (vertex shader at `main`, fragment shader `water.frag` at `main`), which was",
    );
    assert_eq!(
        lab.rows("SELECT cause_detail FROM frames WHERE cause = 'shader-compile' AND frame > 9"),
        json!([["water"]])
    );
    assert_eq!(
        lab.number("SELECT count(*) FROM calls WHERE name GLOB 'vkCreate*' AND structs LIKE '%FEEDBACK%'"),
        0
    );
    assert_eq!(growth(&lab), [] as [Value; 0]);

    // The validation layer prints its messages on standard output.
    lab.set("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation");
    assert_eq!(lab.record(&[&program]).exits(0).out, lab.run(&[&program]).out);
}

#[test]
fn objects_that_were_made_in_a_pause_keep_their_names_but_have_no_call() {
    let lab = Lab::new();
    lab.record_with(&["--paused"], &[&lab.compile_gl("objects_gl.c"), "leak"]);
    let decals =
        "SELECT count(*), count(destroyed_ns), count(created_call) FROM objects WHERE label = 'decal'";
    assert_eq!(lab.rows(decals), json!([[160, 160, 0]]));
}

#[test]
fn the_leak_with_the_bytes_is_blamed_and_diff_tells_objects_by_their_names() {
    let lab = Lab::new();
    lab.copy_vulkan_shaders();
    let program = lab.compile("vk_two_leaks.c", &["-g", "-I", &lab.path(""), "-lvulkan"]);
    lab.framelight(&["record", "-qo", "sky.frl", "--", &program, "sky"]).exits(0);
    lab.record(&[&program, "rock"]).exits(0);
    assert_has(growth(&lab)[0]["message"].as_str().unwrap(), "made by vkAllocateMemory in `new_memory`");
    let changes = lab.framelight(&["diff", "sky.frl", "out.frl", "--calls", "--frames", "3"]).out;
    assert_has(&changes, r#"dstBuffer = ADDRESS "rock""#);
}
