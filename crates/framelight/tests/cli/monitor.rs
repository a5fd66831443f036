//! Live counters, here and through `serve`, against a fake of the kernel.

use crate::support::{FRAMELIGHT, Lab, Ran, Server, run, signal, wait_until};
use rustix::process::Signal;
use serde_json::json;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::symlink;
use std::process::Stdio;

impl Lab {
    pub fn with_fake_intel(mut self, chip: &str) -> Self {
        let driver = if chip.ends_with("xe") || chip == "bmg" { "xe" } else { "i915" };
        for (file, text) in [
            ("card0/device/uevent", &*format!("DRIVER={driver}\nPCI_SLOT_NAME=0000:00:02.0\n")),
            ("card0/device/drm/renderD128/dev", "1:3"),
            ("card0/metrics/.keep", ""),
            ("card0/gt_min_freq_mhz", "300"),
            ("card0/gt_act_freq_mhz", "1000"),
            ("card0/gt_max_freq_mhz", "1300"),
            ("renderD128/device/vendor", "0x8086"),
            ("renderD128/device/device", "0x9a49"),
            ("../../dev/char/.keep", ""),
            ("../../../dev/dri/.keep", ""),
            ("../../../proc/sys/dev/i915/oa_max_sample_rate", "100000"),
        ] {
            self.write(&format!("sys/class/drm/{file}"), text);
        }
        symlink("/dev/null", self.path("dev/dri/renderD128")).unwrap();
        symlink(self.path("sys/class/drm/card0"), self.path("sys/dev/char/1:3")).unwrap();
        let fake = self.compile("fake_intel.c", &["-shared", "-fPIC"]);
        self.set("FRAMELIGHT_SYSROOT", &self.path(""));
        self.set("FAKE_CHIP", chip);
        self.set("LD_PRELOAD", &fake);
        self
    }

    fn monitor(&self, flags: &str) -> Ran {
        self.framelight(&["monitor"].into_iter().chain(flags.split(' ')).collect::<Vec<_>>())
    }

    /// With its URL.
    pub fn serve(&self) -> (Server, String) {
        let mut server = self
            .command(&[FRAMELIGHT, "serve", "--port", "0"])
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let url = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        (Server(server), url)
    }

    fn configs(&self) -> usize {
        std::fs::read_dir(self.path("sys/class/drm/card0/metrics")).unwrap().count() - 1
    }
}

/// The rows after the header, of which an empty cell is `None`.
fn figures(csv: &str) -> Vec<Vec<Option<f64>>> {
    csv.lines().skip(1).map(|line| line.split(',').map(|cell| cell.parse().ok()).collect()).collect()
}

#[track_caller]
fn assert_near(rows: &[Vec<Option<f64>>], expected: &[f64]) {
    let is_near = |row: &Vec<Option<f64>>| {
        row.len() == expected.len()
            && row.iter().zip(expected).all(|(value, own)| (value.unwrap() / own - 1.0).abs() < 1e-3)
    };
    assert!(rows.len() >= 3 && rows.iter().all(is_near), "{rows:?}");
}

fn recorded_by_debians_recorder() -> Lab {
    let lab = Lab::new().with_fake_intel("tglgt2");
    lab.run(&["timeout", "-s", "INT", "1", "i915-perf-recorder", "-m", "RenderBasic", "-o", "out.frl"])
        .exits(124);
    lab
}

#[test]
fn debians_recorder_runs_on_the_fake() {
    let lab = recorded_by_debians_recorder();
    let printed = lab.run(&["i915-perf-reader", "-c", "AvgGpuCoreFrequency", "out.frl"]).exits(0).out;
    assert!(printed.contains("hw_id=0x11") && printed.contains("AvgGpuCoreFrequency: 1000000"), "{printed}");
}

#[test]
#[ignore = "needs FRAMELIGHT_SAMPLES"]
fn the_file_of_debians_recorder_agrees_with_monitor_given_samples() {
    let lab = recorded_by_debians_recorder();
    lab.install_intels_metrics();
    let loaded = lab.configs();
    let totals = lab.totals();
    let names = ["AvgGpuCoreFrequency", "GpuBusy", "Sampler00Busy"];
    let live = lab.monitor(&format!("-m RenderBasic -c {} -P 0.05 -d 0.3", names.join(","))).exits(0);
    assert_near(&figures(&live.out), &names.map(|name| totals[name].as_f64().unwrap()));
    assert_eq!(lab.configs(), loaded);
}

#[test]
fn monitor_prints_plain_rows_through_either_driver_and_tidies_up() {
    for chip in ["tglgt2", "tglgt2-xe", "bmg"] {
        let lab = Lab::new().with_own_metrics().with_fake_intel(chip);
        let ran = lab
            .framelight(&[
                "monitor",
                "-m",
                "plain",
                "-c",
                "GpuBusy,AvgGpuCoreFrequency,Units",
                "-P",
                "0.05",
                "--",
                "sh",
                "-c",
                "echo own; sleep 0.3",
            ])
            .exits(0)
            .says("own");
        assert!(ran.out.starts_with("GpuBusy,AvgGpuCoreFrequency,Units\n"));
        assert_near(&figures(&ran.out), &[50.0, 1e9, if chip == "bmg" { 64.0 } else { 96.0 }]);
        assert_near(&figures(&lab.monitor("-c GpuTime -P 0.00002 -d 0.05").exits(0).out), &[13_333.0]);
        assert_eq!(lab.configs(), 0);
    }
}

#[test]
fn a_terminal_gets_units_and_gputops_flags_work() {
    let lab = Lab::new().with_own_metrics().with_fake_intel("tglgt2");
    let command = format!("{FRAMELIGHT} monitor -m Plain -c AvgGpuCoreFrequency,GpuBusy -M -P 0.05 -d 0.2");
    let shown = lab.run(&["script", "-qec", &command, "/dev/null"]).exits(0).out.replace(' ', "");
    assert_eq!(
        shown.lines().take(5).collect::<Vec<_>>(),
        ["AvgGpuCoreFrequency,GpuBusy", "(Hz),(%)", "1.30GHz,100.0%", "", "1.00GHz,50.0%"]
    );
    lab.monitor("-c Units,Timestamp -N -o rows -O said -P 0.05 -w 0.2 -- echo own").exits(0);
    let read = |name| std::fs::read_to_string(lab.path(name)).unwrap();
    assert!(
        read("said") == "own\n"
            && read("rows").lines().count() >= 3
            && read("rows").lines().all(|line| line.starts_with("96,"))
    );
    assert!(
        lab.monitor("-m list").exits(0).out.contains("Other")
            && lab.monitor("-m Other -c list").exits(0).out.contains("Second")
    );
    assert_eq!(lab.monitor("--json -P 0.02 -d 0.1").exits(0).json()[0]["clock"], 1_000_000_000);
}

#[test]
fn lost_reports_are_a_gap_and_never_zeros() {
    for chip in ["tglgt2", "bmg"] {
        let mut lab = Lab::new().with_own_metrics().with_fake_intel(chip);
        lab.set("FAKE_LOSS", "1");
        let rows =
            figures(&lab.monitor("-c Timestamp,GpuBusy -P 0.02 -d 0.5").exits(0).says("lost 1 time").out);
        let gaps: Vec<_> = rows
            .windows(2)
            .filter(|pair| pair[0][1].is_none())
            .map(|pair| ((pair[1][0].unwrap() - pair[0][0].unwrap()) / 1e7).round())
            .collect();
        assert!(
            gaps == [10.0] && rows.iter().filter_map(|row| row[1]).all(|busy| (busy - 50.0).abs() < 0.1),
            "{rows:?}"
        );
    }
}

#[test]
fn a_refusal_names_what_lifts_it() {
    let mut lab = Lab::new().with_own_metrics().with_fake_intel("tglgt2");
    lab.monitor("-m Plane").exits(2).says("Plain");
    lab.monitor("-m Plain -c GpuBuzy").exits(2).says("GpuBusy");
    lab.monitor("-m Plain -P 0.000002").exits(2).says("oa_max_sample_rate");
    lab.run(&["flock", "unit", FRAMELIGHT, "monitor", "-m", "Plain"]).exits(2).says("one set at a time");
    // Its own standard input is the fake GPU's node, and a process may always reach its own descriptors.
    let of_context = |id: u32| {
        lab.run(&[
            "sh",
            "-c",
            &format!("exec {FRAMELIGHT} monitor -c GpuBusy -P 0.02 -d 0.1 --context $$:{id}"),
        ])
    };
    assert_near(&figures(&of_context(1).exits(0).out), &[50.0]);
    of_context(7).exits(2).says("context's number");
    lab.set("FAKE_PARANOID", "1");
    lab.record_with(&["--counters", "Plain"], &["true"]).exits(125).says("dev.i915.perf_stream_paranoid=0");
    lab.set("FAKE_CHIP", "tglgt2-xe");
    lab.write("sys/class/drm/card0/device/uevent", "DRIVER=xe");
    lab.monitor("-m Plain").exits(2).says("dev.xe.observation_paranoid=0");
    assert_eq!(lab.configs(), 0);
}

#[test]
fn recorded_samples_are_on_the_clock_of_the_calls() {
    let mut lab = Lab::new().with_own_metrics().with_fake_intel("tglgt2");
    lab.set("FAKE_UNSTEADY", "1");
    // Long enough for the clocks to be tied again, twice.
    lab.record_with(
        &["--counters", "GpuBusy,GpuTime", "--counter-period", "0.001"],
        &["sh", "-c", "\"$0\" 30 && sleep 2.2", &lab.workload("ranges_gl")],
    )
    .exits(0)
    .says("GpuBusy 50.0%");
    let sql = "SELECT min(time_ns) < (SELECT min(start_ns) FROM calls), max(time_ns + dur_ns) > (SELECT max(start_ns) FROM calls), count(DISTINCT name) FROM counter_samples";
    assert_eq!(lab.rows(sql), json!([[1, 1, 2]]));
    // The fake's contexts take turns at each 20 ms of CLOCK_MONOTONIC, give or take a constant and a report.
    let origin_ns = framelight_capture::Capture::open(lab.path("out.frl").as_ref())
        .unwrap()
        .facts()
        .recording
        .origin_monotonic_ns;
    let offset_ns = (5u64 << 32) % 384_000 * 1_000_000_000 / 19_200_000;
    let late = lab.number(&format!("SELECT max((start_ns + {origin_ns} + {offset_ns} + 1000000) % 20000000) FROM gpu_contexts WHERE rowid > 1"));
    assert!(
        late < 3_000_000 && lab.report()["capture"]["processes"].as_array().unwrap().len() == 1,
        "{late}"
    );
}

#[test]
fn nvidias_counters_are_sampled_against_time() {
    let mut lab = Lab::new();
    let program = lab.with_fake_cuda();
    let metric = "sm__inst_executed.sum";
    lab.record_with(&["--counters", "sm__throughput.avg.pct_of_peak_sustained_elapsed"], &["true"])
        .exits(125)
        .says("7 passes");
    lab.write("values", "device sm__inst_executed 42\n");
    lab.record_with(
        &["--counters", metric, "--counter-period", "0.001"],
        &["sh", "-c", &format!("{program}; sleep 0.1")],
    )
    .exits(0);
    assert_eq!(
        lab.rows("SELECT DISTINCT name, value, dur_ns FROM counter_samples WHERE time_ns > 0"),
        json!([[metric, 42, 1_000_000]])
    );
    assert_eq!(
        lab.number(
            "SELECT value % 42 = 0 AND value >= (SELECT sum(value) FROM counter_samples) FROM counter_totals"
        ),
        1
    );
}

#[test]
fn clients_of_serve_need_only_its_token_and_keep_what_they_have() {
    let mut lab = Lab::new().with_own_metrics().with_fake_intel("tglgt2");
    let (server, url) = lab.serve();
    lab.set("FAKE_PARANOID", "1");
    lab.set("FRAMELIGHT_SYSROOT", "/nowhere");
    let (address, token) = url.trim_start_matches("http://").split_once("/?token=").unwrap();
    assert!(address.starts_with("127.0.0.1:"));
    lab.monitor(&format!("--connect {address}")).exits(2).says("FRAMELIGHT_TOKEN");
    lab.monitor(&format!("--connect {address}?token=wrong")).exits(2).says("Refused");
    lab.set("FRAMELIGHT_TOKEN", token);
    assert_eq!(
        lab.framelight(&["top", "--json", "-P", "0.1", "--connect", &url]).exits(0).json()["gpus"][0]["sensors"]
            ["clock"],
        1e9
    );
    assert_eq!(
        lab.monitor(&format!("--connect {url} -m Other -P 0.02 -d 0.1")).exits(0).out.lines().next(),
        Some("Timestamp,Second")
    );

    // One client that has stopped, and one that never finishes asking or reads nothing, hold nobody up.
    let follower = |file| {
        lab.command(&[
            FRAMELIGHT,
            "monitor",
            "--connect",
            &url,
            "-m",
            "Plain",
            "-c",
            "GpuBusy",
            "-P",
            "0.02",
            "-o",
            file,
        ])
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
    };
    let rows = |file| figures(&std::fs::read_to_string(lab.path(file)).unwrap_or_default());
    let stopped = follower("kept");
    let mut silent = std::net::TcpStream::connect(address).unwrap();
    write!(silent, "GET /?token={token} HTTP/1.1\r\nHost: localhost\r\n\r\nGET /api").unwrap();
    wait_until("it has rows", || rows("kept").len() > 3);
    signal(stopped.id(), Signal::STOP);
    let (host, port) = address.split_once(':').unwrap();
    assert_near(
        &figures(
            &lab.monitor(&format!("-H {host} -p {port} -m Plain -c AvgGpuCoreFrequency -P 0.02 -d 0.3"))
                .exits(0)
                .out,
        ),
        &[1e9],
    );
    lab.monitor(&format!("--connect {url} -m Other")).exits(2).says("one set at a time");
    let scraped = run(&mut lab.command(&[
        "curl",
        "-sS",
        "--noproxy",
        "*",
        "-H",
        &format!("Authorization: Bearer {token}"),
        &format!("http://{address}/metrics"),
    ]))
    .exits(0)
    .out;
    assert!(
        scraped
            .contains("\nframelight_gpu_clock_hertz{card=\"card0\",driver=\"i915\",part=\"\"} 1000000000\n")
            && scraped.contains("name=\"GpuBusy\",unit=\"percent\"} "),
        "{scraped}"
    );

    signal(stopped.id(), Signal::CONT);
    wait_until("it has caught up", || rows("kept").len() > 20);
    drop(server);
    Ran::from(stopped.wait_with_output().unwrap()).exits(2).says("are kept").says("does not answer");
    assert_near(&rows("kept"), &[50.0]);
    assert_eq!(lab.configs(), 0);
}
