//! A panic in the probe ends the recording of calls, and not the program.
//!
//! The probe panics when it cannot allocate. So each test refuses one allocation after another, which makes
//! it panic in many different places, and with locks held.

use crate::support::{Lab, Ran, repository};

const NOTICE: &str = "the probe failed and turned itself off (memory allocation of";

/// Records the program, whose probe is refused the allocation with this number.
fn record_starved(lab: &Lab, flags: &[&str], program: &[&str], allocation: u32) -> Ran {
    let library = lab.path("starve_probe");
    let script = format!(r#"REFUSED_ALLOCATION={allocation} LD_PRELOAD="$LD_PRELOAD:{library}" exec "$@""#);
    lab.record_with(flags, &[&["sh", "-c", &script, "sh"], program].concat())
}

fn without_times(output: &str) -> Vec<&str> {
    output.split_whitespace().filter(|word| !word.contains("_ns=")).collect()
}

fn assert_survives(lab: &Lab, flags: &[&str], program: &[&str], allocations: &[u32]) {
    lab.compile("starve_probe.c", &["-shared", "-fPIC", "-ldl"]);
    let alone = lab.run(program).exits(0);
    for &allocation in allocations {
        let recorded = record_starved(lab, flags, program, allocation).exits(0);
        assert!(recorded.err.contains(NOTICE), "allocation {allocation}: {}", recorded.err);
        assert_eq!(without_times(&recorded.out), without_times(&alone.out), "allocation {allocation}");
    }
}

#[test]
fn each_gl_call_still_reaches_the_driver_once_and_the_capture_says_what_happened() {
    let lab = Lab::new();
    let program = lab.workload("loading");
    assert_survives(&lab, &["--check", "--replayable"], &[&program, "linked"], &[1, 2, 3, 10, 100, 400]);
    lab.framelight(&["report", "out.frl"]).exits(0).says(NOTICE);
    assert!(lab.number("SELECT count(*) FROM calls") > 0);
}

#[test]
fn vulkan_goes_on_through_the_layer() {
    let lab = Lab::new();
    let program = lab.workload("ranges_vk");
    // The third is the layer's table of instances, for want of which `vkCreateInstance` fails.
    assert_survives(&lab, &[], &[&program, "20"], &[1, 2, 4, 6, 9, 14, 22, 30, 38, 46]);
}

#[test]
fn the_sdk_takes_the_objects_that_it_could_not_make() {
    let lab = Lab::new();
    let include = repository("crates/sdk/include");
    let source = repository("crates/sdk/examples/engine.c");
    lab.run(&["cc", "-o", "engine", "-I", include.to_str().unwrap(), source.to_str().unwrap()]).exits(0);
    assert_survives(&lab, &[], &["./engine"], &[1, 2, 3, 4, 5, 6]);
}

#[test]
fn opencl_goes_on_through_the_layer() {
    let lab = Lab::new();
    let program = lab.compile("opencl_kernels.c", &["-lOpenCL"]);
    assert_survives(&lab, &[], &[&program], &[2, 3, 4, 5]);
}

#[test]
fn cuda_and_nvtx_go_on() {
    let mut lab = Lab::new();
    let program = lab.with_fake_cuda();
    assert_survives(&lab, &[], &[&program], &[2, 5, 10, 20, 40]);
}

#[test]
fn a_pipeline_still_gets_its_threads() {
    let lab = Lab::new().with_gstreamer();
    let pipeline = "gst-launch-1.0 -q fakesrc num-buffers=50 ! queue ! fakesink";
    assert_survives(&lab, &[], &Vec::from_iter(pipeline.split(' ')), &[2, 3, 4]);
}
