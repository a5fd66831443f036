//! Tracks, slices and points, as a source presents them to a sink.

use framelight_capture::{CallId, Flow, FrameNumber, Stack, ThreadId};
use serde::Serialize;
use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;
use ts_rs::TS;

/// Takes what the sources present. An owner is a thread, a whole process or the machine.
pub trait Sink {
    fn slice(&mut self, owner: ThreadId, track: &Arc<Track>, slice: &Slice);
    fn point(&mut self, owner: ThreadId, track: &Arc<Track>, point: &Point);
    /// A stack comes some time after the slice that it belongs to.
    fn stack(&mut self, _owner: ThreadId, _: &Stack) {}
}

/// In the order in which the index lists their rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SourceId {
    Declared,
    Elements,
    Pipeline,
    Ranges,
    Contexts,
    Counters,
    Memory,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TrackKey {
    pub source: SourceId,
    /// Tells the source's tracks apart, and puts them in order.
    pub numbers: [u32; 4],
}

impl TrackKey {
    pub fn new(source: SourceId, number: u32) -> Self {
        Self { source, numbers: [number, 0, 0, 0] }
    }
}

/// How one owner's events arrive on a track, which decides how much of them a sink must keep.
#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    /// Slices may come in any order, nest and overlap. A sink must have them all before it lays them out.
    Any,
    /// Slices follow one another, give or take a little. They need one row, and can be streamed.
    ByTime,
    /// Events follow one another strictly, and are too many to keep. The index keeps runs of them, and
    /// reads their blocks again for a close look.
    Dense,
}

/// What a track's flows mean. A flow begins at a moment on some thread.
pub enum FlowKind {
    /// That moment ended the slice, as a wake ends a wait. `name` is what the thread is called.
    Ends { name: String },
    /// That moment began the slice, as a call begins work on the GPU.
    Begins,
}

pub struct Column {
    pub name: String,
    /// Whether an export has it. Some columns only serve the timeline.
    pub is_exported: bool,
}

impl Column {
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), is_exported: true }
    }

    pub fn for_timeline(name: &str) -> Self {
        Self { name: name.into(), is_exported: false }
    }
}

/// Describes slices, or a counter. One track serves any number of owners.
pub struct Track {
    pub key: TrackKey,
    pub title: String,
    /// That of its slices in an export.
    pub category: String,
    /// What a tooltip calls one of its events.
    pub noun: &'static str,
    pub order: Order,
    /// The GPU that it tells of, if the machine owns it.
    pub device: Option<String>,
    /// Only a counter has one. The rest is for slices.
    pub unit: Option<String>,
    pub columns: Vec<Column>,
    pub flow: Option<FlowKind>,
    pub has_stacks: bool,
    pub look: fn(&KeptSlice) -> Look,
}

impl Track {
    /// A track of plain slices.
    pub fn new(key: TrackKey, title: &str, category: &str, order: Order) -> Self {
        Self {
            key,
            title: title.into(),
            category: category.into(),
            noun: "slice",
            order,
            device: None,
            unit: None,
            columns: Vec::new(),
            flow: None,
            has_stacks: false,
            look: Look::by_label,
        }
    }

    pub fn counter(key: TrackKey, title: &str, unit: &str, order: Order) -> Self {
        Self { noun: "sample", unit: Some(unit.into()), ..Self::new(key, title, "", order) }
    }

    /// What the thread that ended a slice is called, if the track has such flows.
    pub fn flow_name(&self) -> Option<&str> {
        match &self.flow {
            Some(FlowKind::Ends { name }) => Some(name),
            Some(FlowKind::Begins) | None => None,
        }
    }
}

/// One column's value in one slice.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    Integer(i64),
    Real(f64),
    Text(Cow<'a, str>),
}

impl Value<'_> {
    pub fn to_static(&self) -> Value<'static> {
        match *self {
            Self::Null => Value::Null,
            Self::Bool(truth) => Value::Bool(truth),
            Self::Integer(number) => Value::Integer(number),
            Self::Real(number) => Value::Real(number),
            Self::Text(ref text) => Value::Text(text.to_string().into()),
        }
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text.into())
    }
}

impl From<u32> for Value<'_> {
    fn from(number: u32) -> Self {
        Self::Integer(number.into())
    }
}

impl From<CallId> for Value<'_> {
    fn from(id: CallId) -> Self {
        id.0.into()
    }
}

impl From<FrameNumber> for Value<'_> {
    fn from(frame: FrameNumber) -> Self {
        frame.0.into()
    }
}

/// A capture's times, counts and ids are all below 2^63.
impl From<u64> for Value<'_> {
    fn from(number: u64) -> Self {
        Self::Integer(number as i64)
    }
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

#[derive(Default)]
pub struct Slice<'a> {
    pub start_ns: u64,
    /// `None` if it never ended. The timeline leaves such a slice out.
    pub duration_ns: Option<u64>,
    pub label: &'a str,
    /// One for each of the track's columns.
    pub values: &'a [Value<'a>],
    pub flow: Option<Flow>,
    pub link: Option<Link>,
    pub nesting: Option<Nesting>,
    /// On a dense track, the blocks that must be read to get it again.
    pub blocks: Range<usize>,
}

impl Slice<'_> {
    pub fn span(&self) -> Option<Range<u64>> {
        Some(self.start_ns..self.start_ns + self.duration_ns?)
    }
}

/// Joins two slices that have the same number, by an arrow in an export.
#[derive(Clone, Copy)]
pub enum Link {
    From(u64),
    To(u64),
}

/// Marks a slice as the time for which something was innermost on its owner's stack. The timeline draws
/// these pieces as they are, in one row, and an export puts the nested slices back together.
#[derive(Clone, Copy)]
pub struct Nesting {
    /// How many others enclose it.
    pub depth: u8,
    /// Whether the stack is empty when it ends.
    pub is_last: bool,
}

/// A counter's value.
pub struct Point {
    pub start_ns: u64,
    /// With none, the value holds until the next.
    pub duration_ns: Option<u64>,
    /// `None` if the sample was lost.
    pub value: Option<f64>,
    /// On a dense track, the block that has it.
    pub block: usize,
}

/// What the index keeps of a slice besides its times.
#[derive(Debug, PartialEq)]
pub struct KeptSlice {
    pub label: String,
    pub values: Vec<Value<'static>>,
    pub flow: Option<Flow>,
}

#[derive(Serialize, TS)]
#[serde(untagged)]
pub enum Colour {
    /// A variable of the page's style sheet.
    Named(&'static str),
    /// Any colour that tells this number from its neighbours.
    Numbered(u32),
}

/// How the timeline shows a slice, and where a click on it leads.
#[derive(Serialize, TS)]
pub struct Look {
    pub colour: Colour,
    pub is_pale: bool,
    /// For when its label does not fit.
    pub short_label: Option<String>,
    /// Follows its duration in a tooltip, as in "on the GPU".
    pub place: Option<&'static str>,
    /// The tooltip's second line.
    pub note: Option<String>,
    /// The call that a click selects.
    pub call: Option<CallId>,
}

impl Look {
    pub fn solid(colour: Colour) -> Self {
        Self { colour, is_pale: false, short_label: None, place: None, note: None, call: None }
    }

    /// A pale colour from the label's letters, so that it is the same from one capture to the next.
    pub fn by_label(slice: &KeptSlice) -> Self {
        let mut hash = 0;
        for letter in slice.label.chars().filter(|letter| !letter.is_ascii_digit()) {
            hash = (hash * 31 + u32::from(letter)) % 65_521;
        }
        Self { is_pale: true, ..Self::solid(Colour::Numbered(hash)) }
    }
}
