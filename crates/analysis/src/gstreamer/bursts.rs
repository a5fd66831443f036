//! Gathers drops and late buffers into *bursts*, which are a pipeline's slow frames.
//!
//! A burst lasts for as long as its part of the pipeline keeps having such trouble. Lost packets make bursts
//! of their own, since they seldom share a cause with the rest. Once a burst is over, `culprit` finds its cause.

use super::culprit::{self, Loads};
use super::graph::Graph;
use super::pace::HoldUp;
use framelight_capture::ThreadId;
use serde::Serialize;
use std::collections::VecDeque;

const MS: u64 = 1_000_000;
/// A burst is over after this long without trouble.
pub const QUIET_NS: u64 = 500 * MS;
/// It is also over after this long, if another hold-up has come meanwhile.
const PAUSE_NS: u64 = 100 * MS;
/// Lasting trouble is handed on in pieces of this length or size, so that it is seen while it goes on.
const LONGEST_PIECE_NS: u64 = 5000 * MS;
const MOST_DROPS: usize = 1 << 16;
const MOST_HOLD_UPS: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ts_rs::TS)]
#[serde(rename_all = "lowercase")]
pub enum DropReason {
    /// A sink dropped it for being late.
    Late,
    /// Another element dropped it so as to catch up.
    Qos,
    /// A leaky queue was full.
    Leak,
    /// An RTP packet was missing.
    Lost,
}

impl DropReason {
    pub fn name(self) -> &'static str {
        match self {
            Self::Late => "late",
            Self::Qos => "qos",
            Self::Leak => "leak",
            Self::Lost => "lost",
        }
    }
}

/// Buffers that one element dropped, or packets that it missed.
#[derive(Clone, Copy, Serialize, ts_rs::TS)]
pub struct Loss {
    pub element: usize,
    pub reason: DropReason,
    pub count: u64,
}

/// The element to blame for a burst, and why.
#[derive(Clone, Copy, Serialize, ts_rs::TS)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum BurstCause {
    /// It spent far longer than usual on one buffer.
    Stall { element: usize, tid: u32, start_ns: u64, dur_ns: u64 },
    /// It takes the most of a thread that needs `thread_ns` for each buffer, and gets one every `interval_ns`.
    Overload { element: usize, buffer_ns: u64, thread_ns: u64, interval_ns: u64 },
    /// It is the slowest of the elements after a full queue.
    Slowest { element: usize, buffer_ns: u64 },
    /// It is a sink after a full queue, and waits this long with each buffer, for the clock or its output.
    Wait { element: usize, buffer_ns: u64 },
    /// It is the first from whose output the packets were missing.
    Gap { element: usize },
}

impl BurstCause {
    pub fn element(self) -> usize {
        let (Self::Stall { element, .. }
        | Self::Overload { element, .. }
        | Self::Slowest { element, .. }
        | Self::Wait { element, .. }
        | Self::Gap { element }) = self;
        element
    }
}

#[derive(Clone, Default, Serialize, ts_rs::TS)]
pub struct Burst {
    pub pid: u32,
    /// The times of its first drop or late buffer, and of its last.
    pub start_ns: u64,
    pub end_ns: u64,
    pub losses: Vec<Loss>,
    /// How many buffers were noticeably late, whether or not they were then dropped.
    pub late: u64,
    pub worst_late_ns: Option<u64>,
    pub cause: Option<BurstCause>,
    /// For a stall: the function at the end of its chain of waits, and that one's stack, outermost first.
    pub function: Option<String>,
    pub stack: Option<String>,
    pub sentence: String,
    /// Each drop with its time. A pipeline's summary leaves them out.
    #[serde(skip)]
    pub drops: Vec<(u64, Loss)>,
    /// The pieces of one lasting burst have the same number.
    #[serde(skip)]
    pub number: u64,
    #[serde(skip)]
    pub is_continuation: bool,
}

impl Burst {
    pub fn dropped(&self) -> u64 {
        self.losses.iter().fold(0, |sum, loss| sum.saturating_add(loss.count))
    }

    pub fn is_packet_loss(&self) -> bool {
        self.losses.first().is_some_and(|loss| loss.reason == DropReason::Lost)
    }

    /// The thread that stalled, and when.
    pub fn stall(&self) -> Option<(ThreadId, std::ops::Range<u64>)> {
        let Some(BurstCause::Stall { tid, start_ns, dur_ns, .. }) = self.cause else { return None };
        Some((ThreadId { pid: self.pid, tid }, start_ns..start_ns + dur_ns))
    }

    /// From the start of its stall, if it has one, to its last drop.
    pub fn span_ns(&self) -> std::ops::Range<u64> {
        match self.stall() {
            Some((_, stall_ns)) => stall_ns.start.min(self.start_ns)..stall_ns.end.max(self.end_ns),
            None => self.start_ns..self.end_ns,
        }
    }

    /// About how much of the stream it spoiled, by which bursts are ranked. A packet counts for a millisecond.
    pub fn harm_ns(&self) -> u64 {
        if self.is_packet_loss() && self.stall().is_none() {
            return self.dropped().saturating_mul(MS);
        }
        let span_ns = self.span_ns();
        (span_ns.end - span_ns.start).max(self.worst_late_ns.unwrap_or(0))
    }

    fn add_loss(&mut self, loss: Loss) {
        match self
            .losses
            .iter_mut()
            .find(|known| (known.element, known.reason) == (loss.element, loss.reason))
        {
            Some(known) => known.count = known.count.saturating_add(loss.count),
            None => self.losses.push(loss),
        }
    }

    pub(super) fn add_piece(&mut self, piece: &Self) {
        self.end_ns = self.end_ns.max(piece.end_ns);
        self.late += piece.late;
        self.worst_late_ns = self.worst_late_ns.max(piece.worst_late_ns);
        self.cause = piece.cause;
        for &loss in &piece.losses {
            self.add_loss(loss);
        }
    }
}

#[derive(Clone, Copy)]
pub enum Trouble {
    Late {
        by_ns: u64,
    },
    Dropped {
        reason: DropReason,
        count: u64,
    },
    /// `first_gap` is the node from whose output the packets were first missing.
    Lost {
        count: u64,
        first_gap: Option<usize>,
    },
}

/// A burst that has no cause yet.
pub struct OpenBurst {
    pub burst: Burst,
    /// The node of its first trouble, and what that was.
    pub node: usize,
    pub first: Trouble,
    /// When its first trouble and its last came to light. A leak does so only some time after it happened.
    pub first_seen_ns: u64,
    last_seen_ns: u64,
    pub loads: Loads,
    troubles: u64,
}

#[derive(Default)]
pub struct Bursts {
    open: Vec<OpenBurst>,
    ended: Vec<OpenBurst>,
    /// The latest hold-ups, in the order in which they ended.
    hold_ups: VecDeque<HoldUp>,
    count: u64,
}

impl Bursts {
    pub fn add_hold_up(&mut self, hold_up: HoldUp) {
        if self.hold_ups.len() == MOST_HOLD_UPS {
            self.hold_ups.pop_front();
        }
        self.hold_ups.push_back(hold_up);
    }

    /// Whether trouble at `now_ns` is of a new burst, and no more of this one.
    fn is_over(&self, open: &OpenBurst, graph: &Graph, now_ns: u64) -> bool {
        let quiet_ns = now_ns.saturating_sub(open.last_seen_ns);
        if !(PAUSE_NS..=QUIET_NS).contains(&quiet_ns) || open.burst.is_packet_loss() {
            return quiet_ns > QUIET_NS;
        }
        let mut since =
            self.hold_ups.iter().rev().take_while(|hold_up| hold_up.span_ns.end > open.last_seen_ns);
        since.any(|hold_up| {
            !hold_up.may_be_victim
                && hold_up.usual_ns > 0
                && hold_up.span_ns.start >= open.last_seen_ns
                && hold_up.excess_ns() > quiet_ns / 2
                && graph.part_of(hold_up.node) == graph.part_of(open.node)
        })
    }

    /// The trouble happened at `time_ns`, and came to light at `now_ns`.
    pub fn add(
        &mut self,
        graph: &Graph,
        pid: u32,
        node: usize,
        trouble: Trouble,
        [time_ns, now_ns]: [u64; 2],
    ) {
        let is_packet_loss = matches!(trouble, Trouble::Lost { .. });
        let part = graph.part_of(node);
        let is_alike = |open: &OpenBurst| {
            open.burst.is_packet_loss() == is_packet_loss && graph.part_of(open.node) == part
        };
        let begin = |number, is_continuation| OpenBurst {
            burst: Burst {
                pid,
                start_ns: time_ns,
                end_ns: time_ns,
                number,
                is_continuation,
                ..Burst::default()
            },
            node,
            first: trouble,
            first_seen_ns: now_ns,
            last_seen_ns: now_ns,
            loads: Loads::default(),
            troubles: 0,
        };
        let mut open = match self.open.iter().position(is_alike).map(|place| self.open.swap_remove(place)) {
            Some(mut earlier) if !self.is_over(&earlier, graph, now_ns) => {
                if now_ns < earlier.first_seen_ns + LONGEST_PIECE_NS && earlier.burst.drops.len() < MOST_DROPS
                {
                    earlier
                } else {
                    let next =
                        OpenBurst { loads: earlier.loads.clone(), ..begin(earlier.burst.number, true) };
                    earlier.last_seen_ns = now_ns;
                    self.ended.push(earlier);
                    next
                }
            }
            earlier => {
                self.ended.extend(earlier);
                self.count += 1;
                begin(self.count, false)
            }
        };
        open.add(graph, node, trouble, time_ns);
        open.last_seen_ns = open.last_seen_ns.max(now_ns);
        self.open.push(open);
    }

    /// Takes the bursts that are over by `now_ns`. `unfinished` gives the hold-ups that are still going on.
    pub fn take_ended(
        &mut self,
        graph: &Graph,
        now_ns: u64,
        unfinished: impl FnOnce() -> Vec<HoldUp>,
    ) -> Vec<Burst> {
        self.ended
            .extend(self.open.extract_if(.., |open| now_ns.saturating_sub(open.last_seen_ns) > QUIET_NS));
        if self.ended.is_empty() {
            return Vec::new();
        }
        let unfinished = unfinished();
        // A burst at the very start may be over before its elements have shown how long they take.
        for open in self.ended.iter_mut().filter(|open| open.loads.is_blank() && !open.burst.is_packet_loss())
        {
            open.loads.read(graph, open.node);
        }
        let settle = |open: OpenBurst| Burst {
            cause: culprit::find(&open, graph, self.hold_ups.iter().chain(&unfinished)),
            ..open.burst
        };
        self.ended.drain(..).map(settle).collect()
    }
}

impl OpenBurst {
    fn add(&mut self, graph: &Graph, node: usize, trouble: Trouble, time_ns: u64) {
        let burst = &mut self.burst;
        burst.start_ns = burst.start_ns.min(time_ns);
        burst.end_ns = burst.end_ns.max(time_ns);
        let (reason, count) = match trouble {
            Trouble::Late { by_ns } => {
                burst.late += 1;
                burst.worst_late_ns = burst.worst_late_ns.max(Some(by_ns));
                (None, 0)
            }
            Trouble::Dropped { reason, count } => (Some(reason), count),
            Trouble::Lost { count, .. } => (Some(DropReason::Lost), count),
        };
        if let Some(reason) = reason {
            let loss = Loss { element: graph.nodes[node].row, reason, count };
            burst.add_loss(loss);
            burst.drops.push((time_ns, loss));
        }
        // An element may have recovered by the burst's end, so loads are read as it goes, ever less often.
        self.troubles += 1;
        if self.troubles.is_power_of_two() && !burst.is_packet_loss() {
            self.loads.read(graph, self.node);
        }
    }
}
