//! What the viewer is told of the rows of tracks: their headings, a row at a screen's detail, and one slice in full.

use super::Browser;
use crate::explain::StackFrame;
use crate::tracks::runs::{PointRun, Window};
use crate::tracks::{self, FlowKind, KeptSlice, Look, Row, ShownSlices, SourceId, Track};
use framelight_capture::{Facts, ThreadId};
use serde::Serialize;
use serde_json::{Map, Value};
use ts_rs::TS;

/// An owner's deeper lanes of one track are not listed.
const MOST_LANES: usize = 32;

/// A thread, a whole process or the machine.
#[derive(Serialize, TS)]
pub struct NamedOwner {
    pid: Option<u32>,
    tid: Option<u32>,
    process: Option<String>,
    thread: Option<String>,
}

impl NamedOwner {
    fn new(facts: &Facts, id: ThreadId) -> Self {
        Self {
            pid: tracks::pid_of(id),
            tid: tracks::tid_of(id),
            process: facts.process_name(id.pid).map(String::from),
            thread: facts.threads.get(&id).cloned(),
        }
    }
}

/// A row of a declared track.
#[derive(Serialize, TS)]
pub struct RowHeading {
    row: usize,
    #[serde(flatten)]
    owner: NamedOwner,
    title: String,
    /// What one of its events is called.
    noun: &'static str,
    /// Only a counter has one.
    unit: Option<String>,
    lane: usize,
    lanes: usize,
}

#[derive(Serialize, TS)]
#[serde(untagged)]
pub enum RowItems {
    Slices(Vec<SliceItem>),
    Points(Vec<PointItem>),
}

/// One slice, or a run of them.
#[derive(Serialize, TS)]
pub struct SliceItem {
    start_ns: u64,
    end_ns: u64,
    count: u64,
    /// The time inside the slices.
    busy_ns: u64,
    /// The rest is of the longest.
    dur_ns: u64,
    /// Its place in its row, if it has details to show.
    slice: Option<usize>,
    label: String,
    look: Look,
    /// A run has none.
    flow: Option<FlowStart>,
    /// A declared track's are left to its details, since their names could be those of the members above.
    #[serde(flatten)]
    #[ts(skip)]
    columns: Map<String, Value>,
}

/// The moment at which a slice's flow begins.
#[derive(Serialize, TS)]
pub struct FlowStart {
    #[serde(flatten)]
    owner: NamedOwner,
    time_ns: u64,
    /// Whether the flow leads to the slice's start, and not to its end.
    begins_slice: bool,
}

impl FlowStart {
    fn of(facts: &Facts, track: &Track, slice: &KeptSlice) -> Option<Self> {
        let flow = slice.flow?;
        let begins_slice = matches!(track.flow, Some(FlowKind::Begins));
        Some(Self { owner: NamedOwner::new(facts, flow.from), time_ns: flow.time_ns, begins_slice })
    }
}

/// One value of a counter, or a run of them.
#[derive(Serialize, TS)]
pub struct PointItem {
    start_ns: u64,
    end_ns: u64,
    count: u64,
    /// The mean, the least and the most of those that have a value.
    value: Option<f64>,
    least: Option<f64>,
    most: Option<f64>,
    /// How many have none.
    lost: u64,
}

impl From<PointRun> for PointItem {
    fn from(run: PointRun) -> Self {
        let (least, most) = run.bounds().unzip();
        let PointRun { start_ns, end_ns, count, lost, .. } = run;
        Self { start_ns, end_ns, count, value: run.mean(), least, most, lost }
    }
}

#[derive(Serialize, TS)]
pub struct SliceDetails {
    #[serde(flatten)]
    owner: NamedOwner,
    title: String,
    label: String,
    start_ns: u64,
    dur_ns: u64,
    #[ts(type = "Record<string, string | number | null>")]
    columns: Map<String, Value>,
    flow_name: Option<String>,
    flow: Option<FlowStart>,
    /// The outermost first.
    stack: Vec<StackFrame>,
    variable: Option<String>,
}

fn named_values(track: &Track, slice: &KeptSlice) -> Map<String, Value> {
    let mut named = Map::new();
    for (column, value) in track.columns.iter().zip(&slice.values) {
        named.insert(column.name.clone(), serde_json::to_value(value).unwrap_or_default());
    }
    named
}

/// Declared tracks can have thousands of rows, so the page lists them apart, slim, and folds them away. The
/// rows of memory are listed with them.
fn is_declared(row: &Row) -> bool {
    matches!(row.track.key.source, SourceId::Declared | SourceId::Memory)
}

impl Browser {
    /// Those of declared tracks, by owner, track and lane.
    pub fn row_headings(&self) -> Vec<RowHeading> {
        let mut headings = Vec::new();
        for (number, row) in self.track_index.rows.iter().enumerate() {
            if is_declared(row) && row.lane < MOST_LANES {
                headings.push(RowHeading {
                    row: number,
                    owner: NamedOwner::new(self.capture.facts(), row.owner),
                    title: row.track.title.clone(),
                    noun: row.track.noun,
                    unit: row.track.unit.clone(),
                    lane: row.lane,
                    lanes: row.lanes,
                });
            }
        }
        headings
    }

    pub fn row_items(&self, number: usize, window: &Window) -> Option<RowItems> {
        self.track_index.rows.get(number).map(|row| self.items_of(row, window))
    }

    pub(super) fn items_of(&self, row: &Row, window: &Window) -> RowItems {
        if row.track.unit.is_some() {
            let runs = self.track_index.points_in(row, window, self);
            RowItems::Points(runs.into_iter().map(PointItem::from).collect())
        } else {
            let runs = self.track_index.slices_in(row, window, self);
            RowItems::Slices(runs.into_iter().map(|shown| self.slice_item(row, shown)).collect())
        }
    }

    fn slice_item(&self, row: &Row, ShownSlices { run, longest, place }: ShownSlices) -> SliceItem {
        let track = &row.track;
        SliceItem {
            start_ns: run.start_ns,
            end_ns: run.end_ns,
            count: run.count,
            busy_ns: run.busy_ns,
            dur_ns: run.longest_ns,
            slice: if is_declared(row) { place } else { None },
            look: (track.look)(&longest),
            flow: if run.count == 1 { FlowStart::of(self.capture.facts(), track, &longest) } else { None },
            columns: if is_declared(row) { Map::new() } else { named_values(track, &longest) },
            label: longest.label,
        }
    }

    pub fn slice_details(&self, number: usize, place: usize) -> Option<SliceDetails> {
        let facts = self.capture.facts();
        let row = self.track_index.rows.get(number)?;
        let (span, slice) = self.track_index.slice(row, place)?;
        let stack = self.track_index.stack(row, span.start);
        let outermost_first = stack.iter().flat_map(|stack| stack.symbols.iter().rev());
        Some(SliceDetails {
            owner: NamedOwner::new(facts, row.owner),
            title: row.track.title.clone(),
            start_ns: span.start,
            dur_ns: span.end - span.start,
            columns: named_values(&row.track, &slice),
            flow_name: row.track.flow_name().map(String::from),
            flow: FlowStart::of(facts, &row.track, &slice),
            stack: outermost_first.filter_map(|id| facts.symbols.get(id)).map(StackFrame::from).collect(),
            variable: stack.and_then(|stack| stack.variable.clone()),
            label: slice.label,
        })
    }
}
