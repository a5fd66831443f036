//! Follows threads and processes through the blocks, and makes a frame at each present.

use super::account::{Account, Tally};
use super::classify::{Bindings, Programs};
use super::judge::{Judge, Ticket};
use super::{Frame, Times};
use crate::functions::extend_by_function;
use framelight_api::{Role, Work};
use framelight_capture::{Block, Ending, Event, EventKind, Names, RangeKind, ThreadId, Topic};
use std::collections::HashMap;
use std::ops::Range;

/// A thread that presents to more surfaces than this forgets the least recent.
const SURFACES_PER_THREAD: usize = 32;

#[derive(Default)]
struct Thread {
    account: Account,
    bindings: Bindings,
    /// For each surface that it presents to, its time since it last did.
    surfaces: Vec<(u64, Tally)>,
    /// A present that is waiting for the reading that follows it: its frame, if whole, and surface.
    presented: Option<(Option<Ticket>, u64)>,
}

/// What a process has done since its last present.
#[derive(Clone, Copy, Default)]
struct Counts {
    calls: u64,
    draws: u64,
    api_ns: u64,
    /// Known before the present if the program had waited for the GPU.
    gpu_ns: Option<u64>,
    /// The id and the start of the first call.
    first: Option<(u64, u64)>,
    /// A call's return was lost, so the figures would be wrong.
    spoilt: bool,
}

#[derive(Default)]
struct Process {
    counts: Counts,
    programs: Programs,
    next_frame: u64,
    /// When the last present on each surface ended.
    present_ends: HashMap<u64, u64>,
    last_present_end: Option<u64>,
    /// Some of its past was lost, so a surface that looks new may not be.
    has_gap: bool,
}

#[derive(Default)]
pub struct FrameFold {
    /// By function id.
    kinds: Vec<(Work, Role)>,
    threads: HashMap<ThreadId, Thread>,
    processes: HashMap<u32, Process>,
    next_call: u64,
    interrupted: bool,
    judge: Judge,
}

/// The states that one block needs, by the places of its threads.
struct Active {
    threads: Vec<Thread>,
    processes: Vec<Process>,
    /// For each of the block's threads, its places in the two lists above.
    places: Vec<(usize, usize)>,
}

/// Puts the state for `key` among the `active` ones, once, and returns its place there.
fn activate<K: Copy + Eq + std::hash::Hash, V>(
    key: K,
    places: &mut HashMap<K, usize>,
    active: &mut Vec<V>,
    take: impl FnOnce() -> V,
) -> usize {
    *places.entry(key).or_insert_with(|| {
        active.push(take());
        active.len() - 1
    })
}

impl FrameFold {
    /// The next frame whose verdict is settled. Frames come in the order of their presents.
    pub fn next_frame(&mut self) -> Option<Frame> {
        self.judge.next_frame()
    }

    /// The capture ends here, or a part of it is missing. No frame spans the break.
    pub fn interrupt(&mut self) {
        self.threads.clear();
        self.interrupted = true;
        for process in self.processes.values_mut() {
            *process = Process {
                programs: std::mem::take(&mut process.programs),
                has_gap: true,
                ..Process::default()
            };
        }
        self.judge.settle_all();
    }

    pub fn add(&mut self, block: &Block, names: &Names) {
        extend_by_function(&mut self.kinds, names, |function| (Work::of(function), Role::of(function)));
        if std::mem::replace(&mut self.next_call, block.first_call + block.len() as u64) != block.first_call {
            self.interrupt();
        }
        let (mut thread_places, mut process_places) = (HashMap::new(), HashMap::new());
        let mut active = Active { threads: Vec::new(), processes: Vec::new(), places: Vec::new() };
        for (place, &id) in block.threads.iter().enumerate() {
            let thread = activate(id, &mut thread_places, &mut active.threads, || {
                self.threads.remove(&id).unwrap_or_default()
            });
            let process = activate(id.pid, &mut process_places, &mut active.processes, || Process {
                next_frame: block.first_frame(place),
                ..self
                    .processes
                    .remove(&id.pid)
                    .unwrap_or(Process { has_gap: self.interrupted, ..Process::default() })
            });
            active.places.push((thread, process));
        }

        let mut done = 0;
        for event in &block.events {
            self.add_calls(block, names, done..event.position, &mut active);
            done = done.max(event.position);
            if matches!(event.kind, EventKind::Present { .. }) {
                self.add_calls(block, names, done..event.position + 1, &mut active);
                done = event.position + 1;
            }
            self.add_event(block, event, &mut active);
        }
        self.add_calls(block, names, done..block.len(), &mut active);

        let in_use = |(id, place): (ThreadId, usize)| {
            Some((id, std::mem::take(&mut active.threads[place])))
                .filter(|(_, thread)| thread.account.has_begun())
        };
        self.threads.extend(thread_places.into_iter().filter_map(in_use));
        self.processes.extend(
            process_places
                .into_iter()
                .map(|(pid, place)| (pid, std::mem::take(&mut active.processes[place]))),
        );
    }

    fn add_calls(&self, block: &Block, names: &Names, mut places: Range<usize>, active: &mut Active) {
        while let Some(&caller) = block.callers.get(places.start).filter(|_| !places.is_empty()) {
            let (thread, process) = active.places[usize::from(caller)];
            let (thread, process) = (&mut active.threads[thread], &mut active.processes[process]);
            let (mut counts, mut added) = (process.counts, 0);
            counts.first.get_or_insert((block.first_call + places.start as u64, block.starts[places.start]));
            for index in places.clone().take_while(|&index| block.callers[index] == caller) {
                let (mut work, role) = self.kinds[usize::from(block.functions[index])];
                if role != Role::None {
                    let draws;
                    (work, draws) = thread
                        .bindings
                        .classify(&mut process.programs, work, role, || block.call(names, index));
                    counts.draws += u64::from(draws);
                }
                counts.calls += 1;
                match block.ending(index) {
                    Ending::Returned { duration_ns } => {
                        counts.api_ns = counts.api_ns.saturating_add(duration_ns);
                        thread.account.add_call(
                            block.first_call + index as u64,
                            work,
                            block.starts[index],
                            duration_ns,
                        );
                    }
                    Ending::Never => {}
                    Ending::Lost => counts.spoilt = true,
                    Ending::Added => added += 1,
                }
            }
            places.start += (counts.calls - process.counts.calls) as usize;
            process.counts = Counts { calls: counts.calls - added, ..counts };
        }
    }

    fn add_event(&mut self, block: &Block, event: &Event, active: &mut Active) {
        let id = block.threads[usize::from(event.thread)];
        let (thread, process) = active.places[usize::from(event.thread)];
        let (thread, process) = (&mut active.threads[thread], &mut active.processes[process]);
        match &event.kind {
            EventKind::Usage(usage) => {
                thread.account.add_usage(usage);
                thread.finish_frame(&mut self.judge);
            }
            &EventKind::Present { surface } => {
                thread.finish_frame(&mut self.judge);
                let is_first = !process.present_ends.contains_key(&surface);
                let frame = process.present(block, event.position, id, surface);
                thread.presented = Some((frame.map(|frame| self.judge.add(frame, is_first)), surface));
            }
            EventKind::Range(range) if range.kind == RangeKind::Frame => {
                let gpu_ns = range.gpu.ok().map(|gpu| gpu.busy_ns);
                match range.frame == process.next_frame {
                    true => process.counts.gpu_ns = gpu_ns.max(process.counts.gpu_ns),
                    false => self.judge.add_gpu_time(id.pid, range.frame, gpu_ns),
                }
            }
            EventKind::Remark(remark) if remark.topic == Topic::Rasterising => {
                thread.account.blame_last(Work::Fallback)
            }
            EventKind::Range(_)
            | EventKind::Repaint { .. }
            | EventKind::Sample(_)
            | EventKind::Counts(_)
            | EventKind::Counters(_)
            | EventKind::Measurement(_)
            | EventKind::FrameMark
            | EventKind::Step(_)
            | EventKind::Slice(_)
            | EventKind::Point(_)
            | EventKind::Stack(_)
            | EventKind::Added(_)
            | EventKind::Remark(_) => {}
            EventKind::Submit { draws, .. } => {
                process.counts.draws = process.counts.draws.saturating_add(*draws)
            }
            EventKind::ThreadEnd | EventKind::NewImage => {
                thread.finish_frame(&mut self.judge);
                *thread = Thread::default();
                if event.kind == EventKind::NewImage {
                    *process = Process {
                        counts: process.counts,
                        next_frame: process.next_frame,
                        ..Process::default()
                    };
                }
            }
        }
    }
}

impl Process {
    /// The frame that the call at `index` ends, unless some of it is missing.
    fn present(&mut self, block: &Block, index: usize, thread: ThreadId, surface: u64) -> Option<Frame> {
        let counts = std::mem::take(&mut self.counts);
        let number = self.next_frame;
        self.next_frame += 1;
        let end_ns = match block.ending(index) {
            Ending::Returned { duration_ns } => Some(block.starts[index] + duration_ns),
            _ => None,
        };
        let ended_ns = end_ns.unwrap_or(block.starts[index]);
        let on_surface = self.present_ends.insert(surface, ended_ns);
        let in_process = self.last_present_end.replace(ended_ns);
        let (first_call, first_start_ns) = counts.first?;
        if counts.spoilt || self.has_gap && on_surface.is_none() {
            return None;
        }
        // Another thread's present may still have been running when this one began.
        let start_ns = on_surface.or(in_process).unwrap_or(first_start_ns).min(block.starts[index]);
        Some(Frame {
            pid: thread.pid,
            tid: thread.tid,
            surface,
            number,
            start_ns,
            duration_ns: end_ns.filter(|_| block.is_timed).map(|end_ns| end_ns - start_ns),
            first_call,
            last_call: block.first_call + index as u64,
            calls: counts.calls,
            draws: counts.draws,
            api_ns: counts.api_ns,
            gpu_ns: counts.gpu_ns,
            time: Times::default(),
            spans: Vec::new(),
            startup: false,
            slow: None,
        })
    }
}

impl Thread {
    /// Returns the thread's time since it last presented to `surface`, and starts that again.
    fn restart(&mut self, surface: u64) -> Tally {
        let recent = std::mem::take(&mut self.account.tally);
        self.surfaces.iter_mut().for_each(|(_, tally)| tally.add(&recent));
        let known = self.surfaces.iter().position(|&(known, _)| known == surface);
        let tally = known.map_or(recent, |place| self.surfaces.remove(place).1);
        self.surfaces.truncate(SURFACES_PER_THREAD - 1);
        self.surfaces.insert(0, (surface, Tally::default()));
        tally
    }

    fn finish_frame(&mut self, judge: &mut Judge) {
        if let Some((ticket, surface)) = self.presented.take() {
            let tally = self.restart(surface);
            if let Some(ticket) = ticket {
                judge.complete(ticket, tally);
            }
        }
    }
}
