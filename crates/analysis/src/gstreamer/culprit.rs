//! Finds the element to blame for a burst.
//!
//! The element that drops a buffer is seldom at fault. A stall in a converter makes the *decoder* before it drop
//! frames, since the sink tells it to catch up, and makes a queue before that leak. So the search covers all that
//! is linked to the dropper, for a hold-up that came just before the burst and is long enough to explain it.
//!
//! One stall holds many elements up: a queue waits for room, and a decoder for a free buffer. Those that wait by
//! their nature are blamed only if nothing else is. Of two hold-ups that overlap, the earlier is the cause.
//!
//! Without such a stall, the pipeline may just be too slow, and the element that takes longest is blamed. Failing
//! that too, the cause is unknown. The slow element may be on another branch of a tee, if the queues before it are full.

use super::bursts::{BurstCause, DropReason, OpenBurst, Trouble};
use super::graph::Graph;
use super::pace::HoldUp;
use framelight_capture::ThreadId;
use std::collections::BTreeMap;

/// A stall's first victim comes to light at most this long after it has ended.
const LONGEST_DELAY_NS: u64 = 250_000_000;
/// Elements drop more than they must when they catch up, so a stall explains a burst this many times as long.
const AFTERMATH_FACTOR: u64 = 4;
/// A thread that needs this much of the time between buffers cannot make up for any delay.
const OVERLOADED: f64 = 0.9;
/// A stall that overflows a socket loses a run of packets. A shorter gap beside a stall is chance.
const SHORTEST_OVERFLOW: u64 = 8;

/// An element that takes less than one part in this many of the time between buffers does not fill a queue.
const LEAST_SHARE_OF_SLOWEST: u64 = 10;

/// How heavily the elements round a burst are loaded.
#[derive(Clone, Default)]
pub struct Loads {
    /// The time between each node's buffers before drops had thinned them out.
    intervals_ns: BTreeMap<usize, u64>,
    overload: Option<BurstCause>,
    slowest_downstream: Option<BurstCause>,
    /// It had the usual time of each element after the dropper.
    knows_downstream: bool,
}

impl Loads {
    pub fn is_blank(&self) -> bool {
        self.overload.is_none() && !self.knows_downstream
    }

    pub fn read(&mut self, graph: &Graph, dropper: usize) {
        let downstream = graph.downstream(dropper);
        let workers = downstream.iter().map(|&node| &graph.nodes[node]).filter(|node| !node.is_queue());
        self.knows_downstream = workers.clone().all(|node| node.pace.usual_ns().is_some());
        let times = workers.filter_map(|node| {
            let ns = if node.awaits_others { node.pace.usual_work_ns() } else { node.pace.usual_ns() };
            Some((ns?, node))
        });
        let least_ns = graph.nodes[dropper].pace.usual_spacing_ns().unwrap_or(0) / LEAST_SHARE_OF_SLOWEST;
        if let Some((buffer_ns, node)) = times.max_by_key(|(ns, node)| (*ns, node.row))
            && buffer_ns >= least_ns
        {
            let element = node.row;
            let only_waits = node.is_sink() && node.pace.usual_work_ns().is_some_and(|ns| ns < buffer_ns / 2);
            self.slowest_downstream = Some(if only_waits {
                BurstCause::Wait { element, buffer_ns }
            } else {
                BurstCause::Slowest { element, buffer_ns }
            });
        }

        let upstream = graph.upstream(dropper);
        let beside = graph.holding_up(&upstream);
        for node in upstream.into_iter().chain(beside).chain(downstream).chain([dropper]) {
            if let Some(ns) = graph.nodes[node].pace.usual_spacing_ns() {
                self.intervals_ns.entry(node).or_insert(ns);
            }
        }
        self.overload = self.find_overload(graph).or(self.overload);
    }

    fn find_overload(&self, graph: &Graph) -> Option<BurstCause> {
        let mut by_thread = BTreeMap::<ThreadId, Vec<(f64, usize)>>::new();
        for (&node, &interval_ns) in &self.intervals_ns {
            let pace = &graph.nodes[node].pace;
            if let Some((thread, work_ns)) = pace.thread.zip(pace.usual_work_ns()) {
                by_thread.entry(thread).or_default().push((work_ns as f64 / interval_ns as f64, node));
            }
        }
        let totals = by_thread.values().map(|loads| (loads.iter().map(|(load, _)| load).sum::<f64>(), loads));
        let (total, loads) =
            totals.max_by(|a, b| a.0.total_cmp(&b.0)).filter(|(total, _)| *total >= OVERLOADED)?;
        let &(_, heaviest) = loads.iter().max_by(|a, b| a.0.total_cmp(&b.0))?;
        let interval_ns = self.intervals_ns[&heaviest];
        Some(BurstCause::Overload {
            element: graph.nodes[heaviest].row,
            buffer_ns: graph.nodes[heaviest].pace.usual_work_ns()?,
            thread_ns: (total * interval_ns as f64) as u64,
            interval_ns,
        })
    }
}

/// The hold-ups in the dropper's part of the pipeline that came in time to have begun the burst.
fn suspects<'a>(open: &OpenBurst, graph: &Graph, hold_ups: impl Iterator<Item = &'a HoldUp>) -> Vec<HoldUp> {
    let part = graph.part_of(open.node);
    let mut suspects = Vec::new();
    for hold_up in hold_ups {
        let is_in_time = hold_up.span_ns.start < open.first_seen_ns
            && hold_up.span_ns.end + LONGEST_DELAY_NS > open.burst.start_ns;
        if !is_in_time || graph.part_of(hold_up.node) != part {
            continue;
        }
        // At an element's first buffers, its usual time was not known yet.
        let mut suspect = hold_up.clone();
        if suspect.usual_ns == 0 {
            suspect.usual_ns = graph.nodes[suspect.node].pace.usual_ns().unwrap_or(0);
        }
        let is_long_enough = match open.first {
            Trouble::Late { by_ns } => suspect.excess_ns() >= by_ns / 2,
            Trouble::Dropped { .. } | Trouble::Lost { .. } => true,
        };
        if suspect.stands_out() && is_long_enough {
            suspects.push(suspect);
        }
    }
    suspects
}

fn root_of(mut suspects: Vec<HoldUp>, is_in_line: impl Fn(usize) -> bool) -> Option<HoldUp> {
    let longest_ns = suspects.iter().map(HoldUp::excess_ns).max()?;
    suspects.retain(|suspect| suspect.excess_ns() >= longest_ns / 2);
    let rank = |suspect: &&HoldUp| (!suspect.may_be_victim, is_in_line(suspect.node), suspect.excess_ns());
    let likeliest = suspects.iter().max_by_key(rank)?;
    let middle_ns = likeliest.span_ns.start.midpoint(likeliest.span_ns.end);
    let could_hold_it_up = |other: &&HoldUp| {
        other.may_be_victim == likeliest.may_be_victim && other.span_ns.contains(&middle_ns)
    };
    // One that kept a processor busy was waiting for nobody.
    let overdue_ns = |suspect: &&HoldUp| (suspect.is_asleep, suspect.span_ns.start + suspect.usual_ns);
    if likeliest.is_asleep {
        suspects.iter().filter(could_hold_it_up).min_by_key(overdue_ns).cloned()
    } else {
        Some(likeliest.clone())
    }
}

pub fn find<'a>(
    open: &OpenBurst,
    graph: &Graph,
    hold_ups: impl Iterator<Item = &'a HoldUp>,
) -> Option<BurstCause> {
    let mut suspects = suspects(open, graph, hold_ups);
    let upstream = graph.upstream(open.node);
    let as_cause = |stall: &HoldUp| BurstCause::Stall {
        element: graph.nodes[stall.node].row,
        tid: stall.thread.tid,
        start_ns: stall.span_ns.start,
        dur_ns: stall.span_ns.end - stall.span_ns.start,
    };
    if let Trouble::Lost { count, first_gap } = open.first {
        // Only the thread that receives packets can lose them, and its source waits *because* they are missing.
        let receives = |thread| upstream.iter().any(|&node| graph.nodes[node].pace.thread == Some(thread));
        suspects.retain(|suspect| receives(suspect.thread) && !graph.nodes[suspect.node].is_source());
        let stall = root_of(suspects, |_| true).filter(|_| count >= SHORTEST_OVERFLOW);
        let gap = first_gap.map(|node| BurstCause::Gap { element: graph.nodes[node].row });
        return stall.as_ref().map(as_cause).or(gap);
    }

    let downstream = graph.downstream(open.node);
    let stall =
        root_of(suspects, |node| node == open.node || upstream.contains(&node) || downstream.contains(&node));
    let length_ns = open.burst.end_ns - open.burst.start_ns;
    let steady_cause = match open.first {
        Trouble::Dropped { reason: DropReason::Leak, .. } => open.loads.slowest_downstream,
        _ => open.loads.overload,
    };
    let has_qos_drops = open.burst.losses.iter().any(|loss| loss.reason == DropReason::Qos);
    match stall {
        Some(stall) if stall.may_be_victim && matches!(steady_cause, Some(BurstCause::Overload { .. })) => {
            steady_cause
        }
        Some(stall) if stall.excess_ns().saturating_mul(AFTERMATH_FACTOR) >= length_ns => {
            Some(as_cause(&stall))
        }
        // A decoder that has dropped one frame may drop all up to the next key frame.
        Some(stall) if has_qos_drops && !stall.may_be_victim && !open.burst.is_continuation => {
            steady_cause.or(Some(as_cause(&stall)))
        }
        _ => steady_cause,
    }
}
