//! What the commands print, and how they fail.

use crate::support::{FRAMELIGHT, Lab, repository};
use serde_json::json;
use std::fs;
use std::os::unix::fs::MetadataExt;

fn with_arguments() -> Lab {
    let lab = Lab::new();
    lab.record(&[&lab.compile_gl("arguments.c")]).exits(0);
    lab
}

#[test]
fn dump_shows_arguments_as_they_were_written() {
    let lab = with_arguments();
    let dump = lab.framelight(&["dump", "out.frl"]).exits(0).out;
    for call in [
        "glClearColor(red = 0.1, green = 0.0, blue = 1.0, alpha = -2.0)\n",
        "glClear(mask = GL_DEPTH_BUFFER_BIT | GL_COLOR_BUFFER_BIT)\n",
        "glColorMask(red = true, green = false, blue = true, alpha = true)\n",
        "glDepthRange(n = 0.25, f = 1.0)\n",
        "glGetIntegerv(pname = GL_VIEWPORT, data = {0, 0, 16, 16})\n",
        "glGenTextures(n = 2, textures = {1, 2})\n",
        "pname = GL_TEXTURE_MIN_FILTER, param = GL_LINEAR)\n",
        "internalformat = GL_RGB8, width = 8, height = 5,",
        " (120 bytes))\n",
        "glUniform2fv(location = -1, count = 2, value = {1.0, 2.0, 3.0, 4.5})\n",
        ", 0.0}… (1600 bytes))\n",
        r#"length = 6, message = "a\"\u{1b}\né")"#,
        r#"count = 3, string = {"one", "two", "    "#,
        "glEnable(cap = 2989)\n",
        "glGetError() = GL_INVALID_",
        "attrib_list = {EGL_WIDTH, 16, EGL_HEIGHT, 16, EGL_NONE}",
    ] {
        assert!(dump.contains(call), "no {call:?} in:\n{dump}");
    }
    assert!(!dump.contains('\x1b'));
    assert_eq!(dump.lines().count() as i64, lab.number("SELECT count(*) FROM calls"));
}

#[test]
fn sql_gives_arguments_results_and_sizes() {
    let lab = with_arguments();
    let of = |name: &str, columns: &str| {
        lab.rows(&format!("SELECT {columns} FROM calls WHERE name = '{name}' ORDER BY id DESC LIMIT 1"))[0]
            .clone()
    };
    assert_eq!(
        of("glClearColor", "api, args"),
        json!(["gl", r#"{"red":0.1,"green":0.0,"blue":1.0,"alpha":-2.0}"#])
    );
    assert_eq!(of("glTexImage2D", "args ->> 'format', payload_bytes, result"), json!(["GL_RGB", 120, null]));
    assert_eq!(of("glShaderSource", "length(args ->> '$.string[2]')"), json!([99_999]));
    assert_eq!(of("eglSwapBuffers", "api, frame, result"), json!(["egl", 0, 1]));
    assert_eq!(of("glFinish", "frame"), json!([null]));
    assert_eq!(
        lab.rows("SELECT subject FROM findings WHERE kind = 'unrecorded-function'"),
        json!([["glNotInAnyRegistry"]])
    );
    assert_eq!(
        lab.rows("SELECT sum(value) FROM calls, json_each(args, '$.textures') WHERE name = 'glGenTextures'"),
        json!([[3]])
    );
    assert_eq!(
        lab.rows("SELECT count(*) FROM calls JOIN frames USING (pid, frame)"),
        lab.rows("SELECT calls FROM frames")
    );
    assert_eq!(lab.report()["capture"]["complete"], true);
    assert_eq!(lab.report()["capture"]["apis"], json!(["egl", "gl"]));
}

#[test]
fn a_programs_text_stays_text_in_csv_and_on_the_terminal() {
    let lab = with_arguments();
    let sql = "SELECT name, -1 AS number FROM threads WHERE tid IN (SELECT tid FROM calls)";
    assert_eq!(lab.rows(sql), json!([["=1\x1b[2J<b>\"x", -1]]));
    assert_eq!(
        lab.framelight(&["query", "out.frl", sql, "--csv"]).out,
        "name,number\n\"'=1\x1b[2J<b>\"\"x\",-1\n"
    );
    assert!(lab.framelight(&["query", "out.frl", sql]).out.contains(r#"=1\u{1b}[2J<b>"x"#));
}

#[test]
fn seeking_gives_the_same_calls_as_a_full_scan() {
    let lab = Lab::new();
    lab.record(&[&lab.workload("callstorm"), "120000"]).exits(0);
    let middle_ns = lab.number("SELECT start_ns FROM calls WHERE id = 70000");
    // A unary plus keeps SQLite from passing the condition on.
    for condition in [
        "frame = 17",
        "frame > 118",
        "frame BETWEEN 15 AND 35",
        "id < 5",
        "id IN (3, 99999)",
        "id > 4.5",
        "id > -1",
        "frame = '7'",
    ]
    .map(String::from)
    .into_iter()
    .chain([format!("start_ns >= {middle_ns}")])
    {
        let sum =
            |condition: &str| lab.rows(&format!("SELECT count(*), sum(id) FROM calls WHERE {condition}"));
        assert_eq!(sum(&condition), sum(&format!("+{}", condition.replace('\'', ""))), "{condition}");
    }
    let ids = |flags: &[&str]| {
        let calls = lab.framelight(&[&["dump", "out.frl", "--json"], flags].concat()).exits(0).json();
        calls.as_array().unwrap().iter().map(|call| json!([call["id"]])).collect::<serde_json::Value>()
    };
    assert_eq!(
        ids(&["--frames", "3,118-", "--grep", "^glDraw"]),
        lab.rows("SELECT last_call - 1 FROM frames WHERE frame IN (3, 118, 119)")
    );
    assert_eq!(ids(&["--calls", "5-6,100000"]), json!([[5], [6], [100000]]));
    assert_eq!(ids(&["--grep", "GL_XOR"]), lab.rows("SELECT id FROM calls WHERE name = 'glLogicOp'"));
    assert_eq!(ids(&["--frames", "5000"]), json!([]));

    let piped =
        lab.run(&["bash", "-o", "pipefail", "-c", "\"$0\" dump out.frl | head -1", FRAMELIGHT]).exits(0);
    assert_eq!((piped.out.lines().count(), piped.err.as_str()), (1, ""));
}

#[test]
fn bad_input_gets_its_cause_and_status_2() {
    let lab = with_arguments();
    fs::write(lab.path("text"), "not a capture at all, but long enough").unwrap();
    fs::write(lab.path("empty"), "").unwrap();
    for (arguments, message) in [
        (&["report", "absent.frl"][..], "absent.frl: No such file"),
        (&["report", "text"], "text: not a framelight capture"),
        (&["report", "empty"], "empty: the file is empty"),
        (&["report", "."], "this is a folder"),
        (&["dump", "out.frl", "--frames", "9-2"], "write 2-9"),
        (&["dump", "out.frl", "--grep", "("], "unclosed group"),
        (&["query", "out.frl", "SELECT * FROM frame"], "frames(pid, surface"),
        (&["query", "out.frl", "DELETE FROM frames"], "read-only"),
        (&["query", "out.frl", "ATTACH 'new.db' AS new"], "read-only"),
        (&["query", "out.frl", "VACUUM INTO 'new.db'"], "read-only"),
        (&["query", "out.frl", "SELECT 1; SELECT 2"], "exactly one"),
        (&["query", "out.frl", " "], "exactly one"),
    ] {
        assert_eq!(lab.framelight(arguments).exits(2).says(message).out, "");
    }
    assert!(!fs::exists(lab.path("new.db")).unwrap());
    assert_eq!(lab.rows("SELECT 1 -- pasted\r+ 1"), json!([[2]]));
    assert_eq!(lab.rows("\u{feff}-- pasted\r\nselect COUNT(*) from FRAMES;\r\n"), json!([[1]]));
}

#[test]
fn record_keeps_old_captures_and_writes_through_links() {
    let lab = Lab::new();
    lab.framelight(&["record", "true"]).exits(0);
    let first = fs::read(lab.path("true.frl")).unwrap();
    lab.framelight(&["record", "--quiet", "--", "true"]).exits(0);
    assert!(fs::exists(lab.path("true.1.frl")).unwrap());
    assert_eq!(fs::read(lab.path("true.frl")).unwrap(), first);

    std::os::unix::fs::symlink("true.frl", lab.path("out.frl")).unwrap();
    let inode = fs::metadata(lab.path("true.frl")).unwrap().ino();
    lab.record(&["false"]).exits(1);
    assert_eq!(fs::metadata(lab.path("out.frl")).unwrap().ino(), inode);

    let program = lab.compile("no_graphics.c", &[]);
    lab.framelight(&["record", "-o", "no_graphics", &program]).exits(125).says("the program itself");
    lab.run(&[&program]).exits(7);
    lab.record(&["no-such-program"]).exits(127).says("no such program");
    lab.record(&["./true.1.frl"]).exits(126).says("cannot run it");
    assert_eq!(lab.report()["capture"]["command"], json!(["false"]));
    lab.framelight(&["record", "-o", "absent/out.frl", "true"])
        .exits(125)
        .says("absent/out.frl: cannot create");
}

#[test]
fn completions_and_the_man_page_name_the_commands() {
    let lab = Lab::new();
    let script = lab.framelight(&["completions", "bash"]).exits(0).out;
    let completed = lab.run(&["bash", "-c", &format!("{script}\nCOMP_WORDS=(framelight re) COMP_CWORD=1; _framelight framelight re framelight; echo ${{COMPREPLY[*]}}")]);
    assert_eq!(completed.out, "record report replay\n");
    assert!(lab.framelight(&["man"]).exits(0).out.contains("framelight\\-record(1)"));
}

#[test]
fn a_capture_of_format_1_gives_its_calls_and_frames() {
    let lab = Lab::new();
    fs::copy(repository("crates/framelight/tests/fixtures/format-1.frl"), lab.path("out.frl")).unwrap();
    // It is `ending segv 2500`.
    lab.assert_counts_to(2500);
    assert_eq!(lab.rows("SELECT frame, calls FROM frames WHERE frame > 0"), json!([[1, 1001]]));
    assert_eq!(lab.rows("SELECT subject FROM findings WHERE kind = 'crash'"), json!([["SIGSEGV"]]));
}
