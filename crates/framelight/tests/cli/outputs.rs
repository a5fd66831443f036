//! No command loses a file that was there, and none succeeds without its result.

use crate::support::{FRAMELIGHT, Lab, Ran, repository, signal, wait_until};
use rustix::process::Signal;
use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Stdio;

const EARLIER: &str = "the earlier file";

impl Lab {
    /// Runs a shell script, in which `$0` is framelight.
    pub fn script(&self, script: &str) -> Ran {
        self.run(&["sh", "-c", script, FRAMELIGHT])
    }

    fn words(&self, line: &str) -> Ran {
        self.framelight(&line.split(' ').collect::<Vec<_>>())
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn files(&self) -> BTreeSet<std::ffi::OsString> {
        fs::read_dir(self.path("")).unwrap().map(|entry| entry.unwrap().file_name()).collect()
    }

    fn copy_fixture(&self, kind: &str, name: &str) {
        let fixture = repository(&format!("crates/framelight/tests/fixtures/format-1-{kind}.frl"));
        fs::copy(fixture, self.path(name)).unwrap();
    }

    fn with_fixtures() -> Self {
        let lab = Self::new();
        for kind in ["replay", "vulkan", "gstreamer"] {
            lab.copy_fixture(kind, &format!("{kind}.frl"));
        }
        lab
    }
}

#[test]
fn a_write_that_fails_leaves_the_earlier_file_and_nothing_else() {
    let lab = Lab::with_fixtures();
    for command in [
        "report replay.frl --html out",
        "export replay.frl --to csv -o out",
        "export replay.frl --to perfetto -o out",
        "export replay.frl --to apitrace -o out",
        "export replay.frl --to frl -o out",
        "export vulkan.frl --to u-trace -o out",
        "export gstreamer.frl --to dot -o out",
        "export gstreamer.frl --to svg -o out",
    ] {
        lab.write("out", EARLIER);
        let files = lab.files();
        // With the signal ignored the write fails, as on a full disk. Otherwise the process dies there.
        lab.script(&format!("trap '' XFSZ; ulimit -f 1; exec \"$0\" {command}"))
            .exits(2)
            .says("out: cannot write");
        assert_eq!(lab.script(&format!("ulimit -c 0; ulimit -f 1; exec \"$0\" {command}")).status, None);
        assert_eq!(lab.read("out"), EARLIER.as_bytes(), "{command}");
        assert_eq!(lab.files(), files, "{command}");
        // The second time, the earlier file is one of this command's own.
        lab.words(command).exits(0);
        lab.words(command).exits(0);
        assert!(lab.read("out").len() > 512, "{command}");
    }
}

#[test]
fn a_folder_of_tables_is_replaced_whole_or_not_at_all() {
    let lab = Lab::with_fixtures();
    lab.words("export gstreamer.frl --to csv -o tables/").exits(0);
    let earlier = lab.read("tables/calls.csv");
    fs::remove_file(lab.path("tables/findings.csv")).unwrap();
    symlink("/dev/full", lab.path("tables/findings.csv")).unwrap();
    lab.words("export replay.frl --to csv -o tables").exits(2).says("findings.csv: cannot write it");
    assert_eq!(lab.read("tables/calls.csv"), earlier);
}

#[test]
fn links_pipes_and_permissions_outlast_an_output() {
    let lab = Lab::with_fixtures();
    let export = |name: &str| lab.words(&format!("export replay.frl --to csv -o {name}")).exits(0);
    let table = export("-").out;
    assert!(table.starts_with("id,"));

    lab.write("folder/private", EARLIER);
    fs::set_permissions(lab.path("folder/private"), fs::Permissions::from_mode(0o600)).unwrap();
    symlink("private", lab.path("folder/link")).unwrap();
    symlink("folder/new", lab.path("dangling")).unwrap();
    lab.write("first", table.repeat(2));
    fs::hard_link(lab.path("first"), lab.path("second")).unwrap();
    for (name, target) in [("folder/link", "folder/private"), ("dangling", "folder/new"), ("second", "first")]
    {
        export(name);
        assert_eq!(lab.read(target), table.as_bytes(), "{name}");
    }
    assert_eq!(fs::metadata(lab.path("folder/private")).unwrap().permissions().mode() & 0o777, 0o600);

    let piped = lab.script(r#"mkfifo pipe; cat pipe & "$0" export replay.frl --to csv -o pipe; wait"#);
    assert_eq!(piped.exits(0).out, table);
    lab.write("log", EARLIER);
    lab.script(r#""$0" export replay.frl --to csv -o - >> log"#).exits(0);
    assert_eq!(lab.read("log"), format!("{EARLIER}{table}").as_bytes());
    export("/dev/null");
}

#[test]
fn a_capture_is_replaced_only_by_one_of_its_format() {
    let lab = Lab::with_fixtures();
    lab.words("export replay.frl --to apitrace -o game.trace").exits(0);
    lab.write_bugle("filters", "chain logged { filterset log { filename \"vulkan.frl\" } }");
    let before = ["vulkan.frl", "game.trace"].map(|name| lab.read(name));
    for command in [
        "report --html vulkan.frl replay.frl",
        "report --html game.trace replay.frl",
        "export replay.frl --to csv -o vulkan.frl",
        "export replay.frl --to perfetto -o vulkan.frl",
        "export replay.frl --to apitrace -o vulkan.frl",
        "export replay.frl --to frl -o game.trace",
        "trim replay.frl --frames 0 -o game.trace",
        "profile replay.frl -o game.trace",
        "demo -o game.trace",
        "stats replay.frl --chain logged",
    ] {
        lab.words(command).exits(2).says("it would be lost");
    }
    assert_eq!(["vulkan.frl", "game.trace"].map(|name| lab.read(name)), before);
    lab.words("export replay.frl --to apitrace -o game.trace").exits(0);
    lab.words("export replay.frl --to frl -o vulkan.frl").exits(0);
    assert_eq!(lab.read("vulkan.frl"), lab.read("replay.frl"));
}

#[test]
fn a_demo_that_fails_leaves_the_earlier_capture() {
    let mut lab = Lab::with_fixtures();
    let before = lab.read("vulkan.frl");
    lab.set("__EGL_VENDOR_LIBRARY_FILENAMES", &lab.path("absent.json"));
    lab.words("demo -o vulkan.frl").exits(2).says("did not run to its end");
    assert_eq!(lab.read("vulkan.frl"), before);
}

#[test]
fn a_capture_that_is_being_recorded_is_refused_as_an_output() {
    let lab = Lab::with_fixtures();
    let mut first = lab
        .recorder_with(&["-q"], &["sh", "-c", "echo started; read line; true"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    BufReader::new(first.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    lab.record(&["touch", "ran"]).exits(125).says("another recorder is writing to it");
    lab.words("export replay.frl --to frl -o out.frl").exits(2).says("another recorder is writing to it");
    assert!(first.wait().unwrap().success());
    assert!(!lab.files().contains(std::ffi::OsStr::new("ran")));
    assert_eq!(lab.report()["capture"]["damage"], serde_json::json!([]));
    lab.record(&["true"]).exits(0);
}

#[test]
fn a_window_that_cannot_be_written_displaces_none_and_fails_the_recording() {
    let lab = Lab::new();
    let errors = fs::File::create(lab.path("errors")).unwrap();
    let mut recorder = lab
        .recorder_with(&["--last", "1", "--keep", "1", "-q"], &["sh", "-c", "echo started; read line; true"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(errors)
        .spawn()
        .unwrap();
    BufReader::new(recorder.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    let has_said = |part: &str| String::from_utf8_lossy(&lab.read("errors")).contains(part);
    signal(recorder.id(), Signal::USR1);
    wait_until("the first window is saved", || has_said("saved out.signal-1.frl"));
    symlink("/dev/full", lab.path("out.signal-2.frl")).unwrap();
    signal(recorder.id(), Signal::USR1);
    wait_until("the second has failed", || has_said("out.signal-2.frl: cannot write"));
    assert_eq!(recorder.wait().unwrap().code(), Some(125));
    assert!(has_said("1 window could not be saved"));
    lab.words("report out.signal-1.frl").exits(0);
}

#[test]
fn what_cannot_give_the_result_that_was_asked_for_fails() {
    let lab = Lab::with_fixtures();
    lab.write("out", EARLIER);
    lab.record_tuned("--gpu off -qo untimed.frl", "3").exits(0);
    lab.words("export untimed.frl --to u-trace -o out").exits(2).says("no range with a GPU time");
    lab.words("export vulkan.frl --to apitrace -o out").exits(2).says("no calls of OpenGL");
    lab.words("export replay.frl --to perfetto --from 999 -o out").exits(2).says("give an earlier --from");
    lab.words("profile -o out -- true").exits(2).says("there is no profile");
    lab.record(&["true"]).exits(0);
    lab.words("check out.frl").exits(2).says("nothing was checked");
    lab.words("export out.frl --to perfetto -o out").exits(2).says("nothing to export");
    lab.run(&["gzip", "-k", "replay.frl"]).exits(0);
    lab.words("report replay.frl.gz").exits(2).says("unpack it first");
    lab.write("cut.frl", &lab.read("replay.frl")[..300]);
    lab.words("check cut.frl").exits(2).says("no part of it is intact");
    lab.words("check vulkan.frl").exits(0).says("misuse is looked for only in those");
    lab.words("replay gstreamer.frl").exits(2).says("no calls of OpenGL");
    lab.framelight(&["stats", "out.frl", "--show", "frames per second"]).exits(2).says("nothing has a value");

    for command in ["replay vulkan.frl", "profile vulkan.frl -o out", "trim vulkan.frl --frames 0 -o out"] {
        lab.words(command).exits(2).says("record --replayable");
    }
    assert_eq!(lab.read("out"), EARLIER.as_bytes());
}

#[test]
fn screenshots_of_a_capture_with_no_frames_are_a_failure() {
    let lab = Lab::new();
    lab.record_replayable(&[&lab.compile_gl("high_unit.c"), "offscreen"]).exits(0);
    lab.words("replay out.frl --screenshots shots").exits(2).says("no frame to take a screenshot of");
}

#[test]
fn csv_keeps_its_escapes_in_a_file_but_not_on_a_terminal() {
    let lab = Lab::with_fixtures();
    let query = [FRAMELIGHT, "query", "replay.frl", "--csv", "SELECT char(27) || '[2J' AS \"\x1b[1m\""];
    assert_eq!(lab.run(&query).exits(0).out, "\x1b[1m\n\x1b[2J\n");
    let on_terminal = ["python3", "-c", "import pty, sys; pty.spawn(sys.argv[1:])"];
    let shown = lab.run(&[&on_terminal[..], &query].concat()).exits(0).out;
    assert_eq!(shown.lines().collect::<Vec<_>>(), [r"\u{1b}[1m", r"\u{1b}[2J"]);
}
