//! Tracks, at the detail that a screen can show.
//!
//! A thread's calls are kept as cells: short runs, each with its longest call. A query joins the
//! cells that share a pixel, and goes back to the file for those that are wider than one.

use super::counter_index::{ContextItem, CounterRun};
use super::element_index::{ElementIndex, TurnRun};
use super::frame_index::Brief;
use super::range_index::RangeRun;
use super::{Browser, Indexes};
use crate::cause::Cause;
use crate::gpu::ranges::Lane;
use crate::gstreamer;
use framelight_capture::{Block, Capture, CounterSet, Ending, FunctionId, ThreadId};
use serde::Serialize;
use std::collections::BTreeSet;
use std::ops::Range;

const CELL_CALLS: u32 = 128;
/// No cell of several calls is longer than this share of the capture.
const CELLS_IN_TIME: u64 = 1 << 17;
/// A run of elements' turns may be this many times as long as a cell.
pub const CELLS_IN_A_RUN: u64 = 16;
/// What is narrower than this many pixels is joined to its neighbours.
const NARROWEST_PIXELS: u64 = 2;
/// A query that would have to open more blocks than this shows cells as they are.
const MOST_BLOCKS: usize = 20;

/// One call, or a run of them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Cell {
    start_ns: u64,
    end_ns: u64,
    count: u32,
    /// The time inside the calls.
    busy_ns: u64,
    /// The longest call.
    call: u64,
    function: FunctionId,
    #[serde(skip)]
    longest_ns: u64,
    #[serde(skip)]
    first_call: u64,
}

impl Cell {
    /// One for each of a thread's calls among `places`.
    pub(super) fn of_thread(
        block: &Block,
        places: Range<usize>,
        thread: ThreadId,
    ) -> impl Iterator<Item = Self> {
        let own = places.filter(move |&index| block.threads[usize::from(block.callers[index])] == thread);
        own.filter_map(|index| Self::of_call(block, index))
    }

    #[inline(always)]
    fn of_call(block: &Block, index: usize) -> Option<Self> {
        let ns = match block.ending(index) {
            Ending::Returned { duration_ns } => duration_ns,
            Ending::Never => 0,
            Ending::Lost | Ending::Added => return None,
        };
        let (start_ns, call, function) =
            (block.starts[index], block.first_call + index as u64, block.functions[index]);
        Some(Self {
            start_ns,
            end_ns: start_ns + ns,
            count: 1,
            busy_ns: ns,
            call,
            function,
            longest_ns: ns,
            first_call: call,
        })
    }
}

/// What can share a pixel with its like.
pub(super) trait Item: Clone {
    fn span(&self) -> Range<u64>;
    /// Takes in one that comes later. The more notable of the two stands for both.
    fn join(&mut self, later: Self);
}

impl Item for Cell {
    fn span(&self) -> Range<u64> {
        self.start_ns..self.end_ns
    }

    #[inline(always)]
    fn join(&mut self, later: Self) {
        if later.longest_ns > self.longest_ns {
            (self.longest_ns, self.call, self.function) = (later.longest_ns, later.call, later.function);
        }
        self.end_ns = later.end_ns;
        self.count = self.count.saturating_add(later.count);
        self.busy_ns = self.busy_ns.wrapping_add(later.busy_ns);
    }
}

/// One frame, or a run of them.
#[derive(Clone, Copy, Serialize)]
pub struct FrameRun {
    start_ns: u64,
    end_ns: u64,
    count: u64,
    /// The rest is of the worst frame.
    frame: u64,
    dur_ns: Option<u64>,
    cause: Option<Cause>,
}

impl From<&Brief> for FrameRun {
    fn from(brief: &Brief) -> Self {
        Self {
            start_ns: brief.start_ns,
            end_ns: brief.end_ns(),
            count: 1,
            frame: brief.number,
            dur_ns: brief.duration_ns,
            cause: brief.cause,
        }
    }
}

impl Item for FrameRun {
    fn span(&self) -> Range<u64> {
        self.start_ns..self.end_ns
    }

    fn join(&mut self, later: Self) {
        let worst = std::cmp::max_by_key(later, *self, |run| (run.cause.is_some(), run.dur_ns));
        *self =
            Self { start_ns: self.start_ns, end_ns: later.end_ns, count: self.count + later.count, ..worst };
    }
}

/// Adds an item, joined to the last one if together they are no wider than `grain_ns`.
#[inline(always)]
pub(super) fn push<T: Item>(items: &mut Vec<T>, item: T, grain_ns: u64, has_room: impl FnOnce(&T) -> bool) {
    match items.last_mut() {
        Some(last) if item.span().end.saturating_sub(last.span().start) <= grain_ns && has_room(last) => {
            last.join(item)
        }
        _ => items.push(item),
    }
}

pub fn longest_cell_ns(capture: &Capture) -> u64 {
    capture.duration_ns() / CELLS_IN_TIME
}

pub fn cells(block: &Block, longest_ns: u64) -> Vec<(ThreadId, Vec<Cell>)> {
    let mut threads: Vec<_> = block.threads.iter().map(|&thread| (thread, Vec::new())).collect();
    for (index, &caller) in block.callers.iter().enumerate() {
        if let Some(cell) = Cell::of_call(block, index) {
            push(&mut threads[usize::from(caller)].1, cell, longest_ns, |last| last.count < CELL_CALLS);
        }
    }
    threads
}

#[derive(Clone, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Track {
    Frames {
        pid: u32,
        name: String,
        #[serde(skip)]
        surface: u64,
    },
    Calls {
        pid: u32,
        tid: u32,
        name: String,
    },
    Elements {
        pid: u32,
        #[serde(rename = "thread")]
        tid: u32,
        name: String,
    },
    Ranges {
        pid: u32,
        name: String,
        #[serde(skip)]
        lane: (bool, Lane),
    },
    /// These two belong to a GPU, and to no process.
    Contexts {
        device: String,
        name: String,
    },
    Counter {
        device: String,
        name: String,
        unit: String,
        #[serde(skip)]
        counter: usize,
    },
}

fn thread_name(capture: &Capture, thread: ThreadId) -> String {
    capture.facts().threads.get(&thread).cloned().unwrap_or_else(|| "Thread".into())
}

impl Track {
    pub(super) fn calls_of(capture: &Capture, thread: ThreadId) -> Self {
        Self::Calls { pid: thread.pid, tid: thread.tid, name: thread_name(capture, thread) }
    }
}

/// By process: its surfaces, its threads, then its work on the GPU.
pub(super) fn tracks(capture: &Capture, indexes: &Indexes) -> Vec<Track> {
    let mut tracks = Vec::new();
    for pid in capture.pids() {
        let surfaces: Vec<_> = indexes
            .frames
            .surfaces
            .range((pid, 0)..=(pid, u64::MAX))
            .map(|(&(_, surface), _)| surface)
            .collect();
        for &surface in &surfaces {
            let name = if surfaces.len() == 1 { "Frames".into() } else { format!("Frames {surface:#x}") };
            tracks.push(Track::Frames { pid, name, surface });
        }
        let threads = indexes.cells.keys().chain(indexes.elements.threads.keys());
        for &thread in threads.filter(|thread| thread.pid == pid).collect::<BTreeSet<_>>() {
            if indexes.elements.threads.contains_key(&thread) {
                tracks.push(Track::Elements { pid, tid: thread.tid, name: thread_name(capture, thread) });
            }
            if indexes.cells.contains_key(&thread) {
                tracks.push(Track::calls_of(capture, thread));
            }
        }
        let lanes: Vec<_> = indexes.ranges.lanes.keys().filter(|(_, lane)| lane.pid == pid).collect();
        let has_one_queue = lanes.iter().all(|(_, lane)| lane.queue == lanes[0].1.queue);
        for &&(on_gpu, lane) in &lanes {
            let queue = if has_one_queue { String::new() } else { format!(" {}", lane.queue) };
            tracks.push(Track::Ranges {
                pid,
                name: format!("{}{queue} {}", if on_gpu { "GPU" } else { "CPU" }, lane.title()),
                lane: (on_gpu, lane),
            });
        }
    }
    if let Some(CounterSet { device, counters, .. }) = &capture.facts().counter_set {
        tracks.extend(
            (!indexes.counters.contexts.is_empty())
                .then(|| Track::Contexts { device: device.clone(), name: "Contexts".into() }),
        );
        tracks.extend(counters.iter().enumerate().map(|(counter, own)| Track::Counter {
            device: device.clone(),
            name: own.name.clone(),
            unit: own.unit.clone(),
            counter,
        }));
    }
    tracks
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum TrackItems {
    Frames(Vec<FrameRun>),
    Calls(Vec<Cell>),
    Elements(Vec<TurnRun>),
    Ranges(Vec<RangeRun>),
    Counter(Vec<CounterRun>),
    Contexts(Vec<ContextItem>),
}

/// A span of time, drawn this many pixels wide.
pub struct Window {
    pub span_ns: Range<u64>,
    pub pixels: u64,
}

impl Window {
    pub(super) fn grain_ns(&self) -> u64 {
        self.span_ns.end.saturating_sub(self.span_ns.start) / (self.pixels / NARROWEST_PIXELS).max(1)
    }

    pub(super) fn shows(&self, span: Range<u64>) -> bool {
        span.end >= self.span_ns.start && span.start <= self.span_ns.end
    }

    /// The items, which are in order, that touch the window.
    pub(super) fn part<'a, T>(&self, items: &'a [T], span: impl Fn(&T) -> Range<u64>) -> &'a [T] {
        let items = &items[items.partition_point(|item| span(item).end < self.span_ns.start)..];
        &items[..items.partition_point(|item| span(item).start <= self.span_ns.end)]
    }
}

impl Browser {
    fn cells_in(&self, track: &Track, window: &Window) -> &[Cell] {
        match *track {
            Track::Calls { pid, tid, .. } => {
                window.part(&self.indexes.cells[&ThreadId { pid, tid }], Cell::span)
            }
            _ => &[],
        }
    }

    /// The items of each of `tracks`, which are among this browser's own.
    pub fn timeline(&self, tracks: &[Track], window: &Window) -> Vec<TrackItems> {
        let grain_ns = window.grain_ns();
        let is_coarse = |cell: &Cell| cell.count > 1 && cell.end_ns - cell.start_ns > grain_ns;
        let mut blocks = BTreeSet::new();
        let mut coarse =
            tracks.iter().flat_map(|track| self.cells_in(track, window)).filter(|cell| is_coarse(cell));
        let can_refine = coarse.all(|cell| {
            blocks.insert(self.block_of(cell.first_call));
            blocks.len() <= MOST_BLOCKS
        });

        let items = |track: &Track| match *track {
            Track::Frames { pid, surface, .. } => {
                let mut runs = Vec::new();
                let frames = window.part(&self.indexes.frames.surfaces[&(pid, surface)], |brief| {
                    brief.start_ns..brief.end_ns()
                });
                frames.iter().for_each(|brief| push(&mut runs, FrameRun::from(brief), grain_ns, |_| true));
                TrackItems::Frames(runs)
            }
            Track::Elements { pid, tid, .. } => {
                TrackItems::Elements(self.turns(ThreadId { pid, tid }, window))
            }
            Track::Counter { counter, .. } => TrackItems::Counter(self.counter_runs(counter, window)),
            Track::Contexts { .. } => TrackItems::Contexts(self.context_items(window)),
            Track::Ranges { lane, .. } => {
                let mut runs = Vec::new();
                let ranges = window.part(&self.indexes.ranges.lanes[&lane], RangeRun::span);
                ranges.iter().for_each(|range| push(&mut runs, range.clone(), grain_ns, |_| true));
                TrackItems::Ranges(runs)
            }
            Track::Calls { pid, tid, .. } => {
                let mut items = Vec::new();
                let mut add = |cell: Cell| push(&mut items, cell, grain_ns, |_| true);
                for cell in self.cells_in(track, window) {
                    match can_refine && is_coarse(cell) {
                        true => self
                            .refine(cell, ThreadId { pid, tid })
                            .into_iter()
                            .filter(|call| window.shows(call.span()))
                            .for_each(&mut add),
                        false => add(*cell),
                    }
                }
                TrackItems::Calls(items)
            }
        };
        tracks.iter().map(items).collect()
    }

    fn turns(&self, thread: ThreadId, window: &Window) -> Vec<TurnRun> {
        let (index, grain_ns) = (&self.indexes.elements, window.grain_ns());
        let known = window.part(&index.threads[&thread], TurnRun::span);
        let mut runs = Vec::new();
        let mut add = |run: &TurnRun| push(&mut runs, run.clone(), grain_ns, |_| true);
        let blocks = known.first().zip(known.last()).map(|(first, last)| first.blocks[0]..last.blocks[1] + 1);
        match blocks.filter(|blocks| grain_ns < index.grain_ns && blocks.len() <= MOST_BLOCKS) {
            None => known.iter().for_each(add),
            Some(blocks) => {
                let mut exact = ElementIndex::new(0);
                for number in blocks {
                    let read = self.with_block(number, |block| {
                        let own = gstreamer::steps(block).filter(|&(owner, _)| owner == thread);
                        own.for_each(|(_, step)| exact.add(thread, step, number));
                    });
                    read.unwrap_or_else(|| exact.interrupt());
                }
                exact.threads.values().flat_map(|turns| window.part(turns, TurnRun::span)).for_each(&mut add);
            }
        }
        runs
    }

    /// The calls of a cell, one by one.
    fn refine(&self, cell: &Cell, thread: ThreadId) -> Vec<Cell> {
        let calls = self.with_block(self.block_of(cell.first_call), |block| {
            let places = (cell.first_call - block.first_call) as usize..block.len();
            Cell::of_thread(block, places, thread).take(cell.count as usize).collect()
        });
        calls.unwrap_or_default()
    }
}
