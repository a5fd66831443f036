//! Reads the events of the tracks that a capture declares. Their adapter and their SQL tables share this.

use super::Value;
use framelight_capture::{Block, Cell, Column, EventKind, Point, Shape, Slice, Stack, ThreadId, Track};

/// A track with more has no table, and shows only these elsewhere.
pub const MOST_COLUMNS: usize = 64;

pub enum TrackEvent<'a> {
    Slice(&'a Slice),
    Point(&'a Point),
    Stack(&'a Stack),
}

impl TrackEvent<'_> {
    pub fn time_ns(&self) -> u64 {
        match self {
            Self::Slice(slice) => slice.start_ns,
            Self::Point(point) => point.time_ns,
            Self::Stack(stack) => stack.time_ns,
        }
    }
}

/// Each event with its owner.
pub fn in_block(block: &Block) -> impl Iterator<Item = (ThreadId, TrackEvent<'_>)> {
    block.events.iter().filter_map(|event| {
        let found = match &event.kind {
            EventKind::Slice(slice) => TrackEvent::Slice(slice),
            EventKind::Point(point) => TrackEvent::Point(point),
            EventKind::Stack(stack) => TrackEvent::Stack(stack),
            _ => return None,
        };
        Some((block.threads[usize::from(event.thread)], found))
    })
}

/// A counter has none.
pub fn columns(track: &Track) -> &[Column] {
    match &track.shape {
        Shape::Slices { columns, .. } => &columns[..columns.len().min(MOST_COLUMNS)],
        Shape::Counter { .. } | Shape::Unknown => &[],
    }
}

/// The slice's value in each of the track's columns, with a choice turned into its name.
pub fn values<'a>(track: &'a Track, slice: &'a Slice) -> impl Iterator<Item = Value<'a>> {
    columns(track).iter().enumerate().map(|(place, column)| match slice.cells.get(place) {
        None | Some(Cell::Null) => Value::Null,
        Some(&Cell::Integer(number)) if column.choices.is_empty() => Value::Integer(number),
        Some(&Cell::Integer(number)) => {
            let choice = usize::try_from(number).ok().and_then(|place| column.choices.get(place));
            choice.map(String::as_str).into()
        }
        Some(&Cell::Real(number)) => Value::Real(number),
        Some(Cell::Text(text)) => text.as_str().into(),
    })
}
