//! apitrace's files, checked against apitrace's own tools.

use crate::support::{Lab, sample};
use serde_json::{Value, json};

fn samples() -> Vec<String> {
    let mut traces = Vec::new();
    for folder in ["apitrace", "apitrace/glmark2"] {
        for entry in std::fs::read_dir(sample(folder)).unwrap() {
            traces.push(entry.unwrap().path().display().to_string());
        }
    }
    traces.retain(|file| file.ends_with(".trace"));
    assert!(!traces.is_empty());
    traces
}

/// Each call's number and function, without the fake ones.
fn listed_by_apitrace(lab: &Lab, trace: &str) -> Value {
    let dump = lab.run(&["apitrace", "dump", "-v", "--multiline=no", "--color=never", trace]).exits(0).out;
    let call = |line: &str| {
        let (number, rest) = line.split_once(' ')?;
        Some((number.parse::<u64>().ok()?, rest.split_once('(')?.0.to_owned()))
    };
    let mut calls: Vec<_> = dump.lines().filter(|line| !line.ends_with("// fake")).filter_map(call).collect();
    calls.sort();
    json!(calls)
}

fn listed(lab: &Lab, file: &str) -> Value {
    lab.framelight(&["query", file, "SELECT id, name FROM calls", "--json"]).exits(0).rows()
}

fn own_trace(lab: &Lab) -> String {
    let program = lab.workload("persistent");
    let trace = lab.path("own.trace");
    lab.run(&["apitrace", "trace", "-a", "egl", "-o", &trace, &program, "300"]).exits(0);
    trace
}

#[test]
fn a_trace_has_the_calls_and_the_pixels_that_apitrace_gives() {
    let lab = Lab::new();
    assert_same_calls_and_pixels(&lab, &own_trace(&lab));
}

#[test]
#[ignore = "needs FRAMELIGHT_SAMPLES"]
fn every_trace_has_the_calls_and_the_pixels_that_apitrace_gives_given_samples() {
    let lab = Lab::new();
    for trace in samples() {
        assert_same_calls_and_pixels(&lab, &trace);
    }
}

fn assert_same_calls_and_pixels(lab: &Lab, trace: &str) {
    assert_eq!(listed(lab, trace), listed_by_apitrace(lab, trace), "{trace}");
    let expected = lab.replayed_by_apitrace(trace, None);
    assert_eq!(expected.is_empty(), trace.contains("incomplete-call"), "{trace}");
    if expected.is_empty() {
        lab.framelight(&["replay", trace, "--screenshots", "none"]).exits(2).says("shows no frame");
    } else {
        assert_eq!(lab.replayed(trace), expected, "{trace}");
    }
    lab.framelight(&["export", trace, "--to", "apitrace", "-o", "again.trace"]).exits(0);
    assert_eq!(lab.replayed_by_apitrace("again.trace", None), expected, "{trace}");
}

/// We leave out the texture units and the indexed bindings that hold nothing, empty lists, and addresses.
/// We also name the formats of program binaries, and our window has the program's format, not a fixed one.
fn is_left_out(key: &str, theirs: &Value, ours: Option<&Value>) -> bool {
    let binds_nothing = |state: &Value| {
        state
            .as_object()
            .is_some_and(|inner| inner.iter().all(|(key, value)| !key.contains("BINDING") || value == 0))
    };
    let is_unused = key.starts_with("GL_TEXTURE") && binds_nothing(theirs)
        || theirs.as_array().is_some_and(|all| all.iter().all(binds_nothing));
    ["GL_PROGRAM_BINARY_FORMATS", "GL_ALPHA_BITS", "GL_DEPTH_BITS", "GL_STENCIL_BITS"].contains(&key)
        || ours.is_none_or(Value::is_null) && (is_unused || key.ends_with("_POINTER"))
}

/// Gathers the places where `ours` lacks a value of apitrace's, or has another, and counts those compared.
fn compare(path: &str, theirs: &Value, ours: &Value, wrong: &mut Vec<String>) -> usize {
    let truth = |value: &Value| match value.as_str() {
        Some("GL_TRUE" | "GL_ONE") => Some(1.0),
        Some("GL_FALSE" | "GL_ZERO" | "GL_NONE") => Some(0.0),
        _ => value.as_bool().map(|truth| u8::from(truth).into()).or(value.as_f64()),
    };
    match (theirs, ours) {
        (Value::Object(inner), _) => {
            let stem = |key: &str| {
                key.trim_end_matches("_EXT").trim_end_matches("_ARB").trim_end_matches("_KHR").to_owned()
            };
            let own = |key: &str| {
                ours.as_object()?.iter().find(|(own, _)| stem(own) == stem(key)).map(|(_, value)| value)
            };
            let compared = inner.iter().filter(|(key, value)| !is_left_out(key, value, own(key)));
            compared
                .map(|(key, value)| {
                    compare(&format!("{path}/{key}"), value, own(key).unwrap_or(&Value::Null), wrong)
                })
                .sum()
        }
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => {
            a.iter().zip(b).map(|(a, b)| compare(path, a, b, wrong)).sum()
        }
        _ => {
            let is_near =
                truth(theirs).zip(truth(ours)).is_some_and(|(a, b)| (a - b).abs() <= a.abs() * 1e-6);
            if theirs != ours && !is_near {
                wrong.push(format!("{path}: {theirs} there, {ours} here"));
            }
            1
        }
    }
}

#[test]
fn state_has_the_values_that_apitrace_dumps() {
    let lab = Lab::new();
    assert_same_state(&lab, &own_trace(&lab));
}

#[test]
#[ignore = "needs FRAMELIGHT_SAMPLES"]
fn every_traces_state_has_the_values_that_apitrace_dumps_given_samples() {
    let lab = Lab::new();
    for trace in samples().iter().filter(|trace| !trace.contains("incomplete-call")) {
        assert_same_state(&lab, trace);
    }
}

fn assert_same_state(lab: &Lab, trace: &str) {
    let sql = "SELECT max(id) FROM calls WHERE name GLOB 'glDraw[AE]*' OR name IN ('glEnd', 'glCallList')";
    let call = lab.framelight(&["query", trace, sql, "--json"]).rows()[0][0].to_string();
    std::fs::write(lab.path("dump"), lab.eglretrace(&["-D", &call, trace])).unwrap();
    // Its strings hold raw line ends.
    let strict = "import json; print(json.dumps(json.load(open('dump'), strict=False)))";
    let theirs = lab.run(&["python3", "-c", strict]).exits(0).json();
    let ours = lab.framelight(&["state", trace, "--call", &call, "--json"]).exits(0).json();
    let mut wrong = Vec::new();
    let compared: usize = ["parameters", "shaders", "uniforms"]
        .iter()
        .map(|part| compare(part, &theirs[part], &ours[part], &mut wrong))
        .sum();
    assert!(
        wrong.is_empty() && compared > 500,
        "{trace}, call {call}:\n{}",
        wrong[..wrong.len().min(40)].join("\n")
    );
}

#[test]
fn every_compression_opens_and_no_time_is_made_up() {
    let lab = Lab::new();
    let trace = own_trace(&lab);
    lab.run(&["apitrace", "repack", "-b", &trace, "brotli"]).exits(0);
    lab.run(&["apitrace", "repack", "-z", &trace, "gzip"]).exits(0);
    lab.run(&["sh", "-c", "zcat gzip | zstd > zstd"]).exits(0);
    lab.framelight(&["export", &trace, "--to", "frl", "-o", "converted"]).exits(0);
    for packed in ["brotli", "gzip", "zstd", "converted"] {
        assert_eq!(listed(&lab, packed), listed(&lab, &trace), "{packed}");
    }
    let sql = "SELECT (SELECT count(start_ns) + count(dur_ns) FROM calls), count(dur_ns) + count(slow), sum(draws) FROM frames";
    assert_eq!(lab.framelight(&["query", &trace, sql, "--json"]).rows(), json!([[0, 0, 301]]));
    assert!(lab.framelight(&["report", &trace]).exits(0).out.contains("no times"));
}

#[test]
fn a_cut_or_damaged_trace_gives_what_is_intact_in_bounded_memory() {
    let lab = Lab::new();
    let trace = own_trace(&lab);
    let bytes = std::fs::read(&trace).unwrap();
    let all = listed(&lab, &trace);
    let open = |bytes: &[u8]| {
        std::fs::write(lab.path("hurt"), bytes).unwrap();
        let script = format!(
            "ulimit -d 500000; exec {} query hurt 'SELECT id, name FROM calls' --json",
            crate::support::FRAMELIGHT
        );
        lab.run(&["sh", "-c", &script])
    };
    let kept = open(&bytes[..bytes.len() - 500]).exits(0).says("cut short").rows();
    let kept = kept.as_array().unwrap();
    let all = all.as_array().unwrap();
    assert!(kept.len() > 300 && kept.len() < all.len() && all.starts_with(kept));
    for place in (2..bytes.len()).step_by(bytes.len() / 40) {
        let mut hurt = bytes.clone();
        hurt[place..bytes.len().min(place + 6)].fill(0xff);
        let ran = open(&hurt);
        // Snappy has no checksum, so harm to a value goes unseen.
        let is_whole = ran.status == Some(0) && ran.rows().as_array().unwrap().len() == all.len();
        assert!(
            is_whole || matches!(ran.status, Some(0 | 2)) && ran.err.contains("hurt: "),
            "at {place}: {}",
            ran.err
        );
    }
}

#[test]
fn a_window_has_the_format_that_the_program_chose_or_found_in_the_list() {
    let lab = Lab::on_x();
    let program = lab.compile("window_format.c", &["-lEGL", "-lGL", "-lX11"]);
    for way in ["glx choose", "glx walk", "visual choose", "egl choose", "egl walk"] {
        // Samples, alpha, depth, stencil and sRGB.
        for format in ["4 8 24 8 0", "0 0 0 0 0", "0 8 24 8 1"] {
            let case = format!("{way} {format}");
            let command: Vec<_> = [program.as_str()].into_iter().chain(case.split(' ')).collect();
            let api = if way.starts_with("egl") { "egl" } else { "gl" };
            let tracer = ["apitrace", "trace", "-a", api, "-o", "own.trace"];
            let bits = lab.run(&[&tracer[..], &command].concat()).exits(0).out;

            let sql = "SELECT id FROM calls WHERE name = 'glRectf'";
            let draw =
                lab.framelight(&["query", "own.trace", sql, "--json"]).exits(0).rows()[0][0].to_string();
            let state = lab.framelight(&["state", "own.trace", "--call", &draw, "--json"]).exits(0).json();
            let replayed_bits = ["GL_SAMPLES", "GL_ALPHA_BITS", "GL_DEPTH_BITS", "GL_STENCIL_BITS"]
                .map(|name| state["parameters"][name].to_string());
            assert_eq!(replayed_bits.join(" "), bits.trim(), "{case}");

            // Our own recording asks the driver for the format.
            lab.record_replayable(&command).exits(0);
            assert_eq!(lab.replayed("own.trace"), lab.replayed("out.frl"), "{case}");
        }
    }
}
