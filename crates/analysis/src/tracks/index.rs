//! The index of all tracks, in rows that are ready to draw.
//!
//! Events are gathered by owner and track. Most tracks are kept whole: each slice takes 24 bytes and a
//! packed record. Their slices may arrive out of order, so they are sorted at the end, and where they may
//! overlap each takes the first *lane* that is free at its start. Within a row, slices are thus in order,
//! which a binary search and Perfetto both need.
//!
//! A dense track, such as a pipeline's elements or a GPU's counters, has too many events for that. The
//! index keeps only runs of them, each with the blocks that it came from, and `query` reads those blocks
//! again for a close look.

use super::packed::Packed;
use super::runs::{PointRun, Run, SliceRun};
use super::{KeptSlice, Order, Point, Sink, Slice, Track, TrackKey};
use framelight_capture::{Stack, ThreadId};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::ops::Range;
use std::sync::Arc;

/// No run of several dense slices is longer than this share of the capture.
const SLICE_RUNS_IN_TIME: u64 = 1 << 13;
/// Samples come at a steady rate, so their runs are limited by count.
const POINTS_IN_A_RUN: u64 = 256;

#[derive(Clone, Copy, Debug)]
pub(super) struct Entry {
    start_ns: u64,
    end_ns: u64,
    /// Its offset among the packed records.
    pub record: usize,
}

impl Entry {
    pub fn span(&self) -> Range<u64> {
        self.start_ns..self.end_ns
    }
}

/// A run of a dense track.
pub(super) struct Coarse<R> {
    pub run: R,
    pub blocks: Range<usize>,
}

pub(super) enum Content {
    Slices(Vec<Entry>),
    /// The `longest` of each run is its offset among the packed records.
    CoarseSlices(Vec<Coarse<SliceRun>>),
    /// Each value, from its time until the next.
    Points(Vec<(u64, f64)>),
    CoarsePoints(Vec<Coarse<PointRun>>),
}

/// One owner's counter, or one lane of its slices.
pub struct Row {
    pub owner: ThreadId,
    pub track: Arc<Track>,
    /// Which of the owner's lanes of this track it is, and how many there are.
    pub lane: usize,
    pub lanes: usize,
    pub(super) content: Content,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct SliceStack {
    /// The innermost first.
    pub symbols: Vec<u32>,
    pub variable: Option<String>,
}

#[derive(Default)]
pub struct TrackIndex {
    /// By source, owner, track and lane.
    pub rows: Vec<Row>,
    /// No run of several dense slices is longer.
    pub(super) grain_ns: u64,
    pub(super) packed: Packed,
    /// In order of time, each with its place in `stacks`.
    stack_times: HashMap<ThreadId, Vec<(u64, usize)>>,
    stacks: Vec<SliceStack>,
}

impl TrackIndex {
    /// The slice at this place in a row. A dense row keeps none.
    pub fn slice(&self, row: &Row, place: usize) -> Option<(Range<u64>, KeptSlice)> {
        let Content::Slices(entries) = &row.content else { return None };
        let entry = entries.get(place)?;
        Some((entry.span(), self.packed.get(entry.record)))
    }

    pub fn slices<'a>(&'a self, row: &'a Row) -> impl Iterator<Item = (Range<u64>, KeptSlice)> + 'a {
        (0..).map_while(|place| self.slice(row, place))
    }

    /// The stack of the slice that begins at this time.
    pub fn stack(&self, row: &Row, start_ns: u64) -> Option<&SliceStack> {
        if !row.track.has_stacks {
            return None;
        }
        let times = self.stack_times.get(&row.owner)?;
        let found = times.binary_search_by_key(&start_ns, |&(time_ns, _)| time_ns).ok()?;
        Some(&self.stacks[times[found].1])
    }
}

pub struct IndexBuilder {
    index: TrackIndex,
    /// One for each owner and track, not yet sorted or split into lanes.
    rows: FxHashMap<(ThreadId, TrackKey), Row>,
    stack_places: HashMap<SliceStack, usize>,
}

impl IndexBuilder {
    pub fn new(capture_ns: u64) -> Self {
        let index = TrackIndex { grain_ns: capture_ns / SLICE_RUNS_IN_TIME, ..TrackIndex::default() };
        Self { index, rows: FxHashMap::default(), stack_places: HashMap::new() }
    }

    pub fn finish(self) -> TrackIndex {
        let mut index = self.index;
        for times in index.stack_times.values_mut() {
            times.sort_unstable();
        }
        let mut gathered: Vec<_> = self.rows.into_values().collect();
        gathered.sort_by_key(|row| (row.track.key.source, row.owner, row.track.key));
        for mut row in gathered {
            match &mut row.content {
                Content::Slices(entries) if row.track.order == Order::Any => {
                    let by_lane = assign_lanes(std::mem::take(entries));
                    let lanes = by_lane.len();
                    for (lane, entries) in by_lane.into_iter().enumerate() {
                        let track = row.track.clone();
                        let content = Content::Slices(entries);
                        index.rows.push(Row { owner: row.owner, track, lane, lanes, content });
                    }
                    continue;
                }
                Content::Slices(entries) => entries.sort_by_key(|entry| entry.start_ns),
                Content::Points(points) => points.sort_by_key(|&(time_ns, _)| time_ns),
                Content::CoarseSlices(_) | Content::CoarsePoints(_) => {}
            }
            index.rows.push(row);
        }
        index
    }
}

fn empty_row(owner: ThreadId, track: &Arc<Track>) -> Row {
    let content = match (&track.unit, track.order) {
        (None, Order::Dense) => Content::CoarseSlices(Vec::new()),
        (None, _) => Content::Slices(Vec::new()),
        (Some(_), Order::Dense) => Content::CoarsePoints(Vec::new()),
        (Some(_), _) => Content::Points(Vec::new()),
    };
    Row { owner, track: track.clone(), lane: 0, lanes: 1, content }
}

impl Sink for IndexBuilder {
    fn slice(&mut self, owner: ThreadId, track: &Arc<Track>, slice: &Slice) {
        let Some(span) = slice.span() else { return };
        let row = self.rows.entry((owner, track.key)).or_insert_with(|| empty_row(owner, track));
        let TrackIndex { packed, grain_ns, .. } = &mut self.index;
        match &mut row.content {
            Content::Slices(entries) => {
                entries.push(Entry { start_ns: span.start, end_ns: span.end, record: packed.put(slice) });
            }
            Content::CoarseSlices(runs) => add_dense_slice(runs, packed, slice, span, *grain_ns),
            Content::Points(_) | Content::CoarsePoints(_) => {}
        }
    }

    fn point(&mut self, owner: ThreadId, track: &Arc<Track>, point: &Point) {
        let row = self.rows.entry((owner, track.key)).or_insert_with(|| empty_row(owner, track));
        match (&mut row.content, point.value) {
            (Content::Points(points), Some(value)) => points.push((point.start_ns, value)),
            (Content::CoarsePoints(runs), _) => {
                let run = sample_run(point);
                let blocks = point.block..point.block + 1;
                match runs.last_mut() {
                    Some(last) if last.blocks == blocks && last.run.count < POINTS_IN_A_RUN => {
                        last.run.join(run)
                    }
                    _ => runs.push(Coarse { run, blocks }),
                }
            }
            _ => {}
        }
    }

    fn stack(&mut self, owner: ThreadId, stack: &Stack) {
        let kept = SliceStack { symbols: stack.symbols.clone(), variable: stack.variable.clone() };
        let next = self.index.stacks.len();
        let place = *self.stack_places.entry(kept.clone()).or_insert(next);
        if place == next {
            self.index.stacks.push(kept);
        }
        self.index.stack_times.entry(owner).or_default().push((stack.time_ns, place));
    }
}

/// Samples count alike towards a mean, whatever their length.
pub(super) fn sample_run(point: &Point) -> PointRun {
    PointRun::of(point.start_ns..point.start_ns + point.duration_ns.unwrap_or(0), point.value, 1.0)
}

/// Packs the slice only if it is the longest of its run so far, which few are.
pub(super) fn add_dense_slice(
    runs: &mut Vec<Coarse<SliceRun>>,
    packed: &mut Packed,
    slice: &Slice,
    span: Range<u64>,
    grain_ns: u64,
) {
    let mut run = SliceRun::of(span, 0);
    match runs.last_mut() {
        Some(last) if last.run.can_reach(run.end_ns, grain_ns) => {
            if run.longest_ns > last.run.longest_ns {
                run.longest = packed.put(slice);
            }
            last.run.join(run);
            last.blocks.end = slice.blocks.end;
        }
        _ => {
            run.longest = packed.put(slice);
            runs.push(Coarse { run, blocks: slice.blocks.clone() });
        }
    }
}

fn assign_lanes(mut slices: Vec<Entry>) -> Vec<Vec<Entry>> {
    // An outer slice goes before those inside it. One of no length goes first, and so needs no lane of its own.
    slices.sort_by_key(|slice| (slice.start_ns, slice.end_ns > slice.start_ns, Reverse(slice.end_ns)));
    let mut lanes: Vec<Vec<Entry>> = Vec::new();
    let mut busy_until = BinaryHeap::new();
    let mut free = BinaryHeap::new();
    for slice in slices {
        while let Some(&Reverse((end_ns, lane))) = busy_until.peek()
            && end_ns <= slice.start_ns
        {
            busy_until.pop();
            free.push(Reverse(lane));
        }
        let lane = free.pop().map_or(lanes.len(), |Reverse(lane)| lane);
        if lane == lanes.len() {
            lanes.push(Vec::new());
        }
        lanes[lane].push(slice);
        busy_until.push(Reverse((slice.end_ns, lane)));
    }
    for lane in &mut lanes {
        lane.shrink_to_fit();
    }
    lanes
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn slices_take_the_fewest_lanes_in_which_none_overlap(
            spans in prop::collection::vec((0..100u64, 1..30u64), 1..40),
        ) {
            let entry = |&(start_ns, ns): &(u64, u64)| Entry { start_ns, end_ns: start_ns + ns, record: 0 };
            let slices: Vec<Entry> = spans.iter().map(entry).collect();
            let open_at = |time_ns: u64| slices.iter().filter(|slice| slice.span().contains(&time_ns)).count();
            let deepest = (0..100).map(open_at).max();

            let lanes = assign_lanes(slices.clone());
            prop_assert_eq!(Some(lanes.len()), deepest);
            prop_assert_eq!(lanes.concat().len(), slices.len());
            for lane in &lanes {
                prop_assert!(lane.windows(2).all(|pair| pair[0].end_ns <= pair[1].start_ns));
            }
        }
    }
}
