//! The time from a buffer's leaving a source to its reaching a sink, and the elements in which it passed.
//!
//! Each departure is a [`Hop`], which points to the hops of the buffers that it was made from. At a sink that
//! *trail* leads back to one source or, through a mixer, to several.

use crate::frames::Distribution;
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::rc::Rc;

/// A buffer is not followed through more elements than this, as it would be round a loop.
const MOST_HOPS: u16 = 1024;
/// Tees and mixers in turn multiply the ways back, and only so many hops of them are looked at.
const MOST_VISITS: usize = 4096;

pub type Trail = Rc<Hop>;

/// A buffer's departure from an element.
pub struct Hop {
    row: usize,
    time_ns: u64,
    depth: u16,
    /// A source's hop has none.
    previous: Option<Trail>,
    /// Those of a mixer's other inputs.
    others: Vec<Trail>,
    /// The first node on the way at which RTP packets were missing just before this one.
    pub first_gap: Option<usize>,
    pub has_passed_jitter_buffer: bool,
}

impl Hop {
    pub fn new(row: usize, time_ns: u64) -> Self {
        Self {
            row,
            time_ns,
            depth: 0,
            previous: None,
            others: Vec::new(),
            first_gap: None,
            has_passed_jitter_buffer: false,
        }
    }

    /// Notes a buffer that this one was made from.
    #[inline]
    pub fn follow(&mut self, earlier: Option<&Trail>) {
        let Some(earlier) = earlier.filter(|earlier| earlier.depth < MOST_HOPS) else { return };
        self.depth = self.depth.max(earlier.depth + 1);
        self.first_gap = earlier.first_gap;
        self.has_passed_jitter_buffer = earlier.has_passed_jitter_buffer;
        match self.previous {
            None => self.previous = Some(earlier.clone()),
            Some(_) => self.others.push(earlier.clone()),
        }
    }

    pub fn leads_back(&self) -> bool {
        self.previous.is_some()
    }
}

/// The latency from one source to one sink.
#[derive(Clone, Serialize, ts_rs::TS)]
pub struct SinkLatency {
    pub source: usize,
    pub sink: usize,
    /// How many of the source's buffers were followed to the sink.
    pub buffers: u64,
    pub mean_ns: u64,
    pub median_ns: u64,
    pub p99_ns: u64,
    pub worst_ns: u64,
    /// What the pipeline told the sink to allow for. It is 0 if the pipeline or the sink is not live.
    pub declared_ns: Option<u64>,
    /// The elements on the way, in order. Their times add up to the mean.
    pub parts: Vec<LatencyPart>,
}

#[derive(Clone, Serialize, ts_rs::TS)]
pub struct LatencyPart {
    pub element: usize,
    pub mean_ns: u64,
}

#[derive(Default)]
struct Tally {
    times: Distribution,
    /// Each element's row and its total time.
    parts: Vec<(usize, u64)>,
    /// When the last buffer that was counted left the source.
    last_origin_ns: Option<u64>,
}

impl Tally {
    /// `way` leads from the last hop back to the source's.
    fn add(&mut self, way: &[(usize, u64)], latency_ns: u64) {
        self.times.add(latency_ns);
        for (place, pair) in way.windows(2).rev().enumerate() {
            let [(row, left_ns), (_, came_ns)] = *pair else { continue };
            let ns = left_ns.saturating_sub(came_ns);
            // Nearly every buffer takes the same way as the first.
            let known = match self.parts.get(place) {
                Some(part) if part.0 == row => Some(place),
                _ => self.parts.iter().position(|part| part.0 == row),
            };
            match known {
                Some(place) => self.parts[place].1 = self.parts[place].1.saturating_add(ns),
                None => self.parts.push((row, ns)),
            }
        }
    }
}

#[derive(Default)]
pub struct Latencies {
    /// By the rows of the source and the sink.
    tallies: FxHashMap<(usize, usize), Tally>,
    /// The row and the time of each hop on the way that is being followed.
    way: Vec<(usize, u64)>,
    /// The sources that the arrival has been counted for.
    reached: Vec<usize>,
}

impl Latencies {
    /// A buffer has reached a sink. `counted` gets each source's row, with the latency from there. A source's
    /// buffer counts once, however many packets or repeated frames are made of it.
    pub fn arrive(&mut self, sink: usize, trail: &Hop, mut counted: impl FnMut(usize, u64)) {
        self.reached.clear();
        let mut branches = Vec::new();
        let mut next = Some((0, trail));
        for _ in 0..MOST_VISITS {
            let Some((depth, hop)) = next.or_else(|| branches.pop()) else { return };
            self.way.truncate(depth);
            self.way.push((hop.row, hop.time_ns));
            branches.extend(hop.others.iter().map(|other| (depth + 1, &**other)));
            next = hop.previous.as_deref().map(|previous| (depth + 1, previous));
            if next.is_some() || self.reached.contains(&hop.row) {
                continue;
            }
            self.reached.push(hop.row);
            let tally = self.tallies.entry((hop.row, sink)).or_default();
            if tally.last_origin_ns.replace(hop.time_ns) != Some(hop.time_ns) {
                let latency_ns = trail.time_ns.saturating_sub(hop.time_ns);
                tally.add(&self.way, latency_ns);
                counted(hop.row, latency_ns);
            }
        }
    }

    /// The longest first. `declared_ns` takes a sink's row.
    pub fn finish(self, declared_ns: impl Fn(usize) -> Option<u64>) -> Vec<SinkLatency> {
        let settle = |((source, sink), Tally { times, parts, .. })| {
            let part = |(element, ns): (usize, u64)| LatencyPart { element, mean_ns: ns / times.count };
            Some(SinkLatency {
                source,
                sink,
                buffers: times.count,
                mean_ns: times.total_ns.checked_div(times.count)?,
                median_ns: times.percentile(50)?,
                p99_ns: times.percentile(99)?,
                worst_ns: times.worst_ns,
                declared_ns: declared_ns(sink),
                parts: parts.into_iter().map(part).collect(),
            })
        };
        let mut latencies: Vec<_> = self.tallies.into_iter().filter_map(settle).collect();
        latencies.sort_by_key(|latency| (std::cmp::Reverse(latency.median_ns), latency.source, latency.sink));
        latencies
    }
}
