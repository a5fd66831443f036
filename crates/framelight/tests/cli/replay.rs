//! Replayable recordings: their pixels, their state, and what `trim` and `profile` make of them.

use crate::pictures::read_png;
use crate::support::Lab;
use serde_json::json;

/// Checks our replay, apitrace's replay of the export, and a trimmed frame.
#[track_caller]
fn assert_replays_as(lab: &Lab, expected: &[u64], side: Option<usize>, what: &str) {
    let differing = |found: Vec<u64>| {
        (0..expected.len().max(found.len()))
            .filter(|&frame| found.get(frame) != expected.get(frame))
            .collect::<Vec<_>>()
    };
    assert!(expected.len() > 1, "{what}");
    assert_eq!(differing(lab.replayed("out.frl")), [0; 0], "{what}");
    lab.framelight(&["export", "out.frl", "--to", "apitrace", "-o", "out.trace"]).exits(0);
    assert_eq!(differing(lab.replayed_by_apitrace("out.trace", side)), [0; 0], "{what}, in apitrace");
    let last = expected.len() - 1;
    lab.framelight(&["trim", "out.frl", "--frames", &last.to_string(), "-o", "cut.frl"]).exits(0);
    assert_eq!(lab.replayed("cut.frl"), expected[last..], "{what}, trimmed");
}

#[track_caller]
fn assert_replays_to_what_it_showed(lab: &Lab, frames: usize, command: &str) {
    let shown = lab.shown_while_recording(&command.split(' ').collect::<Vec<_>>(), frames);
    assert_eq!(shown.len(), frames, "{command}");
    assert_replays_as(lab, &shown, None, command);
}

#[test]
fn gears_replay_from_glx_and_egl() {
    let lab = Lab::on_x();
    assert_replays_to_what_it_showed(&lab, 20, "glxgears -geometry 120x100");
    let in_window = lab.framelight(&[
        "replay",
        "out.frl",
        "--backend",
        "window",
        "--frames",
        "1",
        "--screenshots",
        "window",
    ]);
    assert!(in_window.exits(0).out.contains("Saved 1 screenshot"));
    lab.replayed("out.frl");
    assert!(read_png(&lab.path("window/frame-000001.png")) == read_png(&lab.path("shots/frame-000001.png")));
    assert_replays_to_what_it_showed(&lab, 20, "es2gears_x11");
}

#[test]
fn every_scene_of_glmark2_replays() {
    let lab = Lab::on_x();
    let listing = lab.run(&["glmark2", "--list-scenes"]).out;
    let scenes = listing.lines().filter_map(|line| line.strip_prefix("[Scene] "));
    let variants = [
        "build:use-vbo=false",
        "buffer:update-method=subdata",
        "desktop:effect=shadow",
        "texture:texture-filter=mipmap",
    ];
    let scenes: Vec<_> = scenes.chain(variants).map(|scene| format!("-b {scene}:nframes=2")).collect();
    assert!(scenes.len() > 18);
    for program in ["glmark2", "glmark2-es2"] {
        assert_replays_to_what_it_showed(
            &lab,
            2 * scenes.len(),
            &format!("{program} -s 200x150 {}", scenes.join(" ")),
        );
    }
}

#[test]
fn a_game_replays() {
    assert_replays_to_what_it_showed(&Lab::on_x(), 8, "/usr/games/neverball");
}

#[test]
fn gtk_and_a_video_player_replay() {
    let lab = Lab::on_x();
    assert_replays_to_what_it_showed(&lab, 5, "gtk4-demo --run=fishbowl");
    // Its window begins at this size. A frame during which a window grows has no one right picture.
    let mpv = "mpv --no-config --vo=gpu --gpu-context=x11egl --gpu-sw=yes --ao=null --frames=10 av://lavfi:testsrc=size=320x200:rate=10";
    assert_replays_to_what_it_showed(&lab, 8, mpv);
}

/// The program's result is its own, and what it read back comes out of replay too.
#[track_caller]
fn assert_reads_back_the_same(lab: &Lab, launcher: &[&str], program: &[&str]) {
    let alone = lab.run(program).exits(0);
    let recorded = lab.record_replayable(&[launcher, program].concat()).exits(0);
    assert_eq!(recorded.printed("checksum"), alone.printed("checksum"));
    let replayed = lab.framelight(&["replay", "out.frl", "--json"]).exits(0).json();
    assert!(
        replayed["readbacks"].as_u64() > Some(0) && replayed["changed_readbacks"] == 0,
        "{program:?}: {replayed}"
    );
}

#[test]
fn uploads_replay_and_equal_ones_are_stored_once() {
    let lab = Lab::new();
    let upload = lab.workload("upload");
    for (noise, mebibytes) in [("same", 1), ("fresh", 8)] {
        assert_reads_back_the_same(&lab, &[], &[&upload, "8", noise]);
        assert_eq!(lab.report()["capture"]["file_bytes"].as_u64().unwrap() >> 20, mebibytes);
        assert_replays_as(&lab, &lab.replayed("out.frl"), Some(16), noise);
    }
}

#[test]
fn coherent_memory_replays_with_and_without_the_kernels_help() {
    let lab = Lab::new();
    let persistent = lab.workload("persistent");
    let hazards = lab.compile_gl("mapped_memory.c");
    let without = lab.compile("without_call.c", &["-DREFUSED=SYS_userfaultfd"]);
    for launcher in [&[][..], &[&*without]] {
        assert_reads_back_the_same(&lab, launcher, &[&persistent, "500"]);
        assert!(lab.report()["capture"]["file_bytes"].as_u64() < Some(200_000));
        assert_replays_as(&lab, &lab.replayed("out.frl"), None, "persistent");
        assert_reads_back_the_same(&lab, launcher, &[&hazards]);
    }
    let doctor = lab.run(&[&without, crate::support::FRAMELIGHT, "doctor"]).exits(0).out;
    assert!(
        doctor.split_whitespace().collect::<Vec<_>>().join(" ").contains("comparing them with a copy"),
        "{doctor}"
    );
}

#[test]
fn shared_contexts_on_several_threads_replay() {
    let lab = Lab::new();
    assert_reads_back_the_same(&lab, &[], &[&lab.workload("threads"), "3000", "3"]);
    assert_reads_back_the_same(&lab, &[], &[&lab.compile_gl("shared_texture.c")]);
}

/// The piglit programs that read back other data in replay.
const KNOWN_TO_DIFFER: [&str; 1] = [
    // It needs a separate front buffer, which a headless replay does not have.
    "fcc-front-buffer-distraction",
];

#[test]
#[ignore = "heavy: ./x test --all"]
fn piglit_keeps_its_results_and_reads_back_the_same_in_replay() {
    let mut lab = Lab::on_x();
    let programs = lab.piglit_programs();
    let mut changed = Vec::new();
    for program in &programs {
        let alone = lab.run(&[program, "-auto"]);
        let recorded = lab.record_replayable(&[program, "-auto"]);
        assert_eq!(
            (recorded.status, recorded.out.lines().last()),
            (alone.status, alone.out.lines().last()),
            "{program}"
        );
        let replayed = lab.framelight(&["replay", "out.frl", "--backend", "headless", "--json"]);
        assert_eq!(replayed.status, Some(0), "{program}: {}", replayed.err);
        let name = program.rsplit('/').next().unwrap();
        if replayed.json()["changed_readbacks"] != 0 && !KNOWN_TO_DIFFER.contains(&name) {
            changed.push((name, replayed.err));
        }
    }
    assert!(programs.len() > 100, "only {} programs are installed; run `./x setup`", programs.len());
    assert!(changed.is_empty(), "these read back other data: {changed:#?}");
}

fn ranges_gl() -> (Lab, crate::support::Ran) {
    let lab = Lab::new();
    let ran = lab.record_replayable(&[&lab.workload("ranges_gl"), "4"]).exits(0);
    (lab, ran)
}

#[test]
fn a_profile_counts_each_draws_pixels_and_compares_two_drivers() {
    let (lab, ran) = ranges_gl();
    let first = lab.framelight(&["profile", "-o", "llvmpipe.frl", "out.frl", "--json"]).exits(0).json();
    assert_eq!(first["profile"]["programs"][0]["draws"], 12);
    let sql = "SELECT DISTINCT 'range=' || path || ' ', ' samples=' || value FROM ranges JOIN range_metrics ON id = range_id
        WHERE kind = 'label' AND name = 'gpu.samples_passed'";
    let counted = lab.framelight(&["query", "llvmpipe.frl", sql, "--json"]).rows();
    let is_true = |row: &serde_json::Value| {
        ran.out
            .lines()
            .any(|line| line.contains(row[0].as_str().unwrap()) && line.ends_with(row[1].as_str().unwrap()))
    };
    assert!(
        counted.as_array().is_some_and(|rows| rows.len() == 3 && rows.iter().all(is_true)),
        "{counted}\n{}",
        ran.out
    );
    let sql = "SELECT min(gpu_dur_ns) FILTER (WHERE path = 'F/A') > min(gpu_dur_ns) FILTER (WHERE path = 'F/B') FROM ranges";
    assert_eq!(lab.framelight(&["query", "llvmpipe.frl", sql, "--json"]).rows(), json!([[1]]));

    let lab = lab.on_zink();
    let second = lab
        .framelight(&["profile", "-o", "zink.frl", "--compare", "llvmpipe.frl", "out.frl", "--json"])
        .exits(0)
        .json();
    assert!(second["profile"]["renderer"].as_str().unwrap().starts_with("zink"));
    let comparison = &second["comparison"];
    assert_eq!(
        (&comparison["total"], &comparison["changed_pixel_counts"]),
        (&first["profile"]["total"], &json!(0))
    );
    lab.framelight(&["profile", "-o", "zink.frl", "--compare", "out.frl", "cut.frl"]).exits(2);
}

#[test]
fn state_tells_what_changed_and_saves_the_framebuffer() {
    let (lab, _) = ranges_gl();
    let draw = lab.number("SELECT min(id) FROM calls WHERE name = 'glDrawArrays' AND frame = 1");
    let clear = lab.number(&format!("SELECT max(id) FROM calls WHERE name = 'glClear' AND id < {draw}"));
    let arguments = [
        "state",
        "out.frl",
        "--call",
        &draw.to_string(),
        "--since",
        &clear.to_string(),
        "--images",
        "images",
        "--json",
    ];
    let state = lab.framelight(&arguments).exits(0).json();
    assert!(state["shaders"]["GL_FRAGMENT_SHADER"].as_str().unwrap().contains("main"));
    assert_eq!(state["parameters"]["GL_DEPTH_FUNC"], "GL_LESS");
    assert!(
        state["changes"]
            .as_array()
            .unwrap()
            .iter()
            .any(|change| change["path"] == json!(["framebuffer", "GL_BACK", "hash"]))
    );
    let pixels =
        read_png(&lab.path(&format!("images/{}", state["framebuffer"]["GL_BACK"]["file"].as_str().unwrap())));
    assert!(pixels.chunks(4).any(|pixel| pixel != &pixels[..4]));
    lab.framelight(&["state", "out.frl", "--call", "999999"]).exits(2).says("there is no call 999999");
}

#[test]
fn a_loop_runs_the_chosen_frames_again() {
    let (lab, _) = ranges_gl();
    let looped = &lab
        .framelight(&["replay", "out.frl", "--frames", "1-2", "--loop", "3", "--json"])
        .exits(0)
        .json()["loop"];
    assert_eq!((&looped["passes"], &looped["frames"]), (&json!(3), &json!(2)));
    lab.framelight(&["replay", "out.frl", "--frames", "50"]).exits(2).says("none of those frames");
}

#[test]
fn what_cannot_be_replayed_is_told() {
    let lab = Lab::new();
    lab.record(&[&lab.workload("callstorm"), "10"]).exits(0);
    lab.framelight(&["replay", "out.frl"]).exits(2).says("record --replayable");
    lab.record_replayable(&[&lab.compile_gl("unreplayable.c")])
        .exits(139)
        .says("glEGLImageTargetTexture2DOES cannot be replayed");
    let crashed = lab.framelight(&["replay", "out.frl"]).exits(2);
    crashed
        .says(&format!("died of SIGSEGV in call {}, glDrawArrays(", lab.number("SELECT max(id) FROM calls")));
}
