//! Unwinds the stack that a real process reports of itself, after binutils have rearranged its files.

use super::*;
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

const WITH_DWARF: &str = "main;middle;leaf;inlined";

fn registers_at(instruction_pointer: u64) -> StartRegisters {
    StartRegisters { instruction_pointer, ..StartRegisters::default() }
}

struct Folder(tempfile::TempDir);

impl Folder {
    /// Builds `game` with these flags.
    fn with_game(flags: &str) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.build(flags);
        folder
    }

    fn build(&self, flags: &str) {
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/own_snapshot.c");
        self.shell(&format!("cc -O1 -fomit-frame-pointer {flags} -o game '{source}'"));
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn shell(&self, script: &str) -> String {
        let output = Command::new("sh").args(["-ec", script]).current_dir(&self.0).output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn start(&self, way: &str) -> Subject {
        Subject::start(Command::new(self.path("game")).arg(way))
    }

    fn namer(&self) -> Namer {
        let mut unwinder = Unwinder::new(false);
        unwinder.files = Files::new(DebugFolders { global: vec![self.path("debug")], ..Default::default() });
        Namer { unwinder, symbols: BTreeMap::new() }
    }

    fn plain_stack(&self) -> String {
        self.namer().stack(&self.start("plain").snapshot)
    }
}

struct Subject {
    child: Child,
    snapshot: Snapshot,
    generated: u64,
}

impl Subject {
    fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (snapshot, generated) = Self::read_snapshot(&mut child);
        Self { child, snapshot, generated }
    }

    fn read_snapshot(child: &mut Child) -> (Snapshot, u64) {
        let thread = ThreadId { pid: child.id(), tid: child.id() };
        let output = child.stdout.as_mut().unwrap();
        let [instruction, top, frame, bytes, generated] = [(); 5].map(|()| {
            let mut word = [0; 8];
            output.read_exact(&mut word).unwrap();
            u64::from_ne_bytes(word)
        });
        let mut stack = vec![0; bytes as usize];
        output.read_exact(&mut stack).unwrap();
        (
            Snapshot {
                thread,
                time_ns: 0,
                weight_ns: 0,
                registers: StartRegisters {
                    instruction_pointer: instruction,
                    stack_pointer: top,
                    frame_pointer: frame,
                },
                stack,
                windows_stack: None,
            },
            generated,
        )
    }

    fn maps(&self) -> Input {
        Input::Maps(self.child.id(), MapsReading::take(self.child.id(), self.child.id()).unwrap())
    }

    fn end(&mut self) {
        drop(self.child.stdin.take());
        self.child.wait().unwrap();
    }

    fn perf_map(&self) -> PathBuf {
        format!("/tmp/perf-{}.map", self.child.id()).into()
    }

    fn append_to_perf_map(&self, name: &str) -> File {
        let mut file = File::options().append(true).create(true).open(self.perf_map()).unwrap();
        writeln!(file, "{:x} 8 {name}", self.generated).unwrap();
        file
    }
}

impl Drop for Subject {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.perf_map());
        self.end();
    }
}

/// An unwinder, and the symbols that it has emitted.
struct Namer {
    unwinder: Unwinder,
    symbols: BTreeMap<u32, Symbol>,
}

impl Namer {
    fn add(&mut self, input: Input) {
        self.unwinder.add(input, |found| {
            if let Output::Symbol(symbol) = found {
                self.symbols.insert(symbol.id, symbol);
            }
        });
    }

    fn ids(&mut self, snapshot: &Snapshot) -> Vec<u32> {
        self.unwinder.stack(snapshot, &mut |symbol| {
            self.symbols.insert(symbol.id, symbol);
        })
    }

    fn finish(&mut self) {
        self.unwinder.finish(&mut |symbol| {
            self.symbols.insert(symbol.id, symbol);
        });
    }

    /// The outermost first, without the C library and the code that starts it.
    fn words(&self, ids: &[u32]) -> String {
        let symbols = ids.iter().rev().map(|id| &self.symbols[id]);
        let own = symbols.filter(|symbol| !symbol.library.starts_with("libc.so"));
        let labels: Vec<_> = own.map(Symbol::label).filter(|label| label != "_start").collect();
        labels.join(";")
    }

    fn stack(&mut self, snapshot: &Snapshot) -> String {
        let ids = self.ids(snapshot);
        self.words(&ids)
    }
}

#[test]
fn a_stack_has_inlined_functions_and_the_lines_of_the_calls() {
    let folder = Folder::with_game("-g -gz");
    let mut namer = folder.namer();
    let ids = namer.ids(&folder.start("plain").snapshot);
    assert_eq!(namer.words(&ids), WITH_DWARF);
    let source = include_str!("../../tests/programs/own_snapshot.c");
    let line = source.lines().position(|line| line == "    inlined();").unwrap() + 1;
    assert_eq!(namer.symbols[&ids[1]].to_string(), format!("leaf (own_snapshot.c:{line})"));
}

#[test]
fn a_stack_goes_on_through_a_signal_handler() {
    let folder = Folder::with_game("");
    assert_eq!(folder.namer().stack(&folder.start("signal").snapshot), "main;middle;handler;leaf");
}

#[test]
fn a_file_with_no_index_of_its_unwind_table_is_unwound() {
    let folder = Folder::with_game("-static -Wl,--no-eh-frame-hdr");
    assert!(folder.plain_stack().ends_with(";main;middle;leaf"));
}

#[test]
fn unnamed_code_shows_where_its_function_starts() {
    let folder = Folder::with_game("");
    let offset = |name| folder.shell(&format!("nm game | sed -n 's/^0*\\(.*\\) . {name}$/\\1/p'"));
    let labels = ["_start", "main", "middle", "leaf"].map(|name| format!("game+0x{}", offset(name).trim()));
    folder.shell("strip game");
    assert_eq!(folder.plain_stack(), labels.join(";"));
}

#[test]
fn a_debug_link_is_followed_only_to_the_file_with_its_checksum() {
    let folder = Folder::with_game("-g -Wl,--build-id=none");
    folder.shell(
        "mkdir .debug; objcopy --only-keep-debug game .debug/game.dbg
         objcopy --strip-all --add-gnu-debuglink=.debug/game.dbg game",
    );
    assert_eq!(folder.plain_stack(), WITH_DWARF);
    folder.shell("echo >>.debug/game.dbg");
    assert!(!folder.plain_stack().contains("leaf"));
}

#[test]
fn a_debug_file_is_found_by_build_id_unless_it_is_of_another_build() {
    let folder = Folder::with_game("-g -Wl,--build-id=0x12345678");
    let install = "mkdir -p debug/.build-id/12
        objcopy --only-keep-debug --compress-debug-sections game debug/.build-id/12/345678.debug";
    folder.shell(&format!("{install}; strip game; cp game first"));
    assert_eq!(folder.plain_stack(), WITH_DWARF);
    folder.build("-g -Wl,--build-id=0x87654321");
    folder.shell(&format!("{install}; mv first game"));
    assert!(!folder.plain_stack().contains("leaf"));
}

#[test]
fn names_that_dwz_has_moved_to_a_shared_file_are_found() {
    let folder = Folder::with_game("-g");
    folder.shell("cp game twin; dwz -m common.debug game twin");
    assert_eq!(folder.plain_stack(), WITH_DWARF);
    folder.shell("rm common.debug");
    assert!(!folder.plain_stack().contains("inlined"));
}

#[test]
fn mini_debug_info_names_a_stripped_file() {
    let folder = Folder::with_game("");
    folder.shell(
        "objcopy --only-keep-debug game mini; xz mini
         objcopy --strip-all --add-section .gnu_debugdata=mini.xz game",
    );
    assert_eq!(folder.plain_stack(), "main;middle;leaf");
}

#[test]
fn a_process_that_was_seen_is_named_after_it_has_ended() {
    let folder = Folder::with_game("-g");
    let mut subject = folder.start("plain");
    let maps = subject.maps();
    subject.end();
    assert_eq!(folder.namer().stack(&subject.snapshot), "[unknown]");
    let mut namer = folder.namer();
    namer.add(maps);
    namer.add(Input::ExecOrExit(subject.child.id()));
    assert_eq!(namer.stack(&subject.snapshot), WITH_DWARF);
}

#[test]
fn a_stack_from_before_an_exec_is_named_by_the_program_that_made_it() {
    let folder = Folder::with_game("-g");
    let mut shell = Command::new("sh");
    shell.args(["-c", "echo; read line; exec ./game plain"]).current_dir(&folder.0);
    let mut child = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let pid = child.id();
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    let mut namer = folder.namer();
    namer.add(Input::Maps(pid, MapsReading::take(pid, pid).unwrap()));
    let first = memory_map::read_maps(pid).into_iter().find(|line| line.is_executable).unwrap().mapping;

    writeln!(child.stdin.as_mut().unwrap()).unwrap();
    let (snapshot, generated) = Subject::read_snapshot(&mut child);
    let subject = Subject { child, snapshot, generated };
    assert_eq!(namer.stack(&subject.snapshot), WITH_DWARF);
    let registers = registers_at(first.span.start.midpoint(first.span.end));
    let ids = namer.ids(&Snapshot { registers, stack: Vec::new(), windows_stack: None, ..subject.snapshot });
    assert_eq!(namer.symbols[&ids[0]].library.as_bytes(), first.file_name());
}

#[test]
fn a_program_that_is_rebuilt_while_it_runs_keeps_its_own_names() {
    let folder = Folder::with_game("-g");
    let subject = folder.start("plain");
    folder.shell("rm game");
    folder.build("-g -Dleaf=other");
    assert_eq!(folder.namer().stack(&subject.snapshot), WITH_DWARF);
}

#[test]
fn a_file_that_is_cut_short_after_it_was_opened_is_read_no_more() {
    let folder = Folder::with_game("-g");
    let mut plain = folder.start("plain");
    let mut signal = folder.start("signal");
    let mut namer = folder.namer();
    namer.add(signal.maps());
    assert_eq!(namer.stack(&plain.snapshot), WITH_DWARF);
    plain.end();
    signal.end();
    folder.shell(": >game");
    assert!(!namer.stack(&signal.snapshot).contains("handler"));
}

#[test]
fn generated_code_is_named_late_and_then_by_the_newest_entry() {
    let folder = Folder::with_game("");
    let mut subject = folder.start("generated");
    let mut namer = folder.namer();
    let early = namer.ids(&subject.snapshot);
    assert_eq!(namer.words(&early), "main;middle;[generated code];leaf");
    subject.end();
    subject.append_to_perf_map("void Game.plan()");
    namer.finish();
    assert_eq!(namer.words(&early), "main;middle;void Game.plan();leaf");
    subject.append_to_perf_map("newer");
    assert_eq!(namer.stack(&subject.snapshot), "main;middle;newer;leaf");
    assert_eq!(namer.words(&early), "main;middle;void Game.plan();leaf");
}

#[test]
fn a_map_from_before_the_process_started_is_refused() {
    let folder = Folder::with_game("");
    let subject = folder.start("generated");
    subject.append_to_perf_map("stale").set_modified(SystemTime::now() - Duration::from_secs(3600)).unwrap();
    let mut namer = folder.namer();
    assert_eq!(namer.stack(&subject.snapshot), "main;middle;[generated code];leaf");
    // Python appends to whatever it finds.
    writeln!(File::options().append(true).open(subject.perf_map()).unwrap(), "10 8 elsewhere").unwrap();
    assert_eq!(namer.stack(&subject.snapshot), "main;middle;[generated code];leaf");
    fs::write(subject.perf_map(), format!("0x{:x} 0x8 rewritten\n", subject.generated)).unwrap();
    assert_eq!(namer.stack(&subject.snapshot), "main;middle;rewritten;leaf");
}

#[test]
fn a_map_that_is_a_link_or_belongs_to_another_user_is_refused() {
    let folder = Folder::with_game("");
    let subject = folder.start("generated");
    let file = subject.append_to_perf_map("planted");
    assert!(folder.namer().stack(&subject.snapshot).contains("planted"));
    fs::copy(subject.perf_map(), folder.path("map")).unwrap();
    // Only root can give a file away.
    if rustix::process::geteuid().is_root() {
        std::os::unix::fs::fchown(&file, Some(1), None).unwrap();
        assert!(!folder.namer().stack(&subject.snapshot).contains("planted"));
    }
    fs::remove_file(subject.perf_map()).unwrap();
    std::os::unix::fs::symlink(folder.path("map"), subject.perf_map()).unwrap();
    assert!(!folder.namer().stack(&subject.snapshot).contains("planted"));
}

#[test]
fn the_symbols_that_wait_for_a_name_are_bounded() {
    let folder = Folder::with_game("");
    let subject = folder.start("plain");
    let mut namer = folder.namer();
    let span = 0x1_0000..0x1_0000 + 2 * generated::MAX_UNNAMED as u64;
    namer.add(Input::Mapped(
        subject.child.id(),
        Mapping { span: span.clone(), offset: 0, path: "//anon".into() },
    ));
    for address in span {
        namer.ids(&Snapshot {
            registers: registers_at(address),
            stack: Vec::new(),
            windows_stack: None,
            ..subject.snapshot
        });
    }
    assert_eq!(namer.symbols.len(), generated::MAX_UNNAMED + 1);
}

#[test]
fn a_shorter_copy_of_the_stack_gives_the_start_of_the_same_stack() {
    let folder = Folder::with_game("-g");
    let subject = folder.start("signal");
    let mut namer = folder.namer();
    let whole = namer.ids(&subject.snapshot);
    for bytes in (0..subject.snapshot.stack.len()).step_by(8) {
        let stack = subject.snapshot.stack[..bytes].to_vec();
        assert!(
            whole.starts_with(&namer.ids(&Snapshot { stack, windows_stack: None, ..subject.snapshot })),
            "{bytes}"
        );
    }
}

#[test]
fn a_damaged_file_still_gives_a_stack_of_known_symbols() {
    let folder = Folder::with_game("-g -Wl,-z,noseparate-code");
    let mut subject = folder.start("signal");
    let pid = subject.child.id();
    let lines = memory_map::read_maps(pid);
    let code = lines.into_iter().find(|line| line.is_executable).unwrap().mapping;
    subject.end();
    let intact = fs::read(folder.path("game")).unwrap();
    let damage = prop::collection::vec((0..intact.len(), any::<u8>()), 1..60);
    let mut runner = TestRunner::new(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() });
    let outcome = runner.run(&damage, |damage| {
        let mut bytes = intact.clone();
        for (position, byte) in damage {
            bytes[position] = byte;
        }
        fs::write(folder.path("damaged"), bytes).unwrap();
        let mut namer = folder.namer();
        namer.add(Input::Mapped(pid, Mapping { path: folder.path("damaged"), ..code.clone() }));
        let ids = namer.ids(&subject.snapshot);
        prop_assert!(["damaged", "[unknown]"].contains(&namer.symbols[&ids[0]].library.as_str()));
        prop_assert!(ids.iter().all(|id| namer.symbols.contains_key(id)));
        Ok(())
    });
    outcome.unwrap();
}
