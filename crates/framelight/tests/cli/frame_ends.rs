//! Where frames end when the program does not swap, or the user says otherwise.

use crate::support::Lab;
use framelight_capture::Capture;
use serde_json::{Value, json};

const FRAMES: &str = "SELECT count(*) FROM frames";

fn front_buffer(lab: &Lab) -> String {
    std::fs::create_dir_all(lab.path("desktop")).unwrap();
    lab.compile("desktop/front_buffer.c", &["-lGL", "-lX11"])
}

fn rows_with(lab: &Lab, flags: &[&str], sql: &str) -> Value {
    lab.framelight(&[&["query", "out.frl", sql, "--json"], flags].concat()).exits(0).rows()
}

#[test]
fn a_flush_ends_a_frame_only_after_drawing_to_a_windows_front_buffer() {
    let lab = Lab::on_x();
    let program = front_buffer(&lab);
    for (mode, frames) in [("single", 10), ("front", 10), ("offscreen", 0), ("gremedy", 0)] {
        lab.record(&[&program, mode]).exits(0);
        assert_eq!(lab.number(FRAMES), frames, "{mode}");
        let ranges = "SELECT count(DISTINCT frame) FROM ranges WHERE kind = 'frame'";
        assert_eq!(lab.number(ranges), frames, "{mode}");
    }
}

#[test]
fn the_frame_terminator_is_listed_when_frames_are_to_end_at_it() {
    let lab = Lab::on_x();
    let program = front_buffer(&lab);
    lab.record_with(&["--frames-at", "glFrameTerminatorGREMEDY"], &[&program, "gremedy"]).exits(0);
    assert_eq!(lab.number(FRAMES), 10);

    // Without the flag, the program gets the error that it gets alone, and its calls still end frames.
    let unasked = [&program, "gremedy-always"];
    assert_eq!(lab.record(&unasked).status, lab.run(&unasked).status);
    assert_eq!(lab.number(FRAMES), 10);
}

#[test]
fn a_program_that_never_presents_gets_frames_and_their_ranges_from_frames_at() {
    let lab = Lab::on_x();
    lab.record_with(&["--frames-at", "glFinish"], &[&front_buffer(&lab), "offscreen"]).exits(0);
    assert_eq!(lab.number(FRAMES), 10);
    let ranges = "SELECT count(*), count(DISTINCT frame) FROM ranges WHERE kind = 'frame'";
    assert_eq!(lab.rows(ranges), json!([[10, 10]]));
}

#[test]
fn frames_that_are_cut_again_on_reading_are_those_that_recording_would_give() {
    let lab = Lab::new();
    let game = lab.simulated_gl();
    // The pause ends a block in the middle of the run.
    let arguments = "frames=12 draws=4 flush=2 spike=6:sleep:500";
    let flags = ["--frames-at", "glFlush"];
    let questions = [
        "SELECT frame, name FROM calls ORDER BY id",
        // Until the first present, the recorder also cuts the frame's range.
        "SELECT frame, kind FROM ranges WHERE frame >= 2 ORDER BY 1, 2",
        "SELECT frame, calls FROM frames ORDER BY frame",
        "SELECT name FROM calls WHERE frame = 17",
    ];
    lab.record_game(&flags, &game, arguments);
    assert_eq!(lab.number(FRAMES), 24);
    let recorded = questions.map(|sql| lab.rows(sql));
    assert_eq!(rows_with(&lab, &["--frames-at", "eglSwapBuffers"], FRAMES), json!([[12]]));

    lab.record_game(&[], &game, arguments);
    assert_eq!(lab.number(FRAMES), 12);
    assert_eq!(questions.map(|sql| rows_with(&lab, &flags, sql)), recorded);
}

#[test]
fn a_process_that_never_calls_the_function_keeps_its_frames() {
    let lab = Lab::new();
    let game = lab.simulated_gl();
    let both = format!("{game} frames=3 draws=2 flush=1 && {game} frames=4");
    let counts = "SELECT count(*) FROM frames GROUP BY pid ORDER BY 1";
    lab.record(&["sh", "-c", &both]).exits(0);
    assert_eq!(rows_with(&lab, &["--frames-at", "glFlush"], counts), json!([[4], [6]]));
    lab.record_with(&["--frames-at", "glFlush"], &["sh", "-c", &both]).exits(0);
    assert_eq!(lab.rows(counts), json!([[4], [6]]));
}

#[test]
fn a_function_that_is_never_called_is_named_with_the_nearest_that_is() {
    let lab = Lab::new();
    let complaint = "glFinsih is never called, so frames cannot end at it; did you mean glFinish?";
    lab.record_game(&["--frames-at", "glFinsih"], &lab.simulated_gl(), "frames=3").says(complaint);
    assert_eq!(lab.number(FRAMES), 3);
    for command in ["report", "check", "view", "dump"] {
        lab.framelight(&[command, "out.frl", "--frames-at", "glFinsih"]).exits(2).says(complaint);
    }
}

#[test]
fn a_target_rate_is_kept_in_the_capture_and_a_wrong_one_is_refused() {
    let lab = Lab::new();
    lab.record_game(&["--target-fps", "125"], &lab.simulated_gl(), "frames=3");
    let capture = Capture::open(lab.path("out.frl").as_ref()).unwrap();
    assert_eq!(capture.facts().recording.target_frame_ns, Some(8_000_000));
    lab.framelight(&["report", "out.frl", "--target-fps", "0"]).exits(2).says("from 1 to 1000");
}

#[test]
fn every_vulkan_frame_has_its_range_while_another_thread_waits_for_fences() {
    let mut lab = Lab::new();
    let game = lab.simulated_vulkan();
    lab.record_game(&[], &game, "frames=3000 layout=dxvk vsync=off cpu=0 gpu=0.02 draws=1");
    let ranges = "SELECT count(*), count(DISTINCT frame) FROM ranges WHERE kind = 'frame'";
    assert_eq!(lab.rows(ranges), json!([[3000, 3000]]));
}
