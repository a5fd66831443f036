//! `--from` and `--till` narrow the tables.

use crate::support::Lab;
use serde_json::json;

#[test]
fn every_table_with_times_has_the_rows_that_begin_in_the_span() {
    let lab = Lab::new();
    lab.record_with(&["-q"], &[&*lab.workload("hitches"), "1"]).exits(0);
    let bounds_ms = [20, 40]
        .map(|frame| lab.number(&format!("SELECT start_ns / 1000000 FROM frames WHERE frame = {frame}")));
    let [from, till] = bounds_ms.map(|ms| format!("{ms}ms"));
    let span = ["--from", &from, "--till", &till];
    let narrowed = |sql: &str| {
        lab.framelight(&[&["query", "out.frl", sql, "--json"][..], &span].concat()).exits(0).rows()
    };
    let inside = format!("start_ns >= {}000000 AND start_ns < {}000000", bounds_ms[0], bounds_ms[1]);

    lab.framelight(&[&["export", "out.frl", "--to", "csv", "-o", "tables/"][..], &span].concat()).exits(0);
    for table in ["calls", "frames", "ranges", "thread_states"] {
        let count = lab.number(&format!("SELECT count(*) FROM {table} WHERE {inside}"));
        assert!(count > 0, "{table}");
        assert_eq!(narrowed(&format!("SELECT count(*) FROM {table}")), json!([[count]]), "{table}");
        let exported =
            csv::Reader::from_path(lab.path(&format!("tables/{table}.csv"))).unwrap().into_records();
        assert_eq!(exported.count() as i64, count, "{table}");
    }
    assert_eq!(narrowed("SELECT sum(count) FROM functions"), narrowed("SELECT count(*) FROM calls"));
    assert_eq!(narrowed("SELECT count(*) FROM calls WHERE start_ns < 5"), json!([[0]]));

    // Two parts of one capture must not replace each other in a data set.
    for flags in [&span[..], &span[..2]] {
        lab.framelight(&[&["export", "out.frl", "--to", "parquet", "-o", "set"], flags].concat()).exits(0);
    }
    assert_eq!(lab.run(&["find", "set/frames", "-name", "*.parquet"]).out.lines().count(), 2);
    lab.framelight(&["query", "out.frl", "SELECT 1", "--from", "9999"])
        .exits(2)
        .says("give an earlier --from");
}
