//! A row of the index, at the detail that a window can show.
//!
//! A row that is kept whole is searched for the window, and its events are joined into runs. A dense row
//! already consists of runs. Where the window could show more than those, and the blocks behind them are
//! few enough to decode at the speed of a mouse, the row's source reads those blocks again.

use super::index::{Coarse, Content, Entry, add_dense_slice, sample_run};
use super::packed::Packed;
use super::runs::{PointRun, Run, SliceRun, Window, push};
use super::sources::{self, Purpose, Request};
use super::{KeptSlice, Point, Row, Sink, Slice, Track, TrackIndex};
use crate::scope::Scope;
use framelight_capture::{Block, Capture, ThreadId};
use std::ops::Range;
use std::sync::Arc;

/// A window over more blocks of dense slices than this shows their runs as they are.
const MOST_BLOCKS_OPENED: usize = 20;
/// The same for runs of dense points. With so many, they are only a few pixels wide.
const MOST_POINT_RUNS_OPENED: usize = 200;

/// The capture that an index was made from.
pub trait Blocks {
    fn capture(&self) -> &Capture;
    fn scope(&self) -> &Scope;
    /// `None` if it is damaged.
    fn block(&self, number: usize) -> Option<Arc<Block>>;
}

/// One slice, or a run of them.
pub struct ShownSlices {
    pub run: SliceRun,
    pub longest: KeptSlice,
    /// That of the longest in its row, unless the row is dense.
    pub place: Option<usize>,
}

impl TrackIndex {
    /// A counter's row has none.
    pub fn slices_in(&self, row: &Row, window: &Window, blocks: &dyn Blocks) -> Vec<ShownSlices> {
        match &row.content {
            Content::Slices(entries) => self.whole_slices(entries, window),
            Content::CoarseSlices(runs) => self.dense_slices(row, runs, window, blocks),
            Content::Points(_) | Content::CoarsePoints(_) => Vec::new(),
        }
    }

    /// A row of slices has none.
    pub fn points_in(&self, row: &Row, window: &Window, blocks: &dyn Blocks) -> Vec<PointRun> {
        match &row.content {
            Content::Points(points) => whole_points(points, blocks.capture().duration_ns(), window),
            Content::CoarsePoints(runs) => dense_points(row, runs, window, blocks),
            Content::Slices(_) | Content::CoarseSlices(_) => Vec::new(),
        }
    }

    fn whole_slices(&self, entries: &[Entry], window: &Window) -> Vec<ShownSlices> {
        let grain_ns = window.grain_ns();
        let mut runs = Vec::new();
        for place in window.places(entries, Entry::span) {
            push(&mut runs, SliceRun::of(entries[place].span(), place), grain_ns);
        }
        let show = |run: SliceRun| {
            let longest = self.packed.get(entries[run.longest].record);
            ShownSlices { run, longest, place: Some(run.longest) }
        };
        runs.into_iter().map(show).collect()
    }

    fn dense_slices(
        &self,
        row: &Row,
        coarse: &[Coarse<SliceRun>],
        window: &Window,
        blocks: &dyn Blocks,
    ) -> Vec<ShownSlices> {
        let show = |run: SliceRun, packed: &Packed| ShownSlices {
            run,
            longest: packed.get(run.longest),
            place: None,
        };
        let grain_ns = window.grain_ns();
        let coarse = window.part(coarse, |coarse| coarse.run.span());
        let (Some(first), Some(last)) = (coarse.first(), coarse.last()) else { return Vec::new() };
        let numbers = first.blocks.start..last.blocks.end;
        if grain_ns < self.grain_ns && numbers.len() <= MOST_BLOCKS_OPENED {
            let close = CloseLook::take(row, window, numbers, blocks);
            return close.slices.iter().map(|coarse| show(coarse.run, &close.packed)).collect();
        }
        let mut runs = Vec::new();
        for coarse in coarse {
            push(&mut runs, coarse.run, grain_ns);
        }
        runs.into_iter().map(|run| show(run, &self.packed)).collect()
    }
}

/// Each value holds until the next, and the last until the capture's end. A mean is one over time.
fn whole_points(points: &[(u64, f64)], capture_end_ns: u64, window: &Window) -> Vec<PointRun> {
    let grain_ns = window.grain_ns();
    let first = points.partition_point(|&(time_ns, _)| time_ns <= window.span_ns.start).saturating_sub(1);
    let mut runs = Vec::new();
    for (place, &(start_ns, value)) in points.iter().enumerate().skip(first) {
        if start_ns > window.span_ns.end {
            break;
        }
        let end_ns = points.get(place + 1).map_or(capture_end_ns.max(start_ns), |&(next_ns, _)| next_ns);
        let weight = (end_ns - start_ns).max(1) as f64;
        push(&mut runs, PointRun::of(start_ns..end_ns, Some(value), weight), grain_ns);
    }
    runs
}

fn dense_points(
    row: &Row,
    coarse: &[Coarse<PointRun>],
    window: &Window,
    blocks: &dyn Blocks,
) -> Vec<PointRun> {
    let coarse = window.part(coarse, |coarse| coarse.run.span());
    if coarse.len() <= MOST_POINT_RUNS_OPENED {
        let mut numbers: Vec<_> = coarse.iter().flat_map(|coarse| coarse.blocks.clone()).collect();
        numbers.dedup();
        return CloseLook::take(row, window, numbers, blocks).points;
    }
    let mut runs = Vec::new();
    for coarse in coarse {
        push(&mut runs, coarse.run, window.grain_ns());
    }
    runs
}

/// Gathers the events of one dense row at a window's detail.
struct CloseLook<'a> {
    window: &'a Window,
    grain_ns: u64,
    slices: Vec<Coarse<SliceRun>>,
    packed: Packed,
    points: Vec<PointRun>,
}

impl<'a> CloseLook<'a> {
    fn take(
        row: &Row,
        window: &'a Window,
        numbers: impl IntoIterator<Item = usize>,
        blocks: &dyn Blocks,
    ) -> Self {
        let mut look = Self {
            window,
            grain_ns: window.grain_ns(),
            slices: Vec::new(),
            packed: Packed::default(),
            points: Vec::new(),
        };
        let purpose = Purpose::CloseLook { owner: row.owner, track: row.track.key };
        let request = Request::new(blocks.capture(), blocks.scope(), purpose);
        let mut source = sources::open(row.track.key.source, request);
        for number in numbers {
            match blocks.block(number) {
                Some(block) => source.read(number, &block, &mut look),
                None => source.interrupt(&mut look),
            }
        }
        look
    }

    fn visible(&self, span: Option<Range<u64>>) -> Option<Range<u64>> {
        span.filter(|span| self.window.shows(span.clone()))
    }
}

impl Sink for CloseLook<'_> {
    fn slice(&mut self, _: ThreadId, _: &Arc<Track>, slice: &Slice) {
        if let Some(span) = self.visible(slice.span()) {
            add_dense_slice(&mut self.slices, &mut self.packed, slice, span, self.grain_ns);
        }
    }

    fn point(&mut self, _: ThreadId, _: &Arc<Track>, point: &Point) {
        let run = sample_run(point);
        if self.window.shows(run.span()) {
            push(&mut self.points, run, self.grain_ns);
        }
    }
}
