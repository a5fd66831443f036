//! Every slice and point of the declared tracks, in rows that are ready to draw.
//!
//! Events arrive somewhat out of order, and slices may nest or overlap. So they are first gathered by
//! track and owner, then sorted, and each slice takes the first lane that is free at its start. Within
//! a row, slices are thus in order and do not overlap, which a binary search and Perfetto both need.
//!
//! A slice takes 24 bytes, 4 more for each column, and 16 each for a flow and a stack. Values and
//! stacks repeat, so each different one is kept once.

use crate::scope::Scope;
use crate::tracks::{self, TrackEvent};
use framelight_capture::{Block, Cell, Facts, Flow, Point, Shape, Slice, Stack, ThreadId, Track, TrackId};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap};
use std::ops::Range;

const NO_FLOW: u32 = u32::MAX;

#[derive(Clone, Copy, Debug)]
pub struct Entry {
    start_ns: u64,
    end_ns: u64,
    /// These two are places in the index's lists.
    first_cell: u32,
    flow: u32,
}

impl Entry {
    pub fn span(&self) -> Range<u64> {
        self.start_ns..self.end_ns
    }
}

/// One owner's counter, or one lane of its slices.
pub struct Row {
    pub owner: ThreadId,
    pub track: TrackId,
    /// Which of the owner's lanes of this track it is, and how many there are.
    pub lane: usize,
    pub lanes: usize,
    pub slices: Vec<Entry>,
    /// Each with its time.
    pub points: Vec<(u64, f64)>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct SliceStack {
    /// The innermost first.
    pub symbols: Vec<u32>,
    pub variable: Option<String>,
}

#[derive(Default)]
pub struct TrackIndex {
    /// By owner, track and lane.
    pub rows: Vec<Row>,
    /// For each column of each slice, its place in `values`.
    cells: Vec<u32>,
    values: Vec<Cell>,
    flows: Vec<Flow>,
    /// In order of time, each with its place in `stacks`.
    stack_times: HashMap<ThreadId, Vec<(u64, usize)>>,
    stacks: Vec<SliceStack>,
}

impl TrackIndex {
    /// The slice as it was written, less what its track does not declare.
    pub fn slice(&self, track: &Track, entry: &Entry) -> Slice {
        let places = &self.cells[entry.first_cell as usize..][..tracks::columns(track).len()];
        Slice {
            track: track.id,
            start_ns: entry.start_ns,
            duration_ns: entry.end_ns - entry.start_ns,
            cells: places.iter().map(|&place| self.values[place as usize].clone()).collect(),
            flow: self.flows.get(entry.flow as usize).copied(),
        }
    }

    pub fn stack(&self, track: &Track, owner: ThreadId, slice: &Slice) -> Option<&SliceStack> {
        if !tracks::has_stacks(track) {
            return None;
        }
        let times = self.stack_times.get(&owner)?;
        let found = times.binary_search_by_key(&slice.start_ns, |&(time_ns, _)| time_ns).ok()?;
        Some(&self.stacks[times[found].1])
    }
}

/// A cell that can be hashed.
#[derive(PartialEq, Eq, Hash)]
enum ValueKey {
    Null,
    Integer(i64),
    RealBits(u64),
    Text(String),
}

#[derive(Default)]
struct Gathered {
    slices: Vec<Entry>,
    points: Vec<(u64, f64)>,
}

#[derive(Default)]
pub struct TrackIndexBuilder {
    index: TrackIndex,
    gathered: BTreeMap<(ThreadId, TrackId), Gathered>,
    value_places: HashMap<ValueKey, u32>,
    stack_places: HashMap<SliceStack, usize>,
}

impl TrackIndexBuilder {
    /// Takes what begins in the scope.
    pub fn add(&mut self, block: &Block, facts: &Facts, scope: &Scope) {
        for (owner, event) in tracks::in_block(block) {
            let time_ns = match event {
                TrackEvent::Slice(slice) => slice.start_ns,
                TrackEvent::Point(point) => point.time_ns,
                TrackEvent::Stack(stack) => stack.time_ns,
            };
            if !tracks::is_wanted(owner, scope.pid) || !scope.span_ns.contains(&time_ns) {
                continue;
            }
            match event {
                TrackEvent::Slice(slice) => self.add_slice(facts, owner, slice),
                TrackEvent::Point(point) => self.add_point(facts, owner, point),
                TrackEvent::Stack(stack) => self.add_stack(owner, stack),
            }
        }
    }

    fn add_slice(&mut self, facts: &Facts, owner: ThreadId, slice: &Slice) {
        let Some(track @ Track { shape: Shape::Slices { .. }, .. }) = facts.tracks.get(&slice.track) else {
            return;
        };
        let first_cell = self.index.cells.len() as u32;
        for column in 0..tracks::columns(track).len() {
            let place = self.place_of_value(slice.cells.get(column).unwrap_or(&Cell::Null));
            self.index.cells.push(place);
        }
        let mut entry = Entry { start_ns: slice.start_ns, end_ns: slice.end_ns(), first_cell, flow: NO_FLOW };
        if let (Some(_), Some(flow)) = (tracks::flow_name(track), slice.flow) {
            entry.flow = self.index.flows.len() as u32;
            self.index.flows.push(flow);
        }
        self.gathered.entry((owner, track.id)).or_default().slices.push(entry);
    }

    fn place_of_value(&mut self, cell: &Cell) -> u32 {
        let key = match cell {
            Cell::Null => ValueKey::Null,
            Cell::Integer(number) => ValueKey::Integer(*number),
            Cell::Real(number) => ValueKey::RealBits(number.to_bits()),
            Cell::Text(text) => ValueKey::Text(text.clone()),
        };
        let next = self.index.values.len() as u32;
        let place = *self.value_places.entry(key).or_insert(next);
        if place == next {
            self.index.values.push(cell.clone());
        }
        place
    }

    fn add_point(&mut self, facts: &Facts, owner: ThreadId, point: &Point) {
        let shape = facts.tracks.get(&point.track).map(|track| &track.shape);
        if matches!(shape, Some(Shape::Counter { .. })) && point.value.is_finite() {
            self.gathered.entry((owner, point.track)).or_default().points.push((point.time_ns, point.value));
        }
    }

    fn add_stack(&mut self, owner: ThreadId, stack: &Stack) {
        let kept = SliceStack { symbols: stack.symbols.clone(), variable: stack.variable.clone() };
        let next = self.index.stacks.len();
        let place = *self.stack_places.entry(kept.clone()).or_insert(next);
        if place == next {
            self.index.stacks.push(kept);
        }
        self.index.stack_times.entry(owner).or_default().push((stack.time_ns, place));
    }

    pub fn finish(self) -> TrackIndex {
        let mut index = self.index;
        for times in index.stack_times.values_mut() {
            times.sort_unstable();
        }
        for ((owner, track), Gathered { slices, mut points }) in self.gathered {
            if !points.is_empty() {
                points.sort_by_key(|&(time_ns, _)| time_ns);
                index.rows.push(Row { owner, track, lane: 0, lanes: 1, slices: Vec::new(), points });
            }
            let by_lane = assign_lanes(slices);
            let lanes = by_lane.len();
            for (lane, slices) in by_lane.into_iter().enumerate() {
                index.rows.push(Row { owner, track, lane, lanes, slices, points: Vec::new() });
            }
        }
        index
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
            let entry = |&(start_ns, ns): &(u64, u64)| Entry { start_ns, end_ns: start_ns + ns, first_cell: 0, flow: NO_FLOW };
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
