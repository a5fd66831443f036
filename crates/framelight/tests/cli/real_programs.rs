//! Programs and peers that this project did not write.

use crate::support::Lab;
use serde_json::json;

#[track_caller]
fn assert_draws_frames(lab: &Lab, command: &str, window_system: &str) {
    lab.record(&command.split(' ').collect::<Vec<_>>()).exits(0).says("Costliest functions");
    assert_has_frames(lab, command, window_system);
}

#[track_caller]
fn assert_draws_frames_until_stopped(lab: &Lab, program: &str, window_system: &str) {
    lab.record_until(10, &[program]).says("Costliest functions");
    assert_has_frames(lab, program, window_system);
}

#[track_caller]
fn assert_has_frames(lab: &Lab, command: &str, window_system: &str) {
    assert_eq!(lab.report()["capture"]["complete"], true, "{command}");
    assert!(lab.number("SELECT count(*) FROM frames WHERE draws > 0") > 0, "{command}");
    assert_eq!(
        lab.rows("SELECT DISTINCT api FROM calls WHERE name LIKE '%SwapBuffers%'"),
        json!([[window_system]]),
        "{command}"
    );
}

#[test]
fn gears_record_through_glx_and_egl() {
    let lab = Lab::on_x();
    assert_draws_frames_until_stopped(&lab, "glxgears", "glx");
    assert_eq!(lab.rows("SELECT DISTINCT draws FROM frames"), json!([[3]]));
    assert_draws_frames_until_stopped(&lab, "es2gears_x11", "egl");
}

#[test]
fn gears_record_on_wayland() {
    let mut lab = Lab::new();
    lab.start_wayland();
    assert_draws_frames_until_stopped(&lab, "es2gears_wayland", "egl");
}

#[test]
fn gtk_records_through_libepoxy() {
    let mut lab = Lab::on_x();
    lab.set("GDK_DEBUG", "gl-glx");
    assert_draws_frames(&lab, "gtk4-demo --run=fishbowl --autoquit", "glx");
    lab.start_wayland();
    lab.set("GDK_DEBUG", "");
    assert_draws_frames(&lab, "gtk4-demo --run=fishbowl --autoquit", "egl");
}

#[test]
fn a_video_player_records() {
    let mpv = "mpv --no-config --vo=gpu --gpu-context=x11egl --gpu-sw=yes --ao=null --frames=10 av://lavfi:testsrc=size=320x240:rate=10";
    assert_draws_frames(&Lab::on_x(), mpv, "egl");
}

#[test]
fn glmark2_makes_the_calls_that_apitrace_sees() {
    let lab = Lab::on_x();
    let glmark2 = ["glmark2", "-s", "320x240", "-b", "shadow:nframes=3", "-b", "texture:nframes=2"];
    lab.run(&[&["apitrace", "trace", "-o", "peer.trace"][..], &glmark2].concat()).exits(0);
    let dump = lab
        .run(&[
            "apitrace",
            "dump",
            "--verbose",
            "--multiline=no",
            "--call-nos=no",
            "--color=never",
            "peer.trace",
        ])
        .exits(0)
        .out;
    let made = dump.lines().filter(|line| line.starts_with("gl") && !line.ends_with("// fake"));
    // apitrace hides some extensions, which changes the functions that glmark2 asks for.
    let expected: Vec<_> = made
        .filter_map(|line| line.split('(').next())
        .filter(|name| !name.contains("GetProcAddress"))
        .map(|name| [name])
        .collect();
    assert!(expected.len() > 200);

    lab.record(&glmark2).exits(0);
    assert_eq!(lab.rows("SELECT name FROM calls WHERE name NOT LIKE '%GetProcAddress%'"), json!(expected));
    assert_eq!(lab.number("SELECT count(*) FROM frames"), 5);
}

#[test]
fn a_part_of_piglit_gives_the_same_results_recorded_as_alone() {
    assert_piglit_is_unchanged(Lab::on_x(), &[], 5);
}

#[test]
#[ignore = "heavy: ./x test --all"]
fn piglit_gives_the_same_results_recorded_as_alone() {
    assert_piglit_is_unchanged(Lab::on_x(), &[], 1);
}

#[test]
#[ignore = "heavy: ./x test --all"]
fn piglit_gives_the_same_results_checked() {
    assert_piglit_is_unchanged(Lab::on_x(), &["--check"], 1);
}

#[test]
#[ignore = "heavy: ./x test --all"]
fn piglit_gives_the_same_results_with_gpu_timers_running() {
    assert_piglit_is_unchanged(Lab::on_x().on_zink(), &[], 1);
}

/// Runs one in `stride` of the programs.
fn assert_piglit_is_unchanged(mut lab: Lab, flags: &[&str], stride: usize) {
    let mut passes = 0;
    for program in lab.piglit_programs().into_iter().step_by(stride) {
        let alone = lab.run(&[&program, "-auto"]);
        let recorded = lab.record_with(flags, &[&program, "-auto"]);
        assert_eq!(
            (recorded.status, recorded.out.lines().last()),
            (alone.status, alone.out.lines().last()),
            "{program}"
        );
        assert!(
            recorded.err.contains("Costliest functions") && !recorded.err.contains("framelight: warning"),
            "{program}: {}",
            recorded.err
        );
        if alone.out.contains(r#""result": "pass""#) {
            passes += 1;
        }
    }
    assert!(passes > 100 / stride, "only {passes} programs passed; run `./x setup`");
}

#[test]
fn mpv_behind_a_filter_that_is_too_slow_falls_behind_its_clip() {
    let lab = Lab::on_x();
    let clip = "ffmpeg -v error -f lavfi -i testsrc2=size=64x48:rate=30:duration=1.5 -c:v mpeg4 clip.mkv";
    lab.run(&clip.split(' ').collect::<Vec<_>>()).exits(0);
    let filter = "--vf=lavfi=[realtime=speed=0.5]";
    lab.record(&["mpv", "--no-config", "--ao=null", "--osc=no", "--vo=x11", filter, "clip.mkv"]).exits(0);
    let verdict = lab.report()["verdict"].to_string();
    assert!(
        verdict.contains("The video falls behind: it has 30.0 fps") && !verdict.contains("No stutter"),
        "{verdict}"
    );
}
