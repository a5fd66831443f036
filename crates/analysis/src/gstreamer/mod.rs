//! A media pipeline's costs: CPU time by element, data by link, latency by sink, drops by burst, and what holds
//! it all back.

mod burst_text;
mod bursts;
mod caps;
mod culprit;
mod filter;
mod findings;
mod flow;
mod fold;
mod graph;
mod groups;
mod latency;
mod limit;
mod pace;
mod packets;
mod queue;
mod stalls;
mod time;
mod totals;
mod transfer;
mod waste;

pub use bursts::{Burst, BurstCause, DropReason, Loss};
pub use caps::brief_caps;
pub(crate) use findings::{findings, sentences};
pub use fold::{LONGEST_DELAY_NS, PipelineFold};
pub use latency::{LatencyPart, SinkLatency};
pub use stalls::Stall;
pub use totals::FactoryCost;

use crate::scope::Scope;
use framelight_capture::{Block, Capture, EventKind, Role, Step, ThreadId};
use serde::Serialize;
use std::ops::Range;

/// A buffer is usually a little late, and nobody notices until it is this much.
const NOTICEABLY_LATE_NS: u64 = 20_000_000;

/// Each step of a block, with its thread.
pub fn steps(block: &Block) -> impl Iterator<Item = (ThreadId, Step)> {
    block.events.iter().filter_map(|event| match event.kind {
        EventKind::Step(step) => Some((block.threads[usize::from(event.thread)], step)),
        _ => None,
    })
}

/// Something that a fold has found at one time. Elements are named by their indices in [`Pipeline::elements`].
pub enum Reading {
    Arrived {
        sink: usize,
        time_ns: u64,
        buffers: u64,
    },
    Latency {
        source: usize,
        sink: usize,
        time_ns: u64,
        latency_ns: u64,
    },
    Late {
        element: usize,
        time_ns: u64,
        by_ns: u64,
    },
    Level {
        queue: usize,
        time_ns: u64,
        buffers: u64,
    },
    Cpu {
        element: usize,
        span_ns: Range<u64>,
        cpu_ns: u64,
    },
    /// One that has ended, or a piece of one that goes on.
    Burst(Box<Burst>),
}

#[derive(Clone, Default, Serialize, ts_rs::TS)]
pub struct Pipeline {
    /// The elements in the order in which they were made. Everything else names an element by its index here.
    pub elements: Vec<ElementCost>,
    pub links: Vec<LinkFlow>,
    /// The busiest first.
    pub streams: Vec<Stream>,
    pub cpu: CpuTotals,
    /// From the first thing that an element did to the last.
    pub duration_ns: u64,
    /// The longest first.
    pub latencies: Vec<SinkLatency>,
    /// All buffers that were dropped and packets that were lost.
    pub dropped: u64,
    /// All buffers that were noticeably late.
    pub late: u64,
    pub burst_count: u64,
    /// The worst, in order of time.
    pub bursts: Vec<Burst>,
    /// The long stalls that began no burst, or that never ended. The longest first.
    pub stalls: Vec<Stall>,
    /// The costliest first.
    pub factories: Vec<FactoryCost>,
    #[serde(skip)]
    pub coverage: Coverage,
}

/// How much of the run a pipeline's figures are of.
#[derive(Clone, Copy, Default)]
pub struct Coverage {
    /// Some of the run is left out.
    pub is_partial: bool,
    /// The recording was paused for all of the time that is looked at.
    pub is_paused: bool,
    /// Where that time ends, if the program ran on.
    pub cut_ns: Option<u64>,
}

impl Coverage {
    fn of(capture: &Capture, scope: &Scope) -> Self {
        let facts = capture.facts();
        let span_ns =
            scope.span_ns.start.max(capture.start_ns())..scope.span_ns.end.min(capture.duration_ns());
        let paused_ns = if span_ns.is_empty() { 0 } else { facts.paused_ns(&span_ns) };
        let has_ended = facts.exits.values().any(|exit| exit.launched);
        let ran_on =
            capture.is_growing() || facts.detached_ns.is_some() || (facts.window.is_some() && !has_ended);
        let is_cut = ran_on || span_ns.end < capture.duration_ns();
        Self {
            is_partial: is_cut || span_ns.start > 0 || paused_ns > 0,
            is_paused: paused_ns > 0 && paused_ns == span_ns.end - span_ns.start,
            cut_ns: is_cut.then_some(span_ns.end),
        }
    }
}

/// What one element cost. Elements that had the same path at different times count as one.
#[derive(Clone, Default, Serialize, ts_rs::TS)]
pub struct ElementCost {
    pub pid: u32,
    pub path: String,
    pub name: String,
    pub factory: Option<String>,
    #[serde(rename = "type")]
    pub type_name: Option<String>,
    pub parent: Option<usize>,
    pub is_bin: bool,
    #[serde(skip)]
    pub role: Option<Role>,
    /// It has a task or several inputs, so it may sleep for want of data or of room.
    #[serde(skip)]
    pub awaits_others: bool,
    /// It is a source that keeps to real time, or a bin with one.
    pub is_live: bool,
    /// It stands for elements with many paths, and has a `*` in its own.
    pub is_group: bool,
    /// How many elements it stands for.
    pub instances: u64,
    pub cpu_ns: u64,
    /// Absent if worker threads were not followed.
    pub worker_cpu_ns: Option<u64>,
    /// Its CPU time together with that of every element inside it.
    pub nested_cpu_ns: u64,
    /// Its own time on threads other than workers, and how much of that it slept.
    pub wall_ns: u64,
    pub asleep_ns: u64,
    pub buffers_in: u64,
    pub buffers_out: u64,
    pub bytes_in: u64,
    pub bytes_out: u64,
    /// The time from a buffer's arrival to its departure, for those buffers that could be recognised as they
    /// left.
    pub mean_transit_ns: Option<u64>,
    pub worst_transit_ns: Option<u64>,
    /// How many buffers it held, if it is a queue.
    pub mean_level: Option<f64>,
    pub peak_level: Option<u64>,
    pub dropped: u64,
    pub late: u64,
    pub worst_late_ns: Option<u64>,
    /// The RTP packets that it missed.
    pub lost: u64,
    /// The drops and losses, at any element, that it is blamed for.
    pub caused_drops: u64,
}

impl ElementCost {
    /// Its factory's name or, failing that, its type's.
    pub fn kind(&self) -> &str {
        self.factory.as_deref().or(self.type_name.as_deref()).unwrap_or_default()
    }

    /// Where the capture has no roles, the flow of buffers tells.
    pub fn is_source(&self) -> bool {
        self.role.map_or(self.buffers_in == 0 && self.buffers_out > 0, |role| role == Role::Source)
    }

    pub fn is_sink(&self) -> bool {
        self.role.map_or(self.buffers_in > 0 && self.buffers_out == 0, |role| role == Role::Sink)
    }

    /// Whether it passes buffers on, in order, on a thread of its own.
    pub fn is_queue(&self) -> bool {
        let kinds = ["queue", "queue2", "multiqueue", "GstQueue", "GstQueue2", "GstMultiQueue"];
        kinds.contains(&self.kind())
    }
}

/// What passed between two pads in one format.
#[derive(Clone, Default, Serialize, ts_rs::TS)]
pub struct LinkFlow {
    pub from: Option<usize>,
    pub from_pad: Option<String>,
    /// Absent if the pad was not linked.
    pub to: Option<usize>,
    pub to_pad: Option<String>,
    pub caps: Option<String>,
    pub buffers: u64,
    pub bytes: u64,
    /// The rates are those between the link's first transfer and its last.
    pub buffers_per_second: Option<f64>,
    pub bytes_per_second: Option<f64>,
}

/// A streaming thread, for as long as it ran one element's task.
#[derive(Clone, Serialize, ts_rs::TS)]
pub struct Stream {
    pub pid: u32,
    pub tid: u32,
    /// The element whose task it ran. It is absent for a thread of the program's own.
    pub owner: Option<usize>,
    pub duration_ns: u64,
    pub cpu_ns: u64,
    /// Its time less its waits for data, for room and for the clock.
    pub busy_ns: u64,
    /// The elements that it ran, the busiest first.
    pub parts: Vec<Part>,
}

/// One element's share of a stream.
#[derive(Clone, Copy, Default, Serialize, ts_rs::TS)]
pub struct Part {
    pub element: usize,
    pub cpu_ns: u64,
    pub busy_ns: u64,
    pub asleep_ns: u64,
}

/// The last three add up to the first.
#[derive(Clone, Copy, Default, Serialize, ts_rs::TS)]
pub struct CpuTotals {
    /// Absent if the process's own clock was not read.
    pub process_ns: Option<u64>,
    pub elements_ns: u64,
    /// The time of threads that ran elements, while they were outside any: start-up, and the program's own
    /// code.
    pub outside_ns: u64,
    /// The time of threads that never ran an element, such as a driver's.
    pub other_threads_ns: Option<u64>,
}

impl CpuTotals {
    pub fn whole_ns(&self) -> u64 {
        self.process_ns.unwrap_or(self.elements_ns + self.outside_ns)
    }
}

impl Pipeline {
    /// The costliest first.
    pub fn ranked(&self) -> Vec<&ElementCost> {
        let mut elements: Vec<_> = self.elements.iter().collect();
        elements.sort_by_key(|element| std::cmp::Reverse(element.cpu_ns));
        elements
    }

    /// How many elements were made.
    pub fn instances(&self) -> u64 {
        self.elements.iter().map(|element| element.instances).sum()
    }

    /// Its part of a report's verdict.
    pub fn verdict(&self) -> String {
        sentences(self, &findings(self)).join(" ")
    }

    /// An element's name or, if another has that too, its path.
    pub fn title<'a>(&self, element: &'a ElementCost) -> &'a str {
        let namesakes = self.elements.iter().filter(|other| other.name == element.name);
        if namesakes.count() > 1 { &element.path } else { &element.name }
    }

    /// An element, and then each bin round it.
    pub fn lineage(&self, element: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(element), |&child| self.elements[child].parent)
    }
}
