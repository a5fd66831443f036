//! Real GStreamer pipelines. `GST_LAUNCH` names another build's `gst-launch-1.0`.

use crate::support::{Lab, Ran, repository, sample, shared_path, signal, wait_until};
use rustix::process::Signal;
use serde_json::{Value, json};
use std::fs;
use std::process::Stdio;

fn launcher() -> String {
    std::env::var("GST_LAUNCH").unwrap_or("gst-launch-1.0".into())
}

fn launch_words(pipeline: &str) -> Vec<String> {
    [launcher(), "-q".into()].into_iter().chain(pipeline.split_whitespace().map(Into::into)).collect()
}

impl Lab {
    /// Makes the registry of plug-ins first, so that this is no part of a recording.
    pub fn with_gstreamer(mut self) -> Self {
        if let Ok(other_build) = std::env::var("GST_LAUNCH") {
            self.set("GST_REGISTRY", &shared_path(&format!("{}.registry", other_build.replace('/', "-"))));
        }
        self.run(&[&launcher(), "-q", "fakesrc", "num-buffers=0", "!", "fakesink"]).exits(0);
        self
    }

    fn launch(&self, pipeline: &str) -> Ran {
        self.record(&launch_words(pipeline).iter().map(String::as_str).collect::<Vec<_>>()).exits(0)
    }

    fn of_element(&self, name: &str, columns: &str) -> Value {
        self.rows(&format!("SELECT {columns} FROM elements WHERE name = '{name}'"))[0].clone()
    }

    fn cpu_ns(&self, name: &str) -> f64 {
        self.of_element(name, "cpu_ns")[0].as_f64().unwrap()
    }

    fn findings(&self, kind: &str) -> Value {
        self.rows(&format!("SELECT subject, count FROM findings WHERE kind = '{kind}'"))
    }

    fn drawn(&self, format: &str) -> String {
        self.framelight(&["export", "out.frl", "--to", format, "-o", "graph"]).exits(0);
        fs::read_to_string(self.path("graph")).unwrap()
    }

    /// The texts of an SVG file, as an XML parser reads them.
    fn texts(&self, file: &str) -> String {
        let script = "import sys, xml.etree.ElementTree as xml; print(*xml.parse(sys.argv[1]).getroot().itertext(), sep='\\n')";
        self.run(&["python3", "-c", script, file]).exits(0).out
    }
}

fn launched(pipeline: &str) -> Lab {
    let lab = Lab::new().with_gstreamer();
    lab.launch(pipeline);
    lab
}

#[test]
fn each_burner_is_charged_what_it_measured_itself() {
    let lab = Lab::new().with_gstreamer();
    let burn = lab.workload("burn");
    for seed in ["2", "77"] {
        let ran = lab.record(&[&burn, seed]).exits(0);
        let truths: Vec<_> = ran.out.lines().filter(|line| line.starts_with("truth")).collect();
        assert_eq!(truths.len(), 5);
        for line in truths {
            let truth = Ran { status: None, out: line.into(), err: String::new() };
            let name = truth.printed("element");
            let number = |key| truth.printed(key).parse::<f64>().unwrap();
            let ratio = lab.cpu_ns(name) / 1e6 / number("cpu_ms");
            // The truth leaves out waking a worker and waiting for it, which is dear on a virtual machine.
            let is_worker = ["early", "late"].contains(&name);
            let handshakes = if is_worker { number("buffers") * 0.06 / number("cpu_ms") } else { 0.0 };
            assert!((0.95..1.05 + handshakes).contains(&ratio), "{name} got {ratio} of its time");
            let passed = json!([number("buffers") as u64, number("bytes") as u64]);
            assert_eq!(lab.of_element(name, "buffers_in, bytes_in"), passed);
            assert_eq!(lab.of_element(name, "buffers_out, bytes_out"), passed);
            assert_eq!(lab.of_element(name, "worker_cpu_ns > 0.85 * cpu_ns"), json!([u8::from(is_worker)]));
        }
        assert!(lab.cpu_ns("split") < lab.cpu_ns("left") / 10.0, "the tee was charged for a branch");
        let process_ms = lab.report()["pipeline"]["cpu"]["process_ns"].as_f64().unwrap() / 1e6;
        let own_ms: f64 = ran.printed("rusage_cpu_ms").parse().unwrap();
        assert!((own_ms..own_ms * 1.02).contains(&process_ms), "{process_ms} ms against {own_ms}");
    }
}

#[test]
fn a_codec_s_own_threads_are_charged_to_it() {
    let lab = launched(
        "videotestsrc num-buffers=120 ! video/x-raw,format=I420,width=1280,height=720 ! x264enc threads=4 speed-preset=veryfast ! fakesink",
    );
    let largest = "SELECT name, worker_cpu_ns > cpu_ns / 2 FROM elements ORDER BY cpu_ns DESC LIMIT 1";
    assert_eq!(lab.rows(largest), json!([["x264enc0", 1]]));
    let process_ns = lab.report()["pipeline"]["cpu"]["process_ns"].as_i64().unwrap();
    assert!(lab.number("SELECT sum(cpu_ns) FROM elements") > process_ns / 100 * 95);
}

#[test]
fn pool_threads_that_change_owner_are_charged_job_by_job() {
    // The pauses let GLib hand idle threads from one pool to the other.
    let lab = launched(
        "videotestsrc num-buffers=2 pattern=black ! video/x-raw,format=RGB,width=3840,height=2160 ! videoconvert name=a n-threads=2
         ! video/x-raw,format=I420 ! identity sleep-time=700000 ! videoconvert name=b n-threads=2 ! video/x-raw,format=BGR
         ! identity sleep-time=700000 ! fakesink",
    );
    // Each does half of a frame on its own thread.
    let halves = "SELECT name FROM elements WHERE worker_cpu_ns BETWEEN 0.3 * cpu_ns AND 0.7 * cpu_ns AND cpu_ns > 1e7";
    assert_eq!(lab.rows(halves), json!([["a"], ["b"]]));
}

#[test]
fn only_the_costly_order_is_told_of_a_better_one() {
    let source = "videotestsrc num-buffers=40 pattern=black ! video/x-raw,format=RGB,width=1920,height=1080,framerate=120/1";
    let end = "video/x-raw,format=I420,width=960,height=540,framerate=30/1 ! fakesink";
    let lab = launched(&format!(
        "{source} ! videoconvert ! video/x-raw,format=I420,width=1920 ! videoscale ! video/x-raw,width=960,height=540 ! videorate ! {end}"
    ));
    let advice = "SELECT advice LIKE '%`videorate ! videoscale ! videoconvert`%' FROM findings WHERE kind = 'wasted-work'";
    assert_eq!(lab.rows(advice), json!([[1]]));
    assert_eq!(
        lab.findings("limiting-element"),
        lab.rows("SELECT name, 1 FROM elements ORDER BY wall_ns DESC LIMIT 1")
    );
    lab.launch(&format!(
        "{source} ! videorate ! video/x-raw,framerate=30/1 ! videoscale ! video/x-raw,format=RGB,width=960,height=540 ! videoconvert ! {end}"
    ));
    assert_eq!(lab.findings("wasted-work"), json!([]));
}

#[test]
fn a_pipeline_that_is_killed_keeps_its_data_and_its_workers_time() {
    for ending in [Signal::TERM, Signal::KILL] {
        let lab = Lab::new().with_gstreamer();
        let words = launch_words(
            "videotestsrc ! x264enc threads=3 speed-preset=veryfast ! filesink location=out.264 async=false
 appsrc name=idle ! fakesink async=false",
        );
        let mut recorder = lab.recorder(&words.iter().map(String::as_str).collect::<Vec<_>>());
        let mut recorder = recorder.stderr(Stdio::null()).spawn().unwrap();
        let written = || fs::metadata(lab.path("out.264")).map_or(0, |file| file.len() as i64);
        wait_until("the encoder has worked for a while", || written() > 3_000_000);
        signal(lab.number("SELECT pid FROM elements") as u32, ending);
        assert_eq!(recorder.wait().unwrap().code(), Some(128 + ending.as_raw()));
        assert!(lab.number("SELECT bytes_in FROM elements WHERE name = 'filesink0'") >= written());
        let report = lab.report();
        assert_eq!(report["capture"]["complete"], true);
        assert!(lab.cpu_ns("idle") < 1e7, "a thread that only slept was charged");
        assert!(lab.cpu_ns("x264enc0") > report["pipeline"]["cpu"]["process_ns"].as_f64().unwrap() * 0.6);
    }
}

#[test]
fn an_unlinked_pad_is_a_finding_and_no_output() {
    let lab = launched("fakesrc num-buffers=100 ! tee name=t t. ! fakesink t. ! identity name=loose");
    assert_eq!(lab.of_element("loose", "buffers_in, buffers_out"), json!([100, 0]));
    assert_eq!(lab.of_element("t", "buffers_in, buffers_out"), json!([100, 200]));
    assert_eq!(lab.findings("unlinked-pad"), json!([["loose", 100]]));
}

#[test]
fn pulls_and_lists_count_every_buffer() {
    let lab = launched(
        "videotestsrc num-buffers=30 ! video/x-raw,format=I420 ! x264enc ! mp4mux ! filesink location=clip.mp4",
    );
    lab.launch("filesrc location=clip.mp4 ! qtdemux ! fakesink");
    assert_eq!(lab.of_element("qtdemux0", "buffers_in > 30, buffers_out"), json!([1, 30]));
    assert_eq!(lab.of_element("filesrc0", "bytes_out"), lab.of_element("qtdemux0", "bytes_in"));

    lab.launch("videotestsrc num-buffers=10 ! rtpvrawpay ! filesink location=packets");
    let bytes = fs::metadata(lab.path("packets")).unwrap().len();
    assert_eq!(lab.of_element("filesink0", "buffers_in >= bytes_in / 1400, bytes_in"), json!([1, bytes]));
}

#[test]
fn buffers_are_followed_through_the_bins_of_a_player() {
    let lab = launched(
        "videotestsrc num-buffers=60 ! video/x-raw,width=320,height=240 ! vp8enc deadline=1 ! webmmux ! filesink location=clip.webm",
    );
    let player = format!("playbin3 uri=file://{} video-sink=fakesink", lab.path("clip.webm"));
    for pipeline in ["filesrc location=clip.webm ! decodebin3 ! fakesink", &player] {
        lab.launch(pipeline);
        let decoded = json!([[60, 60 * 320 * 240 * 3 / 2]]);
        assert_eq!(lab.rows("SELECT buffers_in, bytes_in FROM elements WHERE factory = 'fakesink'"), decoded);
        assert_eq!(
            lab.rows("SELECT buffers_out, bytes_out FROM elements WHERE factory = 'decodebin3'"),
            decoded
        );
        let decoder =
            "SELECT path GLOB '*/decodebin3*/vp8dec0', buffers_in FROM elements WHERE name = 'vp8dec0'";
        assert_eq!(lab.rows(decoder), json!([[1, 60]]));
        assert_eq!(
            lab.number(
                "SELECT count(*) FROM elements WHERE factory = 'identity' AND buffers_in != buffers_out"
            ),
            0
        );
        assert_eq!(lab.findings("unlinked-pad"), json!([]));
        assert!(lab.drawn("dot").contains("I420 320×240 30 fps"));
        lab.run(&["dot", "-Tsvg", "graph"]).exits(0);
    }
}

#[test]
fn names_stay_text_in_both_drawings() {
    let lab = Lab::new().with_gstreamer();
    let name = r#"a<b&c&lt;"\N"#;
    let property = format!("name={}", name.replace('\\', r"\\").replace('"', "\\\""));
    lab.record(&[&launcher(), "-q", "fakesrc", "num-buffers=3", "!", "identity", &property, "!", "fakesink"])
        .exits(0);
    assert_eq!(lab.of_element(name, "path"), json!([format!("pipeline0/{name}")]));
    lab.drawn("dot");
    assert_eq!(lab.run(&["dot", "-Tsvg", "-o", "graphviz.svg", "graph"]).exits(0).err, "");
    lab.drawn("svg");
    for file in ["graphviz.svg", "graph"] {
        assert!(lab.texts(file).lines().any(|line| line == name), "{}", lab.texts(file));
    }
}

#[test]
fn the_user_s_own_tracers_still_run() {
    let mut lab = Lab::new().with_gstreamer();
    lab.set("GST_TRACERS", "latency");
    lab.set("GST_DEBUG", "GST_TRACER:7");
    let ran = lab.launch("fakesrc num-buffers=7 ! identity ! fakesink");
    assert_eq!(ran.err.matches("latency, src-element-id=(string)0x").count(), 7);
    assert_eq!(lab.of_element("identity0", "buffers_in"), json!([7]));
}

#[test]
fn elements_of_a_python_program_are_told_apart_at_the_same_address() {
    let lab = Lab::new().with_gstreamer();
    let script = repository("crates/framelight/tests/programs/short_lived.py");
    lab.record(&["/usr/bin/python3", script.to_str().unwrap()]).exits(0);
    let expected: Value = (0..30).map(|number| json!([format!("pass{number}"), number + 1])).collect();
    assert_eq!(
        lab.rows("SELECT name, buffers_out FROM elements WHERE factory = 'identity' ORDER BY 2"),
        expected
    );
}

#[test]
fn queues_show_their_levels_and_what_they_drop() {
    let lab =
        launched("fakesrc num-buffers=60 ! queue max-size-buffers=5 ! identity sleep-time=5000 ! fakesink");
    assert_eq!(
        lab.of_element("queue0", "mean_level BETWEEN 4 AND 5.2, peak_level IN (5, 6), dropped"),
        json!([1, 1, 0])
    );
    assert_eq!(
        lab.of_element("identity0", "mean_transit_ns > 5e6, asleep_ns > 29e7, cpu_ns < 5e7"),
        json!([1, 1, 1])
    );
    assert_eq!(lab.findings("limiting-element"), json!([["identity0", 1]]));

    lab.launch("fakesrc num-buffers=60 ! queue max-size-buffers=5 leaky=downstream ! identity sleep-time=20000 ! fakesink");
    let passed = lab.number("SELECT buffers_in FROM elements WHERE name = 'fakesink0'");
    assert_eq!(lab.findings("dropped-buffers"), json!([["queue0", 60 - passed]]));
}

#[test]
fn buffers_that_come_too_late_are_counted_where_they_are_dropped() {
    let lab = launched(
        "videotestsrc num-buffers=20 ! video/x-raw,framerate=30/1 ! identity sleep-time=60000 ! videoconvert
         ! fakesink sync=true qos=true max-lateness=20000000",
    );
    assert_eq!(lab.of_element("videoconvert0", "dropped > 5, dropped + buffers_out"), json!([1, 20]));
    assert_eq!(lab.of_element("fakesink0", "late > 0, worst_late_ns > 2e7"), json!([1, 1]));
}

#[test]
fn a_player_in_real_time_has_no_limiter_and_spans_add_up() {
    let lab =
        launched("videotestsrc num-buffers=30 ! video/x-raw,framerate=30/1 ! queue ! fakesink sync=true");
    let whole = lab.report();
    assert!(whole["verdict"].as_str().unwrap().contains("fakesink0 sets the pace"), "{}", whole["verdict"]);
    assert_eq!(whole["capture"]["apis"], json!(["gstreamer"]));

    let middle = (whole["capture"]["duration_ns"].as_f64().unwrap() / 1e9 - 0.5).to_string();
    let part = |flag| lab.framelight(&["report", "out.frl", "--json", flag, &middle]).exits(0).json();
    let figures = |report: &Value| {
        let sink = report["pipeline"]["elements"]
            .as_array()
            .unwrap()
            .iter()
            .find(|element| element["name"] == "fakesink0");
        ["buffers_in", "cpu_ns"].map(|column| sink.unwrap()[column].as_i64().unwrap())
    };
    let [whole, before, after] = [whole, part("--till"), part("--from")].each_ref().map(figures);
    assert!(before[0] > 0 && after[0] > 0 && before[0] + after[0] == 30, "{before:?} {after:?}");
    assert!((before[1] + after[1] - whole[1]).abs() < 10);
    let pushes = "SELECT count(*) FROM slice WHERE name = 'fakesink0' AND extract_arg(arg_set_id, 'debug.activity') = 'push'";
    assert_eq!(lab.perfetto_rows(&["--till", &middle], pushes), json!([[before[0]]]));
    lab.framelight(&["report", "out.frl", "--from", "2", "--till", "1"]).exits(2).says("the span is empty");
}

#[test]
fn gl_calls_lie_inside_the_spans_of_the_elements_that_made_them() {
    let mut lab = Lab::new().with_gstreamer();
    lab.start_x();
    lab.launch("videotestsrc num-buffers=10 ! glupload ! glcolorconvert ! gleffects_sepia name=sepia ! gldownload ! video/x-raw ! fakesink");
    let draws = "SELECT count(*) FROM slice AS call JOIN thread_track AS own ON own.id = call.track_id
        JOIN thread_track AS beside USING (utid) JOIN slice AS span ON span.track_id = beside.id
        WHERE call.name = 'glDrawElements' AND span.name = 'sepia' AND call.ts BETWEEN span.ts AND span.ts + span.dur";
    assert_eq!(lab.perfetto_rows(&[], draws), json!([[10]]));
}

#[test]
fn a_gl_pipelines_elements_calls_and_gpu_ranges_share_one_timeline() {
    let mut lab = Lab::on_x().on_zink().with_gstreamer();
    lab.set("GST_GL_PLATFORM", "glx");
    lab.launch("videotestsrc num-buffers=20 ! glupload ! glcolorconvert ! glimagesink");
    let sql = "SELECT count(DISTINCT call.id) > 15 FROM slice AS call
        JOIN slice AS element ON element.category = 'element' AND call.ts BETWEEN element.ts AND element.ts + element.dur AND element.name = 'sink'
        JOIN slice AS work ON work.category = 'gpu' AND work.ts - call.ts BETWEEN -5e6 AND 100e6
        WHERE call.name = 'glDrawElements'";
    assert_eq!(lab.perfetto_rows(&[], sql), json!([[1]]));
}

#[test]
fn a_sink_with_workers_that_waits_for_the_clock_is_no_limiter() {
    let lab = Lab::on_x().with_gstreamer();
    lab.launch("videotestsrc num-buffers=30 ! video/x-raw,framerate=10/1 ! glimagesink")
        .says("sink sets the pace");
    assert_eq!(lab.findings("limiting-element"), json!([]));
}

#[test]
#[ignore = "needs FRAMELIGHT_SAMPLES"]
fn a_trace_of_gst_instruments_opens_with_the_tee_put_right_given_samples() {
    let packed = sample("gst-instruments/burn-1.gsttrace.xz");
    let lab = Lab::new();
    lab.run(&["sh", "-c", "xz -dc \"$0\" > out.frl", &packed]).exits(0);
    let times = "SELECT name, round(cpu_ns / 1e6), worker_cpu_ns, bytes_in FROM elements WHERE name IN ('head', 'left', 'tail', 'split') ORDER BY 1";
    let row = |name, ms: f64| json!([name, ms, null, 1_292_187]);
    assert_eq!(
        lab.rows(times),
        json!([row("head", 538.0), row("left", 386.0), row("split", 4.0), row("tail", 263.0)])
    );
    lab.run(&["truncate", "-s", "1000000", "out.frl"]).exits(0);
    assert!(lab.framelight(&["report", "out.frl"]).exits(0).says("cut short").out.contains("head"));
}
