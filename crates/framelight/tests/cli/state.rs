//! `state` and the names of enums say only what is so.

use crate::support::Lab;
use serde_json::json;

#[test]
fn an_object_has_only_its_own_state_and_the_draws_comes_first() {
    let lab = Lab::new();
    lab.record_replayable(&[&lab.compile_gl("high_unit.c")]).exits(0);
    let call = lab.number("SELECT id FROM calls WHERE name = 'glDrawArrays'").to_string();
    let state = lab.framelight(&["state", "out.frl", "--call", &call, "--json"]).exits(0).json();
    let attribute = state["parameters"]["GL_VERTEX_ATTRIB_ARRAY0"].as_object().unwrap();
    // Table 23.3 of OpenGL 4.6 has these, with the current value.
    assert_eq!(attribute.len(), 13);
    assert!(attribute.keys().all(|name| name.contains("VERTEX_ATTRIB")));
    assert_eq!(state["parameters"]["GL_TEXTURE47"]["GL_TEXTURE_2D"]["GL_TEXTURE_WIDTH"], 4);
    assert_eq!(state["parameters"]["GL_ACTIVE_TEXTURE"], "GL_TEXTURE47");

    let text = lab.framelight(&["state", "out.frl", "--call", &call]).exits(0).out;
    assert!(text.lines().count() < 2000);
    let (draw, _) = text.split_once("\nshaders\n").unwrap();
    assert!(draw.contains("GL_BLEND_SRC_RGB = GL_ONE") && !draw.contains("GL_DEPTH_FUNC"), "{draw}");
}

#[test]
fn texture_units_above_31_are_named_and_need_no_extension() {
    let lab = Lab::new();
    lab.record(&[&lab.compile_gl("high_unit.c")]).exits(0);
    let units: Vec<_> = (0..=47).map(|unit| [format!("GL_TEXTURE{unit}")]).collect();
    assert_eq!(lab.rows("SELECT args ->> 'texture' FROM calls WHERE name = 'glActiveTexture'"), json!(units));
    let checked = lab.framelight(&["check", "out.frl", "--json"]).exits(0).json();
    let extensions = checked["requirements"]["extensions"].as_array().unwrap();
    assert!(extensions.iter().all(|name| name.as_str().unwrap().starts_with("EGL_")), "{extensions:?}");
}
