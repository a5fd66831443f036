//! The manual's commands work when they are pasted into a fresh home folder, and its links lead somewhere.
//!
//! Each page is run from top to bottom in one shell, in a home of its own. What happens to a fenced block
//! depends on its language, or on a comment on the line before it:
//!
//! | Block | Treatment |
//! |---|---|
//! | `sh` | Run |
//! | `console` | The commands after `$ ` are run. The rest is output, which differs from run to run. |
//! | `sql` | Run by DuckDB |
//! | `text`, `json` | Output or a grammar, so there is nothing to run |
//! | `<!-- save as: FILE -->` | Written to that file |
//! | `<!-- not run: REASON -->` | Skipped |
//!
//! Any other block fails the test.

use crate::compute::wheel;
use crate::support::{FRAMELIGHT, Lab, repository, run};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Stops at the first command that fails, and says which it was.
const SHELL_PRELUDE: &str = r#"set -euo pipefail
trap 'echo "status $? from: $BASH_COMMAND" >&2' ERR
"#;

/// Runs the real binary, and accepts two statuses that do not mean that the command is wrong.
const FRAMELIGHT_WRAPPER: &str = r#"rm -f ~/browser-opened
# The page steers this one by its pid.
[ "$1 ${2-}" = "record --paused" ] && exec "$REAL_FRAMELIGHT" "$@"
"$REAL_FRAMELIGHT" "$@"
status=$?
case $1:$status in
# Whether a run is a regression, or is within its budget, depends on the machine's load.
diff:1 | check:1) exit 0 ;;
# The browser stopped the viewer.
*:143) test -e ~/browser-opened ;;
*) exit $status ;;
esac"#;

/// Stands for a user who looks at the viewer and then stops it. The viewer's server is its parent.
const BROWSER: &str = "touch ~/browser-opened; kill -TERM $PPID";

/// Every page, relative to the repository.
fn pages() -> Vec<String> {
    let mut pages = vec!["README.md".to_owned()];
    for entry in fs::read_dir(repository("docs")).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        if name.ends_with(".md") {
            pages.push(format!("docs/{name}"));
        }
    }
    pages.sort();
    pages
}

struct Block<'a> {
    line_before: &'a str,
    language: &'a str,
    lines: Vec<&'a str>,
}

impl Block<'_> {
    /// The text of a comment such as `<!-- not run: needs a GPU -->`, if it has this key.
    fn marker(&self, key: &str) -> Option<&str> {
        let comment = self.line_before.strip_prefix("<!-- ")?.strip_suffix("-->")?;
        let text = comment.strip_prefix(key)?.strip_prefix(':')?.trim();
        Some(text).filter(|text| !text.is_empty())
    }

    /// The shell commands that do what the block tells its reader to do.
    fn script(&self) -> Result<String, String> {
        let text = self.lines.join("\n") + "\n";
        if self.marker("not run").is_some() {
            return Ok(String::new());
        }
        if let Some(file) = self.marker("save as") {
            return Ok(format!("cat > {file} <<'END_OF_BLOCK'\n{text}END_OF_BLOCK\n"));
        }
        match self.language {
            "sh" => Ok(text),
            "console" if text.starts_with("$ ") => Ok(commands_of_transcript(&self.lines)),
            "sql" => Ok(format!("duckdb <<'END_OF_BLOCK'\n{text}END_OF_BLOCK\n")),
            "text" | "json" if !self.lines.iter().any(|line| looks_like_a_command(line)) => Ok(String::new()),
            _ => Err(format!("this block is neither run nor marked with the reason:\n{text}")),
        }
    }
}

fn looks_like_a_command(line: &str) -> bool {
    ["$ ", "framelight ", "cargo ", "sudo ", "./"].iter().any(|start| line.starts_with(start))
}

/// Splits a page into its lines of prose and its fenced blocks.
fn parse(page: &str) -> (Vec<&str>, Vec<Block<'_>>) {
    let mut prose = Vec::new();
    let mut blocks = Vec::new();
    let mut line_before = "";
    let mut lines = page.lines();
    while let Some(line) = lines.next() {
        if let Some(language) = line.trim_start().strip_prefix("```") {
            let content = lines.by_ref().take_while(|line| line.trim() != "```").collect();
            blocks.push(Block { line_before, language, lines: content });
        } else {
            prose.push(line);
        }
        line_before = line;
    }
    (prose, blocks)
}

/// A command starts after `$ `, and continues after a backslash or inside double quotes.
fn commands_of_transcript(lines: &[&str]) -> String {
    let mut script = String::new();
    let mut is_continued = false;
    for &line in lines {
        let command = if is_continued { Some(line) } else { line.strip_prefix("$ ") };
        if let Some(command) = command {
            script += command;
            script += "\n";
            is_continued = command.ends_with('\\') || script.matches('"').count() % 2 == 1;
        }
    }
    script
}

fn write_program(lab: &Lab, name: &str, script: &str) {
    lab.write(name, format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(lab.path(name), fs::Permissions::from_mode(0o755)).unwrap();
}

/// Commands that run small programs in place of those that the manual's reader would quit by hand.
struct StandIns {
    opengl: String,
    cairo: String,
}

/// A home with framelight on the path, an X server, the stand-ins, and what this page tells its reader to install.
fn home_for(page: &str, stand_ins: &StandIns) -> Lab {
    let mut lab = Lab::on_x();
    lab.set("PATH", &format!("{}:{}", lab.path("bin"), std::env::var("PATH").unwrap()));
    lab.set("REAL_FRAMELIGHT", FRAMELIGHT);
    lab.set("BROWSER", "browser");
    write_program(&lab, "bin/framelight", FRAMELIGHT_WRAPPER);
    write_program(&lab, "bin/browser", BROWSER);
    for name in ["game", "old/game", "new/game", "bin/neverball"] {
        write_program(&lab, name, &stand_ins.opengl);
    }
    write_program(&lab, "bin/gtk3-demo", &stand_ins.cairo);

    match page {
        "docs/compute.md" => {
            let cupti = wheel("nvidia-cuda-cupti==13.0.85");
            lab.set("FRAMELIGHT_CUPTI", &format!("{cupti}/nvidia/cu13/lib/libcupti.so.13"));
        }
        "docs/debugger.md" => {
            std::os::unix::fs::symlink(repository("workloads"), lab.path("workloads")).unwrap()
        }
        "docs/fleet.md" => {
            lab.set("PYTHONPATH", &wheel("duckdb==1.4.1"));
            write_program(
                &lab,
                "bin/duckdb",
                "python3 -c 'import duckdb, sys; duckdb.sql(sys.stdin.read()).show()'",
            );
        }
        "docs/sdk.md" => install_sdk(&mut lab),
        _ => {}
    }
    lab
}

/// Installs the SDK in `~/.local` by the script that `cargo xtask dist` uses, and lends the home our Rust toolchain.
fn install_sdk(lab: &mut Lab) {
    run(Command::new(repository("crates/sdk/packaging/install")).arg(lab.path(".local"))).exits(0);

    let real_home = std::env::var("HOME").unwrap();
    for (name, default) in [("CARGO_HOME", ".cargo"), ("RUSTUP_HOME", ".rustup")] {
        lab.set(name, &std::env::var(name).unwrap_or(format!("{real_home}/{default}")));
    }
    lab.set("CARGO_NET_OFFLINE", "true");
    // The page expects Cargo's default, whatever this test was built with.
    lab.set("CARGO_TARGET_DIR", &lab.path("hello-rust/target"));
}

fn run_page(page: &str, stand_ins: &StandIns) -> Result<(), String> {
    let text = fs::read_to_string(repository(page)).unwrap();
    let (_, blocks) = parse(&text);
    let script = blocks.iter().map(Block::script).collect::<Result<String, _>>()?;
    if script.is_empty() {
        return Ok(());
    }
    let lab = home_for(page, stand_ins);
    let ran = lab.run(&["bash", "-c", &format!("{SHELL_PRELUDE}{script}")]);
    if ran.status != Some(0) {
        return Err(ran.err);
    }
    if page == "docs/sdk.md" {
        assert_each_build_used_the_sdk(&lab);
    }
    Ok(())
}

/// A program that fails to find the probe also exits with 0, so look at what was recorded.
fn assert_each_build_used_the_sdk(lab: &Lab) {
    let sql = "SELECT count(*), count(DISTINCT frame) FROM calls WHERE name = 'spawned'";
    for capture in ["hello.frl", "cmake.frl", "rust.frl"] {
        let rows = lab.framelight(&["query", capture, sql, "--json"]).exits(0).rows();
        assert_eq!(rows, serde_json::json!([[3, 3]]), "{capture}");
    }
}

#[test]
fn every_command_works_in_a_fresh_home() {
    let programs = Lab::new();
    let stand_ins = StandIns {
        opengl: format!("exec {} 120 shadows=4 hitch=60", programs.workload("tunable")),
        cairo: format!("exec {} 100", programs.workload("cairostorm")),
    };
    let mut failures = Vec::new();
    for page in pages() {
        if let Err(message) = run_page(&page, &stand_ins) {
            failures.push(format!("{page}: {message}"));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

#[test]
fn a_block_is_run_or_gives_its_reason() {
    let script = |page| parse(page).1[0].script();
    let transcript = "```console\n$ one \\\n  two\noutput\n$ query \"a\n  b\"\n\"output\n```";
    assert_eq!(script(transcript).unwrap(), "one \\\n  two\nquery \"a\n  b\"\n");
    assert_eq!(script("<!-- not run: needs a GPU -->\n```sh\nfalse\n```").unwrap(), "");
    assert_eq!(script("<!-- not run: -->\n```sh\nfalse\n```").unwrap(), "false\n");
    for unmarked in
        ["```\nls\n```", "```c\nint x;\n```", "```console\nls\n```", "```text\nframelight top\n```"]
    {
        assert!(script(unmarked).is_err(), "{unmarked}");
    }
}

/// The anchors of a page's headings, as GitHub makes them.
fn anchors(page: &Path) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap();
    let (prose, _) = parse(&text);
    let mut anchors = Vec::new();
    for heading in prose.iter().filter(|line| line.starts_with('#')) {
        let mut anchor = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        anchor.retain(|letter| letter.is_alphanumeric() || letter == '-' || letter == '_');
        anchors.push(anchor);
    }
    anchors
}

fn link_works(page: &Path, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target: PathBuf = if file.is_empty() { page.into() } else { page.with_file_name(file) };
    target.exists() && (anchor.is_empty() || anchors(&target).iter().any(|known| known == anchor))
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for page in pages() {
        let path = repository(&page);
        let text = fs::read_to_string(&path).unwrap();
        let (prose, _) = parse(&text);
        for after_label in prose.join("\n").split("](").skip(1) {
            let (link, _) = after_label.split_once(')').unwrap();
            if !link.contains("://") && !link_works(&path, link) {
                broken.push(format!("{page}: {link}"));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
