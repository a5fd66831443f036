use rustix::fs::{FlockOperation, flock};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use std::ffi::OsStr;
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

pub const FRAMELIGHT: &str = env!("CARGO_BIN_EXE_framelight");

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// A file that another tool wrote.
pub fn sample(path: &str) -> String {
    let folder = std::env::var("FRAMELIGHT_SAMPLES").expect("FRAMELIGHT_SAMPLES names the folder of samples");
    format!("{folder}/{path}")
}

/// A place for what is slow to make, which all tests share.
pub fn shared_path(name: &str) -> String {
    format!("{}/{name}", env!("CARGO_TARGET_TMPDIR"))
}

pub struct Ran {
    pub status: Option<i32>,
    pub out: String,
    pub err: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self { status: output.status.code(), out: text(&output.stdout), err: text(&output.stderr) }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "stdout:\n{}\nstderr:\n{}", self.out, self.err);
        self
    }

    #[track_caller]
    pub fn says(self, part: &str) -> Self {
        let unwrapped = self.err.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(unwrapped.contains(part), "no {part:?} in:\n{}", self.err);
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap()
    }

    /// An array of objects, with each as an array of its values.
    pub fn rows(&self) -> Value {
        let rows = self.json();
        rows.as_array()
            .unwrap()
            .iter()
            .map(|row| row.as_object().unwrap().values().cloned().collect::<Value>())
            .collect()
    }

    /// The last `key=value` pair with this key.
    pub fn printed(&self, key: &str) -> &str {
        let mut pairs = self.out.split_whitespace().rev();
        pairs
            .find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='))
            .unwrap_or_else(|| panic!("no {key} in {}", self.out))
    }
}

pub fn run(command: &mut Command) -> Ran {
    command.output().unwrap_or_else(|error| panic!("{command:?}: {error}; run `./x setup`")).into()
}

pub fn signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// A server that ends with the test.
pub struct Server(pub Child);

impl Drop for Server {
    fn drop(&mut self) {
        signal(self.0.id(), Signal::TERM);
        self.0.wait().unwrap();
    }
}

/// A folder, a home and an environment of one test's own. Its capture is `out.frl`.
pub struct Lab {
    servers: Vec<Server>,
    folder: tempfile::TempDir,
    environment: Vec<(String, String)>,
    _turn: File,
}

impl Lab {
    pub fn new() -> Self {
        Self::with_turn(FlockOperation::LockShared)
    }

    /// No other test runs meanwhile. Prefer a made-up capture, or work that is counted in CPU time.
    pub fn undisturbed() -> Self {
        Self::with_turn(FlockOperation::LockExclusive)
    }

    fn with_turn(turn: FlockOperation) -> Self {
        let lock = File::create(shared_path("turn")).unwrap();
        flock(&lock, turn).unwrap();
        let mut lab = Self {
            servers: Vec::new(),
            folder: tempfile::tempdir().unwrap(),
            environment: Vec::new(),
            _turn: lock,
        };
        let home = lab.path("");
        for name in ["HOME", "XDG_RUNTIME_DIR", "XDG_CACHE_HOME"] {
            lab.set(name, &home);
        }
        // GStreamer's registry of plug-ins takes seconds to make.
        lab.set("GST_REGISTRY", &shared_path("gstreamer.registry"));
        lab.set("LIBGL_ALWAYS_SOFTWARE", "1");
        lab.set("__EGL_VENDOR_LIBRARY_FILENAMES", "/usr/share/glvnd/egl_vendor.d/50_mesa.json");
        lab
    }

    /// OpenGL on Vulkan on the CPU.
    pub fn on_zink(mut self) -> Self {
        self.set("GALLIUM_DRIVER", "zink");
        self
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.environment.push((name.into(), value.into()));
    }

    pub fn path(&self, name: &str) -> String {
        self.folder.path().join(name).to_str().unwrap().to_owned()
    }

    /// Makes its folders too.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    pub fn command(&self, words: &[impl AsRef<OsStr>]) -> Command {
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).current_dir(&self.folder).stdin(Stdio::null());
        command
            .env_remove("DISPLAY")
            .env_remove("WAYLAND_DISPLAY")
            .env_remove("BUGLE_CHAIN")
            .envs(self.environment.iter().cloned());
        command
    }

    pub fn run(&self, words: &[&str]) -> Ran {
        run(&mut self.command(words))
    }

    pub fn framelight(&self, arguments: &[&str]) -> Ran {
        self.run(&[&[FRAMELIGHT], arguments].concat())
    }

    pub fn recorder(&self, program: &[&str]) -> Command {
        self.recorder_with(&[], program)
    }

    pub fn recorder_with(&self, flags: &[&str], program: &[impl AsRef<OsStr>]) -> Command {
        let mut command = self.command(&[&[FRAMELIGHT, "record", "-o", "out.frl"], flags, &["--"]].concat());
        command.args(program);
        command
    }

    pub fn record_with(&self, flags: &[&str], program: &[impl AsRef<OsStr>]) -> Ran {
        run(&mut self.recorder_with(flags, program))
    }

    /// Writes one of buGLe's files.
    pub fn write_bugle(&self, name: &str, text: &str) {
        self.write(&format!(".bugle/{name}"), text);
    }

    /// A program that ends by itself after so many frames on the screen.
    pub fn for_frames(&self, frames: usize, program: &[&str]) -> Vec<String> {
        let watcher = self.compile("watch_screen.c", &["-shared", "-fPIC"]);
        let script = format!(r#"FRAMES={frames} LD_PRELOAD="$LD_PRELOAD:{watcher}" exec "$@""#);
        [&["sh", "-c", &script, "sh"], program].concat().into_iter().map(Into::into).collect()
    }

    pub fn replayable_recorder(&self, program: &[&str]) -> Command {
        self.recorder_with(&["--replayable", "-q"], program)
    }

    pub fn record_replayable(&self, program: &[&str]) -> Ran {
        run(&mut self.replayable_recorder(program))
    }

    pub fn record(&self, program: &[&str]) -> Ran {
        run(&mut self.recorder(program))
    }

    /// Records a program that never ends by itself, and stops it once the capture has so many frames.
    pub fn record_until(&self, frames: u64, program: &[&str]) -> Ran {
        let _ = std::fs::remove_file(self.path("out.frl"));
        let recorder = self.recorder(program).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        wait_until("the program has drawn its frames", || {
            let ran = self.framelight(&["query", "out.frl", "SELECT count(*) FROM frames", "--json"]);
            ran.status == Some(0) && ran.rows()[0][0].as_u64() >= Some(frames)
        });
        signal(recorder.id(), Signal::TERM);
        Ran::from(recorder.wait_with_output().unwrap()).exits(128 + Signal::TERM.as_raw())
    }

    /// Records `tunable` with these settings.
    pub fn record_tuned(&self, flags: &str, settings: &str) -> Ran {
        let program = self.workload("tunable");
        let mut words = vec!["record"];
        words.extend(flags.split(' '));
        words.extend(["--", &program]);
        words.extend(settings.split(' '));
        self.framelight(&words)
    }

    pub fn rows(&self, sql: &str) -> Value {
        self.framelight(&["query", "out.frl", sql, "--json"]).exits(0).rows()
    }

    pub fn number(&self, sql: &str) -> i64 {
        self.rows(sql)[0][0].as_i64().unwrap_or_else(|| panic!("{sql} gave no number"))
    }

    pub fn report(&self) -> Value {
        self.framelight(&["report", "out.frl", "--json"]).exits(0).json()
    }

    /// Exports the capture, and asks Perfetto's own trace processor, which must find nothing wrong with it.
    pub fn perfetto_rows(&self, flags: &[&str], sql: &str) -> Value {
        self.framelight(&[&["export", "out.frl", "--to", "perfetto", "-o", "out.pftrace"], flags].concat())
            .exits(0);
        let ask = |sql: &str| {
            run(Command::new(repository("tools/perfetto-sql")).args([&self.path("out.pftrace"), sql]))
                .exits(0)
                .rows()
        };
        let faults = "SELECT name FROM stats WHERE value > 0 AND (severity IN ('error', 'data_loss') OR name GLOB '*tokenizer*')";
        assert_eq!(ask(faults), serde_json::json!([]));
        ask(sql)
    }

    /// Compiles a file of `tests/programs`.
    pub fn compile(&self, name: &str, flags: &[&str]) -> String {
        let source = repository("crates/framelight/tests/programs").join(name);
        let out = self.path(name.split('.').next().unwrap());
        let mut cc = Command::new("cc");
        cc.args(["-O1", "-D_GNU_SOURCE", "-pthread", "-o", &out, "-I"])
            .arg(repository("workloads"))
            .arg(source);
        run(cc.args(flags)).exits(0);
        out
    }

    pub fn compile_gl(&self, name: &str) -> String {
        self.compile(name, &["-lEGL", "-lOpenGL"])
    }

    /// Copies a program of `workloads` into the lab. It is compiled only once for each set of flags.
    pub fn workload_with(&self, name: &str, flags: &str) -> String {
        let mut hasher = DefaultHasher::new();
        flags.hash(&mut hasher);
        let folder = shared_path(&format!("workloads-{:x}", hasher.finish()));
        let built = format!("{folder}/{name}");
        let lock = File::create(format!("{folder}.lock")).unwrap();
        flock(&lock, FlockOperation::LockExclusive).unwrap();

        let mut make = Command::new("make");
        make.arg("-C").arg(repository("workloads"));
        run(make.args([&format!("OUT={folder}"), &format!("CFLAGS={flags}"), &built])).exits(0);
        // A program cannot be run while it is open for writing, and if this process wrote it, another
        // test's child could inherit the descriptor.
        run(Command::new("cp").args(["--remove-destination", &built, &self.path(name)])).exits(0);
        self.path(name)
    }

    pub fn workload(&self, name: &str) -> String {
        self.workload_with(name, "-O1")
    }

    /// Puts the headers that `vk_common.h` includes in the lab.
    pub fn copy_vulkan_shaders(&self) {
        self.workload("quad_vert.h");
        self.workload("looping_frag.h");
    }

    pub fn start_x(&mut self) {
        let xvfb = [
            "Xvfb",
            "-displayfd",
            "1",
            "-noreset",
            "+iglx",
            "-nolisten",
            "tcp",
            "-screen",
            "0",
            "1280x1024x24",
        ];
        let mut server = self.command(&xvfb).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let number = BufReader::new(server.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        self.servers.push(Server(server));
        self.set("DISPLAY", &format!(":{number}"));
    }

    /// With an X server, and settings under which desktop programs run quietly and use OpenGL.
    pub fn on_x() -> Self {
        Self::new().with_x()
    }

    pub fn with_x(mut self) -> Self {
        self.start_x();
        for (name, value) in [
            ("NO_AT_BRIDGE", "1"),
            ("GTK_A11Y", "none"),
            ("SDL_AUDIODRIVER", "dummy"),
            ("GSK_RENDERER", "gl"),
        ] {
            self.set(name, value);
        }
        self
    }

    /// The listed programs that this release of piglit has.
    pub fn piglit_programs(&mut self) -> Vec<String> {
        let piglit = format!("/usr/lib/{}-linux-gnu/piglit", std::env::consts::ARCH);
        self.set("PIGLIT_PLATFORM", "glx");
        self.set("PIGLIT_SOURCE_DIR", &piglit);
        let names = std::fs::read_to_string(repository("workloads/piglit.txt")).unwrap();
        names
            .lines()
            .map(|name| format!("{piglit}/bin/{name}"))
            .filter(|program| Path::new(program).exists())
            .collect()
    }

    pub fn start_wayland(&mut self) {
        let weston = ["weston", "--backend=headless-backend.so", "--socket=wayland-test", "--no-config"];
        self.servers
            .push(Server(self.command(&weston).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()));
        wait_until("Weston listens", || Path::new(&self.path("wayland-test")).exists());
        self.set("WAYLAND_DISPLAY", "wayland-test");
    }

    /// The capture is whole, and its `glUniform1f` calls count from 0 to one less than `calls`.
    #[track_caller]
    pub fn assert_counts_to(&self, calls: i64) {
        let sql = "SELECT count(*), total(value != place) FROM (
            SELECT args ->> 'v0' AS value, row_number() OVER (ORDER BY id) - 1 AS place FROM calls WHERE name = 'glUniform1f')";
        assert_eq!(self.rows(sql), serde_json::json!([[calls, 0.0]]));
        assert_eq!(self.report()["capture"]["damage"], serde_json::json!([]));
    }
}
