//! Mesa's u_trace logs, in and out.

use crate::support::{Lab, sample};
use serde_json::json;
use std::fs;

fn exported(lab: &Lab) -> String {
    lab.framelight(&["export", "out.frl", "--to", "u-trace", "-o", "out.log"]).exits(0);
    fs::read_to_string(lab.path("out.log")).unwrap()
}

#[test]
fn a_real_log_opens_as_its_frame_and_is_printed_back_unchanged() {
    let Some(path) = sample("u-trace/freedreno-2020.log") else { return };
    let lab = Lab::new();
    let log = fs::read_to_string(path).unwrap();
    fs::write(lab.path("out.frl"), &log).unwrap();
    assert_eq!(lab.rows("SELECT frame, gpu_ns FROM frames"), json!([[362, 484_432]]));
    assert_eq!(lab.number("SELECT count(*) FROM ranges WHERE path = 'tile' AND frame = 362"), 4);
    let stages = "SELECT path, count(*), sum(gpu_dur_ns) FROM ranges WHERE path IN ('resolve', 'draw_ib') GROUP BY path";
    assert_eq!(lab.rows(stages), json!([["draw_ib", 4, 154_440], ["resolve", 4, 159_172]]));
    assert_eq!(exported(&lab), log);
}

#[test]
fn recorded_ranges_survive_a_trip_through_a_log() {
    let lab = Lab::new();
    lab.record(&[&lab.workload("ranges_vk"), "4"]).exits(0);
    let times = |name: &str| {
        lab.rows(&format!("SELECT frame, gpu_start_ns, gpu_dur_ns FROM ranges WHERE path = '{name}'"))
    };
    let recorded = ["F", "F/A", "F/B"].map(times);
    fs::write(lab.path("out.frl"), exported(&lab)).unwrap();
    assert_eq!(recorded[0].as_array().unwrap().len(), 4);
    assert_eq!(["F", "A", "B"].map(times), recorded);
}
