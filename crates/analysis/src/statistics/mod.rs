//! Keeps each process's counters, and reads them all at the end of each frame.
//!
//! A statistic is a formula over two readings of the counters. Most counters follow from the calls, but the
//! GPU's time and its fragments are known only some frames later. A frame whose statistics need those waits
//! in a queue until they come, or until the queue is too long.

mod primitives;

use crate::calls::functions::extend_by_function;
use framelight_api::{FUNCTIONS, Geometry, Purpose, Role};
use framelight_capture::{Block, Call, Ending, EventKind, FrameNumber, Item, Names, Observation, RangeKind};
use framelight_formulas::{CounterNames, Mistake, Readings, Statistic, suggest};
use primitives::Primitives;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::rc::Rc;

/// The first counters, in order. The last two come late, when the GPU has finished.
const FIXED: [&str; 9] = [
    "frames",
    "seconds",
    "calls",
    "draws",
    "calltimes:total",
    "batches",
    "triangles",
    "fragments",
    "gpu.time",
];
const FRAMES: usize = 0;
const SECONDS: usize = 1;
const CALLS: usize = 2;
const DRAWS: usize = 3;
const TOTAL_TIME: usize = 4;
const BATCHES: usize = 5;
const TRIANGLES: usize = 6;
const LATE: [usize; 2] = [7, 8];
/// Places in `LATE`.
const LATE_FRAGMENTS: usize = 0;
const LATE_GPU_TIME: usize = 1;
/// A frame waits this many more for its late counters.
const MOST_WAITING: usize = 32;

/// One frame, between the readings at its two ends.
pub struct Interval {
    pub pid: u32,
    pub tid: u32,
    pub frame: FrameNumber,
    pub from: Rc<Readings>,
    pub to: Rc<Readings>,
}

struct Waiting {
    tid: u32,
    frame: FrameNumber,
    readings: Readings,
    late: [Option<f64>; 2],
}

#[derive(Default)]
struct Process {
    readings: Readings,
    primitives: Primitives,
    next_frame: FrameNumber,
    /// The late counters of the frame that is under way.
    late: [Option<f64>; 2],
    waiting: VecDeque<Waiting>,
    previous: Option<Rc<Readings>>,
}

struct Function {
    calls: usize,
    time: usize,
    is_draw: bool,
    geometry: Option<Geometry>,
}

pub struct CounterFold {
    pub names: CounterNames,
    /// By function id.
    functions: Vec<Function>,
    processes: FxHashMap<u32, Process>,
    /// Which late counters a statistic uses.
    awaited: [bool; 2],
    /// Some statistic needs more than the frames and their times.
    counts_calls: bool,
    ready: VecDeque<Interval>,
}

impl Default for CounterFold {
    fn default() -> Self {
        let mut names = CounterNames::default();
        for name in FIXED {
            names.add(name);
        }
        Self {
            names,
            functions: Vec::new(),
            processes: FxHashMap::default(),
            awaited: [false; 2],
            counts_calls: false,
            ready: VecDeque::new(),
        }
    }
}

impl CounterFold {
    /// Gets ready for a statistic, unless it names a counter that cannot exist. `others` are the
    /// functions of a capture, which may be its program's own.
    pub fn admit(&mut self, statistic: &Statistic, others: Option<&Names>) -> Result<(), Box<Mistake>> {
        let own = others.into_iter().flat_map(Names::functions).map(|(_, function)| function.name.as_str());
        let functions = FUNCTIONS.iter().map(|function| function.name).chain(own);
        let all: Vec<_> = functions
            .flat_map(|name| ["calls", "calltimes"].map(|kind| format!("{kind}:{name}")))
            .chain(FIXED.map(Into::into))
            .collect();
        for counter in statistic.formula.variables() {
            let name = &counter.name;
            let ends = name.split_once('*');
            let matches = |known: &str| {
                ends.map_or(known == name, |(start, end)| {
                    known.strip_prefix(start).is_some_and(|rest| rest.ends_with(end))
                })
            };
            if !all.iter().any(|known| matches(known)) {
                let suggestion = match name.to_lowercase() {
                    lower if lower.starts_with("nv:") => "NVIDIA has withdrawn the library behind it; use \"gpu.time\", or `framelight profile`".into(),
                    _ => match framelight_formulas::closest(name, all.iter().map(String::as_str)) {
                        Some(meant) => suggest(name, [meant]),
                        None => suggest(name, FIXED.into_iter().chain(["calls:FUNCTION", "calltimes:FUNCTION"])),
                    },
                };
                return Err(statistic.source.mistake(
                    counter.place,
                    format!("there is no counter \"{name}\""),
                    suggestion,
                ));
            } else if ends.is_none() {
                self.names.add(name);
            }
            self.counts_calls |= !FIXED[..CALLS].contains(&name.as_str());
            for (is_awaited, counter) in self.awaited.iter_mut().zip(LATE) {
                *is_awaited |= matches(FIXED[counter]);
            }
        }
        Ok(())
    }

    /// Whether a statistic needs fragments to be counted.
    pub fn wants_fragments(&self) -> bool {
        self.awaited[LATE_FRAGMENTS]
    }

    pub fn next_interval(&mut self) -> Option<Interval> {
        self.ready.pop_front()
    }

    /// The capture ends here, or a part of it is missing.
    pub fn interrupt(&mut self) {
        for (&pid, process) in &mut self.processes {
            process.release(pid, [false; 2], &mut self.ready);
            process.previous = None;
        }
    }

    /// Call it before the block's items.
    pub fn begin(&mut self, block: &Block, names: &Names) {
        extend_by_function(&mut self.functions, names, |name| {
            let Purpose { role, geometry, .. } = Purpose::of(name);
            Function {
                calls: self.names.add(&format!("calls:{name}")),
                time: self.names.add(&format!("calltimes:{name}")),
                is_draw: matches!(role, Role::Draw | Role::Paint),
                geometry,
            }
        });
        for (place, thread) in block.threads.iter().enumerate() {
            self.processes.entry(thread.pid).or_default().next_frame = block.first_frame(place);
        }
    }

    #[inline]
    pub fn add(&mut self, block: &Block, names: &Names, item: Item) {
        let (thread, event) = match item {
            Item::Call(_) if !self.counts_calls => return,
            Item::Call(index) => {
                if let Some(call) = block.call(names, index) {
                    self.add_call(&call);
                }
                return;
            }
            Item::Event(thread, event) => (thread, event),
        };
        let process = self.processes.entry(thread.pid).or_default();
        match &event.kind {
            EventKind::Present { .. } => {
                let duration_ns = if let Ending::Returned { duration_ns } = block.ending(event.position) {
                    duration_ns
                } else {
                    0
                };
                let now = (block.starts[event.position] + duration_ns) as f64 / 1e9;
                let readings = &mut process.readings;
                readings.add(FRAMES, Some(1.0), now);
                readings.add(SECONDS, block.is_timed.then_some(now - readings.seconds), now);
                readings.seconds = now;
                let late = std::mem::take(&mut process.late);
                process.waiting.push_back(Waiting {
                    tid: thread.tid,
                    frame: process.next_frame,
                    readings: readings.clone(),
                    late,
                });
                process.next_frame += 1;
            }
            &EventKind::Submit { draws, .. } => {
                let now = block.starts[event.position] as f64 / 1e9;
                process.readings.add(DRAWS, Some(draws as f64), now);
                process.readings.add(BATCHES, Some(draws as f64), now);
                process.readings.add(TRIANGLES, (draws == 0).then_some(0.0), now);
            }
            EventKind::Range(range) if range.kind == RangeKind::Frame => {
                if let Ok(gpu) = range.gpu {
                    process.add_late(LATE_GPU_TIME, range.frame, gpu.busy_ns as f64);
                }
            }
            EventKind::Remark(remark) => {
                let Observation::Fragments { samples, frames_ago } = remark.observation() else { return };
                process.add_late(
                    LATE_FRAGMENTS,
                    FrameNumber(process.next_frame.0.wrapping_sub(1).wrapping_sub(frames_ago)),
                    samples as f64,
                );
            }
            _ => return,
        }
        process.release(thread.pid, self.awaited, &mut self.ready);
    }

    fn add_call(&mut self, call: &Call) {
        let function = &self.functions[usize::from(call.function)];
        let Process { readings, primitives, .. } = self.processes.entry(call.thread.pid).or_default();
        let now = call.start_ns as f64 / 1e9;
        let seconds = call.times()[0].map(|_| call.duration_ns.unwrap_or(0) as f64 / 1e9);
        readings.add(function.calls, Some(1.0), now);
        readings.add(CALLS, Some(1.0), now);
        readings.add(function.time, seconds, now);
        readings.add(TOTAL_TIME, seconds, now);
        if function.is_draw && !primitives.only_compiles(call.thread.tid) {
            readings.add(DRAWS, Some(1.0), now);
        }
        if let Some(geometry) = function.geometry
            && let Some(sums) = primitives.add(geometry, call)
        {
            readings.add(BATCHES, sums.batches, now);
            readings.add(TRIANGLES, sums.triangles, now);
        }
    }
}

impl Process {
    fn add_late(&mut self, which: usize, frame: FrameNumber, amount: f64) {
        let earlier =
            self.waiting.iter_mut().find(|waiting| waiting.frame == frame).map(|waiting| &mut waiting.late);
        if let Some(late) = earlier.or((frame == self.next_frame).then_some(&mut self.late)) {
            late[which] = Some(late[which].unwrap_or(0.0).max(amount));
        }
    }

    fn release(&mut self, pid: u32, awaited: [bool; 2], ready: &mut VecDeque<Interval>) {
        let is_whole = |waiting: &Waiting| (0..2).all(|late| !awaited[late] || waiting.late[late].is_some());
        while self.waiting.len() > MOST_WAITING || self.waiting.front().is_some_and(is_whole) {
            let Some(Waiting { tid, frame, mut readings, late }) = self.waiting.pop_front() else { break };
            for (counter, amount) in LATE.into_iter().zip(late) {
                if let Some(previous) = &self.previous {
                    readings.copy(counter, previous);
                }
                readings.add(counter, amount, readings.seconds);
            }
            let to = Rc::new(readings);
            if let Some(from) = self.previous.replace(to.clone()) {
                ready.push_back(Interval { pid, tid, frame, from, to });
            }
        }
    }
}
