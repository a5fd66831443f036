//! Reads a pipeline's steps in order, and keeps only sums.
//!
//! GStreamer runs many elements on one thread: a push calls straight into the next element, which pushes in
//! turn. A thread's time therefore falls into *turns*, each spent in one element's own code. The recorder has
//! already worked these out, and writes a *step* whenever a turn begins, a buffer crosses a link, or a CPU
//! clock is read.
//!
//! ```text
//! thread 1   | source | convert | queue | convert | source | ...     turns
//! thread 2                          | queue | sink       | queue | ...
//! ```
//!
//! The fold follows three things through the steps:
//!
//! Time. Each thread's [`Clock`] shares its CPU time out among its turns, and each share is charged to the
//! turn's element and to the thread's *stream*. GStreamer reuses threads from a pool, so a new stream begins
//! whenever a thread takes up another element's task.
//!
//! Data. `transfer` matches the buffers that leave each element with those that came, which gives latencies,
//! the levels of queues, and their leaks.
//!
//! Trouble. Drops and late buffers are gathered into bursts, and turns that are far longer than usual are kept
//! for a while as the suspects.

use super::bursts::{Bursts, DropReason, Trouble};
use super::flow::{Arrival, Traffic, Transits};
use super::graph::{Graph, Node};
use super::groups::Groups;
use super::latency::Latencies;
use super::limit::{self, StreamTally};
use super::pace::{HoldUp, LEAST_EXCESS_NS};
use super::stalls::{LongTurn, LongTurns, SHORTEST_STALL_NS, Stall};
use super::time::{Charge, Clock, within};
use super::{Coverage, NOTICEABLY_LATE_NS, Pipeline, Reading};
use crate::scope::Scope;
use framelight_capture::{Activity, Block, Capture, EventKind, Facts, Role, Step, StepKind, ThreadId};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;

/// Streams beyond this many are cut down to the busier half.
const MOST_STREAMS: usize = 1024;
/// What has happened is in a block at most this much later.
pub const LONGEST_DELAY_NS: u64 = 1_000_000_000;

/// The turn that a thread is taking.
#[derive(Clone, Copy)]
struct OpenTurn {
    node: usize,
    activity: Activity,
    /// It was called from another element's turn.
    is_nested: bool,
    start_ns: u64,
    /// A turn that is too short to have slept in has no reading.
    cpu_ns: Option<u64>,
    /// What its last reading said. A thread that only lacks a processor has not slept.
    has_slept: bool,
}

impl OpenTurn {
    /// Whether its time is part of what the element takes for a buffer. A queue's task only waits for one.
    fn is_streaming(&self, node: &Node) -> bool {
        match self.activity {
            Activity::Worker | Activity::StateChange => false,
            Activity::Task => !node.is_queue(),
            _ => true,
        }
    }

    fn hold_up(&self, node: &Node, thread: ThreadId, end_ns: u64) -> Option<HoldUp> {
        let length_ns = end_ns.saturating_sub(self.start_ns);
        if length_ns < LEAST_EXCESS_NS || !self.is_streaming(node) {
            return None;
        }
        // At first, a source may wait for data and a sink for the start, for any time.
        let usual_ns = if node.is_sink() {
            node.pace.usual_ns()?.max(node.pace.latest_spacing_ns())
        } else if node.is_source() {
            node.pace.usual_ns()?
        } else {
            node.pace.usual_ns().unwrap_or(0)
        };
        let is_asleep = self.has_slept && self.cpu_ns.unwrap_or(0) < length_ns / 2;
        let hold_up = HoldUp {
            node: self.node,
            thread,
            span_ns: self.start_ns..end_ns,
            usual_ns,
            may_be_victim: is_asleep && node.awaits_others && !node.is_source(),
            is_asleep,
        };
        hold_up.stands_out().then_some(hold_up)
    }

    /// The turn, if it is long and no mere wait for data or for room.
    fn as_long(&self, node: &Node, thread: ThreadId, end_ns: u64, has_ended: bool) -> Option<LongTurn> {
        let length_ns = end_ns.saturating_sub(self.start_ns);
        if length_ns < SHORTEST_STALL_NS {
            return None;
        }
        let is_asleep = self.cpu_ns.unwrap_or(0) < length_ns / 2;
        // An encoder may take long over the end of its stream, which comes as an event.
        let has_buffer = matches!(self.activity, Activity::Push | Activity::Pull | Activity::Task);
        if !has_buffer || (is_asleep && (node.awaits_others || node.is_source())) {
            return None;
        }
        let span_ns = self.start_ns..end_ns;
        Some(LongTurn {
            node: self.node,
            thread,
            span_ns,
            usual_ns: node.pace.usual_ns(),
            is_asleep,
            has_ended,
        })
    }
}

#[derive(Default)]
struct Thread {
    clock: Clock,
    stream: StreamTally,
    turn: Option<OpenTurn>,
    last_ns: u64,
    /// Reading may begin in the middle of a push. Until that returns, the thread's task is not known.
    has_shown_task: bool,
    /// The node of the queue that the thread is pushing into, and the lane of that queue.
    filling: Option<(usize, usize)>,
}

/// The readings that have not been taken yet, if anyone wants them.
#[derive(Default)]
pub(super) struct Readings(Option<Vec<Reading>>);

impl Readings {
    #[inline]
    pub fn add(&mut self, reading: Reading) {
        if let Some(readings) = &mut self.0 {
            readings.push(reading);
        }
    }
}

pub struct PipelineFold {
    pub(super) scope: Scope,
    pub(super) pipeline: Pipeline,
    pub(super) graph: Graph,
    /// One for each of the pipeline's links.
    pub(super) traffic: Vec<Traffic>,
    /// One for each of the pipeline's elements.
    pub(super) transits: Vec<Transits>,
    pub(super) latencies: Latencies,
    /// Buffers that a queue has just been found to have dropped.
    pub(super) leaked: Vec<Arrival>,
    pub(super) readings: Readings,
    bursts: Bursts,
    long_turns: LongTurns,
    threads: FxHashMap<ThreadId, Thread>,
    streams: Vec<(ThreadId, StreamTally)>,
    /// When each process's clock was last read.
    process_clocks: FxHashMap<u32, u64>,
    /// The time from the first turn to the last.
    active: Option<Range<u64>>,
    latest_ns: u64,
}

/// Widens a span so that it includes `ns`.
fn extend(known: &mut Option<Range<u64>>, ns: u64) {
    let span = known.get_or_insert(ns..ns);
    span.start = span.start.min(ns);
    span.end = span.end.max(ns);
}

impl PipelineFold {
    /// If the capture has very many elements, those that were made for each job share rows.
    pub fn new(facts: &Facts, scope: &Scope) -> Self {
        Self::with_groups(facts, scope, Groups::of(facts))
    }

    /// Each path has a row, however many there are.
    pub fn by_path(facts: &Facts, scope: &Scope) -> Self {
        Self::with_groups(facts, scope, Groups::default())
    }

    fn with_groups(facts: &Facts, scope: &Scope, groups: Groups) -> Self {
        let mut fold = Self {
            scope: scope.clone(),
            pipeline: Pipeline::default(),
            graph: Graph::new(groups),
            traffic: Vec::new(),
            transits: Vec::new(),
            latencies: Latencies::default(),
            leaked: Vec::new(),
            readings: Readings::default(),
            bursts: Bursts::default(),
            long_turns: LongTurns::default(),
            threads: FxHashMap::default(),
            streams: Vec::new(),
            process_clocks: FxHashMap::default(),
            active: None,
            latest_ns: 0,
        };
        fold.learn(facts);
        fold
    }

    /// From now on it keeps readings, which must be taken after each block.
    pub fn with_readings(self) -> Self {
        Self { readings: Readings(Some(Vec::new())), ..self }
    }

    pub fn take_readings(&mut self) -> Vec<Reading> {
        self.readings.0.as_mut().map(std::mem::take).unwrap_or_default()
    }

    /// For a capture that grows: takes in the elements and links that are new.
    pub fn learn(&mut self, facts: &Facts) {
        self.graph.learn(facts, &self.scope, &mut self.pipeline);
        self.traffic.resize_with(self.pipeline.links.len(), Traffic::default);
        self.transits.resize_with(self.pipeline.elements.len(), Transits::default);
    }

    /// The rows that readings refer to. Their totals are not complete until the fold is finished.
    pub fn so_far(&self) -> &Pipeline {
        &self.pipeline
    }

    /// How many of the capture's elements it holds.
    pub fn instances(&self) -> usize {
        self.graph.nodes.len()
    }

    /// The latency that was declared to each sink that has one, by its row.
    pub fn declared_latencies(&self, facts: &Facts) -> FxHashMap<usize, u64> {
        let of_node = |node: &Node| Some((node.row, facts.elements.get(&node.id)?.latency_ns?));
        self.graph.nodes.iter().filter_map(of_node).collect()
    }

    pub fn add(&mut self, block: &Block) {
        if self.graph.nodes.is_empty() {
            return;
        }
        for run in block.events.chunk_by(|a, b| a.thread == b.thread) {
            let id = block.threads[usize::from(run[0].thread)];
            if !self.scope.has_process(id.pid) {
                continue;
            }
            let mut thread = self.threads.remove(&id).unwrap_or_default();
            for event in run {
                match event.kind {
                    EventKind::Step(step) => self.add_step(id, &mut thread, step),
                    EventKind::ThreadEnd => self.end_thread(id, std::mem::take(&mut thread)),
                    _ => {}
                }
            }
            self.latest_ns = self.latest_ns.max(thread.last_ns);
            if thread.last_ns > 0 {
                self.threads.insert(id, thread);
            }
        }
        self.end_bursts(self.latest_ns);
    }

    /// Ends the bursts that are over, given that all steps up to `now_ns` have been read.
    pub fn end_bursts(&mut self, now_ns: u64) {
        let unfinished = || {
            let hold_up = |(&id, thread): (_, &Thread)| {
                let turn = thread.turn?;
                turn.hold_up(&self.graph.nodes[turn.node], id, self.latest_ns)
            };
            self.threads.iter().filter_map(hold_up).collect()
        };
        for mut burst in self.bursts.take_ended(&self.graph, now_ns, unfinished) {
            self.pipeline.add_burst(&mut burst);
            self.readings.add(Reading::Burst(burst.into()));
        }
    }

    /// The longest stall that is going on, given that all steps up to `now_ns` have been read.
    pub fn ongoing_stall(&self, now_ns: u64) -> Option<Stall> {
        let mut turns = LongTurns::default();
        for (&id, thread) in &self.threads {
            if let Some(turn) = thread.turn
                && let Some(long) =
                    turn.as_long(&self.graph.nodes[turn.node], id, now_ns.max(self.latest_ns), false)
            {
                turns.add(long);
            }
        }
        turns.stalls(&self.graph, &self.pipeline).into_iter().next()
    }

    /// The rows of the sinks that are linked to an element in which a streaming thread now is.
    pub fn running_sinks(&self) -> impl Iterator<Item = usize> {
        let turns = self.threads.values().filter_map(|thread| thread.turn);
        let parts: FxHashSet<_> = turns
            .filter(|turn| !matches!(turn.activity, Activity::Worker | Activity::StateChange))
            .map(|turn| self.graph.part_of(turn.node))
            .collect();
        let nodes = self.graph.nodes.iter().enumerate();
        nodes
            .filter(move |(place, node)| {
                node.role == Some(Role::Sink) && parts.contains(&self.graph.part_of(*place))
            })
            .map(|(_, node)| node.row)
    }

    /// All blocks have been read. A thread that sleeps takes no step, so its turn lasts until the capture ends.
    pub fn end(&mut self, capture: &Capture) {
        if capture.damage().is_empty() {
            self.latest_ns = self.latest_ns.max(capture.duration_ns().saturating_sub(LONGEST_DELAY_NS));
        }
        self.interrupt();
    }

    /// Part of the capture is missing, so no turn, no buffer and no burst is followed over the gap.
    pub fn interrupt(&mut self) {
        self.end_bursts(u64::MAX);
        for (id, mut thread) in std::mem::take(&mut self.threads) {
            if let Some(turn) = thread.turn
                && turn.activity != Activity::Worker
                && self.latest_ns.saturating_sub(turn.start_ns) >= SHORTEST_STALL_NS
            {
                thread.last_ns = self.latest_ns;
                self.note_lasting_turn(id, &mut thread.stream, &turn, self.latest_ns, false);
            }
            thread.stream.is_interrupted = true;
            self.end_thread(id, thread);
        }
        for node in &mut self.graph.nodes {
            node.flush();
        }
    }

    #[inline]
    fn add_step(&mut self, id: ThreadId, thread: &mut Thread, Step { time_ns, kind }: Step) {
        let span = &self.scope.span_ns;
        thread.last_ns = time_ns;
        match kind {
            StepKind::Turn(turn) => {
                let next = turn.and_then(|turn| Some((self.graph.place(turn.element)?, turn.activity)));
                self.end_turn(id, thread, next, time_ns);
                let is_nested = turn.is_some_and(|turn| turn.depth > 0);
                self.begin_turn(id, thread, next, is_nested, time_ns);
                thread.has_shown_task |= !is_nested;
            }
            StepKind::Transfer(transfer) => {
                let is_counted = span.contains(&time_ns);
                if let Some(route) = self.transfer(id, &transfer, time_ns) {
                    thread.stream.has_moved_data |= is_counted;
                    thread.filling = route.to.filter(|&(node, _)| self.graph.nodes[node].is_queue());
                }
            }
            StepKind::Cpu { ns, slept, own_ns } => {
                if let Some(turn) = &mut thread.turn {
                    turn.cpu_ns = Some(turn.cpu_ns.unwrap_or(0).saturating_add(ns));
                    turn.has_slept = slept;
                }
                thread.clock.read(ns, slept, time_ns, span, |charge| {
                    if let Charge { owner: Some((element, _)), cpu_ns: cpu_ns @ 1.., wall_ns, .. } = charge {
                        let end_ns = time_ns.min(span.end);
                        let span_ns = end_ns.saturating_sub(wall_ns)..end_ns;
                        self.readings.add(Reading::Cpu { element, span_ns, cpu_ns });
                    }
                    self.pipeline.charge(&mut thread.stream, charge)
                });
                thread.clock.set_aside(own_ns, span);
            }
            StepKind::ProcessCpu { ns } => {
                let since_ns =
                    self.process_clocks.insert(id.pid, time_ns).unwrap_or(time_ns.saturating_sub(ns));
                *self.pipeline.cpu.process_ns.get_or_insert(0) += within(ns, since_ns..time_ns, span);
            }
            StepKind::Dropped(element) => {
                let Some(node) = self.graph.place(element) else { return };
                let reason =
                    if self.graph.nodes[node].is_sink() { DropReason::Late } else { DropReason::Qos };
                self.add_trouble(node, Trouble::Dropped { reason, count: 1 }, [time_ns; 2]);
            }
            StepKind::Late { element, by_ns } => {
                if let Some(node) = self.graph.place(element) {
                    self.add_trouble(node, Trouble::Late { by_ns }, [time_ns; 2]);
                    let turn_ns = thread.turn.map_or(0, |turn| time_ns.saturating_sub(turn.start_ns));
                    self.graph.nodes[node].pace.note_late(turn_ns);
                }
            }
            StepKind::Drained(element) => {
                if let Some(node) = self.graph.place(element) {
                    self.drain(node, time_ns);
                }
            }
        }
    }

    /// The two times are when it happened, and when it came to light.
    pub(super) fn add_trouble(&mut self, node: usize, trouble: Trouble, times_ns @ [time_ns, _]: [u64; 2]) {
        if !self.scope.span_ns.contains(&time_ns) {
            return;
        }
        let row = self.graph.nodes[node].row;
        let element = &mut self.pipeline.elements[row];
        match trouble {
            Trouble::Dropped { count, .. } => element.dropped = element.dropped.saturating_add(count),
            Trouble::Lost { count, .. } => element.lost += count,
            Trouble::Late { by_ns } => {
                element.late += 1;
                element.worst_late_ns = element.worst_late_ns.max(Some(by_ns));
                self.readings.add(Reading::Late { element: row, time_ns, by_ns });
                if by_ns < NOTICEABLY_LATE_NS {
                    return;
                }
            }
        }
        self.bursts.add(&self.graph, element.pid, node, trouble, times_ns);
    }

    #[inline]
    fn end_turn(&mut self, id: ThreadId, thread: &mut Thread, next: Option<(usize, Activity)>, time_ns: u64) {
        // When the thread's turn in a queue ends, its push has returned.
        if let Some(queue) = thread.filling.take_if(|(node, _)| next != Some((*node, Activity::Push))) {
            self.admit(queue, time_ns);
        }
        let Some(turn) = thread.turn.take() else { return };
        if time_ns.saturating_sub(turn.start_ns) >= LEAST_EXCESS_NS {
            // A nested turn returns to its caller, unless its process is killed.
            let has_ended = next.is_some() || !turn.is_nested;
            self.note_lasting_turn(id, &mut thread.stream, &turn, time_ns, has_ended);
        }
        let node = &mut self.graph.nodes[turn.node];
        if let Some(hold_up) = turn.hold_up(node, id, time_ns) {
            self.bursts.add_hold_up(hold_up);
        }
        if turn.is_streaming(node) {
            let own_ns = time_ns.saturating_sub(turn.start_ns);
            let may_be_idle = node.awaits_others || node.is_source() || node.is_sink();
            let work_ns = turn.cpu_ns.filter(|_| may_be_idle).map_or(own_ns, |cpu_ns| cpu_ns.min(own_ns));
            node.pace.add_turn(own_ns, work_ns);
        }
        // An element whose task has stopped has let go of its buffers, and has not leaked them.
        if turn.activity == Activity::Task && next.is_none() {
            node.flush();
        }
    }

    /// A thread that is held in one turn counts for the time that this covers, though no buffer moves.
    fn note_lasting_turn(
        &mut self,
        id: ThreadId,
        stream: &mut StreamTally,
        turn: &OpenTurn,
        end_ns: u64,
        has_ended: bool,
    ) {
        let span = &self.scope.span_ns;
        let inside_ns = end_ns.min(span.end);
        if inside_ns <= turn.start_ns.max(span.start)
            || matches!(turn.activity, Activity::Worker | Activity::StateChange)
        {
            return;
        }
        extend(&mut self.active, inside_ns);
        extend(&mut stream.active, inside_ns);
        stream.has_moved_data |= turn.activity == Activity::Push;
        if let Some(long) = turn.as_long(&self.graph.nodes[turn.node], id, end_ns, has_ended) {
            stream.has_moved_data = true;
            self.long_turns.add(long);
        }
    }

    #[inline]
    fn begin_turn(
        &mut self,
        id: ThreadId,
        thread: &mut Thread,
        next: Option<(usize, Activity)>,
        is_nested: bool,
        time_ns: u64,
    ) {
        let span = &self.scope.span_ns;
        let inside_ns = time_ns.clamp(span.start, span.end);
        thread.clock.turn(next.map(|(node, activity)| (self.graph.nodes[node].row, activity)), time_ns, span);
        extend(&mut self.active, inside_ns);
        let Some((place, activity)) = next else { return };
        thread.turn = Some(OpenTurn {
            node: place,
            activity,
            is_nested,
            start_ns: time_ns,
            cpu_ns: None,
            has_slept: false,
        });
        let node = &mut self.graph.nodes[place];
        match activity {
            Activity::Task => {
                node.awaits_others = true;
                let owner = Some(node.row);
                // A group's tasks are summed, and the time between two of them is part of neither.
                let is_new_job =
                    self.pipeline.elements[node.row].is_group && thread.stream.node != Some(place);
                if thread.stream.owner != owner || is_new_job {
                    if thread.has_shown_task || thread.stream.owner.is_some() {
                        self.end_stream(id, std::mem::take(&mut thread.stream));
                    }
                    thread.stream.owner = owner;
                    thread.stream.node = Some(place);
                }
            }
            Activity::Flush => node.flush(),
            Activity::Worker | Activity::StateChange => return,
            _ => {}
        }
        extend(&mut thread.stream.active, inside_ns);
    }

    fn end_stream(&mut self, id: ThreadId, stream: StreamTally) {
        if !stream.has_moved_data {
            return;
        }
        if stream.owner.is_some_and(|owner| self.pipeline.elements[owner].is_group)
            && let Some((_, sum)) = self.streams.iter_mut().find(|(_, known)| known.owner == stream.owner)
        {
            sum.absorb(stream);
            return;
        }
        // The same task on the same thread has gone on after a gap.
        let is_continued = |known: &StreamTally| known.is_interrupted && known.owner == stream.owner;
        if let Some((_, earlier)) =
            self.streams.iter_mut().find(|(thread, known)| *thread == id && is_continued(known))
        {
            earlier.absorb(stream);
            return;
        }
        if self.streams.len() == MOST_STREAMS {
            self.streams.sort_by_cached_key(|(_, stream)| std::cmp::Reverse(stream.cpu_ns()));
            self.streams.truncate(MOST_STREAMS / 2);
        }
        self.streams.push((id, stream));
    }

    fn end_thread(&mut self, id: ThreadId, Thread { mut clock, mut stream, last_ns, .. }: Thread) {
        clock.finish(last_ns, &self.scope.span_ns, |charge| self.pipeline.charge(&mut stream, charge));
        self.end_stream(id, stream);
    }

    /// `None` if the capture has no element. Its bursts and stalls have no sentences yet.
    pub fn finish(mut self, capture: &Capture) -> Option<Pipeline> {
        let facts = capture.facts();
        self.end(capture);
        let declared_ns = self.declared_latencies(facts);
        let mut pipeline = self.pipeline;
        pipeline.coverage = Coverage::of(capture, &self.scope);
        for node in &self.graph.nodes {
            pipeline.elements[node.row].awaits_others |= node.awaits_others;
        }
        pipeline.duration_ns = self
            .active
            .map_or(0, |active| (active.end - active.start).saturating_sub(facts.paused_ns(&active)));
        for (traffic, link) in self.traffic.iter().zip(&mut pipeline.links) {
            traffic.settle(link, facts);
        }
        pipeline.links.retain(|link| link.buffers > 0);
        pipeline.count_buffers();
        for (transits, element) in self.transits.iter().zip(&mut pipeline.elements) {
            transits.settle(element, pipeline.duration_ns);
            // A file with no reading of the process's clock comes from a tool that does not follow workers.
            if !self.process_clocks.contains_key(&element.pid) {
                element.worker_cpu_ns = None;
            }
        }
        pipeline.sum_cpu();
        pipeline.sum_factories();
        pipeline.keep_worst_bursts();
        pipeline.stalls = self.long_turns.stalls(&self.graph, &pipeline);
        pipeline.latencies = self.latencies.finish(|sink| declared_ns.get(&sink).copied());
        pipeline.streams = limit::streams(&pipeline, self.streams);
        (!pipeline.elements.is_empty()).then_some(pipeline)
    }
}

impl Pipeline {
    fn charge(&mut self, stream: &mut StreamTally, charge: Charge) {
        let Some((index, activity)) = charge.owner else {
            self.cpu.outside_ns += charge.cpu_ns;
            return;
        };
        let element = &mut self.elements[index];
        element.cpu_ns += charge.cpu_ns;
        if activity == Activity::Worker {
            *element.worker_cpu_ns.get_or_insert(0) += charge.cpu_ns;
        } else {
            element.wall_ns = element.wall_ns.saturating_add(charge.wall_ns);
            element.asleep_ns = element.asleep_ns.saturating_add(charge.asleep_ns);
            stream.add(index, activity, charge);
        }
    }
}
