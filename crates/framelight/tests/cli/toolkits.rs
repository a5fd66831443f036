//! GTK and Qt programs that answer keys: their pauses are idle, their slow handlers are named, and their input
//! latency is what they measure themselves.

use crate::display::{number_in, pkg_config};
use crate::support::{Lab, Ran, Server, wait_until};
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::Stdio;

const KEYS: usize = 30;
/// The handlers of these keys take 80 ms.
const SLOW_KEYS: [usize; 3] = [5, 15, 25];

/// A program's source, and the library that it is built with.
type Toolkit = (&'static str, &'static str);

const GTK_3: Toolkit = ("gtk_keys.c", "gtk+-3.0");
const GTK_4: Toolkit = ("gtk_keys.c", "gtk4");
const QT_WIDGETS: Toolkit = ("qt_widgets_keys.cpp", "Qt5Widgets");
const QT_QUICK: Toolkit = ("qt_quick_keys.cpp", "Qt5Quick");

fn focus_window(lab: &Lab, how: &str, pattern: &str) {
    wait_until("the window has the focus", || {
        lab.run(&["xdotool", "search", "--onlyvisible", how, pattern, "windowfocus"]).status == Some(0)
    });
}

/// Records a key counter, which ends after its last key, and returns what it printed. `give_focus` runs once it
/// has started.
fn record_keys(
    lab: &Lab,
    (source, library): Toolkit,
    arguments: &[&str],
    give_focus: impl FnOnce(),
) -> String {
    let library_flags = pkg_config(&["--cflags", "--libs", library]);
    let mut flags = vec!["-g", "-fPIC", "-lstdc++"];
    flags.extend(library_flags.iter().map(String::as_str));
    std::fs::create_dir_all(lab.path("desktop")).unwrap();
    let program = lab.compile(&format!("desktop/{source}"), &flags);
    let command = [&[program.as_str()], arguments].concat();
    let mut recorder = lab.recorder_with(&["-q"], &command).stdout(Stdio::piped()).spawn().unwrap();
    give_focus();
    let mut out = BufReader::new(recorder.stdout.take().unwrap());
    assert_eq!((&mut out).lines().next().unwrap().unwrap(), "ready");

    let mut typing = vec!["xdotool"];
    for key in 1..=KEYS {
        // A held key would repeat, so each is let go at once. The user pauses before each slow key, and after it.
        let is_near_slow_key = SLOW_KEYS.contains(&key) || SLOW_KEYS.contains(&(key - 1));
        typing.extend(["sleep", if is_near_slow_key { "0.5" } else { "0.1" }, "key", "--delay", "0", "a"]);
    }
    lab.run(&typing).exits(0);
    let mut printed = String::new();
    out.read_to_string(&mut printed).unwrap();
    Ran::from(recorder.wait_with_output().unwrap()).exits(0);
    printed
}

fn assert_answers(lab: &Lab, printed: &str, cause: &str) {
    let own_latency = |line| Some(number_in(line, "presented_ns")? - number_in(line, "received_ns")?);
    let own_ns: Vec<_> = printed.lines().filter_map(own_latency).collect();
    let answers = "SELECT frame, latency_ns FROM inputs WHERE kind = 'key' ORDER BY time_ns";
    let answers: Vec<(u64, i64)> = serde_json::from_value(lab.rows(answers)).unwrap();
    assert_eq!((answers.len(), own_ns.len()), (KEYS, KEYS));
    // On a busy machine, some keys wait before the program sees them.
    let mut errors_ns: Vec<_> = answers.iter().zip(&own_ns).map(|((_, ns), &own)| ns.abs_diff(own)).collect();
    errors_ns.sort_unstable();
    assert!(errors_ns[KEYS / 4] < 2_000_000, "{errors_ns:?}");

    let report = lab.report();
    let slow_frames = report["slow_frames"].as_array().unwrap();
    for key in SLOW_KEYS {
        let frame = slow_frames.iter().find(|slow| slow["frame"] == answers[key - 1].0);
        let frame = frame.unwrap_or_else(|| panic!("key {key} is not slow: {}", report["verdict"]));
        assert!(frame["idle_ns"].as_u64() > Some(100_000_000), "{frame}");
        if frame["cause"] != "preempted" {
            assert_eq!(frame["cause"], cause, "{frame}");
            assert!(frame["sentence"].to_string().contains("planted_handler"), "{frame}");
        }
    }
    // A busy machine makes other answers slow too, but no pause may be.
    for slow in slow_frames.iter().filter(|slow| slow["cause"] == "app-blocked") {
        assert!(slow["sentence"].to_string().contains("planted_handler"), "{slow}");
    }
    assert_eq!(report["typical_frame"]["limiter"], "idle");
}

fn check_on_x11(toolkit: Toolkit) {
    let mut lab = Lab::on_x();
    lab.set("GDK_BACKEND", "x11");
    lab.set("QT_QPA_PLATFORM", "xcb");
    let printed = record_keys(&lab, toolkit, &[], || focus_window(&lab, "--name", "Key counter"));
    assert_answers(&lab, &printed, "app-cpu");
}

fn check_on_wayland(toolkit: Toolkit) {
    let mut lab = Lab::on_x();
    let weston = "weston --backend=x11-backend.so --use-pixman --shell=kiosk-shell.so --socket=nested --no-config \
                  --width=320 --height=240";
    let mut command = lab.command(&weston.split_whitespace().collect::<Vec<_>>());
    let _weston = Server(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    wait_until("Weston listens", || Path::new(&lab.path("nested")).exists());
    focus_window(&lab, "--class", "Weston Compositor");
    lab.set("WAYLAND_DISPLAY", "nested");
    lab.set("GDK_BACKEND", "wayland");
    lab.set("QT_QPA_PLATFORM", "wayland");
    let printed = record_keys(&lab, toolkit, &["sleep"], || {});
    assert_answers(&lab, &printed, "app-blocked");
    assert!(lab.number("SELECT count(*) FROM inputs WHERE display_latency_ns > 0") > 0);
}

#[test]
fn gtk_3_on_x11() {
    check_on_x11(GTK_3);
}

#[test]
fn gtk_3_on_wayland() {
    check_on_wayland(GTK_3);
}

#[test]
#[ignore = "needs the headers of GTK 4"]
fn gtk_4_on_both() {
    check_on_x11(GTK_4);
    check_on_wayland(GTK_4);
}

#[test]
#[ignore = "needs Qt"]
fn qt_widgets_and_qt_quick_on_both() {
    for toolkit in [QT_WIDGETS, QT_QUICK] {
        check_on_x11(toolkit);
        check_on_wayland(toolkit);
    }
}
