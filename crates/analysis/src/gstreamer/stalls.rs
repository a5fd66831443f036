//! Finds the long stalls that no burst tells of: those that cost no buffer, and those that never end.
//!
//! With no drop to show that harm was done, a turn must be very long to count. A source, a sink, a queue or a mixer
//! may sleep for any time in a healthy pipeline, as in a player that is paused, so their sleeps are never stalls.

use super::graph::Graph;
use super::{Burst, Pipeline};
use framelight_capture::ThreadId;
use serde::Serialize;
use std::cmp::Reverse;
use std::ops::Range;

/// A stall in a live pipeline is at least this long.
pub const SHORTEST_STALL_NS: u64 = 250_000_000;
/// It is at least this long in any other, or if the element has no usual time to compare it with.
const SHORTEST_PLAIN_STALL_NS: u64 = 1_000_000_000;
/// It is also this many times the element's usual time for a buffer.
const LEAST_FACTOR: u64 = 4;
const MOST_LONG_TURNS: usize = 512;
const MOST_STALLS: usize = 10;

/// An element kept a streaming thread for far longer than it usually does.
#[derive(Clone, Serialize, ts_rs::TS)]
pub struct Stall {
    pub element: usize,
    pub pid: u32,
    pub tid: u32,
    pub start_ns: u64,
    pub dur_ns: u64,
    /// False if it was still going on when the recording stopped.
    pub has_ended: bool,
    pub sentence: String,
}

impl Stall {
    pub fn thread_and_span(&self) -> (ThreadId, Range<u64>) {
        (ThreadId { pid: self.pid, tid: self.tid }, self.start_ns..self.start_ns + self.dur_ns)
    }
}

/// A turn that may be a stall, or the reason for another's.
#[derive(Clone)]
pub struct LongTurn {
    pub node: usize,
    pub thread: ThreadId,
    pub span_ns: Range<u64>,
    pub usual_ns: Option<u64>,
    pub is_asleep: bool,
    pub has_ended: bool,
}

impl LongTurn {
    fn length_ns(&self) -> u64 {
        self.span_ns.end - self.span_ns.start
    }

    fn stands_out_from(&self, usual_ns: Option<u64>) -> bool {
        self.length_ns() / LEAST_FACTOR >= usual_ns.unwrap_or(0)
    }

    fn is_stall(&self, graph: &Graph, is_live: bool, all: &[Self]) -> bool {
        let node = &graph.nodes[self.node];
        // The element may since have shown that it always takes this long.
        let usual_ns = self.usual_ns.max(node.pace.usual_ns());
        let shortest_ns =
            if is_live && usual_ns.is_some() { SHORTEST_STALL_NS } else { SHORTEST_PLAIN_STALL_NS };
        if self.length_ns() < shortest_ns || !self.stands_out_from(usual_ns) {
            return false;
        }
        if !self.is_asleep {
            return true;
        }
        // A decoder sleeps for want of a free buffer while an element after it keeps them all.
        let downstream = graph.downstream(self.node);
        let middle_ns = self.span_ns.start.midpoint(self.span_ns.end);
        let holds_it_up =
            |other: &Self| downstream.contains(&other.node) && other.span_ns.contains(&middle_ns);
        !node.is_sink() && !all.iter().any(holds_it_up)
    }
}

/// The longest turns so far.
#[derive(Default)]
pub struct LongTurns(Vec<LongTurn>);

impl LongTurns {
    pub fn add(&mut self, turn: LongTurn) {
        if !turn.stands_out_from(turn.usual_ns) {
            return;
        }
        if self.0.len() == MOST_LONG_TURNS {
            self.0.sort_by_key(|turn| Reverse(turn.length_ns()));
            self.0.truncate(MOST_LONG_TURNS / 2);
        }
        self.0.push(turn);
    }

    /// The longest first, with no sentences yet.
    pub fn stalls(&self, graph: &Graph, pipeline: &Pipeline) -> Vec<Stall> {
        let is_live = pipeline.is_live();
        let mut stalls = Vec::new();
        for turn in self.0.iter().filter(|turn| turn.is_stall(graph, is_live, &self.0)) {
            let began_it = |burst: &Burst| {
                burst
                    .stall()
                    .is_some_and(|(thread, ns)| thread == turn.thread && ns.start == turn.span_ns.start)
            };
            if turn.has_ended && pipeline.bursts.iter().any(began_it) {
                continue;
            }
            stalls.push(Stall {
                element: graph.nodes[turn.node].row,
                pid: turn.thread.pid,
                tid: turn.thread.tid,
                start_ns: turn.span_ns.start,
                dur_ns: turn.length_ns(),
                has_ended: turn.has_ended,
                sentence: String::new(),
            });
        }
        stalls.sort_by_key(|stall| (Reverse(stall.dur_ns), stall.start_ns));
        stalls.truncate(MOST_STALLS);
        stalls
    }
}
