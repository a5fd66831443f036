//! The `growth` finding: objects of one kind, or their bytes, pile up for as long as the program runs.
//!
//! Each kind in each process has a series of at most [`MOST_BUCKETS`] buckets, which `trend` judges. When they are
//! used up, neighbours are joined. The objects that piled up may all be freed at exit, before it is known that
//! they matter. So each bucket keeps a *witness*: of the objects made in it, one that lived longest. The witnesses
//! that outlived the stretch are a sample of the pile, and tell what it is and where it comes from.

use super::object::{Change, Detail, Object, Watcher};
use super::origins::Origins;
use super::trend;
use crate::explain::{Place, quoted};
use crate::findings::{Finding, kind};
use crate::handles::{Kind, Kinds};
use crate::scope::Scope;
use crate::threads::runtimes::switch_for_names;
use crate::units::{bytes, number};
use framelight_capture::{Call, CallId, Capture, FrameNumber};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::collections::BTreeMap;
use std::hash::BuildHasher;

const MOST_BUCKETS: usize = 256;
/// Anything less could be a pool that is warming up.
const FEWEST_FRAMES: u64 = 40;
const FEWEST_OBJECTS: u64 = 16;
const FEWEST_BYTES: u64 = 1 << 20;

struct Witness {
    /// The frames that had ended when it did, whether it has bytes and a stack of its own, and a hash to break ties.
    rank: (u64, bool, bool, u64),
    object: Object,
}

#[derive(Clone, Copy, Default)]
struct Amounts {
    count: u64,
    /// Those that have bytes. Names may be generated in large batches, and used one by one.
    filled: u64,
    bytes: u64,
}

impl Amounts {
    fn least(self, other: Self) -> Self {
        Self {
            count: self.count.min(other.count),
            filled: self.filled.min(other.filled),
            bytes: self.bytes.min(other.bytes),
        }
    }

    fn resize(&mut self, from: Option<u64>, to: Option<u64>) {
        self.filled = self.filled + u64::from(to.is_some()) - u64::from(from.is_some());
        self.bytes = self.bytes.saturating_sub(from.unwrap_or(0)).saturating_add(to.unwrap_or(0));
    }
}

#[derive(Default)]
struct Bucket {
    /// The least of each at the end of a frame.
    floor: Amounts,
    witness: Option<Box<Witness>>,
}

impl Bucket {
    fn join(self, next: Self) -> Self {
        let witness = self.witness.into_iter().chain(next.witness).max_by_key(|witness| witness.rank);
        Self { floor: self.floor.least(next.floor), witness }
    }
}

#[derive(Default)]
struct Series {
    now: Amounts,
    buckets: Vec<Bucket>,
    /// The last object that already had bytes and was given more, with the call that did it.
    last_enlarged: Option<(CallId, Object)>,
    is_uncertain: bool,
    /// Some objects were only counted, so their bytes are missing.
    has_unlisted: bool,
}

#[derive(Default)]
struct Process {
    /// Those that ended before the scope, and those within it.
    frames_before: u64,
    frames: u64,
    /// A bucket has two to the power of this many frames.
    bucket_shift: u32,
    /// The first call of each bucket.
    first_calls: Vec<CallId>,
    /// That of the frame that has not ended yet.
    next_call: CallId,
    series: BTreeMap<Kind, Series>,
}

impl Process {
    fn end_frame(&mut self) {
        let opens_bucket = self.frames.is_multiple_of(1 << self.bucket_shift);
        if opens_bucket && self.first_calls.len() == MOST_BUCKETS {
            self.join_buckets();
        }
        if opens_bucket {
            self.first_calls.push(self.next_call);
        }
        self.frames += 1;
        for series in self.series.values_mut() {
            if opens_bucket {
                series.buckets.push(Bucket { floor: series.now, witness: None });
            } else if let Some(last) = series.buckets.last_mut() {
                last.floor = last.floor.least(series.now);
            }
        }
    }

    fn join_buckets(&mut self) {
        self.bucket_shift += 1;
        self.first_calls = self.first_calls.iter().copied().step_by(2).collect();
        for series in self.series.values_mut() {
            let mut buckets = std::mem::take(&mut series.buckets).into_iter();
            while let (Some(first), Some(second)) = (buckets.next(), buckets.next()) {
                series.buckets.push(first.join(second));
            }
        }
    }

    fn series(&mut self, kind: Kind) -> &mut Series {
        let empty = || self.first_calls.iter().map(|_| Bucket::default()).collect();
        self.series.entry(kind).or_insert_with(|| Series { buckets: empty(), ..Series::default() })
    }

    fn offer_witness(&mut self, object: &Object) {
        let Some((created, origin)) = object.maker() else { return };
        let born = object.first_use.as_ref().map_or(created.call, |first_use| first_use.call.call);
        let buckets_begun = self.first_calls.partition_point(|&first| first <= born);
        // One that ends in the frame in which it was made has piled up nowhere.
        let Some(place) = buckets_begun.checked_sub(1).filter(|_| born < self.next_call) else { return };
        let has_own_stack = origin.is_some_and(|origin| origin.copy != 0);
        let rank = (
            self.frames,
            object.bytes.is_some(),
            has_own_stack,
            FxBuildHasher.hash_one((created.call, object.key.handle)),
        );
        let witness = &mut self.series(object.key.kind).buckets[place].witness;
        if witness.as_ref().is_none_or(|known| known.rank < rank) {
            *witness = Some(Box::new(Witness { rank, object: object.clone() }));
        }
    }
}

pub struct Growth<'a> {
    scope: &'a Scope,
    processes: FxHashMap<u32, Process>,
    /// After a gap, objects from before it are deleted unseen, so any count would seem to grow.
    is_over: bool,
}

impl Watcher for Growth<'_> {
    fn watch(&mut self, change: &Change, call: Option<&Call>) {
        match *change {
            Change::Created(object) => self.series(object.pid, object.key.kind).now.count += 1,
            Change::Resized { object, from } => {
                let series = self.series(object.pid, object.key.kind);
                series.now.resize(from, object.bytes);
                if from.is_some() && from < object.bytes {
                    series.last_enlarged = call.map(|call| (call.id, object.clone()));
                }
            }
            Change::Ended(object, _) => {
                let series = self.series(object.pid, object.key.kind);
                series.now.count -= 1;
                series.now.resize(object.bytes, None);
                self.processes.entry(object.pid).or_default().offer_witness(object);
            }
            Change::Unlisted { pid, kind, count, ending } => {
                let series = self.series(pid, kind);
                series.has_unlisted = true;
                let before = series.now.count;
                series.now.count = if ending.is_some() { before - count } else { before + count };
            }
            Change::Uncertain { pid, kind } => self.series(pid, kind).is_uncertain = true,
            Change::FrameEnded { thread, time_ns, next_call }
                if !self.is_over && time_ns < self.scope.span_ns.end =>
            {
                let process = self.processes.entry(thread.pid).or_default();
                if time_ns < self.scope.span_ns.start {
                    process.frames_before += 1;
                } else {
                    process.end_frame();
                }
                process.next_call = next_call;
            }
            Change::Gap => self.is_over = true,
            _ => {}
        }
    }
}

impl<'a> Growth<'a> {
    pub fn new(capture: &Capture, scope: &'a Scope) -> Self {
        Self { scope, processes: FxHashMap::default(), is_over: capture.start_ns() > 0 }
    }

    fn series(&mut self, pid: u32, kind: Kind) -> &mut Series {
        self.processes.entry(pid).or_default().series(kind)
    }

    /// Those that gain most bytes come first. The inventory must have ended all objects.
    pub fn findings(&self, capture: &Capture, kinds: &Kinds, origins: &Origins) -> Vec<Finding> {
        let mut piles = Vec::new();
        for (&pid, process) in self.processes.iter().filter(|&(&pid, _)| self.scope.has_process(pid)) {
            for (&kind, series) in process.series.iter().filter(|(_, series)| !series.is_uncertain) {
                piles.extend(Pile::find(pid, kind, process, series));
            }
        }
        piles.sort_by_key(|pile| (std::cmp::Reverse(pile.bytes[1] - pile.bytes[0]), pile.pid, pile.kind));
        piles.iter().map(|pile| pile.finding(capture, kinds, origins)).collect()
    }
}

/// What has piled up. Each pair is of the first frame and the last.
struct Pile<'a> {
    pid: u32,
    kind: Kind,
    frames: [u64; 2],
    counts: [u64; 2],
    bytes: [u64; 2],
    /// Whether the number of objects keeps growing, and not only their size.
    grows_in_number: bool,
    /// In the order in which they were made.
    witnesses: Vec<&'a Object>,
}

/// The value that more than half of them have.
fn majority<T: Ord>(values: impl ExactSizeIterator<Item = Option<T>>) -> Option<T> {
    let all = values.len();
    let mut counts = BTreeMap::<T, usize>::new();
    for value in values.flatten() {
        *counts.entry(value).or_default() += 1;
    }
    counts.into_iter().find(|&(_, count)| count * 2 > all).map(|(value, _)| value)
}

fn total_bytes(objects: &[&Object]) -> u64 {
    objects.iter().filter_map(|object| object.bytes).fold(0, u64::saturating_add)
}

impl<'a> Pile<'a> {
    fn find(pid: u32, kind: Kind, process: &Process, series: &'a Series) -> Option<Self> {
        let floors = |amount: fn(&Amounts) -> u64| {
            series.buckets.iter().map(|bucket| amount(&bucket.floor)).collect::<Vec<_>>()
        };
        let sizes = if series.has_unlisted { floors(|_| 0) } else { floors(|floor| floor.bytes) };
        let fewest_buckets = FEWEST_FRAMES.div_ceil(1 << process.bucket_shift) as usize;
        let mut counts = floors(|floor| floor.count);
        let mut in_number = trend::rise(&counts, fewest_buckets, FEWEST_OBJECTS);
        if in_number.is_none() && !series.has_unlisted {
            counts = floors(|floor| floor.filled);
            in_number = trend::rise(&counts, fewest_buckets, FEWEST_OBJECTS);
        }
        let grows_in_number = in_number.is_some();
        let buckets = in_number.or_else(|| trend::rise(&sizes, fewest_buckets, FEWEST_BYTES))?;

        let ends = [*buckets.start(), *buckets.end()];
        let frames = ends.map(|bucket| (bucket as u64) << process.bucket_shift);
        let levels_at_ends = |floors: &[u64]| {
            let levels = trend::levels(&floors[..=ends[1]]);
            ends.map(|bucket| levels[bucket])
        };
        let witnesses =
            series.buckets[ends[0]..ends[1]].iter().filter_map(|bucket| bucket.witness.as_deref());
        let mut witnesses: Vec<_> =
            witnesses.filter(|witness| witness.rank.0 > frames[1]).map(|witness| &witness.object).collect();
        if !grows_in_number && witnesses.len() < trend::STEPS {
            let enlarged =
                series.last_enlarged.iter().filter(|(call, _)| *call >= process.first_calls[ends[0]]);
            witnesses = enlarged.map(|(_, object)| object).collect();
        }
        Some(Self {
            pid,
            kind,
            frames: frames.map(|frame| process.frames_before + frame),
            counts: levels_at_ends(&counts),
            bytes: levels_at_ends(&sizes),
            grows_in_number,
            witnesses,
        })
    }

    /// The place that made most of the witnesses' bytes or, if their bytes do not grow, most of them. And those witnesses.
    fn source(&self, capture: &Capture, origins: &Origins) -> (Place, Vec<&'a Object>) {
        let mut groups = BTreeMap::<_, (Place, Vec<&Object>)>::new();
        for &object in &self.witnesses {
            let Some((maker, origin)) = object.maker() else { continue };
            let place =
                origin.map(|origin| origins.place(capture.facts(), self.pid, origin)).unwrap_or_default();
            let key = (maker.function, place.function().map(|symbol| symbol.id));
            let (fullest, objects) = groups.entry(key).or_default();
            objects.push(object);
            // An object with no stack of its own has only the inner part of one.
            if place.stack.len() > fullest.stack.len() {
                *fullest = place;
            }
        }
        let grows_in_size = self.bytes[1] > self.bytes[0];
        let weight =
            |objects: &[&Object]| (if grows_in_size { total_bytes(objects) } else { 0 }, objects.len());
        groups.into_values().max_by_key(|(_, objects)| weight(objects)).unwrap_or_default()
    }

    fn figures(&self, name: &str) -> String {
        let [first, last] = self.frames;
        let [counts, sizes] =
            [self.counts.map(number), self.bytes.map(bytes)].map(|[from, to]| format!("from {from} to {to}"));
        let api = if self.kind.gl_name().is_some() { "OpenGL" } else { "Vulkan" };
        let mut text = format!("{api} {name} objects pile up: between frames {first} and {last} ");
        if !self.grows_in_number {
            return text + &format!("their size grew {sizes}.");
        }
        text += &format!("their number grew {counts}");
        if self.bytes[1] > self.bytes[0] {
            text += &format!(", and their size {sizes}");
        }
        text + "."
    }

    /// Such as " Most are 256×256 GL_RGBA8, made by glGenTextures in `load` (game.c:12)."
    fn about_source(&self, capture: &Capture, place: &Place, objects: &[&Object]) -> String {
        let Some((created, _)) = objects.first().and_then(|object| object.maker()) else {
            return String::new();
        };
        let subject = match objects.len() {
            1 if !self.grows_in_number => "The last to grow is",
            count if count * 2 > self.witnesses.len() => "Most of the new ones are",
            _ if total_bytes(objects) > total_bytes(&self.witnesses) / 2 => {
                "Most of the new bytes are in ones that are"
            }
            _ => "Some of the new ones are",
        };
        let mut parts = Vec::new();
        if let Some(description) = majority(objects.iter().map(|object| object.description())) {
            let is_memory = matches!(objects[0].detail, Detail::Memory(_));
            parts.push(if is_memory { format!("in {description}") } else { description });
        }
        if let Some(label) = majority(objects.iter().map(|object| object.label.as_deref())) {
            parts.push(format!("named {}", quoted(label)));
        } else if let Some(label) = objects.iter().find_map(|object| object.label.as_deref()) {
            parts.push(format!("named like {}", quoted(label)));
        }
        let function = capture.names().function(created.function).map_or("", |signature| &signature.name);
        parts.push(format!("made by {function}{}", place.inside_interpreter().clause()));
        format!(" {subject} {}.", parts.join(", "))
    }

    fn finding(&self, capture: &Capture, kinds: &Kinds, origins: &Origins) -> Finding {
        let name = kinds.name(self.kind);
        let (place, objects) = self.source(capture, origins);
        let message = self.figures(name) + &self.about_source(capture, &place, &objects);
        let mut advice = String::from(
            "Free each one when it is no longer needed, or use it again. If they are a cache, give it a limit. The \
             `objects` table has them all, with their stacks.",
        );
        if !place.is_in_script()
            && let Some(switch) = switch_for_names(place.stack.iter().map(|symbol| &*symbol.library))
        {
            advice += &format!(" {switch}");
        }
        let calls: Vec<_> = objects.iter().filter_map(|object| Some(object.maker()?.0.call)).collect();
        Finding {
            pid: Some(self.pid),
            frame: Some(FrameNumber(self.frames[0])),
            call: calls.first().copied(),
            count: (self.counts[1] - self.counts[0]).max(1),
            calls,
            caller: place.function().map(ToString::to_string),
            ..Finding::warning(kind::GROWTH, name, message, advice)
        }
    }
}
