//! When nothing is recorded, the program runs unharmed and the report says why.

use crate::support::{Lab, run};
use serde_json::json;
use std::fs;
use std::os::unix::fs::PermissionsExt;

#[track_caller]
fn assert_reason(lab: &Lab, subject: &str) {
    assert_eq!(lab.rows("SELECT kind, subject FROM findings"), json!([["nothing-recorded", subject]]));
}

#[test]
fn a_program_with_no_graphics_or_no_loader_is_explained() {
    let lab = Lab::new();
    lab.record(&[&lab.compile("no_graphics.c", &[])]).exits(7).says("made no graphics calls");
    assert_reason(&lab, "no-graphics-calls");
    lab.record(&[&lab.compile("no_graphics.c", &["-static"])]).exits(7).says("statically linked");
    assert_reason(&lab, "static");
}

#[cfg(target_arch = "x86_64")]
#[test]
#[ignore = "needs a kernel that runs 32-bit programs"]
fn a_32_bit_program_is_explained_given_ia32() {
    let lab = Lab::new();
    let program = lab.compile("bare_32_bit.s", &["-m32", "-nostdlib", "-static"]);
    lab.record(&[&program]).exits(7).says("32-bit program");
    assert_reason(&lab, "32-bit");
}

#[test]
fn a_setuid_program_is_explained() {
    let lab = Lab::new();
    let mut program = "/usr/bin/passwd".to_owned();
    if rustix::process::getuid().is_root() {
        program = lab.compile("no_graphics.c", &[]);
        std::os::unix::fs::chown(&program, Some(65534), None).unwrap();
        fs::set_permissions(&program, fs::Permissions::from_mode(0o4755)).unwrap();
    }
    assert_eq!(
        lab.record(&[&program, "--help"]).says("setuid").status,
        lab.run(&[&program, "--help"]).status
    );
    assert_reason(&lab, "setuid");
}

#[test]
fn a_container_is_explained_with_the_command_that_works() {
    let lab = Lab::new();
    fs::write(lab.path("flatpak"), "#!/bin/sh\nenv -i sleep 0.5\n").unwrap();
    fs::set_permissions(lab.path("flatpak"), fs::Permissions::from_mode(0o755)).unwrap();
    for program in
        [&["./flatpak", "run", "org.example.Game"][..], &["sh", "-c", "./flatpak run org.example.Game; true"]]
    {
        lab.record(program).exits(0).says("org.example.Game record -- COMMAND");
        assert_reason(&lab, "flatpak");
    }
}

#[test]
fn a_launcher_that_drops_the_probe_is_explained() {
    let lab = Lab::new();
    lab.record(&["sh", "-c", "sleep 1 | LD_PRELOAD= \"$0\"", &lab.compile_gl("until_told.c")]).exits(0);
    assert_reason(&lab, "preload-dropped");
}

#[test]
fn software_and_indirect_rendering_are_found_by_record_and_by_doctor() {
    let mut lab = Lab::new();
    lab.start_x();
    let kinds = "SELECT DISTINCT kind FROM findings WHERE kind LIKE '%render%' ORDER BY kind";
    assert!(lab.record(&["glxinfo", "-B"]).exits(0).out.contains("direct rendering: Yes"));
    assert_eq!(lab.rows(kinds), json!([["software-renderer"]]));
    let indirect = run(lab.recorder(&["glxinfo", "-B"]).env("LIBGL_ALWAYS_INDIRECT", "1")).exits(0);
    assert!(indirect.out.contains("direct rendering: No"));
    assert_eq!(lab.rows(kinds)[0], json!(["indirect-rendering"]));

    lab.set("LIBGL_ALWAYS_INDIRECT", "1");
    let doctor = lab.framelight(&["doctor", "--json"]).exits(0).json();
    let status = |name: &str| {
        doctor["checks"].as_array().unwrap().iter().find(|check| check["name"] == name).unwrap()["status"]
            .clone()
    };
    assert_eq!(
        ["probe", "egl", "glx", "software-renderer", "indirect-rendering"].map(status),
        ["ok", "ok", "ok", "warning", "warning"]
    );
}
