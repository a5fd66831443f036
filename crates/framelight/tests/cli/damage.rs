//! A real capture, damaged, gives no wrong row and does not keep quiet about it.

use crate::support::Lab;
use std::collections::HashSet;
use std::fs;

#[test]
fn frames_and_calls_of_a_damaged_capture_are_those_of_the_whole_one() {
    let lab = Lab::new();
    lab.record(&[&lab.workload("threads"), "40000", "2"]).exits(0);
    let whole = fs::read(lab.path("out.frl")).unwrap();
    let sql =
        "SELECT id, tid, name, start_ns, dur_ns, args FROM calls WHERE id % 50 = 0 OR name = 'eglSwapBuffers'
        UNION ALL SELECT frame, surface, calls, start_ns, dur_ns, api_ns FROM frames";
    let read = || lab.framelight(&["query", "out.frl", sql, "--csv"]).exits(0);
    let intact = read();
    let rows: HashSet<_> = intact.out.lines().collect();
    assert_eq!(intact.err, "");

    for at in (3..whole.len()).step_by(whole.len() / 12).chain([whole.len() - 40, whole.len() - 1]) {
        let mut flipped = whole.clone();
        flipped[at] ^= 1 << (at % 8);
        for (damaged, least_rows) in [(&whole[..at], 1), (&flipped, rows.len() / 2)] {
            fs::write(lab.path("out.frl"), damaged).unwrap();
            let ran = read().says("warning: out.frl:");
            assert!(ran.out.lines().count() >= least_rows, "byte {at}");
            assert_eq!(ran.out.lines().find(|row| !rows.contains(row)), None, "byte {at}");
            assert_eq!(lab.report()["capture"]["complete"], false, "byte {at}");
        }
    }
}
