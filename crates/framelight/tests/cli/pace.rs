//! The rules about pace, idle time, input and loading, on made-up captures.

use crate::made_up::{MS, Program, Spent};
use crate::support::Lab;
use framelight_capture::{WaitKind, WaitRole};
use serde_json::json;

const HITCHES: &str = "SELECT frame, cause FROM frames WHERE slow AND NOT startup";

fn saved(program: Program) -> Lab {
    let lab = Lab::new();
    program.save(&lab, "out.frl");
    lab
}

/// 120 frames with vsync. Each works for a third of a refresh, and frame 60 misses so many.
fn with_vsync(rate: u64, missed: u64) -> Lab {
    let refresh_ns = 1_000_000_000 / rate;
    let mut program = Program::start();
    for frame in 0..120 {
        let extra_ns = if frame == 60 { missed * refresh_ns } else { 0 };
        program.pass(Spent::running(refresh_ns / 3 + extra_ns));
        program.swap_with_vsync(refresh_ns);
    }
    saved(program)
}

/// The user pauses, and then presses a key whose handler takes this long.
fn answer_key(program: &mut Program, pause_ms: u64, handler: Spent) {
    program.wait(WaitKind::Poll, WaitRole::DisplayEvent, pause_ms * MS);
    program.read_key(MS);
    if handler.asleep_ns > 0 {
        program.wait(WaitKind::Sleep, WaitRole::Task, handler.asleep_ns);
    }
    program.frames(1, handler.running_ns + 2 * MS);
}

#[test]
fn two_missed_refreshes_are_slow_at_any_rate_and_a_steady_run_has_time_to_spare() {
    for rate in [24, 60, 144, 240, 360] {
        assert_eq!(with_vsync(rate, 2).rows(HITCHES), json!([[60, "app-cpu"]]), "{rate} Hz");

        let report = with_vsync(rate, 0).report();
        assert_eq!(report["slow_frame_count"], 0, "{rate} Hz");
        assert_eq!(report["typical_frame"]["limiter"], "display", "{rate} Hz");
        let share = |ns: &serde_json::Value| ns.as_f64().unwrap() * rate as f64 / 1e9;
        assert!((share(&report["pace"]["period_ns"]) - 1.0).abs() < 0.01, "{}", report["pace"]);
        assert!((share(&report["typical_frame"]["spare_ns"]) - 2.0 / 3.0).abs() < 0.02, "{rate} Hz");
    }
}

#[test]
fn one_missed_refresh_is_slow_at_60_hz_but_not_at_144() {
    assert_eq!(with_vsync(60, 1).rows(HITCHES), json!([[60, "app-cpu"]]));
    assert_eq!(with_vsync(144, 1).rows(HITCHES), json!([]));
}

#[test]
fn a_target_overrides_the_pace_in_both_directions() {
    let report = |lab: &Lab, target| {
        lab.framelight(&["report", "out.frl", "--json", "--target-fps", target]).exits(0).json()
    };
    assert_eq!(report(&with_vsync(144, 2), "30")["slow_frame_count"], 0);

    let all_too_slow = report(&with_vsync(30, 0), "60");
    assert_eq!(all_too_slow["slow_frame_count"], 119);
    assert_eq!(all_too_slow["typical_frame"]["limiter"], "display");
}

#[test]
fn a_users_pauses_are_idle_and_slow_handlers_are_slow() {
    let mut program = Program::following_waits();
    program.frames(1, 2 * MS);
    for key in 1..=30 {
        let handler = match key {
            10 => Spent::running(80 * MS),
            20 => Spent::asleep(80 * MS),
            _ => Spent::default(),
        };
        answer_key(&mut program, if key % 7 == 0 { 900 } else { 120 }, handler);
    }
    let lab = saved(program);
    assert_eq!(lab.rows(HITCHES), json!([[10, "app-cpu"], [20, "app-blocked"]]));
    let seventh = "SELECT dur_ns, idle_ns, active_ns, phase FROM frames WHERE frame = 7";
    assert_eq!(lab.rows(seventh), json!([[902 * MS, 900 * MS, 2 * MS, "steady"]]));
    let answers = "SELECT kind, latency_ns, queued_ns FROM inputs WHERE frame IN (9, 10)";
    assert_eq!(lab.rows(answers), json!([["key", 3 * MS, MS], ["key", 83 * MS, MS]]));

    let report = lab.report();
    assert_eq!(report["typical_frame"]["limiter"], "idle");
    assert_eq!(report["frame_times"]["worst_ns"], 82 * MS);
    let check = |budget| lab.framelight(&["check", "out.frl", "--budget", budget]);
    check("worst<100ms").exits(0);
    check("input-latency<90ms").exits(0);
    check("input-latency<80ms").exits(1);
}

#[test]
fn answers_that_are_all_sluggish_are_all_slow() {
    let mut program = Program::following_waits();
    program.frames(1, 2 * MS);
    for _ in 0..10 {
        answer_key(&mut program, 500, Spent::running(150 * MS));
    }
    assert_eq!(
        saved(program).number("SELECT count(*) FROM frames WHERE cause = 'app-cpu' AND NOT startup"),
        10
    );
}

#[test]
fn an_input_that_draws_nothing_is_not_answered_by_the_next_frame() {
    let mut program = Program::following_waits();
    program.frames(1, 2 * MS);
    program.read_key(0);
    answer_key(&mut program, 400, Spent::default());
    assert_eq!(
        saved(program).rows("SELECT frame, latency_ns FROM inputs"),
        json!([[null, null], [1, 3 * MS]])
    );
}

#[test]
fn an_animations_timer_is_its_pace_and_its_pause_is_idle_but_a_sleep_is_a_stall() {
    let mut program = Program::following_waits();
    for frame in 0..150 {
        match frame {
            50 => program.wait(WaitKind::Poll, WaitRole::EventLoop, 700 * MS),
            75 => program.wait(WaitKind::Poll, WaitRole::EventLoop, 40 * MS),
            100 => program.wait(WaitKind::Sleep, WaitRole::Task, 700 * MS),
            _ => program.wait(WaitKind::Poll, WaitRole::EventLoop, 14 * MS),
        }
        program.frames(1, 2 * MS);
    }
    let lab = saved(program);
    assert_eq!(lab.rows(HITCHES), json!([[100, "app-blocked"]]));
    assert_eq!(lab.rows("SELECT frame FROM frames WHERE idle_ns > 0"), json!([[50]]));
    assert_eq!(lab.report()["typical_frame"]["limiter"], "frame-limiter");
}

#[test]
fn short_and_long_frames_in_turn_are_uneven_pacing_and_no_hitches() {
    let mut program = Program::start();
    for _ in 0..60 {
        program.frames(1, 7 * MS);
        program.frames(1, 26 * MS);
    }
    let lab = saved(program);
    assert_eq!(lab.rows("SELECT kind FROM findings"), json!([["uneven-pacing"]]));
    assert!(!lab.report()["verdict"].to_string().contains("No stutter"));
}

#[test]
fn long_frames_that_draw_far_less_are_loading_and_those_that_draw_as_much_are_hitches() {
    for (draws, phase, hitches) in [(0, "loading", 0), (19, "steady", 6)] {
        let mut program = Program::start();
        for frame in 0..100 {
            let is_long = (50..56).contains(&frame);
            for _ in 0..if is_long { draws } else { 19 } {
                program.call("glDrawArrays", Spent::default());
            }
            program.frames(1, if is_long { 90 * MS } else { 10 * MS });
        }
        let lab = saved(program);
        assert_eq!(
            lab.rows("SELECT DISTINCT phase FROM frames WHERE frame BETWEEN 50 AND 55"),
            json!([[phase]])
        );
        assert_eq!(
            lab.number("SELECT count(*) FROM frames WHERE phase = 'steady' AND frame NOT BETWEEN 50 AND 55"),
            93
        );
        assert_eq!(lab.report()["slow_frame_count"], hitches);
    }
}

#[test]
fn a_program_that_draws_but_ends_no_frame_is_told_what_to_try() {
    let mut program = Program::start();
    for _ in 0..10 {
        program.call("glDrawArrays", Spent::running(MS));
        program.call("glFinish", Spent::asleep(5 * MS));
    }
    let lab = saved(program);
    assert_eq!(lab.rows("SELECT kind, subject FROM findings"), json!([["no-frames", "glFinish"]]));
    let report = lab.framelight(&["report", "out.frl", "--json", "--frames-at", "glFinish"]).exits(0).json();
    assert_eq!((&report["capture"]["frames"], &report["findings"]), (&json!(10), &json!([])));
    assert_eq!(report["typical_frame"]["limiter"], "gpu");
}

#[test]
fn a_stretch_that_misses_two_refreshes_in_each_frame_is_found_at_144_hz() {
    let refresh_ns = 1_000_000_000 / 144;
    let mut program = Program::start();
    for frame in 0..600 {
        let extra_ns = if (300..360).contains(&frame) { 2 * refresh_ns } else { 0 };
        program.pass(Spent::running(refresh_ns / 3 + extra_ns));
        program.swap_with_vsync(refresh_ns);
    }
    let stretch = saved(program).rows("SELECT subject, count FROM findings WHERE kind = 'slow-stretch'");
    assert_eq!(stretch, json!([["app-cpu", 60]]));
}

#[test]
fn frames_that_are_mostly_the_profilers_work_blame_nothing_else() {
    let mut program = Program::start();
    for frame in 0..60 {
        // Frames of uneven length keep no beat, and so nothing seems to hold them back.
        let running_ns = (10 + frame % 5) * MS;
        program.pass(Spent { running_ns, probe_ns: 9 * MS, ..Spent::default() });
        program.swap(Spent::running(MS / 10));
    }
    let verdict = saved(program).report()["verdict"].to_string();
    assert!(
        verdict.contains("framelight's own work, so what sets the pace without it is unknown"),
        "{verdict}"
    );
}
