//! Writes the capture of an OpenGL program that never ran, so that every time in it is exact.

use crate::support::Lab;
use framelight_capture::{
    ApiName, EventKind, Exit, Fact, FunctionId, Process, Recording, Row, Signature, Status, ThreadId,
    ThreadWriter, Usage, Writer,
};

pub const MS: u64 = 1_000_000;
const PID: u32 = 10;
const SURFACE: u64 = 1;

/// How a thread passed a span of time.
#[derive(Clone, Copy, Default)]
pub struct Spent {
    pub running_ns: u64,
    pub asleep_ns: u64,
    pub preempted_ns: u64,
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
}

impl Program {
    pub fn start() -> Self {
        let mut writer = Writer::new(Vec::new(), Box::new(())).unwrap();
        writer.fact(Fact::Recording(Recording::default()));
        writer.fact(Fact::Process(Process { pid: PID, command: vec!["game".into()] }));
        let thread = ThreadWriter::new(ThreadId { pid: PID, tid: PID });
        let mut program = Self { writer, thread, now_ns: 0 };
        program.pass(Spent::default());
        program.call("glClear", Spent::default());
        program
    }

    /// Passes time outside any call, and then takes a reading of the thread, as the probe would.
    pub fn pass(&mut self, spent: Spent) {
        self.now_ns += spent.total_ns();
        let usage = Usage {
            time_ns: self.now_ns,
            cpu_ns: spent.running_ns,
            sleeps: spent.asleep_ns.min(1),
            preemptions: spent.preempted_ns.min(1),
            runnable_ns: Some(spent.preempted_ns),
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
