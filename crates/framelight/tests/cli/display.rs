//! What is recorded of X11 and Wayland: frames without a swap, and display times.

use crate::support::{Lab, run};
use serde_json::json;
use std::process::Command;

/// In both programs, these frames are replaced before the server can show them.
const DROPPED: [usize; 3] = [30, 60, 90];

pub fn pkg_config(arguments: &[&str]) -> Vec<String> {
    run(Command::new("pkg-config").args(arguments)).exits(0).out.split_whitespace().map(Into::into).collect()
}

fn compile_wayland_shm(lab: &Lab) -> String {
    let protocols = &pkg_config(&["--variable=pkgdatadir", "wayland-protocols"])[0];
    let [shell, presentation] = ["xdg-shell", "presentation-time"].map(|name| {
        let description = format!("{protocols}/stable/{name}/{name}.xml");
        let code = lab.path(&format!("{name}.c"));
        lab.run(&["wayland-scanner", "client-header", &description, &format!("{name}-client-protocol.h")])
            .exits(0);
        lab.run(&["wayland-scanner", "private-code", &description, &code]).exits(0);
        code
    });
    compile(lab, "wayland_shm", &["-I", &lab.path(""), &shell, &presentation, "-lwayland-client"])
}

fn compile(lab: &Lab, name: &str, flags: &[&str]) -> String {
    std::fs::create_dir_all(lab.path("desktop")).unwrap();
    lab.compile(&format!("desktop/{name}.c"), flags)
}

pub fn number_in(line: &str, key: &str) -> Option<i64> {
    line.split(' ').find_map(|pair| pair.strip_prefix(key)?.strip_prefix('=')?.parse().ok())
}

/// When each frame was shown, by `CLOCK_MONOTONIC`, and the display's period.
fn presentations(lab: &Lab) -> Vec<(Option<i64>, Option<i64>)> {
    let origin_ns = &lab.report()["capture"]["origin_monotonic_ns"];
    let rows = lab.rows(&format!(
        "SELECT iif(outcome = 'displayed', {origin_ns} + start_ns + dur_ns, NULL), refresh_ns
         FROM presentations ORDER BY start_ns"
    ));
    serde_json::from_value(rows).unwrap()
}

fn dropped_frames(presentations: &[(Option<i64>, Option<i64>)]) -> Vec<usize> {
    (1..=presentations.len()).filter(|frame| presentations[frame - 1].0.is_none()).collect()
}

#[test]
fn images_put_in_a_window_are_frames_and_those_put_in_a_pixmap_are_not() {
    let lab = Lab::on_x();
    let program = compile(&lab, "x_images", &["-lX11", "-lXext", "-lxcb"]);
    for (way, function) in [("xlib", "XPutImage"), ("pixmap", "XCopyArea"), ("xcb", "xcb_put_image")] {
        lab.record(&[&program, way]).exits(0);
        assert_eq!(lab.rows("SELECT name, count(*) FROM calls GROUP BY name"), json!([[function, 20]]));
        assert_eq!(lab.number("SELECT count(*) FROM frames"), 20, "{way}");
    }

    lab.record_replayable(&[&program, "shm"]).exits(0);
    assert_eq!(lab.rows("SELECT name, count(*) FROM calls GROUP BY name"), json!([["XShmPutImage", 40]]));
    // The halves are one picture, unless the program lost its processor between them.
    let parted = lab.number(
        "SELECT count(*) FROM calls AS top JOIN calls AS bottom ON bottom.id = top.id + 1
         WHERE top.args ->> 'y' = 0 AND bottom.start_ns - top.start_ns - top.dur_ns > 990000",
    );
    assert!((20..=20 + parted).contains(&lab.number("SELECT count(*) FROM frames")));
    assert_eq!(lab.number("SELECT count(*) FROM findings WHERE kind = 'not-replayable'"), 0);
}

#[test]
fn a_library_that_is_looked_up_unloaded_or_has_a_second_copy_behaves_as_it_would_alone() {
    let lab = Lab::on_x();
    let plug_in = compile(&lab, "bundled_xcb", &["-shared", "-fPIC"]);
    let program = compile(&lab, "lookups", &["-ldl"]);
    lab.run(&[&program, &plug_in]).exits(0);
    lab.record(&[&program, &plug_in]).exits(0);
    assert_eq!(
        lab.rows("SELECT name, count(*) FROM calls GROUP BY name"),
        json!([["xcb_put_image_checked", 2]])
    );
}

#[test]
fn presentations_on_x11_are_the_completions_that_the_program_saw() {
    const SKIP: i64 = 2;
    let lab = Lab::on_x();
    let ran = lab.record(&[&compile(&lab, "x_present", &["-lxcb", "-lxcb-present"])]).exits(0);
    let mut lines: Vec<_> = ran.out.lines().filter(|line| line.starts_with("serial=")).collect();
    lines.sort_by_key(|line| number_in(line, "serial"));
    let shown_ns =
        |line: &&str| Some(number_in(line, "ust")? * 1000).filter(|_| number_in(line, "mode") != Some(SKIP));
    let expected: Vec<_> = lines.iter().map(shown_ns).collect();
    assert_eq!(expected.len(), 120);

    let recorded = presentations(&lab);
    assert_eq!(recorded.iter().map(|&(displayed_ns, _)| displayed_ns).collect::<Vec<_>>(), expected);
    assert_eq!(lab.number("SELECT count(*) FROM frames"), 120);
    // Xvfb refreshes 60 times a second.
    let periods_ns: Vec<_> = recorded.iter().filter_map(|&(_, refresh_ns)| refresh_ns).collect();
    assert!(periods_ns.last().unwrap().abs_diff(16_666_667) < 166_667, "{periods_ns:?}");
    assert!(lab.number("SELECT count(*) FROM refreshes WHERE picture = 'new'") > 0);
}

#[test]
fn presentations_on_wayland_are_the_feedback_that_the_program_got() {
    let mut lab = Lab::new();
    lab.start_wayland();
    let ran = lab.record(&[&compile_wayland_shm(&lab)]).exits(0);
    let mut lines: Vec<_> = ran.out.lines().filter(|line| line.starts_with("frame=")).collect();
    lines.sort_by_key(|line| number_in(line, "frame"));
    let recorded = presentations(&lab);
    assert_eq!((lines.len(), recorded.len()), (120, 120));
    for (line, &(displayed_ns, refresh_ns)) in lines.iter().zip(&recorded) {
        assert_eq!(refresh_ns, number_in(line, "refresh_ns"), "{line}");
        // The program and the probe each convert from the compositor's clock.
        let error_ns = displayed_ns.unwrap_or(0) - number_in(line, "presented_ns").unwrap_or(0);
        assert!(error_ns.abs() < 100_000, "{line}: {displayed_ns:?}");
    }
    assert_eq!(dropped_frames(&recorded), DROPPED);
    assert_eq!(lab.rows("SELECT frame + 1 FROM frames WHERE dropped"), json!(DROPPED.map(|frame| [frame])));
    let displayed = "SELECT count(*) FROM frames JOIN presentations AS shown ON displayed_ns = shown.start_ns + shown.dur_ns";
    assert_eq!(lab.number(displayed), 117);
    assert_eq!(lab.report()["pace"]["refresh_ns"], json!(recorded[0].1));
}

#[test]
fn a_wayland_program_that_asks_for_no_feedback_has_frames_and_display_times() {
    let mut lab = Lab::new();
    lab.start_wayland();
    let ran = lab.record_with(&["-q"], &[&compile_wayland_shm(&lab), "silent"]).exits(0);
    assert_eq!((ran.out.as_str(), ran.err.as_str()), ("", ""));
    assert_eq!(
        lab.rows("SELECT name, count(*) FROM calls GROUP BY name"),
        json!([["wl_surface_commit", 120]])
    );
    assert_eq!(lab.number("SELECT count(*) FROM frames"), 120);
    // The program may leave before its last frame is shown.
    let recorded = presentations(&lab);
    assert!((119..=120).contains(&recorded.len()), "{recorded:?}");
    assert_eq!(dropped_frames(&recorded), DROPPED);
}

#[test]
fn a_drivers_commit_belongs_to_its_swap() {
    let mut lab = Lab::new();
    lab.start_wayland();
    lab.record_until(20, &["weston-simple-egl"]);
    assert_eq!(lab.number("SELECT count(*) FROM calls WHERE name = 'wl_surface_commit'"), 0);
    let swaps_before = "SELECT (SELECT count(*) FROM calls WHERE name GLOB 'eglSwapBuffers*' AND calls.start_ns + calls.dur_ns < shown.start_ns)
        FROM presentations AS shown ORDER BY start_ns LIMIT 10";
    assert_eq!(lab.rows(swaps_before), json!((0..10).map(|swaps| [swaps]).collect::<Vec<_>>()));
}
