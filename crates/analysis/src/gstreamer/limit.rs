//! Finds the thread that has no time to spare, and the element that takes most of it.

use super::time::Charge;
use super::{Part, Pipeline, Stream};
use framelight_capture::{Activity, ThreadId};
use std::cmp::Reverse;
use std::ops::Range;

/// A stream that is busy for this much of its time is saturated.
const SATURATED_PERCENT: u64 = 80;

#[derive(Default)]
pub struct StreamTally {
    pub owner: Option<usize>,
    /// The node whose task it began with.
    pub node: Option<usize>,
    pub active: Option<Range<u64>>,
    /// How long the other tasks of a group ran.
    absorbed_ns: u64,
    pub has_moved_data: bool,
    /// It ended only because a part of the run is missing.
    pub is_interrupted: bool,
    /// Until the stream is settled, each part's `busy_ns` includes its sleep.
    parts: Vec<Part>,
}

impl StreamTally {
    pub fn add(&mut self, element: usize, activity: Activity, charge: Charge) {
        if activity == Activity::StateChange {
            return;
        }
        let Charge { cpu_ns, wall_ns, asleep_ns, .. } = charge;
        self.add_part(Part { element, cpu_ns, busy_ns: wall_ns, asleep_ns });
    }

    fn add_part(&mut self, added: Part) {
        let Some(part) = self.parts.iter_mut().find(|part| part.element == added.element) else {
            self.parts.push(added);
            return;
        };
        part.cpu_ns += added.cpu_ns;
        part.busy_ns = part.busy_ns.saturating_add(added.busy_ns);
        part.asleep_ns = part.asleep_ns.saturating_add(added.asleep_ns);
    }

    pub fn absorb(&mut self, other: Self) {
        self.absorbed_ns = self.absorbed_ns.saturating_add(other.duration_ns());
        for part in other.parts {
            self.add_part(part);
        }
    }

    fn duration_ns(&self) -> u64 {
        self.active.as_ref().map_or(0, |active| active.end - active.start).saturating_add(self.absorbed_ns)
    }

    pub fn cpu_ns(&self) -> u64 {
        self.parts.iter().map(|part| part.cpu_ns).sum()
    }
}

/// The busiest first.
pub fn streams(pipeline: &Pipeline, tallies: Vec<(ThreadId, StreamTally)>) -> Vec<Stream> {
    // A sleep is idle time if the element was waiting for the rest of the pipeline. An element with a task
    // of its own sleeps for want of data or of room, and one with several inputs waits for the others. A
    // sink waits for the clock, except while its workers work. Any other element sleeps on work that it
    // needs done, which counts as busy.
    let idle_ns = |part: &Part| {
        let element = &pipeline.elements[part.element];
        if element.awaits_others || element.is_source() || element.is_bin {
            part.asleep_ns
        } else if element.is_sink() {
            part.asleep_ns.saturating_sub(element.worker_cpu_ns.unwrap_or(0))
        } else {
            0
        }
    };
    let settle = |(ThreadId { pid, tid }, mut tally): (ThreadId, StreamTally)| {
        for part in &mut tally.parts {
            part.busy_ns -= idle_ns(part);
        }
        tally.parts.sort_by_key(|part| Reverse(part.busy_ns));
        let busy_ns = tally.parts.iter().fold(0u64, |sum, part| sum.saturating_add(part.busy_ns));
        let duration_ns = tally.duration_ns().max(busy_ns);
        Stream {
            pid,
            tid,
            owner: tally.owner,
            duration_ns,
            cpu_ns: tally.cpu_ns(),
            busy_ns,
            parts: tally.parts,
        }
    };
    let mut streams: Vec<_> = tallies.into_iter().map(settle).collect();
    streams.sort_by_key(|stream| (Reverse(stream.busy_ns), stream.tid));
    streams
}

impl Stream {
    pub fn is_saturated(&self) -> bool {
        self.busy_ns > 0 && self.busy_ns >= self.duration_ns / 100 * SATURATED_PERCENT
    }
}

impl Pipeline {
    /// The saturated stream that holds the pipeline back, and the element that takes most of it.
    pub fn limiter(&self) -> Option<(&Stream, &Part)> {
        let busiest = self.streams.first().filter(|stream| stream.is_saturated())?;
        // A stream that was soon done, as a reader is before a large queue, held nothing back.
        if self.streams.iter().any(|other| other.duration_ns / 2 > busiest.duration_ns) {
            return None;
        }
        Some((busiest, busiest.parts.first()?))
    }

    /// Whether a source keeps to real time, so that latency is a delay and not just the filling of queues.
    pub fn is_live(&self) -> bool {
        self.elements.iter().any(|element| element.is_live)
    }

    /// An element's CPU time or, if that is more, the time that it kept its threads busy. A bin's includes its
    /// children's.
    pub fn time_ns(&self, element: usize) -> u64 {
        let parts = self.streams.iter().flat_map(|stream| &stream.parts);
        let inside = parts.filter(|part| self.lineage(part.element).any(|outer| outer == element));
        let busy_ns = inside.fold(0u64, |sum, part| sum.saturating_add(part.busy_ns));
        busy_ns.max(self.elements[element].nested_cpu_ns)
    }

    /// That time for each buffer. For a bin that none enters or leaves, the buffers are those of its sources.
    pub fn time_per_buffer_ns(&self, element: usize) -> Option<u64> {
        let cost = &self.elements[element];
        let mut buffers = if cost.buffers_in > 0 { cost.buffers_in } else { cost.buffers_out };
        if buffers == 0 {
            for (index, inner) in self.elements.iter().enumerate() {
                if !inner.is_bin && inner.is_source() && self.lineage(index).any(|outer| outer == element) {
                    buffers = buffers.saturating_add(inner.buffers_out);
                }
            }
        }
        self.time_ns(element).checked_div(buffers)
    }

    /// The sink or, failing that, the source that a stream spends most of its time waiting in.
    pub fn pacer(&self) -> Option<(&Stream, &Part)> {
        let parts =
            self.streams.iter().flat_map(|stream| stream.parts.iter().map(move |part| (stream, part)));
        let is_end = |part: &Part| {
            let element = &self.elements[part.element];
            // A short job's ends mostly wait for it to start and to stop.
            (element.is_source() || element.is_sink()) && (!element.is_group || self.is_live())
        };
        parts
            .filter(|(stream, part)| is_end(part) && part.asleep_ns > stream.duration_ns / 2)
            .max_by_key(|(_, part)| (self.elements[part.element].is_sink(), part.asleep_ns))
    }
}
