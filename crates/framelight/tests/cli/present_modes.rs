//! What is recorded of how presents are paced, when they are shown, and the rate of a video.

use crate::support::{Lab, Ran};
use framelight_capture::Capture;
use serde_json::json;

/// Each change of pacing, in order, with the number of frames that had ended before it.
const CHANGES: &str = "SELECT mode, swap_interval, images, refresh_ns / 1000,
    (SELECT count(*) FROM frames WHERE frames.start_ns + frames.dur_ns < min(told.start_ns))
    FROM present_modes told GROUP BY 1, 2, 3, 4 ORDER BY min(told.start_ns)";

#[test]
fn a_swap_interval_is_known_from_the_first_frame_and_the_refresh_from_the_second() {
    let mut lab = Lab::new();
    lab.set("SIMULATED_HZ", "144");
    let game = lab.simulated_gl();
    lab.record_game(&[], &game, "frames=5");
    assert_eq!(lab.rows(CHANGES), json!([["fifo", 1, null, null, 0], ["fifo", 1, null, 6944, 1]]));

    lab.set("SIMULATED_TIMING", "off");
    lab.record_game(&[], &game, "frames=5 vsync=off");
    assert_eq!(lab.rows(CHANGES), json!([["immediate", 0, null, null, 0]]));
}

#[test]
fn the_mode_is_unknown_until_it_is_set_unless_the_environment_turns_vsync_off() {
    for (variable, mode) in
        [("UNRELATED", "unknown"), ("vblank_mode", "immediate"), ("__GL_SYNC_TO_VBLANK", "immediate")]
    {
        let mut lab = Lab::on_x();
        lab.set(variable, "0");
        lab.record_until(3, &["glxgears"]);
        assert_eq!(lab.rows("SELECT DISTINCT mode FROM present_modes"), json!([[mode]]), "{variable}");
    }
}

#[test]
fn glx_is_asked_for_the_refresh_and_its_failure_never_reaches_the_program() {
    for (mode, refresh_ns) in [("works", json!(8_000_000)), ("fails", json!(null)), ("empty", json!(null))] {
        let mut lab = Lab::on_x();
        let flags = ["-shared", "-fPIC", "-Wl,-Bsymbolic", "-fno-optimize-sibling-calls", "-lGL", "-lX11"];
        lab.set("LD_PRELOAD", &lab.compile("fake_refresh.c", &flags));
        lab.set("FAKE_VIDMODE", mode);
        lab.record_until(3, &["glxgears"]);
        assert_eq!(lab.rows("SELECT max(refresh_ns) FROM present_modes"), json!([[refresh_ns]]), "{mode}");
    }
}

#[test]
fn the_pacing_is_told_again_after_a_second() {
    let mut lab = Lab::new();
    lab.set("SIMULATED_TIMING", "off");
    lab.record_game(&[], &lab.simulated_gl(), "frames=4 spike=2:sleep:1000");
    assert!((2..=4).contains(&lab.number("SELECT count(*) FROM present_modes")));
}

#[test]
fn a_swapchain_tells_its_mode_and_once_which_one_it_replaces() {
    let mut lab = Lab::new();
    let game = lab.simulated_vulkan();
    lab.record_game(&[], &game, "frames=8 images=4 recreate=5");
    assert_eq!(lab.rows(CHANGES), json!([["fifo", null, 4, 16666, 0]]));
    let replacements = "SELECT replaces = (SELECT surface FROM present_modes ORDER BY start_ns LIMIT 1),
        (SELECT count(*) FROM frames WHERE frames.start_ns + frames.dur_ns < told.start_ns)
        FROM present_modes told WHERE replaces NOT NULL";
    assert_eq!(lab.rows(replacements), json!([[1, 5]]));

    lab.set("SIMULATED_TIMING", "off");
    lab.record_game(&[], &game, "frames=8 vsync=off");
    assert_eq!(lab.rows(CHANGES), json!([["immediate", null, 3, null, 0]]));
    assert_eq!(lab.number("SELECT count(*) FROM presentations"), 0);
}

/// The recorded display times, by `CLOCK_MONOTONIC`.
fn display_times(lab: &Lab) -> Vec<u64> {
    let origin_ns =
        Capture::open(lab.path("out.frl").as_ref()).unwrap().facts().recording.origin_monotonic_ns;
    let rows = lab.rows("SELECT start_ns + dur_ns FROM presentations ORDER BY start_ns");
    rows.as_array().unwrap().iter().map(|row| origin_ns + row[0].as_u64().unwrap()).collect()
}

#[test]
fn display_timing_gives_the_true_times_to_a_program_that_never_asked_for_them() {
    let mut lab = Lab::new();
    let game = lab.simulated_vulkan();
    for flags in [&[][..], &["--hud"]] {
        let shown = lab.record_game(flags, &game, "frames=20").shown();
        let recorded = display_times(&lab);
        // The last frames may still be queued when the swapchain is destroyed.
        assert!(recorded.len() >= 16, "{recorded:?}");
        assert!(recorded.iter().zip(&shown).all(|(&time_ns, frame)| time_ns == frame.time_ns), "{flags:?}");
        assert_eq!(lab.number("SELECT count(*) FROM calls WHERE name GLOB '*GOOGLE'"), 0);
    }
}

#[test]
fn a_program_that_uses_display_timing_keeps_all_its_results() {
    let mut lab = Lab::new();
    let game = lab.simulated_vulkan();
    let ran = lab.record_game(&[], &game, "frames=20 timing=on");
    let lines = ran.out.lines().filter(|line| line.starts_with("timing "));
    let read: Vec<u64> = lines.map(|line| line.rsplit('=').next().unwrap().parse().unwrap()).collect();
    assert!(read.len() >= 16, "{read:?}");
    assert!(read.iter().zip(ran.shown()).all(|(&time_ns, frame)| time_ns == frame.time_ns));
    assert_eq!(display_times(&lab), read);
}

#[test]
fn a_threaded_driver_is_never_made_to_synchronise_in_mid_frame() {
    let mut lab = Lab::new();
    lab.set("SIMULATED_GL_THREAD", "on");
    let game = lab.simulated_gl();
    for (flags, arguments) in [
        (&[][..], "frames=20 draws=40 flush=4 in_flight=2 spike=10:sleep:1100"),
        (&["--gpu", "draws"], "frames=20 draws=200 flush=50"),
    ] {
        let ran = lab.record_game(flags, &game, arguments);
        assert_eq!(ran.printed("mid_frame_syncs"), "0", "{}", ran.out);
        assert_eq!(lab.number("SELECT count(gpu_ns) FROM frames"), 20, "{flags:?}");
    }
}

/// One second of pictures at 25 frames a second, with sound.
fn make_clip(lab: &Lab) {
    let sources = ["-f", "lavfi", "-i", "testsrc=size=64x64:rate=25", "-f", "lavfi", "-i", "sine"];
    let output = ["-t", "1", "-c:v", "mpeg4", "-c:a", "mp2", "clip.mkv"];
    lab.run(&[&["ffmpeg"], &sources[..], &output].concat()).exits(0);
}

#[test]
fn a_players_pictures_have_their_times_in_the_clip_and_its_sound_is_left_out() {
    let mut lab = Lab::on_x();
    lab.set("SDL_RENDER_DRIVER", "opengl");
    make_clip(&lab);
    let steps = "SELECT min(step), max(step), count(DISTINCT decoder), count(*) > 10 FROM (
        SELECT position_ns - lag(position_ns) OVER (ORDER BY start_ns) AS step, decoder FROM video_frames)";
    for player in [
        &["ffplay", "-autoexit", "-noframedrop", "clip.mkv"][..],
        &["mpv", "--no-config", "--vo=gpu", "--gpu-sw", "--ao=null", "--framedrop=no", "clip.mkv"],
    ] {
        lab.record(player).exits(0);
        assert_eq!(lab.rows(steps), json!([[40_000_000, 40_000_000, 1, 1]]), "{player:?}");
    }
}

#[test]
fn a_process_that_only_decodes_is_not_recorded() {
    let lab = Lab::new();
    make_clip(&lab);
    let decode = ["ffmpeg", "-i", "clip.mkv", "-f", "framecrc", "-"];
    let Ran { out, .. } = lab.record(&decode).exits(0);
    assert_eq!(out, lab.run(&decode).out);
    assert_eq!(Capture::open(lab.path("out.frl").as_ref()).unwrap().pids(), [0; 0]);
    assert_eq!(lab.number("SELECT count(*) FROM video_frames"), 0);
}
