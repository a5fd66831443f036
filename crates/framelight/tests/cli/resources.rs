//! `state` gives every kind of resource with the values that the program put in it.

use crate::pictures::read_png;
use crate::support::{Lab, repository};
use serde_json::{Value, json};

/// The id of one of the calls of a function.
fn call(lab: &Lab, function: &str, index: usize) -> String {
    lab.number(&format!("SELECT id FROM calls WHERE name = '{function}' ORDER BY id LIMIT 1 OFFSET {index}"))
        .to_string()
}

#[track_caller]
fn state(lab: &Lab, call: &str) -> Value {
    let ran = lab.framelight(&["state", "out.frl", "--call", call, "--images", "images", "--json"]).exits(0);
    assert!(!ran.err.contains("Validation") && !ran.out.contains("Validation"), "{}{}", ran.out, ran.err);
    ran.json()
}

fn path(lab: &Lab, name: &Value) -> String {
    lab.path(&format!("images/{}", name.as_str().unwrap()))
}

/// The first channel of each texel, from a file whose name must end in `kind`.
#[track_caller]
fn reds(lab: &Lab, picture: &Value, kind: &str) -> Vec<f64> {
    assert!(picture["values_file"].as_str().is_some_and(|name| name.ends_with(kind)), "{picture}");
    let bytes = std::fs::read(path(lab, &picture["values_file"])).unwrap();
    let words = bytes.as_chunks().0.iter().copied();
    let values: Vec<f64> = match kind {
        ".u32" => words.map(|word| u32::from_le_bytes(word).into()).collect(),
        ".i32" => words.map(|word| i32::from_le_bytes(word).into()).collect(),
        ".f32" => words.map(|word| f32::from_le_bytes(word).into()).collect(),
        _ => bytes.iter().map(|&byte| byte.into()).collect(),
    };
    values.into_iter().step_by(picture["channels"].as_u64().unwrap() as usize).collect()
}

fn shape(picture: &Value) -> Value {
    json!(["width", "height", "depth", "samples"].map(|field| &picture[field]))
}

fn recorded_gl() -> Lab {
    let lab = Lab::new();
    lab.record_replayable(&[&lab.compile_gl("resources_gl.c")]).exits(0);
    lab
}

/// `flags` are the shader compiler's. The validation layer watches all that follows the recording.
fn recorded_vulkan(flags: &[&str]) -> Lab {
    let mut lab = Lab::new();
    lab.copy_vulkan_shaders();
    let shader = repository("crates/framelight/tests/programs/resources.comp");
    let compiler = [
        "glslangValidator",
        "-V",
        "--vn",
        "resources_comp",
        "-o",
        "resources_comp.h",
        shader.to_str().unwrap(),
    ];
    lab.run(&[&compiler, flags].concat()).exits(0);
    lab.record_replayable(&[&lab.compile("resources_vk.c", &["-I", &lab.path(""), "-lvulkan"])]).exits(0);
    lab.set("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation");
    lab
}

#[test]
fn opengl_attachments_have_each_sample_and_each_layer() {
    let lab = recorded_gl();
    let attachments = &state(&lab, &call(&lab, "glDrawArrays", 0))["framebuffer"];
    assert_eq!(shape(&attachments["GL_COLOR_ATTACHMENT0"]), json!([1, 2, 1, 4]));
    assert_eq!(
        reds(&lab, &attachments["GL_COLOR_ATTACHMENT0"], ".f32"),
        [1.5, 0.5, 11.5, 10.5, 21.5, 20.5, 31.5, 30.5]
    );
    assert_eq!(
        reds(&lab, &attachments["GL_COLOR_ATTACHMENT1"], ".u8"),
        [100, 100, 101, 101, 102, 102, 103, 103].map(f64::from)
    );
    assert_eq!(reds(&lab, &attachments["GL_DEPTH_ATTACHMENT"], ".f32"), [0.25; 8]);
    assert_eq!(reds(&lab, &attachments["GL_STENCIL_ATTACHMENT"], ".u8"), [5.0; 8]);

    let layered = state(&lab, &call(&lab, "glDrawArrays", 1));
    let attachment = &layered["framebuffer"]["GL_COLOR_ATTACHMENT0"];
    assert_eq!(shape(attachment), json!([1, 2, 3, null]));
    assert_eq!(reds(&lab, attachment, ".u8"), [2.0, 1.0, 4.0, 3.0, 6.0, 5.0]);
    let textures = &layered["textures"];
    assert_eq!(textures["GL_TEXTURE4, GL_TEXTURE_2D_ARRAY, level = 0"]["hash"], attachment["hash"]);
    assert_eq!(
        textures["GL_TEXTURE3, GL_TEXTURE_2D_MULTISAMPLE, level = 0"]["hash"],
        attachments["GL_COLOR_ATTACHMENT0"]["hash"]
    );
}

#[test]
fn opengl_integers_and_members_are_exact_and_the_windows_png_is_opaque() {
    let lab = recorded_gl();
    let state = state(&lab, &call(&lab, "glDrawArrays", 2));
    let textures = &state["textures"];
    assert_eq!(
        reds(&lab, &textures["GL_TEXTURE1, GL_TEXTURE_2D, level = 0"], ".u32"),
        [4_294_967_295.0, 16_777_217.0]
    );
    let buffer = &textures["GL_TEXTURE2, GL_TEXTURE_BUFFER, level = 0"];
    assert_eq!((shape(buffer), &buffer["texels"]), (json!([256, 2, 1, null]), &json!(300)));
    let texels: Vec<_> = (4..304).map(|index| f64::from(-100_000_001 - index)).collect();
    assert_eq!(reds(&lab, buffer, ".i32")[..300], texels);

    let uniforms = &state["uniforms"];
    assert_eq!(uniforms["turn"], json!([[0, 4], [1, 5]]));
    assert_eq!(uniforms["total"], json!([0, 1, 2, 3]));
    assert_eq!(uniforms["weights"], json!((4..260).collect::<Vec<_>>()));
    assert_eq!(uniforms["weights[256...]"], "not shown: 744 of 1000 elements");
    assert_eq!(uniforms["Cloud.particles[1].place"], json!([68, 69, 70]), "{uniforms}");
    assert_eq!(uniforms["Cloud.particles[15].mass"], 127);
    assert_eq!(uniforms["Cloud.particles[16...]"], "not shown: 4 of 20 elements");

    let window = &state["framebuffer"]["GL_BACK"];
    assert_eq!(read_png(&path(&lab, &window["file"]))[..4], [255, 0, 0, 255]);
    assert_eq!(std::fs::read(path(&lab, &window["values_file"])).unwrap()[..4], [255, 0, 0, 51]);
}

#[test]
fn an_unbound_texture_or_buffer_is_one_change() {
    let lab = recorded_gl();
    let [bound, no_texture, no_buffer] = [2, 3, 4].map(|index| call(&lab, "glDrawArrays", index));
    let text = lab.framelight(&["state", "out.frl", "--call", &no_texture, "--since", &bound]).exits(0).out;
    let (name, change) = text.split_once(": ").unwrap();
    assert_eq!(name, "textures / GL_TEXTURE1, GL_TEXTURE_2D, level = 0");
    assert!(change.ends_with("1×2 GL_R32UI → none\n") && text.lines().count() == 1, "{text}");

    let state = lab
        .framelight(&["state", "out.frl", "--call", &no_buffer, "--since", &no_texture, "--json"])
        .exits(0)
        .json();
    let changes = state["changes"].as_array().unwrap();
    let gone: Vec<_> = changes.iter().filter(|change| change["before"].is_object()).collect();
    let [change] = gone[..] else { panic!("{gone:?}") };
    assert_eq!((&change["path"][0], &change["after"]), (&json!("buffers"), &Value::Null));
    assert_eq!(change["before"]["bound_to"], json!(["GL_UNIFORM_BUFFER", "GL_UNIFORM_BUFFER[1]"]));
}

#[test]
fn vulkan_has_samples_layers_levels_texel_buffers_and_members() {
    let lab = recorded_vulkan(&[]);
    let state = state(&lab, &call(&lab, "vkCmdDispatch", 0));
    let texture = |binding: &str| &state["textures"][format!("set 0, binding {binding}")];
    assert_eq!(shape(texture("0")), json!([1, 2, 2, 4]));
    let samples: Vec<_> =
        (0..8).flat_map(|plane| [0.5, 1.5].map(|row| f64::from(10 * plane) + row)).collect();
    assert_eq!(reds(&lab, texture("0"), ".f32"), samples);
    assert_eq!(reds(&lab, texture("1"), ".f32"), [0.25; 8]);
    assert_eq!(reds(&lab, texture("2"), ".u32"), [0, 0, 1, 1].map(|part| f64::from(u32::MAX - part)));
    assert_eq!(reds(&lab, texture("2, level = 1"), ".u32"), [2, 3].map(|part| f64::from(u32::MAX - part)));
    assert_eq!(reds(&lab, texture("3"), ".f32"), [64.0, 65.0, 66.0]);

    let uniforms = &state["uniforms"];
    assert_eq!(uniforms["pushed.shift"], -7);
    assert_eq!(uniforms["pushed.large"], u32::MAX);
    assert_eq!(uniforms["camera.turn"], json!([[0, 4], [1, 5]]));
    assert_eq!(uniforms["camera.steps"], json!([8, 12]));
    assert_eq!(uniforms["total"], json!([64, 65, 66, 67]));
    assert_eq!(uniforms["particles[1].place"], json!([72, 73, 74]));
    assert_eq!(uniforms["particles[16...]"], "not shown: 4 of 20 elements");
}

#[test]
fn a_member_of_a_stripped_shader_has_its_index() {
    let lab = recorded_vulkan(&["-g0"]);
    let uniforms = &state(&lab, &call(&lab, "vkCmdDispatch", 0))["uniforms"];
    assert_eq!(uniforms["(push constants).0"], -7);
    assert_eq!(uniforms["(set 0, binding 5).1[1].0"], json!([72, 73, 74]));
}
