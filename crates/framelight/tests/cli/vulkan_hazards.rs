//! The Vulkan layer under strain, on the simulated driver. That exits where a real GPU could hang, and its work
//! takes an exact time, so a stamp that is paired with the wrong range shows.

use crate::support::{Lab, Ran};
use serde_json::{Value, json};

/// Records a case of `vk_hazards.c`, with these variables for the driver.
#[track_caller]
fn record(case: &str, variables: &[(&str, &str)]) -> (Lab, Ran) {
    let mut lab = Lab::new();
    lab.use_simulated_vulkan();
    for (name, value) in variables {
        lab.set(name, value);
    }
    let program = lab.compile("simulated/vk_hazards.c", &["-rdynamic", "-lvulkan", "-ldl"]);
    let ran = lab.record(&[&program, case]).exits(0);
    (lab, ran)
}

/// For each path and GPU time in microseconds, how many such ranges there are.
fn times(lab: &Lab, kinds: &str) -> Value {
    lab.rows(&format!(
        "SELECT path, (gpu_dur_ns + 500) / 1000 AS us, count(*) FROM ranges WHERE kind IN ({kinds}) GROUP BY path, us"
    ))
}

fn labels(lab: &Lab) -> Value {
    times(lab, "'label'")
}

fn frames(lab: &Lab) -> Value {
    lab.rows("SELECT (gpu_ns + 500) / 1000 AS us, count(*) FROM frames GROUP BY us")
}

/// With no calibration, a duration is exactly the difference between two stamps.
const EXACT: (&str, &str) = ("SIMULATED_CALIBRATION", "off");

#[test]
fn workers_that_record_neither_allocate_nor_make_a_system_call_that_waits() {
    let (lab, ran) = record("workers", &[EXACT]);
    assert_eq!(ran.printed("allocations"), "0");
    assert_eq!(labels(&lab), json!([["outer", 1, 1600], ["outer/inner", 1, 1600]]));
}

#[test]
fn a_device_with_no_calibration_has_times_that_lie_between_each_submit_and_its_wait() {
    let (lab, _) = record("plain", &[EXACT]);
    assert_eq!(frames(&lab), json!([[50, 200]]));
    let inside = "SELECT count(*) FROM ranges r JOIN frames f USING (frame)
        WHERE r.kind = 'submit' AND r.gpu_start_ns >= r.start_ns AND r.gpu_start_ns + r.gpu_dur_ns <= f.start_ns + f.dur_ns";
    assert_eq!(lab.number(inside), 200);
}

#[test]
fn five_thousand_labels_a_frame_are_all_timed() {
    let (lab, _) = record("labels", &[EXACT]);
    assert_eq!(labels(&lab), json!([["work", 1, 15000]]));
}

#[test]
fn when_queries_run_out_the_frame_keeps_its_time() {
    let (lab, ran) = record("labels", &[EXACT, ("SIMULATED_QUERY_POOLS", "1")]);
    ran.says("too many timers");
    assert_eq!(frames(&lab), json!([[5000, 3]]));
    assert_eq!(labels(&lab), json!([["work", null, 9624], ["work", 1, 5376]]));
}

#[test]
fn a_thousand_submits_in_flight_are_timed_and_their_resources_are_kept() {
    let (lab, ran) = record("submits", &[EXACT]);
    assert_eq!(labels(&lab), json!([["long", 500_000, 3], ["short", 10, 999 + 2 * 39]]));
    assert_eq!(ran.printed("later_objects"), "0");
}

#[test]
fn timestamps_that_never_come_hang_nothing_and_give_no_number() {
    let (lab, ran) = record("plain", &[("SIMULATED_TIMESTAMPS", "lost")]);
    ran.says("its timestamps were not written");
    assert_eq!(frames(&lab), json!([[null, 200]]));
}

#[test]
fn two_threads_may_submit_to_an_internally_synchronised_queue() {
    let (lab, _) = record("shared-queue", &[EXACT, ("SIMULATED_SUBMIT_US", "50")]);
    assert_eq!(labels(&lab), json!([["first", 10, 200], ["second", 20, 200]]));
}

#[test]
fn a_buffer_on_two_queues_at_once_has_no_stamps_and_one_that_moves_keeps_its_times() {
    let (lab, _) = record("two-queues", &[EXACT]);
    assert_eq!(labels(&lab), json!([["both", null, 400], ["moving", 30, 200]]));
}

#[test]
fn a_group_of_gpus_gets_no_stamps_and_the_report_says_why() {
    let (lab, ran) = record("plain", &[("SIMULATED_GPUS", "2")]);
    ran.says("a group of several GPUs");
    assert_eq!(labels(&lab), json!([["work", null, 200]]));
}

#[test]
fn a_pass_that_is_suspended_in_secondary_buffers_is_one_range_with_no_stamp_in_its_gaps() {
    let (lab, _) = record("suspended-secondaries", &[EXACT]);
    assert_eq!(frames(&lab), json!([[30, 200]]));
    assert_eq!(
        times(&lab, "'label', 'pass'"),
        json!([["first", null, 200], ["first/pass", 30, 200], ["last", 10, 200], ["middle", null, 200]])
    );
}

#[test]
fn commands_that_are_newer_than_the_tables_upset_no_other_range() {
    let (lab, _) = record("unknown-commands", &[EXACT]);
    assert_eq!(frames(&lab), json!([[65, 200]]));
    assert_eq!(
        times(&lab, "'label', 'pass'"),
        json!([
            ["known", 5, 200],
            ["new", 20, 200],
            ["new/draw", 20, 200],
            ["new/pass", 20, 200],
            ["pass", null, 400]
        ])
    );
}
