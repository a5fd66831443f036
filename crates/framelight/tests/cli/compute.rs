//! CUDA against a fake driver, NVIDIA's real libraries with no GPU, and OpenCL on PoCL.

use crate::support::{Lab, repository, run, sample};
use serde_json::{Value, json};

const COMPUTE: &str = "sm__throughput.avg.pct_of_peak_sustained_elapsed";
const MEMORY: &str = "gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed";

/// The folder of a Python package that the tests use, which is installed on first use.
pub fn wheel(requirement: &str) -> String {
    run(std::process::Command::new(repository("tools/python-package")).arg(requirement))
        .exits(0)
        .out
        .trim()
        .into()
}

impl Lab {
    /// Returns `cuda_ranges`.
    pub fn with_fake_cuda(&mut self) -> String {
        let fake = self.compile("fake_cuda.c", &["-shared", "-fPIC"]);
        let headers = wheel("nvidia-nvtx-cu12==12.9.79");
        std::os::unix::fs::symlink(&fake, self.path("libcuda.so.1")).unwrap();
        self.set("LD_LIBRARY_PATH", &self.path(""));
        self.set("FRAMELIGHT_CUPTI", &fake);
        self.workload_with("cuda_ranges", &format!("-I{headers}/nvidia/nvtx/include"))
    }
}

#[test]
fn nvidias_own_library_lists_and_plans_with_no_gpu() {
    let mut lab = Lab::new();
    lab.set(
        "FRAMELIGHT_CUPTI",
        &format!("{}/nvidia/cu13/lib/libcupti.so.13", wheel("nvidia-cuda-cupti==13.0.85")),
    );
    let six = format!(
        "{COMPUTE},{MEMORY},gpu__time_duration.sum,{}",
        ["l1tex", "lts", "dram"].map(|unit| COMPUTE.replace("sm__", &format!("{unit}__"))).join(",")
    );
    for (chip, kinds, passes, parts) in
        [("GH100", [3389, 205, 56], [1, 8, 9], [23, 24]), ("ga102", [2835, 174, 27], [1, 6, 7], [19, 21])]
    {
        let listed = lab.framelight(&["counters", "list", "--chip", chip, "--json"]).exits(0).json();
        assert_eq!(
            listed["sources"][0]["kinds"],
            json!({ "counter": kinds[0], "ratio": kinds[1], "throughput": kinds[2] })
        );
        let plans = ["gpu__time_duration.sum", COMPUTE, &six].map(|metrics| {
            lab.framelight(&["counters", "plan", "--chip", chip, "--metrics", metrics, "--json"])
                .exits(0)
                .json()
        });
        assert_eq!(plans.each_ref().map(|plan| plan["passes"].clone()), passes.map(Value::from));
        assert_eq!([0, 1].map(|unit| plans[2]["metrics"][unit]["parts"].as_array().unwrap().len()), parts);
        assert_eq!(
            [&plans[0]["metrics"][0]["unit"], &plans[0]["metrics"][0]["sums"]],
            [&json!("ns"), &json!(true)]
        );
    }
    for (chip, metric, remedy) in [
        ("GH1000", COMPUTE, "GH100, "),
        ("GH100", "sm__throughput", COMPUTE),
        ("GH100", "sm__nonsense.sum", "counters list"),
    ] {
        lab.framelight(&["counters", "plan", "--chip", chip, "--metrics", metric]).exits(2).says(remedy);
    }
}

#[test]
fn a_real_nvtx_clients_ranges_are_recorded() {
    let mut lab = Lab::new();
    lab.set("PYTHONPATH", &wheel("nvtx==0.2.13"));
    let script = "import nvtx, time\nlong = nvtx.start_range('épique')\nwith nvtx.annotate('F'):\n with nvtx.annotate('A', domain='own'): time.sleep(0.02)\n nvtx.mark('M')\nnvtx.end_range(long)";
    lab.record(&["python3", "-c", script]).exits(0);
    assert_eq!(
        lab.rows("SELECT path, dur_ns >= 20e6 FROM ranges ORDER BY id"),
        json!([["épique", 1], ["F", 1], ["F/A", 1], ["F/M", 0]])
    );
    assert_eq!(lab.number("SELECT count(*) FROM findings"), 0);
}

#[test]
fn kernels_copies_and_their_ranges_are_on_the_timeline_with_samples_by_line() {
    let mut lab = Lab::new();
    let program = lab.with_fake_cuda();
    lab.record_with(&["--sample-kernels"], &[&*program, "_Z4spinPf", "_Z4spinPf"])
        .exits(0)
        .says("spin (spin.cu:7)");
    let expected = json!([
        ["F", "label", 1, 1],
        ["F/host to device/copy", "copy", 1, 1],
        ["F/A", "label", 1, 1],
        ["F/A/spin/dispatch", "dispatch", 2, 1]
    ]);
    assert_eq!(lab.rows("SELECT path, kind, count(*), min(gpu_dur_ns >= 1e6 AND gpu_start_ns - start_ns BETWEEN 0 AND 1e9) FROM ranges GROUP BY path ORDER BY min(id)"), expected);
    assert_eq!(lab.rows("SELECT DISTINCT api, name, args ->> 'kernel', result FROM calls JOIN ranges ON calls.id = first_call WHERE kind = 'dispatch'"), json!([["cuda", "cuLaunchKernel", "_Z4spinPf", 0]]));
    assert_eq!(
        lab.rows("SELECT kernel, file, line, reason, samples FROM kernel_samples"),
        json!([["spin", "/src/spin.cu", 7, "math_pipe_throttle", 60]])
    );
    assert_eq!(lab.perfetto_rows(&[], "SELECT count(*) FROM slice WHERE category = 'gpu'"), json!([[5]]));
}

#[test]
fn a_range_adds_its_kernels_counts_and_weighs_their_sub_units_by_time() {
    let mut lab = Lab::new();
    let program = lab.with_fake_cuda();
    let values = "a sm__throughput 90\na sm__issue_active 90\na sm__inst_executed 5\na gpu__time_duration 3000\n\
        b sm__throughput 80\nb sm__pipe_fp64_cycles_active 80\nb sm__inst_executed 7\nb gpu__time_duration 1000\n";
    std::fs::write(lab.path("values"), values).unwrap();
    let metrics = format!("{COMPUTE},{MEMORY},sm__inst_executed.sum,gpu.dispatches");
    assert_eq!(lab.profile(&["--metrics", &metrics, "--", &program, "a", "b"]).json()["passes"], 2);
    assert_eq!(
        lab.metrics_of("label", &[COMPUTE, "sm__inst_executed.sum", "gpu.dispatches"]),
        json!([["F", 67.5, 12, 2], ["F/A", 67.5, 12, 2]])
    );
    assert_eq!(
        lab.rows("SELECT round(value, 2) FROM range_metrics WHERE name = 'launch.waves' AND range_id = 0"),
        json!([[12.19]])
    );
    lab.profile(&["--kernel", "b", "--", &program, "a", "b"]);
    assert_eq!(
        lab.rows("SELECT limiter FROM ranges WHERE kind = 'dispatch' ORDER BY id"),
        json!([[null], ["compute"]])
    );
}

#[test]
#[ignore = "needs FRAMELIGHT_SAMPLES"]
fn verdicts_are_those_of_nsight_compute_given_samples() {
    let cases = sample("speed-of-light/cases.csv");
    let mut lab = Lab::new();
    let cases = std::fs::read_to_string(cases).unwrap();
    let program = lab.with_fake_cuda();
    let rows: Vec<Vec<_>> = cases.lines().skip(1).map(|line| line.split(',').collect()).collect();
    let lines = |row: &Vec<&str>| {
        [("sm__throughput", 2), ("gpu__compute_memory_throughput", 3), (row[5], 6), (row[7], 8)]
            .map(|(name, column)| format!("{} {name} {}\n", row[0], row[column]))
    };
    std::fs::write(lab.path("values"), rows.iter().flat_map(lines).collect::<String>()).unwrap();
    lab.profile(&["--", &program].into_iter().chain(rows.iter().map(|row| row[0])).collect::<Vec<_>>());
    let found = lab.rows("SELECT limiter, limiter_evidence FROM ranges WHERE kind = 'dispatch' ORDER BY id");
    assert_eq!(rows.len(), 6);
    for (place, row) in rows.iter().enumerate() {
        let limiter = &found[place][0];
        let evidence = found[place][1].as_str().unwrap();
        assert!(
            limiter == row[10]
                && evidence.contains(&format!("{} is near its peak", row[11])) == (row[9] == "high")
                && evidence.contains(row[5])
                && evidence.contains(row[7]),
            "{row:?}: {evidence}"
        );
    }
}

#[test]
fn a_missing_library_or_permission_gives_its_remedy_and_the_program_runs() {
    let mut lab = Lab::new();
    let program = lab.with_fake_cuda();
    lab.set("FAKE_ERROR", "cuptiRangeProfilerEnable 35");
    lab.profile(&["--", &program]).says("NVreg_RestrictProfilingToAdminUsers=0");
    assert_eq!(lab.number("SELECT gpu_dur_ns FROM ranges WHERE kind = 'dispatch'"), 1_000_000);
    lab.set("FAKE_ERROR", "cuptiSubscribe 39");
    lab.record(&[&program]).exits(0).says("PyTorch");
    lab.set("FRAMELIGHT_CUPTI", "/nowhere/libcupti.so");
    lab.record(&[&program]).exits(0).says("pip install");
    lab.framelight(&["counters", "plan", "--chip", "GH100", "--metrics", COMPUTE])
        .exits(2)
        .says("pip install");
}

#[test]
fn opencl_kernels_have_the_times_of_their_events() {
    let lab = Lab::new();
    let program = lab.compile("opencl_kernels.c", &["-lOpenCL"]);
    let alone = lab.run(&[&program]).exits(0);
    let ran = lab.record(&[&program]).exits(0).says("grind/dispatch");
    assert_eq!(ran.printed("result"), alone.printed("result"));
    assert_eq!(
        lab.rows("SELECT path, count(gpu_dur_ns) FROM ranges GROUP BY path ORDER BY min(id)"),
        json!([["grind/dispatch", 3], ["bump/dispatch", 2], ["ReadBuffer/copy", 1]])
    );
    assert_eq!(lab.number("SELECT gpu_dur_ns FROM ranges WHERE id = 4").to_string(), ran.printed("last_ns"));
    assert_eq!(lab.rows("SELECT api, count(*), max(args ->> 'work_dim'), max(result) FROM calls WHERE name = 'clEnqueueNDRangeKernel'"), json!([["opencl", 5, 1, 0]]));
    assert_eq!(lab.number("SELECT max(gpu_start_ns + gpu_dur_ns) < (SELECT start_ns + dur_ns FROM calls WHERE name = 'clEnqueueReadBuffer') + 2e6 FROM ranges"), 1);
}
