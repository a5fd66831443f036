//! What every reader of declared tracks needs. Nothing here, or in those readers, knows any one track.

use framelight_capture::{
    Block, Cell, Column, EventKind, Facts, Point, Shape, Slice, Stack, Symbol, ThreadId, Track,
};

/// A track with more has no table, and shows only these elsewhere.
pub const MOST_COLUMNS: usize = 64;

pub enum TrackEvent<'a> {
    Slice(&'a Slice),
    Point(&'a Point),
    Stack(&'a Stack),
}

/// Each with its owner.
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

/// The machine has none.
pub fn pid_of(owner: ThreadId) -> Option<u32> {
    Some(owner.pid).filter(|&pid| pid != ThreadId::DEVICE.pid)
}

/// Neither the machine nor a whole process has one.
pub fn tid_of(owner: ThreadId) -> Option<u32> {
    Some(owner.tid).filter(|&tid| tid != 0)
}

/// Whether `--pid` keeps this owner. What tells of the whole machine bears on every process.
pub fn is_wanted(owner: ThreadId, only: Option<u32>) -> bool {
    only.is_none_or(|pid| pid == owner.pid) || owner == ThreadId::DEVICE
}

/// A counter has none.
pub fn columns(track: &Track) -> &[Column] {
    match &track.shape {
        Shape::Slices { columns, .. } => &columns[..columns.len().min(MOST_COLUMNS)],
        Shape::Counter { .. } | Shape::Unknown => &[],
    }
}

/// What the start of a slice's flow is called, if the track has flows.
pub fn flow_name(track: &Track) -> Option<&str> {
    match &track.shape {
        Shape::Slices { flow, .. } => flow.as_deref(),
        Shape::Counter { .. } | Shape::Unknown => None,
    }
}

pub fn has_stacks(track: &Track) -> bool {
    matches!(track.shape, Shape::Slices { has_stacks: true, .. })
}

/// Each column's name with the slice's value in it, as people read that.
pub fn named_cells<'a>(track: &'a Track, slice: &Slice) -> impl Iterator<Item = (&'a str, Cell)> {
    columns(track).iter().enumerate().map(|(place, column)| {
        let cell = slice.cells.get(place).unwrap_or(&Cell::Null);
        (column.name.as_str(), column.resolve(cell))
    })
}

/// The slice's first column or, failing that, its track's title.
pub fn label(track: &Track, slice: &Slice) -> String {
    match named_cells(track, slice).next() {
        Some((_, Cell::Text(text))) => text,
        Some((_, Cell::Integer(number))) => number.to_string(),
        Some((_, Cell::Real(number))) => number.to_string(),
        Some((_, Cell::Null)) | None => track.title.clone(),
    }
}

/// The functions, outermost first and joined by `;`. Code with no name goes by its library's.
pub fn stack_text(facts: &Facts, innermost_first: &[u32]) -> Option<String> {
    let symbols = innermost_first.iter().rev().filter_map(|id| facts.symbols.get(id));
    let names: Vec<_> = symbols.map(Symbol::label).collect();
    if names.is_empty() { None } else { Some(names.join(";")) }
}
