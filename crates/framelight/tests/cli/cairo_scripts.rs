//! cairo's scripts, checked against the pixels of cairo's own interpreter.

use crate::pictures::read_png;
use crate::support::{Lab, sample};

/// cairo's interpreter forgets the byte order and the stride of an image in a packed string, and so draws
/// colours that the program did not. It reads the same data rightly through a filter.
const UNPACK_BY_FILTER: &str = r"s#/source <\|.{5}([^~]*)~>#/source <~\1~> /deflate filter#g";

struct Judge {
    lab: Lab,
    interpreter: String,
}

impl Judge {
    fn new() -> Self {
        let lab = Lab::new();
        let flags = ["-I/usr/include/cairo", "-lcairo", "-lcairo-script-interpreter"];
        Self { interpreter: lab.compile("cairo_interpreter.c", &flags), lab }
    }

    /// Expects no warning.
    #[track_caller]
    fn drawn_by_us(&self, file: &str) -> Vec<u8> {
        let ran = self.lab.framelight(&["replay", file, "--screenshots", "shots"]).exits(0);
        assert_eq!(ran.err, "", "{file}");
        read_png(&self.lab.path("shots/frame-000000.png"))
    }

    #[track_caller]
    fn drawn_by_cairo(&self, script: &str) -> Vec<u8> {
        self.lab.run(&[&self.interpreter, "draw", script, "cairo.png"]).exits(0);
        read_png(&self.lab.path("cairo.png"))
    }

    /// The script draws on a white surface, as text and in the binary form. Returns cairo's pixels.
    #[track_caller]
    fn check(&self, body: &str) -> Vec<u8> {
        let start =
            "<< /content //COLOR /width 40 /height 30 >> surface context 1 g set-source paint 0 g set-source";
        self.lab.write("text.trace", format!("%!CairoScript\n{start}\n{body}\n"));
        let expected = self.drawn_by_cairo("text.trace");
        assert!(expected.iter().any(|&byte| byte != 255), "nothing is drawn by {body}");
        assert!(self.drawn_by_us("text.trace") == expected, "{body}");
        self.lab.run(&[&self.interpreter, "bind", "text.trace", "binary.trace"]).exits(0);
        assert!(self.drawn_by_us("binary.trace") == expected, "the binary form of {body}");
        expected
    }
}

#[test]
fn a_context_stands_for_its_surface() {
    let judge = Judge::new();
    for body in [
        "dup 8 8 //COLOR similar context 1 0 0 set-source-rgb paint pattern set-source paint",
        "dup 8 8 //ARGB32 similar context 0.5 a set-source paint pattern set-source paint",
        "dup //A8 8 8 similar-image context paint pattern mask",
        "dup 2 3 8 9 subsurface context paint pop",
        "2 2 set-device-scale 3 4 set-device-offset 9 9 set-fallback-resolution dup context 0 0 5 5 rectangle fill",
        "[2 3 8 9] map-to-image dup context paint pop unmap-image",
        "<< /width 2 /height 1 /source <80102030 ff405060> >> image -3 -4 set-device-offset set-source-image",
        "//COLOR_ALPHA [9 9] record context paint pattern set-source paint",
    ] {
        judge.check(body);
    }
}

#[test]
fn patterns_and_matrices_take_every_operator_that_cairo_lets_them() {
    let judge = Judge::new();
    let ramp = "0 0 9 0 linear 0 1 0 0 1 add-color-stop 1 0 0 1 1 add-color-stop";
    for body in [
        "2 1 scale 3 0 translate 0.3 rotate [1 0 1 1 0 0] transform set-source paint",
        "set-source //EXTEND_REFLECT set-extend //FILTER_NEAREST set-filter paint",
        "identity 2 3 scale 4 5 translate math.pi 5 div rotate invert set-matrix set-source paint",
        "3 0 translate /matrix get 2 index exch set-matrix pop set-source 0 0 20 9 rectangle fill",
        "/source exch set /source get 2 2 scale pop paint",
        "pop 2 2 scale //COLOR_ALPHA push-group 0 0 5 5 rectangle fill pop-group -3 -2 translate set-source paint",
        "set-source 3 4 m 5 6 L /current-point get 9 9 rectangle fill",
    ] {
        judge.check(&format!("{ramp} {body}"));
    }
}

#[test]
fn strings_are_read_in_every_encoding() {
    let judge = Judge::new();
    // It repeats itself near and far, so that the binary form packs it with each kind of match.
    let long: String =
        (0..1200u32).map(|place| format!("{:02x}", (place % 400).min(90).pow(2) % 53 * 4)).collect();
    for (size, source) in [
        ("/width 4 /height 1", "<{QEFC/w==}>".to_owned()),
        ("/width 4 /height 1", "(5sdq,~>) /ascii85 filter".into()),
        ("/width 4 /height 1", "<789c73747276010002 98010b> << >> (deflate) filter".into()),
        ("/width 40 /height 30", format!("<{long}>")),
    ] {
        judge.check(&format!("<< {size} /format //A8 /source {source} >> image pattern mask"));
    }
}

#[test]
fn a_font_with_an_old_character_set_is_found() {
    Judge::new().check(
        "<< /type 42 /pattern (Sans:charset=  |>^1!|>^1) >> font 12 0 0 12 0 0 matrix identity << >> scaled-font
        set-scaled-font [2 20 [43 76] 3 (AB)] show-glyphs",
    );
}

#[test]
fn user_fonts_draw_their_glyphs_and_so_does_their_export() {
    let judge = Judge::new();
    let font = "<< /type 3 /metrics [1 0 1 1 0] /encoding [/.notdef /uni0065 /uni0066] /glyphs array >> font
        dup /face exch def set-font-face 10 set-font-size
        face /glyphs get
        1 << /metrics [0 -1 1 1 1.1 0] /render { 0 0 m 1 0 l 0.5 -1 l fill } >> set
        2 << /metrics [0 -1 1 1 1 0] /render {
            0 -1 translate //ALPHA push-group
            << /width 2 /height 2 /format //A8 /source <ff4080ff> >> image pattern [2 0 0 2 0 0] set-matrix mask
            pop-group mask
        } >> set pop pop";
    for body in [
        "[2 20 [1 2] 3 <01>] show-glyphs",
        "2 20 m (ABA) show-text 20 set-font-size 9 29 m (A) text-path stroke",
        "[2 20 [1]] show-glyphs face /glyphs get 3 << /render { 0 0 1 -1 rectangle fill } >> set pop pop
        [15 20 [3 1]] show-glyphs",
    ] {
        let expected = judge.check(&format!("{font} {body}"));
        judge.lab.framelight(&["export", "text.trace", "--to", "cairo-script", "-o", "again.trace"]).exits(0);
        assert!(judge.drawn_by_us("again.trace") == expected, "the export of {body}");
    }
}

#[test]
#[ignore = "needs FRAMELIGHT_SAMPLES"]
fn the_traces_of_real_programs_replay_whole_given_samples() {
    let folder = sample("cairo");
    let judge = Judge::new();
    for entry in std::fs::read_dir(folder).unwrap() {
        let trace = entry.unwrap().path().display().to_string();
        if trace.ends_with(".lzma") {
            judge
                .lab
                .run(&["sh", "-c", "xz -dc \"$0\" | sed -E \"$1\" >plain.trace", &trace, UNPACK_BY_FILTER])
                .exits(0);
            assert!(judge.drawn_by_us(&trace) == judge.drawn_by_cairo("plain.trace"), "{trace}");
        }
    }
}
