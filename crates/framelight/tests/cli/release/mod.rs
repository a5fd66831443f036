//! What has been released keeps working: captures, commands, tables, JSON, routes and the SDK.
//!
//! The expectations in `tests/fixtures` are what the released binary gave. The current build may give
//! more, but nothing less. The README there says how to add to them after a release.

mod captures;
mod commands;
mod json;
mod members;
mod routes;
mod sdk;
mod tables;
mod variables;

use crate::support::{FRAMELIGHT, Lab, Ran, Server, repository, run};
use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Names a released binary. The tests then run that one, and store the expectations that are missing.
const RELEASED_BINARY: &str = "FRAMELIGHT_RELEASED";

fn fixture(name: &str) -> PathBuf {
    repository("crates/framelight/tests/fixtures").join(name)
}

/// The captures that have a folder of expected rows, by that folder's name.
fn captures() -> Vec<String> {
    let mut names = Vec::new();
    for entry in fs::read_dir(fixture("")).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        if fixture(&name).is_dir() && name.starts_with("format-") {
            names.push(name);
        }
    }
    assert!(!names.is_empty(), "the fixtures are missing");
    names.sort();
    names
}

/// It has a copy of each capture, so that no command can harm a fixture.
fn lab_with_captures() -> Lab {
    let lab = Lab::new();
    for capture in captures() {
        let file = format!("{capture}.frl");
        fs::copy(fixture(&file), lab.path(&file)).unwrap();
    }
    lab
}

/// It has a fake of an Intel GPU, which one process is using.
fn lab_with_gpu() -> Lab {
    let lab = Lab::new().with_own_metrics().with_fake_intel("tglgt2");
    lab.write("proc/40/comm", "game");
    lab.write(
        "proc/40/fdinfo/3",
        "drm-driver:\ti915\ndrm-pdev:\t0000:00:02.0\ndrm-client-id:\t7\ndrm-engine-render:\t5 ns\n\
         drm-resident-system0:\t1 KiB\n",
    );
    lab
}

fn command(lab: &Lab, arguments: &[&str]) -> Command {
    let binary = std::env::var(RELEASED_BINARY).unwrap_or(FRAMELIGHT.into());
    let mut command = lab.command(&[binary]);
    command.args(arguments);
    command
}

fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

fn framelight(lab: &Lab, line: &str) -> Ran {
    run(&mut command(lab, &words(line)))
}

/// Starts `view` or `serve`, and gives the URL that it printed.
fn start_server(command: &mut Command) -> (Server, String) {
    let mut server = Server(command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
    let mut url = String::new();
    BufReader::new(server.0.stdout.as_mut().unwrap()).read_line(&mut url).unwrap();
    assert!(url.starts_with("http://127.0.0.1:"), "{command:?} printed {url:?}");
    (server, url.trim().to_owned())
}

/// An expectation that exists is never replaced.
fn store_if_released(path: &Path, text: &str) {
    if std::env::var_os(RELEASED_BINARY).is_some() && !path.exists() {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
}

fn released_lines(list: &str) -> Vec<String> {
    let path = fixture("released").join(list);
    let text = fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    assert!(!text.is_empty(), "{} is empty", path.display());
    text.lines().map(String::from).collect()
}

/// Every line of the released list is among the current ones.
#[track_caller]
fn assert_keeps(list: &str, current: &BTreeSet<String>) {
    let text: String = current.iter().map(|line| format!("{line}\n")).collect();
    store_if_released(&fixture("released").join(list), &text);
    let mut lost = released_lines(list);
    lost.retain(|line| !current.contains(line));
    assert!(lost.is_empty(), "these lines of released/{list} no longer hold:\n{}", lost.join("\n"));
}
