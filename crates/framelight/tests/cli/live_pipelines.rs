//! Live GStreamer pipelines: latency, drops and their causes. The program measures the truth itself.

use crate::support::{Lab, Ran, repository};
use serde_json::{Value, json};

const SMALL: &str = "video/x-raw,format=I420,width=64,height=48";
/// Drops what is late, and gives a busy machine 100 ms more than the pipeline needs.
const STRICT_SINK: &str = "fakesink sync=true qos=true max-lateness=20000000 processing-deadline=100000000";

fn camera(frames: u32, rate: u32) -> String {
    format!("videotestsrc name=source is-live=true num-buffers={frames} ! {SMALL},framerate={rate}/1")
}

struct Bench {
    lab: Lab,
    program: String,
}

impl Bench {
    fn new() -> Self {
        let lab = Lab::new().with_gstreamer();
        let flags = lab.run(&["pkg-config", "--cflags", "--libs", "gstreamer-1.0"]).exits(0).out;
        let flags: Vec<_> = flags.split_whitespace().chain(["-g"]).collect();
        let program = lab.compile("live_pipeline.c", &flags);
        Self { lab, program }
    }

    fn record(&self, flags: &[&str], pipeline: &str, manner: &str) -> Ran {
        self.lab.record_with(flags, &[&self.program, pipeline, manner]).exits(0)
    }

    /// Asserts that the report has both of the program's stalls, and returns the first.
    fn stall_in(&self, ran: &Ran, element: &str) -> Value {
        let report = self.lab.report();
        let pipeline = &report["pipeline"];
        let origin_ns = report["capture"]["origin_monotonic_ns"].as_i64().unwrap();
        let bursts = ["stall40_us", "stall200_us"].map(|key| {
            let middle_ns = ran.printed(key).parse::<i64>().unwrap() * 1000 - origin_ns + 200_000_000;
            let covers_it = |burst: &&Value| {
                let [start_ns, dur_ns] =
                    ["start_ns", "dur_ns"].map(|key| burst["cause"][key].as_i64().unwrap_or(0));
                (start_ns..start_ns + dur_ns).contains(&middle_ns) && dur_ns >= 400_000_000
            };
            let burst = pipeline["bursts"].as_array().unwrap().iter().find(covers_it);
            let burst = burst.unwrap_or_else(|| panic!("no stall at {middle_ns} in {}", pipeline["bursts"]));
            assert_eq!(
                pipeline["elements"][burst["cause"]["element"].as_u64().unwrap() as usize]["name"],
                element
            );
            burst.clone()
        });
        assert!(report["verdict"].as_str().unwrap().starts_with("At "), "{}", report["verdict"]);
        bursts[0].clone()
    }
}

#[test]
fn latency_is_what_the_program_measured_through_every_kind_of_element() {
    let bench = Bench::new();
    let delay = "identity name=delay sleep-time=10000";
    let ways = [
        format!("queue ! {delay} ! tee name=t ! queue ! fakesink t. ! queue min-threshold-buffers=3"),
        format!("{delay} ! x264enc threads=1 bframes=0 rc-lookahead=5 ! queue"),
        format!("jpegenc ! rtpjpegpay ! {delay} ! rtpjitterbuffer latency=2000 ! rtpjpegdepay ! jpegdec"),
        format!("{delay} ! compositor name=mix latency=2000000000 ! queue"),
    ];
    for way in ways {
        let other_input = match way.contains("mix") {
            true => format!("videotestsrc num-buffers=21 ! {SMALL},framerate=50/1 ! mix."),
            false => String::new(),
        };
        let source =
            camera(21, 50).replace("is-live=true", if other_input.is_empty() { "is-live=true" } else { "" });
        let ran = bench.record(&["-q"], &format!("{source} ! {way} ! fakesink name=sink {other_input}"), "");
        let sql = "SELECT latency_ns FROM latencies WHERE source_path LIKE '%/source' AND sink_path LIKE '%/sink' ORDER BY 1";
        let measured = bench.lab.rows(sql);
        assert_eq!(measured.as_array().unwrap().len().to_string(), ran.printed("buffers"), "{way}");
        let median_ns = measured[10][0].as_f64().unwrap();
        let truth_ns = ran.printed("median_us").parse::<f64>().unwrap() * 1e3;
        assert!(
            (median_ns - truth_ns).abs() < f64::max(1e6, truth_ns / 20.0),
            "{way}: {median_ns} for {truth_ns}"
        );

        let report = bench.lab.report();
        let name = |index: &Value| &report["pipeline"]["elements"][index.as_u64().unwrap() as usize]["name"];
        let latencies = report["pipeline"]["latencies"].as_array().unwrap();
        let latency = latencies
            .iter()
            .find(|own| name(&own["source"]) == "source" && name(&own["sink"]) == "sink")
            .unwrap();
        let parts = latency["parts"].as_array().unwrap();
        let sum_ns: i64 = parts.iter().map(|part| part["mean_ns"].as_i64().unwrap()).sum();
        assert!((sum_ns - latency["mean_ns"].as_i64().unwrap()).abs() < 100);
        assert!(parts.iter().any(|part| name(&part["element"]) == "delay" && part["mean_ns"].as_i64() >= Some(10_000_000)));
    }
}

#[test]
fn a_stall_is_named_in_the_report_the_terminal_the_tracks_and_a_flight_recorder_s_window() {
    let bench = Bench::new();
    let pipeline = format!("{} ! queue ! identity name=stall ! {STRICT_SINK}", camera(330, 100));
    let ran =
        bench.record(&["--live"], &pipeline, "sleep").says("buffers/s latency ").says("(declared 110 ms)");
    let burst = bench.stall_in(&ran, "stall");
    assert_eq!(burst["function"], "read_subtitles");
    assert!(ran.err.contains("because stall stalled for"), "{}", ran.err);
    let lab = &bench.lab;
    assert_eq!(lab.number("SELECT sum(count) FROM drops"), lab.number("SELECT sum(dropped) FROM elements"));
    let blamed = "SELECT count(*) > 0 FROM drops WHERE cause_path LIKE '%/stall' AND cause_stack LIKE '%;read_subtitles;%'";
    assert_eq!(lab.number(blamed), 1);
    let tracks =
        "SELECT name FROM counter_track WHERE name NOT LIKE 'CPU: %' OR name = 'CPU: source' ORDER BY 1";
    let expected = [
        "CPU: source",
        "latency: source → fakesink0",
        "lateness: fakesink0",
        "level: queue0",
        "rate: fakesink0",
    ];
    assert_eq!(lab.perfetto_rows(&[], tracks), expected.iter().map(|name| json!([name])).collect::<Value>());

    let ran = bench.record(&["-q", "--last", "1", "--keep", "9"], &pipeline, "sleep");
    let mut windows = String::new();
    for number in 1..=9 {
        windows += &lab.framelight(&["report", &format!("out.slow-{number}.frl"), "--json"]).out;
    }
    assert!(windows.contains("read_subtitles"), "{}", ran.err);
}

#[test]
fn a_leak_is_traced_downstream_and_on_through_a_wait_for_another_thread() {
    let bench = Bench::new();
    let pipeline = format!(
        "{} ! queue name=leaky leaky=downstream max-size-buffers=15 ! queue max-size-buffers=1 ! identity name=stall ! fakesink",
        camera(280, 100)
    );
    let ran = bench.record(&["-q"], &pipeline, "join");
    let burst = bench.stall_in(&ran, "stall");
    assert_eq!(burst["function"], "read_subtitles");
    assert!(burst["sentence"].as_str().unwrap().contains("for thread `reader`"), "{burst}");
    let arrived = bench.lab.number("SELECT buffers_in FROM elements WHERE name = 'fakesink0'");
    assert_eq!(
        bench.lab.rows("SELECT reason, sum(count) FROM drops GROUP BY 1"),
        json!([["leak", 280 - arrived]])
    );
}

#[test]
#[ignore = "needs a kernel that allows sampling"]
fn a_stall_that_computes_is_sampled_with_no_flag_given_root() {
    let bench = Bench::new();
    let ran =
        bench.record(&["-q"], &format!("{} ! identity name=stall ! {STRICT_SINK}", camera(260, 100)), "spin");
    assert_eq!(bench.stall_in(&ran, "stall")["function"], "draw_subtitles");
}

#[test]
fn lost_packets_are_counted_as_the_jitter_buffer_counts_them() {
    let bench = Bench::new();
    // The sequence numbers wrap on the way.
    let sender =
        "audiotestsrc is-live=true num-buffers=100 samplesperbuffer=80 ! audio/x-raw,rate=8000 ! mulawenc
        ! rtppcmupay seqnum-offset=65500 ! identity name=lossy";
    let losses = "SELECT path, reason, cause_path, sum(count) FROM drops GROUP BY 1, 2, 3";
    let ran = bench.record(
        &["-q"],
        &format!("{sender} ! rtpjitterbuffer name=jitter latency=100 ! rtppcmudepay ! fakesink"),
        "",
    );
    let lost: u64 = ran.printed("lost").parse().unwrap();
    assert!(lost >= 5);
    assert_eq!(bench.lab.rows(losses), json!([["pipeline0/jitter", "lost", "pipeline0/lossy", lost]]));

    bench
        .record(&[], &format!("{sender} ! rtppcmudepay name=depay ! fakesink"), "")
        .says("depay missed 5 of 100 RTP packets");
    assert_eq!(bench.lab.rows(losses), json!([["pipeline0/depay", "lost", "pipeline0/lossy", 5]]));
}

#[test]
fn a_pipeline_that_begins_to_drop_fails_diff_and_its_budgets() {
    let bench = Bench::new();
    let lab = &bench.lab;
    let record = |name: &str, room: u32, sleep_us: u32| {
        let queue = format!("queue leaky=upstream max-size-buffers={room}");
        bench.record(
            &["-q"],
            &format!("{} ! {queue} ! identity name=Slow sleep-time={sleep_us} ! fakesink", camera(45, 100)),
            "",
        );
        std::fs::rename(lab.path("out.frl"), lab.path(name)).unwrap();
    };
    record("steady.frl", 100, 0);
    record("dropping.frl", 2, 60_000);
    let check = |file, rules| lab.framelight(&["check", file, "--json", "--budget", rules]);
    check(
        "steady.frl",
        "dropped<1,late<1,latency<10s,cpu<10s,cpu<1000%,element:Slow<1s,element:identity<1000%",
    )
    .exits(0);
    let broken = check("dropping.frl", "dropped<1,latency<60ms,cpu<1us,element:Slow<59ms,element:absent<1s")
        .exits(1)
        .json();
    assert!(broken["budgets"].as_array().unwrap().iter().all(|budget| budget["passed"] == false), "{broken}");
    let sql = "SELECT 45 - buffers_in FROM elements WHERE name = 'Slow'";
    let dropped = lab.framelight(&["query", "dropping.frl", sql, "--json"]).rows()[0][0].as_f64();
    assert_eq!(broken["budgets"][0]["value"].as_f64(), dropped);

    let compared = lab.framelight(&["diff", "steady.frl", "dropping.frl", "--json"]).exits(1).json();
    assert!(compared["verdict"].as_str().unwrap().contains("dropped buffers went from 0 to"), "{compared}");
    assert!(compared["causes"].to_string().contains("drops because of `Slow`"), "{compared}");
    lab.framelight(&["diff", "steady.frl", "steady.frl"]).exits(0);
}

#[test]
fn an_element_that_is_always_too_slow_is_no_stall() {
    let bench = Bench::new();
    let pipeline = format!("{} ! identity name=slow sleep-time=60000 ! {STRICT_SINK}", camera(20, 50));
    bench.record(&[], &pipeline, "").says("Make slow faster");
    assert_eq!(
        bench.lab.rows("SELECT DISTINCT cause, cause_path FROM drops"),
        json!([["overload", "pipeline0/slow"]])
    );
}

#[test]
fn a_slow_branch_of_a_tee_is_blamed_for_the_drops_of_the_other() {
    let bench = Bench::new();
    let slow_branch = "queue max-size-buffers=2 ! identity name=slow sleep-time=60000 ! fakesink";
    let pipeline = format!("{} ! tee name=t ! {slow_branch} t. ! queue ! {STRICT_SINK}", camera(30, 50));
    bench.record(&[], &pipeline, "").says("Make slow faster");
}

#[test]
fn a_sink_that_only_waits_is_not_called_slow() {
    let bench = Bench::new();
    let rest = "queue leaky=downstream max-size-buffers=2 ! fakesink name=sink sync=true ts-offset=300000000";
    bench.record(&["-q"], &format!("{} ! {rest}", camera(90, 50)), "");
    assert_eq!(bench.lab.rows("SELECT DISTINCT cause_path FROM drops"), json!([["pipeline0/sink"]]));
    assert!(bench.lab.number("SELECT count(*) FROM drops WHERE cause = 'wait'") > 0);
}

#[test]
fn the_live_line_and_the_flight_recorder_tell_of_a_pipeline_that_stands_still() {
    let lab = Lab::new().with_gstreamer();
    let branches = "! fakesink name=sink async=false t. ! identity name=stuck sleep-time=4000000 ! fakesink";
    let command = format!("gst-launch-1.0 -q {} ! tee name=t {branches}", camera(1, 50));
    let words: Vec<_> = command.split(' ').collect();
    lab.record_with(&["--live", "-q", "--last", "1"], &words)
        .exits(0)
        .says("sink 0 buffers/s")
        .says("stuck has stalled since");
    let window = lab.framelight(&["report", "out.slow-1.frl", "--json"]).exits(0).json();
    let reason = window["capture"]["window"]["reason"].as_str().unwrap();
    assert!(reason.starts_with("a stall in stuck that began at "), "{reason}");
}

#[test]
fn the_jobs_of_a_service_share_rows_in_the_report_but_not_in_sql() {
    let lab = Lab::new().with_gstreamer();
    let script = repository("crates/framelight/tests/programs/job_service.py");
    lab.record(&["/usr/bin/python3", script.to_str().unwrap()]).exits(0);
    let totals = "SELECT instances, buffers_in, buffers_out FROM factories WHERE factory = 'identity'";
    assert_eq!(lab.rows(totals), json!([[600, 3000, 3000]]));
    assert_eq!(lab.number("SELECT count(*) FROM elements"), 1800);
    assert_eq!(
        lab.number("SELECT sum(cpu_ns) FROM factories"),
        lab.number("SELECT sum(cpu_ns) FROM elements")
    );

    let pipeline = &lab.report()["pipeline"];
    let rows =
        pipeline["elements"].as_array().unwrap().iter().map(|row| json!([row["name"], row["instances"]]));
    let mut rows: Vec<_> = rows.collect();
    rows.sort_by_key(Value::to_string);
    let names = ["fakesrc*", "identity*1", "identity*2", "out", "pipeline*", "queue*"];
    assert_eq!(rows, names.map(|name| json!([name, 300])));
    assert_eq!([&pipeline["latencies"][0]["buffers"], &pipeline["dropped"]], [1500, 0]);
    assert_eq!(pipeline["streams"].as_array().unwrap().len(), 2);
}
