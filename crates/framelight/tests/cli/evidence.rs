//! What a slow frame is explained by is true, and every place that tells of the frame says the same.

use crate::support::{FRAMELIGHT, Lab};
use serde_json::{Value, json};

fn stalls(lab: &Lab) -> String {
    lab.compile("stalls.c", &["-g", "-lEGL", "-lOpenGL"])
}

fn stalled_frame(lab: &Lab) -> Value {
    let report = lab.report();
    report["slow_frames"].as_array().unwrap().iter().find(|frame| frame["frame"] == 40).unwrap().clone()
}

#[test]
fn a_wait_that_no_hook_wraps_still_names_its_file_and_its_function() {
    let lab = Lab::new();
    lab.record(&[&stalls(&lab), "open"]).exits(0);
    let frame = stalled_frame(&lab);
    assert_eq!([&frame["cause"], &frame["cause_detail"]], ["app-blocked", "open of level.fifo"]);
    assert!(frame["cause_stack"].as_str().unwrap().contains(";open_level;"), "{frame}");
}

#[test]
fn a_sentence_that_names_a_small_part_of_a_stall_tells_of_the_rest() {
    let lab = Lab::new();
    lab.record(&[&stalls(&lab), "fetch"]).exits(0).says("which slept").says("; on other threads,");
}

#[test]
fn a_process_whose_command_line_is_one_word_has_its_programs_name() {
    let lab = Lab::new();
    let script = "exec -a '/opt/web browser --type=gpu --folder=/home/profile' \"$0\" 1";
    lab.record(&["bash", "-c", script, &lab.workload("callstorm")]).exits(0);
    assert_eq!(lab.rows("SELECT name FROM processes"), json!([["web browser"]]));
}

#[test]
fn without_gpu_timers_the_fence_tells_which_frame_the_gpu_was_busy_with() {
    let mut lab = Lab::new();
    let program = stalls(&lab);
    let driver = lab.compile("slow_fence.c", &["-shared", "-fPIC"]);
    lab.set("LD_PRELOAD", &driver);
    lab.record_with(&["--gpu", "off"], &[&program, "fence"]).exits(0);
    assert_eq!(lab.rows("SELECT cause, cause_frame FROM frames WHERE frame = 40"), json!([["gpu", 38]]));
}

#[test]
fn the_report_the_live_line_and_the_flight_recorder_give_the_same_sentence() {
    // The live line tells only of the latest slow frame, which must be the planted one.
    let lab = Lab::undisturbed();
    let program = stalls(&lab);
    for flags in [&[][..], &["-q", "--live"], &["-q", "--last", "5"]] {
        // On a busy machine, the sentence also says for how long the worker really ran.
        let ran = lab.record_with(flags, &[&program, "worker"]).exits(0);
        ran.says("for thread `worker`, which ").says("computed in `plan_paths` (stalls.c:");
    }
}

#[test]
fn sampling_is_advised_only_if_it_was_not_asked_for_and_would_help() {
    let lab = Lab::new();
    let program = stalls(&lab);
    let without_perf = lab.compile("without_call.c", &["-DREFUSED=SYS_perf_event_open"]);
    let advises_sampling = |launcher: &str, flags: &[&str]| {
        let record = [launcher, FRAMELIGHT, "record", "-o", "out.frl"];
        lab.run(&[&record, flags, &["--", &program, "worker"]].concat())
            .exits(0)
            .err
            .contains("--sample` names")
    };
    assert!(advises_sampling(&without_perf, &[]));
    assert!(!advises_sampling(&without_perf, &["--sample"]));
    assert!(!advises_sampling("env", &[]));
}

#[test]
fn copying_data_for_replay_or_for_checks_is_the_profilers_time() {
    let lab = Lab::new();
    let program = lab.workload("upload");
    for flag in ["--replayable", "--check"] {
        lab.record_with(&[flag], &[&program, "200", "same"]).exits(0);
        let time_ns = &lab.report()["typical_frame"]["time_ns"];
        assert!(time_ns["profiler"].as_u64() > time_ns["app-cpu"].as_u64(), "{flag}: {time_ns}");
    }
}

#[test]
#[ignore = "heavy: ./x test --all"]
fn a_wait_under_wine_names_the_windows_function_that_waited() {
    let mut lab = Lab::new();
    lab.set("WINEDEBUG", "-all");
    // It lives on, so that a busy recorder can still read what it has mapped.
    lab.write(
        "game.c",
        "#include <windows.h>\nvoid load_save(void) { Sleep(300); }\n\
         int main(void) { load_save(); Sleep(2000); }\n",
    );
    lab.run(&[
        "sh",
        "-c",
        "x86_64-w64-mingw32-gcc -g -o game.exe game.c && wineboot --init; wineserver --wait",
    ])
    .exits(0);
    lab.record(&["sh", "-c", "wine game.exe && wineserver --wait"]).exits(0);
    let sql = "SELECT kind FROM waits WHERE stack GLOB '*;main;load_save;Sleep;*'";
    assert_eq!(lab.rows(sql), json!([["sleep"]]));
}
