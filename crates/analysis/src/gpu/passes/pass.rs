//! What one pass of a profile did and counted, read from its capture.

use framelight_api::Purpose;
use framelight_capture::{Capture, EventKind, Meaning, Metric, Range, RangeKind, Reading};
use rustc_hash::{FxHashMap, FxHasher};
use std::collections::{BTreeMap, BTreeSet};
use std::hash::{Hash, Hasher};

/// A frame of a process, which is numbered by when its first range began.
pub type Stretch = (usize, u64);

/// The same for a range in every pass. The last counts the like ranges before it in its frame.
pub type Key = (Stretch, RangeKind, String, u32);

pub struct Run {
    pub pid: u32,
    pub key: Key,
    pub range: Range,
    pub readings: Vec<Reading>,
}

#[derive(Default)]
pub struct Pass {
    /// In order of beginning.
    pub runs: Vec<Run>,
    pub offered: Vec<Metric>,
    /// A hash of the calls that say how much work there is, and whether they are Vulkan's, which may run in any later frame.
    calls: BTreeMap<Stretch, (u64, bool)>,
}

impl Pass {
    pub fn read(capture: &Capture) -> Self {
        let (names, mut ranges, mut readings, mut calls) =
            (capture.names(), Vec::new(), FxHashMap::default(), BTreeMap::<_, (u64, bool)>::new());
        let sizing: FxHashMap<_, _> =
            names.functions().filter(|(_, function)| Purpose::of(&function.name).sizes_work).collect();
        for block in capture.blocks() {
            for command in block.commands(names).filter(|command| command.has_id) {
                let Some(&function) = sizing.get(&command.function) else { continue };
                let mut hasher = FxHasher::default();
                function.name.hash(&mut hasher);
                for (param, value) in function
                    .params
                    .iter()
                    .zip(command.row.arguments(function))
                    .filter(|(param, _)| param.meaning != Meaning::Address)
                {
                    ((param.form == Default::default()).then(|| value.number.word()), value.kept())
                        .hash(&mut hasher);
                }
                // A sum, since threads may take turns differently.
                let (sum, lingers) = calls.entry((command.thread.pid, command.frame)).or_default();
                (*sum, *lingers) = (sum.wrapping_add(hasher.finish()), function.api == "vulkan");
            }
            for event in &block.events {
                match &event.kind {
                    EventKind::Range(range) => {
                        ranges.push((block.threads[usize::from(event.thread)].pid, (**range).clone()))
                    }
                    EventKind::Counts(counts) => _ = readings.insert(counts.range, counts.readings.clone()),
                    _ => {}
                }
            }
        }
        ranges.sort_by_key(|(_, range)| range.id);
        let (mut processes, mut seen) = (FxHashMap::default(), FxHashMap::<_, u32>::default());
        let mut runs: Vec<Run> = Vec::new();
        for (pid, range) in ranges {
            let count = processes.len();
            let stretch = (*processes.entry(pid).or_insert(count), range.frame);
            let earlier = seen.entry((stretch, range.kind, range.path.clone())).or_default();
            *earlier += 1;
            runs.push(Run {
                pid,
                key: (stretch, range.kind, range.path.clone(), *earlier),
                readings: readings.remove(&range.id).unwrap_or_default(),
                range,
            });
        }
        // A submit that is a frame stands for both.
        for place in 1..runs.len() {
            if let [frame, submit] = &mut runs[place - 1..=place]
                && (frame.range.kind, submit.range.kind, frame.range.start_ns)
                    == (RangeKind::Frame, RangeKind::Submit, submit.range.start_ns)
                && frame.readings.is_empty()
            {
                frame.readings = submit.readings.clone();
            }
        }
        let calls = calls
            .into_iter()
            .filter_map(|((pid, frame), hash)| Some(((*processes.get(&pid)?, frame), hash)))
            .collect();
        Self { runs, offered: capture.facts().metrics.values().cloned().collect(), calls }
    }

    /// A pass with CUDA's counters has no copies and no kernels of graphs, so those say nothing.
    fn outline(&self) -> BTreeMap<Stretch, BTreeMap<&Key, &Run>> {
        let mut frames = BTreeMap::<_, BTreeMap<_, _>>::new();
        for run in
            self.runs.iter().filter(|run| !matches!(run.range.kind, RangeKind::Copy | RangeKind::Dispatch))
        {
            frames.entry(run.key.0).or_default().insert(&run.key, run);
        }
        frames
    }

    /// The frames in which `other` did other work, each with the range that shows it best and what is different.
    pub fn differences(&self, other: &Self) -> BTreeMap<Stretch, (String, String)> {
        let ([own, theirs], nothing, mut found, mut spoilt) =
            ([self, other].map(Self::outline), BTreeMap::new(), BTreeMap::new(), BTreeSet::new());
        for stretch in self.runs.iter().map(|run| run.key.0).collect::<BTreeSet<_>>() {
            let [before, now] = [&own, &theirs].map(|frames| frames.get(&stretch).unwrap_or(&nothing));
            let changed = before.iter().filter_map(|(key, run)| match now.get(key) {
                None => Some((*run, "it is missing".to_owned())),
                Some(again) => (again.range.draws != run.range.draws).then(|| {
                    (*run, format!("its draws are {} instead of {}", again.range.draws, run.range.draws))
                }),
            });
            let added = now
                .iter()
                .filter(|(key, _)| !before.contains_key(*key))
                .map(|(_, run)| (*run, "it is new".to_owned()));
            let innermost = changed.chain(added).min_by_key(|(run, _)| {
                (run.range.kind != RangeKind::Label, std::cmp::Reverse(run.range.depth), run.range.id)
            });
            let [calls, their_calls] = [self, other].map(|pass| pass.calls.get(&stretch));
            if calls != their_calls && calls.or(their_calls).is_some_and(|&(_, lingers)| lingers) {
                spoilt.insert(stretch.0);
            }
            let by_calls = (calls != their_calls || spoilt.contains(&stretch.0))
                .then(|| ("frame".into(), "its draws or launches have other sizes".into()));
            found.extend(
                innermost
                    .map(|(run, what)| (run.range.path.clone(), what))
                    .or(by_calls)
                    .map(|difference| (stretch, difference)),
            );
        }
        found
    }
}
