//! The SDK's two examples, which do the same in C and in Rust.

use crate::support::{Lab, repository, run, shared_path};
use serde_json::json;
use std::process::Command;

fn assert_is_the_engine(lab: &Lab, program: &str) {
    lab.run(&[program]).exits(0);
    lab.record(&[program]).exits(0);
    assert_eq!(
        lab.rows("SELECT api, frame, args FROM calls WHERE name = 'spawned' AND args ->> 'count' = 7"),
        json!([["sdk", 7, r#"{"kind":"crab","count":7,"height":0.5,"offset":-3,"visible":true}"#]])
    );
    assert_eq!(lab.number("SELECT count(*) FROM frames"), 10);
    assert_eq!(
        lab.rows("SELECT path, count(DISTINCT frame), count(gpu_dur_ns), min(gpu_dur_ns) / 1000000 >= iif(path = 'scene', 4, 3) FROM ranges WHERE kind = 'label' GROUP BY path"),
        json!([["scene", 10, 10, 1], ["scene/shadows", 10, 10, 1], ["update", 10, 0, null]])
    );
}

#[test]
fn the_c_example_gives_tracepoints_frames_and_ranges() {
    let lab = Lab::new();
    let mut cc = lab.command(&["cc", "-std=gnu11", "-Wall", "-Wextra", "-Werror", "-o", "engine", "-I"]);
    run(cc.arg(repository("crates/sdk/include")).arg(repository("crates/sdk/examples/engine.c"))).exits(0);
    assert_is_the_engine(&lab, "./engine");
}

#[test]
fn the_rust_example_gives_the_same() {
    let lab = Lab::new();
    let target = shared_path("sdk");
    run(Command::new(env!("CARGO")).args([
        "build",
        "--package",
        "framelight-sdk",
        "--example",
        "engine",
        "--target-dir",
        &target,
    ]))
    .exits(0);
    assert_is_the_engine(&lab, &format!("{target}/debug/examples/engine"));
}

#[test]
fn frame_marks_take_the_place_of_presents_and_a_child_declares_its_own_tracepoints() {
    let lab = Lab::new();
    let include = repository("crates/sdk/include");
    lab.record(&[&lab.compile("marked_frames.c", &["-I", include.to_str().unwrap(), "-lEGL", "-lOpenGL"])])
        .exits(0);
    assert_eq!(
        lab.rows("SELECT frame, count(*) FROM calls WHERE name = 'eglSwapBuffers' GROUP BY frame"),
        json!([[0, 3], [1, 3]])
    );
    assert_eq!(lab.number("SELECT count(DISTINCT pid) FROM calls WHERE name = 'step'"), 2);
    assert_eq!(lab.report()["capture"]["frames"], 2);
}
