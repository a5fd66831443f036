//! Real programs and recent features on a current Mesa, watched by a current validation layer.
//!
//! `tools/current-vulkan` unpacks them from Debian unstable, and each command runs with that `/usr`. A program
//! may have validation messages of its own. It must get no others while it is recorded, profiled or replayed.

use crate::gfxreconstruct::{self, assert_structures_agree};
use crate::structures::layout_assertions;
use crate::support::{FRAMELIGHT, Lab, Ran, repository, run};
use crate::vulkan_replay::{CUBE, share_that_differs};
use serde_json::json;
use std::collections::BTreeSet;
use std::process::Command;

const VALIDATION: &str = "VK_LAYER_KHRONOS_validation";
const PROGRAMS: &str = "crates/framelight/tests/programs";
const SHADERS: [&str; 7] = [
    "workloads/quad.vert",
    "workloads/looping.frag",
    "crates/framelight/tests/programs/current_vulkan/quad.mesh",
    "crates/framelight/tests/programs/current_vulkan/count.comp",
    "crates/framelight/tests/programs/current_vulkan/rays.rgen",
    "crates/framelight/tests/programs/current_vulkan/rays.rchit",
    "crates/framelight/tests/programs/current_vulkan/rays.rmiss",
];
/// The ways to run a program under the probe. Each writes `out.frl`.
const WAYS: [&[&str]; 4] = [
    &[FRAMELIGHT, "record", "-q", "-o", "out.frl", "--"],
    &[FRAMELIGHT, "record", "-q", "--gpu", "draws", "-o", "out.frl", "--"],
    &["env", "AWAITS_OVERLAY=1", FRAMELIGHT, "record", "-q", "--hud", "-o", "out.frl", "--"],
    &[FRAMELIGHT, "profile", "-o", "out.frl", "--"],
];

fn path_of(file: &str) -> String {
    repository(file).to_str().unwrap().into()
}

/// The ID of each of the validation layer's messages, and the command that it is about. A message begins:
///
/// ```text
/// Validation Error: [ VUID-… ] | MessageID = …
/// vkCreateImage(): …
/// ```
fn messages(ran: &Ran) -> BTreeSet<String> {
    let output = format!("{}{}", ran.out, ran.err);
    let mut found = BTreeSet::new();
    for message in output.split("Validation ").skip(1) {
        let (heading, text) = message.split_once('\n').unwrap_or((message, ""));
        let Some((_, id)) = heading.split_once(": [ ") else { continue };
        let id = id.split(' ').next().unwrap();
        let command = text.split(['(', ' ']).next().unwrap();
        found.insert(format!("{id} in {command}"));
    }
    found
}

struct Current {
    lab: Lab,
    root: String,
}

impl Current {
    fn new() -> Self {
        let root = run(&mut Command::new(repository("tools/current-vulkan"))).exits(0).out.trim().to_owned();
        let mut lab = Lab::on_x();
        let stopper = lab.explicit_layer("stopper");
        for (name, value) in [
            ("PATH", "/usr/bin"),
            ("VK_INSTANCE_LAYERS", &format!("{stopper}:{VALIDATION}")),
            ("FRAMES", "20"),
            ("VK_KHRONOS_VALIDATION_VALIDATE_SYNC", "true"),
            // Without this, a program that has a callback of its own would get the messages.
            ("VK_KHRONOS_VALIDATION_DEBUG_ACTION", "VK_DBG_LAYER_ACTION_LOG_MSG"),
            ("VK_KHRONOS_VALIDATION_REPORT_FLAGS", "error,warn"),
            // The program's own messages must not use up the limit, and so hide one of the probe's.
            ("VK_KHRONOS_VALIDATION_ENABLE_MESSAGE_LIMIT", "false"),
        ] {
            lab.set(name, value);
        }
        Self { lab, root }
    }

    fn run(&self, words: &[&str]) -> Ran {
        let [usr, etc] = ["usr", "etc"].map(|folder| format!("{}/{folder}", self.root));
        let sandbox = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", &usr, "/usr", "--ro-bind", &etc, "/etc"];
        self.lab.run(&[&sandbox[..], &["timeout", "--kill-after=10", "300"], words].concat())
    }

    /// Compiles a file of `tests/programs`.
    fn compile(&self, name: &str) -> String {
        for shader in SHADERS {
            let array = shader.rsplit('/').next().unwrap().replace('.', "_");
            let header = format!("{array}.h");
            self.run(&[
                "glslang",
                "-V",
                "--target-env",
                "vulkan1.2",
                "--vn",
                &array,
                "-o",
                &header,
                &path_of(shader),
            ])
            .exits(0);
        }
        let source = path_of(&format!("{PROGRAMS}/{name}.c"));
        let workloads = path_of("workloads");
        self.run(&[
            "gcc",
            "-D_GNU_SOURCE",
            "-I.",
            "-I",
            &workloads,
            "-o",
            "program",
            &source,
            "-lvulkan",
            "-lX11",
        ])
        .exits(0);
        self.lab.path("program")
    }

    /// Runs the program alone and then in each way. `check` is given the first run and each later one.
    fn validate(&self, program: &[&str], check: impl Fn(&Ran, &Ran)) {
        let alone = self.run(program);
        let own_messages = messages(&alone);
        for way in WAYS {
            let _ = std::fs::remove_file(self.lab.path("out.frl"));
            let ran = self.run(&[way, program].concat());
            let output = format!("{way:?}\n{}\n{}", ran.out, ran.err);
            assert_eq!(&messages(&ran) - &own_messages, BTreeSet::new(), "{output}");
            // A program that the stopper ends may leave by itself, or die of the signal.
            assert!(matches!(ran.status, Some(0 | 143)), "{:?} from {output}", ran.status);
            let capture = &self.lab.report()["capture"];
            assert_eq!(capture["damage"], json!([]), "{output}");
            // These are the layers below the probe, which see its own commands too.
            assert!(capture["layers"].as_array().unwrap().contains(&json!(VALIDATION)), "{capture}");
            assert_eq!(
                self.lab.rows("SELECT subject FROM findings WHERE kind = 'unrecorded-function'"),
                json!([])
            );
            assert!(self.lab.number("SELECT count(gpu_dur_ns) FROM ranges") > 0, "{output}");
            check(&alone, &ran);
        }
        self.validate_replay(program, &own_messages);
    }

    /// Returns what a command of framelight's prints. It must give no warning, and no message of a new kind.
    #[track_caller]
    fn framelight(&self, words: &[&str], own_messages: &BTreeSet<String>) -> Ran {
        let ran = self.run(&[&[FRAMELIGHT], words].concat());
        let id = |message: &String| message.split(' ').next().unwrap().to_owned();
        let new =
            &messages(&ran).iter().map(id).collect::<BTreeSet<_>>() - &own_messages.iter().map(id).collect();
        let is_clean =
            new.is_empty() && matches!(ran.status, Some(0 | 143)) && !ran.err.contains("framelight: warning");
        assert!(is_clean, "{words:?}: {new:?}\n{}\n{}", ran.out, ran.err);
        ran
    }

    /// Replays the whole run, a trimmed frame and a frame from mid-run. The last is left in `part.frl`.
    fn validate_replay(&self, program: &[&str], own_messages: &BTreeSet<String>) {
        let framelight = |words: &[&str]| self.framelight(words, own_messages);
        let assert_proven = |file| {
            let replayed = framelight(&["replay", file, "--backend", "headless", "--json"]).json();
            // A program with no window may only leave its results in memory, where nothing tells that it reads them.
            assert!(replayed["checked_frames"] != 0 || program[0].ends_with("/program"), "{replayed}");
        };
        // These have a hash of each frame's pixels, which a replay compares with its own.
        framelight(
            &[&["record", "-q", "--replayable", "--frames", "0-1000000", "-o", "whole.frl", "--"], program]
                .concat(),
        );
        assert_proven("whole.frl");
        assert_eq!(
            framelight(&["trim", "whole.frl", "--frames", "2", "-o", "cut.frl", "--json"]).json()["is_identical"],
            true
        );
        assert_proven("cut.frl");
        framelight(
            &[&["record", "-q", "--replayable", "--frames", "2", "-o", "part.frl", "--"], program].concat(),
        );
        assert_proven("part.frl");
    }

    /// The state at the last call of a function that is run in `whole.frl`'s frame 2, or before it.
    fn state_at_last(&self, function: &str) -> serde_json::Value {
        let sql = format!("SELECT max(id) FROM calls WHERE name = '{function}' AND frame <= 2");
        let call = self.lab.framelight(&["query", "whole.frl", &sql, "--json"]).rows()[0][0].to_string();
        self.run(&[FRAMELIGHT, "state", "whole.frl", "--call", &call, "--json"]).exits(0).json()
    }

    /// A program with a window, which the stopper ends.
    fn validate_real(&self, program: &[&str]) {
        self.validate(program, |_, _| assert!(self.lab.number("SELECT sum(draws) FROM ranges") > 0));
    }

    /// A program of ours, which is valid, and must give the same result. Its profile is left in `out.frl`.
    fn validate_own(&self, name: &str) {
        self.validate(&[&self.compile(&format!("current_vulkan/{name}"))], |alone, ran| {
            assert_eq!(messages(alone), BTreeSet::new(), "{}", alone.out);
            assert!(format!("{}{}", ran.out, ran.err).contains(alone.printed("checksum")), "{}", ran.out);
            assert_eq!(self.lab.number("SELECT count(gpu_dur_ns) FROM ranges WHERE path = 'work'"), 3);
        });
    }
}

#[test]
#[ignore = "needs packages of Debian unstable"]
fn the_validation_layer_finds_a_missing_barrier_under_the_probe() {
    let current = Current::new();
    let program = current.compile("current_vulkan/hazard");
    for way in WAYS {
        let found = messages(&current.run(&[way, &[&program]].concat()).exits(0));
        assert_eq!(
            found,
            BTreeSet::from(["SYNC-HAZARD-WRITE-AFTER-WRITE in vkCmdFillBuffer".into()]),
            "{way:?}"
        );
    }
}

#[test]
#[ignore = "needs packages of Debian unstable"]
fn vkcube_stays_valid() {
    Current::new().validate_real(&["vkcube", "--wsi", "xcb"]);
}

#[test]
#[ignore = "needs packages of Debian unstable"]
fn vkmark_stays_valid() {
    let scenes = ["-b", "texture:duration=0.05", "-b", "desktop:duration=0.05", "-b", "vertex:duration=0.05"];
    let mut current = Current::new();
    current.lab.set("FRAMES", "100");
    current.validate_real(
        &[&["vkmark", "--winsys", "xcb", "-s", "256x256", "--run-forever"], &scenes[..]].concat(),
    );
}

#[test]
#[ignore = "needs packages of Debian unstable"]
fn every_scene_of_vkmark_replays() {
    let mut current = Current::new();
    current.lab.set("VK_INSTANCE_LAYERS", VALIDATION);
    let listing = current.run(&["vkmark", "--winsys", "xcb", "--list-scenes"]).out;
    let scenes: Vec<_> = listing.lines().filter_map(|line| line.strip_prefix("[Scene] ")).collect();
    assert!(scenes.len() > 6, "{listing}");
    for scene in scenes {
        let program = ["vkmark", "--winsys", "xcb", "-s", "128x128", "-b", &format!("{scene}:duration=0.4")];
        current.validate_replay(&program, &messages(&current.run(&program)));
    }
}

#[test]
#[ignore = "needs packages of Debian unstable"]
fn the_frame_debugger_stays_valid() {
    let mut current = Current::new();
    current.lab.set("VK_INSTANCE_LAYERS", VALIDATION);
    let shader_objects = current.compile("current_vulkan/shader_objects");
    for program in [
        &[shader_objects.as_str()][..],
        &["vkcube", "--wsi", "xcb", "--c", "4", "--width", "64", "--height", "64"],
    ] {
        let own_messages = &messages(&current.run(program));
        let framelight = |words: &[&str]| current.framelight(words, own_messages);
        framelight(&[&["record", "-q", "--replayable", "-o", "out.frl", "--"], program].concat());
        let history = framelight(&["pixel", "out.frl", "--frame", "2", "--at", "30,30", "--json"]).json();
        let drawn = history["history"].as_array().unwrap().last().unwrap();
        assert_eq!(drawn["outcome"], "written", "{history}");
        let mesh = framelight(&[
            "mesh",
            "out.frl",
            "--call",
            &drawn["call"].to_string(),
            "--stage",
            "output",
            "--json",
        ])
        .json();
        assert!(mesh["vertices"][5]["gl_Position"][3].as_f64().unwrap() > 0.0, "{mesh}");
        for overlay in ["overdraw", "wireframe"] {
            framelight(&[
                "replay",
                "out.frl",
                "--frames",
                "2",
                "--overlay",
                overlay,
                "--screenshots",
                overlay,
            ]);
            assert!(
                crate::pictures::read_png(&current.lab.path(&format!("{overlay}/frame-000002.png")))
                    .iter()
                    .any(|&byte| byte > 0)
            );
        }
    }
}

#[test]
#[ignore = "needs packages of Debian unstable"]
fn vkmarks_histories_end_as_it_is_shown() {
    for scene in ["desktop", "shading"] {
        let mut current = Current::new();
        let program = ["vkmark", "--winsys", "xcb", "-s", "200x150", "-b", scene];
        current.run(
            &[&[FRAMELIGHT, "record", "-q", "--replayable", "-o", "out.frl", "--"], &program[..]].concat(),
        );
        current.lab.set("VK_INSTANCE_LAYERS", "");
        crate::debugger::assert_histories_end_as_shown(&current.lab, 10, 100);
    }
}

#[test]
#[ignore = "needs packages of Debian unstable"]
fn captures_from_the_systems_mesa_draw_the_same_on_a_current_one() {
    let mut current = Current::new();
    current.lab.set("VK_INSTANCE_LAYERS", "");
    for program in [&CUBE[..], &["vkd3d-gears"]] {
        current.lab.shown_while_recording(program, 5);
        current.lab.replayed("out.frl");
        current.framelight(&["replay", "out.frl", "--screenshots", "other"], &BTreeSet::new());
        let [own, other] =
            ["shots", "other"].map(|folder| current.lab.path(&format!("{folder}/frame-000003.png")));
        let share = share_that_differs(&own, &other);
        assert!(share < 0.02, "{program:?}: {share}");
    }
}

#[test]
#[ignore = "needs packages of Debian unstable"]
fn vkd3d_stays_valid() {
    Current::new().validate_real(&["vkd3d-gears"]);
}

#[test]
#[ignore = "needs packages of Debian unstable"]
fn gtk_4_stays_valid() {
    let mut current = Current::new();
    current.lab.set("GSK_RENDERER", "vulkan");
    current.lab.set("GDK_DISABLE", "gl");
    current.validate_real(&["gtk4-demo", "--run=fishbowl"]);
}

#[test]
#[ignore = "needs packages of Debian unstable"]
fn wgpu_stays_valid() {
    let mut current = Current::new();
    current.lab.set("PYGLFW_LIBRARY", &format!("/usr/lib/{}-linux-gnu/libglfw.so.3", std::env::consts::ARCH));
    current.validate_real(&["python3", &path_of(&format!("{PROGRAMS}/current_vulkan/wgpu_triangle.py"))]);
}

#[test]
#[ignore = "needs packages of Debian unstable"]
fn dxvk_stays_valid() {
    let mut current = Current::new();
    current.lab.set("FRAMES", "4");
    for version in [9, 11] {
        let folder = format!("/usr/lib/{}-linux-gnu/installed-tests/dxvk-native", std::env::consts::ARCH);
        current.validate_real(&[&format!("{folder}/test_native_d3d{version}")]);
    }
    // Its descriptors are in a heap.
    let state = current.state_at_last("vkCmdDrawIndexed");
    let descriptors = state["descriptors"].as_object().unwrap();
    assert!(
        descriptors.len() > 1
            && descriptors.values().all(|own| own["buffer"].is_string() || own["image"].is_string()),
        "{descriptors:?}"
    );
}

#[test]
#[ignore = "needs packages of Debian unstable"]
fn mesh_shaders_stay_valid_and_have_every_count_but_those_of_input_assembly() {
    let current = Current::new();
    current.validate_own("mesh_shaders");
    let none = "it may draw with mesh shaders, which have no such count";
    assert_eq!(
        current
            .lab
            .metrics_of("label", &["gpu.draws", "gpu.vertices", "gpu.primitives", "gpu.samples_passed"]),
        json!([
            ["work", 3, none, none, 128 * 128 + 64 * 64 + 32 * 32],
            ["work/before", 1, 6, 2, 128 * 128],
            ["work/mesh", 1, none, none, 64 * 64],
            ["work/then", 1, 6, 2, 32 * 32]
        ])
    );
    let fragments = "SELECT min(value) FROM ranges JOIN range_metrics ON id = range_id
        WHERE path = 'work/mesh' AND name = 'gpu.fragment_invocations'";
    assert!(current.lab.number(fragments) >= 64 * 64);
}

#[test]
#[ignore = "needs packages of Debian unstable"]
fn ray_tracing_stays_valid() {
    let current = Current::new();
    current.validate_own("ray_tracing");
    assert_eq!(current.lab.number("SELECT count(gpu_dur_ns) FROM ranges WHERE path = 'work/build'"), 3);
}

#[test]
#[ignore = "needs packages of Debian unstable"]
fn descriptor_buffers_stay_valid() {
    let current = Current::new();
    current.validate_own("descriptor_buffers");
    let descriptor = &current.state_at_last("vkCmdDispatch")["descriptors"]["set 0, binding 0"];
    assert_eq!(
        (&descriptor["type"], &descriptor["range"]),
        (&json!("VK_DESCRIPTOR_TYPE_STORAGE_BUFFER"), &json!(256))
    );
}

#[test]
#[ignore = "needs packages of Debian unstable"]
fn shader_objects_and_the_commands_of_vulkan_1_4_stay_valid() {
    let current = Current::new();
    current.validate_own("shader_objects");
    assert_eq!(
        current.lab.metrics_of("label", &["gpu.vertices", "gpu.samples_passed"]),
        json!([["work", 6, 256 * 256]])
    );
}

#[test]
#[ignore = "needs packages of Debian unstable"]
fn the_overlay_stays_valid_on_an_imageless_framebuffer_until_its_swapchain_is_destroyed() {
    let mut current = Current::new();
    current.lab.set("VK_INSTANCE_LAYERS", VALIDATION);
    let program = current.compile("vk_window");
    let ran =
        current.run(&[FRAMELIGHT, "record", "--hud", "-o", "out.frl", "--", &program, "plain"]).exits(0);
    assert_eq!(messages(&ran), BTreeSet::new(), "{}", ran.out);
}

#[test]
#[ignore = "needs packages of Debian unstable"]
fn a_current_loader_puts_the_probe_above_an_implicit_layer_and_has_no_warning_about_it() {
    let mut current = Current::new();
    let layer = current.lab.implicit_layer("limiter");
    current.lab.set("VK_INSTANCE_LAYERS", "");
    current.lab.set("VK_LOADER_DEBUG", "error,warn");
    let ran = current.run(&[WAYS[0], &["vkcube", "--wsi", "xcb", "--c", "3"]].concat()).exits(0);
    assert!(!ran.err.to_lowercase().contains("worklight"), "{}", ran.err);
    assert_eq!(current.lab.report()["capture"]["layers"], json!([layer]));
    assert_eq!(current.lab.number("SELECT count(*) FROM calls WHERE name = 'vkCreateEvent'"), 0);
}

#[test]
#[ignore = "needs packages of Debian unstable"]
fn the_table_lays_structures_out_as_the_current_header_does() {
    let current = Current::new();
    let header =
        std::fs::read_to_string(format!("{}/usr/include/vulkan/vulkan_core.h", current.root)).unwrap();
    let (source, checked) = layout_assertions(&header);
    assert!(checked > 1200, "{checked}");
    current.lab.write("layout.c", source);
    current.run(&["gcc", "-fsyntax-only", "layout.c"]).exits(0);
}

#[test]
#[ignore = "needs packages of Debian unstable"]
fn the_structures_of_vkmark_and_gtk_4_agree_with_gfxreconstruct() {
    let mut current = Current::new();
    gfxreconstruct::capture_too(&mut current.lab);
    current.lab.set("GSK_RENDERER", "vulkan");
    current.lab.set("GDK_DISABLE", "gl");
    let scenes = ["-b", "texture:duration=0.05", "-b", "desktop:duration=0.05", "-b", "vertex:duration=0.05"];
    let vkmark = [&["vkmark", "--winsys", "xcb", "-s", "256x256", "--run-forever"], &scenes[..]].concat();
    for program in [&vkmark[..], &["gtk4-demo", "--run=fishbowl"]] {
        current
            .run(&[&[FRAMELIGHT, "record", "-q", "--gpu", "off", "-o", "out.frl", "--"], program].concat());
        let values = assert_structures_agree(&current.lab);
        assert!(values > 1000, "{program:?}: {values}");
    }
}
