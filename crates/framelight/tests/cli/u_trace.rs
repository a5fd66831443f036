//! Mesa's u_trace logs, in and out.

use crate::support::{Lab, sample};
use serde_json::json;
use std::fs;

fn exported(lab: &Lab) -> String {
    lab.framelight(&["export", "out.frl", "--to", "u-trace", "-o", "out.log"]).exits(0);
    fs::read_to_string(lab.path("out.log")).unwrap()
}

#[test]
#[ignore = "needs FRAMELIGHT_SAMPLES"]
fn a_real_log_opens_as_its_frame_and_is_printed_back_unchanged_given_samples() {
    let path = sample("u-trace/freedreno-2020.log");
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

const TEXT: &str = "+----- NS -----+ +-- Δ --+  +----- MSG -----
0000003067866204        +0: start_blit: width=64, height=32
0000003067867000      +796: end_blit
ELAPSED: 796 ns
END OF FRAME 1000
";
const CSV: &str = "frame,batch,time_ns,event,
1000,0,3067866204,start_blit,width=64, height=32
1000,0,3067867000,end_blit,
";
const JSON: &str = r#"[{
"frame": 1000,
"batches": [{"events": [{
"event": "start_blit",
"time_ns": "0000003067866204",
"params": {"width": "64",
"height": "32"}
}, {"event": "end_blit", "time_ns": "0000003067867000", "params": {}}]}]}]
"#;
const EVENTS: &str = "SELECT frame, name, args ->> 'time_ns', args ->> 'arguments' FROM calls";

#[track_caller]
fn assert_reads_the_blit(lab: &Lab, form: &str) {
    let ran = lab.framelight(&["query", "out.frl", EVENTS, "--json"]);
    assert_eq!(ran.err, "", "{form}");
    let expected = json!([
        [1000, "start_blit", 3_067_866_204u64, "width=64, height=32"],
        [1000, "end_blit", 3_067_867_000u64, ""]
    ]);
    assert_eq!(ran.rows(), expected, "{form}");
}

#[test]
fn a_log_opens_compressed_coloured_prefixed_or_buried() {
    let lab = Lab::new();
    for log in [TEXT, CSV, JSON] {
        lab.write("log", log);
        for filter in [
            "gzip",
            "xz",
            "zstd",
            "iconv -f utf-8 -t utf-16 | gzip",
            r"sed 's/.*/\x1b[1;32m&\x1b[0m/'",
            "sed 's/^/[   12.345678] /'",
            "sed 's/^/2026-01-31 12:00:01,123 +0100 game[42]: /'",
            "yes 'loading, end of frame 3, 1,2,3,4,5' | head -n 60000; cat",
        ] {
            lab.script(&format!("({filter}) < log > out.frl")).exits(0);
            assert_reads_the_blit(&lab, &format!("{filter}\n{log}"));
        }
    }
}

#[test]
fn a_csv_that_a_spreadsheet_saved_gives_the_same_events_or_names_the_cause() {
    let lab = Lab::new();
    for csv in [
        "frame,batch,time_ns,event,,\n1000.0,0.0,3067866204.0,start_blit,width=64, height=32\n1000.0,0.0,3067867000.0,end_blit,,\n",
        "frame,batch,time_ns,event\n1.000E+03,0,3.067866204E+09,start_blit,\"width=64, height=32\"\n1000,0,3.067867000e9,end_blit,\n",
        "frame,batch,time_ns,event,,\n\"1,000\",0,\"3,067,866,204\",start_blit,width=64, height=32\n\"1,000\",0,\"3,067,867,000\",end_blit,,\n",
        "frame;batch;time_ns;event;;\r\n1.000;0;3.067.866.204;start_blit;width=64; height=32\r\n1.000;0;3 067 867 000,00;end_blit;;\r\n",
        ",frame,batch,time_ns,event,note\n\"width=64, height=32\",1000,0,3067866204,start_blit,checked\n,1000,0,3067867000,end_blit,\n",
        ",event,frame,batch,time_ns\n0,start_blit,1000,0,3067866204,width=64, height=32\n1,end_blit,1000,0,3067867000\n",
    ] {
        lab.write("out.frl", csv);
        assert_reads_the_blit(&lab, csv);
    }
    for (row, cause) in [
        ("7,0,3.06787E+09,start_blit,", "line 2: the time_ns 3.06787E+09 has lost its last digits"),
        ("7,0,3,067,866,204,start_blit,", "line 2, because its numbers are split by thousands separators"),
        ("7,0,########,start_blit,", "is no whole number"),
        ("", "has no event"),
    ] {
        lab.write("out.frl", format!("frame,batch,time_ns,event,\n{row}\n"));
        lab.framelight(&["report", "out.frl"]).exits(2).says(cause);
    }
}

#[test]
fn a_long_log_on_one_line_or_cut_short_loses_no_event_in_silence() {
    let lab = Lab::new();
    let frames: Vec<_> = (0..6000).map(|frame| JSON.replace("1000", &frame.to_string())).collect();
    lab.write("out.frl", frames.concat().replace('\n', ""));
    let counts = "SELECT count(*), count(DISTINCT frame), sum(args ->> 'arguments' = 'width=64, height=32') FROM calls";
    assert_eq!(lab.rows(counts), json!([[12_000, 6000, 6000]]));
    lab.write("log", frames.concat());
    lab.script("gzip < log | head -c 9000 > cut").exits(0);
    lab.framelight(&["query", "cut", counts]).exits(0).says("cannot be read from line");
}
