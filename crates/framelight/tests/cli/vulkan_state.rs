//! The state at a Vulkan command, and the session that steps from one state to another.

use crate::pictures::read_png;
use crate::support::{FRAMELIGHT, Lab};
use crate::vulkan_replay::CUBE;
use framelight_capture::{CallId, Capture};
use framelight_replay::{Error, Replayer, Session};
use serde_json::{Value, json};
use std::ffi::OsString;

pub fn ids(lab: &Lab, condition: &str) -> Vec<u64> {
    let rows = lab.rows(&format!("SELECT id FROM calls WHERE {condition} ORDER BY id"));
    rows.as_array().unwrap().iter().map(|row| row[0].as_u64().unwrap()).collect()
}

#[track_caller]
fn state(lab: &Lab, call: u64) -> Value {
    lab.framelight(&["state", "out.frl", "--call", &call.to_string(), "--images", "images", "--json"])
        .exits(0)
        .json()
}

fn file(lab: &Lab, resource: &Value) -> String {
    lab.path(&format!("images/{}", resource["file"].as_str().unwrap()))
}

#[test]
fn vkcubes_draw_has_its_pipeline_descriptors_shaders_and_attachments() {
    let lab = Lab::on_x();
    lab.record_replayable(&[&CUBE[..], &["--c", "4"]].concat()).exits(0);
    let drawn = state(&lab, ids(&lab, "name = 'vkQueueSubmit' AND frame = 2")[0]);
    assert_eq!(drawn["pipeline"]["pRasterizationState"]["cullMode"], "VK_CULL_MODE_BACK_BIT");
    assert_eq!(drawn["parameters"]["vkCmdDraw"]["vertexCount"], 36);
    assert_eq!(drawn["descriptors"]["set 0, binding 0"]["type"], "VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER");
    assert_eq!(drawn["descriptors"]["set 0, binding 1"]["sampler"]["magFilter"], "VK_FILTER_NEAREST");
    // A matrix, and a position and a texture coordinate for each vertex.
    assert_eq!(std::fs::read(file(&lab, &drawn["buffers"]["set 0, binding 0"])).unwrap().len(), 64 + 36 * 32);
    assert_eq!(drawn["textures"]["set 0, binding 1"]["width"], 256);
    assert!(drawn["shaders"]["fragment"].as_str().unwrap().contains("texture(tex, "), "{}", drawn["shaders"]);
    assert_eq!(drawn["framebuffer"].as_object().unwrap().keys().collect::<Vec<_>>(), ["color 0", "depth"]);
    let presented = state(&lab, ids(&lab, "name = 'vkQueuePresentKHR' AND frame = 2")[0]);
    assert_eq!(presented["framebuffer"]["presented"]["hash"], drawn["framebuffer"]["color 0"]["hash"]);

    let creation = ids(&lab, "name = 'vkCreateSampler'")[0].to_string();
    lab.framelight(&["state", "out.frl", "--call", &creation])
        .exits(2)
        .says("choose a call that records a command");
    let draw = ids(&lab, "name = 'vkCmdDraw'")[0].to_string();
    let text = lab.run(&["env", "PATH=", FRAMELIGHT, "state", "out.frl", "--call", &draw]).exits(0).out;
    assert!(text.contains("OpEntryPoint Fragment") && text.lines().count() < 600, "{text}");
}

#[test]
fn a_state_in_the_middle_of_a_pass_has_only_the_draws_so_far() {
    let lab = Lab::new();
    lab.record_replayable(&[&lab.workload("ranges_vk"), "1"]).exits(0);
    let mut last_pixels = vec![0; 256 * 256 * 4];
    // The first that is recorded runs last.
    let mut draws = ids(&lab, "name = 'vkCmdDraw'");
    draws.rotate_left(1);
    for draw in draws {
        let state = state(&lab, draw);
        let viewport = &state["parameters"]["vkCmdSetViewport"]["pViewports"]["0"];
        let pixels = read_png(&file(&lab, &state["framebuffer"]["color 0"]));
        let changed = pixels.chunks(4).zip(last_pixels.chunks(4)).filter(|(new, old)| new != old).count();
        assert_eq!(
            changed as f64,
            viewport["width"].as_f64().unwrap() * viewport["height"].as_f64().unwrap()
        );
        assert_eq!(state["push_constants"]["integers"].as_array().unwrap().len(), 2);
        last_pixels = pixels;
    }
}

#[test]
fn a_dispatch_in_a_secondary_buffer_has_its_buffers_as_it_left_them() {
    let lab = Lab::new();
    lab.record_replayable(&[&lab.engine_habits(), "1"]).exits(0);
    for (dispatch, factor) in ids(&lab, "name = 'vkCmdDispatch'").into_iter().zip([1, 4]) {
        let state = state(&lab, dispatch);
        assert_eq!(state["descriptors"]["set 0, binding 1"]["variable"], "sums");
        let sums = std::fs::read(file(&lab, &state["buffers"]["set 0, binding 1"])).unwrap();
        assert_eq!(sums[..8], [1000 * factor, factor].map(u32::to_le_bytes).concat());
        assert_eq!(state["framebuffer"], json!({}));
    }
}

pub fn launch() -> Vec<OsString> {
    ["env", "LIBGL_ALWAYS_SOFTWARE=1", FRAMELIGHT, "player"].map(Into::into).into()
}

/// Asks one session for each of the calls in turn, and returns how many calls it ran for each.
#[track_caller]
fn step_through(lab: &Lab, calls: &[u64]) -> Vec<u64> {
    let capture = &Capture::open(lab.path("out.frl").as_ref()).unwrap();
    let pid = capture.pids()[0];
    let session = &Session::stepping_back(launch);
    let mut counts = Vec::new();
    for &call in calls {
        let (stepped, fidelity) = Replayer::new(session, capture, pid).state(CallId(call), None).unwrap();
        let (fresh, _) =
            Replayer::new(&Session::new(launch), capture, pid).state(CallId(call), None).unwrap();
        assert_eq!(stepped.changes_since(&fresh), [], "call {call}");
        counts.push(fidelity.calls);
    }
    counts
}

#[test]
fn a_session_steps_forward_and_back_without_replaying_from_the_start() {
    let lab = Lab::on_x();
    for (program, draws) in [
        (vec![lab.workload("ranges_gl"), "40".into()], "name = 'glDrawArrays'"),
        (vec![lab.engine_habits(), "40".into()], "name IN ('vkCmdDispatch', 'vkQueueSubmit')"),
    ] {
        lab.record_with(&["-q", "--replayable"], &program).exits(0);
        let [first, second, third] = ids(&lab, &format!("{draws} AND frame = 30"))[..] else {
            panic!("{program:?}")
        };
        let later = ids(&lab, &format!("{draws} AND frame = 31"));
        let counts = step_through(&lab, &[second, third, first, second, later[2], later[0]]);
        assert!(
            counts[0] >= first && counts[1..].iter().all(|&count| count < first / 3),
            "{program:?}: {counts:?}"
        );
    }
}

#[test]
fn a_session_goes_on_after_the_driver_has_crashed() {
    let lab = Lab::new();
    lab.record_replayable(&[&lab.compile_gl("unreplayable.c")]).exits(139);
    let capture = &Capture::open(lab.path("out.frl").as_ref()).unwrap();
    let session = &Session::stepping_back(launch);
    let replayer = Replayer::new(session, capture, capture.pids()[0]);
    let fatal = CallId(lab.number("SELECT max(id) FROM calls") as u64);
    let before = replayer.state(fatal.saturating_sub(1), None).unwrap().0;
    assert!(matches!(replayer.state(fatal, None), Err(Error::Crash { call, .. }) if call == fatal));
    assert_eq!(replayer.state(fatal.saturating_sub(1), None).unwrap().0.changes_since(&before), []);
}
