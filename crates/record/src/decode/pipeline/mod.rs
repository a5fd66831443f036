//! Turns the probe's notes of a media pipeline into the capture's elements, links and steps.

mod graph;
mod overdue;
mod stack;

pub use stack::Stack;

use framelight_capture::{ElementId, EventKind, Step, StepKind, ThreadWriter, Writer};
use graph::Graph;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::io::Write;

/// Work that is handed over and never begun may not pile up beyond this.
const MOST_HANDED_OVER: usize = 65_536;

/// Where one thread's steps go, and the time that they get.
pub struct Steps<'a, W> {
    pub thread: &'a mut ThreadWriter,
    pub writer: &'a mut Writer<W>,
    pub time_ns: u64,
}

impl<W: Write> Steps<'_, W> {
    #[inline]
    fn add(&mut self, kind: StepKind) {
        self.writer.event(self.thread, EventKind::Step(Step { time_ns: self.time_ns, kind }));
    }
}

#[derive(Clone, Copy)]
struct Asker {
    element: Option<ElementId>,
    tid: u32,
}

/// What the threads of one process have in common.
#[derive(Default)]
pub struct Pipelines {
    graph: Graph,
    /// By token, the oldest first.
    handed_over: FxHashMap<u64, VecDeque<Asker>>,
    process_cpu_ns: u64,
}

impl Pipelines {
    pub fn is_empty(&self) -> bool {
        self.graph.is_empty()
    }

    /// `total_ns` is the process's CPU clock.
    pub fn add_process_time(&mut self, total_ns: u64, steps: &mut Steps<impl Write>) {
        if let Some(ns @ 1..) = total_ns.checked_sub(self.process_cpu_ns) {
            self.process_cpu_ns = total_ns;
            steps.add(StepKind::ProcessCpu { ns });
        }
    }

    /// A pause has ended, with the process's CPU clock at `total_ns`.
    pub fn resume(&mut self, total_ns: u64, steps: &mut Steps<impl Write>) {
        self.process_cpu_ns = total_ns;
        steps.add(StepKind::ProcessCpu { ns: 0 });
    }

    fn hand_over(&mut self, token: u64, asker: Asker) {
        if self.handed_over.len() >= MOST_HANDED_OVER {
            self.handed_over.clear();
        }
        let askers = self.handed_over.entry(token).or_default();
        askers.truncate(MOST_HANDED_OVER);
        askers.push_back(asker);
    }

    fn take_over(&mut self, token: u64) -> Option<Asker> {
        let askers = self.handed_over.get_mut(&token)?;
        let asker = askers.pop_front();
        if askers.is_empty() {
            self.handed_over.remove(&token);
        }
        asker
    }

    pub fn finish(self, writer: &mut Writer<impl Write>) {
        self.graph.finish(writer);
    }
}
