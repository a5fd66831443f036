//! Use by process and sensors, from what real machines' kernels printed.

use crate::support::{FRAMELIGHT, Lab, sample};
use framelight_gpu_monitor::drm::fdinfo::Reading;
use serde_json::{Value, json};

impl Lab {
    fn in_own_root(mut self) -> Self {
        self.set("FRAMELIGHT_SYSROOT", &self.path(""));
        self
    }

    fn top(&self) -> Value {
        self.framelight(&["top", "--json", "-P", "0"]).exits(0).json()
    }
}

fn fdinfo(name: &str) -> String {
    std::fs::read_to_string(sample(&format!("fdinfo/{name}.txt"))).unwrap()
}

#[test]
fn with_no_gpu_they_say_so() {
    let lab = Lab::new().in_own_root();
    for words in [
        &["top", "--once"][..],
        &["monitor"],
        &["monitor", "-m", "RenderBasic", "-c", "GpuBusy", "--", "true"],
    ] {
        assert_eq!(lab.framelight(words).exits(2).says("no GPU was found").out, "");
    }
}

#[test]
fn a_client_is_counted_once_however_many_hold_it() {
    let lab = Lab::new().in_own_root();
    let client = |id| {
        format!(
            "drm-driver:\ti915\ndrm-pdev:\t0000:00:02.0\ndrm-client-id:\t{id}\ndrm-engine-render:\t5 ns\ndrm-total-system0:\t9 MiB\ndrm-resident-system0:\t1 KiB\n"
        )
    };
    for (pid, descriptor, id) in [("1", 9, 7), ("40", 3, 7), ("40", 4, 7), ("40", 5, 8), ("41", 3, 7)] {
        lab.write(&format!("proc/{pid}/fdinfo/{descriptor}"), client(id));
    }
    for (pid, name) in [("1", "systemd"), ("40", "game\"\u{1b}[2J"), ("41", "child")] {
        lab.write(&format!("proc/{pid}/comm"), name);
    }
    let processes = &lab.top()["processes"];
    assert_eq!(
        json!([
            processes.as_array().unwrap().len(),
            processes[0]["pid"],
            processes[0]["memory"],
            processes[0]["engines"]
        ]),
        json!([1, 40, { "system0": 2048 }, { "render": 0.0 }])
    );
    let shown = lab
        .run(&[
            "script",
            "-qec",
            &format!("timeout --foreground -s INT 1.5 {FRAMELIGHT} top -P 0.1"),
            "/dev/null",
        ])
        .out;
    assert!(
        shown.contains("▁▁▁")
            && shown.contains("system0 2.00 KiB")
            && !shown.contains("\u{1b}[2J")
            && shown.contains("\u{1b}[?1049l"),
        "{shown:?}"
    );
}

#[test]
#[ignore = "needs FRAMELIGHT_SAMPLES"]
fn each_drivers_fdinfo_gives_its_memory_and_load_given_samples() {
    let other = fdinfo("not-a-client-dmabuf");
    assert_eq!(Reading::parse(&other), None);
    for (name, region, bytes) in [
        ("i915-dg2", "local0", 19848 << 10),
        ("xe-doc", "vram0", 24_567_808),
        ("amdgpu-both-keys", "vram", 45_633_536),
        ("panthor-doc", "memory", 16480 << 10),
    ] {
        assert_eq!(Reading::parse(&fdinfo(name)).unwrap().memory[region], bytes, "{name}");
    }
    // In a second, each counter of time or of cycles gains a quarter of a billion, and xe's total a billion.
    let later = |line: &str| {
        let (key, value) = line.split_once(':').unwrap_or_default();
        let gain = [
            ("drm-engine-capacity", 0),
            ("drm-engine-", 250_000_000),
            ("drm-cycles-", 250_000_000),
            ("drm-total-cycles", 1_000_000_000),
        ]
        .into_iter()
        .find(|(own, _)| key.starts_with(own));
        gain.map_or(format!("{line}\n"), |(_, gain)| {
            format!("{key}: {}\n", value.split_whitespace().next().unwrap().parse::<u64>().unwrap() + gain)
        })
    };
    for (name, engine, percent) in [
        ("i915-doc", "video", 12.5),
        ("i915-dg2", "video-enhance", 12.5),
        ("i915-dg2", "render", 25.0),
        ("xe-doc", "ccs", 6.25),
        ("xe-doc", "rcs", 25.0),
        ("amdgpu-legacy-keys", "gfx", 25.0),
        ("amdgpu-both-keys", "compute", 25.0),
        ("msm", "gpu", 25.0),
        ("panfrost-doc", "vertex-tiler", 25.0),
        ("panthor-doc", "panthor", 25.0),
        ("v3d", "render", 25.0),
        ("amdxdna-npu", "npu-amdxdna", 25.0),
    ] {
        let text = fdinfo(name);
        let [first, mut second, mut back, mut again] = [0, 1, 0, 1].map(|gains| {
            Reading::parse(&if gains > 0 { text.lines().map(later).collect() } else { text.clone() }).unwrap()
        });
        assert_eq!(
            second.advance(&first, 1_000_000_000).get(engine).map(|load| load.of_time),
            Some(Some(percent)),
            "{name}"
        );
        let after_step_back = [
            back.advance(&second, 1_000_000_000)[engine].of_time,
            again.advance(&back, 1_000_000_000)[engine].of_time,
        ];
        assert!(after_step_back.iter().all(|load| load.unwrap_or(0.0) == 0.0), "{name}");
    }
}

#[test]
#[ignore = "needs FRAMELIGHT_SAMPLES"]
fn sensors_are_those_of_real_machines_given_samples() {
    let archive = sample("sysfs/sysfs-snapshots.tar.xz");
    let lab = Lab::new().in_own_root();
    lab.write("sys/class/.keep", "");
    lab.run(&["tar", "-xf", &archive]).exits(0);
    let expect = |expected: Value| {
        let sensors = &lab.top()["gpus"][0]["sensors"];
        for (name, value) in expected.as_object().unwrap() {
            assert_eq!(
                sensors[name].as_f64().map(|own| own as f32),
                value.as_f64().map(|own| own as f32),
                "{name} in {sensors}"
            );
        }
    };
    for (machine, expected) in [
        (
            "amd-rx580",
            json!({ "busy": 11, "vram_used": 536_870_912, "vram_total": 4_294_967_296u64, "power": 41.045, "temperature.edge": 44, "clock": 798.08e6, "fan": 595, "throttled": null }),
        ),
        (
            "amd-rx7800xt",
            json!({ "busy": 2, "power": 32, "temperature.junction": 31, "temperature.mem": 48, "clock": 2011e6, "vram_total": null }),
        ),
        ("amd-phoenix", json!({ "busy": 0, "power": 3.103, "temperature.edge": 25, "clock": 800e6 })),
        ("amd-strixpoint", json!({ "busy": 3, "power": 9.087, "temperature.edge": 38, "clock": 848e6 })),
        ("intel-a380-i915", json!({ "clock": 600e6, "temperature": 55, "power_limit": 55, "busy": null })),
        ("intel-b580-6.16", json!({ "clock": 400e6, "temperature.pkg": 46, "temperature.vram": 48 })),
        ("intel-tigerlake", json!({ "clock": 0, "requested_clock": 1100e6, "power": null })),
    ] {
        lab.run(&["ln", "-sfn", &lab.path(machine), "sys/class/drm"]).exits(0);
        expect(expected);
    }
    lab.run(&["rm", "sys/class/drm"]).exits(0);
    lab.write("sys/class/drm/card0/device/uevent", "DRIVER=amdgpu");
    for (blob, expected) in [
        (
            "gpu_metrics",
            json!({ "busy": 64, "memory_busy": 6, "power": 33, "temperature.edge": 36, "temperature.junction": 49, "clock": 2165e6, "memory_clock": 1e9, "fan": 0, "throttled": 0 }),
        ),
        (
            "gpu_metrics_apu",
            json!({ "busy": 100, "temperature.edge": 81.75, "power": 18.844, "power.gfx": 6.161, "clock": 1040e6, "memory_clock": 687e6, "fan": null, "throttled": 1 }),
        ),
        ("gpu_metrics_rdna3_idle", json!({ "busy": 0, "temperature.junction": 54, "throttled": 0 })),
        ("gpu_metrics_invalid", json!({ "busy": null, "power": null })),
    ] {
        lab.write(
            "sys/class/drm/card0/device/gpu_metrics",
            std::fs::read(sample(&format!("gpu-metrics/{blob}"))).unwrap(),
        );
        expect(expected);
    }
}

#[test]
fn nvidias_gpus_and_processes_come_from_nvml() {
    let mut lab = Lab::new().in_own_root();
    std::fs::rename(lab.compile("fake_nvml.c", &["-shared", "-fPIC"]), lab.path("libnvidia-ml.so.1"))
        .unwrap();
    lab.set("LD_LIBRARY_PATH", &lab.path(""));
    lab.write("sys/class/drm/card1/device/uevent", "DRIVER=nvidia\nPCI_SLOT_NAME=0000:3b:00.0");
    let Value::Object(found) = lab.top() else { panic!() };
    let sensors = json!({ "busy": 61.0, "memory_busy": 17.0, "clock": 1590e6, "memory_clock": 5e9, "power": 42.5, "temperature": 58.0, "throttled": 1.0, "vram_total": 17179869184.0, "vram_used": 1073741824.0 });
    assert_eq!(
        found["gpus"],
        json!([{ "card": "card1", "driver": "nvidia", "model": "NVIDIA T4", "pci_address": "0000:3b:00.0", "is_suspended": false, "sensors": sensors, "throttled_by": ["power"] }])
    );
    assert_eq!(
        [&found["processes"][0]["engines"], &found["processes"][0]["memory"]],
        [&json!({ "sm": 55.0, "enc": 0.0, "dec": 4.0 }), &json!({ "vram": 300 << 20 })]
    );
}
