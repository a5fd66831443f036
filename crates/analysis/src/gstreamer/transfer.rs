//! The part of the fold that follows buffers: out of one element, over a link and into the next.

use super::Reading;
use super::bursts::{DropReason, Trouble};
use super::flow::{Arrival, Buffer};
use super::fold::PipelineFold;
use super::graph::{Inside, Receiver, Route};
use super::latency::{Hop, Trail};
use framelight_capture::{Role, ThreadId, Transfer};
use std::rc::Rc;

/// A transfer, with all that is known of it.
struct Crossing {
    thread: ThreadId,
    route: Route,
    buffer: Buffer,
    time_ns: u64,
    is_counted: bool,
}

impl PipelineFold {
    /// Returns the link's route, if it is followed.
    #[inline]
    pub(super) fn transfer(&mut self, thread: ThreadId, transfer: &Transfer, time_ns: u64) -> Option<Route> {
        let route = self.graph.route(transfer.link)?;
        let is_counted = self.scope.span_ns.contains(&time_ns);
        if is_counted {
            self.traffic[route.row].add(&mut self.pipeline.links[route.row], transfer, time_ns);
        }
        let buffer = Buffer::of(transfer, route.time_shift_ns);
        let crossing = Crossing { thread, route, buffer, time_ns, is_counted };
        let trail = route.from.and_then(|(node, lane)| self.depart(node, lane, &crossing));
        if let Some((node, lane)) = route.to {
            self.arrive(node, lane, trail, &crossing);
        }
        Some(route)
    }

    #[inline]
    fn depart(&mut self, place: usize, lane: usize, crossing: &Crossing) -> Option<Trail> {
        let &Crossing { thread, ref buffer, time_ns, is_counted, .. } = crossing;
        let node = &mut self.graph.nodes[place];
        let transits = &mut self.transits[node.row];
        let mut hop = Hop::new(node.row, time_ns);
        let is_source = node.role == Some(Role::Source);
        match &mut node.inside {
            Inside::Queue(queue) => {
                if let Some(arrival) = queue.depart(lane, buffer, &mut self.leaked) {
                    hop.follow(arrival.trail.as_ref());
                    if is_counted {
                        transits.add(&arrival, time_ns);
                    }
                }
                self.note_queue(place, time_ns);
            }
            Inside::Filter(filter) => filter.depart(buffer, crossing.route.media, thread, |origin| {
                hop.follow(origin.arrival.trail.as_ref());
                if is_counted && origin.is_first_use {
                    transits.add(origin.arrival, time_ns);
                }
            }),
            Inside::Nothing => node.pace.begin_buffer(buffer.running_ns, thread),
        }
        if buffer.packet.is_some() {
            self.send_packets(place, &mut hop, crossing);
        }
        (is_source || hop.leads_back()).then(|| Rc::new(hop))
    }

    /// A jitter buffer sends its packets in order, so those that it skips are lost for good.
    fn send_packets(&mut self, place: usize, hop: &mut Hop, &Crossing { buffer, time_ns, .. }: &Crossing) {
        let node = &mut self.graph.nodes[place];
        let Some(packet) = buffer.packet else { return };
        let count = node.sequences.gap_before(packet, buffer.count);
        if count > 0 && (hop.leads_back() || node.is_source()) {
            hop.first_gap.get_or_insert(place);
        }
        if node.receiver == Some(Receiver::JitterBuffer) {
            hop.has_passed_jitter_buffer = true;
            if count > 0 {
                self.add_trouble(place, Trouble::Lost { count, first_gap: hop.first_gap }, [time_ns; 2]);
            }
        }
    }

    /// Where there is no jitter buffer, the depayloader is the first to miss a packet.
    fn receive_packets(&mut self, place: usize, hop: &Hop, &Crossing { buffer, time_ns, .. }: &Crossing) {
        let Some(packet) = buffer.packet.filter(|_| !hop.has_passed_jitter_buffer) else { return };
        let count = self.graph.nodes[place].sequences.gap_before(packet, buffer.count);
        if count > 0 {
            self.add_trouble(place, Trouble::Lost { count, first_gap: hop.first_gap }, [time_ns; 2]);
        }
    }

    #[inline]
    fn arrive(&mut self, place: usize, lane: usize, trail: Option<Trail>, crossing: &Crossing) {
        let &Crossing { thread, buffer, time_ns, is_counted, .. } = crossing;
        if self.graph.nodes[place].receiver == Some(Receiver::Depayloader)
            && let Some(hop) = &trail
        {
            self.receive_packets(place, hop, crossing);
        }
        let node = &mut self.graph.nodes[place];
        if lane == 0 {
            node.pace.begin_buffer(buffer.running_ns, thread);
        }
        match &mut node.inside {
            Inside::Queue(queue) => {
                queue.arrive(lane, Arrival { buffer, time_ns, trail }, &mut self.leaked);
                self.count_leaks(place, time_ns);
            }
            Inside::Filter(filter) => filter.arrive(lane, Arrival { buffer, time_ns, trail }, thread),
            Inside::Nothing if is_counted => {
                let sink = node.row;
                self.readings.add(Reading::Arrived { sink, time_ns, buffers: buffer.count });
                if let Some(hop) = &trail {
                    self.latencies.arrive(sink, hop, |source, latency_ns| {
                        self.readings.add(Reading::Latency { source, sink, time_ns, latency_ns });
                    });
                }
            }
            Inside::Nothing => {}
        }
    }

    /// A push into a queue has returned, so the queue has the buffer.
    pub(super) fn admit(&mut self, (place, lane): (usize, usize), time_ns: u64) {
        let node = &mut self.graph.nodes[place];
        let Inside::Queue(queue) = &mut node.inside else { return };
        queue.admit(lane, time_ns);
        if self.scope.span_ns.contains(&time_ns) {
            let peak = &mut self.transits[node.row].peak_level;
            *peak = queue.level.max(*peak);
        }
        self.note_queue(place, time_ns);
    }

    pub(super) fn drain(&mut self, place: usize, time_ns: u64) {
        if let Inside::Queue(queue) = &mut self.graph.nodes[place].inside {
            queue.drain(&mut self.leaked);
            self.note_queue(place, time_ns);
        }
    }

    fn note_queue(&mut self, place: usize, time_ns: u64) {
        self.count_leaks(place, time_ns);
        let node = &self.graph.nodes[place];
        if let Inside::Queue(queue) = &node.inside
            && self.scope.span_ns.contains(&time_ns)
        {
            self.readings.add(Reading::Level { queue: node.row, time_ns, buffers: queue.level });
        }
    }

    /// Nothing tells when a queue let a buffer go, so the drop gets the time at which that buffer came.
    #[inline]
    fn count_leaks(&mut self, place: usize, now_ns: u64) {
        if self.leaked.is_empty() {
            return;
        }
        for Arrival { buffer, time_ns, .. } in std::mem::take(&mut self.leaked) {
            let leak = Trouble::Dropped { reason: DropReason::Leak, count: buffer.count };
            self.add_trouble(place, leak, [time_ns, now_ns]);
        }
    }
}
