//! Recordings of Intel's OA unit, against Debian's reader and against the sums that they were made from.

use crate::support::{Lab, Ran, repository, sample};
use framelight_gpu_monitor::oa::{Definitions, Device, EngineCounts, Topology};
use serde_json::{Value, json};
use std::collections::BTreeMap;

impl Lab {
    pub fn with_own_metrics(mut self) -> Self {
        self.set("FRAMELIGHT_METRICS", repository("workloads/metrics").to_str().unwrap());
        self
    }

    /// Returns their folder.
    pub fn install_intels_metrics(&self) -> String {
        let installed = self
            .framelight(&["counters", "install", &sample("intel-oa/oa-xml.tar.xz"), "--json"])
            .exits(0)
            .json();
        assert_eq!(installed["files"], 28);
        installed["folder"].as_str().unwrap().into()
    }

    fn make_recording(&self, arguments: &[&str]) -> Ran {
        self.run(&[&[&*self.workload("oa_recording"), "out.frl"], arguments].concat()).exits(0)
    }

    pub fn totals(&self) -> BTreeMap<String, Value> {
        let rows = self.rows("SELECT name, value FROM counter_totals");
        rows.as_array().unwrap().iter().map(|row| (row[0].as_str().unwrap().into(), row[1].clone())).collect()
    }

    /// Returns how many values were compared. The reader's differences wrap where they are negative.
    fn compare_with_reader(&self, printed: &str) -> usize {
        let theirs: BTreeMap<_, _> =
            printed.lines().filter_map(|line| line.strip_prefix("   ")?.split_once(": ")).collect();
        let ours = self.totals();
        let has_wrapped =
            |text: &str| text.parse::<f64>().unwrap().abs() > if text.contains('.') { 1e9 } else { 1e15 };
        let set: String = printed.lines().take(2).collect();
        let mut compared = 0;
        for (name, text) in theirs {
            if has_wrapped(text) {
                continue;
            }
            let own = ours.get(name).unwrap_or_else(|| panic!("{name} is missing: {printed}"));
            let value: f64 = text.parse().unwrap();
            let slack = if text.contains('.') { 1e-6 + value * 1e-9 } else { 0.0 };
            assert!((own.as_f64().unwrap() - value).abs() <= slack, "{set}: {name} is {own}, not {text}");
            compared += 1;
        }
        compared
    }
}

#[test]
#[ignore = "needs FRAMELIGHT_SAMPLES"]
fn every_equation_of_intels_parses_and_has_a_value_given_samples() {
    let lab = Lab::new();
    let folder = lab.install_intels_metrics();
    let topology = Topology { slices: vec![0xff; 8], execution_units: 512 };
    let device = Device {
        id: 0x9a49,
        timestamp_hz: 19_200_000,
        max_hz: 1 << 30,
        topology,
        engines: Some(EngineCounts { compute: 1, copy: 1 }),
        ..Device::default()
    };
    let sums = std::array::from_fn(|place| 1_000_000_007 * (90 - place as u64));
    let mut count = 0;
    for file in std::fs::read_dir(folder).unwrap() {
        for set in Definitions::read(&file.unwrap().path()).unwrap().sets(&device).unwrap() {
            let values = set.evaluate(&sums);
            let missing: Vec<_> = set
                .described
                .counters
                .iter()
                .zip(values)
                .filter(|(_, value)| value.is_none())
                .map(|(counter, _)| &counter.name)
                .collect();
            assert!(missing.is_empty(), "{}: {missing:?}", set.title);
            count += 1;
        }
    }
    assert_eq!(count, 3151);
}

#[test]
#[ignore = "needs FRAMELIGHT_SAMPLES"]
fn totals_are_those_of_debians_reader_given_samples() {
    let lab = Lab::new();
    let folder = lab.install_intels_metrics();
    for (chip, least) in [("hsw", 250), ("sklgt2", 500), ("icl", 400), ("tglgt2", 400)] {
        let xml = std::fs::read_to_string(format!("{folder}/oa-{chip}.xml")).unwrap();
        let mut compared = 0;
        for set in
            xml.split("<set ").skip(1).filter_map(|set| set.split("symbol_name=\"").nth(1)?.split('"').next())
        {
            lab.make_recording(&[chip, set, "50", "1000"]);
            compared += lab.compare_with_reader(&lab.run(&["i915-perf-reader", "-c", "all", "out.frl"]).out);
        }
        assert!(compared >= least, "{chip}: {compared}");
    }
    for (name, count) in [("kblgt2-RenderBasic", 52), ("tglgt2-TestOa", 13)] {
        let file = |ending| std::fs::read(sample(&format!("intel-oa/synthetic-{name}.{ending}"))).unwrap();
        lab.write("out.frl", file("record"));
        assert_eq!(lab.compare_with_reader(&String::from_utf8(file("reader.txt")).unwrap()), count);
    }
}

#[test]
fn totals_stay_right_through_many_wraps_in_each_kind_of_file() {
    let lab = Lab::new().with_own_metrics();
    for chip in ["tglgt2", "tglgt2-xe", "bmg"] {
        // Over five hours, in which the timestamp wraps 89 times.
        let truth = lab.make_recording(&[chip, "Plain", "20000", "1000000"]);
        let totals = lab.totals();
        let number = |key| json!(truth.printed(key).parse::<u64>().unwrap());
        assert_eq!(
            [&totals["GpuTime"], &totals["GpuCoreClocks"], &totals["First"]],
            [&json!(19_999_000_000_000u64), &number("clocks"), &number("a0")]
        );
        assert!(!totals.contains_key("OfThirdSlice"));
        assert_eq!(
            lab.rows("SELECT count(*), sum(value), max(time_ns) FROM counter_samples WHERE name = 'First'"),
            json!([[19_999, number("a0"), 19_998_000_000_000u64]])
        );
    }
}

#[test]
fn a_cut_recording_gives_what_is_whole_and_a_loss_is_a_gap() {
    let lab = Lab::new().with_own_metrics();
    let truth = lab.make_recording(&["tglgt2", "Plain", "60", "1000"]);
    lab.make_recording(&["tglgt2", "Plain", "61", "1000"]);
    let whole = std::fs::read(lab.path("out.frl")).unwrap();
    lab.write("out.frl", &whole[..whole.len() - 100]);
    lab.framelight(&["report", "out.frl"]).exits(0).says("cut short");
    assert_eq!(lab.totals()["First"].to_string(), truth.printed("a0"));

    let truth = lab.make_recording(&["tglgt2", "Plain", "100", "1000", "10", "45"]);
    assert_eq!(lab.totals()["First"].to_string(), truth.printed("a0"));
    assert_eq!(
        lab.rows(
            "SELECT time_ns, dur_ns, value FROM counter_samples WHERE name = 'First' AND ifnull(value, 0) = 0"
        ),
        json!([[44_000_000, 21_000_000, null]])
    );
    assert_eq!(lab.rows("SELECT kind FROM findings"), json!([["lost-reports"]]));
    assert_eq!(lab.report()["counters"]["reasons"], json!({ "timer": 91, "context-switch": 9 }));
    assert_eq!(
        lab.rows("SELECT context, dur_ns / 1000000 FROM gpu_contexts LIMIT 6"),
        json!([[16, 10], [17, 10], [18, 10], [16, 10], [17, 4], [17, 5]])
    );
    let sql = "SELECT count(*), (SELECT count(*) FROM slice) FROM counter JOIN counter_track ON counter_track.id = track_id WHERE name = 'First'";
    assert_eq!(lab.perfetto_rows(&[], sql), json!([[98, 12]]));
}

#[test]
fn missing_definitions_say_how_to_get_them() {
    let lab = Lab::new();
    lab.make_recording(&["tglgt2", "Plain", "3", "1000"]);
    lab.framelight(&["report", "out.frl"]).exits(2).says("framelight counters install");
    lab.write("cut/oa-tglgt2.xml", "<metrics><set></set><se");
    lab.framelight(&["counters", "install", "cut"]).exits(2).says("cut short");
    lab.framelight(&["counters", "install", "out.frl"]).exits(2).says("archive.mesa3d.org");
    let own = std::fs::read_to_string(repository("workloads/metrics/oa-tglgt2.xml")).unwrap();
    lab.write("mesa/src/intel/perf/oa-tglgt2.xml", format!("\u{feff}{}", own.replace('\n', "\r\n")));
    lab.framelight(&["counters", "install", "mesa"]).exits(0);
    assert_eq!(lab.totals()["Units"], 96);
    lab.write(
        "mesa/src/intel/perf/oa-tglgt2.xml",
        own.replacen("<counter", &format!("{}<counter", "<a>".repeat(500_000)), 1),
    );
    lab.framelight(&["counters", "install", "mesa"]).exits(0);
    lab.framelight(&["report", "out.frl"]).exits(2).says("nest more than 32 deep");
}
