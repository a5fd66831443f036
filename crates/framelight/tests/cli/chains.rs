//! buGLe's chains and statistics.

use crate::support::{Lab, sample, wait_until};
use serde_json::json;

fn read(lab: &Lab, name: &str) -> String {
    std::fs::read_to_string(lab.path(name)).unwrap()
}

fn values(log: &str, name: &str, label: &str) -> Vec<f64> {
    let start = format!("[INFO] logstats.{name}: ");
    log.lines()
        .filter_map(|line| Some(line.strip_prefix(&start)?.strip_suffix(label)?.trim().parse().unwrap()))
        .collect()
}

#[test]
fn a_chain_logs_each_frame_of_glxgears_live_and_afterwards_as_sql_has_it() {
    let mut lab = Lab::on_x();
    lab.write_bugle(
        "filters",
        "\u{feff}chain timing\r\n{ filterset stats_calls filterset stats_calltimes filterset stats_basic\r\n filterset logstats { show “average time per call” \
         show \"time in GL\" show \"frames per second\" show \"ms per frame\" }\r\n filterset log { filename \"bugle.log\" } }",
    );
    lab.set("BUGLE_CHAIN", "timing");
    lab.record_with(&["-q"], &lab.for_frames(400, &["glxgears"])).exits(0);
    let log = read(&lab, "bugle.log");
    let frames = "FROM frames WHERE frame > 0 AND dur_ns";
    for (name, label, sql, error) in [
        ("frames per second", "fps", format!("SELECT 1e9 / dur_ns {frames}"), 0.051),
        ("ms per frame", "ms/frame", format!("SELECT dur_ns / 1e6 {frames}"), 0.0051),
        ("time in GL", "%", format!("SELECT api_ns * 1e2 / dur_ns {frames}"), 0.051),
        (
            "average time per call",
            "glCallList (ms)",
            "SELECT avg(dur_ns) / 1e6 FROM calls WHERE name = 'glCallList' AND frame > 0 GROUP BY frame"
                .into(),
            0.00051,
        ),
    ] {
        let (logged, expected): (_, Vec<[f64; 1]>) =
            (values(&log, name, label), serde_json::from_value(lab.rows(&sql)).unwrap());
        assert!(logged.len() == 399 && expected.len() >= 398, "{name}: {} lines", logged.len());
        assert!(
            logged.iter().zip(&expected).all(|(logged, [expected])| (logged - expected).abs() < error),
            "{name}: {logged:?} {expected:?}"
        );
    }
    assert!(!log.contains("glNewList") && !log.contains(" total "));
    assert_eq!(lab.framelight(&["stats", "out.frl", "--chain", "timing"]).exits(0).out, log);
}

#[test]
fn primitives_and_fragments_are_counted_and_a_division_by_zero_prints_nothing() {
    let lab = Lab::new();
    lab.write_bugle(
        "statistics",
        r#""instanced" = d("calls:glDrawArrays") / d("calls:glDrawArraysInstanced") { substitute 2 "two" }"#,
    );
    lab.write_bugle("filters", r#"chain c { filterset logstats { show "fragments per frame" } filterset log { stdout_level 4 format "%e=%m%%%q" } }"#);
    let live = lab.record_with(&["--chain", "c"], &[lab.compile_gl("wasteful.c")]).exits(0).out;
    let draws = || (1..20).map(|frame| if frame == 12 { 7 } else { 2 });
    assert_eq!(
        live,
        draws()
            .map(|draws| format!("fragments per frame={} fragments/frame%%q\n", draws * 256 * 256))
            .collect::<String>()
    );
    let shown = lab
        .framelight(&["stats", "out.frl", "--show", "triangles per frame", "--show", "instanced"])
        .exits(0)
        .out;
    assert_eq!(
        values(&shown, "triangles per frame", "triangles/frame"),
        draws().map(|draws| f64::from(draws * 2)).collect::<Vec<_>>()
    );
    assert_eq!(
        shown.lines().filter(|line| line.contains("instanced")).collect::<Vec<_>>(),
        ["[INFO] logstats.instanced: two"]
    );

    lab.record(&[&lab.compile_gl("old_queries.c")]).exits(0);
    let rows = lab
        .framelight(&["stats", "out.frl", "--show", "batches per frame", "--frames", "2", "--json"])
        .exits(0)
        .json();
    assert_eq!(
        json!([rows.as_array().unwrap().len(), rows[0]["frame"], rows[0]["value"]]),
        json!([1, 2, 2.0])
    );
}

#[test]
fn gpu_time_is_a_counter() {
    let lab = Lab::new().on_zink();
    lab.record(&[&lab.workload("ranges_gl"), "12"]).exits(0);
    let rows = lab.framelight(&["stats", "out.frl", "--show", "GPU ms per frame", "--json"]).exits(0).json();
    let shown: Vec<_> = rows
        .as_array()
        .unwrap()
        .iter()
        .map(|row| json!([row["frame"], (row["value"].as_f64().unwrap() * 1e6).round() as u64]))
        .collect();
    assert!(shown.len() > 5);
    assert_eq!(json!(shown), lab.rows("SELECT frame, gpu_ns FROM frames WHERE frame > 0 AND gpu_ns"));
}

#[test]
fn mistakes_are_placed_and_stop_the_recording_before_it_costs_anything() {
    let lab = Lab::new();
    let record = || lab.record_with(&["--chain", "mine"], &["true"]);
    record().exits(125).says("BUGLE_FILTERS");
    lab.write_bugle("filters", "chain mime {}");
    record().exits(125).says("no such chain mine; did you mean \"mime\"?");
    lab.write_bugle("filters", "chain mine {\n  filterset logstats { show \"frames per secnd\" } }");
    record().exits(125).says("filters:2:29:").says("did you mean \"frames per second\"?");
    lab.write_bugle("statistics", "\n\"frames per secnd\" = d(\"frame\") {}");
    record().exits(125).says("statistics:2:24:").says("did you mean \"frames\"?");
    assert!(!std::path::Path::new(&lab.path("out.frl")).exists());
    lab.write_bugle("filters", "chain mine { filterset tarce filterset exe }");
    record().exits(0).says("did you mean \"trace\"?").says("framelight replay");
}

#[test]
#[ignore = "needs FRAMELIGHT_SAMPLES"]
fn every_chain_in_bugles_own_files_runs_given_samples() {
    let folder = sample("bugle");
    let mut lab = Lab::on_x();
    lab.set("BUGLE_FILTERS", &format!("{folder}/filters"));
    lab.set("BUGLE_STATISTICS", &format!("{folder}/statistics"));
    let file = std::fs::read_to_string(format!("{folder}/filters")).unwrap();
    let program = lab.for_frames(5, &["glxgears"]);
    let chains: Vec<_> = file.lines().filter_map(|line| line.strip_prefix("chain ")).collect();
    assert!(chains.len() > 12);
    for chain in chains {
        let ran = lab.record_with(&["-q", "--chain", chain], &program).exits(0);
        assert_eq!(
            ran.err.contains("warning"),
            ["eps", "camera", "crash"].contains(&chain),
            "{chain}: {}",
            ran.err
        );
        match chain {
            "trace" => {
                assert!(read(&lab, "bugle.log").contains("[INFO] trace.call: glEnable(GL_CULL_FACE)\n"))
            }
            "showextensions" => {
                ran.says("[INFO] showextensions.gl: Min GL version: 1.0").says("Required extensions:");
            }
            _ => {}
        }
    }
    lab.framelight(&["stats", "out.frl", "--show", "NV:GPU idle"]).exits(2).says("withdrawn");
}

#[test]
fn a_chain_changes_what_the_driver_seems_to_be() {
    let lab = Lab::on_x();
    lab.write_bugle(
        "filters",
        r#"chain old { filterset extoverride { version "1.5" disable all enable GL_ARB_multitexture } }
           chain core { filterset contextattribs { major 3 minor 3 profile core } }"#,
    );
    let info = lab.record_with(&["-q", "--chain", "old"], &["glxinfo", "-s"]).exits(0).out;
    assert!(
        info.contains("OpenGL version string: 1.5")
            && info.contains("GL_ARB_multitexture")
            && !info.contains("GL_ARB_texture_float"),
        "{info}"
    );
    lab.record_with(&["--chain", "core"], &[lab.compile_gl("old_queries.c")]).exits(0);
    assert_eq!(lab.number("SELECT version LIKE '%Core Profile%' FROM contexts"), 1);
}

#[test]
fn keys_take_a_screenshot_and_switch_wireframe_and_video() {
    let lab = Lab::on_x();
    lab.write_bugle(
        "filters",
        r#"chain stills { filterset screenshot { filename "shot.ppm" } filterset wireframe F5 inactive }
           chain film { filterset screenshot { video yes allframes yes } }"#,
    );
    let mut recorder = lab.recorder_with(&["-q", "--chain", "stills"], &["glxgears"]).spawn().unwrap();
    let press =
        |key| lab.run(&["xdotool", "keydown", key, "sleep", "0.15", "keyup", key, "sleep", "0.05"]).exits(0);
    let lit_pixels = || {
        let whole =
            || std::fs::read(lab.path("shot.ppm")).ok().filter(|file| file.len() == 15 + 300 * 300 * 3);
        wait_until("there is a screenshot", || press("ctrl+alt+shift+s").out.is_empty() && whole().is_some());
        let lit = whole().unwrap()[15..].chunks(3).filter(|pixel| pixel != &[0; 3]).count();
        std::fs::remove_file(lab.path("shot.ppm")).unwrap();
        lit
    };
    let solid = lit_pixels();
    press("F5");
    let wire = lit_pixels();
    crate::support::signal(recorder.id(), rustix::process::Signal::TERM);
    recorder.wait().unwrap();
    assert!(wire > 1000 && wire < solid * 3 / 4, "{wire} of {solid}");

    lab.record_with(&["-q", "--chain", "film"], &lab.for_frames(12, &["glxgears"])).exits(0);
    let probed = lab.run(&[
        "ffprobe",
        "-v",
        "error",
        "-show_entries",
        "stream=width,nb_frames",
        "-of",
        "csv",
        "bugle.avi",
    ]);
    assert_eq!(probed.out.trim(), "stream,300,12");
}

#[test]
fn a_file_in_windows_1252_keeps_its_characters() {
    let lab = Lab::new();
    lab.write(".bugle/statistics", b"\x93cost \x96 \x80\x94 = 5 { label \x93\x80\x94 }");
    let capture = crate::support::repository("crates/framelight/tests/fixtures/format-1-gl.frl");
    let ran = lab.framelight(&["stats", capture.to_str().unwrap(), "--show", "cost – €", "--json"]).exits(0);
    assert_eq!(ran.json()[0]["label"], "€");
}
