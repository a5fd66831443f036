//! One model for everything that is drawn against time, apart from calls and frames.
//!
//! A capture stores waits, GPU ranges, a pipeline's steps and counter samples each in its own way. If the
//! timeline and the Perfetto export each knew all of those, a new kind of event would have to be taught
//! to both. Instead each *source* has an adapter in [`sources`], which reads blocks and hands a [`Sink`]
//! slices and points on [`Track`]s. The sinks know no source: one is the [`TrackIndex`] behind the
//! timeline, and the other is the Perfetto writer.
//!
//! ```text
//! blocks ──▶ declared, elements, pipeline, ranges and others ─▶ Sink ──▶ index ──▶ timeline
//!                                                                └─────▶ Perfetto
//! ```
//!
//! A new source needs no adapter. It declares a track in the capture and writes slices or points, which
//! the adapter for declared tracks passes on, and which SQL turns into a table. The other adapters are
//! for the events that the file format had before it had tracks, and for memory, which is worked out from the calls.

pub mod declared;
mod index;
mod model;
mod packed;
mod query;
pub mod runs;
mod series;
pub mod sources;

pub use index::{IndexBuilder, Row, SliceStack, TrackIndex};
pub use model::{
    Colour, Column, FlowKind, KeptSlice, Link, Look, Nesting, Order, Point, Sink, Slice, SourceId, Track,
    TrackKey, Value,
};
pub use query::{Blocks, ShownSlices};

use framelight_capture::{Facts, Symbol, ThreadId};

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

/// The functions, outermost first and joined by `;`. Code with no name goes by its library's.
pub fn stack_text(facts: &Facts, innermost_first: &[u32]) -> Option<String> {
    let symbols = innermost_first.iter().rev().filter_map(|id| facts.symbols.get(id));
    let names: Vec<_> = symbols.map(Symbol::label).collect();
    if names.is_empty() { None } else { Some(names.join(";")) }
}
