//! Each released environment variable still has its effect.

use super::{command, framelight, lab_with_captures, lab_with_gpu, start_server, words};
use crate::support::{Lab, Ran, repository, run, wait_until};
use std::fs;
use std::path::Path;

fn with_variable(lab: &Lab, name: &str, value: &str, line: &str) -> Ran {
    run(command(lab, &words(line)).env(name, value))
}

#[test]
fn variables_that_name_an_input_are_read() {
    let lab = lab_with_captures();
    let absent = lab.path("absent");
    for (name, line) in [
        ("FRAMELIGHT_CUPTI", "counters list --chip GH100"),
        ("FRAMELIGHT_PROBE", "record -o out.frl true"),
        ("BUGLE_FILTERS", "stats format-1-gl.frl --chain any"),
        ("BUGLE_STATISTICS", "stats format-1-gl.frl"),
    ] {
        with_variable(&lab, name, &absent, line).says(&absent);
    }
    lab.write_bugle("filters", "chain present {}");
    with_variable(&lab, "BUGLE_CHAIN", "absent", "record -o out.frl true").says("no such chain absent");
}

#[test]
fn variables_lead_to_a_gpu_its_metrics_and_its_server() {
    // This lab sets FRAMELIGHT_SYSROOT and FRAMELIGHT_METRICS.
    let mut lab = lab_with_gpu();
    assert!(framelight(&lab, "monitor -m list").exits(0).out.contains("Plain"));

    lab.set("FRAMELIGHT_TOKEN", "chosen");
    let (_server, url) = start_server(&mut command(&lab, &["serve", "--port", "0"]));
    let address = url.strip_suffix("/?token=chosen").unwrap();
    framelight(&lab, &format!("top --once -P 0 --connect {address}")).exits(0);
}

#[test]
fn variables_say_where_files_are_kept() {
    let lab = Lab::new();
    lab.write("metrics/oa-tglgt2.xml", fs::read(repository("workloads/metrics/oa-tglgt2.xml")).unwrap());
    with_variable(&lab, "XDG_DATA_HOME", &lab.path("data"), "counters install metrics").exits(0);
    assert!(Path::new(&lab.path("data/framelight/metrics/oa-tglgt2.xml")).exists());

    let show_probe = "record -q -o out.frl printenv LD_PRELOAD";
    let probe = with_variable(&lab, "XDG_CACHE_HOME", &lab.path("cache"), show_probe).exits(0).out;
    assert!(probe.contains("/cache/framelight/"), "{probe}");

    fs::create_dir(lab.path("temporary")).unwrap();
    let mut homeless = command(&lab, &words(show_probe));
    homeless.env_remove("HOME").env_remove("XDG_CACHE_HOME").env_remove("XDG_RUNTIME_DIR");
    let probe = run(homeless.env("TMPDIR", lab.path("temporary"))).exits(0).out;
    assert!(probe.contains("/temporary/"), "{probe}");
}

#[test]
fn the_browser_and_the_colours_can_be_chosen() {
    let lab = lab_with_captures();
    lab.write("browser.sh", "echo \"$1\" >opened");
    let (_server, url) =
        start_server(command(&lab, &["view", "format-1-gl.frl"]).env("BROWSER", "sh browser.sh"));
    wait_until("the browser has the URL", || {
        fs::read_to_string(lab.path("opened")).is_ok_and(|text| text.trim() == url)
    });

    let mut report = command(&lab, &["report", "format-1-gl.frl"]);
    report.env("CLICOLOR_FORCE", "1").env_remove("NO_COLOR");
    assert!(run(&mut report).exits(0).out.contains('\u{1b}'));
    assert!(!run(report.env("NO_COLOR", "1")).exits(0).out.contains('\u{1b}'));
}
