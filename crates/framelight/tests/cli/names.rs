//! Names in stacks: from a debuginfod server, under Wine, and from runtimes that generate code.

use crate::support::{FRAMELIGHT, Lab, repository};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

const BUILD_ID: &str = "0123456789abcdef";

fn source(name: &str) -> String {
    repository("crates/framelight/tests/programs").join(name).to_str().unwrap().into()
}

fn sample(lab: &Lab, program: &[&str]) {
    lab.record_with(&["--sample"], program).exits(0);
}

fn samples_where(lab: &Lab, condition: &str) -> i64 {
    lab.number(&format!("SELECT count(*) FROM samples WHERE {condition}"))
}

/// Builds a stripped program, and points the lab at a server on this machine that has yet to answer.
fn stripped_with_server(lab: &mut Lab) -> (String, TcpListener) {
    let program =
        lab.compile("windows_spike.c", &["-g", "-D__declspec(x)=", &format!("-Wl,--build-id=0x{BUILD_ID}")]);
    lab.run(&["objcopy", "--only-keep-debug", &program, "served"]).exits(0);
    lab.run(&["strip", &program]).exits(0);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    lab.set("DEBUGINFOD_URLS", &format!("http://{}", listener.local_addr().unwrap()));
    lab.set("no_proxy", "127.0.0.1");
    (program, listener)
}

#[test]
fn debuginfod_names_a_stripped_program_and_its_cache_gives_lines() {
    let mut lab = Lab::new();
    let (program, listener) = stripped_with_server(&mut lab);
    let debug_file = std::fs::read(lab.path("served")).unwrap();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let request: String = lines.take_while(|line| !line.is_empty()).collect();
            let is_known = request.starts_with(&format!("GET /buildid/{BUILD_ID}/debuginfo "));
            let (status, body) =
                if is_known { ("200 OK", &debug_file[..]) } else { ("404 Not Found", &[][..]) };
            let _ = write!(client, "HTTP/1.0 {status}\r\nContent-Length: {}\r\n\r\n", body.len());
            let _ = client.write_all(body);
        }
    });
    lab.set("DEBUGINFOD_MAXTIME", "60");
    sample(&lab, &[&program]);
    assert!(samples_where(&lab, "stack GLOB '*;main;update_world;pathfind_spike'") > 10);
    lab.set("DEBUGINFOD_URLS", "");
    sample(&lab, &[&program]);
    assert!(samples_where(&lab, "function = 'pathfind_spike' AND line IN (5, 6)") > 10);
}

#[test]
fn a_debuginfod_server_that_never_answers_leaves_offsets() {
    let mut lab = Lab::new();
    let (program, listener) = stripped_with_server(&mut lab);
    lab.set("DEBUGINFOD_MAXTIME", "1");
    lab.run(&["timeout", "60", FRAMELIGHT, "record", "--sample", "-o", "out.frl", "--", &program]).exits(0);
    listener.set_nonblocking(true).unwrap();
    listener.accept().expect("the server was asked");
    assert!(
        samples_where(&lab, "function IS NULL AND stack GLOB '*;windows_spike+0x*;windows_spike+0x*'") > 10
    );
    let hottest = &lab.report()["samples"]["functions"][0];
    assert_eq!(hottest["library"], "windows_spike");
}

#[test]
#[ignore = "heavy: ./x test --all"]
fn a_windows_program_is_named_from_dwarf_symbols_a_pdb_or_its_exports() {
    let mut lab = Lab::new();
    lab.set("WINEDEBUG", "-all");
    lab.run(&["sh", "-c", "wineboot --init; wineserver --wait"]).exits(0);
    let named = "stack GLOB '*;main;update_world;pathfind_spike'";
    let builds = [
        ("-g", format!("{named} AND file GLOB '*windows_spike.c' AND line IN (5, 6)")),
        ("-Wl,--strip-debug", named.into()),
        ("-s -Wl,--pdb=game.pdb", named.into()),
        ("-s", "stack GLOB '*;game.exe+0x*;game.exe+0x*;pathfind_spike'".into()),
    ];
    for (flags, condition) in builds {
        let build = format!("x86_64-w64-mingw32-gcc -O1 {flags} -o game.exe \"$0\"");
        lab.run(&["sh", "-c", &build, &source("windows_spike.c")]).exits(0);
        sample(&lab, &["sh", "-c", "wine game.exe && wineserver --wait"]);
        assert!(samples_where(&lab, &condition) > 10, "{flags}");
    }
}

#[test]
#[ignore = "heavy: ./x test --all"]
fn java_is_named_from_the_map_that_it_writes_at_exit() {
    let lab = Lab::new();
    lab.run(&["javac", "-d", ".", &source("Spike.java")]).exits(0);
    let switches = ["-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit", "-XX:+PreserveFramePointer"];
    sample(&lab, &[&["java"], &switches[..], &["Spike"]].concat());
    assert!(samples_where(&lab, "function GLOB '*Spike.planPaths*' AND stack GLOB '*JavaCalls::call*'") > 10);
}

#[test]
#[ignore = "heavy: ./x test --all"]
fn a_program_in_a_sandbox_is_named_from_the_file_that_it_sees() {
    let lab = Lab::new();
    let inside = lab.path("inside");
    std::fs::rename(lab.compile("windows_spike.c", &["-D__declspec(x)="]), &inside).unwrap();
    let outside = lab.compile("windows_spike.c", &["-D__declspec(x)=", "-Dpathfind_spike=other"]);
    sample(&lab, &["bwrap", "--dev-bind", "/", "/", "--ro-bind", &inside, &outside, &outside]);
    assert!(samples_where(&lab, "function = 'pathfind_spike'") > 10);
    assert_eq!(samples_where(&lab, "function = 'other'"), 0);
}

#[test]
fn javascript_is_named_from_a_perf_map_or_a_jitdump() {
    let lab = Lab::new();
    let script =
        "function planPaths() { let sum = 0; for (let i = 0; i < 2e8; i++) sum += i * .5; return sum }
        planPaths();
        console.log('pid=' + process.pid)";
    for switch in ["--perf-basic-prof", "--perf-prof"] {
        let ran = lab.record_with(&["--sample"], &["node", switch, "-e", script]).exits(0);
        let _ = std::fs::remove_file(format!("/tmp/perf-{}.map", ran.printed("pid")));
        assert!(samples_where(&lab, "function GLOB '*planPaths*'") > 10, "{switch}");
    }
}
