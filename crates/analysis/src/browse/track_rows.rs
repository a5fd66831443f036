//! What the viewer is told of declared tracks: their rows, a row at a screen's detail, and one slice in full.

use super::Browser;
use super::timeline::{Item, Window, push};
use super::track_index::{Entry, Row};
use crate::tracks;
use framelight_capture::{Cell, Facts, Flow, Shape, Symbol, ThreadId, Track};
use serde::Serialize;
use serde_json::{Map, Value};
use std::ops::Range;

/// An owner's deeper lanes of one track are not listed.
const MOST_LANES: usize = 32;

/// A thread, a whole process or the machine.
#[derive(Serialize)]
pub struct Owner<'a> {
    pid: Option<u32>,
    tid: Option<u32>,
    process: Option<&'a str>,
    thread: Option<&'a str>,
}

impl<'a> Owner<'a> {
    fn new(facts: &'a Facts, id: ThreadId) -> Self {
        Self {
            pid: tracks::pid_of(id),
            tid: tracks::tid_of(id),
            process: facts.process_name(id.pid),
            thread: facts.threads.get(&id).map(String::as_str),
        }
    }
}

#[derive(Serialize)]
pub struct RowHeading<'a> {
    row: usize,
    #[serde(flatten)]
    owner: Owner<'a>,
    title: &'a str,
    /// Only a counter has one.
    unit: Option<&'a str>,
    lane: usize,
    lanes: usize,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum RowItems<'a> {
    Slices(Vec<SliceItem<'a>>),
    Points(Vec<PointRun>),
}

/// One slice, or a run of them.
#[derive(Clone, Serialize)]
struct SliceRun {
    start_ns: u64,
    end_ns: u64,
    count: u64,
    /// The time inside the slices.
    busy_ns: u64,
    /// The longest one's place in its row, and its length.
    slice: usize,
    dur_ns: u64,
}

impl Item for SliceRun {
    fn span(&self) -> Range<u64> {
        self.start_ns..self.end_ns
    }

    fn join(&mut self, later: Self) {
        if later.dur_ns > self.dur_ns {
            self.slice = later.slice;
            self.dur_ns = later.dur_ns;
        }
        self.end_ns = later.end_ns;
        self.count += later.count;
        self.busy_ns += later.busy_ns;
    }
}

#[derive(Serialize)]
pub struct SliceItem<'a> {
    #[serde(flatten)]
    run: SliceRun,
    label: String,
    /// A run has none.
    flow: Option<FlowStart<'a>>,
}

#[derive(Serialize)]
struct FlowStart<'a> {
    #[serde(flatten)]
    owner: Owner<'a>,
    time_ns: u64,
}

impl<'a> FlowStart<'a> {
    fn new(facts: &'a Facts, flow: Flow) -> Self {
        Self { owner: Owner::new(facts, flow.from), time_ns: flow.time_ns }
    }
}

/// A counter's value until its next, or a run of them.
#[derive(Clone, Serialize)]
pub struct PointRun {
    start_ns: u64,
    end_ns: u64,
    count: u64,
    /// The mean over time.
    value: f64,
    least: f64,
    most: f64,
}

impl Item for PointRun {
    fn span(&self) -> Range<u64> {
        self.start_ns..self.end_ns
    }

    fn join(&mut self, later: Self) {
        let later_share =
            (later.end_ns - later.start_ns) as f64 / (later.end_ns - self.start_ns).max(1) as f64;
        self.value += (later.value - self.value) * later_share;
        self.least = self.least.min(later.least);
        self.most = self.most.max(later.most);
        self.end_ns = later.end_ns;
        self.count += later.count;
    }
}

#[derive(Serialize)]
pub struct SliceDetails<'a> {
    #[serde(flatten)]
    owner: Owner<'a>,
    title: &'a str,
    label: String,
    start_ns: u64,
    dur_ns: u64,
    columns: Map<String, Value>,
    flow_name: Option<&'a str>,
    flow: Option<FlowStart<'a>>,
    /// The outermost first.
    stack: Vec<StackFrame<'a>>,
    variable: Option<&'a str>,
}

#[derive(Serialize)]
struct StackFrame<'a> {
    function: Option<&'a str>,
    library: &'a str,
    file: Option<&'a str>,
    line: Option<u32>,
    text: String,
}

impl<'a> From<&'a Symbol> for StackFrame<'a> {
    fn from(symbol: &'a Symbol) -> Self {
        Self {
            function: symbol.function.as_deref(),
            library: &symbol.library,
            file: symbol.file.as_deref(),
            line: symbol.line,
            text: symbol.to_string(),
        }
    }
}

fn cell_json(cell: Cell) -> Value {
    match cell {
        Cell::Null => Value::Null,
        Cell::Integer(number) => number.into(),
        Cell::Real(number) => number.into(),
        Cell::Text(text) => text.into(),
    }
}

impl Browser {
    fn track_of(&self, row: &Row) -> &Track {
        &self.capture.facts().tracks[&row.track]
    }

    /// By owner, track and lane.
    pub fn row_headings(&self) -> Vec<RowHeading<'_>> {
        let mut headings = Vec::new();
        for (number, row) in self.declared.rows.iter().enumerate() {
            if row.lane >= MOST_LANES {
                continue;
            }
            let track = self.track_of(row);
            let unit = match &track.shape {
                Shape::Counter { unit } => Some(unit.as_str()),
                Shape::Slices { .. } | Shape::Unknown => None,
            };
            headings.push(RowHeading {
                row: number,
                owner: Owner::new(self.capture.facts(), row.owner),
                title: &track.title,
                unit,
                lane: row.lane,
                lanes: row.lanes,
            });
        }
        headings
    }

    pub fn row_items(&self, number: usize, window: &Window) -> Option<RowItems<'_>> {
        let row = self.declared.rows.get(number)?;
        if row.points.is_empty() {
            Some(RowItems::Slices(self.slice_items(row, window)))
        } else {
            Some(RowItems::Points(point_runs(&row.points, self.capture.duration_ns(), window)))
        }
    }

    fn slice_items(&self, row: &Row, window: &Window) -> Vec<SliceItem<'_>> {
        let grain_ns = window.grain_ns();
        let first = row.slices.partition_point(|entry| entry.span().end < window.span_ns.start);
        let mut runs = Vec::new();
        for (offset, entry) in window.part(&row.slices, Entry::span).iter().enumerate() {
            let Range { start: start_ns, end: end_ns } = entry.span();
            let dur_ns = end_ns - start_ns;
            let run = SliceRun { start_ns, end_ns, count: 1, busy_ns: dur_ns, slice: first + offset, dur_ns };
            push(&mut runs, run, grain_ns, |_| true);
        }

        let track = self.track_of(row);
        let mut items = Vec::new();
        for run in runs {
            let longest = self.declared.slice(track, &row.slices[run.slice]);
            let flow = longest.flow.filter(|_| run.count == 1);
            items.push(SliceItem {
                run,
                label: tracks::label(track, &longest),
                flow: flow.map(|flow| FlowStart::new(self.capture.facts(), flow)),
            });
        }
        items
    }

    pub fn slice_details(&self, number: usize, place: usize) -> Option<SliceDetails<'_>> {
        let facts = self.capture.facts();
        let row = self.declared.rows.get(number)?;
        let track = self.track_of(row);
        let slice = self.declared.slice(track, row.slices.get(place)?);
        let stack = self.declared.stack(track, row.owner, &slice);
        let outermost_first = stack.iter().flat_map(|stack| stack.symbols.iter().rev());
        let columns = tracks::named_cells(track, &slice).map(|(name, cell)| (name.into(), cell_json(cell)));
        Some(SliceDetails {
            owner: Owner::new(facts, row.owner),
            title: &track.title,
            label: tracks::label(track, &slice),
            start_ns: slice.start_ns,
            dur_ns: slice.duration_ns,
            columns: columns.collect(),
            flow_name: tracks::flow_name(track),
            flow: slice.flow.map(|flow| FlowStart::new(facts, flow)),
            stack: outermost_first.filter_map(|id| facts.symbols.get(id)).map(StackFrame::from).collect(),
            variable: stack.and_then(|stack| stack.variable.as_deref()),
        })
    }
}

/// The last value holds until the capture's end.
fn point_runs(points: &[(u64, f64)], capture_end_ns: u64, window: &Window) -> Vec<PointRun> {
    let grain_ns = window.grain_ns();
    let first = points.partition_point(|&(time_ns, _)| time_ns <= window.span_ns.start).saturating_sub(1);
    let mut runs = Vec::new();
    for (place, &(start_ns, value)) in points.iter().enumerate().skip(first) {
        if start_ns > window.span_ns.end {
            break;
        }
        let end_ns = points.get(place + 1).map_or(capture_end_ns.max(start_ns), |&(next_ns, _)| next_ns);
        let run = PointRun { start_ns, end_ns, count: 1, value, least: value, most: value };
        push(&mut runs, run, grain_ns, |_| true);
    }
    runs
}
