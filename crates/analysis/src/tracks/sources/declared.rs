//! The tracks that a capture declares, such as waits and thread states.

use super::{Request, Source};
use crate::tracks::declared::{self, TrackEvent};
use crate::tracks::{
    self, Colour, Column, FlowKind, KeptSlice, Look, Order, Point, Sink, Slice, SourceId, Track, TrackKey,
    Value,
};
use framelight_capture::{self as capture, Block, Shape, ThreadId, ThreadState, TrackId};
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

pub struct Declared<'a> {
    request: Request<'a>,
    /// Each as it is declared, and as it is presented.
    tracks: BTreeMap<TrackId, (&'a capture::Track, Arc<Track>)>,
}

impl<'a> Declared<'a> {
    pub fn new(request: Request<'a>) -> Self {
        let mut tracks = BTreeMap::new();
        for declaration in request.facts.tracks.values() {
            if let Some(track) = track_of(declaration) {
                tracks.insert(declaration.id, (declaration, Arc::new(track)));
            }
        }
        Self { request, tracks }
    }

    fn present_slice(&self, owner: ThreadId, slice: &capture::Slice, sink: &mut dyn Sink) {
        let Some((declaration, track)) = self.tracks.get(&slice.track) else { return };
        if track.unit.is_some() {
            return;
        }
        let values: Vec<_> = declared::values(declaration, slice).collect();
        let label: Cow<str> = match values.first() {
            Some(Value::Text(text)) => Cow::Borrowed(text),
            Some(Value::Integer(number)) => number.to_string().into(),
            Some(Value::Real(number)) => number.to_string().into(),
            _ => Cow::Borrowed(&track.title),
        };
        let presented = Slice {
            start_ns: slice.start_ns,
            duration_ns: Some(slice.duration_ns),
            label: &label,
            values: &values,
            flow: slice.flow.filter(|_| track.flow.is_some()),
            ..Slice::default()
        };
        sink.slice(owner, track, &presented);
    }

    fn present_point(&self, owner: ThreadId, point: &capture::Point, sink: &mut dyn Sink) {
        let Some((_, track)) = self.tracks.get(&point.track) else { return };
        if track.unit.is_some() && point.value.is_finite() {
            let point =
                Point { start_ns: point.time_ns, duration_ns: None, value: Some(point.value), block: 0 };
            sink.point(owner, track, &point);
        }
    }
}

impl Source for Declared<'_> {
    fn read(&mut self, _: usize, block: &Block, sink: &mut dyn Sink) {
        let scope = self.request.scope;
        for (owner, event) in declared::in_block(block) {
            if !tracks::is_wanted(owner, scope.pid) || !scope.span_ns.contains(&event.time_ns()) {
                continue;
            }
            match event {
                TrackEvent::Slice(slice) => self.present_slice(owner, slice, sink),
                TrackEvent::Point(point) => self.present_point(owner, point, sink),
                TrackEvent::Stack(stack) => sink.stack(owner, stack),
            }
        }
    }
}

fn track_of(declaration: &capture::Track) -> Option<Track> {
    let key = TrackKey::new(SourceId::Declared, declaration.id.0);
    match &declaration.shape {
        Shape::Slices { flow, has_stacks, .. } => Some(Track {
            columns: declared::columns(declaration).iter().map(|column| Column::new(&column.name)).collect(),
            flow: flow.clone().map(|name| FlowKind::Ends { name }),
            has_stacks: *has_stacks,
            look: if declaration.id == ThreadState::TRACK { look_of_state } else { Look::by_label },
            ..Track::new(key, &declaration.title, &declaration.table, Order::Any)
        }),
        Shape::Counter { unit } => Some(Track::counter(key, &declaration.title, unit, Order::Any)),
        Shape::Unknown => None,
    }
}

fn look_of_state(slice: &KeptSlice) -> Look {
    match slice.label.as_str() {
        "running" => Look::solid(Colour::Named("driver-cpu")),
        "runnable" => Look::solid(Colour::Named("preempted")),
        "sleeping" => Look::solid(Colour::Named("line")),
        _ => Look::by_label(slice),
    }
}
