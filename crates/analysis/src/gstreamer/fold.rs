//! Takes a capture's steps in order, and keeps only sums.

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
    /// The queue, and its lane, that the thread is pushing into.
    filling: Option<(usize, usize)>,
}

struct Route {
    /// Its place among the links.
    link: usize,
    /// Its lanes in the element that it leaves and in the one that it reaches.
    lanes: [usize; 2],
}

pub struct PipelineFold {
    scope: Scope,
    pipeline: Pipeline,
    places: FxHashMap<ElementId, usize>,
    routes: FxHashMap<LinkId, Route>,
    /// By link, and by element.
    traffic: Vec<Traffic>,
    transits: Vec<Transit>,
    threads: FxHashMap<ThreadId, Thread>,
    streams: Vec<(ThreadId, StreamTally)>,
    /// When each process's clock was last read.
    process_clocks: FxHashMap<u32, u64>,
    active: Option<Range<u64>>,
}

fn extend(known: &mut Option<Range<u64>>, ns: u64) {
    *known = Some(known.take().map_or(ns..ns, |known| known.start.min(ns)..known.end.max(ns)));
}

impl PipelineFold {
    pub fn new(facts: &Facts, scope: &Scope) -> Self {
        let (pipeline, places, routes, traffic, transits, threads, streams, process_clocks) =
            Default::default();
        let scope = scope.clone();
        let mut fold = Self {
            scope,
            pipeline,
            places,
            routes,
            traffic,
            transits,
            threads,
            streams,
            process_clocks,
            active: None,
        };
        fold.add_elements(facts);
        fold.add_links(facts);
        fold
    }

    fn add_elements(&mut self, facts: &Facts) {
        let (mut known, elements) = (FxHashMap::default(), &mut self.pipeline.elements);
        for element in facts.elements.values().filter(|element| self.scope.has_process(element.pid)) {
            let outermost_first = facts.lineage(element.id).collect::<Vec<_>>().into_iter().rev();
            let place = outermost_first.fold(None, |parent: Option<usize>, element| {
                Some(*known.entry((element.pid, parent, &element.name, &element.factory)).or_insert_with(
                    || {
                        let bin = parent.map(|bin| format!("{}/", elements[bin].path)).unwrap_or_default();
                        elements.push(ElementCost {
                            pid: element.pid,
                            path: bin + &element.name,
                            name: element.name.clone(),
                            factory: element.factory.clone(),
                            type_name: element.type_name.clone(),
                            parent,
                            is_bin: element.is_bin,
                            worker_cpu_ns: Some(0),
                            ..ElementCost::default()
                        });
                        elements.len() - 1
                    },
                ))
            });
            self.places.extend(place.map(|place| (element.id, place)));
        }
        self.transits.resize_with(elements.len(), Transit::default);
        self.transits
            .iter_mut()
            .zip(elements)
            .for_each(|(transit, element)| transit.is_queue = element.is_queue());
    }

    fn add_links(&mut self, facts: &Facts) {
        let (mut known, mut lanes, links) =
            (FxHashMap::default(), FxHashMap::default(), &mut self.pipeline.links);
        for link in facts.links.values() {
            let [from, to] = [link.from, link.to].map(|id| self.places.get(&id?).copied());
            if from.is_none() && to.is_none() {
                continue;
            }
            let place =
                *known.entry((from, &link.from_pad, to, &link.to_pad, &link.caps)).or_insert_with(|| {
                    let (from_pad, to_pad, caps) =
                        (link.from_pad.clone(), link.to_pad.clone(), link.caps.clone());
                    links.push(LinkFlow { from, from_pad, to, to_pad, caps, ..LinkFlow::default() });
                    links.len() - 1
                });
            // A multiqueue's `sink_3` leads to its `src_3`.
            let own_lanes = [(from, &link.from_pad), (to, &link.to_pad)].map(|(element, pad)| {
                let queue = element.filter(|&element| self.transits[element].is_queue);
                let Some((queue, (_, number))) = queue.zip(pad.as_ref().and_then(|pad| pad.rsplit_once('_')))
                else {
                    return 0;
                };
                let numbers: &mut FxHashMap<_, _> = lanes.entry(queue).or_default();
                let next = numbers.len();
                *numbers.entry(number).or_insert(next)
            });
            self.routes.insert(link.id, Route { link: place, lanes: own_lanes });
        }
        self.traffic.resize_with(links.len(), Traffic::default);
    }

    pub fn add(&mut self, block: &Block) {
        if self.places.is_empty() {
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
        std::mem::take(&mut self.threads).into_iter().for_each(|(id, thread)| self.end_thread(id, thread));
        self.transits.iter_mut().for_each(Transit::flush);
    }

    #[inline]
    fn add_step(&mut self, id: ThreadId, thread: &mut Thread, Step { time_ns, kind }: Step) {
        let span = &self.scope.span_ns;
        let is_counted = span.contains(&time_ns);
        thread.last_ns = time_ns;
        match kind {
            StepKind::Turn(turn) => {
                let owner = turn.and_then(|turn| Some((*self.places.get(&turn.element)?, turn.activity)));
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
                self.counted(element, is_counted).into_iter().for_each(|element| element.dropped += 1)
            }
            StepKind::Late { element, by_ns } => {
                if let Some(element) = self.counted(element, is_counted) {
                    element.late += 1;
                    element.worst_late_ns = element.worst_late_ns.max(Some(by_ns));
                }
            }
        }
    }

    fn counted(&mut self, element: ElementId, is_counted: bool) -> Option<&mut ElementCost> {
        Some(&mut self.pipeline.elements[*self.places.get(&element).filter(|_| is_counted)?])
    }

    #[inline]
    fn take_turn(&mut self, id: ThreadId, thread: &mut Thread, owner: Owner, time_ns: u64) {
        let span = &self.scope.span_ns;
        let inside_ns = time_ns.clamp(span.start, span.end);
        if let Some((queue, lane)) =
            thread.filling.take_if(|&mut (queue, _)| owner != Some((queue, Activity::Push)))
        {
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
        let Some(&Route { link: place, lanes }) = self.routes.get(&transfer.link) else { return };
        let link = &mut self.pipeline.links[place];
        if is_counted {
            self.traffic[place].add(link, transfer, time_ns);
            thread.stream.has_moved_data = true;
        }
        if let Some(from) = link.from {
            self.transits[from].depart(lanes[0], transfer, time_ns, is_counted);
        }
        if let Some(to) = link.to {
            self.transits[to].arrive(lanes[1], transfer, time_ns, is_counted);
            thread.filling = self.transits[to].is_queue.then_some((to, lanes[1]));
        }
    }

    fn end_stream(&mut self, id: ThreadId, stream: StreamTally) {
        if self.streams.len() == MOST_STREAMS {
            self.streams.sort_by_cached_key(|(_, stream)| std::cmp::Reverse(stream.cpu_ns()));
            self.streams.truncate(MOST_STREAMS / 2);
        }
        self.streams.extend(stream.has_moved_data.then_some((id, stream)));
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
        self.traffic.iter().zip(&mut pipeline.links).for_each(|(traffic, link)| traffic.settle(link));
        pipeline.links.retain(|link| link.buffers > 0);
        pipeline.count_buffers();
        for (transit, element) in self.transits.iter().zip(&mut pipeline.elements) {
            transit.settle(element, pipeline.duration_ns);
            // Whatever read the process's clock also followed its threads.
            element.worker_cpu_ns.take_if(|_| !self.process_clocks.contains_key(&element.pid));
        }
        pipeline.sum_cpu();
        pipeline.streams = limit::streams(&pipeline, self.streams);
        (!pipeline.elements.is_empty()).then_some(pipeline)
    }
}

impl Pipeline {
    fn charge(&mut self, stream: &mut StreamTally, charge: Charge) {
        let Some((place, activity)) = charge.owner else { return self.cpu.outside_ns += charge.cpu_ns };
        let element = &mut self.elements[place];
        element.cpu_ns += charge.cpu_ns;
        if activity == Activity::Worker {
            *element.worker_cpu_ns.get_or_insert(0) += charge.cpu_ns;
        } else {
            element.wall_ns = element.wall_ns.saturating_add(charge.wall_ns);
            element.asleep_ns = element.asleep_ns.saturating_add(charge.asleep_ns);
            stream.add(place, activity, charge);
        }
    }

    /// A link counts for its two ends, and for each bin that holds only one of them.
    fn count_buffers(&mut self) {
        for place in 0..self.links.len() {
            let LinkFlow { from, to: Some(to), buffers, bytes, .. } = self.links[place] else { continue };
            let [senders, receivers] = [from, Some(to)]
                .map(|end| end.into_iter().flat_map(|end| self.lineage(end)).collect::<Vec<_>>());
            for &sender in
                senders.iter().filter(|&sender| Some(*sender) == from || !receivers.contains(sender))
            {
                let ElementCost { buffers_out, bytes_out, .. } = &mut self.elements[sender];
                (*buffers_out, *bytes_out) =
                    (buffers_out.saturating_add(buffers), bytes_out.saturating_add(bytes));
            }
            for &receiver in
                receivers.iter().filter(|&receiver| *receiver == to || !senders.contains(receiver))
            {
                let ElementCost { buffers_in, bytes_in, .. } = &mut self.elements[receiver];
                (*buffers_in, *bytes_in) =
                    (buffers_in.saturating_add(buffers), bytes_in.saturating_add(bytes));
            }
        }
    }

    fn sum_cpu(&mut self) {
        // A bin comes before all that is in it.
        for place in (0..self.elements.len()).rev() {
            let element = &mut self.elements[place];
            element.nested_cpu_ns += element.cpu_ns;
            self.cpu.elements_ns += element.cpu_ns;
            let ElementCost { parent, nested_cpu_ns, .. } = *element;
            parent.into_iter().for_each(|bin| self.elements[bin].nested_cpu_ns += nested_cpu_ns);
        }
        // The process's clock is read less often than its threads' are, so it can be behind them.
        let seen_ns = self.cpu.elements_ns + self.cpu.outside_ns;
        self.cpu.process_ns = self.cpu.process_ns.map(|ns| ns.max(seen_ns));
        self.cpu.other_threads_ns = self.cpu.process_ns.map(|ns| ns - seen_ns);
    }
}
