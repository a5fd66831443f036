//! A GPU's counters. Each sample has a value for every counter, and becomes a point on each one's track.

use super::{Purpose, Request, Source};
use crate::gpu::counters;
use crate::tracks::{Order, Point, Sink, Slice, SourceId, Track, TrackKey};
use framelight_capture::{Block, ThreadId};
use std::sync::Arc;

pub struct Counters<'a> {
    request: Request<'a>,
    /// Each with its counter's place in a sample.
    tracks: Vec<(usize, Arc<Track>)>,
    /// An exported counter cannot have a gap, so this track shows where reports were lost.
    losses: Option<Arc<Track>>,
}

impl<'a> Counters<'a> {
    pub fn new(request: Request<'a>) -> Self {
        let mut source = Self { request, tracks: Vec::new(), losses: None };
        let Some(set) = &request.facts.counter_set else { return source };
        for (place, counter) in set.counters.iter().enumerate() {
            let key = TrackKey::new(SourceId::Counters, place as u32);
            if matches!(request.purpose, Purpose::CloseLook { track, .. } if track != key) {
                continue;
            }
            let device = Some(set.device.clone());
            let track = Track { device, ..Track::counter(key, &counter.name, &counter.unit, Order::Dense) };
            source.tracks.push((place, Arc::new(track)));
        }
        if request.purpose == Purpose::Export {
            let key = TrackKey::new(SourceId::Counters, u32::MAX);
            source.losses = Some(Arc::new(Track::new(key, "Lost reports", "counters", Order::ByTime)));
        }
        source
    }
}

impl Source for Counters<'_> {
    fn read(&mut self, number: usize, block: &Block, sink: &mut dyn Sink) {
        if self.request.facts.counter_set.is_none() {
            return;
        }
        for sample in counters::in_block(block) {
            let start_ns = sample.start_ns;
            let duration_ns = Some(sample.duration_ns);
            if !self.request.scope.span_ns.contains(&start_ns) {
                continue;
            }
            for (place, track) in &self.tracks {
                let point = Point { start_ns, duration_ns, value: sample.value(*place), block: number };
                sink.point(ThreadId::DEVICE, track, &point);
            }
            if let Some(losses) = &self.losses
                && sample.values.is_empty()
            {
                let slice = Slice { start_ns, duration_ns, label: "lost", ..Slice::default() };
                sink.slice(ThreadId::DEVICE, losses, &slice);
            }
        }
    }
}
