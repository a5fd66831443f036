//! cairo: recording, replay on each back end, cairo's own tools, and software fallback.

use crate::pictures::read_png;
use crate::support::{Lab, run, signal, wait_until};
use rustix::process::Signal;
use serde_json::{Value, json};

impl Lab {
    fn compile_cairo(&self, name: &str) -> String {
        self.compile(name, &["-g", "-I/usr/include/cairo", "-lcairo", "-lX11"])
    }

    /// The red, green and blue of the last frame, drawn on an image.
    #[track_caller]
    fn redrawn(&self, file: &str) -> Vec<u8> {
        let ran = self.framelight(&["replay", file, "--screenshots", "shots", "--json"]).exits(0);
        assert!(!ran.err.contains("warning"), "{}", ran.err);
        let shots = ran.json()["backends"][0]["screenshots"].as_array().unwrap().clone();
        read_png(
            &self.path(&format!("shots/frame-{:06}.png", shots.last().unwrap()["frame"].as_u64().unwrap())),
        )
    }

    /// The red, green and blue of a window, once it has been painted and looks the same twice running.
    fn steady_picture_of(&self, title: &str) -> Vec<u8> {
        let script = r#"xwd -silent -name "$0" >own.xwd && ffmpeg -y -i own.xwd -pix_fmt rgb24 own.png"#;
        let mut picture = Vec::new();
        wait_until("the window is painted", || {
            if self.run(&["sh", "-c", script, title]).status != Some(0) {
                return false;
            }
            let earlier = std::mem::replace(&mut picture, read_png(&self.path("own.png")));
            let is_painted = picture.chunks(3).any(|pixel| pixel != &picture[..3]);
            is_painted && picture == earlier
        });
        picture
    }

    /// cairo-perf-trace exits with 0 even if the script fails.
    #[track_caller]
    fn run_by_cairo(&self, script: &str) {
        let ran = run(self
            .command(&["cairo-perf-trace", "-i", "1", &self.path(script)])
            .env("CAIRO_TEST_TARGET", "image"))
        .exits(0);
        assert!(
            ran.out.contains("1/1") && !(ran.out.clone() + &ran.err).contains("Error"),
            "{}{}",
            ran.out,
            ran.err
        );
    }

    fn cairo_trace(&self, flags: &[&str], program: &[&str], extension: &str) -> String {
        self.run(&[&["cairo-trace"], flags, program].concat());
        let files = std::fs::read_dir(self.path("")).unwrap().map(|entry| entry.unwrap().path());
        files
            .filter(|path| path.extension().is_some_and(|own| own == extension))
            .max()
            .unwrap()
            .to_str()
            .unwrap()
            .into()
    }
}

#[test]
fn cairostorm_gives_its_exact_calls_and_replays_to_its_pixels() {
    let lab = Lab::new();
    let storm = lab.workload("cairostorm");
    let alone = lab.run(&[&storm, "20001"]).exits(0);
    let ran = lab.record_replayable(&[&storm, "20001"]).exits(0);
    assert_eq!(ran.printed("checksum"), alone.printed("checksum"));
    for (function, key) in [("cairo_fill", "fills"), ("cairo_stroke", "strokes")] {
        let count =
            lab.number(&format!("SELECT count(*) FROM calls WHERE api = 'cairo' AND name = '{function}'"));
        assert_eq!(count.to_string(), alone.printed(key));
    }
    assert_eq!(
        lab.rows("SELECT backend, width, height, draws FROM surfaces"),
        json!([["image", 256, 256, 20001]])
    );
    assert_eq!(lab.rows("SELECT kind FROM findings"), json!([["no-frames"]]));
    let replayed =
        &lab.framelight(&["replay", "out.frl", "--loop", "1", "--json"]).exits(0).json()["backends"][0];
    assert_eq!([&replayed["readbacks"], &replayed["changed_readbacks"]], [1, 0]);
}

#[test]
fn patterns_images_and_text_replay_to_the_pixel_and_so_does_their_export() {
    let lab = Lab::new();
    let gallery = lab.compile_cairo("cairo_gallery.c");
    let circle = lab.compile_cairo("cairo_circle.c");
    for program in [&[&*gallery][..], &[&circle, "image", "mesh"]] {
        lab.record_replayable(program).exits(0);
        let own = read_png(&lab.path("own.png"));
        assert!(lab.redrawn("out.frl") == own, "{program:?}");
        lab.framelight(&["export", "out.frl", "--to", "cairo-script", "-o", "out.trace"]).exits(0);
        lab.run_by_cairo("out.trace");
        assert!(lab.redrawn("out.trace") == own, "the export of {program:?}");
    }
}

#[test]
fn cairo_traces_files_replay_to_the_programs_pixels_packed_or_not() {
    let lab = Lab::new();
    let gallery = lab.compile_cairo("cairo_gallery.c");
    for (flags, extension) in [(&[][..], "trace"), (&["--compress"], "lzma")] {
        let trace = lab.cairo_trace(flags, &[&gallery], extension);
        assert!(lab.redrawn(&trace) == read_png(&lab.path("own.png")), "{trace}");
    }
}

#[test]
fn a_script_writes_no_file() {
    let lab = Lab::new();
    let script = "%!CairoScript\n<< /width 4 /height 4 /format //ARGB32 >> image context\n\
        1 0 0 set-source-rgb 0 0 4 4 rectangle fill /target get (own.png) write-to-png (own.cs) write-to-script pop pop";
    std::fs::write(lab.path("in.trace"), script).unwrap();
    assert_eq!(lab.redrawn("in.trace")[..3], [255, 0, 0]);
    assert!(["own.png", "own.cs"].iter().all(|name| !std::fs::exists(lab.path(name)).unwrap()));
}

#[test]
fn every_back_end_is_benchmarked() {
    let lab = Lab::on_x();
    lab.record_replayable(&[&lab.compile_cairo("cairo_gallery.c")]).exits(0);
    let compared = lab
        .framelight(&["replay", "out.frl", "--backend", "image,xlib,xcb,pdf,ps,svg", "--loop", "3", "--json"])
        .exits(0)
        .json();
    let backends = compared["backends"].as_array().unwrap();
    assert_eq!(
        backends.iter().map(|backend| backend["backend"].clone()).collect::<Value>(),
        json!(["image", "xlib", "xcb", "pdf", "ps", "svg"])
    );
    for backend in backends {
        assert!(
            (1..=backend["median_ns"].as_u64().unwrap()).contains(&backend["min_ns"].as_u64().unwrap()),
            "{backend}"
        );
        let paints = backend["operations"]
            .as_array()
            .unwrap()
            .iter()
            .find(|operation| operation["name"] == "cairo_paint");
        assert_eq!(paints.unwrap()["count"], 3, "{backend}");
    }
    let text = lab.framelight(&["replay", "out.frl"]).exits(0).out;
    assert!(["min", "median", "stddev", "cairo_paint"].iter().all(|word| text.contains(word)), "{text}");
    run(lab
        .command(&[crate::support::FRAMELIGHT, "replay", "out.frl", "--backend", "xlib"])
        .env_remove("DISPLAY"))
    .exits(2)
    .says("DISPLAY");
}

#[test]
fn each_fallback_is_reported_with_its_call_and_nothing_else_is() {
    let lab = Lab::on_x();
    let circle = lab.compile_cairo("cairo_circle.c");
    for (way, falling_back) in [
        ("opaque", ""),
        ("alpha", "ps"),
        ("XOR", "ps pdf svg"),
        ("DIFFERENCE", "ps svg"),
        ("mesh", "svg xlib"),
    ] {
        for backend in ["ps", "pdf", "svg", "xlib", "image"] {
            lab.record(&[&circle, backend, way]).exits(0);
            let found = lab.rows(&format!(
                "SELECT subject, call = (SELECT max(id) FROM calls WHERE name = 'cairo_fill'), cost_ns > 0, instr(message, '{way}') > 0,
                caller GLOB 'draw_circle (cairo_circle.c:*)' FROM findings WHERE kind = 'software-fallback'"
            ));
            let expected =
                if falling_back.contains(backend) { json!([["cairo_fill", 1, 1, 1, 1]]) } else { json!([]) };
            assert_eq!(found, expected, "{way} on {backend}: {}", lab.report()["findings"]);
        }
    }
}

#[test]
fn a_frame_that_pixman_held_up_has_that_cause() {
    let mut lab = Lab::new();
    lab.start_x();
    lab.record(&[&lab.compile_cairo("cairo_window.c")]).exits(0);
    assert_eq!(lab.number("SELECT count(*) FROM frames"), 60);
    assert_eq!(
        lab.rows("SELECT slow, cause FROM frames WHERE frame = 40"),
        json!([[1, "software-fallback"]])
    );
}

#[test]
fn gtk3_demo_has_frames_and_replays_to_what_it_showed() {
    let mut lab = Lab::on_x();
    lab.record_until(11, &["gtk3-demo", "--run=pixbufs"]);
    assert_eq!(lab.number("SELECT count(*) FROM findings WHERE kind = 'software-fallback'"), 0);

    let trace = lab.cairo_trace(&["--flush"], &["timeout", "2", "gtk3-demo"], "trace");
    let traced = lab.framelight(&["replay", &trace, "--loop", "1", "--json"]).exits(0).json();
    assert!(traced["calls"].as_u64().unwrap() > 1000 && traced["unsupported"] == json!({}), "{traced}");

    lab.set("GDK_RENDERING", "image");
    let mut recorder = lab.replayable_recorder(&["gtk3-demo"]).spawn().unwrap();
    let shown = lab.steady_picture_of("Application Class");
    signal(recorder.id(), Signal::TERM);
    recorder.wait().unwrap();
    // The program may have drawn again since.
    lab.redrawn("out.frl");
    let mut shots = std::fs::read_dir(lab.path("shots")).unwrap();
    assert!(shots.any(|shot| read_png(shot.unwrap().path().to_str().unwrap()) == shown));
    lab.framelight(&["export", "out.frl", "--to", "cairo-script", "-o", "out.cs"]).exits(0);
    lab.run_by_cairo("out.cs");
}
