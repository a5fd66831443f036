//! The frame debugger: a pixel's history, meshes, a frame's tree, other shaders and overlays.

use crate::pictures::read_png;
use crate::support::{Lab, repository};
use crate::vulkan_replay::CUBE;
use crate::vulkan_state::{ids, launch};
use framelight_capture::{CallId, Capture, FrameNumber};
use framelight_replay::{MeshStage, Outcome, Replayer, Session, StepKind};
use serde_json::{Value, json};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

const SIZE: usize = 64;
const INDEXED_DRAW: &str = "name IN ('vkCmdDrawIndexed', 'glDrawElementsInstancedBaseVertexBaseInstance')";

fn shader_path(stage: &str) -> String {
    repository(&format!("crates/framelight/tests/programs/outcomes/tinted.{stage}")).display().to_string()
}

fn shader(stage: &str) -> String {
    std::fs::read_to_string(shader_path(stage)).unwrap()
}

fn record_gl(samples: &str) -> Lab {
    let lab = Lab::new();
    std::fs::create_dir(lab.path("outcomes")).unwrap();
    let program = lab.compile_gl("outcomes/gl.c");
    lab.record_replayable(&[&program, samples, &shader("vert"), &shader("frag")]).exits(0);
    lab
}

fn record_vulkan(samples: &str) -> Lab {
    let lab = Lab::new();
    std::fs::create_dir(lab.path("outcomes")).unwrap();
    lab.copy_vulkan_shaders();
    for stage in ["vert", "frag"] {
        let name = format!("tinted_{stage}");
        lab.run(&["glslangValidator", "-V", "--vn", &name, "-o", &format!("{name}.h"), &shader_path(stage)])
            .exits(0);
    }
    let program = lab.compile("outcomes/vulkan.c", &["-I", &lab.path(""), "-lvulkan"]);
    lab.record_replayable(&[&program, samples]).exits(0);
    lab
}

#[track_caller]
fn history(lab: &Lab, at: &str) -> Vec<Value> {
    let answer = lab.framelight(&["pixel", "out.frl", "--frame", "1", "--at", at, "--json"]).exits(0).json();
    answer["history"].as_array().unwrap().clone()
}

#[track_caller]
fn mesh(lab: &Lab, call: u64, stage: &str) -> Value {
    lab.framelight(&["mesh", "out.frl", "--call", &call.to_string(), "--stage", stage, "--json"])
        .exits(0)
        .json()
}

fn column(rows: &Value, name: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[name].clone()).collect()
}

/// Frame 1, by rows.
#[track_caller]
fn screenshot(lab: &Lab, flags: &[&str]) -> Vec<Vec<[u8; 3]>> {
    lab.framelight(&[&["replay", "out.frl", "--frames", "1", "--screenshots", "shots"], flags].concat())
        .exits(0);
    read_png(&lab.path("shots/frame-000001.png")).as_chunks().0.chunks(SIZE).map(Vec::from).collect()
}

#[test]
fn a_pixels_history_has_each_outcome_and_follows_copies_and_resolves() {
    let (clear, red, green) = ([0.2, 0.4, 0.6, 1.0], [1.0, 0.0, 0.0, 1.0], [0.0, 1.0, 0.2, 1.0]);
    for (lab, copies) in
        [(record_gl("1"), 4), (record_gl("4"), 4), (record_vulkan("1"), 1), (record_vulkan("4"), 2)]
    {
        let events = history(&lab, "40,20");
        let (drawn, copied) = events.split_at(events.len() - copies);
        let drawn = json!(drawn);
        assert_eq!(
            column(&drawn, "outcome"),
            json!(["written", "written", "scissor", "culled", "discarded", "stencil", "depth", "written"]),
            "{events:#?}"
        );
        assert_eq!(column(&drawn, "after"), json!([clear, red, red, red, red, red, red, green]));
        assert_eq!(
            column(&drawn, "before").as_array().unwrap()[1..],
            [clear, red, red, red, red, red, red].map(|colour| json!(colour))
        );
        assert_eq!(drawn[0]["at"], json!([32, 20]));
        assert_eq!(copied[0]["source"], json!({ "target": drawn[0]["target"], "at": [32, 20] }));
        let last = &copied[copies - 1];
        assert_eq!((&last["at"], &last["after"]), (&json!([40, 20]), &json!(green)));

        let draws =
            ids(&lab, "name = 'vkCmdDraw' OR name = 'glDrawArraysInstancedBaseInstance' AND frame = 1");
        assert_eq!(
            column(&drawn, "call").as_array().unwrap()[1..],
            [0, 1, 2, 3, 4, 5, 7].map(|fate| json!(draws[fate]))
        );
        lab.framelight(&["pixel", "out.frl", "--frame", "1", "--at", "64,0"])
            .exits(2)
            .says("has 64×64 pixels");
        lab.framelight(&["pixel", "out.frl", "--frame", "3", "--at", "0,0"]).exits(2);
    }
}

#[test]
fn a_mesh_has_the_exact_vertices_of_indices_and_instances() {
    for lab in [record_gl("1"), record_vulkan("1")] {
        let draw = ids(&lab, INDEXED_DRAW)[0];
        let corners = [[-1.0, 0.5], [-1.0, -0.5], [-0.5, -0.5]];
        let mut inputs = Vec::new();
        let mut outputs = Vec::new();
        for (tint, depth) in [([0.0, 0.0, 1.0, 1.0], 0.125), ([0.0, 1.0, 0.2, 1.0], 0.25)] {
            for [x, y] in corners {
                inputs.push(json!({ "position": [x, y], "tint": tint, "depth": [depth] }));
                outputs.push(json!({ "gl_Position": [2.0 * x, 2.0 * y, 2.0 * depth, 2.0], "passed": tint }));
            }
        }
        // A driver may normalise a byte by multiplying, which is one step of a float off.
        let rounded = |mesh: &Value| mesh["vertices"].to_string().replace("0.20000002", "0.2");
        assert_eq!(rounded(&mesh(&lab, draw, "input")), json!(inputs).to_string());
        let output = mesh(&lab, draw, "output");
        assert_eq!(rounded(&output), json!(outputs).to_string());
        assert_eq!(output["viewport"], json!([0.0, 64.0, 64.0, 0.0]));
        lab.framelight(&["mesh", "out.frl", "--call", &(draw - 1).to_string()]).exits(2).says("has no mesh");
    }
}

#[test]
fn client_arrays_and_glbegin_have_meshes_and_histories() {
    let lab = record_gl("1");
    let strip = ids(&lab, "name = 'glDrawArrays' AND frame = 1")[0];
    let input = mesh(&lab, strip, "input");
    assert_eq!(input["primitive"], "triangle strip");
    let at = |x: f64, y: f64| [x, y, 0.0, 1.0];
    assert_eq!(
        column(&input["vertices"], "gl_Vertex"),
        json!([at(0.0, 0.0), at(0.25, 0.0), at(0.0, 0.25), at(0.25, 0.25)])
    );
    assert_eq!(mesh(&lab, strip, "output")["vertices"].as_array().unwrap().len(), 6);

    let begin = ids(&lab, "name = 'glBegin' AND frame = 1")[0];
    let (white, magenta) = ([1.0; 4], [1.0, 0.0, 1.0, 1.0]);
    assert_eq!(column(&mesh(&lab, begin, "input")["vertices"], "gl_Color"), json!([white, magenta, magenta]));
    assert_eq!(
        column(&mesh(&lab, begin + 2, "output")["vertices"], "gl_Position"),
        json!([at(0.75, 0.75), at(1.25, 0.75), at(0.75, 1.25)])
    );
    let events = history(&lab, "58,5");
    assert_eq!(column(&json!(events[events.len() - 2..]), "call"), json!([strip, begin]));
    let last = events.last().unwrap()["after"].as_array().unwrap();
    assert_eq!(
        [0, 1, 2].map(|channel| (last[channel].as_f64().unwrap() * 255.0).round() as u8),
        screenshot(&lab, &[])[5][58]
    );
}

#[test]
fn a_shader_can_be_replaced_and_a_mistake_names_its_line() {
    for (lab, stage) in [(record_gl("1"), "GL_FRAGMENT_SHADER"), (record_vulkan("1"), "fragment")] {
        let state = lab
            .framelight(&["state", "out.frl", "--call", &ids(&lab, INDEXED_DRAW)[0].to_string(), "--json"])
            .exits(0)
            .json();
        let flag = format!("--shader={}=new.frag", state["shader_ids"][stage].as_str().unwrap());
        let swapped = shader("frag").replace("= passed;", "= passed.bgra;");
        lab.write("new.frag", format!("\u{feff}{}", swapped.replace('\n', "\r\n")));
        assert_eq!(screenshot(&lab, &[])[20][40], [0, 255, 51]);
        assert_eq!(screenshot(&lab, &[&flag])[20][40], [51, 255, 0]);

        lab.write(
            "new.frag",
            shader("frag").replace("void main", "#line 100\nvoid main").replace("= passed;", "= absent;"),
        );
        lab.framelight(&["replay", "out.frl", &flag])
            .exits(2)
            .says("does not compile: line 8: ")
            .says("absent");
        lab.framelight(&["replay", "out.frl", "--shader", "0123abcd=new.frag"])
            .exits(2)
            .says("no shader 0123abcd");
        lab.framelight(&["replay", "out.frl", "--shader", "0123abcd=none"])
            .exits(2)
            .says("none: cannot read");
    }
}

#[test]
fn overlays_count_fragments_and_show_edges() {
    // Four draws reach a pixel on the right, and a fifth if the one that is discarded counts. Three more reach the left.
    for (lab, right, left) in
        [(record_gl("1"), [150, 220, 0], [230, 0, 0]), (record_vulkan("1"), [255, 220, 0], [255; 3])]
    {
        let overdraw = screenshot(&lab, &["--overlay", "overdraw"]);
        assert_eq!([overdraw[20][40], overdraw[40][3]], [right, left]);
        let wireframe = screenshot(&lab, &["--overlay", "wireframe"]);
        let edge: Vec<_> = (2..SIZE / 2).filter(|&x| wireframe[32][x] == [0, 255, 0]).collect();
        assert!(matches!(edge[..], [7 | 8]), "{edge:?}");
    }
}

#[test]
fn a_frames_tree_has_its_labels_passes_and_draws_and_a_session_answers_again() {
    for lab in [record_gl("1"), record_vulkan("1")] {
        let capture = &Capture::open(lab.path("out.frl").as_ref()).unwrap();
        let session = &Session::stepping_back(launch);
        let replayer = Replayer::new(session, capture, capture.pids()[0]);
        let frame = FrameNumber(2);
        let (steps, _) = replayer.outline(frame, Some(lab.path("").as_ref())).unwrap();
        assert_eq!((steps[0].kind, steps[0].name.as_str()), (StepKind::Label, "fates"));
        assert_eq!((steps[1].kind, steps[1].depth), (StepKind::Pass, 1));
        assert_eq!(
            read_png(&lab.path(steps[1].thumbnail.as_ref().unwrap()))[3 * (20 * SIZE + 32)..][..3],
            [0, 255, 51]
        );
        let inner: Vec<_> = steps.iter().filter(|step| step.depth == 2).collect();
        assert_eq!(inner.iter().filter(|step| step.kind == StepKind::Draw).count(), 8);
        assert_eq!(steps[0].ns, Some(inner.iter().map(|step| step.ns.unwrap()).sum()));

        let moment = framelight_replay::Moment { call: steps[0].call, submit: steps[0].submit };
        for _ in 0..2 {
            let (events, _) = replayer.pixel(frame, None, [40, 20]).unwrap();
            assert_eq!((events[6].outcome, events[7].call), (Outcome::Depth, moment.call));
            let (mesh, fidelity) = replayer.mesh(moment, MeshStage::Output).unwrap();
            assert_eq!(mesh.vertices[1]["gl_Position"], [6.0, -2.0, 0.5, 2.0]);
            assert!(
                CallId(fidelity.calls) < moment.submit.unwrap_or(moment.call),
                "it went back to the first call"
            );
        }
        assert_eq!(replayer.state(moment, None).unwrap().0.frame, Some(frame));
    }
}

/// For pixels that a seed chooses, the last colour of the history must be the screenshot's.
#[track_caller]
pub fn assert_histories_end_as_shown(lab: &Lab, frame: u64, count: usize) {
    lab.framelight(&["replay", "out.frl", "--frames", &frame.to_string(), "--screenshots", "shots"]).exits(0);
    let path = lab.path(&format!("shots/frame-{frame:06}.png"));
    let shown = read_png(&path);
    let header = std::fs::read(path).unwrap();
    let [width, height] = [16, 20].map(|at| u32::from_be_bytes(*header[at..].first_chunk().unwrap()));
    let capture = &Capture::open(lab.path("out.frl").as_ref()).unwrap();
    let session = &Session::stepping_back(launch);
    let replayer = Replayer::new(session, capture, capture.pids()[0]);
    for seed in 0..count {
        let random = BuildHasherDefault::<DefaultHasher>::default().hash_one(seed);
        let at @ [x, y] = [random as u32 % width, (random >> 32) as u32 % height];
        let (events, _) = replayer.pixel(FrameNumber(frame), None, at).unwrap();
        let last = events
            .last()
            .and_then(|event| event.after)
            .unwrap()
            .map(|channel| (channel * 255.0).round() as u8);
        assert_eq!(last[..3], shown[3 * (y * width + x) as usize..][..3], "{at:?}");
    }
}

#[test]
fn vkcubes_histories_end_as_it_is_shown() {
    let lab = Lab::on_x();
    lab.record_replayable(&[&CUBE[..], &["--c", "6"]].concat()).exits(0);
    assert_histories_end_as_shown(&lab, 4, 10);
}

#[test]
fn vkcubes_shaders_compile_again_as_they_are_shown() {
    let lab = Lab::on_x();
    lab.record_replayable(&[&CUBE[..], &["--c", "3"]].concat()).exits(0);
    let draw = ids(&lab, "name = 'vkCmdDraw'")[0].to_string();
    let state = lab.framelight(&["state", "out.frl", "--call", &draw, "--json"]).exits(0).json();
    let flags = ["vertex", "fragment"].map(|stage| {
        lab.write(stage, state["shaders"][stage].as_str().unwrap());
        format!("--shader={}={stage}", state["shader_ids"][stage].as_str().unwrap())
    });
    let before = screenshot(&lab, &[]);
    assert_eq!(screenshot(&lab, &[&flags[0], &flags[1]]), before);
}

#[test]
#[ignore = "heavy: ./x test --all"]
fn neverballs_histories_end_as_it_is_shown() {
    let lab = Lab::on_x();
    lab.record_with(&["-q", "--replayable"], &lab.for_frames(42, &["/usr/games/neverball"]));
    assert_histories_end_as_shown(&lab, 40, 100);
}
