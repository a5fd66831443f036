//! A program must not be able to tell that its waits are being followed.
//!
//! Each program of `tests/programs/waits` sets up one hazard, and runs both alone and recorded. It also
//! stalls one frame on another thread, so no test here passes with the hooks off.

use crate::support::{FRAMELIGHT, Lab, Ran, repository, signal, wait_until};
use rustix::process::Signal;
use serde_json::json;
use std::fs::File;
use std::process::Stdio;

/// As in `planted.h`.
pub const STALLED_FRAME: u64 = 30;

/// Compiles a file of `tests/programs/waits`.
pub fn compile(lab: &Lab, name: &str, flags: &[&str]) -> String {
    std::fs::create_dir_all(lab.path("waits")).unwrap();
    let include = repository("crates/sdk/include");
    // Lazy binding would need more stack than some of the programs have.
    let common = ["-g", "-Wl,-z,now", "-I", include.to_str().unwrap()];
    lab.compile(&format!("waits/{name}"), &[&common, flags].concat())
}

/// Makes a launcher under which `perf_event_open` fails, as it does in most containers.
pub fn without_perf(lab: &Lab) -> String {
    lab.compile("without_call.c", &["-DREFUSED=SYS_perf_event_open"])
}

#[track_caller]
pub fn assert_culprit_is_found(lab: &Lab) {
    let sql = format!(
        "SELECT cause, name, cause_stack GLOB '*hold_up*' FROM frames
         LEFT JOIN threads ON threads.pid = cause_pid AND threads.tid = cause_tid WHERE frame = {STALLED_FRAME}"
    );
    assert_eq!(lab.rows(&sql), json!([["app-blocked", "culprit", 1]]));
}

/// Most hazards end in a hang when they go wrong.
fn run_for_a_minute(lab: &Lab, words: &[&str]) -> Ran {
    lab.run(&[&["timeout", "--signal=KILL", "60"], words].concat())
}

/// Returns the recorded run.
#[track_caller]
fn assert_same_under(lab: &Lab, recorder: &[&str], program: &[&str], status: i32) -> Ran {
    let alone = run_for_a_minute(lab, program).exits(status);
    let recorded = run_for_a_minute(lab, &[recorder, &["-q", "-o", "out.frl", "--"], program].concat());
    let recorded = recorded.exits(status);
    assert_eq!(recorded.out, alone.out, "{program:?}");
    assert_culprit_is_found(lab);
    recorded
}

#[track_caller]
fn assert_same(lab: &Lab, program: &[&str]) -> Ran {
    let recorded = assert_same_under(lab, &[FRAMELIGHT, "record"], program, 0);
    assert_eq!(recorded.err, "", "{program:?}");
    recorded
}

#[track_caller]
fn assert_unnoticed(source: &str, flags: &[&str]) {
    let lab = Lab::new();
    assert_same(&lab, &[&compile(&lab, source, flags)]);
}

#[track_caller]
fn assert_unnoticed_with_each(source: &str, arguments: &[&str]) {
    let lab = Lab::new();
    let program = compile(&lab, source, &[]);
    for argument in arguments {
        println!("{source} {argument}");
        assert_same(&lab, &[&program, argument]);
    }
}

#[test]
fn a_thread_that_is_cancelled_in_any_wait_runs_its_cleanup_handlers() {
    let lab = Lab::new();
    let ran = assert_same(&lab, &[&compile(&lab, "cancel.c", &[])]);
    assert!(ran.out.contains("cleaned up after pthread_cond_wait, holding the mutex: 1"), "{}", ran.out);
}

#[test]
fn a_thread_that_is_cancelled_in_any_wait_runs_its_destructors() {
    assert_unnoticed("destructors.cpp", &["-lstdc++"]);
}

#[test]
fn an_interrupted_wait_gives_eintr_and_the_remaining_time() {
    assert_unnoticed("interrupted.c", &[]);
}

#[test]
fn a_signal_handler_can_jump_out_of_a_wait() {
    assert_unnoticed_with_each("interrupted.c", &["jump"]);
}

#[test]
fn errno_is_the_same_after_success_and_after_failure() {
    assert_unnoticed("errno.c", &[]);
}

#[test]
fn each_version_of_a_condition_reaches_its_own_functions() {
    assert_unnoticed("versions.c", &[]);
}

#[test]
fn each_kind_of_mutex_keeps_its_rules() {
    assert_unnoticed_with_each(
        "mutexes.c",
        &["robust", "recursive", "error-checking", "priority-inheriting"],
    );
}

#[test]
fn a_read_write_lock_keeps_its_rules() {
    assert_unnoticed_with_each("mutexes.c", &["reader", "writer"]);
}

#[test]
fn a_storm_of_signal_handlers_can_wait_and_wake_on_a_small_stack() {
    assert_unnoticed("handlers.c", &[]);
}

#[test]
fn children_start_in_every_way_while_other_threads_wait() {
    assert_unnoticed_with_each("children.c", &["fork", "vfork", "posix_spawn", "clone"]);
}

#[test]
fn a_malloc_that_takes_a_mutex_is_not_entered_again() {
    assert_unnoticed("locking_malloc.c", &[]);
}

#[test]
fn long_waits_fit_on_the_smallest_thread_and_on_a_fibre() {
    assert_unnoticed_with_each("small_stacks.c", &["thread", "fibre"]);
}

#[test]
fn sanitizers_find_nothing_in_a_sound_program() {
    for sanitizer in ["-fsanitize=address", "-fsanitize=thread", "-fsanitize=undefined"] {
        println!("{sanitizer}");
        assert_unnoticed("sanitized.c", &[sanitizer]);
    }
}

#[test]
fn thread_sanitizer_still_finds_a_real_race() {
    const FOUND_A_RACE: i32 = 66;
    let lab = Lab::new();
    let program = compile(&lab, "sanitized.c", &["-fsanitize=thread"]);
    assert_same_under(&lab, &[FRAMELIGHT, "record"], &[&program, "race"], FOUND_A_RACE)
        .says("Location is global 'unguarded'")
        .says("reported 1 warnings");
}

#[test]
fn a_sandbox_that_allows_only_the_programs_own_calls_does_not_kill_it() {
    assert_unnoticed_with_each("sandbox.c", &["prctl", "seccomp"]);
}

#[test]
fn a_new_thread_in_a_sandbox_is_not_made_to_use_the_heap() {
    let lab = Lab::new();
    assert_same(&lab, &[&compile(&lab, "sandbox.c", &["-DWITHOUT_MUNMAP"]), "prctl"]);
}

#[test]
fn the_strict_mode_of_seccomp_does_not_kill_the_program() {
    assert_unnoticed("strict_mode.c", &[]);
}

#[track_caller]
fn assert_helper_survives_a_filter_against(call: &str) {
    let lab = Lab::new();
    let launcher = compile(&lab, "killed_for.c", &[&format!("-DFATAL=SYS_{call}")]);
    assert_same(&lab, &[&compile(&lab, "helper.c", &[]), &launcher]);
}

#[test]
fn a_helper_that_would_be_killed_for_opening_a_socket_is_followed() {
    assert_helper_survives_a_filter_against("socket");
}

#[test]
fn a_filter_against_a_call_of_the_probes_is_respected_after_exec() {
    assert_helper_survives_a_filter_against("getrusage");
}

#[test]
#[ignore = "heavy: ./x test --all"]
fn a_helper_in_namespaces_of_its_own_is_followed() {
    let lab = Lab::new();
    let helper = compile(&lab, "helper.c", &[]);
    assert_same(&lab, &[&helper, "bwrap", "--unshare-all", "--dev-bind", "/", "/", "--proc", "/proc"]);
}

#[test]
fn following_waits_leaves_no_descriptor_open() {
    assert_unnoticed("descriptors.c", &[]);
}

#[test]
fn a_stopped_or_killed_recorder_holds_up_no_wait() {
    let lab = Lab::new();
    let program = compile(&lab, "many_waits.c", &[]);
    for interference in [Signal::STOP, Signal::KILL] {
        let output = || std::fs::read_to_string(lab.path("output")).unwrap();
        let mut command = lab.recorder_with(&["-q"], &[&program]);
        command.stdin(Stdio::piped()).stdout(File::create(lab.path("output")).unwrap());
        let mut recorder = command.spawn().unwrap();
        wait_until("the program has drawn its frames", || output() == "ready\n");

        signal(recorder.id(), interference);
        drop(recorder.stdin.take());
        wait_until("the program has done all its waits", || output() == "ready\ndone\n");

        signal(recorder.id(), Signal::CONT);
        let status = recorder.wait().unwrap();
        if interference == Signal::STOP {
            assert!(status.success(), "{status}");
            assert_culprit_is_found(&lab);
        }
    }
}

#[track_caller]
fn assert_same_while_it_samples_itself(lab: &Lab, argument: &str) -> Ran {
    let program = compile(lab, "own_sigurg.c", &[]);
    let recorder = [&without_perf(lab), FRAMELIGHT, "record", "--sample"];
    let ran = assert_same_under(lab, &recorder, &[&program, argument], 0).says("each thread samples itself");
    assert!(lab.number("SELECT count(*) FROM samples WHERE stack GLOB '*compute_for_ms*'") > 0);
    ran
}

#[test]
fn a_program_that_takes_the_samplers_signal_gets_only_its_own() {
    let lab = Lab::new();
    for function in ["signal", "sigaction"] {
        assert_eq!(assert_same_while_it_samples_itself(&lab, function).printed("received"), "1");
    }
}

#[test]
fn the_samplers_signal_handler_is_not_shown_to_the_program() {
    assert_same_while_it_samples_itself(&Lab::new(), "ask");
}
