//! Frames that are captured in mid-run: by their numbers, by `control capture` and by the key.

use crate::support::{Lab, signal, wait_until};
use crate::vulkan_replay::CUBE;
use rustix::process::Signal;
use serde_json::json;

/// Captures those frames, and compares their replay with what the driver sent to the screen.
#[track_caller]
fn assert_captures(lab: &Lab, program: &[&str], frames: &[usize]) {
    let set = frames.iter().map(usize::to_string).collect::<Vec<_>>().join(",");
    let mut recorder = lab.recorder_with(&["-q", "--replayable", "--frames", &set], program);
    let shown = lab.shown_by(&mut recorder, frames[frames.len() - 1] + 3);
    let expected: Vec<_> = frames.iter().map(|&frame| shown[frame]).collect();
    assert_eq!(lab.replayed("out.frl"), expected, "{program:?}");
    assert_eq!(lab.replay_cleanly("out.frl", &[])["checked_frames"], frames.len(), "{program:?}");
}

#[test]
fn frames_of_vulkan_programs_replay_to_what_was_shown() {
    let lab = Lab::on_x();
    assert_captures(&lab, &CUBE, &[5, 6, 12]);
    assert_captures(&lab, &["vkd3d-gears"], &[0, 9]);
}

#[test]
fn a_frame_of_every_scene_of_glmark2_replays_to_what_was_shown() {
    let lab = Lab::on_x();
    let listing = lab.run(&["glmark2", "--list-scenes"]).out;
    let mut scenes: Vec<_> = listing.lines().filter_map(|line| line.strip_prefix("[Scene] ")).collect();
    let frames: Vec<_> = (0..scenes.len()).map(|scene| 3 * scene + 1).collect();
    assert!(frames.len() > 14);
    scenes.push("clear");
    let settings: Vec<_> = scenes.iter().map(|scene| format!("--benchmark={scene}:nframes=3")).collect();
    let settings: Vec<_> = settings.iter().map(String::as_str).collect();
    for program in ["glmark2", "glmark2-es2"] {
        assert_captures(&lab, &[&[program, "-s", "200x150"], &settings[..]].concat(), &frames);
    }
}

#[test]
fn frames_of_a_game_and_of_gtk_replay_to_what_was_shown() {
    let lab = Lab::on_x();
    assert_captures(&lab, &["/usr/games/neverball"], &[5]);
    assert_captures(&lab, &["glxgears", "-geometry", "120x100"], &[7, 8]);
    assert_captures(&lab, &["gtk4-demo", "--run=fishbowl"], &[4]);
}

#[test]
fn the_file_has_nothing_of_the_past_but_the_living_objects() {
    let lab = Lab::new();
    let habits = lab.engine_habits();
    let upload = lab.workload("upload");
    for (program, last) in [(&habits, None), (&upload, Some("fresh"))] {
        let sizes = [5, 50].map(|frame| {
            let count = (frame + 3).to_string();
            let words: Vec<_> = [program, &*count].into_iter().chain(last).collect();
            lab.record_with(&["-q", "--replayable", "--frames", &frame.to_string()], &words).exits(0);
            assert_eq!(lab.replay_cleanly("out.frl", &[])["frames"], 1);
            std::fs::metadata(lab.path("out.frl")).unwrap().len()
        });
        assert!(sizes[1] < sizes[0] * 11 / 10, "{program}: {sizes:?}");
    }
}

#[test]
fn a_frame_that_never_comes_is_a_failure() {
    let lab = Lab::new();
    let program = [lab.workload("ranges_gl"), "3".into()];
    lab.record_with(&["-q", "--replayable", "--frames", "50"], &program)
        .exits(125)
        .says("ended before frame 50");
    lab.record_with(&["-q", "--replayable", "--frames", "1,50"], &program)
        .exits(0)
        .says("ended before frame 50");
    lab.record_with(&["--frames", "1"], &program).says("--replayable");
}

#[test]
fn the_key_and_the_control_command_each_capture_one_frame() {
    let lab = Lab::on_x();
    for program in [&CUBE[..], &["glxgears"]] {
        let mut recorder =
            lab.recorder_with(&["-q", "--replayable", "--paused", "--hud"], program).spawn().unwrap();
        let control =
            |action| lab.framelight(&["control", action, "--json", "--pid", &recorder.id().to_string()]);
        wait_until("the recorder listens", || control("status").status == Some(0));
        assert_eq!(control("capture").exits(0).json()["captures"], 1);
        lab.run(&["xdotool", "keydown", "F12", "sleep", "0.3", "keyup", "F12"]).exits(0);
        wait_until("the key has captured a frame", || control("status").json()["captures"] == 2);
        let status = control("status").json();
        assert_eq!(status["frames"], 2, "{status}");
        signal(recorder.id(), Signal::TERM);
        recorder.wait().unwrap();
        assert_eq!(status["last_frame"], lab.number("SELECT max(frame) FROM frames"));
        let replayed = lab.replay_cleanly("out.frl", &[]);
        assert_eq!([&replayed["frames"], &replayed["checked_frames"]], [&json!(2); 2], "{program:?}");
    }
}
