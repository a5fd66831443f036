//! Reads one pass of a profile from its capture, and tells where two passes did different work.

use framelight_api::Purpose;
use framelight_capture::{
    ApiName, Block, Capture, EventKind, FrameNumber, Range, RangeKind, Reading, Unavailable,
};
use framelight_gpu_queries::portable;
use rustc_hash::{FxHashMap, FxHasher};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::{Hash, Hasher};

/// Names a frame in a way that holds for every pass, although each pass has other pids.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FrameKey {
    /// Processes are numbered in the order in which their first ranges began.
    pub process: usize,
    pub number: FrameNumber,
}

/// Names a run of a range in a way that holds for every pass.
#[derive(PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RunKey {
    pub frame: FrameKey,
    kind: RangeKind,
    path: String,
    /// Which of the frame's ranges of this kind and path it is.
    pub occurrence: u32,
}

/// One run of a range, with the counters that were read for it.
pub struct Run {
    pub pid: u32,
    pub key: RunKey,
    pub range: Range,
    pub readings: Vec<Reading>,
    /// The time of its work that no timer has seen, or why that cannot be told.
    pub untimed_ns: Result<u64, &'static str>,
}

impl Run {
    /// A counter's value or the reason that it has none. `None` if no pass has tried to read it.
    pub fn value(&self, name: &str) -> Option<Result<f64, String>> {
        let value = self.as_read(name)?;
        if name != portable::TIME {
            return Some(value);
        }
        Some(value.and_then(|timed_ns| Ok(timed_ns + self.untimed_ns? as f64)))
    }

    fn as_read(&self, name: &str) -> Option<Result<f64, String>> {
        let reading = self.readings.iter().find(|reading| reading.name == name);
        let read = reading.map(|reading| reading.value.clone());
        match name {
            portable::DRAWS => Some(Ok(self.range.draws as f64)),
            // The range's own timestamps stand in for a counter of time.
            portable::TIME if !matches!(read, Some(Ok(_))) || self.range.gpu == Err(Unavailable::NoWork) => {
                Some(self.range.gpu.map(|gpu| gpu.busy_ns as f64).map_err(|reason| reason.reason().into()))
            }
            _ => read,
        }
    }

    /// Takes a reading from a later pass, unless the counter already has a value.
    pub fn merge(&mut self, reading: Reading) {
        match self.readings.iter_mut().find(|known| known.name == reading.name) {
            Some(known) if known.value.is_err() && reading.value.is_ok() => *known = reading,
            Some(_) => {}
            None => self.readings.push(reading),
        }
    }
}

/// Stands for the calls of a frame that say how much work there is.
#[derive(Clone, Copy, Default, PartialEq)]
struct Fingerprint {
    /// The sum of the calls' hashes. Their order is left out, since threads may take turns differently.
    sum: u64,
    /// Vulkan's commands are recorded ahead, and may run in any later frame.
    is_vulkan: bool,
}

/// The range that best shows how two passes differ in a frame.
#[derive(Clone)]
pub struct Mismatch {
    pub path: String,
    pub what: String,
}

/// The runs of one frame.
type Outline<'a> = BTreeMap<&'a RunKey, &'a Run>;

pub struct Pass {
    /// In the order in which they began.
    pub runs: Vec<Run>,
    fingerprints: BTreeMap<FrameKey, Fingerprint>,
}

/// What is gathered from a pass's blocks.
#[derive(Default)]
struct Contents {
    /// Each range with its process.
    ranges: Vec<(u32, Range)>,
    /// By the id of their range.
    readings: FxHashMap<u64, Vec<Reading>>,
    /// By pid and frame.
    fingerprints: BTreeMap<(u32, FrameNumber), Fingerprint>,
}

impl Contents {
    fn read(capture: &Capture) -> Self {
        let names = capture.names();
        let sizing: FxHashMap<_, _> =
            names.functions().filter(|(_, function)| Purpose::of(&function.name).sizes_work).collect();
        let mut contents = Self::default();
        for block in capture.blocks() {
            for command in block.commands(names).filter(|command| command.has_id) {
                let Some(&function) = sizing.get(&command.function) else { continue };
                let mut hasher = FxHasher::default();
                function.name.hash(&mut hasher);
                for (param, value) in function.params.iter().zip(command.row.arguments(function)) {
                    // Addresses differ from run to run, so a pointer counts only by what it points to.
                    if !param.meaning.is_address() {
                        let scalar = (param.form == Default::default()).then(|| value.number.word());
                        (scalar, value.kept()).hash(&mut hasher);
                    }
                }
                let fingerprint =
                    contents.fingerprints.entry((command.thread.pid, command.frame)).or_default();
                fingerprint.sum = fingerprint.sum.wrapping_add(hasher.finish());
                fingerprint.is_vulkan = function.api == ApiName::Vulkan;
            }
            contents.add_events(&block);
        }
        contents.ranges.sort_by_key(|(_, range)| range.id);
        contents
    }

    fn add_events(&mut self, block: &Block) {
        for event in &block.events {
            match &event.kind {
                EventKind::Range(range) => {
                    let pid = block.threads[usize::from(event.thread)].pid;
                    self.ranges.push((pid, (**range).clone()));
                }
                EventKind::Counts(counts) => {
                    self.readings.insert(counts.range, counts.readings.clone());
                }
                _ => {}
            }
        }
    }
}

/// Where each submit is a frame, only the submit has readings. This copies them to the frame.
fn share_readings_with_frames(runs: &mut [Run]) {
    for index in 1..runs.len() {
        if let [frame, submit] = &mut runs[index - 1..=index]
            && frame.range.kind == RangeKind::Frame
            && submit.range.kind == RangeKind::Submit
            && frame.range.start_ns == submit.range.start_ns
            && frame.readings.is_empty()
        {
            frame.readings = submit.readings.clone();
        }
    }
}

/// Of the ranges that differ between two passes of a frame, the innermost label or else the innermost range.
fn compare_ranges(before: &Outline, now: &Outline) -> Option<Mismatch> {
    let mut changed = Vec::new();
    for (key, run) in before {
        match now.get(key) {
            None => changed.push((&run.range, "it is missing".to_owned())),
            Some(again) if again.range.draws != run.range.draws => {
                let what = format!("its draws are {} instead of {}", again.range.draws, run.range.draws);
                changed.push((&run.range, what));
            }
            Some(_) => {}
        }
    }
    for (key, run) in now {
        if !before.contains_key(key) {
            changed.push((&run.range, "it is new".to_owned()));
        }
    }
    let (range, what) = changed
        .into_iter()
        .min_by_key(|(range, _)| (range.kind != RangeKind::Label, Reverse(range.depth), range.id))?;
    Some(Mismatch { path: range.path.clone(), what })
}

impl Pass {
    pub fn read(capture: &Capture) -> Self {
        let mut contents = Contents::read(capture);
        let mut processes = FxHashMap::default();
        let mut occurrences = FxHashMap::<_, u32>::default();
        let mut runs = Vec::new();
        for (pid, range) in contents.ranges {
            let next_process = processes.len();
            let frame =
                FrameKey { process: *processes.entry(pid).or_insert(next_process), number: range.frame };
            let occurrence = occurrences.entry((frame, range.kind, range.path.clone())).or_default();
            *occurrence += 1;
            let key = RunKey { frame, kind: range.kind, path: range.path.clone(), occurrence: *occurrence };
            let readings = contents.readings.remove(&range.id).unwrap_or_default();
            runs.push(Run { pid, key, range, readings, untimed_ns: Ok(0) });
        }
        share_readings_with_frames(&mut runs);

        let mut fingerprints = BTreeMap::new();
        for ((pid, number), fingerprint) in contents.fingerprints {
            if let Some(&process) = processes.get(&pid) {
                fingerprints.insert(FrameKey { process, number }, fingerprint);
            }
        }
        Self { runs, fingerprints }
    }

    /// The names of the counters that this pass read, or tried to.
    pub fn counter_names(&self) -> BTreeSet<&String> {
        self.runs.iter().flat_map(|run| &run.readings).map(|reading| &reading.name).collect()
    }

    /// Copies and kernels are left out: a pass with CUDA's counters sees no copies and no kernels of graphs.
    fn outlines(&self) -> BTreeMap<FrameKey, Outline<'_>> {
        let mut outlines = BTreeMap::<_, Outline>::new();
        for run in &self.runs {
            if !matches!(run.range.kind, RangeKind::Copy | RangeKind::Dispatch) {
                outlines.entry(run.key.frame).or_default().insert(&run.key, run);
            }
        }
        outlines
    }

    /// The frames of this pass in which `other` did different work.
    pub fn mismatches(&self, other: &Self) -> BTreeMap<FrameKey, Mismatch> {
        let before = self.outlines();
        let now = other.outlines();
        let empty = Outline::new();
        let mut mismatches = BTreeMap::new();
        // Once a process's Vulkan commands have differed, none of its later frames can be trusted.
        let mut diverged_processes = BTreeSet::new();
        for frame in self.runs.iter().map(|run| run.key.frame).collect::<BTreeSet<_>>() {
            let ours = self.fingerprints.get(&frame);
            let theirs = other.fingerprints.get(&frame);
            if ours != theirs && ours.or(theirs).is_some_and(|fingerprint| fingerprint.is_vulkan) {
                diverged_processes.insert(frame.process);
            }
            if let Some(mismatch) =
                compare_ranges(before.get(&frame).unwrap_or(&empty), now.get(&frame).unwrap_or(&empty))
            {
                mismatches.insert(frame, mismatch);
            } else if ours != theirs || diverged_processes.contains(&frame.process) {
                let what = "its draws or launches have other sizes".into();
                mismatches.insert(frame, Mismatch { path: "frame".into(), what });
            }
        }
        mismatches
    }
}
