//! Tables for other tools: Parquet, as DuckDB reads it, and CSV.

use crate::compute::wheel;
use crate::support::{FRAMELIGHT, Lab};
use serde_json::{Value, json};

impl Lab {
    /// Each table of the data set in `fleet` is a view, of the captures with this tag or of all.
    pub fn duckdb_rows(&self, tag: &str, sql: &str) -> Value {
        let script = r#"import duckdb, json, os, sys
files = lambda table: f"'fleet/{table}/**/*.parquet'"
for table in os.listdir("fleet"):
    duckdb.sql(f"CREATE VIEW {table} AS FROM {files(table)} WHERE capture IN (SELECT capture FROM {files('captures')} WHERE tag LIKE '{sys.argv[1]}')")
print(json.dumps(duckdb.sql(sys.argv[2]).fetchall()))"#;
        self.run(&[
            "env",
            &format!("PYTHONPATH={}", wheel("duckdb==1.4.1")),
            "python3",
            "-c",
            script,
            tag,
            sql,
        ])
        .exits(0)
        .json()
    }
}

#[test]
fn duckdb_gives_the_answers_of_query_for_each_capture_of_a_data_set() {
    let lab = Lab::new().with_own_metrics();
    lab.record_tuned("-qo gl", "200 calls=2000 hitch=50").exits(0);
    lab.framelight(&["profile", "-o", "vk", "--", &lab.workload("ranges_vk"), "3"]).exits(0);
    lab.framelight(&[
        "record",
        "-qo",
        "gst",
        "--",
        "gst-launch-1.0",
        "videotestsrc",
        "name=é=1",
        "num-buffers=9",
        "!",
        "fakesink",
    ])
    .exits(0);
    lab.run(&[&lab.workload("oa_recording"), "oa", "tglgt2", "Plain", "30", "1000", "10", "15"]).exits(0);
    let files = ["gl", "vk", "gst", "oa"];
    // All at once, as several machines would, and one of them twice.
    let exports: Vec<_> = files
        .iter()
        .chain(&["vk"])
        .map(|file| {
            lab.command(&[FRAMELIGHT, "export", file, "--to", "parquet", "-o", "fleet", "--tag", file])
                .spawn()
                .unwrap()
        })
        .collect();
    assert!(exports.into_iter().all(|mut export| export.wait().unwrap().success()));

    let sql = "SELECT 'calls', api || name, count(*), sum(dur_ns), max(args), count(frame) FROM calls GROUP BY 2
        UNION ALL SELECT 'frames', coalesce(cause, ''), count(*), sum(dur_ns), NULL, count(gpu_ns) FROM frames GROUP BY 2
        UNION ALL SELECT 'ranges', path, count(*), sum(gpu_dur_ns), max(kind), sum(draws) FROM ranges GROUP BY 2
        UNION ALL SELECT 'metrics', name, count(value), CAST(sum(value) AS BIGINT), max(unit), count(unavailable) FROM range_metrics GROUP BY 2
        UNION ALL SELECT 'samples', name, count(*), CAST(round(sum(value)) AS BIGINT), max(unit), count(value) FROM counter_samples GROUP BY 2
        UNION ALL SELECT 'elements', path, cpu_ns, bytes_out, factory, buffers_in FROM elements
        UNION ALL SELECT 'findings', kind || subject, count, frame, message, NULL FROM findings ORDER BY 1, 2";
    let mut calls = 0;
    for file in files {
        let ask = |sql| lab.framelight(&["query", file, "--json", sql]).exits(0).rows();
        assert!(ask(sql).as_array().unwrap().len() > 2);
        assert_eq!(lab.duckdb_rows(file, sql), ask(sql), "{file}");
        calls += ask("SELECT count(*) FROM calls")[0][0].as_u64().unwrap();
    }
    assert_eq!(
        lab.duckdb_rows(
            "%",
            "SELECT count(*), (SELECT count(*) FROM captures), count(DISTINCT capture) FROM calls"
        ),
        json!([[calls, 4, 2]])
    );
}

#[test]
fn exported_csv_holds_no_formula() {
    let lab = Lab::new();
    lab.record(&["gst-launch-1.0", "fakesrc", "name=\"=1+1\"", "num-buffers=2", "!", "fakesink", "name=@x"])
        .exits(0);
    for (out, flags, file) in
        [("one.csv", &["--table", "Elements"][..], "one.csv"), ("all/", &[], "all/elements.csv")]
    {
        lab.framelight(&[&["export", "out.frl", "--to", "csv", "-o", out], flags].concat()).exits(0);
        let text = std::fs::read_to_string(lab.path(file)).unwrap();
        assert!(text.contains(",'=1+1,fakesrc,") && text.contains(",'@x,") && !text.contains(",="), "{text}");
    }
    lab.framelight(&["export", "out.frl", "--to", "csv", "-o", "x", "--table", "none"])
        .exits(2)
        .says("frames");
}
