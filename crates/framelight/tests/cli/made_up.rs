//! Writes the capture of an OpenGL program that never ran, so that every time in it is exact.

use crate::support::Lab;
use framelight_capture::{
    ApiName, EventKind, Exit, Fact, FunctionId, Input, InputKind, Process, Recording, Row, Signature, Slice,
    Status, ThreadId, ThreadState, ThreadWriter, Usage, Wait, WaitKind, WaitRole, Writer,
};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

pub const MS: u64 = 1_000_000;
const PID: u32 = 10;
const SURFACE: u64 = 1;

/// How a thread passed a span of time.
#[derive(Clone, Copy, Default)]
pub struct Spent {
    pub running_ns: u64,
    pub asleep_ns: u64,
    pub preempted_ns: u64,
    /// The part of the running time that was the probe's own work.
    pub probe_ns: u64,
}

impl Spent {
    pub fn running(ns: u64) -> Self {
        Self { running_ns: ns, ..Self::default() }
    }

    pub fn asleep(ns: u64) -> Self {
        Self { asleep_ns: ns, ..Self::default() }
    }

    pub fn and_preempted(self, ns: u64) -> Self {
        Self { preempted_ns: ns, ..self }
    }

    fn total_ns(self) -> u64 {
        self.running_ns + self.asleep_ns + self.preempted_ns
    }
}

/// A program with one thread and one surface.
pub struct Program {
    writer: Writer<Vec<u8>>,
    thread: ThreadWriter,
    now_ns: u64,
    follows_waits: bool,
}

impl Program {
    pub fn start() -> Self {
        Self::start_with(Recording::default())
    }

    pub fn following_waits() -> Self {
        Self::start_with(Recording { follows_waits: true, ..Recording::default() })
    }

    fn start_with(recording: Recording) -> Self {
        let follows_waits = recording.follows_waits;
        let mut writer = Writer::new(Vec::new(), Box::new(())).unwrap();
        writer.fact(Fact::Recording(recording));
        writer.fact(Fact::Process(Process { pid: PID, command: vec!["game".into()] }));
        let thread = ThreadWriter::new(ThreadId { pid: PID, tid: PID });
        let mut program = Self { writer, thread, now_ns: 0, follows_waits };
        program.pass(Spent::default());
        program.call("glClear", Spent::default());
        program
    }

    /// Passes time outside any call, and then takes a reading of the thread, as the probe would.
    pub fn pass(&mut self, spent: Spent) {
        let start_ns = self.now_ns;
        self.now_ns += spent.total_ns();
        if self.follows_waits && spent.total_ns() > 0 {
            let [running_percent, runnable_percent] =
                [spent.running_ns, spent.preempted_ns].map(|ns| (ns * 100 / spent.total_ns()) as u8);
            self.add_slice(
                ThreadState { start_ns, end_ns: self.now_ns, running_percent, runnable_percent }.to_slice(),
            );
        }
        let usage = Usage {
            time_ns: self.now_ns,
            cpu_ns: spent.running_ns,
            sleeps: spent.asleep_ns.min(1),
            preemptions: spent.preempted_ns.min(1),
            runnable_ns: Some(spent.preempted_ns),
            probe_ns: spent.probe_ns,
            ..Usage::default()
        };
        self.writer.event(&mut self.thread, EventKind::Usage(usage));
    }

    pub fn call(&mut self, name: &str, spent: Spent) {
        let function = self.function(name, ApiName::Gl);
        let row = Row { inputs: &[], outputs: &[] };
        self.writer.call(&mut self.thread, function, self.now_ns, self.now_ns + spent.total_ns(), row);
        self.pass(spent);
    }

    pub fn swap(&mut self, spent: Spent) {
        let function = self.function("eglSwapBuffers", ApiName::Egl);
        let present = EventKind::Present { surface: SURFACE };
        let call = self.writer.open(&mut self.thread, function, self.now_ns, &[], Some(present));
        self.writer.close(&mut self.thread, call, Some((self.now_ns + spent.total_ns(), &[])));
        self.pass(spent);
    }

    /// In each of these frames, the program computes for so long, draws once and swaps.
    pub fn frames(&mut self, count: usize, ns: u64) {
        for _ in 0..count {
            self.pass(Spent::running(ns));
            self.call("glDrawArrays", Spent::default());
            self.swap(Spent::default());
        }
    }

    /// Waits outside any call, and tells of it as the probe would when it follows waits.
    pub fn wait(&mut self, kind: WaitKind, role: WaitRole, ns: u64) {
        let wait = Wait {
            start_ns: self.now_ns,
            end_ns: self.now_ns + ns,
            kind,
            object: None,
            timed_out: role != WaitRole::DisplayEvent,
            in_call: false,
            role,
            waker: None,
        };
        self.add_slice(wait.to_slice());
        self.pass(Spent::asleep(ns));
    }

    /// Reads a key press that arrived so long ago.
    pub fn read_key(&mut self, age_ns: u64) {
        let input = Input { kind: InputKind::Key, arrival_ns: self.now_ns - age_ns, read_ns: self.now_ns };
        self.add_slice(input.to_slice());
    }

    /// Swaps, which sleeps until the display's next refresh.
    pub fn swap_with_vsync(&mut self, refresh_ns: u64) {
        // A thread wakes a little late, and not always by as much.
        let jitter_ns = BuildHasherDefault::<DefaultHasher>::default().hash_one(self.now_ns) % 100_000;
        self.swap(Spent::asleep(refresh_ns - self.now_ns % refresh_ns + jitter_ns));
    }

    fn add_slice(&mut self, slice: Slice) {
        self.writer.event(&mut self.thread, EventKind::Slice(slice.into()));
    }

    pub fn save(mut self, lab: &Lab, file: &str) {
        let exit = Exit { pid: PID, time_ns: self.now_ns, status: Some(Status::Code(0)), launched: true };
        self.writer.fact(Fact::Exit(exit));
        lab.write(file, self.writer.finish().unwrap());
    }

    fn function(&mut self, name: &str, api: ApiName) -> FunctionId {
        let signature = Signature { name: name.into(), api, params: Vec::new(), result: None };
        self.writer.declare(signature).unwrap()
    }
}
