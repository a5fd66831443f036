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
//! Data. Each transfer counts towards its link's [`Traffic`]. An element's [`Transit`] matches the buffers
//! that leave it with those that came, which gives latencies, the levels of queues, and drops.
//!
//! Identity. A player makes and destroys the same elements many times, so those with the same path share one
//! row, and so do links between the same pads in the same format.

use super::flow::{Traffic, Transit};
use super::limit::{self, StreamTally};
use super::time::{Charge, Clock, Owner, within};
use super::{ElementCost, LinkFlow, Pipeline};
use crate::scope::Scope;
use framelight_capture::{
    Activity, Block, ElementId, EventKind, Facts, LinkId, Step, StepKind, ThreadId, Transfer,
};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// Streams beyond this many are cut down to the busier half.
const MOST_STREAMS: usize = 1024;

#[derive(Default)]
struct Thread {
    clock: Clock,
    stream: StreamTally,
    last_ns: u64,
    /// The queue that the thread is pushing into, and the lane of that queue.
    filling: Option<(usize, usize)>,
}

/// Where the transfers over one of the capture's links are counted.
struct Route {
    /// The index of its row in [`Pipeline::links`].
    link: usize,
    /// Its lanes in the element that it leaves and in the one that it reaches.
    from_lane: usize,
    to_lane: usize,
}

/// Numbers the lanes of each multiqueue. Its pad `sink_3` leads to its pad `src_3`, and the two are a lane.
#[derive(Default)]
struct Lanes<'a>(FxHashMap<usize, FxHashMap<&'a str, usize>>);

impl<'a> Lanes<'a> {
    /// Any other element has only lane 0.
    fn of(&mut self, queue: Option<usize>, pad: Option<&'a str>) -> usize {
        let Some(queue) = queue else { return 0 };
        let Some((_, suffix)) = pad.and_then(|pad| pad.rsplit_once('_')) else { return 0 };
        let by_suffix = self.0.entry(queue).or_default();
        let next = by_suffix.len();
        *by_suffix.entry(suffix).or_insert(next)
    }
}

pub struct PipelineFold {
    scope: Scope,
    pipeline: Pipeline,
    element_indices: FxHashMap<ElementId, usize>,
    routes: FxHashMap<LinkId, Route>,
    /// One for each of the pipeline's links.
    traffic: Vec<Traffic>,
    /// One for each of the pipeline's elements.
    transits: Vec<Transit>,
    threads: FxHashMap<ThreadId, Thread>,
    streams: Vec<(ThreadId, StreamTally)>,
    /// When each process's clock was last read.
    process_clocks: FxHashMap<u32, u64>,
    /// The time from the first turn to the last.
    active: Option<Range<u64>>,
}

/// Widens a span so that it includes `ns`.
fn extend(known: &mut Option<Range<u64>>, ns: u64) {
    let span = known.get_or_insert(ns..ns);
    span.start = span.start.min(ns);
    span.end = span.end.max(ns);
}

impl PipelineFold {
    pub fn new(facts: &Facts, scope: &Scope) -> Self {
        let mut fold = Self {
            scope: scope.clone(),
            pipeline: Pipeline::default(),
            element_indices: FxHashMap::default(),
            routes: FxHashMap::default(),
            traffic: Vec::new(),
            transits: Vec::new(),
            threads: FxHashMap::default(),
            streams: Vec::new(),
            process_clocks: FxHashMap::default(),
            active: None,
        };
        fold.add_elements(facts);
        fold.add_links(facts);
        fold
    }

    fn add_elements(&mut self, facts: &Facts) {
        let rows = &mut self.pipeline.elements;
        let mut known = FxHashMap::default();
        for element in facts.elements.values().filter(|element| self.scope.has_process(element.pid)) {
            // The bins round the element get their rows first, from the outermost in.
            let lineage: Vec<_> = facts.lineage(element.id).collect();
            let mut innermost = None::<usize>;
            for member in lineage.into_iter().rev() {
                let parent = innermost;
                let index =
                    known.entry((member.pid, parent, &member.name, &member.factory)).or_insert_with(|| {
                        let path = match parent {
                            Some(bin) => format!("{}/{}", rows[bin].path, member.name),
                            None => member.name.clone(),
                        };
                        rows.push(ElementCost {
                            pid: member.pid,
                            path,
                            name: member.name.clone(),
                            factory: member.factory.clone(),
                            type_name: member.type_name.clone(),
                            parent,
                            is_bin: member.is_bin,
                            worker_cpu_ns: Some(0),
                            ..ElementCost::default()
                        });
                        rows.len() - 1
                    });
                innermost = Some(*index);
            }
            if let Some(index) = innermost {
                self.element_indices.insert(element.id, index);
            }
        }
        self.transits = rows.iter().map(|row| Transit::new(row.is_queue())).collect();
    }

    fn add_links(&mut self, facts: &Facts) {
        let rows = &mut self.pipeline.links;
        let mut known = FxHashMap::default();
        let mut lanes = Lanes::default();
        for link in facts.links.values() {
            let [from, to] = [link.from, link.to].map(|id| self.element_indices.get(&id?).copied());
            if from.is_none() && to.is_none() {
                continue;
            }
            let index =
                *known.entry((from, &link.from_pad, to, &link.to_pad, &link.caps)).or_insert_with(|| {
                    rows.push(LinkFlow {
                        from,
                        from_pad: link.from_pad.clone(),
                        to,
                        to_pad: link.to_pad.clone(),
                        caps: link.caps.clone(),
                        ..LinkFlow::default()
                    });
                    rows.len() - 1
                });
            let if_queue =
                |element: Option<usize>| element.filter(|&element| self.transits[element].is_queue);
            let from_lane = lanes.of(if_queue(from), link.from_pad.as_deref());
            let to_lane = lanes.of(if_queue(to), link.to_pad.as_deref());
            self.routes.insert(link.id, Route { link: index, from_lane, to_lane });
        }
        self.traffic.resize_with(rows.len(), Traffic::default);
    }

    pub fn add(&mut self, block: &Block) {
        if self.element_indices.is_empty() {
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
            if thread.last_ns > 0 {
                self.threads.insert(id, thread);
            }
        }
    }

    /// Part of the capture is missing, so no turn and no buffer is followed over the gap.
    pub fn interrupt(&mut self) {
        for (id, thread) in std::mem::take(&mut self.threads) {
            self.end_thread(id, thread);
        }
        for transit in &mut self.transits {
            transit.flush();
        }
    }

    #[inline]
    fn add_step(&mut self, id: ThreadId, thread: &mut Thread, Step { time_ns, kind }: Step) {
        let span = &self.scope.span_ns;
        let is_counted = span.contains(&time_ns);
        thread.last_ns = time_ns;
        match kind {
            StepKind::Turn(turn) => {
                let owner =
                    turn.and_then(|turn| Some((*self.element_indices.get(&turn.element)?, turn.activity)));
                self.take_turn(id, thread, owner, time_ns);
            }
            StepKind::Transfer(transfer) => self.transfer(thread, &transfer, time_ns, is_counted),
            StepKind::Cpu { ns, slept, own_ns } => {
                thread.clock.read(ns, slept, time_ns, span, |charge| {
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
                if let Some(element) = self.counted(element, is_counted) {
                    element.dropped += 1;
                }
            }
            StepKind::Late { element, by_ns } => {
                if let Some(element) = self.counted(element, is_counted) {
                    element.late += 1;
                    element.worst_late_ns = element.worst_late_ns.max(Some(by_ns));
                }
            }
        }
    }

    /// The element's row, if the step is in the scope's span.
    fn counted(&mut self, element: ElementId, is_counted: bool) -> Option<&mut ElementCost> {
        if !is_counted {
            return None;
        }
        Some(&mut self.pipeline.elements[*self.element_indices.get(&element)?])
    }

    #[inline]
    fn take_turn(&mut self, id: ThreadId, thread: &mut Thread, owner: Owner, time_ns: u64) {
        let span = &self.scope.span_ns;
        let inside_ns = time_ns.clamp(span.start, span.end);
        // When the thread's turn in a queue ends, its push has returned and the queue has the buffer.
        if let Some((queue, lane)) = thread.filling
            && owner != Some((queue, Activity::Push))
        {
            thread.filling = None;
            if time_ns < span.end {
                self.transits[queue].admit(lane, time_ns);
            }
            if time_ns < span.start {
                self.transits[queue].forget_peak();
            }
        }
        thread.clock.turn(owner, time_ns, span);
        extend(&mut self.active, inside_ns);
        match owner {
            Some((element, Activity::Task)) if thread.stream.owner != Some(element) => {
                self.end_stream(id, std::mem::take(&mut thread.stream));
                thread.stream.owner = Some(element);
            }
            Some((element, Activity::Flush)) => self.transits[element].flush(),
            Some((_, Activity::Worker | Activity::StateChange)) | None => return,
            Some(_) => {}
        }
        extend(&mut thread.stream.active, inside_ns);
    }

    #[inline]
    fn transfer(&mut self, thread: &mut Thread, transfer: &Transfer, time_ns: u64, is_counted: bool) {
        let Some(&Route { link: index, from_lane, to_lane }) = self.routes.get(&transfer.link) else {
            return;
        };
        let link = &mut self.pipeline.links[index];
        if is_counted {
            self.traffic[index].add(link, transfer, time_ns);
            thread.stream.has_moved_data = true;
        }
        if let Some(from) = link.from {
            self.transits[from].depart(from_lane, transfer, time_ns, is_counted);
        }
        if let Some(to) = link.to {
            self.transits[to].arrive(to_lane, transfer, time_ns, is_counted);
            thread.filling = self.transits[to].is_queue.then_some((to, to_lane));
        }
    }

    fn end_stream(&mut self, id: ThreadId, stream: StreamTally) {
        if self.streams.len() == MOST_STREAMS {
            self.streams.sort_by_cached_key(|(_, stream)| std::cmp::Reverse(stream.cpu_ns()));
            self.streams.truncate(MOST_STREAMS / 2);
        }
        if stream.has_moved_data {
            self.streams.push((id, stream));
        }
    }

    fn end_thread(&mut self, id: ThreadId, Thread { mut clock, mut stream, last_ns, .. }: Thread) {
        clock.finish(last_ns, &self.scope.span_ns, |charge| self.pipeline.charge(&mut stream, charge));
        self.end_stream(id, stream);
    }

    /// `None` if the capture has no element.
    pub fn finish(mut self) -> Option<Pipeline> {
        self.interrupt();
        let mut pipeline = self.pipeline;
        pipeline.duration_ns = self.active.map_or(0, |active| active.end - active.start);
        for (traffic, link) in self.traffic.iter().zip(&mut pipeline.links) {
            traffic.settle(link);
        }
        pipeline.links.retain(|link| link.buffers > 0);
        pipeline.count_buffers();
        for (transit, element) in self.transits.iter().zip(&mut pipeline.elements) {
            transit.settle(element, pipeline.duration_ns);
            // A file with no reading of the process's clock comes from a tool that does not follow workers.
            if !self.process_clocks.contains_key(&element.pid) {
                element.worker_cpu_ns = None;
            }
        }
        pipeline.sum_cpu();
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

    /// A link counts for its two ends, and for each bin that holds only one of them.
    fn count_buffers(&mut self) {
        for index in 0..self.links.len() {
            let LinkFlow { from, to: Some(to), buffers, bytes, .. } = self.links[index] else { continue };
            let senders: Vec<_> = from.map(|from| self.lineage(from).collect()).unwrap_or_default();
            let receivers: Vec<_> = self.lineage(to).collect();
            for &sender in &senders {
                if Some(sender) == from || !receivers.contains(&sender) {
                    let element = &mut self.elements[sender];
                    element.buffers_out = element.buffers_out.saturating_add(buffers);
                    element.bytes_out = element.bytes_out.saturating_add(bytes);
                }
            }
            for &receiver in &receivers {
                if receiver == to || !senders.contains(&receiver) {
                    let element = &mut self.elements[receiver];
                    element.buffers_in = element.buffers_in.saturating_add(buffers);
                    element.bytes_in = element.bytes_in.saturating_add(bytes);
                }
            }
        }
    }

    fn sum_cpu(&mut self) {
        // A bin's row comes before those of its elements, so going backwards sums the elements first.
        for index in (0..self.elements.len()).rev() {
            let element = &mut self.elements[index];
            element.nested_cpu_ns += element.cpu_ns;
            self.cpu.elements_ns += element.cpu_ns;
            let ElementCost { parent, nested_cpu_ns, .. } = *element;
            if let Some(bin) = parent {
                self.elements[bin].nested_cpu_ns += nested_cpu_ns;
            }
        }
        // The process's clock is read less often than its threads' are, so it can be behind them.
        let seen_ns = self.cpu.elements_ns + self.cpu.outside_ns;
        self.cpu.process_ns = self.cpu.process_ns.map(|ns| ns.max(seen_ns));
        self.cpu.other_threads_ns = self.cpu.process_ns.map(|ns| ns - seen_ns);
    }
}
